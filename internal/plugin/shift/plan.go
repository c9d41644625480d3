package shift

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// maxNamed is how many clusters a message names.
const maxNamed = 20

// lasting are the faults of the Weighted condition that other weights would not cure.
var lasting = []problem.Reason{problem.WeightsUnsupported, problem.InvalidSettings, problem.PortsExhausted, problem.Contested}

// plan is all that is decided before the first write.
type plan struct {
	// from are the weights that apply at the start or, if there are none, each cluster's number of ready endpoints.
	from  settings.Weights
	steps []step
	// watched are the clusters that gain. The shift goes back if one of them can take no connections.
	watched []string
	// noGateway is why connections will be spread over the clusters of positive weight, and not weighed.
	noGateway string
}

// planOf returns the plan for a request, or the reason to refuse it.
func planOf(r request, st state) (plan, error) {
	if err := cmp.Or(checkService(st), checkNames(r, st)); err != nil {
		return plan{}, err
	}
	p := plan{from: st.Settings.Weights, noGateway: st.whyNoGateway()}
	if p.from == nil {
		p.from = st.ReadyByCluster(st.Parts[0])
	}
	others := othersOf(r.to, p.from, st)
	if totalOf(others) == 0 && r.percent < whole {
		if why := st.whyUnfit(r.to); why != "" {
			return p, unfit(st, why)
		}
		return p, unfit(st, "no cluster but "+r.to+" can take the rest of the connections")
	}
	p.steps = stepsOf(r, p.from, others)
	if totalOf(others) == 0 { // A smaller share would still be all the connections.
		p.steps = p.steps[len(p.steps)-1:]
	}
	if err := p.chooseWatched(r, st); err != nil {
		return p, err
	}
	return p, p.checkGateway(st)
}

// checkService refuses a Service that this cluster's Pilotfish would not weigh.
func checkService(st state) error {
	svc := st.Service
	if svc == nil {
		return fmt.Errorf("namespace %s has no Service %s; check the name and --namespace", st.Key.Namespace, st.Key.Name)
	}
	var why string
	switch here, parent, reported := st.Parts[0], owner.ParentOf(svc), st.reported(); {
	case svc.DeletionTimestamp != nil:
		why = "it is being deleted"
	case owner.RoleOf(svc) == owner.Copy:
		why = "it is a copy, and takes its weights from the Service in cluster " + svc.Annotations[api.AnnotationOwnerCluster] +
			"; shift that one, with its --context"
	case parent != nil:
		why = fmt.Sprintf("it is Pilotfish's %s for Service %s; shift that one", owner.RoleOf(svc), parent.Name)
	case st.Kind == survey.Mirror || st.Kind == survey.Import:
		why = "it belongs to a mirror or an import; only a merged or followed Service has weights"
	case settings.WhyExcluded(svc) != "":
		why = settings.WhyExcluded(svc)
	case here.Standing != survey.Here || st.Kind != survey.Merged && st.Kind != survey.Followed:
		why = fmt.Sprintf("it is neither merged nor followed; label its namespace %s=merge or follow", api.LabelMode)
	case here.Party.HasOtherWriter():
		why = "another cluster's Pilotfish writes its endpoints; install Pilotfish here with its gateway, and run kubectl pilotfish mesh"
	case st.Invalid != nil:
		why = st.Invalid.Error()
	case slices.Contains(lasting, reported.Reason):
		why = cmp.Or(settings.WhyUnweighable(svc, st.Settings.Policy.Traffic), reported.Message)
	default:
		why = settings.WhyUnweighable(svc, st.Settings.Policy.Traffic)
	}
	if why != "" {
		return fmt.Errorf("cannot shift Service %s: %s", st.Key, why)
	}
	return nil
}

// checkNames refuses a cluster that is not known, whether it is the target or has a weight already.
func checkNames(r request, st state) error {
	if st.Service == nil {
		return nil
	}
	if _, known := st.HomeName(); !known {
		return fmt.Errorf("this cluster's name cannot be read from Deployment %s/%s, and the weights need it; "+
			"check your rights, and --pilotfish-namespace", st.survey.Namespace, survey.InstallName)
	}
	names := st.clusters()
	choices := "choose one of " + problem.Abridge(names, maxNamed)
	if st.survey.Unlisted != nil {
		choices += fmt.Sprintf(" (%v, so these are the ones that give the Service endpoints)", st.survey.Unlisted)
	}
	if slices.Contains(names[1:], names[0]) {
		return fmt.Errorf("%s is the name of both this cluster and a link, and weights cannot tell them apart; rename one", names[0])
	}
	if !slices.Contains(names, r.to) {
		return fmt.Errorf("%.80q is neither a link's name nor this cluster's; %s", r.to, choices)
	}
	if reported := st.reported(); reported.Reason == problem.UnknownCluster && st.survey.Unlisted != nil {
		return errors.New(reported.Message)
	}
	for _, name := range slices.Sorted(maps.Keys(st.Settings.Weights)) {
		if !slices.Contains(names, name) && st.survey.Unlisted == nil {
			return fmt.Errorf("annotation %s names %s, which is neither a link's name nor this cluster's; correct it first, and %s",
				api.AnnotationWeights, name, choices)
		}
	}
	return nil
}

// othersOf returns the proportions in which the clusters other than the target divide the rest. If none has a weight,
// those that can take connections get equal parts, and the ones that the weights name are preferred.
func othersOf(target string, from settings.Weights, st state) settings.Weights {
	others := settings.Weights{}
	maps.Copy(others, from)
	delete(others, target)
	for _, candidates := range [][]string{slices.Collect(maps.Keys(others)), st.clusters()} {
		if totalOf(others) > 0 {
			break
		}
		for _, name := range candidates {
			if name != target && st.whyUnfit(name) == "" {
				others[name] = 1
			}
		}
	}
	return others
}

// chooseWatched watches the target, unless its share falls. Going back would then send more to a cluster that may be
// failing, so it watches those that take over.
func (p *plan) chooseWatched(r request, st state) error {
	last := p.last().weights
	gainers := []string{r.to}
	if r.percent == 0 || survey.FractionOf(last, r.to) < survey.FractionOf(p.from, r.to) {
		gainers = slices.DeleteFunc(slices.Sorted(maps.Keys(last)), func(name string) bool { return name == r.to || last[name] == 0 })
	}
	p.watched = slices.DeleteFunc(slices.Clone(gainers), func(name string) bool { return st.whyUnfit(name) != "" })
	if len(p.watched) == 0 {
		return unfit(st, st.whyUnfit(gainers[0]))
	}
	// If the Service had no weights, the gateway itself may be why the target fails, and undoing the shift removes it.
	// So the target is watched even if its share falls.
	if st.Settings.Weights == nil && r.percent > 0 && !slices.Contains(p.watched, r.to) {
		if why := st.whyUnfit(r.to); why != "" {
			return unfit(st, why)
		}
		p.watched = append(p.watched, r.to)
	}
	return nil
}

func unfit(st state, why string) error {
	return fmt.Errorf("%s; to see more, run: kubectl pilotfish explain -n %s %s", why, st.Key.Namespace, st.Key.Name)
}

// checkGateway refuses what only a gateway can do. Without one, a linked cluster is either in use or not, and the
// local pods always are.
func (p *plan) checkGateway(st state) error {
	last := p.last()
	switch home := st.home(); {
	case p.noGateway == "":
		return nil
	case len(p.steps) > 1 || last.percent != 0 && last.percent != whole:
		return fmt.Errorf("only the gateway can give a cluster a part of the connections, and %s. "+
			"Without it, only --percent 0 or 100 in one step means anything", p.noGateway)
	case last.weights[home] == 0 && st.whyUnfit(home) == "":
		return fmt.Errorf("only the gateway can take connections away from the ready pods in %s, and %s", home, p.noGateway)
	default:
		return nil
	}
}

func (p *plan) last() step { return p.steps[len(p.steps)-1] }

// describe gives the shares that some weights come to, as in "east 10%, home 90%".
func describe(weights settings.Weights) string {
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		shares = append(shares, name+" "+survey.PercentOf(survey.FractionOf(weights, name)).String())
	}
	return cmp.Or(problem.Abridge(shares, maxNamed), "no ready endpoint")
}
