// Package uninstall implements kubectl pilotfish uninstall. It shows the plan and asks; internal/uninstall does the work.
package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"pilotfish.dev/pilotfish/internal/kube/portable"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/uninstall"
)

type command struct {
	*cli.Env
	options     uninstall.Options
	contexts    map[string]string
	yes, dryRun bool
	format      cli.Format
}

// NewCommand returns the uninstall command.
func NewCommand(env *cli.Env) *cobra.Command {
	c := &command{Env: env}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Restore Services, and remove what Pilotfish made in every cluster",
		Long: "Stop Pilotfish, give each Service back its author's selector, and remove the copies, mirrors,\n" +
			"imports, slices, marks and finalizers. It works whether or not the controller still runs, shows\n" +
			"its plan, and asks first. Your own objects and labels stay, and so do copies whose deletion\n" +
			"policy is Keep.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&c.yes, "yes", "y", false, "Do not ask")
	flags.BoolVar(&c.dryRun, "dry-run", false, "Show the plan, and change nothing")
	flags.BoolVar(&c.options.KeepSets, "keep-service-sets", false, "Leave the Services of ServiceSets")
	flags.BoolVar(&c.options.KeepCopies, "keep-copies", false,
		"Leave every copy as an ordinary Service, with its addresses and its own cluster's pods")
	flags.StringSliceVar(&c.options.ClaimKeys, "claim-keys", portable.DefaultClaimKeys(),
		"The controller's --claim-keys, if you set that; a copy that has one is spared")
	flags.StringSliceVar(&c.options.AllowExec, "allow-exec", nil, "Commands that a link's kubeconfig may run on this machine for credentials")
	flags.StringToStringVar(&c.contexts, "remote-context", nil,
		"LINK=CONTEXT: reach a linked cluster through your own context, not the link's Secret")
	c.format.Bind(cmd)
	return cmd
}

func (c *command) run(ctx context.Context) error {
	config, err := c.Config()
	if err != nil {
		return err
	}
	c.options.Namespace, c.options.StopGateway = c.PilotfishNamespace, true
	if c.options.Remotes, err = c.remotes(); err != nil {
		return cli.WithCode(cli.ExitUsage, err)
	}
	uninstaller, err := uninstall.New(ctx, config, c.options)
	if err != nil {
		return err
	}
	plan, err := uninstaller.Plan(ctx)
	if err != nil {
		return err
	}
	err = cli.Show(c.Out, c.format, plan, func(p cli.Palette) string { return describe(p, plan) })
	if err != nil || c.dryRun {
		return err
	}
	if len(plan.Steps) > 0 && !c.yes {
		if err := c.Confirm(ctx, "Traffic between clusters will stop. Uninstall Pilotfish from "+config.Host+"?"); err != nil {
			return err
		}
	}
	left, err := uninstaller.Run(ctx, func(phase uninstall.Phase, steps []uninstall.Step) {
		c.Progressf("%s: %d to change", phase, len(steps))
	})
	if err != nil {
		return err
	}
	c.Progressf("Pilotfish is stopped. Remove the rest with helm uninstall, or kubectl delete --ignore-not-found -f install.yaml.")
	if len(left.Unreached) > 0 {
		return cli.WithCode(cli.ExitUnhealthy, fmt.Errorf("%s\nOr run this again with --remote-context LINK=CONTEXT", unreached(left)))
	}
	return nil
}

func (c *command) remotes() (map[string]*rest.Config, error) {
	remotes := map[string]*rest.Config{}
	for link, name := range c.contexts {
		loaded, err := c.LoadContext(strings.TrimSpace(name), "")
		if err != nil {
			return nil, fmt.Errorf("--remote-context %s: %w", link, err)
		}
		remotes[strings.ToLower(strings.TrimSpace(link))] = loaded.Config
	}
	return remotes, nil
}

func describe(p cli.Palette, plan uninstall.Plan) string {
	var rows [][]cli.Cell
	for _, step := range plan.Steps {
		rows = append(rows, []cli.Cell{{Text: cmp.Or(step.Cluster, "(here)")}, {Text: step.Object}, {Text: step.Action}})
	}
	paragraphs := []string{"There is nothing to change.\n"}
	if len(rows) > 0 {
		paragraphs[0] = p.Table([]string{"cluster", "object", "action"}, rows)
	}
	for _, flaw := range plan.Unreadable {
		paragraphs = append(paragraphs, cli.Printable(flaw)+"\n")
	}
	if len(plan.Unreached) > 0 {
		paragraphs = append(paragraphs, unreached(plan)+"\n")
	}
	return strings.Join(paragraphs, "\n")
}

func unreached(plan uninstall.Plan) string {
	var lines []string
	for _, link := range slices.Sorted(maps.Keys(plan.Unreached)) {
		lines = append(lines, cli.Printable("Link "+link+": "+plan.Unreached[link]))
	}
	return strings.Join(lines, "\n")
}
