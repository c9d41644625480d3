package webhook

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxBodyBytes has room for two objects of the largest size that an API server accepts.
	maxBodyBytes = 7 << 20
	// maxKeptBytes bounds the buffers that are used again, so that one huge request does not hold on to its memory.
	maxKeptBytes = 64 << 10
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

type admitted interface {
	sentService | corev1.Service | corev1.Namespace
}

// request is the part of an AdmissionRequest that the handlers read. It is decoded in one pass, objects included.
// controller-runtime's handler needs three passes, which would be most of the time that admission takes.
//
// T is the type of the object that is being written, and Old that of the stored one.
type request[T, Old admitted] struct {
	UID       types.UID             `json:"uid"`
	Operation admissionv1.Operation `json:"operation"`
	Object    *T                    `json:"object"`
	// OldObject is nil at creation.
	OldObject *Old `json:"oldObject"`
	Options   struct {
		FieldManager string `json:"fieldManager"`
	} `json:"options"`

	// body is the whole review, with any fields that our types lack. It is valid until the handler returns.
	body []byte
}

// handler serves AdmissionReviews of one kind of object.
type handler[T, Old admitted] func(*request[T, Old]) response

func (admit handler[T, Old]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := buffers.Get().(*bytes.Buffer)
	defer func() {
		if body.Cap() <= maxKeptBytes {
			body.Reset()
			buffers.Put(body)
		}
	}()

	var answer response
	req, err := readRequest[T, Old](body, http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		answer.refusal = &metav1.Status{
			Code:    http.StatusRequestEntityTooLarge,
			Message: fmt.Sprintf("the request is over the limit of %d bytes; make the object smaller", maxBodyBytes),
		}
	} else if err != nil {
		answer.refusal = &metav1.Status{Code: http.StatusBadRequest, Message: err.Error()}
	} else {
		answer = admit(req)
	}
	writeResponse(w, req.UID, answer)
}

// readRequest reads an AdmissionReview into body, and decodes it. Even with an error it returns what it could read,
// because the response should carry the request's UID.
func readRequest[T, Old admitted](body *bytes.Buffer, from io.Reader) (*request[T, Old], error) {
	var review struct {
		Request request[T, Old] `json:"request"`
	}
	req := &review.Request
	if _, err := body.ReadFrom(from); err != nil {
		return req, err
	}
	if err := utiljson.Unmarshal(body.Bytes(), &review); err != nil {
		return req, fmt.Errorf("decoding the request: %w", err)
	}
	if req.Object == nil || (req.OldObject != nil) != (req.Operation == admissionv1.Update) {
		return req, errors.New("the request must have an object, and an oldObject if and only if it is an update")
	}
	req.body = body.Bytes()
	return req, nil
}
