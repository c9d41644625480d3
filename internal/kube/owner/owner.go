// Package owner marks the objects that Pilotfish makes, and recognises them again. It is in the facts layer
// (internal/kube). The planners mark what they plan, and the controllers, the plugin and uninstall check the marks
// before they change or delete anything.
//
// An ownerReference cannot cross clusters, so the marks are labels and annotations. They hold the UID of the owning
// cluster's kube-system namespace, because two clusters can have the same name.
package owner

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/names"
)

// FieldManager is the name under which Pilotfish writes.
const FieldManager = "pilotfish"

// Installation identifies one installed Pilotfish by its home cluster.
type Installation struct {
	// ID is the UID of the cluster's kube-system namespace.
	ID string
	// Name is the cluster's name. It is not unique, so it proves no ownership.
	Name string
	// Former are the IDs that the cluster had before it was rebuilt. Made does not accept them, so that what bears
	// one is never swept; see As.
	Former []string
}

// As returns the installation under the former ID that an object bears. For any other object it returns the
// installation unchanged. Code that is about to re-own an object asks in.As(object).Made(object).
func (in Installation) As(object metav1.Object) Installation {
	if id := object.GetLabels()[api.LabelOwnerClusterID]; slices.Contains(in.Former, id) {
		return Installation{ID: id, Name: in.Name}
	}
	return in
}

// Inherits reports whether this installation made an object under a former ID.
func (in Installation) Inherits(object metav1.Object) bool {
	earlier := in.As(object)
	return earlier.ID != in.ID && earlier.Made(object)
}

// MakerOf returns the installation that an object's marks name, and whether those marks are valid; see Made.
func MakerOf(object metav1.Object) (maker Installation, made bool) {
	maker = Installation{ID: object.GetLabels()[api.LabelOwnerClusterID], Name: object.GetAnnotations()[api.AnnotationOwnerCluster]}
	return maker, maker.ID != "" && maker.Made(object)
}

// Mark records on an object that this installation made it, for the source object with that UID.
func (in Installation) Mark(meta *metav1.ObjectMeta, role Role, source types.UID) {
	metav1.SetMetaDataLabel(meta, api.LabelOwnerClusterID, in.ID)
	metav1.SetMetaDataLabel(meta, api.LabelOwnerUID, string(source))
	metav1.SetMetaDataLabel(meta, api.LabelRole, string(role))
	metav1.SetMetaDataAnnotation(meta, api.AnnotationOwnerCluster, in.Name)
	metav1.SetMetaDataAnnotation(meta, api.AnnotationMadeAs, meta.Namespace+"/"+meta.Name)
}

// Attach marks a helper Service, such as an exposure, as belonging to svc in the same cluster. Kubernetes then
// garbage-collects it with svc.
func (in Installation) Attach(meta *metav1.ObjectMeta, role Role, svc *corev1.Service) {
	in.Mark(meta, role, svc.UID)
	metav1.SetMetaDataAnnotation(meta, api.AnnotationSourceService, svc.Namespace+"/"+svc.Name)
	meta.OwnerReferences = []metav1.OwnerReference{ControlledBy(svc)}
}

// ControlledBy returns a controller reference to a Service. It leaves blockOwnerDeletion unset, which would need a
// further permission.
func ControlledBy(svc *corev1.Service) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: svc.Name, UID: svc.UID, Controller: new(true)}
}

// ParentOf returns the Service that an exposure, stand-in or companion belongs to, whichever Pilotfish made it, or
// nil. It reads the marks, because deleting with --cascade=orphan removes the owner reference. The marks count only if
// svc has the name that is generated from them, so that forged marks cannot attach an arbitrary Service to another.
func ParentOf(svc *corev1.Service) *metav1.OwnerReference {
	role := RoleOf(svc)
	if !role.isAttached() || isClone(svc) || hasOtherController(svc) {
		return nil
	}
	parent := &metav1.OwnerReference{Name: SourceName(svc), UID: types.UID(svc.Labels[api.LabelOwnerUID])}
	hostname := svc.Annotations[api.AnnotationHostname]
	if len(parent.Name) > validation.DNS1123LabelMaxLength || len(hostname) > validation.DNS1123LabelMaxLength {
		return nil
	}
	var expected string
	switch role {
	case StandIn:
		expected = names.StandIn(parent.Name, parent.UID, hostname,
			svc.Labels[api.LabelSourceCluster], svc.Labels[api.LabelSourceClusterID])
	case Companion:
		expected = names.Companion(parent.Name, parent.UID)
	default:
		expected = names.Exposure(parent.Name, parent.UID, hostname)
	}
	if svc.Name != expected {
		return nil
	}
	return parent
}

// SourceName returns the name of the Service that a mirror, a derived Service or an attached one was made for.
func SourceName(svc *corev1.Service) string {
	_, name, _ := strings.Cut(svc.Annotations[api.AnnotationSourceService], "/")
	return name
}

// Marked reports whether an object has this installation's ID, and is not a user's clone of one that does. That
// proves ownership only for objects that no tenant can write. For all others, use Made.
func (in Installation) Marked(object metav1.Object) bool {
	return object.GetLabels()[api.LabelOwnerClusterID] == in.ID && !isClone(object)
}

// Made reports whether this installation made an object of one of the Kinds. Anyone can write labels, so they count
// only if the object also has a role that fits its kind, the name that it was made with, and no foreign controller.
func (in Installation) Made(object metav1.Object) bool {
	switch o := object.(type) {
	case *discoveryv1.EndpointSlice:
		return in.MadeSlice(o)
	case *corev1.Service:
		return in.Marked(o) && services.hasRoleOf(o) && !hasOtherController(o) && (!RoleOf(o).isAttached() || ParentOf(o) != nil)
	default:
		return in.Marked(o) && imports.hasRoleOf(o) && !hasOtherController(o)
	}
}

// hasOtherController reports whether an object has a controller that Pilotfish would not have given it. Attached
// Services are controlled by a Service, derived Services by a ServiceImport, and the other roles by nothing.
func hasOtherController(object metav1.Object) bool {
	controller := metav1.GetControllerOfNoCopy(object)
	if controller == nil {
		return false
	}
	switch role := RoleOf(object); {
	case role.isAttached():
		return controller.APIVersion != "v1" || controller.Kind != "Service"
	case role == Derived:
		return controller.Kind != "ServiceImport"
	default:
		return true
	}
}

func isClone(object metav1.Object) bool {
	madeAs, recorded := object.GetAnnotations()[api.AnnotationMadeAs]
	return recorded && madeAs != object.GetNamespace()+"/"+object.GetName()
}

// MadeSlice reports whether this installation made a slice. The owner label alone proves nothing, because
// Kubernetes copies a Service's labels to its built-in slices.
func (in Installation) MadeSlice(slice *discoveryv1.EndpointSlice) bool {
	controller := metav1.GetControllerOfNoCopy(slice)
	return hasSliceMarks(slice) && slice.Labels[api.LabelOwnerClusterID] == in.ID &&
		(controller == nil || controller.APIVersion == "v1" && controller.Kind == "Service")
}

// IsStray reports whether a slice that some Pilotfish made has no owner reference, as after a restore from a
// backup. Nothing updates or garbage-collects such a slice, so any installation may replace it.
func IsStray(slice *discoveryv1.EndpointSlice) bool {
	return hasSliceMarks(slice) && len(slice.OwnerReferences) == 0
}

func hasSliceMarks(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelManagedBy] == api.ManagedBy && endpointSlices.hasRoleOf(slice)
}
