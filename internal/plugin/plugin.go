// Package plugin is the root command of kubectl pilotfish, which cmd/kubectl-pilotfish runs.
//
// Each command has a package below this one. They share package cli for flags and output, and package survey for
// reading the clusters. For what the controllers would decide, they call internal/plan.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/internal/plugin/check"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/drain"
	"pilotfish.dev/pilotfish/internal/plugin/explain"
	"pilotfish.dev/pilotfish/internal/plugin/link"
	"pilotfish.dev/pilotfish/internal/plugin/preview"
	"pilotfish.dev/pilotfish/internal/plugin/shift"
	"pilotfish.dev/pilotfish/internal/plugin/status"
	"pilotfish.dev/pilotfish/internal/plugin/uninstall"
)

// completer is the program that kubectl runs for shell completion. Users install it as a symbolic link to the plugin.
const completer = "kubectl_complete-pilotfish"

// Run runs one command line, whose first word is the program's name.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams, version string) cli.ExitCode {
	// Discard the libraries' logs. They repeat errors that are also returned, and would print a cluster's text unescaped.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	args := argv[1:]
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == completer {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := newRoot(cli.NewEnv(streams), version)
	root.SetArgs(args)
	// Cobra's usage errors have no type, so any error from before the command starts counts as one.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return cli.ExitOK
	}
	if ctx.Err() != nil {
		fmt.Fprintln(streams.ErrOut, "interrupted")
		return cli.ExitInterrupted
	}
	fmt.Fprintln(streams.ErrOut, "error:", cli.PrintableLines(strings.TrimSpace(err.Error())))
	code := cli.CodeOf(err)
	if !started {
		code = cli.ExitUsage
	}
	if code == cli.ExitUsage {
		fmt.Fprintf(streams.ErrOut, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

func newRoot(env *cli.Env, version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-pilotfish",
		Short:         "Link clusters, and see how Services cross them",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl pilotfish"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.ErrOut)
	env.Bind(root)
	root.AddCommand(
		status.NewCommand(env),
		explain.NewCommand(env),
		preview.NewCommand(env),
		check.NewCommand(env),
		shift.NewCommand(env),
		uninstall.NewCommand(env),
		newVersionCommand(env, version),
	)
	root.AddCommand(link.Commands(env)...)
	root.AddCommand(drain.Commands(env)...)
	return root
}
