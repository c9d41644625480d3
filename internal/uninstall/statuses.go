package uninstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
	"pilotfish.dev/pilotfish/internal/plan/workload"
)

// operation is one step of a JSON patch. Statuses are cleared with those, because a merge patch is computed from
// decoded objects, and would leave behind a field that does not decode.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

func setOp[T any](path string, value T) operation {
	encoded, _ := json.Marshal(value) // Plain data always encodes.
	return operation{Op: "add", Path: path, Value: encoded}
}

// patchStatus fails with a conflict if the object has changed since it was read.
func (u *Uninstaller) patchStatus(ctx context.Context, object client.Object, operations ...operation) error {
	patch, err := json.Marshal(append(operations, setOp("/metadata/resourceVersion", object.GetResourceVersion())))
	if err != nil {
		return err
	}
	return u.client.Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
}

// hasUnreadableStatus reports whether the stored status holds more than the decoded one.
func hasUnreadableStatus(object client.Object) bool { return salvage.FlawOf(object).Status != "" }

// statuses returns the steps that remove what Pilotfish wrote in the status of users' custom resources, since
// nothing will keep it current.
func (u *Uninstaller) statuses(ctx context.Context) ([]Step, error) {
	var (
		sets      v1alpha1.ServiceSetList
		workloads v1alpha1.ExternalWorkloadList
		exports   mcsv1beta1.ServiceExportList
		steps     []Step
	)
	if err := errors.Join(u.list(ctx, &sets), u.list(ctx, &workloads), u.list(ctx, &exports)); err != nil {
		return nil, err
	}
	add := func(kind string, object client.Object, operations ...operation) {
		do := func(ctx context.Context) error { return u.patchStatus(ctx, object, operations...) }
		steps = append(steps, Step{Phase: Release, Object: describe(kind, object), Action: "remove Pilotfish's status", do: do})
	}
	for i := range sets.Items {
		if set := &sets.Items[i]; hasUnreadableStatus(set) || !equality.Semantic.DeepEqual(set.Status, v1alpha1.ServiceSetStatus{}) {
			add("ServiceSet", set, setOp("/status", v1alpha1.ServiceSetStatus{}))
		}
	}
	for i := range workloads.Items {
		external := &workloads.Items[i]
		if err := u.outlineConditions(ctx, external); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if operations := removalsFrom(external); len(operations) > 0 {
			add("ExternalWorkload", external, operations...)
		}
	}
	for i := range exports.Items {
		export := &exports.Items[i]
		// Another controller may serve the Multi-Cluster Services API, so clear only a status that we wrote.
		ours := slices.ContainsFunc(export.ManagedFields, isOurEntry)
		if ours && (hasUnreadableStatus(export) || len(export.Status.Conditions) > 0) {
			add("ServiceExport", export, setOp("/status", mcsv1beta1.ServiceExportStatus{}))
		}
	}
	return steps, nil
}

// removalsFrom returns the operations that remove our parts of a workload's status, and leave those that its user
// wrote. They go from the last condition to the first, so that no removal shifts the index of a later one.
func removalsFrom(external *v1alpha1.ExternalWorkload) []operation {
	var operations []operation
	for i, condition := range slices.Backward(external.Status.Conditions) {
		if condition.Type == api.ConditionPublished || condition.Type == api.ConditionReady && workload.WroteReady(external) {
			operations = append(operations, operation{Op: "remove", Path: fmt.Sprintf("/status/conditions/%d", i)})
		}
	}
	if external.Status.ProbedIP != "" {
		operations = append(operations, operation{Op: "remove", Path: "/status/probedIP"})
	}
	return operations
}

// outlineConditions fills in the types and reasons of a workload's conditions, if its status did not decode. Those
// two are enough to tell our conditions from the user's.
func (u *Uninstaller) outlineConditions(ctx context.Context, external *v1alpha1.ExternalWorkload) error {
	if !hasUnreadableStatus(external) {
		return nil
	}
	var raw unstructured.Unstructured
	raw.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ExternalWorkload"))
	if err := u.client.Get(ctx, client.ObjectKeyFromObject(external), &raw); err != nil {
		return fmt.Errorf("reading %s: %w", describe("ExternalWorkload", external), err)
	}
	var outline struct {
		Status struct {
			Conditions []struct{ Type, Reason string }
		}
	}
	data, err := raw.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, &outline)
	}
	external.Status.Conditions = nil
	for _, condition := range outline.Status.Conditions {
		external.Status.Conditions = append(external.Status.Conditions, metav1.Condition{Type: condition.Type, Reason: condition.Reason})
	}
	return err
}
