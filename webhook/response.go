package webhook

import (
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// response is a handler's answer. The zero value admits the object as it is.
type response struct {
	// refusal is nil if the object is admitted.
	refusal  *metav1.Status
	patch    []operation
	warnings []string
}

// refuse answers a request that breaks a rule.
func refuse(err error, warnings []string) response {
	return response{
		refusal:  &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()},
		warnings: warnings,
	}
}

// writeResponse encodes the AdmissionReview that answers the request with this UID.
func writeResponse(w http.ResponseWriter, uid types.UID, answer response) {
	encoded := admissionv1.AdmissionResponse{UID: uid, Allowed: answer.refusal == nil, Result: answer.refusal, Warnings: answer.warnings}
	if len(answer.patch) > 0 {
		patch, err := json.Marshal(answer.patch)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		encoded.Patch, encoded.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	// This fails only if the API server has stopped waiting.
	_ = json.NewEncoder(w).Encode(&admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Response: &encoded,
	})
}
