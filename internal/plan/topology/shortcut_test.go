package topology_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// checkShortcuts compares a whole plan at home with each shortcut that could have come before it. Every test of a
// fleet does this in each pass.
func (w *world) checkShortcuts(view topology.View, group *topology.Group, to topology.Party, whole topology.Plan) {
	for _, link := range view.Links {
		early, ok := group.Shortcut(to, link, w.now)
		if !ok {
			continue
		}
		for _, slice := range early.Slices {
			i := slices.IndexFunc(whole.Slices, func(other endpoints.Slice) bool { return other.Name == slice.Name })
			if i >= 0 && !cmp.Equal(slice, whole.Slices[i]) {
				w.t.Fatalf("the shortcut from %s differs from the whole plan:\n%s", link.Name, cmp.Diff(slice, whole.Slices[i]))
			}
		}
	}
}

func TestAShortcutIsTakenOnlyWhereNoOtherSourceHasASay(t *testing.T) {
	addressesIn := func(s *site) []string { return topology.OwnSlices(s.stored, s.web())[0].Endpoints[0].Addresses }
	for name, tt := range map[string]struct {
		service serviceChange
		change  func(w *world)
		taken   bool
	}{
		"a pod turns unready":         {change: func(w *world) { w.east.setReady(false) }, taken: true},
		"a pod is replaced":           {change: func(w *world) { addressesIn(w.east)[0] = w.allocate("east-9", "east") }, taken: true},
		"it takes another's address":  {change: func(w *world) { addressesIn(w.east)[0] = addressesIn(w.west)[0] }},
		"it has a new slice":          {change: func(w *world) { w.run(w.east) }},
		"it is drained":               {change: func(w *world) { w.east.web().Annotations = map[string]string{api.AnnotationDrain: "true"} }},
		"it is lost":                  {change: func(w *world) { w.silence(w.east, 2*w.east.GracePeriod()) }},
		"the Service is headless":     {service: headless},
		"the Service has weights":     {service: annotated(api.AnnotationWeights, "east=1")},
		"the settings cannot be read": {change: func(w *world) { annotated(api.AnnotationTraffic, "Sideways")(w.home.web()) }},
	} {
		w, changes := newWorld(t), []serviceChange{merged}
		if tt.service != nil {
			changes = append(changes, tt.service)
		}
		for _, in := range w.sites() {
			in.stored.Shop = w.home.stored.Shop
			w.create(in, changes...)
			w.run(in)
		}
		if w.sync(w.home, w.home.web()); tt.change != nil {
			tt.change(w)
		}
		group := w.view.Group(web)
		_, taken := group.Shortcut(group.AtHome(), w.east.Cluster, w.now)
		equal(t, "a shortcut when "+name, taken, tt.taken)
		w.checkShortcuts(w.view, group, group.AtHome(), w.decide(w.home, w.home.web()))
	}
}

func TestOnlyWhatAClusterImportsForItselfIsLabelledSo(t *testing.T) {
	isLabelled := func(plan topology.Plan) bool { return plan.Slices[0].Labels[api.LabelSelfImported] == "true" }
	w := newWorld(t)
	for _, in := range w.sites() {
		in.stored.Shop = w.home.stored.Shop
		w.create(in, merged)
		w.run(in)
	}
	equal(t, "the label at home", isLabelled(w.decide(w.home, w.home.web())), true)
	equal(t, "the label on an import", isLabelled(w.decide(w.home, w.export(w.east))), true)
	equal(t, "the label in a cluster that we write", isLabelled(w.decide(w.east, w.east.web())), false)
}
