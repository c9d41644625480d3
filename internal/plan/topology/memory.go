package topology

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// Memory is the state that one plan passes to the next, and that is stored in no object. Losing it in a restart
// costs only a few more seconds before failing back, or one write of a condition.
type Memory struct {
	// surplus is the last traffic.Plan's Surplus.
	surplus map[string]time.Time
	// backends counts the ready pods behind each source's exposure, for Failover.
	backends map[string]int
	// idle names, sorted, the consenting sources that may have no slice, and so would leave no trace if they stop answering.
	idle     []string
	problems []problem.Problem
	// weighingSince is when the Service began to wait for its weights to come into effect, or zero.
	weighingSince time.Time
}

// IsZero reports whether there is nothing to remember.
func (m Memory) IsZero() bool {
	return len(m.surplus)+len(m.backends)+len(m.idle)+len(m.problems) == 0 && m.weighingSince.IsZero()
}

// remember stores the plan's problems and idle sources in its Memory.
func (d *decision) remember() {
	d.keepProblemsOfSilent()
	d.Memory.problems = slices.Clone(d.Problems)
	troubled := sets.New[string]()
	for _, found := range d.Problems {
		troubled.Insert(found.Place())
	}
	for _, source := range d.Sources {
		if source.byConsent && (source.Unused != "" || troubled.Has(source.Name)) {
			d.Memory.idle = append(d.Memory.idle, source.Name)
		}
	}
	slices.Sort(d.Memory.idle)
}

// keepProblemsOfSilent carries over the earlier problems of each source that is within its grace period, so that a
// short outage changes no condition.
func (d *decision) keepProblemsOfSilent() {
	silent := sets.New[string]()
	for _, source := range d.Sources {
		if source.Contact == traffic.Silent {
			silent.Insert(source.Name)
		}
	}
	if silent.Len() == 0 {
		return
	}
	current := sets.New(d.Problems...)
	merged := slices.DeleteFunc(slices.Clone(d.last.problems), func(earlier problem.Problem) bool {
		return !current.Has(earlier) && !silent.Has(earlier.Place())
	})
	if current.HasAll(merged...) {
		return
	}
	// Keep the earlier order, because a new order would change the condition's message.
	listed := sets.New(merged...)
	for _, found := range d.Problems {
		if !listed.Has(found) {
			listed.Insert(found)
			merged = append(merged, found)
		}
	}
	d.Problems = merged
}

// wasSource reports whether a member was among the receiver's sources, going by what is stored and remembered.
func (d *decision) wasSource(m member) bool {
	source := m.Source()
	_, wasIdle := slices.BinarySearch(d.last.idle, m.Name)
	return wasIdle || len(d.importedFrom(source)) > 0 || len(d.standInsFrom(source)) > 0
}

// recall gives a source that does not answer the backend count from the last plan, and stores the count for the
// next. Only Failover needs it, and package traffic assumes one backend if none is stored.
func (d *decision) recall(source *Source) {
	if source.Contact != traffic.Current {
		source.Offer.Backends = d.last.backends[source.Name]
	}
	if source.Offer.Backends > 1 && d.policy.Traffic == settings.Failover {
		if d.Memory.backends == nil {
			d.Memory.backends = map[string]int{}
		}
		d.Memory.backends[source.Name] = source.Offer.Backends
	}
}
