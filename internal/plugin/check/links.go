package check

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/remote"
)

// expiryNotice is how long before their expiry we warn of credentials that nothing renews.
const expiryNotice = 7 * 24 * time.Hour

// linkFacts are what the checks read from a linked cluster.
type linkFacts struct {
	lack
	// secret is the link's, from home. It is nil if it could not be read.
	secret *corev1.Secret
	// podRanges are read only from a Flat cluster.
	podRanges []netip.Prefix
	// card is read only over a Tunnel link, and is empty if that failed.
	card tunnel.Card
}

// links checks each link's conditions and permissions, and then the network between the clusters.
func (c checker) links(ctx context.Context) []Finding {
	switch {
	case c.Unlisted != nil:
		return []Finding{Link.skip(c.Unlisted.Error(), "")}
	case len(c.Links) == 0:
		return []Finding{Link.warn("there are no links, so no Service leaves this cluster", "run kubectl pilotfish link")}
	}
	facts := map[*survey.Cluster]*linkFacts{}
	for _, cluster := range c.Links {
		facts[cluster] = &linkFacts{}
	}
	remote.EachCluster(c.Links, func(_ int, cluster *survey.Cluster) { facts[cluster].secret = c.secretOf(ctx, cluster) })
	var atHome corev1.NamespaceList
	_ = c.Client.List(ctx, &atHome) // Without them, a link's namespaceSelector counts as matching every namespace.
	c.Visit(ctx, c.Links, func(ctx context.Context, cluster *survey.Cluster, linked client.Client) (err error) {
		if cluster.Network() == v1alpha1.NetworkFlat {
			facts[cluster].podRanges, _ = readPodRanges(ctx, linked) // The permissions check reports a refusal.
		}
		needed := append(renewalNeeds(cluster.Terms, facts[cluster].secret), needs(cluster.Terms, atHome.Items, isOpenShift(ctx, linked))...)
		if cluster.WantsTunnel() {
			needed = append(needed, cardNeed(c.Namespace))
			facts[cluster].card, _ = readCard(ctx, linked, c.Namespace) // The link's condition Encrypted reports a failure.
		}
		facts[cluster].lack, err = ofClient(linked).lacking(ctx, needed)
		if err != nil {
			return err
		}
		return cluster.FindFlaws(ctx, linked, metav1.NamespaceAll)
	})

	var findings []Finding
	for _, cluster := range c.Links {
		relink := remote.LinkCommand(cluster.Link, facts[cluster].secret, c.Namespace)
		if cluster.Spec.NamespaceSelector != nil && len(cluster.Spec.Namespaces) == 0 && cluster.Follows() {
			relink += " (that lets the link write in every namespace, whatever its selector matches)"
		}
		ofLink := c.linkConditions(cluster, relink)
		for _, warning := range settings.LinkWarnings(cluster.Link) {
			ofLink = append(ofLink, Link.warn(splitCure(warning)))
		}
		for _, finding := range append(ofLink, checkPermissions(cluster, facts[cluster].lack, relink)) {
			findings = append(findings, finding.about(cluster.Name))
		}
	}
	return slices.Concat(findings, c.podRanges(ctx, facts), c.gateway(ctx, facts), privacy(c.Links))
}

// secretOf returns a link's Secret, or nil if it cannot be read.
func (c checker) secretOf(ctx context.Context, cluster *survey.Cluster) *corev1.Secret {
	var secret corev1.Secret
	if c.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: cluster.Spec.KubeconfigSecret.Name}, &secret) != nil {
		return nil
	}
	return &secret
}

// linkConditions reports the link's status. What matters is whether the controller can connect, not whether this machine can.
func (c checker) linkConditions(cluster *survey.Cluster, relink string) []Finding {
	ready := cluster.Ready()
	switch {
	case ready == nil && salvage.FlawOf(cluster.Link).Status != "":
		return []Finding{Link.skip("its status cannot be read", "see the check "+string(Readable))}
	case cluster.IsUnreported():
		return []Finding{Link.fail("Pilotfish has not reported on the link as it is now specified",
			fmt.Sprintf("if this lasts, see that a pod runs and leads: kubectl -n %s get pods,leases", c.Namespace))}
	case cluster.Link.DeletionTimestamp != nil:
		return []Finding{Link.warn("it is being deleted: "+ready.Message, "wait for it to go")}
	case ready.Reason == string(problem.InvalidSpec):
		cause, cure := causeAndCure(*ready)
		return []Finding{Link.fail(cause, cure+": kubectl edit remotecluster "+cluster.Name)}
	case ready.Status != metav1.ConditionTrue:
		return []Finding{Link.fail(causeAndCure(*ready))}
	}
	findings := []Finding{Link.pass("Pilotfish is connected, to Kubernetes " + cluster.Link.Status.Version)}
	for _, condition := range cluster.Link.Status.Conditions {
		switch {
		case condition.Type == api.ConditionReachable && condition.Status == metav1.ConditionUnknown:
			findings = append(findings, Link.warn(causeAndCure(condition)))
		case condition.Status != metav1.ConditionFalse:
		case condition.Type == api.ConditionRenewing: // The link stops working when its token expires, within hours.
			findings = append(findings, Link.fail(causeAndCure(condition)))
		case condition.Type == api.ConditionReachable, condition.Type == api.ConditionEncrypted:
			findings = append(findings, Link.fail(causeAndCure(condition)))
		default:
			findings = append(findings, Link.warn(causeAndCure(condition)))
		}
	}
	expiry := cluster.Link.Status.CredentialsExpirationTime
	if cluster.Spec.TokenRenewal == nil && expiry != nil && time.Until(expiry.Time) < expiryNotice {
		findings = append(findings, Link.warn("its credentials expire at "+expiry.UTC().Format(time.RFC3339)+", and nothing renews them",
			"put new ones in its Secret, or run: "+relink))
	}
	return findings
}

func causeAndCure(condition metav1.Condition) (cause, cure string) {
	cause, cure = splitCure(condition.Message)
	return fmt.Sprintf("%s is %s (%s): %s", condition.Type, condition.Status, condition.Reason, cause), cure
}

// splitCure splits a message of the form "cause; cure". A message that joins several of those is left whole.
func splitCure(message string) (cause, cure string) {
	cause, cure, found := strings.Cut(message, "; ")
	if !found || strings.Contains(cure, "; ") {
		return message, "do as the message says"
	}
	return cause, cure
}
