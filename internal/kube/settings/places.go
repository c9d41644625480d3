package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
)

// place is a kind of object, with the labels and annotations that users may put on it.
type place struct {
	kind                string
	labels, annotations []string
}

var (
	onService   = place{"Service", userLabels, userAnnotations}
	onNamespace = place{"Namespace", []string{api.LabelMode}, namespaceAnnotations}
	onLink      = place{"RemoteCluster", nil, []string{api.AnnotationAcceptClusterID}}
)

// linkFields are the names of the fields in a RemoteCluster's spec.
var linkFields = func() (names []string) {
	for field := range reflect.TypeFor[v1alpha1.RemoteClusterSpec]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return append(names, "exposure.sourceRanges")
}()

// controllerFlags are the controller's flags that read like a setting of a Service or a namespace.
var controllerFlags = []string{
	"cluster-name", "former-cluster-ids", "claim-keys", "local-keys", "extra-local-keys", "pod-retention", "external-cidrs",
}

// LinkWarnings points out Pilotfish's labels and annotations on a RemoteCluster that have no effect there.
func LinkWarnings(link *v1alpha1.RemoteCluster) []string { return onLink.strays(link) }

// Misplaced points out Pilotfish's labels and annotations on an object of a kind that takes none, such as a
// ServiceExport or a pod.
func Misplaced(kind string, object metav1.Object) []string { return place{kind: kind}.strays(object) }

// strays returns a warning for each key with our prefix that has no effect on an object of this kind.
func (p place) strays(object metav1.Object) (warnings []string) {
	check := func(what string, set map[string]string, known []string) {
		var keys []string
		for key := range set {
			// The API server accepts capitals anywhere in an annotation's key.
			isOurs := strings.EqualFold(key[:min(len(key), len(api.Prefix))], api.Prefix)
			if isOurs && !slices.Contains(known, key) && !isWrittenByUs(key, object) {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		for _, key := range keys[:min(len(keys), maxWarnings-len(warnings))] {
			warnings = append(warnings, fmt.Sprintf("%s %s has no effect%s", what, quote(key), p.advise(wordOf(key), set[key])))
		}
	}
	check("label", object.GetLabels(), p.labels)
	check("annotation", object.GetAnnotations(), p.annotations)
	return warnings
}

func isWrittenByUs(key string, object metav1.Object) bool {
	// Pilotfish writes this key only on copies. Anywhere else, a user has mistaken it for the link's field spec.peer.
	if key == api.AnnotationPeer {
		return object.GetLabels()[api.LabelOwnerUID] != ""
	}
	// No API server stores a key with two slashes. Package salvage marks objects in memory with those.
	return strings.Count(key, "/") > 1 || key == api.AnnotationExports || slices.Contains(bookkeeping, key)
}

// advise ends the warning about a stray key. It names a setting only if the key is that setting's, or a near miss.
func (p place) advise(word, value string) string {
	here := " on a " + p.kind + ": "
	if strings.ContainsAny(p.kind[:1], "AEIOU") {
		here = " on an " + p.kind + ": "
	}
	if advice := p.adviseOnWord(word, value); advice != "" {
		return here + advice
	}
	own := slices.Concat(p.labels, p.annotations)
	key := closest(word, slices.Concat(own, userLabels, userAnnotations, onNamespace.annotations, onLink.annotations))
	field, flag := closest(word, linkFields), closest(word, controllerFlags)
	switch {
	case field != "" && (key == "" || p.kind == onLink.kind && wordOf(field) == word):
		return here + "set spec." + field + " of the RemoteCluster"
	case flag != "" && (key == "" || wordOf(flag) == word):
		return here + "set the controller's flag --" + flag
	case key == "":
		return ": Pilotfish has no such key; remove it, or look up the one you want in Pilotfish's reference"
	case slices.Contains(own, key):
		return fmt.Sprintf(": did you mean %s %s?", labelOrAnnotation(key), key)
	case key == api.AnnotationDrainCluster:
		return here + whereToDrainCluster("Service")
	default:
		return here + fmt.Sprintf("put %s %s on %s", labelOrAnnotation(key), key, placesOf(key))
	}
}

// adviseOnWord covers the keys whose meaning depends on the kind of object or on the value, and those that are a
// setting's value. It returns "" for any other.
func (p place) adviseOnWord(word, value string) string {
	isLink, mode := p.kind == onLink.kind, Mode(strings.ToLower(trim(value)))
	if !isLink && Mode(word).Follows() {
		word, mode = wordOf(api.LabelMode), Mode(word)
	} else if p.kind == onNamespace.kind {
		mode = Unset // Every mode is in its place here.
	}
	switch {
	case word == wordOf(api.LabelMode) && mode.Follows():
		return fmt.Sprintf("put label %s=%s on the Namespace", api.LabelMode, mode)
	case word == string(Merge):
		return fmt.Sprintf("put label %s=%s on %s", api.LabelMode, Merge, placesOf(api.LabelMode))
	case word == wordOf(string(Failover)):
		return fmt.Sprintf("put annotation %s=%s on %s", api.AnnotationTraffic, Failover, placesOf(api.AnnotationTraffic))
	case word == "mirror" && !isLink:
		return fmt.Sprintf("put label %s=true on the Service to be mirrored, or set spec.mirror of the RemoteCluster", api.LabelExport)
	case word == wordOf(api.AnnotationDrainCluster) && isLink:
		return "set spec.drain of the RemoteCluster, or put the annotation on that cluster's namespace " + metav1.NamespaceSystem
	default:
		return ""
	}
}

func labelOrAnnotation(key string) string {
	if slices.Contains(userLabels, key) {
		return "label"
	}
	return "annotation"
}

func placesOf(key string) string {
	switch {
	case slices.Contains(onLink.annotations, key):
		return "the " + onLink.kind
	case slices.Contains(onNamespace.labels, key), slices.Contains(onNamespace.annotations, key):
		return "the Service or its Namespace"
	default:
		return "the Service"
	}
}

var separators = strings.NewReplacer("-", "", "_", "")

// wordOf returns the last part of a key or a field's path, without what differs between copy-type, copy_type and copyType.
func wordOf(name string) string {
	return separators.Replace(strings.ToLower(name[strings.LastIndexAny(name, "/.")+1:]))
}

// closest returns the first of the names that are nearest to a word. It returns "" if over a third of that name
// would have to be mistyped, since a wrong guess misleads more than none.
func closest[T ~string](word string, names []T) T {
	word = word[:min(len(word), 128)] // A tenant chooses its length, and no name is nearly that long.
	distance := func(name T) int { return levenshtein.ComputeDistance(word, wordOf(string(name))) }
	best := slices.MinFunc(names, func(a, b T) int { return distance(a) - distance(b) })
	if distance(best) > len(wordOf(string(best)))/3 {
		return ""
	}
	return best
}
