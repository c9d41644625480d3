package topology

import (
	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Mistakes returns what is wrong with the labels and settings of a Service that is merged or handed over, or whose
// user may have meant it to be merged.
func (g *Group) Mistakes(p Party) []problem.Problem {
	if p.Service == nil {
		return nil
	}
	mistakes := []problem.Problem{g.UnknownMode(p)}
	if p.Kind == Outsider {
		return mistakes
	}
	if p.Invalid != nil {
		mistakes = append(mistakes, problem.Newf(problem.InvalidSettings, "%v. No cluster is added or dropped until then", p.Invalid))
	}
	if !p.IsHome && !p.ClaimsItself() && settings.IsWeighted(p.Service) && CompanionOf(p.Objects, p.Service) == nil {
		mistakes = append(mistakes, problem.Newf(problem.InvalidSettings,
			"its selector has the key %[1]s, as one that was saved from a weighted Service does, and so matches no pod; "+
				`remove that there with kubectl patch service -n %[2]s %[3]s -p '{"spec":{"selector":{"%[1]s":null}}}'`,
			api.SelectorWeighted, p.Service.Namespace, p.Service.Name))
	}
	for _, name := range p.Settings.Clusters {
		switch link := g.view.Link(name); {
		case !g.view.Knows(name):
			mistakes = append(mistakes, unknownCluster(name, api.AnnotationClusters))
		case link != nil && link.InEffect() && !g.Covers(link):
			mistakes = append(mistakes, problem.Newf(problem.UnknownCluster,
				"the link does not cover this namespace; widen it, or take it out of annotation %s", api.AnnotationClusters).In(name))
		}
	}
	return append(mistakes, g.UnknownInFailoverOrder(p)...)
}

// UnknownMode reports a mistyped mode, on a Service's namespace or on the Service.
func (g *Group) UnknownMode(p Party) problem.Problem {
	if p.Namespace != nil && settings.NamespaceMode(p.Namespace, g.view.OwnNamespace) == settings.Unknown {
		return problem.Newf(problem.UnknownMode, "on namespace %s, %s", p.Namespace.Name, settings.UnknownMode(p.Namespace))
	}
	if value, labelled := p.Service.Labels[api.LabelMode]; labelled && !settings.IsMode(value) {
		return problem.Newf(problem.UnknownMode, "%s; correct it, or remove it", settings.UnknownServiceMode(p.Service))
	}
	return problem.Problem{}
}

// UnknownInFailoverOrder reports a misspelled cluster now, before a failover depends on it.
func (g *Group) UnknownInFailoverOrder(p Party) (problems []problem.Problem) {
	for _, name := range p.Settings.Policy.Order {
		if !g.view.Knows(name) {
			problems = append(problems, unknownCluster(name, api.AnnotationFailoverOrder))
		}
	}
	return problems
}

func unknownCluster(name, annotation string) problem.Problem {
	return problem.Newf(problem.UnknownCluster,
		"there is no such RemoteCluster; create it, or correct annotation %s. kubectl get remoteclusters lists the names", annotation).In(name)
}
