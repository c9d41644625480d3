package reroute

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Whenever a selector has a key outside Admiralty's domain, Admiralty takes those keys for the whole selector, and
// saves them over the original. That truncates the original after any patch, and at once under a no-prefix regexp.
// A rerouted key does not show which domain its author gave it, so this file looks for the lost keys elsewhere.

// IsTruncated reports whether a Service's saved original accounts for only a part of its rerouted selector.
func IsTruncated(svc *corev1.Service) bool {
	return hasSaved(svc) && savedIn(svc.Annotations).unexplained(svc.Spec.Selector).Len() > 0
}

// impliedOrigins looks for the origins of a stored Service's unexplained keys in what the author has sent: the manifests
// that kubectl applied, and the keys that this edit adds.
func impliedOrigins(edit Edit, stored *corev1.Service, unexplained sets.Set[string]) origins {
	added := maps.Clone(edit.New.Spec.Selector)
	maps.DeleteFunc(added, func(key, _ string) bool { _, had := stored.Spec.Selector[key]; return had })

	found := origins{}
	for _, sent := range []map[string]string{lastAppliedSelector(edit.Old), lastAppliedSelector(edit.New), added} {
		rename, _ := renamer(edit.New.Annotations, sent) // Rewrite reports an unusable regexp.
		for key, value := range sent {
			target := rename(key, value)
			if _, byAuthor := sent[target]; !byAuthor && unexplained.Has(target) {
				found.add(target, key, stored.Spec.Selector[target])
			}
		}
	}
	return found
}

func lastAppliedSelector(svc *corev1.Service) map[string]string {
	var manifest corev1.Service
	if json.Unmarshal([]byte(svc.Annotations[corev1.LastAppliedConfigAnnotation]), &manifest) != nil {
		return nil
	}
	return settings.Unweighted(manifest.Spec.Selector)
}

// completed returns the author's selector of a Service whose original is truncated, and the keys in it that are still
// lost. It tries kubectl's last manifest, then the originals that were saved on Admiralty's copies, and then the pods.
func completed(svc *corev1.Service, copies []*corev1.Service, candidates []*pods.Pod) (author map[string]string, lost sets.Set[string]) {
	recovered := Edit{Old: svc, New: svc}.recover()
	author, lost = recovered.selector, recovered.lost
	if lost.Len() == 0 {
		return author, nil
	}
	isWhole := func(original map[string]string) bool {
		rerouted, err := Rewrite(original, svc.Annotations)
		return err == nil && maps.Equal(rerouted, svc.Spec.Selector) && !lost.HasAny(slices.Collect(maps.Keys(original))...)
	}
	for _, copied := range copies {
		if original := savedSelector(copied.Annotations); copied.Labels[admiralty.LabelParentUID] == string(svc.UID) && isWhole(original) {
			return original, nil
		}
	}
	if original := originalFromPods(author, lost, candidates); isWhole(original) {
		return original, nil
	}
	return author, lost
}

// originalFromPods replaces each lost key with the label from which it is rewritten on the pods that the selector
// would match. It returns nil if there is no such pod, or there are several such labels: a wrong guess would be
// restored one day as the author's selector.
func originalFromPods(author map[string]string, lost sets.Set[string], candidates []*pods.Pod) map[string]string {
	original := maps.Clone(without(author, lost))
	found := origins{}
	for _, pod := range candidates {
		if pod.Finished || len(original) > 0 && !Matches(original, pod.Labels) {
			continue
		}
		ofPod := origins{}
		for key, value := range pod.Labels {
			if target := admiralty.DelegateKey(key); key != target && lost.Has(target) && author[target] == value {
				ofPod.add(target, key, value)
			}
		}
		if len(ofPod) == lost.Len() {
			for target, pairs := range ofPod {
				found[target] = labels.Merge(found[target], pairs)
			}
		}
	}
	for target := range lost {
		if len(found[target]) != 1 {
			return nil
		}
		maps.Copy(original, found[target])
	}
	return original
}

func truncation(lost sets.Set[string]) problem.Problem {
	return problem.Newf(problem.SelectorTruncated,
		"Admiralty saved only a part of the original selector, and nothing shows which key became %s, so the selector cannot be restored "+
			"and matches no ordinary pod; apply the manifest with --server-side --force-conflicts, or give the whole selector to kubectl set selector",
		sets.List(lost)[0])
}
