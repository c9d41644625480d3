package survey

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// readGateway sets Gateway, if it is wanted or serves some link, and the user may read all of it.
func (s *Survey) readGateway(ctx context.Context, wanted bool) error {
	s.Gateway = nil
	if !wanted && !slices.ContainsFunc(s.Links, func(c *Cluster) bool { serves, _ := c.Tunnels(s.Now); return serves }) {
		return nil
	}
	var stored, reports corev1.ConfigMap
	var running corev1.PodList
	err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: tunnel.TableName}, &stored)
	if apierrors.IsNotFound(err) {
		s.Gateway = tunnel.NewGateway(tunnel.Table{}, nil)
		s.Gateway.Problem = tunnel.Disabled
		return nil
	}
	if err == nil {
		err = client.IgnoreNotFound(s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: tunnel.ReportsName}, &reports))
	}
	if err == nil {
		err = s.Client.List(ctx, &running, client.InNamespace(s.Namespace), client.MatchingLabels(tunnel.PodLabels()))
	}
	if apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the gateway: %w", err)
	}
	replicas := make([]*pods.Pod, len(running.Items))
	for i := range running.Items {
		replicas[i] = pods.Of(&running.Items[i])
	}
	if table, err := tunnel.TableIn(&stored); err == nil { // A damaged table says nothing of what the controller plans with.
		s.Gateway = tunnel.NewGateway(table, tunnel.ReplicasOf(replicas, &reports))
	}
	return nil
}

// Replicas returns those of the gateway in a part's cluster. Only home's can be known.
func (t Trace) Replicas(part Part) []tunnel.Replica {
	if !part.Cluster.IsHome || t.view.Gateway == nil {
		return nil
	}
	return t.view.Gateway.Replicas
}

// Networks returns the networks of all home's links, whether or not they have a part in the Service.
func (t Trace) Networks() sets.Set[v1alpha1.Network] {
	networks := sets.New[v1alpha1.Network]()
	for _, link := range t.view.Links {
		networks.Insert(link.Network())
	}
	return networks
}

// HasTunnel reports whether Tunnel is in effect on some link.
func (s *Survey) HasTunnel() bool {
	return slices.ContainsFunc(s.Links, func(link *Cluster) bool { return link.Network() == v1alpha1.NetworkTunnel })
}
