package remote

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// EachNamespace calls read for each of a link's namespaces, or once with an empty name if the link lists none. It
// ignores a Forbidden error from a namespace that has been deleted: the link's Roles were deleted with it, and
// there is nothing left to read.
func EachNamespace(ctx context.Context, from Getter, namespaces []string, read func(namespace string) error) error {
	if len(namespaces) == 0 {
		return read(metav1.NamespaceAll)
	}
	for _, name := range namespaces {
		err := read(name)
		deleted := apierrors.IsForbidden(err) && name != metav1.NamespaceAll &&
			apierrors.IsNotFound(from.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{}))
		if err != nil && !deleted {
			return err
		}
	}
	return nil
}

// clustersAtOnce bounds the sockets and the memory that a large fleet takes. A command that reaches none of 255
// clusters waits for eight timeouts.
const clustersAtOnce = 32

// EachCluster calls visit for each item, a bounded number at a time, and waits for them all. An item stands for a
// cluster, or for a link to one.
func EachCluster[T any](items []T, visit func(index int, item T)) {
	var visits sync.WaitGroup
	slots := make(chan struct{}, clustersAtOnce)
	for i, item := range items {
		slots <- struct{}{}
		visits.Go(func() {
			defer func() { <-slots }()
			visit(i, item)
		})
	}
	visits.Wait()
}
