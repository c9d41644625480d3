package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// Explanation is what explain prints.
type Explanation struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Kind      survey.Kind `json:"kind"`
	// Summary says what Pilotfish does with the Service, and why.
	Summary  string    `json:"summary"`
	Selector *Selector `json:"selector,omitempty"`
	// Traffic describes the traffic policy. It is set only for a Service that is shared here, or an import.
	Traffic string `json:"traffic,omitempty"`
	// Shares is set if the Service has weights here.
	Shares *survey.Shares `json:"shares,omitempty"`
	// Settings are those in effect on a Service that is shared here.
	Settings   []Setting          `json:"settings,omitempty"`
	Clusters   []Cluster          `json:"clusters"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Health says whether requests can arrive, for a Service that crosses clusters.
	Health []survey.Health `json:"health,omitempty"`
	// Problems are those of no one cluster: they say why the rest may be out of date.
	Problems []Problem `json:"problems,omitempty"`
	// Warnings do not change the exit code.
	Warnings []string `json:"warnings,omitempty"`
	// Neighbours are warnings of what may defeat the Service although its endpoints are in place. Unchecked says where
	// those could not be looked for.
	Neighbours []neighbours.Warning   `json:"neighbours,omitempty"`
	Unchecked  []neighbours.Unchecked `json:"unchecked,omitempty"`
}

// Selector is a Service's selector, and what it matches at home.
type Selector struct {
	Author map[string]string `json:"author"`
	Stored map[string]string `json:"stored"`
	Form   settings.Form     `json:"form"`
	// Why is the reason for the form.
	Why     string    `json:"why"`
	Matches []Backend `json:"matches"`
	// PodsHidden says that Matches lacks the pods, which the user may not list.
	PodsHidden bool     `json:"podsHidden,omitempty"`
	Problem    *Problem `json:"problem,omitempty"`
}

// BackendKind is what a selector can match.
type BackendKind string

// The kinds of backend.
const (
	Pod      BackendKind = "Pod"
	ProxyPod BackendKind = "ProxyPod"
	Workload BackendKind = "ExternalWorkload"
)

// Backend is a pod or an ExternalWorkload that matches the author's selector.
type Backend struct {
	Name    string      `json:"name"`
	Kind    BackendKind `json:"kind"`
	Ready   bool        `json:"ready"`
	Note    string      `json:"note,omitempty"`
	Problem *Problem    `json:"problem,omitempty"`
}

// Cluster is one cluster's part in the Service.
type Cluster struct {
	Name     string          `json:"name"`
	Standing survey.Standing `json:"standing"`
	// Network is the network of the cluster's link, and empty for home.
	Network v1alpha1.Network `json:"network,omitempty"`
	Service *Address         `json:"service,omitempty"`
	// Note says why the cluster is left out or unread.
	Note string `json:"note,omitempty"`
	// Writer names the cluster whose Pilotfish writes the Service's endpoints here. Claimed is true if a claim says so.
	Writer  string `json:"writer,omitempty"`
	Claimed bool   `json:"claimed,omitempty"`
	// Settings are those in effect in a linked cluster.
	Settings []Setting `json:"settings,omitempty"`
	// DrainedBy names what drains the Service in this cluster.
	DrainedBy string `json:"drainedBy,omitempty"`
	// DrainedFor names the peers whose own links drain this cluster.
	DrainedFor []string `json:"drainedFor,omitempty"`
	// DeletionPolicy says what becomes of a copy once it is no longer wanted, going by its source, its link and its own record.
	DeletionPolicy v1alpha1.DeletionPolicy `json:"deletionPolicy,omitempty"`
	// FormerID is set if the Service bears an ID that this cluster had before it was rebuilt.
	FormerID string `json:"formerID,omitempty"`
	// DisputedNames are the pod names that two clusters have had at once. QualifiedNames are the names
	// <hostname>-<cluster> that are listed here.
	DisputedNames  []DisputedName `json:"disputedNames,omitempty"`
	QualifiedNames []Endpoint     `json:"qualifiedNames,omitempty"`
	// Endpoints are the cluster's own backends. Receives has the endpoints that it gets from other clusters.
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	Exposures []Address  `json:"exposures,omitempty"`
	// Weighted is set if the Service leads to the cluster's gateway.
	Weighted *Weighted `json:"weighted,omitempty"`
	Receives []Flow    `json:"receives,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// Provenance is where a setting's value came from.
type Provenance string

// The provenances.
const (
	FromService   Provenance = "Service"
	FromNamespace Provenance = "Namespace"
	// FromSource is for a copy, which has the settings of the Service that it was made from.
	FromSource  Provenance = "Source"
	FromDefault Provenance = "Default"
)

// Setting is an annotation's value, as it was typed.
type Setting struct {
	Key string `json:"key"`
	// Value is empty for a setting whose default is to be absent.
	Value string     `json:"value"`
	From  Provenance `json:"from"`
}

// DisputedName is a pod name, and the cluster whose pod it leads to.
type DisputedName struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	// AbsentSince is set while the holder has no such pod. The name is free again after --pod-retention.
	AbsentSince string `json:"absentSince,omitempty"`
}

// Address is where a Service is dialled.
type Address struct {
	Name string             `json:"name"`
	Type corev1.ServiceType `json:"type"`
	At   []string           `json:"at,omitempty"`
}

// Endpoint is one address in a slice.
type Endpoint struct {
	Address string `json:"address"`
	// Name is that of the pod or ExternalWorkload, or else the endpoint's hostname.
	Name        string `json:"name,omitempty"`
	Ready       bool   `json:"ready"`
	Terminating bool   `json:"terminating,omitempty"`
}

// Flow is the endpoints that a receiver gets from one source cluster.
type Flow struct {
	From      string     `json:"from"`
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// Via names the exposure, stand-ins or gateway that the endpoints lead to. It is empty if they are the backends' own addresses.
	Via string `json:"via,omitempty"`
	// Gateway is set if they lead through the receiver's gateway.
	Gateway *Gateway `json:"gateway,omitempty"`
	// Withheld are the addresses that the source has, and the receiver is not given.
	Withheld []string `json:"withheld,omitempty"`
	// Why is set if the settings leave the source out. Any other cause is among the receiving cluster's Problems.
	Why string `json:"why,omitempty"`
	// Drained is true if the stored slices were written for a drained source.
	Drained bool `json:"drained,omitempty"`
	// Held is true if the slices list the ready endpoints as terminating because of the weights, so that kube-proxy
	// sends to them only as a last resort.
	Held bool `json:"held,omitempty"`
	// Behind is true if the stored endpoints differ from the planned ones, so that the controller has a write to make.
	// It is never set where another installation writes them.
	Behind bool `json:"behind,omitempty"`
}

// Problem is a cause and its cure, with the reason that a condition would give.
type Problem struct {
	Reason  problem.Reason `json:"reason"`
	Message string         `json:"message"`
}

func problemOf(p problem.Problem) *Problem {
	if p.None() {
		return nil
	}
	return new(Problem(p))
}

func (e *Explanation) addProblem(p problem.Problem) {
	if !p.None() {
		e.Problems = append(e.Problems, Problem(p))
	}
}

// reasons returns the reason of every problem and false condition, sorted and without repeats.
func (e Explanation) reasons() []string {
	var reasons []string
	add := func(p *Problem) {
		if p != nil {
			reasons = append(reasons, string(p.Reason))
		}
	}
	if e.Selector != nil {
		add(e.Selector.Problem)
		for _, backend := range e.Selector.Matches {
			add(backend.Problem)
		}
	}
	for _, cluster := range e.Clusters {
		for _, problem := range cluster.Problems {
			add(&problem)
		}
	}
	for _, problem := range e.Problems {
		add(&problem)
	}
	for _, health := range e.Health {
		add(problemOf(health.Problem()))
	}
	for _, condition := range e.Conditions {
		if condition.Status == metav1.ConditionFalse {
			reasons = append(reasons, condition.Reason)
		}
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}
