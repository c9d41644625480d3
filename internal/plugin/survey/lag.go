package survey

import (
	"context"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/traffic"
)

// OutOfDate is the reason for a Service that has waited for a write for longer than a working controller takes. Only
// the plugin gives this reason.
const OutOfDate problem.Reason = "OutOfDate"

// lagPauses are the pauses before each further look at a lag. Most lags end during the first. Together they outlast
// the wait before failing back, which one look cannot tell from a lag.
var lagPauses = []time.Duration{time.Second / 2, 2 * time.Second, traffic.FailBackAfter}

// Lag is a write that the controller owes a Service in one cluster. Two are equal if nothing was written between them.
type Lag struct {
	Key     client.ObjectKey
	Cluster string
	// versions are the resource versions of what should have changed.
	versions string
}

// Lags returns the writes that the controller owes the Service. It returns none if the user may not read all that
// the controller plans with.
func (s *Survey) Lags(t Trace) (lags []Lag) {
	if t.IsUnreported() && t.Service != nil {
		return []Lag{{Key: t.Key, Cluster: s.Home.Name, versions: t.Service.ResourceVersion}}
	}
	if t.DefaultsHidden || s.FlagsHidden || s.Unlisted != nil {
		return nil
	}
	for _, to := range t.Parts {
		if !to.Receives() || !t.Writes(to) {
			continue
		}
		audit, imported := t.Audit(t.PlanFor(to), to), traffic.BySource(to.Cluster.Imported(to.Service))
		if to.Standing == Here && t.weightsLag(audit.Weighing) {
			lags = append(lags, Lag{Key: t.Key, Cluster: to.Cluster.Name, versions: to.Service.ResourceVersion})
		}
		for _, from := range t.Parts {
			if stored := imported.From(from.Cluster.Source()); !from.Is(to) && audit.IsBehind(from, stored) {
				lags = append(lags, Lag{Key: t.Key, Cluster: to.Cluster.Name, versions: from.Cluster.Name + "/" + versionsOf(stored)})
			}
		}
	}
	return lags
}

func versionsOf(stored []*discoveryv1.EndpointSlice) string {
	versions := make([]string, len(stored))
	for i, slice := range stored {
		versions[i] = slice.ResourceVersion
	}
	slices.Sort(versions)
	return strings.Join(versions, ",")
}

// LastingLags calls read until the lags of its first call are gone, or have lasted too long. It returns those that
// lasted. A lag that appears later is new, and so does not count.
func LastingLags(ctx context.Context, read func() ([]Lag, error)) ([]Lag, error) {
	lasting, err := read()
	for _, pause := range lagPauses {
		if err != nil || len(lasting) == 0 {
			break
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		var latest []Lag
		latest, err = read()
		still := sets.New(latest...)
		lasting = slices.DeleteFunc(lasting, func(lag Lag) bool { return !still.Has(lag) })
	}
	return lasting, err
}

// LagProblems returns the problem of each Service that has some of the lasting lags.
func LagProblems(lasting []Lag) map[client.ObjectKey]problem.Problem {
	clusters := map[client.ObjectKey][]string{}
	for _, lag := range lasting {
		clusters[lag.Key] = append(clusters[lag.Key], lag.Cluster)
	}
	problems := map[client.ObjectKey]problem.Problem{}
	for key, names := range clusters {
		problems[key] = problem.Newf(OutOfDate, "Pilotfish has a change to write in %s, and has not written it for several seconds; "+
			"run kubectl pilotfish check, and see the Service's Events and Pilotfish's log", problem.Abridge(slices.Compact(names), maxNamed))
	}
	return problems
}
