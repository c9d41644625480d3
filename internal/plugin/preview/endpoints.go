package preview

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// planEndpoints replaces the imported slices of the Service in one cluster.
func (r *run) planEndpoints(group *topology.Group, in *survey.Cluster) {
	party := r.partyIn(group, in)
	if party.Service == nil || party.Kind == topology.Outsider && owner.RoleOf(party.Service) != "" {
		return // A mirror or an import of this name is not the label's concern.
	}
	duty := r.dutyIn(in, group, party)
	r.report(duty.Problem.In(in.Name))
	isImported := survey.InRole(owner.Imported)
	if duty.Action == topology.Remove {
		// Any writer stops when a Service stops consenting, which only home's and a released copy can do here.
		withdrawn := party.Kind == topology.Outsider && (in.IsHome || r.released.Has(in))
		in.SupposeSlices(party.Service, func(slice *discoveryv1.EndpointSlice) bool {
			return isImported(slice) && (withdrawn || r.view.Policy.Installation.MadeSlice(slice))
		}, nil, nil)
		return
	}

	plan := r.decide(in, r.throughGateway(in, planner{r.view, group, party}, duty))
	r.report(plan.Problems...)
	if plan.Weighing.Request != nil && !settings.IsWeighted(party.Service) {
		r.note("its weights (" + plan.Weighing.Weights.String() + ") take effect in " + in.Name + ", so every connection there goes to the gateway")
	}
	// Another writer is expected to decide as we would, but only about the clusters that both of us link.
	isKnown := func(labels map[string]string) bool {
		id := labels[api.LabelSourceClusterID]
		return duty.Action == topology.Write || r.ids.Has(id) && party.WriterLinks(id)
	}
	planned := slices.DeleteFunc(plan.Slices, func(slice endpoints.Slice) bool { return !isKnown(slice.Labels) })
	in.SupposeSlices(party.Service, func(slice *discoveryv1.EndpointSlice) bool { return isImported(slice) && isKnown(slice.Labels) },
		planned, survey.SliceMarks(r.Home.ID, owner.Imported))
}

// dutyIn says who will write a party's endpoints. A peer cannot have claimed a Service that the label has yet to make
// or change, so only for the others has the wait for a claim run out.
func (r *run) dutyIn(in *survey.Cluster, group *topology.Group, party topology.Party) topology.Duty {
	if in.IsHome || party.Kind != topology.Merged || r.released.Has(in) {
		return group.Duty(party, topology.Duty{}, r.Now)
	}
	return group.DutyOfOnlooker(party, r.Now)
}

// decide plans a party's endpoints as they are once its stand-ins exist, and a Failover has had time to fail back.
func (r *run) decide(in *survey.Cluster, p planner) topology.Plan {
	group, party := p.group, p.party
	first := topology.Decide(p.view, group.Share(party), party.Cluster, party.Service, topology.Memory{}, r.Now)
	for _, standIn := range first.StandIns {
		if standIn.Stored == nil && standIn.Wanted != nil {
			r.create(in, standIn.Wanted, standIn.Wanted.Spec.IPFamilies)
			r.allocate(standIn.Wanted, nil)
			in.SupposeService(standIn.Wanted)
		}
	}
	plan := topology.Decide(p.view, group.Share(party), party.Cluster, party.Service, first.Memory, r.Now.Add(traffic.FailBackAfter))
	for _, source := range plan.Sources {
		if source.Path == topology.Tunnel && source.Contact == traffic.Connecting {
			r.note("the tunnel to " + source.Name + " or the pods behind it are not known here, so its endpoints are taken to stay as they are")
		}
		if source.Via != nil && source.Contact == traffic.Connecting {
			r.note("the addresses of the exposure in " + source.Name + " are not known here, so its endpoints are taken to stay as they are")
		}
	}
	return plan
}

// route is a receiving cluster, and the name of the cluster that gives it endpoints.
type route struct {
	to   *survey.Cluster
	from string
}

// readyAddresses returns the ready imported endpoints of the Service in each cluster, whoever wrote them.
func (r *run) readyAddresses() map[route]sets.Set[string] {
	ready := map[route]sets.Set[string]{}
	for _, cluster := range r.clusters {
		if svc := cluster.Service(r.key); svc != nil {
			for _, slice := range topology.Unheld(cluster.Imported(svc)) {
				key := route{cluster, slice.Labels[api.LabelSourceCluster]}
				ready[key] = ready[key].Union(endpoints.Passing(slice, endpoints.IsReady))
			}
		}
	}
	return ready
}

// flows returns the differences between two results of readyAddresses, by receiver and source, with home first.
func (r *run) flows(before, after map[route]sets.Set[string]) (flows []Flow) {
	routes := sets.KeySet(before).Union(sets.KeySet(after)).UnsortedList()
	place := make(map[*survey.Cluster]int, len(r.clusters))
	for i, cluster := range r.clusters {
		place[cluster] = i
	}
	slices.SortFunc(routes, func(a, b route) int {
		return cmp.Or(cmp.Compare(place[a.to], place[b.to]), cmp.Compare(a.from, b.from))
	})
	readyPods, tunnelled := sync.OnceValue(r.readyPods), sync.OnceValue(r.tunnelled) // Few Services need them.
	for _, key := range routes {
		flow := Flow{To: key.to.Name, From: key.from, Lost: sets.List(before[key].Difference(after[key]))}
		for _, text := range sets.List(after[key].Difference(before[key])) {
			if address, err := netip.ParseAddr(text); err == nil && r.placeholders.Has(address) {
				flow.Unallocated = readyPods()[key.from]
			} else {
				flow.Gained = append(flow.Gained, text)
			}
		}
		if len(flow.Gained)+flow.Unallocated > 0 && tunnelled().Has(key) {
			flow.Gained, flow.Unallocated, flow.Tunnelled = nil, 0, readyPods()[key.from]
		}
		if flow.Tunnelled+len(flow.Gained)+len(flow.Lost)+flow.Unallocated > 0 {
			flows = append(flows, flow)
		}
	}
	return flows
}

// readyPods counts the Service's own ready pods in each cluster, by its name. If a link has home's name, home counts.
func (r *run) readyPods() map[string]int {
	ready := map[string]int{}
	for _, cluster := range slices.Backward(r.clusters) {
		if svc := cluster.Service(r.key); svc != nil {
			ready[cluster.Name] = survey.CountOf(cluster.Own(svc)).Ready
		}
	}
	return ready
}
