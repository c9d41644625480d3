package neighbours

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/remote"
)

// maxErrorBytes bounds what a server can make us print.
const maxErrorBytes = 300

const withOwnContext = "read them with your own credentials: kubectl pilotfish check --link-context LINK=CONTEXT"

// Reader looks for the neighbours of Services. The zero value reads each linked cluster with the link's account.
type Reader struct {
	// contexts has the user's own kubeconfig context for some links.
	contexts map[string]string
}

// Bind adds the reader's flag to a command.
func (r *Reader) Bind(cmd *cobra.Command) {
	cmd.Flags().StringToStringVar(&r.contexts, "link-context", nil,
		"Look for neighbours in a linked cluster with a context of your kubeconfig, as LINK=CONTEXT")
}

// Read returns the warnings for some traces of a survey that has been read. It leaves the survey as it is. What it
// cannot read goes in the report, and so the only error is a mistake in the flag.
func (r *Reader) Read(ctx context.Context, env *cli.Env, s *survey.Survey, traces []survey.Trace) (Report, error) {
	fork, err := r.Prepare(env, s) // A visit that fails here must not make the cluster count as unread for the caller.
	if err != nil {
		return Report{}, err
	}
	around, unread := map[*survey.Cluster]*surroundings{}, map[*survey.Cluster]bool{}
	surroundingsOf := func(cluster *survey.Cluster) *surroundings {
		if around[cluster] == nil {
			around[cluster] = &surroundings{}
		}
		return around[cluster]
	}
	var sites []site
	var report Report
	for _, t := range traces {
		report.contain(s.Home.Name, t.Key, func() { sites = append(sites, sitesOf(t, surroundingsOf)...) })
		for _, part := range t.Parts {
			unread[part.Cluster] = unread[part.Cluster] || part.Standing == survey.Unread
		}
	}
	sitesIn := map[*surroundings][]site{}
	for _, at := range sites {
		sitesIn[at.surroundings] = append(sitesIn[at.surroundings], at)
	}

	all := tour{fork: fork}
	for _, cluster := range s.Clusters() {
		all.around = append(all.around, surroundingsOf(cluster))
	}
	all.visit(ctx, func(in *surroundings) bool { return len(sitesIn[in]) > 0 },
		func(ctx context.Context, in *surroundings, c client.Client) { in.read(ctx, c, sitesIn[in]) })
	compared := callersToCompare(sites)
	all.visit(ctx, func(in *surroundings) bool { return compared[in] },
		func(ctx context.Context, in *surroundings, c client.Client) { in.readNodes(ctx, c) })

	report.judge(sites)
	for _, t := range traces {
		for _, warning := range heldByAdmiralty(t.Service, t.NamespaceMode, t.Mode) {
			report.warn(t.Key, s.Home.Name, warning)
		}
	}
	surveyed := s.Clusters()
	for i, cluster := range fork.Clusters() {
		switch {
		case len(sitesIn[all.around[i]]) > 0, cluster.Admin != nil && cluster.Unread != nil:
			report.noteGaps(cluster, all.around[i])
		case unread[surveyed[i]]:
			report.skip(cluster.Name, "no neighbour was checked, because the cluster was not read", withOwnContext)
		}
	}
	return report, nil
}

// Prepare returns a fork of a survey that reads its links with the user's contexts, where the flag gives some. Through
// it, Read also sees a cluster whose link has an address that only pods can reach.
func (r *Reader) Prepare(env *cli.Env, s *survey.Survey) (*survey.Survey, error) {
	fork := s.Fork()
	return fork, cli.WithCode(cli.ExitUsage, r.useContexts(env, fork))
}

func (r *Reader) useContexts(env *cli.Env, s *survey.Survey) (err error) {
	for _, name := range slices.Sorted(maps.Keys(r.contexts)) {
		link := s.Link(name)
		if link == nil {
			return fmt.Errorf("--link-context: there is no link %q that you may see; give LINK=CONTEXT, with a link from kubectl get remoteclusters", name)
		}
		if link.Admin, err = env.ContextClient(r.contexts[name]); err != nil {
			return fmt.Errorf("--link-context: %w", err)
		}
	}
	return nil
}

// callersToCompare returns the clusters whose nodes are needed, because an ipBlock may or may not admit them.
func callersToCompare(sites []site) map[*surroundings]bool {
	compared := map[*surroundings]bool{}
	for _, at := range sites {
		for _, policy := range at.policies[at.service.Namespace] {
			for _, in := range policy.Spec.Ingress {
				if !(rule{peers: in.From}).hasBlockFor(nil) {
					continue
				}
				for _, c := range at.callers {
					compared[c.around] = compared[c.around] || len(c.pods) > 0
				}
			}
		}
	}
	return compared
}

// tour is a survey's clusters, with the surroundings of each in the same order.
type tour struct {
	fork   *survey.Survey
	around []*surroundings
}

// visit reads the wanted clusters at the same time.
func (t tour) visit(ctx context.Context, wanted func(*surroundings) bool, read func(context.Context, *surroundings, client.Client)) {
	var home sync.WaitGroup
	defer home.Wait()
	linked := map[*survey.Cluster]*surroundings{}
	for i, cluster := range t.fork.Clusters() {
		switch in := t.around[i]; {
		case !wanted(in):
		case cluster.IsHome:
			home.Go(func() { read(ctx, in, t.fork.Client) })
		default:
			linked[cluster] = in
		}
	}
	t.fork.Visit(ctx, slices.Collect(maps.Keys(linked)), func(ctx context.Context, cluster *survey.Cluster, c client.Client) error {
		// Visit has compared the cluster's ID with the link's, unless it may not read it. A user's context may lead
		// anywhere, so for one of those the ID must be readable.
		if cluster.Admin != nil {
			if _, err := remote.ClusterID(ctx, c); err != nil {
				return fmt.Errorf("finding out which cluster it leads to: %w", err)
			}
		}
		read(ctx, linked[cluster], c)
		return linked[cluster].failure
	})
}

// noteGaps records what could not be read in a cluster.
func (r *Report) noteGaps(cluster *survey.Cluster, in *surroundings) {
	const retry = "try again, with a longer --remote-timeout if it is a linked cluster"
	switch {
	case cluster.Unread != nil && cluster.Admin != nil:
		r.skip(cluster.Name, "neighbours were not checked with your context: "+cluster.Unread.Error(), "see that --link-context names a context of that cluster")
	case cluster.Unread != nil:
		r.skip(cluster.Name, "not every neighbour was checked: "+cluster.Unread.Error(), retry)
	case in.failure != nil:
		r.skip(cluster.Name, "not every neighbour was checked: "+problem.Shorten(in.failure.Error(), maxErrorBytes), retry)
	}
	if kinds := strings.Join(in.refused, ", "); kinds != "" && (cluster.IsHome || cluster.Admin != nil) {
		r.skip(cluster.Name, "these are unchecked, because you may not read them: "+kinds, "run the command as an administrator")
	} else if kinds != "" {
		r.skip(cluster.Name, "these are unchecked, because the link's account may not read them: "+kinds,
			withOwnContext)
	}
	if in.dnsConfigs != nil && in.coreDNSConfig() == nil && !in.runsKubeDNS() {
		r.skip(cluster.Name, "DNS for "+clusterSetZone+" is unchecked, because no Corefile is in a usual place", "look up an import's name from a pod")
	}
}
