package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// state is one reading of all clusters, with what their Services make of the target.
type state struct {
	*survey.Survey
	target    *survey.Cluster
	receivers []receiver
}

// receiver is a Service that has slices from the target.
type receiver struct {
	topology.Use
	cluster *survey.Cluster
	service *corev1.Service
}

func (r receiver) String() string {
	return fmt.Sprintf("%s/%s in %s", r.service.Namespace, r.service.Name, r.cluster.Name)
}

// read takes a new survey, since the links and their status may change during a wait.
func (c *command) read(ctx context.Context, earlier *survey.Survey, t target) (state, error) {
	s, err := earlier.Reopen(ctx)
	if err != nil {
		return state{}, err
	}
	if err := s.ReadHome(ctx, c.scope()); err != nil {
		return state{}, err
	}
	return c.readLinks(ctx, s, t)
}

// readLinks completes a survey that has read home.
func (c *command) readLinks(ctx context.Context, s *survey.Survey, t target) (state, error) {
	st := state{Survey: s, target: t.in(s)}
	if st.target == nil {
		return st, fmt.Errorf("the link %s has been deleted", t.name)
	}
	s.ReadLinks(ctx, c.scope())
	for _, cluster := range st.others() {
		if cluster.Contents == nil {
			continue
		}
		for _, svc := range cluster.Services() {
			use := topology.UseOf(cluster.Contents, svc, st.target.Source())
			if cluster.IsHome && !c.dryRun {
				st.addGatewayUse(&use, svc)
			}
			if len(use.Live)+len(use.Drained) > 0 {
				st.receivers = append(st.receivers, receiver{use, cluster, svc})
			}
		}
	}
	return st, ctx.Err() // A read that was cut short must not pass for an unreadable cluster.
}

// addGatewayUse adds what the gateway's table says of a weighted Service at home, since its connections follow that and
// not its slices. The tables of other clusters cannot be read.
func (st state) addGatewayUse(use *topology.Use, svc *corev1.Service) {
	if st.Gateway == nil || !settings.IsWeighted(svc) || st.Gateway.Split(svc.UID) == nil {
		return
	}
	for _, leg := range st.Gateway.Split(svc.UID).Legs {
		switch {
		case leg.Cluster != st.target.Name:
		case leg.Standing == tunnel.Live && len(use.Live) == 0:
			use.Live = []string{st.Home.ID}
		case leg.Standing == tunnel.Drained && len(use.Drained) == 0:
			use.Drained = []string{st.Home.ID}
		}
	}
}

// others returns every cluster but the target.
func (st state) others() []*survey.Cluster {
	return slices.DeleteFunc(st.Clusters(), func(c *survey.Cluster) bool { return c == st.target })
}

func (st state) otherNames() (names []string) {
	for _, cluster := range st.others() {
		names = append(names, cluster.Name)
	}
	return names
}

// where returns the receivers that pass a test.
func (st state) where(passes func(receiver) bool) []receiver {
	return slices.DeleteFunc(slices.Clone(st.receivers), func(r receiver) bool { return !passes(r) })
}

// replan replaces the use of each receiver with the one that the planner calls for, as Failover may bring in a standby
// that no slice lists yet. Who writes the slices stays as it was read.
func (st state) replan() {

	for i := range st.receivers {
		r := &st.receivers[i]
		view, to := st.plannerOf(*r)
		plan := topology.Decide(view, survey.ForSources(view).ShareOf(to, r.service), to, r.service, topology.Memory{}, st.Now)
		if plan.SourceIn(&st.target.Cluster) != nil { // It is nil for a peer's mirror or import, which we cannot plan.
			r.cluster.SupposeSlices(r.service, survey.InRole(owner.Imported), plan.Slices, survey.SliceMarks(st.Home.ID, owner.Imported))
			planned := topology.UseOf(r.cluster.Contents, r.service, st.target.Source())
			r.LastResort, r.Named = planned.LastResort, planned.Named
		}
	}
}

// plannerOf returns the view with which a receiver is planned, and its cluster in that view. Only a cluster's own view
// leads into its tunnels. A gateway that cannot be read is taken to work, at addresses that nothing shows.
func (st state) plannerOf(r receiver) (topology.View, *topology.Cluster) {
	view := st.View()
	if !st.HasTunnel() || !r.cluster.IsHome && !r.cluster.Spec.Peer {
		return view, &r.cluster.Cluster
	}
	if !r.cluster.IsHome {
		view = st.ViewFrom(r.cluster)
	}
	if view.Gateway == nil {
		view = survey.SupposePorts(survey.SupposeGateway(view, survey.ReservedAddresses(), st.Now), r.service, st.Now)
	}
	return view, view.Home()
}

// isOurs reports whether a writer of slices is this installation.
func (st state) isOurs(writer string) bool {
	return writer == st.Home.ID || slices.Contains(st.FormerIDs(), writer)
}

// peers returns, sorted, the names of the other installations among the writers that pick returns for each receiver.
func (st state) peers(receivers []receiver, pick func(receiver) []string) (names []string) {
	for _, r := range receivers {
		for _, writer := range pick(r) {
			if !st.isOurs(writer) {
				names = append(names, st.nameOf(writer, r))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (st state) nameOf(writer string, r receiver) string {
	if link := st.LinkTo(writer); link != nil {
		return link.Name
	}
	if claim := topology.ClaimOn(r.cluster.Contents, r.service); claim.Holder == writer && claim.Says().Name != "" {
		return claim.Says().Name
	}
	return "the cluster with ID " + writer
}

// wholeDrain returns the target's drain for all that link it, which leaves out our own link's.
func (st state) wholeDrain() topology.Drain {
	cluster := st.target.Cluster
	cluster.Spec.Drain = false
	return topology.DrainOf(&cluster)
}
