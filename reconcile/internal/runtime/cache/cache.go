// Package cache is a controller's access to one cluster, home or linked: indexed reads, typed events,
// and writes. It is the core of the runtime. It fills its stores with runtime/feed, and sends each
// write through runtime/brake. The leader opens the cache of home, and the pool one for each link.
//
// Reads return the cache's own objects, so copy one before changing it. Two reads may return
// different pointers for one version of an object. Reads lag behind writes: a reconcile calls Behind first, and
// waits until the cache shows its own earlier writes.
//
// When a watch fails, the cache keeps the objects that it last saw. Lapses lists those watches, and
// nothing may be deleted because of what they show.
package cache

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/feed"
)

// maxPages bounds how many list requests one cluster is sent at once.
const maxPages = 16

// Key names an object, most often a Service. Controllers queue their work by key.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(object client.Object) Key { return client.ObjectKeyFromObject(object) }

// KeysOf returns some objects' keys.
func KeysOf[T Object](objects []T) []Key {
	keys := make([]Key, len(objects))
	for i, object := range objects {
		keys[i] = KeyOf(object)
	}
	return keys
}

// ServiceOf returns the key of the Service that a slice serves.
func ServiceOf(slice *discoveryv1.EndpointSlice) Key {
	return Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

// Config says which cluster a Cluster caches, and how much of it.
type Config struct {
	// Installation identifies this Pilotfish, and so the objects that are ours. It is the same for every cluster.
	Installation owner.Installation
	// Name is the link's name, or the home cluster's.
	Name   string
	Server *Server
	// Namespaces are the only ones in the cache, until Rescope changes them. Empty means all.
	Namespaces []string
	// Narrow leaves out the slices that have api.LabelSelfImported. In a mesh those grow with the square of its size.
	Narrow bool
	// Budget bounds the cache. Nil sets no bound.
	Budget *Budget
}

// Cluster is the cache of one cluster, and the means to write there. Each reconnection makes a new one.
type Cluster struct {
	// Serial tells a connection from the earlier ones to the same cluster.
	Serial       uint64
	Name         string
	Installation owner.Installation

	Services   Kind[*corev1.Service]
	Slices     Kind[*discoveryv1.EndpointSlice]
	Namespaces Kind[*corev1.Namespace]
	Nodes      Kind[*corev1.Node]
	Exports    Kind[*mcsv1beta1.ServiceExport]

	config    Config
	isHome    bool
	kinds     []anyKind
	services  serviceIndexes
	slices    sliceIndexes
	scope     atomic.Pointer[scope] // This is nil if the cache holds all namespaces.
	feeds     feeds
	pages     chan struct{}
	health    health
	events    dispatcher
	journal   journal
	entrances entrances
	brakes    brake.Brakes
}

var serial atomic.Uint64

// New returns the cache of a linked cluster. It is empty until Run is called.
func New(config Config) *Cluster {
	c := newCluster(config)
	c.Services.store.packer = newPacker[corev1.Service](nil)
	c.Slices.store.packer = newPacker[discoveryv1.EndpointSlice](nil)
	return c
}

// newCluster returns a Cluster with the kinds that are read in every cluster.
func newCluster(config Config) *Cluster {
	c := &Cluster{Serial: serial.Add(1), Name: config.Name, Installation: config.Installation, config: config}
	c.pages = make(chan struct{}, maxPages)
	c.health = health{changed: make(chan struct{}, 1), untried: map[Watch]bool{}, lapses: map[Watch]feed.State{}}
	c.feeds = feeds{waiting: map[Watch]*feed.Feed{}, stops: map[Watch]func(){}}
	if named := sets.New(config.Namespaces...); len(named) > 0 {
		c.scope.Store(&scope{named: sets.List(named), watched: named})
	}
	c.Services.open(c, &corev1.Service{}, config.Namespaces...)
	if config.Narrow {
		c.Slices.selector = "!" + api.LabelSelfImported
	}
	c.Slices.open(c, &discoveryv1.EndpointSlice{}, config.Namespaces...)
	c.Exports.open(c, &mcsv1beta1.ServiceExport{}, config.Namespaces...)
	c.Namespaces.open(c, &corev1.Namespace{})
	c.Nodes.open(c, &corev1.Node{})
	c.addIndexes()
	return c
}

// Run keeps the cache current until ctx ends. The cache stays readable after that.
func (c *Cluster) Run(ctx context.Context) { c.feeds.run(ctx) }

// IsNarrow reports whether the cache lacks the slices that the cluster's own Pilotfish has imported. It cannot be
// used to take over a Service from that Pilotfish.
func (c *Cluster) IsNarrow() bool { return c.config.Narrow }

// IsHome reports whether this is the cluster that Pilotfish runs in.
func (c *Cluster) IsHome() bool { return c.isHome }

// HeldWrites counts the writes that the brakes are holding back, by cause.
func (c *Cluster) HeldWrites() (refused, contested, paced int) { return c.brakes.Held() }
