// Package traffic chooses which of the endpoints that other clusters offer a Service gets. It applies the traffic
// policy, withholds addresses that cannot be used, handles drained and lost clusters, and keeps pod names unique. It
// is in the decision layer (internal/plan), and does no I/O. Package topology calls it for merged and followed
// Services, mirrors and imports alike.
package traffic

import (
	"net/netip"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// Contact is how much is known of a cluster.
type Contact int

const (
	// Current means that the cluster answers, so what it offers is known.
	Current Contact = iota
	// Connecting means that its first answer is awaited, as after a restart. Its stored slices are kept.
	Connecting
	// Silent means that it does not answer, and is within its grace period.
	Silent
	// Lost means that it does not answer, and its grace period has ended.
	Lost
)

// Source is a cluster that has endpoints for a Service, or may have.
type Source struct {
	Name string
	// ID is empty if the cluster has never answered.
	ID string
	// Self is true for the receiver's own cluster. That is a source for an import, whose derived Service selects no
	// pods itself.
	Self bool
	// Reserve is true for a cluster that the Service's settings leave out, perhaps by a typing mistake. Its
	// endpoints are used only while no others are ready.
	Reserve bool
	Contact Contact
	Drain   Drain
	// Cut is true while probes show that no traffic gets to the source. It then counts as lost, with no grace period.
	Cut bool
	// Tunnelled is true if the source's endpoints lead through the local gateway. Gateways are then that one's
	// present addresses, if they are known.
	Tunnelled bool
	Gateways  []netip.Addr
	// Stranded is true if the stored slices have to be used, and lead to pods of the gateway that no longer serve. Any
	// pod may be given those addresses next, so they are not even a last resort.
	Stranded bool
	// Grace is how long an exposure's old addresses stay in use while it has none.
	Grace   time.Duration
	Allowed endpoints.Ranges
	// Labels are added to the slices imported from the source.
	Labels map[string]string
	// Offer is what the source offers. Its slices are used only if Contact is Current.
	Offer Offer
}

// Marks returns the labels that trace an object to the source.
func (s Source) Marks() map[string]string {
	return map[string]string{api.LabelSourceCluster: s.Name, api.LabelSourceClusterID: s.ID}
}

// Gave reports whether an object with these labels came from the source. The ID decides if it can, because two
// clusters may have one name.
func (s Source) Gave(labels map[string]string) bool {
	if s.ID == "" {
		return labels[api.LabelSourceCluster] == s.Name
	}
	return labels[api.LabelSourceClusterID] == s.ID
}

// Givers is a set of sources.
type Givers struct{ ids, names sets.Set[string] }

// NewGivers returns an empty set.
func NewGivers() Givers { return Givers{sets.New[string](), sets.New[string]()} }

// Add puts a source in the set.
func (g Givers) Add(source Source) {
	if source.ID == "" {
		g.names.Insert(source.Name)
	} else {
		g.ids.Insert(source.ID)
	}
}

// Gave reports whether Source.Gave is true of any source in the set.
func (g Givers) Gave(labels map[string]string) bool {
	return g.ids.Has(labels[api.LabelSourceClusterID]) || g.names.Has(labels[api.LabelSourceCluster])
}

// Imports are a Service's stored slices or stand-ins, indexed by the source that gave them.
type Imports[T metav1.Object] struct {
	byID, byName map[string][]T
}

// BySource indexes imported objects.
func BySource[T metav1.Object](stored []T) Imports[T] {
	imports := Imports[T]{make(map[string][]T, len(stored)), make(map[string][]T, len(stored))}
	for _, object := range stored {
		id, name := object.GetLabels()[api.LabelSourceClusterID], object.GetLabels()[api.LabelSourceCluster]
		imports.byID[id], imports.byName[name] = append(imports.byID[id], object), append(imports.byName[name], object)
	}
	return imports
}

// From returns, for reading only, the objects of which Gave is true.
func (i Imports[T]) From(source Source) []T {
	if source.ID == "" {
		return i.byName[source.Name]
	}
	return i.byID[source.ID]
}

// ExposureKey is the key of the slices that hold an exposure's addresses, or the gateway's. The value is an earlier
// name for an exposure. It is hashed into the names of stored slices, so changing it would replace them all in an
// upgrade.
const ExposureKey = "/door"

// Offer is the endpoints at which a source's backends can be reached.
type Offer struct {
	Slices []Offered
	// Backends is the number of ready pods behind an exposure.
	Backends int
	// Awaited is true if the exposure has no address yet, so its previous addresses should be kept for a while.
	Awaited bool
	// Undecided is true until DNS first answers. The time limit on the previous addresses does not start before
	// that.
	Undecided bool
	// NodePorts are the exposure's node ports, which keep working while it changes to a load balancer.
	NodePorts []int32
	Problem   problem.Problem
}

// Offered is one slice of an offer. It becomes one slice in each receiver, so a change to it costs one write there.
type Offered struct {
	// Key distinguishes the slice from the source's other slices of the same family.
	Key       string
	Family    discoveryv1.AddressType
	Ports     []discoveryv1.EndpointPort
	Endpoints []discoveryv1.Endpoint
}

// Direct offers a Service's own slices as they are.
func Direct(own []*discoveryv1.EndpointSlice) Offer {
	var offer Offer
	for _, slice := range own {
		offer.Slices = append(offer.Slices, Offered{slice.Name, slice.AddressType, slice.Ports, slice.Endpoints})
	}
	return offer
}

// Narrow replaces each slice's ports with what choose returns for them, and drops a slice that loses all its ports.
// A nil choose changes nothing.
func (o Offer) Narrow(choose func([]discoveryv1.EndpointPort) []discoveryv1.EndpointPort) Offer {
	if choose == nil {
		return o
	}
	var kept []Offered
	for _, slice := range o.Slices {
		had := len(slice.Ports)
		slice.Ports = choose(slice.Ports)
		if len(slice.Ports) > 0 || had == 0 {
			kept = append(kept, slice)
		}
	}
	o.Slices = kept
	return o
}
