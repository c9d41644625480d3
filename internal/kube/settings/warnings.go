package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
)

// maxWarnings bounds the work that an object full of unknown keys can cause.
const maxWarnings = 10

// ServiceWarnings points out keys and modes on a Service that have no effect.
func ServiceWarnings(svc *corev1.Service) []string {
	warnings := append(onService.strays(svc), weightWarnings(svc.Annotations[api.AnnotationWeights])...)
	switch value, ok := svc.Labels[api.LabelMode]; {
	case !ok || strings.EqualFold(value, string(Off)):
	case !strings.EqualFold(value, string(Merge)):
		warnings = append(warnings, UnknownServiceMode(svc))
	case WhyExcluded(svc) != "":
		warnings = append(warnings, fmt.Sprintf("label %s=%s has no effect: the Service cannot be merged, because %s",
			api.LabelMode, Merge, WhyExcluded(svc)))
	}
	if value, ok := svc.Labels[api.LabelExport]; ok && !IsExported(svc) && !strings.EqualFold(value, "false") {
		warnings = append(warnings, fmt.Sprintf("label %s=%s exports nothing by default: did you mean \"true\"?",
			api.LabelExport, quote(value)))
	}
	for _, key := range []string{api.AnnotationFailoverOrder, api.AnnotationMinReady} {
		if _, ok := svc.Annotations[key]; ok && !strings.EqualFold(trim(svc.Annotations[api.AnnotationTraffic]), string(Failover)) {
			warnings = append(warnings, fmt.Sprintf("annotation %s has no effect without %s=%s, on the Service or its namespace",
				key, api.AnnotationTraffic, Failover))
		}
	}
	return warnings
}

// UnknownServiceMode returns the warning for a Service whose mode label is neither Merge nor Off.
func UnknownServiceMode(svc *corev1.Service) string {
	return fmt.Sprintf("label %s=%s has no effect: on a Service the only modes are %q and %q, and the others go on the namespace",
		api.LabelMode, quote(svc.Labels[api.LabelMode]), Merge, Off)
}

// UnknownMode returns the warning for a namespace whose mode label has an Unknown value.
func UnknownMode(namespace *corev1.Namespace) string {
	value := namespace.Labels[api.LabelMode]
	// Suggest a mode only for a near miss. The mode nearest to "on" is "off", which would delete the copies.
	guess := "."
	if meant := closest(strings.ToLower(value), Modes()); meant != "" {
		guess = fmt.Sprintf(": did you mean %q?", meant)
	}
	return fmt.Sprintf("label %s=%s has no effect%s The modes are %s, %s and %s, or %s to opt out. Each Service keeps the mode that it has",
		api.LabelMode, quote(value), guess, Merge, Reroute, Follow, Off)
}

// NamespaceWarnings points out keys and modes on a Namespace that have no effect.
func NamespaceWarnings(namespace *corev1.Namespace, own string) []string {
	warnings := append(onNamespace.strays(namespace), weightWarnings(namespace.Annotations[api.AnnotationWeights])...)
	if metav1.HasAnnotation(namespace.ObjectMeta, api.AnnotationDrainCluster) && !slices.Contains(ClusterNamespaces(), namespace.Name) {
		warnings = append(warnings, "annotation "+api.AnnotationDrainCluster+" has no effect here: "+whereToDrainCluster("namespace"))
	}
	if metav1.HasAnnotation(namespace.ObjectMeta, api.AnnotationDrain) && slices.Contains(ClusterNamespaces(), namespace.Name) {
		warnings = append(warnings, fmt.Sprintf("annotation %s has no effect here: use %s to drain the cluster",
			api.AnnotationDrain, api.AnnotationDrainCluster))
	}
	value, ok := namespace.Labels[api.LabelMode]
	switch {
	case !ok || strings.ToLower(value) == string(Off):
	case !IsMode(value):
		warnings = append(warnings, UnknownMode(namespace))
	case Reserved(namespace.Name, own):
		warnings = append(warnings, fmt.Sprintf("label %s has no effect: namespace %s is never opted in", api.LabelMode, namespace.Name))
	}
	return warnings
}

func whereToDrainCluster(on string) string {
	return fmt.Sprintf("put it on namespace %s, or use %s to drain this %s", strings.Join(ClusterNamespaces(), " or "), api.AnnotationDrain, on)
}

// StoredNamespaceWarnings adds to NamespaceWarnings the mistakes that the webhook may have missed. The webhook is
// not called for a label whose domain is misspelt, and cannot correct letter case while it is down.
func StoredNamespaceWarnings(namespace *corev1.Namespace, own string) []string {
	// Four edits are enough to catch pilotfish.io/mode and pilotfish/mode, and too few to match another project's
	// key.
	const maxEdits = 4
	warnings := NamespaceWarnings(namespace, own)
	if err := CheckNamespace(nil, namespace); err != nil {
		warnings = append(warnings, err.Error())
	}
	for _, key := range slices.Sorted(maps.Keys(namespace.Labels)) {
		lower := strings.ToLower(key)
		if !strings.HasPrefix(lower, api.Prefix) && levenshtein.ComputeDistance(lower, api.LabelMode) <= maxEdits {
			warnings = append(warnings, fmt.Sprintf("label %s has no effect: did you mean label %s?", quote(key), api.LabelMode))
		}
	}
	if meant, mixed := MixedCaseMode(namespace); mixed {
		warnings = append(warnings, fmt.Sprintf("label %s=%s has no effect in that mix of cases: did you mean %q?",
			api.LabelMode, quote(namespace.Labels[api.LabelMode]), meant))
	}
	return warnings
}

// weightWarnings points out valid weights that were probably meant as percentages, with the remainder going to the
// clusters that are not named.
func weightWarnings(value string) []string {
	if value == "" {
		return nil
	}
	weights, _ := ParseWeights(value) // An invalid value is refused, and needs no warning.
	total, largest := 0, ""
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		total += weights[name]
		if weights[name] > weights[largest] {
			largest = name
		}
	}
	const percent = 100
	loneShare := len(weights) == 1 && total > 1 && total < percent
	unevenPercentages := strings.Contains(value, "%") && total%percent != 0
	if !loneShare && !unevenPercentages {
		return nil
	}
	return []string{fmt.Sprintf("annotation %s gives %s %d%% of the connections, because its weights add up to %d and other clusters get none; "+
		"name each cluster that is to get some, %s", api.AnnotationWeights, largest, percent*weights[largest]/total, total, weightsExample)}
}
