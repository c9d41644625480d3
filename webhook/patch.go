package webhook

import (
	"slices"
	"strings"
)

// operation is one step of a JSON patch. The type that controller-runtime uses has an encoder of its own, which makes
// encoding several times as costly.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// set returns the operation that gives a field a value, whether or not it has one.
func set[T any](path string, value T) operation {
	return operation{Op: "add", Path: path, Value: value}
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// keyPath returns the path of a key in the map at path.
func keyPath(path, key string) string { return path + "/" + pointerEscaper.Replace(key) }

// usualOperations is room for a new Service's annotations, selector and finalizers, and one operation more.
const usualOperations = 4

// patchMap returns the operations that turn the map at path from one value into another, in a fixed order.
func patchMap(path string, from, to map[string]string) []operation {
	patch := make([]operation, 0, usualOperations)
	if len(from) == 0 && len(to) > 0 {
		return append(patch, set(path, to))
	}
	for key := range from {
		if _, kept := to[key]; !kept {
			patch = append(patch, operation{Op: "remove", Path: keyPath(path, key)})
		}
	}
	for key, value := range to {
		if old, had := from[key]; !had || old != value {
			patch = append(patch, set(keyPath(path, key), value))
		}
	}
	slices.SortFunc(patch, func(a, b operation) int { return strings.Compare(a.Path, b.Path) })
	return patch
}
