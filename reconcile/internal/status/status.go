// Package status tells users the state of their objects, with conditions that are written only when
// they change, and one warning Event for each new problem. The controllers call it as the last step
// of a reconcile, and it writes at home through runtime/cache.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// maxNoteBytes is the API server's limit on an Event's note.
const maxNoteBytes = 1024

// Reporter writes conditions and Events to objects in the home cluster.
type Reporter struct {
	Home   *cache.Home
	Events events.EventRecorder
	Links  *Links
}

// Service sets conditions on a Service, in one write.
func (r Reporter) Service(ctx context.Context, svc *corev1.Service, wanted ...metav1.Condition) error {
	return r.Replace(ctx, svc, nil, wanted...)
}

// Replace is Service, but in the same write it also removes the conditions of some types.
func (r Reporter) Replace(ctx context.Context, svc *corev1.Service, types []string, wanted ...metav1.Condition) error {
	conditions := slices.DeleteFunc(slices.Clone(svc.Status.Conditions), func(c metav1.Condition) bool {
		return slices.Contains(types, c.Type)
	})
	changed := len(conditions) != len(svc.Status.Conditions)
	for _, condition := range wanted {
		changed = meta.SetStatusCondition(&conditions, condition) || changed
	}
	if !changed {
		return nil
	}
	reason := cmp.Or(Describe(wanted...), "Pilotfish no longer reports "+strings.Join(types, " or ")+" for it")
	if err := r.patchConditions(ctx, svc, conditions, reason); err != nil {
		return err
	}
	r.Announce(svc, svc.Status.Conditions, wanted...)
	return nil
}

// Withdraw removes the conditions of some types from a Service.
func (r Reporter) Withdraw(ctx context.Context, svc *corev1.Service, types ...string) error {
	return r.Replace(ctx, svc, types)
}

// patchConditions sends a patch that merges conditions by type, and so leaves other writers' alone.
// The patch carries the UID, so that it cannot apply to a later Service of the same name.
func (r Reporter) patchConditions(ctx context.Context, svc *corev1.Service, conditions []metav1.Condition, reason string) error {
	before := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: svc.Namespace, Name: svc.Name}}
	before.Status.Conditions = svc.Status.Conditions
	after := before.DeepCopy()
	after.UID, after.Status.Conditions = svc.UID, conditions
	if len(conditions) == 0 {
		// An empty list is sent as null, which would also remove a condition that someone has just added.
		after.ResourceVersion = svc.ResourceVersion
	}
	return r.IfForbidden(svc, r.Home.Services.MergeStatus(ctx, cache.For(cache.KeyOf(svc), reason), before, after))
}

// IfForbidden passes on the error of a status write. If the write was forbidden it also records an
// Event, since no condition can report that.
func (r Reporter) IfForbidden(object client.Object, err error) error {
	if apierrors.IsForbidden(err) {
		r.Warn(object, problem.Newf(problem.Forbidden,
			"the conditions are out of date, because they cannot be written: %s", WriteFailure(err).Message))
	}
	return err
}

// Describe summarizes conditions as the reason to log for a status write, such as "Ready is False (Unreachable)".
func Describe(conditions ...metav1.Condition) string {
	parts := make([]string, len(conditions))
	for i, condition := range conditions {
		parts[i] = fmt.Sprintf("%s is %s (%s)", condition.Type, condition.Status, condition.Reason)
	}
	return strings.Join(parts, ", ")
}

// SetConditions sets conditions in a custom resource's status, as of a generation.
func SetConditions(into *[]metav1.Condition, generation int64, conditions ...metav1.Condition) {
	for _, condition := range conditions {
		condition.ObservedGeneration = generation
		meta.SetStatusCondition(into, condition)
	}
}

// Write stores a custom resource's status if it has changed, and then calls Announce. earlier are
// the conditions that before had, and set are those that the caller has set in after.
func Write[T cache.Object](
	ctx context.Context, r Reporter, kind *cache.Kind[T], before, after T, earlier []metav1.Condition, set ...metav1.Condition,
) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	if err := kind.UpdateStatus(ctx, cache.For(cache.KeyOf(before), Describe(set...)), before, after); err != nil {
		return r.IfForbidden(before, err)
	}
	r.Announce(after, earlier, set...)
	return nil
}

// Announce records a warning Event for each written condition that is false for a new reason.
// Conditions with the same problem share one Event.
func (r Reporter) Announce(object client.Object, earlier []metav1.Condition, written ...metav1.Condition) {
	var told []problem.Problem
	for _, condition := range written {
		old := meta.FindStatusCondition(earlier, condition.Type)
		p := problem.Problem{Reason: problem.Reason(condition.Reason), Message: condition.Message}
		if condition.Status == metav1.ConditionFalse && (old == nil || old.Reason != condition.Reason) && !slices.Contains(told, p) {
			told = append(told, p)
			r.Warn(object, p)
		}
	}
}

// Warn records a problem as a warning Event.
func (r Reporter) Warn(object client.Object, p problem.Problem) {
	r.Events.Eventf(object, nil, corev1.EventTypeWarning, string(p.Reason), "Reconcile", "%s", problem.Shorten(p.Message, maxNoteBytes))
}

// Panicked is the problem that is reported on an object whose reconcile panicked.
var Panicked = problem.Newf(problem.InternalError,
	"Pilotfish failed on this object, and keeps trying; nothing else is affected. Please report it, with the stack from the Pilotfish log")

// Blame returns a queue.Blame that reports a panic as an Event on the object of a kind that the key names.
func Blame[T cache.Object](r Reporter, kind *cache.Kind[T]) func(lane string, key cache.Key) {
	return func(_ string, key cache.Key) {
		var none T
		if object := kind.Get(key); object != none {
			r.Warn(object, Panicked)
		}
	}
}

// Unreadable logs, and records an Event on, each object at home that cannot be fully decoded, now or later.
func (r Reporter) Unreadable(ctx context.Context) {
	r.Home.LogUnreadable(ctx)
	r.Home.OnUnreadable(func(_ string, object client.Object) { r.Warn(object, salvage.FlawOf(object).Problem()) })
}

type takenError struct{ kind, name string }

func (e takenError) Error() string {
	return "the " + e.kind + " " + e.name + " has a name that Pilotfish needs, and is not its own; delete it"
}

// Taken returns the error for a generated name that someone else's object already has.
func Taken(kind, name string) error { return takenError{kind, name} }

// WriteFailure turns the error of a write into a problem for a condition. Tenants read conditions,
// so it repeats the API server's answer, which they can act on, but no detail of a network failure.
func WriteFailure(err error) problem.Problem {
	var answer apierrors.APIStatus
	var taken takenError
	var dispute *brake.Dispute
	var paced brake.Paced
	switch {
	case errors.As(err, &dispute) && !errors.As(err, &answer):
		return problem.Newf(problem.Contested,
			"%.600s, so Pilotfish retries only slowly; stop that writer, or, if each cluster has its own value for a key, "+
				"add it to --extra-local-keys", dispute.Error())
	case errors.As(err, &paced) && !errors.As(err, &answer):
		return problem.Newf(problem.WriteFailed, "%s; to avoid that, give it fewer labels, annotations, ports or endpoints", paced.Error())
	case errors.As(err, &taken):
		return problem.Problem{Reason: problem.NameConflict, Message: taken.Error()}
	case !errors.As(err, &answer) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err):
		return problem.Newf(problem.WriteFailed, "a write failed and is being retried; the Pilotfish log has the cause")
	case apierrors.IsForbidden(err):
		return problem.Newf(problem.Forbidden,
			"%.500s; grant Pilotfish's account the shipped role, or lift the quota or policy that refuses this", answer.Status().Message)
	default:
		return problem.Newf(problem.WriteFailed, "%.500s; the write is retried until that is corrected", answer.Status().Message)
	}
}
