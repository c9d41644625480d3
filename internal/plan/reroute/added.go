package reroute

import (
	"encoding/json"
	"maps"

	"pilotfish.dev/pilotfish/api"
)

// add sets each of the additions that the author has not set, and records which it set so that withoutAdded can
// remove them.
func add(annotations, additions map[string]string) {
	added := make(map[string]string, len(additions))
	maps.Copy(added, addedTo(annotations))
	for key, value := range additions {
		if _, setByAuthor := annotations[key]; !setByAuthor {
			annotations[key] = value
			added[key] = value
		}
	}
	if len(added) > 0 {
		text, _ := json.Marshal(added) // A map of strings always encodes.
		annotations[api.AnnotationAdded] = string(text)
	}
}

// addedTo returns the record that add keeps. If that is damaged it returns nil, so every annotation counts as the
// author's.
func addedTo(annotations map[string]string) map[string]string {
	text, ok := annotations[api.AnnotationAdded]
	if !ok {
		return nil
	}
	var added map[string]string
	if json.Unmarshal([]byte(text), &added) != nil {
		return nil
	}
	return added
}

// withoutAdded returns a copy of annotations without those that add set, and without its record. One whose value has
// changed since then belongs to the author, and stays.
func withoutAdded(annotations, added map[string]string) map[string]string {
	rest := make(map[string]string, len(annotations))
	for key, value := range annotations {
		if ours, ok := added[key]; key != api.AnnotationAdded && (!ok || ours != value) {
			rest[key] = value
		}
	}
	return rest
}
