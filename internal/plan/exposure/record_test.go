package exposure

import (
	"crypto/sha256"
	"encoding/base64"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

func TestALongRecordStillShowsOurRestrictions(t *testing.T) {
	const key = "networking.gke.io/load-balancer-type"
	digest := sha256.Sum256([]byte(key))
	record := `{"annotationDigests":"` + base64.StdEncoding.EncodeToString(digest[:6]) + `"}`
	stored := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{api.LabelOwnerClusterID: "home-id"},
		Annotations: map[string]string{key: "Internal", api.AnnotationManaged: record},
	}}
	if !(Input{Installation: owner.Installation{ID: "home-id"}}).wasRestrictedByLinks(stored) {
		t.Error("a restriction that is recorded by its digest was taken for somebody else's")
	}
}
