package nm_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAContainerThatFilledTheDiskFreesItByEnding(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.startProcess(self(t), nil)
	id := r.launch(sh("awk '/^PPid/ {print $2}' /proc/$PPID/status; " + untilReleased))
	nodeManager := r.firstPid(id)
	r.reported(id, "running")

	// A limit of 0 fails each of the node manager's writes, as a full disk would.
	var before unix.Rlimit
	require.NoError(t, unix.Prlimit(nodeManager, unix.RLIMIT_FSIZE, nil, &before))
	require.NoError(t, unix.Prlimit(nodeManager, unix.RLIMIT_FSIZE, &unix.Rlimit{Max: before.Max}, nil))
	restore := func() { require.NoError(t, unix.Prlimit(nodeManager, unix.RLIMIT_FSIZE, &before, nil)) }
	defer restore()
	r.release(id)
	eventually(t, func() bool { return r.statusOf("/readyz") == http.StatusServiceUnavailable })
	eventually(t, absent(filepath.Join(r.appDir(), id)))

	restore()
	require.Zero(t, r.exit(id).GetStatus())
}
