package proxy

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// A peer has minSpares connections ready, or as few as one if there are many peers. Each client that finds none
	// raises that by one, up to maxSpares, and each connection that the probes hand over lowers it again.
	minSpares, maxSpares = 8, 64
	// maxSpareAge is well below the time for which a gateway waits for a request.
	maxSpareAge = requestTimeout * 2 / 3
	// refillPause lets the client that took a spare get its answer before the next handshake competes for the CPU.
	refillPause = 2 * time.Millisecond
	// refillsAtOnce matters on a long path, where a handshake mostly waits.
	refillsAtOnce = 4
)

// spares are connections to one peer whose handshake is done, and that have carried nothing yet.
type spares struct {
	// taken is signalled when there may be too few.
	taken chan struct{}
	// crowding is the proxy's.
	crowding *atomic.Int64

	mu sync.Mutex
	// ready has the oldest first. extra is how many more than at rest are wanted.
	ready  []*conn
	extra  int
	closed bool
}

// atRest returns how many spares a peer has while no client has gone without.
func (s *spares) atRest() int { return max(1, minSpares/int(s.crowding.Load())) }

// take returns the newest spare, which is the most likely to lead to a live replica, or nil.
func (s *spares) take() *conn {
	defer nudge(s.taken)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trim()
	last := len(s.ready) - 1
	if last < 0 {
		s.extra = min(s.extra+1, maxSpares-s.atRest())
		return nil
	}
	c := s.ready[last]
	s.ready = slices.Delete(s.ready, last, last+1)
	return c
}

func (s *spares) add(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready = append(s.ready, c)
	s.trim()
}

// renew adds a probe's connection.
func (s *spares) renew(c *conn) {
	s.mu.Lock()
	s.extra = max(0, s.extra-1)
	s.mu.Unlock()
	s.add(c)
	nudge(s.taken)
}

// trim closes the spares that are too old or too many.
func (s *spares) trim() {
	for len(s.ready) > 0 && (s.closed || len(s.ready) > s.atRest()+s.extra || time.Since(s.ready[0].opened) > maxSpareAge) {
		s.ready[0].close()
		s.ready = slices.Delete(s.ready, 0, 1)
	}
}

// discard closes them all. The next probe that succeeds has them made again.
func (s *spares) discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.ready {
		c.close()
	}
	s.ready = nil
}

func (s *spares) lacking() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.atRest() + s.extra - len(s.ready)
}

// keep replaces the spares that are taken, until ctx ends. After a failure it waits for the next client or probe.
func (s *spares) keep(ctx context.Context, dial func(context.Context) (*conn, error)) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.taken:
			time.Sleep(refillPause)
			for s.lacking() > 0 && s.refill(ctx, dial) == nil {
				continue
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.trim()
}

func (s *spares) refill(ctx context.Context, dial func(context.Context) (*conn, error)) error {
	var dials errgroup.Group
	for range min(s.lacking(), refillsAtOnce) {
		dials.Go(func() error {
			c, err := dial(ctx)
			if err == nil {
				s.add(c)
			}
			return err
		})
	}
	return dials.Wait()
}
