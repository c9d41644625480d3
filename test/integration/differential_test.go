package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

var differentialSeeds = flag.Uint64("differential-seeds", 2, "how many random sequences of each kind TestDifferential runs")

const (
	differentialWrites = 16
	// exemptKey is left alone by the no-prefix regexp, in the sequences that have one.
	exemptKey = "zone"
)

// TestDifferential makes the same random writes to a Service in an opted-in
// namespace and to its twin in a plain one, which shows what each write means.
//
// Helm and kubectl share a Service only while it is rerouted. In the Original
// form, Helm does not send a pair that kubectl has already stored, so admission
// cannot learn that the chart has it.
func TestDifferential(t *testing.T) {
	t.Parallel()
	runDifferential(t, differentialKinds, newTwins)
}

// differentialKind is a family of random sequences.
type differentialKind struct {
	name  string
	tools []authorTool
	moves func(*twins) []selectorMove
}

var (
	kubectlTools      = []authorTool{clientSideApply, serverSideApply, kubectlPatch, kubectlReplace, kubectlSet}
	helmTools         = []authorTool{clientSideHelm, serverSideHelm}
	everyTool         = slices.Concat(kubectlTools, helmTools)
	differentialKinds = []differentialKind{
		{"all", everyTool, func(*twins) []selectorMove { return []selectorMove{thereAndBack} }},
		{"kubectl", kubectlTools, (*twins).possibleMoves},
		{"helm", helmTools, (*twins).possibleMoves},
	}
)

func runDifferential(t *testing.T, kinds []differentialKind, newPair func(t *testing.T, withRegexp bool) *twins) {
	t.Helper()
	for _, kind := range kinds {
		for seed := range *differentialSeeds {
			t.Run(fmt.Sprintf("%s-%d", kind.name, seed), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(seed, uint64(len(kind.tools))))
				pair := newPair(t, seed%2 == 1)
				creators := slices.DeleteFunc(slices.Clone(kind.tools), func(tool authorTool) bool { return !slices.Contains(manifestTools, tool) })
				pair.write(drawOne(random, creators), drawSelector(random))
				for range differentialWrites - 1 {
					tool := drawOne(random, kind.tools)
					if random.IntN(3) == 0 {
						pair.move(drawOne(random, kind.moves(pair)))
						if pair.lastTool.isServerSide() {
							tool = pair.lastTool
						}
					}
					pair.write(tool, drawSelector(random))
				}
			})
		}
	}
}

// TestDifferentialEveryMove leaves it to no seed whether a server-side apply
// follows each move.
func TestDifferentialEveryMove(t *testing.T) {
	t.Parallel()
	for _, tool := range []authorTool{serverSideApply, serverSideHelm} {
		t.Run(string(tool), func(t *testing.T) {
			t.Parallel()
			pair := newTwins(t, false)
			pair.write(tool, "app=web")
			for i, move := range []selectorMove{toOriginal, toRerouted, toFollow, optIn, toRerouted, optOut, optIn, toRerouted, exemptService, optIn} {
				pair.move(move)
				// Only a different value can conflict.
				pair.write(tool, fmt.Sprintf("app=web-%d", i))
			}
		})
	}
}

func drawOne[T authorTool | selectorMove | string](random *rand.Rand, from []T) T {
	return from[random.IntN(len(from))]
}

// drawSelector has few keys and values, so that writes often repeat or undo one
// another. One key is never exempt: Helm's client-side upgrade to a chart with
// only exempt keys reaches admission as a write that changes nothing.
func drawSelector(random *rand.Rand) string {
	keys, values := []string{"app", "tier", "app.kubernetes.io/name"}, []string{"a", "b"}
	selector := labels.Set{drawOne(random, keys): drawOne(random, values)}
	for _, key := range append(keys, exemptKey) {
		if random.IntN(5) < 2 {
			selector[key] = drawOne(random, values)
		}
	}
	return selector.String()
}

// selectorMove is a change to the opted-in twin that its author does not make.
type selectorMove string

const (
	toOriginal    selectorMove = "restore"
	toRerouted    selectorMove = "reroute"
	thereAndBack  selectorMove = "restore and reroute"
	toFollow      selectorMove = "change the namespace to follow"
	toMerge       selectorMove = "change the namespace to merge"
	optOut        selectorMove = "opt the namespace out"
	exemptService selectorMove = "label the Service off"
	optIn         selectorMove = "opt in again"
	reweigh       selectorMove = "remove the namespace's weights and add them again"
)

// twins are the Service web in two namespaces.
type twins struct {
	t              *testing.T
	cluster        *cluster.Cluster
	optedIn, plain string
	annotations    map[string]string

	// form is the one that the opted-in twin should have, and empty while it is
	// outside the reroute mode.
	form settings.Form
	// weights is the default of the opted-in twin's namespace, which has no effect while optedOut.
	weights  string
	optedOut bool
	labels   map[string]string
	lastTool authorTool
}

func newTwins(t *testing.T, withRegexp bool) *twins {
	t.Helper()
	return twinsIn(t, home, newNamespace(t, settings.Reroute, east, west), newNamespace(t, settings.Off), withRegexp)
}

// twinsIn takes a namespace in mode reroute, and one with no mode.
func twinsIn(t *testing.T, c *cluster.Cluster, optedIn, plain string, withRegexp bool) *twins {
	pair := &twins{t: t, cluster: c, optedIn: optedIn, plain: plain, form: settings.Rerouted}
	if withRegexp {
		pair.annotations = map[string]string{admiralty.AnnotationNoPrefix: "^" + exemptKey + "="}
	}
	return pair
}

func (p *twins) write(tool authorTool, selector string) {
	p.t.Helper()
	// Taking the selector from another tool needs force in any namespace. A tool
	// that wrote last must never need it, whatever Pilotfish has done since.
	var flags []string
	if tool.isServerSide() && tool != p.lastTool {
		flags = []string{"--force-conflicts"}
	}
	p.t.Log(tool, flags, selector)
	for _, namespace := range []string{p.plain, p.optedIn} {
		svc := authored(p.t, namespace, selector, p.annotations)
		if tool == kubectlReplace {
			svc.Labels = p.labels
		}
		_, err := tool.writeTo(p.t, p.cluster, svc, flags...)
		must(p.t, err)
	}
	if p.lastTool == "" {
		await(p.t, p.cluster, p.optedIn, "web", p.hasForm) // A new Service goes to the gateway only once that is listed.
	}
	p.lastTool = tool
	p.compare()
}

func (p *twins) possibleMoves() []selectorMove {
	switch p.form {
	case settings.Rerouted:
		return []selectorMove{toOriginal, toOriginal, toFollow, optOut, exemptService}
	case settings.Original:
		return []selectorMove{toRerouted, toRerouted, toRerouted, optOut}
	default:
		return []selectorMove{optIn}
	}
}

func (p *twins) move(move selectorMove) {
	p.t.Helper()
	p.t.Log(move)
	switch move {
	case toOriginal:
		p.setForm(settings.Original)
	case toRerouted:
		p.setForm(settings.Rerouted)
	case thereAndBack:
		p.setForm(settings.Original)
		p.setForm(settings.Rerouted)
	case toFollow:
		p.setModes(settings.Follow, nil, "")
	case toMerge:
		p.setModes(settings.Merge, nil, "")
	case reweigh:
		weights := p.weights
		p.setWeights("")
		p.setWeights(weights)
	case optOut:
		p.setModes(settings.Off, nil, "")
	case exemptService:
		p.setModes(settings.Reroute, map[string]string{api.LabelMode: string(settings.Off)}, "")
	case optIn:
		p.setModes(settings.Reroute, nil, settings.Original)
	}
}

// setForm does as the controller does when pods come and go. With none, the
// controller leaves the annotation as it finds it.
func (p *twins) setForm(form settings.Form) {
	p.t.Helper()
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, api.AnnotationSelector, form)
	must(p.t, p.cluster.Patch(p.t.Context(), newService(p.optedIn, "web"), mergePatch(patch)))
	p.form = form
	p.compare()
}

// setWeights sets or removes the namespace's default, and waits for the selector to follow.
func (p *twins) setWeights(weights string) {
	p.t.Helper()
	setOnNamespace(p.t, p.cluster, p.optedIn, api.AnnotationWeights, weights)
	p.weights = weights
	await(p.t, p.cluster, p.optedIn, "web", p.hasForm)
	p.compare()
}

// setModes relabels the namespace and the Service, and waits for the form that follows.
func (p *twins) setModes(namespace settings.Mode, serviceLabels map[string]string, form settings.Form) {
	p.t.Helper()
	edit(p.t, p.cluster, "", p.optedIn, func(n *corev1.Namespace) { metav1.SetMetaDataLabel(&n.ObjectMeta, api.LabelMode, string(namespace)) })
	if !maps.Equal(p.labels, serviceLabels) {
		edit(p.t, p.cluster, p.optedIn, "web", func(svc *corev1.Service) {
			delete(svc.Labels, api.LabelMode)
			svc.Labels = labels.Merge(svc.Labels, serviceLabels)
		})
	}
	p.labels, p.form, p.optedOut = serviceLabels, form, namespace == settings.Off || serviceLabels != nil
	await(p.t, p.cluster, p.optedIn, "web", p.hasForm)
	p.compare()
}

func (p *twins) hasForm(svc *corev1.Service) error {
	if got := settings.Form(svc.Annotations[api.AnnotationSelector]); got != p.form {
		return fmt.Errorf("its form is %q, not %q", got, p.form)
	}
	return leadsToGateway(p.weights != "" && !p.optedOut)(svc)
}

// compare does not wait: admission has to get it right in the request itself.
func (p *twins) compare() {
	p.t.Helper()
	author := get[corev1.Service](p.t, p.cluster, p.plain, "web").Spec.Selector
	svc := get[corev1.Service](p.t, p.cluster, p.optedIn, "web")
	must(p.t, p.hasForm(svc))
	delete(svc.Spec.Selector, api.SelectorWeighted)
	switch {
	case p.form != settings.Rerouted:
		must(p.t, hasSelector(author)(svc))
	case p.annotations != nil:
		must(p.t, storedRerouted(svc, labels.Set(author).String(), exemptKey))
	default:
		must(p.t, storedRerouted(svc, labels.Set(author).String()))
	}
}

// storedRerouted checks that svc holds the rerouted form of a sorted "k=v,k=v",
// and has it saved. It shares no code with the rewrite that it judges.
func storedRerouted(svc *corev1.Service, author string, exempt ...string) error {
	if saved := svc.Annotations[admiralty.AnnotationOriginalSelector]; saved != author {
		return fmt.Errorf("its saved selector is %q, not %q", saved, author)
	}
	want := map[string]string{}
	for pair := range strings.SplitSeq(author, ",") {
		key, value, _ := strings.Cut(pair, "=")
		if !slices.Contains(exempt, key) {
			key = admiralty.Prefix + path.Base(key)
		}
		want[key] = value
	}
	return hasSelector(want)(svc)
}
