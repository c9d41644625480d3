package mcs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"pilotfish.dev/pilotfish/internal/kube/owner"
)

func TestTheRecordOfManyExportsFitsAndLosesNothing(t *testing.T) {
	var exports []Export
	for i := range 255 {
		export := Export{Cluster: fmt.Sprint("prod-", i), Created: int64(i)}
		if i != 200 {
			export.Labels = map[string]string{"version": fmt.Sprint(i / 100)}
			export.Annotations = map[string]string{"notes": strings.Repeat("x", maxMetadataBytes/2)}
		}
		exports = append(exports, export)
	}
	merged := Merge(exports)
	imported := merged.Import(owner.Installation{}, web, nil)
	if err := apivalidation.ValidateAnnotationsSize(imported.Annotations); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff(merged.Exports, Recorded(imported)); diff != "" {
		t.Error(diff)
	}
}
