package follow

import (
	"context"
	"time"

	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/queue"
)

// afterShortcut is how soon the whole pass follows a shortcut, if the write's event has not brought it by then.
const afterShortcut = 100 * time.Millisecond

// takeShortcut stores at home the latest change of a Service's endpoints in a linked cluster, ahead of the pass that
// reads every cluster. It reports whether it wrote. It never writes twice in a row, or steady changes would keep that
// pass from running.
func (c *Controller) takeShortcut(ctx context.Context, src source, e exchange) bool {
	changed, wasLast := src.view.Link(c.changedIn.Take(queue.Home, src.Key)), c.shortened.Take(queue.Home, src.Key)
	if changed == nil || wasLast || e.duty.Action != topology.Write || !apply.Shortcut(ctx, c.Home.Cluster, src.Group, e.party, changed) {
		return false
	}
	c.shortened.Swap(queue.Home, src.Key, true)
	return true
}
