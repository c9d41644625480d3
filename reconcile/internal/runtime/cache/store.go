package cache

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// store holds the objects of one kind. It keeps every list in order as it changes, so that no read has to sort.
// Only one goroutine at a time may change it.
type store[T Object] struct {
	mu      sync.RWMutex
	shelves map[string]*shelf[T]
	indexes []anyIndex[T]
	// packer is nil if every object stays decoded.
	packer *packer[T]
}

// shelf holds the objects of one namespace.
type shelf[T Object] struct {
	namespace string
	byName    map[string]*item[T]
	ordered   items[T]
}

// item is one version of an object. It has the object, its encoding, or both. The store's lock guards those two.
type item[T Object] struct {
	shelf  *shelf[T]
	name   string
	object T
	packed []byte
}

func (i *item[T]) key() Key { return Key{Namespace: i.shelf.namespace, Name: i.name} }

// items is a list in the order of namespace and name.
type items[T Object] []*item[T]

func (list items[T]) position(of *item[T]) (int, bool) {
	return slices.BinarySearchFunc(list, of, func(a, b *item[T]) int {
		if a.shelf != b.shelf {
			return cmp.Compare(a.shelf.namespace, b.shelf.namespace)
		}
		return cmp.Compare(a.name, b.name)
	})
}

// with adds an item, or replaces the earlier version of its object.
func (list items[T]) with(added *item[T]) items[T] {
	i, found := list.position(added)
	if !found {
		return slices.Insert(list, i, added)
	}
	list[i] = added
	return list
}

func (list items[T]) without(removed *item[T]) items[T] {
	if i, found := list.position(removed); found {
		return slices.Delete(list, i, i+1)
	}
	return list
}

// apply makes a change. change.Old must be the stored version, or nil if there is none.
func (s *store[T]) apply(change Change[T]) {
	key := KeyOf(change.Latest())
	s.mu.Lock()
	defer s.mu.Unlock()
	on := s.shelves[key.Namespace]
	if on == nil {
		on = &shelf[T]{namespace: key.Namespace, byName: map[string]*item[T]{}}
		s.shelves[key.Namespace] = on
	}
	replaced, next := on.byName[key.Name], &item[T]{shelf: on, name: key.Name, object: change.New}
	for _, index := range s.indexes {
		index.Apply(change, next)
	}
	if isNil(change.New) {
		delete(on.byName, key.Name)
		on.ordered = on.ordered.without(next)
	} else {
		on.byName[key.Name], on.ordered = next, on.ordered.with(next)
	}
	if len(on.ordered) == 0 {
		delete(s.shelves, key.Namespace)
	}
	if s.packer != nil {
		s.packer.replace(replaced, next)
	}
}

// get returns an object, or nil.
func (s *store[T]) get(key Key) (object T) {
	var found *item[T]
	s.mu.RLock()
	if on := s.shelves[key.Namespace]; on != nil {
		if found = on.byName[key.Name]; found != nil {
			object = found.object
		}
	}
	s.mu.RUnlock()
	if found != nil && isNil(object) {
		return s.objectOf(found)
	}
	return object
}

// in returns a namespace's items. The caller must hold the lock.
func (s *store[T]) in(namespace string) items[T] {
	if on := s.shelves[namespace]; on != nil {
		return on.ordered
	}
	return nil
}

// all returns a new list of every item. The caller must hold the lock.
func (s *store[T]) all() (list items[T]) {
	for _, namespace := range slices.Sorted(maps.Keys(s.shelves)) {
		list = append(list, s.shelves[namespace].ordered...)
	}
	return list
}

// read returns the objects of the items that a function finds under the lock.
func (s *store[T]) read(find func() items[T]) []T {
	s.mu.RLock()
	found := find()
	objects := slices.Grow([]T(nil), len(found))
	for _, item := range found {
		objects = append(objects, item.object)
	}
	if !slices.ContainsFunc(objects, isNil) {
		s.mu.RUnlock()
		return objects
	}
	found = slices.Clone(found)
	s.mu.RUnlock()
	for i, item := range found {
		if isNil(objects[i]) {
			objects[i] = s.objectOf(item)
		}
	}
	return objects
}

// snapshot is read for a caller that needs only some of the objects, or one at a time.
func (s *store[T]) snapshot(find func() items[T]) items[T] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(find())
}

// objectOf returns an item's object, and decodes it if need be. The item may have left the store.
func (s *store[T]) objectOf(i *item[T]) T {
	s.mu.RLock()
	object, packed := i.object, i.packed
	s.mu.RUnlock()
	if !isNil(object) {
		return object
	}
	object = s.packer.unpack(packed)
	s.mu.Lock()
	defer s.mu.Unlock()
	if isNil(i.object) && i.shelf.byName[i.name] == i {
		i.object = object
		s.packer.keep(i)
	}
	return cmp.Or(i.object, object)
}
