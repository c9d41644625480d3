package status

import (
	"cmp"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Report is what status prints.
type Report struct {
	// Home is this cluster's name.
	Home string `json:"home"`
	// Namespace is set if the report is limited to one.
	Namespace string `json:"namespace,omitempty"`
	// DrainedBy names what drains this whole cluster.
	DrainedBy string `json:"drainedBy,omitempty"`
	// Controller says whether the rest is being kept current.
	Controller survey.Controller `json:"controller"`
	Links      []Link            `json:"links"`
	// Unlisted says why the links could not be listed.
	Unlisted string    `json:"unlisted,omitempty"`
	Services []Service `json:"services"`
	// Unreadable are the objects with a field that cannot be read.
	Unreadable []survey.Flaw `json:"unreadable,omitempty"`
	// Unchecked says where neighbours could not be looked for. The text leaves it out.
	Unchecked []neighbours.Unchecked `json:"unchecked,omitempty"`
}

// Link is a RemoteCluster.
type Link struct {
	Name    string           `json:"name"`
	Ready   bool             `json:"ready"`
	Reason  problem.Reason   `json:"reason"`
	Message string           `json:"message,omitempty"`
	Network v1alpha1.Network `json:"network"`
	Follow  bool             `json:"follow"`
	Peer    bool             `json:"peer,omitempty"`
	// WantedNetwork is set while the spec asks for another network than Network, which is the one in effect.
	WantedNetwork v1alpha1.Network `json:"wantedNetwork,omitempty"`
	// DrainedBy names what drains the whole cluster: the link's own field, or an annotation there.
	DrainedBy string `json:"drainedBy,omitempty"`
	// Merged, Recovered, Reachable and Encrypted are the status of those conditions, if the link has them.
	Merged    metav1.ConditionStatus `json:"merged,omitempty"`
	Recovered metav1.ConditionStatus `json:"recovered,omitempty"`
	Reachable metav1.ConditionStatus `json:"reachable,omitempty"`
	Encrypted metav1.ConditionStatus `json:"encrypted,omitempty"`
	Version   string                 `json:"version,omitempty"`
	// CredentialsExpire is set if the link's credentials have a known expiry.
	CredentialsExpire *metav1.Time `json:"credentialsExpire,omitempty"`
	// Shortfalls has the message of each false condition other than Ready, by the condition's type.
	Shortfalls map[string]string `json:"shortfalls,omitempty"`
	// Unprobed says why the link's health check has no verdict. That is no fault.
	Unprobed string `json:"unprobed,omitempty"`
	// OutOfDate is true if the rest is about an earlier spec.
	OutOfDate bool `json:"outOfDate,omitempty"`
	// Unread says why the plugin could not read the cluster.
	Unread string `json:"unread,omitempty"`

	// falls has the Shortfalls with their reasons.
	falls map[string]problem.Problem
}

// Service is a Service that crosses clusters. An import goes by its ServiceImport's name.
type Service struct {
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Kind      survey.Kind   `json:"kind"`
	Mode      settings.Mode `json:"mode,omitempty"`
	Clusters  []Cluster     `json:"clusters"`
	// Reason is that of the Service's first problem, or empty if it has none.
	Reason problem.Reason `json:"reason,omitempty"`
	// Message gives that problem's cause and cure.
	Message string `json:"message,omitempty"`
	// Health says whether requests can arrive, in the cluster where they fare worst.
	Health problem.Reason `json:"health,omitempty"`
	// Shares is set if the Service has weights here.
	Shares *survey.Shares `json:"shares,omitempty"`
	// Warnings do not change the exit code.
	Warnings []Warning `json:"warnings,omitempty"`
	// Failure is set if the plugin panicked on this Service. Most other fields are then empty.
	Failure string `json:"failure,omitempty"`

	// key is the name of the Service itself, also for an import.
	key client.ObjectKey
	// lags are the writes that the controller owes a Service with no other problem.
	lags []survey.Lag
}

// noEffect is the reason of a warning about a mistyped or misplaced setting.
const noEffect = "NoEffect"

// Warning is a setting or a neighbour that may defeat Pilotfish.
type Warning struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// nameSeparator goes between the names in DrainedFor, which is one string in JSON.
const nameSeparator = ", "

// Cluster is one cluster's part in a Service.
type Cluster struct {
	Name     string          `json:"name"`
	Standing survey.Standing `json:"standing"`
	// Endpoints counts the cluster's own backends. If the cluster could not be read, it counts those that home has imported from it.
	Endpoints survey.Count `json:"endpoints"`
	// DrainedBy names what drains the Service in this cluster.
	DrainedBy string `json:"drainedBy,omitempty"`
	// DrainedFor lists the peers whose own links drain this cluster.
	DrainedFor string `json:"drainedFor,omitempty"`
	// Reason is set if something is wrong in this cluster, such as NameConflict for a copy that is Missing.
	Reason problem.Reason `json:"reason,omitempty"`
}

// reportOn returns the report on what a survey has read, and the trace of each Service that has a row.
func reportOn(s *survey.Survey, namespace string, controller survey.Controller, flaws []survey.Flaw) (Report, []survey.Trace) {
	report := Report{Home: s.Home.Name, Namespace: namespace, Controller: controller, Links: []Link{}, Unreadable: flaws}
	report.DrainedBy = topology.DrainOf(&s.Home.Cluster).By
	if s.Unlisted != nil {
		report.Unlisted = s.Unlisted.Error()
	}
	for _, cluster := range s.Links {
		report.Links = append(report.Links, linkOf(cluster))
		report.Unreadable = append(report.Unreadable, cluster.Flaws...)
	}
	var traces []survey.Trace
	report.Services, traces = rowsOf(s, s.Names(), s.TraceName, controller)
	slices.SortStableFunc(report.Services, func(a, b Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return report, traces
}

// rowsOf returns a row for each Service that crosses clusters, or whose planning panics.
func rowsOf(
	s *survey.Survey, names []client.ObjectKey, trace func(client.ObjectKey) survey.Trace, controller survey.Controller,
) (rows []Service, traces []survey.Trace) {
	rows = []Service{}
	for _, key := range names {
		failure := survey.Contain(func() {
			if t := trace(key); t.Crosses() {
				row := serviceOf(t, s.Home)
				row.judge(s, t, controller)
				rows, traces = append(rows, row), append(traces, t)
			}
		})
		if !failure.None() {
			rows = append(rows, Service{
				Namespace: key.Namespace, Name: key.Name, Clusters: []Cluster{}, key: key,
				Reason: failure.Reason, Message: failure.Message, Failure: failure.Message,
			})
		}
	}
	return rows, traces
}

// judge fills in a row's first problem, its health and its warnings. A shortfall comes before the health, which is
// often only its effect.
func (row *Service) judge(s *survey.Survey, t survey.Trace, controller survey.Controller) {
	found := t.Shortfall()
	if found.Reason == survey.Pending {
		found = cmp.Or(controller.ProblemFor(t), found)
	}
	row.setProblem(cmp.Or(found, row.setHealth(t.Health()), t.OutOfContact(), controller.ProblemFor(t)))
	if row.Reason == "" {
		row.lags = s.Lags(t)
	}
	for _, warning := range s.Misplaced(t) {
		row.Warnings = append(row.Warnings, Warning{Reason: noEffect, Message: warning})
	}
}

// setHealth gives a row the worst health of any cluster, and returns that if it is a fault. A cluster with no pod in
// reach does not make the whole Service NoPods, and is named in a warning.
func (row *Service) setHealth(all []survey.Health) problem.Problem {
	if len(all) == 0 {
		return problem.Problem{}
	}
	// Faults are not in this list, and so come before all that are.
	worstFirst := []problem.Reason{problem.LeftToCNI, problem.Available, problem.Drained, problem.NoPods}
	worst := slices.MinFunc(all, func(a, b survey.Health) int {
		return slices.Index(worstFirst, a.Reason) - slices.Index(worstFirst, b.Reason)
	})
	row.Health = worst.Reason
	for _, health := range all {
		if health.Reason == problem.LeftToCNI || health.Reason == problem.NoPods && worst.Reason == problem.Available {
			row.Warnings = append(row.Warnings, Warning{Reason: string(health.Reason), Message: health.String()})
		}
	}
	return worst.Problem()
}

func (row *Service) setProblem(p problem.Problem) { row.Reason, row.Message = p.Reason, p.Message }

func linkOf(cluster *survey.Cluster) Link {
	link := Link{
		Name: cluster.Name, Reason: survey.Pending, Network: cluster.Network(), Follow: cluster.Follows(), Shortfalls: map[string]string{},
		Version: cluster.Link.Status.Version, CredentialsExpire: cluster.Link.Status.CredentialsExpirationTime,
		Peer: cluster.Spec.Peer, DrainedBy: topology.DrainOf(&cluster.Cluster).By,
		Merged: statusOf(cluster.Link, api.ConditionMerged), Recovered: statusOf(cluster.Link, api.ConditionRecovered),
		Reachable: statusOf(cluster.Link, api.ConditionReachable), Encrypted: statusOf(cluster.Link, api.ConditionEncrypted),
		falls: map[string]problem.Problem{},
	}
	if wanted := cluster.Spec.Network; wanted != link.Network {
		link.WantedNetwork = wanted
	}
	if ready := cluster.Ready(); ready != nil {
		link.Ready = ready.Status == metav1.ConditionTrue
		link.Reason, link.Message = problem.Reason(ready.Reason), ready.Message
		link.OutOfDate = cluster.IsUnreported()
	} else if !salvage.FlawOf(cluster.Link).None() {
		link.Reason = problem.Unreadable
	}
	for _, condition := range cluster.Link.Status.Conditions {
		if condition.Type == api.ConditionReachable && condition.Status == metav1.ConditionUnknown {
			link.Unprobed = condition.Message
		}
		if condition.Status == metav1.ConditionFalse && condition.Type != api.ConditionReady {
			link.Shortfalls[condition.Type] = condition.Message
			link.falls[condition.Type] = problem.Reported(cluster.Link.Status.Conditions, condition.Type)
		}
	}
	if cluster.Unread != nil {
		link.Unread = cluster.Unread.Error()
	}
	return link
}

func statusOf(link *v1alpha1.RemoteCluster, conditionType string) metav1.ConditionStatus {
	if condition := meta.FindStatusCondition(link.Status.Conditions, conditionType); condition != nil {
		return condition.Status
	}
	return ""
}

func serviceOf(t survey.Trace, home *survey.Cluster) Service {
	row := Service{Namespace: t.Key.Namespace, Name: t.Key.Name, Kind: t.Kind, Clusters: []Cluster{}, Shares: t.Shares(), key: t.Key}
	if t.Import != nil {
		row.Name = t.Import.Name
	}
	parts := t.Parts
	switch {
	case t.Kind == survey.Followed:
		row.Mode = t.Mode
	case t.Kind == survey.Merged, t.Kind == survey.Derived && t.IsShared():
		row.Mode = settings.Merge
	case !t.IsShared():
		parts = parts[1:] // A mirror or an import has no endpoints of its own.
	}
	var imported traffic.Imports[*discoveryv1.EndpointSlice]
	if t.Service != nil && home.Contents != nil {
		imported = traffic.BySource(topology.Unheld(home.Imported(t.Service)))
	}
	for _, part := range parts {
		cell := Cluster{Name: part.Cluster.Name, Standing: part.Standing, DrainedBy: part.DrainedBy, Reason: part.Problem.Reason}
		cell.DrainedFor = strings.Join(part.DrainedFor, nameSeparator)
		if part.Service != nil {
			cell.Endpoints = survey.CountOf(part.Cluster.Own(part.Service))
		} else if part.Standing == survey.Unread {
			cell.Endpoints = survey.CountOf(imported.From(part.Cluster.Source()))
		}
		row.Clusters = append(row.Clusters, cell)
	}
	return row
}
