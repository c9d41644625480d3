package follow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// webhookPatience is how long the webhook may miss a Service before we report it. An API server takes
// a moment to learn of a namespace's new label, and until then calls the wrong webhook entry, or none.
const webhookPatience = 5 * time.Second

// maxNudgePause is the longest time between two empty patches that fail to settle a Service.
const maxNudgePause = 30 * time.Second

// errNotAdmitted means that a write was stored without the webhook's changes.
var errNotAdmitted = errors.New("the webhook was not called, or decided otherwise")

// mark gives a Service our finalizer, and asks by annotation for the form of selector that its pods
// and its weights need. It never writes the selector, because that would take the field from the tool that deploys
// the Service. The webhook changes the selector within the same request. If the webhook missed an
// earlier write, mark sends an empty patch to call it.
func (c *Controller) mark(ctx context.Context, src source, plan reroute.Plan, diverted bool) (wrote bool, err error) {
	svc := src.Service
	next := svc.DeepCopy()
	if src.Active() {
		controllerutil.AddFinalizer(next, api.FinalizerFollow)
	}
	settled := settings.Reserved(svc.Namespace, c.Namespace) || c.Reroute.Settled(svc, src.NamespaceMode)
	if src.Mode == settings.Reroute {
		plan.Ask(next)
	} else if !settled {
		if annotations, ok := c.Reroute.SkipOnly(svc, src.NamespaceMode); ok {
			next.Annotations = annotations
		}
	}
	askForGateway(next, diverted)
	takeFromAdmiralty(next, src)
	key := cache.KeyOf(svc)
	sameFinalizers := slices.Equal(next.Finalizers, svc.Finalizers)
	empty := sameFinalizers && maps.Equal(next.Annotations, svc.Annotations) && maps.Equal(next.Labels, svc.Labels)
	reason := fmt.Sprintf("its mode is %s, and its selector must have the form %s", src.Mode, plan.Form)
	switch {
	case empty && settled:
		return false, nil
	case empty && time.Now().Before(c.nudges.Get(queue.Home, key)):
		return false, errNotAdmitted
	case empty:
		reason = "the webhook has yet to update its selector or annotations"
	case !sameFinalizers && src.Active():
		reason = "a followed Service needs Pilotfish's finalizer, so that its copies are removed with it"
	case diverted && !asksForGateway(svc):
		reason = "it lists the gateway, so its selector must stop matching its pods for its weights to take effect"
	case !diverted && asksForGateway(svc):
		reason = "the gateway no longer divides its connections, so its selector must match its pods again"
	}
	if err := c.Home.Services.Patch(ctx, cache.For(key, reason), svc, next); err != nil {
		return false, err
	}
	switch {
	case next.ResourceVersion == svc.ResourceVersion:
		return false, errNotAdmitted
	case empty && !c.Reroute.Settled(next, src.NamespaceMode):
		// Another webhook changed the Service, and ours did not. Back off, or the change's event would start a loop.
		c.nudges.Swap(queue.Home, key, time.Now().Add(min(time.Since(c.unsettled.Started(key)), maxNudgePause)))
		return false, errNotAdmitted
	}
	return true, nil
}

// takeFromAdmiralty removes Admiralty's finalizers and label from a Service that Admiralty now
// skips, and so would never remove them from itself.
func takeFromAdmiralty(next *corev1.Service, src source) {
	if _, skips := next.Annotations[admiralty.AnnotationIsDelegate]; skips && src.Mode.Follows() {
		next.Finalizers = slices.DeleteFunc(next.Finalizers, admiralty.IsKey)
		delete(next.Labels, admiralty.LabelHasFinalizer)
	}
}

func (c *Controller) reportFailure(ctx context.Context, src source, err error) error {
	if brake.Stale(err) {
		return nil
	}
	failure := status.WriteFailure(err)
	// The API server has no reason code for a webhook that it could not call.
	if errors.Is(err, errNotAdmitted) || strings.Contains(err.Error(), "failed calling webhook") {
		failure = problem.Newf(problem.WebhookUnavailable, "the selector and annotations cannot be updated, because a webhook does not answer; "+
			"check Pilotfish's pods, Certificate and MutatingWebhookConfiguration")
	}
	conditionType := api.ConditionFollowed
	if src.Mode == settings.Merge {
		conditionType = api.ConditionMerged
	}
	conditions := []metav1.Condition{failure.Condition(conditionType, "", "")}
	if src.view.IsDiverted(src.Service) {
		conditions = append(conditions, failure.Condition(api.ConditionWeighted, "", ""))
	}
	return c.Reporter.Service(ctx, src.Service, conditions...)
}
