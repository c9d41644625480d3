package webhook

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"pilotfish.dev/pilotfish/internal/plan/reroute"
)

// keepManagedFields returns a patch that restores the stored managedFields if the request changes nothing else, so
// that applying the same manifest again causes no write.
//
// Before admission reroutes it, the author's selector looks like a change, so the API server has already renewed
// the client's timestamp in managedFields. The server ignores a change of timestamps alone. But the entries are
// sorted by time, and a new order does count as a change.
func keepManagedFields(write reroute.Write, stored reroute.Stored, body []byte) []operation {
	if write.Old == nil || len(write.Old.ManagedFields) == 0 || !stored.Describes(write.Old) {
		return nil
	}
	// The write has only part of the sent Service. The stored entries are taken raw, to keep any fields that our Go types lack.
	var review struct {
		Request struct {
			Object    corev1.Service `json:"object"`
			OldObject struct {
				Metadata struct {
					ManagedFields json.RawMessage `json:"managedFields"`
				} `json:"metadata"`
			} `json:"oldObject"`
		} `json:"request"`
	}
	result := &review.Request.Object
	if utiljson.Unmarshal(body, &review) != nil || !sameOwners(write.Old.ManagedFields, result.ManagedFields) {
		return nil
	}
	result.Spec.Selector, result.Annotations = stored.Selector, stored.Annotations
	result.ManagedFields, result.Generation = write.Old.ManagedFields, write.Old.Generation // See markSeen.
	if !equality.Semantic.DeepEqual(result, write.Old) {
		return nil
	}
	return []operation{set("/metadata/managedFields", review.Request.OldObject.Metadata.ManagedFields)}
}

// sameOwners compares managedFields, apart from their times and order.
func sameOwners(before, after []metav1.ManagedFieldsEntry) bool {
	isNew := func(entry metav1.ManagedFieldsEntry) bool {
		return !slices.ContainsFunc(before, func(old metav1.ManagedFieldsEntry) bool {
			old.Time = entry.Time
			return equality.Semantic.DeepEqual(old, entry)
		})
	}
	return len(before) == len(after) && !slices.ContainsFunc(after, isNew)
}
