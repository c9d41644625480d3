package reroute

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Edit is one write to a Service, as admission sees it.
type Edit struct {
	// Old is the stored Service. It is empty, not nil, at creation.
	Old, New *corev1.Service
	// ByMerger is true if the writer is a merger: a tool, such as Helm, that computes a three-way merge on the
	// client and leaves no last-applied annotation.
	ByMerger bool
	// Assumed are the keys that the merger is taken to have sent last, if there is no record of those.
	Assumed sets.Set[string]
}

// authored is the selector that a Service's author means it to have, as far as a write shows that.
type authored struct {
	selector map[string]string
	// lost are the keys in selector that are still rerouted, because Admiralty did not save their originals.
	lost sets.Set[string]
	// mergerKeys are the selector keys in a merger's latest manifest.
	mergerKeys sets.Set[string]
	// global is true if a proxy pod has matched since the selector was rerouted; see Plan.Ask.
	global bool
}

// recover returns the selector that the Service would have after the edit if it had never been rerouted, with its lost
// keys and those of a merger's latest manifest.
func (e Edit) recover() authored {
	author := authored{mergerKeys: recordedKeys(e.Old, e.New)}
	if author.mergerKeys.Len() == 0 {
		author.mergerKeys = e.Assumed
	}
	before := savedIn(e.Old.Annotations)
	after := before
	if e.changes(admiralty.AnnotationOriginalSelector) || e.changes(admiralty.AnnotationNoPrefix) {
		after = savedIn(e.New.Annotations)
	}
	// A Service that is restored from a backup brings the selector that the edit starts from.
	stored, explanation := e.Old, before
	if len(e.Old.Spec.Selector) == 0 {
		stored, explanation = e.New, after
	}
	unexplained := explanation.unexplained(stored.Spec.Selector)

	if e.arrivesRerouted(after.original) {
		author.selector = after.original
	} else {
		known := before.origins
		if unexplained.Len() > 0 {
			known = known.with(impliedOrigins(e, stored, unexplained))
		}
		if e.changes(admiralty.AnnotationOriginalSelector) {
			known = known.with(after.origins)
		}
		author.selector, author.mergerKeys = e.translate(known, author.mergerKeys)
	}
	if hasSaved(stored) && unexplained.Len() > 0 {
		author.lost = unexplained.Intersection(sets.KeySet(author.selector))
	}
	return author
}

// translate returns the selector that arrives under its author's keys, and the keys in a merger's latest manifest.
//
// A client that patches knows only the author's keys. The keys that it sets arrive mixed with the stored, rerouted
// ones. A key that it removes is stored under another name, so the removal does nothing, and must be inferred from
// what the same client sent before.
func (e Edit) translate(known origins, mergerKeys sets.Set[string]) (map[string]string, sets.Set[string]) {
	author, literal := known.undo(e.New.Spec.Selector)
	removed := e.leftLastApplied()
	if e.ByMerger {
		var left sets.Set[string]
		mergerKeys, left = manifestKeys(mergerKeys, e.Old.Spec.Selector, literal, len(literal) < len(e.New.Spec.Selector))
		removed = removed.Union(left)
	}
	// An inferred removal must not leave the Service with no selector.
	if rest := without(author, removed); len(rest) > 0 {
		return rest, mergerKeys
	}
	return author, mergerKeys
}

// changes reports whether the edit gives an annotation another value. An absent one counts as empty.
func (e Edit) changes(key string) bool { return e.Old.Annotations[key] != e.New.Annotations[key] }

// arrivesRerouted reports whether a Service arrives with a new selector that is already the rerouted form of the
// original that comes with it. That happens on a restore from a backup, and when the API server calls the webhook twice
// for one request.
func (e Edit) arrivesRerouted(original map[string]string) bool {
	if len(original) == 0 || len(original) < len(e.New.Spec.Selector) { // Rewriting never adds a key.
		return false
	}
	// Compare both, because a new no-prefix regexp changes the selector and not the saved original.
	if !e.changes(admiralty.AnnotationOriginalSelector) && maps.Equal(e.New.Spec.Selector, e.Old.Spec.Selector) {
		return false
	}
	rerouted, err := Rewrite(original, e.New.Annotations)
	return err == nil && maps.Equal(rerouted, e.New.Spec.Selector)
}

// recordedKeys returns the keys that a merger's manifest had when admission last saw it.
func recordedKeys(before, after *corev1.Service) sets.Set[string] {
	record, ok := after.Annotations[api.AnnotationMergedKeys]
	if !ok {
		record = before.Annotations[api.AnnotationMergedKeys]
	}
	if record == "" {
		return nil
	}
	return sets.New(strings.Split(record, ",")...).Delete("")
}

// manifestKeys infers which selector keys a merger's manifest has now, and which have left it. A merger sends each
// pair of its manifest that differs from the stored selector. literal is the pairs that arrived under keys that are
// not rerouted.
func manifestKeys(previous sets.Set[string], stored, literal map[string]string, rerouted bool) (current, left sets.Set[string]) {
	current = previous.Intersection(sets.KeySet(literal))
	sentAny := false
	for key, value := range literal {
		if old, ok := stored[key]; !ok || old != value {
			current.Insert(key)
			sentAny = true
		}
	}
	if rerouted && !sentAny {
		// Nothing was sent, so this write may not come from a manifest: Helm also patches managedFields, and the
		// API server may call the webhook again with its first result.
		return previous, nil
	}
	return current, previous.Difference(current)
}

// leftLastApplied returns the keys that a client-side apply means to remove.
func (e Edit) leftLastApplied() sets.Set[string] {
	const key = corev1.LastAppliedConfigAnnotation
	if !e.changes(key) {
		return nil
	}
	var previous, current corev1.Service
	if json.Unmarshal([]byte(e.Old.Annotations[key]), &previous) != nil ||
		json.Unmarshal([]byte(e.New.Annotations[key]), &current) != nil {
		return nil
	}
	// An apply leaves every pair of its manifest in the object. Otherwise only the annotation was edited, as by
	// `kubectl apply set-last-applied`.
	if !Matches(settings.Unweighted(current.Spec.Selector), e.New.Spec.Selector) {
		return nil
	}
	// Either manifest may have been exported from the cluster, with its selector already rerouted.
	return sets.KeySet(AuthorSelector(&previous)).Difference(sets.KeySet(AuthorSelector(&current)))
}
