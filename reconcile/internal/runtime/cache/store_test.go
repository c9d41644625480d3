package cache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// linked returns the cache of a linked cluster, with no server behind it.
func linked(tb testing.TB) *Cluster {
	tb.Helper()
	return New(Config{Server: indexed(tb, nil, nil).config.Server, Budget: &Budget{Limit: 1 << 30}})
}

func TestReadsAgreeWithAMapWhileObjectsArePackedAndUnpacked(t *testing.T) {
	type slice = *discoveryv1.EndpointSlice
	c, model, random := linked(t), map[Key]slice{}, rand.New(rand.NewPCG(1, 2))
	check := func(read string, got []slice, wanted func(slice) bool) {
		t.Helper()
		want := slices.DeleteFunc(slices.SortedFunc(maps.Values(model), inOrder), func(s slice) bool { return !wanted(s) })
		if !slices.EqualFunc(got, want, func(a, b slice) bool { return reflect.DeepEqual(a, b) }) {
			t.Fatalf("%s returned %v, want %v, or their contents differ", read, KeysOf(got), KeysOf(want))
		}
	}
	for step := range 3000 {
		s := sampleSlice(random.IntN(maxUnpacked), random.IntN(3))
		s.Namespace, s.Labels[discoveryv1.LabelServiceName] = fmt.Sprint("n", random.IntN(3)), fmt.Sprint("web-", random.IntN(50))
		if got := c.Slices.Get(KeyOf(s)); !reflect.DeepEqual(got, model[KeyOf(s)]) {
			t.Fatalf("Get returned %v, want %v", got, model[KeyOf(s)])
		}
		if random.IntN(4) == 0 {
			delete(model, KeyOf(s))
			c.Slices.parts[""].Remove(s)
		} else {
			model[KeyOf(s)] = s.DeepCopy()
			put(&c.Slices, s)
		}
		if step%100 == 0 {
			check("SlicesOf", c.SlicesOf(ServiceOf(s)), func(other slice) bool { return ServiceOf(other) == ServiceOf(s) })
			check("In", c.Slices.In(s.Namespace), func(other slice) bool { return other.Namespace == s.Namespace })
			check("All", c.Slices.All(), func(slice) bool { return true })
		}
	}
	if len(model) <= maxUnpacked {
		t.Fatal("there were too few objects for any to be packed")
	}
	c.Slices.parts[""].Retain(nil)
	if left := len(c.Slices.store.shelves) + len(c.slices.byService.lists) + len(c.Slices.store.packer.unpacked); left > 0 || c.Size() != 0 {
		t.Errorf("an emptied store has %d entries, and counts for %d bytes", left, c.Size())
	}
}

func TestAHandlerHearsOfPackedObjectsAsTheyWereAndThenOfTheirChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, release := linked(t), make(chan struct{})
		putAll := func(version string) {
			for n := range 2 * maxUnpacked {
				svc := sampleService(n)
				svc.ResourceVersion = version
				put(&c.Services, svc)
			}
		}
		putAll("1")
		heard := map[string]string{}
		c.Services.On(func(change Change[*corev1.Service]) {
			<-release
			for _, svc := range change.Versions() {
				heard[svc.Name] += svc.ResourceVersion
			}
		})
		var reading sync.WaitGroup
		reading.Go(func() { c.Services.All() })
		putAll("1") // A list that finds nothing new is no change.
		putAll("2")
		reading.Wait()
		close(release)
		synctest.Wait()
		if versions := slices.Compact(slices.Collect(maps.Values(heard))); len(heard) != 2*maxUnpacked || !slices.Equal(versions, []string{"112"}) {
			t.Errorf("the handler heard of %d Services, in versions %v", len(heard), versions)
		}
	})
}

func TestALargeObjectStaysDecoded(t *testing.T) {
	c, large := linked(t), named("shop", "large")
	large.Annotations = map[string]string{"note": strings.Repeat("x", maxPackedBytes)}
	put(&c.Services, large)
	for n := range 2 * maxUnpacked {
		put(&c.Services, sampleService(n))
	}
	if c.Service(KeyOf(large)) != large {
		t.Error("the large Service was packed")
	}
}

func TestHomePacksOnlyTheSlicesOfItsOwnPods(t *testing.T) {
	home, own, imported := indexed(t, nil, nil), sampleSlice(0, 3), sampleSlice(1, 3)
	imported.Labels[discoveryv1.LabelManagedBy] = "pilotfish.dev"
	put(&home.Slices, own)
	put(&home.Slices, imported)
	for n := range maxUnpacked {
		put(&home.Slices, sampleSlice(2+n, 3))
	}
	if got := home.Slices.Get(KeyOf(own)); got == own || !reflect.DeepEqual(got, own) {
		t.Errorf("home's own slice was not packed, or came back as %v", got)
	}
	if home.Slices.Get(KeyOf(imported)) != imported {
		t.Error("the imported slice was packed")
	}
}
