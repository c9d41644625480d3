package cache

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
)

// Cause says why a write is made. Every write method takes one, sends the request through the cluster's brakes, and
// logs it if it succeeds. All but Delete then overwrite the object that they were given with the server's answer.
type Cause struct {
	// Key is the queue key whose next reconcile must wait until the cache shows the write; see Behind.
	Key Key
	// Reason tells an operator why, in the log. It is a clause that could follow "because".
	Reason string
}

// For returns a Cause.
func For(key Key, reason string) Cause { return Cause{key, reason} }

const status = "status"

// Create creates an object.
func (k *Kind[T]) Create(ctx context.Context, cause Cause, object T) error {
	return k.save(ctx, cause, brake.Write{Target: k.targetOf(object, ""), After: object}, func() (*rest.Request, error) {
		return k.resource.request(http.MethodPost, object.GetNamespace()).Body(object), nil
	})
}

// Update replaces a whole object. Use Patch for a kind that may have fields which our types lack,
// as Update drops them.
func (k *Kind[T]) Update(ctx context.Context, cause Cause, before, after T) error {
	return k.save(ctx, cause, brake.Write{Target: k.targetOf(after, ""), Before: before, After: after}, func() (*rest.Request, error) {
		return k.resource.request(http.MethodPut, after.GetNamespace()).Name(after.GetName()).Body(after), nil
	})
}

// Patch sends the difference between two states, and fails with a conflict if before is no longer
// current. Fields that our types lack are not in the patch, and so survive.
func (k *Kind[T]) Patch(ctx context.Context, cause Cause, before, after T) error {
	return k.patch(ctx, cause, before, after, "", ifCurrent(before))
}

// UpdateStatus is Patch for an object's status.
func (k *Kind[T]) UpdateStatus(ctx context.Context, cause Cause, before, after T) error {
	return k.patch(ctx, cause, before, after, status, ifCurrent(before))
}

// MergeStatus sends the difference between two states of a built-in kind's status as a strategic merge
// patch. Unlike UpdateStatus it does not require before to be current, and it merges lists by their keys.
func (k *Kind[T]) MergeStatus(ctx context.Context, cause Cause, before, after T) error {
	return k.patch(ctx, cause, before, after, status, client.StrategicMergeFrom(before))
}

func ifCurrent(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

func (k *Kind[T]) patch(ctx context.Context, cause Cause, before, after T, subresource string, patch client.Patch) error {
	w := brake.Write{Target: k.targetOf(after, subresource), Before: before, After: after}
	return k.save(ctx, cause, w, func() (*rest.Request, error) {
		data, err := patch.Data(after)
		request := k.resource.request(http.MethodPatch, after.GetNamespace()).Name(after.GetName())
		if subresource != "" {
			request = request.SubResource(subresource)
		}
		return request.SetHeader("Content-Type", string(patch.Type())).Body(data), err
	})
}

// save sends a create, update or patch, and copies the stored object into w.After. It builds the
// request only once the brakes allow the write, because encoding a large object is costly.
func (k *Kind[T]) save(ctx context.Context, cause Cause, w brake.Write, build func() (*rest.Request, error)) error {
	return k.cluster.journal.record(ctx, cause.Key, func(ctx context.Context) (func() bool, error) {
		answer := reflect.New(reflect.TypeOf(w.After).Elem())
		stored, err := k.send(ctx, cause, w, func(ctx context.Context) (client.Object, error) {
			request, err := build()
			if err != nil {
				return nil, err
			}
			into := as[T](answer.Interface())
			return into, request.Param("fieldManager", owner.FieldManager).Do(ctx).Into(into)
		})
		if err != nil {
			return nil, err
		}
		reflect.ValueOf(w.After).Elem().Set(answer.Elem())
		return k.showing(stored), nil
	})
}

// showing returns a function that reports whether the cache has reached a stored object's resourceVersion.
func (k *Kind[T]) showing(stored client.Object) func() bool {
	part, version := k.partFor(stored.GetNamespace()), stored.GetResourceVersion()
	return func() bool { return part.hasReached(version) }
}

// Delete removes an object, on condition that its UID and resourceVersion are still those that the
// caller decided on.
func (k *Kind[T]) Delete(ctx context.Context, cause Cause, object T) error {
	name, uid := KeyOf(object), object.GetUID()
	gone := func() bool {
		cached := k.Get(name)
		return isNil(cached) || cached.GetUID() != uid || cached.GetDeletionTimestamp() != nil
	}
	unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: new(object.GetResourceVersion())}}
	return k.cluster.journal.record(ctx, cause.Key, func(ctx context.Context) (func() bool, error) {
		w := brake.Write{Target: k.targetOf(object, ""), Before: object}
		_, err := k.send(ctx, cause, w, func(ctx context.Context) (client.Object, error) {
			err := k.resource.request(http.MethodDelete, name.Namespace).Name(name.Name).Body(unchanged).Do(ctx).Error()
			if isGone(err, name.Name) {
				return nil, nil
			}
			return nil, err
		})
		return gone, err
	})
}

// isGone reports whether an error means that the object does not exist. An admission webhook can
// also refuse with 404, but its answer does not name the object.
func isGone(err error, name string) bool {
	var answer apierrors.APIStatus
	return apierrors.IsNotFound(err) && errors.As(err, &answer) && answer.Status().Details != nil && answer.Status().Details.Name == name
}

func (k *Kind[T]) send(
	ctx context.Context, cause Cause, w brake.Write, request func(context.Context) (client.Object, error),
) (client.Object, error) {
	before, _ := w.Before.(*discoveryv1.EndpointSlice)
	after, _ := w.After.(*discoveryv1.EndpointSlice)
	withdrawn := endpoints.Withdrawn(before, after)
	w.Withdraws = len(withdrawn) > 0
	if w.After != nil {
		w.Size = k.sizeAfter(w)
	}
	w.Send = func(ctx context.Context) (client.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return request(ctx)
	}
	w.Read = func(ctx context.Context) client.Object {
		live, _ := k.ReadLive(ctx, w.Name) // If this fails, the dispute is reported without naming the other writer.
		return live
	}
	stored, err := k.cluster.brakes.Do(ctx, w)
	if err == nil {
		k.cluster.logWrite(ctx, cause, w, withdrawn)
	}
	return stored, err
}

// maxLoggedAddresses keeps a line short when a whole slice is withdrawn.
const maxLoggedAddresses = 20

func (c *Cluster) logWrite(ctx context.Context, cause Cause, w brake.Write, withdrawn []string) {
	done := "Updated"
	switch {
	case w.Before == nil:
		done = "Created"
	case w.After == nil:
		done = "Deleted"
	case w.Subresource == status:
		done = "Updated the status of"
	}
	logger := log.FromContext(ctx).WithValues("cluster", c.Name, "object", strings.TrimPrefix(w.Name.String(), "/"), "reason", cause.Reason)
	if len(withdrawn) > 0 {
		logger = logger.WithValues("withdrawn", withdrawn[:min(len(withdrawn), maxLoggedAddresses)], "withdrawnCount", len(withdrawn))
	}
	logger.Info(done + " " + w.Kind)
}

// sizeAfter returns the size of the whole object that a write goes to. A status write may carry
// only a part of the object, so the cached one is measured then.
func (k *Kind[T]) sizeAfter(w brake.Write) int64 {
	if cached := k.Get(w.Name); w.Subresource == status && !isNil(cached) {
		return sizeOf(cached)
	}
	return sizeOf(w.After)
}

func (k *Kind[T]) targetOf(object T, subresource string) brake.Target {
	return brake.Target{Kind: k.resource.kind.Kind, Name: KeyOf(object), Subresource: subresource}
}

// Disputed returns an error while another writer keeps undoing our writes to an object, even if it
// is right at the moment.
func (k *Kind[T]) Disputed(ctx context.Context, object T) error {
	return k.cluster.brakes.Disputed(ctx, k.targetOf(object, ""))
}

// ReadLive asks the API server for an object, for the rare decision that a lagging cache must not
// make. It returns nil if there is none. It sends a list and not a get, because our roles may list
// every kind but may not get them all.
func (k *Kind[T]) ReadLive(ctx context.Context, key Key) (client.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, key.Name).String()}
	list, err := source{resource: k.resource, namespace: key.Namespace}.ListWithContext(ctx, named)
	if err != nil {
		return nil, err
	}
	found, err := meta.ExtractList(list)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return as[client.Object](found[0]), nil
}

// CreateNamespace creates the namespace of a key, unless it exists.
func (c *Cluster) CreateNamespace(ctx context.Context, key Key) error {
	cause := For(key, "a copy needs the namespace, and the link has createNamespaces")
	return client.IgnoreAlreadyExists(c.Namespaces.Create(ctx, cause, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: key.Namespace, Annotations: map[string]string{api.AnnotationOwnerCluster: c.Installation.Name}},
	}))
}
