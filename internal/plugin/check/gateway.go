package check

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// clusterCard is what one cluster publishes about its gateway.
type clusterCard struct {
	cluster string
	tunnel.Card
}

func readCard(ctx context.Context, c client.Reader, namespace string) (tunnel.Card, error) {
	var stored corev1.ConfigMap
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: tunnel.Name}, &stored); err != nil {
		return tunnel.Card{}, err
	}
	return tunnel.CardIn(&stored)
}

// gateway checks this cluster's gateway, if some link asks for a tunnel.
func (c checker) gateway(ctx context.Context, facts map[*survey.Cluster]*linkFacts) []Finding {
	links := slices.DeleteFunc(slices.Clone(c.Links), func(link *survey.Cluster) bool { return !link.WantsTunnel() || !link.InEffect() })
	if len(links) == 0 {
		return nil
	}
	findings, installed := c.gatewayPods(ctx)
	if !installed {
		return findings
	}
	card, err := readCard(ctx, c.Client, c.Namespace)
	if err != nil {
		findings = append(findings, c.unread("ConfigMap", err).about("address"))
	} else {
		findings = append(findings, c.checkAddresses(card, links).about("address"))
	}
	var svc corev1.Service
	if err := c.Client.Get(ctx, c.gatewayKey(), &svc); err != nil {
		findings = append(findings, c.unread("Service", err).about("service"))
	} else if svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
		findings = append(findings, checkLoadBalancer(&svc).about("service"))
	}

	cards := []clusterCard{{c.Home.Name, card}}
	for _, link := range links {
		cards = append(cards, clusterCard{link.Name, facts[link].card})
	}
	return slices.Concat(findings, checkIdentities(cards), checkWriteRights(links))
}

func (c checker) gatewayKey() client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: tunnel.Name}
}

// unread returns the finding for one of the gateway's objects that could not be read.
func (c checker) unread(kind string, err error) Finding {
	what := fmt.Sprintf("%s %s", kind, c.gatewayKey())
	if apierrors.IsNotFound(err) {
		return Gateway.fail("a link has network: Tunnel, and there is no "+what, "upgrade the chart with the value gateway.enabled=true")
	}
	return Gateway.unable("read "+what, err)
}

// gatewayPods checks the gateway's Deployment, and the certificate that its pods are given. installed is false if there
// is known to be none.
func (c checker) gatewayPods(ctx context.Context) (findings []Finding, installed bool) {
	var deployment appsv1.Deployment
	if err := c.Client.Get(ctx, c.gatewayKey(), &deployment); err != nil {
		return []Finding{c.unread("Deployment", err)}, !apierrors.IsNotFound(err)
	}
	name := survey.ArgsOf(&deployment, "gateway").Flag("certificate-secret")
	key := client.ObjectKey{Namespace: c.Namespace, Name: cmp.Or(name, defaultGatewaySecret)}
	var secret corev1.Secret
	var certificate Finding
	if err := c.Client.Get(ctx, key, &secret); client.IgnoreNotFound(err) != nil {
		certificate = Gateway.unable("read Secret "+key.String(), err)
	} else {
		certificate = checkIdentity(key, secret.Data, c.Now)
	}
	return []Finding{checkReplicas(&deployment), certificate.about("certificate")}, true
}

// defaultGatewaySecret is the default of the gateway's --certificate-secret.
const defaultGatewaySecret = "pilotfish-gateway-tls"

const addReplicas = "set the chart value gateway.replicas to 2 or more"

func seeGatewayPods(namespace string) string {
	return fmt.Sprintf("see why: kubectl -n %s describe pods -l %s", namespace, labels.Set(tunnel.PodLabels()))
}

func checkReplicas(deployment *appsv1.Deployment) Finding {
	ready, wanted := deployment.Status.ReadyReplicas, ptr.Deref(deployment.Spec.Replicas, 1)
	message := fmt.Sprintf("%d of its %d replicas are ready", ready, wanted)
	see := seeGatewayPods(deployment.Namespace)
	switch {
	case wanted == 0:
		return Gateway.fail("it is scaled to zero, so no tunnel carries traffic", addReplicas)
	case ready == 0:
		return Gateway.fail(message+", so no tunnel carries traffic", see)
	case ready < wanted:
		return Gateway.warn(message, see)
	case wanted == 1:
		return Gateway.warn("it has one replica, so every tunnel stops if that pod does", addReplicas)
	default:
		return Gateway.pass(message)
	}
}

func checkIdentity(secret client.ObjectKey, data map[string][]byte, now time.Time) Finding {
	const cure = "put a current certificate, its key and its CA there; if Pilotfish or cert-manager issues them, see that one's log"
	id, err := tunnel.IdentityIn(data, now)
	if err != nil {
		return Gateway.fail(fmt.Sprintf("Secret %s is not usable: %v", secret, err), cure)
	}
	leaf := id.Certificate.Leaf
	end := leaf.NotAfter.UTC().Format(time.RFC3339)
	if isOverdue(leaf, now) {
		return Gateway.warn(fmt.Sprintf("the certificate in Secret %s expires at %s, and has not been renewed", secret, end), cure)
	}
	return Gateway.pass(fmt.Sprintf("it is for %s, and valid until %s", id.Name, end))
}

func (c checker) checkAddresses(card tunnel.Card, links []*survey.Cluster) Finding {
	if len(card.Addresses) > 0 {
		return Gateway.pass("peers are told to dial " + abridge(card.Addresses))
	}
	message := fmt.Sprintf("no address is published for Service %s", c.gatewayKey())
	cure := fmt.Sprintf("see kubectl -n %s describe service %s; set the chart value gateway.service.type, or give the peers' links --gateway-address",
		c.Namespace, tunnel.Name)
	// The links of peers cannot be read, but a tunnel that works both ways shows that they have an address of their own.
	if slices.ContainsFunc(links, func(link *survey.Cluster) bool {
		return !meta.IsStatusConditionTrue(link.Link.Status.Conditions, api.ConditionEncrypted)
	}) {
		return Gateway.fail(message, cure)
	}
	return Gateway.warn(message+", so only a peer whose link has spec.gatewayAddress can dial it", cure)
}

func checkLoadBalancer(svc *corev1.Service) Finding {
	ingresses := svc.Status.LoadBalancer.Ingress
	mayBePublic := func(ingress corev1.LoadBalancerIngress) bool {
		address, err := netip.ParseAddr(ingress.IP)
		return err != nil || !address.IsPrivate()
	}
	switch ranges := restriction(svc.Spec.LoadBalancerSourceRanges, svc.Annotations); {
	case len(ranges) > 0:
		return Gateway.pass("its load balancer admits only " + abridge(ranges))
	case len(ingresses) > 0 && !slices.ContainsFunc(ingresses, mayBePublic):
		return Gateway.pass("its load balancer has only private addresses")
	default:
		return Gateway.warn("its load balancer is open to anyone, unless an annotation makes it internal; only a peer's certificate gets past the handshake",
			"set the chart value gateway.service.sourceRanges to the peers' egress addresses")
	}
}

// checkIdentities finds the gateways that a third could not tell apart. A card that was not read is empty, and matches none.
func checkIdentities(cards []clusterCard) (findings []Finding) {
	type identity struct{ name, ca string }
	var identities []identity
	bearers := map[identity][]string{}
	for _, card := range cards {
		for _, ca := range sets.List(sets.New(tunnel.Fingerprints(card.Bundle)...)) {
			id := identity{card.CertificateName, ca}
			if bearers[id] = append(bearers[id], card.cluster); len(bearers[id]) == 2 {
				identities = append(identities, id)
			}
		}
	}
	for _, id := range identities {
		who, whom := abridge(bearers[id]), "another"
		if len(bearers[id]) == 2 {
			who, whom = strings.Join(bearers[id], " and "), "the other"
		}
		finding := Gateway.fail(fmt.Sprintf("%s share a CA and the certificate name %s, so each can pass for %s", who, id.name, whom),
			"give each gateway a certificate with a DNS name of its own, or a CA of its own").about("identity")
		if !slices.Contains(findings, finding) { // The same clusters may share several CAs.
			findings = append(findings, finding)
		}
	}
	return findings
}

// checkWriteRights warns of the Tunnel links that may write. A gateway serves what its own cluster's Services share,
// and such a link can change those.
func checkWriteRights(links []*survey.Cluster) (findings []Finding) {
	for _, link := range links {
		if link.Follows() {
			findings = append(findings, Gateway.warn(
				"the link may write Services in "+link.Name+", so whoever has its token can share any pod of its namespaces through the gateway there",
				"unless you follow Services into that cluster, run kubectl pilotfish link or mesh again with --read-only").about(link.Name))
		}
	}
	return findings
}
