package settings

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
)

// Mode is what Pilotfish does with a Service.
type Mode string

// The values of the mode label.
const (
	Off     Mode = "off"
	Merge   Mode = "merge"
	Follow  Mode = "follow"
	Reroute Mode = "reroute"
)

// The modes that only a namespace can have.
const (
	// Unset means that it has no label. Unlike Off, that lets a Service merge by a label of its own.
	Unset Mode = "unset"
	// Unknown means that its label has any other value. That is taken for a typing mistake, so each Service there
	// stays in its current mode.
	Unknown Mode = "unknown"
)

// Modes returns the values of the mode label.
func Modes() []Mode { return []Mode{Merge, Follow, Reroute, Off} }

// Spellings returns the label values that select a mode: lower case, capitalised and upper case. The chart's
// webhook entries list the same three, because a label selector cannot ignore case. The Namespace webhook changes
// any other mix of cases to lower case.
func (m Mode) Spellings() [3]string {
	upper := strings.ToUpper(string(m))
	return [3]string{string(m), upper[:1] + string(m[1:]), upper}
}

// namespaceModes gives the mode of each spelling.
var namespaceModes = func() map[string]Mode {
	modes := map[string]Mode{}
	for _, mode := range Modes() {
		for _, spelling := range mode.Spellings() {
			modes[spelling] = mode
		}
	}
	return modes
}()

// IsMode reports whether a label's value names a mode, in any letter case.
func IsMode(value string) bool { return namespaceModes[strings.ToLower(value)] != "" }

// MixedCaseMode returns the mode that a namespace's label names in a mix of cases that is not among its Spellings.
func MixedCaseMode(namespace *corev1.Namespace) (meant Mode, mixed bool) {
	value := namespace.Labels[api.LabelMode]
	meant, isMode := namespaceModes[strings.ToLower(value)]
	return meant, isMode && namespaceModes[value] == ""
}

// DefaultNamespace is the one that Pilotfish runs in, unless it was installed elsewhere.
const DefaultNamespace = "pilotfish-system"

// Reserved reports whether a namespace can never be opted in. own is the namespace that Pilotfish runs in.
func Reserved(namespace, own string) bool {
	return namespace == metav1.NamespaceSystem || namespace == own
}

// NamespaceMode returns the mode that a namespace has opted in to.
func NamespaceMode(namespace *corev1.Namespace, own string) Mode {
	switch value, labelled := namespace.Labels[api.LabelMode]; {
	case Reserved(namespace.Name, own):
		return Off
	case !labelled:
		return Unset
	default:
		return cmp.Or(namespaceModes[value], Unknown)
	}
}

// Follows reports whether Services of this mode get copies.
func (m Mode) Follows() bool { return m == Follow || m == Reroute }

// OptsIn reports whether new Services are followed or merged in a namespace of this mode.
func (m Mode) OptsIn() bool { return m.Follows() || m == Merge }

// For returns the namespace's mode as it applies to a stored Service, which may be nil. That is m itself, unless m
// is Unknown.
func (m Mode) For(svc *corev1.Service) Mode {
	return m.after(LastMode(svc))
}

// after returns the mode that a namespace is taken to have, for a Service whose previous mode was last. A mistyped
// label may have been meant as Off, so it never starts to share a Service.
func (m Mode) after(last Mode) Mode {
	switch {
	case m != Unknown:
		return m
	case last == Unset:
		return Off
	default:
		return last
	}
}

// LastMode returns the mode that a stored Service's annotation, finalizer and conditions show it to have been in.
// It returns Unset if they show none, or svc is nil.
func LastMode(svc *corev1.Service) Mode {
	switch {
	case svc == nil:
		return Unset
	case metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationSelector):
		return Reroute
	case meta.FindStatusCondition(svc.Status.Conditions, api.ConditionMerged) != nil:
		return Merge
	case slices.Contains(svc.Finalizers, api.FinalizerFollow),
		meta.FindStatusCondition(svc.Status.Conditions, api.ConditionFollowed) != nil:
		return Follow
	default:
		return Unset
	}
}

// ServiceMode returns the mode of a Service in a namespace of the given mode. last is the mode that the Service
// was in, which it keeps if a label is mistyped.
//
// A Service's own label wins over its namespace's, except that a namespace's Off wins over all.
func ServiceMode(svc *corev1.Service, namespace, last Mode) Mode {
	namespace = namespace.after(last)
	switch own, labelled := svc.Labels[api.LabelMode]; {
	case namespace == Off || WhyExcluded(svc) != "":
		return Off
	case strings.EqualFold(own, string(Merge)), labelled && !IsMode(own) && last == Merge:
		return Merge
	case namespace == Unset:
		return Off
	default:
		return namespace
	}
}

// WhyExcluded says why a Service is neither followed nor merged, whatever its namespace's mode, or returns "" if
// it can be.
func WhyExcluded(svc *corev1.Service) string {
	switch {
	case svc.Spec.Type == corev1.ServiceTypeExternalName:
		return "it is an ExternalName"
	case len(Unweighted(svc.Spec.Selector)) == 0:
		return "it has no selector"
	case IsDerived(svc):
		return "it has the labels of a Service that Pilotfish or Admiralty made from another"
	case strings.EqualFold(svc.Labels[api.LabelMode], string(Off)):
		return "it has the label " + api.LabelMode + "=off"
	default:
		return ""
	}
}
