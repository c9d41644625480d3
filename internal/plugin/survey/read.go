package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/remote"
)

// Scope is how much of each cluster to read.
type Scope struct {
	// Namespace is empty for all.
	Namespace string
	// Nodes asks for the nodes of a cluster that has node ports.
	Nodes bool
	// Flaws asks for the unreadable objects of the linked clusters.
	Flaws bool
	// Pending asks for the pods at home that have yet to start.
	Pending bool
	// Gateway asks for home's gateway, even if nothing uses it yet.
	Gateway bool
}

// ReadHome fills in the contents of home, and its gateway.
func (s *Survey) ReadHome(ctx context.Context, scope Scope) error {
	contents := NewContents()
	if err := contents.read(ctx, s.Client, scope, []string{scope.Namespace}); err != nil {
		return err
	}
	var imports mcsv1beta1.ServiceImportList
	if err := s.Client.List(ctx, &imports, client.InNamespace(scope.Namespace)); err != nil && !IsHidden(err) {
		return fmt.Errorf("listing ServiceImports: %w", err)
	}
	for _, imported := range Pointers(imports.Items) {
		contents.imports[client.ObjectKeyFromObject(imported)] = imported
	}
	if scope.Pending {
		if err := contents.readPending(ctx, s.Client, scope.Namespace); err != nil {
			return err
		}
	}
	s.Home.Contents, s.Home.Objects = contents, contents
	return s.readGateway(ctx, scope.Gateway || contents.hasWeights())
}

func (c *Contents) readPending(ctx context.Context, from client.Reader, namespace string) error {
	var list corev1.PodList
	err := from.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"status.phase": string(corev1.PodPending)})
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("listing pods: %w", err)
	}
	c.pending = map[string][]*pods.Pod{}
	for _, pod := range Pointers(list.Items) {
		c.pending[pod.Namespace] = append(c.pending[pod.Namespace], pods.Of(pod))
	}
	return nil
}

// ReadLinks reads each linked cluster whose link covers the scope. It sets the cluster's Contents, or its Unread on failure.
func (s *Survey) ReadLinks(ctx context.Context, scope Scope) {
	concerned := slices.DeleteFunc(slices.Clone(s.Links), func(c *Cluster) bool {
		return !c.InEffect() && c.Admin == nil || scope.Namespace != metav1.NamespaceAll && !c.Lists(scope.Namespace)
	})
	if s.Home.ID == "" {
		for _, cluster := range concerned {
			cluster.Unread = errors.New("you may not read namespace kube-system, whose UID tells this cluster's copies from others")
		}
		return
	}
	s.Visit(ctx, concerned, func(ctx context.Context, cluster *Cluster, c client.Client) error {
		contents := NewContents()
		if err := contents.read(ctx, c, scope, cluster.namespacesFor(scope.Namespace)); err != nil {
			return err
		}
		if scope.Flaws {
			if err := cluster.FindFlaws(ctx, c, scope.Namespace); err != nil {
				cluster.onlyFlawsUnread = true
				return err
			}
		}
		cluster.Contents, cluster.Objects = contents, contents
		return nil
	})
}

// Reread reads two kinds of link again: those that have an Admin in the other survey, using that Admin, and those that
// failed only in FindFlaws. It is for a survey that has read all namespaces.
func (s *Survey) Reread(ctx context.Context, other *Survey) {
	again := *s
	again.Links = nil
	for _, chosen := range other.Links {
		if link := s.Link(chosen.Name); link != nil && (link.onlyFlawsUnread || chosen.Admin != nil) {
			link.Admin, link.Contents, link.Objects, link.Unread = cmp.Or(chosen.Admin, link.Admin), nil, nil, nil
			again.Links = append(again.Links, link)
		}
	}
	again.ReadLinks(ctx, Scope{})
}

// namespacesFor returns the namespaces to list in a linked cluster. A link that names its namespaces may have only
// a Role in each, and so cannot list across the cluster.
func (c *Cluster) namespacesFor(namespace string) []string {
	if namespace == metav1.NamespaceAll && len(c.Spec.Namespaces) > 0 {
		return c.Spec.Namespaces
	}
	return []string{namespace}
}

func (c *Contents) read(ctx context.Context, from client.Reader, scope Scope, namespaces []string) error {
	err := remote.EachNamespace(ctx, from, namespaces, func(namespace string) error { return c.readServices(ctx, from, namespace) })
	if err != nil {
		return err
	}
	if err := c.readNamespaces(ctx, from, scope.Namespace); err != nil {
		return fmt.Errorf("reading namespaces: %w", err)
	}
	isNodePort := func(svc *corev1.Service) bool { return svc.Spec.Type == corev1.ServiceTypeNodePort }
	if scope.Nodes && slices.ContainsFunc(c.Services(), isNodePort) {
		if err := c.readNodes(ctx, from); err != nil {
			return err
		}
	}
	for _, namespace := range namespaces { // These come last, so that a list that hangs leaves the rest read.
		c.readExports(ctx, from, namespace)
	}
	return nil
}

func (c *Contents) readNodes(ctx context.Context, from client.Reader) error {
	var nodes corev1.NodeList
	if err := from.List(ctx, &nodes); err == nil {
		c.nodes = Pointers(nodes.Items)
	} else if !apierrors.IsForbidden(err) {
		return fmt.Errorf("listing nodes: %w", err)
	}
	return nil
}

func (c *Contents) readServices(ctx context.Context, from client.Reader, namespace string) error {
	var services corev1.ServiceList
	if err := from.List(ctx, &services, client.InNamespace(namespace)); err != nil {
		return fmt.Errorf("listing Services: %w", err)
	}
	for _, svc := range Pointers(services.Items) {
		c.addService(svc)
	}
	var all discoveryv1.EndpointSliceList
	if err := from.List(ctx, &all, client.InNamespace(namespace), client.HasLabels{discoveryv1.LabelServiceName}); err != nil {
		return fmt.Errorf("listing EndpointSlices: %w", err)
	}
	for _, slice := range Pointers(all.Items) {
		// A real API server refuses an endpoint with no address, but a linked cluster is not trusted to be one.
		slice.Endpoints = slices.DeleteFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return len(e.Addresses) == 0 })
		slice.ManagedFields = nil // No planner reads them, and a fleet has a great many slices.
		c.addSlice(client.ObjectKey{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}, slice)
	}
	return nil
}

// readExports marks the namespace's exports as hidden if it cannot list them. That is no error: the planner then
// uses the exports that the ServiceImport has recorded.
func (c *Contents) readExports(ctx context.Context, from client.Reader, namespace string) {
	var exports mcsv1beta1.ServiceExportList
	if err := from.List(ctx, &exports, client.InNamespace(namespace)); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		c.exportsHidden.Insert(namespace)
	}
	for _, export := range Pointers(exports.Items) {
		c.exports[client.ObjectKeyFromObject(export)] = export
	}
}

// readNamespaces reads all Namespaces if name is empty. Otherwise it reads that one, and those that can drain the
// whole cluster. It uses Get for them, because a tenant may not list Namespaces.
func (c *Contents) readNamespaces(ctx context.Context, from client.Reader, name string) error {
	if name == metav1.NamespaceAll {
		var list corev1.NamespaceList
		err := from.List(ctx, &list)
		for _, namespace := range Pointers(list.Items) {
			c.namespaces[namespace.Name] = namespace
		}
		if c.namespacesHidden = apierrors.IsForbidden(err); c.namespacesHidden {
			return nil
		}
		return err
	}
	for _, each := range append(settings.ClusterNamespaces(), name) {
		var namespace corev1.Namespace
		switch err := from.Get(ctx, client.ObjectKey{Name: each}, &namespace); {
		case err == nil:
			c.namespaces[each] = &namespace
		case apierrors.IsForbidden(err):
			c.namespacesHidden = each == name
		case !apierrors.IsNotFound(err):
			return err
		}
	}
	return nil
}

// Pointers returns pointers to a list's items, as the planners take them. It never returns nil.
func Pointers[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}
