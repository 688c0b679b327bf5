package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/nm/internal/logfile"
	"github.com/clew/clew/nm/internal/uptime"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "supervise" {
		os.Exit(Main(os.Args[2:]))
	}
	os.Exit(m.Run())
}

const patience = 20 * time.Second

type rig struct {
	*Client
	t     testing.TB
	dir   string
	known map[string]Status
}

func newRig(t testing.TB) *rig {
	// Deeper than a socket's path may be.
	r := &rig{t: t, dir: filepath.Join(t.TempDir(), strings.Repeat("deep/", 30))}
	r.attach()
	t.Cleanup(func() {
		for id, status := range r.known {
			if status.Exit == nil {
				r.Stop(id, 0)
			}
		}
		self, _ := readProcess(r.Pid)
		r.Close()
		requireEnds(t, self)
	})
	return r
}

func (r *rig) attach() {
	self, err := os.Executable()
	require.NoError(r.t, err)
	client, containers, err := Attach(r.t.Context(), r.dir, []string{self, "supervise"})
	require.NoError(r.t, err)
	r.Client, r.known = client, map[string]Status{}
	for _, status := range containers {
		r.known[status.ID] = status
	}
}

func (r *rig) command(id string, args ...string) Command {
	dir := filepath.Join(r.dir, id)
	require.NoError(r.t, os.MkdirAll(dir, 0o700))
	return Command{ID: id, Path: args[0], Args: args, Env: []string{"PATH=/usr/bin:/bin"}, Dir: dir, LogDir: dir}
}

func (r *rig) shell(id, script string) process {
	r.Start(r.command(id, "/bin/sh", "-c", script))
	r.await(id, func(s Status) bool { return s.Pid != 0 })
	p, _ := readProcess(r.known[id].Pid)
	return p
}

func (r *rig) await(id string, done func(Status) bool) {
	require.NoError(r.t, r.conn.SetReadDeadline(time.Now().Add(patience)))
	for !done(r.known[id]) {
		status, err := r.Next()
		require.NoError(r.t, err)
		r.known[status.ID] = status
	}
}

func (r *rig) exit(id string) Exit {
	r.await(id, func(s Status) bool { return s.Exit != nil })
	return *r.known[id].Exit
}

// announced waits for a script to write a pid to a file.
func (r *rig) announced(id, file string) (p process) {
	require.Eventually(r.t, func() (ok bool) {
		text, _ := os.ReadFile(filepath.Join(r.dir, id, file))
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		p, ok = readProcess(pid)
		return ok
	}, patience, 2*time.Millisecond)
	return p
}

func (r *rig) release(id string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, id, "go"), nil, 0o600))
}

func (r *rig) killSupervisor() {
	p, _ := readProcess(r.Pid)
	p.signal(syscall.SIGKILL)
	r.Close()
	requireEnds(r.t, p)
}

func alive(p process) bool {
	now, ok := readProcess(p.pid)
	return ok && now.startTicks == p.startTicks && !now.zombie
}

func requireEnds(t testing.TB, p process) {
	require.Eventually(t, func() bool { return !alive(p) }, patience, 2*time.Millisecond)
}

const (
	untilReleased = `for i in $(seq 3000); do [ -e go ] && break; sleep 0.01; done; `
	// escapees leaves the tree and the session; the second also drops the environment, the third the folder too.
	escapees = `(setsid sh -c 'echo $$ >marked; cd /; exec sleep 60' &)
		(setsid env -i /bin/sh -c 'echo $$ >bare; exec sleep 60' &)
		(setsid env -i /bin/sh -c 'exec >hidden; cd /; echo $$; exec sleep 60' &)
		`
)

func TestExitCodeAndSignalAreApart(t *testing.T) {
	r := newRig(t)
	r.shell("code", "echo out; echo err >&2; exit 137")
	r.shell("signal", "kill -KILL $$")
	require.Equal(t, 137, r.exit("code").Code)
	require.Zero(t, r.exit("code").Signal)
	require.Equal(t, syscall.SIGKILL, r.exit("signal").Signal)
	require.Zero(t, r.exit("signal").Code)
	require.Equal(t, "out\n", string(logfile.Tail(filepath.Join(r.dir, "code"), logfile.Stdout, 99)))
	require.Equal(t, "err\n", string(logfile.Tail(filepath.Join(r.dir, "code"), logfile.Stderr, 99)))

	r.Start(r.command("missing", "/no/such/program"))
	require.Equal(t, syscall.ENOENT, r.exit("missing").StartErrno)
}

func TestUsageIsMeasured(t *testing.T) {
	r := newRig(t)
	r.shell("c", "dd if=/dev/zero of=/dev/null bs=150M count=1; true")
	require.Greater(t, r.exit("c").PeakMemoryBytes, int64(150<<20))
	require.Positive(t, r.exit("c").CPU)
}

func TestContainerInheritsNoDescriptor(t *testing.T) {
	r := newRig(t)
	r.shell("c", "ls /proc/$$/fd; true")
	r.exit("c")
	require.Equal(t, "0\n1\n2\n", string(logfile.Tail(filepath.Join(r.dir, "c"), logfile.Stdout, 99)))
}

func TestStopGivesGraceThenKillsTheTree(t *testing.T) {
	r := newRig(t)
	r.shell("polite", `sh -c 'trap "sleep 0.1; echo bye; exit" TERM; echo $$ >child; `+untilReleased+`'; true`)
	r.announced("polite", "child")
	r.Stop("polite", time.Minute)
	require.Equal(t, syscall.SIGTERM, r.exit("polite").Signal)
	require.Equal(t, "bye\n", string(logfile.Tail(filepath.Join(r.dir, "polite"), logfile.Stdout, 99)))

	r.shell("deaf", `trap "" TERM; `+escapees+"sleep 60")
	left := []process{r.announced("deaf", "marked"), r.announced("deaf", "bare"), r.announced("deaf", "hidden")}
	r.Stop("deaf", 50*time.Millisecond)
	require.Equal(t, syscall.SIGKILL, r.exit("deaf").Signal)
	require.True(t, r.exit("deaf").Stopped)
	for _, p := range left {
		require.False(t, alive(p))
	}
}

func TestLeftoversDieWithTheirOwnContainerOnly(t *testing.T) {
	r := newRig(t)
	stranger := exec.Command("sleep", "60")
	require.NoError(t, stranger.Start())
	defer func() { _, _ = stranger.Process.Kill(), stranger.Wait() }()
	left := map[string]process{}
	for _, id := range []string{"a", "b"} {
		r.shell(id, escapees+untilReleased)
		for _, name := range []string{"marked", "bare", "hidden"} {
			left[id+" "+name] = r.announced(id, name)
		}
	}
	r.release("a")
	require.False(t, r.exit("a").Stopped)
	for _, name := range []string{"a marked", "a bare"} {
		require.False(t, alive(left[name]), name)
	}
	for _, name := range []string{"b marked", "b bare", "b hidden"} {
		require.True(t, alive(left[name]), name)
	}
	r.release("b")
	r.exit("b")
	for name, p := range left {
		require.False(t, alive(p), name)
	}
	p, _ := readProcess(stranger.Process.Pid)
	require.True(t, alive(p))
}

func TestExitsWaitForTheNextNodeManager(t *testing.T) {
	r := newRig(t)
	first, second := r.shell("first", untilReleased+"exit 3"), r.shell("second", untilReleased+"exit 4")
	supervisor, _ := readProcess(r.Pid)
	r.Close()
	r.release("first")
	requireEnds(t, first)

	r.attach()
	require.Equal(t, supervisor.pid, r.Pid)
	require.Equal(t, 3, r.exit("first").Code)
	require.True(t, alive(second))
	r.Forget("first")
	r.Close()
	r.release("second")
	requireEnds(t, supervisor)
	before := uptime.Now()

	r.attach()
	require.NotContains(t, r.known, "first")
	require.Equal(t, 4, r.exit("second").Code)
	require.False(t, r.exit("second").Lost)
	require.Positive(t, before.Since(r.exit("second").At))
}

func TestContainersOutliveAKilledSupervisor(t *testing.T) {
	r := newRig(t)
	early := r.shell("early", "(setsid sh -c 'echo $$ >left; exec sleep 60' &); "+untilReleased)
	left := r.announced("early", "left")
	late, stopped := r.shell("late", untilReleased), r.shell("stopped", "sleep 60")
	r.killSupervisor()
	r.release("early")
	requireEnds(t, early)

	r.attach()
	require.True(t, r.exit("early").Lost)
	require.False(t, alive(left))
	require.True(t, alive(late))
	require.Nil(t, r.known["late"].Exit)
	r.release("late")
	require.True(t, r.exit("late").Lost)
	r.Stop("stopped", time.Minute)
	require.True(t, r.exit("stopped").Stopped)
	require.False(t, alive(stopped))
}

func TestAReusedPidIsLeftAlone(t *testing.T) {
	stranger := exec.Command("sleep", "60")
	require.NoError(t, stranger.Start())
	defer func() { _, _ = stranger.Process.Kill(), stranger.Wait() }()
	p, _ := readProcess(stranger.Process.Pid)

	r := newRig(t)
	r.killSupervisor()
	j := journal{path: filepath.Join(r.dir, journalName)}
	require.NoError(t, j.rewrite(map[string]*container{
		"reused": {record: record{
			Status: Status{ID: "reused", Pid: p.pid, Started: uptime.Now()}, StartTicks: p.startTicks - 1, Mark: "x/1", Stopped: true,
		}},
		"rebooted": {record: record{
			Status: Status{ID: "rebooted", Pid: p.pid, Started: uptime.Instant{Boot: "other"}}, StartTicks: p.startTicks, Mark: "x/2", Stopped: true,
		}},
	}))
	_, err := j.file.WriteString("\x7ftorn")
	require.NoError(t, err)
	r.attach()
	require.True(t, r.exit("reused").Lost)
	require.True(t, r.exit("rebooted").Lost)
	require.True(t, alive(p))
}

func TestProcessNameCannotForgeFields(t *testing.T) {
	p, ok := parseStat(7, []byte("7 (a) Z 1 (b) S 5 6 8 0 -1 0 0 0 0 9 1 2 3 4 20 0 1 0 99 0 3"))
	require.True(t, ok)
	require.Equal(t, process{pid: 7, parent: 5, session: 8, startTicks: 99, cpu: 100 * time.Millisecond, residentBytes: 3 * int64(os.Getpagesize())}, p)
}

func BenchmarkRunTrue(b *testing.B) {
	b.Run("supervisor", func(b *testing.B) {
		r := newRig(b)
		command := r.command("c", "/bin/true")
		for i := 0; b.Loop(); i++ {
			command.ID = fmt.Sprint(i)
			r.Start(command)
			r.exit(command.ID)
			r.Forget(command.ID)
		}
	})
	b.Run("os/exec", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, exec.Command("/bin/true").Run())
		}
	})
}
