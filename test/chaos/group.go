package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// This is the part of the model that says how Services of one name exchange endpoints.

// consent is the way in which a Service takes part.
type consent int

const (
	withheld consent = iota
	merged
	followed
	copied
)

// member is one cluster's Service of a name. Its settings include its namespace's defaults.
type member struct {
	id
	service
	consent consent
	// handedOver is true for a copy whose link has peer: true.
	handedOver bool
	// writer is the cluster whose Pilotfish writes its slices and exposures, if any does.
	writer string
	// all are its own backends, and ready those of them that are.
	all, ready []backend
}

// groupOf returns the Services of one name, copies included, in the order of their clusters' names.
func (w *world) groupOf(atHome id, services map[id]service, isRerouted bool) (group []member) {
	var source member
	for _, cluster := range clusterNames { // Home is first.
		at := atHome.in(cluster)
		var m member
		switch svc, exists := services[at]; {
		case exists:
			m = w.memberOf(at, svc, isRerouted)
		case source.consent == followed && source.admits(cluster) && w.links[linkID(home, cluster)].follow && at != stranger:
			m = w.copyOf(source, cluster)
		default:
			continue
		}
		kinds := []podKind{ordinary, machine}
		if m.rerouted && cluster != home {
			kinds = []podKind{delegate}
		}
		m.all = w.matching(at, m.service, kinds...)
		m.ready, m.writer = readyOf(m.all), w.writerOf(m)
		if group = append(group, m); cluster == home {
			source = m
		}
	}
	slices.SortFunc(group, func(a, b member) int { return cmp.Compare(a.cluster, b.cluster) })
	return group
}

func (w *world) memberOf(at id, svc service, isRerouted bool) member {
	m, ns := member{id: at, service: svc}, w.namespaces[at.namespaceID()]
	m.settings = svc.over(ns.defaults)
	switch mode := cmp.Or(svc.mode, ns.mode); {
	case ns.mode == "off":
	case mode == "merge":
		m.consent = merged
	case mode == "follow", mode == "reroute":
		m.consent, m.rerouted = followed, mode == "reroute" && w.needsRerouting(at, isRerouted)
	}
	return m
}

// copyOf gives a copy its source's settings. It is always shared with home, and only its own cluster can drain it.
func (w *world) copyOf(source member, cluster string) member {
	m := member{id: source.in(cluster), service: source.service, consent: copied, handedOver: w.links[linkID(home, cluster)].peer}
	m.mirrored, m.drain = false, w.namespaces[m.namespaceID()].defaults.drain
	if m.clusters != "" {
		m.clusters += "," + home
	}
	return m
}

// writerOf returns a Service's own cluster if that claims it, and otherwise the one with the lowest ID that may write there.
func (w *world) writerOf(m member) (writer string) {
	switch {
	case m.consent == withheld:
		return ""
	case (m.consent == merged || m.handedOver) && w.covers(m.cluster, m.namespace):
		return m.cluster
	case m.consent != merged:
		return home
	}
	for _, other := range othersThan(m.cluster) {
		mayWrite := w.covers(other, m.namespace) && w.links[linkID(other, m.cluster)].follow
		if mayWrite && (writer == "" || w.clusterIDs[other] < w.clusterIDs[writer]) {
			writer = other
		}
	}
	return writer
}

func (w *world) expectMember(p picture, m member, group []member) {
	key, selector := m.String(), selectorOf(m.name, m.service)
	ready, names := addressesOf(m.ready), m.namesOf(m.cluster, m.ready)
	how := w.weighingOf(m, group)
	if how == byGateway {
		selector[weightedKey], ready = "true", w.readyGateways(m.cluster)
	}
	var held []string
	sources := w.sourcesOf(m, group)
	for _, source := range sources {
		path := w.path(m.writer, m.cluster, source.id)
		addresses := w.addressesBy(path, m.cluster, source)
		names = append(names, m.namesOf(source.cluster, source.podsBy(path))...)
		if how.holds(m, source, sources) {
			held = append(held, addresses...)
		} else {
			ready = append(ready, addresses...)
		}
	}
	p.lines[key] = line(selector.String(), m.port, m.consent == followed, ready)
	p.addList(key+" held", held)
	p.addList(key+" names", names)
	if m.writer == "" {
		return
	}

	p.writers[slicesOf{key, "imported"}] = m.writer
	if m.isQualified() {
		p.writers[slicesOf{key, "alias"}] = m.writer
	}
	// No other cluster would write what home follows, so that needs a claim only to say whom its selector admits.
	if m.consent == merged || m.writer != home || m.consent == followed && m.clusterSelector != "" {
		p.lines[key+" claim"], p.writers[slicesOf{key, "claim"}] = "it is claimed", m.writer
	}
	if w.isExposed(m, group) {
		key += " exposure"
		p.lines[key], p.writers[slicesOf{key, "exposure"}] = line(selectorOf(m.name, m.service).String(), m.port, false, addressesOf(m.ready)), m.writer
	}
}

// sourcesOf returns the members that a Service uses, each with only the backends that are ready there.
func (w *world) sourcesOf(to member, group []member) (used []member) {
	var drained []member
	pods := len(to.ready)
	minReady, _ := strconv.Atoi(cmp.Or(to.minReady, "1")) // The world has only valid settings.
	use := func(source member) {
		if to.traffic != "Local" && (to.traffic != "Failover" || pods < minReady) {
			used, pods = append(used, source), pods+len(source.ready)
		}
	}
	for _, from := range to.inFailoverOrder(group) {
		switch {
		case len(from.ready) == 0 || !w.gives(from, to, group):
		case w.isDrained(from, to.writer):
			drained = append(drained, from)
		default:
			use(from)
		}
	}
	isLastResort := pods == 0
	for _, from := range drained {
		if !isLastResort { // Only the named pods of a headless Service stay ready.
			from.ready = slices.DeleteFunc(slices.Clone(from.ready), func(b backend) bool { return b.hostname == "" })
		}
		if len(from.ready) > 0 {
			use(from)
		}
	}
	return used
}

// inFailoverOrder returns the members that the settings name first, and then the others.
func (s settings) inFailoverOrder(group []member) []member {
	order := slices.Concat(strings.Split(s.failoverOrder, ","), []string{east, home, west})
	return slices.SortedFunc(slices.Values(group), func(a, b member) int {
		return cmp.Compare(slices.Index(order, a.cluster), slices.Index(order, b.cluster))
	})
}

// gives reports whether both Services consent, and a request to one can reach the pods of the other.
func (w *world) gives(from, to member, group []member) bool {
	if !consents(from, to) || from.port != to.port {
		return false
	}
	path := w.path(to.writer, to.cluster, from.id)
	return path != none && (path != exposed || w.isExposed(from, group))
}

// consents reports whether the modes and settings of both Services let one give endpoints to the other.
func consents(from, to member) bool {
	if from.cluster == to.cluster || from.consent == withheld || to.writer == "" {
		return false
	}
	// Home puts a copy's settings on it only for a peer, so no other writer can know them otherwise.
	isLimitUnknown := from.consent == copied && !from.handedOver && to.writer != home
	return to.admits(from.cluster) && (from.admits(to.cluster) || isLimitUnknown)
}

// isExposed reports whether a Service asks for an exposure, and its writer knows of a cluster that might connect to one.
// A writer opens none in a cluster that it has a tunnel to.
func (w *world) isExposed(m member, group []member) bool {
	if m.expose == "" || m.writer == "" || w.networkTo(m.writer, m.cluster) == tunnel {
		return false
	}
	return slices.ContainsFunc(othersThan(m.cluster), func(other string) bool {
		isMerged := slices.ContainsFunc(group, func(there member) bool { return there.cluster == other && there.consent == merged })
		// A peer does not know which clusters home makes copies in.
		mayBeKin := other == home || m.writer != home || w.links[linkID(home, other)].follow
		isNeeded := w.networkTo(m.writer, m.cluster) == exposed || w.networkTo(m.writer, other) == exposed
		return m.admits(other) && isNeeded && (m.consent == merged || isMerged || mayBeKin && m.traffic != "Local")
	})
}

func (m member) isQualified() bool {
	return m.hostnames == "Qualified" && m.name == headless && m.writer != ""
}

// namesOf returns the names that a Service gives to one cluster's pods. Who holds a disputed name depends on timing.
func (m member) namesOf(cluster string, pods []backend) (names []string) {
	for _, pod := range pods {
		if pod.hostname != "" && !slices.Contains(disputedHostnames, pod.hostname) {
			names = append(names, pod.hostname+"="+pod.address)
		}
		if pod.hostname != "" && m.isQualified() {
			names = append(names, pod.hostname+"-"+cluster+"="+pod.address)
		}
	}
	return names
}
