package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

func (c *command) undrain(ctx context.Context, s *survey.Survey, t target) error {
	if err := c.set(ctx, s, t, false); err != nil {
		return err
	}
	var (
		st  state
		err error
	)
	outcome := t.name + " is undrained"
	if c.dryRun {
		outcome = t.name + " would be undrained"
		st, err = c.readLinks(ctx, s, t)
	} else {
		st, err = c.await(ctx, s, t, goal{what: t.name + " to be undrained", pending: drained, lack: "it is still drained for", causes: hiddenDrains})
	}
	if err != nil {
		return err
	}

	var r report
	r.add("These still drain "+t.name+", or some of its Services", "something else still drains it", otherDrains(st))
	r.addUnread(st)
	return r.finish(c.env.Out, outcome, "")
}

func drainedWriters(r receiver) []string { return r.Drained }

// drained returns the receivers that have yet to use the target again, and that nothing is known to keep from it. A
// peer's slices count only for the own cluster, since our link's spec.drain never reached them.
func drained(st state) []receiver {
	return st.where(func(r receiver) bool {
		return (slices.ContainsFunc(r.Drained, st.isOurs) || len(r.Drained) > 0 && st.target.IsHome) && !st.isHeldBack(r)
	})
}

// isHeldBack reports whether an annotation in the target still drains the Service that a receiver gets endpoints from.
func (st state) isHeldBack(r receiver) bool {
	var source *corev1.Service
	if st.target.Contents != nil {
		// A mirror or an import records the name of its source, and other receivers have that name themselves.
		name := cmp.Or(owner.SourceName(r.service), r.service.Name)
		source = st.target.Service(client.ObjectKey{Namespace: r.service.Namespace, Name: name})
	}
	drain := topology.DrainOfService(&st.target.Cluster, source)
	return drain.By != "" || drain.Invalid != nil
}

// otherDrains lists what drains the target apart from what undrain has cleared, each with its cure.
func otherDrains(st state) (found []string) {
	name := st.target.Name
	switch whole := st.wholeDrain(); {
	case whole.By != "" && st.target.Spec.Peer:
		found = append(found, fmt.Sprintf("%s; run this with the --context of %[2]s: kubectl pilotfish undrain %[2]s", whole.By, name))
	case whole.By != "":
		found = append(found, whole.By+"; remove it in "+name)
	case whole.Invalid != nil:
		found = append(found, whole.Invalid.Error())
	}
	found = append(found, drainedServices(st.target)...)
	if !st.target.IsHome {
		for _, peer := range st.peers(st.where(func(r receiver) bool { return !st.isHeldBack(r) }), drainedWriters) {
			found = append(found, fmt.Sprintf("the Pilotfish in %s; run this with its --context: kubectl pilotfish undrain %s", peer, name))
		}
	}
	return found
}

// drainedServices lists the namespaces and Services whose own annotation drains them, or is mistyped.
func drainedServices(in *survey.Cluster) (found []string) {
	if in.Contents == nil {
		return nil
	}
	for _, svc := range in.Services() {
		namespace := in.Namespace(svc.Namespace)
		if drains, err := settings.Drained(svc, namespace); !drains && err == nil {
			continue
		}
		for _, choice := range settings.Choices(svc, namespace) {
			place := "Service " + svc.Namespace + "/" + svc.Name
			if choice.Namespace != "" {
				place = "namespace " + choice.Namespace
			}
			if choice.Key == api.AnnotationDrain {
				found = append(found, fmt.Sprintf("annotation %s of %s; remove it in %s", choice.Key, place, in.Name))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// hiddenDrains lists the drains that may be keeping the slices as they are, and that the command cannot see.
func hiddenDrains(st state) (causes []string) {
	if st.target.Unread != nil {
		causes = append(causes, fmt.Sprintf("An annotation in %s may still drain it. That cannot be checked, because %v",
			st.target.Name, st.target.Unread))
	}
	for _, peer := range perPeer(st.peers(drained(st), drainedWriters)) {
		causes = append(causes, fmt.Sprintf("The Pilotfish in %s still drains it. Check that it runs, "+
			"and run this with its --context: kubectl pilotfish undrain %s", peer, st.target.Name))
	}
	return causes
}
