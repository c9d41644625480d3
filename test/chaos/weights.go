package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This is the part of the model that says what a Service's weights come to.

// weights are by cluster. They are nil if there are none.
type weights map[string]int

// weightsIn reads an annotation. The world has only valid ones.
func weightsIn(value string) (parsed weights) {
	for pair := range strings.SplitSeq(strings.NewReplacer(" ", "", "%", "").Replace(strings.ToLower(value)), ",") {
		if name, number, found := strings.Cut(pair, "="); found {
			if parsed == nil {
				parsed = weights{}
			}
			parsed[name], _ = strconv.Atoi(number)
		}
	}
	return parsed
}

func (w weights) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(w)) {
		pairs = append(pairs, fmt.Sprint(name, "=", w[name]))
	}
	return strings.Join(pairs, ", ")
}

// weighing is the way in which a Service's weights apply.
type weighing int

const (
	// unweighted is a Service that has no weights, or that no Pilotfish writes.
	unweighted weighing = iota
	// unsupported weights change nothing.
	unsupported
	// bySlices only holds the endpoints of the clusters of weight 0.
	bySlices
	// awaitingReplica is bySlices for a Service whose gateway has no ready replica. It keeps its companion and its
	// split, for when one comes.
	awaitingReplica
	// byGateway sends every connection to the gateway, and holds every imported endpoint.
	byGateway
)

func (w *world) weighingOf(m member, group []member) weighing {
	switch {
	case m.writer == "" || weightsIn(m.weights) == nil:
		return unweighted
	case m.name == headless || cmp.Or(m.traffic, "Spread") != "Spread":
		return unsupported
	case m.consent == copied || m.writer != m.cluster || !slices.Contains(gatewayClusters, m.cluster):
		return bySlices
	case m.rerouted && !w.reachesAll(m, group): // Its requests may cross by Cilium, which the gateway cannot use.
		return unsupported
	case len(w.readyGateways(m.cluster)) == 0:
		return awaitingReplica
	default:
		return byGateway
	}
}

// reachesAll reports whether a Service is shared with some cluster, and with none that its own has no network to.
func (w *world) reachesAll(m member, group []member) bool {
	sharers := slices.DeleteFunc(othersThan(m.cluster), func(other string) bool {
		i := slices.IndexFunc(group, func(there member) bool { return there.cluster == other && there.consent != withheld })
		if i < 0 || m.consent == followed && group[i].consent == copied {
			return m.consent != followed || !m.admits(other) || !w.links[linkID(home, other)].follow
		}
		return !m.admits(other) || !group[i].admits(m.cluster)
	})
	return len(sharers) > 0 && !slices.ContainsFunc(sharers, func(other string) bool { return w.networkTo(m.cluster, other) == none })
}

// readyGateways returns the addresses of a cluster's ready replicas.
func (w *world) readyGateways(cluster string) (addresses []string) {
	for at, state := range w.gateways {
		if at.cluster == cluster && state == replicaReady {
			addresses = append(addresses, gatewayAddress(at))
		}
	}
	return addresses
}

// holds reports whether a Service keeps the ready endpoints of one of its sources only for when nothing else is ready.
func (how weighing) holds(m, source member, sources []member) bool {
	hasWeight := func(source member) bool { return weightsIn(m.weights)[source.cluster] > 0 }
	isLastResort := len(m.ready) == 0 && !slices.ContainsFunc(sources, hasWeight)
	return how == byGateway || (how == bySlices || how == awaitingReplica) && !hasWeight(source) && !isLastResort
}

// expectWeights adds what a Service has because of its weights, but for its own selector and endpoints.
func (w *world) expectWeights(p picture, m member, group []member) {
	key, how := m.String(), w.weighingOf(m, group)
	if m.consent == merged && weightsIn(m.weights) != nil && !w.covers(m.cluster, m.namespace) {
		p.lines[key+" condition"] = "False NoLinks"
	}
	if how == unweighted {
		return
	}
	var legs []leg
	if how == byGateway || how == awaitingReplica {
		known := weightsIn(m.weights)
		delete(known, mistypedCluster)
		legs = w.legsOf(m, group)
		p.lines[key+" split"] = splitLine(m.cluster, known, []int32{m.port}, legs)
		p.lines[key+" companion"] = line(selectorOf(m.name, m.service).String(), m.port, false, addressesOf(m.ready))
		p.writers[slicesOf{key + " companion", "companion"}] = m.cluster
	}
	if how == byGateway {
		p.lines[key+" asks"], p.writers[slicesOf{key, "gateway"}] = "true", m.cluster
	}
	// Pilotfish writes no condition in another cluster, and leaves a copy's conflicts for its source to report.
	if m.writer == m.cluster && (m.consent != copied || how != unsupported) {
		p.lines[key+" condition"] = conditionOf(m, how, legs)
	}
}

// legsOf returns the ways from the gateway to each other cluster that has a ready backend for a Service.
func (w *world) legsOf(to member, group []member) (legs []leg) {
	for _, from := range group {
		if len(from.ready) == 0 || !w.gives(from, to, group) {
			continue
		}
		l := leg{Cluster: from.cluster, Port: to.port}
		if w.isDrained(from, to.writer) {
			l.Standing = drainedStanding
		}
		switch w.path(to.writer, to.cluster, from.id) {
		case tunnel:
			l.Peer, l.PeerPort = w.clusterIDs[from.cluster], from.port
		case exposed:
			l.Addresses = []string{fmt.Sprint("exposure in ", from.cluster, ":", from.port)}
		default:
			for _, b := range from.ready {
				l.Addresses = append(l.Addresses, fmt.Sprint(b.address, ":", targetPort))
			}
		}
		legs = append(legs, l)
	}
	return legs
}

func splitLine(cluster string, w weights, ports []int32, legs []leg) string {
	parts := []string{fmt.Sprintf("in %s, weights {%s}, listeners for %v", cluster, w, ports)}
	for _, l := range legs {
		way := fmt.Sprint("at ", slices.Sorted(slices.Values(l.Addresses)))
		if l.Peer != "" {
			way += fmt.Sprint(" through the tunnel to ", l.Peer, ":", l.PeerPort)
		}
		parts = append(parts, fmt.Sprintf("port %d to %s of standing %d %s", l.Port, l.Cluster, l.Standing, way))
	}
	return strings.Join(parts, ", ")
}

func conditionOf(m member, how weighing, legs []leg) string {
	asked := weightsIn(m.weights)
	_, isMistyped := asked[mistypedCluster]
	switch {
	case how == unsupported:
		return "False WeightsUnsupported"
	case isMistyped:
		return "False UnknownCluster"
	case how != byGateway:
		return "False GatewayMissing"
	default:
		return inEffectLine(asked.String(), passersOf(m, legs))
	}
}

func inEffectLine(weights string, passers []string) string {
	return fmt.Sprintf("True Weighted {%s}, passed on by %v", weights, slices.Sorted(slices.Values(passers)))
}

// passersOf returns the clusters that have a weight and get no connection. A drained one gets some only if no live one
// has a backend, and a Service's own cluster is never drained for its own clients.
func passersOf(m member, legs []leg) (passers []string) {
	var live, drained []string
	if len(m.ready) > 0 {
		live = append(live, m.cluster)
	}
	for _, l := range legs {
		if l.Standing == drainedStanding {
			drained = append(drained, l.Cluster)
		} else {
			live = append(live, l.Cluster)
		}
	}
	if len(live) == 0 {
		live = drained
	}
	if len(live) == 0 { // There is nobody to pass a share to.
		return nil
	}
	for cluster, weight := range weightsIn(m.weights) {
		if weight > 0 && !slices.Contains(live, cluster) {
			passers = append(passers, cluster)
		}
	}
	return passers
}
