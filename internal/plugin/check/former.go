package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// formerIDs finds what this cluster made before it was rebuilt, and checks the IDs that the controller was given for that.
func (s sharing) formerIDs() (findings []Finding) {
	given, usable := s.FormerIDs(), s.View().Policy.Installation.Former
	for _, id := range given {
		if !slices.Contains(usable, id) {
			findings = append(findings, FormerIDs.fail("it is the ID of a linked cluster that answers, so it is not used",
				"take it out of --former-cluster-ids (chart value formerClusterIDs)").about(id))
		}
	}
	for _, cluster := range s.Clusters() {
		if cluster.Contents == nil {
			if len(given) > 0 && cluster.Unread != nil {
				findings = append(findings, FormerIDs.skip("it was not read: "+cluster.Unread.Error(), "").about(cluster.Name))
			}
			continue
		}
		for _, finding := range s.earlierObjects(cluster, given, usable) {
			findings = append(findings, finding.about(cluster.Name))
		}
	}
	if len(given) == 0 {
		return findings
	}
	return FormerIDs.orPass(findings, "no Service or slice bears a former ID any more, so --former-cluster-ids can be removed")
}

// earlierObjects reports what bears a usable former ID in a cluster, or home's name with an ID that nobody knows.
func (s sharing) earlierObjects(cluster *survey.Cluster, given, usable []string) (findings []Finding) {
	marked, namesakes := marksIn(cluster, s.Home.Name)
	for _, id := range slices.Sorted(maps.Keys(marked)) {
		isKnown := id == s.Home.ID || s.LinkTo(id) != nil
		switch {
		case slices.Contains(usable, id):
			findings = append(findings, FormerIDs.warn(
				fmt.Sprintf("these Services, or their slices, still bear the former ID %s: %s", id, abridge(marked[id])),
				"create their sources here, and Pilotfish re-owns them; delete those that are no longer needed"))
		case namesakes[id] && !isKnown && !s.FlagsHidden && s.Home.ID != "":
			findings = append(findings, FormerIDs.warn(
				fmt.Sprintf("these Services, or their slices, were made by a cluster with this one's name and another ID: %s", abridge(marked[id])),
				fmt.Sprintf("if this cluster was rebuilt, set --former-cluster-ids=%s (chart value formerClusterIDs); "+
					"otherwise give the clusters different names", strings.Join(append(slices.Clone(given), id), ","))))
		}
	}
	return findings
}

// marksIn returns, by installation ID, the Services in a cluster that it made or made slices for. namesakes has the
// IDs of those installations that recorded the given name.
func marksIn(cluster *survey.Cluster, name string) (marked map[string][]string, namesakes map[string]bool) {
	marked, namesakes = map[string][]string{}, map[string]bool{}
	for _, svc := range cluster.Services() {
		key := client.ObjectKeyFromObject(svc)
		objects := []client.Object{svc}
		for _, slice := range cluster.SlicesOf(key) {
			objects = append(objects, slice)
		}
		for _, object := range objects {
			if maker, made := owner.MakerOf(object); made {
				marked[maker.ID] = append(marked[maker.ID], key.String())
				namesakes[maker.ID] = namesakes[maker.ID] || maker.Name == name
			}
		}
		if claim := topology.ClaimOn(cluster.Contents, svc); claim.Says().Name == name {
			namesakes[claim.Holder] = true
		}
	}
	for id, keys := range marked {
		marked[id] = slices.Compact(keys)
	}
	return marked, namesakes
}
