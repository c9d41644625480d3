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

const (
	remoteTimeout = 15 * time.Second
	namesShown    = 5
)

// remains is what a linked cluster still needs.
type remains struct {
	steps []Step
	// forbidden are the dropped namespaces that the link may no longer read. They do not stop the cleanup of the others.
	forbidden []string
}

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
	found, failures := make([]remains, len(links.Items)), make([]error, len(links.Items))
	remote.EachCluster(links.Items, func(i int, link v1alpha1.RemoteCluster) {
		if !u.skipped.Has(link.Name) {
			found[i], failures[i] = u.madeThrough(ctx, &link, sources)
		}
	})

	var steps []Step
	for i := range links.Items {
		link := &links.Items[i]
		// A failure matters only if something may have been made there. A link that never connected, or only reads, made nothing.
		switch matters := link.Status.ClusterID != "" && topology.ClusterOf(link).Follows(); {
		case failures[i] != nil && matters:
			u.giveUp(link.Name, failures[i])
		case failures[i] != nil:
			u.skipped.Insert(link.Name)
		case len(found[i].forbidden) > 0 && matters:
			u.unreached[link.Name] = u.describeForbidden(link.Name, found[i].forbidden)
		case !u.skipped.Has(link.Name):
			delete(u.unreached, link.Name)
		}
		steps = append(append(steps, found[i].steps...), u.release(link)...)
	}
	return steps, ctx.Err()
}

// giveUp records why a link's cluster cannot be cleaned, and how to clean it by hand.
func (u *Uninstaller) giveUp(link string, cause error) {
	u.skipped.Insert(link)
	u.unreached[link] = fmt.Sprintf("its cluster was not cleaned (%.300s); run there: %s", cause.Error(), u.cleanupCommand(metav1.NamespaceAll))
}

func (u *Uninstaller) describeForbidden(link string, namespaces []string) string {
	return fmt.Sprintf("it has lost its role in namespaces that it used to name (%s), and cannot see what is left there; "+
		"repeat kubectl pilotfish uninstall with the same flags and --remote-context %s=CONTEXT, "+
		"or for each run a command like this in its cluster: %s",
		problem.Abridge(namespaces, namesShown), link, u.cleanupCommand(namespaces[0]))
}

// cleanupCommand also says how to spare the copies, because some may be marked Keep, and no selector can tell which.
func (u *Uninstaller) cleanupCommand(namespace string) string {
	command := u.identity.CleanupCommand(namespace, u.KeepCopies)
	if u.KeepCopies {
		return command
	}
	return command + " (to keep the copies, add " + owner.ButCopies + " to the selector)"
}

// connect returns a client of a link's cluster, once that has proved to be the one that the link's status records.
func (u *Uninstaller) connect(ctx context.Context, link *v1alpha1.RemoteCluster) (client.Client, error) {
	config, err := u.credentialsOf(ctx, link)
	if err != nil {
		return nil, err
	}
	config.Timeout = remoteTimeout
	linked, err := remote.LinkClient(config)
	if err != nil {
		return nil, err
	}
	switch id, err := remote.ClusterID(ctx, linked); {
	case err != nil:
		return nil, err
	case id == u.identity.ID, link.Status.ClusterID != "" && id != link.Status.ClusterID:
		return nil, errors.New("the credentials lead to another cluster")
	}
	return client.WithFieldOwner(linked, owner.FieldManager), nil
}

func (u *Uninstaller) madeThrough(ctx context.Context, link *v1alpha1.RemoteCluster, sources Sources) (remains, error) {
	linked, err := u.connect(ctx, link)
	if err != nil {
		return remains{}, err
	}
	spec := link.Spec
	if u.KeepCopies {
		spec.DeletionPolicy = v1alpha1.DeletionPolicyKeep
	}
	keeps := func(svc *corev1.Service) bool { return sources.Keeps(spec, svc) }
	kinds := slices.DeleteFunc(owner.Kinds(), func(kind owner.Kind) bool { return kind.OnlyAtHome })
	var found remains
	collect := func(namespace string) error {
		made, err := u.madeIn(ctx, linked, namespace, kinds, keeps)
		for _, step := range made {
			step.Cluster = link.Name
			found.steps = append(found.steps, step)
		}
		return err
	}
	if err := remote.EachNamespace(ctx, linked, spec.Namespaces, collect); err != nil {
		return remains{}, err
	}
	for _, namespace := range topology.DroppedNamespaces(link) {
		if err := remote.EachNamespace(ctx, linked, []string{namespace}, collect); apierrors.IsForbidden(err) {
			found.forbidden = append(found.forbidden, namespace)
		} else if err != nil {
			return remains{}, err
		}
	}
	return found, nil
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
