package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clew/clew/am/service/internal/spec"
)

// groupPause is how often a stopping program's last processes are looked for. Nothing tells of their end.
const groupPause = 20 * time.Millisecond

// command fills in a command's references. It gets a process group of its own, which ends with ctx.
func (a *agent) command(ctx context.Context, words []string) *exec.Cmd {
	var arguments []string
	for _, word := range words {
		arguments = append(arguments, spec.Expand(word, a.valueOf))
	}
	cmd := exec.CommandContext(ctx, arguments[0], arguments[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) { // The user's own PATH says so.
		cmd.Err = nil
	}
	cmd.Env, cmd.SysProcAttr = a.environment, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// program is an instance's own processes.
type program struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func startProgram(cmd *exec.Cmd) (*program, error) {
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("could not start: %w%s", err, remedy(cmd, err))
	}
	p := &program{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The status is read from ProcessState.
		close(p.exited)
	}()
	return p, nil
}

func remedy(cmd *exec.Cmd, err error) string {
	_, statErr := os.Stat(cmd.Path)
	switch {
	case errors.Is(err, exec.ErrNotFound) && statErr == nil:
		return "; for the file of that name in the instance's folder, write ./" + cmd.Path
	case errors.Is(err, fs.ErrNotExist) && statErr == nil:
		return "; the file is there, so its interpreter or loader is missing, or its first line has a Windows line ending"
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return "; install it on the nodes, or send it with `files`"
	case errors.Is(err, syscall.ENOEXEC):
		return "; it is neither a program for this machine nor a script that starts with #!"
	}
	return ""
}

// stop sends TERM, and KILL to what is left after the grace. It waits for the whole group, since a
// shell exits at once while the server that it started is still finishing its requests.
func (p *program) stop(grace time.Duration) {
	group := -p.cmd.Process.Pid
	err := syscall.Kill(group, syscall.SIGTERM)
	for deadline := time.Now().Add(grace); err == nil && time.Now().Before(deadline); err = syscall.Kill(group, 0) {
		time.Sleep(groupPause)
	}
	if err == nil {
		_ = syscall.Kill(group, syscall.SIGKILL)
	}
	_ = p.cmd.Process.Kill() // It may have left its group.
	<-p.exited
}

// status passes on how the program ended, a signal as a shell would.
func (p *program) status() (int, error) {
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal()), fmt.Errorf("was killed by %s", unix.SignalName(status.Signal()))
	}
	return status.ExitStatus(), nil
}
