package remote

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Getter reads one object from an API server.
type Getter interface {
	Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error
}

// ClusterID returns a cluster's identity, which is the UID of its namespace kube-system.
func ClusterID(ctx context.Context, from Getter) (string, error) {
	var system corev1.Namespace
	err := from.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)
	return string(system.UID), err
}
