package e2e

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

var applicationID = regexp.MustCompile(`application_\d+_\d+`)

// refused runs a command that must fail with one line that holds some words.
func (s *sandbox) refused(words string, args ...string) {
	s.t.Helper()
	r := s.clew(args...)
	require.Equal(s.t, 1, r.status, "clew %q: %s", args, r.stderr)
	require.Empty(s.t, r.stdout, "clew %q", args)
	require.Contains(s.t, r.stderr, words, "clew %q", args)
	require.Regexp(s.t, `^clew: .*\n$`, r.stderr, "clew %q", args)
}

// awaitOutput waits until a process has printed some words.
func (p *process) awaitOutput(words string) {
	p.t.Helper()
	eventually(p.t, "it prints "+words, func() bool { return strings.Contains(p.stdout.String(), words) })
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value), text)
	require.False(t, decoder.More(), text)
	return value
}

// talkThenWait is a task that prints a line, and another once the file exists.
func talkThenWait(path string) []string {
	return []string{"--", "sh", "-c", `echo before $CLEW_TASK_INDEX; until [ -e "$0" ]; do sleep 0.05; done; echo after $CLEW_TASK_INDEX`, path}
}

func TestRunLocalNeedsNothingAndLeavesNothing(t *testing.T) {
	s := newSandbox(t).withEnv("CLEW_RM=not an address", "HADOOP_CONF_DIR=/nowhere", "CLEW_TOKEN_FILE=/nowhere")
	require.NoError(t, os.Chmod(s.write("job.sh", "#!/bin/sh\necho \"$CLEW_TASK_INDEX/$CLEW_TASK_COUNT $1 $K\"\necho grumble >&2\n"), 0o755))
	r := s.clew("run", "--local", "-n", "4", "--file", "job.sh", "--env", "K=a,b", "--", "./job.sh", "$HOME *")
	require.Zero(t, r.status, r.stderr)
	require.ElementsMatch(t, []string{"0/4 $HOME * a,b", "1/4 $HOME * a,b", "2/4 $HOME * a,b", "3/4 $HOME * a,b", ""}, strings.Split(r.stdout, "\n"))
	require.Equal(t, 4, strings.Count(r.stderr, "grumble\n"))
	require.Contains(t, r.stderr, "(task 3)")
	require.Regexp(t, `SUCCEEDED in \S+: \d+\.\d{3} MB-seconds, \d+\.\d{3} vcore-seconds\n$`, r.stderr)
	require.NotContains(t, r.stderr, "\x1b")
	requireNothingLeft(s)
}

func requireNothingLeft(s *sandbox) {
	s.t.Helper()
	folders, err := filepath.Glob(s.path("clew-local-*"))
	require.NoError(s.t, err)
	require.Empty(s.t, folders)
	require.Empty(s.t, s.processes())
}

func TestRunLocalCleansUpAfterCtrlCAndAClosedPipe(t *testing.T) {
	s := newSandbox(t)
	run := s.start(append([]string{"run", "--local"}, talkThenWait(s.path("never"))...)...)
	run.awaitOutput("before 0")
	run.signal(syscall.SIGINT)
	r := run.wait()
	require.Equal(t, 1, r.status)
	require.Contains(t, r.stderr, " KILLED in ")
	requireNothingLeft(s)

	cmd := s.command("run", "--local", "--", "sh", "-c", "while echo y; do sleep 0.05; done")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	var stderr output
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "y\n", line)
	require.NoError(t, stdout.Close())
	require.Error(t, cmd.Wait())
	require.Contains(t, stderr.String(), "nothing reads its output")
	requireNothingLeft(s)
}

func TestRunOutput(t *testing.T) {
	c := up(t)

	blob := strings.Repeat("\x00\xff\x1b[2J\r\n\x80", 100_000)
	c.write("blob", blob)
	require.True(t, blob == c.must("run", "--file", "blob", "--", "cat", "blob"), "bytes pass unchanged")

	// Each line is written in pieces, while all four tasks are being followed.
	out := c.must("run", "-n", "4", "--", "sh", "-c", `for i in 1 2 3 4; do printf "<$CLEW_TASK_INDEX"; sleep 0.3; echo ".$i>"; done`)
	var want []string
	for i := range 16 {
		want = append(want, fmt.Sprintf("<%d.%d>", i/4, 1+i%4))
	}
	require.ElementsMatch(t, want, strings.Fields(out))

	r := c.clew("run", "-n", "200", "--", "printenv", "CLEW_TASK_INDEX")
	require.Zero(t, r.status, r.stderr)
	want = nil
	for i := range 200 {
		want = append(want, fmt.Sprint(i))
	}
	require.ElementsMatch(t, want, strings.Fields(r.stdout))
	require.Contains(t, r.stderr, "… and 192 more containers")
	require.Less(t, strings.Count(r.stderr, "\n"), 40, r.stderr)

	r = c.clew("run", "-n", "2", "--retries", "1", "--", "sh", "-c", `echo try $CLEW_TASK_INDEX; exit $((3*CLEW_TASK_INDEX))`)
	require.Equal(t, 1, r.status)
	require.ElementsMatch(t, []string{"try 0", "try 1", "try 1", ""}, strings.Split(r.stdout, "\n"))
	require.Regexp(t, `clew: 1 of 2 tasks failed.* task 1 .* exited with code 3`, r.stderr)
	require.Regexp(t, `\nTask 1 \(container_\w+\) exited with code 3\n`, r.stderr)

	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	require.Contains(t, c.withEnv("TRACEPARENT=00-"+traceID+"-00f067aa0ba902b7-01").must("run", "--", "printenv", "TRACEPARENT"), traceID)
}

func TestRunFollowsThroughAManagersRestart(t *testing.T) {
	c := up(t)
	run := c.start(append([]string{"run", "-n", "2"}, talkThenWait(c.path("go"))...)...)
	run.awaitOutput("before 0")
	run.awaitOutput("before 1")
	c.manager.kill()
	c.write("go", "")
	c.startManager()
	r := run.wait()
	require.Zero(t, r.status, r.stderr)
	require.ElementsMatch(t, []string{"before 0", "before 1", "after 0", "after 1", ""}, strings.Split(r.stdout, "\n"))
}

func TestRunShowsLiveProgressOnATerminal(t *testing.T) {
	c := up(t)
	cmd := c.command(append([]string{"run", "-n", "2"}, talkThenWait(c.path("never"))...)...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(t, err)
	defer func() { _ = terminal.Close() }()
	var screen output
	drained := make(chan struct{})
	go func() {
		_, _ = io.Copy(&screen, terminal) // It ends with an error, when the command does.
		close(drained)
	}()
	eventually(t, "progress and output are shown", func() bool {
		shown := screen.String()
		return strings.Contains(shown, "0/2 done, 2 running") && strings.Count(shown, "before") == 2
	})
	_, err = terminal.WriteString("\x03")
	require.NoError(t, err)
	require.Error(t, cmd.Wait())
	<-drained

	var left []string // What stays on the screen, after each erasure.
	for line := range strings.SplitSeq(screen.String(), "\r\n") {
		parts := strings.Split(line, "\r\x1b[K")
		left = append(left, parts[len(parts)-1])
	}
	require.Subset(t, left, []string{"before 0", "before 1"})
	require.NotContains(t, strings.Join(left, "\n"), "/2 done")
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, c.awaitClosed(applicationID.FindString(screen.String())).GetState())
}

func TestClientsFindUpWithNoTokenNamed(t *testing.T) {
	s := newSandbox(t)
	daemon := s.start("up", "--listen", "127.0.0.1:0", "--nodes", "2")
	url := daemon.awaitURL()
	s = s.withEnv("CLEW_RM=" + url)
	require.Contains(t, s.must("node", "-list"), "Total Nodes:2\n", "the line comes once the nodes have registered")
	require.DirExists(t, s.path(".local/state/clew/nodes/2"))

	etl := s.withEnv("CLEW_TOKEN_FILE=" + s.write("etl.token", s.must("token", "--user", "etl", "--lifetime", "1h")))
	id := etl.detach(talkThenWait(s.path("never"))...)
	require.Contains(t, s.must("application", "-status", id), "\tUser : etl\n")
	etl.refused("etl", "rmadmin", "-refreshQueues")

	node := s.start("nm", "--token-file", s.write("node.token", s.must("token", "--node")), "--memory", "1024", "--rack", "r1", "--label", "ssd")
	node.awaitOutput("is ready")
	require.Regexp(t, `RUNNING +/r1 +ssd .* 1024 MB`, s.must("state"))
	require.Zero(t, node.stop().status)

	s.start("logs", id, "--follow").awaitOutput("before 0")
	r := daemon.stop()
	require.Equal(t, result{0, "clew is ready at " + url + "\n", r.stderr}, r)
	require.Contains(t, s.must("state", "--data", s.path(".local/state/clew")), " in 0 containers", "SIGTERM stops the containers too")
}

func TestYarnCommands(t *testing.T) {
	s := newSandbox(t)
	site := `<configuration><property><name>yarn.cluster.max-application-priority</name><value>%d</value></property>
		<property><name>yarn.resourcemanager.scheduler.class</name><value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler</value></property></configuration>`
	s.write("conf/yarn-site.xml", fmt.Sprintf(site, 5))
	s.write("conf/capacity-scheduler.xml", `<configuration><property><name>yarn.scheduler.capacity.root.queues</name><value>default,etl</value></property>
		<property><name>yarn.scheduler.capacity.root.default.capacity</name><value>40</value></property>
		<property><name>yarn.scheduler.capacity.root.etl.capacity</name><value>60</value></property></configuration>`)
	c := s.up("--conf", s.path("conf"))
	done := applicationID.FindString(c.clew("run", "--tag", "daily", "--", "sh", "-c", "echo 0123456789; echo oops >&2").stderr)
	live := c.detach(append([]string{"--name", "stream"}, untilFile(c.path("never"))...)...)
	c.awaitRunning(live, 2)

	listed := func(args ...string) []string {
		return applicationID.FindAllString(c.must(append([]string{"application", "-list"}, args...)...), -1)
	}
	require.Equal(t, []string{live}, listed())
	require.Equal(t, []string{live, done}, listed("-appStates", "ALL", "-appTypes", "Shell"))
	require.Equal(t, []string{done}, listed("-appStates", "finished,RUNNING", "-appTags", "daily", "other"))
	require.Empty(t, listed("-appStates", "NEW"))
	require.Len(t, decodeJSON[[]any](t, c.must("application", "-list", "--json")), 1)

	require.Contains(t, c.must("application", "-movetoqueue", live, "-queue", "etl"), "Successfully completed move.")
	require.Contains(t, c.must("application", "-appId", live, "-updatePriority", "3"), "with priority '3'")
	require.Contains(t, c.must("application", "-appId", live, "-updateLifetime", "7200"), "New expiry time is ")
	require.Regexp(t, `(?s)Queue : root.etl\n\tApplication Priority : 3\n.*RemainingTime : 7\d{3}seconds`, c.must("application", "-status", live))
	require.Contains(t, c.must("application", "-appId", live, "-updatePriority", "99"), "to cluster max priority")
	c.refused("nosuch", "application", "-movetoqueue", live, "-queue", "nosuch")

	require.Regexp(t, `Total Nodes:1\n.*\n *127.0.0.1:\d+\t +RUNNING\t.*\t +2\n$`, c.must("node", "-list", "-all"))
	require.Regexp(t, `\nroot.etl +RUNNING +1 `, c.must("queue", "-list", "all"))
	require.Contains(t, c.must("queue", "-status", "etl"), "Queue Path : root.etl\n\tState : RUNNING\n\tCapacity : 60.00%\n")
	c.refused("there is no queue", "queue", "-status", "nosuch")

	require.Equal(t, "active\n", c.must("rmadmin", "-getServiceState"))
	s.write("conf/yarn-site.xml", fmt.Sprintf(site, 7))
	require.Contains(t, c.must("rmadmin", "-refreshQueues"), "7")
	s.write("conf/yarn-site.xml", "<configuration>")
	r := c.clew("rmadmin", "-refreshQueues")
	require.Equal(t, 1, r.status)
	require.Contains(t, r.stderr, "yarn-site.xml")

	master, task := c.containers(done)[0].GetId(), c.containers(done)[1].GetId()
	all := c.must("logs", "-applicationId", done)
	require.Contains(t, all, "LogType:stdout\nLogLength:11\nLogContents:\n0123456789\n\nEnd of LogType:stdout\n")
	require.Contains(t, all, "oops")
	require.Contains(t, c.must("logs", "-containerId", task, "-log_files", "stdout", "-size", "3"), "LogContents:\n012\nEnd")
	require.Contains(t, c.must("logs", task, "-log_files", "stdout", "-size", "-3"), "LogContents:\n89\n\nEnd")
	require.Equal(t, []string{master, master}, regexp.MustCompile(`container_\w+`).FindAllString(c.must("logs", done, "-am", "-1"), -1))
	require.Equal(t, "oops", decodeJSON[map[string]any](t, c.must("logs", task, "-log_files", "stderr", "--json"))["line"])
	require.Equal(t, result{0, "0123456789\n", "oops\n"}, c.clew("logs", done, "--follow"))
	c.refused("1 attempt", "logs", done, "-am", "5")
	c.refused("named nosuch", "logs", done, "-log_files", "nosuch")

	require.Equal(t, "Killing application "+live+"\nApplication "+done+" has already finished \n", c.must("application", "-kill", live, done))
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, c.awaitClosed(live).GetState())
}

func TestQuestionsToTheLog(t *testing.T) {
	const hostile = "=cmd\x1b[2J"
	c := newSandbox(t).rm()
	r := c.clew("run", "--detach", "--name", hostile, "--tag", hostile, "--", "true")
	id := strings.TrimSpace(r.stdout)
	require.Regexp(t, `^application_\d+_0001\n$`, r.stdout)
	require.Regexp(t, `Waiting: .*node`, r.stderr)
	require.Contains(t, c.must("explain", id), "node")
	require.Regexp(t, `queueing .* open\n`, c.must("trace", id))
	waiting := c.must("state", "--json")
	following := c.start("events", "--app", id, "--follow", "--kind", "container_ended,application_closed", "--json")

	c.startNode()
	var kinds []any
	for line := range strings.Lines(following.wait().stdout) {
		kinds = append(kinds, decodeJSON[map[string]any](t, line)["kind"])
	}
	require.Equal(t, []any{"container_ended", "container_ended", "application_closed"}, kinds)
	require.Regexp(t, `Critical path:\n.* queueing\n.* master start\n.* container 2 \(task 0\) `, c.must("trace", id))
	require.Regexp(t, `container_ended +container_\w+ .*code 0`, c.must("events", "--since", "1h"))
	require.Empty(t, c.must("events", "--until", "1h"))
	require.Empty(t, c.must("events", "--actor", "nobody-known"))
	for _, query := range [][]string{{"explain", id}, {"trace", id}, {"state"}, {"queue", "-list"}, {"node", "-list"}, {"application", "-status", id}, {"version"}} {
		require.NotEmpty(t, decodeJSON[any](t, c.must(append(query, "--json")...)))
	}

	usage := c.report(id).GetUsage()
	exact := fmt.Sprintf("%d.%03d", usage.GetMbMs()/1000, usage.GetMbMs()%1000)
	rows := decodeJSON[[]map[string]any](t, c.must("usage", "--by", "app", "--json"))
	require.Len(t, rows, 1)
	require.Equal(t, []any{id, json.Number(exact)}, []any{rows[0]["key"], rows[0]["mbSeconds"]})
	require.Regexp(t, `\nTOTAL +`+exact, c.must("usage", "--by", "user", "--since", "2000-01-01"))
	require.Equal(t, "[]\n", c.must("usage", "--until", "1h", "--json"))
	records, err := csv.NewReader(strings.NewReader(c.must("usage", "--by", "tag", "--csv"))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{`'=cmd\x1b[2J`, exact}, records[1][:2])

	slot := decodeJSON[struct{ Cluster struct{ Slot string } }](t, waiting).Cluster.Slot
	for _, query := range [][]string{{"explain", id}, {"trace", id}, {"events"}, {"state", "--at", slot}, {"usage", "--by", "tag"},
		{"application", "-status", id}, {"application", "-list", "-appStates", "ALL"}} {
		require.NotContains(t, c.must(query...), "\x1b", query)
	}
	require.Equal(t, waiting, c.must("state", "--at", slot, "--json"))
	c.refused("drop --data", "state", "--data", c.data)
	c.refused("no slot 999999", "state", "--at", "999999")
	require.Zero(t, c.manager.stop().status)
	require.Equal(t, waiting, c.must("state", "--data", c.data, "--at", slot, "--json"))
}

func TestStateIsReadFromKafkaWithNoManager(t *testing.T) {
	broker := testpeer.SharedKafka(t)
	log := []string{"--kafka", broker.Addr, "--topic", "cli-state"}
	c := up(t, log...)
	state := c.must("state", "--json")
	require.Zero(t, c.manager.stop().status)
	slot := decodeJSON[struct{ Cluster struct{ Slot string } }](t, state).Cluster.Slot
	require.Equal(t, state, c.must(append([]string{"state", "--json", "--at", slot}, log...)...))
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	c := up(t)
	unknown := strings.TrimSuffix(c.detach("--", "true"), "0001") + "9999"
	nobody := fmt.Sprintf("127.0.0.1:%d", testpeer.FreePort(t))

	c.refused("a task of 9000 MB, 1 vcore is above the maximum allocation of 8192 MB", "run", "--memory", "9000", "--", "true")
	c.refused("lower --vcores", "run", "--vcores", "9", "--", "true")
	c.refused("lower --am-memory", "run", "--am-memory", "9000", "--", "true")
	c.refused("does not exist", "run", "--file", "gone", "--", "true")
	c.refused("is a folder", "run", "--file", "data", "--", "true")
	c.refused("--file ./job.sh", "run", "--", "./job.sh")
	c.refused("limit", "run", "--name", strings.Repeat("n", 100_000), "--", "true")
	require.Len(t, applicationID.FindAllString(c.must("application", "-list", "-appStates", "ALL"), -1), 1, "none of those was submitted")

	c.refused("nosuch", "run", "--queue", "nosuch", "--", "true")
	for _, query := range [][]string{{"application", "-status"}, {"application", "-kill"}, {"logs"}, {"logs", "--follow"}, {"explain"}, {"trace"}, {"events", "--app"}} {
		c.refused(unknown, append(query, unknown)...)
	}
	for program, words := range map[string]string{"no-such-program": "no-such-program", "echo hello": "sh -c", filepath.Base(c.write("here.sh", "")): "--file here.sh"} {
		r := c.clew("run", "--", program)
		require.Equal(t, 1, r.status)
		require.Contains(t, r.stderr[strings.LastIndex(r.stderr, "\nclew: "):], words)
	}
	r := c.clew("run", "--resource", "gpu=1", "--", "true")
	require.Equal(t, 1, r.status)
	require.Contains(t, r.stderr, `"gpu"`)

	c.refused("such as 2026-03-01T09:30:00Z", "usage", "--since", "last week")
	c.refused("as in --since 2h --until 1h", "events", "--since", "2026-03-02", "--until", "2026-03-01")
	c.withEnv("CLEW_TOKEN_FILE=").refused("CLEW_TOKEN_FILE", "node", "-list")

	c.refused("is in use", "up", "--data", c.path("other"), "--listen", strings.TrimPrefix(c.url, "http://"))
	c.refused("--data", "rm", "--data", c.data, "--listen", "127.0.0.1:0")
	c.refused("another node manager", "nm", "--data", filepath.Join(c.data, "nodes", "1"))
	c.refused("no manager answers", "run", "--rm", nobody, "--", "true")
	c.refused(nobody, "nm", "--rm", nobody, "--data", c.path("lone"))
	c.refused(nobody, "rm", "--kafka", nobody, "--data", c.path("other"), "--listen", "127.0.0.1:0")
	c.refused(nobody, "state", "--kafka", nobody)

	require.Equal(t, "fine\n", c.must("run", "--", "echo", "fine"))
}
