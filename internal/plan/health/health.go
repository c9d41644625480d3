// Package health decides whether requests to a Service can arrive. It is in the decision layer (internal/plan), and
// does no I/O. The plugin shows its verdict, and the controller's metrics count it.
//
// The verdict is never stored. A condition says what the controller last did, and stays true after the controller
// stops; a verdict is worked out by whoever asks, from the slices that the clusters hold at that moment.
package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Verdict says whether the clients in one cluster can reach a Service.
type Verdict struct {
	// Reason is one of Reasons.
	Reason problem.Reason
	// Message gives the cause and the cure. It is empty if the Service is Available.
	Message string
}

// Reasons returns every reason that a Verdict can have.
func Reasons() []problem.Reason {
	return []problem.Reason{
		problem.Available, problem.NoPods, problem.Drained, problem.LeftToCNI,
		problem.NoneReady, problem.PortMissing, problem.OutOfReach, problem.NotListed,
	}
}

// IsFault reports whether a verdict's reason calls for somebody to act. A Service that is scaled to zero, or drained
// for maintenance, takes no requests because its owner wants it so. Of one that is left to the CNI we cannot tell.
func IsFault(reason problem.Reason) bool {
	return !slices.Contains([]problem.Reason{problem.Available, problem.NoPods, problem.Drained, problem.LeftToCNI}, reason)
}

// Problem returns the verdict as a problem, or none if it is no fault.
func (v Verdict) Problem() problem.Problem {
	if !IsFault(v.Reason) {
		return problem.Problem{}
	}
	return problem.Problem(v)
}

func verdictf(reason problem.Reason, format string, args ...any) Verdict {
	return Verdict(problem.Newf(reason, format, args...))
}

// Of returns the verdict on a Service in a cluster, given the Service's share. The caller must have checked that
// the cluster Sees the Service's namespace.
func Of(share topology.Share, in *topology.Cluster, svc *corev1.Service) Verdict {
	if svc.Spec.Type == corev1.ServiceTypeExternalName {
		return Verdict{Reason: problem.Available}
	}
	listed := traffic.Direct(in.Objects.SlicesOf(topology.Key{Namespace: svc.Namespace, Name: svc.Name})).Slices
	return decide(svc, listed, share.BackendsOf(in, svc))
}

// decide asks in turn whether there are pods, whether any is ready and in reach, whether those have each port, and
// whether the Service lists them. all begins with the Service's own cluster, and listed are its stored slices.
func decide(svc *corev1.Service, listed []traffic.Offered, all []topology.Backends) Verdict {
	present := keep(all, hasPods)
	inReach := keep(present, func(b topology.Backends) bool { return whyOutOfReach(svc, b) == "" })
	ready := keep(inReach, hasReady)
	switch {
	case len(present) == 0:
		return verdictf(problem.NoPods, "no pod or ExternalWorkload with an address is known to match the Service")
	case len(inReach) == 0 && !all[0].Drained:
		return outOfReach(svc, present)
	case len(ready) == 0 && !slices.ContainsFunc(inReach, func(b topology.Backends) bool { return !b.Drained }):
		return verdictf(problem.Drained, "the Service is drained, and has no ready pod in another cluster to use")
	case len(ready) == 0:
		return verdictf(problem.NoneReady,
			"the Service has pods in %s, but none is ready; see why their readiness probes fail, with kubectl describe pods", namesOf(inReach))
	}

	var serving []traffic.Offered
	for _, backends := range ready {
		serving = append(serving, backends.Slices...)
	}
	if port := firstUnserved(svc, serving); port != nil {
		return portMissing(svc, *port, ready)
	}
	unlisted := firstUnserved(svc, listed)
	if unlisted != nil && anyInUse(listed) {
		// Failover may be using only clusters whose pods lack the port.
		key := endpoints.KeyOfServicePort(*unlisted)
		if lacking := keep(ready, func(b topology.Backends) bool { return !servedIn(b.Slices).Has(key) }); len(lacking) > 0 {
			return portMissing(svc, *unlisted, lacking)
		}
	}
	if unlisted != nil || !anyInUse(listed) {
		return verdictf(problem.NotListed,
			"pods are ready in %s, but the Service's EndpointSlices do not list them; its condition %s says why, if the controller is running",
			namesOf(ready), api.ConditionEndpointsSynced)
	}
	return Verdict{Reason: problem.Available}
}

// whyOutOfReach names the setting that keeps a Service's clients from some backends, and its cure. It returns "" if
// none does.
func whyOutOfReach(svc *corev1.Service, b topology.Backends) string {
	policy := svc.Spec.InternalTrafficPolicy
	switch {
	case b.Local:
		return ""
	case b.NoPath:
		return "a link has network: None, or is a Tunnel that only a peer can use; set its network to Flat or Exposed, or make the clusters peers"
	case b.Declined:
		return "annotation " + api.AnnotationTraffic + " is Local; set it to Failover or Spread"
	case policy != nil && *policy == corev1.ServiceInternalTrafficPolicyLocal && !isHeadless(svc):
		return "spec.internalTrafficPolicy is Local, which admits only pods on the client's node; set it to Cluster"
	default:
		return ""
	}
}

// outOfReach is the verdict on a Service whose settings keep it from all its pods.
func outOfReach(svc *corev1.Service, elsewhere []topology.Backends) Verdict {
	verdict := verdictf(problem.OutOfReach, "the Service's only pods are in %s, and %s", namesOf(elsewhere), whyOutOfReach(svc, elsewhere[0]))
	switch {
	case owner.RoleOf(svc) == owner.Copy: // It is made in every cluster, whether or not pods are meant to run there.
		verdict.Reason = problem.NoPods
	case elsewhere[0].NoPath && admiralty.IsCiliumGlobal(svc.Annotations): // Every rerouted Service has these annotations, whether or not Cilium runs.
		verdict.Reason = problem.LeftToCNI
		verdict.Message = "requests arrive only if Cilium's cluster mesh carries them: " + verdict.Message
	}
	return verdict
}

func keep(all []topology.Backends, passes func(topology.Backends) bool) []topology.Backends {
	return slices.DeleteFunc(slices.Clone(all), func(b topology.Backends) bool { return !passes(b) })
}

// namesOf lists the clusters of some backends, or the first few of many.
func namesOf(all []topology.Backends) string {
	names := make([]string, len(all))
	for i, backends := range all {
		names[i] = backends.Cluster
	}
	slices.Sort(names)
	return problem.Abridge(slices.Compact(names), problem.MaxNamed)
}
