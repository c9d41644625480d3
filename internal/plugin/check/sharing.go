package check

import (
	"context"
	"slices"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// sharing has the checks that need the Services and slices of every cluster. Its survey is not that of the other
// checks, because a failure to read those must not count as a failure of their visits.
type sharing struct {
	*survey.Survey
	env    *cli.Env
	reader *neighbours.Reader
}

// read returns a survey of all namespaces in every cluster. It takes the one that status has read, if that is whole.
func (s sharing) read(ctx context.Context, v verdict) (*survey.Survey, error) {
	if v.err == nil && v.namespace == "" {
		v.read.Reread(ctx, s.Survey)
		return v.read, nil
	}
	if err := s.ReadHome(ctx, survey.Scope{}); err != nil {
		return nil, err
	}
	s.ReadLinks(ctx, survey.Scope{})
	return s.Survey, nil
}

func (s sharing) run(ctx context.Context, v verdict) []Finding {
	var err error
	if s.Survey, err = s.read(ctx, v); err != nil {
		const what = "list Services and EndpointSlices in all namespaces"
		return []Finding{Peers.unable(what, err), Neighbours.unable(what, err)}
	}

	var all, shared []survey.Trace
	var findings []Finding
	for _, key := range s.Names() {
		failure := survey.Contain(func() {
			t := s.TraceName(key)
			all = append(all, t)
			if t.IsShared() {
				shared = append(shared, t)
			}
		})
		if !failure.None() {
			findings = append(findings, Peers.skip(splitCure(failure.Message)).about(key.String()))
		}
	}
	return slices.Concat(findings, s.peers(shared), s.clusterNames(shared), s.formerIDs(), s.drains(), s.linkedNamespaces(),
		s.weights(ctx, shared), s.neighbours(ctx, all))
}

// drains points out each drained cluster. That is no fault, but it is easy to forget.
func (s sharing) drains() (findings []Finding) {
	for _, cluster := range s.Clusters() {
		by := topology.DrainOf(&cluster.Cluster).By
		if by == "" {
			continue
		}
		cure := "when its maintenance is over, run kubectl pilotfish undrain " + cluster.Name
		if !cluster.IsHome && !cluster.Spec.Drain {
			cure += " in that cluster, or remove the annotation"
		}
		findings = append(findings, Drains.warn("it is drained by "+by+", so other clusters avoid its pods", cure).about(cluster.Name))
	}
	return findings
}

// linkedNamespaces finds mistakes on the Namespaces that count in the linked clusters, where no webhook may have seen them.
func (s sharing) linkedNamespaces() (findings []Finding) {
	for _, link := range s.Links {
		if link.Contents == nil {
			continue
		}
		for _, namespace := range link.Namespaces() {
			name := namespace.Name
			if !link.Covers(name, s.Home.Namespace(name)) && !slices.Contains(settings.ClusterNamespaces(), name) {
				continue
			}
			for _, warning := range settings.StoredNamespaceWarnings(namespace, s.Namespace) {
				cure := "correct or remove it, in " + link.Name + ": kubectl edit namespace " + name
				findings = append(findings, NamespaceLabels.fail(warning, cure).about(name+" in "+link.Name))
			}
		}
	}
	return findings
}
