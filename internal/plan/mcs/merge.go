package mcs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// Merged is the result of merging the exports of one name.
type Merged struct {
	// Exports are sorted oldest first. Where they disagree, the oldest wins.
	Exports []Export
	// Spec has no IPs. Its ports and IP families are the union of the exports'.
	Spec mcsv1beta1.ServiceImportSpec
}

// Merge merges the exports of one name. There must be at least one.
func Merge(exports []Export) Merged {
	m := Merged{Exports: slices.SortedFunc(slices.Values(exports), oldestFirst)}
	m.Spec = *m.Exports[0].Spec.DeepCopy()
	m.Spec.Ports, m.Spec.IPFamilies = []mcsv1beta1.ServicePort{}, nil
	for _, export := range m.Exports {
		for _, port := range export.Spec.Ports {
			if !slices.ContainsFunc(m.Spec.Ports, func(p mcsv1beta1.ServicePort) bool { return p.Name == port.Name || sameNumber(p, port) }) {
				m.Spec.Ports = append(m.Spec.Ports, port)
			}
		}
		m.Spec.IPFamilies = withFamilies(m.Spec.IPFamilies, export.Spec.IPFamilies)
	}
	return m
}

func sameNumber(a, b mcsv1beta1.ServicePort) bool {
	return a.Protocol == b.Protocol && a.Port == b.Port
}

func withFamilies(families, more []corev1.IPFamily) []corev1.IPFamily {
	families = slices.Clone(families)
	for _, family := range more {
		if !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	return families
}

// Clusters returns the exporting clusters, sorted by name, for the import's status.
func (m Merged) Clusters() []mcsv1beta1.ClusterStatus {
	names := sets.New[string]()
	for _, export := range m.Exports {
		names.Insert(export.Cluster)
	}
	var clusters []mcsv1beta1.ClusterStatus
	for _, name := range sets.List(names) {
		clusters = append(clusters, mcsv1beta1.ClusterStatus{Cluster: name})
	}
	return clusters
}

// conflicts lists the properties on which exports can disagree.
var conflicts = []struct {
	reason mcsv1beta1.ServiceExportConditionReason
	what   string
	agree  func(a, b Export) bool
}{
	{mcsv1beta1.ServiceExportReasonTypeConflict, "being headless", func(a, b Export) bool { return a.Spec.Type == b.Spec.Type }},
	{mcsv1beta1.ServiceExportReasonPortConflict, "ports", func(a, b Export) bool {
		return same(byName(a.Spec.Ports), byName(b.Spec.Ports))
	}},
	{mcsv1beta1.ServiceExportReasonSessionAffinityConflict, "sessionAffinity", func(a, b Export) bool {
		return a.Spec.SessionAffinity == b.Spec.SessionAffinity
	}},
	{mcsv1beta1.ServiceExportReasonSessionAffinityConfigConflict, "sessionAffinityConfig", func(a, b Export) bool {
		return a.Spec.SessionAffinity != b.Spec.SessionAffinity || same(a.Spec.SessionAffinityConfig, b.Spec.SessionAffinityConfig)
	}},
	{mcsv1beta1.ServiceExportReasonInternalTrafficPolicyConflict, "internalTrafficPolicy", func(a, b Export) bool {
		return same(a.Spec.InternalTrafficPolicy, b.Spec.InternalTrafficPolicy)
	}},
	{mcsv1beta1.ServiceExportReasonTrafficDistributionConflict, "trafficDistribution", func(a, b Export) bool {
		return same(a.Spec.TrafficDistribution, b.Spec.TrafficDistribution)
	}},
	{mcsv1beta1.ServiceExportReasonIPFamilyConflict, "IP families", func(a, b Export) bool {
		return sets.New(a.Spec.IPFamilies...).Equal(sets.New(b.Spec.IPFamilies...))
	}},
	{mcsv1beta1.ServiceExportReasonLabelsConflict, "exportedLabels", func(a, b Export) bool { return maps.Equal(a.Labels, b.Labels) }},
	{mcsv1beta1.ServiceExportReasonAnnotationsConflict, "exportedAnnotations", func(a, b Export) bool {
		return maps.Equal(a.Annotations, b.Annotations)
	}},
}

func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func byName(ports []mcsv1beta1.ServicePort) []mcsv1beta1.ServicePort {
	return slices.SortedFunc(slices.Values(ports), func(a, b mcsv1beta1.ServicePort) int { return cmp.Compare(a.Name, b.Name) })
}

// Conflict returns the Conflict condition. The API requires it on every export, including the oldest.
func (m Merged) Conflict() metav1.Condition {
	oldest := m.Exports[0]
	var reasons, details []string
	for _, conflict := range conflicts {
		var differing []string
		for _, export := range m.Exports[1:] {
			if !conflict.agree(oldest, export) {
				differing = append(differing, export.Cluster)
			}
		}
		if len(differing) > 0 {
			reasons = append(reasons, string(conflict.reason))
			details = append(details, fmt.Sprintf("%s in %s", conflict.what, problem.Abridge(differing, problem.MaxNamed)))
		}
	}
	condition := metav1.Condition{
		Type: string(mcsv1beta1.ServiceExportConditionConflict), Status: metav1.ConditionFalse,
		Reason: string(mcsv1beta1.ServiceExportReasonNoConflicts), Message: "the exports agree",
	}
	if len(reasons) > 0 {
		condition.Status, condition.Reason = metav1.ConditionTrue, strings.Join(reasons, ",")
		condition.Message = fmt.Sprintf("exports differ from the oldest, which is in %s: %s. "+
			"Ports and IP families are merged, and the oldest export decides the rest; make the exports agree",
			oldest.Cluster, strings.Join(details, "; "))
	}
	return condition
}
