package main

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// The world is what users have asked for. Keys and values are spelled out here and in
// the model, so that neither shares anything with the controller.

const (
	home, east, west = "home", "east", "west"

	delegatePrefix = "multicluster.admiralty.io/"
	// canary is a namespace that no random operation touches.
	canary = "canary"
	// hostile is a namespace of which the model says nothing. It is empty between faults.
	hostile = "hostile"
	// headless is the name of the only headless Services.
	headless = "db"
	// anchoredFollowed and anchoredMerged are the names of the anchored Services. Each has a pod that is always ready,
	// and is never deleted or given another selector or port, so it must never lack an endpoint whatever its weights.
	anchoredFollowed, anchoredMerged = "v", "w"
	// setName is the name of the only ServiceSets.
	setName = "s"

	// The networks of links.
	flat, exposed, tunnel, none = "Flat", "Exposed", "Tunnel", "None"
	// nameLabel is on every link, for cluster selectors. podLabel is on every pod, for ServiceSets.
	nameLabel, podLabel = "chaos.test/name", "chaos.test/pod"

	targetPort = 8080
)

var (
	clusterNames = []string{home, east, west}
	namespaces   = []string{"one", "two", "three"}
	modelled     = append([]string{canary}, namespaces...)
	// Services of the first names are written at home. The others are written in any cluster, to be
	// mirrored and imported, or to be merged.
	followedNames, sharedNames, mergedNames = []string{"a", "b", "c"}, []string{"x", "y"}, []string{"m", headless}
	// stranger has the name of a followed Service.
	stranger = id{east, "one", "c"}
	// Drills are run on followedCanary, and on mergedCanary, which west has too.
	followedCanary, mergedCanary = id{home, canary, "a"}, id{home, canary, "m"}
	// drillNames are those of merged Services in the canary namespace, which have a pod only during a drill through the tunnel.
	drillNames = []string{doomedName, ailingName, newcomerName}
	// canaryPods are ready from first to last. Each is named after its Service.
	canaryPods = map[id]string{
		followedCanary: "198.51.100.1", followedCanary.in(west): "198.51.100.2", {west, canary, "x"}: "198.51.100.3",
		mergedCanary: "198.51.100.4", mergedCanary.in(west): "198.51.100.5",
	}
	// anchorPods are the addresses of the anchored Services' pods, each named after its Service.
	anchorPods = map[id]string{
		{home, "one", anchoredFollowed}: "203.0.113.200",
		{home, "two", anchoredMerged}:   "203.0.113.201", {west, "two", anchoredMerged}: "203.0.113.202",
		{home, "three", anchoredMerged}: "203.0.113.201", {west, "three", anchoredMerged}: "203.0.113.202",
	}
	// gatewayClusters have a gateway. East has none.
	gatewayClusters = []string{home, west}
	// disputedHostnames are given to pods in every cluster.
	disputedHostnames = []string{"db-0", "db-1"}
)

// id places an object. A namespace or a link has only a cluster and a name.
type id struct{ cluster, namespace, name string }

func (i id) String() string { return i.cluster + "/" + i.namespace + "/" + i.name }

func (i id) compare(other id) int { return cmp.Compare(i.String(), other.String()) }

func (i id) in(cluster string) id { return id{cluster, i.namespace, i.name} }

func (i id) namespaceID() id { return id{i.cluster, "", i.namespace} }

func linkID(from, to string) id { return id{from, "", to} }

func othersThan(cluster string) []string {
	return slices.DeleteFunc(slices.Clone(clusterNames), func(name string) bool { return name == cluster })
}

// settings are the annotations that both a Service and a namespace can have. An empty one is not set.
type settings struct{ clusters, clusterSelector, traffic, failoverOrder, minReady, expose, hostnames, drain, weights string }

// byKey returns each setting under its annotation's key.
func (s *settings) byKey() map[string]*string {
	return map[string]*string{
		"pilotfish.dev/clusters": &s.clusters, "pilotfish.dev/traffic": &s.traffic, "pilotfish.dev/min-ready": &s.minReady,
		"pilotfish.dev/expose": &s.expose, "pilotfish.dev/hostnames": &s.hostnames, "pilotfish.dev/drain": &s.drain,
		"pilotfish.dev/weights": &s.weights, "pilotfish.dev/cluster-selector": &s.clusterSelector, "pilotfish.dev/failover-order": &s.failoverOrder,
	}
}

// over fills in the settings that are not set, key by key.
func (s settings) over(defaults settings) settings {
	fallbacks := defaults.byKey()
	for key, value := range s.byKey() {
		*value = cmp.Or(*value, *fallbacks[key])
	}
	return s
}

func (s settings) admits(cluster string) bool {
	return s.clusterSelector != allBut(cluster) && (s.clusters == "" || slices.Contains(strings.Split(s.clusters, ","), cluster))
}

// allBut returns the only kind of cluster selector that the world has.
func allBut(cluster string) string { return nameLabel + "!=" + cluster }

type namespace struct {
	mode     string
	defaults settings
}

type service struct {
	settings
	mode, tier string
	port       int32
	mirrored   bool
	// rerouted is true if the selector picks delegate pods. No user writes such a selector.
	rerouted bool
}

// serviceSet is a ServiceSet that has a client Service, and perhaps other parts. Its Services are not shared.
type serviceSet struct {
	tier              string
	headless, members bool
}

type podKind int

const (
	ordinary podKind = iota
	proxy
	delegate
	machine
)

// backend is a pod or an ExternalWorkload.
type backend struct {
	kind              podKind
	app, tier         string
	address, hostname string
	ready             bool
}

// replicaState is that of one of a gateway's two replicas.
type replicaState int

const (
	replicaGone replicaState = iota
	replicaUnready
	replicaReady
)

func gatewayID(cluster string, slot int) id { return id{cluster, "", fmt.Sprint(slot)} }

func gatewayAddress(at id) string {
	return fmt.Sprintf("192.0.2.2%d%s", slices.Index(clusterNames, at.cluster), at.name)
}

type linkSpec struct {
	network             string
	follow, peer, drain bool
	// generation grows when the link is deleted and made again.
	generation int
}

// world has a Pilotfish in each cluster, and a link from each to the other two. Only the links to and from east
// are closed or drained, so that home and west are always healthy sources and receivers for each other. Their
// network is Flat or Tunnel.
type world struct {
	// clusterIDs are the UIDs of the clusters' kube-system namespaces.
	clusterIDs map[string]string
	namespaces map[id]*namespace
	services   map[id]service
	sets       map[id]serviceSet
	backends   map[id]backend
	exports    map[id]bool
	links      map[id]*linkSpec
	gateways   map[id]replicaState
	// uncovered are the namespaces that east or west leaves out of both its links. That makes it a spoke there,
	// whose slices another cluster must write. Home's links cover every namespace.
	uncovered     map[id]bool
	eastIsDrained bool
	// eastIsPinned keeps random operations from closing or draining east, while a check relies on it.
	eastIsPinned bool
	// gatewaysArePinned does the same for the gateways' replicas.
	gatewaysArePinned bool
	// networkIsPinned does the same for the network between home and west.
	networkIsPinned bool
	// isSwitching is true from a change of that network until the rig has seen both ends follow it.
	isSwitching bool
	// allowance is the budget of writes that the operations and switches of this round have earned.
	allowance int
}

func newWorld() *world {
	w := &world{
		clusterIDs: map[string]string{}, namespaces: map[id]*namespace{}, services: map[id]service{}, backends: map[id]backend{},
		exports: map[id]bool{}, links: map[id]*linkSpec{}, uncovered: map[id]bool{}, gateways: map[id]replicaState{},
		sets: map[id]serviceSet{},
	}
	for _, cluster := range clusterNames {
		for _, name := range append([]string{hostile}, modelled...) {
			w.namespaces[id{cluster, "", name}] = &namespace{}
		}
		for _, other := range othersThan(cluster) {
			w.links[linkID(cluster, other)] = &linkSpec{network: flat, follow: true, peer: true}
		}
	}
	for name, mode := range map[string]string{"one": "follow", "two": "reroute", "three": "reroute", canary: "follow"} {
		w.namespaces[id{home, "", name}].mode = mode
	}

	steady, merged := service{tier: "blue", port: 80, mirrored: true}, service{mode: "merge", tier: "blue", port: 80}
	w.services[followedCanary], w.services[id{west, canary, "x"}], w.exports[id{west, canary, "x"}] = steady, steady, true
	w.services[mergedCanary], w.services[mergedCanary.in(west)] = merged, merged
	for at := range anchorPods {
		if w.services[at] = merged; at.name == anchoredFollowed {
			w.services[at] = service{tier: "blue", port: 80}
		}
	}
	for _, pods := range []map[id]string{canaryPods, anchorPods} {
		for at, address := range pods {
			w.backends[at] = backend{app: at.name, tier: "blue", address: address, ready: true}
		}
	}
	for _, cluster := range gatewayClusters {
		w.gateways[gatewayID(cluster, 0)] = replicaReady
		for _, name := range drillNames {
			w.services[id{cluster, canary, name}] = merged
		}
	}
	return w
}

// eastLinks are the links to and from east.
var eastLinks = []id{linkID(home, east), linkID(west, east), linkID(east, home), linkID(east, west)}

// tunnelLinks are the links between home and west.
var tunnelLinks = []id{linkID(home, west), linkID(west, home)}

// farEnd returns the other cluster that has a gateway.
func farEnd(cluster string) string { return map[string]string{home: west, west: home}[cluster] }

// hasTunnel reports whether the links between home and west ask for a tunnel.
func (w *world) hasTunnel() bool { return w.networkTo(home, west) == tunnel }

// needsTunnel reports whether traffic may be taking the tunnel. Both ends must then stay peers, and keep a ready replica.
func (w *world) needsTunnel() bool { return w.hasTunnel() || w.isSwitching }

// covers reports whether a cluster's links cover a namespace.
func (w *world) covers(cluster, namespace string) bool {
	return !w.uncovered[id{cluster, "", namespace}]
}

// change names a part of the world that the clusters have yet to be told of.
type change struct {
	kind string
	id   id
}

// everything returns the changes that tell empty clusters of the whole world.
func (w *world) everything() (changes []change) {
	add := func(kind string, places iter.Seq[id]) {
		for at := range places {
			changes = append(changes, change{kind, at})
		}
	}
	add("namespace", maps.Keys(w.namespaces))
	add("link", maps.Keys(w.links))
	add("service", maps.Keys(w.services))
	add("export", maps.Keys(w.exports))
	add("pod", maps.Keys(w.backends))
	add("gateway", maps.Keys(w.gateways))
	return changes
}

// eastDrain is the change of eastIsDrained.
var eastDrain = change{"cluster drain", id{east, "", "kube-system"}}
