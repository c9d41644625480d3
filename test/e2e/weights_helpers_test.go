//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
)

// weigh gives a Service weights in one cluster, and waits until they are in effect.
func (tn *tenant) weigh(t *testing.T, m *fleet.Member, service, weights string) {
	t.Helper()
	tn.kubectl(t, m, "annotate", "--overwrite", "service", service, "pilotfish.dev/weights="+weights)
	parsed, err := settings.ParseWeights(weights)
	must(t, err)
	tn.awaitWeighted(t, m, service, metav1.ConditionTrue, topology.InEffectMessage(parsed))
}

// awaitWeighted waits until a Service's condition Weighted has a status, and some text in its reason or message.
func (tn *tenant) awaitWeighted(t *testing.T, m *fleet.Member, service string, status metav1.ConditionStatus, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s in %s to have Weighted=%s, with %q", service, m.Name, status, text), func(ctx context.Context) error {
		var svc corev1.Service
		if err := m.Get(ctx, tn.key(service), &svc); err != nil {
			return err
		}
		found := meta.FindStatusCondition(svc.Status.Conditions, "Weighted")
		if found == nil || found.Status != status || !strings.Contains(found.Reason+": "+found.Message, text) {
			return fmt.Errorf("it has %v", found)
		}
		return nil
	})
}

// sendAllEast gives east all of a Service at home, and waits until kube-proxy uses only the gateway and home's pods get
// nothing. So any later weights hold once the condition says so. East's answers alone would not show that, since
// kube-proxy may have dropped the local pods while it still has east's own endpoints.
func (tn *tenant) sendAllEast(t *testing.T, from *caller, service string, inEast *app) {
	t.Helper()
	tn.weigh(t, tn.Home, service, "east=100")
	from.awaitProxy(t)
	from.awaitAnswers(t, "http://"+service, inEast)
}

// shift moves a share of one cluster's connections to another, a quarter at a time.
func (tn *tenant) shift(t *testing.T, in *fleet.Member, service string, to *fleet.Member, percent int) {
	t.Helper()
	pluginFor(t, in)("shift", service, "--namespace", tn.namespace, "--to", to.Name, "--percent", strconv.Itoa(percent), "--step=25", "--interval=1s")
}

// replicaURLs returns a URL for each ready replica of the gateway that a weighted Service at home lists.
func (tn *tenant) replicaURLs(ctx context.Context, service string) (urls []string, err error) {
	var list discoveryv1.EndpointSliceList
	err = tn.Home.List(ctx, &list, client.InNamespace(tn.namespace),
		client.MatchingLabels{discoveryv1.LabelServiceName: service, "pilotfish.dev/role": "gateway"})
	for _, slice := range list.Items {
		for _, port := range slice.Ports {
			if *port.Name != "http" {
				continue
			}
			for address := range endpoints.Passing(&slice, endpoints.IsReady) {
				urls = append(urls, "http://"+net.JoinHostPort(address, fmt.Sprint(*port.Port)))
			}
		}
	}
	return urls, err
}

// tally has the pod call a URL many times, each on a new connection, and counts each pod's answers. None may fail.
func (c *caller) tally(t *testing.T, url string, calls int) map[echo.Identity]int {
	t.Helper()
	var results []echo.Result
	must(t, json.Unmarshal(c.ask(t, echo.TallyPath, map[string]string{echo.RelayParameter: url, echo.TallyParameter: strconv.Itoa(calls)}), &results))
	answers := map[echo.Identity]int{}
	for i, result := range results {
		if result.Failure != "" {
			t.Fatalf("call %d of %d to %s, from %s in %s, failed: %s", i+1, calls, url, c.name, c.member.Name, result.Failure)
		}
		answers[result.Identity]++
	}
	return answers
}
