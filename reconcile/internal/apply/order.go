package apply

import (
	"cmp"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
)

// longPass is the number of writes past which a withdrawal should not wait for the others, as when a Service is rolled
// out in many clusters at once. Such a pass withdraws first, and ends after this many further writes. Their events
// queue the Service again, so other Services get a turn, and the next pass plans from what has changed meanwhile.
const longPass = 32

// gain returns by how many a step raises the number of ready endpoints.
func (s step) gain() int {
	return endpoints.Passing(s.next, endpoints.IsReady).Len() - endpoints.Passing(s.current, endpoints.IsReady).Len()
}

// inOrder separates the steps that withdraw an endpoint from the rest. In each list, those that add the most ready
// endpoints come first.
func inOrder(steps []step) (adding, withdrawing []step) {
	gain := make(map[step]int, len(steps))
	for _, s := range steps {
		gain[s] = s.gain()
	}
	for _, s := range slices.SortedStableFunc(slices.Values(steps), func(a, b step) int { return cmp.Compare(gain[b], gain[a]) }) {
		if len(endpoints.Withdrawn(s.current, s.next)) > 0 {
			withdrawing = append(withdrawing, s)
		} else {
			adding = append(adding, s)
		}
	}
	return adding, withdrawing
}

// canSpare reports whether each IP family keeps half of its ready endpoints if the withdrawals go first. Some may be
// live, as in a drain or a failover, and those that stay must carry the load until the new ones are stored.
func (w *sliceWriter) canSpare(withdrawing []step) bool {
	before, lost := endpoints.Tally{}, endpoints.Tally{}
	count := func(into endpoints.Tally, all ...*discoveryv1.EndpointSlice) {
		for _, slice := range all {
			into.Add(slice.AddressType, slice.Endpoints, endpoints.IsReady)
		}
	}
	count(before, w.stored...)
	count(lost, w.unwanted...)
	for _, s := range withdrawing {
		lost[s.next.AddressType] -= s.gain()
	}
	for family, n := range lost {
		if 2*n > before[family] {
			return false
		}
	}
	return true
}
