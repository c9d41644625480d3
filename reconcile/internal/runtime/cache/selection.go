package cache

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

// The indexes in this file find the objects that a selector matches, and the selectors that match an object, without
// scanning the namespace. That holds even where every selector shares a label, as under one Helm release.

// An object with more labels than this, or a longer selector, is too costly to index under the
// store's lock. It is indexed as oversized, and each lookup in its namespace examines it.
const (
	maxIndexedPairs = 64
	maxIndexedBytes = 2048
)

// term returns the index value for a namespace and for the given keys of a label set.
func term(namespace string, set map[string]string, keys ...string) string {
	parts := append(make([]string, 0, 1+2*len(keys)), namespace)
	for _, key := range keys {
		parts = append(parts, key, set[key])
	}
	return strings.Join(parts, ",")
}

// oversized is the term of a namespace's objects that are too large to index.
func oversized(namespace string) string { return term(namespace, nil) }

// Labelled is a kind that can be looked up by label selector, such as pods.
type Labelled[T Object] struct {
	Kind[T]

	byLabel index[T, string]
}

func (k *Labelled[T]) indexLabels() {
	k.byLabel.open(&k.Kind, func(object T) []string {
		if len(object.GetLabels()) > maxIndexedPairs {
			return []string{oversized(object.GetNamespace())}
		}
		terms := make([]string, 0, len(object.GetLabels()))
		for key := range object.GetLabels() {
			terms = append(terms, term(object.GetNamespace(), object.GetLabels(), key))
		}
		return terms
	})
}

func tally(counts map[string]int, step int, terms ...string) {
	for _, term := range terms {
		counts[term] += step
		if counts[term] == 0 {
			delete(counts, term)
		}
	}
}

// Matching returns, by name, the objects that a selector selects. An empty selector selects none.
func (k *Labelled[T]) Matching(namespace string, wanted map[string]string) []T {
	found := k.byLabel.find(k.rarest(namespace, wanted))
	if large := k.byLabel.find(oversized(namespace)); len(large) > 0 {
		found = append(found, large...)
		slices.SortFunc(found, inOrder)
	}
	return slices.DeleteFunc(found, func(object T) bool { return !reroute.Matches(wanted, object.GetLabels()) })
}

// rarest returns the term of the wanted label that the fewest objects have.
func (k *Labelled[T]) rarest(namespace string, wanted map[string]string) (rarest string) {
	if len(wanted) > maxIndexedPairs {
		return "" // Only an oversized object has that many labels.
	}
	fewest := math.MaxInt
	for key := range wanted {
		label := term(namespace, wanted, key)
		if count := k.byLabel.count(label); count < fewest {
			rarest, fewest = label, count
		}
	}
	return rarest
}

// selectors finds the objects of a kind whose selectors match some labels. It indexes each object by
// its whole selector, and notes the selector's shape, which is its set of keys. A lookup reads the
// index once for each shape, and a namespace usually has few shapes however many Services it has.
type selectors[T Object] struct {
	bySelector  index[T, string]
	selectorOf  func(T) map[string]string
	isOversized func(T) bool

	mu sync.Mutex
	// shapes counts the selectors of each shape, by namespace.
	shapes map[string]map[string]int
	// parsed caches the selectors of oversized objects, which would be costly to parse for each lookup.
	parsed map[Key]parsedSelector[T]
}

type parsedSelector[T Object] struct {
	of    T
	pairs map[string]string
}

func (s *selectors[T]) index(kind *Kind[T], selectorOf func(T) map[string]string, isOversized func(T) bool) {
	s.selectorOf, s.isOversized = selectorOf, isOversized
	s.shapes, s.parsed = map[string]map[string]int{}, map[Key]parsedSelector[T]{}
	s.bySelector.open(kind, func(object T) []string {
		if isOversized(object) {
			return []string{oversized(object.GetNamespace())}
		}
		pairs := selectorOf(object)
		return when(len(pairs) > 0, term(object.GetNamespace(), pairs, slices.Sorted(maps.Keys(pairs))...))
	})
	kind.Observe(func(change Change[T]) {
		namespace := change.Latest().GetNamespace()
		added, removed := s.shapeOf(change.New), s.shapeOf(change.Old)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.parsed, KeyOf(change.Latest()))
		if s.shapes[namespace] == nil {
			s.shapes[namespace] = map[string]int{}
		}
		tally(s.shapes[namespace], +1, added...)
		tally(s.shapes[namespace], -1, removed...)
		if len(s.shapes[namespace]) == 0 {
			delete(s.shapes, namespace)
		}
	})
}

// shapeOf returns the shape of an object's selector as a list of one, or nil if the selector is not
// indexed by shape.
func (s *selectors[T]) shapeOf(object T) []string {
	if isNil(object) || s.isOversized(object) {
		return nil
	}
	keys := slices.Sorted(maps.Keys(s.selectorOf(object)))
	return when(len(keys) > 0, strings.Join(keys, ","))
}

// selecting returns, by name, the objects whose selectors match another object's labels.
func (s *selectors[T]) selecting(object metav1.Object) []T {
	namespace, labels := object.GetNamespace(), object.GetLabels()
	s.mu.Lock()
	shapes := slices.Collect(maps.Keys(s.shapes[namespace]))
	s.mu.Unlock()

	found := slices.DeleteFunc(s.bySelector.find(oversized(namespace)), func(candidate T) bool {
		return !reroute.Matches(s.oversizedSelectorOf(candidate), labels)
	})
	for _, shape := range shapes {
		keys := strings.Split(shape, ",")
		if !slices.ContainsFunc(keys, func(key string) bool { _, has := labels[key]; return !has }) {
			found = append(found, s.bySelector.find(term(namespace, labels, keys...))...)
		}
	}
	slices.SortFunc(found, inOrder)
	return found
}

func (s *selectors[T]) oversizedSelectorOf(object T) map[string]string {
	s.mu.Lock()
	known := s.parsed[KeyOf(object)]
	s.mu.Unlock()
	if known.of != object {
		known = parsedSelector[T]{object, s.selectorOf(object)}
		s.mu.Lock()
		s.parsed[KeyOf(object)] = known
		s.mu.Unlock()
	}
	return known.pairs
}
