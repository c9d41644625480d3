// Package settings parses the labels and annotations that users set on Services and Namespaces, and warns of those
// that have no effect. It is in the facts layer (internal/kube), so the webhook, the planners and the plugin all
// read a setting the same way.
//
// Values are accepted as people type them: in any letter case, with spaces around them, and with a trailing comma
// in lists.
package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
)

// CopyType is the type of a Service's copies.
type CopyType string

// The values of the copy-type annotation.
const (
	CopyClusterIP CopyType = "ClusterIP"
	CopySame      CopyType = "Same"
)

// Form is the form in which a selector is stored: as its author wrote it, or rerouted to Admiralty's delegate pods.
type Form string

// The values of the selector annotation.
const (
	Rerouted Form = "Rerouted"
	Original Form = "Original"
)

// Traffic says which clusters' endpoints a cluster uses.
type Traffic string

// The values of the traffic annotation.
const (
	Spread   Traffic = "Spread"
	Failover Traffic = "Failover"
	Local    Traffic = "Local"
)

// Access is the way in which a Service is opened to the outside.
type Access string

// The values of the expose annotation.
const (
	Auto         Access = "Auto"
	LoadBalancer Access = "LoadBalancer"
	NodePort     Access = "NodePort"
	ClusterIP    Access = "ClusterIP"
)

// Hostnames says which names the pods of a headless Service have.
type Hostnames string

// The values of the hostnames annotation.
const (
	Plain     Hostnames = "Plain"
	Qualified Hostnames = "Qualified"
)

// Policy is how a cluster chooses among the other clusters' endpoints.
type Policy struct {
	Traffic Traffic
	// Order and MinReady apply only to Failover.
	Order    []string
	MinReady int
}

// Defaults returns the settings of a Service that has none.
func Defaults() Settings {
	return Settings{
		CopyType: CopyClusterIP, Policy: Policy{Traffic: Spread, MinReady: 1}, Hostnames: Plain,
		DeletionPolicy: v1alpha1.DeletionPolicyDelete,
	}
}

// Settings are a Service's choices, with defaults filled in.
type Settings struct {
	// Clusters and ClusterSelector limit the clusters that the Service is shared with. Nil sets no limit.
	Clusters        []string
	ClusterSelector labels.Selector
	CopyType        CopyType
	// Form is empty if the Service has no selector annotation.
	Form   Form
	Policy Policy
	// Weights is nil if the Service has none.
	Weights Weights
	// Expose is empty if the Service has not asked to be exposed.
	Expose         Access
	Hostnames      Hostnames
	DeletionPolicy v1alpha1.DeletionPolicy
	Drain          bool
}

// Includes reports whether the clusters annotation is absent, or names a cluster.
func (s Settings) Includes(cluster string) bool {
	return s.Clusters == nil || slices.Contains(s.Clusters, cluster)
}

// Selects reports whether the cluster selector is absent, or matches the labels of a RemoteCluster.
func (s Settings) Selects(link labels.Set) bool {
	return s.ClusterSelector == nil || s.ClusterSelector.Matches(link)
}

// field is one annotation and its parser. Add a new setting to fields, and Parse, For, CheckChange, Inherit and the
// warnings all pick it up.
type field struct {
	key   string
	parse func(into *Settings, value string) error
}

var fields = []field{
	{api.AnnotationClusters, func(s *Settings, v string) error { return clusterNames(&s.Clusters, v) }},
	{api.AnnotationClusterSelector, func(s *Settings, v string) error { return selector(&s.ClusterSelector, v) }},
	{api.AnnotationCopyType, func(s *Settings, v string) error { return oneOf(&s.CopyType, v, CopyClusterIP, CopySame) }},
	{api.AnnotationSelector, func(s *Settings, v string) error { return form(&s.Form, v) }},
	{api.AnnotationTraffic, func(s *Settings, v string) error { return oneOf(&s.Policy.Traffic, v, Spread, Failover, Local) }},
	{api.AnnotationFailoverOrder, func(s *Settings, v string) error { return clusterNames(&s.Policy.Order, v) }},
	{api.AnnotationMinReady, func(s *Settings, v string) error { return count(&s.Policy.MinReady, v) }},
	{api.AnnotationWeights, func(s *Settings, v string) (err error) { s.Weights, err = ParseWeights(v); return err }},
	{api.AnnotationExpose, func(s *Settings, v string) error { return oneOf(&s.Expose, v, Auto, LoadBalancer, NodePort, ClusterIP) }},
	{api.AnnotationHostnames, func(s *Settings, v string) error { return oneOf(&s.Hostnames, v, Plain, Qualified) }},
	{api.AnnotationDeletionPolicy, func(s *Settings, v string) error {
		return oneOf(&s.DeletionPolicy, v, v1alpha1.DeletionPolicyDelete, v1alpha1.DeletionPolicyKeep)
	}},
	{api.AnnotationDrain, func(s *Settings, v string) error { return boolean(&s.Drain, v) }},
}

// Parse reads a Service's annotations, with no defaults from its namespace; see For. The error names every invalid
// value, and the returned settings have the default in place of each.
func Parse(annotations map[string]string) (Settings, error) {
	return parse(choicesIn(annotations, nil))
}

func parse(choices []Choice) (Settings, error) {
	parsed := Defaults()
	var invalid invalidError
	for _, choice := range choices {
		if err := choice.parse(&parsed, choice.Value); err != nil {
			invalid.keys = append(invalid.keys, choice.Key)
			invalid.messages = append(invalid.messages, fmt.Sprintf("%s: %v", choice.describe(), err))
		}
	}
	if invalid.keys != nil {
		return parsed, invalid
	}
	return parsed, nil
}

// FormIn returns the Form that Parse would, without reading the other settings.
func FormIn(annotations map[string]string) (found Form) {
	if value, set := annotations[api.AnnotationSelector]; set {
		_ = form(&found, value) // An invalid value counts as none.
	}
	return found
}

type invalidError struct{ keys, messages []string }

func (e invalidError) Error() string { return strings.Join(e.messages, "; ") }

// IsInvalid reports whether an error from Parse or For is about any of some annotations.
func IsInvalid(err error, keys ...string) bool {
	invalid, _ := errors.AsType[invalidError](err)
	return slices.ContainsFunc(invalid.keys, func(key string) bool { return slices.Contains(keys, key) })
}
