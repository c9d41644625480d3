package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Backends are the pods and workloads that one cluster has for a receiving Service, whether or not the receiver
// lists them.
type Backends struct {
	Cluster string
	// Slices hold the backends, with their ports under the receiver's names.
	Slices []traffic.Offered
	// Local is true for the receiver's own cluster.
	Local   bool
	Drained bool
	// NoPath is true if a link's network keeps the receiver from them, and Declined if the receiver's traffic setting
	// does.
	NoPath, Declined bool
}

// BackendsOf returns the backends of a Service in cluster to: first its own, and then those of each source. For a
// source that cannot be read, they are the endpoints that the Service last imported from it.
func (s Share) BackendsOf(to *Cluster, receiver *corev1.Service) []Backends {
	all := []Backends{{
		Cluster: to.Name, Local: true, Drained: DrainOfService(to, receiver).By != "",
		Slices: traffic.Direct(OwnSlices(to.Objects, receiver)).Slices,
	}}
	// The gateway's replicas are no backends, although their slices are marked as imported.
	unread := slices.DeleteFunc(Unheld(to.Objects.SlicesOf(keyOf(receiver))), func(slice *discoveryv1.EndpointSlice) bool {
		return !endpoints.IsImported(slice) || owner.RoleOf(slice) == owner.Gateway
	})
	read := traffic.NewGivers()
	for _, m := range s.members {
		if !m.Sees(receiver.Namespace) {
			continue
		}
		read.Add(m.Source())
		if m.service != nil {
			all = append(all, Backends{
				Cluster: m.Name, Slices: m.directOffer().Slices, Local: m.self, Drained: DrainOfService(m.Cluster, m.service).By != "",
				NoPath:   pathBetween(to, m.Cluster, receiver) == NoPath,
				Declined: s.policy.Traffic == settings.Local && !m.self,
			})
		}
	}
	unread = slices.DeleteFunc(unread, func(slice *discoveryv1.EndpointSlice) bool { return read.Gave(slice.Labels) })
	for i, slice := range unread {
		all = append(all, Backends{
			Cluster: slice.Labels[api.LabelSourceCluster], Slices: traffic.Direct(unread[i : i+1]).Slices, Drained: traffic.IsMarkedDrained(slice),
		})
	}
	return all
}

// SharesBehindGateway returns the shares that home's gateway gives a Service's clusters once it has some weights. It is
// for a caller that cannot read the gateway, and whose plan therefore has none.
func (p Plan) SharesBehindGateway(view View, receiver *corev1.Service, weights settings.Weights) []ClusterShare {
	p.Weighing = Weighing{Weights: weights, carriage: carriage{listed: true}}
	return (&decision{Plan: p, view: view, to: view.Home(), receiver: receiver}).shares(nil)
}

// Unheld returns some slices as they would be without weights: the endpoints that are unready only because of those
// are ready again. The result is for reading only.
func Unheld(stored []*discoveryv1.EndpointSlice) []*discoveryv1.EndpointSlice {
	all := slices.Clone(stored)
	for i, slice := range all {
		if traffic.IsHeld(slice) {
			all[i] = traffic.Release(slice)
		}
	}
	return all
}

// localBackends returns the slices of those of a Service's backends that its own cluster's gateway connects to: its pods
// and ExternalWorkloads, and not Admiralty's proxy pods.
func localBackends(in Objects, svc *corev1.Service) []*discoveryv1.EndpointSlice {
	return without(slices.DeleteFunc(OwnSlices(in, svc), isHandWritten), traffic.IsProxy)
}

// isHandWritten reports whether a slice is maintained by neither Kubernetes nor Pilotfish.
func isHandWritten(slice *discoveryv1.EndpointSlice) bool {
	return !endpoints.ByKubernetes(slice) && slice.Labels[discoveryv1.LabelManagedBy] != api.ManagedBy
}
