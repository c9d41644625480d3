package mcs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

func (c *Controller) reportImport(ctx context.Context, set topology.Exported, done outcome) error {
	if done.imported == nil {
		return nil
	}
	next := done.imported.DeepCopy()
	next.Status.Clusters = set.Merged.Clusters()
	next.Status.EndpointSliceObjects = mcsv1beta1.EndpointSliceObjectsPresent
	ready := importProblem(set, done).Condition(string(mcsv1beta1.ServiceImportConditionReady),
		problem.Reason(mcsv1beta1.ServiceImportReasonReady), "Service "+mcs.DerivedKey(set.Key).Name+" carries its traffic")
	conditions := append(done.traffic.Conditions(), ready)
	status.SetConditions(&next.Status.Conditions, next.Generation, conditions...)
	return status.Write(ctx, c.Reporter, &c.Home.Imports, done.imported, next, done.imported.Status.Conditions, conditions...)
}

func importProblem(set topology.Exported, done outcome) problem.Problem {
	spec := done.imported.Spec
	switch {
	case !done.problem.None():
		return problem.Problem{Reason: problem.Reason(mcsv1beta1.ServiceImportReasonPending), Message: done.problem.Message}
	case spec.Type == mcsv1beta1.ClusterSetIP && len(spec.IPs) == 0:
		return problem.Newf(problem.Reason(mcsv1beta1.ServiceImportReasonPending), "its Service is being made")
	case !slices.ContainsFunc(spec.IPFamilies, func(f corev1.IPFamily) bool { return slices.Contains(set.Merged.Spec.IPFamilies, f) }):
		return problem.Newf(problem.Reason(mcsv1beta1.ServiceImportReasonIPFamilyNotSupported),
			"this cluster has none of the exported IP families; export the Service with ipFamilyPolicy PreferDualStack")
	}
	return problem.Problem{}
}

func (c *Controller) reportExport(ctx context.Context, set topology.Exported, done outcome) error {
	local, _ := c.Home.Export(set.Key)
	if local == nil || local.DeletionTimestamp != nil || set.Invalid.None() && !set.AtHome() {
		return nil
	}
	next := local.DeepCopy()
	valid := set.Invalid.Condition(string(mcsv1beta1.ServiceExportConditionValid),
		problem.Reason(mcsv1beta1.ServiceExportReasonValid), "the Service can be exported")
	ready := c.exportProblem(set, done).Condition(string(mcsv1beta1.ServiceExportConditionReady),
		problem.Reason(mcsv1beta1.ServiceExportReasonReady), "the Service is imported here, and by each cluster that links this one")
	status.SetConditions(&next.Status.Conditions, next.Generation, valid, ready)
	var conflict metav1.Condition
	if set.Invalid.None() {
		conflict = set.Merged.Conflict()
		status.SetConditions(&next.Status.Conditions, next.Generation, conflict)
	} else {
		meta.RemoveStatusCondition(&next.Status.Conditions, string(mcsv1beta1.ServiceExportConditionConflict))
	}
	earlier := local.Status.Conditions
	if equality.Semantic.DeepEqual(next.Status.Conditions, earlier) {
		return nil
	}
	if err := c.Home.Exports.UpdateStatus(ctx, cache.For(set.Key, status.Describe(next.Status.Conditions...)), local, next); err != nil {
		return c.Reporter.IfForbidden(local, err)
	}
	c.Reporter.Announce(next, earlier, valid)
	if set.Invalid.None() {
		c.Reporter.Announce(next, earlier, ready)
	}
	// Announce would miss a conflict, because that condition is bad when it is true.
	old := meta.FindStatusCondition(earlier, conflict.Type)
	if conflict.Status == metav1.ConditionTrue && (old == nil || old.Reason != conflict.Reason) {
		c.Reporter.Warn(next, problem.Problem{Reason: problem.Reason(conflict.Type), Message: conflict.Message})
	}
	return nil
}

func (c *Controller) exportProblem(set topology.Exported, done outcome) problem.Problem {
	const failed = problem.Reason(mcsv1beta1.ServiceExportReasonFailed)
	switch {
	case !set.Invalid.None():
		return problem.Newf(failed, "the export is not valid")
	case !done.problem.None():
		return problem.Problem{Reason: failed, Message: done.problem.Message}
	case !set.Flawed.None():
		return set.Flawed
	}
	svc := c.Home.Service(set.Key)
	if svc == nil { // The Service has just been deleted, and that event will queue the key again.
		return problem.Newf(failed, "the export is not valid")
	}
	if _, err := settings.Parse(settings.Shared(svc, c.Home.Namespace(svc.Namespace))); err != nil {
		return problem.Newf(failed, "on the Service, %v", err)
	}
	if endpoints.Count(c.Home.OwnSlices(svc), endpoints.IsReady) == 0 {
		return problem.Newf(problem.Reason(mcsv1beta1.ServiceExportReasonPending),
			"the Service has no ready endpoint in this cluster; check its pods. It stays exported, and the import keeps its address")
	}
	return problem.Problem{}
}

// summarize writes a link's Imported condition, which lists the exports there that have no import.
// If home lacks the CRDs, the API is not in use, and the condition is removed.
func (c *Controller) summarize(l *pool.Link) (again time.Duration) {
	if l == nil || l.Remote == nil || l.Deleting {
		return 0
	}
	if !c.installed() {
		c.Reporter.Links.Withdraw(l.Name, l.UID, api.ConditionImported)
		return 0
	}
	message, unreadable := describeExports(l)
	problems, home := []problem.Problem{unreadable}, c.Pool.View(c.Pool.Links()).Policy.Installation
	for _, export := range l.Remote.Exports.All() {
		key := cache.KeyOf(export)
		if l.Covers(key.Namespace, c.Home.Namespaces.Named(key.Namespace)) && mcs.Check(l.Remote.Services.Get(key)).None() {
			skipped, recheck := c.skipped.Sum(queue.Home, key, c.obstacle(home, key))
			problems = append(problems, skipped.In(key.String()))
			again = max(again, recheck)
		}
	}
	c.Reporter.Links.Set(l.Name, l.UID, problem.Summary(problems).Condition(api.ConditionImported, problem.Imported, message))
	return again
}

// describeExports returns the message for a true Imported condition, and what keeps any of the
// link's exports from being read.
func describeExports(l *pool.Link) (message string, unreadable problem.Problem) {
	message = "every export of the cluster is imported"
	unread := map[cache.Availability][]string{}
	for _, lapse := range l.Remote.Lapses() {
		if lapse.Resource == cache.ServiceExports {
			unread[lapse.Availability()] = append(unread[lapse.Availability()], cmp.Or(lapse.Namespace, "any namespace"))
		}
	}
	if len(unread[cache.Missing]) > 0 {
		message = "the cluster has no ServiceExport CRD at v1beta1, and so exports nothing"
	}
	if denied := unread[cache.Denied]; len(denied) > 0 {
		unreadable = problem.Newf(problem.Forbidden,
			"the account may not list serviceexports in %.300s, so those imports stay as they are; "+
				"repeat kubectl pilotfish link, or for a link made by hand apply the roles in manifests/remote to that cluster",
			strings.Join(denied, ", "))
	}
	if failing := unread[cache.Failing]; len(failing) > 0 {
		unreadable = problem.Join(unreadable, problem.Newf(problem.WatchFailed,
			"serviceexports cannot be watched in %.300s; see the link's Ready condition", strings.Join(failing, ", ")))
	}
	return message, unreadable
}
