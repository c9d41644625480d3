package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/install"
	"pilotfish.dev/pilotfish/test/internal/metric"
	"pilotfish.dev/pilotfish/test/internal/wait"
)

// idleFor is how long the controller must have had no work to count as idle.
const idleFor = time.Second

// awaitMetric waits until the samples that start with a prefix have a sum.
func awaitMetric(ctx context.Context, controller *install.Pilotfish, prefix string, want int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return wait.Until(ctx, fmt.Sprint(prefix, " to be ", want), func(ctx context.Context) error {
		page, err := controller.Metrics(ctx)
		if got := metric.Sum(page, prefix); err == nil && int(got) != want {
			time.Sleep(time.Second) // A scrape costs the controller time too.
			return fmt.Errorf("it is %v", got)
		}
		return err
	})
}

// awaitLinks waits until a controller that has just started leads, and all its links are ready.
func awaitLinks(ctx context.Context, controller *install.Pilotfish) error {
	var links v1alpha1.RemoteClusterList
	if err := controller.Cluster.List(ctx, &links); err != nil {
		return err
	}
	return awaitMetric(ctx, controller, "pilotfish_link_ready", len(links.Items))
}

// awaitImported waits until the controller has imported that many endpoints, in all clusters together.
func (s *stage) awaitImported(ctx context.Context, want int) error {
	return awaitMetric(ctx, s.Pilotfish, "pilotfish_imported_endpoints", want)
}

func (s *stage) idle(ctx context.Context) error { return awaitIdle(ctx, s.Pilotfish) }

// awaitIdle waits until the controllers have had no work for idleFor.
func awaitIdle(ctx context.Context, controllers ...*install.Pilotfish) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	before := -1.0
	return wait.Until(ctx, "the controller to be idle", func(ctx context.Context) error {
		var done, waiting float64
		for _, controller := range controllers {
			page, err := controller.Metrics(ctx)
			if err != nil {
				return err
			}
			// Each peer's card is read on a timer, which is no work that could be finished.
			sum := func(prefix string) float64 {
				return metric.Sum(page, prefix) - metric.Sum(page, prefix, `controller="tunnel/`)
			}
			done += sum("controller_runtime_reconcile_total")
			waiting += sum("workqueue_depth") + sum("controller_runtime_active_workers")
		}
		if done == before && waiting == 0 {
			return nil
		}
		before = done
		time.Sleep(idleFor)
		return errors.New("it is at work")
	})
}

// writes counts those of every Pilotfish to a resource, or to all if that is empty. Any write to a stand-in counts.
func (s *stage) writes(resource string) (int, error) {
	n := s.requests().writes
	for _, c := range s.all() {
		writes, err := c.Writes(cluster.Write{Resource: resource})
		if err != nil {
			return 0, err
		}
		n += len(slices.DeleteFunc(writes, func(w cluster.Write) bool { return !strings.HasSuffix(w.User, ":pilotfish") }))
	}
	return n, nil
}

func (s *stage) writesDuring(work func() error) (int, error) {
	before, err := s.writes("")
	if err := errors.Join(err, work()); err != nil {
		return 0, err
	}
	after, err := s.writes("")
	return after - before, err
}

type requests struct{ gets, lists, watches, writes int }

// requests counts what all the stand-ins have been asked.
func (s *stage) requests() (r requests) {
	for _, server := range s.standIns {
		r.gets += int(server.gets.Load())
		r.lists += int(server.lists.Load())
		r.watches += int(server.watches.Load())
		r.writes += int(server.writes.Load())
	}
	return r
}
