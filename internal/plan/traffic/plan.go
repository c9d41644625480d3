package traffic

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// FailBackAfter is how long Failover must have had enough endpoints without a source before it drops that source.
// Otherwise a Service at its min-ready threshold would switch with every readiness probe.
const FailBackAfter = 5 * time.Second

// Receiver is a Service that is given endpoints.
type Receiver struct {
	// Cluster and ClusterID are the name and ID of its cluster.
	Cluster, ClusterID string
	Service            *corev1.Service
	// Own are the slices of its local backends, and Imported those that we gave it.
	Own, Imported []*discoveryv1.EndpointSlice
	Policy        settings.Policy
	Naming        Naming
	// Frozen keeps the sources that are in use, and adds none. It is for a Service whose policy cannot be read.
	Frozen bool
	// SelfImported puts api.LabelSelfImported on the planned slices, so that other clusters need not watch them. It is
	// for a Service whose own cluster's Pilotfish has claimed it, or that belongs to a ServiceImport.
	SelfImported bool
	// Surplus is the last plan's Surplus, or nil.
	Surplus map[string]time.Time
	Now     time.Time

	imports Imports[*discoveryv1.EndpointSlice]
}

// Plan is the slices that a receiver should have.
type Plan struct {
	Slices []endpoints.Slice
	// Aliases are the further slices that give pods their qualified names.
	Aliases []endpoints.Slice
	// Holders must be stored, and passed to the next Decide in Naming.
	Holders map[string]Holder
	// Drained names the drained sources that are listed and out of use, and LastResort those that are in use
	// because no other endpoint is ready.
	Drained, LastResort []string
	// Unused names the sources that the policy leaves out.
	Unused []string
	// InReserve names the Reserve sources that are not needed.
	InReserve []string
	// Problems explain the endpoints that are withheld for any other reason.
	Problems []problem.Problem
	// Surplus maps each source that Failover still uses but no longer needs to the time since which it has not been
	// needed.
	Surplus map[string]time.Time
	// Again is how long until the plan changes with no event, or zero.
	Again time.Duration
}

// Decide plans a receiver's imported slices. It takes sources in the policy's order. Drained ones come after the
// rest, and lost ones last, because whether their endpoints are ready depends on whether any before them are.
func Decide(r Receiver, sources []Source) Plan {
	var plan Plan
	r.Imported = endpoints.AsRenamed(r.Service.Name, r.Imported)
	r.imports = BySource(r.Imported)
	filter := newFilter(r)
	sources = inOrder(sources, r.Policy)
	plan.Holders = filter.assignNames(sources)
	ready := endpoints.Count(r.Own, endpoints.IsHealthy)
	var drained, lost, lostAndDrained []Source
	for _, source := range sources {
		switch {
		case source.Reserve && !r.uses(source, ready):
			plan.InReserve = append(plan.InReserve, source.Name)
		case r.isDrained(source) && !r.isLost(source):
			drained = append(drained, source)
		case !r.uses(source, ready) && !plan.keeps(r, source):
			plan.Unused = append(plan.Unused, source.Name)
		case r.isLost(source) && r.isDrained(source):
			lostAndDrained = append(lostAndDrained, source)
		case r.isLost(source):
			lost = append(lost, source)
		default:
			taken := filter.admit(source)
			plan.add(taken)
			ready += taken.backends
		}
	}
	ready = plan.addDrained(filter, drained, ready)
	ready = plan.addLost(filter, lost, ready)
	plan.addLost(filter, lostAndDrained, ready)
	plan.Again = delay.Sooner(plan.Again, filter.again)
	slices.SortFunc(plan.Slices, func(a, b endpoints.Slice) int { return cmp.Compare(a.Name, b.Name) })
	if r.Naming.Qualified && r.isHeadless() && !r.Naming.Member {
		plan.addAliases(r)
	}
	return plan
}

// keeps reports whether a source that Failover no longer needs stays in use a little longer.
func (p *Plan) keeps(r Receiver, source Source) bool {
	stored := r.importedFrom(source)
	if r.Policy.Traffic != settings.Failover || r.Frozen || len(stored) == 0 || slices.ContainsFunc(stored, IsMarkedDrained) {
		return false
	}
	since, known := r.Surplus[source.Name]
	if !known {
		since = r.Now
	}
	if p.Surplus == nil {
		p.Surplus = map[string]time.Time{}
	}
	p.Surplus[source.Name] = since
	left := max(0, since.Add(FailBackAfter).Sub(r.Now))
	p.Again = delay.Sooner(p.Again, left)
	return left > 0
}

func (p *Plan) add(s admitted) {
	p.Slices = append(p.Slices, s.slices...)
	p.Problems = append(p.Problems, s.problems...)
}

// inOrder sorts the sources: the receiver's own cluster, then those in the failover order, then the rest by name,
// and last those in reserve.
func inOrder(sources []Source, policy settings.Policy) []Source {
	places := map[string]int{}
	if policy.Traffic == settings.Failover {
		for i, name := range slices.Backward(policy.Order) {
			places[name] = i
		}
	}
	rank := func(s Source) int {
		if s.Self {
			return -1
		}
		if s.Reserve {
			return len(policy.Order) + 1
		}
		if i, listed := places[s.Name]; listed {
			return i
		}
		return len(policy.Order)
	}
	order := func(a, b Source) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	}
	if !slices.IsSortedFunc(sources, order) {
		sources = slices.Clone(sources)
		slices.SortFunc(sources, order)
	}
	return sources
}

// uses reports whether the policy wants a source, given the number of ready backends in the sources before it.
func (r Receiver) uses(source Source, ready int) bool {
	switch {
	case source.Self:
		return true
	case r.Frozen:
		return len(r.importedFrom(source)) > 0
	case source.Reserve:
		return ready == 0 && r.Policy.Traffic != settings.Local
	case r.Policy.Traffic == settings.Failover:
		return ready < r.Policy.MinReady
	default:
		return r.Policy.Traffic != settings.Local
	}
}

func (r Receiver) importedFrom(source Source) []*discoveryv1.EndpointSlice {
	return r.imports.From(source)
}
