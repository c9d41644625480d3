package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

// mutate makes one random operation, and returns what it changed.
func (w *world) mutate(random *rand.Rand) []change {
	namespace, cluster := pick(random, namespaces...), pick(random, clusterNames...)
	if w.allowance += writesPerOperation; w.hasTunnel() {
		w.allowance += writesPerTunnelledOperation
	}
	var ch change
	switch roll := random.IntN(100); {
	case roll < 16:
		ch = w.mutateService(random, id{home, namespace, pick(random, followedNames...)})
	case roll < 23:
		ch = w.mutateService(random, id{cluster, namespace, pick(random, sharedNames...)})
	case roll < 35:
		ch = w.mutateService(random, id{cluster, namespace, pick(random, mergedNames...)})
	case roll < 42:
		ch = change{"export", id{cluster, namespace, pick(random, sharedNames...)}}
		w.exports[ch.id] = random.IntN(3) > 0
	case roll < 45:
		ch = change{"released copies", id{pick(random, east, west), "", namespace}}
	case roll < 52:
		ch = w.mutateNamespace(random, id{pick(random, home, cluster), "", namespace})
	case roll < 55:
		return w.mutateMesh(random, id{pick(random, east, west), "", namespace})
	case roll < 58 && !w.eastIsPinned:
		return w.mutateEast(random)
	case roll < 61 && !w.gatewaysArePinned:
		ch = w.mutateGateway(random, pick(random, gatewayClusters...))
	case roll < 69:
		ch = w.mutateAnchored(random, pick(random, slices.SortedFunc(maps.Keys(anchorPods), id.compare)...))
	case roll < 71:
		ch = w.mutateSet(random, id{cluster, namespace, setName})
	case roll < 72 && !w.networkIsPinned:
		return w.setNetwork(pick(random, flat, tunnel))
	default:
		ch = w.mutateBackend(random, cluster, namespace)
	}
	return []change{ch}
}

// randomSettings leaves many unset, so that a namespace's defaults matter.
func randomSettings(random *rand.Rand, cluster string) settings {
	other := pick(random, othersThan(cluster)...)
	s := settings{
		clusters:      pick(random, "", "", "", "", "", "", other, cluster+","+other),
		traffic:       pick(random, "", "", "", "Spread", "Spread", "Failover", "Failover", "Local"),
		failoverOrder: pick(random, "", "", west, west+","+home),
		minReady:      pick(random, "", "1", "2", "3"),
		drain:         pick(random, "", "", "", "", "", "true"),
		weights:       pick(random, "", "", "None", randomWeights(random), randomWeights(random)),
	}
	// Admission refuses a conflict that one object shows, so those arise only between a Service and its namespace.
	if s.traffic == "Failover" || s.traffic == "Local" {
		s.weights = ""
	}
	return s
}

// randomWeights gives no share to a cluster that does not exist. The weights would then stay as they were, which
// depends on timing; mistypeWeights covers that.
func randomWeights(random *rand.Rand) string {
	a, b := pick(random, clusterNames...), pick(random, clusterNames...)
	if a == b {
		return pick(random, a+"=100", a+"=1000,", a+"=1, "+mistypedCluster+"=0", "home=1, east=1, west=1")
	}
	return fmt.Sprintf(pick(random, "%s=90, %s=10", "%s=1,%s=0", " %s = 25%% , %s=75%%"), a, strings.ToUpper(b))
}

// mutateAnchored mostly turns weights on or off, or changes them.
func (w *world) mutateAnchored(random *rand.Rand, at id) change {
	svc := w.services[at]
	if random.IntN(4) == 0 {
		svc.settings = randomSettings(random, at.cluster)
		svc.expose = pick(random, "", "ClusterIP")
	} else {
		svc.traffic, svc.weights = pick(random, "", "Spread"), pick(random, "", "None", randomWeights(random), randomWeights(random), randomWeights(random))
	}
	if at.name == anchoredMerged {
		svc.mode = pick(random, "merge", "merge", "merge", "merge", "merge", "merge", "merge", "off")
		svc.mirrored = svc.expose == "" && random.IntN(2) == 0 // The model knows no exposure that only a mirror needs.
	}
	w.services[at] = svc
	return change{"service", at}
}

func (w *world) mutateService(random *rand.Rand, at id) change {
	svc := service{settings: randomSettings(random, at.cluster), tier: pick(random, "blue", "blue", "blue", "green")}
	svc.port, svc.expose = pick[int32](random, 80, 81), pick(random, "", "ClusterIP", "ClusterIP")
	switch {
	case slices.Contains(followedNames, at.name):
		svc.mode = pick(random, "", "", "", "", "", "", "", "", "", "", "off", "merge")
		svc.clusterSelector = pick(random, "", "", "", "", "", "", allBut(east), allBut(west))
	case slices.Contains(sharedNames, at.name):
		svc.settings = settings{traffic: "Spread", drain: svc.drain, weights: svc.weights}
		svc.mode, svc.mirrored = "off", random.IntN(2) == 0
	default:
		svc.mode, svc.port = pick(random, "merge", "merge", "merge", "merge", "merge", "off"), pick(random, 80, 80, svc.port)
		if at.cluster != home { // At home it would be followed, and its copies would be in the way of the others.
			svc.mode = pick(random, svc.mode, svc.mode, "")
		}
	}
	if at.name == headless {
		// The model knows no exposures of single pods. And under Failover, whether a drained cluster's named pods are listed depends on timing.
		svc.expose, svc.traffic = "", pick(random, "Spread", "Spread", "Spread", "Local")
		svc.hostnames, svc.weights = pick(random, "", "", "Plain", "Qualified"), pick(random, "", "", "None")
	}
	if w.services[at] = svc; random.IntN(5) == 0 {
		delete(w.services, at)
	}
	return change{"service", at}
}

func (w *world) mutateSet(random *rand.Rand, at id) change {
	w.sets[at] = serviceSet{tier: pick(random, "blue", "blue", "green"), headless: random.IntN(2) == 0, members: random.IntN(4) > 0}
	if random.IntN(5) == 0 {
		delete(w.sets, at)
	}
	return change{"set", at}
}

// mutateGateway leaves the first replica alone while there is a tunnel. loseTunnel takes that one too.
func (w *world) mutateGateway(random *rand.Rand, cluster string) change {
	at := gatewayID(cluster, random.IntN(2))
	if w.needsTunnel() {
		at = gatewayID(cluster, 1)
	}
	w.gateways[at] = pick(random, replicaGone, replicaUnready, replicaReady, replicaReady, replicaReady)
	return change{"gateway", at}
}

// setNetwork edits the links between home and west. For a tunnel it also makes them peers with a ready replica.
func (w *world) setNetwork(network string) (changes []change) {
	if w.networkTo(home, west) == network {
		return nil
	}
	w.isSwitching, w.allowance = true, w.allowance+writesPerSwitch
	for _, at := range tunnelLinks {
		link := w.links[at]
		if link.network = network; network == tunnel {
			first := gatewayID(at.cluster, 0)
			link.peer, w.gateways[first] = true, replicaReady
			changes = append(changes, change{"gateway", first})
		}
		changes = append(changes, change{"link", at})
	}
	return changes
}

func (w *world) mutateNamespace(random *rand.Rand, at id) change {
	switch ns := w.namespaces[at]; {
	case random.IntN(3) == 0:
		ns.defaults = randomSettings(random, at.cluster)
		ns.defaults.hostnames = pick(random, "", "Qualified")
	case at.cluster == home:
		ns.mode = pick(random, "", "off", "merge", "merge", "follow", "follow", "follow", "reroute", "reroute", "reroute")
	case at == stranger.namespaceID(): // The stranger must never consent.
		ns.mode = pick(random, "", "", "", "off")
	default:
		ns.mode = pick(random, "", "merge", "merge", "merge", "off")
	}
	return change{"namespace", at}
}

// mutateMesh changes who writes the slices of east or west, in one namespace or in all.
func (w *world) mutateMesh(random *rand.Rand, at id) (changes []change) {
	link := linkID(pick(random, home, pick(random, othersThan(at.cluster)...)), at.cluster)
	if random.IntN(2) == 0 && (!w.needsTunnel() || !slices.Contains(tunnelLinks, link)) {
		return []change{w.togglePeer(link)}
	}
	w.uncovered[at] = !w.uncovered[at]
	for _, other := range othersThan(at.cluster) {
		changes = append(changes, change{"link", linkID(at.cluster, other)})
	}
	return changes
}

func (w *world) togglePeer(link id) change {
	w.links[link].peer = !w.links[link].peer
	return change{"link", link}
}

func (w *world) mutateEast(random *rand.Rand) []change {
	switch random.IntN(5) {
	case 0:
		w.eastIsDrained = random.IntN(2) == 0
		return []change{eastDrain}
	case 1:
		link := pick(random, eastLinks...)
		w.links[link].drain = !w.links[link].drain
		return []change{{"link", link}}
	default:
		link := w.links[linkID(home, east)]
		link.follow = random.IntN(5) > 0
		link.generation += pick(random, 0, 0, 0, 1)
		return w.setEastNetwork(pick(random, flat, flat, exposed, exposed, none))
	}
}

// setEastNetwork edits both ends of each link, since they describe the same network.
func (w *world) setEastNetwork(network string) (changes []change) {
	for _, link := range eastLinks {
		w.links[link].network = network
		changes = append(changes, change{"link", link})
	}
	return changes
}

// mutateBackend gives each name a kind, a hostname and an address of its own, for good.
func (w *world) mutateBackend(random *rand.Rand, cluster, namespace string) change {
	const slots = 4
	apps := slices.Concat(followedNames, sharedNames, mergedNames, []string{setName})
	app, slot := random.IntN(len(apps)), random.IntN(slots)
	b := backend{app: apps[app], tier: pick(random, "blue", "blue", "blue", "green"), ready: random.IntN(4) > 0}
	switch {
	case b.app == headless:
		b.hostname = [slots]string{disputedHostnames[0], disputedHostnames[1], "only-" + cluster, ""}[slot]
	case b.app == setName:
	case cluster == home:
		b.kind = [slots]podKind{ordinary, ordinary, proxy, machine}[slot]
	default:
		b.kind = [slots]podKind{ordinary, ordinary, delegate, delegate}[slot]
	}
	at, what, network := id{cluster, namespace, fmt.Sprintf("%s-%d", b.app, slot)}, "pod", "203.0.113."
	if b.kind == machine {
		what, network = "workload", "192.0.2."
	}
	b.address = fmt.Sprint(network, 1+slot+slots*(app+len(apps)*slices.Index(clusterNames, cluster)))
	if w.backends[at] = b; random.IntN(3) == 0 {
		delete(w.backends, at)
	}
	return change{what, at}
}
