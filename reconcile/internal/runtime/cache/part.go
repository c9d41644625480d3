package cache

import (
	"cmp"
	"reflect"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
)

// part is the share of a kind's store that one feed fills. It implements feed.Store.
type part[T Object] struct {
	kind *Kind[T]
	// namespace is empty if the feed covers all.
	namespace string
	version   atomic.Pointer[string]
}

func (k *Kind[T]) addPart(namespace string) {
	added := &part[T]{kind: k, namespace: namespace}
	k.partsMu.Lock()
	k.parts[namespace] = added
	k.partsMu.Unlock()
	k.cluster.addFeed(source{k.resource, namespace, k.selector}, added)
}

// removePart stops a namespace's feed, and removes its objects as if they had been deleted.
func (k *Kind[T]) removePart(namespace string) {
	k.cluster.removeFeed(Watch{k.resource.name, namespace})
	k.partFor(namespace).Retain(nil)
	k.partsMu.Lock()
	defer k.partsMu.Unlock()
	delete(k.parts, namespace)
}

// partFor returns the part that holds a namespace's objects, or nil.
func (k *Kind[T]) partFor(namespace string) *part[T] {
	k.partsMu.Lock()
	defer k.partsMu.Unlock()
	return cmp.Or(k.parts[""], k.parts[namespace])
}

// Put stores an object. It ignores one of another type or namespace, which only a broken server would send.
func (p *part[T]) Put(sent runtime.Object) {
	object, ok := trim(sent).(T)
	if !ok || p.namespace != "" && object.GetNamespace() != p.namespace {
		return
	}
	switch old := p.kind.Get(KeyOf(object)); {
	case isNil(old):
		p.kind.apply(Change[T]{New: object})
	case old.GetResourceVersion() != object.GetResourceVersion() || !reflect.DeepEqual(old, object):
		// The content is compared too, because a server that was restored from a snapshot can reuse a resourceVersion.
		p.kind.apply(Change[T]{Old: old, New: object})
	}
}

func (p *part[T]) Remove(sent runtime.Object) {
	if object, ok := trim(sent).(T); ok && (p.namespace == "" || object.GetNamespace() == p.namespace) {
		if old := p.kind.Get(KeyOf(object)); !isNil(old) {
			p.kind.apply(Change[T]{Old: old})
		}
	}
}

func (p *part[T]) Retain(listed sets.Set[Key]) {
	s := &p.kind.store
	held := s.all
	if p.namespace != "" {
		held = func() items[T] { return s.in(p.namespace) }
	}
	for _, item := range slices.Backward(s.snapshot(held)) { // A list is cheapest to shorten from its end.
		if !listed.Has(item.key()) {
			p.kind.apply(Change[T]{Old: s.objectOf(item)})
		}
	}
}

func (p *part[T]) Reached(version string) { p.version.Store(&version) }

// hasReached reports whether the store has every change up to a resourceVersion. p may be nil.
func (p *part[T]) hasReached(version string) bool {
	if p == nil || p.version.Load() == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(*p.version.Load(), version)
	return err == nil && order >= 0
}

// apply makes one change to the store, and tells the observers and handlers. It drops a change that
// exceeds the budget.
func (k *Kind[T]) apply(change Change[T]) {
	if budget := k.cluster.config.Budget; budget != nil {
		var growth int64
		if !isNil(change.New) {
			growth += sizeOf(change.New)
		}
		if !isNil(change.Old) {
			growth -= sizeOf(change.Old)
		}
		if !budget.take(growth) {
			return
		}
	}
	k.countUnreadable(change)

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, observe := range k.observers {
		observe(change)
	}
	k.store.apply(change)
	k.deliver(change, k.handlers)
}
