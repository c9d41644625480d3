package settings

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
)

// CheckChange returns an error if an edit of a Service's annotations introduces an invalid value. It ignores one that
// was already stored, which must not block unrelated edits.
func CheckChange(before, after map[string]string) error {
	return checkChanged(choicesIn(after, nil), before)
}

// CheckNamespace is CheckChange for a Namespace. before is nil at creation.
func CheckNamespace(before, after *corev1.Namespace) error {
	before = cmp.Or(before, &corev1.Namespace{})
	if _, err := DrainsCluster(after); err != nil && differs(before.Annotations, after.Annotations, api.AnnotationDrainCluster) {
		return err
	}
	return checkChanged(choicesIn(nil, after), before.Annotations)
}

// checkChanged parses the choices that are not among the stored annotations.
func checkChanged(choices []Choice, stored map[string]string) error {
	changed := slices.DeleteFunc(choices, func(choice Choice) bool {
		value, had := stored[choice.Key]
		return had && value == choice.Value
	})
	if len(changed) == 0 {
		return nil
	}
	_, err := parse(changed)
	return err
}

// Reach says which Services the change of a Namespace can affect.
type Reach int

// The values of Reach.
const (
	NoService Reach = iota
	ItsServices
	EveryService
)

// ReachOf compares the mode and the settings of two states of a Namespace. One of them is nil if it was created or
// deleted.
func ReachOf(before, after *corev1.Namespace) Reach {
	name := cmp.Or(before, after).Name
	before, after = cmp.Or(before, &corev1.Namespace{}), cmp.Or(after, &corev1.Namespace{})
	annotationDiffers := func(key string) bool { return differs(before.Annotations, after.Annotations, key) }
	switch {
	case annotationDiffers(api.AnnotationDrainCluster) && slices.Contains(ClusterNamespaces(), name):
		return EveryService
	case differs(before.Labels, after.Labels, api.LabelMode) || slices.ContainsFunc(namespaceAnnotations, annotationDiffers):
		return ItsServices
	default:
		return NoService
	}
}

func differs(before, after map[string]string, key string) bool {
	old, had := before[key]
	value, has := after[key]
	return had != has || old != value
}
