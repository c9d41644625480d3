package status

import (
	"cmp"
	"context"
	"time"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
)

// neighboursLast is how long a watch keeps the warnings about neighbours, which are costly to read and seldom change.
const neighboursLast = 30 * time.Second

// neighbourhood is a reader of neighbours that remembers what it last found.
type neighbourhood struct {
	neighbours.Reader
	last   neighbours.Report
	readAt time.Time
}

// warn adds the warnings about neighbours to a reading's rows.
func (n *neighbourhood) warn(ctx context.Context, env *cli.Env, found *reading) (err error) {
	if time.Since(n.readAt) > neighboursLast {
		if n.last, err = n.Read(ctx, env, found.survey, found.traces); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		n.readAt = time.Now()
	}
	found.Unchecked = n.last.Unchecked
	for i := range found.Services {
		row := &found.Services[i]
		for _, warning := range n.last.For(row.key) {
			row.Warnings = append(row.Warnings, Warning{Reason: string(warning.Reason), Message: warning.String()})
		}
	}
	return nil
}
