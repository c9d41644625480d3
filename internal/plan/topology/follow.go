package topology

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/follow"
)

// Followed is a Service at home, with what its user asks for. Its methods say which linked clusters get a copy.
type Followed struct {
	// Service is nil if there is no such Service. Namespace is nil if that is not known.
	Service   *corev1.Service
	Namespace *corev1.Namespace
	// NamespaceMode is what the namespace opted in to, and Mode what applies to the Service.
	NamespaceMode, Mode settings.Mode
	// Settings include the namespace's defaults, and are read whatever the mode.
	Settings settings.Settings
	// Invalid is the error from parsing the settings. While it is set the copies stay as they are, but their
	// endpoints are still updated.
	Invalid error
	// Mistyped is true if the clusters annotation has a name that is neither a link's nor home's.
	Mistyped bool
}

// Followed reads a Service at home, and its settings. If its namespace cannot be read, the mode is inferred from
// the Service itself.
func (v View) Followed(key Key) Followed {
	f := Followed{
		Service: v.AtHome.Service(key), Namespace: v.AtHome.Namespace(key.Namespace),
		NamespaceMode: settings.Off, Mode: settings.Off, Settings: settings.Defaults(),
	}
	if f.Service == nil {
		return f
	}
	f.NamespaceMode = settings.Unknown
	if f.Namespace != nil {
		f.NamespaceMode = settings.NamespaceMode(f.Namespace, v.OwnNamespace)
	}
	f.NamespaceMode = f.NamespaceMode.For(f.Service)
	f.Mode = settings.ServiceMode(f.Service, f.NamespaceMode, settings.LastMode(f.Service))
	f.Settings, f.Invalid = settings.For(f.Service, f.Namespace)
	f.Mistyped = v.hasUnknown(f.Settings.Clusters)
	return f
}

// Knows reports whether a name in a Service's settings is that of a link, or of home.
func (v View) Knows(name string) bool {
	return name == v.Policy.Installation.Name || v.Link(name) != nil
}

func (v View) hasUnknown(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return !v.Knows(name) })
}

// Deleting reports whether the Service exists, and is being deleted.
func (f Followed) Deleting() bool { return f.Service != nil && f.Service.DeletionTimestamp != nil }

// Active reports whether the Service should have copies.
func (f Followed) Active() bool { return f.Mode.Follows() && !f.Deleting() }

// Reaches reports whether a link takes copies from the Service's namespace.
func (f Followed) Reaches(link *Cluster) bool {
	return link.Follows() && link.Covers(f.Service.Namespace, f.Namespace)
}

// Wants reports whether a linked cluster should have a copy.
func (f Followed) Wants(link *Cluster) bool { return f.Active() && f.Reaches(link) && f.Admits(link) }

// Admits reports whether the Service's settings let it be shared with a linked cluster.
func (f Followed) Admits(link *Cluster) bool {
	return f.Settings.Includes(link.Name) && f.Settings.Selects(link.Labels)
}

// Spares reports whether a linked cluster keeps an existing copy although the clusters annotation leaves it out. It
// does while the annotation has an unknown name, which may be a misspelling of this cluster's.
func (f Followed) Spares(link *Cluster) bool { return f.Active() && f.Reaches(link) && f.mayMean(link) }

func (f Followed) mayMean(link *Cluster) bool {
	return f.Mistyped && !f.Settings.Includes(link.Name) && f.Settings.Selects(link.Labels)
}

// Freezes reports whether invalid settings keep a copy from being created, updated or deleted in a linked cluster.
func (f Followed) Freezes(link *Cluster) bool {
	return f.Mode != settings.Off && !f.Deleting() && f.Invalid != nil && f.Reaches(link)
}

// Converts reports whether a copy in a linked cluster should become a merged Service, because its source is one.
func (f Followed) Converts(link *Cluster) bool {
	return f.Mode == settings.Merge && f.Reaches(link) && (f.Admits(link) || f.mayMean(link))
}

// Maintains reports whether an existing copy in a linked cluster goes on exchanging endpoints.
func (f Followed) Maintains(link *Cluster) bool {
	return f.Wants(link) || f.Spares(link) || f.Freezes(link) || f.Converts(link)
}

// Keeps reports whether a copy that is no longer wanted is released, and not deleted. copied may be nil. What is
// recorded on it counts too, because the source may be gone by now. A mistyped deletion policy counts as Keep,
// because a deletion cannot be undone.
func (f Followed) Keeps(link *Cluster, copied *corev1.Service) bool {
	return link.Spec.DeletionPolicy == v1alpha1.DeletionPolicyKeep || f.Settings.DeletionPolicy == v1alpha1.DeletionPolicyKeep ||
		settings.IsInvalid(f.Invalid, api.AnnotationDeletionPolicy) || copied != nil && follow.IsKept(copied)
}

// MayHandBack reports whether a copy that would be deleted can go back to Admiralty instead. If proxy pods match a
// Service that has opted out, Admiralty would otherwise make the copy again, with other addresses and after a gap.
func (f Followed) MayHandBack(copied *corev1.Service) bool {
	return f.Service != nil && f.Mode == settings.Off && !f.Deleting() &&
		copied.Labels[api.LabelOwnerUID] == string(f.Service.UID) && follow.ReturnsToAdmiralty(copied)
}

// WhyNot says why a linked cluster is not meant to have a copy, or returns "" if it is.
func (f Followed) WhyNot(link *Cluster) string {
	switch {
	case f.Service == nil:
		return "the Service is gone"
	case f.Mode == settings.Off:
		return "the Service is not followed"
	case !link.InEffect():
		return "the link is being deleted, or was refused"
	case !link.Follows():
		return "the link is read-only"
	case !f.Reaches(link):
		return "the link does not cover this namespace"
	case !f.Settings.Includes(link.Name):
		return "annotation " + api.AnnotationClusters + " does not name it"
	case !f.Admits(link):
		return "annotation " + api.AnnotationClusterSelector + " does not select it"
	case f.Deleting():
		return "the Service is being deleted"
	case f.Mode == settings.Merge:
		return "the Service is merged, and so has no copies"
	default:
		return ""
	}
}

// StandingOf says who owns the Service, which may be nil, in a linked cluster. A copy that bears a former ID stays
// Inherited only until its source wants it.
func (g *Group) StandingOf(link *Cluster, svc *corev1.Service) follow.Standing {
	policy := g.view.Policy
	if svc != nil && g.Maintains(link) {
		policy.Installation = policy.Installation.As(svc)
	}
	return follow.StandingOf(policy, svc, g.Service)
}

// CopyFor returns the copy that a linked cluster should have. A peer's copy carries the source's settings, since
// its own Pilotfish may not be able to read the source.
func (g *Group) CopyFor(link *Cluster) *corev1.Service {
	copied := follow.CopyOf(g.view.Policy, g.Service, g.copyTypeIn(link))
	if g.Keeps(link, nil) {
		metav1.SetMetaDataAnnotation(&copied.ObjectMeta, api.AnnotationDeletionPolicy, string(v1alpha1.DeletionPolicyKeep))
	}
	if link.Spec.Peer {
		follow.HandOver(copied, g.Service, g.Carried())
	}
	return copied
}

// copyTypeIn returns the type of a linked cluster's copy. One that Admiralty made keeps following its source's type,
// unless the user has chosen otherwise.
func (g *Group) copyTypeIn(link *Cluster) settings.CopyType {
	chosen := metav1.HasAnnotation(g.Service.ObjectMeta, api.AnnotationCopyType) ||
		g.Namespace != nil && metav1.HasAnnotation(g.Namespace.ObjectMeta, api.AnnotationCopyType)
	if !chosen && follow.KeepsType(link.service(g.Key), g.Service) {
		return settings.CopySame
	}
	return g.Settings.CopyType
}

// Listed returns the addresses that the group's Services select in their own clusters. complete is false while a
// cluster that should have a copy cannot be read.
func (g *Group) Listed() (addresses sets.Set[string], complete bool) {
	addresses, complete = sets.New[string](), true
	for _, p := range append([]Party{g.AtHome()}, g.Links()...) {
		if p.Kind != Outsider {
			maps.Copy(addresses, endpoints.Addresses(OwnSlices(p.Objects, p.Service)))
		}
		complete = complete && (p.IsHome || !g.Wants(p.Cluster) || p.Sees(g.Key.Namespace))
	}
	return addresses, complete
}

// Carried returns the source's settings as they must read in another cluster. Home's links and their labels mean
// nothing there, so any limit on clusters becomes a list of names, which includes home's.
func (g *Group) Carried() map[string]string {
	carried := settings.Carried(g.Service, g.Namespace)
	if g.Settings.Weights != nil && settings.WhyUnweighable(g.Service, g.Settings.Policy.Traffic) != "" {
		delete(carried, api.AnnotationWeights) // They change nothing at home. A copy may not show why, or be refused for it.
	}
	if g.Settings.Clusters == nil && g.Settings.ClusterSelector == nil {
		return carried
	}
	admitted := []string{g.view.Policy.Installation.Name}
	for _, link := range g.view.Links {
		if g.Admits(link) && g.Covers(link) {
			admitted = append(admitted, link.Name)
		}
	}
	carried[api.AnnotationClusters] = strings.Join(admitted, ",")
	return carried
}
