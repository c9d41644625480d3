package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// store has a stand-in's objects, and their history. A stored object never changes; an update replaces it.
type store struct {
	mu        sync.Mutex
	resources map[string]*collection
	// history has every write. The version of each is its place, counted from one.
	history []revision
	// changed is closed, and replaced, by each write.
	changed chan struct{}
}

// collection has the objects of one resource, in the order that they are listed.
type collection struct {
	objects []client.Object
	places  map[client.ObjectKey]int
	// bulk is listed last.
	bulk bulk
}

// bulk is a run of objects that never change. They are made as they are listed, because a fleet has millions.
type bulk struct {
	count int
	// shared are labels that every one of them has.
	shared labels.Set
	object func(n int) client.Object
}

type revision struct {
	resource string
	// before is nil for a create.
	before, after client.Object
}

// filter is what a list or a watch asks for.
type filter struct {
	resource, namespace string
	labels              labels.Selector
	fields              fields.Selector
}

func (f filter) matches(object client.Object) bool {
	return object != nil && (f.namespace == "" || f.namespace == object.GetNamespace()) && f.labels.Matches(labels.Set(object.GetLabels())) &&
		(f.fields.Empty() || f.fields.Matches(fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}))
}

// excludes reports whether no object with these labels can match, whatever others it has.
func (f filter) excludes(shared labels.Set) bool {
	requirements, _ := f.labels.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return shared.Has(r.Key()) && !r.Matches(shared) })
}

func (s *store) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resources, s.history, s.changed = map[string]*collection{}, nil, make(chan struct{})
	for resource := range watchedKinds {
		s.resources[resource] = &collection{places: map[client.ObjectKey]int{}}
	}
}

func (s *store) setBulk(resource string, b bulk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resources[resource].bulk = b
}

func (s *store) latest() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.history)
}

func (s *store) get(resource string, key client.ObjectKey) client.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.resources[resource].get(key)
}

func (c *collection) get(key client.ObjectKey) client.Object {
	if place, stored := c.places[key]; stored {
		return c.objects[place]
	}
	return nil
}

// put creates or replaces an object, and fills in what an API server would.
func (s *store) put(resource string, object client.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putLocked(resource, object)
}

// write is put for a client, which must name the stored version. A controller whose cache lags thus gets a conflict.
func (s *store) write(resource string, object client.Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	group := schema.GroupResource{Resource: resource}
	switch stored, version := s.resources[resource].get(client.ObjectKeyFromObject(object)), object.GetResourceVersion(); {
	case stored == nil && version != "":
		return apierrors.NewNotFound(group, object.GetName())
	case stored != nil && version == "":
		return apierrors.NewAlreadyExists(group, object.GetName())
	case stored != nil && version != stored.GetResourceVersion():
		return apierrors.NewConflict(group, object.GetName(), errors.New("the object has been modified"))
	}
	s.putLocked(resource, object)
	return nil
}

func (s *store) putLocked(resource string, object client.Object) {
	all, key, version := s.resources[resource], client.ObjectKeyFromObject(object), len(s.history)+1
	object.GetObjectKind().SetGroupVersionKind(watchedKinds[resource])
	object.SetResourceVersion(strconv.Itoa(version))
	if object.GetUID() == "" {
		object.SetUID(uuid.NewUUID())
		object.SetCreationTimestamp(metav1.Now())
	}
	if svc, ok := object.(*corev1.Service); ok && svc.Spec.ClusterIP == "" {
		allocateIP(svc, version)
	}
	before := all.get(key)
	if before == nil {
		all.places[key], all.objects = len(all.objects), append(all.objects, object)
	} else {
		all.objects[all.places[key]] = object
	}
	s.history = append(s.history, revision{resource, before, object})
	close(s.changed)
	s.changed = make(chan struct{})
}

func allocateIP(svc *corev1.Service, n int) {
	svc.Spec.ClusterIP = fmt.Sprintf("10.0.%d.%d", n/256%256, n%256)
	svc.Spec.ClusterIPs, svc.Spec.IPFamilies = []string{svc.Spec.ClusterIP}, []corev1.IPFamily{corev1.IPv4Protocol}
}

// page returns the objects that match from a place on, up to a limit unless that is zero. next is where to go on, or zero.
func (s *store) page(wanted filter, from, limit int) (items []runtime.Object, next int) {
	s.mu.Lock()
	stored, made := slices.Clone(s.resources[wanted.resource].objects), s.resources[wanted.resource].bulk
	s.mu.Unlock()
	if wanted.excludes(made.shared) {
		made.count = 0
	}
	for place := from; place < len(stored)+made.count; place++ {
		if limit > 0 && len(items) == limit {
			return items, place
		}
		var object client.Object
		if place < len(stored) {
			object = stored[place]
		} else {
			object = made.object(place - len(stored))
		}
		if wanted.matches(object) {
			items = append(items, object)
		}
	}
	return items, 0
}

// since returns the events after a version, the latest version, and a channel that is closed when there is a later one.
func (s *store) since(wanted filter, version int) (events []watch.Event, latest int, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.history[min(version, len(s.history)):] {
		if r.resource != wanted.resource {
			continue
		}
		switch was, is := wanted.matches(r.before), wanted.matches(r.after); {
		case was && is:
			events = append(events, watch.Event{Type: watch.Modified, Object: r.after})
		case is:
			events = append(events, watch.Event{Type: watch.Added, Object: r.after})
		case was:
			events = append(events, watch.Event{Type: watch.Deleted, Object: r.after})
		}
	}
	return events, len(s.history), s.changed
}
