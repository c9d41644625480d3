// Package neighbours warns of settings and other programs that keep requests from crossing clusters, although every
// endpoint is in place. The commands check, explain and status show its warnings.
//
// A Reader turns a survey's traces into sites, and reads what surrounds each. The rules are pure functions of a site.
// They give warnings and not faults, because objects show only what a neighbour is told to do: a network plugin may
// enforce no NetworkPolicy, for example. Where the objects leave room for doubt, a rule stays silent.
package neighbours

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Reason names a kind of warning. Scripts depend on these names, so they never change.
type Reason string

// The reasons.
const (
	NetworkPolicy       Reason = "NetworkPolicy"
	PolicyBehindGateway Reason = "PolicyBehindGateway"
	TrafficPolicyLocal  Reason = "TrafficPolicyLocal"
	EndpointsOnlyDNS    Reason = "EndpointsOnlyDNS"
	NoClusterSetDNS     Reason = "NoClusterSetDNS"
	PodTargets          Reason = "PodTargets"
	StrictMutualTLS     Reason = "StrictMutualTLS"
	HiddenFromIstio     Reason = "HiddenFromIstio"
	CalledByAPIServer   Reason = "CalledByAPIServer"
	NumericTargetPort   Reason = "NumericTargetPort"
	HeldByAdmiralty     Reason = "HeldByAdmiralty"
	ProxiedAPIServer    Reason = "ProxiedAPIServer"
	WeightedPolicy      Reason = "WeightedPolicy"
	WeightedPodTargets  Reason = "WeightedPodTargets"
	WeightedIngress     Reason = "WeightedIngress"
)

// Warning is something that is likely to defeat a Service in some clusters.
type Warning struct {
	Reason   Reason   `json:"reason"`
	Clusters []string `json:"clusters"`
	Cause    string   `json:"cause"`
	Cure     string   `json:"cure"`
}

func (w Warning) String() string { return Place(w.Clusters) + w.Cause + "; " + w.Cure }

func (w Warning) saysTheSame(other Warning) bool {
	return w.Reason == other.Reason && w.Cause == other.Cause && w.Cure == other.Cure
}

// Unchecked says what could not be read in some clusters, so that the lack of a warning there proves nothing.
type Unchecked struct {
	Clusters []string `json:"clusters"`
	Cause    string   `json:"cause"`
	Cure     string   `json:"cure"`
}

func (u Unchecked) String() string { return Place(u.Clusters) + u.Cause + "; " + u.Cure }

// Place returns the words that go before a cause, such as "in east, west: ".
func Place(clusters []string) string { return fmt.Sprintf("in %s: ", abridge(clusters)) }

// Report is what was found around some Services.
type Report struct {
	Unchecked []Unchecked

	warnings map[client.ObjectKey][]Warning
}

// For returns the warnings for the trace with a key.
func (r Report) For(key client.ObjectKey) []Warning { return r.warnings[key] }

// rules are applied to each site.
var rules = []func(site) []Warning{
	closedIngress, policyBehindGateway, closedEgress, localPolicies, endpointsOnlyDNS, clusterSetDNS, podTargets,
	strictIstio, strictLinkerd, hiddenFromIstio, calledByAPIServer, numericTargetPort,
	weightedIngressPolicy, weightedEgressPolicy, weightedPodTargets, weightedIngress,
}

// judge applies the rules. A warning that holds in several clusters, as for a Service and its copies, is given once.
func (r *Report) judge(sites []site) {
	r.warnings = map[client.ObjectKey][]Warning{}
	for _, at := range sites {
		r.contain(at.cluster, at.key, func() {
			for _, rule := range rules {
				for _, warning := range rule(at) {
					r.warn(at.key, at.cluster, warning)
				}
			}
		})
	}
}

// contain does the work for one Service. If that panics, the Service is unchecked, and the others are not affected.
func (r *Report) contain(cluster string, key client.ObjectKey, work func()) {
	if failure := survey.Contain(work); !failure.None() {
		cause, cure, _ := strings.Cut(failure.Message, "; ")
		r.skip(cluster, key.String()+" is unchecked: "+cause, cure)
	}
}

func (r *Report) warn(key client.ObjectKey, cluster string, warning Warning) {
	i := slices.IndexFunc(r.warnings[key], warning.saysTheSame)
	if i < 0 {
		i, r.warnings[key] = len(r.warnings[key]), append(r.warnings[key], warning)
	}
	r.warnings[key][i].Clusters = including(r.warnings[key][i].Clusters, cluster)
}

func (r *Report) skip(cluster, cause, cure string) {
	i := slices.IndexFunc(r.Unchecked, func(u Unchecked) bool { return u.Cause == cause && u.Cure == cure })
	if i < 0 {
		i, r.Unchecked = len(r.Unchecked), append(r.Unchecked, Unchecked{Cause: cause, Cure: cure})
	}
	r.Unchecked[i].Clusters = including(r.Unchecked[i].Clusters, cluster)
}

// including appends the items that a list lacks.
func including(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// abridge lists the first few items, to keep a warning short.
func abridge(items []string) string { return problem.Abridge(items, 4) }
