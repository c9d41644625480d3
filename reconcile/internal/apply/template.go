package apply

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// excludeFromBackup keeps Velero from restoring a slice, whose addresses would be dead by then.
const excludeFromBackup = "velero.io/exclude-from-backup"

// template is the metadata that all of a Service's slices in one role have.
type template struct {
	namespace string
	owners    []metav1.OwnerReference
	// inherited are the Service's labels, which a slice's own override, and marks override both.
	inherited, marks labels.Set

	// sample is the content that was last merged, and record the record of keys that it was given.
	sample *endpoints.Slice
	record string
}

func templateFor(svc *corev1.Service, role owner.Role, home owner.Installation) *template {
	t := &template{namespace: svc.Namespace, owners: []metav1.OwnerReference{owner.ControlledBy(svc)}, marks: labels.Set{
		discoveryv1.LabelServiceName: svc.Name, discoveryv1.LabelManagedBy: api.ManagedBy,
		api.LabelOwnerClusterID: home.ID, api.LabelRole: string(role), excludeFromBackup: "true",
	}}
	if headless(svc) {
		t.marks[corev1.IsHeadlessService] = ""
	}
	// Like built-in slices, ours inherit the Service's labels. One of those may tell kube-proxy to leave it to another proxy.
	t.inherited = maps.Clone(svc.Labels)
	maps.DeleteFunc(t.inherited, func(key, _ string) bool { return strings.HasPrefix(key, api.Prefix) || key == corev1.IsHeadlessService })
	return t
}

// merge returns a slice with the wanted content. current may be nil. The result shares memory with the cache and the
// plan, so write a copy of it.
func (t *template) merge(current *discoveryv1.EndpointSlice, content endpoints.Slice) *discoveryv1.EndpointSlice {
	next := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: t.namespace, Name: content.Name},
		AddressType: content.Family,
		Ports:       content.Ports,
		Endpoints:   content.Endpoints,
	}
	if current != nil {
		next.ObjectMeta = current.ObjectMeta
	}
	wanted := labels.Merge(t.inherited, content.Labels)
	maps.Copy(wanted, t.marks)
	mergeMetadata(&next.ObjectMeta, metav1.ObjectMeta{Labels: wanted, Annotations: content.Annotations, OwnerReferences: t.owners}, nil)
	t.sample, t.record = &content, next.Annotations[api.AnnotationManaged]
	return next
}

// surelyMatches is true only if merge would change nothing. It allocates nothing, which matters for a Service that has a
// slice from each of hundreds of clusters. A record depends on the keys alone, so content with the sample's keys has its record.
func (t *template) surelyMatches(current *discoveryv1.EndpointSlice, content endpoints.Slice) bool {
	return t.sample != nil && current.Annotations[api.AnnotationManaged] == t.record &&
		sameKeys(content.Labels, t.sample.Labels) && sameKeys(content.Annotations, t.sample.Annotations) &&
		includes(current.Labels, t.inherited) && includes(current.Labels, content.Labels) && includes(current.Labels, t.marks) &&
		includes(current.Annotations, content.Annotations) && slices.EqualFunc(current.OwnerReferences, t.owners, sameOwner) &&
		slices.EqualFunc(current.Ports, content.Ports, samePort) && slices.EqualFunc(current.Endpoints, content.Endpoints, sameEndpoint)
}

func sameKeys(a, b map[string]string) bool {
	return maps.EqualFunc(a, b, func(_, _ string) bool { return true })
}

func includes(all, part map[string]string) bool {
	for key, value := range part {
		if found, has := all[key]; !has || found != value {
			return false
		}
	}
	return true
}

func sameSlice(a, b *discoveryv1.EndpointSlice) bool {
	return sameMetadata(a.ObjectMeta, b.ObjectMeta) &&
		slices.EqualFunc(a.Ports, b.Ports, samePort) && slices.EqualFunc(a.Endpoints, b.Endpoints, sameEndpoint)
}

// The comparisons below are several times quicker than equality.Semantic, and a test holds them to its answers.

func sameOwner(a, b metav1.OwnerReference) bool {
	return a.UID == b.UID && a.Name == b.Name && a.Kind == b.Kind && a.APIVersion == b.APIVersion &&
		ptr.Equal(a.Controller, b.Controller) && ptr.Equal(a.BlockOwnerDeletion, b.BlockOwnerDeletion)
}

func samePort(a, b discoveryv1.EndpointPort) bool {
	return ptr.Equal(a.Name, b.Name) && ptr.Equal(a.Port, b.Port) && ptr.Equal(a.Protocol, b.Protocol) && ptr.Equal(a.AppProtocol, b.AppProtocol)
}

func sameEndpoint(a, b discoveryv1.Endpoint) bool {
	return slices.Equal(a.Addresses, b.Addresses) && ptr.Equal(a.Conditions.Ready, b.Conditions.Ready) &&
		ptr.Equal(a.Conditions.Serving, b.Conditions.Serving) && ptr.Equal(a.Conditions.Terminating, b.Conditions.Terminating) &&
		ptr.Equal(a.Hostname, b.Hostname) && ptr.Equal(a.NodeName, b.NodeName) && ptr.Equal(a.Zone, b.Zone) &&
		ptr.Equal(a.TargetRef, b.TargetRef) && maps.Equal(a.DeprecatedTopology, b.DeprecatedTopology) &&
		(a.Hints == b.Hints || equality.Semantic.DeepEqual(a.Hints, b.Hints))
}
