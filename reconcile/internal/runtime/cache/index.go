package cache

import "slices"

// index finds a kind's objects by values that are derived from them.
type index[T Object, V comparable] struct {
	kind     *Kind[T]
	valuesOf func(T) []V
	lists    map[V]items[T]
}

// anyIndex lets a store handle its indexes alike, whatever their values.
type anyIndex[T Object] interface {
	// Apply moves an object from its old values' lists to those of its new ones. next is its new item.
	Apply(change Change[T], next *item[T])
}

// open adds the index to a kind that is still empty. valuesOf must depend on the object alone. It runs under the
// store's lock, which all namespaces share, so it must stay cheap whatever a tenant has put in the object.
func (x *index[T, V]) open(kind *Kind[T], valuesOf func(T) []V) {
	x.kind, x.valuesOf, x.lists = kind, valuesOf, map[V]items[T]{}
	kind.store.indexes = append(kind.store.indexes, x)
}

func (x *index[T, V]) values(object T) []V {
	if isNil(object) {
		return nil
	}
	defer x.kind.contain(object)
	return x.valuesOf(object)
}

// Apply implements anyIndex.
func (x *index[T, V]) Apply(change Change[T], next *item[T]) {
	values := x.values(change.New)
	for _, value := range x.values(change.Old) {
		if slices.Contains(values, value) {
			continue
		}
		if x.lists[value] = x.lists[value].without(next); len(x.lists[value]) == 0 {
			delete(x.lists, value)
		}
	}
	for _, value := range values {
		x.lists[value] = x.lists[value].with(next)
	}
}

// find returns the objects that have a value, sorted by namespace and name.
func (x *index[T, V]) find(value V) []T {
	return x.kind.store.read(func() items[T] { return x.lists[value] })
}

// count returns how many objects have a value.
func (x *index[T, V]) count(value V) int {
	x.kind.store.mu.RLock()
	defer x.kind.store.mu.RUnlock()
	return len(x.lists[value])
}

func when[V any](condition bool, value V) []V {
	if condition {
		return []V{value}
	}
	return nil
}
