package survey_test

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

func TestOnlySomeClustersAreVisitedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clusters := make([]*survey.Cluster, 255)
		for i := range clusters {
			clusters[i] = &survey.Cluster{Admin: &surveytest.Installed{}}
		}
		begun, answer := make(chan struct{}, len(clusters)), make(chan struct{})
		go new(survey.Survey).Visit(t.Context(), clusters, func(ctx context.Context, _ *survey.Cluster, _ client.Client) error {
			begun <- struct{}{}
			<-answer
			return ctx.Err()
		})
		synctest.Wait()
		atOnce := len(begun)
		close(answer)
		synctest.Wait()
		if atOnce != 32 || len(begun) != len(clusters) {
			t.Errorf("%d were visited at once, and %d in all", atOnce, len(begun))
		}
	})
}

func TestALinkedClustersLocalServiceIsNotTraced(t *testing.T) {
	s := surveytest.Fleet(3, true)
	s.Home.SupposeDeleted(s.Home.Service(surveytest.Web))
	s.Links[0].SupposeService(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "local"}})
	if got := s.Names(); !slices.Equal(got, []client.ObjectKey{surveytest.Web}) {
		t.Errorf("the names are %v", got)
	}
}

func TestALinkedReceiverIsPlannedAsFromTheWholeView(t *testing.T) {
	for _, network := range []v1alpha1.Network{v1alpha1.NetworkFlat, v1alpha1.NetworkExposed} {
		s := surveytest.Fleet(4, false)
		for _, link := range s.Links[:2] {
			link.Link.Spec.Network, link.Link.Status.Network = network, network
			link.Terms, _ = topology.TermsOf(link.Link)
			svc := link.Service(surveytest.Web)
			svc.Spec.Type, svc.Status.LoadBalancer.Ingress = corev1.ServiceTypeLoadBalancer, []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}
		}
		view, trace := s.View(), s.TraceName(surveytest.Web)
		for _, part := range trace.Parts[1:] {
			in := &part.Cluster.Cluster
			got, want := trace.PlanFor(part), topology.Decide(view, view.ShareOf(in, part.Service), in, part.Service, topology.Memory{}, s.Now)
			if len(want.Sources) != 3 || !reflect.DeepEqual(got.Slices, want.Slices) || !slices.Equal(got.Problems, want.Problems) {
				t.Errorf("%s, in %s: got %+v, want %+v", network, in.Name, got, want)
			}
		}
	}
}
