package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// upWithQueues has one node of 8192 MB, which the queues default and etl share equally.
func upWithQueues(t *testing.T) *testCluster {
	s := newSandbox(t)
	const capacity = "yarn.scheduler.capacity."
	s.write("conf/capacity-scheduler.xml", hadoopXML(capacity+"root.queues", "default,etl", capacity+"root.default.capacity", "50",
		capacity+"root.etl.capacity", "50", capacity+"maximum-am-resource-percent", "1"))
	return s.up("--conf", s.path("conf"))
}

func TestAScriptThatParsesQueueStatusRaisesItsAlert(t *testing.T) {
	c := upWithQueues(t)
	script, err := filepath.Abs("../examples/scripts/queue-alert.sh")
	require.NoError(t, err)
	path := "PATH=" + filepath.Dir(c.linkYarn()) + ":" + os.Getenv("PATH")
	check := func(args ...string) result {
		command := exec.Command(script, args...)
		command.Dir, command.Env = c.dir, c.withEnv(path).env
		return c.startCommand(command).wait()
	}
	require.Equal(t, result{0, "OK: etl uses 0% of its capacity\n", ""}, check("etl"))
	c.awaitRunning(c.detach("--queue", "etl", "-n", "2", "--memory", "1024", "--", "sleep", "600"), 3)
	require.Equal(t, result{0, "OK: etl uses 75% of its capacity\n", ""}, check("etl"))
	require.Equal(t, result{2, "CRITICAL: etl uses 75% of its capacity\n", ""}, check("etl", "70"))
	require.Equal(t, result{3, "UNKNOWN: Cannot get queue from RM by queueName = nosuch, please check.\n", ""}, check("nosuch"))
}

func TestYarnFindsItsManagersInHadoopsFiles(t *testing.T) {
	c := up(t)
	const rm = "yarn.resourcemanager."
	c.write("client/yarn-site.xml", hadoopXML(rm+"ha.enabled", "true", rm+"ha.rm-ids", "rm1", rm+"webapp.address.rm1", strings.TrimPrefix(c.url, "http://")))
	c.write("client/capacity-scheduler.xml", "not even XML")
	s := c.withEnv("CLEW_RM=")
	require.Contains(t, s.must("yarn", "--config", c.path("client"), "node", "-list"), "Total Nodes:1\n")
	s = s.withEnv("HADOOP_CONF_DIR=" + c.path("client"))
	require.Equal(t, "active\n", s.must("yarn", "rmadmin", "-getServiceState", "rm1"))
	require.Empty(t, s.must("yarn", "rmadmin", "-checkHealth", "rm1"))

	for line, want := range map[string]result{
		"jar wordcount.jar":                {status: 1, stderr: "one of Hadoop's Java programs"},
		"app -launch web web.json":         {status: 255, stderr: "see `clew service --help`"},
		"rmadmin -refreshServiceAcl":       {status: 255, stderr: "hadoop-policy.xml"},
		"application -status":              {status: 255, stderr: "needs an argument"},
		"application -list -appStates NOW": {status: 255, stdout: "The application state NOW is invalid.\n", stderr: "give ALL"},
		"node -status localhost:1":         {status: 0, stdout: "Could not find the node report", stderr: "localhost:1"},
	} {
		got := s.clew(append([]string{"yarn"}, strings.Fields(line)...)...)
		require.Equal(t, want.status, got.status, line)
		require.True(t, strings.HasPrefix(got.stdout, want.stdout), "%s: %s", line, got.stdout)
		require.Contains(t, got.stderr, want.stderr, line)
		// Under its own name, every failure is a message and the status 1.
		if !strings.HasPrefix(line, "jar") {
			c.refused(want.stderr, strings.Fields(line)...)
		}
	}
	require.Contains(t, s.must("yarn", "container", "-help"), "  yarn container -status container_")
}

func TestOldAttemptsContainersAndLogsAreStillFound(t *testing.T) {
	c := up(t)
	id := c.detach("--", "sh", "-c", `echo out; echo collected > "$LOG_DIRS/gc.log"`)
	task := c.containers(c.awaitClosed(id).GetId())[1].GetId()
	c.manager.stop()
	require.NoError(t, os.RemoveAll(c.path("data", "projections")))
	c.startManager()

	require.Regexp(t, `attempts :1\n.*\nappattempt_\S+\t +FINISHED\t`, c.must("applicationattempt", "-list", id))
	require.Regexp(t, `containers :2\n.*\n.* COMPLETE\t.*\n`+task, c.must("container", "-list", id))
	require.Contains(t, c.must("container", "-list", id, "-states", "RUNNING"), "containers :0\n")
	require.Equal(t, "task 0", decodeJSON[map[string]any](t, c.must("container", "-status", task, "--json"))["task"])
	require.Regexp(t, `(?s)LogType:gc.log\n.*\ncollected\n.*LogType:stderr\n.*LogType:stdout\n`, c.must("logs", task))
	require.Regexp(t, `\n +gc.log\t +10\t`, c.must("yarn", "logs", "-containerId", task, "-show_container_log_info"))
	require.NotContains(t, c.must("logs", task, "-log_files_pattern", `^g`), "stdout")
	c.refused("regular expressions", "logs", task, "-log_files_pattern", `*.log`)
}

func TestYarnReadsListsAndBlanksAsScriptsWriteThem(t *testing.T) {
	c := up(t)
	id := c.awaitClosed(c.detach("--tag", "nightly", "--", "echo", "out")).GetId()
	kind := c.report(id).GetApplication().GetSubmission().GetType()
	for _, filter := range [][]string{
		{"-appStates", "FAILED,", "FINISHED"},
		{"-appStates", "ALL", "-appTypes", "spark, " + kind},
		{"-appStates", "ALL", "-appTags", "weekly, nightly"},
		{"-appStates", "ALL", "-appTags", " ", "-appTypes", ","},
	} {
		assert.Contains(t, c.clew(append([]string{"yarn", "application", "-list"}, filter...)...).stdout, id, filter)
	}
	assert.Contains(t, c.clew("yarn", "logs", "-applicationId", id, "-log_files", ".*").stdout, "LogContents:\nout\n")
	assert.Contains(t, c.clew("yarn", "-help").stdout, "applicationattempt")
	assert.Equal(t, 255, c.clew("yarn", "queue", "-status", "").status, "a variable that is not set does not mean root")
}

func TestASignalReachesItsContainer(t *testing.T) {
	c := up(t)
	run := c.start("run", "--", "sh", "-c", `trap 'echo dump' QUIT; trap 'echo bye; exit 0' TERM; echo $CONTAINER_ID; while :; do sleep 0.05; done`)
	run.awaitOutput("container_")
	task := strings.TrimSpace(run.stdout.String())
	require.Equal(t, "Signalling container "+task+"\n", c.must("container", "-signal", task))
	run.awaitOutput("dump")
	c.must("container", "-signal", task, "GRACEFUL_SHUTDOWN")
	require.Equal(t, task+"\ndump\nbye\n", run.wait().stdout)
}

func TestTop(t *testing.T) {
	c := upWithQueues(t)
	small := c.detach("--name", "small\x1b[2J", "--", "sleep", "600")
	large := c.detach("--queue", "etl", "-n", "2", "--", "sleep", "600")
	c.awaitRunning(small, 2)
	c.awaitRunning(large, 3)

	screen := c.must("yarn", "top")
	require.Regexp(t, fmt.Sprintf(`^YARN top - \d\d:\d\d:\d\d, up 0d, 0:\d+, 0 active users, queue\(s\): root
NodeManager\(s\): 1 total, 1 active, 0 unhealthy, 0 decommissioning, 0 decommissioned, 0 lost, 0 rebooted, 0 shutdown
Queue\(s\) Applications: 2 running, 2 submitted, 0 pending, 0 completed, 0 killed, 0 failed
Queue\(s\) Mem\(GB\): 3 available, 5 allocated, 0 pending, 0 reserved
Queue\(s\) VCores: 3 available, 5 allocated, 0 pending, 0 reserved
Queue\(s\) Containers: 5 allocated, 0 pending, 0 reserved

                  APPLICATIONID USER             TYPE      QUEUE PRIOR   #CONT  #RCONT  VCORES RVCORES     MEM    RMEM  VCORESECS    MEMSECS %%PROGR       TIME NAME
 %s \S+ +shell   root.etl     0       3       0       3       0      3G      0G .*
 %s .* small\\x1b\[2J
$`, large, small), screen)
	require.Regexp(t, `(?s)queue\(s\): root.etl\n.*Containers: 3 allocated.* sleep\n$`, c.must("top", "-queues", "etl,root.etl"))
	require.Len(t, decodeJSON[map[string]any](t, c.must("top", "-users", "nobody", "--json"))["applications"], 0)

	command := c.command("top", "-delay", "1")
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 9, Cols: 100})
	require.NoError(t, err)
	defer func() { _ = terminal.Close() }()
	var shown output
	go func() { _, _ = io.Copy(&shown, terminal) }()
	see := func(words string) {
		eventually(t, "top shows "+words, func() bool { return strings.Contains(shown.String(), words) })
	}
	press := func(key string) {
		_, err := terminal.WriteString(key)
		require.NoError(t, err)
	}
	see(large)
	require.NotContains(t, shown.String(), small, "there is room for one row")
	press("r")
	see(small)
	c.must("application", "-kill", small)
	see("1 killed")
	press("q")
	require.NoError(t, command.Wait())
	see("\x1b[?1049l")
}

func TestAShellCompletesYarnsOptionsAndTheClustersNames(t *testing.T) {
	c := upWithQueues(t)
	id := c.detach("--", "true")
	for line, want := range map[string]string{
		"application -appS":                "-appStates\n",
		"application -list -appStates KIL": "ALL\nNEW\n",
		"application -status ":             id + "\n",
		"queue -status r":                  "root\nroot.default\nroot.etl\n",
		"cluster --list-node-l":            "--list-node-labels\n",
		"rmadmin -refreshQ":                "-refreshQueues\n",
	} {
		words := append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)
		for _, args := range [][]string{words, append([]string{"yarn"}, words...)} {
			got := c.must(args...)
			require.True(t, strings.HasPrefix(got, want), "%s: %s", line, got)
		}
	}
	require.Contains(t, c.must("yarn", "completion", "bash"), "-F __start_yarn yarn")
}
