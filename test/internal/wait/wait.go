// Package wait polls for a condition, and says what was in the way if it never held.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// Between two checks is a pause of a twentieth of the time waited so far, within these bounds. So a long wait
	// leaves the processor to the servers that it waits for.
	shortestPause = 50 * time.Millisecond
	longestPause  = 250 * time.Millisecond
	// defaultTimeout has room for several API servers starting on two busy cores.
	defaultTimeout = 3 * time.Minute
)

// ErrHopeless ends the wait at once if a check's error wraps it.
var ErrHopeless = errors.New("no use in waiting")

// Until calls check until it returns nil. It gives up at ctx's deadline, or after
// a few minutes if there is none, and then returns check's last complaint.
func Until(ctx context.Context, what string, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	var complaint error
	for start := time.Now(); ; {
		switch err := check(ctx); {
		case err == nil:
			return nil
		case errors.Is(err, ErrHopeless):
			return fmt.Errorf("waiting for %s: %w", what, err)
		case complaint == nil || ctx.Err() == nil: // A check that the deadline cut short says less than the one before it.
			complaint = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), complaint)
		case <-time.After(min(max(time.Since(start)/20, shortestPause), longestPause)):
		}
	}
}
