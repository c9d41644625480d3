package topology_test

import (
	"fmt"
	"testing"

	"pilotfish.dev/pilotfish/internal/plan/topology"
)

func TestALaneIsAloofOnlyWhileItsPeerLinksEveryCluster(t *testing.T) {
	f := newMesh(t)
	f.converge()
	isAloof := func() bool {
		view := f.installed[f.home].view
		group := view.Group(web)
		return group.Duty(group.In(view.Link(f.east.Name)), topology.Duty{}, f.now).Aloof
	}
	equal(t, "aloof in a whole mesh", isAloof(), true)
	f.connect(f.home, f.north)
	equal(t, "aloof once home has a link that east lacks", isAloof(), false)
	unanswered := f.installed[f.home].view.Link(f.north.Name)
	unanswered.ID, unanswered.Objects = "", nil
	equal(t, "aloof while that link has never answered", isAloof(), true)
}

// BenchmarkDecide plans a merged Service at home, which has three endpoints in each linked cluster.
func BenchmarkDecide(b *testing.B) {
	for _, links := range []int{2, 25, 255} {
		b.Run(fmt.Sprint(links), func(b *testing.B) {
			w := newWorld(b)
			w.view.Links = nil
			receiver := w.create(w.home, merged)
			for n := range links {
				link := w.link(fmt.Sprintf("link-%03d", n))
				link.stored.Shop = w.home.stored.Shop
				w.create(link, merged)
				w.run(link, link, link)
				one := link.stored.Slices[0]
				for _, other := range link.stored.Slices[1:] {
					one.Endpoints = append(one.Endpoints, other.Endpoints...)
				}
				link.stored.Slices = link.stored.Slices[:1]
			}
			if plan := w.sync(w.home, receiver); len(plan.Slices) != links {
				b.Fatalf("the plan has %d slices", len(plan.Slices))
			}
			b.ReportAllocs()
			for b.Loop() {
				w.decide(w.home, receiver)
			}
		})
	}
}
