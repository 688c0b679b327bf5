package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// twoNodes has room for eight tasks of 512 MB, or seven and a master.
func twoNodes(t *testing.T) *testCluster { return up(t, "--nodes", "2", "--node-memory", "2048") }

func sortedLines(text string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSpace(text), "\n"))
}

// marks returns the names of the files in a folder of the sandbox, which tasks make to show that they ran.
func (s *sandbox) marks(folder string) (names []string) {
	entries, _ := os.ReadDir(s.path(folder))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (s *sandbox) awaitMarks(folder string, count int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d tasks have left a mark in %s", count, folder), func() bool { return len(s.marks(folder)) == count })
}

// markingTask leaves the mark TRY.RANK, waits for the file go.TRY, and then runs a script.
func (s *sandbox) markingTask(script string) []string {
	return []string{"--", "sh", "-c", `mkdir -p "$0/marks"; touch "$0/marks/$CLEW_GANG_TRY.$RANK"
		until [ -e "$0/go.$CLEW_GANG_TRY" ]; do sleep 0.05; done; ` + script, s.dir}
}

// killGangMaster kills the one master that runs, and waits until the next has registered.
func (c *testCluster) killGangMaster(id string) {
	c.t.Helper()
	attempts := len(c.report(id).GetApplication().GetAttempts())
	for _, pid := range c.processes() {
		if arguments, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cmdline")); strings.Contains(string(arguments), "\x00shell-master\x00") {
			require.NoError(c.t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	eventually(c.t, "the next master has registered", func() bool {
		all := c.report(id).GetApplication().GetAttempts()
		return len(all) > attempts && all[attempts].GetRegisteredMs() != 0
	})
}

func (c *testCluster) transitions(id string) map[api.TaskState]int {
	counts := map[api.TaskState]int{}
	for _, event := range c.events(id) {
		if changed := event.GetTaskChanged(); changed != nil {
			counts[changed.GetTransition().GetState()]++
		}
	}
	return counts
}

func (c *testCluster) requireSuccess(id string) *api.Application {
	c.t.Helper()
	app := c.awaitClosed(id)
	require.Equal(c.t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), app.GetDiagnostics())
	return app
}

func TestGangTasksLearnWhereTheirPeersAre(t *testing.T) {
	c := twoNodes(t)
	run := c.start(append([]string{"run", "--gang", "-n", "4"}, c.markingTask(
		`echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $GROUP_RANK $CLEW_TASK_INDEX $MASTER_ADDR:$MASTER_PORT $CLEW_GANG_PEERS $CLEW_GANG_PORT $(cat $CLEW_GANG_PEERS_FILE)`)...)...)
	c.awaitMarks("marks", 4)
	c.write("go.1", "")
	r := run.wait()
	require.Zero(t, r.status, r.stderr)
	lines := sortedLines(r.stdout)
	require.Len(t, lines, 4)
	peers := strings.Split(strings.Fields(lines[0])[7], ",")
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(peers))), 4)
	for rank, line := range lines {
		_, port, err := net.SplitHostPort(peers[rank])
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%d 4 %d 2 %d %[1]d %[4]s %s %s %s", rank, rank%2, rank/2, peers[0], strings.Join(peers, ","), port, strings.Join(peers, " ")), line)
		listener, err := net.Listen("tcp", peers[rank])
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
}

func TestOneFailureRestartsTheGangAcrossItsMastersRestart(t *testing.T) {
	c := twoNodes(t)
	// Rank 1 fails in every try. Rank 0 succeeds at once, and the others would run for ever.
	id := c.detach(append([]string{"--gang", "-n", "4", "--retries", "1", "--am-attempts", "5"}, c.markingTask(
		`case $RANK in 0) ;; 1) echo no luck >&2; exit 3;; *) sleep 1000;; esac`)...)...)
	c.awaitMarks("marks", 4)
	eventually(t, "the starts are logged", func() bool { return c.transitions(id)[api.TaskState_TASK_STATE_STARTED] == 4 })
	c.killGangMaster(id)
	require.Len(t, c.containers(id), 6, "the gang is adopted")
	c.write("go.1", "")
	c.awaitMarks("marks", 8)
	eventually(t, "the starts are logged", func() bool { return c.transitions(id)[api.TaskState_TASK_STATE_STARTED] == 8 })
	c.killGangMaster(id)
	c.write("go.2", "")
	app := c.awaitClosed(id)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_FAILED, app.GetFinalStatus())
	require.Regexp(t, `(?s)^the gang failed 2 times; the last time, task 1 \(container_\S+\): .*code 3.*no luck$`, app.GetDiagnostics())
	require.Equal(t, []string{"1.0", "1.1", "1.2", "1.3", "2.0", "2.1", "2.2", "2.3"}, c.marks("marks"))
	require.Equal(t, map[api.TaskState]int{api.TaskState_TASK_STATE_STARTED: 8, api.TaskState_TASK_STATE_RETRYING: 4, api.TaskState_TASK_STATE_FAILED: 4}, c.transitions(id))
}

func TestALostNodeRestartsTheGangUncounted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.nm.liveness-monitor.expiry-interval-ms", "4000"))
	c := s.rm("--conf", s.path("conf"))
	c.startNode("--memory", "1536")
	id := c.detach(append([]string{"--gang", "-n", "4"}, c.markingTask(`[ $CLEW_GANG_TRY = 2 ]`)...)...)
	eventually(t, "the gang is too large for one node", func() bool { return strings.Contains(c.must("explain", id), "it can never fit") })
	require.Contains(t, c.must("explain", id), "have room for 2 of them. It needs 2048 MB, and the nodes have 1536 MB, of which its own master holds 256 MB")
	require.Len(t, c.containers(id), 1)

	doomed := c.startNode("--memory", "1536")
	c.awaitMarks("marks", 4)
	doomed.kill()
	c.write("go.1", "") // The other tasks fail, as programs do whose peer has gone, long before the manager gives the node up.
	c.write("go.2", "")
	eventually(t, "the gang has ended", func() bool { return c.transitions(id)[api.TaskState_TASK_STATE_RETRYING] == 4 })
	c.start("nm", "--rm", c.url, "--token-file", c.path("data", "admin.token"), "--data", c.path("spare"), "--memory", "1536", "--vcores", "8", "--run-as", c.ownName())
	c.requireSuccess(id)
	require.Len(t, c.marks("marks"), 8)
}

func TestTwoGangsThatEachNeedMostOfTheClusterBothFinish(t *testing.T) {
	// Six tasks fit beside both masters, and seven only beside their own.
	for _, tasks := range []int{6, 7} {
		t.Run(fmt.Sprint(tasks, " tasks"), func(t *testing.T) {
			c := newSandbox(t).rm()
			c.startNode("--memory", "2048")
			var ids []string
			for range 2 {
				id := c.detach("--gang", "-n", fmt.Sprint(tasks), "--am-memory", "512", "--", "true")
				eventually(t, "the gang waits", func() bool { return strings.Contains(c.must("explain", id), "A gang of") })
				ids = append(ids, id)
			}
			c.startNode("--memory", "2048") // Only now does either fit.
			var preempted int64
			for _, id := range ids {
				preempted += c.requireSuccess(id).GetContainersPreempted()
				members := slices.DeleteFunc(c.containers(id), func(c *api.Container) bool { return c.GetDemand().GetMaster() })
				require.Len(t, members, tasks)
				require.Equal(t, members[0].GetGrantedMs(), members[tasks-1].GetGrantedMs())
			}
			require.EqualValues(t, tasks-6, preempted)
		})
	}
}

func TestGangsThatCannotRunSayWhy(t *testing.T) {
	s := newSandbox(t)
	script := s.write("crlf.sh", "#!/bin/sh\r\necho hello\r\n")
	require.NoError(t, os.Chmod(script, 0o755))
	for says, args := range map[string][]string{
		"is not on the container's PATH":             {"-n", "2", "--", "no-such-program"},
		"it has Windows line endings":                {"--", script},
		"of the gang's 4000 tasks; lower -n":         {"-n", "4000", "--memory", "1024", "--", "true"},
		"a gang has at most 4096 tasks":              {"-n", "4097", "--", "true"},
		"clew sets MASTER_PORT for each task; use a": {"--env", "MASTER_PORT=1", "--", "true"},
	} {
		r := s.clew(append([]string{"run", "--local", "--gang"}, args...)...)
		require.Equal(t, 1, r.status)
		require.Contains(t, r.stderr, says)
	}
}

func TestPreemptionRestartsTheGangUncounted(t *testing.T) {
	s := newSandbox(t)
	const preemption, capacity = "yarn.resourcemanager.monitor.capacity.preemption.", "yarn.scheduler.capacity."
	s.write("conf/yarn-site.xml", hadoopXML("yarn.resourcemanager.scheduler.monitor.enable", "true", "yarn.scheduler.minimum-allocation-mb", "512",
		preemption+"monitoring_interval", "100", preemption+"max_wait_before_kill", "100"))
	s.write("conf/capacity-scheduler.xml", hadoopXML(capacity+"root.queues", "a,b", capacity+"root.a.capacity", "50",
		capacity+"root.b.capacity", "50", capacity+"user-limit-factor", "-1", capacity+"maximum-am-resource-percent", "1"))
	c := s.up("--conf", s.path("conf"), "--nodes", "2", "--node-memory", "2048")
	id := c.detach(append([]string{"--gang", "-n", "7", "--queue", "a"}, c.markingTask("true")...)...)
	c.awaitMarks("marks", 7)
	c.write("go.2", "")
	c.must("run", "--gang", "-n", "3", "--queue", "b", "--", "true")
	require.EqualValues(t, 7, c.requireSuccess(id).GetContainersPreempted())
	require.Len(t, c.marks("marks"), 14)
}
