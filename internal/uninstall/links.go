package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/remote"
)

const remoteTimeout = 15 * time.Second

// linked returns the steps that clean each linked cluster, and those that release the links.
func (u *Uninstaller) linked(ctx context.Context) ([]Step, error) {
	var links v1alpha1.RemoteClusterList
	if err := u.list(ctx, &links); err != nil {
		return nil, err
	}
	sources, err := ReadSources(ctx, u.client)
	if err != nil {
		return nil, err
	}
	found, failures := make([][]Step, len(links.Items)), make([]error, len(links.Items))
	remote.EachCluster(links.Items, func(i int, link v1alpha1.RemoteCluster) {
		if u.unreached[link.Name] == "" && !u.skipped.Has(link.Name) {
			found[i], failures[i] = u.madeThrough(ctx, &link, sources)
		}
	})

	var steps []Step
	for i := range links.Items {
		link := &links.Items[i]
		// A failure matters only if something may have been made there. A link that never connected, or only reads, made nothing.
		if failures[i] != nil && link.Status.ClusterID != "" && topology.ClusterOf(link).Follows() {
			u.giveUp(link.Name, failures[i])
		} else if failures[i] != nil {
			u.skipped.Insert(link.Name)
		}
		steps = append(append(steps, found[i]...), u.release(link)...)
	}
	return steps, ctx.Err()
}

// giveUp records why a link's cluster cannot be cleaned, and how to clean it by hand. Some of its copies may be
// marked Keep, and no selector can tell which, so the advice also says how to spare the copies.
func (u *Uninstaller) giveUp(link string, cause error) {
	command := "kubectl delete services,endpointslices --all-namespaces --selector " + api.LabelOwnerClusterID + "=" + u.identity.ID
	butCopies := "," + api.LabelRole + "!=" + string(owner.Copy)
	if u.KeepCopies {
		command += butCopies
	} else {
		command += " (to keep the copies, add " + butCopies + " to the selector)"
	}
	u.unreached[link] = fmt.Sprintf("its cluster was not cleaned (%.300s); run there: %s", cause.Error(), command)
}

func (u *Uninstaller) madeThrough(ctx context.Context, link *v1alpha1.RemoteCluster, sources Sources) ([]Step, error) {
	config, err := u.credentialsOf(ctx, link)
	if err != nil {
		return nil, err
	}
	config.Timeout = remoteTimeout
	linked, err := remote.LinkClient(config)
	if err != nil {
		return nil, err
	}
	linked = client.WithFieldOwner(linked, owner.FieldManager)
	switch id, err := remote.ClusterID(ctx, linked); {
	case err != nil:
		return nil, err
	case id == u.identity.ID, link.Status.ClusterID != "" && id != link.Status.ClusterID:
		return nil, errors.New("the credentials lead to another cluster")
	}
	spec := link.Spec
	if u.KeepCopies {
		spec.DeletionPolicy = v1alpha1.DeletionPolicyKeep
	}
	keeps := func(svc *corev1.Service) bool { return sources.Keeps(spec, svc) }
	var steps []Step
	kinds := slices.DeleteFunc(owner.Kinds(), func(kind owner.Kind) bool { return kind.OnlyAtHome })
	err = remote.EachNamespace(ctx, linked, usedNamespaces(link), func(namespace string) error {
		made, err := u.madeIn(ctx, linked, namespace, kinds, keeps)
		if apierrors.IsForbidden(err) && namespace != metav1.NamespaceAll && !slices.Contains(spec.Namespaces, namespace) {
			return nil // The link's role went with the name, and that must not stop the cleanup of the others.
		}
		for _, step := range made {
			step.Cluster = link.Name
			steps = append(steps, step)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return steps, nil
}

// usedNamespaces returns those that a link names, and those that it has dropped and not cleaned up. It returns none for
// a link to all.
func usedNamespaces(link *v1alpha1.RemoteCluster) []string {
	if len(link.Spec.Namespaces) == 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(link.Spec.Namespaces, link.Status.UsedNamespaces))))
}

func (u *Uninstaller) credentialsOf(ctx context.Context, link *v1alpha1.RemoteCluster) (*rest.Config, error) {
	if config := u.Remotes[link.Name]; config != nil {
		return rest.CopyConfig(config), nil
	}
	reference := link.Spec.KubeconfigSecret
	var secret corev1.Secret
	if err := u.client.Get(ctx, client.ObjectKey{Namespace: u.Namespace, Name: reference.Name}, &secret); err != nil {
		return nil, err
	}
	return remote.ConfigOfLink(secret.Data, reference, u.AllowExec)
}

// release returns the step that removes a link's finalizer and status. If its cluster could not be cleaned, the
// status says so instead, because the status outlasts the log of the chart's hook.
func (u *Uninstaller) release(link *v1alpha1.RemoteCluster) []Step {
	next := link.DeepCopy()
	ready := meta.FindStatusCondition(link.Status.Conditions, api.ConditionReady)
	if cause := u.unreached[link.Name]; cause == "" {
		next.Status = v1alpha1.RemoteClusterStatus{}
	} else if ready == nil || ready.Reason != string(problem.LeftBehind) {
		leftBehind := problem.Newf(problem.LeftBehind, "Pilotfish was uninstalled, and %s", cause)
		next.Status.Conditions = nil
		meta.SetStatusCondition(&next.Status.Conditions, leftBehind.Condition(api.ConditionReady, "", ""))
	}
	settled := !hasUnreadableStatus(link) && equality.Semantic.DeepEqual(next.Status, link.Status)
	if settled && !controllerutil.ContainsFinalizer(link, api.FinalizerLink) {
		return nil
	}
	do := func(ctx context.Context) error {
		if err := u.patchStatus(ctx, next, setOp("/status", next.Status)); err != nil {
			return err
		}
		before := next.DeepCopy()
		controllerutil.RemoveFinalizer(next, api.FinalizerLink)
		return u.client.Patch(ctx, next, changeFrom(before))
	}
	return []Step{{Phase: Release, Object: describe("RemoteCluster", link), Action: "remove its finalizer and status", do: do}}
}
