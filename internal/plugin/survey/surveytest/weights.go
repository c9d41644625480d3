package surveytest

import (
	"net/netip"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Flat returns a Pair with a Flat link, in which east has three pods with addresses of their own. Home has a gateway,
// and has imported those pods.
func Flat() *survey.Survey {
	s := Pair(v1alpha1.NetworkFlat, false)
	s.Gateway = survey.SupposeGateway(s.View(), []netip.Addr{netip.MustParseAddr(GatewayAddress)}, s.Now).Gateway
	s.Gateway.Replicas[0].Name = "gateway-0"
	own := s.Links[0].Own(s.Links[0].Service(Web))[0]
	own.Endpoints = nil
	for _, address := range []string{"10.2.0.1", "10.2.0.2", "10.2.0.3"} {
		own.Endpoints = append(own.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}})
	}
	Reconcile(s)
	return s
}

// Weigh gives Web at home some weights, and brings them into effect.
func Weigh(s *survey.Survey, weights string) {
	metav1.SetMetaDataAnnotation(&s.Home.Service(Web).ObjectMeta, api.AnnotationWeights, weights)
	Reconcile(s)
}

// Reconcile does for Web at home what the controller, the webhook, the gateway and Kubernetes would. It turns weights
// on, and not off.
func Reconcile(s *survey.Survey) {
	const passes = 6
	svc := s.Home.Service(Web)

	for range passes {
		t := s.TraceName(Web)
		if t.Parts[0].Standing != survey.Here {
			return
		}
		plan := t.PlanFor(t.Parts[0])
		diversion := s.View().Divert(svc, plan.Weighing, true)
		for role, planned := range map[owner.Role][]endpoints.Slice{owner.Imported: plan.Slices, owner.Claim: plan.Claim, owner.Gateway: diversion.Slices} {
			s.Home.SupposeSlices(svc, survey.InRole(role), planned, survey.SliceMarks(s.Home.ID, role))
		}
		if request := plan.Weighing.Request; request != nil {
			table := tunnel.Table{Splits: []tunnel.Split{request.Split}, Listeners: []tunnel.Listener{{Route: request.Routes[0], Local: 20000}}}
			s.Gateway = tunnel.NewGateway(table, s.Gateway.Replicas)
		}
		if companion := diversion.Companion; companion != nil && topology.CompanionOf(s.Home.Contents, svc) == nil {
			companion.UID = "companion"
			s.Home.SupposeService(companion)
			listPods(s.Home, companion)
		}
		if diversion.Ask {
			svc.Spec.Selector = labels.Merge(svc.Spec.Selector, labels.Set{api.SelectorWeighted: "true"})
			s.Home.SupposeSlices(svc, endpoints.ByKubernetes, nil, nil)
		}
		svc.Status.Conditions, _ = plan.Weighing.Conditions()
		svc.Status.Conditions = append(svc.Status.Conditions, problem.Join(plan.Problems...).Condition(api.ConditionEndpointsSynced, problem.Synced, ""))
	}
}
