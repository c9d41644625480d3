package settings

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// sharedKeys are the settings that affect other clusters' traffic.
var sharedKeys = []string{api.AnnotationTraffic, api.AnnotationFailoverOrder, api.AnnotationMinReady, api.AnnotationExpose}

// Shared returns the settings of an exported Service that its ServiceImports record.
func Shared(svc *corev1.Service, namespace *corev1.Namespace) map[string]string {
	return annotationsOf(Choices(svc, namespace), sharedKeys)
}

// CarriedKeys returns the settings that a copy is given when something other than its home is to read them.
func CarriedKeys() []string {
	return append(slices.Clone(sharedKeys), api.AnnotationHostnames, api.AnnotationClusters, api.AnnotationWeights)
}

// Carried returns those of a Service's settings that are among CarriedKeys.
func Carried(svc *corev1.Service, namespace *corev1.Namespace) map[string]string {
	return annotationsOf(Choices(svc, namespace), CarriedKeys())
}

// annotationsOf cuts an overlong value to one byte over the limit, which bounds its size and keeps it invalid.
func annotationsOf(choices []Choice, keys []string) map[string]string {
	annotations := map[string]string{}
	for _, choice := range choices {
		if slices.Contains(keys, choice.Key) {
			annotations[choice.Key] = choice.Value[:min(len(choice.Value), maxListBytes+1)]
		}
	}
	return annotations
}

// Inherit copies the user's Pilotfish labels and annotations to a Service from the object that it is made for. It
// leaves out the selector annotation, which the controller sets according to the Service's pods.
func Inherit(svc *metav1.ObjectMeta, from metav1.ObjectMeta) {
	for _, key := range userLabels {
		if value, ok := from.Labels[key]; ok {
			metav1.SetMetaDataLabel(svc, key, value)
		}
	}
	for _, key := range append(slices.Clone(userAnnotations), admiralty.AnnotationNoPrefix) {
		if value, ok := from.Annotations[key]; ok && key != api.AnnotationSelector {
			metav1.SetMetaDataAnnotation(svc, key, value)
		}
	}
}
