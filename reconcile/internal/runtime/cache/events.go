package cache

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Change is one event. Old is nil for a new object, and New for a deleted one.
type Change[T Object] struct {
	Old, New T
	// Initial marks an object that was there before the handler was added.
	Initial bool
}

// Latest returns the object's new state, or its last one if it was deleted.
func (c Change[T]) Latest() T {
	if isNil(c.New) {
		return c.Old
	}
	return c.New
}

// Versions returns those of Old and New that exist.
func (c Change[T]) Versions() []T {
	return slices.DeleteFunc([]T{c.Old, c.New}, isNil)
}

// On calls handle for each object that exists, and then for each change. The events of one
// namespace are handled in order, and those of different namespaces concurrently, so an object that
// is costly to handle delays only its own namespace.
func (k *Kind[T]) On(handle func(Change[T])) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.handlers = append(k.handlers, handle)
	all := k.store.snapshot(k.store.all)
	for len(all) > 0 {
		// A namespace's objects are one call, and are decoded as it reaches them. Those of no namespace go one by one.
		tenant, count := all[0].shelf.namespace, 1
		for tenant != "" && count < len(all) && all[count].shelf == all[0].shelf {
			count++
		}
		if tenant == "" {
			tenant = tenantOf(k.store.objectOf(all[0]))
		}
		batch := all[:count]
		k.cluster.events.send(tenant, func() {
			for _, item := range batch {
				k.call(handle, Change[T]{New: k.store.objectOf(item), Initial: true})
			}
		})
		all = all[count:]
	}
}

// Observe calls observe for each later change, just before reads can show it. The call is made
// under a lock that all namespaces share, so it must be very quick.
func (k *Kind[T]) Observe(observe func(Change[T])) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.observers = append(k.observers, func(change Change[T]) {
		defer k.contain(change.Latest())
		observe(change)
	})
}

func (k *Kind[T]) deliver(change Change[T], handlers []func(Change[T])) {
	if len(handlers) == 0 {
		return
	}
	k.cluster.events.send(tenantOf(change.Latest()), func() {
		for _, handle := range handlers {
			k.call(handle, change)
		}
	})
}

func (k *Kind[T]) call(handle func(Change[T]), change Change[T]) {
	defer k.contain(change.Latest())
	handle(change)
}

// tenantOf returns the namespace with whose events an object's are ordered. A Namespace goes with its own contents.
func tenantOf(object client.Object) string {
	if _, isNamespace := object.(*corev1.Namespace); isNamespace {
		return object.GetName()
	}
	return object.GetNamespace()
}

// contain recovers from a panic in an event handler or an index function, and logs it with the
// object. Lanes recover only from panics in a reconcile, so without this one bad object could end
// the process. It must be deferred.
func (k *Kind[T]) contain(object T) {
	if cause := recover(); cause != nil {
		log.Log.Error(fmt.Errorf("%v", cause), "Observed a panic while handling an event; please report it",
			"resource", k.resource.name, "object", KeyOf(object).String(), "stack", string(debug.Stack()))
	}
}

// dispatcher runs each namespace's calls in order, on a goroutine that lives while there are any.
type dispatcher struct {
	mu sync.Mutex
	// pending has an entry, perhaps an empty one, for each goroutine.
	pending map[string][]func()
}

func (d *dispatcher) send(namespace string, call func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending == nil {
		d.pending = map[string][]func(){}
	}
	if _, running := d.pending[namespace]; !running {
		go d.drain(namespace)
	}
	d.pending[namespace] = append(d.pending[namespace], call)
}

func (d *dispatcher) drain(namespace string) {
	for calls := d.take(namespace); len(calls) > 0; calls = d.take(namespace) {
		for _, call := range calls {
			call()
		}
	}
}

func (d *dispatcher) take(namespace string) []func() {
	d.mu.Lock()
	defer d.mu.Unlock()
	calls := d.pending[namespace]
	d.pending[namespace] = nil
	if len(calls) == 0 {
		delete(d.pending, namespace)
	}
	return calls
}
