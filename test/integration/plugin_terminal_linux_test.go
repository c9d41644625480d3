package integration

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// openTerminal returns the user's end of a new pseudo-terminal, and the program's.
func openTerminal(t *testing.T) (user, program *os.File) {
	t.Helper()
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	var locked, number uint32
	for request, value := range map[uintptr]*uint32{syscall.TIOCSPTLCK: &locked, syscall.TIOCGPTN: &number} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, user.Fd(), request, uintptr(unsafe.Pointer(value))); errno != 0 {
			t.Fatal(errno)
		}
	}
	program, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	return user, program
}

// onTerminal runs the plugin on a terminal at which the user's input is typed, and
// returns what the terminal showed.
func (u pluginUser) onTerminal(t *testing.T, want cli.ExitCode, args ...string) string {
	t.Helper()
	user, program := openTerminal(t)
	defer user.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, u.program, patiently(args)...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+u.kubeconfig)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	must(t, cmd.Start())
	must(t, program.Close())
	_, err := io.WriteString(user, u.input)
	must(t, err)
	shown, _ := io.ReadAll(user) // The read fails once the plugin has closed its end.
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != int(want) {
		t.Fatalf("kubectl pilotfish %s: want exit code %d, got %v and %s", strings.Join(args, " "), want, err, shown)
	}
	return string(shown)
}

func TestLinkAndUnlinkAskOnATerminal(t *testing.T) {
	inside, outside := followedService(t, settings.Follow), followedService(t, settings.Follow)
	admin := relinking(t)
	admin.onTerminal(t, cli.ExitOK, linkEast("-A", "--adopt")...)
	copied, granted := await[corev1.Service](t, east, outside.Namespace, "web"), linkObjects(t, east, home)
	narrower := linkEast("-n", inside.Namespace)

	for _, command := range [][]string{narrower, {"unlink", "east"}} {
		shown := admin.typing("\n").onTerminal(t, cli.ExitFailed, command...)
		assertSays(t, shown, "east: Service "+outside.Namespace+"/web", "[y/N]", "--yes")
	}
	if link := get[v1alpha1.RemoteCluster](t, home, "", "east"); len(link.Spec.Namespaces) > 0 || link.DeletionTimestamp != nil {
		t.Errorf("the answer was no, and yet the link is %+v", link)
	}
	if now := linkObjects(t, east, home); now != granted {
		t.Errorf("the answer was no, and yet the link's objects are\n%s", now)
	}
	assertUntouched(t, east, copied)

	admin.typing("y\n").onTerminal(t, cli.ExitOK, narrower...)
	assertAbsent(t, east, outside.Namespace, "web")
	admin.onTerminal(t, cli.ExitOK, "unlink", "east", "--yes")
	assertAbsent(t, east, inside.Namespace, "web")
}
