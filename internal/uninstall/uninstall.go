// Package uninstall removes from every cluster what Pilotfish put there. The plugin's uninstall command and the
// chart's pre-delete hook both call it. It works whether or not the controller still runs. It finds our objects
// with internal/kube/owner, and restores Services with internal/plan.
//
// What users wrote stays: their labels and annotations, RemoteClusters, ExternalWorkloads and ServiceSets. So does
// whatever bears another cluster ID, even a former one of this cluster.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/remote"
)

const (
	workers = 16
	// settle is the pause after a failure, and after the phases Stop and Restore. API servers need it to notice that the webhook
	// and the roles are gone, and Kubernetes to list the pods of a restored selector before our slice of them is deleted.
	settle    = 2 * time.Second
	maxPasses = 5
)

// Options are the user's choices.
type Options struct {
	// Namespace is the one that Pilotfish runs in.
	Namespace string
	// KeepSets spares the Services of ServiceSets.
	KeepSets bool
	// KeepCopies releases every copy, as if each link had deletionPolicy Keep.
	KeepCopies bool
	// StopGateway scales the gateway to zero. The chart's hook leaves it false, because Helm deletes the gateway next.
	StopGateway bool
	// AllowExec lists the commands that a link's kubeconfig may run.
	AllowExec []string
	// ClaimKeys must be the controller's, so that a copy which a tool has claimed is spared.
	ClaimKeys []string
	// Remotes has, by link name, credentials to use in place of the link's own.
	Remotes map[string]*rest.Config
}

// Phase orders the steps. A phase begins only when the earlier ones have no step left.
type Phase string

// The phases, in order.
const (
	Stop    Phase = "Stop"
	Restore Phase = "Restore"
	Remove  Phase = "Remove"
	Release Phase = "Release"
)

// Step is one change.
type Step struct {
	Phase Phase `json:"phase"`
	// Cluster is a link's name, or empty for home.
	Cluster string `json:"cluster,omitempty"`
	// Object is the kind and name, such as "Service shop/web".
	Object string `json:"object"`
	Action string `json:"action"`

	do func(context.Context) error
	// dropsClaim is true if the step deletes the claim on a Service.
	dropsClaim bool
}

// Plan is what remains to be done.
type Plan struct {
	Steps []Step `json:"steps"`
	// Unreached says, by link, why its cluster cannot be cleaned, and how to do so by hand.
	Unreached map[string]string `json:"unreached,omitempty"`
	// Unreadable names the objects with a field that does not decode. They are cleaned all the same.
	Unreadable []string `json:"unreadable,omitempty"`
}

// Uninstaller works on one home cluster.
type Uninstaller struct {
	Options
	client   client.Client
	identity owner.Installation
	// unreached has the cause and the cure for each link whose cluster we cannot clean in full.
	unreached map[string]string
	// skipped has the links that have failed. They are not tried again, so a dead cluster costs one timeout.
	skipped sets.Set[string]
	// unreadable is kept across passes, because cleaning an object often removes the field that did not decode.
	unreadable sets.Set[string]
}

// New connects to the home cluster.
func New(ctx context.Context, config *rest.Config, options Options) (*Uninstaller, error) {
	c, err := remote.HomeClient(config)
	if err != nil {
		return nil, err
	}
	id, err := remote.ClusterID(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("reading this cluster's identity: %w", err)
	}
	return &Uninstaller{
		Options: options, client: client.WithFieldOwner(c, owner.FieldManager), identity: owner.Installation{ID: id},
		unreached: map[string]string{}, skipped: sets.New[string](), unreadable: sets.New[string](),
	}, nil
}

// Plan reads every cluster, and returns the remaining steps in the order of their phases. It changes nothing.
func (u *Uninstaller) Plan(ctx context.Context) (Plan, error) {
	var steps []Step
	for _, find := range []func(context.Context) ([]Step, error){u.stopping, u.atHome, u.linked, u.statuses, u.stoppingGateway} {
		found, err := find(ctx)
		if err != nil {
			return Plan{}, err
		}
		steps = append(steps, found...)
	}
	order := []Phase{Stop, Restore, Remove, Release}
	slices.SortStableFunc(steps, func(a, b Step) int { return slices.Index(order, a.Phase) - slices.Index(order, b.Phase) })
	return Plan{steps, u.unreached, sets.List(u.unreadable)}, nil
}

// Run carries out the first phase that has steps, and then plans again, until no step is left. Planning again
// retries a step that lost a race. Run calls announce before each batch of steps, and returns the last plan.
func (u *Uninstaller) Run(ctx context.Context, announce func(Phase, []Step)) (Plan, error) {
	passes := map[Phase]int{}
	var failure error
	for {
		plan, err := u.Plan(ctx)
		if err != nil || len(plan.Steps) == 0 {
			return plan, err
		}
		first := plan.Steps[0]
		passes[first.Phase]++
		if passes[first.Phase] > maxPasses {
			stuck := fmt.Errorf("%s keeps needing to be changed; stop any tool that deploys Pilotfish, and run this again", first.Object)
			return plan, errors.Join(stuck, failure)
		}
		steps := slices.DeleteFunc(plan.Steps, func(s Step) bool { return s.Phase != first.Phase })
		announce(first.Phase, steps)
		if passes[first.Phase] == 1 && slices.ContainsFunc(steps, func(s Step) bool { return s.dropsClaim && s.Cluster != "" }) {
			if err := u.outlastLeader(ctx); err != nil {
				return plan, err
			}
		}
		if first.Phase == Remove {
			if err := u.awaitOwnPods(ctx); err != nil {
				return plan, err
			}
		}
		failure = u.take(ctx, steps)
		if failure != nil || first.Phase == Stop || first.Phase == Restore {
			select {
			case <-ctx.Done():
				return plan, errors.Join(ctx.Err(), failure)
			case <-time.After(settle):
			}
		}
	}
}

// take runs the steps concurrently, and returns the first failure at home. After a failure in a linked cluster it
// gives up on that cluster.
func (u *Uninstaller) take(ctx context.Context, steps []Step) (first error) {
	failures := make([]error, len(steps))
	// Once a step times out, skip the rest for that cluster, so that it costs one timeout and not one for each step.
	var hung sync.Map
	var group errgroup.Group
	group.SetLimit(workers)
	for i, step := range steps {
		group.Go(func() error {
			if _, skip := hung.Load(step.Cluster); skip {
				return nil
			}
			failures[i] = step.do(ctx)
			if step.Cluster != "" && (errors.Is(failures[i], context.DeadlineExceeded) || apierrors.IsTimeout(failures[i])) {
				hung.Store(step.Cluster, true)
			}
			return nil
		})
	}
	_ = group.Wait() // No step returns an error to the group.
	for i, err := range failures {
		switch step := steps[i]; {
		case err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		case step.Cluster != "":
			u.giveUp(step.Cluster, err)
		case first == nil:
			first = fmt.Errorf("%s: %s: %w", step.Object, step.Action, err)
		}
	}
	return first
}

func describe(kind string, object client.Object) string {
	return kind + " " + path.Join(object.GetNamespace(), object.GetName())
}

func deletion(c client.Client, phase Phase, kind string, object client.Object) Step {
	return Step{Phase: phase, Object: describe(kind, object), Action: "delete", do: func(ctx context.Context) error {
		return c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
	}}
}

func changeFrom(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
