package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// naming records what each installation calls each cluster.
type naming struct {
	// callers has, by cluster ID and then by name, the installations that use that name.
	callers map[string]map[string]sets.Set[string]
	// former are home's earlier IDs, which rightly have its name.
	former []string
}

func (n naming) add(id, name, caller string) {
	if id == "" || name == "" || slices.Contains(n.former, id) {
		return
	}
	if n.callers[id] == nil {
		n.callers[id] = map[string]sets.Set[string]{}
	}
	if n.callers[id][name] == nil {
		n.callers[id][name] = sets.New[string]()
	}
	n.callers[id][name].Insert(caller)
}

// clusterNames compares our names for the clusters with those in other installations' claims and slices. Settings and
// qualified pod names use those names, and so mean the same everywhere only if all agree.
func (s sharing) clusterNames(shared []survey.Trace) []Finding {
	n := naming{callers: map[string]map[string]sets.Set[string]{}, former: s.FormerIDs()}
	for _, t := range shared {
		for _, part := range t.Parts {
			claim := part.Party.Claim
			if part.Service == nil || claim.Holder == "" || claim.Holder == s.Home.ID {
				continue
			}
			n.add(claim.Holder, claim.Says().Name, claim.Says().Name)
			for _, slice := range part.Cluster.Imported(part.Service) {
				if slice.Labels[api.LabelOwnerClusterID] == claim.Holder {
					n.add(slice.Labels[api.LabelSourceClusterID], slice.Labels[api.LabelSourceCluster], claim.Says().Name)
				}
			}
		}
	}
	if len(n.callers) == 0 {
		return nil
	}
	for _, cluster := range s.Clusters() {
		if !cluster.IsHome || !s.FlagsHidden {
			n.add(cluster.ID, cluster.Name, "this cluster")
		}
	}
	return ClusterNames.orPass(n.findings(), "the other installations' claims and slices name each cluster as this one does")
}

func (n naming) findings() (findings []Finding) {
	const cure = "give each cluster its own --cluster-name (chart value clusterName), and name every link to it the same"
	idsOf := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(n.callers)) {
		var uses []string
		for _, name := range slices.Sorted(maps.Keys(n.callers[id])) {
			idsOf[name] = append(idsOf[name], id)
			uses = append(uses, fmt.Sprintf("%q by %s", name, abridge(sets.List(n.callers[id][name]))))
		}
		if len(uses) > 1 {
			findings = append(findings, ClusterNames.warn("one cluster is called "+strings.Join(uses, ", and ")+
				", so settings and qualified pod names differ between clusters", cure).about(id))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(idsOf)) {
		if ids := idsOf[name]; len(ids) > 1 {
			findings = append(findings, ClusterNames.warn("several clusters have this name, with the IDs "+abridge(ids), cure).about(name))
		}
	}
	return findings
}
