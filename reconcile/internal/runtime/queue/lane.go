package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/brake"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// These set the backoff after an error that is not from a write. Package brake decides when a write is retried.
const (
	firstRetry = 20 * time.Millisecond
	maxRetry   = 30 * time.Second
)

// lane is one controller's work in one cluster.
type lane struct {
	owner   *Lanes
	name    string
	logger  logr.Logger
	metrics *metrics
	stop    context.CancelFunc
	// wake tells run that a key may be ready to start.
	wake chan struct{}

	mu     sync.Mutex
	queue  fairQueue
	tasks  map[cache.Key]*task
	active map[*task]bool
	closed bool
}

// task is a key that is waiting, under way, or due again later.
type task struct {
	// ticket has an element while the key is in the queue, which it entered at queued.
	ticket ticket
	queued time.Time
	// started is set while the key is under way. repeat is then set if it was added again.
	started time.Time
	repeat  *Priority
	timer   *time.Timer

	// noticed is when the oldest unhandled Changed event arrived, for the propagation metric.
	noticed time.Time
	// failures counts the errors in a row, and complaint is the last one that was logged.
	failures  int
	complaint string
}

type noticedKey struct{}

// Noticed returns when the event arrived that caused the current reconcile. It reports false for a Resync.
func Noticed(ctx context.Context) (time.Time, bool) {
	noticed, _ := ctx.Value(noticedKey{}).(time.Time)
	return noticed, !noticed.IsZero()
}

func newLane(owner *Lanes, name string, logger logr.Logger, metrics *metrics, stop context.CancelFunc) *lane {
	return &lane{
		owner: owner, name: name, logger: logger, metrics: metrics, stop: stop, wake: make(chan struct{}, 1),
		tasks: map[cache.Key]*task{}, active: map[*task]bool{},
	}
}

func (l *lane) add(priority Priority, keys []cache.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	for _, key := range keys {
		t := l.tasks[key]
		if t == nil {
			t = &task{}
			l.tasks[key] = t
		}
		if priority == Changed && t.noticed.IsZero() {
			t.noticed = time.Now()
		}
		l.enqueue(key, t, priority)
	}
}

func (l *lane) enqueue(key cache.Key, t *task, priority Priority) {
	switch {
	case !t.started.IsZero():
		if t.repeat == nil || priority == Changed {
			t.repeat = &priority
		}
		return
	case t.ticket.element == nil:
		t.ticket, t.queued = l.queue.push(key, priority), time.Now()
		l.metrics.adds.Inc()
	case priority > t.ticket.priority:
		l.metrics.depth(t.ticket.priority).Dec()
		t.ticket = l.queue.promote(key, t.ticket)
	default:
		return
	}
	l.metrics.depth(priority).Inc()
	l.signal()
}

func (l *lane) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// run starts a worker for each key that may begin. It starts none before released is closed, and
// returns when ctx ends.
func (l *lane) run(ctx context.Context, released <-chan struct{}) {
	var workers sync.WaitGroup
	defer l.metrics.remove() // This runs last, so that no worker can bring a series back.
	defer workers.Wait()
	defer l.close()
	select {
	case <-released:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		for job, ok := l.next(); ok; job, ok = l.next() {
			workers.Go(func() { l.work(ctx, job) })
		}
		var tick <-chan time.Time
		if l.measureUnfinished() {
			tick = time.After(measureInterval)
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-tick:
		}
	}
}

// job is one run of a task.
type job struct {
	key      cache.Key
	task     *task
	priority Priority
	noticed  time.Time
}

func (l *lane) next() (job, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key, ok := l.queue.pop()
	if !ok {
		return job{}, false
	}
	t := l.tasks[key]
	j := job{key, t, t.ticket.priority, t.noticed}
	if t.timer != nil {
		t.timer.Stop() // This run decides anew when the key is next due.
	}
	t.ticket, t.timer, t.noticed = ticket{}, nil, time.Time{}
	t.started = time.Now()
	l.active[t] = true
	l.metrics.started(j.priority, t.started.Sub(t.queued))
	return j, true
}

func (l *lane) work(ctx context.Context, j job) {
	logger := l.logger
	if j.key.Namespace != "" {
		logger = logger.WithValues("service", j.key.String())
	} else if j.key.Name != "" { // Links are the only objects without a namespace that have keys.
		logger = logger.WithValues("link", j.key.Name)
	}
	ctx = context.WithValue(log.IntoContext(ctx, logger), noticedKey{}, j.noticed)
	var again time.Duration
	err := Contain(func() (err error) {
		again, err = l.owner.do(ctx, l.name, j.key)
		return err
	})

	// Only one worker runs a task at a time, so its failures and complaint need no lock.
	t := j.task
	switch {
	case ctx.Err() != nil: // A lane that is closing drops its work.
		again, err = 0, nil
	case err == nil:
		t.failures, t.complaint = 0, ""
	case brake.Stale(err):
		again, err = delay.Sooner(again, brake.Wait(err)), nil
	default:
		retry := brake.Wait(err)
		if retry == 0 {
			retry = delay.Doubled(firstRetry, t.failures, maxRetry)
		}
		again = delay.Sooner(again, retry)
		t.failures++
		l.complain(ctx, j, err)
	}
	l.finish(j, again, err)
}

// complain logs a failure, unless it is the same as the last one of that key.
func (l *lane) complain(ctx context.Context, j job, err error) {
	crash, panicked := errors.AsType[*Panic](err)
	if panicked {
		l.metrics.panics.Inc()
	}
	if err.Error() == j.task.complaint {
		return
	}
	j.task.complaint = err.Error()
	if panicked {
		log.FromContext(ctx).Error(err, "Observed a panic; please report it", "stack", crash.stack)
		l.owner.blame(l.name, j.key)
	} else {
		log.FromContext(ctx).Error(err, "Reconciler error")
	}
}

func (l *lane) finish(j job, again time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := j.task
	l.metrics.finished(time.Since(t.started), again, err)
	l.queue.done(j.key)
	delete(l.active, t)
	l.signal()
	repeat := t.repeat
	t.started, t.repeat = time.Time{}, nil
	// If the event is not dealt with yet, keep its time, so that the propagation metric includes the retries.
	if unfinished := err != nil || 0 < again && again < time.Second; unfinished && !j.noticed.IsZero() {
		t.noticed = j.noticed
	}
	switch {
	case l.closed:
	case repeat != nil:
		l.enqueue(j.key, t, *repeat)
	case again > 0:
		l.metrics.retries.Inc()
		t.timer = time.AfterFunc(again, func() { l.due(j) })
	default:
		delete(l.tasks, j.key)
	}
}

func (l *lane) due(j job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tasks[j.key] == j.task && !l.closed {
		l.enqueue(j.key, j.task, j.priority)
	}
}

// measureUnfinished updates the metrics of the work under way, and reports whether there is any.
func (l *lane) measureUnfinished() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	var total, longest time.Duration
	for t := range l.active {
		age := time.Since(t.started)
		total += age
		longest = max(longest, age)
	}
	l.metrics.unfinished.Set(total.Seconds())
	l.metrics.longest.Set(longest.Seconds())
	return len(l.active) > 0
}

func (l *lane) close() {
	l.stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, t := range l.tasks {
		if t.timer != nil {
			t.timer.Stop()
		}
		if t.ticket.element != nil {
			l.metrics.depth(t.ticket.priority).Dec()
		}
	}
}
