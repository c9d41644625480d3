package reroute

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// AuthorSelector returns a stored Service's selector as its author wrote it.
//
// Cache indexes and event handlers call it, so it must be cheap, and never runs the tenant's regexp. It does not
// need to: the keys that the regexp exempted are the original ones that the stored selector still has.
func AuthorSelector(svc *corev1.Service) map[string]string {
	stored := settings.Unweighted(svc.Spec.Selector)
	if !hasSaved(svc) {
		return stored
	}
	original := savedSelector(svc.Annotations)
	// accounted holds the rerouted keys that are explained by an original key which was not exempted.
	accounted := sets.New[string]()
	for key := range original {
		if _, kept := stored[key]; !kept || admiralty.IsKey(key) {
			accounted.Insert(admiralty.DelegateKey(key))
		}
	}
	author, _ := originsOf(original, func(key, _ string) string {
		_, kept := stored[key]
		// A write that the webhook missed can leave a key beside its own rerouted form. Such a key was not
		// exempted, unless another original key accounts for that rerouted one.
		_, mixed := stored[admiralty.DelegateKey(key)]
		if kept && (!mixed || accounted.Has(admiralty.DelegateKey(key))) {
			return key
		}
		return admiralty.DelegateKey(key)
	}).undo(stored)
	return author
}

// IsRerouted reports whether a Service's selector differs from its author's, the gateway's key aside.
func IsRerouted(svc *corev1.Service) bool {
	return !maps.Equal(settings.Unweighted(svc.Spec.Selector), AuthorSelector(svc))
}

// hasSaved reports whether a Service has a saved original, be it empty or damaged.
func hasSaved(svc *corev1.Service) bool {
	return metav1.HasAnnotation(svc.ObjectMeta, admiralty.AnnotationOriginalSelector)
}

// savedSelector returns the original selector that is saved in annotations, or nil if it is absent or damaged.
func savedSelector(annotations map[string]string) map[string]string {
	text := annotations[admiralty.AnnotationOriginalSelector]
	if text == "" {
		return nil
	}
	original, err := labels.ConvertSelectorToLabelsMap(text)
	if err != nil {
		return nil
	}
	return original
}

// saved is the original selector that a Service's annotations hold, and what their no-prefix regexp makes of it.
type saved struct {
	original map[string]string
	origins  origins
}

// savedIn parses the saved original and runs the tenant's regexp, so a decision should call it once for each Service.
func savedIn(annotations map[string]string) saved {
	original := savedSelector(annotations)
	if len(original) == 0 {
		return saved{}
	}
	rename, _ := renamer(annotations, original) // Rewrite reports an unusable regexp.
	return saved{original, originsOf(original, rename)}
}

// unexplained returns a selector's keys in Admiralty's domain that the saved original neither has nor is rewritten to.
func (s saved) unexplained(selector map[string]string) sets.Set[string] {
	var keys []string
	for key := range selector {
		if _, original := s.original[key]; admiralty.IsKey(key) && !original && s.origins[key] == nil {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return nil
	}
	return sets.New(keys...)
}

// origins maps each rerouted key to the author's pairs that were rewritten to it. Several can share one key.
type origins map[string]map[string]string

func (o origins) add(target, key, value string) {
	if o[target] == nil {
		o[target] = map[string]string{}
	}
	o[target][key] = value
}

// with returns these origins and others, which win where both have a key.
func (o origins) with(others origins) origins {
	both := make(origins, len(o)+len(others))
	maps.Copy(both, o)
	maps.Copy(both, others)
	return both
}

// originsOf returns the origins of the keys that rename gives an original selector.
func originsOf(original map[string]string, rename func(key, value string) string) origins {
	found := origins{}
	for key, value := range original {
		found.add(rename(key, value), key, value)
	}
	// A key that came only from itself was not rewritten.
	maps.DeleteFunc(found, func(target string, pairs map[string]string) bool {
		_, itself := pairs[target]
		return itself && len(pairs) == 1
	})
	return found
}

// undo returns a selector with its rerouted pairs under their author's keys again. literal has the pairs that were not
// rerouted, and those win where both have a key. Either result may be the argument itself.
func (o origins) undo(selector map[string]string) (author, literal map[string]string) {
	if len(o) == 0 {
		return selector, selector
	}
	author, literal = map[string]string{}, map[string]string{}
	for key, value := range selector {
		pairs, ok := o[key]
		switch {
		case !ok:
			literal[key] = value
		case slices.Contains(slices.Collect(maps.Values(pairs)), value):
			// Admiralty rewrites several keys to one even if their values differ, so take all the values from the
			// saved pairs.
			maps.Copy(author, pairs)
		default:
			for original := range pairs {
				author[original] = value
			}
		}
	}
	maps.Copy(author, literal)
	return author, literal
}
