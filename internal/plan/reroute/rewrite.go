package reroute

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Rewrite returns the rerouted form of an author's selector, under the no-prefix regexp in annotations. It fails if
// the regexp is bad or a pair would be lost.
func Rewrite(author, annotations map[string]string) (map[string]string, error) {
	rename, err := renamer(annotations, author)
	if err != nil {
		return nil, err
	}
	rerouted := make(map[string]string, len(author))
	for key, value := range author {
		target := rename(key, value)
		if other, taken := rerouted[target]; taken && other != value {
			return nil, collision(author, rename)
		}
		rerouted[target] = value
	}
	return rerouted, nil
}

// collision names the first two keys, in sorted order, that have different values and one rerouted key.
func collision(author map[string]string, rename func(key, value string) string) error {
	var other, key, target string
	from := map[string]string{}
	for _, key = range slices.Sorted(maps.Keys(author)) {
		var taken bool
		target = rename(key, author[key])
		if other, taken = from[target]; taken && author[other] != author[key] {
			break
		}
		from[target] = key
	}
	return fmt.Errorf("selector keys %q and %q have different values, and rerouting turns both into %q; "+
		"drop one, exempt one with annotation %s on the Service and its pods, or label the Service %s=off",
		other, key, target, admiralty.AnnotationNoPrefix, api.LabelMode)
}

// reroute stores the author's selector in the given form, and extends additions with the annotations that the form
// needs.
func (s *Stored) reroute(author authored, form settings.Form, additions map[string]string) error {
	s.Annotations[api.AnnotationSelector] = string(form)
	if author.mergerKeys.Len() > 0 {
		s.Annotations[api.AnnotationMergedKeys] = strings.Join(sets.List(author.mergerKeys), ",")
	}
	if form == settings.Original {
		return nil
	}
	additions[admiralty.AnnotationCiliumGlobal], additions[admiralty.AnnotationCiliumGlobalLegacy] = "true", "true"
	if author.global {
		additions[admiralty.AnnotationGlobal] = "true"
	}
	return s.rewrite(author, additions)
}

// rewrite stores the rerouted selector, and saves the original. Lost keys are left out of that, so that they are not
// taken for the author's own.
func (s *Stored) rewrite(author authored, additions map[string]string) (err error) {
	s.Annotations[admiralty.AnnotationOriginalSelector] = labels.Set(without(author.selector, author.lost)).String()
	// Unless the author has a no-prefix regexp, the administrator's annotations may bring one.
	withRegexp := additions
	if _, own := s.Annotations[admiralty.AnnotationNoPrefix]; own {
		withRegexp = s.Annotations
	}
	s.Selector, err = Rewrite(author.selector, withRegexp)
	return err
}

// without returns a map's pairs other than those of some keys. If there are no such keys, that is the map itself.
func without(pairs map[string]string, keys sets.Set[string]) map[string]string {
	if keys.Len() == 0 {
		return pairs
	}
	rest := maps.Clone(pairs)
	maps.DeleteFunc(rest, func(key, _ string) bool { return keys.Has(key) })
	return rest
}
