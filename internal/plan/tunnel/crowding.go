package tunnel

import (
	"time"

	"pilotfish.dev/pilotfish/internal/plan/reach"
)

const (
	// fewPeers is how many peers a cluster attends to at the full rate.
	fewPeers = 16
	// maxCrowding keeps a connection that serves for that many probes young enough to become a spare.
	maxCrowding = 32

	// A card is asked for and not watched, so that a link needs only the right to get that one ConfigMap. A peer's link
	// that wants no tunnel is asked less often, only to notice if the other end wants one.
	cardInterval     = 2 * time.Second
	idleCardInterval = 15 * time.Second
)

// Crowding returns the factor by which a cluster cuts its idle work for each peer, given how many peers it has. It is 1
// for up to 16 peers, 2 for up to 32, and so on. A higher factor means fewer handshakes for probes, fewer spare
// connections and fewer requests for cards, so that a large mesh costs little at rest.
func Crowding(peers int) int { return min(max(1, (peers+fewPeers-1)/fewPeers), maxCrowding) }

// CardInterval returns how often to ask for the card of one of some peers. serves says whether the gateway serves the
// link. Crowding does not slow a tunnel that is being set up or has failed, since that may be waiting for a new card.
func CardInterval(serves bool, state State, path reach.Verdict, peers int) time.Duration {
	switch {
	case !serves:
		return idleCardInterval * time.Duration(max(1, Crowding(peers)/4))
	case state.Works && state.Problem.None() && path == reach.Works:
		return min(cardInterval*time.Duration(Crowding(peers)), idleCardInterval)
	default:
		return cardInterval
	}
}
