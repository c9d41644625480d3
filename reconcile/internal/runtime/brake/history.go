package brake

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/delay"
)

const (
	// freeRepairs is how many times in a row we repair a field without delay. A person may edit it by
	// mistake once or twice, but only a program keeps doing so.
	freeRepairs = 3
	firstHold   = 2 * time.Second
	maxHold     = time.Minute
	// memory is how long a write must survive for its field to count as uncontested.
	memory = time.Minute
	// minCalm is the least time that our write must survive before a dispute stops being reported.
	minCalm = 10 * time.Second
)

// history is what became of our recent writes to one subject.
type history struct {
	// uid identifies the object that the fields were written to, since a later one may have the same name.
	uid types.UID
	// made is the record of the field existence. Most objects are only created, so fields is nil until an update.
	made   *record
	fields map[field]*record
	// active is when a write was last made or held.
	active time.Time

	// dispute is nil until a write has been held. disputed is the record of its field.
	dispute  *Dispute
	disputed *record
}

// of returns a field's record, or nil.
func (h *history) of(name field) *record {
	if name == existence {
		return h.made
	}
	return h.fields[name]
}

// begin gives a field an empty record.
func (h *history) begin(name field) *record {
	r := &record{}
	switch {
	case name == existence:
		h.made = r
	case h.fields == nil:
		h.fields = map[field]*record{name: r}
	default:
		h.fields[name] = r
	}
	return r
}

// record is our last write of one field.
type record struct {
	// was is the value that we replaced, sent the one that we asked for, and stored the one
	// that the server answered with.
	was, sent, stored digest
	at                time.Time
	// undone is when we first saw that the write had been undone. lasted is how long the last undone write survived.
	undone time.Time
	lasted time.Duration
	// repairs counts the writes in a row that followed an undone one.
	repairs int
}

// undoneBy reports whether a change that we now want shows that the recorded write was undone: either
// someone has changed the field since, or admission changed or ignored what we sent. r may be nil.
func (r *record) undoneBy(c change, now time.Time) bool {
	if r == nil || r.undone.IsZero() && now.Sub(r.at) > memory {
		return false
	}
	changedSince, repeated, ignored := c.from != r.stored, c.to == r.sent, r.stored == r.was
	return changedSince || repeated || ignored
}

// hold returns the most contested of the fields that a write changes, and how long the write must
// wait because of it. A write that has any new content does not wait. h may be nil.
func (h *history) hold(w Write, changes changes, now time.Time) (contested field, wait time.Duration) {
	if h == nil || h.isOfAnother(w, changes) {
		return contested, 0
	}
	var worst *record
	hasNewContent := false
	for name, c := range changes {
		r := h.of(name)
		if !r.undoneBy(c, now) {
			hasNewContent = true
			continue
		}
		if r.undone.IsZero() {
			r.undone, r.lasted = now, now.Sub(r.at)
		}
		hasNewContent = hasNewContent || name == endpoints && c.to != r.sent
		if worst == nil || cmp.Or(cmp.Compare(r.repairs, worst.repairs), contested.compare(name)) > 0 {
			worst, contested = r, name
		}
	}
	if hasNewContent || worst == nil || worst.repairs < freeRepairs {
		return contested, 0
	}
	h.active = now
	pause := delay.Doubled(firstHold, worst.repairs-freeRepairs, maxHold)
	if w.Withdraws {
		pause = firstHold
	}
	return contested, worst.at.Add(pause).Sub(now)
}

// add records a write that succeeded.
func (h *history) add(w Write, changes changes, stored fields, now time.Time) {
	if h.isOfAnother(w, changes) {
		h.uid = w.After.GetUID()
		// Forget the earlier object's fields. Keep the record of creations, since a fight over existence
		// spans many objects.
		h.fields = nil
		if w.Before == nil {
			h.made = nil
		}
		if h.disputed != h.made {
			h.dispute = nil
		}
	}
	h.active = now
	for name, c := range changes {
		r := h.of(name)
		switch {
		case r == nil:
			r = h.begin(name)
		case r.undoneBy(c, now):
			r.repairs++
		case c.from == r.sent || now.Sub(r.at) > memory:
			r.repairs = 0
		}
		r.was, r.sent, r.stored = c.from, c.to, stored[name]
		r.at, r.undone = now, time.Time{}
	}
	isOld := func(_ field, r *record) bool { return now.Sub(r.at) > maxHold+memory }
	maps.DeleteFunc(h.fields, isOld)
	if h.made != nil && isOld(existence, h.made) {
		h.made = nil
	}
}

// isOfAnother reports whether a write goes to a later object of the same name, or creates one for a
// later owner. The history does not apply to such an object.
func (h *history) isOfAnother(w Write, changes changes) bool {
	switch {
	case w.After == nil:
		return false
	case w.Before == nil:
		return h.made != nil && h.made.sent != changes[existence].to
	default:
		return w.After.GetUID() != h.uid
	}
}

func (h *history) disputes(contested field) bool {
	return h.dispute != nil && h.disputed == h.of(contested)
}

// open begins a dispute. live is the object as the server has it, or nil.
func (h *history) open(contested field, target Target, live client.Object) {
	h.disputed = h.of(contested)
	h.dispute = &Dispute{
		Object: target.Kind + " " + target.Name.Name, Field: contested.String(), Rival: "a mutating admission webhook or policy",
	}
	if h.disputed.stored == h.disputed.sent {
		h.dispute.Rival = rivalFor(contested, live)
	}
}

func (h *history) report(wait time.Duration) *Dispute {
	dispute := *h.dispute
	dispute.wait = wait
	return &dispute
}

// untilCalm returns how much longer a dispute is reported if our last write survives. That is at least twice as
// long as the rival last took to undo a write, so that a slow rival does not make a condition flap. h may be nil.
func (h *history) untilCalm(now time.Time) time.Duration {
	if h == nil || h.dispute == nil || h.disputed.repairs < freeRepairs {
		return 0
	}
	return h.active.Add(max(minCalm, 2*h.disputed.lasted)).Sub(now)
}

func (h *history) expired(now time.Time) bool { return now.Sub(h.active) > maxHold+memory }
