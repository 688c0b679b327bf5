package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/api"
)

var masterTestSize = &api.Resource{MemoryMb: 128, Vcores: 1}

func (c *testCluster) submitMaster(launch *api.LaunchSpec) string {
	c.t.Helper()
	submission := &api.Submission{MasterResource: masterTestSize, KeepContainers: true, MaxAttempts: 2}
	_, err := c.client.Submit(c.t.Context(), submission, launch)
	require.NoError(c.t, err)
	return submission.GetApplicationId()
}

func TestUnmanagedMasterOutlivesARefusalAndAManager(t *testing.T) {
	c := up(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	submission := &api.Submission{Unmanaged: true}
	submitted, err := c.client.Submit(ctx, submission, nil)
	require.NoError(t, err)
	master, err := am.Register(ctx, am.Options{Managers: []string{c.url}, Token: submitted.GetMasterToken()})
	require.NoError(t, err)
	defer master.Close()

	master.Ask(&api.Ask{Resource: &api.Resource{MemoryMb: 1 << 30, Vcores: 1}, Count: 1}, &api.Ask{Resource: masterTestSize, Count: 1})
	var id string
	for refused := false; !refused || id == ""; {
		event, err := master.Next(ctx)
		if _, ok := errors.AsType[*am.AskError](err); ok {
			refused = true
			continue
		}
		require.NoError(t, err)
		id = event.(am.Granted).Grant.GetContainerId()
	}
	master.Launch(id, "sleeper", &api.LaunchSpec{Arguments: []string{"sleep", "600"}})
	c.awaitRunning(submission.GetApplicationId(), 1)

	c.manager.kill()
	master.Report(&api.TaskTransition{Task: "sleeper", State: api.TaskState_TASK_STATE_STARTED, ContainerId: id})
	c.startManager()
	master.Stop(id)
	event, err := master.Next(ctx)
	require.NoError(t, err)
	require.Equal(t, api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, event.(am.Ended).Exit.GetReason())

	for range 2 { // As after a lost reply.
		require.NoError(t, master.Finish(ctx, api.FinalStatus_FINAL_STATUS_SUCCEEDED, "done"))
	}
	require.Equal(t, "done", c.awaitClosed(submission.GetApplicationId()).GetDiagnostics())
	transitions := slices.DeleteFunc(c.events(submission.GetApplicationId()), func(e *api.Event) bool { return e.GetTaskChanged() == nil })
	require.Len(t, transitions, 1)
}

func TestKilledShellMasterRepeatsNoTask(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			c := up(t, "--node-vcores", "4", "--node-memory", "4096")
			// Three tasks run at once. 0 and 1 finish, and 2 fails once, before 2, 3 and 4 wait at the gate.
			const script = `cd "$DIR"; echo "$CLEW_TASK_INDEX" >> runs
				case $CLEW_TASK_INDEX in 0|1) exit 0;; 2) mkdir failed-once 2>/dev/null && exit 1;; esac
				until [ -e gate ]; do sleep 0.05; done; [ "$CLEW_TASK_INDEX" != 2 ]`
			id := c.submitMaster(shell.Job{Command: []string{"sh", "-c", script}, Count: 8, Retries: 1,
				Resource: &api.Resource{MemoryMb: 1024, Vcores: 1}, Environment: map[string]string{"DIR": c.dir}}.MasterLaunch())
			runs := func() []string {
				content, _ := os.ReadFile(c.path("runs"))
				return slices.Sorted(slices.Values(strings.Fields(string(content))))
			}
			eventually(t, "three tasks wait", func() bool { return len(runs()) == 6 })
			c.awaitRunning(id, 4)

			require.NoError(t, syscall.Kill(c.shellMasterPID(), signal))
			eventually(t, "the second master has registered", func() bool {
				attempts := c.report(id).GetApplication().GetAttempts()
				return len(attempts) == 2 && attempts[1].GetRegisteredMs() != 0
			})
			c.write("gate", "")

			app := c.awaitClosed(id)
			require.Equal(t, []string{"0", "1", "2", "2", "3", "4", "5", "6", "7"}, runs())
			require.Equal(t, api.FinalStatus_FINAL_STATUS_FAILED, app.GetFinalStatus())
			require.Regexp(t, `^1 of 8 tasks failed; it was task 2 \(container_\S+, after 2 tries\): exited with code 1$`, app.GetDiagnostics())
		})
	}
}

func TestAJobSurvivesItsNodesSupervisor(t *testing.T) {
	c := up(t, "--node-vcores", "4", "--node-memory", "4096")
	id := c.detach("-n", "2", "--", "sh", "-c", `echo $PPID >> "$0"; until [ -e "$1" ]; do sleep 0.05; done`, c.path("parents"), c.path("gate"))
	supervisor := c.awaitPIDs(c.path("parents"), 2)[0]
	c.awaitRunning(id, 3)
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
	eventually(t, "the supervisor is gone", func() bool { return syscall.Kill(supervisor, 0) != nil })
	c.write("gate", "")

	app := c.awaitClosed(id)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), app.GetDiagnostics())
	require.Len(t, app.GetAttempts(), 1)
	c.awaitPIDs(c.path("parents"), 4) // Nobody saw how the first two ended.
}

// shellMasterPID finds the sandbox's one shell master.
func (s *sandbox) shellMasterPID() int { return s.pidWithArgument("\x00shell-master\x00") }

// pidWithArgument finds the sandbox's one process that has some text among its arguments, which NULs end.
func (s *sandbox) pidWithArgument(text string) int {
	s.t.Helper()
	pids := slices.DeleteFunc(s.processes(), func(pid int) bool {
		arguments, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
		return !strings.Contains(string(arguments), text)
	})
	require.Len(s.t, pids, 1)
	return pids[0]
}

func TestShellMasterAtItsLimits(t *testing.T) {
	c := up(t)
	for words, job := range map[string]shell.Job{
		"no-such-program": {Command: []string{"no-such-program"}, Count: 1_000_000, Resource: masterTestSize},
		"label":           {Command: []string{"true"}, Count: 1, Resource: masterTestSize, Label: strings.Repeat("x", 300)},
		"999999":          {Command: []string{"true"}, Count: 1, Resource: &api.Resource{MemoryMb: 999_999, Vcores: 1}},
	} {
		app := c.awaitClosed(c.submitMaster(job.MasterLaunch()))
		require.Equal(t, api.FinalStatus_FINAL_STATUS_FAILED, app.GetFinalStatus())
		require.Contains(t, app.GetDiagnostics(), words)
		require.Len(t, app.GetAttempts(), 1)
	}

	// What Validate lets through, the manager and the node must take.
	long := strings.Repeat("x", 127<<10)
	job := shell.Job{Count: 10, Resource: masterTestSize, Environment: map[string]string{"A": long[1:]},
		Command: []string{"sh", "-c", fmt.Sprintf(`[ $((${#1} + ${#2} + ${#3} + ${#A})) = %d ]`, 4*len(long)-1), "sh", long, long, long}}
	require.NoError(t, job.Validate())
	app := c.awaitClosed(c.submitMaster(job.MasterLaunch()))
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), app.GetDiagnostics())
}
