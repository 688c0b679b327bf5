package nm_test

import (
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/nm"
)

var unavailable = api.Errorf(api.ErrorKind_ERROR_KIND_UNAVAILABLE, "the log is away")

func self(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

func TestARestartedNodeManagerAdoptsItsContainers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kill := r.startProcess(self(t), nil)
	id := r.id
	early, late := r.launch(sh("echo $$; "+untilReleased+"exit 3")), r.launch(sh("echo $$; "+untilReleased+"exit 4"))
	earlyPid, latePid := r.firstPid(early), r.firstPid(late)
	kill()
	r.release(early)
	eventually(t, func() bool { return !alive(earlyPid) })

	r.startNode()
	require.Equal(t, id, r.id)
	require.Equal(t, []string{"localizing", "running", "ended"}, r.reported(early, "ended"))
	require.EqualValues(t, 3, r.exit(early).GetCode())
	require.True(t, alive(latePid))
	r.update(func() {
		require.Contains(t, r.registration.GetContainerIds(), late)
		require.Equal(t, []string{attempt.App.String()}, r.registration.GetApplicationIds())
	})

	require.NoError(t, r.node.Close())
	require.True(t, alive(latePid))
	elsewhere := r.options
	elsewhere.Host = "other"
	_, err := nm.Start(t.Context(), elsewhere)
	require.ErrorContains(t, err, "has containers to report as node "+id)

	r.startNode()
	r.release(late)
	require.Equal(t, []string{"localizing", "running", "ended"}, r.reported(late, "ended"))
	require.EqualValues(t, 4, r.exit(late).GetCode())
}

// The seed fixes when the kills are aimed; where they land is up to the machine.
func TestKillsAtAnyMomentRunNothingTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Capacity = &api.Resource{MemoryMb: 1 << 20, Vcores: 1000}
	random := rand.New(rand.NewPCG(1, 2))
	request := &api.StartContainersRequest{}
	for range 12 {
		kill := r.startProcess(self(t), nil)
		for range 8 {
			request.Starts = append(request.Starts, r.grant(sh("echo ran; exit 7")))
		}
		killed := make(chan struct{})
		time.AfterFunc(time.Duration(random.Int64N(int64(40*time.Millisecond))), func() {
			kill()
			close(killed)
		})
		_, _ = r.client.StartContainers(t.Context(), connect.NewRequest(request))
		<-killed
	}
	r.startNode()
	for _, start := range request.Starts {
		require.Nil(t, r.try(start))
		id := start.GetContainerId()
		if exit := r.exit(id); exit.GetReason() == api.ExitReason_EXIT_REASON_NODE_LOST {
			require.Equal(t, []string{"localizing", "ended"}, r.reported(id, "ended"))
			require.Empty(t, r.stdout(id))
		} else {
			require.Equal(t, []string{"localizing", "running", "ended"}, r.reported(id, "ended"))
			require.EqualValues(t, 7, exit.GetCode())
			require.Equal(t, "ran\n", r.stdout(id))
		}
	}
}

func TestAContainerOutlivesItsSupervisor(t *testing.T) {
	r := startRig(t)
	survivor := r.launch(sh("echo $PPID; " + untilReleased + "echo done"))
	supervisor := r.firstPid(survivor)
	r.reported(survivor, "running")
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
	eventually(t, func() bool { return syscall.Kill(supervisor, 0) != nil })
	r.exit(r.launch(sh("true"))) // It may be lost with the old supervisor; the next cannot.
	require.EqualValues(t, 5, r.exit(r.launch(sh("exit 5"))).GetCode())
	require.Equal(t, []string{"localizing", "running"}, r.reported(survivor, "running"))
	r.release(survivor)
	require.Equal(t, api.ExitReason_EXIT_REASON_STATUS_LOST, r.exit(survivor).GetReason())
	require.True(t, strings.HasSuffix(r.stdout(survivor), "done\n"))
}

func TestAnInheritedSupervisorIsReplacedOnceItHasNoContainer(t *testing.T) {
	r := startRig(t)
	adopted := r.launch(sh("echo $PPID; " + untilReleased))
	inherited := r.firstPid(adopted)
	require.NoError(t, r.node.Close())
	r.startNode()
	require.Equal(t, inherited, r.firstPid(r.launch(sh("echo $PPID"))))
	r.release(adopted)
	require.Equal(t, api.ExitReason_EXIT_REASON_EXITED, r.exit(adopted).GetReason())
	eventually(t, func() bool { return !alive(inherited) })
	require.NotEqual(t, inherited, r.firstPid(r.launch(sh("echo $PPID"))))
}

func TestAnIdleNodeEndsItsSupervisorAndStartsAnother(t *testing.T) {
	r := startRig(t)
	first := r.firstPid(r.launch(sh("echo $PPID")))
	eventually(t, func() bool { return syscall.Kill(first, 0) != nil }) // Reaped, too.
	require.NotEqual(t, first, r.firstPid(r.launch(sh("echo $PPID"))))
}

func TestAManagersOutageChangesNoTimeAndFailsNoDownload(t *testing.T) {
	r := startRig(t)
	require.Equal(t, http.StatusOK, r.statusOf("/readyz"))
	r.update(func() { r.refusal = unavailable })
	id := r.launch(sh("true"))
	r.stdout(id)
	endedBy := time.Now()
	require.NoError(t, r.node.Close())

	r.startNode() // Takes the whole of its patience.
	require.Equal(t, http.StatusServiceUnavailable, r.statusOf("/readyz"))
	require.Equal(t, http.StatusOK, r.statusOf("/healthz"))
	fetching := r.launch(sh("cat f", r.upload("f", []byte("data"))))
	r.await("a refused download", func() bool { return r.downloads > 0 })
	r.update(func() { r.refusal = nil })

	require.Equal(t, []string{"localizing", "running", "ended"}, r.reported(id, "ended"))
	r.update(func() { require.WithinDuration(t, endedBy, r.endedAt[id], 2*time.Second) })
	require.Equal(t, "data", r.stdout(fetching))
	require.Equal(t, http.StatusOK, r.statusOf("/readyz"))
}

func TestALostNodeStopsWhatItNoLongerOwns(t *testing.T) {
	r := startRig(t)
	id, stale := r.launch(sh("echo $$; "+untilReleased)), r.grant(sh("true"))
	pid := r.firstPid(id)
	r.update(func() { r.registered, r.disown, r.generation = false, true, 2 })
	require.Equal(t, api.ExitReason_EXIT_REASON_NODE_LOST, r.exit(id).GetReason())
	require.False(t, alive(pid))
	require.Contains(t, r.try(stale).GetMessage(), "granted before")
	eventually(t, absent(r.appDir()))
}

func TestAWipedNodeIsNewAndStopsWhatItFinds(t *testing.T) {
	r := startRig(t)
	pid := r.firstPid(r.launch(sh("echo $$; " + untilReleased)))
	var before string
	r.update(func() { before = r.registration.GetSpec().GetIncarnation() })
	require.NoError(t, r.node.Close())
	require.NoError(t, os.Remove(filepath.Join(r.options.DataDir, "node.db")))
	r.startNode()
	r.update(func() { require.NotEqual(t, before, r.registration.GetSpec().GetIncarnation()) })
	eventually(t, func() bool { return !alive(pid) })
}

func TestShutdownStopsReportsAndUnregisters(t *testing.T) {
	r := startRig(t)
	id := r.launch(sh("echo $PPID; " + untilReleased))
	supervisor := r.firstPid(id)
	require.NoError(t, r.node.Shutdown(t.Context()))
	<-r.node.Done()
	require.NoError(t, r.node.Err())
	require.False(t, alive(supervisor))
	require.False(t, r.registered)
	last := r.unregistered[len(r.unregistered)-1].GetEnded()
	require.Equal(t, id, last.GetContainerId())
	require.Equal(t, api.ExitReason_EXIT_REASON_NODE_LOST, last.GetExit().GetReason())
}

func TestARefusedNodeStopsByItself(t *testing.T) {
	r := startRig(t)
	r.update(func() { r.refusal = api.Errorf(api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, "revoked") })
	eventually(t, func() bool { return r.node.Err() != nil })
	require.ErrorContains(t, r.node.Err(), "refused the node's token (--token-file): revoked")
}

func TestANodeYieldsToAnotherWithItsId(t *testing.T) {
	r := startRig(t)
	r.update(func() { r.displaced = true })
	eventually(t, func() bool { return r.node.Err() != nil })
	require.ErrorContains(t, r.node.Err(), "another node has this id")
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	r := startRig(t)
	// Bound and never listening, so that it refuses connections and is nobody else's.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer func() { _ = syscall.Close(fd) }()
	require.NoError(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	require.NoError(t, err)
	silent := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*syscall.SockaddrInet4).Port}

	for want, edit := range map[string]func(*nm.Options){
		"another node manager is using": func(o *nm.Options) { o.DataDir = r.options.DataDir },
		r.id + " is in use":             func(o *nm.Options) { o.Listen = r.id },
		"correct --listen":              func(o *nm.Options) { o.Listen = "8042" },
		"refused the node's token":      func(o *nm.Options) { o.Token = "wrong" },
		"no manager answers":            func(o *nm.Options) { o.Managers = []string{silent.String()} },
		"the list of managers":          func(o *nm.Options) { o.Managers = nil },
		"--memory and --vcores":         func(o *nm.Options) { o.Capacity = nil },
		"cannot create the data folder": func(o *nm.Options) { o.DataDir = filepath.Join(r.options.DataDir, "node.db") },
		"move the file aside": func(o *nm.Options) {
			require.NoError(t, os.WriteFile(filepath.Join(o.DataDir, "node.db"), []byte("junk"), 0o600))
		},
	} {
		options := r.options
		options.DataDir = t.TempDir()
		edit(&options)
		_, err := nm.Start(t.Context(), options)
		require.ErrorContains(t, err, want)
	}

	second := newRig(t)
	second.options.Managers = append([]string{silent.String()}, second.options.Managers...)
	second.startNode()
	require.Zero(t, second.exit(second.launch(sh("true"))).GetStatus())
}

func TestAnUnprivilegedNodeRunsAndCleansUp(t *testing.T) {
	r := newRig(t)
	executable, as := self(t), (*syscall.Credential)(nil)
	if os.Getuid() == 0 {
		dir := t.TempDir()
		require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
		require.NoError(t, os.Chown(dir, 65534, 65534))
		binary, err := os.ReadFile(executable)
		require.NoError(t, err)
		executable, as, r.options.DataDir = filepath.Join(dir, "clew"), &syscall.Credential{Uid: 65534, Gid: 65534}, filepath.Join(dir, "data")
		require.NoError(t, os.WriteFile(executable, binary, 0o755))
	}
	r.startProcess(executable, as)
	id := r.launch(sh("setsid sleep 60 & echo $!; id -u; cat f; mkdir -p a/b && chmod 0 a/b a", r.upload("f", []byte("data"))))
	lines := strings.Split(r.stdout(id), "\n")
	require.Zero(t, r.exit(id).GetStatus())
	require.NotEqual(t, "0", lines[1])
	require.Equal(t, "data", lines[2])
	require.False(t, alive(r.firstPid(id)))
	eventually(t, absent(filepath.Join(r.appDir(), id)))
}

func TestALaunchThatCrossesTheNodesReturnIsStopped(t *testing.T) {
	r := startRig(t)
	// The manager disowns nothing, as when the launch comes after the node has listed its containers.
	stale := r.launch(sh("echo $$; " + untilReleased))
	fresh := r.launch(sh(untilReleased), func(grant *api.Claims) { grant.Generation = 2 })
	r.firstPid(stale)
	r.update(func() { r.registered, r.generation = false, 2 })
	require.Equal(t, api.ExitReason_EXIT_REASON_NODE_LOST, r.exit(stale).GetReason())
	r.release(fresh)
	require.Equal(t, api.ExitReason_EXIT_REASON_EXITED, r.exit(fresh).GetReason())
}
