// Package topology decides which clusters give endpoints to which Services. It is the top of the decision layer
// (internal/plan): the controllers and the plugin call it, and it builds on the other planners.
//
// It takes a read-only View of the clusters, which the controllers build from their caches and the plugin from its
// own reads. For a Service that receives endpoints, Decide returns the sources, the path to each, the slices and
// helper Services that follow from those, and when the answer can next change. Group.Exposures plans the helper
// Services on the giving side, and Group.Duty says which installation writes all those.
//
// Decide has three steps. First, the way in which the Service is shared (merging, following, mirroring or
// importing) gives the source clusters; see share.go. Next, the path to each source gives the endpoints that it
// offers; see path.go. Last, package traffic chooses among the offers. Nothing here writes, logs or reads a clock.
package topology

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Key names a Service.
type Key = types.NamespacedName

func keyOf(svc *corev1.Service) Key { return Key{Namespace: svc.Namespace, Name: svc.Name} }

// Objects gives read access to one cluster's objects. A method that finds nothing returns nil. The caller may
// modify a returned list, but not the objects in it.
type Objects interface {
	// Watches reports whether a namespace's objects are included.
	Watches(namespace string) bool
	Namespace(name string) *corev1.Namespace
	Service(Key) *corev1.Service
	// SlicesOf returns the slices that are labelled for a Service, whoever made them.
	SlicesOf(Key) []*discoveryv1.EndpointSlice
	// Attached returns the helper Services with a role, such as exposures, that any Pilotfish made for the parent
	// Service.
	Attached(parent Key, role owner.Role) []*corev1.Service
	// AllNodes and Export also report whether the answer is known.
	AllNodes() (nodes []*corev1.Node, known bool)
	Export(Key) (export *mcsv1beta1.ServiceExport, known bool)
}

// HomeObjects adds the kinds that are read only at home.
type HomeObjects interface {
	Objects
	Import(Key) *mcsv1beta1.ServiceImport
}

// View gives read access to every cluster. The links are a snapshot, but objects may change between two reads.
type View struct {
	// Policy has the identity of home, and the keys by which tools claim a copy. See Vetted for its former IDs.
	Policy portable.Policy
	// OwnNamespace is the one that Pilotfish runs in.
	OwnNamespace string
	// PodRetention is how long a pod's exposure, and its hold on a disputed name, outlive the pod.
	PodRetention time.Duration
	AtHome       HomeObjects
	// Links are sorted by name.
	Links []*Cluster
	// Gateway is home's. It is nil while it is not known, and the slices that lead through it then stay as they are.
	Gateway *tunnel.Gateway
	// Resolve returns the last known addresses of a load balancer's hostname, and whether DNS has answered yet. It
	// is nil in the plugin, whose DNS may answer differently from the controller's.
	Resolve func(hostname string) (addresses []netip.Addr, answered bool)
}

// Home returns the home cluster. It counts as Flat, so the other cluster's network decides each path.
func (v View) Home() *Cluster {
	return &Cluster{Name: v.Policy.Installation.Name, ID: v.Policy.Installation.ID, Terms: HomeTerms, Objects: v.AtHome, IsHome: true}
}

// Link returns the linked cluster of a name, or nil.
func (v View) Link(name string) *Cluster {
	if i, found := slices.BinarySearchFunc(v.Links, name, func(c *Cluster, name string) int { return cmp.Compare(c.Name, name) }); found {
		return v.Links[i]
	}
	return nil
}

// OurSlices returns a Service's slices with a role that the installation made, or may replace because they have
// lost their owner.
func OurSlices(home owner.Installation, in Objects, service Key, role owner.Role) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(in.SlicesOf(service), func(slice *discoveryv1.EndpointSlice) bool {
		return !home.MadeSlice(slice) && !owner.IsStray(slice) || owner.RoleOf(slice) != role
	})
}

// WritersSlices returns the slices with a role that the writer of a Service's endpoints may change or delete. Those
// are its own, and those that an earlier writer left on the Service.
func WritersSlices(home owner.Installation, in Objects, svc *corev1.Service, role owner.Role) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(in.SlicesOf(keyOf(svc)), func(slice *discoveryv1.EndpointSlice) bool {
		if owner.RoleOf(slice) != role {
			return true
		}
		maker, made := owner.MakerOf(slice)
		return !owner.IsStray(slice) && (!made || maker.ID != home.ID && !metav1.IsControlledBy(slice, svc))
	})
}

// IsWriters is the same test for an exposure or a stand-in that bears the name of svc.
func IsWriters(home owner.Installation, svc, attached *corev1.Service) bool {
	_, made := owner.MakerOf(attached)
	return home.As(attached).Made(attached) || made && owner.ParentOf(attached).UID == svc.UID
}

// MayUpdate reports whether the Service that has the name of a wanted exposure or stand-in is ours to update. It
// is if it has our marks or, should those have been removed, the same parent.
func MayUpdate(home owner.Installation, current, wanted *corev1.Service) bool {
	return home.Made(current) || slices.ContainsFunc(current.OwnerReferences, func(r metav1.OwnerReference) bool {
		return r.UID == wanted.OwnerReferences[0].UID
	})
}

// ExposuresOf returns the exposures that a Service has, whichever Pilotfish made them.
func ExposuresOf(in Objects, svc *corev1.Service) []*corev1.Service {
	return slices.DeleteFunc(in.Attached(keyOf(svc), owner.Exposure), func(attached *corev1.Service) bool {
		return owner.ParentOf(attached).UID != svc.UID || attached.DeletionTimestamp != nil
	})
}
