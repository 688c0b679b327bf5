package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

func (c *testCluster) awaitOnlyNode(state api.NodeState) {
	c.t.Helper()
	eventually(c.t, "the node is "+state.String(), func() bool { return c.onlyNode().GetNode().GetState() == state })
}

func TestAFullDiskTakesANodeOutUntilItHasRoom(t *testing.T) {
	c := newSandbox(t).rm()
	data := c.path("disk")
	require.NoError(t, os.Mkdir(data, 0o700))
	// The node gets a disk of 100 MiB that only it can see.
	mounted := []string{"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=100m,mode=700 disk "$0" && exec "$@"`, data}
	if output, err := exec.Command("unshare", append(mounted, "true")...).CombinedOutput(); err != nil {
		t.Skipf("this user cannot mount a small disk in a namespace: %v: %s", err, output)
	}
	cmd := exec.Command("unshare", append(mounted, binary, "nm", "--data", data, "--memory", "4096", "--vcores", "4", "--run-as", "root", "--conf", c.nodeConf(
		"disk-health-checker.max-disk-utilization-per-disk-percentage", "90",
		"disk-health-checker.disk-utilization-watermark-low-per-disk-percentage", "85", "disk-health-checker.interval-ms", "20"))...)
	cmd.Dir, cmd.Env = c.dir, c.env
	node := c.startCommand(cmd)
	node.awaitOutput("is ready")
	inside := fmt.Sprintf("/proc/%d/root%s", cmd.Process.Pid, data)
	filler, err := os.Create(inside + "/filler")
	require.NoError(t, err)
	defer func() { _ = filler.Close() }()
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(inside, &disk))
	// A little under, so that a page more or less rounds to the same tenth.
	size := func(percent int64) int64 {
		return percent<<20 - int64((disk.Blocks-disk.Bfree)*uint64(disk.Bsize)) - 48<<10
	}

	require.NoError(t, exec.Command("fallocate", "--length", fmt.Sprint(size(91)), filler.Name()).Run())
	c.awaitOnlyNode(api.NodeState_NODE_STATE_UNHEALTHY)
	report := c.onlyNode().GetNode().GetHealthReport()
	require.Regexp(t, data+` reached 9[01](\.\d)?% full, above the limit of 90%`, report)
	require.Contains(t, c.must("node", "-list", "-all", "-showDetails"), report)
	id := c.detach("--", "true")
	eventually(t, "the job says why it waits", func() bool {
		return strings.Contains(c.must("application", "-status", id), "1 of 1 nodes is unhealthy")
	})

	require.NoError(t, filler.Truncate(size(88)))
	require.Never(t, func() bool { return strings.Contains(node.stderr.String(), "healthy again") }, 300*time.Millisecond, 20*time.Millisecond)
	require.Equal(t, report, c.onlyNode().GetNode().GetHealthReport())

	require.NoError(t, filler.Truncate(size(84)))
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(id).GetFinalStatus())
	c.awaitOnlyNode(api.NodeState_NODE_STATE_RUNNING)
}

func TestAHealthScriptTakesANodeOutAndBringsItBack(t *testing.T) {
	s := newSandbox(t)
	script := s.write("check", "#!/bin/sh\n[ -e \"$1\" ] && echo ERROR the fan has stopped\n")
	require.NoError(t, os.Chmod(script, 0o755))
	c := s.up("--conf", s.nodeConf("health-checker.script.path", script, "health-checker.script.opts", s.path("broken"), "health-checker.interval-ms", "50"))
	require.Equal(t, api.NodeState_NODE_STATE_RUNNING, c.onlyNode().GetNode().GetState(), "an exit code is no fault")
	broken := c.write("broken", "")
	c.awaitOnlyNode(api.NodeState_NODE_STATE_UNHEALTHY)
	require.Contains(t, c.must("node", "-list", "-all", "-showDetails"), "ERROR the fan has stopped")
	require.NoError(t, os.Remove(broken))
	require.Equal(t, "back\n", c.must("run", "--", "echo", "back"))
}
