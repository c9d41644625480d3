package cli

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	pollInterval = 200 * time.Millisecond
	// reminderInterval is how often an unchanged progress line is repeated.
	reminderInterval = 10 * time.Second
)

// ErrGaveUp is wrapped by the error of a wait that has timed out.
var ErrGaveUp = errors.New("gave up waiting")

// Progressf prints a line of progress to standard error.
func (e *Env) Progressf(format string, args ...any) {
	fmt.Fprintln(e.ErrOut, Printable(fmt.Sprintf(format, args...)))
}

// Poll checks once whether a wait is over. It returns what is still lacking, or "" if nothing is. An error ends the wait.
type Poll func(context.Context) (lacking string, err error)

// Wait polls until nothing is lacking or the timeout passes. It prints "Waiting for <what>" and what is lacking,
// whenever that changes. With a timeout of zero it polls once.
func (e *Env) Wait(ctx context.Context, what string, timeout time.Duration, poll Poll) error {
	return e.WaitEvery(ctx, pollInterval, what, timeout, poll)
}

// WaitEvery is Wait for a poll that is too costly to repeat five times a second.
func (e *Env) WaitEvery(ctx context.Context, interval time.Duration, what string, timeout time.Duration, poll Poll) error {
	if timeout == 0 {
		lacking, err := poll(ctx)
		if err != nil || lacking == "" {
			return err
		}
		return fmt.Errorf("%w for %s: %s", ErrGaveUp, what, lacking)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	start := time.Now()
	last := "no answer"
	var shownAt time.Time
	for limited.Err() == nil {
		lacking, err := poll(limited)
		switch {
		case err != nil && limited.Err() != nil:
			continue // The poll hit the deadline. Report what was last lacking, which says more.
		case err != nil || lacking == "":
			return err
		case lacking != last || time.Since(shownAt) >= reminderInterval:
			last, shownAt = lacking, time.Now()
			e.Progressf("Waiting for %s (%s): %s", what, time.Since(start).Round(time.Second), lacking)
		}
		select {
		case <-limited.Done():
		case <-ticker.C:
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w for %s after %s: %s", ErrGaveUp, what, timeout, last)
}
