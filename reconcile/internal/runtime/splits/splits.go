// Package splits carries what weighted Services ask of the gateway, from the follow controller that plans each Service
// to the tunnel controller that writes the one table for them all. It is in the runtime layer.
//
// The requests are not read back from the Services' slices, because a tenant who can edit a slice could then choose the
// addresses that the gateway dials.
package splits

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// Requests holds the latest request of each weighted Service. The zero value is ready for use.
type Requests struct {
	mu      sync.Mutex
	byKey   map[types.NamespacedName]tunnel.Request
	changed func()
}

// OnChange sets the function that is called after each change. It must not block.
func (r *Requests) OnChange(changed func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changed = changed
}

// Set records a Service's request, or with nil that it has none. It reports whether that is the Service's first.
func (r *Requests) Set(key types.NamespacedName, request *tunnel.Request) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier, had := r.byKey[key]
	switch {
	case request == nil && !had, request != nil && reflect.DeepEqual(earlier, *request):
		return false
	case request == nil:
		delete(r.byKey, key)
	case r.byKey == nil:
		r.byKey = map[types.NamespacedName]tunnel.Request{key: *request}
	default:
		r.byKey[key] = *request
	}
	if r.changed != nil {
		r.changed()
	}
	return request != nil && request.Split.Receiver != earlier.Split.Receiver
}

// All returns the requests, sorted by namespace and name.
func (r *Requests) All() []tunnel.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.byKey), func(a, b tunnel.Request) int {
		return cmp.Or(cmp.Compare(a.Split.Namespace, b.Split.Namespace), cmp.Compare(a.Split.Service, b.Split.Service))
	})
}
