package explain

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Gateway is the part of a receiver's gateway that carries one flow.
type Gateway struct {
	// Ports are the gateway's local ports, such as 20001/TCP.
	Ports []string `json:"ports"`
	// Replicas are those that the slices list. They have names only at home, for a user who may read the gateway.
	Replicas []Endpoint `json:"replicas"`
	// Backends counts the pods behind the tunnel. It is nil if their cluster was not read.
	Backends *survey.Count `json:"backends,omitempty"`
}

// addGateway describes the path of a flow whose stored slices lead through a gateway, whoever wrote them.
func (f *Flow) addGateway(t survey.Trace, from, to survey.Part, stored []*discoveryv1.EndpointSlice) {
	if !slices.ContainsFunc(stored, traffic.IsTunnelled) {
		return
	}
	f.Via, f.Gateway = "the gateway", &Gateway{}
	if to.Service.Spec.ClusterIP == corev1.ClusterIPNone {
		f.Via, stored = "a stand-in for each pod, and the gateway", nil
		for _, standIn := range to.Cluster.Attached(client.ObjectKeyFromObject(to.Service), owner.StandIn) {
			stored = append(stored, from.Cluster.Among(to.Cluster.Imported(standIn))...)
		}
	}
	f.Gateway.Ports, f.Gateway.Replicas = portsOf(stored), replicasAt(endpointsOf(topology.Unheld(stored)), t.Replicas(to))
	if from.Service != nil {
		f.Gateway.Backends = new(survey.CountOf(from.Cluster.Own(from.Service)))
	}
}

func portsOf(stored []*discoveryv1.EndpointSlice) []string {
	ports := sets.New[string]()
	for _, slice := range stored {
		for _, port := range slice.Ports {
			ports.Insert(fmt.Sprintf("%d/%s", ptr.Deref(port.Port, 0), ptr.Deref(port.Protocol, corev1.ProtocolTCP)))
		}
	}
	return sets.List(ports)
}

// replicasAt returns each address of some sorted endpoints once, with the name of the replica that has it. An address
// is ready if any of its endpoints is, since each of those has the conditions of the pods behind it.
func replicasAt(listed []Endpoint, known []tunnel.Replica) []Endpoint {
	replicas := []Endpoint{}
	for _, endpoint := range listed {
		if last := len(replicas) - 1; last >= 0 && replicas[last].Address == endpoint.Address {
			replicas[last].Ready = replicas[last].Ready || endpoint.Ready
			continue
		}
		replica := Endpoint{Address: endpoint.Address, Ready: endpoint.Ready}
		address, _ := netip.ParseAddr(endpoint.Address) // No replica has an address that does not parse.
		if i := slices.IndexFunc(known, func(r tunnel.Replica) bool { return slices.Contains(r.Addresses, address) }); i >= 0 {
			replica.Name = known[i].Name
		}
		replicas = append(replicas, replica)
	}
	return replicas
}

func (g *Gateway) addTo(n *node) {
	if g == nil {
		return
	}
	n.add(cli.Plain, "gateway ports", list(g.Ports))
	n.add(cli.Plain, "gateway replicas", listEndpoints(g.Replicas))
	if g.Backends != nil {
		n.add(cli.Plain, "pods behind the tunnel", fmt.Sprintf("%d of %d ready", g.Backends.Ready, g.Backends.Total))
	}
}
