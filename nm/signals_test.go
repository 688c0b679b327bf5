package nm_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

func (r *rig) signal(id string, signal api.Signal) error {
	_, err := r.client.SignalContainer(r.t.Context(), connect.NewRequest(&api.SignalContainerRequest{ContainerId: id, Signal: signal}))
	return err
}

func (r *rig) awaitOutput(id, part string) {
	eventually(r.t, func() bool {
		out, _ := os.ReadFile(filepath.Join(r.logDir(id), "stdout"))
		return strings.Contains(string(out), part)
	})
}

func TestSignalsReachAProgramBehindItsShellAlsoAfterARestart(t *testing.T) {
	r := startRig(t)
	// As Java masters launch: a shell that waits for the program.
	program := `trap 'echo threads' QUIT; trap 'echo leaving; exit 7' TERM; echo ready; ` + untilReleased
	id := r.launch(&api.LaunchSpec{Arguments: []string{"bash", "-c", `trap : TERM; bash -c "$0"; exit $?`, program}})
	r.awaitOutput(id, "ready")
	r.reported(id, "running")
	require.NoError(t, r.node.Close())
	r.startNode()

	require.NoError(t, r.signal(id, api.Signal_SIGNAL_OUTPUT_THREAD_DUMP))
	r.awaitOutput(id, "threads")
	require.NoError(t, r.signal(id, api.Signal_SIGNAL_GRACEFUL_SHUTDOWN))
	exit := r.exit(id)
	require.EqualValues(t, 7, exit.GetCode())
	require.Contains(t, exit.GetDiagnostics(), "exited with code 7 after its master sent it SIGTERM")
	require.NoError(t, r.signal(id, api.Signal_SIGNAL_FORCEFUL_SHUTDOWN), "it has ended")
}

func TestAForcefulSignalKillsAndOthersAreRefused(t *testing.T) {
	r := startRig(t)
	id := r.launch(sh(`trap '' TERM; echo ready; ` + untilReleased))
	r.awaitOutput(id, "ready")
	require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(r.signal(id, api.Signal_SIGNAL_UNSPECIFIED)))
	unknown := cluster.ContainerID{Attempt: attempt, Sequence: 99}.String()
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(r.signal(unknown, api.Signal_SIGNAL_FORCEFUL_SHUTDOWN)))

	require.NoError(t, r.signal(id, api.Signal_SIGNAL_FORCEFUL_SHUTDOWN))
	exit := r.exit(id)
	require.EqualValues(t, syscall.SIGKILL, exit.GetSignal())
	require.EqualValues(t, 137, exit.GetStatus())
	require.Contains(t, exit.GetDiagnostics(), "after its master sent it SIGKILL")
}
