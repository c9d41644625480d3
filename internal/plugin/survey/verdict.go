package survey

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/health"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// Pending is the reason for an object on which the controller has yet to report. Only the plugin gives this reason.
const Pending problem.Reason = "Pending"

// maxNamed is how many clusters or pods a message names.
const maxNamed = 5

// Health says whether the clients in some clusters can reach a Service.
type Health struct {
	Clusters []string `json:"clusters"`
	// Reason is one of health.Reasons.
	Reason problem.Reason `json:"reason"`
	// Message gives the cause and the cure.
	Message string `json:"message,omitempty"`
}

// Problem returns the health as a problem that names its clusters, or none if it is no fault.
func (h Health) Problem() problem.Problem {
	return health.Verdict{Reason: h.Reason, Message: h.String()}.Problem()
}

func (h Health) String() string {
	return "for clients in " + problem.Abridge(h.Clusters, maxNamed) + ": " + h.Message
}

// Crosses reports whether Pilotfish has a part in the Service.
func (t Trace) Crosses() bool {
	return t.IsShared() || t.Kind == Mirror || t.Kind == Import || isLeaving(t.Service)
}

// isLeaving reports whether a Service, which may be nil, has opted out but still has our finalizer, because a copy
// could not be deleted.
func isLeaving(svc *corev1.Service) bool {
	if svc == nil {
		return false
	}
	followed := meta.FindStatusCondition(svc.Status.Conditions, api.ConditionFollowed)
	return followed != nil && followed.Reason == string(problem.Terminating) && slices.Contains(svc.Finalizers, api.FinalizerFollow)
}

// Health asks, for each cluster that has the Service, whether requests made there can arrive. Clusters with the same
// answer share an entry, and home's comes first.
func (t Trace) Health() (all []Health) {
	for _, part := range t.Parts {
		if !part.Receives() || part.Standing == Inherited || !t.clusterOf(part).Sees(t.Key.Namespace) {
			continue
		}
		verdict := health.Of(t.shareOf(part), t.clusterOf(part), part.Service)
		switch reason := verdict.Reason; {
		case (reason == problem.OutOfReach || reason == problem.NotListed) && part.Standing != Here && !t.Writes(part):
			continue // What that cluster can reach depends on another installation's links.
		case reason == problem.NoPods && part.Standing == Here && part.DrainedBy == "" && part.Party.Kind != topology.Copy:
			verdict = cmp.Or(unstarted(part), verdict)
		}
		i := slices.IndexFunc(all, func(h Health) bool { return h.Reason == verdict.Reason && h.Message == verdict.Message })
		if i < 0 {
			i, all = len(all), append(all, Health{Reason: verdict.Reason, Message: verdict.Message})
		}
		all[i].Clusters = append(all[i].Clusters, part.Cluster.Name)
	}
	return all
}

// unstarted returns a verdict if the Service selects pods that are still pending. No slice shows a pod until it has an
// address, and a link may not read pods, so this is known only at home.
func unstarted(part Part) health.Verdict {
	pending := part.Cluster.pending[part.Service.Namespace]
	if len(pending) == 0 || len(part.Service.Spec.Selector) == 0 {
		return health.Verdict{}
	}
	selector := labels.SelectorFromValidatedSet(reroute.AuthorSelector(part.Service))
	var names []string
	for _, pod := range pending {
		if pod.DeletionTimestamp == nil && selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, pod.Name)
		}
	}
	if names == nil {
		return health.Verdict{}
	}
	return health.Verdict(problem.Newf(problem.NoneReady,
		"the Service has pods in %s, but none is ready, or has an address yet (%s); see why they are pending, with kubectl describe pods",
		part.Cluster.Name, problem.Abridge(names, maxNamed)))
}

func (t Trace) clusterOf(part Part) *topology.Cluster {
	if part.Standing == Here {
		return t.view.Home()
	}
	return &part.Cluster.Cluster
}

func (t Trace) shareOf(part Part) topology.Share {
	if part.Standing == Here {
		return t.view.ShareOf(t.view.Home(), part.Service)
	}
	return t.sources.Share(t.sources.PartyOf(&part.Cluster.Cluster, part.Service))
}

// OutOfContact returns a problem if the controller is out of contact with a cluster that has a part. The Service's
// conditions do not say so until the link's grace period is over.
func (t Trace) OutOfContact() problem.Problem {
	var names []string
	var first time.Time
	for _, part := range t.Parts {
		lostAt := part.Cluster.LostAt(t.Key.Namespace)
		if part.Standing == LeftOut || lostAt.IsZero() {
			continue
		}
		names = append(names, part.Cluster.Name)
		if since := lostAt.Add(-part.Cluster.GracePeriod()); first.IsZero() || since.Before(first) {
			first = since
		}
	}
	if names == nil {
		return problem.Problem{}
	}
	return problem.Newf(problem.LinkNotReady,
		"Pilotfish has been out of contact with %s since %s, so the endpoints from there may be out of date; "+
			"for the link's cure, run kubectl pilotfish check", problem.Abridge(names, maxNamed), first.UTC().Format(time.RFC3339))
}

// IsUnreported reports whether the controller at home owes the Service its first conditions.
func (t Trace) IsUnreported() bool { return t.isReported() && len(t.Conditions()) == 0 }

// Shortfall returns the first thing that keeps the Service from being shared as its settings ask. The controller's
// conditions come first. They stay true if the controller stops, so it then looks at what the survey found.
func (t Trace) Shortfall() problem.Problem {
	if flaw := t.Flaw(); !flaw.None() {
		return flaw
	}
	conditions := t.Conditions()
	if i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return c.Status == metav1.ConditionFalse }); i >= 0 {
		return problem.Reported(conditions, conditions[i].Type)
	}
	if t.IsUnreported() {
		return problem.Newf(Pending, "Pilotfish has reported nothing on this Service; if this lasts, run kubectl pilotfish check")
	}
	if i := slices.IndexFunc(t.Parts, func(p Part) bool { return !p.Problem.None() }); i >= 0 {
		return t.Parts[i].Problem.In(t.Parts[i].Cluster.Name)
	}
	if len(conditions) == 0 && t.IsShared() { // No condition at home sums up the linked clusters, so ask the planner.
		for _, part := range t.Parts {
			if t.Writes(part) {
				if found := problem.Join(t.PlanFor(part).Problems...); !found.None() {
					return found
				}
			}
		}
	}
	return problem.Problem{}
}
