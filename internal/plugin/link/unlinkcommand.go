package link

import (
	"time"

	"github.com/spf13/cobra"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// unlinkOptions are the flags of unlink.
type unlinkOptions struct {
	remote           remoteFlags
	preview          previewFlags
	homeOnly, dryRun bool
	keepCopies       bool
	timeout          time.Duration
}

func newUnlinkCommand(env *cli.Env) *cobra.Command {
	var o unlinkOptions
	cmd := &cobra.Command{
		Use:   "unlink NAME",
		Short: "Remove a link, and all that was made for it",
		Long: `Remove a link that "kubectl pilotfish link" made: first the copies, mirrors and
endpoints that came through it, and then its credentials, account and roles.
Other clusters' links to the same remote are not affected. It lists the Services that will
be deleted first, and asks on a terminal.`,
		Example: `  kubectl pilotfish unlink east

  # Leave the copies in east, as ordinary Services
  kubectl pilotfish unlink east --keep-copies

  # The remote cluster no longer exists
  kubectl pilotfish unlink east --home-only`,
		Args:              func(_ *cobra.Command, args []string) error { return checkName(args) },
		ValidArgsFunction: cli.FirstArg(env.CompleteLinks),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.timeout <= 0 {
				return cli.WithCode(cli.ExitUsage, errTimeout)
			}
			if err := o.preview.survey.Check(); err != nil {
				return cli.WithCode(cli.ExitUsage, err)
			}
			home, err := openHome(cmd.Context(), env)
			if err != nil {
				return err
			}
			return unlinker{o, env, identity{name: args[0], homeID: home.id, namespace: env.PilotfishNamespace}, home}.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	o.remote.bind(cmd, env, "An administrator's context for the remote cluster, if it is not the one that link was given")
	flags.BoolVar(&o.homeOnly, "home-only", false, "Leave the account and its roles in the remote, as when that cluster is gone")
	flags.BoolVar(&o.keepCopies, "keep-copies", false, "Leave each copy as an ordinary Service, with its addresses and its own cluster's pods")
	flags.BoolVar(&o.dryRun, "dry-run", false, "Change nothing, and list what would be deleted")
	flags.DurationVar(&o.timeout, "timeout", defaultTimeout, "How long each wait may take")
	o.preview.bind(cmd)
	cmd.MarkFlagsMutuallyExclusive("home-only", "remote-context")
	return cmd
}
