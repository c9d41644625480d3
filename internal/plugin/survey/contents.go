package survey

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// Contents is what was read of one cluster. It implements topology.HomeObjects.
type Contents struct {
	// nodes are read only if the cluster has a NodePort Service. They are nil if they were not read.
	nodes []*corev1.Node
	// namespacesHidden is true if the user may not read the Namespaces in the scope.
	namespacesHidden bool
	namespaces       map[string]*corev1.Namespace
	services         map[client.ObjectKey]*corev1.Service
	slices           map[client.ObjectKey][]*discoveryv1.EndpointSlice
	imports          map[client.ObjectKey]*mcsv1beta1.ServiceImport
	exports          map[client.ObjectKey]*mcsv1beta1.ServiceExport
	// offered is slices as the planner needs them of a source; see asSource.
	offered map[client.ObjectKey][]*discoveryv1.EndpointSlice
	// exportsHidden has the namespaces whose exports may not be read. An empty name stands for all.
	exportsHidden sets.Set[string]
	// attached has the exposures, stand-ins and companions, by the Service that they were made for.
	attached map[client.ObjectKey][]*corev1.Service
	// pending has the pods that have yet to start, by namespace. They are read only at home.
	pending map[string][]*pods.Pod
}

// NewContents returns the contents of an empty cluster.
func NewContents() *Contents {
	return &Contents{
		namespaces: map[string]*corev1.Namespace{},
		services:   map[client.ObjectKey]*corev1.Service{},
		slices:     map[client.ObjectKey][]*discoveryv1.EndpointSlice{},
		imports:    map[client.ObjectKey]*mcsv1beta1.ServiceImport{},
		exports:    map[client.ObjectKey]*mcsv1beta1.ServiceExport{},
		attached:   map[client.ObjectKey][]*corev1.Service{},

		offered:       map[client.ObjectKey][]*discoveryv1.EndpointSlice{},
		exportsHidden: sets.New[string](),
	}
}

func (c *Contents) addService(svc *corev1.Service) {
	c.services[client.ObjectKeyFromObject(svc)] = svc
	if parent := owner.ParentOf(svc); parent != nil {
		key := client.ObjectKey{Namespace: svc.Namespace, Name: parent.Name}
		c.attached[key] = append(c.attached[key], svc)
	}
}

func (c *Contents) addSlice(service client.ObjectKey, slice *discoveryv1.EndpointSlice) {
	c.slices[service] = append(c.slices[service], slice)
	if !isFromElsewhere(slice) || !slices.ContainsFunc(c.offered[service], isFromElsewhere) {
		c.offered[service] = append(c.offered[service], slice)
	}
}

func (c *Contents) setSlices(service client.ObjectKey, all []*discoveryv1.EndpointSlice) {
	delete(c.slices, service)
	delete(c.offered, service)
	for _, slice := range all {
		c.addSlice(service, slice)
	}
}

// Watches is always true, because a command asks only about the namespaces that it has read.
func (c *Contents) Watches(string) bool { return true }

// AllNodes returns the nodes, if they were read.
func (c *Contents) AllNodes() (nodes []*corev1.Node, known bool) { return c.nodes, c.nodes != nil }

// Export returns a ServiceExport or nil. known is false if the namespace's exports could not be read.
func (c *Contents) Export(key client.ObjectKey) (export *mcsv1beta1.ServiceExport, known bool) {
	return c.exports[key], !c.exportsHidden.HasAny(metav1.NamespaceAll, key.Namespace)
}

// Attached returns the Services in a role that any Pilotfish made for a Service of that name.
func (c *Contents) Attached(parent client.ObjectKey, role owner.Role) []*corev1.Service {
	return slices.DeleteFunc(slices.Clone(c.attached[parent]), func(svc *corev1.Service) bool { return owner.RoleOf(svc) != role })
}

// Namespace returns a namespace, or nil if it is absent or may not be read.
func (c *Contents) Namespace(name string) *corev1.Namespace { return c.namespaces[name] }

// LacksNamespace reports whether a Namespace that was asked for is known not to exist.
func (c *Contents) LacksNamespace(name string) bool {
	return c.namespaces[name] == nil && !c.namespacesHidden
}

// Service returns a Service, or nil.
func (c *Contents) Service(key client.ObjectKey) *corev1.Service { return c.services[key] }

// Import returns a ServiceImport, or nil.
func (c *Contents) Import(key client.ObjectKey) *mcsv1beta1.ServiceImport { return c.imports[key] }

// Services returns every Service that was read, sorted by namespace and name.
func (c *Contents) Services() []*corev1.Service {
	return slices.SortedFunc(maps.Values(c.services), func(a, b *corev1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// SlicesOf returns the slices that are labelled for a Service, whoever made them.
func (c *Contents) SlicesOf(key client.ObjectKey) []*discoveryv1.EndpointSlice {
	return slices.Clone(c.slices[key])
}

// Own returns the slices of a Service's backends in this cluster.
func (c *Contents) Own(svc *corev1.Service) []*discoveryv1.EndpointSlice {
	return topology.OwnSlices(asSource{c}, svc)
}

// Namespaces returns every Namespace that was read, sorted by name.
func (c *Contents) Namespaces() []*corev1.Namespace {
	return slices.SortedFunc(maps.Values(c.namespaces), func(a, b *corev1.Namespace) int { return cmp.Compare(a.Name, b.Name) })
}

// Imported returns a Service's imported slices. It accepts those of any installation, because a tenant cannot read home's ID.
func (c *Contents) Imported(svc *corev1.Service) []*discoveryv1.EndpointSlice {
	return c.made(svc, owner.Imported)
}

// Aliases returns the slices that give a Service's pods their qualified names.
func (c *Contents) Aliases(svc *corev1.Service) []*discoveryv1.EndpointSlice {
	return c.made(svc, owner.Alias)
}

func (c *Contents) made(svc *corev1.Service, role owner.Role) []*discoveryv1.EndpointSlice {
	return slices.DeleteFunc(c.SlicesOf(client.ObjectKeyFromObject(svc)), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelManagedBy] != api.ManagedBy || owner.RoleOf(slice) != role
	})
}
