package survey

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// Percent is a share of a Service's new connections, from 0 to 100.
type Percent float64

// PercentOf rounds a fraction to a tenth of a percent. A cluster that gets anything never shows as getting none.
func PercentOf(fraction float64) Percent {
	const tenthsInAll = 1000
	tenths := math.Round(fraction * tenthsInAll)
	if fraction > 0 {
		tenths = max(tenths, 1)
	}
	return Percent(tenths / 10)
}

func (p Percent) String() string { return strconv.FormatFloat(float64(p), 'f', -1, 64) + "%" }

// Shares is how a weighted Service's new connections are divided, for the clients at home.
type Shares struct {
	Weights settings.Weights `json:"weights"`
	// InEffect is true if the gateway divides every new connection by those weights.
	InEffect bool    `json:"inEffect"`
	Clusters []Share `json:"clusters"`
}

// Share is one cluster's part of those connections.
type Share struct {
	Name  string  `json:"name"`
	Asked Percent `json:"askedPercent"`
	// Given is what it gets now. It is nil while the gateway's replicas may have other weights.
	Given *Percent `json:"givenPercent,omitempty"`
	// Passed says why it passes its share on.
	Passed string `json:"passed,omitempty"`
}

// Shares returns the shares of the Service at home, or nil if it has no weights.
func (t Trace) Shares() *Shares {
	here := t.Parts[0]
	if here.Standing != Here || here.Party.Kind == topology.Outsider || here.Party.Settings.Weights == nil {
		return nil
	}
	weights, plan := here.Party.Settings.Weights, t.PlanFor(here)
	weighing := plan.Weighing
	shares := &Shares{Weights: weights, InEffect: weighing.InEffect}
	if weighing.Unknown { // The user may not read the gateway.
		weighing.Shares = plan.SharesBehindGateway(t.view, t.Service, weights)
		shares.InEffect = t.ReportsInEffect(weights)
	}
	planned := map[string]topology.ClusterShare{}
	for _, share := range weighing.Shares {
		planned[share.Cluster] = share
	}
	ready := t.ReadyByCluster(here)
	for _, name := range sets.List(sets.KeySet(planned).Union(sets.KeySet(weights)).Union(sets.KeySet(ready))) {
		share := Share{Name: name, Asked: PercentOf(FractionOf(weights, name)), Passed: planned[name].Passed}
		if shares.InEffect {
			share.Given = new(PercentOf(planned[name].Given))
		} else if !settings.IsWeighted(t.Service) {
			share.Given = new(PercentOf(FractionOf(ready, name)))
		}
		shares.Clusters = append(shares.Clusters, share)
	}
	return shares
}

// ReportsInEffect reports whether the condition Weighted of the Service at home says that some weights are in effect.
func (t Trace) ReportsInEffect(weights settings.Weights) bool {
	c := meta.FindStatusCondition(t.Service.Status.Conditions, api.ConditionWeighted)
	return c != nil && c.Status == metav1.ConditionTrue && strings.HasPrefix(c.Message, topology.InEffectMessage(weights))
}

// OwnWeights returns the weights of a merged or followed Service, or nil. A copy has only its source's, and no gateway
// divides its connections.
func OwnWeights(party topology.Party) settings.Weights {
	if party.Kind != topology.Merged && party.Kind != topology.Original {
		return nil
	}
	return party.Settings.Weights
}

// IsWeighted reports whether a part's Service leads to its cluster's gateway, or is about to.
func (p Part) IsWeighted() bool {
	isAboutTo := p.Standing == Here && OwnWeights(p.Party) != nil && settings.WhyUnweighable(p.Service, p.Party.Settings.Policy.Traffic) == ""
	return isAboutTo || settings.IsWeighted(p.Service)
}

// weightsLag reports whether the controller owes the Service at home a step in applying its weights, or in removing them.
func (t Trace) weightsLag(weighing topology.Weighing) bool {
	return weighing.Pending || settings.IsWeighted(t.Service) && weighing.Weights == nil && !weighing.Unknown
}

// FractionOf returns one cluster's part of some weights or counts.
func FractionOf(all map[string]int, cluster string) float64 {
	total := 0
	for _, amount := range all {
		total += amount
	}
	return float64(all[cluster]) / float64(max(total, 1))
}

// String gives the share that is asked for, and the one in effect.
func (s Share) String() string {
	text := s.Asked.String() + " asked"
	if s.Given != nil {
		text += ", " + s.Given.String() + " in effect"
	}
	if s.Passed != "" {
		text += "; it passes its share on, because " + s.Passed
	}
	return text
}

// HomeName returns the name that home has in weights. A user who may not read the controller's flags learns it from
// what the controller has written for the Service.
func (t Trace) HomeName() (name string, known bool) {
	return t.view.Policy.Installation.Name, t.homeNamed
}

// ReadyByCluster counts the ready endpoints that a part's Service lists for each cluster. Where no gateway divides its
// connections, kube-proxy spreads them in these proportions.
func (t Trace) ReadyByCluster(part Part) map[string]int {
	byCluster := map[string][]*discoveryv1.EndpointSlice{t.clusterOf(part).Name: part.Cluster.Own(part.Service)}
	for _, slice := range part.Cluster.Imported(part.Service) {
		name := slice.Labels[api.LabelSourceCluster]
		byCluster[name] = append(byCluster[name], slice)
	}
	ready := map[string]int{}
	for name, stored := range byCluster {
		if count := CountOf(stored).Ready; count > 0 || name == t.clusterOf(part).Name {
			ready[name] = count
		}
	}
	return ready
}

// hasWeights reports whether any Service that was read has weights, or has yet to be rid of them.
func (c *Contents) hasWeights() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.services)), func(svc *corev1.Service) bool {
		namespace := c.Namespace(svc.Namespace)
		return settings.IsWeighted(svc) || metav1.HasAnnotation(svc.ObjectMeta, api.AnnotationWeights) ||
			namespace != nil && metav1.HasAnnotation(namespace.ObjectMeta, api.AnnotationWeights) ||
			meta.FindStatusCondition(svc.Status.Conditions, api.ConditionWeighted) != nil
	})
}
