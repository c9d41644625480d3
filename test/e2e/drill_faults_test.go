//go:build e2e && linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
)

// fault is an unplanned event. It lasts until mend is called, so requests must succeed again without what was lost.
type fault struct {
	name   string
	strike func(t *testing.T, m *fleet.Member) (mend func())
}

func (d *drill) faults() []fault {
	return []fault{
		{"A pod", func(t *testing.T, m *fleet.Member) func() { return crash(t, m, d.apps[m].settled(t)[:1]) }},
		{"One replica of the gateway", func(t *testing.T, m *fleet.Member) func() { return crash(t, m, d.awaitReplicas(t, m)[:1]) }},
		{"The path", func(t *testing.T, m *fleet.Member) func() {
			must(t, m.Machine.AdmitOnly(t.Context(), apiPorts(t, d.Fleet)...))
			return func() { d.reconnect(t, m, "Reachable=False") }
		}},
		{"A cluster", func(t *testing.T, m *fleet.Member) func() {
			must(t, m.Machine.CutOff(t.Context()))
			return func() { d.reconnect(t, m, "Ready=False") }
		}},
		{"Every replica of the gateway", func(t *testing.T, m *fleet.Member) func() { return crash(t, m, d.awaitReplicas(t, m)) }},
	}
}

// crash kills some pods' processes, and again whenever they are restarted. Mending replaces the pods.
func crash(t *testing.T, m *fleet.Member, pods []corev1.Pod) (mend func()) {
	t.Helper()
	for _, pod := range pods {
		must(t, killContainerOf(pod.Name))
	}
	stop := keepKilling(t, pods)
	t.Cleanup(stop)
	return func() {
		for _, pod := range pods {
			must(t, m.Delete(t.Context(), &pod))
		}
		awaitGone(t, m, pods)
		stop()
	}
}

// reconnect first waits for the condition with which the other cluster should report the loss.
func (d *drill) reconnect(t *testing.T, m *fleet.Member, condition string) {
	t.Helper()
	awaitLink(t, d.other(m), m, condition)
	must(t, m.Machine.Reconnect(t.Context()))
}

// cost is what one fault did to one Service's requests, from both clusters.
type cost struct {
	failed int
	// until is the time from the fault until the last request that failed was sent.
	until time.Duration
	// slowest is the longest that a request took to succeed.
	slowest time.Duration
}

func costOf(requests []request, service string, struck time.Time) (c cost) {
	for _, r := range requests {
		switch {
		case r.service != service:
		case r.Failure != "":
			c.failed, c.until = c.failed+1, max(c.until, r.Sent.Sub(struck))
		default:
			c.slowest = max(c.slowest, r.Ended.Sub(r.Sent))
		}
	}
	return c
}

// measureFaults fails only if requests do not succeed again. The clusters are struck by turns. A gateway holds a path
// down for twice as long after each failure, and so the last fault of a round, which replaces one, keeps that short.
func (d *drill) measureFaults(t *testing.T) {
	costs := map[string]map[string][]cost{}
	for _, f := range d.faults() {
		costs[f.name] = map[string][]cost{}
	}
	for round := range *drillRounds {
		m := d.Members()[(round+1)%2]
		for _, f := range d.faults() {
			load := d.record(t)
			mend := f.strike(t, m)
			struck := time.Now()
			load.awaitQuiet(t, struck)
			requests := load.stop()
			for _, service := range drillServices {
				c := costOf(requests, service, struck)
				costs[f.name][service] = append(costs[f.name][service], c)
				t.Logf("%s, lost in %s, cost %s %+v", f.name, m.Name, service, c)
			}
			mend()
			d.awaitHealth(t)
		}
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "LOST\tSERVICE\tSECONDS TO THE LAST FAILURE\tFAILED REQUESTS\tSECONDS OF THE SLOWEST ANSWER")
	for _, f := range d.faults() {
		for _, service := range drillServices {
			taken := costs[f.name][service]
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", f.name, service,
				spread(taken, "%.1f", func(c cost) float64 { return c.until.Seconds() }),
				spread(taken, "%.0f", func(c cost) float64 { return float64(c.failed) }),
				spread(taken, "%.1f", func(c cost) float64 { return c.slowest.Seconds() }))
		}
	}
	must(t, table.Flush())
	t.Logf("the median and range of %d rounds, with %d requests a second to each Service:\n%s",
		*drillRounds, len(d.callers)*int(time.Second/echo.PaceInterval), &text)
}

// spread formats the median, the least and the greatest of one figure.
func spread(costs []cost, verb string, figure func(cost) float64) string {
	var values []float64
	for _, c := range costs {
		values = append(values, figure(c))
	}
	slices.Sort(values)
	last := len(values) - 1
	return fmt.Sprintf(verb+" ("+verb+" to "+verb+")", (values[last/2]+values[(last+1)/2])/2, values[0], values[last])
}
