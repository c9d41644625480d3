package tunnel

import (
	"math"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Split says how the gateway divides a weighted Service's new connections among clusters.
type Split struct {
	// Receiver is the Service's UID.
	Receiver  types.UID `json:"receiver"`
	Namespace string    `json:"namespace"`
	Service   string    `json:"service"`
	// Since is the generation from which the split has had these weights, and has not been retired.
	Since int64 `json:"since"`
	// Retired is true once the Service has no more use for the split. It then stays as it is for as long as its ports
	// are held, so that a node whose proxy lags still gets through.
	Retired bool             `json:"retired,omitempty"`
	Weights settings.Weights `json:"weights"`
	// Home is the name of this cluster. It has no legs, because the gateway finds the local backends itself.
	Home string `json:"home"`
	// Legs are sorted by cluster.
	Legs []Leg `json:"legs,omitempty"`
	// AffinitySeconds is how long after its last connection a client keeps its pod. It is zero without session affinity.
	AffinitySeconds int32 `json:"affinitySeconds,omitempty"`
}

// Leg is the way from one port of a weighted Service to one other cluster's backends.
type Leg struct {
	Cluster string `json:"cluster"`
	// Port is the number of the Service's port in this cluster.
	Port     int32           `json:"port"`
	Protocol corev1.Protocol `json:"protocol"`
	Standing Standing        `json:"standing,omitempty"`
	// Addresses are the sorted pods or exposures to dial, unless the leg takes a tunnel.
	Addresses []netip.AddrPort `json:"addresses,omitempty"`
	// Peer is the ID of the cluster if the leg takes a tunnel, and PeerPort the number of the Service's port there.
	Peer     string `json:"peer,omitempty"`
	PeerPort int32  `json:"peerPort,omitempty"`
}

// Standing says how fit a cluster's backends are for new connections. Of several, the lowest is preferred.
type Standing int

// The values of Standing. They are stored in the table.
const (
	// Live backends are ready.
	Live Standing = iota
	// Drained ones are in a cluster that has asked for no new connections.
	Drained
	// Lost ones were ready when their cluster last answered, or are ready behind a path that has failed.
	Lost
	// Leaving ones are shutting down, and still serve.
	Leaving
)

// Contender is a cluster that has backends for a connection.
type Contender struct {
	Weight   int
	Standing Standing
}

// Parts returns each contender's part of the new connections, in proportion to the others'. Only those of the best
// standing get any. Among them the weights decide, and if all of those are 0 the parts are equal.
func Parts(contenders []Contender) []int {
	rank := func(c Contender) int { return 2*int(c.Standing) + 1 - min(c.Weight, 1) }
	best := math.MaxInt
	for _, c := range contenders {
		best = min(best, rank(c))
	}
	parts := make([]int, len(contenders))
	for i, c := range contenders {
		if rank(c) == best {
			parts[i] = max(c.Weight, 1)
		}
	}
	return parts
}

// WeightedRoute returns the route of one of a weighted Service's ports.
func WeightedRoute(svc *corev1.Service, port corev1.ServicePort) Route {
	return Route{Receiver: svc.UID, Target: Target{Namespace: svc.Namespace, Service: svc.Name, Port: port.Port, Protocol: port.Protocol}}
}
