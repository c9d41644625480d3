// Package apply makes a cluster's Services and EndpointSlices match a plan. It sits between the
// controllers, which call it, and runtime/cache, through which it reads and writes.
//
// Service and Slices are the writers that every controller shares. Each compares before it writes,
// changes only what Pilotfish set, and keeps what others added. Exchanger and Expose build on them to
// carry out the plans of plan/topology.
package apply

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/metrics"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/dns"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// Exchanger gives Services the endpoints of other clusters. Controllers share one.
type Exchanger struct {
	Resolver *dns.Resolver

	// memories carry what each Service's last plan tells its next one, by lane and key.
	memories queue.Results[topology.Memory]
}

// Receiver is the Service that an Exchanger works on, with the cluster that it is in.
type Receiver struct {
	// Key is the queue key that the writes are recorded under. Wake queues the work again when DNS has a new answer.
	Key  cache.Key
	Wake func()
	// Cluster and Cache are the same cluster: the first is for planning, and the second for writing.
	Cluster *topology.Cluster
	Cache   *cache.Cluster
	Service *corev1.Service
}

// ExchangeResult is what Sync has to report, and when it should run again.
type ExchangeResult struct {
	// Problems explain which endpoints are withheld, and which writes failed.
	Problems []problem.Problem
	// Weighing, Notes, Unsure and Again are as in topology.Plan.
	Weighing topology.Weighing
	Notes    []string
	Unsure   bool
	Again    time.Duration
	// Outrun is true if nothing was written, because another installation may have claimed the Service first.
	Outrun bool
}

// Equal reports whether two results say the same to a user.
func (r ExchangeResult) Equal(other ExchangeResult) bool {
	return r.Unsure == other.Unsure && slices.Equal(r.Problems, other.Problems) && slices.Equal(r.Notes, other.Notes)
}

// Conditions returns the EndpointsSynced condition. It returns none while the result is Unsure,
// since the condition might have to be taken back a moment later.
func (r ExchangeResult) Conditions() []metav1.Condition {
	if r.Unsure {
		return nil
	}
	message := strings.Join(append([]string{"the endpoints are as the settings ask"}, r.Notes...), "; ")
	return []metav1.Condition{problem.Join(r.Problems...).Condition(api.ConditionEndpointsSynced, problem.Synced, message)}
}

// Sync plans the slices and stand-ins that a Service gets from a share, and writes them. It goes on
// after a failure, so that one stand-in cannot freeze the endpoints of the others. A failed write
// is both returned as the error and listed among the result's problems.
func (e *Exchanger) Sync(ctx context.Context, view topology.View, share topology.Share, to Receiver) (ExchangeResult, error) {
	lane, key := laneOf(to.Cache), cache.KeyOf(to.Service)
	view.Resolve = func(hostname string) ([]netip.Addr, bool) { return e.Resolver.Lookup(ctx, hostname, to.Wake) }
	last, now := e.memories.Get(lane, key), time.Now()
	plan := topology.Decide(view, share, to.Cluster, to.Service, last, now)

	// The claim goes first, so that other installations stop before we write. If one was quicker, it may be the
	// writer. Any other failure must not keep a dead endpoint in use.
	_, claimErr := Slices(ctx, to.Cache, to.Key, to.Service, owner.Claim, plan.Claim, Because(claimReason(plan)))
	if brake.Stale(claimErr) {
		return ExchangeResult{Weighing: topology.Weighing{Unknown: true}, Unsure: true, Outrun: true}, claimErr
	}

	// The slices list the stand-ins' cluster IPs, which only the API server's answers give. A plan
	// without a stand-in that was just made again would take its pod out of use.
	written, err := writeStandIns(ctx, to, plan.StandIns)
	if written.changes(plan.StandIns) {
		withWritten := *to.Cluster
		withWritten.Objects = written
		plan = topology.Decide(view, share, &withWritten, to.Service, last, now)
	}
	writes, sliceErr := writeSlices(ctx, to, plan)
	if err = errors.Join(err, sliceErr); err == nil { // Until then, a slice may still list an unwanted stand-in.
		cause := cache.For(to.Key, "the Service no longer uses the remote pod that this stand-in led to")
		err = deleteAttached(ctx, to.Cache, cause, key, owner.StandIn, func(svc *corev1.Service) bool {
			return topology.IsWriters(view.Policy.Installation, to.Service, svc) && !plan.Keeps(svc)
		})
	}
	err = errors.Join(claimErr, err)

	if plan.Memory.IsZero() {
		e.memories.Take(lane, key)
	} else {
		e.memories.Swap(lane, key, plan.Memory)
	}
	result := ExchangeResult{Problems: plan.Problems, Weighing: plan.Weighing, Notes: plan.Notes, Unsure: plan.Unsure, Again: plan.Again}
	result.Unsure = result.Unsure || err == nil && writes >= longPass // The pass may have ended early, and another follows.
	if err != nil {
		result.Problems = append(result.Problems, status.WriteFailure(err).In(to.Cluster.Name))
	} else if writes > 0 {
		observePropagation(ctx)
	}
	return result, err
}

func observePropagation(ctx context.Context) {
	if noticed, ok := queue.Noticed(ctx); ok {
		metrics.Propagation.Observe(time.Since(noticed).Seconds())
	}
}

func claimReason(plan topology.Plan) string {
	if len(plan.Claim) == 0 {
		return "no other Pilotfish may write the Service's endpoints, and no pod name is disputed"
	}
	return "it records that this Pilotfish writes the Service's endpoints, and which cluster holds each disputed pod name"
}

// writtenStandIns is a cluster's cache, with the stand-ins as they were just stored. One that could not be is nil.
type writtenStandIns struct {
	topology.Objects
	stored map[cache.Key]*corev1.Service
}

func (w writtenStandIns) Service(key cache.Key) *corev1.Service {
	if svc, written := w.stored[key]; written {
		return svc
	}
	return w.Objects.Service(key)
}

// changes reports whether any stand-in is no longer as a plan found it.
func (w writtenStandIns) changes(planned []topology.StandIn) bool {
	return slices.ContainsFunc(planned, func(s topology.StandIn) bool {
		return s.Wanted != nil && w.Service(cache.KeyOf(s.Wanted)) != s.Stored
	})
}

func writeStandIns(ctx context.Context, to Receiver, planned []topology.StandIn) (written writtenStandIns, err error) {
	written = writtenStandIns{Objects: to.Cluster.Objects, stored: map[cache.Key]*corev1.Service{}}
	for _, standIn := range planned {
		if standIn.Wanted == nil {
			continue
		}
		cause := cache.For(to.Key, "a pod in another cluster needs a local address")
		stored, failure := Attached(ctx, to.Cache, cause, standIn.Wanted)
		written.stored[cache.KeyOf(standIn.Wanted)] = stored
		err = errors.Join(err, failure)
	}
	return written, err
}

// writeSlices writes those of the stand-ins and then the receiver's, and returns how many it wrote.
func writeSlices(ctx context.Context, to Receiver, plan topology.Plan) (writes int, err error) {
	give := func(svc *corev1.Service, role owner.Role, wanted []endpoints.Slice, why Why) {
		n, failure := Slices(ctx, to.Cache, to.Key, svc, role, wanted, why)
		writes += n
		err = errors.Join(err, failure)
	}
	for _, standIn := range plan.StandIns {
		if standIn.Stored != nil {
			give(standIn.Stored, owner.Imported, standIn.Slices, plan.Why)
		}
	}
	give(to.Service, owner.Imported, plan.Slices, plan.Why)
	give(to.Service, owner.Alias, plan.Aliases, Because("the qualified names must match the Service's named pods"))
	return writes, err
}

// Clear removes the slices and stand-ins that Sync made for a Service.
//
// If the Service is not in the cache, its slices may just have reached the cache first, so they are
// left to the garbage collector. Only slices with no owner are removed then, in any role, because
// the collector never would. In a linked cluster, Clear spares the slices of another Pilotfish.
func (e *Exchanger) Clear(ctx context.Context, in *cache.Cluster, key cache.Key) error {
	e.memories.Take(laneOf(in), key)
	cause := cache.For(key, "the Service no longer receives endpoints from other clusters")
	var unwanted []*discoveryv1.EndpointSlice
	for _, role := range owner.ExchangeRoles() {
		unwanted = append(unwanted, OurSlices(in, key, role)...)
	}
	if in.Services.Get(key) == nil {
		cause.Reason = "the Service that it belonged to is gone"
		unwanted = slices.DeleteFunc(in.SlicesOf(key), func(slice *discoveryv1.EndpointSlice) bool { return !owner.IsStray(slice) })
	}
	if !in.IsHome() {
		unwanted = slices.DeleteFunc(unwanted, func(slice *discoveryv1.EndpointSlice) bool { return !in.Installation.MadeSlice(slice) })
	}
	return errors.Join(DeleteSlices(ctx, in, cause, unwanted), deleteAttached(ctx, in, cause, key, owner.StandIn, madeIn(in)))
}

func madeIn(in *cache.Cluster) func(*corev1.Service) bool {
	return func(svc *corev1.Service) bool { return in.Installation.Made(svc) }
}

// Forget drops what the Exchanger remembers of the Services in a linked cluster, once the link is gone.
func (e *Exchanger) Forget(link string) { e.memories.Forget(link) }

func laneOf(in *cache.Cluster) string {
	if in.IsHome() {
		return queue.Home
	}
	return in.Name
}
