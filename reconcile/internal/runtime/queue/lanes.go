// Package queue is the part of the runtime that calls the controllers' reconcile functions, in place of
// controller-runtime's workqueue. Event handlers on runtime/cache add keys, and runtime/brake times the retries.
//
// A controller runs as lanes: one for home, and one for each link if it needs them. Each lane has its own
// queue and workers, so a cluster that hangs uses up no other cluster's. Within a lane, namespaces share the
// workers fairly, and a panic fails only its own key. Lanes pass what they find to each other through Results.
package queue

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// Home names the home cluster's lane. No link can have this name.
const Home = ""

// Priority orders a namespace's work.
type Priority int

// The values appear in the priority label of workqueue_depth, and so stay as released.
const (
	// Changed is a change that somebody is waiting for.
	Changed Priority = 0
	// Resync is a check of what is probably right already, as after a restart.
	Resync Priority = -100
)

// PriorityOf returns Resync for an object that existed before its handler was added, and Changed
// for any other event.
func PriorityOf[T cache.Object](change cache.Change[T]) Priority {
	if change.Initial {
		return Resync
	}
	return Changed
}

// Func reconciles one key in one lane. If again is not zero, the key is queued again after that time.
type Func func(ctx context.Context, lane string, key cache.Key) (again time.Duration, err error)

// Blame tells users that the reconcile of a key has panicked.
type Blame func(lane string, key cache.Key)

// Lanes are a controller's queues.
type Lanes struct {
	name        string
	do          Func
	blame       Blame
	running     sync.WaitGroup
	onlyPolling bool
	// released is closed when the workers may start.
	released chan struct{}

	mu    sync.Mutex // Held to replace lanes.
	lanes atomic.Pointer[map[string]*lane]
}

// NewLanes returns a controller's queues, with no lane open yet. name appears in its logs and metrics.
func NewLanes(name string, do Func, blame Blame) *Lanes {
	l := &Lanes{name: name, do: do, blame: blame, released: make(chan struct{})}
	l.lanes.Store(&map[string]*lane{})
	return l
}

// OnlyPolling leaves out the histograms of the links' lanes, for a controller that reconciles no Service in those.
// Buckets are most of a lane's series, which add up in a large fleet. Call it before any lane is opened.
func (l *Lanes) OnlyPolling() *Lanes {
	l.onlyPolling = true
	return l
}

// Open adds a cluster's lane, which works from Run until Close or the end of ctx.
func (l *Lanes) Open(ctx context.Context, name string) {
	label, logger := l.name, log.FromContext(ctx).WithName(l.name)
	if name != Home {
		label, logger = l.name+"/"+name, logger.WithValues("link", name)
	}
	ctx, stop := context.WithCancel(brake.As(log.IntoContext(ctx, logger), l.name))
	opened := newLane(l, name, logger, metricsOf(label), stop)
	if name == Home || !l.onlyPolling {
		opened.metrics.addHistograms()
	}
	l.edit(func(lanes map[string]*lane) { lanes[name] = opened })
	l.running.Go(func() { opened.run(ctx, l.released) })
}

// Close stops a cluster's lane and drops its work.
func (l *Lanes) Close(name string) {
	l.edit(func(lanes map[string]*lane) {
		if open, ok := lanes[name]; ok {
			open.stop()
			delete(lanes, name)
		}
	})
}

func (l *Lanes) edit(change func(map[string]*lane)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lanes := maps.Clone(*l.lanes.Load())
	change(lanes)
	l.lanes.Store(&lanes)
}

// Run opens the home lanes, and calls watch to add the event handlers. No reconcile starts before
// watch returns, since one could otherwise miss a change for which there was no handler yet. Run
// returns once ctx has ended and every lane has stopped.
func Run(ctx context.Context, watch func(), all ...*Lanes) {
	for _, l := range all {
		l.Open(ctx, Home)
	}
	watch()
	for _, l := range all {
		close(l.released)
	}
	<-ctx.Done()
	for _, l := range all {
		l.running.Wait()
	}
}

// Add queues keys in one lane, if it is open.
func (l *Lanes) Add(name string, priority Priority, keys ...cache.Key) {
	if open, ok := (*l.lanes.Load())[name]; ok {
		open.add(priority, keys)
	}
}

// AddAll queues keys in every lane.
func (l *Lanes) AddAll(priority Priority, keys ...cache.Key) {
	for _, open := range *l.lanes.Load() {
		open.add(priority, keys)
	}
}

// Panic is a panic that Contain has caught.
type Panic struct{ cause, stack string }

func (p *Panic) Error() string { return "panic: " + p.cause }

// Contain calls do, and returns a *Panic if that panics. A reconcile that looks at many tenants'
// objects wraps each one in it, so that one object cannot fail the rest.
func Contain(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &Panic{fmt.Sprint(cause), string(debug.Stack())}
		}
	}()
	return do()
}
