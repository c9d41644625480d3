package apply

import (
	"fmt"
	"maps"
	"testing"
	"testing/synctest"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// ofClusters returns a slice for each cluster from first up to end, with a ready endpoint for each of the given pods.
func ofClusters(first, end int, pods ...int) sliceSet {
	all := sliceSet{}
	for cluster := first; cluster < end; cluster++ {
		slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("web-%03d", cluster)}}
		for _, pod := range pods {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprintf("10.0.%d.%d", cluster, pod)}})
		}
		all[slice.Name] = slice
	}
	return all
}

func TestInARolloutEverywhereWithdrawalsGoFirstAndAPassIsShort(t *testing.T) {
	// Most clusters have gained a pod. A few have replaced one, and one has no pod left.
	s, wanted := &refusingServer{stored: ofClusters(0, 255, 1, 2)}, ofClusters(0, 250, 1, 2, 3)
	maps.Copy(wanted, ofClusters(250, 254, 2, 3))
	writes := 0
	s.check = func() {
		if writes++; writes == 5 && !wanted.ready().IsSuperset(s.stored.ready()) {
			t.Errorf("after the first five writes, %v are still in use", s.stored.ready().Difference(wanted.ready()))
		}
	}
	if s.pass(t.Context(), wanted); writes != 5+longPass {
		t.Errorf("the first pass made %d writes", writes)
	}
	for s.pass(t.Context(), wanted).writes > 0 {
		continue
	}
	if writes != 255 || !maps.EqualFunc(s.stored, wanted, sameSlice) {
		t.Errorf("%d writes left %d ready endpoints, want one write for each slice, and %d", writes, s.stored.ready().Len(), wanted.ready().Len())
	}
}

func TestALargeFailoverAddsBeforeItWithdraws(t *testing.T) {
	s, wanted := &refusingServer{stored: ofClusters(0, 50, 1)}, ofClusters(50, 100, 1)
	s.check = func() {
		if ready := s.stored.ready().Len(); ready < 50 {
			t.Fatalf("the Service is down to %d endpoints", ready)
		}
	}
	if s.pass(t.Context(), wanted); !maps.EqualFunc(s.stored, wanted, sameSlice) {
		t.Error("one pass does not finish it")
	}
}

func TestRefusedWritesDoNotUseUpALongPass(t *testing.T) {
	s := &refusingServer{stored: sliceSet{}, check: func() {}, alsoRefuses: func(_, name string) bool { return name < "web-090" }}
	if w := s.pass(t.Context(), ofClusters(0, 100, 1)); w.writes != 10 {
		t.Errorf("%d of the 10 writes that the server accepts were made", w.writes)
	}
}

func TestOnlyAPassOverImportedSlicesEndsEarly(t *testing.T) {
	for role, want := range map[owner.Role]int{owner.Imported: longPass, owner.OrdinaryPods: 50} {
		synctest.Test(t, func(t *testing.T) {
			var wanted []endpoints.Slice
			for n := range 50 {
				wanted = append(wanted, sliceContent(fmt.Sprint("web-", n), fmt.Sprint("10.0.0.", n+1)))
			}
			writes, err := Slices(t.Context(), new(apiServer).cluster(t), forWeb.Key, defaultedService(), role, wanted, Because("of the test"))
			if writes != want || err != nil {
				t.Errorf("a pass over %s slices made %d writes, want %d: %v", role, writes, want, err)
			}
		})
	}
}
