package worst

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

// many is the length of a list or a map that the server limits only by the object's size. With
// the longest keys and values, so many labels come close to that limit.
const many = 1500

// generator draws objects for one namespace, from what a tenant can see there.
type generator struct {
	*rand.Rand
	cluster   *cluster.Cluster
	namespace *corev1.Namespace
	// server is the cluster's own API server, the only address that an object may have dialled.
	server netip.AddrPort
	// clusterID is this cluster's, and homeID that of the Pilotfish whose marks are forged.
	clusterID, homeID string
	// services are those that the namespace had, and those made since.
	services []*corev1.Service
	created  []client.Object
	// attempt counts the refusals of the shape that is being drawn.
	attempt int
}

func newGenerator(ctx context.Context, c *cluster.Cluster, namespace string) (*generator, error) {
	server, err := netip.ParseAddrPort(strings.TrimPrefix(c.Config.Host, "https://"))
	if err != nil || !server.Addr().IsLoopback() || c.Workloads {
		return nil, fmt.Errorf("cluster %s must be on loopback and run no pods, or its objects could cause traffic", c.Name)
	}
	g := &generator{cluster: c, namespace: &corev1.Namespace{}, server: server}
	var system corev1.Namespace
	var list corev1.ServiceList
	if err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return nil, err
	}
	if err := c.Get(ctx, client.ObjectKey{Name: namespace}, g.namespace); err != nil {
		return nil, err
	}
	if err := c.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	g.clusterID, g.homeID = string(system.UID), string(system.UID)
	for i := range list.Items {
		svc := &list.Items[i]
		g.services = append(g.services, svc)
		// In a remote, a copy gives away home's ID, unless somebody else has written that label.
		if slices.ContainsFunc(svc.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == owner.FieldManager && strings.Contains(entry.FieldsV1.String(), api.LabelOwnerClusterID)
		}) {
			g.homeID = svc.Labels[api.LabelOwnerClusterID]
		}
	}
	return g, nil
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func repeat[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// service returns one of the namespace's Services.
func (g *generator) service() *corev1.Service {
	if len(g.services) == 0 {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "absent", UID: "absent"}}
	}
	return pick(g, g.services...)
}

// meta returns the metadata of a new object with a short name.
func (g *generator) meta(stem string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: g.namespace.Name, Name: fmt.Sprintf("%s-%05x", stem, g.IntN(1<<20))}
}

// longMeta is meta with a name of the given length.
func (g *generator) longMeta(stem string, length int) metav1.ObjectMeta {
	meta := g.meta(stem)
	meta.Name += strings.Repeat("x", length-len(meta.Name))
	return meta
}

// word returns the longest DNS label, which is also the longest label value, for a number.
func word(i int) string { return fmt.Sprintf("w%062d", i) }

// longKey returns the longest label key for a number.
func longKey(i int) string {
	return strings.Repeat("d.", validation.DNS1123SubdomainMaxLength/2) + "d/" + word(i)
}

// pairs returns n labels. Every call gives the same first ones, so that selectors match.
func pairs(n int, key func(int) string) map[string]string {
	set := make(map[string]string, n)
	for i := range n {
		set[key(i)] = word(i)
	}
	return set
}

// ipv4 returns a different address for each number, in the range that is set aside for benchmarks.
func ipv4(i int) string { return fmt.Sprintf("198.19.%d.%d", i/250%256, i%250+1) }

// ipv6 is ipv4 in the range that is set aside for documentation.
func ipv6(i int) string { return fmt.Sprintf("2001:db8:bad::%x", i%0xffff+1) }

// condition is a metav1.Condition whose time can be any text.
type condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	Reason             string `json:"reason"`
	Message            string `json:"message"`
	LastTransitionTime string `json:"lastTransitionTime"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
}

type conditions struct {
	Conditions []condition `json:"conditions"`
}

var conditionTypes = []string{
	api.ConditionReady, api.ConditionFollowed, api.ConditionEndpointsSynced, api.ConditionExposed, api.ConditionMirrored,
	api.ConditionImported, api.ConditionRenewing, api.ConditionPublished, api.ConditionWeighted, "Valid", "Conflict",
}

// forgedConditions returns one of each type that Pilotfish writes, with the longest reasons and
// messages, and times and generations that cannot be.
func (g *generator) forgedConditions() conditions {
	return conditions{repeat(len(conditionTypes), func(i int) condition {
		return condition{
			Type:               conditionTypes[i],
			Status:             pick(g, "True", "False", "Unknown"),
			Reason:             pick(g, "Contested", "ProbePassed", "AssumedReady", "Unreadable", strings.Repeat("R", 1024)),
			Message:            pick(g, "", oddText, strings.Repeat("m", 32<<10)),
			LastTransitionTime: pick(g, "0001-01-01T00:00:01Z", "9999-12-31T23:59:59Z", time.Unix(0, 0).UTC().Format(time.RFC3339)),
			ObservedGeneration: pick[int64](g, 0, 1, 1<<53),
		}
	})}
}

// unreadableConditions returns one whose time a CRD's schema accepts, and Go does not.
func (g *generator) unreadableConditions() conditions {
	return conditions{[]condition{{
		Type: pick(g, api.ConditionReady, "Example"), Status: "True", Reason: "Example",
		LastTransitionTime: pick(g, "2026-12-25t20:00:00z", "2026-12-25T20:00:00z", "2026-12-25t20:00:00+00:00"),
	}}}
}
