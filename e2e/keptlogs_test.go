package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// removeNodes starts `clew up` again, without its nodes and their disks.
func (c *testCluster) removeNodes() {
	c.stopManager()
	require.NoError(c.t, os.RemoveAll(c.path("data", "nodes")))
	c.managerArgs = append(c.managerArgs, "--nodes", "0")
	c.startManager()
}

// awaitKept waits until the log says that the logs of a number of an application's containers are kept.
func (c *testCluster) awaitKept(id string, containers int32) {
	eventually(c.t, "the logs are kept", func() bool {
		var kept int32
		for _, event := range c.events("") {
			if event.GetLogsKept().GetApplicationId() == id {
				kept += event.GetLogsKept().GetContainers()
			}
		}
		return kept == containers
	})
}

func TestLogsReadTheSameAfterTheirNodeIsGone(t *testing.T) {
	c := newSandbox(t).rm()
	node := c.startNode()
	id := c.detach("-n", "3", "--", "sh", "-c", `seq 50000; echo task $CLEW_TASK_INDEX >&2; echo own >"$LOG_DIRS/gc.log"`)
	c.awaitKept(id, 4)
	read := func() (outputs []string) {
		for _, flags := range [][]string{nil, {"-size", "-9"}, {"-log_files", "gc.log"}, {"--follow"}} {
			outputs = append(outputs, c.must(append([]string{"logs", id}, flags...)...))
		}
		return outputs
	}
	before := read()
	require.Contains(t, before[0], "task 2\n")
	node.kill()
	require.NoError(t, os.RemoveAll(c.path("node1")))
	require.True(t, strings.Join(before, "") == strings.Join(read(), ""), "the kept logs differ")
	c.must("audit", "verify")
}

func TestANodeThatShutsDownKeepsTheLogsOfWhatItStops(t *testing.T) {
	c := up(t)
	id := c.detach("--", "sh", "-c", `echo so far; touch "$0"; sleep 60`, c.path("printed"))
	eventually(t, "the task has printed", func() bool { _, err := os.Stat(c.path("printed")); return err == nil })
	c.removeNodes()
	require.Contains(t, c.must("logs", id), "so far\n")
	c.awaitKept(id, 2)
}

func TestJobsRunWhileTheStoreIsAway(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer server.Close()
	c := newSandbox(t).withEnv("AWS_ENDPOINT_URL="+server.URL).up("--store", "s3://away")
	require.Contains(t, c.manager.stderr.String(), "the store does not answer")
	id := c.detach("--", "echo", "hello")
	eventually(t, "the node has been refused", func() bool { return strings.Contains(c.manager.stderr.String(), "cannot send logs") })
	require.Contains(t, c.must("logs", id), "hello\n")
	require.Equal(t, "again\n", c.must("run", "--", "echo", "again"))

	c.manager.kill()
	c.managerArgs = append(c.managerArgs, "--store", c.path("back"))
	c.startManager()
	c.awaitKept(id, 2)
}

func TestKeptLogsGoAfterTheirRetention(t *testing.T) {
	box := newSandbox(t)
	box.write("conf/yarn-site.xml", hadoopXML("yarn.log-aggregation.retain-seconds", "1"))
	c := box.up("--conf", box.path("conf"))
	id := c.detach("--", "echo", "hello")
	c.awaitKept(id, 2)
	eventually(t, "the store has no logs", func() bool {
		left, err := os.ReadDir(c.path("data", "store", "logs"))
		return err == nil && len(left) == 0
	})
	require.Contains(t, c.must("logs", id), "hello\n", "the node still has them")
	c.removeNodes()
	c.refused("are not in the store", "logs", id)
}

func TestContainerLogsDoNotFillTheDisk(t *testing.T) {
	const capBytes, written = 10 << 20, 200 << 20
	box := newSandbox(t)
	box.write("conf/yarn-site.xml", hadoopXML("clew.container.log-cap", "10m"))
	c := box.up("--conf", box.path("conf"))
	loud := c.detach("--", "sh", "-c", `yes | head -c "$1"; until [ -e "$0" ]; do sleep 0.05; done; echo END`, c.path("go"), strconv.Itoa(written))
	quiet := c.detach("--", "sh", "-c", "yes | head -c 1024")
	capped := func() bool {
		paths, _ := filepath.Glob(c.path("data", "nodes", "1", "userlogs", loud, "*2", "stdout"))
		var stat syscall.Stat_t
		const extentBytes = 16 << 10 // The file system's own record of the file.
		return len(paths) == 1 && syscall.Stat(paths[0], &stat) == nil && stat.Size >= written && stat.Blocks*512 <= capBytes+extentBytes
	}
	eventually(t, "the running task's log is under the cap", capped)
	c.write("go", "")
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(loud).GetFinalStatus())
	c.awaitClosed(quiet)
	require.True(t, capped())
	require.Contains(t, c.must("node", "-list"), "RUNNING")

	check := func() {
		notice, kept, _ := strings.Cut(c.must("logs", loud, "--follow"), "\n")
		require.Equal(t, strconv.Itoa(written+len("END\n")-len(kept)), regexp.MustCompile(`[0-9]+`).FindString(notice), notice)
		require.InDelta(t, capBytes, len(kept), 16<<10)
		require.Equal(t, "END\n", strings.TrimLeft(kept, "y\n"))
		require.Equal(t, strings.Repeat("y\n", 512), c.must("logs", quiet, "--follow"))
	}
	check()
	c.removeNodes()
	check()
}
