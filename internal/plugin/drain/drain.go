package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

func (c *command) drain(ctx context.Context, s *survey.Survey, t target) error {
	if err := c.set(ctx, s, t, true); err != nil {
		return err
	}
	var (
		st  state
		err error
	)
	if c.dryRun {
		if st, err = c.readLinks(ctx, s, t); err == nil {
			st.replan()
		}
	} else {
		st, err = c.await(ctx, s, t, goal{what: t.name + " to drain", pending: undrained, lack: "it is still used by", causes: slowPeers})
	}
	if err != nil {
		return err
	}

	outcome, success := t.name+" is drained", ": it gets no new connections from "+problem.Abridge(st.otherNames(), maxClusters)
	if c.dryRun {
		outcome, success = t.name+" would be drained", ", and every Service has somewhere else to go"
	}
	var r report
	senders := st.where(st.isBeyondDrain)
	r.add("Another Pilotfish writes the slices of these Services, and they still send to "+t.name, "a peer still sends there", namesOf(senders))
	r.note("These Services have nowhere else to go, so their requests fail if the pods in "+t.name+" stop", "some Services still need its pods",
		namesOf(st.where(func(r receiver) bool { return r.LastResort && !st.isBeyondDrain(r) })))
	r.note("These headless Services keep the named pods of "+t.name+" in DNS", "its named pods stay in DNS",
		namesOf(st.where(func(r receiver) bool { return r.Named })))
	r.addUnread(st)
	if len(st.others()) == 0 {
		r.add("This cluster has no links, so no other cluster's slices are checked", "no other cluster could be read",
			[]string{"to check those of a cluster that links it, run kubectl pilotfish status there"})
	}
	err = r.finish(c.env.Out, outcome, success)
	if len(senders) > 0 {
		return fmt.Errorf("the Pilotfish in %s still sends to %s, because a link's spec.drain counts only in the slices that this one writes. "+
			"spec.drain stays set until you run undrain here. To drain the whole cluster, %s",
			strings.Join(perPeer(st.peers(senders, liveWriters)), " and in "), t.name, wholeDrainCommand(st.target))
	}
	if idle := idlePeers(st); len(idle) > 0 {
		c.env.Progressf("Only this Pilotfish treats %s as drained, so %s may yet send there. To prevent that, %s",
			t.name, problem.Abridge(idle, maxClusters), wholeDrainCommand(st.target))
	}
	return err
}

func liveWriters(r receiver) []string { return r.Live }

// undrained returns the receivers that have yet to follow the drain, and will.
func undrained(st state) []receiver {
	return st.where(func(r receiver) bool {
		return slices.ContainsFunc(r.Live, st.isOurs) || len(r.Live) > 0 && !st.isBeyondDrain(r)
	})
}

// isBeyondDrain reports whether a receiver sends to the target through another installation, which has no cause to stop.
func (st state) isBeyondDrain(r receiver) bool {
	return slices.ContainsFunc(r.Live, func(writer string) bool { return !st.isOurs(writer) }) && st.wholeDrain().By == ""
}

func slowPeers(st state) (causes []string) {
	for _, peer := range perPeer(st.peers(undrained(st), liveWriters)) {
		causes = append(causes, fmt.Sprintf("The Pilotfish in %s still sends there. Check that it runs, "+
			"is of a version that knows draining, and has a Ready link to %s", peer, st.target.Name))
	}
	return causes
}

// idlePeers returns the peers that a drain of a link does not bind. They may begin to use the target, as by failing over.
func idlePeers(st state) (names []string) {
	for _, cluster := range st.others() {
		if cluster.Spec.Peer && st.wholeDrain().By == "" {
			names = append(names, cluster.Name)
		}
	}
	return names
}

// wholeDrainCommand says how to drain a linked cluster for all that link it. Only a peer is known to run Pilotfish.
func wholeDrainCommand(link *survey.Cluster) string {
	command := fmt.Sprintf("kubectl annotate --overwrite namespace %s %s=true", metav1.NamespaceSystem, api.AnnotationDrainCluster)
	if link.Spec.Peer {
		command = "kubectl pilotfish drain " + link.Name
	}
	return fmt.Sprintf("run this with the --context of %s: %s", link.Name, command)
}
