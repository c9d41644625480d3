package pool

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/remote"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

// connection is one cache of a remote cluster, and the means to write there.
type connection struct {
	// target is what the connection was made from. Its namespaces may have changed since, and cluster has the present ones.
	target  *target
	cluster *cache.Cluster
	budget  *cache.Budget
	version string
	// revisits is true while cluster has dropped namespaces that were added for their cleanup. The time allowed for a
	// cleanup counts from cleanupFrom at the earliest. Only the supervisor's goroutine uses these two.
	revisits    bool
	cleanupFrom time.Time

	server *cache.Server
	core   *coreclient.CoreV1Client
	// done is closed when the connection ends, and cause then says why.
	done  <-chan struct{}
	cause func() error
	end   context.CancelCauseFunc
	// lost yields the time of the last contact, once the connection has ended.
	lost chan time.Time
	// throttled yields whether the cluster is throttling the probe, each time that changes.
	throttled chan bool
}

// dial connects to a target, and begins to fill a cache.
func (s *supervisor) dial(ctx context.Context, to *target, narrow bool) (*connection, error) {
	options := s.pool.options
	ctx, end := context.WithCancelCause(ctx)
	c := &connection{
		target: to, done: ctx.Done(), cause: func() error { return context.Cause(ctx) }, end: end,
		lost: make(chan time.Time, 1), throttled: make(chan bool, 1),
		budget: &cache.Budget{Limit: options.MaxSize, Exceeded: func() { end(refused{tooLarge(options.MaxSize)}) }},
	}
	if err := s.open(ctx, c, narrow); err != nil {
		end(err)
		return nil, c.cause() // If the connection had ended already, err is only the cancellation that followed.
	}
	return c, nil
}

func (s *supervisor) open(ctx context.Context, c *connection, narrow bool) error {
	config, httpClient, err := transport(ctx, c.target)
	if err != nil {
		return err
	}
	httpClient.Transport = c.budget.Meter(httpClient.Transport)
	if c.server, err = cache.NewServer(config, httpClient); err != nil {
		return err
	}
	if c.core, err = coreclient.NewForConfigAndClient(config, httpClient); err != nil {
		return err
	}

	clusterID, err := c.identify(ctx)
	if err != nil {
		return err
	}
	if rejected := s.claim(clusterID); !rejected.None() {
		return refused{rejected}
	}
	if c.version, err = c.readVersion(ctx); err != nil {
		return err
	}
	c.cluster = cache.New(cache.Config{
		Installation: s.pool.options.Home.Installation, Name: s.name, Server: c.server,
		Namespaces: c.target.namespaces, Narrow: narrow, Budget: c.budget,
	})
	go s.probe(ctx, c, clusterID)
	go c.cluster.Run(ctx)
	return nil
}

// transport returns a configuration and an HTTP client with sockets of their own, which are closed
// soon after ctx ends. Closing them releases any call that hangs.
func transport(ctx context.Context, to *target) (*rest.Config, *http.Client, error) {
	// rest.CopyConfig is not used, because it writes to the original's ExecProvider while another
	// goroutine compares that.
	config := new(*to.config)
	config.ExecProvider = config.ExecProvider.DeepCopy()
	if to.bearer != nil {
		config.Wrap(to.bearer.wrap)
	}
	config.QPS = -1 // The lanes' workers and the server's Priority and Fairness limit our load already.
	// Setting Proxy keeps the transport out of client-go's global cache, where it would outlive the connection.
	config.Proxy = http.ProxyFromEnvironment
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}).DialContext)
	config.Dial = dialer.DialContext
	context.AfterFunc(ctx, func() { time.AfterFunc(cache.Linger, dialer.CloseAll) })
	httpClient, err := remote.HTTPClient(config)
	return config, httpClient, err
}

var errReplaced = errors.New("replaced by a newer connection")

func (c *connection) close() { c.end(errReplaced) }

// serves reports whether the connection is all that a target asks for.
func (c *connection) serves(wanted *target) bool {
	return c.target.sameAccess(wanted) && slices.Equal(c.cluster.Scope(), wanted.namespaces)
}

func (c *connection) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// claim records the ID of the cluster that answered as the link's, or returns why the link must not
// use that cluster.
func (s *supervisor) claim(clusterID string) (rejected problem.Problem) {
	s.pool.edit(s, func(link *Link) {
		rejected = refusal(link, clusterID, s.pool.options.Home.Installation.ID, s.pool.Links())
		if rejected.None() {
			link.ID = clusterID
		}
	})
	return rejected
}

func refusal(link *Link, clusterID, homeID string, all Links) problem.Problem {
	if link.ID != "" && link.ID != clusterID && link.accepts != clusterID {
		return clusterChanged
	}
	if clusterID == homeID {
		return problem.Newf(problem.SelfLink, "the kubeconfig leads to this cluster itself; give the other cluster's")
	}
	for _, other := range all {
		// Two links that were restored with their status can both have the ID already. The first by name then wins.
		if other.Name != link.Name && other.ID == clusterID && (link.ID != clusterID || other.Name < link.Name) {
			return problem.Newf(problem.DuplicateLink, "RemoteCluster %s already links this cluster; delete one of the two", other.Name)
		}
	}
	return problem.Problem{}
}

var clusterChanged = problem.Newf(problem.ClusterChanged,
	"the kubeconfig leads to another cluster than status.clusterID; put the right one back, "+
		"or, if the cluster was rebuilt, repeat kubectl pilotfish link or mesh, or set annotation %s to the UID of its kube-system namespace",
	api.AnnotationAcceptClusterID)
