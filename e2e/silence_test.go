package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFrozenDaemonGivesAMessageAndNoHang(t *testing.T) {
	t.Parallel()
	c := newSandbox(t).rm()
	node := c.startNode()
	id := c.detach(untilFile(c.path("never"))...)
	c.awaitRunning(id, 2)
	other := newSandbox(t).rm()
	for _, daemon := range []*process{node, other.manager} {
		daemon.signal(syscall.SIGSTOP)
		defer daemon.signal(syscall.SIGCONT)
	}
	for command, words := range map[*process]string{
		c.start("logs", id):                 "does not answer",
		other.start("application", "-list"): "no manager answers",
		other.start("events"):               "no manager answers",
	} {
		r := command.wait()
		require.Equal(t, 1, r.status)
		require.Contains(t, r.stderr, words)
	}
}

func TestLogsSaysWhichNodeHasLeft(t *testing.T) {
	c := up(t)
	id := c.detach("--", "echo", "hello")
	c.awaitClosed(id)
	c.manager.stop()
	require.NoError(t, os.RemoveAll(c.path("data", "store", "logs")))
	c.managerArgs = append(c.managerArgs, "--nodes", "0")
	c.startManager()
	c.refused("has left the cluster", "logs", id)
	c.refused("has left the cluster", "logs", id, "-log_files", "gc.log")
}
