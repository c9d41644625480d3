package link

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/remote"
)

// These are the kinds that link makes, in the order in which they are removed. Credentials and roles come first,
// because they go at once, while deleting a namespace takes time.
var (
	homeKinds = []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("Secret"),
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
		rbacv1.SchemeGroupVersion.WithKind("Role"),
	}
	remoteKinds = append(slices.Clone(homeKinds),
		corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRole"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"),
		corev1.SchemeGroupVersion.WithKind("Namespace"),
	)
)

var errNotOurs = errors.New("it exists, and was not made for this link; delete it, or choose another name for the link")

// cluster is one end of a link, as its administrator sees it.
type cluster struct {
	client.Client
	env *cli.Env
	// name is for messages, and id is the UID of its kube-system namespace.
	name, id string
	// kubectlFlags follow each command that a message suggests for this cluster. They are empty for the current context.
	kubectlFlags string
	// changed is told of each write, such as "east: Role shop/reader created".
	changed func(what string)
}

func newCluster(ctx context.Context, env *cli.Env, name string, c client.Client) (*cluster, error) {
	id, err := remote.ClusterID(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the cluster's identity: %w; check that its context works, and is an administrator's", name, err)
	}
	show := func(what string) { env.Progressf("%s", what) }
	return &cluster{Client: client.WithFieldOwner(c, "kubectl-pilotfish"), env: env, name: name, id: id, changed: show}, nil
}

func openHome(ctx context.Context, env *cli.Env) (*cluster, error) {
	c, err := env.Client()
	if err != nil {
		return nil, err
	}
	home, err := newCluster(ctx, env, "home", c)
	if err != nil {
		return nil, err
	}
	home.kubectlFlags = env.KubectlFlags()
	return home, nil
}

// describe returns an object's kind and name, such as "Role shop/reader". The result is unique, so it can serve as a key.
func (c *cluster) describe(object client.Object) string {
	kind, _ := c.GroupVersionKindFor(object) // Every kind here is in the scheme.
	return kind.Kind + " " + path.Join(object.GetNamespace(), object.GetName())
}

// find is Get for an object that has its name set. It reports whether the object exists.
func (c *cluster) find(ctx context.Context, object client.Object) (bool, error) {
	err := c.Get(ctx, client.ObjectKeyFromObject(object), object)
	if err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return false, c.failed("reading", object, err)
	}
	return err == nil, nil
}

func (c *cluster) failed(doing string, object client.Object, err error) error {
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w; use an administrator's context, and run the command again", err)
	}
	return fmt.Errorf("%s: %s %s: %w", c.name, doing, c.describe(object), err)
}

// apply creates or updates each part, and writes nothing for one that is already right. It fails on an existing
// object that was not made for the link, unless adopt is set.
func (c *cluster) apply(ctx context.Context, id identity, adopt bool, parts ...part) error {
	for _, p := range parts {
		var result controllerutil.OperationResult
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
			result, err = controllerutil.CreateOrUpdate(ctx, c, p.object, func() error {
				if !id.mayWrite(p.object) && !adopt {
					return errNotOurs
				}
				id.mark(p.object)
				p.fill()
				return nil
			})
			return err
		})
		switch {
		case p.optional && meta.IsNoMatchError(err):
			c.env.Progressf("%s: %s skipped, as the cluster lacks that kind; to revoke every token there, delete the ServiceAccount",
				c.name, c.describe(p.object))
		case p.ifRefused != "" && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)): // NotFound is for a skipped role's binding.
			c.env.Progressf("%s: %s skipped, as you may not grant it: %s", c.name, c.describe(p.object), p.ifRefused)
		case err != nil:
			return c.failed("writing", p.object, err)
		case result != controllerutil.OperationResultNone:
			c.changed(fmt.Sprintf("%s: %s %s", c.name, c.describe(p.object), result))
		}
	}
	return nil
}

// setOwner makes the RemoteCluster an object's owner, so that no credentials are left behind however the link is deleted.
func (c *cluster) setOwner(ctx context.Context, object client.Object, link *v1alpha1.RemoteCluster) error {
	own := func() error { return controllerutil.SetOwnerReference(link, object, c.Scheme()) }
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		_, err := controllerutil.CreateOrUpdate(ctx, c, object, own)
		return err
	})
	if err != nil {
		return c.failed("writing", object, err)
	}
	return nil
}

// madeFor lists what was made for a link, in the order of the kinds.
func (c *cluster) madeFor(ctx context.Context, id identity, namespace string, kinds []schema.GroupVersionKind) ([]client.Object, error) {
	var made []client.Object
	for _, kind := range kinds {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		if err := c.List(ctx, &list, id.labels(), client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("%s: listing the link's objects of kind %s: %w", c.name, kind.Kind, err)
		}
		for i := range list.Items {
			if object := &list.Items[i]; id.made(object) {
				object.SetGroupVersionKind(kind)
				made = append(made, object)
			}
		}
	}
	return made, nil
}

// remove deletes objects. The UID precondition spares a newer object that has the same name.
func (c *cluster) remove(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		what := c.describe(object)
		switch err := c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); {
		case err == nil:
			c.changed(c.name + ": " + what + " deleted")
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			return c.failed("deleting", object, err)
		}
	}
	return nil
}
