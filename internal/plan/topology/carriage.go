package topology

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// weighPatience is how long weights may take to come into effect before that is reported.
const weighPatience = 15 * time.Second

// carriage is the gateway, as it carries a weighted Service's connections.
type carriage struct {
	// on is true if the Service should list the gateway, and listed once it does.
	on, listed bool
	// ports are those that are open at the addresses. They are all of the Service's, except just after it gains one.
	ports     []discoveryv1.EndpointPort
	addresses []netip.Addr
}

// divert asks the gateway to divide the receiver's connections, and decides whether it can carry them now. It returns
// the legs that are in effect, or will be.
func (d *decision) divert(weights settings.Weights) []tunnel.Leg {
	if obstacle := d.whyNoGateway(); !obstacle.None() {
		d.reportWeights(spreading(obstacle))
		return nil
	}
	request := d.requestFor(weights)
	d.Weighing.Request = request

	gateway, uid := d.view.Gateway, d.receiver.UID
	entrance, stored := gateway.Enter(request.Routes, d.now), gateway.Split(uid)
	if len(entrance.Replicas) == 0 || !entrance.Replicas[0].Ready() {
		d.reportWeights(spreading(problem.Problem{Reason: problem.GatewayMissing, Message: cmp.Or(gateway.Problem, tunnel.NoReplica).Message}))
		return request.Split.Legs
	}

	c := carriage{addresses: addressesOf(entrance.Replicas)}
	for i, port := range d.receiver.Spec.Ports {
		if local, open := entrance.Ports[request.Routes[i]]; open {
			c.ports = append(c.ports, endpoints.Port(port, local))
		}
	}
	since := cmp.Or(d.last.weighingSince, d.now)
	state := carriageState{
		allOpen:   len(c.ports) == len(request.Routes),
		loaded:    stored != nil && maps.Equal(stored.Weights, weights) && gateway.HasLoaded(stored.Since),
		stuck:     !gateway.Problem.None() && (stored == nil || !stored.Divides(request.Split)),
		listed:    slices.ContainsFunc(gatewaySlices(d.view, d.receiver), traffic.IsTunnelled),
		overdue:   !d.now.Before(since.Add(weighPatience)),
		alone:     CompanionOf(d.to.Objects, d.receiver) == nil,
		unvouched: d.unvouched(request.Split.Legs),
	}
	if state.listed || settings.IsWeighted(d.receiver) {
		// Going back would send connections to this cluster's pods whatever their weight, so a passing fault does not cause it.
		lasting := (state.stuck || state.alone) && state.overdue
		c.on = stored != nil && (state.allOpen || entrance.Pending) && !lasting
	} else {
		c.on = state.allOpen && state.loaded && !state.stuck && state.unvouched == "" && companionIsReady(d.to.Objects, d.receiver)
	}
	if c.on {
		c.listed = state.listed
		d.Weighing.carriage = c
	}

	awaited := d.awaited(state)
	d.Weighing.InEffect = awaited == ""
	if state.stuck && state.overdue {
		d.reportWeights(spreading(gateway.Problem))
	} else if !state.stuck {
		d.reportWeights(entrance.Problem)
	}
	d.reportFailing()
	if awaited != "" {
		d.await(awaited, since, state.overdue)
	}
	if d.Weighing.carriage.listed {
		return stored.Legs
	}
	return request.Split.Legs
}

// carriageState says how far the gateway and the Service have come.
type carriageState struct {
	// allOpen is true if each of the Service's ports is open, and loaded if every ready replica has the weights.
	allOpen, loaded bool
	// stuck is true if the table is out of date, and cannot be written.
	stuck bool
	// listed is true if a stored slice lists the gateway.
	listed bool
	// alone is true if the Service has no companion, and so gives other clusters no endpoint while it is diverted.
	alone bool
	// unvouched names a cluster whose endpoints are in use, and which the gateway could not be given.
	unvouched string
	// overdue is true if the weights have been out of effect for weighPatience.
	overdue bool
}

// whyNoGateway returns what keeps the receiver from asking the gateway for anything.
func (d *decision) whyNoGateway() problem.Problem {
	const ownGateway = "run Pilotfish with a gateway in its cluster"
	switch {
	case d.weighting.isCopy:
		return problem.Newf(problem.GatewayMissing, "no gateway divides a copy's connections; deploy the Service there too, in mode merge, and "+ownGateway)
	case !d.to.IsHome:
		return problem.Newf(problem.GatewayMissing, "only its own cluster's gateway can divide a Service's connections; "+ownGateway)
	case !d.mayDivert():
		return problem.Problem{Reason: problem.GatewayMissing, Message: tunnel.Disabled.Message}
	case d.addressCount() > tunnel.MaxAddresses:
		return tunnel.TooManyAddresses
	default:
		return problem.Problem{}
	}
}

// spreading adds to an obstacle what happens in the meantime.
func spreading(obstacle problem.Problem) problem.Problem {
	obstacle.Message += ". Until then its connections are spread over its local pods and those of the clusters whose weight is above 0"
	return obstacle
}

// awaited returns the next step that the weights need in order to be in effect, and where to look if it does not come.
func (d *decision) awaited(state carriageState) string {
	const gatewayLog = "; see the log of Deployment " + tunnel.Name + " in Pilotfish's namespace"
	own := endpoints.Own(d.receiver, d.to.Objects.SlicesOf(keyOf(d.receiver)))
	switch {
	case !state.allOpen:
		return "the gateway to open the Service's ports" + gatewayLog
	case !state.loaded || state.stuck:
		return "every ready pod of the gateway to load them" + gatewayLog
	case !d.Weighing.carriage.on && state.unvouched != "":
		return state.unvouched + " to say where its endpoints are; see kubectl describe remotecluster " + state.unvouched
	case !d.Weighing.carriage.on || state.alone:
		return "Service " + companionKey(d.receiver).Name + " to list the local pods; check that it exists, and that kube-controller-manager runs"
	case !state.listed:
		return "the Service's EndpointSlices to list the gateway; see Pilotfish's log"
	case !settings.IsWeighted(d.receiver):
		return "the webhook to add the selector key " + api.SelectorWeighted + "; check Pilotfish's MutatingWebhookConfiguration"
	case endpoints.Count(slices.DeleteFunc(own, isHandWritten), endpoints.IsReady) > 0:
		return "the local pods to leave the Service's EndpointSlices; check that kube-controller-manager runs, and that no pod has the label " +
			api.SelectorWeighted
	default:
		return ""
	}
}

// await records a step that has been awaited since a time. It is a fault only once it is overdue.
func (d *decision) await(step string, since time.Time, overdue bool) {
	d.Memory.weighingSince = since
	if !overdue {
		d.wakeAt(since.Add(weighPatience))
	}
	switch waiting := problem.Newf(problem.AwaitingEndpoints, "the weights are waiting for %s", step); {
	case !d.Weighing.Problem.None():
	case overdue:
		d.reportWeights(waiting)
	default:
		d.Weighing.Problem, d.Weighing.Pending = waiting, true
	}
}

// reportFailing reports the connections that the gateway cannot make, and those that go round it.
func (d *decision) reportFailing() {
	if !d.Weighing.carriage.listed {
		return
	}
	for _, cluster := range d.view.Gateway.Failing(d.receiver.UID) {
		d.reportWeights(problem.Newf(problem.ConnectionsFail,
			"the gateway's connections to its endpoints fail, and are sent to other clusters if possible; "+
				"check that its pods listen on the Service's ports, and that no firewall or NetworkPolicy is in the way").In(cluster))
	}
	var bypassing []string
	for _, slice := range d.to.Objects.SlicesOf(keyOf(d.receiver)) {
		if _, made := owner.MakerOf(slice); !made && isHandWritten(slice) && slices.ContainsFunc(slice.Endpoints, endpoints.IsReady) {
			bypassing = append(bypassing, slice.Name)
		}
	}
	if len(bypassing) > 0 {
		d.reportWeights(problem.Newf(problem.Contested,
			"EndpointSlice %s is not Kubernetes' or Pilotfish's, so its endpoints get connections that the weights do not divide; "+
				"remove it, and list machines as ExternalWorkloads", slices.Min(bypassing)))
	}
}
