package integration

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/gateway"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/link"
	"pilotfish.dev/pilotfish/test/internal/metric"
)

// renderTemplate returns one of the chart's files, with these values.
func renderTemplate(t *testing.T, file, values string) []byte {
	t.Helper()
	return []byte(helm(t, home, "template", install.Name, shippedChart, "--namespace", install.Namespace, "--show-only=templates/"+file, "--set", values).Stdout)
}

type serviceMonitor struct {
	Spec struct {
		Selector  metav1.LabelSelector
		Endpoints []struct {
			Port, Scheme string
			TLSConfig    struct {
				ServerName string
				CA         struct{ Secret corev1.SecretKeySelector }
			}
		}
	}
}

// serviceMonitorTrust returns the TLS settings that Prometheus would take from the
// chart's ServiceMonitor, having checked that it leads to the metrics port.
func serviceMonitorTrust(t *testing.T) *tls.Config {
	t.Helper()
	var monitor serviceMonitor
	must(t, yaml.Unmarshal(renderTemplate(t, "service-monitor.yaml", "metrics.serviceMonitor.enabled=true"), &monitor))
	var selected corev1.ServiceList
	must(t, home.List(t.Context(), &selected, client.InNamespace(install.Namespace), client.MatchingLabels(monitor.Spec.Selector.MatchLabels)))
	endpoint := monitor.Spec.Endpoints[0]
	if len(selected.Items) != 1 || selected.Items[0].Spec.Ports[0].Name != endpoint.Port || endpoint.Scheme != "https" {
		t.Fatalf("the ServiceMonitor scrapes %+v of %v", endpoint, selected.Items)
	}
	ca := endpoint.TLSConfig.CA.Secret
	roots, err := cert.NewPoolFromBytes(get[corev1.Secret](t, home, install.Namespace, ca.Name).Data[ca.Key])
	must(t, err)
	return &tls.Config{RootCAs: roots, ServerName: endpoint.TLSConfig.ServerName}
}

func TestMetricsAreForReadersOnly(t *testing.T) {
	t.Parallel()
	trust := serviceMonitorTrust(t)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: newNamespace(t, settings.Off), Name: "prometheus"}}
	must(t, home.Create(t.Context(), account))
	token, err := home.Token(t.Context(), client.ObjectKeyFromObject(account))
	must(t, err)
	for sent, want := range map[string]string{
		"":         "401 Unauthorized: there is no bearer token",
		"mistyped": "401 Unauthorized: the API server does not accept",
		token:      "may not get /metrics; bind it to ClusterRole pilotfish-metrics-reader",
	} {
		if page, err := pilotfish.Scrape(t.Context(), sent, trust); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(page, "# TYPE") {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}

	roles := renderTemplate(t, "metrics-roles.yaml", "metrics.readers[0].name=prometheus,metrics.readers[0].namespace="+account.Namespace)
	_, err = home.KubectlWithInput(t.Context(), string(roles), "apply", "--server-side", "--filename=-")
	must(t, err)
	scrape := func(ctx context.Context) error {
		_, err := pilotfish.Scrape(ctx, token, trust)
		return err
	}
	eventually(t, "the reader to be allowed", scrape)

	// Only a cached review can allow this request.
	kubectl(t, home, "delete", "clusterrolebinding", "pilotfish-metrics-reader")
	must(t, scrape(t.Context()))
}

// alertQueries returns the expressions of the chart's alerts.
func alertQueries(t *testing.T) []string {
	t.Helper()
	var rule struct {
		Spec struct {
			Groups []struct{ Rules []struct{ Expr string } }
		}
	}
	must(t, yaml.Unmarshal(renderTemplate(t, "alerts.yaml", "metrics.alerts.enabled=true,gateway.enabled=true"), &rule))
	var queries []string
	for _, group := range rule.Spec.Groups {
		for _, alert := range group.Rules {
			queries = append(queries, alert.Expr)
		}
	}
	return queries
}

// dashboardQueries returns the expressions of the dashboard's panels.
func dashboardQueries(t *testing.T) []string {
	t.Helper()
	var holder corev1.ConfigMap
	must(t, yaml.UnmarshalStrict(renderTemplate(t, "dashboard.yaml", "metrics.dashboard.enabled=true"), &holder))
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(holder.Data["pilotfish.json"]), &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

var (
	// namedSeries matches a metric with the selector of one of our jobs, a rate around it, and its further matchers.
	namedSeries = regexp.MustCompile(`(rate\()?(\w+)\{job="pilotfish-(?:gateway-)?metrics"([^}]*)\}`)
	matcher     = regexp.MustCompile(`,(\w+)[=!]`)
	grouping    = regexp.MustCompile(`(?:by|on) \(([^)]*)\)`)
	// promQLWords are what else a query may hold, so that no metric goes unchecked.
	promQLWords = regexp.MustCompile(`\b(absent|group_left|histogram_quantile|max|min|sum|time|and|or|unless|offset \d+h)\b|\[(\d+m|\$__rate_interval)\]|[^A-Za-z_]`)
	// outlivesLink matches the metrics whose series an older controller keeps after a link is removed.
	outlivesLink = regexp.MustCompile(`^(controller_runtime|workqueue)_`)
)

func TestMonitoringNamesMetricsThatExist(t *testing.T) {
	// Some series appear only once there is something to count, or to expire.
	restoreLink(t, west)
	expiring, err := link.Expiring(t.Context(), west, time.Now().Add(time.Hour))
	must(t, err)
	must(t, link.SetKubeconfig(t.Context(), home, west.Name, expiring))
	svc := followedService(t, settings.Follow)
	awaitReady(t, home, svc, ipv4Of(backend(t, east, svc, "e"))...)

	alerts, panels := alertQueries(t), dashboardQueries(t)
	if len(alerts) == 0 || len(panels) == 0 {
		t.Fatalf("found %d alerts and %d panels", len(alerts), len(panels))
	}
	var wanted []string
	for _, query := range append(alerts, panels...) {
		if rest := promQLWords.ReplaceAllString(grouping.ReplaceAllString(namedSeries.ReplaceAllString(query, ""), ""), ""); rest != "" {
			t.Errorf("%s has %q, which is neither a known function nor a metric of our job", query, rest)
		}
		for _, match := range namedSeries.FindAllStringSubmatch(query, -1) {
			rated, metric := match[1] != "", match[2]
			if outlivesLink.MatchString(metric) && !rated {
				t.Errorf("%s reads %s without rate(), and so would show a removed link for ever", query, metric)
			}
			if metric != "up" && !strings.HasPrefix(metric, gatewayMetricPrefix) { // Prometheus makes the first itself.
				wanted = append(wanted, seriesPatterns(metric, match[3], query)...)
			}
		}
	}
	eventually(t, "the metrics that the chart names", func(ctx context.Context) error {
		page, err := pilotfish.Metrics(ctx)
		for _, pattern := range wanted {
			if err == nil && !regexp.MustCompile(pattern).MatchString(page) {
				return fmt.Errorf("no series matches %s", pattern)
			}
		}
		return err
	})
}

// seriesPatterns match a metric, and each label of it that the query matches or groups by.
func seriesPatterns(metric, matchers, query string) []string {
	patterns := []string{`(?m)^` + metric + `[{ ]`}
	for _, match := range append(grouping.FindAllStringSubmatch(query, -1), matcher.FindAllStringSubmatch(matchers, -1)...) {
		for label := range strings.SplitSeq(match[1], ", ") {
			if label != "job" {
				patterns = append(patterns, `(?m)^`+metric+`\{(.*,)?`+label+`=`)
			}
		}
	}
	return patterns
}

const gatewayMetricPrefix = "pilotfish_gateway_"

// declarations is a registry that lists each metric and its labels, much as a metrics page does. A real page would
// lack the counters of failures until each has occurred.
type declarations struct {
	prometheus.Registerer
	page string
}

var declaration = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*)\}\}`)

func (d *declarations) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		described := make(chan *prometheus.Desc)
		go func() {
			defer close(described)
			collector.Describe(described)
		}()
		for description := range described {
			d.page += declaration.ReplaceAllString(declaration.FindString(description.String()), "${1}{${2},}\n")
		}
	}
}

func TestMonitoringNamesTheGatewaysMetrics(t *testing.T) {
	t.Parallel()
	var declared declarations
	_, err := gateway.New(home.Config, &declared, gateway.Options{})
	must(t, err)
	page, named := strings.ReplaceAll(declared.page, ",", "=,"), 0
	for _, query := range append(alertQueries(t), dashboardQueries(t)...) {
		for _, match := range namedSeries.FindAllStringSubmatch(query, -1) {
			if !strings.HasPrefix(match[2], gatewayMetricPrefix) {
				continue
			}
			named++
			for _, pattern := range seriesPatterns(match[2], match[3], query) {
				if !regexp.MustCompile(pattern).MatchString(page) || !strings.Contains(match[0], `job="pilotfish-gateway-metrics"`) {
					t.Errorf("%s needs %s in the gateway's job, which has\n%s", query, pattern, page)
				}
			}
		}
	}
	if named == 0 {
		t.Error("no query names a metric of the gateway")
	}
}

func TestTheGatewaysServiceMonitorFitsItsServiceAndCertificate(t *testing.T) {
	t.Parallel()
	const values = "metrics.serviceMonitor.enabled=true,metrics.serviceMonitor.tlsConfig.serverName=webhook,gateway.enabled=true,clusterName=north"
	read := func(file, phrase string, into any) {
		t.Helper()
		documents := strings.Split(string(renderTemplate(t, file, values)), "\n---\n")
		i := slices.IndexFunc(documents, func(document string) bool { return strings.Contains(document, phrase) })
		if i < 0 {
			t.Fatalf("%s has no object with %q", file, phrase)
		}
		must(t, yaml.Unmarshal([]byte(documents[i]), into))
	}
	var (
		monitor     serviceMonitor
		svc         corev1.Service
		certificate struct {
			Spec struct {
				SecretName string
				DNSNames   []string
			}
		}
	)
	read("service-monitor.yaml", "name: pilotfish-gateway", &monitor)
	read("gateway/services.yaml", "component: metrics", &svc)
	read("gateway/certificates.yaml", "dnsNames:", &certificate)
	endpoint := monitor.Spec.Endpoints[0]
	if !labels.SelectorFromSet(monitor.Spec.Selector.MatchLabels).Matches(labels.Set(svc.Labels)) ||
		svc.Name != "pilotfish-gateway-metrics" || svc.Spec.Ports[0].Name != endpoint.Port {
		t.Errorf("%+v does not lead to the job of the alerts, through %v", monitor.Spec, svc)
	}
	if trust := endpoint.TLSConfig; !slices.Contains(certificate.Spec.DNSNames, trust.ServerName) || trust.CA.Secret.Name != certificate.Spec.SecretName {
		t.Errorf("the ServiceMonitor trusts %+v, and the certificate is %+v", trust, certificate.Spec)
	}
}

func TestMetricsOfMergingAndRecovery(t *testing.T) {
	const formerID = "0f0f0f0f-0f0f-4f0f-8f0f-0f0f0f0f0f0f"
	restoreController(t)
	restartController(t, "--former-cluster-ids="+formerID)
	conditionIsFalse := func(condition string, reason problem.Reason, value int) string {
		return fmt.Sprintf("pilotfish_link_condition_false{cluster=\"east\",condition=%q,reason=%q} %d\n", condition, reason, value)
	}
	awaitMetrics(t, conditionIsFalse(api.ConditionRecovered, "", 0), `pilotfish_claimed_services{cluster="east"}`)
	page, err := pilotfish.Metrics(t.Context())
	must(t, err)
	claims := func(more float64) string {
		return fmt.Sprintf("pilotfish_claimed_services{cluster=\"east\"} %v\n", metric.Sum(page, "pilotfish_claimed_services", `cluster="east"`)+more)
	}

	namespace := newNamespace(t, settings.Off, east)
	merged := createService(t, east, namespace, "web", labelled(api.LabelMode, string(settings.Merge)), annotated(api.AnnotationTraffic, "Sprad"))
	left := createService(t, east, namespace, "left", func(svc *corev1.Service) {
		owner.Installation{ID: formerID, Name: home.Name}.Mark(&svc.ObjectMeta, owner.Copy, "gone")
	})
	leftSlice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "left", Labels: map[string]string{discoveryv1.LabelManagedBy: api.ManagedBy}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	owner.Installation{ID: formerID, Name: home.Name}.Mark(&leftSlice.ObjectMeta, owner.Imported, "gone")
	must(t, east.Create(t.Context(), leftSlice))
	awaitMetrics(t, `pilotfish_former_id_objects{cluster="east",resource="endpointslices"} 1`)
	awaitMetrics(t, claims(1), conditionIsFalse(api.ConditionMerged, problem.InvalidSettings, 1),
		conditionIsFalse(api.ConditionRecovered, problem.AwaitingSource, 1), `pilotfish_former_id_objects{cluster="east",resource="services"} 1`)

	must(t, east.Delete(t.Context(), merged))
	must(t, east.Delete(t.Context(), left))
	must(t, east.Delete(t.Context(), leftSlice))
	awaitMetrics(t, `pilotfish_former_id_objects{cluster="east",resource="endpointslices"} 0`)
	awaitMetrics(t, claims(0), conditionIsFalse(api.ConditionRecovered, "", 0), `pilotfish_former_id_objects{cluster="east",resource="services"} 0`)
}

func TestNetworkPolicyOpensThePodsPorts(t *testing.T) {
	t.Parallel()
	var policy networkingv1.NetworkPolicy
	must(t, yaml.UnmarshalStrict(renderTemplate(t, "network-policy.yaml", "networkPolicy.enabled=true,networkPolicy.metricsFrom[0].ipBlock.cidr=192.0.2.0/24"), &policy))
	must(t, home.Create(t.Context(), &policy, client.DryRunAll))

	pod := get[appsv1.Deployment](t, home, install.Namespace, install.Name).Spec.Template
	if !labels.SelectorFromSet(policy.Spec.PodSelector.MatchLabels).Matches(labels.Set(pod.Labels)) {
		t.Errorf("the policy selects %v, and the pods have %v", policy.Spec.PodSelector, pod.Labels)
	}
	peers := map[string]int{}
	for _, rule := range policy.Spec.Ingress {
		for _, port := range pod.Spec.Containers[0].Ports {
			if port.Name == rule.Ports[0].Port.StrVal {
				peers[port.Name] = len(rule.From)
			}
		}
	}
	if want := map[string]int{"webhook": 0, "metrics": 1}; !maps.Equal(peers, want) {
		t.Errorf("the open ports have %v peers, want %v", peers, want)
	}
	if egress := policy.Spec.Egress; len(egress) != 1 || len(egress[0].To)+len(egress[0].Ports) > 0 {
		t.Errorf("egress is limited to %v by default", egress)
	}
}
