package main

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// picture is the state of the clusters, as it is or as it must be. Generated names are replaced by what they stand
// for, and an exposure's address by its cluster.
type picture struct {
	// lines has a line of text for each Service, link, import, claim, split, grant and set of pod names or routes, under its place.
	lines map[string]string
	// writers names the cluster that writes a Service's slices of one role. A Service may lack slices that the
	// model allows, but must have none that it does not.
	writers map[slicesOf]string
}

// slicesOf is the slices of one role, of the Service that has a key in picture.lines.
type slicesOf struct{ service, role string }

func newPicture() picture { return picture{map[string]string{}, map[slicesOf]string{}} }

func line(selector string, port int32, held bool, ready []string) string {
	return fmt.Sprintf("selector {%s} port %d finalizer %v ready %v", selector, port, held, slices.Sorted(slices.Values(ready)))
}

// addList adds a line of items in no particular order, unless there are none.
func (p picture) addList(key string, items []string) {
	if len(items) > 0 {
		p.lines[key] = fmt.Sprint(slices.Sorted(slices.Values(items)))
	}
}

// selectorOf returns the selector that a Service has without weights.
func selectorOf(name string, svc service) labels.Set {
	prefix := map[bool]string{true: delegatePrefix}[svc.rerouted]
	return labels.Set{prefix + "app": name, prefix + "tier": svc.tier}
}

// history is the facts that depend on timing, and that the model therefore takes from the clusters.
type history struct {
	// rerouted says which form each selector has. One with no pod keeps its form.
	rerouted map[id]bool
	// released are the copies that became merged Services, as they were when Pilotfish saw their source turn to merge.
	released map[id]service
}

// expect says what the clusters must come to.
func (w *world) expect(past history) picture {
	p := newPicture()
	p.lines[stranger.String()] = line("app=stranger", 80, false, nil)
	w.expectLinks(p)
	w.expectSets(p)
	services := maps.Clone(w.services)
	maps.Copy(services, past.released)
	for _, namespace := range modelled {
		for _, name := range slices.Concat(followedNames, sharedNames, mergedNames, drillNames, []string{anchoredFollowed, anchoredMerged}) {
			at := id{home, namespace, name}
			group := w.groupOf(at, services, past.rerouted[at])
			for _, m := range group {
				w.expectMember(p, m, group)
				w.expectWeights(p, m, group)
				w.expectTunnel(p, m, group)
				w.expectMirror(p, m)
			}
			for _, cluster := range clusterNames {
				w.expectImport(p, at.in(cluster), group)
			}
		}
	}
	return p
}

// expectLinks has every link Ready. Only one with a tunnel has the other two conditions, and a peer in its gateway's table.
func (w *world) expectLinks(p picture) {
	for at, link := range w.links {
		p.lines[at.String()+" link"] = link.network + ", Ready True"
		if link.network == tunnel {
			p.lines[at.String()+" link"] += ", Encrypted True, Reachable True"
			p.lines[at.String()+" peer"] = "the gateway trusts it"
		}
	}
}

// expectSets adds each ServiceSet's Services. Only the client's leaves out the pods that are not ready.
func (w *world) expectSets(p picture) {
	for at, set := range w.sets {
		add := func(name string, more labels.Set, ready []string) {
			selector := labels.Merge(selectorOf(at.name, service{tier: set.tier}), more)
			p.lines[id{at.cluster, at.namespace, name}.String()] = line(selector.String(), 80, false, ready)
		}
		pods := w.matching(at, service{tier: set.tier}, ordinary)
		add(at.name, nil, addressesOf(readyOf(pods)))
		if set.headless {
			add(at.name+"-headless", nil, addressesOf(pods))
		}
		for place, pod := range w.backends {
			if set.members && place.namespaceID() == at.namespaceID() && slices.Contains(pods, pod) {
				add(place.name, labels.Set{podLabel: place.name}, []string{pod.address})
			}
		}
	}
}

func readyOf(backends []backend) []backend {
	return slices.DeleteFunc(slices.Clone(backends), func(b backend) bool { return !b.ready })
}

func (w *world) matching(at id, svc service, kinds ...podKind) (found []backend) {
	for place, b := range w.backends {
		if place.namespaceID() == at.namespaceID() && b.app == at.name && b.tier == svc.tier && slices.Contains(kinds, b.kind) {
			found = append(found, b)
		}
	}
	return found
}

func (w *world) needsRerouting(at id, now bool) bool {
	svc := w.services[at]
	return len(w.matching(at, svc, proxy)) > 0 || now && len(w.matching(at, svc, ordinary)) == 0
}

func addressesOf(backends []backend) (addresses []string) {
	for _, b := range backends {
		addresses = append(addresses, b.address)
	}
	return addresses
}

// networkTo returns the network of one cluster's link to another. A cluster is Flat to itself.
func (w *world) networkTo(writer, cluster string) string {
	if cluster == writer {
		return flat
	}
	return w.links[linkID(writer, cluster)].network
}

// path returns the network by which a receiving cluster gets to a source, in the slices that one cluster writes. It is
// the less direct of their two. A writer can lead only its own clients into a tunnel, and has no plain way round one.
func (w *world) path(writer, receiver string, source id) string {
	both := []string{w.networkTo(writer, receiver), w.networkTo(writer, source.cluster)}
	switch {
	case both[1] == tunnel && receiver == writer && w.covers(source.cluster, source.namespace):
		return tunnel
	case slices.Contains(both, tunnel), slices.Contains(both, none):
		return none
	case slices.Contains(both, exposed):
		return exposed
	default:
		return flat
	}
}

// addressesBy returns what a receiving cluster lists as ready for a source, on one kind of path.
func (w *world) addressesBy(path, receiver string, source member) []string {
	switch {
	case path == none || len(source.ready) == 0:
		return nil
	case path == exposed:
		return []string{"exposure in " + source.cluster}
	case path == tunnel && source.name != headless:
		return w.readyGateways(receiver)
	default:
		return addressesOf(source.podsBy(path))
	}
}

// unexposedPath is the path of a mirror or an import. The Services that those lead to have no exposure.
func (w *world) unexposedPath(receiver string, source id) string {
	if path := w.path(receiver, receiver, source); path != exposed {
		return path
	}
	return none
}

// isDrained reports whether a source is drained in the slices that one cluster writes.
func (w *world) isDrained(source member, writer string) bool {
	return source.drain == "true" || source.cluster == east && w.eastIsDrained ||
		source.cluster != writer && w.links[linkID(writer, source.cluster)].drain
}

// expectMirror ignores drains, because a mirror's one source is also its last resort. Only home's links mirror.
func (w *world) expectMirror(p picture, m member) {
	if m.cluster == home || !m.mirrored {
		return
	}
	key, path := id{home, m.namespace, m.name + "-" + m.cluster}.String(), w.unexposedPath(home, m.id)
	ready := w.addressesBy(path, home, m)
	p.addList(key+" tunnels", routesBy(path, m))
	p.lines[key], p.writers[slicesOf{key, "imported"}] = line("", m.port, false, ready), home
}

// expectImport leaves ports out: which export is the oldest depends on timing. Each
// shared Service therefore has a port that no other disputes, named for its number.
func (w *world) expectImport(p picture, at id, group []member) {
	var exporters, live, drained, routes []string
	for _, m := range group {
		if !w.exports[m.id] || m.cluster != at.cluster && !w.covers(at.cluster, at.namespace) {
			continue
		}
		exporters = append(exporters, m.cluster)
		path := w.unexposedPath(at.cluster, m.id)
		routes = append(routes, routesBy(path, m)...)
		if addresses := w.addressesBy(path, at.cluster, m); m.cluster != at.cluster && w.isDrained(m, at.cluster) {
			drained = append(drained, addresses...)
		} else {
			live = append(live, addresses...)
		}
	}
	if len(live) == 0 {
		live = drained
	}
	if len(exporters) > 0 {
		key := at.String() + " derived"
		p.lines[at.String()+" import"] = fmt.Sprint(exporters)
		p.addList(key+" tunnels", routes)
		p.lines[key], p.writers[slicesOf{key, "imported"}] = line("", 0, false, live), at.cluster
	}
}
