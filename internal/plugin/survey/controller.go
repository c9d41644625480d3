package survey

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
)

// ControllerStopped is the reason for a Service that no controller keeps current. Only the plugin gives this reason.
const ControllerStopped problem.Reason = "ControllerStopped"

const (
	leasePoll = 250 * time.Millisecond
	// justRenewed is a little over the two seconds after which a leader renews its Lease.
	justRenewed = 3 * time.Second
	// renewalWait lets a leader renew twice, or a standby notice that the Lease was released.
	renewalWait = 5 * time.Second
	// maxLeaseWait bounds the wait, whatever duration the Lease states.
	maxLeaseWait = 30 * time.Second
)

// ControllerState says whether a replica runs the controllers.
type ControllerState string

// The states.
const (
	Running ControllerState = "Running"
	Stopped ControllerState = "Stopped"
	// NotInstalled is for a cluster with neither Pilotfish's Deployment nor a link. Another cluster's Pilotfish may
	// write its Services.
	NotInstalled ControllerState = "NotInstalled"
	// NotKnown is for a Lease that the user may not read, or that is not in use.
	NotKnown ControllerState = "NotKnown"
)

// Controller is the state of the controller at home.
type Controller struct {
	State   ControllerState `json:"state"`
	Message string          `json:"message"`
	// Cure is empty for Running.
	Cure string `json:"cure,omitempty"`
}

// Problem returns the problem that a stopped controller is for each Service, or zero.
func (c Controller) Problem() problem.Problem {
	if c.State != Stopped {
		return problem.Problem{}
	}
	return problem.Newf(ControllerStopped, "%s; %s", c.Message, c.Cure)
}

// ProblemFor is Problem for one Service. Where Pilotfish is not installed, that is a problem too for a Service that no
// other cluster's Pilotfish writes.
func (c Controller) ProblemFor(t Trace) problem.Problem {
	if c.State == NotInstalled && t.isReported() {
		c.State = Stopped
	}
	return c.Problem()
}

// Doubt returns a warning if it is not known whether the controller runs, and otherwise "".
func (c Controller) Doubt() string {
	if c.State != NotKnown {
		return ""
	}
	return "it is not known whether the controller runs, because " + c.Message
}

// Controller finds out whether some replica runs the controllers. Only the Lease shows that: a replica that cannot run
// them still serves the webhook and stays ready, and the conditions that it last wrote stay true.
func (s *Survey) Controller(ctx context.Context) Controller {
	if !s.BoolFlag("leader-elect", true) {
		if s.isScaledToZero() || isUnavailable(s.deployment) {
			return s.stopped(ctx, "Deployment "+s.installKey().String()+" has no available replica")
		}
		return Controller{NotKnown, "Pilotfish runs with --leader-elect=false, so no Lease shows whether it works",
			"see that its metric pilotfish_controller_working is 1"}
	}
	const asAdministrator = "run the check as an administrator"
	key := s.installKey()
	holder, renewed, err := s.awaitRenewal(ctx)
	switch {
	case renewed:
		return Controller{State: Running, Message: fmt.Sprintf("%s leads, and renews Lease %s", holder, key)}
	case apierrors.IsForbidden(err):
		return Controller{NotKnown, "you may not read Lease " + key.String(), asAdministrator}
	case client.IgnoreNotFound(err) != nil:
		return Controller{NotKnown, fmt.Sprintf("Lease %s could not be read: %v", key, err), "check the API server's health, and try again"}
	case err != nil && s.FlagsHidden:
		return Controller{NotKnown,
			fmt.Sprintf("there is no Lease %s, and you may not read the Deployment to see whether it needs one", key), asAdministrator}
	case s.deployment == nil && !s.FlagsHidden && len(s.Links) == 0:
		return Controller{NotInstalled, fmt.Sprintf("no replica holds Lease %s, and there is no such Deployment", key), installCure}
	case holder != "":
		return s.stopped(ctx, fmt.Sprintf("%s has stopped renewing Lease %s", holder, key))
	default:
		return s.stopped(ctx, "no replica holds Lease "+key.String())
	}
}

const installCure = "install Pilotfish, or name its namespace with --pilotfish-namespace"

func (s *Survey) installKey() client.ObjectKey {
	return client.ObjectKey{Namespace: s.Namespace, Name: InstallName}
}

func (s *Survey) isScaledToZero() bool {
	return s.deployment != nil && ptr.Deref(s.deployment.Spec.Replicas, 1) == 0
}

// isUnavailable reports whether Kubernetes has seen a Deployment, and found none of its pods available.
func isUnavailable(d *appsv1.Deployment) bool {
	return d.Status.ObservedGeneration > 0 && d.Status.AvailableReplicas == 0
}

// awaitRenewal reports whether the Lease is being renewed, and by whom.
func (s *Survey) awaitRenewal(ctx context.Context) (holder string, renewed bool, err error) {
	var first coordinationv1.Lease
	if err := s.Client.Get(ctx, s.installKey(), &first); err != nil {
		return "", false, err
	}
	patience, fresh := patienceFor(first.Spec, time.Now())
	if fresh {
		return *first.Spec.HolderIdentity, true, nil
	}
	end := time.Now().Add(patience)
	err = wait.PollUntilContextCancel(ctx, leasePoll, true, func(ctx context.Context) (done bool, err error) {
		var lease coordinationv1.Lease
		if err := s.Client.Get(ctx, s.installKey(), &lease); err != nil {
			return false, err
		}
		holder = ptr.Deref(lease.Spec.HolderIdentity, "")
		renewed = holder != "" && !lease.Spec.RenewTime.Equal(first.Spec.RenewTime)
		return renewed || time.Now().After(end), nil
	})
	return holder, renewed, err
}

// patienceFor says how long to wait for a Lease to change, or that it was renewed a moment ago. The Lease's times
// come from the holder's clock, which may differ from this machine's, so an old time alone never condemns a holder.
func patienceFor(lease coordinationv1.LeaseSpec, now time.Time) (patience time.Duration, fresh bool) {
	age := maxLeaseWait
	if lease.RenewTime != nil {
		age = min(now.Sub(lease.RenewTime.Time).Abs(), maxLeaseWait)
	}
	if ptr.Deref(lease.HolderIdentity, "") == "" {
		return max(renewalWait-age, 0), false // A handover is no fault.
	}
	duration := min(time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0))*time.Second, maxLeaseWait)
	return max(duration-age, min(renewalWait, duration)), age <= justRenewed
}

// stopped completes the state of a controller that does not work. It adds the cause from the Deployment, or from the
// latest CannotWork Event if the user may read one.
func (s *Survey) stopped(ctx context.Context, state string) Controller {
	state += ", so no endpoint is kept current"
	switch {
	case s.deployment == nil && !s.FlagsHidden:
		return Controller{Stopped, state + ". There is no such Deployment", installCure}
	case s.isScaledToZero():
		return Controller{Stopped, state + ". The Deployment is scaled to zero",
			fmt.Sprintf("run: kubectl -n %s scale deployment/%s --replicas=2", s.Namespace, InstallName)}
	}
	var events corev1.EventList
	err := s.Client.List(ctx, &events, client.InNamespace(s.Namespace), client.MatchingFields{
		"involvedObject.kind": "Lease", "involvedObject.name": InstallName, "reason": string(problem.CannotWork),
	})
	if err != nil || len(events.Items) == 0 {
		return Controller{Stopped, state, fmt.Sprintf("if this lasts, see that a pod runs, and read its log: "+
			"kubectl -n %[1]s get pods; kubectl -n %[1]s logs deployment/%[2]s", s.Namespace, InstallName)}
	}
	latest := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	return Controller{Stopped,
		fmt.Sprintf("%s. At %s a replica reported: %s", state, lastSeen(latest).UTC().Format(time.RFC3339), latest.Message),
		fmt.Sprintf("remove that cause, and Pilotfish resumes by itself; "+
			"if it is gone already, see that a pod runs: kubectl -n %s get pods", s.Namespace)}
}

// lastSeen returns when an Event last occurred. The core and events.k8s.io APIs keep that time in different fields.
func lastSeen(event corev1.Event) time.Time {
	times := []time.Time{event.EventTime.Time, event.LastTimestamp.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
