package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/process"
)

// pluginUser runs the real kubectl-pilotfish.
type pluginUser struct {
	program, kubeconfig string
	// input is the plugin's standard input.
	input string
}

// pluginRun is how a run of the plugin ended.
type pluginRun struct {
	process.Output
	code cli.ExitCode
}

func (r pluginRun) String() string {
	return fmt.Sprintf("exit code %d\n%s%s", r.code, r.Stdout, r.Stderr)
}

// pluginAt returns an administrator whose current context is c, and who has a context
// for each of the others too. A context has its cluster's name.
func pluginAt(t *testing.T, c *cluster.Cluster, others ...*cluster.Cluster) pluginUser {
	t.Helper()
	program, err := testbed.Plugin(t.Context())
	must(t, err)
	config := c.AdminKubeconfig()
	for _, other := range others {
		more := other.AdminKubeconfig()
		maps.Copy(config.Clusters, more.Clusters)
		maps.Copy(config.AuthInfos, more.AuthInfos)
		maps.Copy(config.Contexts, more.Contexts)
	}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, file))
	return pluginUser{program: program, kubeconfig: file}
}

// typing returns the same user, with text on standard input.
func (u pluginUser) typing(input string) pluginUser {
	u.input = input
	return u
}

// patiently gives a command that reads linked clusters more time for each than its default, which an API server can
// miss while many tests share few cores. A test's own --remote-timeout comes later on the line, and so wins.
func patiently(args []string) []string {
	readers := []string{"check", "drain", "explain", "link", "mesh", "preview", "status", "undrain", "unlink"}
	if len(args) == 0 || !slices.Contains(readers, args[0]) {
		return args
	}
	return slices.Concat(args[:1], []string{fmt.Sprint("--remote-timeout=", patience/2)}, args[1:])
}

// try runs the plugin. Whatever its exit code, that is no error.
func (u pluginUser) try(ctx context.Context, args ...string) (pluginRun, error) {
	cmd := exec.CommandContext(ctx, u.program, patiently(args)...)
	cmd.Stdin = strings.NewReader(u.input)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+u.kubeconfig)
	out, err := process.Run(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return pluginRun{Output: out, code: cli.ExitCode(exit.ExitCode())}, nil
	}
	return pluginRun{Output: out}, err
}

// exits runs the plugin, which must end with that code.
func (u pluginUser) exits(t *testing.T, want cli.ExitCode, args ...string) pluginRun {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	run, err := u.try(ctx, args...)
	must(t, err)
	if run.code != want {
		t.Fatalf("kubectl pilotfish %s: want exit code %d, got %s", strings.Join(args, " "), want, run)
	}
	return run
}

// run runs the plugin, which must succeed.
func (u pluginUser) run(t *testing.T, args ...string) pluginRun {
	t.Helper()
	return u.exits(t, cli.ExitOK, args...)
}

// printedJSON decodes what a run with "-o json" printed.
func printedJSON[T any](t *testing.T, run pluginRun) T {
	t.Helper()
	var document T
	if err := json.Unmarshal([]byte(run.Stdout), &document); err != nil {
		t.Fatalf("%v: %s", err, run)
	}
	return document
}
