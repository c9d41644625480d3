package shift

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// fieldManager does not begin with "kubectl", because Flux removes the fields of every manager that does.
const fieldManager = "pilotfish-shift"

// value is the weights annotation as it is stored. The zero value is an absent one.
type value struct {
	text string
	set  bool
}

func valueOn(svc *corev1.Service) value {
	text, set := svc.Annotations[api.AnnotationWeights]
	return value{text, set}
}

func valueOf(weights settings.Weights) value { return value{weights.String(), true} }

func (v value) String() string {
	if !v.set {
		return "no annotation " + api.AnnotationWeights
	}
	return fmt.Sprintf("%s=%q", api.AnnotationWeights, v.text)
}

// putOn returns a copy of a Service that has the value.
func (v value) putOn(svc *corev1.Service) *corev1.Service {
	svc = svc.DeepCopy()
	if delete(svc.Annotations, api.AnnotationWeights); v.set {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, api.AnnotationWeights, v.text)
	}
	return svc
}

// argument returns the argument with which kubectl annotate writes the value. A valid one holds no quotation mark.
func (v value) argument() string {
	if !v.set {
		return api.AnnotationWeights + "-"
	}
	return fmt.Sprintf(`--overwrite "%s=%s"`, api.AnnotationWeights, strings.Join(strings.Fields(v.text), " "))
}

// errOvertaken is wrapped by the error for a Service that somebody else has changed. The shift then writes no more.
var errOvertaken = errors.New("the shift has stopped")

// annotation is the weights annotation of one Service, with the value that it is known to have.
type annotation struct {
	client client.Client
	key    client.ObjectKey
	uid    types.UID
	stored value
}

// check returns an error if a Service, which may be nil, is no longer as the shift left it.
func (a *annotation) check(svc *corev1.Service) error {
	switch {
	case svc == nil || svc.UID != a.uid || svc.DeletionTimestamp != nil:
		return fmt.Errorf("%w, because Service %s was deleted", errOvertaken, a.key)
	case valueOn(svc) != a.stored:
		return fmt.Errorf("%w, because somebody else has changed the weights. Service %s now has %s, and is left so",
			errOvertaken, a.key, valueOn(svc))
	default:
		return nil
	}
}

// write replaces the stored value, and no other. It finishes even if the command is interrupted, so that the command
// can say what is stored.
func (a *annotation) write(ctx context.Context, next value, options ...client.PatchOption) error {
	ctx = context.WithoutCancel(ctx)
	// The controller writes the Service's status meanwhile, so a conflict need not mean that the annotation has changed.
	backoff := retry.DefaultRetry
	backoff.Steps *= 4
	err := retry.RetryOnConflict(backoff, func() error {
		svc, err := a.get(ctx)
		if err == nil {
			err = a.check(svc)
		}
		if err != nil || next == a.stored {
			return err
		}
		patch := client.MergeFromWithOptions(svc, client.MergeFromWithOptimisticLock{})
		if err := a.client.Patch(ctx, next.putOn(svc), patch, append(options, client.FieldOwner(fieldManager))...); err != nil {
			return fmt.Errorf("changing Service %s: %w", a.key, err)
		}
		return nil
	})
	if err != nil && !errors.Is(err, errOvertaken) {
		// The API server may have stored the value, and only its answer been lost.
		if svc, _ := a.get(ctx); svc != nil && svc.UID == a.uid && valueOn(svc) == next {
			err = nil
		}
	}
	if err == nil {
		a.stored = next
	}
	return err
}

// get returns nil if there is no such Service.
func (a *annotation) get(ctx context.Context) (*corev1.Service, error) {
	svc := &corev1.Service{}
	if err := a.client.Get(ctx, a.key, svc); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Service %s: %w", a.key, err)
	} else if err != nil {
		svc = nil
	}
	return svc, nil
}
