// Package metrics exports the state of the links, caches and Services to Prometheus. It sits above runtime,
// which it reads at each scrape; package reconcile runs it, and apply records the propagation time.
// No label names a Service or a namespace, so the number of series does not grow with them.
package metrics

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"pilotfish.dev/pilotfish/internal/plan/health"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
)

// Propagation measures how long an endpoint change takes to be stored in another cluster. It uses only
// this process's clock, because the clusters' clocks can differ by more than the time being measured.
var Propagation = prometheus.NewHistogram(prometheus.HistogramOpts{
	Name:    "pilotfish_endpoint_propagation_seconds",
	Help:    "Time from seeing a change until one cluster has stored the EndpointSlices that it calls for.",
	Buckets: prometheus.ExponentialBuckets(0.002, 2, 15),
})

func init() { metrics.Registry.MustRegister(Propagation) }

var (
	linkReady = prometheus.NewDesc("pilotfish_link_ready",
		"1 if a link is Ready, and 0 if not.", []string{"cluster"}, nil)
	linkConnected = prometheus.NewDesc("pilotfish_link_connected",
		"1 if a link has a connection. It can have one while it is not Ready, made before a bad edit.", []string{"cluster"}, nil)
	linkLastContact = prometheus.NewDesc("pilotfish_link_last_contact_timestamp_seconds",
		"When the grace period of a link with no connection began, in Unix time.", []string{"cluster"}, nil)
	linkExpiration = prometheus.NewDesc("pilotfish_link_credentials_expiration_timestamp_seconds",
		"When a link's token or client certificate expires, in Unix time. Absent if it does not say.", []string{"cluster"}, nil)
	linkSize = prometheus.NewDesc("pilotfish_link_size_bytes",
		"The memory that a linked cluster's objects count for, against --max-link-size.", []string{"cluster"}, nil)
	unreadable = prometheus.NewDesc("pilotfish_unreadable_objects",
		"Objects with a field that cannot be decoded.", []string{"cluster", "resource"}, nil)
	held = prometheus.NewDesc("pilotfish_held_writes",
		"Writes that are held back, because they are refused, another writer contests them, or their objects are large.",
		[]string{"cluster", "cause"}, nil)
	imported = prometheus.NewDesc("pilotfish_imported_endpoints",
		"Endpoints that a cluster has imported from a source cluster.", []string{"cluster", "source_cluster", "ready"}, nil)
	drainedEndpoints = prometheus.NewDesc("pilotfish_drained_endpoints",
		"Imported endpoints whose source is drained. The ready ones are a Service's last resort, or named pods.",
		[]string{"cluster", "source_cluster", "ready"}, nil)
	clusterDrained = prometheus.NewDesc("pilotfish_cluster_drained",
		"1 if a whole cluster is drained, and 0 if not. Absent while that is not known.", []string{"cluster"}, nil)
	claimed = prometheus.NewDesc("pilotfish_claimed_services",
		"Services in a cluster whose claim this installation holds.", []string{"cluster"}, nil)
	formerlyOwned = prometheus.NewDesc("pilotfish_former_id_objects",
		"Objects that still bear an ID from --former-cluster-ids.", []string{"cluster", "resource"}, nil)
	linkConditionFalse = prometheus.NewDesc("pilotfish_link_condition_false",
		"1, with the reason, if one of a link's conditions other than Ready and Renewing is false, and 0 if it is true or absent.",
		[]string{"cluster", "condition", "reason"}, nil)
	conditions = prometheus.NewDesc("pilotfish_conditions",
		"Services and custom resources at home, by the conditions that Pilotfish has given them.",
		[]string{"kind", "condition", "status", "reason"}, nil)
	services = prometheus.NewDesc("pilotfish_services",
		"Services whose endpoints this installation writes, by whether the clients in their cluster can reach them.",
		[]string{"cluster", "healthy", "reason"}, nil)
)

// State is a collector that reads the links and caches at each scrape, so that no series outlives its link.
type State struct {
	Home *cache.Home
	Pool *pool.Pool

	census census
}

// Run registers the collector until ctx ends. Only the leader runs it, since other replicas connect to no link.
func (s *State) Run(ctx context.Context) {
	if err := metrics.Registry.Register(s); err != nil {
		log.FromContext(ctx).Error(err, "Cannot register the links' metrics")
		return
	}
	<-ctx.Done()
	metrics.Registry.Unregister(s)
}

// Describe implements prometheus.Collector.
func (s *State) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		linkReady, linkConnected, linkLastContact, linkExpiration, linkSize, linkConditionFalse,
		imported, drainedEndpoints, clusterDrained, claimed, formerlyOwned, unreadable, held, conditions, services,
	} {
		out <- desc
	}
}

// gaugeFunc adds one series to a scrape.
type gaugeFunc func(description *prometheus.Desc, value float64, labels ...string)

// Collect implements prometheus.Collector.
func (s *State) Collect(out chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	links := s.Pool.Links()
	for _, l := range links {
		if !l.Pending {
			s.collectLink(gauge, l)
		}
	}
	s.collectClusters(gauge, links)
	s.collectServices(gauge, links)
}

func (s *State) collectLink(gauge gaugeFunc, l *pool.Link) {
	gauge(linkReady, oneIf(l.Problem().None()), l.Name)
	gauge(linkConnected, oneIf(l.Remote != nil), l.Name)
	var stored []metav1.Condition
	if link := s.Home.Links.Named(l.Name); link != nil {
		stored = link.Status.Conditions
	}
	for _, name := range linkConditions {
		if found := meta.FindStatusCondition(stored, name); found != nil && found.Status == metav1.ConditionFalse {
			gauge(linkConditionFalse, 1, l.Name, name, reasonLabel(*found))
		} else {
			gauge(linkConditionFalse, 0, l.Name, name, "")
		}
	}
	if !l.CredentialsExpire.IsZero() {
		gauge(linkExpiration, float64(l.CredentialsExpire.Unix()), l.Name)
	}
	if l.Remote == nil {
		gauge(linkLastContact, float64(l.LastContact.Unix()), l.Name)
	} else {
		gauge(linkSize, float64(l.Remote.Size()), l.Name)
	}
}

func (s *State) collectServices(gauge gaugeFunc, links pool.Links) {
	for state, count := range countConditions(s.Home) {
		gauge(conditions, float64(count), state.kind, state.condition, state.status, state.reason)
	}
	var linked []*cache.Cluster
	for _, l := range links {
		if l.Remote != nil {
			linked = append(linked, l.Remote)
		}
	}
	counts := s.census.take(func() serviceCounts { return countServices(s.Pool.View(links), s.Home.Cluster, linked, time.Now()) })
	for state, count := range counts {
		if state.cluster == s.Home.Installation.Name || links.Named(state.cluster) != nil { // The census may be older than an unlinking.
			gauge(services, float64(count), state.cluster, strconv.FormatBool(!health.IsFault(state.reason)), string(state.reason))
		}
	}
}

// collectClusters reports what the caches of home and of each connected link hold.
func (s *State) collectClusters(gauge gaugeFunc, links pool.Links) {
	counts := routes{}
	clusters := map[string]*cache.Cluster{s.Home.Installation.Name: s.Home.Cluster}
	counts.add(s.Home.Installation.Name, s.Home.Cluster)
	for _, l := range links {
		if !l.Pending && l.Remote != nil {
			counts.add(l.Name, l.Remote)
			clusters[l.Name] = cmp.Or(clusters[l.Name], l.Remote) // If a link has home's name, home keeps the series.
		}
	}
	for name, c := range clusters {
		refused, contested, paced := c.HeldWrites()
		gauge(held, float64(refused), name, "refused")
		gauge(held, float64(contested), name, "contested")
		gauge(held, float64(paced), name, "paced")
		for resource, count := range c.Unreadable() {
			gauge(unreadable, float64(count), name, resource)
		}
		gauge(claimed, float64(countClaims(c)), name)
		services, endpointSlices := c.CountInherited()
		gauge(formerlyOwned, float64(services), name, "services")
		gauge(formerlyOwned, float64(endpointSlices), name, "endpointslices")
	}
	for name, drained := range drains(s.Pool.View(links)) {
		gauge(clusterDrained, oneIf(drained), name)
	}
	for r, count := range counts {
		if r.from != s.Home.Installation.Name && links.Named(r.from) == nil {
			continue // A tenant can forge a slice's source label, and must not create series that way.
		}
		gauge(imported, count.all.ready, r.to, r.from, "true")
		gauge(imported, count.all.unready, r.to, r.from, "false")
		gauge(drainedEndpoints, count.drained.ready, r.to, r.from, "true")
		gauge(drainedEndpoints, count.drained.unready, r.to, r.from, "false")
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
