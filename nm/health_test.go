package nm_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/nm"
)

func TestAChangeOfHealthCutsTheHeartbeatShort(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.heartbeat = time.Hour
	verdict := filepath.Join(t.TempDir(), "verdict")
	say := func(words string) {
		require.NoError(t, os.WriteFile(verdict+".new", []byte(words), 0o600))
		require.NoError(t, os.Rename(verdict+".new", verdict))
	}
	say("ERROR no fan")
	r.options.HealthScripts = []nm.HealthScript{{Path: "/bin/cat", Args: []string{verdict}, Interval: 20 * time.Millisecond}}
	r.startNode()
	r.await("a heartbeat", func() bool { return r.unhealthy != "" })
	r.update(func() {
		require.Equal(t, "the health script /bin/cat says: ERROR no fan", r.registration.GetUnhealthy())
	})
	require.Equal(t, http.StatusServiceUnavailable, r.statusOf("/readyz"))
	say("fine")
	r.await("health", func() bool { return r.unhealthy == "" })
	require.Equal(t, http.StatusOK, r.statusOf("/readyz"))
}

func TestAPausedSupervisorTakesTheNodeOut(t *testing.T) {
	r := startRig(t)
	supervisor := r.firstPid(r.launch(sh("echo $PPID")))
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGSTOP))
	resume := sync.OnceFunc(func() { _ = syscall.Kill(supervisor, syscall.SIGCONT) })
	defer resume()
	r.await("a report", func() bool { return r.unhealthy != "" })
	r.update(func() {
		require.Contains(t, r.unhealthy, fmt.Sprintf("the supervisor, process %d, does not answer", supervisor))
	})
	resume()
	r.await("health", func() bool { return r.unhealthy == "" })
}

func TestAnExcludedNodeStopsItsContainersAndItself(t *testing.T) {
	excluded := api.Errorf(api.ErrorKind_ERROR_KIND_NODE_EXCLUDED, "it is in the exclude file")
	const want = "is out of the cluster, and has stopped its containers: it is in the exclude file"
	r := startRig(t)
	pid := r.firstPid(r.launch(sh("echo $$; " + untilReleased)))
	require.NoError(t, r.node.Close())
	r.update(func() { r.refusal = excluded })
	_, err := nm.Start(t.Context(), r.options)
	require.ErrorContains(t, err, want)
	require.False(t, alive(pid))

	r.update(func() { r.refusal = nil })
	r.startNode()
	pid = r.firstPid(r.launch(sh("echo $$; " + untilReleased)))
	r.update(func() { r.refusal = excluded })
	eventually(t, func() bool { return r.node.Err() != nil })
	require.ErrorContains(t, r.node.Err(), want)
	require.False(t, alive(pid))
}
