package check

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// peers reports the Services whose endpoints are not written as the links intend. A link cannot read another
// cluster's RemoteClusters, so the claims on shared Services are the only evidence.
func (s sharing) peers(shared []survey.Trace) (findings []Finding) {
	servicesIn := map[*survey.Cluster][]*survey.Part{}
	for _, t := range shared {
		for i := range t.Parts {
			if part := &t.Parts[i]; part.Service != nil {
				servicesIn[part.Cluster] = append(servicesIn[part.Cluster], part)
			}
		}
	}
	for _, cluster := range s.Clusters() {
		for _, finding := range checkWriters(cluster, servicesIn[cluster]) {
			findings = append(findings, finding.about(cluster.Name))
		}
	}
	return findings
}

func checkWriters(cluster *survey.Cluster, shared []*survey.Part) (findings []Finding) {
	var problems []problem.Problem
	affected, claimed := map[problem.Problem][]string{}, 0
	for _, part := range shared {
		if part.Party.ClaimsItself() {
			claimed++
		}
		if found := part.Duty.Problem; !found.None() {
			if affected[found] == nil {
				problems = append(problems, found)
			}
			affected[found] = append(affected[found], client.ObjectKeyFromObject(part.Service).String())
		}
	}
	for _, found := range problems {
		cause, cure := splitCure(found.Message)
		findings = append(findings, Peers.fail(fmt.Sprintf("%s for %s: %s", found.Reason, abridge(affected[found]), cause), cure))
	}
	switch {
	case len(findings) > 0 || !cluster.Spec.Peer || !cluster.InEffect():
		return findings
	case cluster.Unread != nil:
		return []Finding{Peers.skip("its claims were not read: "+cluster.Unread.Error(), "")}
	case claimed == 0:
		return []Finding{Peers.skip("it has no shared Service yet, so no claim shows its links", "run kubectl pilotfish check there too")}
	default:
		const message = "its Pilotfish has claimed its shared Services (%d), and links every cluster that has them"
		return []Finding{Peers.pass(fmt.Sprintf(message, claimed))}
	}
}
