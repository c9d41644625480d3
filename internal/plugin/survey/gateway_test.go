package survey_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

// gatewayOnly is a cluster that has nothing but a gateway of one replica. It refuses to list pods if podsErr is set.
type gatewayOnly struct {
	client.Client
	tableErr, podsErr error
}

func (c gatewayOnly) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	stored, ok := object.(*corev1.ConfigMap)
	if !ok {
		return fmt.Errorf("there is no %T", object)
	}
	if key.Name == tunnel.ReportsName {
		stored.Data = map[string]string{"gateway-0": `{"generation": 7}`}
		return nil
	}
	(&tunnel.Table{Generation: 7}).StoreIn(stored)
	return c.tableErr
}

func (c gatewayOnly) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	pods, isPods := list.(*corev1.PodList)
	if !isPods {
		return nil
	}
	pods.Items = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "gateway-0"}, Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: surveytest.GatewayAddress}}},
	}}
	return c.podsErr
}

func TestTheGatewayIsReadWholeOrNotAtAll(t *testing.T) {
	read := func(network v1alpha1.Network, c gatewayOnly) *tunnel.Gateway {
		s := surveytest.Pair(network, false)
		s.Client = c
		if err := s.ReadHome(t.Context(), survey.Scope{}); err != nil {
			t.Fatal(err)
		}
		return s.View().Gateway
	}
	if g := read(v1alpha1.NetworkTunnel, gatewayOnly{}); g == nil || g.Table.Generation != 7 || len(g.Replicas) != 1 || g.Replicas[0].Report.Generation != 7 {
		t.Errorf("the gateway is %+v", g)
	}
	forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
	for _, c := range []gatewayOnly{{tableErr: forbidden}, {podsErr: forbidden}} {
		if g := read(v1alpha1.NetworkTunnel, c); g != nil {
			t.Errorf("with %+v the gateway is %+v", c, g)
		}
	}
	absent := gatewayOnly{tableErr: apierrors.NewNotFound(corev1.Resource("configmaps"), "")}
	if g := read(v1alpha1.NetworkTunnel, absent); g == nil || g.Problem != tunnel.Disabled {
		t.Errorf("with no table the gateway is %+v", g)
	}
	if g := read(v1alpha1.NetworkFlat, gatewayOnly{tableErr: errors.New("it must not be asked")}); g != nil {
		t.Errorf("with no Tunnel link the gateway is %+v", g)
	}
}

func TestATunnelLagsOnlyIfThatIsKnown(t *testing.T) {
	moved := func(s *survey.Survey) {
		s.Gateway.Replicas[0].Addresses = []netip.Addr{netip.MustParseAddr("10.1.9.10")}
	}
	for name, tc := range map[string]struct {
		change func(*survey.Survey)
		behind bool
	}{
		"settled":             {func(*survey.Survey) {}, false},
		"a replica has moved": {moved, true},
		"a hidden gateway":    {func(s *survey.Survey) { s.Gateway = nil }, false},
		"a cut link":          {func(s *survey.Survey) { s.Links[0].Cut = true }, false},
		"an unread peer":      {func(s *survey.Survey) { s.Links[0].Contents, s.Links[0].Objects = nil, nil }, false},
		"a tenant, who sees neither the links nor the gateway": {
			func(s *survey.Survey) { s.Links, s.Gateway, s.Unlisted = nil, nil, errors.New("forbidden") }, false,
		},
	} {
		s := surveytest.Pair(v1alpha1.NetworkTunnel, false)
		surveytest.Settle(s)
		tc.change(s)
		trace := s.TraceName(surveytest.Web)
		here, east := trace.Parts[0], trace.Parts[1]
		stored := s.Home.Imported(here.Service)
		if behind := trace.Audit(trace.PlanFor(here), here).IsBehind(east, stored); len(stored) != 1 || behind != tc.behind {
			t.Errorf("%s: %d slices, and behind is %t", name, len(stored), behind)
		}
	}
}
