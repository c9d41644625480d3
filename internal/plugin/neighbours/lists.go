package neighbours

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// fewNamespaces is how many are listed one by one, before one list of the whole cluster is tried.
	fewNamespaces = 4
	// dnsConfiguration is what messages call the ConfigMaps of DNS servers.
	dnsConfiguration = "the DNS server's ConfigMaps"
)

// kind is one that the reader lists.
type kind struct {
	// plural is its name in messages.
	plural string
	schema.GroupKind
	// versions are tried in order.
	versions []string
}

var (
	networkPolicies     = kind{"NetworkPolicies", schema.GroupKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}, []string{"v1"}}
	peerAuthentications = kind{"Istio's policies", schema.GroupKind{Group: "security.istio.io", Kind: "PeerAuthentication"}, []string{"v1", "v1beta1"}}
	linkerdServers      = kind{"Linkerd's policies", schema.GroupKind{Group: "policy.linkerd.io", Kind: "Server"}, []string{"v1beta3", "v1beta1"}}
	targetGroupBindings = kind{"AWS target groups", schema.GroupKind{Group: "elbv2.k8s.aws", Kind: "TargetGroupBinding"}, []string{"v1beta1"}}
	ingresses           = kind{"Ingresses", schema.GroupKind{Group: networkingv1.GroupName, Kind: "Ingress"}, []string{"v1"}}
	ingressClasses      = kind{"IngressClasses", schema.GroupKind{Group: networkingv1.GroupName, Kind: "IngressClass"}, []string{"v1"}}
	apiServices         = kind{"APIServices", schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}, []string{"v1"}}
	webhookKinds        = []kind{
		{"webhooks", schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: "MutatingWebhookConfiguration"}, []string{"v1"}},
		{"webhooks", schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: "ValidatingWebhookConfiguration"}, []string{"v1"}},
	}
)

// read fills in what the rules need for a cluster's sites, and no more. Pods, which are many, are listed only where
// a policy or a mesh may apply to them.
func (s *surroundings) read(ctx context.Context, c client.Reader, sites []site) {
	where := func(counts func(site) bool) []string {
		found := sets.New[string]()
		for _, at := range sites {
			if counts(at) {
				found.Insert(at.service.Namespace)
			}
		}
		return sets.List(found)
	}
	namespaces := where(func(site) bool { return true })
	s.policies, _ = list[networkingv1.NetworkPolicy](ctx, c, s, networkPolicies, namespaces)
	s.peerAuthentications, s.hasIstio = list[peerAuthentication](ctx, c, s, peerAuthentications, including(slices.Clone(namespaces), istioRoot))
	s.servers, s.hasLinkerd = list[linkerdServer](ctx, c, s, linkerdServers, namespaces)
	if receiving := where(func(at site) bool { return at.receives || at.weighted }); len(receiving) > 0 {
		s.bindings, _ = list[targetGroupBinding](ctx, c, s, targetGroupBindings, receiving)
		s.readHooks(ctx, c)
	}
	if moved := where(func(at site) bool { return at.weighted || len(at.movedPorts()) > 0 }); len(moved) > 0 {
		s.ingresses, _ = list[networkingv1.Ingress](ctx, c, s, ingresses, moved)
		classes, _ := list[networkingv1.IngressClass](ctx, c, s, ingressClasses, []string{metav1.NamespaceAll})
		s.ingressClasses = classes[metav1.NamespaceAll]
	}
	hasImport := slices.ContainsFunc(sites, func(at site) bool { return at.isImport })
	if hasImport || slices.ContainsFunc(sites, func(at site) bool { return at.receives && at.isHeadless() }) {
		var pods corev1.PodList
		s.note("the DNS server's pods", c.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem), client.MatchingLabels{"k8s-app": "kube-dns"}))
		s.dnsPods = pods.Items
	}
	if hasImport {
		s.readDNSConfigs(ctx, c)
	}
	s.pods = map[string][]corev1.Pod{}
	for _, namespace := range namespaces {
		if len(s.policies[namespace]) > 0 || len(s.peerAuthentications[namespace]) > 0 || s.hasIstio || s.hasLinkerd {
			var pods corev1.PodList
			s.note("pods", c.List(ctx, &pods, client.InNamespace(namespace)))
			s.pods[namespace] = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
				return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			})
		}
	}
}

// note records a failed read of something, and reports whether the read succeeded.
func (s *surroundings) note(what string, err error) bool {
	switch {
	case apierrors.IsForbidden(err), meta.IsNoMatchError(err): // A link's client knows only some of Kubernetes' kinds.
		s.refused = including(s.refused, what)
	case err != nil && s.failure == nil:
		s.failure = fmt.Errorf("reading %s: %w", what, err)
	}
	return err == nil
}

// list returns a kind's objects by namespace, and whether all were listed. A cluster that lacks a custom kind has none.
// The first refusal ends it, so that an account without the right sends one request and not one for each namespace.
func list[T any](ctx context.Context, c client.Reader, s *surroundings, k kind, namespaces []string) (found map[string][]T, whole bool) {
	found = map[string][]T{}
	if len(namespaces) > fewNamespaces && listInto(ctx, c, k, metav1.NamespaceAll, found) == nil {
		return found, true
	}
	clear(found)
	for _, namespace := range namespaces {
		err := listInto(ctx, c, k, namespace, found)
		isAbsent := meta.IsNoMatchError(err) || apierrors.IsNotFound(err)
		if isAbsent && !strings.HasSuffix(k.Group, ".k8s.io") || !s.note(k.plural, err) {
			return found, false
		}
	}
	return found, true
}

// listInto decodes each object into T. That spares us the neighbours' Go modules, for the few fields that we read.
func listInto[T any](ctx context.Context, c client.Reader, k kind, namespace string, found map[string][]T) (err error) {
	var raw unstructured.UnstructuredList
	for _, version := range k.versions {
		raw.SetGroupVersionKind(schema.GroupVersionKind{Group: k.Group, Version: version, Kind: k.Kind + "List"})
		if err = c.List(ctx, &raw, client.InNamespace(namespace)); !meta.IsNoMatchError(err) {
			break
		}
	}
	for _, item := range raw.Items {
		var object T
		if flaw := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &object); flaw != nil {
			err = fmt.Errorf("%s %s: %w", k.Kind, client.ObjectKeyFromObject(&item), flaw)
			continue
		}
		found[item.GetNamespace()] = append(found[item.GetNamespace()], object)
	}
	return err
}

// hook has the fields in which a webhook configuration or an APIService names a Service.
type hook struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []struct {
		ClientConfig serviceHolder `json:"clientConfig"`
	} `json:"webhooks"`
	Spec serviceHolder `json:"spec"`
}

type serviceHolder struct {
	Service *admissionregistrationv1.ServiceReference `json:"service"`
}

func (s *surroundings) readHooks(ctx context.Context, c client.Reader) {
	s.hooks = map[client.ObjectKey][]string{}
	for _, k := range append(slices.Clone(webhookKinds), apiServices) {
		found, _ := list[hook](ctx, c, s, k, []string{metav1.NamespaceAll})
		for _, h := range found[metav1.NamespaceAll] {
			holders := []serviceHolder{h.Spec}
			for _, webhook := range h.Webhooks {
				holders = append(holders, webhook.ClientConfig)
			}
			for _, holder := range holders {
				if holder.Service != nil {
					key := client.ObjectKey{Namespace: holder.Service.Namespace, Name: holder.Service.Name}
					s.hooks[key] = including(s.hooks[key], k.Kind+" "+h.Name)
				}
			}
		}
	}
}

// readDNSConfigs reads all of the ConfigMaps or none, since any one of them may be what serves the zone.
func (s *surroundings) readDNSConfigs(ctx context.Context, c client.Reader) {
	configs := map[client.ObjectKey]*corev1.ConfigMap{}
	for _, key := range append(slices.Clone(coreDNSConfigs), customConfig, cacheConfig, stubConfig) {
		var config corev1.ConfigMap
		err := c.Get(ctx, key, &config)
		if !s.note(dnsConfiguration, client.IgnoreNotFound(err)) {
			return
		}
		if err == nil {
			configs[key] = &config
		}
	}
	s.dnsConfigs = configs
}

// readNodes leaves the ranges empty if it fails. Any ipBlock then counts as admitting the cluster.
func (s *surroundings) readNodes(ctx context.Context, c client.Reader) {
	var nodes corev1.NodeList
	s.note("nodes", c.List(ctx, &nodes))
	for _, node := range nodes.Items {
		for _, cidr := range node.Spec.PodCIDRs {
			if prefix, err := netip.ParsePrefix(cidr); err == nil {
				s.nodeRanges = append(s.nodeRanges, prefix)
			}
		}
		for _, address := range node.Status.Addresses {
			if parsed, err := netip.ParseAddr(address.Address); err == nil {
				s.nodeRanges = append(s.nodeRanges, netip.PrefixFrom(parsed, parsed.BitLen()))
			}
		}
	}
}
