package status

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Links carries the conditions that several controllers keep on a RemoteCluster to the one that writes its status. So
// they share a write and never conflict, and hundreds of links that connect together make only a few writes at a time.
// The zero value is ready for use.
type Links struct {
	mu      sync.Mutex
	byName  map[string]reported
	changed func(link string)
}

// reported has the conditions of one link by type. A zero one is to be removed, and a missing one is left as it is stored.
type reported struct {
	uid        types.UID
	conditions map[string]metav1.Condition
}

// OnChange sets the function that is called with a link's name after each change. It must not block.
func (l *Links) OnChange(changed func(link string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed = changed
}

// Set gives a link a condition.
func (l *Links) Set(name string, uid types.UID, condition metav1.Condition) {
	l.put(name, uid, condition.Type, condition)
}

// Withdraw takes a condition from a link.
func (l *Links) Withdraw(name string, uid types.UID, conditionType string) {
	l.put(name, uid, conditionType, metav1.Condition{})
}

func (l *Links) put(name string, uid types.UID, conditionType string, condition metav1.Condition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		l.byName = map[string]reported{}
	}
	if link, known := l.byName[name]; !known || link.uid != uid {
		l.byName[name] = reported{uid, map[string]metav1.Condition{}}
	}
	conditions := l.byName[name].conditions
	if last, known := conditions[conditionType]; known && last == condition {
		return
	}
	conditions[conditionType] = condition
	if l.changed != nil {
		l.changed(name)
	}
}

// Has reports whether a link was last given a condition, and not asked to lose it.
func (l *Links) Has(name string, uid types.UID, conditionType string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	link := l.byName[name]
	return link.uid == uid && link.conditions[conditionType].Type != ""
}

// ApplyTo brings a link's stored conditions up to date, and returns those that it has set anew.
func (l *Links) ApplyTo(stored *[]metav1.Condition, name string, uid types.UID) (set []metav1.Condition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	link := l.byName[name]
	if link.uid != uid {
		return nil
	}
	for _, conditionType := range slices.Sorted(maps.Keys(link.conditions)) {
		if condition := link.conditions[conditionType]; condition.Type == "" {
			meta.RemoveStatusCondition(stored, conditionType)
		} else if meta.SetStatusCondition(stored, condition) {
			set = append(set, condition)
		}
	}
	return set
}

// Forget drops a link that is gone.
func (l *Links) Forget(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byName, name)
}
