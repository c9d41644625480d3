package reroute

import (
	"maps"
	"testing"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// Another text would make the controller write every followed Service at the next upgrade.
func TestTheRecordOfAdditionsIsStable(t *testing.T) {
	const (
		delegate = `"multicluster.admiralty.io/is-delegate":""`
		global   = `"multicluster.admiralty.io/global":"true"`
		cilium   = `"io.cilium/global-service":"true"`
		newer    = `"service.cilium.io/global":"true"`
	)
	annotations, all := map[string]string{}, map[string]string{}
	for _, step := range []struct {
		additions map[string]string
		want      string
	}{
		{map[string]string{admiralty.AnnotationIsDelegate: ""}, "{" + delegate + "}"},
		{
			map[string]string{admiralty.AnnotationCiliumGlobal: "true", admiralty.AnnotationCiliumGlobalLegacy: "true"},
			"{" + cilium + "," + delegate + "," + newer + "}",
		},
		{map[string]string{admiralty.AnnotationGlobal: "true"}, "{" + cilium + "," + global + "," + delegate + "," + newer + "}"},
	} {
		add(annotations, step.additions)
		maps.Copy(all, step.additions)
		if got := annotations[api.AnnotationAdded]; got != step.want {
			t.Errorf("the record is %s, want %s", got, step.want)
		}
		if got := addedTo(annotations); !maps.Equal(got, all) {
			t.Errorf("the record reads back as %v, want %v", got, all)
		}
	}
}
