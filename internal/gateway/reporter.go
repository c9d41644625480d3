package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

const (
	requestTimeout = 5 * time.Second
	reportRetry    = time.Second
	// After reportBurst writes in a row, a replica writes once in each reportPause. Each write then has all the verdicts
	// that came meanwhile, as when many paths fail or return together.
	reportBurst, reportPause = 4, 250 * time.Millisecond
)

// reporter keeps this replica's entry in the ConfigMap of reports. It has a goroutine of its own, so that an API server
// which hangs delays nothing else.
type reporter struct {
	cluster *cluster
	pod     string
	changed chan struct{}
	// isDeleted reports whether the pod is gone. The controller then removes its report, which must not come back.
	isDeleted func() bool

	wanted atomic.Pointer[report]
	// done is true once a complete report has been stored, or the API server has failed to answer for one. A replica
	// that became ready sooner could replace another before the controller could list it.
	done atomic.Bool
}

type report struct {
	encoded string
	// complete is true if it has a verdict on every peer.
	complete bool
}

func (r *reporter) wake() { signal(r.changed) }

func (r *reporter) set(latest tunnel.Report, complete bool) {
	encoded, _ := json.Marshal(latest) // Plain data always encodes.
	next := report{string(encoded), complete}
	if last := r.wanted.Swap(&next); last == nil || *last != next {
		r.wake()
	}
}

func (r *reporter) run(ctx context.Context) {
	var (
		retry     <-chan time.Time
		complaint string
		writes    = rate.NewLimiter(rate.Every(reportPause), reportBurst)
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		case <-retry:
		}
		if wanted := r.wanted.Load(); wanted != nil && !r.isStored(wanted.encoded) && writes.Wait(ctx) != nil {
			return
		}
		wanted := r.wanted.Load()
		if wanted == nil || r.isDeleted() {
			continue
		}
		err := r.store(ctx, wanted.encoded)
		if wanted.complete && !isRefusal(err) {
			r.done.Store(true)
		}
		if err == nil {
			retry, complaint = nil, ""
			continue
		}
		if retry = time.After(reportRetry); complaint != err.Error() {
			complaint = err.Error()
			log.FromContext(ctx).Error(err, "Cannot report to the controller; if the ConfigMap or its role is missing, apply the chart again")
		}
	}
}

// isRefusal tells an API server that will not take a report from one that is down, overloaded or without its etcd.
func isRefusal(err error) bool {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && answer.Status().Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err)
}

func (r *reporter) isStored(encoded string) bool {
	stored := r.cluster.reports.only()
	return stored != nil && stored.Data[r.pod] == encoded
}

func (r *reporter) store(ctx context.Context, encoded string) error {
	if r.isStored(encoded) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patch, _ := json.Marshal(corev1.ConfigMap{Data: map[string]string{r.pod: encoded}}) // Plain data always encodes.
	return r.cluster.core.Patch(types.MergePatchType).Namespace(r.cluster.namespace).Resource("configmaps").Name(tunnel.ReportsName).
		Param("fieldManager", tunnel.Name).Body(patch).Do(ctx).Error()
}
