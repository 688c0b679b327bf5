package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience is how long a test waits for anything before it fails. It is no claim about speed.
const patience = 90 * time.Second

// eventually waits for a condition.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// output is what a process has written so far.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// sandbox is a folder, and an environment that holds none of the developer's settings. When its test
// ends, no process that was started in it is left.
type sandbox struct {
	t   testing.TB
	dir string
	env []string
}

func newSandbox(t testing.TB) *sandbox {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	s := &sandbox{t: t, dir: dir, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}}
	t.Cleanup(func() {
		// A supervisor ends by itself after its containers, and removes their cgroups.
		spareUntil := time.Now().Add(5 * time.Second)
		eventually(t, "the test's processes have ended", func() bool {
			left := s.processes()
			for _, pid := range left {
				arguments, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cmdline"))
				if !bytes.Contains(arguments, []byte("\x00nm-supervisor\x00")) || time.Now().After(spareUntil) {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			return len(left) == 0
		})
	})
	return s
}

// processes finds those that work in the sandbox's folder or were given a path in it. Containers and
// supervisors outlive their parents, so they cannot be found as children.
func (s *sandbox) processes() []int {
	entries, err := os.ReadDir("/proc")
	require.NoError(s.t, err)
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		cwd, _ := os.Readlink(filepath.Join("/proc", entry.Name(), "cwd"))
		arguments, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		if strings.HasPrefix(cwd+"/", s.dir+"/") || bytes.HasPrefix(arguments, []byte(binary)) && bytes.Contains(arguments, []byte(s.dir+"/")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *sandbox) path(parts ...string) string {
	return filepath.Join(append([]string{s.dir}, parts...)...)
}

// write makes a file in the sandbox, with its folders, and returns its path.
func (s *sandbox) write(name, content string) string {
	path := s.path(name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// withEnv returns the same sandbox with more variables, each NAME=VALUE.
func (s *sandbox) withEnv(variables ...string) *sandbox {
	return &sandbox{t: s.t, dir: s.dir, env: append(append([]string{}, s.env...), variables...)}
}

// command returns clew with some arguments, not yet started.
func (s *sandbox) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// process is a command that has been started.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

// start runs clew in the background.
func (s *sandbox) start(args ...string) *process { return s.startCommand(s.command(args...)) }

func (s *sandbox) startCommand(cmd *exec.Cmd) *process {
	s.t.Helper()
	p := &process{t: s.t, cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, time.Second
	require.NoError(s.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // The status is read from ProcessState.
		close(p.ended)
	}()
	s.t.Cleanup(func() {
		p.kill()
		if stderr := p.stderr.String(); s.t.Failed() && stderr != "" {
			s.t.Logf("%.200q wrote:\n%s", cmd.Args[1:], stderr[max(0, len(stderr)-6000):])
		}
	})
	return p
}

// result is how a command ended.
type result struct {
	status         int
	stdout, stderr string
}

// clew runs a command to its end.
func (s *sandbox) clew(args ...string) result {
	s.t.Helper()
	return s.start(args...).wait()
}

// must runs a command that has to succeed, and returns its standard output.
func (s *sandbox) must(args ...string) string {
	s.t.Helper()
	r := s.clew(args...)
	require.Zero(s.t, r.status, "clew %q: %s", args, r.stderr)
	return r.stdout
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) wait() result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%q did not end", p.cmd.Args)
	}
	return result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

func (p *process) signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// kill sends SIGKILL, and waits until the process is gone.
func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.ended
}

// stop sends SIGTERM, and waits for the result.
func (p *process) stop() result {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	return p.wait()
}
