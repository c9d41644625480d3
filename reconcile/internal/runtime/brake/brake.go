// Package brake slows down writes that keep failing or keep being undone. It is at the bottom of
// the runtime: runtime/cache passes every write through the Brakes of its cluster, and the queues
// and controllers use Stale and Wait to interpret the errors.
//
// A write that the server refuses is not sent again until a pause has passed, and the pause doubles each time. A
// write that someone keeps undoing is held back in the same way, and the error names the field and who changes it.
// In both cases a write with new content goes through at once, so a new withdrawal of an endpoint never waits.
//
// Writes of very large objects are paced for each namespace, so that one tenant cannot use
// Pilotfish to overload the API servers that all share. Withdrawals and deletions are exempt.
package brake

import (
	"context"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Target is the object, or the subresource, that a write goes to.
type Target struct {
	// Kind is the object's Kubernetes kind, such as "Service".
	Kind        string
	Name        types.NamespacedName
	Subresource string
}

// Write is one request.
type Write struct {
	Target
	// Before is nil for a creation, and After for a deletion.
	Before, After client.Object
	// Withdraws is true if the write takes an endpoint out of use.
	Withdraws bool
	// Size is that of the whole object in bytes, however little of it the write changes.
	Size int64

	// Send makes the request, and returns the object as stored, or nil after a deletion.
	Send func(context.Context) (client.Object, error)
	// Read fetches the object with its managedFields, or returns nil. It is called only to name the
	// other writer in a Dispute.
	Read func(context.Context) client.Object
}

type writerKey struct{}

// As returns a context whose writes count as a controller's. Each controller has its own history,
// so that a fight between two of our own is slowed down like any other.
func As(ctx context.Context, controller string) context.Context {
	return context.WithValue(ctx, writerKey{}, controller)
}

type withdrawalKey struct{}

// ForWithdrawal returns a context whose writes count as withdrawals, for one that only prepares a
// withdrawal and so must not wait longer than that would.
func ForWithdrawal(ctx context.Context) context.Context {
	return context.WithValue(ctx, withdrawalKey{}, true)
}

// subject is a target as one controller writes it. Histories and turns are kept for each subject.
type subject struct {
	Target
	writer string
}

// key hashes a subject, to save memory when a burst of writes leaves thousands of histories. Two subjects are very
// unlikely to collide in 64 bits, and would then only share a history.
func (s subject) key() digest { return digest(maphash.Comparable(seed, s)) }

func subjectOf(ctx context.Context, target Target) subject {
	writer, _ := ctx.Value(writerKey{}).(string)
	return subject{target, writer}
}

// Brakes remember one cluster's recent writes. The zero value is ready for use.
type Brakes struct {
	mu        sync.Mutex
	refusals  map[attempt]*refusals
	histories map[digest]*history
	pace      pace
	swept     time.Time
}

// Do sends a write, unless it is being held back. Any error is a *Refusal or a *Dispute, unless ctx has ended.
func (b *Brakes) Do(ctx context.Context, w Write) (client.Object, error) {
	who := subjectOf(ctx, w.Target)
	w.Withdraws = w.Withdraws || ctx.Value(withdrawalKey{}) != nil
	// Check the pace first, because comparing the fields of a large object is costly.
	if err := b.askPace(b.pace.waiting, w, who); err != nil {
		return nil, err
	}
	try := attempt{subject: who, creates: w.Before == nil, deletes: w.After == nil}
	changes := changesIn(w)
	if err := b.hold(ctx, w, try, changes); err != nil {
		return nil, err
	}
	if err := b.askPace(b.pace.admit, w, who); err != nil {
		return nil, err
	}
	stored, err := w.Send(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, err
	}
	var outcome fields
	if err == nil {
		outcome = outcomeOf(w, stored)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.sweep(now)
	if err != nil {
		if b.refusals[try] == nil {
			b.refusals[try] = &refusals{}
		}
		return nil, b.refusals[try].add(w, changes, err, now)
	}
	delete(b.refusals, try)
	if isPaced(w) {
		b.pace.endTurn(who)
	}
	key := who.key()
	if b.histories[key] == nil {
		b.histories[key] = &history{}
	}
	b.histories[key].add(w, changes, outcome, now)
	return stored, nil
}

func (b *Brakes) askPace(ask func(Write, subject, time.Time) *Refusal, w Write, who subject) *Refusal {
	b.mu.Lock()
	defer b.mu.Unlock()
	return ask(w, who, time.Now())
}

// hold returns an error if a write must wait because it was refused or undone before, and otherwise nil.
func (b *Brakes) hold(ctx context.Context, w Write, try attempt, changes changes) error {
	now := time.Now()
	b.mu.Lock()
	refused := b.refusals[try].hold(w, changes, now)
	past := b.histories[try.key()]
	contested, wait := past.hold(w, changes, now)
	isNew := wait > 0 && !past.disputes(contested)
	b.mu.Unlock()
	switch {
	case refused != nil:
		return refused
	case wait <= 0:
		return nil
	}

	var live client.Object
	if isNew {
		live = w.Read(ctx)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !past.disputes(contested) {
		past.open(contested, w.Target, live)
	}
	return past.report(wait)
}

// Disputed returns a target's Dispute, or nil once our last write to it has been left alone for a
// while. Writers call it after they succeed or find nothing to do. Otherwise a condition would turn
// true with each slow retry, and false again a moment later.
func (b *Brakes) Disputed(ctx context.Context, target Target) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	past := b.histories[subjectOf(ctx, target).key()]
	if wait := past.untilCalm(time.Now()); wait > 0 {
		return past.report(wait)
	}
	return nil
}

// Held counts the writes that are refused, those that are contested, and those that are paced.
func (b *Brakes) Held() (refused, contested, paced int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.sweep(now) // Otherwise the records of a burst would stay until the next write.
	for _, r := range b.refusals {
		if !r.stale() && !r.expired(now) {
			refused++
		}
	}
	for _, past := range b.histories {
		if past.untilCalm(now) > 0 {
			contested++
		}
	}
	return refused, contested, b.pace.count(now)
}

// sweep forgets the targets that have not been written or tried for some time. Its first call also makes the maps.
func (b *Brakes) sweep(now time.Time) {
	if b.histories == nil {
		b.refusals, b.histories = map[attempt]*refusals{}, map[digest]*history{}
	}
	if now.Sub(b.swept) < memory {
		return
	}
	b.swept = now
	b.pace.sweep(now)
	maps.DeleteFunc(b.refusals, func(_ attempt, r *refusals) bool { return r.expired(now) })
	maps.DeleteFunc(b.histories, func(_ digest, past *history) bool { return past.expired(now) })
}
