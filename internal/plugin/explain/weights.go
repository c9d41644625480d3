package explain

import (
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Weighted is what stands in for a weighted Service's own slices in one cluster.
type Weighted struct {
	// Companion names the Service that lists the local backends.
	Companion string `json:"companion,omitempty"`
	// Ports and Listed are those of the slices that Pilotfish has written in their place. They are the gateway's or,
	// while that cannot be used, the local backends'.
	Ports  []string   `json:"ports"`
	Listed []Endpoint `json:"listed"`
}

// weightedOf returns nil for a Service that has neither a companion nor such slices.
func weightedOf(t survey.Trace, part survey.Part) *Weighted {
	key := client.ObjectKeyFromObject(part.Service)
	stored := slices.DeleteFunc(part.Cluster.SlicesOf(key), func(slice *discoveryv1.EndpointSlice) bool { return owner.RoleOf(slice) != owner.Gateway })
	w := &Weighted{Ports: portsOf(stored), Listed: replicasAt(endpointsOf(stored), t.Replicas(part))}
	if companion := topology.CompanionOf(part.Cluster.Contents, part.Service); companion != nil {
		w.Companion = companion.Name
	}
	if w.Companion == "" && len(stored) == 0 {
		return nil
	}
	return w
}

func (w *Weighted) addTo(n *node) {
	if w == nil {
		return
	}
	if w.Companion != "" {
		n.add(cli.Plain, "companion "+w.Companion, "lists the own endpoints while the Service has weights")
	}
	if len(w.Listed) > 0 {
		n.add(cli.Plain, "connections go to", listEndpoints(w.Listed)+", port "+list(w.Ports))
	}
}

func sharesTree(shares *survey.Shares) node {
	n := node{tone: cli.Strong, label: "weights", detail: shares.Weights.String()}
	if !shares.InEffect {
		n.tone, n.detail = cli.Caution, n.detail+"; the gateway does not divide every connection by them"
	}
	for _, share := range shares.Clusters {
		tone := cli.Plain
		if share.Given == nil || *share.Given != share.Asked {
			tone = cli.Caution
		}
		n.add(tone, share.Name, share.String())
	}
	return n
}
