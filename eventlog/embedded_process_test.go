package eventlog

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const childFolder = "CLEW_TEST_LOG_FOLDER"

// again runs this test in a process of its own, which finds dir in childFolder.
func again(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), childFolder+"="+dir)
	return cmd
}

func TestKilledWriterLosesNothingAcknowledged(t *testing.T) {
	if dir := os.Getenv(childFolder); dir != "" {
		store := embeddedIn(t, dir)
		head, err := Head(t.Context(), store)
		require.NoError(t, err)
		for w := NewWriter(store, head); ; {
			fmt.Println(write(t, w, 1)[0].Hash)
		}
	}
	t.Parallel()
	dir := t.TempDir()
	var acknowledged []string
	for round := range 5 {
		cmd := again(t, dir)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		for lines, n := bufio.NewScanner(output), 0; lines.Scan(); n++ {
			if acknowledged = append(acknowledged, lines.Text()); n == 7*round {
				require.NoError(t, cmd.Process.Kill())
			}
		}
		require.ErrorContains(t, cmd.Wait(), "killed")
	}
	var kept []string
	for _, c := range history(t, embeddedIn(t, dir)) {
		kept = append(kept, c.Hash.String())
	}
	require.Subset(t, kept, acknowledged)
}

// A limit on file sizes stands in for the full disk. It binds a whole process, hence the child.
func TestWriterGoesOnOnceTheDiskHasRoom(t *testing.T) {
	dir := os.Getenv(childFolder)
	if dir == "" {
		t.Parallel()
		output, err := again(t, t.TempDir()).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	store := embeddedIn(t, dir)
	w := NewWriter(store, Position{})
	written := write(t, w, 3)
	var roomy syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 200_000, Max: roomy.Max}))
	var appending errgroup.Group
	var stalled Commit
	appending.Go(func() (err error) {
		stalled, err = w.Append(t.Context(), 100, make([]byte, 300_000))
		return err
	})
	require.Eventually(t, func() bool { return w.LastError() != nil }, time.Minute, time.Millisecond)
	require.ErrorContains(t, w.LastError(), "free space")
	require.Equal(t, written, history(t, store))

	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
	require.NoError(t, appending.Wait())
	require.Equal(t, append(written, stalled), history(t, store))
}
