package reconcile

import (
	"cmp"
	"context"
	"sync"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/pki"
	"pilotfish.dev/pilotfish/internal/plan/reroute"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	tunnelplan "pilotfish.dev/pilotfish/internal/plan/tunnel"
	workloadplan "pilotfish.dev/pilotfish/internal/plan/workload"
	"pilotfish.dev/pilotfish/reconcile/internal/apply"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/exposure"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/follow"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/healthcheck"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/mcs"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/mirror"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/remotecluster"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/serviceset"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/tunnel"
	"pilotfish.dev/pilotfish/reconcile/internal/controller/workload"
	"pilotfish.dev/pilotfish/reconcile/internal/metrics"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/addresses"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/dns"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/pool"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/splits"
	"pilotfish.dev/pilotfish/reconcile/internal/status"
)

// controllers holds the options and clients that stay the same from one term of leadership to the next.
type controllers struct {
	Options
	userAgent  string
	events     events.EventRecorder
	configMaps coreclient.ConfigMapInterface
}

// run builds every controller for a new term of leadership, and runs them until ctx ends.
func (c controllers) run(ctx context.Context, home *cache.Home) {
	reporter := status.Reporter{Home: home, Events: c.events, Links: &status.Links{}}
	reporter.Unreadable(ctx)
	book := addresses.NewBook()
	if err := book.Load(ctx, c.configMaps); err != nil {
		log.FromContext(ctx).Error(err, "Cannot read the addresses of deleted copies, so those that are made again get new ones")
	}
	policy := portable.Policy{Installation: home.Installation, ClaimKeys: c.ClaimKeys, LocalKeys: c.LocalKeys}
	links := pool.New(pool.Options{
		Home: home, Policy: policy, Namespace: c.Namespace, PodRetention: c.PodRetention,
		AllowExec: c.AllowExec, UserAgent: c.userAgent, MaxSize: cmp.Or(c.MaxLinkSize, topology.DefaultMaxSize),
	})
	exchanger := &apply.Exchanger{Resolver: dns.New(c.Nameserver)}

	requests := &splits.Requests{}
	all := []func(context.Context){
		links.Run,
		(&remotecluster.Controller{Home: home, Pool: links, Reporter: reporter}).Run,
		func(ctx context.Context) { book.Save(ctx, c.configMaps) },
		(&metrics.State{Home: home, Pool: links}).Run,
		(&follow.Controller{
			Home: home, Pool: links, Reporter: reporter, Exchanger: exchanger, Addresses: book, Splits: requests, Namespace: c.Namespace,
			Reroute: reroute.Policy{Annotations: c.ServiceAnnotations, Mergers: c.MergingManagers},
		}).Run,
		(&exposure.Controller{Home: home, Pool: links, Reporter: reporter}).Run,
		(&mirror.Controller{Home: home, Pool: links, Reporter: reporter, Exchanger: exchanger, Addresses: book}).Run,
		(&tunnel.Controller{Home: home, Pool: links, Reporter: reporter, Splits: requests, Namespace: c.Namespace, Options: c.gateway()}).Run,
		(&healthcheck.Controller{Pool: links, Resolver: exchanger.Resolver}).Run,
		(&workload.Controller{Home: home, Reporter: reporter, Policy: workloadplan.Policy{External: c.ExternalCIDRs}}).Run,
		(&serviceset.Controller{Home: home, Reporter: reporter, Policy: policy}).Run,
	}
	if c.MultiClusterServices {
		all = append(all, (&mcs.Controller{Home: home, Pool: links, Reporter: reporter, Exchanger: exchanger, Namespace: c.Namespace}).Run)
	}
	var running sync.WaitGroup
	for _, run := range all {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

func (o Options) gateway() tunnel.Options {
	defaults := tunnelplan.DefaultAllowance
	options := tunnel.Options{Secret: o.GatewaySecret, Allowance: tunnelplan.Allowance{
		First: cmp.Or(o.GatewayPorts[0], defaults.First), Last: cmp.Or(o.GatewayPorts[1], defaults.Last), Quota: cmp.Or(o.GatewayQuota, defaults.Quota),
	}}
	if o.GatewayCertificateLifetime > 0 {
		options.SelfManaged = &pki.Policy{
			Lifetimes: pki.Lifetimes{CA: o.GatewayCALifetime, Serving: o.GatewayCertificateLifetime},
			Host:      tunnelplan.CertificateName(o.ClusterName), Client: true,
		}
	}
	return options
}
