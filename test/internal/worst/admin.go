package worst

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/install"
)

var nodes = kind{&corev1.Node{}, []shape{
	{"the largest Node", func(g *generator) draft {
		node := &corev1.Node{ObjectMeta: clusterScoped(g.longMeta("large", validation.DNS1123SubdomainMaxLength))}
		node.Labels = pairs(many, word)
		return draft{object: node, full: true, status: readyNode(repeat(many, ipv4))}
	}},
	{"the emptiest Node", func(g *generator) draft {
		return draft{object: &corev1.Node{ObjectMeta: clusterScoped(g.meta("empty"))}, status: readyNode(nil)}
	}},
	{"a Node with odd addresses", func(g *generator) draft {
		addresses := []string{"", oddText, "0.0.0.0", "198.019.0.1", "::ffff:" + ipv4(0), ipv6(0) + "%zone", ipv4(0) + ":80"}
		return draft{object: &corev1.Node{ObjectMeta: clusterScoped(g.meta("odd"))}, status: readyNode(addresses)}
	}},
	{"a Node with every key", func(g *generator) draft {
		return draft{object: &corev1.Node{ObjectMeta: clusterScoped(g.everyKey(g.meta("every")))}, status: readyNode([]string{ipv4(0)})}
	}},
}}

func clusterScoped(meta metav1.ObjectMeta) metav1.ObjectMeta {
	meta.Namespace = ""
	return meta
}

func readyNode(addresses []string) corev1.NodeStatus {
	return corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Addresses: repeat(len(addresses), func(i int) corev1.NodeAddress {
			return corev1.NodeAddress{Type: []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP}[i%2], Address: addresses[i]}
		}),
	}
}

var links = kind{&v1alpha1.RemoteCluster{}, []shape{
	{"the largest link", func(g *generator) draft {
		link := g.newLink(g.longMeta("large", validation.DNS1123LabelMaxLength))
		ranges := repeat(128, func(i int) v1alpha1.CIDR { return v1alpha1.CIDR(ipv6(i) + "/128") })
		link.Spec.Namespaces = append(link.Spec.Namespaces, repeat(255, word)...)
		link.Spec.Network, link.Spec.AllowedCIDRs, link.Spec.GracePeriod = v1alpha1.NetworkExposed, ranges, longest
		link.Spec.Exposure = v1alpha1.Exposure{Annotations: g.everyKey(g.meta("exposure")).Annotations, SourceRanges: ranges}
		link.Spec.Mirror.Selector = &metav1.LabelSelector{MatchLabels: pairs(many, word)}
		link.Spec.TokenRenewal = &v1alpha1.TokenRenewal{Lifetime: &metav1.Duration{Duration: 8760 * time.Hour}}
		never := metav1.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
		// The kubeconfig names the cluster's own API server, whose certificate it does not trust.
		kubeconfig := fmt.Sprintf(`{"clusters":[{"name":"c","cluster":{"server":"https://%s"}}],"users":[{"name":"u","user":{"token":"worst"}}],
			"contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}]}`, g.server)
		return draft{object: link, needs: secretOf(link, kubeconfig), status: v1alpha1.RemoteClusterStatus{
			ClusterID: oddText, Version: oddText, LastContactTime: &never, CredentialsExpirationTime: &never,
			StaleWatches: repeat(1537, func(i int) v1alpha1.StaleWatch {
				return v1alpha1.StaleWatch{Resource: oddText, Namespace: word(i), LastContactTime: never}
			}),
		}}
	}},
	{"a link with no Secret and an unreadable status", func(g *generator) draft {
		return draft{object: g.newLink(g.meta("empty")), status: g.unreadableConditions()}
	}},
	{"a link with odd selectors and names", func(g *generator) draft {
		link := g.newLink(g.meta("odd"))
		selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: oddText, Operator: "Near"}}}
		link.Spec.NamespaceSelector, link.Spec.Mirror.Selector = pick(g, nil, selector), selector
		link.Spec.KubeconfigSecret = v1alpha1.KubeconfigSecret{Name: pick(g, oddText, ".."), Key: oddText, Context: oddText}
		return draft{object: link}
	}},
	{"a link with every key, and a Secret that is no kubeconfig", func(g *generator) draft {
		link := g.newLink(g.everyKey(g.meta("every")))
		secret := secretOf(link, pick(g, "", oddText, "{}", strings.Repeat("[", 1<<20)))
		g.setKeys(&secret.ObjectMeta, many, many)
		return draft{object: link, needs: secret, status: g.forgedConditions()}
	}},
}}

func (g *generator) newLink(meta metav1.ObjectMeta) *v1alpha1.RemoteCluster {
	return &v1alpha1.RemoteCluster{ObjectMeta: clusterScoped(meta), Spec: v1alpha1.RemoteClusterSpec{
		KubeconfigSecret: v1alpha1.KubeconfigSecret{Name: meta.Name}, Namespaces: []string{g.namespace.Name},
	}}
}

func secretOf(link *v1alpha1.RemoteCluster, kubeconfig string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: install.Namespace, Name: link.Spec.KubeconfigSecret.Name},
		Data:       map[string][]byte{"config": []byte(kubeconfig)},
	}
}
