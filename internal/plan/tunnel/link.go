package tunnel

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/reach"
)

// PlainTextPatience is how long a link that has turned to Tunnel keeps its earlier network while the tunnel does not
// work. It leaves time for a load balancer to be made, and for somebody to answer the alert.
const PlainTextPatience = time.Hour

// IsPlain reports whether a network carries traffic as the applications send it.
func IsPlain(network v1alpha1.Network) bool {
	return network == v1alpha1.NetworkFlat || network == v1alpha1.NetworkExposed
}

// Advance brings the network in a link's status up to date with the wanted one, and returns how long until that can
// change with no event. works says whether the tunnel works both ways. Only the spec can lead away from Tunnel.
func Advance(status *v1alpha1.RemoteClusterStatus, wanted v1alpha1.Network, works bool, now time.Time) (again time.Duration) {
	stored := metav1.NewTime(now.Truncate(time.Second))
	if wanted == v1alpha1.NetworkTunnel && IsPlain(status.Network) && !works {
		if status.PlainTextUntil == nil {
			status.PlainTextUntil = new(metav1.NewTime(stored.Add(PlainTextPatience)))
		}
		if left := status.PlainTextUntil.Sub(now); left > 0 {
			return left
		}
	}
	if status.Network != "" && status.Network != wanted {
		status.FormerNetwork, status.SwitchTime = status.Network, &stored
	}
	status.Network, status.PlainTextUntil = wanted, nil
	return 0
}

// Reading is the outcome of asking a linked cluster for its card. The zero value means that it has not answered yet.
type Reading struct {
	// Card is the latest that was valid, or nil.
	Card *Card
	// Problem is why the latest answer gave none.
	Problem problem.Problem
}

// ReadingOf interprets a linked cluster's answer to a request for its card. It returns false if the request failed in
// a way that says nothing of the card. The card keeps only its stance toward the cluster with our ID, so that
// the other links of a mesh cost us no memory, and their changes no work.
func ReadingOf(stored *corev1.ConfigMap, err error, namespace, ourID string) (r Reading, answered bool) {
	switch {
	case apierrors.IsForbidden(err):
		r.Problem = problem.Newf(problem.Forbidden, "the link's account may not get ConfigMap %s/%s; "+
			"run kubectl pilotfish link or mesh again, or apply the role in manifests/remote again", namespace, Name)
	case apierrors.IsNotFound(err):
		r.Problem = problem.Newf(problem.NoGateway,
			"the linked cluster has no gateway in namespace %s; set the chart value gateway.enabled=true there", namespace)
	case err != nil:
		return r, false
	default:
		switch card, err := CardIn(stored); {
		case err != nil:
			r.Problem = problem.Newf(problem.NoGateway, "the linked cluster's ConfigMap %s is not valid, as %v; check Pilotfish there", Name, err)
		case card.Bundle == "":
			r.Problem = problem.Newf(problem.NoGateway, "the linked cluster's gateway has no certificate yet; run kubectl pilotfish check there")
		default:
			card.Links = map[string]Stance{ourID: card.Links[ourID]}
			r.Card = &card
		}
	}
	return r, true
}

// NextStance returns what this cluster should say of its link to a peer, apart from the namespaces. It claims only
// what the replicas have confirmed, because the peer acts on it.
func (g *Gateway) NextStance(published Stance, id string, wants, uses bool) Stance {
	stance := Stance{Wants: wants, Uses: uses, Trusts: published.Trusts}
	if peer := g.Peer(id); peer != nil {
		if g.HasLoaded(peer.Since) {
			stance.Trusts = Fingerprints(peer.Bundle)
		}
		prepared := !g.unprepared.Has(id) && (published.Reaches || g.HasLoaded(g.Table.Generation))
		stance.Reaches = wants && !uses && prepared && g.Path(id) == reach.Works
	}
	return stance
}

// State is how far a link's tunnel is set up. The zero value means that this is not known yet.
type State struct {
	Known bool
	// Wanted is true if the link asked for a tunnel when it was judged.
	Wanted bool
	// Works is true once each gateway has reached the other, so that the link may switch.
	Works bool
	// Problem is what keeps traffic in either direction from taking the tunnel. On a link that does not ask for a
	// tunnel, it is set only if the other end does.
	Problem problem.Problem
}

// StateOf judges a link. own is this end's stance, and peer is nil unless the table has the linked cluster.
func (g *Gateway) StateOf(own Stance, peer *Peer, reading Reading) State {
	state := g.judge(own, peer, reading)
	state.Wanted = own.Wants
	return state
}

func (g *Gateway) judge(own Stance, peer *Peer, reading Reading) State {
	other := Stance{}
	if reading.Card != nil {
		other = reading.Card.Links[g.Table.ClusterID]
	}
	answered := reading.Card != nil || !reading.Problem.None()
	switch {
	case !own.Wants && other.Wants && reading.Problem.None():
		return State{Known: true, Problem: problem.Newf(problem.EndsDisagree,
			"the linked cluster's link to this one has network: Tunnel, and this link does not; give both the same, as kubectl pilotfish mesh does")}
	case !own.Wants:
		return State{Known: answered}
	case !g.Problem.None() || !reading.Problem.None():
		return State{Known: true, Problem: cmp.Or(g.Problem, reading.Problem)}
	case !answered || peer == nil:
		return State{}
	case !other.Wants:
		return State{Known: true, Problem: problem.Newf(problem.EndsDisagree,
			"the linked cluster has no link to this one with network: Tunnel; give both the same, as kubectl pilotfish mesh does")}
	case len(peer.Addresses) == 0 && peer.Override == "":
		return State{Known: true, Problem: problem.Newf(problem.NoAddress,
			"the linked cluster's Service %s has no address; see its Events, set the chart value gateway.service.type there, "+
				"or set spec.gatewayAddress on this link", Name)}
	case own.Uses && other.Uses:
		return State{Known: true, Works: true}
	}

	state := State{Known: true, Works: (own.Reaches || own.Uses) && (other.Reaches || other.Uses)}
	switch path := g.Path(peer.ID); {
	case path.Failed():
		state.Problem = problem.Problem{Reason: path.Reason, Message: path.Message}
	case state.Works:
		state.Problem = problem.Newf(problem.AwaitingTunnel, "the tunnel works, and both ends are switching to it; if this lasts, check Pilotfish there")
	case g.unprepared.Has(peer.ID):
		state.Problem = problem.Newf(problem.AwaitingTunnel,
			"the gateway lacks ports for some of the linked cluster's Services; if this lasts, see whether the condition Ready is false")
	default:
		state.Problem = problem.Newf(problem.AwaitingTunnel,
			"the gateways have yet to reach each other both ways; if this lasts, see the condition Encrypted of the link at the other end")
	}
	return state
}

// Condition returns a link's Encrypted condition. The state must be known.
func (s State) Condition(status v1alpha1.RemoteClusterStatus) metav1.Condition {
	found := s.Problem
	if until := status.PlainTextUntil; until != nil && !found.None() {
		found.Message = fmt.Sprintf("traffic stays on network %s, in plain text, until %s at the latest, because %s. "+
			"After that time the link carries nothing until the tunnel works, unless its network is set back to %[1]s",
			status.Network, until.UTC().Format(time.RFC3339), found.Message)
	}
	return found.Condition(api.ConditionEncrypted, problem.Encrypted, "traffic in both directions takes the tunnel")
}
