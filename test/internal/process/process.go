// Package process runs programs: servers, each with a pid file and a log file,
// and commands that run to their end. It signals only what it started.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"pilotfish.dev/pilotfish/test/internal/wait"
)

// Spec describes a server.
type Spec struct {
	// Dir receives the files <Name>.pid and <Name>.log.
	Dir, Name string
	// Argv must mention Dir, by which KillAll tells the server from a stranger
	// that has since been given its pid.
	Argv []string
	// Env is added to our own environment.
	Env []string
	// Detached lets the server outlive us.
	Detached bool
}

// LogFile is where the server's output goes. Each start appends to it.
func (s Spec) LogFile() string { return filepath.Join(s.Dir, s.Name+".log") }

func (s Spec) pidFile() string { return filepath.Join(s.Dir, s.Name+pidSuffix) }

// Process is one run of a server.
type Process struct {
	Spec
	cmd    *exec.Cmd
	exited chan struct{}
	// result may be read once exited is closed.
	result error
}

// Start starts a server.
func Start(spec Spec) (*Process, error) {
	log, err := os.OpenFile(spec.LogFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(spec.Argv[0], spec.Argv[1:]...) //nolint:noctx // A server outlives the call that starts it.
	cmd.Env = append(os.Environ(), spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = tiedToParent()
	if spec.Detached {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	p := &Process{Spec: spec, cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Name, err)
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the thread that started the child exits, so this thread must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)

	if err := p.cmd.Start(); err != nil {
		started <- err
		return
	}
	err := os.WriteFile(p.pidFile(), []byte(strconv.Itoa(p.cmd.Process.Pid)+"\n"), 0o600)
	if err != nil {
		err = errors.Join(err, p.cmd.Process.Kill())
	}
	started <- err
	p.result = p.cmd.Wait()
	_ = os.Remove(p.pidFile()) // KillAll ignores a stale pid file.
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signalling %s: %w", p.Name, err)
	}
	return nil
}

// Kill ends the process as a crash would, and waits until it is gone.
func (p *Process) Kill() error {
	if err := p.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.exited
	return nil
}

// Stop asks the process to shut down, and reports an unclean exit. If ctx ends
// first, it kills the process.
func (p *Process) Stop(ctx context.Context) error {
	if !p.Running() {
		return nil
	}
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
		if p.result != nil {
			return fmt.Errorf("%s did not shut down cleanly: %w", p.Name, p.result)
		}
		return nil
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("%s did not shut down in time: %w", p.Name, ctx.Err()), p.Kill())
	}
}

// Await waits for a condition that the process is to bring about, and gives up at
// once if it exits. An error includes the end of the log.
func (p *Process) Await(ctx context.Context, what string, check func(context.Context) error) error {
	err := wait.Until(ctx, what, func(ctx context.Context) error {
		if !p.Running() {
			return fmt.Errorf("%w: %s ended with %s", wait.ErrHopeless, p.Name, p.cmd.ProcessState)
		}
		return check(ctx)
	})
	if err != nil {
		log, readErr := os.ReadFile(p.LogFile())
		return errors.Join(fmt.Errorf("%w\nthe end of %s:\n%s", err, p.LogFile(), Tail(string(log), 20)), readErr)
	}
	return nil
}

// Tail returns the last n lines of a log.
func Tail(log string, n int) string {
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
