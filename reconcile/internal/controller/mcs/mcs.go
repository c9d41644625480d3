// Package mcs is the controller for the Multi-Cluster Services API. The decisions come from
// plan/topology and plan/mcs, and apply writes the Services and slices.
//
// There is no hub: each cluster reads its own ServiceExports and those of its links, and makes its own
// ServiceImport, derived Service and slices from them. The controller writes only at home, so it has one lane.
package mcs

import (
	"context"
	"errors"
	"time"

	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Controller keeps imports, and the status of exports.
type Controller struct {
	Home      *cache.Home
	Pool      *pool.Pool
	Reporter  status.Reporter
	Exchanger *apply.Exchanger
	// Namespace is the one that Pilotfish runs in.
	Namespace string

	lanes *queue.Lanes
	// skipped says why a name that is exported has no import.
	skipped queue.Problems
}

// Run runs the controller until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.lanes = queue.NewLanes("mcs", c.sync, c.blame)
	if c.Pool.Attach(ctx, pool.Attachment{
		Watch:  func(l *pool.Link) { c.watchMember(l.Cache) },
		Resync: c.resync,
	}) {
		queue.Run(ctx, c.watchHome, c.lanes)
	}
}

// summaryOf returns the queue key for writing a link's Imported condition. It has no namespace,
// unlike an exported name.
func summaryOf(link string) cache.Key { return cache.Key{Name: link} }

func (c *Controller) installed() bool {
	return c.Home.Availability(cache.ServiceImports, "") == cache.Served
}

// blame reports a panic on the name's ServiceImport and ServiceExport, whichever exist at home.
func (c *Controller) blame(lane string, key cache.Key) {
	status.Blame(c.Reporter, &c.Home.Imports)(lane, key)
	status.Blame(c.Reporter, &c.Home.Exports)(lane, key)
}

func (c *Controller) sync(ctx context.Context, _ string, key cache.Key) (time.Duration, error) {
	if key.Namespace == "" {
		return c.summarize(c.Pool.Links().Named(key.Name)), nil
	}
	if wait := c.Home.Behind(key); wait > 0 {
		return wait, nil
	}
	view := c.Pool.View(c.Pool.Links())
	set := view.Exported(key)
	done, err := c.syncImport(ctx, view, set)
	if brake.Stale(err) {
		return done.traffic.Again, err
	}
	if c.skipped.Set(queue.Home, key, done.problem) {
		c.queueSummaries()
	}
	return done.traffic.Again, errors.Join(err, c.reportImport(ctx, set, done), c.reportExport(ctx, set, done))
}

// outcome is what syncImport did, for the conditions to report.
type outcome struct {
	// imported is our ServiceImport as stored, or nil. problem says why it is missing or out of date.
	imported *mcsv1beta1.ServiceImport
	problem  problem.Problem
	traffic  apply.ExchangeResult
}
