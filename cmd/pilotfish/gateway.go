package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"pilotfish.dev/pilotfish/internal/gateway"
	"pilotfish.dev/pilotfish/internal/gateway/proxy"
)

// gatewayOptions are the values of the gateway's flags.
type gatewayOptions struct {
	gateway.Options
	serving
	kubeconfig string
	address    address
}

func newGatewayCommand() *cobra.Command {
	var o gatewayOptions
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Carry Services' traffic to and from peers, encrypted, through one port",
		Long: "Run one replica of the gateway that Tunnel links use. The controller configures it, and the chart runs it\n" +
			"with gateway.enabled=true.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.check(); err != nil {
				return err
			}
			return runGateway(cmd.Context(), o)
		},
	}
	o.bind(cmd.Flags())
	return cmd
}

func (o *gatewayOptions) bind(flags *pflag.FlagSet) {
	o.Namespace, o.Limits, o.address = defaultNamespace, proxy.DefaultLimits, address{port: 8443}
	limits := &o.Limits
	flags.SortFlags = false
	flags.Var(dnsLabel{&o.Namespace}, "namespace", "the namespace that Pilotfish runs in")
	flags.StringVar(&o.Pod, "pod", "", "the name of this replica's pod")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	flags.StringVar(&o.Secret, "certificate-secret", "pilotfish-gateway-tls", "the Secret with the gateway's certificate, key and CA")
	flags.Var(&o.address, "bind-address", "where peers connect; the Services' ports are opened at the same IP address")
	flags.StringVar(&o.StateDir, "state-dir", "", "a private folder in which to keep the last state, key included, for a restart")
	flags.Var(ranges{&o.ExternalCIDRs}, "external-cidrs", "the ranges in which ExternalWorkloads are dialled")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", 2*time.Minute, "how long a stopping replica lets its connections finish")
	flags.BoolVar(&o.AccessLog, "access-log", false, "log each connection when it ends")
	flags.Var(count{&limits.Connections}, "max-connections", "the most TCP connections and UDP tunnels, in both directions together")
	flags.Var(count{&limits.PeerConnections}, "max-peer-connections", "the same, for one peer; one Service gets half of it at most")
	flags.Var(count{&limits.Flows}, "max-udp-flows", "the most UDP clients, in both directions together")
	flags.Var(count{&limits.PeerFlows}, "max-peer-udp-flows", "the same, for one peer; one Service gets half of it at most")
	flags.DurationVar(&limits.FlowTimeout, "udp-timeout", limits.FlowTimeout, "how long a silent UDP client keeps its backend")
	flags.Var(count{&limits.Handshakes}, "max-handshakes", "the most callers that have yet to prove who they are")
	flags.Var(size{&limits.BufferBytes}, "max-buffers", "the memory for the buffers of bulk transfers; past it, they go on more slowly")
	flags.Var(size{&limits.PeerBufferBytes}, "max-peer-buffers", "the same, for one peer")
	o.serving.bind(flags)
}

func (o *gatewayOptions) check() error {
	host, err := netip.ParseAddr(o.address.host)
	o.Address = netip.AddrPortFrom(host, uint16(o.address.port))
	switch {
	case o.Pod == "":
		return errors.New("--pod is required, because the controller knows each replica by its pod; give that pod's name")
	case o.Secret == "":
		return errors.New("--certificate-secret is empty, and the gateway needs a certificate; give that Secret's name")
	case o.address.host != "" && err != nil:
		return fmt.Errorf("--bind-address has the host %q; give an IP address, or none", o.address.host)
	case o.DrainTimeout < 0:
		return errors.New("--drain-timeout cannot be negative; give a duration such as 2m")
	case o.Limits.FlowTimeout < time.Second:
		return errors.New("--udp-timeout is too short; give 1s or more")
	}
	return nil
}

func runGateway(ctx context.Context, o gatewayOptions) error {
	logger := o.begin("pod", o.Pod)
	ctx = log.IntoContext(ctx, logger)
	go returnMemory(ctx)
	config, err := loadConfig(o.kubeconfig)
	if err != nil {
		return err
	}
	replica, err := gateway.New(config, metrics.Registry, o.Options)
	if err != nil {
		return err
	}
	servers, err := o.servers(config, replica)
	if err != nil {
		return err
	}
	// The probes and the metrics are served until the drain is over.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	failed := make(chan error, len(servers)+1)
	for _, server := range servers {
		go func() { failed <- server.Start(serving) }()
	}
	go func() { failed <- replica.Run(ctx) }()
	return <-failed
}

// servers returns those of the metrics, the health probes and the profiles, unless a flag turns one off.
func (o *gatewayOptions) servers(config *rest.Config, replica *gateway.Gateway) (all []manager.Runnable, _ error) {
	options, err := o.metricsOptions(replica.GetCertificate)
	if err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if server, err := metricsserver.NewServer(options, config, httpClient); err != nil {
		return nil, err
	} else if server != nil {
		all = append(all, server)
	}

	health, profiles := http.NewServeMux(), http.NewServeMux()
	health.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	health.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := replica.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	profiles.HandleFunc("/debug/pprof/", pprof.Index)
	profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
	add := func(name, address string, handler http.Handler) {
		if address != "0" {
			all = append(all, &manager.Server{Name: name, Server: &http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 10 * time.Second}})
		}
	}
	add("health probe", o.healthAddress, health)
	add("pprof", o.pprofAddress, profiles)
	return all, nil
}
