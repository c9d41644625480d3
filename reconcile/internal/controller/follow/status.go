package follow

import (
	"cmp"
	"context"
	"slices"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// reportFollowed writes a source's conditions, but only once every link has an outcome. A new
// Service then costs one status write, however many links there are.
func (c *Controller) reportFollowed(ctx context.Context, src source, ofSelector problem.Problem, done exchange) error {
	if src.Invalid != nil {
		invalid := problem.Newf(problem.InvalidSettings, "%v. The copies stay as they are until then", src.Invalid)
		return c.report(ctx, src.Service, done.traffic.Weighing, []string{api.ConditionMerged},
			invalid.Condition(api.ConditionFollowed, "", ""), invalid.Condition(api.ConditionEndpointsSynced, "", ""))
	}
	links, known := c.gather(src, done.traffic)
	if !known {
		return nil
	}
	problems := slices.Concat([]problem.Problem{src.UnknownMode(done.party), ofSelector}, unusableNames(src, links), links.problems)
	if len(links.names) == 0 && src.Settings.Clusters == nil {
		problems = append(problems, problem.Newf(problem.NoLinks,
			"no link takes copies from this namespace; create a RemoteCluster, or check one's follow, namespaceSelector and namespaces%s",
			orSelector(src)))
	}
	links.traffic.Problems = append(links.traffic.Problems, src.UnknownInFailoverOrder(done.party)...)
	followed := problem.Join(problems...).Condition(api.ConditionFollowed, problem.Followed, cmp.Or(links.describe(), "it has no copy"))
	return c.report(ctx, src.Service, done.traffic.Weighing, []string{api.ConditionMerged}, append(links.traffic.Conditions(), followed)...)
}

// reportMerged writes a merged Service's conditions, once every link has an outcome.
func (c *Controller) reportMerged(ctx context.Context, src source, done exchange) error {
	links, known := c.gather(src, done.traffic)
	if !known || done.duty.Unsure {
		return nil
	}
	problems := slices.Concat(src.Mistakes(done.party), []problem.Problem{done.duty.Problem}, links.problems)
	reason, message := problem.Merged, links.describe()
	if len(links.names[merged]) == 0 {
		reason, message = problem.Alone, cmp.Or(message, "no linked cluster has a Service of this name yet")
	}
	drop, conditions := []string{api.ConditionFollowed}, links.traffic.Conditions()

	switch hasLinks := done.duty.Action != topology.Remove; {
	case !hasLinks && done.party.Claim.Holder != "" && !done.party.ClaimsItself():
		// The names in its settings are those of the other installation's links.
		problems, reason = nil, problem.Merged
		message = "the Pilotfish in " + done.party.Claim.Says().Name + " writes its endpoints, and reports on its link to this cluster"
		drop, conditions = append(drop, api.ConditionEndpointsSynced), nil
	case !hasLinks || src.Settings.Clusters == nil && !slices.ContainsFunc(src.links, src.mayMergeWith):
		problems = append(problems, problem.Newf(problem.NoLinks,
			"no link covers this namespace; create a RemoteCluster, or check one's namespaceSelector and namespaces%s", orSelector(src)))
	}
	if done.duty.Action == topology.Remove && src.Settings.Weights != nil {
		done.traffic.Weighing.Problem = problem.Newf(problem.NoLinks,
			"no link of this cluster's covers this namespace, so its gateway divides no connection; create a RemoteCluster, or widen one")
	}
	conditions = append(conditions, problem.Join(problems...).Condition(api.ConditionMerged, reason, message))
	return c.report(ctx, src.Service, done.traffic.Weighing, drop, conditions...)
}

// reportHandedOver writes the condition of another cluster's copy whose endpoints are ours to write. Its home reads
// that, and repeats any problem on the source.
func (c *Controller) reportHandedOver(ctx context.Context, src source, done exchange) error {
	if done.duty.Unsure {
		return nil
	}
	result := done.traffic
	result.Unsure = result.Unsure && done.duty.Problem.None()
	result.Problems = append(result.Problems, done.duty.Problem)
	return c.report(ctx, src.Service, result.Weighing, nil, result.Conditions()...)
}

func orSelector(src source) string {
	if src.Settings.ClusterSelector == nil {
		return ""
	}
	return ", and that its labels match annotation " + api.AnnotationClusterSelector
}

// unusableNames explains each name in a Service's clusters annotation that cannot be given a copy.
func unusableNames(src source, links gathered) []problem.Problem {
	const cure = "or take it out of annotation " + api.AnnotationClusters
	var problems []problem.Problem
	for _, name := range src.Settings.Clusters {
		var unusable problem.Problem
		switch l := src.links.Named(name); {
		case l == nil && name == src.Installation().Name, slices.Contains(links.names[merged], name):
		case l == nil:
			unusable = problem.Newf(problem.UnknownCluster, "there is no such RemoteCluster; create it, %s. No copy is deleted until then", cure)
		case l.Deleting:
			unusable = problem.Newf(problem.UnknownCluster, "there is no such RemoteCluster; create it, %s", cure)
		case l.Refused:
			unusable = notReady(l)
		case !l.Follows():
			unusable = problem.Newf(problem.UnknownCluster, "the link is read-only; set follow on it, %s", cure)
		case !l.Covers(src.Key.Namespace, src.Namespace):
			unusable = problem.Newf(problem.UnknownCluster, "the link does not cover this namespace; widen it, %s", cure)
		}
		problems = append(problems, unusable.In(name))
	}
	return problems
}
