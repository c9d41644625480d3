// Package reroute decides the selector and annotations that a user's Service is stored with. A selector has two
// forms: as its author wrote it, and rerouted to the label keys that Admiralty gives delegate pods. In either
// form, a weighted Service's has one more key, which no pod has, so that its connections go to the gateway.
//
// It is in the decision layer (internal/plan), and does no I/O. The webhook applies the decision. The follow
// controller asks for the same decision, to notice a Service that the webhook has yet to see.
package reroute

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Policy holds the administrator's settings for admission.
type Policy struct {
	// Annotations are added to every followed Service that lacks them.
	Annotations map[string]string
	// Mergers are the field managers that merge on the client, as Helm does.
	Mergers []string
}

// Write is a request to store a Service.
type Write struct {
	// Old is nil at creation. Of New, the webhook fills in only the fields that its type sentService lists.
	Old, New *corev1.Service
	// Manager is the request's field manager.
	Manager string
	// Repeated is true if admission has already seen this request. Any key that New has gained since then is from
	// another webhook, and says nothing about the writer's manifest.
	Repeated bool
	// Namespace is the mode of the Service's namespace.
	Namespace settings.Mode
}

// Stored is the parts of a Service that admission may change.
type Stored struct {
	Selector, Annotations map[string]string
}

// Describes reports whether a Service has exactly this selector and these annotations.
func (s Stored) Describes(svc *corev1.Service) bool {
	return maps.Equal(s.Selector, svc.Spec.Selector) && maps.Equal(s.Annotations, svc.Annotations)
}

// Settled reports whether admission would leave a stored Service as it is, if the controller wrote it again.
func (p Policy) Settled(svc *corev1.Service, namespace settings.Mode) bool {
	stored, err := p.Decide(Write{Old: svc, New: svc, Manager: owner.FieldManager, Namespace: namespace})
	return err != nil || stored.Describes(svc)
}

// Decide returns what to store, or why the write must be refused.
func (p Policy) Decide(write Write) (Stored, error) {
	wantsGateway := write.wantsGateway()
	write.Old, write.New = withoutGateway(write.Old), withoutGateway(write.New)
	mode := settings.ServiceMode(write.New, write.Namespace, settings.LastMode(write.Old))
	stored, err := p.decideForm(write, mode)
	// Opting out drops the key at once, so that the pods come back whether or not the controller runs.
	if err != nil || mode == settings.Off {
		return stored, err
	}
	result := *write.New
	result.Spec.Selector, result.Annotations = stored.Selector, stored.Annotations
	if err := checkWeights(write.Old, &result); err != nil {
		return Stored{}, err
	}
	if wantsGateway && whyUnweighable(&result) == "" {
		return stored.withGateway(), nil
	}
	return stored, nil
}

// noService stands for the stored Service at creation. Nothing changes it.
var noService = &corev1.Service{}

// decideForm does the part of Decide that concerns Admiralty. Neither the write nor the result has the gateway's key.
func (p Policy) decideForm(write Write, mode settings.Mode) (Stored, error) {
	created := write.Old == nil
	if created {
		write.Old = noService
	}
	before, after := write.Old, write.New
	// Rewriting could hide an invalid key from the API server, which is about to refuse it with a better message
	// than ours.
	if settings.IsDerived(after) || hasInvalidPair(before, after) {
		return Stored{after.Spec.Selector, after.Annotations}, nil
	}
	if err := check(before, after, mode); err != nil {
		return Stored{}, err
	}

	added := addedTo(after.Annotations)
	stored := Stored{after.Spec.Selector, withoutAdded(after.Annotations, added)}
	additions := map[string]string{}
	if mode.Follows() {
		maps.Copy(additions, p.Annotations)
	}
	skipped := mode == settings.Reroute || mode == settings.Follow && !stored.leaveToAdmiralty(before, after)
	if skipped {
		additions[admiralty.AnnotationIsDelegate] = ""
	}
	// A Service that left mode reroute with lost keys has no form, and has yet to be restored.
	if mode == settings.Reroute || hasForm(before) || hasForm(after) || skipped && IsTruncated(before) {
		author := p.restore(write, added, &stored)
		var err error
		if mode == settings.Reroute {
			err = stored.reroute(author, formOf(before, after, author, created), additions)
		} else if author.lost.Len() > 0 {
			// To restore only some keys would leave a mixture, which matches no pod.
			err = stored.rewrite(author, additions)
		}
		switch {
		case err == nil:
		case mode != settings.Reroute:
			stored.Selector = before.Spec.Selector // Nothing may stand in the way of opting out.
		case !created && failurePredatesWrite(before, after, author.selector):
			return keepSelector(before, after), nil
		default:
			return Stored{}, err
		}
	}
	add(stored.Annotations, additions)
	return stored, nil
}

// hasInvalidPair reports whether a write's selector has a pair that is not a valid label. Rerouted keys are long, and
// so slow to check, and it skips those that the API server has already stored.
func hasInvalidPair(before, after *corev1.Service) bool {
	for key, value := range after.Spec.Selector {
		_, stored := before.Spec.Selector[key]
		if content.IsLabelValue(value) != nil || (!stored || !admiralty.IsKey(key)) && content.IsLabelKey(key) != nil {
			return true
		}
	}
	return false
}

// check returns an error if a write introduces an invalid setting or no-prefix regexp.
func check(before, after *corev1.Service, mode settings.Mode) error {
	if mode == settings.Off {
		return nil
	}
	if err := settings.CheckChange(before.Annotations, after.Annotations); err != nil {
		return err
	}
	if mode == settings.Reroute && !sameRegexp(before, after) {
		_, err := renamer(after.Annotations, nil)
		return err
	}
	return nil
}

// restore puts the author's selector in stored, and removes the annotations that rerouting keeps its state in.
// added is the record of additions that arrives with the write.
func (p Policy) restore(write Write, added map[string]string, stored *Stored) authored {
	before, after := write.Old, write.New
	edit := Edit{Old: before, New: after, ByMerger: p.IsMerger(write.Manager) && !write.Repeated}
	if edit.ByMerger && recordedKeys(before, after).Len() == 0 && slices.ContainsFunc(before.ManagedFields, p.isMergerOfSelector) {
		// It may have written the selector before it was listed as a merger, and so have left no record.
		edit.Assumed = sets.KeySet(AuthorSelector(before))
	}
	author := edit.recover()
	author.global = added[admiralty.AnnotationGlobal] != "" ||
		edit.changes(api.AnnotationAdded) && addedTo(before.Annotations)[admiralty.AnnotationGlobal] != ""
	if !hasForm(before) && !hasForm(after) {
		// The Service is being opted in, so there is no record of a merger's keys. If a merger owns the selector,
		// assume that every key is from its manifest. Otherwise assume none, or the merger's next upgrade would
		// drop a key that someone else added.
		if slices.ContainsFunc(before.ManagedFields, p.isMergerOfSelector) {
			author.mergerKeys = sets.KeySet(author.selector)
		}
		if hasSaved(after) { // Admiralty has rerouted it.
			author.global = after.Annotations[admiralty.AnnotationGlobal] == "true"
			delete(stored.Annotations, admiralty.AnnotationGlobal)
			delete(stored.Annotations, admiralty.AnnotationCiliumGlobalLegacy)
		}
	}
	stored.Selector = author.selector
	for _, key := range []string{api.AnnotationSelector, api.AnnotationMergedKeys, admiralty.AnnotationOriginalSelector} {
		delete(stored.Annotations, key)
	}
	return author
}

// IsMerger reports whether a field manager merges on the client.
func (p Policy) IsMerger(manager string) bool { return slices.Contains(p.Mergers, manager) }

// isMergerOfSelector reports whether entry shows that a merger owns the selector.
func (p Policy) isMergerOfSelector(entry metav1.ManagedFieldsEntry) bool {
	return p.IsMerger(entry.Manager) && slices.Contains(owner.FieldsOf(entry).Names("spec"), "selector")
}

// failurePredatesWrite reports whether a selector that cannot be rerouted was already stored, with the same regexp.
// The write did not cause that, and so is not refused.
func failurePredatesWrite(before, after *corev1.Service, author map[string]string) bool {
	return StoredForm(before) == settings.Rerouted && sameRegexp(before, after) && maps.Equal(author, AuthorSelector(before))
}

// keepSelector leaves the stored selector in place, along with its saved original, which `kubectl replace` would
// remove.
func keepSelector(before, after *corev1.Service) Stored {
	annotations := map[string]string{}
	maps.Copy(annotations, after.Annotations)
	if original, ok := before.Annotations[admiralty.AnnotationOriginalSelector]; ok {
		annotations[admiralty.AnnotationOriginalSelector] = original
	}
	return Stored{before.Spec.Selector, annotations}
}

func sameRegexp(before, after *corev1.Service) bool {
	return before.Annotations[admiralty.AnnotationNoPrefix] == after.Annotations[admiralty.AnnotationNoPrefix]
}
