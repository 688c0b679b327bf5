package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

func (s *sandbox) buildExampleMaster() {
	s.t.Helper()
	built, err := exec.Command("go", "build", "-o", s.path("example"), "../am/example").CombinedOutput()
	require.NoError(s.t, err, "%s", built)
}

// submitPythonMaster returns a command line, which the master's arguments follow.
func (c *testCluster) submitPythonMaster() []string {
	// The interpreter itself, since a version manager's shim needs the developer's home.
	python, err := exec.Command(testpeer.Program(c.t, "python3"), "-c", "import sys; print(sys.executable, end='')").Output()
	require.NoError(c.t, err)
	script, err := filepath.Abs("../examples/python/master.py")
	require.NoError(c.t, err)
	return []string{"submit", "--file", script, "--", string(python), "-I", "-S", "master.py"}
}

func (c *testCluster) taskStates(id string) (states []string) {
	for _, event := range c.events(id) {
		if transition := event.GetTaskChanged().GetTransition(); transition != nil {
			states = append(states, transition.GetTask()+" "+strings.TrimPrefix(transition.GetState().String(), "TASK_STATE_"))
		}
	}
	return states
}

func TestTheExampleMasterIsShort(t *testing.T) {
	source, err := os.ReadFile("../am/example/main.go")
	require.NoError(t, err)
	require.Less(t, bytes.Count(source, []byte("\n")), 80)
}

func TestExampleMastersRunTheirCommands(t *testing.T) {
	for name, prepare := range map[string]func(*testCluster) []string{
		"Go": func(c *testCluster) []string {
			c.buildExampleMaster()
			return []string{"submit", "--file", "example", "--", "./example"}
		},
		"Python": (*testCluster).submitPythonMaster,
	} {
		t.Run(name, func(t *testing.T) {
			c := up(t)
			submit := prepare(c)
			done := c.clew(append(submit, "echo one", "echo two")...)
			require.Zero(t, done.status, done.stderr)
			require.ElementsMatch(t, []string{"one", "two"}, strings.Fields(done.stdout))
			id := applicationID.FindString(done.stderr)
			require.EqualValues(t, 3, c.awaitClosed(id).GetContainersGranted())
			require.ElementsMatch(t, []string{"command 1 STARTED", "command 2 STARTED", "command 1 SUCCEEDED", "command 2 SUCCEEDED"}, c.taskStates(id))

			failed := c.clew(append(submit, "echo no luck | tr a-z A-Z >&2; exit 3")...)
			require.Equal(t, 1, failed.status)
			require.Regexp(t, `(?s)clew: command 1 exited with code 3.*NO LUCK`, failed.stderr)

			waiting := c.start(append(submit, "echo $$ >> "+c.path("runs")+"; until [ -e "+c.path("gate")+" ]; do sleep 0.05; done")...)
			c.awaitPIDs(c.path("runs"), 1)
			c.manager.kill()
			c.write("gate", "")
			c.startManager()
			require.Zero(t, waiting.wait().status, "it outlives its manager")
			c.awaitPIDs(c.path("runs"), 1)
		})
	}
}

func TestTheExampleMasterGoesOnAfterItsRestart(t *testing.T) {
	c := up(t)
	c.buildExampleMaster()
	note := "echo $$ >> " + c.path("runs")
	id := strings.TrimSpace(c.must("submit", "--detach", "--type", "example", "--file", "example", "--", "./example",
		note, note+"; until [ -e "+c.path("gate")+" ]; do sleep 0.05; done"))
	eventually(t, "one command is left", func() bool {
		status, err := c.client.MasterStatus(t.Context(), id)
		require.NoError(t, err)
		return status.GetSummary() == "1 left" && status.GetProgress() == 0.5
	})
	c.awaitRunning(id, 2)
	c.awaitPIDs(c.path("runs"), 2)
	require.NoError(t, syscall.Kill(c.pidWithArgument("./example\x00"), syscall.SIGKILL))
	eventually(t, "the second master has registered", func() bool {
		attempts := c.report(id).GetApplication().GetAttempts()
		return len(attempts) == 2 && attempts[1].GetRegisteredMs() != 0
	})
	c.write("gate", "")

	app := c.awaitClosed(id)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), app.GetDiagnostics())
	require.Equal(t, "example", app.GetSubmission().GetType())
	require.EqualValues(t, 4, app.GetContainersGranted(), "two masters, and each command once")
}

func TestThePythonMasterLeavesNoEarlierTryRunning(t *testing.T) {
	c := up(t)
	run := c.start(append(c.submitPythonMaster(), "echo $$ >> "+c.path("runs")+"; exec sleep 600")...)
	first := c.awaitPIDs(c.path("runs"), 1)[0]
	id := applicationID.FindString(run.stderr.String())
	c.awaitRunning(id, 2)
	c.must("applicationattempt", "-fail", c.report(id).GetApplication().GetAttempts()[0].GetId())
	c.awaitPIDs(c.path("runs"), 2)
	require.ErrorIs(t, syscall.Kill(first, 0), syscall.ESRCH, "the first try has ended before the second starts")

	run.signal(syscall.SIGINT)
	require.Contains(t, run.wait().stderr, "`clew submit` was interrupted")
}

func TestSubmitKillsAnApplicationWhoseOutputNothingReads(t *testing.T) {
	c := up(t)
	cmd := c.command(append(c.submitPythonMaster(), "while echo y; do sleep 0.05; done")...)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	var stderr output
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Start())
	_, err = stdout.Read(make([]byte, 1))
	require.NoError(t, errors.Join(err, stdout.Close()))
	require.Error(t, cmd.Wait())
	require.Contains(t, stderr.String(), "nothing reads its output")
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, c.awaitClosed(applicationID.FindString(stderr.String())).GetState())
}

func TestAnUnmanagedMasterRunsWhereItIsSubmitted(t *testing.T) {
	c := up(t)
	c.buildExampleMaster()
	done := c.clew("submit", "--unmanaged", "--", "./example", "echo $CONTAINER_ID")
	require.Zero(t, done.status, done.stderr)
	require.Regexp(t, `^container_\S+_000001\n$`, done.stdout, "the first container is a task's")

	crashed := c.clew("submit", "--unmanaged", "--", "sh", "-c", "exit 7")
	require.Equal(t, 1, crashed.status)
	require.Contains(t, crashed.stderr, "ended without finishing it: exit status 7")
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, c.awaitClosed(applicationID.FindString(crashed.stderr)).GetState())
	left, err := filepath.Glob(c.path("clew-master-*"))
	require.NoError(t, err)
	require.Empty(t, left, "the token is removed")

	c.refused("goes with none of", "submit", "--unmanaged", "--detach", "--", "./example")
	c.refused("--file ./example", "submit", "--", "./example")
}
