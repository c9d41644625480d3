package cache

import (
	"cmp"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	comparable
	client.Object
}

func isNil[T Object](object T) bool {
	var none T
	return object == none
}

// Kind is a cluster's cached objects of one type.
//
// Its reads return no error, because they come from memory and can fail only through a bug. They panic in
// that case: an empty answer would be taken for the truth, and objects would be deleted because of it.
type Kind[T Object] struct {
	cluster  *Cluster
	resource resource
	// selector is a label selector for the objects to hold, or empty for all.
	selector   string
	store      store[T]
	unreadable atomic.Int64

	partsMu sync.Mutex
	// parts has an entry for each watched namespace, or a single one under "" if all are watched.
	parts map[string]*part[T]

	// mu makes handlers see changes in the order in which the store did.
	mu                  sync.Mutex
	observers, handlers []func(Change[T])
}

// open sets the kind up to watch some namespaces, or all if none is given. object is the API type,
// which trim must turn into a T.
func (k *Kind[T]) open(c *Cluster, object client.Object, namespaces ...string) {
	k.cluster, k.resource, k.parts = c, c.config.Server.resourceOf(object), map[string]*part[T]{}
	k.store.shelves = map[string]*shelf[T]{}
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		k.addPart(namespace)
	}
	c.kinds = append(c.kinds, k)
}

// Get returns an object, or nil if there is none.
func (k *Kind[T]) Get(key Key) T { return k.store.get(key) }

// Named returns a cluster-scoped object, or nil if there is none.
func (k *Kind[T]) Named(name string) T { return k.Get(Key{Name: name}) }

// All returns every object, sorted by namespace and name.
func (k *Kind[T]) All() []T { return k.store.read(k.store.all) }

// Where returns the objects that pass a test, in the order of All. It decodes them one at a time.
func (k *Kind[T]) Where(passes func(T) bool) (found []T) {
	for _, item := range k.store.snapshot(k.store.all) {
		if object := k.store.objectOf(item); passes(object) {
			found = append(found, object)
		}
	}
	return found
}

// In returns the objects in a watched namespace, sorted by name.
func (k *Kind[T]) In(namespace string) []T {
	return k.store.read(func() items[T] { return k.store.in(namespace) })
}

func inOrder[T Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// as gives an object a type that it is known to have.
func as[T any](object any) T {
	return object.(T) //nolint:forcetypeassert // A kind holds one type.
}
