package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// decodedTable saves a pass from decoding a table that has not changed.
type decodedTable struct {
	from *corev1.ConfigMap
	tunnel.Table
}

// syncGateway is one pass. It plans and stores the table, tells the other controllers what is now stored, and then
// publishes the card.
func (c *Controller) syncGateway(ctx context.Context, now time.Time) (time.Duration, error) {
	links := c.Pool.Links()
	view := c.Pool.View(links)
	if !slices.ContainsFunc(links, func(l *pool.Link) bool { serves, _ := l.Tunnels(now); return serves }) {
		c.tunnelling.Store(false)
	}
	stored, missing := c.configMap(tunnel.TableName)
	identity, unusable := c.identity(now)
	table := c.tableIn(ctx, stored)
	replicas := tunnel.ReplicasOf(c.Home.Pods.Matching(c.Namespace, tunnel.PodLabels()), c.reports())

	next := tunnel.Table{Generation: table.Generation, ClusterID: c.Home.Installation.ID}
	var again time.Duration
	next.Peers, again = c.peersOf(links, &table, now)
	view.Gateway = tunnel.NewGateway(next, replicas)
	demand, receivers := c.demand(ctx, view, &table, now)

	var (
		refused map[types.UID]problem.Problem
		err     error
	)
	if stored != nil {
		var unadmitted map[types.UID]problem.Problem
		room := tunnel.RoomIn(stored)
		next.Splits, unadmitted = table.Admit(c.Splits.All(), c.hasCompanion, &demand, &room, now)
		next.Listeners, next.Grants, refused = c.Allowance.Allocate(table, demand, room, now)
		maps.Copy(refused, unadmitted)
		again = delay.Sooner(again, tunnel.NextRelease(next.Listeners, now))
		if err = c.store(ctx, stored, &table, &next, now); err == nil {
			table = next
		} else if brake.Stale(err) {
			return again, err
		}
	}

	table.ClusterID = next.ClusterID
	gateway := tunnel.NewGateway(table, replicas)
	gateway.Refused, gateway.Problem = refused, cmp.Or(missing, unusable)
	if isFailure(err) {
		gateway.Problem = status.WriteFailure(err).In("ConfigMap " + tunnel.TableName)
	}
	gateway.Compare(demand)
	c.announce(gateway, receivers, demand.Grants)
	if identity != nil { // No event says that a certificate has expired.
		again = delay.Sooner(again, max(time.Second, identity.Certificate.Leaf.NotAfter.Sub(now)))
	}
	return again, errors.Join(err, c.publish(ctx, view, links, gateway, identity), c.pruneReports(ctx))
}

// isFailure reports whether a write's error is one for the conditions. A write that lost a race, or waits for its turn
// because the object is large, goes through in a moment.
func isFailure(err error) bool {
	_, paced := errors.AsType[brake.Paced](err)
	return err != nil && !paced && !brake.Stale(err)
}

// configMap returns one of the gateway's, or why there is none.
func (c *Controller) configMap(name string) (*corev1.ConfigMap, problem.Problem) {
	if c.Secret == "" {
		return nil, tunnel.Disabled
	}
	if stored := c.Home.ConfigMaps.Get(c.own(name)); stored != nil {
		return stored, problem.Problem{}
	}
	return nil, problem.Newf(problem.NoGateway, "this cluster has no ConfigMap %s; apply the chart again", c.own(name))
}

func (c *Controller) reports() *corev1.ConfigMap {
	stored, _ := c.configMap(tunnel.ReportsName) // Without it no replica becomes ready, and their logs say why.
	return stored
}

func (c *Controller) tableIn(ctx context.Context, stored *corev1.ConfigMap) tunnel.Table {
	if stored != nil && stored != c.decoded.from {
		table, err := tunnel.TableIn(stored)
		if err != nil {
			log.FromContext(ctx).Error(err, "Replacing a damaged table")
		}
		c.decoded = decodedTable{stored, table}
	}
	return c.decoded.Table
}

// demand works out the routes and grants of every Service at home. It also returns, by UID, the Services that have a
// source behind a tunnel.
func (c *Controller) demand(
	ctx context.Context, view topology.View, table *tunnel.Table, now time.Time,
) (demand tunnel.Demand, receivers map[types.UID]cache.Key) {
	demand = tunnel.Demand{Unknown: sets.New[tunnel.Route](), Listed: sets.New[tunnel.NamespacedPort]()}
	listing := c.Home.MadeSlices(owner.Gateway)
	if c.tunnelling.Load() || slices.ContainsFunc(table.Listeners, func(l tunnel.Listener) bool { return !l.IsWeighted() }) {
		listing = append(listing, c.Home.MadeSlices(owner.Imported)...)
	}
	for _, slice := range listing {
		for _, port := range slice.Ports {
			if traffic.IsTunnelled(slice) && port.Port != nil {
				demand.Listed.Insert(tunnel.NamespacedPort{Namespace: slice.Namespace, Port: *port.Port})
			}
		}
	}
	if !c.tunnelling.Load() {
		return demand, nil
	}
	had := map[types.UID][]string{}
	for _, grant := range table.Grants {
		had[grant.UID] = grant.Peers
	}
	receivers = map[types.UID]cache.Key{}
	for _, svc := range c.Home.Services.All() {
		if err := queue.Contain(func() error {
			if view.Routes(&demand, svc, now) {
				receivers[svc.UID] = cache.KeyOf(svc)
			}
			if peers := view.Grantees(svc, had[svc.UID], now); len(peers) > 0 {
				demand.Grants = append(demand.Grants, tunnel.Grant{Namespace: svc.Namespace, Service: svc.Name, UID: svc.UID, Peers: peers})
			}
			return nil
		}); err != nil {
			log.FromContext(ctx).Error(err, "Observed a panic; please report it", "service", cache.KeyOf(svc).String())
		}
	}
	return demand, receivers
}

// hasCompanion reports whether a split's Service may still lead to the gateway. The companion is made before the split
// is used and removed after, so this keeps a split until a new leader has planned its Service.
func (c *Controller) hasCompanion(split tunnel.Split) bool {
	svc := c.Home.Service(cache.Key{Namespace: split.Namespace, Name: split.Service})
	return svc != nil && svc.UID == split.Receiver && topology.CompanionOf(c.Home, svc) != nil
}

// store writes the next table if it differs from the stored one, and gives it its generation.
func (c *Controller) store(ctx context.Context, stored *corev1.ConfigMap, table, next *tunnel.Table, now time.Time) error {
	if table.Generation != 0 && table.Same(next) {
		return nil
	}
	if table.LosesGrants(next) || table.LosesBackends(next) { // The brakes must keep neither a peer's access nor a dead endpoint.
		ctx = brake.ForWithdrawal(ctx)
	}
	next.Generation = table.NextGeneration(now)
	after := stored.DeepCopy()
	next.StoreIn(after)
	reason := fmt.Sprintf("the gateway now has %d peers, %d ports, %d shared Services and %d weighted ones",
		len(next.Peers), len(next.Listeners), len(next.Grants), len(next.Splits))
	return c.Home.ConfigMaps.Patch(ctx, cache.For(pass, reason), stored, after)
}

// announce hands the gateway's state to the other controllers, and has them plan the Services that it affects.
func (c *Controller) announce(gateway *tunnel.Gateway, receivers map[types.UID]cache.Key, wanted []tunnel.Grant) {
	earlier := c.Pool.SetGateway(gateway)
	affected, all := gateway.Affected(earlier)
	for uid, key := range receivers {
		if all || affected.Has(uid) {
			c.Home.EntranceChanged(key)
		}
	}
	// The requests are read after SetGateway, so a Service that has only just made one is either told or sees this gateway.
	for _, request := range c.Splits.All() {
		if split := request.Split; all || affected.Has(split.Receiver) {
			c.Home.EntranceChanged(cache.Key{Namespace: split.Namespace, Name: split.Service})
		}
	}
	// A Service that only gives endpoints has no condition that could say why peers do not reach it.
	for _, grant := range wanted {
		_, receives := receivers[grant.UID]
		refused := gateway.Refused[grant.UID]
		if !receives && !refused.None() && (earlier == nil || earlier.Refused[grant.UID] != refused) {
			if svc := c.Home.Service(cache.Key{Namespace: grant.Namespace, Name: grant.Service}); svc != nil {
				c.Reporter.Warn(svc, refused)
			}
		}
	}
}

// pruneReports removes the reports of pods that are gone.
func (c *Controller) pruneReports(ctx context.Context) error {
	before := c.reports()
	if before == nil {
		return nil
	}
	after := before.DeepCopy()
	maps.DeleteFunc(after.Data, func(pod, _ string) bool { return c.Home.Pods.Get(c.own(pod)) == nil })
	if len(after.Data) == len(before.Data) {
		return nil
	}
	return c.Home.ConfigMaps.Patch(ctx, cache.For(pass, "a pod of the gateway is gone"), before, after)
}
