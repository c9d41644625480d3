package proxy

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/internal/gateway/wire"
)

// reason says why a connection or a datagram was not carried. The values are metric labels.
type reason string

const (
	acceptFailed reason = "accept_failed"
	badRequest   reason = "bad_request"
	dialFailed   reason = "dial_failed"
	noBackend    reason = "no_backend"
	noRoom       reason = "no_room"
	notShared    reason = "not_shared"
	overLimit    reason = "over_limit"
	unreachable  reason = "unreachable"
	untrusted    reason = "untrusted"
)

func reasonOf(status wire.Status) reason {
	switch status {
	case wire.Untrusted:
		return untrusted
	case wire.NotShared:
		return notShared
	case wire.OverLimit:
		return overLimit
	case wire.DialFailed:
		return dialFailed
	case wire.NoBackend:
		return noBackend
	default:
		return badRequest
	}
}

// Metrics are a proxy's. Only weighted has labels that name a Service. The other series grow only with the peers.
type Metrics struct {
	ended, bytes, refusals, drops, weighted *prometheus.CounterVec
	open, reachable, roundTrip              *prometheus.GaugeVec
}

// NewMetrics returns metrics that are registered with a registry.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "pilotfish_gateway_" + name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "pilotfish_gateway_" + name, Help: help}, labels)
	}
	return &Metrics{
		open:  gauge("open_connections", "TCP connections and UDP tunnels that are open.", "peer", "direction", "protocol"),
		ended: counter("connections_total", "TCP connections and UDP tunnels that were admitted, and have ended.", "peer", "direction", "protocol"),
		bytes: counter("bytes_total", "Bytes that were sent to a peer, or received from it. The peer is empty for direct connections.", "peer", "way", "protocol"),
		refusals: counter("refused_connections_total",
			"Connections that were not carried. The peer is empty for a direct one, and for a caller that did not prove who it is.", "peer", "direction", "reason"),
		drops: counter("dropped_datagrams_total", "UDP datagrams that were not carried.", "peer", "reason"),
		// The Prometheus Operator gives every series the labels namespace and service, and would rename ours.
		weighted: counter("weighted_connections_total", "A weighted Service's TCP connections and UDP flows that a cluster took, or failed to take. "+
			"The cluster is empty for those that none took.", "service_namespace", "service_name", "cluster", "result"),
		reachable: gauge("peer_reachable", "1 if this replica's probes get through to a peer, and 0 if not.", "peer"),
		roundTrip: gauge("peer_round_trip_seconds", "How long a peer took to answer the last probe.", "peer"),
	}
}

type meterKey struct {
	direction direction
	protocol  corev1.Protocol
}

// meter has the series that one kind of session updates, so that no write has to look them up.
type meter struct {
	open                  prometheus.Gauge
	ended, sent, received prometheus.Counter
}

func (m *Metrics) metersOf(peer string, ways ...direction) map[meterKey]*meter {
	meters := map[meterKey]*meter{}
	for _, way := range ways {
		for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
			meters[meterKey{way, protocol}] = &meter{
				open:     m.open.WithLabelValues(peer, string(way), string(protocol)),
				ended:    m.ended.WithLabelValues(peer, string(way), string(protocol)),
				sent:     m.bytes.WithLabelValues(peer, "sent", string(protocol)),
				received: m.bytes.WithLabelValues(peer, "received", string(protocol)),
			}
		}
	}
	return meters
}

// tally has the series of one weighted Service and one cluster. connected is nil for the empty cluster.
type tally struct{ connected, failed prometheus.Counter }

type tallyKey struct{ namespace, service, cluster string }

// tallies are those that one table has.
type tallies map[tallyKey]tally

const resultConnected, resultFailed = "connected", "failed"

// tallyOf returns a tally, and adds it to those in use. Its series start at zero, so that a rate shows their first counts.
func (m *Metrics) tallyOf(inUse tallies, service types.NamespacedName, cluster string) tally {
	key := tallyKey{service.Namespace, service.Name, cluster}
	t, known := inUse[key]
	if !known {
		if t.failed = m.weighted.WithLabelValues(key.namespace, key.service, cluster, resultFailed); cluster != "" {
			t.connected = m.weighted.WithLabelValues(key.namespace, key.service, cluster, resultConnected)
		}
		inUse[key] = t
	}
	return t
}

func (m *Metrics) forgetTallies(earlier, inUse tallies) {
	for key := range earlier {
		if _, kept := inUse[key]; !kept {
			m.weighted.DeleteLabelValues(key.namespace, key.service, key.cluster, resultConnected)
			m.weighted.DeleteLabelValues(key.namespace, key.service, key.cluster, resultFailed)
		}
	}
}

// refused counts a caller's connection. peer is empty if the caller is unknown.
func (m *Metrics) refused(peer string, why reason) {
	m.refusals.WithLabelValues(peer, string(inbound), string(why)).Inc()
}

// These four make no series for a peer that is gone, because nothing would remove it again.

func (m *Metrics) failed(to *peer, way direction, why reason) {
	if !isClosed(to.gone) {
		m.refusals.WithLabelValues(to.name, string(way), string(why)).Inc()
	}
}

func (m *Metrics) dropped(to *peer, why reason) {
	if !isClosed(to.gone) {
		m.drops.WithLabelValues(to.name, string(why)).Inc()
	}
}

func (m *Metrics) probed(to *peer, roundTrip time.Duration) {
	if !isClosed(to.gone) {
		m.roundTrip.WithLabelValues(to.name).Set(roundTrip.Seconds())
	}
}

func (m *Metrics) judged(to *peer, reachable bool) {
	var value float64
	if reachable {
		value = 1
	}
	if !isClosed(to.gone) {
		m.reachable.WithLabelValues(to.name).Set(value)
	}
}

func (m *Metrics) forget(peer string) {
	for _, vec := range []*prometheus.MetricVec{
		m.open.MetricVec, m.ended.MetricVec, m.bytes.MetricVec, m.refusals.MetricVec, m.drops.MetricVec, m.reachable.MetricVec, m.roundTrip.MetricVec,
	} {
		vec.DeletePartialMatch(prometheus.Labels{"peer": peer})
	}
}
