package webhook

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

// The controller asks for the same decision on the whole Service, and would wait for ever for one that differed.
func TestTheDecodedPartOfAServiceIsDecidedLikeTheWhole(t *testing.T) {
	decide := func(svc *corev1.Service) string {
		stored, err := reroute.Policy{}.Decide(reroute.Write{New: svc, Namespace: settings.Reroute})
		return fmt.Sprint(stored, err, settings.ServiceWarnings(svc))
	}
	plain := annotated(t, web, api.AnnotationWeights, "east=1")
	plain = annotated(t, plain, "service.beta.kubernetes.io/aws-load-balancer-type", "nlb-ip")
	for _, patch := range []string{
		`{"metadata":{"labels":{"pilotfish.dev/mode":"off"}}}`,
		`{"metadata":{"annotations":{"pilotfish.dev/traffic":"Local"}}}`,
		`{"spec":{"type":"ExternalName"}}`,
		`{"spec":{"type":"LoadBalancer"}}`,
		`{"spec":{"selector":null}}`,
		`{"spec":{"clusterIP":"None"}}`,
		`{"spec":{"internalTrafficPolicy":"Local"}}`,
		`{"spec":{"externalTrafficPolicy":"Local"}}`,
		`{"spec":{"ports":[{"port":80,"protocol":"TCP"},{"port":90,"protocol":"SCTP"}]}}`,
	} {
		object := merged(t, plain, patch)
		var sent sentService
		if err := utiljson.Unmarshal(object, &sent); err != nil {
			t.Fatal(err)
		}
		got, want := decide(sent.service()), decide(decode[corev1.Service](t, object))
		if got != want || want == decide(decode[corev1.Service](t, plain)) {
			t.Errorf("%s: got %s, want %s, which should be the patch's doing", patch, got, want)
		}
	}
}
