package check

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// clusterRanges are the podCIDRs of a cluster's nodes. There are none if the nodes could not be listed.
type clusterRanges struct {
	cluster  string
	prefixes []netip.Prefix
}

func readPodRanges(ctx context.Context, c client.Reader) ([]netip.Prefix, error) {
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return nil, err
	}
	var prefixes []netip.Prefix
	for _, node := range nodes.Items {
		for _, cidr := range node.Spec.PodCIDRs {
			if prefix, err := netip.ParsePrefix(cidr); err == nil {
				prefixes = append(prefixes, prefix)
			}
		}
	}
	return prefixes, nil
}

// podRanges looks for overlaps among home and the Flat clusters. Two links count as well, because linked clusters get
// each other's pod addresses too.
func (c checker) podRanges(ctx context.Context, facts map[*survey.Cluster]*linkFacts) []Finding {
	var flat []clusterRanges
	for _, cluster := range c.Links {
		if cluster.Network() == v1alpha1.NetworkFlat && cluster.InEffect() {
			flat = append(flat, clusterRanges{cluster.Name, facts[cluster].podRanges})
		}
	}
	if len(flat) == 0 {
		return nil
	}
	var findings []Finding
	if atHome, err := readPodRanges(ctx, c.Client); err != nil {
		findings = append(findings, PodRanges.unable("list this cluster's nodes", err))
	} else {
		flat = slices.Insert(flat, 0, clusterRanges{c.Home.Name, atHome})
	}

	var unknown []string
	for _, ranges := range flat {
		if len(ranges.prefixes) == 0 {
			unknown = append(unknown, ranges.cluster)
		}
	}
	for _, found := range overlaps(flat) {
		first, second := flat[found[0].cluster].cluster, flat[found[1].cluster].cluster
		findings = append(findings, PodRanges.fail(
			fmt.Sprintf("%s in %s overlaps %s in %s, and both clusters are Flat", found[0].Prefix, first, found[1].Prefix, second),
			"give the clusters different pod ranges, or set network: Exposed on link "+second).about(second))
	}
	if len(unknown) > 0 {
		findings = append(findings, PodRanges.skip("no node's podCIDRs are known in "+abridge(unknown),
			"compare the ranges yourself, if the network plugin allocates them; a clash shows on a Service as AddressOverlap"))
	}
	return PodRanges.orPass(findings, "the pod ranges of the Flat clusters' nodes do not overlap")
}

// podRange is a node's range, with the index of its cluster.
type podRange struct {
	netip.Prefix
	cluster int
}

// overlaps returns pairs of ranges that overlap, the earlier cluster's first, and at most one pair for any two clusters.
//
// Two CIDR ranges overlap only if one contains the other. So it sorts them, and pairs each only with the widest range
// that contains it. If 255 clusters all use the same range, that gives 254 pairs, each with the first cluster, and not
// one for every two clusters.
func overlaps(clusters []clusterRanges) (found [][2]podRange) {
	var all []podRange
	for i, ranges := range clusters {
		for _, prefix := range ranges.prefixes {
			all = append(all, podRange{prefix.Masked(), i})
		}
	}
	slices.SortStableFunc(all, func(a, b podRange) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	var widest podRange
	paired := sets.New[[2]int]()
	for _, next := range all {
		if !widest.Overlaps(next.Prefix) {
			widest = next
			continue
		}
		pair := [2]podRange{widest, next}
		if widest.cluster > next.cluster {
			pair = [2]podRange{next, widest}
		}
		if key := [2]int{pair[0].cluster, pair[1].cluster}; key[0] != key[1] && !paired.Has(key) {
			paired.Insert(key)
			found = append(found, pair)
		}
	}
	return found
}
