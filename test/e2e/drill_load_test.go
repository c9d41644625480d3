//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
)

// quietTime with no failure shows that requests succeed. A lost request takes three seconds to fail, so this covers
// those of five seconds: a hundred for each caller and Service.
const quietTime = 8 * time.Second

// request is one that has been answered, or has failed.
type request struct {
	echo.Call
	from    *fleet.Member
	service string
}

// recording is a load from both clusters on both Services. Unlike sendSteadily, it sends each request on time even if
// earlier ones hang, so that its counts say how many a fault costs. The pods pace and time the requests themselves,
// because a call through the API server for each would pile up there on a busy machine.
type recording struct {
	// stop returns the requests that have ended.
	stop func() []request
	// streams is the number of callers times that of Services.
	streams int

	mu       sync.Mutex
	requests []request
}

// record returns once each caller has begun to send.
func (d *drill) record(t *testing.T) *recording {
	t.Helper()
	var (
		r       recording
		readers sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(t.Context())
	r.stop = func() []request {
		cancel()
		readers.Wait()
		return r.requests
	}
	t.Cleanup(func() { r.stop() })
	for _, c := range d.callers {
		for _, service := range drillServices {
			stream, err := c.order(echo.PacePath, map[string]string{echo.RelayParameter: "http://" + service}).Stream(ctx)
			must(t, err)
			r.streams++
			readers.Go(func() {
				defer stream.Close()
				if err := r.read(json.NewDecoder(stream), c.member, service); ctx.Err() == nil {
					t.Errorf("the requests from %s to %s have stopped: %v", c.member.Name, service, err)
				}
			})
		}
	}
	return &r
}

// read records calls until their stream ends, and says why it did.
func (r *recording) read(calls *json.Decoder, from *fleet.Member, service string) error {
	for {
		next := request{from: from, service: service}
		if err := calls.Decode(&next.Call); err != nil {
			return err
		}
		r.mu.Lock()
		r.requests = append(r.requests, next)
		r.mu.Unlock()
	}
}

// awaitQuiet waits until each caller's requests to each Service have gone on for quietTime since a moment, and since
// the last failure.
func (r *recording) awaitQuiet(t *testing.T, since time.Time) {
	t.Helper()
	eventually(t, "requests to succeed", func(context.Context) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		last := echo.Call{Ended: since}
		for _, one := range r.requests {
			if one.Failure != "" && one.Ended.After(last.Ended) {
				last = one.Call
			}
		}
		quiet := sets.New[[2]string]()
		for _, one := range r.requests {
			if one.Ended.Sub(last.Ended) >= quietTime {
				quiet.Insert([2]string{one.from.Name, one.service})
			}
		}
		if quiet.Len() < r.streams {
			return fmt.Errorf("the last failure was %q, at %s", last.Failure, last.Ended.Local().Format(time.StampMilli))
		}
		return nil
	})
}
