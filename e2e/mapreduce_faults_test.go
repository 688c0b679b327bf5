package e2e

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

const (
	countMapper  = `awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'`
	countReducer = `awk -F '\t' '{ if ($1 "" != w && NR > 1) { print w "\t" n; n = 0 } w = $1 ""; n += $2 } END { if (NR) print w "\t" n }'`
)

// writeWords makes lines of words, some of which are far more common than others.
func writeWords(t testing.TB, path string, size int) {
	file, err := os.Create(path)
	require.NoError(t, err)
	random, writer := rand.New(rand.NewPCG(7, 0)), bufio.NewWriter(file)
	rank := rand.NewZipf(random, 1.05, 20, 500_000)
	for line := []byte(nil); size > 0; size -= len(line) {
		line = line[:0]
		for range 1 + random.IntN(10) {
			line = append(strconv.AppendUint(append(line, 'w'), rank.Uint64()*0x9E3779B97F4A7C15>>4, 36), ' ')
		}
		line[len(line)-1] = '\n'
		_, _ = writer.Write(line)
	}
	require.NoError(t, writer.Flush())
	require.NoError(t, file.Close())
}

// bash runs a script in the sandbox, with bytes for the order of text.
func (s *sandbox) bash(script string) string {
	s.t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = s.dir, append(slices.Clip(s.env), "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s: %.2000s", script, output)
	return string(output)
}

// killBelow sends SIGKILL to those of the sandbox's processes that work in a folder whose path has some text.
func (s *sandbox) killBelow(text string) {
	for _, pid := range s.processes() {
		if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); strings.Contains(cwd+"/", text) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

// nodesForJobs starts nodes that have room for a number of containers of 256 MB each. It returns, by id, what kills each with its containers.
func (c *testCluster) nodesForJobs(count, containers int) map[string]func() {
	kills := map[string]func(){}
	for range count {
		address := fmt.Sprint("127.0.0.1:", testpeer.FreePort(c.t))
		node, data := c.startNode("--listen", address, "--memory", fmt.Sprint(256*containers)), c.path(fmt.Sprint("node", c.nodes))
		kills[address] = func() {
			node.kill()
			c.killBelow(data + "/")
		}
	}
	return kills
}

var smallTasks = []string{"-Dmapreduce.map.memory.mb=256", "-Dmapreduce.reduce.memory.mb=256", "-Dmapreduce.reduce.shuffle.fetch.retry.timeout-ms=200"}

// finishedMaps counts by node the containers in which a map has ended well.
func (c *testCluster) finishedMaps(id string) (byNode map[string]int, total int) {
	byNode = map[string]int{}
	for _, container := range c.containers(id) {
		if exit := container.GetExit(); strings.HasPrefix(container.GetTask(), "map ") && exit.GetReason() == api.ExitReason_EXIT_REASON_EXITED && exit.GetCode() == 0 {
			byNode[container.GetNodeId()]++
			total++
		}
	}
	return byNode, total
}

// strike kills a node that holds map output, with all its processes, and then the master on another.
func (c *testCluster) strike(id string, maps int, kills map[string]func()) {
	master, victim := c.containers(id)[0], ""
	eventually(c.t, "some maps have finished", func() bool {
		byNode, total := c.finishedMaps(id)
		for node := range byNode {
			if node != master.GetNodeId() {
				victim = node
			}
		}
		return total >= maps && victim != ""
	})
	kills[victim]()
	c.killBelow(master.GetId() + "/")
}

// countAndSort compares both jobs with sort and uniq. Reducers start after the last map, so a lost node's output is missed.
func countAndSort(t *testing.T, size int, faults bool) {
	s := newSandbox(t)
	writeWords(t, s.path("words"), size)
	for _, job := range []struct {
		name, check string
		args        []string
	}{
		{"count", `sort -m count/part-* | cmp - <(tr ' ' '\n' <words | sort -S 300M | uniq -c | awk '{ print $2 "\t" $1 }')`, []string{"-mapper", countMapper, "-reducer", countReducer}},
		{"sort", `sort -m sort/part-* | tr -d '\t' | cmp - <(sort -S 300M words)`, []string{"-mapper", "cat", "-reducer", "cat"}},
	} {
		c := newSandbox(t).rm()
		kills := c.nodesForJobs(3, 2)
		command, id := c.streaming(slices.Concat(smallTasks, job.args, []string{"-input", s.path("words"), "-output", s.path(job.name), "-numReduceTasks", "3",
			"-Dmapreduce.job.maps=24", "-Dmapreduce.job.reduce.slowstart.completedmaps=1"})...)
		if faults {
			c.awaitMasterOf(id)
			c.strike(id, 6, kills)
		}
		<-command.ended // The size sets the time, so only the test's own limit applies.
		result := command.wait()
		require.Zero(t, result.status, result.stderr)
		s.bash(job.check)
		assert.Equal(t, strings.TrimSpace(s.bash("wc -l <words")), fmt.Sprint(printedCounter(result.stderr, "Map input records")), "each line counts once")
		assert.Equal(t, faults, printedCounter(result.stderr, "Lost map outputs") > 0, result.stderr)
		assert.Equal(t, faults, strings.Contains(result.stderr, "A new master goes on"), result.stderr)
		var peak int64
		for _, container := range c.containers(id) {
			peak = max(peak, container.GetExit().GetPeakMemoryBytes())
			assert.NotEqual(t, api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY, container.GetExit().GetReason())
		}
		t.Logf("%s: the largest container took %d MiB", job.name, peak>>20)
		assert.True(t, 0 < peak && peak < 256<<20)
		assert.Equal(t, []string{job.name, "words"}, namesIn(t, s.dir))
		require.NoError(t, os.RemoveAll(s.path(job.name)))
	}
}

func (c *testCluster) awaitMasterOf(id string) {
	eventually(c.t, "the master has a container", func() bool { return len(c.containers(id)) > 0 })
}

func TestMapReduceAtSize(t *testing.T) {
	testpeer.Long(t)
	t.Run("a tenth", func(t *testing.T) { countAndSort(t, 100e6, false) })
	t.Run("1 GB with a node and the master killed", func(t *testing.T) { countAndSort(t, 1e9, true) })
}

// gated is a command that notes each try in a file, waits for the gate unless its task is among the first, and copies its input.
func (s *sandbox) gated(first int) string {
	return fmt.Sprintf(`sh -c 'echo $mapreduce_task_partition >>%s; until [ $mapreduce_task_partition -lt %d -o -e %s ]; do sleep 0.05; done; cat'`, s.path("tries"), first, s.path("gate"))
}

func TestANewMapReduceMasterRepeatsNoMapThatHasFinishedOrRuns(t *testing.T) {
	c := up(t)
	c.bash("seq 1000 1999 >in")
	command, id := c.streaming("-input", "in", "-output", "out", "-Dmapreduce.job.maps=5", "-Dmapreduce.map.speculative=false", "-mapper", c.gated(3), "-reducer", "cat")
	eventually(t, "three maps have finished", func() bool { _, total := c.finishedMaps(id); return total == 3 })
	c.awaitRunning(id, 4) // The master, two maps and the reducer.
	c.killBelow(c.containers(id)[0].GetId() + "/")
	eventually(t, "a new master runs", func() bool {
		return strings.Contains(command.stderr.String(), "3 maps and 0 reducers have finished, and 3 tasks run")
	})
	c.write("gate", "")
	result := command.wait()
	require.Zero(t, result.status, result.stderr)
	assert.Equal(t, "0 1 2 3 4\n", c.bash("tr -d '\t' <out/part-00000 | cmp - in; sort tries | xargs"))
	assert.Equal(t, 1000, printedCounter(result.stderr, "Map input records"))
}

func TestMapReduceRemakesALostNodesOutputThoughReducersHoldAllTheRoom(t *testing.T) {
	testpeer.Long(t)
	c := newSandbox(t).rm()
	kills := c.nodesForJobs(2, 2)
	c.bash("seq 1000 1999 >in")
	// The first reducer waits at the gate with all that it has copied, so the second starts only after the fault.
	command, id := c.streaming(slices.Concat(smallTasks, []string{"-input", "in", "-output", "out", "-Dmapreduce.job.maps=6", "-numReduceTasks", "2",
		"-Dmapreduce.job.reduce.slowstart.completedmaps=1", "-Dmapreduce.job.running.reduce.limit=1", "-mapper", "cat", "-reducer", c.gated(0)})...)
	eventually(t, "a reducer has all the maps' output", func() bool { _, err := os.Stat(c.path("tries")); return err == nil })
	byNode, _ := c.finishedMaps(id)
	for node, kill := range kills {
		if node != c.containers(id)[0].GetNodeId() {
			require.Positive(t, byNode[node])
			kill()
		}
	}
	c.write("gate", "")
	result := command.wait()
	require.Zero(t, result.status, result.stderr)
	c.bash("sort -m out/part-* | tr -d '\t' | cmp - in")
	assert.Contains(t, result.stderr, "it gave its room to a map")
	assert.Positive(t, printedCounter(result.stderr, "Lost map outputs"))
	assert.Equal(t, 1000, printedCounter(result.stderr, "Map input records"))
}

func TestMapReduceRepeatsDamagedFailedAndSlowMaps(t *testing.T) {
	t.Parallel()
	c := up(t)
	c.bash("seq 1000 1999 >in")
	c.write("map.sh", `case $mapreduce_task_attempt_id in
*_000000_0) head -5; echo reporter:counter:Mine,wasted,1 >&2; exit 1 ;;
*_000001_0) sleep 600 ;;
esac
cat`)
	command, id := c.streaming("-input", "in", "-output", "out", "-Dmapreduce.job.maps=3", "-Dmapreduce.job.reduce.slowstart.completedmaps=1", "-files", "map.sh", "-mapper", "map.sh")
	eventually(t, "two maps have finished", func() bool { _, total := c.finishedMaps(id); return total >= 2 })
	outputs := strings.Fields(c.bash("find data -name file.out"))
	require.GreaterOrEqual(t, len(outputs), 2)
	c.bash(fmt.Sprintf("printf X | dd of=%s bs=1 seek=9 conv=notrunc; rm %s", outputs[0], outputs[1]))

	result := command.wait()
	require.Zero(t, result.status, result.stderr)
	c.bash("tr -d '\t' <out/part-00000 | cmp - in")
	assert.Equal(t, 2, printedCounter(result.stderr, "Lost map outputs"))
	assert.Equal(t, 1, printedCounter(result.stderr, "Failed map tasks"))
	assert.Positive(t, printedCounter(result.stderr, "Speculative map tasks"))
	assert.Zero(t, printedCounter(result.stderr, "wasted"), "a try that failed counts for nothing")
}
