package link

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// member is one cluster of a mesh. Its name is the one that its controller has.
type member struct {
	*remoteCluster
	// existing are its links, as they were before the command.
	existing []v1alpha1.RemoteCluster
}

// openMember connects to a cluster, and checks that it has a Pilotfish that can be a peer.
func openMember(ctx context.Context, env *cli.Env, contextName string, options survey.Options) (member, error) {
	// The member is the home of its own links, so it needs an Env in which it is the current context.
	own := *env
	own.Kube = genericclioptions.NewConfigFlags(false)
	own.Kube.KubeConfig, own.Kube.Timeout, own.Kube.Context = env.Kube.KubeConfig, env.Kube.Timeout, &contextName
	c, err := remoteFlags{context: contextName}.open(ctx, &own)
	if err != nil {
		return member{}, err
	}
	links, err := c.links(ctx, env.PilotfishNamespace)
	if err != nil {
		return member{}, err
	}
	if err := c.requireField(ctx, "peer"); err != nil {
		return member{}, err
	}
	deployment := &appsv1.Deployment{ObjectMeta: named(env.PilotfishNamespace, survey.InstallName)}
	if found, err := c.find(ctx, deployment); err != nil {
		return member{}, err
	} else if !found {
		return member{}, fmt.Errorf("%s has no %s, whose arguments give the cluster's name; install Pilotfish there", c.name, c.describe(deployment))
	}
	s, err := survey.Open(ctx, &own, options)
	if err != nil {
		return member{}, fmt.Errorf("%s: %w", c.name, err)
	}
	if len(validation.IsDNS1123Label(s.Home.Name)) > 0 {
		return member{}, fmt.Errorf("%s is named %q, which cannot name a link; %s", c.name, s.Home.Name, renameCure)
	}
	c.name = s.Home.Name
	return member{c, links}, nil
}

func namesOf(members []member) sets.Set[string] {
	names := sets.New[string]()
	for _, m := range members {
		names.Insert(m.name)
	}
	return names
}

const renameCure = "set the chart value clusterName (flag --cluster-name)"

// checkNames requires each cluster to be named once, and to have one name throughout the mesh. Services' settings and
// pods' qualified names refer to clusters by name, so a name must mean the same everywhere.
//
// Whether a link that has a member's name leads to that member is left to linker.prepare, since it may be rebuilt.
func checkNames(members []member) error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	for i, m := range members {
		for _, earlier := range members[:i] {
			if earlier.id == m.id {
				fault("contexts %q and %q lead to the same cluster; leave one out", earlier.context, m.context)
			} else if earlier.name == m.name {
				fault("the clusters of contexts %q and %q are both named %s; %s to a name of its own in each, which is home by default",
					earlier.context, m.context, m.name, renameCure)
			}
		}
	}
	if len(faults) > 0 {
		return joinFew(faults)
	}
	byID := map[string]member{}
	for _, m := range members {
		byID[m.id] = m
	}
	for _, m := range members {
		for _, link := range m.existing {
			unlink := "kubectl pilotfish unlink " + link.Name + m.kubectlFlags
			to, isMember := byID[link.Status.ClusterID]
			if isMember && to.name != link.Name {
				fault("%s links the cluster of context %q as %s, but that is named %s; %s there to %s, or remove the link with `%s`",
					m.name, to.context, link.Name, to.name, renameCure, link.Name, unlink)
			} else if !isMember && link.Name == m.name {
				fault("%s links another cluster under its own name; %s to another name, or remove the link with `%s`", m.name, renameCure, unlink)
			}
		}
	}
	return joinFew(faults)
}

// outsiders returns a warning for each link from a member to a cluster that was not named.
func outsiders(members []member) (warnings []string) {
	names := namesOf(members)
	for _, m := range members {
		for _, link := range m.existing {
			if names.Has(link.Name) || link.DeletionTimestamp != nil {
				continue
			}
			what := link.Name
			if link.Spec.Peer {
				what = "the peer " + what
			} else if topology.ClusterOf(&link).Network() == v1alpha1.NetworkNone {
				continue
			}
			warnings = append(warnings, fmt.Sprintf("Warning: %s also links %s, which was not named. "+
				"A peer gets endpoints only from the clusters that it links itself; to link them all, add that one's context", m.name, what))
		}
	}
	return warnings
}

// isReadOnly reports whether the members are peers already, and none may write to another.
func isReadOnly(members []member) bool {
	found, names := false, namesOf(members)
	for _, m := range members {
		for _, link := range m.existing {
			if link.Spec.Peer && names.Has(link.Name) {
				if topology.ClusterOf(&link).Follows() {
					return false
				}
				found = true
			}
		}
	}
	return found
}
