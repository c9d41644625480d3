// Package portable says which of a Service's labels and annotations may be put on a Service in another cluster. It
// is in the facts layer (internal/kube), and the planners of copies, mirrors and ServiceSets all use it.
package portable

import (
	"maps"
	"slices"
	"strings"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// Policy is the administrator's choice of which keys may cross clusters.
type Policy struct {
	Installation owner.Installation
	// ClaimKeys are not copied. If a tool sets one on a copy, the copy then belongs to that tool.
	ClaimKeys Keys
	// LocalKeys are not copied.
	LocalKeys Keys
}

// Portable returns those of a Service's labels or annotations that may be put on a Service in another cluster.
func (p Policy) Portable(metadata map[string]string) map[string]string {
	portable := maps.Clone(metadata)
	maps.DeleteFunc(portable, func(key, _ string) bool {
		return IsBookkeeping(key) || p.ClaimKeys.Has(key) || p.LocalKeys.Has(key)
	})
	return portable
}

// IsBookkeeping reports whether a key is one by which Pilotfish or Admiralty ties a Service to another.
func IsBookkeeping(key string) bool {
	return strings.HasPrefix(key, api.Prefix) || slices.Contains(admiraltyBookkeeping, key)
}

// admiraltyBookkeeping is how Admiralty ties a copy to its source.
var admiraltyBookkeeping = []string{
	admiralty.LabelParentUID,
	admiralty.LabelHasFinalizer,
	admiralty.AnnotationParentName,
	admiralty.AnnotationParentNamespace,
	admiralty.LabelParentCluster,
}
