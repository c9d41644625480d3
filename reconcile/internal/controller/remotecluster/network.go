package remotecluster

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
)

// describeNetwork records in a link's status which network carries its traffic. It returns the conditions that say
// how that network fares, and how long until the status must be written again with no event.
//
// A condition whose subject is not known yet, as just after a restart, is left as it is stored.
func describeNetwork(object *v1alpha1.RemoteCluster, l *pool.Link) (conditions []metav1.Condition, again time.Duration) {
	if !l.Valid() || l.Deleting {
		return nil, 0
	}
	current, state := &object.Status, l.Paths.Tunnel
	again = tunnel.Advance(current, cmp.Or(l.Spec.Network, v1alpha1.NetworkNone), state.Works, time.Now())

	switch verdict, probed := l.Reach(); {
	case !probed:
		meta.RemoveStatusCondition(&current.Conditions, api.ConditionReachable)
	case verdict.Decided():
		conditions = append(conditions, verdict.Condition())
	}

	stored := meta.FindStatusCondition(current.Conditions, api.ConditionEncrypted)
	invalid := l.Invalid
	switch disagrees := state.Problem.Reason == problem.EndsDisagree; {
	case !invalid.None() && object.Spec.Network == v1alpha1.NetworkTunnel && !l.WantsTunnel() && tunnel.IsPlain(current.Network):
		// The last valid spec stays in effect, and whoever asked for a tunnel must not believe that there is one.
		invalid.Message = fmt.Sprintf("traffic stays on network %s, in plain text, because %s", current.Network, invalid.Message)
		conditions = append(conditions, invalid.Condition(api.ConditionEncrypted, problem.Encrypted, ""))
	case state.Known && (l.WantsTunnel() && state.Wanted || !l.WantsTunnel() && !state.Wanted && disagrees):
		conditions = append(conditions, state.Condition(*current))
	case l.WantsTunnel() || stored == nil:
	case state.Known || !l.Spec.Peer || stored.Reason != string(problem.EndsDisagree):
		meta.RemoveStatusCondition(&current.Conditions, api.ConditionEncrypted)
	}
	return conditions, again
}
