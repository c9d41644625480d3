package topology_test

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/follow"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// This file does the part of the controllers in a fleet. It decides nothing, and only stores what the planners say.

// lane is one installation's work in one cluster.
type lane struct{ by, in *site }

func (f *fleet) lanes() (lanes []lane) {
	for _, by := range f.all() {
		if p := f.installed[by]; p != nil {
			lanes = append(lanes, lane{by, by})
			for _, link := range p.view.Links {
				lanes = append(lanes, lane{by, f.siteOf(link)})
			}
		}
	}
	return lanes
}

// converge runs every lane until nothing is written. No time passes.
func (f *fleet) converge() {
	f.t.Helper()
	f.convergeInOrder(f.lanes)
}

func (f *fleet) convergeInOrder(order func() []lane) {
	f.t.Helper()
	const maxRounds = 12
	for range maxRounds {
		before := f.writes
		for _, l := range order() {
			f.pass(l.by, l.in)
		}
		if f.writes == before {
			return
		}
	}
	f.t.Fatalf("the installations are still writing after %d rounds", maxRounds)
}

// wait lets the fleet come to rest, and does so again some time later.
func (f *fleet) wait(d time.Duration) {
	f.t.Helper()
	f.converge()
	f.now = f.now.Add(d)
	f.converge()
}

// pass has one installation reconcile web in one cluster, and returns its duty there.
func (f *fleet) pass(by, in *site) topology.Duty {
	p := f.installed[by]
	view := p.view.Vetted(f.now)
	home, cluster := view.Policy.Installation, view.Home()
	if in != by {
		if cluster = view.Link(in.Name); !cluster.Sees(namespace) {
			delete(p.plans, in)
			return topology.Duty{}
		}
		f.syncCopy(view.Group(web), cluster, in)
	}
	group := view.Group(web)
	party := group.PartyOf(cluster, in.web())
	duty, last := group.Duty(party, p.duties[in], f.now), p.plans[in]
	p.duties[in] = duty
	delete(p.plans, in)
	switch duty.Action {
	case topology.Write:
		p.plans[in] = topology.Decide(view, group.Share(party), cluster, in.web(), last.Memory, f.now)
		if in == by {
			f.checkShortcuts(view, group, party, p.plans[in])
		}
		f.storePlan(home, in, p.plans[in])
		f.storeExposures(group, party, in)
	case topology.Remove:
		f.clear(home, in)
	case topology.Leave:
	}
	if f.afterPass != nil {
		f.afterPass()
	}
	return duty
}

func (f *fleet) syncCopy(group *topology.Group, link *topology.Cluster, in *site) {
	current := in.web()
	var next *corev1.Service
	switch standing := group.StandingOf(link, current); {
	case group.Freezes(link):
	case standing == follow.Absent && group.Wants(link):
		f.admit(in, group.CopyFor(link))
		f.writes++
	case standing == follow.Claimed && group.Maintains(link), standing == follow.Ours && group.Converts(link):
		next = follow.Merged(current, group.Service, group.Carried())
	case standing != follow.Ours:
	case group.Wants(link):
		next = group.CopyFor(link)
	case group.Maintains(link):
	case group.Keeps(link, current):
		next = follow.Released(current)
	default:
		f.deleteWeb(in)
	}
	if next != nil {
		f.relabel(current, next)
	}
}

// deleteWeb deletes a cluster's web, with all that the garbage collector would.
func (f *fleet) deleteWeb(in *site) {
	in.stored.Services, in.stored.Slices = nil, nil
	f.writes++
}

func (f *fleet) relabel(stored, wanted *corev1.Service) {
	if !maps.Equal(stored.Labels, wanted.Labels) || !maps.Equal(stored.Annotations, wanted.Annotations) {
		stored.Labels, stored.Annotations = wanted.Labels, wanted.Annotations
		f.writes++
	}
}

func (f *fleet) storePlan(home owner.Installation, in *site, plan topology.Plan) {
	f.storeSlices(home, in, in.web(), owner.Claim, plan.Claim)
	f.storeSlices(home, in, in.web(), owner.Imported, plan.Slices)
	f.storeSlices(home, in, in.web(), owner.Alias, plan.Aliases)
	for _, standIn := range plan.StandIns {
		f.storeSlices(home, in, f.storeHelper(in, standIn.Wanted), owner.Imported, standIn.Slices)
	}
	f.deleteHelpers(in, owner.StandIn, func(svc *corev1.Service) bool { return topology.IsWriters(home, in.web(), svc) && !plan.Keeps(svc) })
}

func (f *fleet) storeExposures(group *topology.Group, party topology.Party, in *site) {
	plan, _ := group.Exposures(party, f.now)
	var wanted []*corev1.Service
	for _, planned := range plan.Exposures {
		stored := f.storeHelper(in, planned.Service)
		wanted = append(wanted, stored)
		f.storeSlices(group.Installation(), in, stored, owner.Exposure, planned.Slices)
		if stored.Spec.Selector != nil {
			f.counting(in, stored, func() { in.stored.replace(stored, builtIn, in.selected(stored)) })
		}
	}
	f.deleteHelpers(in, owner.Exposure, func(svc *corev1.Service) bool { return !slices.Contains(wanted, svc) })
}

func (f *fleet) storeHelper(in *site, wanted *corev1.Service) *corev1.Service {
	stored := in.stored.Service(keyOf(wanted))
	if stored == nil {
		f.writes++
		return f.admit(in, wanted)
	}
	f.relabel(stored, wanted)
	return stored
}

func (f *fleet) deleteHelpers(in *site, role owner.Role, unwanted func(*corev1.Service) bool) {
	for _, svc := range in.stored.Attached(web, role) {
		if unwanted(svc) {
			in.stored.remove(svc)
			f.writes++
		}
	}
}

func (f *fleet) storeSlices(home owner.Installation, in *site, svc *corev1.Service, role owner.Role, wanted []endpoints.Slice) {
	f.counting(in, svc, func() {
		in.stored.drop(topology.WritersSlices(home, in.stored, svc, role))
		for _, content := range wanted {
			in.stored.list(svc, marksOf(home, role), content)
		}
	})
}

// counting counts a write if change leaves a Service with other slices than it had.
func (f *fleet) counting(in *site, svc *corev1.Service, change func()) {
	sorted := func() []*discoveryv1.EndpointSlice {
		return slices.SortedFunc(slices.Values(in.stored.SlicesOf(keyOf(svc))), func(a, b *discoveryv1.EndpointSlice) int {
			return cmp.Compare(a.Name, b.Name)
		})
	}
	before := sorted()
	change()
	if !reflect.DeepEqual(before, sorted()) {
		f.writes++
	}
}

// clear deletes what an installation has made for a cluster's web.
func (f *fleet) clear(home owner.Installation, in *site) {
	for _, role := range owner.ExchangeRoles() {
		made := topology.OurSlices(home, in.stored, web, role)
		in.stored.drop(made)
		f.writes += len(made)
	}
	for _, role := range []owner.Role{owner.StandIn, owner.Exposure} {
		f.deleteHelpers(in, role, func(svc *corev1.Service) bool { return home.Made(svc) })
	}
}

func (o *objects) drop(unwanted []*discoveryv1.EndpointSlice) {
	o.Slices = slices.DeleteFunc(o.Slices, func(slice *discoveryv1.EndpointSlice) bool { return slices.Contains(unwanted, slice) })
}
