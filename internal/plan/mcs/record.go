package mcs

import (
	"encoding/json"
	"maps"

	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
)

// maxPlainRecordBytes is half of what an object's annotations may hold. A smaller record repeats each export's labels
// and annotations, which is the form that release 0.1.0 reads.
const maxPlainRecordBytes = 128 << 10

// entry is an export in an import's record.
type entry struct {
	Export
	// SameMetadata stands for the labels and annotations of the entry before.
	SameMetadata bool `json:"sameMetadata,omitempty"`
}

// record encodes exports for the import's annotation.
func record(exports []Export) string {
	encoded, _ := json.Marshal(exports) // Plain data always encodes.
	if len(encoded) <= maxPlainRecordBytes {
		return string(encoded)
	}
	entries := make([]entry, len(exports))
	for i, export := range exports {
		entries[i].Export = export
		hasMetadata := len(export.Labels)+len(export.Annotations) > 0
		if i > 0 && hasMetadata && maps.Equal(export.Labels, exports[i-1].Labels) && maps.Equal(export.Annotations, exports[i-1].Annotations) {
			entries[i].Labels, entries[i].Annotations, entries[i].SameMetadata = nil, nil, true
		}
	}
	encoded, _ = json.Marshal(entries)
	return string(encoded)
}

// Recorded returns the exports that an import was last made from. The import may be nil.
func Recorded(imported *mcsv1beta1.ServiceImport) (exports []Export) {
	var entries []entry
	if imported == nil || json.Unmarshal([]byte(imported.Annotations[api.AnnotationExports]), &entries) != nil {
		return nil
	}
	for i, e := range entries {
		if e.SameMetadata && i > 0 {
			e.Labels, e.Annotations = exports[i-1].Labels, exports[i-1].Annotations
		}
		exports = append(exports, e.Export)
	}
	return exports
}
