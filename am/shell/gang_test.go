package shell

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am/internal/fake"
	"github.com/clew/clew/am/internal/member"
	"github.com/clew/clew/api"
)

func endedFor(reason api.ExitReason) *api.Exit { return &api.Exit{Reason: reason} }

// runTries runs a gang of two whose members end as told, try after try. Nil runs until it is stopped.
func runTries(t *testing.T, retries int, ends ...*api.Exit) *fake.Cluster {
	return runJob(t, Job{Count: 2, Gang: true, Retries: retries}, func(c *fake.Cluster) {
		c.Gangs = true
		c.Run = func(*launch) (exit *api.Exit) {
			exit, ends = ends[0], ends[1:]
			return exit
		}
	})
}

func TestOnlyAGangsOwnFailuresCount(t *testing.T) {
	preempted, lost := endedFor(api.ExitReason_EXIT_REASON_PREEMPTED), endedFor(api.ExitReason_EXIT_REASON_NODE_LOST)
	c := runTries(t, 1, fake.Exited(1), preempted, lost, nil, fake.Exited(0), fake.Exited(2), fake.Exited(0), fake.Exited(0))
	require.Equal(t, succeeded, c.Finish.GetFinalStatus(), c.Finish.GetDiagnostics())
	require.Equal(t, map[string]int{"task 0": 4, "task 1": 4}, tries(c))
	require.Len(t, c.Transitions, 16)

	c = runTries(t, 1, fake.Exited(1), nil, fake.Exited(2), fake.Exited(3))
	require.Equal(t, failed, c.Finish.GetFinalStatus())
	require.Equal(t, "the gang failed 2 times; the last time, task 0 (container_1_0001_01_000004): exited with code 2\n"+
		"Also task 1 (container_1_0001_01_000005): exited with code 3", c.Finish.GetDiagnostics())
}

func TestAnOlderManagerIsNotAskedForAGang(t *testing.T) {
	c := runJob(t, Job{Count: 2, Gang: true}, func(*fake.Cluster) {})
	require.Equal(t, failed, c.Finish.GetFinalStatus())
	require.Contains(t, c.Finish.GetDiagnostics(), "-raiseFeatureLevel 3")
	require.Zero(t, c.Granted)
}

func TestAPartOfAGangThatIsTakenBackIsNeverLaunched(t *testing.T) {
	c := runJob(t, Job{Count: 2, Gang: true}, func(c *fake.Cluster) {
		c.Gangs, c.Slots = true, 1
		go func() {
			c.Await(t, func() bool { return c.Granted == 1 })
			c.Do(func() {
				c.End(fake.ContainerID(1, 2), endedFor(api.ExitReason_EXIT_REASON_EXPIRED))
				c.Slots = 0
			})
			c.Await(t, func() bool { return c.Wanted[0].GetCount() == 2 })
			c.Do(func() { c.Slots = 2 })
		}()
	})
	require.Equal(t, succeeded, c.Finish.GetFinalStatus(), c.Finish.GetDiagnostics())
	require.Equal(t, []int{3, 2}, []int{c.Granted, len(c.Starts)})
}

func TestARestartedMasterJudgesTheTryThatItFinds(t *testing.T) {
	started := &running{First: fake.ContainerID(1, 2), Last: fake.ContainerID(1, 3)}
	for name, one := range map[string]struct {
		saved    gangState
		earlier  *api.Exit
		status   api.FinalStatus
		launches int
	}{
		"its programs had not started": {gangState{}, fake.Exited(1), succeeded, 2},
		"a member failed meanwhile":    {gangState{Running: started}, fake.Exited(1), succeeded, 2},
		"and that was the last retry":  {gangState{Running: started, Failures: 1}, fake.Exited(1), failed, 0},
		"a member was preempted":       {gangState{Running: started, Failures: 1}, endedFor(api.ExitReason_EXIT_REASON_PREEMPTED), succeeded, 2},
	} {
		t.Run(name, func(t *testing.T) {
			saved, err := json.Marshal(one.saved)
			require.NoError(t, err)
			c := runJob(t, Job{Count: 2, Gang: true, Retries: 1}, func(c *fake.Cluster) {
				c.Gangs, c.Attempt, c.Saved = true, 2, saved
				c.History = []*api.Container{{Id: fake.ContainerID(1, 2), Task: "task 0", Exit: one.earlier}}
				c.Inherit(3, "task 1")
			})
			require.Equal(t, one.status, c.Finish.GetFinalStatus(), c.Finish.GetDiagnostics())
			require.Len(t, c.Starts, one.launches)
			require.NotContains(t, c.Live, fake.ContainerID(1, 3))
		})
	}
}

// A later release may have to read what this one saved.
func TestSavedStateIsStable(t *testing.T) {
	const saved = `{"tries":1,"failures":2,"unseen":3,"running":{"first":"a","last":"b",` +
		`"layout":{"try":2,"nodes":[{"id":"h:1","n":2}],"ports":[61000,61001],"hubPort":7,"secret":"s"}}}`
	var state gangState
	require.NoError(t, json.Unmarshal([]byte(saved), &state))
	again, err := json.Marshal(state)
	require.NoError(t, err)
	require.JSONEq(t, saved, string(again))
}

func TestOnlyTasksMayJoinAGang(t *testing.T) {
	answer := httptest.NewRecorder()
	newDoor().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, member.JoinPath, bytes.NewBufferString(`{"port":1}`)))
	require.Equal(t, http.StatusForbidden, answer.Code)
}
