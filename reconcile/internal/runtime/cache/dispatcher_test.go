package cache

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestANamespacesCallsRunInOrderAndBesideOtherNamespaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 100
		var d dispatcher
		var done sync.WaitGroup
		ran, start := make([][]int, 5), time.Now()
		for call := range calls {
			for namespace := range ran {
				done.Add(1)
				d.send(fmt.Sprint(namespace), func() {
					defer done.Done()
					time.Sleep(time.Duration(calls-call) * time.Second) // Side by side, later calls would end first.
					ran[namespace] = append(ran[namespace], call)
				})
			}
			time.Sleep(time.Millisecond)
		}
		done.Wait()

		for namespace, order := range ran {
			if len(order) != calls || !slices.IsSorted(order) {
				t.Errorf("the calls of namespace %d ran as %v", namespace, order)
			}
		}
		if took, alone := time.Since(start), calls*(calls+1)/2*time.Second; took != alone {
			t.Errorf("all took %v, and one namespace alone takes %v", took, alone)
		}
		synctest.Wait()
		if len(d.pending) > 0 {
			t.Errorf("%d idle namespaces are remembered", len(d.pending))
		}
	})
}

func TestAHandlerHearsOfWhatExistsAndThenOfEachChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := indexed(t, []*corev1.Service{named("shop", "web")}, nil)
		var heard []string
		home.Services.On(func(change Change[*corev1.Service]) {
			heard = append(heard, fmt.Sprintf("initial=%t old=%t new=%t", change.Initial, change.Old != nil, change.New != nil))
		})
		edited := named("shop", "web")
		edited.Labels = map[string]string{"app": "web"}
		feed := home.Services.parts[""]
		feed.Put(edited)
		feed.Put(edited.DeepCopy()) // A new list repeats each object, which is no change.
		feed.Retain(nil)
		synctest.Wait()

		want := []string{"initial=true old=false new=true", "initial=false old=true new=true", "initial=false old=true new=false"}
		if !slices.Equal(heard, want) {
			t.Errorf("the handler heard %q, want %q", heard, want)
		}
	})
}

func TestAPanicKeepsAnObjectFromNoOtherHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home, heard := indexed(t, nil, nil), 0
		new(index[*corev1.Service, string]).open(&home.Services, func(*corev1.Service) []string { panic("an index's mistake") })
		home.Services.Observe(func(Change[*corev1.Service]) { panic("an observer's mistake") })
		home.Services.On(func(Change[*corev1.Service]) { panic("a handler's mistake") })
		home.Services.On(func(Change[*corev1.Service]) { heard++ })
		home.Services.parts[""].Put(named("shop", "web"))
		synctest.Wait()
		if cached := len(home.Services.In("shop")); heard != 1 || cached != 1 {
			t.Errorf("the last handler heard of %d objects, and %d are cached", heard, cached)
		}
	})
}

func TestANamespaceObjectHoldsUpOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home, heard := indexed(t, nil, nil), make(chan string, 2)
		home.Namespaces.On(func(change Change[*corev1.Namespace]) {
			if change.New.Name == "costly" {
				time.Sleep(time.Minute)
			}
			heard <- change.New.Name
		})
		for _, name := range []string{"costly", "shop"} {
			home.Namespaces.parts[""].Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		if got := []string{<-heard, <-heard}; !slices.Equal(got, []string{"shop", "costly"}) {
			t.Errorf("the handler finished with %v, in that order", got)
		}
	})
}
