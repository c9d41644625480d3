package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/link"
)

// fleet is a real home with peer links to a mesh of stand-ins, all of which merge the same Services.
type fleet struct {
	*stage
	name string
	// added and changed tell when home is seen to get a new imported slice, and an update of one.
	added, changed chan time.Time

	// startUp is from starting the controller until home has every slice, and imported what it has used by then.
	startUp  time.Duration
	imported usage
}

// measureFleet gives each size a home of its own. The smallest stays up, so that the largest can take turns with it.
func measureFleet(ctx context.Context, s *stage) ([]figure, error) {
	sizes := fleetSizes
	smallest := &fleet{stage: s}
	figures, err := smallest.measure(ctx, sizes[0])
	if err != nil {
		return figures, err
	}
	previous := smallest
	for i, links := range sizes[1:] {
		found, err := onStage(ctx, func(ctx context.Context, s *stage) ([]figure, error) {
			next, smaller := &fleet{stage: s}, previous
			previous = next
			figures, err := next.measure(ctx, links)
			if err != nil || i < len(sizes)-2 {
				return figures, err
			}
			change, err := next.changeOver(ctx, smallest)
			return append(append(figures, next.growthFrom(smaller)...), change), err
		})
		if figures = append(figures, found...); err != nil {
			return figures, err
		}
	}
	return figures, nil
}

func (f *fleet) measure(ctx context.Context, links int) (figures []figure, err error) {
	f.name = fmt.Sprint("fleet-", links)
	if err := f.link(ctx, links); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) ([]figure, error){f.measureImport, f.measureRest, f.measureRestart, f.measureReturn} {
		found, err := step(ctx)
		if err != nil {
			return figures, err
		}
		for _, row := range found {
			row.what = fmt.Sprintf("%d peers: %s", links, row.what)
			log.Printf("%s: %.3g; %s", row.what, row.value, row.detail)
			figures = append(figures, row)
		}
	}
	return figures, nil
}

// link makes the mesh and home's links to it, and leaves the controller stopped.
func (f *fleet) link(ctx context.Context, links int) error {
	if err := f.startWith(ctx, bed.Options{Alone: true}); err != nil {
		return err
	}
	if err := f.namespace(ctx, mergedNamespace, "merge"); err != nil {
		return err
	}
	var system corev1.Namespace
	if err := errors.Join(
		inParallel(0, *mergedServices, func(n int) error { return f.createService(ctx, f.Home, mergedNamespace, n) }),
		f.Home.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system), f.idle(ctx), f.Pilotfish.Stop(ctx), f.watchImports(ctx, links),
	); err != nil {
		return err
	}
	for n := range links {
		f.standIns = append(f.standIns, startStandIn(fmt.Sprint("peer-", n)))
	}
	return inParallel(0, links, func(n int) error {
		peer := link.New(f.standIns[n].name)
		peer.Spec.Peer = true
		return errors.Join(fillPeer(f.standIns, n, string(system.UID)), link.Create(ctx, f.Home, peer, f.standIns[n].kubeconfig()))
	})
}

func (f *fleet) watchImports(ctx context.Context, links int) error {
	slices, selector := f.users[f.Home].DiscoveryV1().EndpointSlices(mergedNamespace), api.LabelRole+"="+string(owner.Imported)
	list, err := slices.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err
	}
	// A busy API server ends the watches that fall behind.
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return slices.Watch(ctx, options)
		},
	})
	if err != nil {
		return err
	}
	f.added, f.changed = make(chan time.Time, links**mergedServices), make(chan time.Time, 1)
	go func() {
		for event := range watcher.ResultChan() {
			select {
			case map[watch.EventType]chan time.Time{watch.Added: f.added, watch.Modified: f.changed}[event.Type] <- time.Now():
			default: // Nobody waits for it.
			}
		}
	}()
	return nil
}

func (f *fleet) measureImport(ctx context.Context) ([]figure, error) {
	slices := len(f.standIns) * *mergedServices
	err := f.profiled(ctx, f.name+"-import", func() error {
		start := time.Now()
		if err := f.Pilotfish.Start(ctx, f.flags...); err != nil {
			return err
		}
		end, err := last(ctx, f.added, slices)
		if err != nil {
			return err
		}
		// For each slice at home the controller also holds the peer's Service, its slice and its claim.
		f.startUp = end.Sub(start)
		f.imported, err = f.usage(ctx, 4*slices)
		return err
	})
	writes, again := f.writes("")
	return []figure{{
		what: "start, until every slice is imported (s)", value: f.startUp.Seconds(), limit: noLimit,
		detail: fmt.Sprintf("%d slices, %d writes, %.1f s of CPU, %.0f MiB", slices, writes, f.imported.cpuSeconds, f.imported.residentMiB),
	}}, errors.Join(err, again, f.awaitImported(ctx, slices*peerEndpoints))
}

func (f *fleet) measureRest(ctx context.Context) ([]figure, error) {
	before, start := f.requests(), time.Now()
	length := 2 * *restFor // Watches are renewed within a minute, and that is part of the cost.
	r, err := f.rest(ctx, f.name, length)
	scraped := time.Now()
	page, again := f.Pilotfish.Metrics(ctx)
	scrape := time.Since(scraped)
	after, perMinute := f.requests(), 1/time.Since(start).Minutes()/float64(len(f.standIns))
	return []figure{
		{what: "resident memory (MiB)", value: r.residentMiB, limit: fleetMiB, detail: fmt.Sprintf("at rest; %.0f MiB at the peak", r.peakMiB)},
		{
			what: "CPU at rest (% of a core)", value: r.corePercent, limit: fleetRestPercent,
			detail: fmt.Sprintf("each peer serves %.1f gets, %.1f watches and %.1f lists a minute",
				float64(after.gets-before.gets)*perMinute, float64(after.watches-before.watches)*perMinute, float64(after.lists-before.lists)*perMinute),
		},
		{what: "writes at rest", value: float64(r.writes), limit: writesAtRest, detail: "in " + length.String()},
		{
			what: "series in a scrape", value: float64(strings.Count(page, "\n") - strings.Count(page, "\n#")), limit: noLimit,
			detail: fmt.Sprint("it took ", scrape.Round(time.Millisecond)),
		},
	}, errors.Join(err, again)
}

// recovery is what it took for every link to be ready, and the controller idle.
type recovery struct {
	took                time.Duration
	writes, sliceWrites int
	listsOfEachKind     float64
}

// recover does something that makes every link connect again.
func (f *fleet) recover(ctx context.Context, name string, cause func() error) (r recovery, err error) {
	writes, err := f.writes("")
	sliceWrites, again := f.writes("endpointslices")
	if err := errors.Join(err, again); err != nil {
		return r, err
	}
	lists := f.requests().lists
	if err := f.profiled(ctx, f.name+"-"+name, func() error {
		start := time.Now()
		if err := cause(); err != nil {
			return err
		}
		err := errors.Join(awaitLinks(ctx, f.Pilotfish), f.idle(ctx))
		r.took = time.Since(start) - idleFor
		return err
	}); err != nil {
		return r, err
	}
	r.writes, err = f.writes("")
	r.sliceWrites, again = f.writes("endpointslices")
	r.writes, r.sliceWrites = r.writes-writes, r.sliceWrites-sliceWrites
	r.listsOfEachKind = float64(f.requests().lists-lists) / float64(len(f.standIns)*len(watchedKinds))
	return r, errors.Join(err, again)
}

func (f *fleet) measureRestart(ctx context.Context) ([]figure, error) {
	if err := f.Pilotfish.Stop(ctx); err != nil {
		return nil, err
	}
	r, err := f.recover(ctx, "restart", func() error { return f.Pilotfish.Start(ctx, f.flags...) })
	u, again := f.used()
	return []figure{
		{what: "restart, until idle (s)", value: r.took.Seconds(), limit: noLimit, detail: fmt.Sprintf("%.1f s of CPU", u.cpuSeconds)},
		{what: "resident memory after a restart (MiB)", value: u.residentMiB, limit: fleetMiB, detail: fmt.Sprintf("%.0f MiB at the peak", u.peakMiB)},
		{what: "writes after a restart", value: float64(r.writes), limit: writesAtRest, detail: fmt.Sprint(r.sliceWrites, " to slices")},
		{what: "lists after a restart (for each link and kind)", value: r.listsOfEachKind, limit: listsOnConnecting},
	}, errors.Join(err, again)
}

// measureReturn cuts every link, and brings them all back once the controller has reported that.
func (f *fleet) measureReturn(ctx context.Context) ([]figure, error) {
	setDown := func(down bool) {
		for _, peer := range f.standIns {
			peer.setDown(down)
		}
	}
	start := time.Now()
	setDown(true)
	if err := errors.Join(awaitMetric(ctx, f.Pilotfish, "pilotfish_link_connected", 0), f.idle(ctx)); err != nil {
		return nil, err
	}
	outage := time.Since(start).Round(time.Second)
	r, err := f.recover(ctx, "return", func() error { setDown(false); return nil })
	return []figure{
		{what: "all links return, until idle (s)", value: r.took.Seconds(), limit: noLimit, detail: fmt.Sprint("after an outage of ", outage)},
		{what: "lists as they return (for each link and kind)", value: r.listsOfEachKind, limit: listsOnConnecting},
		{
			what: "writes as they return (for each link and Service)", value: float64(r.writes) / float64(len(f.standIns)+*mergedServices), limit: writesOnReturning,
			detail: fmt.Sprintf("%d, of which %d to slices", r.writes, r.sliceWrites),
		},
	}, err
}

// timeChange turns one endpoint's readiness over in a peer, and times that until a watch shows it at home.
func (f *fleet) timeChange(ctx context.Context) timer {
	return func(round int) (time.Duration, error) {
		time.Sleep(pause)
		peer, key := f.standIns[round%len(f.standIns)], client.ObjectKey{Namespace: mergedNamespace, Name: builtInName(round % *mergedServices)}
		slice, ok := peer.get("endpointslices", key).(*discoveryv1.EndpointSlice)
		if !ok {
			return 0, fmt.Errorf("%s has no slice %s", peer.name, key)
		}
		slice = slice.DeepCopy()
		conditions := &slice.Endpoints[0].Conditions
		conditions.Ready, conditions.Serving = new(!*conditions.Ready), new(!*conditions.Ready)
		if len(f.changed) > 0 {
			<-f.changed // It is from before the rounds.
		}
		start := time.Now()
		peer.put("endpointslices", slice)
		end, err := last(ctx, f.changed, 1)
		return end.Sub(start), err
	}
}

func (f *fleet) changeOver(ctx context.Context, smallest *fleet) (figure, error) {
	what := fmt.Sprintf("One endpoint's change with %d links (x with %d)", len(f.standIns), len(smallest.standIns))
	return f.compareProfiled(ctx, f.name+"-change", what, fleetChangeRatio, f.timeChange(ctx), smallest.timeChange(ctx))
}

func (f *fleet) growthFrom(smaller *fleet) []figure {
	what := fmt.Sprintf("from %d peers to %d", len(smaller.standIns), len(f.standIns))
	return append(growth(what, smaller.imported, f.imported), figure{
		what: "Start-up time, " + what + " (x the growth in objects)", limit: growthRatio,
		value:  float64(f.startUp) / float64(smaller.startUp) * float64(smaller.imported.objects) / float64(f.imported.objects),
		detail: fmt.Sprintf("%.1f s, %.1f s", smaller.startUp.Seconds(), f.startUp.Seconds()),
	})
}
