package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

const (
	// pollInterval is longer than other commands', because each poll lists every cluster's Services and slices.
	pollInterval = time.Second
	// shown is how many Services one line names.
	shown = 3
	// patience is how long a wait lasts before its likely causes are shown. Slices normally follow within a second or two.
	patience = 10 * time.Second
)

// goal is what a command waits for.
type goal struct {
	what string
	// pending returns the receivers whose slices have yet to agree, and lack says what is wrong with them.
	pending func(state) []receiver
	lack    string
	// causes adds reasons for a long wait that only this command has.
	causes func(state) []string
}

// await returns the state once it has met the goal for --settle. The error for a timeout gives its likely causes.
func (c *command) await(ctx context.Context, first *survey.Survey, t target, g goal) (state, error) {
	var (
		last     state
		metSince time.Time
		advised  bool
	)
	began, lease := time.Now(), readLease(ctx, first)
	err := c.env.WaitEvery(ctx, pollInterval, g.what, c.timeout, func(ctx context.Context) (string, error) {
		st, err := c.read(ctx, first, t)
		if err != nil {
			return "", err
		}
		last = st
		if lacking := g.lacking(st); lacking != "" {
			metSince = time.Time{}
			if !advised && time.Since(began) > patience {
				advised = true
				for _, cause := range g.causes(st) {
					c.env.Progressf("%s", cause)
				}
			}
			return lacking, nil
		}
		if metSince.IsZero() {
			metSince = time.Now()
		}
		if time.Since(metSince) < c.settle {
			return "the slices agree, and proxies get " + c.settle.String() + " to follow them (--settle)", nil
		}
		return "", nil
	})
	if !errors.Is(err, cli.ErrGaveUp) || last.Survey == nil {
		return last, err
	}
	causes := slices.Concat(whyStopped(first, lease, readLease(ctx, first), time.Since(began)), obstacles(last, g.pending(last)), g.causes(last))
	causes = append(causes, "The change stays in place. Run kubectl pilotfish check, and repeat this command to wait again")
	return last, fmt.Errorf("%w\n%s", err, strings.Join(causes, "\n"))
}

func (g goal) lacking(st state) string {
	if pending := g.pending(st); len(pending) > 0 {
		return g.lack + " " + abridge(pending)
	}
	// With no slice to change, only this shows that a running controller knows of the change.
	if link := st.target.Link; link != nil && (st.target.Ready() == nil || st.target.Ready().ObservedGeneration < link.Generation) {
		return "the controller has yet to see the change to RemoteCluster " + link.Name
	}
	return ""
}

// readLease returns the controller's Lease, or nil if there is none or the user may not read it.
func readLease(ctx context.Context, s *survey.Survey) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	if s.Client.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: survey.InstallName}, lease) != nil {
		return nil
	}
	return lease
}

// whyStopped compares the Lease before and after a wait. It looks for a change, because the Lease's times come from
// the holder's clock.
func whyStopped(s *survey.Survey, before, after *coordinationv1.Lease, waited time.Duration) []string {
	const format = "Pilotfish is not running here: %s Lease %[2]s/%[3]s. See kubectl -n %[2]s get pods"
	switch {
	case before == nil || after == nil:
		return nil
	case ptr.Deref(after.Spec.HolderIdentity, "") == "":
		return []string{fmt.Sprintf(format, "no replica holds", s.Namespace, survey.InstallName)}
	case after.Spec.RenewTime.Equal(before.Spec.RenewTime) && waited.Seconds() > float64(ptr.Deref(after.Spec.LeaseDurationSeconds, 0)):
		return []string{fmt.Sprintf(format, "no replica renews", s.Namespace, survey.InstallName)}
	default:
		return nil
	}
}

// obstacles returns what the conditions say of the target's link, and of the first few pending Services and their links.
func obstacles(st state, pending []receiver) (found []string) {
	note := func(subject string, conditions []metav1.Condition, conditionType string) {
		if reported := problem.Reported(conditions, conditionType); !reported.None() {
			found = append(found, cli.Printable(reported.In(subject).Message))
		}
	}
	concerned := sets.New(st.target)
	for _, r := range pending {
		concerned.Insert(r.cluster)
	}
	for _, link := range st.Links {
		if concerned.Has(link) {
			note("Link "+link.Name+" is not Ready", link.Link.Status.Conditions, api.ConditionReady)
		}
	}
	for _, r := range pending[:min(len(pending), shown)] {
		reporter := r.service
		if source := st.Home.Service(client.ObjectKeyFromObject(r.service)); source != nil && len(reporter.Status.Conditions) == 0 {
			reporter = source // What goes wrong with a copy is reported on its source.
		}
		note(r.String(), reporter.Status.Conditions, api.ConditionEndpointsSynced)
	}
	return found
}
