//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"pilotfish.dev/pilotfish/test/internal/echo"
)

// awaitProxy waits until kube-proxy in the caller's cluster has applied every change that its Services and slices have
// had so far. Answers alone seldom show that, since the old rules may lead to the same pods.
//
// It makes a Service and a slice that lead back to the caller, and waits for those to work. kube-proxy learns of each
// kind's changes in order, and applies all that it knows in one transaction.
func (c *caller) awaitProxy(t *testing.T) {
	t.Helper()
	name := "marker-" + rand.String(5)
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{c.address(t).String()}}},
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(echo.Port))}},
	}
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	must(t, errors.Join(c.member.Create(t.Context(), slice), c.member.Create(t.Context(), svc)))
	eventually(t, "kube-proxy in "+c.member.Name+" to catch up", func(ctx context.Context) error {
		_, err := c.get(ctx, "http://"+svc.Spec.ClusterIP)
		return err
	})
	must(t, errors.Join(c.member.Delete(t.Context(), slice), c.member.Delete(t.Context(), svc)))
}
