package settings

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
)

// Drained reports whether a Service, or its namespace, asks to be drained. namespace may be nil.
func Drained(svc *corev1.Service, namespace *corev1.Namespace) (bool, error) {
	parsed, err := parse(slices.DeleteFunc(Choices(svc, namespace), func(c Choice) bool { return c.Key != api.AnnotationDrain }))
	return parsed.Drain, err
}

// ClusterNamespaces returns the namespaces on which the drain-cluster annotation counts. Other clusters must find
// it too, so they are the same wherever Pilotfish is installed.
func ClusterNamespaces() []string { return []string{metav1.NamespaceSystem, DefaultNamespace} }

// DrainsCluster reports whether one of the ClusterNamespaces, which may be nil, asks for its cluster to be drained.
func DrainsCluster(namespace *corev1.Namespace) (drains bool, err error) {
	if namespace == nil || !metav1.HasAnnotation(namespace.ObjectMeta, api.AnnotationDrainCluster) {
		return false, nil
	}
	if err := boolean(&drains, namespace.Annotations[api.AnnotationDrainCluster]); err != nil {
		return false, fmt.Errorf("annotation %s of namespace %s: %w", api.AnnotationDrainCluster, namespace.Name, err)
	}
	return drains, nil
}
