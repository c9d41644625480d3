package link

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/remote"
)

// linkOptions are the flags of link.
type linkOptions struct {
	request
	remote             remoteFlags
	preview            previewFlags
	server, serverName string
	serverCA           authority
	adopt, dryRun      bool
	// readOnlyGiven is true if --read-only was given, with either value.
	readOnlyGiven bool
	// keepsCreating leaves a link's right to create namespaces as it is. mesh sets it if --create-namespaces is left
	// out. For link, leaving the flag out revokes the right.
	keepsCreating bool

	only    side
	format  cli.Format
	timeout time.Duration
}

func newLinkCommand(env *cli.Env) *cobra.Command {
	var o linkOptions
	var peer bool
	var serverCA, gatewayAddress string
	cmd := &cobra.Command{
		Use:   "link NAME --remote-context CONTEXT --network MODE (--namespace NAMES | --all-namespaces)",
		Short: "Link this cluster to another",
		Long: `Link this cluster to another, and wait until the link is Ready.

In the remote it makes an account that can do only what the link needs. At home it
stores that account's token, which Pilotfish then renews. Your own credentials are
not stored. Run it again to change the link, or to replace an expired or revoked token,
or to accept a cluster that was rebuilt.
If the change will delete Services, it lists them first, and asks on a terminal.

--network Tunnel implies --peer, and needs the chart value gateway.enabled=true in both
clusters. If the remote has a Tunnel link back, it also waits until the tunnel works.`,
		Example: `  # Link east, whose pods this cluster's can reach, for two namespaces
  kubectl pilotfish link east --remote-context east --network Flat --namespace shop,billing

  # Only read from west, at an address that Pilotfish's pods can reach
  kubectl pilotfish link west --remote-context west --network Exposed --all-namespaces --read-only --server https://west.internal:6443

  # Open only internal load balancers for the link
  kubectl pilotfish link west --remote-context west --network Exposed -A --exposure-annotation networking.gke.io/load-balancer-type=Internal

  # Print what east needs, for GitOps
  kubectl pilotfish link east --network Flat --all-namespaces --dry-run --only remote -o yaml`,
		Args:              func(_ *cobra.Command, args []string) error { return checkName(args) },
		ValidArgsFunction: cli.FirstArg(env.CompleteContexts),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("peer") {
				o.peer = &peer
			}
			if cmd.Flags().Changed("gateway-address") {
				o.gatewayAddress = &gatewayAddress
			}
			o.noteGiven(cmd.Flags())
			var err error
			o.serverCA, err = readAuthority(serverCA)
			o.serverCA.cleared = serverCA == "" && cmd.Flags().Changed("server-ca")
			if err := errors.Join(o.check(), err); err != nil {
				return cli.WithCode(cli.ExitUsage, err)
			}
			home, err := openHome(cmd.Context(), env)
			if err != nil {
				return err
			}
			id := identity{name: args[0], homeID: home.id, namespace: env.PilotfishNamespace}
			if o.dryRun {
				return dryRun(cmd.Context(), home, id, o)
			}
			remote, err := o.remote.open(cmd.Context(), env)
			if err != nil {
				return err
			}
			l := &linker{linkOptions: o, env: env, id: id, home: home, remote: remote, title: "link " + id.name}
			return l.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	o.remote.bind(cmd, env, "An administrator's context for the remote cluster")
	o.bindShared(cmd, env)
	// --server shadows kubectl's flag of that name, which would apply to home.
	flags.StringVar(&o.server, "server", "", "The remote's address as Pilotfish's pods reach it, if it is not the context's")
	flags.StringVar(&o.serverName, "server-name", "", "The name to expect in the remote's certificate, if it is not the address's")
	flags.StringVar(&serverCA, "server-ca", "",
		"A file with the CA of the remote's address, or \"system\" for the public CAs, if it is neither the context's nor the cluster's own")
	flags.BoolVar(&peer, "peer", false,
		"Leave the remote's endpoints to its own Pilotfish, which must link back. If left out, a link stays as it is")
	flags.StringVar(&gatewayAddress, "gateway-address", "",
		"HOST:PORT of the remote's gateway, if it is not the address of its Service. If left out, a link keeps its own")
	flags.StringSliceVar(&o.allowedCIDRs, "allowed-cidrs", nil,
		"The only ranges that the remote's endpoints may be in. If left out, a link keeps its own")
	flags.StringVar((*string)(&o.only), "only", "", "With --dry-run, print one cluster's objects: home or remote")
	cli.CompleteFlag(cmd, "only", choices(homeSide, remoteSide))
	return cmd
}

// bindShared adds the flags that link and mesh have in common.
func (o *linkOptions) bindShared(cmd *cobra.Command, env *cli.Env) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&o.network), "network", "", "How the remote's pods are reached: Flat, Exposed, Tunnel or None")
	// --namespace shadows kubectl's flag of that name.
	flags.StringSliceVarP(&o.namespaces, "namespace", "n", nil, "The namespaces that the link may touch; repeat it, or use commas")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Let the link touch every namespace")
	flags.BoolVar(&o.readOnly, "read-only", false,
		"Write nothing in the remote: merge, mirror and import, but do not follow. If left out, a link stays as it is")
	flags.BoolVar(&o.createNamespaces, "create-namespaces", false, "Let the link create a namespace that a copy needs")
	o.tokenLifetime = flags.Duration("token-lifetime", remote.DefaultTokenLifetime,
		"How long each token lasts. If left out, a link keeps its own")
	flags.BoolVar(&o.adopt, "adopt", false, "Take over a RemoteCluster of this name that was made by hand")
	flags.BoolVar(&o.dryRun, "dry-run", false,
		"Change nothing, and print the objects, all but the Secret with the token, and the Services that would be deleted")
	flags.DurationVar(&o.timeout, "timeout", defaultTimeout, "How long each wait may take")
	o.exposure.bind(flags)
	o.format.Bind(cmd)
	o.preview.bind(cmd)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "namespaces" { // Accept the name of the RemoteCluster's field too.
			return "namespace"
		}
		return pflag.NormalizedName(name)
	})
	cli.CompleteFlag(cmd, "namespace", env.CompleteNamespaces)
	cli.CompleteFlag(cmd, "network", choices(networks...))
}

// noteGiven records which of the shared flags were given, once they are parsed.
func (o *linkOptions) noteGiven(flags *pflag.FlagSet) {
	if !flags.Changed("token-lifetime") {
		o.tokenLifetime = nil
	}
	o.readOnlyGiven = flags.Changed("read-only")
}

func (o *linkOptions) check() error {
	err := o.checkShared()
	switch {
	case !o.dryRun && o.remote == remoteFlags{}:
		return errors.Join(errors.New("--remote-context is required: an administrator's context for the cluster to link"), err)
	case o.only != "" && (!o.dryRun || o.only != homeSide && o.only != remoteSide):
		return errors.Join(errors.New("--only goes with --dry-run, and is home or remote"), err)
	}
	return err
}

func (o *linkOptions) checkShared() error {
	var err error
	o.request, err = o.checked()
	if o.timeout <= 0 {
		err = errors.Join(errTimeout, err)
	}
	return errors.Join(err, o.preview.survey.Check())
}

// inherit fills in from an existing link what the flags leave out. In particular, forgetting --read-only grants no
// write access.
func (o *linkOptions) inherit(link *v1alpha1.RemoteCluster) {
	if !o.readOnlyGiven && !topology.ClusterOf(link).Follows() {
		o.readOnly = true
	}
	if o.keepsCreating {
		o.createNamespaces = link.Spec.CreateNamespaces && o.allNamespaces && !o.readOnly
	}
	if o.peer == nil {
		o.peer = new(link.Spec.Peer)
	}
}

func choices[T ~string](values ...T) cobra.CompletionFunc {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}
