package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/salvage"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

const defaultGracePeriod = time.Minute

// DefaultMaxSize is the default limit, in bytes, on the cache of one linked cluster. Ten thousand Services with ten
// endpoints each take about a fifth of it.
const DefaultMaxSize = 256 << 20

// MaxCleanup limits the wait for cleanup in a cluster that answers, but does not delete what we ask it to.
const MaxCleanup = 5 * time.Minute

// DroppedNamespaces returns those that a link no longer covers, and that its status says are not cleaned up yet.
func DroppedNamespaces(link *v1alpha1.RemoteCluster) []string {
	if len(link.Spec.Namespaces) == 0 {
		return nil
	}
	return sets.List(sets.New(link.Status.UsedNamespaces...).Delete(link.Spec.Namespaces...))
}

// Terms are a link's spec, with its selectors and ranges parsed.
type Terms struct {
	Spec v1alpha1.RemoteClusterSpec
	// Allowed are the spec's allowedCIDRs.
	Allowed endpoints.Ranges
	// Mirrors selects the remote Services to mirror.
	Mirrors labels.Selector

	// namespaces is the spec's namespaceSelector. It is nil if the spec is invalid.
	namespaces labels.Selector
	network    networkState
}

// ReadTerms parses a link's spec, and finds the mistakes that the CRD's schema cannot. For an invalid spec, only
// the Spec field of the terms is set.
func ReadTerms(spec v1alpha1.RemoteClusterSpec) (Terms, problem.Problem) {
	invalid := func(name string, err error) (Terms, problem.Problem) {
		return Terms{Spec: spec}, problem.Newf(problem.InvalidSpec, "spec.%s is not valid (%.300s); correct it", name, err.Error())
	}
	t := Terms{Spec: spec}
	var err error
	if t.namespaces, err = metav1.LabelSelectorAsSelector(cmp.Or(spec.NamespaceSelector, &metav1.LabelSelector{})); err != nil {
		return invalid("namespaceSelector", err)
	}
	exported := metav1.SetAsLabelSelector(labels.Set{api.LabelExport: "true"})
	if t.Mirrors, err = metav1.LabelSelectorAsSelector(cmp.Or(spec.Mirror.Selector, exported)); err != nil {
		return invalid("mirror.selector", err)
	}
	if t.Allowed, err = endpoints.ParseRanges(spec.AllowedCIDRs); err != nil {
		return invalid("allowedCIDRs", err)
	}
	if _, err = endpoints.ParseRanges(spec.Exposure.SourceRanges); err != nil {
		return invalid("exposure.sourceRanges", err)
	}
	if faults := apivalidation.ValidateAnnotations(spec.Exposure.Annotations, field.NewPath("annotations")); len(faults) > 0 {
		return invalid("exposure", errors.New(problem.FirstOf(faults)))
	}
	if err = tunnel.CheckAddress(spec.GatewayAddress); spec.GatewayAddress != "" && err != nil {
		return invalid(fmt.Sprintf("gatewayAddress %.80q", spec.GatewayAddress), err)
	}
	if t.WantsTunnel() && !spec.Peer {
		return invalid("network", errors.New("a Tunnel needs peer: true, because each cluster writes the endpoints of its own gateway"))
	}
	if spec.HealthCheck != nil && !t.Lists(spec.HealthCheck.Namespace) {
		return invalid("healthCheck", errors.New("its namespace must be one of spec.namespaces, because the link reads no other"))
	}
	return t, problem.Problem{}
}

// TermsOf is ReadTerms for a stored link, whose status may show a change of network, and part of whose spec may not
// have decoded.
func TermsOf(link *v1alpha1.RemoteCluster) (Terms, problem.Problem) {
	terms, invalid := ReadTerms(link.Spec)
	if flaw := salvage.FlawOf(link); flaw.Spec != "" {
		terms, invalid = Terms{Spec: link.Spec}, flaw.Problem()
	}
	terms.network = networkStateOf(link)
	return terms, invalid
}

// These watches are optional: when one is stale, only the work that needs it is affected. Any other stale watch
// puts its whole namespace out of contact.
const (
	// Exports are needed for imports.
	Exports = "serviceexports"
	// Nodes are needed to reach exposures through their node ports.
	Nodes = "nodes"
)

// StaleSince reports whether a namespace is affected by any stale watch, and the earliest time at which one was
// last current. A watch of Exports or Nodes counts only if it is among the needs.
func StaleSince(watches []v1alpha1.StaleWatch, namespace string, needs ...string) (since time.Time, stale bool) {
	for _, watch := range watches {
		needed := watch.Resource != Exports && watch.Resource != Nodes || slices.Contains(needs, watch.Resource)
		if needed && (watch.Namespace == "" || watch.Namespace == namespace) && (!stale || watch.LastContactTime.Time.Before(since)) {
			since, stale = watch.LastContactTime.Time, true
		}
	}
	return since, stale
}

// Valid reports whether the spec was parsed without a problem.
func (t Terms) Valid() bool { return t.namespaces != nil }

// Lists reports whether spec.namespaces is empty or includes a namespace.
func (t Terms) Lists(namespace string) bool {
	return len(t.Spec.Namespaces) == 0 || slices.Contains(t.Spec.Namespaces, namespace)
}

// Selects reports whether a namespace passes both spec.namespaces and spec.namespaceSelector.
func (t Terms) Selects(namespace *corev1.Namespace) bool {
	return t.Lists(namespace.Name) && (t.namespaces == nil || t.namespaces.Matches(labels.Set(namespace.Labels)))
}

// Follows reports whether the link may write: copies, and the endpoints of merged Services.
func (t Terms) Follows() bool { return ptr.Deref(t.Spec.Follow, true) }

// GracePeriod is how long the cluster's endpoints stay ready after contact is lost.
func (t Terms) GracePeriod() time.Duration {
	if t.Spec.GracePeriod == nil {
		return defaultGracePeriod
	}
	return t.Spec.GracePeriod.Duration
}

// MayDelete reports whether changing a link to the next terms could delete any Service. View.Wants says which.
func (t Terms) MayDelete(next Terms) bool {
	dropsNamespace := len(next.Spec.Namespaces) > 0 &&
		(len(t.Spec.Namespaces) == 0 || !sets.New(next.Spec.Namespaces...).HasAll(t.Spec.Namespaces...))
	return dropsNamespace || t.Follows() && !next.Follows() || t.Network() != next.Network()
}
