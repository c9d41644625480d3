package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/names"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// weighs sets a Service's weights, or removes them if the value is empty.
func weighs(weights string) func(*corev1.Service) {
	return func(svc *corev1.Service) {
		if metav1.SetMetaDataAnnotation(&svc.ObjectMeta, api.AnnotationWeights, weights); weights == "" {
			delete(svc.Annotations, api.AnnotationWeights)
		}
	}
}

// weighedAs passes once the gateway divides all of a Service's connections by some weights, and the condition has
// the further mentions.
func weighedAs(weights string, mentions ...string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		parsed, err := settings.ParseWeights(weights)
		if err != nil {
			return err
		}
		found := meta.FindStatusCondition(svc.Status.Conditions, api.ConditionWeighted)
		if found == nil || found.Status != metav1.ConditionTrue || !strings.HasPrefix(found.Message, topology.InEffectMessage(parsed)) ||
			slices.ContainsFunc(mentions, func(text string) bool { return !strings.Contains(found.Message, text) }) || !settings.IsWeighted(svc) {
			return fmt.Errorf("its selector is %v, and its conditions are %v", svc.Spec.Selector, svc.Status.Conditions)
		}
		return nil
	}
}

func weightsFallShort(reason problem.Reason, mentions ...string) func(*corev1.Service) error {
	return func(svc *corev1.Service) error {
		return isFalseBecause(meta.FindStatusCondition(svc.Status.Conditions, api.ConditionWeighted), reason, mentions)
	}
}

var keepsItsSelector = is("without the selector key", func(svc *corev1.Service) bool {
	return !settings.IsWeighted(svc) && !metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationGateway)
})

// awaitSplit waits until the table has some weights for a Service, and its legs lead to exactly these destinations. Each
// is an address, or a peer's ID.
func (e *tunnelEnd) awaitSplit(t *testing.T, svc *corev1.Service, weights string, destinations ...string) (found tunnel.Split) {
	t.Helper()
	uid := await[corev1.Service](t, e.Cluster, svc.Namespace, svc.Name).UID
	parsed, err := settings.ParseWeights(weights)
	must(t, err)
	e.awaitTable(t, fmt.Sprintf("weights %s and legs to %v", weights, destinations), func(table tunnel.Table) bool {
		split := tunnel.NewGateway(table, nil).Split(uid)
		if split == nil {
			return false
		}
		found = *split
		reached := sets.New[string]()
		for _, leg := range split.Legs {
			reached.Insert(leg.Peer)
			for _, address := range leg.Addresses {
				reached.Insert(address.Addr().String())
			}
		}
		return maps.Equal(split.Weights, parsed) && reached.Delete("").Equal(sets.New(destinations...))
	})
	return found
}

// companionOf stands for the companion of a Service, whether or not that exists.
func (e *tunnelEnd) companionOf(t *testing.T, svc *corev1.Service) *corev1.Service {
	t.Helper()
	return newService(svc.Namespace, names.Companion(svc.Name, await[corev1.Service](t, e.Cluster, svc.Namespace, svc.Name).UID))
}

// awaitUndiverted waits until nothing is left of a Service's diversion to the gateway.
func (e *tunnelEnd) awaitUndiverted(t *testing.T, svc *corev1.Service) {
	t.Helper()
	uid := await(t, e.Cluster, svc.Namespace, svc.Name, keepsItsSelector).UID
	awaitGone[corev1.Service](t, e.Cluster, svc.Namespace, names.Companion(svc.Name, uid))
	left, err := ourSlices(t.Context(), e.Cluster, svc, client.MatchingLabels{api.LabelRole: string(owner.Gateway)})
	if must(t, err); len(left) > 0 {
		t.Errorf("the companion went before slice %s", left[0].Name)
	}
	e.awaitTable(t, "that the split is retired", func(table tunnel.Table) bool { return tunnel.NewGateway(table, nil).Split(uid) == nil })
}
