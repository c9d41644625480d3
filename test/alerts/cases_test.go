package alerts

import "fmt"

// history maps each series to its samples in the notation of Prometheus's own tests, one a minute from time zero. The controller's job label
// is left out. The alerts are read after five hours, because one of them looks back for four.
type history map[string]string

const historyMinutes = 300

func steady(value int) string { return growing(value, 0) }

func growing(from, perMinute int) string {
	return fmt.Sprintf("%d+%dx%d", from, perMinute, historyMinutes)
}

// lately is a value that changed some minutes before the end.
func lately(before, after, minutes int) string {
	return fmt.Sprintf("%d+0x%d %d+0x%d", before, historyMinutes-minutes-1, after, minutes)
}

const (
	hour = 3600

	seriesUp           = `up{instance="a"}`
	seriesLeader       = `leader_election_master_status{instance="a"}`
	seriesWorking      = `pilotfish_controller_working{instance="a"}`
	seriesCertificate  = `pilotfish_serving_certificate_expiration_timestamp_seconds{instance="a"}`
	seriesLinkReady    = `pilotfish_link_ready{cluster="east"}`
	seriesDrained      = `pilotfish_cluster_drained{cluster="east"}`
	seriesCredentials  = `pilotfish_link_credentials_expiration_timestamp_seconds{cluster="east"}`
	seriesUnreadable   = `pilotfish_unreadable_objects{cluster="east",resource="services"}`
	seriesErrors       = `controller_runtime_reconcile_errors_total{controller="follow"}`
	seriesQuickChanges = `pilotfish_endpoint_propagation_seconds_bucket{le="0.128"}`
	seriesQuickReviews = `controller_runtime_webhook_latency_seconds_bucket{le="0.1"}`

	gatewayJob               = `job="pilotfish-gateway-metrics"`
	seriesGatewayUp          = `up{` + gatewayJob + `,instance="g"}`
	seriesGatewayCertificate = `pilotfish_gateway_certificate_expiration_timestamp_seconds{` + gatewayJob + `,instance="g"}`
	seriesConnections        = `pilotfish_gateway_connections_total{` + gatewayJob + `,peer="east",direction="inbound",protocol="TCP"}`
)

func reachableSeries(instance, peer string) string {
	return fmt.Sprintf(`pilotfish_gateway_peer_reachable{%s,instance=%q,peer=%q}`, gatewayJob, instance, peer)
}

func refusedSeries(peer, reason string) string {
	return fmt.Sprintf(`pilotfish_gateway_refused_connections_total{%s,peer=%q,direction="inbound",reason=%q}`, gatewayJob, peer, reason)
}

func weightedSeries(cluster, result string) string {
	return fmt.Sprintf(`pilotfish_gateway_weighted_connections_total{%s,service_namespace="shop",service_name="web",cluster=%q,result=%q}`,
		gatewayJob, cluster, result)
}

func servicesSeries(healthy bool, reason string) string {
	return fmt.Sprintf(`pilotfish_services{cluster="home",healthy="%t",reason=%q}`, healthy, reason)
}

func falseSeries(kind, condition, reason string) string {
	return fmt.Sprintf(`pilotfish_conditions{kind=%q,condition=%q,status="False",reason=%q}`, kind, condition, reason)
}

func falseOnLinkSeries(condition, reason string) string {
	return fmt.Sprintf(`pilotfish_link_condition_false{cluster="west",condition=%q,reason=%q}`, condition, reason)
}

// goodHistory is that of an installation with nothing wrong. Each case replaces or adds some series.
var goodHistory = history{
	seriesUp: steady(1), seriesLeader: steady(1), seriesWorking: steady(1), seriesCertificate: steady(2000 * hour),
	seriesLinkReady: steady(1), seriesDrained: steady(0), seriesCredentials: steady(24 * hour), seriesUnreadable: steady(0),
	seriesErrors: steady(7), falseOnLinkSeries("Merged", ""): steady(0),
	servicesSeries(true, "Available"): steady(12), servicesSeries(false, "NoneReady"): steady(0),
	`pilotfish_conditions{kind="Service",condition="Followed",status="True",reason="Followed"}`: steady(12),

	seriesGatewayUp: steady(1), seriesGatewayCertificate: steady(2000 * hour), seriesConnections: growing(0, 100),
	reachableSeries("g", "east"): steady(1), refusedSeries("east", "over_limit"): steady(3),
	weightedSeries("home", "connected"): growing(0, 900), weightedSeries("east", "connected"): growing(0, 100), weightedSeries("", "failed"): steady(0),

	seriesQuickChanges: growing(0, 100),
	`pilotfish_endpoint_propagation_seconds_bucket{le="8.192"}`: growing(0, 100),
	`pilotfish_endpoint_propagation_seconds_bucket{le="+Inf"}`:  growing(0, 100),

	seriesQuickReviews: growing(0, 100),
	`controller_runtime_webhook_latency_seconds_bucket{le="1"}`:    growing(0, 100),
	`controller_runtime_webhook_latency_seconds_bucket{le="+Inf"}`: growing(0, 100),
}

var alertCases = []struct {
	name    string
	changes history
	// fires names the only alert that should, without its prefix Pilotfish.
	fires string
}{
	{"all is well", nil, ""},
	{"no replica is found", history{seriesUp: "_"}, "Down"},
	{"one replica is down", history{`up{instance="b"}`: lately(1, 0, 20)}, "ReplicaDown"},
	{"one replica restarts", history{`up{instance="b"}`: lately(1, 0, 3), `leader_election_master_status{instance="b"}`: steady(0)}, ""},
	{"nobody leads", history{seriesLeader: lately(1, 0, 6)}, "HasNoLeader"},
	{"a replica cannot read its cluster", history{seriesWorking: lately(1, 0, 6)}, "CannotWork"},
	{"the certificate is not renewed", history{seriesCertificate: steady(24 * hour)}, "CertificateExpiring"},

	{"pods, with none ready", history{servicesSeries(false, "NoneReady"): lately(0, 1, 6)}, "ServiceUnavailable"},
	{"a target port that no pod has", history{servicesSeries(false, "PortMissing"): steady(2)}, "ServiceUnavailable"},
	{"the only pod restarts", history{servicesSeries(false, "NoneReady"): lately(0, 1, 2)}, ""},
	{"no pod anywhere", history{
		servicesSeries(true, "NoPods"): steady(3), falseSeries("ServiceExport", "Ready", "Pending"): steady(1),
		falseOnLinkSeries("Mirrored", "AwaitingEndpoints"): steady(1),
	}, ""},
	{"a drained Service", history{servicesSeries(true, "Drained"): steady(3), seriesDrained: steady(1)}, ""},
	{"a name conflict", history{falseSeries("Service", "Followed", "NameConflict"): lately(0, 1, 16)}, "ConditionFalse"},
	{"a namespace that is about to be made", history{falseSeries("Service", "Followed", "NamespaceMissing"): lately(0, 1, 5)}, ""},
	{"an exposure that no link needs", history{falseSeries("Service", "Exposed", "NoExposedLink"): steady(1)}, ""},
	{"a mirror's name is taken", history{falseOnLinkSeries("Mirrored", "NameConflict"): steady(1)}, "LinkConditionFalse"},

	{"a cluster is lost", history{
		seriesLinkReady: lately(1, 0, 30), falseSeries("Service", "Followed", "LinkNotReady"): lately(0, 12, 30),
		falseSeries("Service", "EndpointsSynced", "ClusterLost"): lately(0, 12, 30), seriesDrained: "_",
	}, "LinkNotReady"},
	{"a drained cluster is lost, and its own clients' endpoints freeze", history{
		seriesLinkReady: lately(1, 0, 30), falseOnLinkSeries("Merged", "ClusterLost"): lately(0, 1, 30), seriesDrained: steady(1),
	}, "LinkNotReady"},
	{"a token is not renewed", history{seriesCredentials: steady(10 * hour)}, "LinkCredentialsExpiring"},
	{"a short token is renewed", history{seriesCredentials: growing(hour, 60)}, ""},

	{"an object does not decode", history{seriesUnreadable: steady(1)}, "UnreadableObjects"},
	{"writes keep failing", history{seriesErrors: growing(0, 1)}, "ReconcileFailing"},
	{"one write fails", history{seriesErrors: lately(7, 8, 3)}, ""},
	{"changes are slow", history{seriesQuickChanges: growing(0, 50)}, "PropagationSlow"},
	{"admission is slow", history{seriesQuickReviews: growing(0, 50)}, "WebhookSlow"},

	{"a path is cut", history{falseOnLinkSeries("Reachable", "PathFailed"): lately(0, 1, 2)}, "LinkUnreachable"},
	{"a path fails for a moment", history{falseOnLinkSeries("Reachable", "PathFailed"): lately(0, 1, 0)}, ""},
	{"a path stays cut", history{
		falseOnLinkSeries("Reachable", "PathFailed"): steady(1), falseOnLinkSeries("Mirrored", "PathFailed"): steady(1),
		falseSeries("Service", "EndpointsSynced", "PathFailed"): steady(12), reachableSeries("g", "west"): steady(0), reachableSeries("h", "west"): steady(0),
	}, "LinkUnreachable"},
	{"a cluster is lost with its path", history{
		falseOnLinkSeries("Reachable", "PathFailed"): steady(1), `pilotfish_link_ready{cluster="west"}`: steady(0),
	}, "LinkNotReady"},
	{"a link stays in plain text", history{falseOnLinkSeries("Encrypted", "PathFailed"): lately(0, 1, 16)}, "LinkConditionFalse"},
	{"a link is switching to its tunnel", history{falseOnLinkSeries("Encrypted", "AwaitingTunnel"): lately(0, 1, 5)}, ""},

	{"no gateway is found", history{seriesGatewayUp: "_"}, "GatewayDown"},
	{"the gateway is down", history{seriesGatewayUp: lately(1, 0, 3)}, "GatewayDown"},
	{"one gateway of two restarts", history{`up{` + gatewayJob + `,instance="h"}`: lately(1, 0, 3)}, ""},
	{"one gateway cannot reach a peer", history{reachableSeries("h", "east"): lately(1, 0, 11)}, "GatewayReplicaCutOff"},
	{"it has only just failed to", history{reachableSeries("h", "east"): lately(1, 0, 3)}, ""},
	{"a peer is at its limit", history{refusedSeries("east", "over_limit"): growing(0, 50)}, "GatewayAtLimit"},
	{"handshakes are at their limit", history{refusedSeries("", "over_limit"): growing(0, 1)}, "GatewayAtLimit"},
	{"one burst meets a limit", history{refusedSeries("east", "over_limit"): lately(3, 900, 11)}, ""},
	{"many dials fail", history{refusedSeries("east", "dial_failed"): growing(0, 10)}, "GatewayConnectionsFailing"},
	{"every connection fails", history{refusedSeries("east", "not_shared"): growing(0, 1), seriesConnections: steady(0)}, "GatewayConnectionsFailing"},
	{"a few dials fail", history{refusedSeries("east", "dial_failed"): growing(0, 2)}, ""},
	{"strangers try the gateway's port", history{refusedSeries("", "untrusted"): growing(0, 500)}, ""},
	{"a weighted cluster often fails", history{weightedSeries("east", "failed"): growing(0, 10)}, "GatewayWeightedConnectionsFailing"},
	{"no cluster takes some connections", history{weightedSeries("", "failed"): growing(0, 1)}, "GatewayWeightedConnectionsFailing"},
	{"a weighted cluster seldom fails", history{weightedSeries("east", "failed"): growing(0, 2)}, ""},
	{"a weighted cluster fails during a rollout", history{weightedSeries("east", "failed"): lately(0, 900, 11)}, ""},
	{"the gateway's certificate is not renewed", history{seriesGatewayCertificate: steady(24 * hour)}, "GatewayCertificateExpiring"},
	{"the gateway has no certificate", history{seriesGatewayCertificate: steady(0)}, "GatewayCertificateExpiring"},
}
