package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// serviceIndexes are the indexes of every cluster's Services.
type serviceIndexes struct {
	byTrait  index[*corev1.Service, trait]
	bySource index[*corev1.Service, string]
	byParent index[*corev1.Service, Key]
}

// sliceIndexes are the indexes of every cluster's slices. byRole has only those that this Pilotfish made.
type sliceIndexes struct {
	byService index[*discoveryv1.EndpointSlice, Key]
	byRole    index[*discoveryv1.EndpointSlice, owner.Role]
	bySource  index[*discoveryv1.EndpointSlice, string]
	byTrait   index[*discoveryv1.EndpointSlice, trait]
}

// trait is something that an object has or lacks.
type trait int

const (
	made trait = iota
	// inherited is the trait of a Service or a slice that bears one of home's former IDs.
	inherited
	withMode
	nodePort
	exported
)

func (c *Cluster) addIndexes() {
	c.services.byTrait.open(&c.Services, func(svc *corev1.Service) []trait {
		return slices.Concat(
			when(c.Installation.Made(svc), made), when(c.Installation.Inherits(svc), inherited),
			when(metav1.HasLabel(svc.ObjectMeta, api.LabelMode), withMode), when(svc.Spec.Type == corev1.ServiceTypeNodePort, nodePort),
			when(settings.IsExported(svc), exported))
	})
	c.services.bySource.open(&c.Services, func(svc *corev1.Service) []string { return sourceOf(c.Installation.Made(svc), svc) })
	c.services.byParent.open(&c.Services, func(svc *corev1.Service) []Key {
		if parent := owner.ParentOf(svc); parent != nil {
			return []Key{{Namespace: svc.Namespace, Name: parent.Name}}
		}
		return nil
	})
	c.slices.byService.open(&c.Slices, func(s *discoveryv1.EndpointSlice) []Key { return []Key{ServiceOf(s)} })
	c.slices.byRole.open(&c.Slices, func(s *discoveryv1.EndpointSlice) []owner.Role {
		return when(c.Installation.MadeSlice(s), owner.RoleOf(s))
	})
	c.slices.bySource.open(&c.Slices, func(s *discoveryv1.EndpointSlice) []string { return sourceOf(c.Installation.MadeSlice(s), s) })
	c.slices.byTrait.open(&c.Slices, func(s *discoveryv1.EndpointSlice) []trait { return when(c.Installation.Inherits(s), inherited) })
}

func sourceOf(ours bool, object metav1.Object) []string {
	id := object.GetLabels()[api.LabelSourceClusterID]
	return when(ours && id != "" && object.GetDeletionTimestamp() == nil, id)
}

// SlicesOf returns the slices that are labelled for a Service, whoever made them.
func (c *Cluster) SlicesOf(key Key) []*discoveryv1.EndpointSlice {
	return c.slices.byService.find(key)
}

// Namespace returns a namespace, or nil.
func (c *Cluster) Namespace(name string) *corev1.Namespace { return c.Namespaces.Named(name) }

// Service returns a Service, or nil.
func (c *Cluster) Service(key Key) *corev1.Service { return c.Services.Get(key) }

// AllNodes implements topology.Objects. It always answers "known", because topology learns of stale
// nodes from the link.
func (c *Cluster) AllNodes() ([]*corev1.Node, bool) { return c.Nodes.All(), true }

// Export implements topology.Objects. The answer is unknown while ServiceExports cannot be read in the namespace.
func (c *Cluster) Export(key Key) (*mcsv1beta1.ServiceExport, bool) {
	if !c.Availability(ServiceExports, key.Namespace).Known() {
		return nil, false
	}
	return c.Exports.Get(key), true
}

// OwnSlices returns the slices that hold a Service's backends in this cluster.
func (c *Cluster) OwnSlices(svc *corev1.Service) []*discoveryv1.EndpointSlice {
	return topology.OwnSlices(c, svc)
}

// MadeServices returns the Services that this Pilotfish made in the cluster.
func (c *Cluster) MadeServices() []*corev1.Service {
	return c.services.byTrait.find(made)
}

// InheritedServices returns the Services that bear one of home's former IDs, whether or not that ID is refused.
func (c *Cluster) InheritedServices() []*corev1.Service {
	return c.services.byTrait.find(inherited)
}

// CountInherited counts the objects that bear one of home's former IDs, and decodes none.
func (c *Cluster) CountInherited() (services, endpointSlices int) {
	return c.services.byTrait.count(inherited), c.slices.byTrait.count(inherited)
}

// MadeSlices returns the slices that this Pilotfish made in the cluster in a role.
func (c *Cluster) MadeSlices(role owner.Role) []*discoveryv1.EndpointSlice {
	return c.slices.byRole.find(role)
}

// HasMadeSlices reports whether MadeSlices would return any, and decodes none.
func (c *Cluster) HasMadeSlices(role owner.Role) bool { return c.slices.byRole.count(role) > 0 }

// Attached returns the exposures or the stand-ins that any Pilotfish made for a Service. It goes by
// the parent's name, so it includes those of an earlier Service of that name.
func (c *Cluster) Attached(parent Key, role owner.Role) []*corev1.Service {
	attached := c.services.byParent.find(parent)
	return slices.DeleteFunc(attached, func(svc *corev1.Service) bool { return owner.RoleOf(svc) != role })
}

// NodePortServices returns the Services of type NodePort, which are dialled at the nodes' addresses.
func (c *Cluster) NodePortServices() []*corev1.Service {
	return c.services.byTrait.find(nodePort)
}

// ExportedServices returns the Services that have the export label, and so ask to be mirrored.
func (c *Cluster) ExportedServices() []*corev1.Service {
	return c.services.byTrait.find(exported)
}

// HasImports reports whether this cluster still has a mirror, stand-in or slice of ours that came from
// a linked cluster. It counts only objects that a controller will remove when the link goes, because a
// tenant can put the source labels on any object and could otherwise block the link's deletion.
func (c *Cluster) HasImports(link, clusterID string) bool {
	return slices.ContainsFunc(c.services.bySource.find(clusterID), func(svc *corev1.Service) bool {
		role := owner.RoleOf(svc)
		return role == owner.StandIn || role == owner.Mirror && c.isHome && svc.Labels[api.LabelSourceCluster] == link
	}) || slices.ContainsFunc(c.slices.bySource.find(clusterID), func(slice *discoveryv1.EndpointSlice) bool {
		svc := c.Services.Get(ServiceOf(slice))
		return slices.Contains(owner.ExchangeRoles(), owner.RoleOf(slice)) && svc != nil && metav1.IsControlledBy(slice, svc) && owner.ParentOf(svc) == nil
	})
}

// Served returns the keys of the Services for which this Pilotfish has made a copy, an exposure, a
// stand-in or a slice of its own in a linked cluster. A key may come more than once.
func (c *Cluster) Served() []Key {
	var keys []Key
	for _, svc := range c.MadeServices() {
		switch parent := owner.ParentOf(svc); {
		case svc.DeletionTimestamp != nil:
		case parent != nil:
			keys = append(keys, Key{Namespace: svc.Namespace, Name: parent.Name})
		case owner.RoleOf(svc) == owner.Copy:
			keys = append(keys, KeyOf(svc))
		}
	}
	for _, role := range owner.ExchangeRoles() {
		for _, slice := range c.MadeSlices(role) {
			// The garbage collector removes the slices of a Service that is gone, and our own Services are listed above.
			if svc := c.Service(ServiceOf(slice)); svc != nil && !c.Installation.Made(svc) && slice.DeletionTimestamp == nil {
				keys = append(keys, KeyOf(svc))
			}
		}
	}
	return keys
}
