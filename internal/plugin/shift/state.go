package shift

import (
	"context"
	"fmt"
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// state is one reading of the Service at home.
type state struct {
	survey *survey.Survey
	survey.Trace
}

// read takes a new survey, since the links' status may change during a shift. The state's Service is nil if there is none.
func read(ctx context.Context, earlier *survey.Survey, key client.ObjectKey) (state, error) {
	s, err := earlier.Reopen(ctx)
	if err == nil {
		err = s.ReadHome(ctx, survey.Scope{Namespace: key.Namespace, Gateway: true})
	}
	if err != nil {
		return state{}, err
	}
	return state{s, s.TraceName(key)}, nil
}

// home returns the name that this cluster has in weights.
func (st state) home() string {
	name, _ := st.HomeName()
	return name
}

// clusters returns the names that weights may use, with home's first.
func (st state) clusters() []string {
	names := []string{st.home()}
	for _, link := range st.survey.Links {
		names = append(names, link.Name)
	}
	for _, part := range st.Parts[1:] { // A user who may not list the links still sees those that gave endpoints.
		if !slices.Contains(names, part.Cluster.Name) {
			names = append(names, part.Cluster.Name)
		}
	}
	return names
}

// reported returns the problem in the Weighted condition, if that is false.
func (st state) reported() problem.Problem {
	return problem.Reported(st.Service.Status.Conditions, api.ConditionWeighted)
}

// whyNoGateway returns why this cluster's gateway can divide no connections, or "" if it can or that is not known.
func (st state) whyNoGateway() string {
	switch gateway, reported := st.survey.Gateway, st.reported(); {
	case gateway != nil && !gateway.Problem.None():
		return gateway.Problem.Message
	case gateway != nil && !slices.ContainsFunc(gateway.Replicas, tunnel.Replica.Ready):
		return fmt.Sprintf("no pod of this cluster's gateway is ready; see Deployment %s/%s", st.survey.Namespace, tunnel.Name)
	case reported.Reason == problem.GatewayMissing:
		return reported.Message
	default:
		return ""
	}
}

// slicesFrom returns the slices that the Service has for a cluster, as they would be without weights.
func (st state) slicesFrom(cluster string) []*discoveryv1.EndpointSlice {
	if cluster == st.home() {
		return st.survey.Home.Own(st.Service)
	}
	return slices.DeleteFunc(topology.Unheld(st.survey.Home.Imported(st.Service)), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[api.LabelSourceCluster] != cluster
	})
}

// whyUnfit says why a cluster cannot take new connections, or returns "" if it can. A drained home keeps its own clients.
func (st state) whyUnfit(cluster string) string {
	stored := st.slicesFrom(cluster)
	link := &topology.Cluster{}
	if found := st.survey.View().Link(cluster); found != nil && cluster != st.home() {
		link = found
	}
	switch reported := st.reported(); {
	case link.Spec.Drain || slices.ContainsFunc(stored, traffic.IsMarkedDrained):
		return cluster + " is drained"
	case link.Cut:
		return "the path to " + cluster + " has failed"
	case !link.LostAt(st.Key.Namespace).IsZero() || slices.ContainsFunc(stored, traffic.IsMarkedLost):
		return "Pilotfish is out of contact with " + cluster
	case endpoints.Count(stored, endpoints.IsHealthy) == 0:
		return cluster + " has no ready endpoints for this Service"
	case reported.Reason == problem.ConnectionsFail && reported.HasPartIn(cluster):
		return "connections to " + cluster + " fail"
	default:
		return ""
	}
}

// lacking says what remains until some weights are in effect, or returns "" if they are.
func (st state) lacking(weights settings.Weights) string {
	switch reported := st.reported(); {
	case st.ReportsInEffect(weights):
		return ""
	case reported.Reason == problem.ConnectionsFail && st.hasLoaded(weights):
		return "" // The condition stays false while any cluster fails, which must not hold up a shift away from that one.
	case !reported.None():
		return reported.Message
	default:
		return "Pilotfish has yet to report on these weights"
	}
}

// hasLoaded reports whether the gateway is known to divide the Service's connections by some weights.
func (st state) hasLoaded(weights settings.Weights) bool {
	weighing := st.PlanFor(st.Parts[0]).Weighing
	return weighing.InEffect && maps.Equal(weighing.Weights, weights)
}

// lackingWithoutGateway is like state.lacking, for a Service that keeps its selector. Only its slices show the weights,
// since the clusters of weight 0 have no ready endpoint there.
func (st state) lackingWithoutGateway(weights settings.Weights) string {
	ready := st.ReadyByCluster(st.Parts[0])
	for _, cluster := range st.clusters()[1:] {
		if wanted := weights[cluster] > 0; wanted != (ready[cluster] > 0) && (!wanted || st.whyUnfit(cluster) == "") {
			return "Pilotfish has yet to change the endpoints from " + cluster
		}
	}
	return ""
}

// lackingUnweighted says what remains until the Service is as it was without weights.
func (st state) lackingUnweighted() string {
	if settings.IsWeighted(st.Service) || meta.FindStatusCondition(st.Service.Status.Conditions, api.ConditionWeighted) != nil {
		return "Pilotfish has yet to take the weights away"
	}
	return ""
}
