package am_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/fake"
	"github.com/clew/clew/api"
)

var (
	small = &api.Resource{MemoryMb: 128, Vcores: 1}
	spec  = &api.LaunchSpec{Arguments: []string{"true"}}
)

const succeeded = api.FinalStatus_FINAL_STATUS_SUCCEEDED

func start(t *testing.T, configure func(*fake.Cluster)) (*fake.Cluster, *am.Master) {
	t.Parallel()
	c := fake.Start(t, configure)
	m, err := am.Register(t.Context(), am.Options{Managers: []string{c.URL}, Token: fake.Token, NodePatience: 200 * time.Millisecond})
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return c, m
}

func slots(n int) func(*fake.Cluster) { return func(c *fake.Cluster) { c.Slots = n } }

func nextOrError(t *testing.T, m *am.Master) (am.Event, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	return m.Next(ctx)
}

func next[E am.Event](t *testing.T, m *am.Master) E {
	t.Helper()
	event, err := nextOrError(t, m)
	require.NoError(t, err)
	require.IsType(t, *new(E), event)
	return event.(E)
}

func granted(t *testing.T, m *am.Master, count int) (ids []string) {
	t.Helper()
	m.Ask(&api.Ask{Resource: small, Count: int32(count)})
	for range count {
		ids = append(ids, next[am.Granted](t, m).Grant.GetContainerId())
	}
	return ids
}

// cut makes the calls of some methods fail, until it is called again.
func cut(c *fake.Cluster, fault fake.Fault, methods ...string) {
	c.Do(func() {
		c.Fault = func(method string) fake.Fault {
			if slices.Contains(methods, method) {
				return fault
			}
			return fake.None
		}
	})
}

// holdAllocate leaves a call in flight, so that all that follows gathers for the next.
func holdAllocate(t *testing.T, c *fake.Cluster, m *am.Master) {
	cut(c, fake.LoseRequest, "Allocate")
	var before int
	c.Do(func() { before = c.Calls["Allocate"] })
	m.Unblacklist("elsewhere")
	c.Await(t, func() bool { return c.Calls["Allocate"] > before })
}

func TestEnvironmentNamesTheManagerAndTheToken(t *testing.T) {
	t.Setenv("CLEW_RM", "")
	_, err := am.Register(t.Context(), am.Options{})
	require.ErrorContains(t, err, "CLEW_MASTER_TOKEN_FILE")

	c, path := fake.Start(t, slots(0)), filepath.Join(t.TempDir(), "token")
	t.Setenv("CLEW_RM", c.URL+","+c.URL)
	t.Setenv("CLEW_MASTER_TOKEN_FILE", path)
	require.NoError(t, os.WriteFile(path, []byte("clew1.other\n"), 0o600))
	_, err = am.Register(t.Context(), am.Options{})
	require.Equal(t, api.ErrorKind_ERROR_KIND_UNAUTHENTICATED, api.KindOf(err))

	require.NoError(t, os.WriteFile(path, []byte(fake.Token+"\n"), 0o600))
	m, err := am.Register(t.Context(), am.Options{})
	require.NoError(t, err)
	m.Close()
}

func TestAskThatCrossesAGrantBringsNoSpare(t *testing.T) {
	c, m := start(t, slots(2))
	m.Ask(&api.Ask{Resource: small, Count: 3})
	next[am.Granted](t, m) // The second grant is made, and not yet seen.
	m.Ask(&api.Ask{Resource: small, Count: 5})
	c.Await(t, func() bool { return len(c.Allocates) == 2 })
	c.Do(func() { require.EqualValues(t, 4, c.Wanted[0].GetCount()) })
}

func TestUnsentAskIsLoweredByAGrantThatNextReturns(t *testing.T) {
	c, m := start(t, slots(1))
	m.Ask(&api.Ask{Resource: small, Count: 1})
	c.Await(t, func() bool { return c.Granted == 1 })
	holdAllocate(t, c, m)
	m.Ask(&api.Ask{Resource: small, Count: 3}, &api.Ask{Resource: small, Count: 2, Place: fake.Host},
		&api.Ask{Resource: small, Count: 2, Place: "other"}, &api.Ask{Resource: small, Count: 7, RequestId: 1})
	next[am.Granted](t, m)
	cut(c, fake.None)
	c.Await(t, func() bool { return c.Wanted[1] != nil })
	counts := map[string]int32{}
	c.Do(func() {
		for _, ask := range c.Allocates[len(c.Allocates)-1].GetAsks() {
			counts[fmt.Sprint(ask.GetRequestId(), ask.GetPlace())] = ask.GetCount()
		}
	})
	require.Equal(t, map[string]int32{"0": 2, "0" + fake.Host: 1, "0other": 2, "1": 7}, counts)
}

func TestRefusedAskLosesNothingElse(t *testing.T) {
	c, m := start(t, slots(1))
	id := granted(t, m, 1)[0]
	holdAllocate(t, c, m)
	m.Release(id)
	m.Report(&api.TaskTransition{Task: "a", State: api.TaskState_TASK_STATE_RETRYING})
	m.Ask(&api.Ask{Resource: small, RequestId: 1, Count: 1}, &api.Ask{Resource: small, RequestId: 3},
		&api.Ask{Resource: &api.Resource{MemoryMb: 9000}, RequestId: 2, Count: 1})
	cut(c, fake.None)
	var seen []string
	for range 3 {
		event, err := nextOrError(t, m)
		if refusal, ok := errors.AsType[*am.AskError](err); ok {
			require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID_ASK, api.KindOf(err))
			require.Len(t, refusal.Asks, 1)
			require.EqualValues(t, 2, refusal.Asks[0].GetRequestId())
		}
		seen = append(seen, fmt.Sprintf("%T %v", event, err))
	}
	require.ElementsMatch(t, []string{"am.Ended <nil>", "am.Granted <nil>", "<nil> 9000 MB is above the maximum"}, seen)
	c.Await(t, func() bool { return len(c.Transitions) == 1 && c.Wanted[3] != nil })
}

func TestAsksPastTheLimitOfOneCallAllArrive(t *testing.T) {
	c, m := start(t, slots(0))
	asks := []*api.Ask{{Resource: small, Count: 1}}
	for i := range 12_000 {
		asks = append(asks, &api.Ask{Resource: small, Count: 1, Place: fmt.Sprint("host", i)})
	}
	m.Ask(asks...)
	c.Await(t, func() bool { return c.Wanted[0] != nil })
	c.Do(func() { require.Equal(t, len(asks), len(c.Allocates[0].GetAsks())+len(c.Allocates[1].GetAsks())) })
}

func TestNoticesAndProgressReachTheManagerWithNothingElseToSay(t *testing.T) {
	c, m := start(t, slots(2))
	granted(t, m, 2)
	last := func() *api.AllocateRequest { return c.Allocates[len(c.Allocates)-1] }
	c.Await(t, func() bool { return last().GetAcknowledged() == 2 })
	m.SetProgress(7)
	c.Await(t, func() bool { return last().GetProgress() == 1 })
	m.SetProgress(math.NaN())
	c.Await(t, func() bool { return last().GetProgress() == 0 })
}

func TestOutageDelaysEventsAndTouchesNoContainer(t *testing.T) {
	c, m := start(t, slots(2))
	ids := granted(t, m, 2)
	cut(c, fake.LoseReply, "Allocate", "AwaitNotices")
	for _, id := range ids {
		m.Launch(id, "task", spec)
		m.Report(&api.TaskTransition{Task: "task", State: api.TaskState_TASK_STATE_STARTED})
	}
	c.Await(t, func() bool { return len(c.Starts) == 2 && c.Calls["Allocate"] > 6 })
	c.Do(func() { c.End(ids[0], fake.Exited(0)) })
	cut(c, fake.None)
	require.True(t, next[am.Ended](t, m).Succeeded())
	c.Do(func() { require.Equal(t, map[string]string{ids[1]: "task"}, c.Live) })
	require.NoError(t, m.Finish(t.Context(), succeeded, ""))
	require.Len(t, c.Transitions, 2)
}

func TestEndedAttemptIsFinal(t *testing.T) {
	c, m := start(t, slots(0))
	c.Do(func() { c.Ended = true; c.Wake() })
	for range 2 {
		_, err := nextOrError(t, m)
		require.Equal(t, api.ErrorKind_ERROR_KIND_ATTEMPT_ENDED, api.KindOf(err))
	}
}

func TestFinishCarriesEveryTransitionAndCutsWhatIsTooLong(t *testing.T) {
	c, m := start(t, slots(0))
	holdAllocate(t, c, m)
	long := strings.Repeat("é\xff", 100_000)
	m.Report(&api.TaskTransition{Task: long, Message: long})
	for range 12_000 {
		m.Report(&api.TaskTransition{Task: "task"})
	}
	cut(c, fake.None)
	require.NoError(t, m.Finish(t.Context(), succeeded, long))
	require.Len(t, c.Transitions, 12_001)
	require.LessOrEqual(t, len(c.Transitions[0].GetTask()), 256)
	require.LessOrEqual(t, len(c.Transitions[0].GetMessage()), 1024)
	require.LessOrEqual(t, len(c.Finish.GetDiagnostics()), 64<<10)
	_, err := m.Next(t.Context())
	require.ErrorIs(t, err, am.ErrClosed)
}

func TestEachEarlierContainerIsToldOfOnce(t *testing.T) {
	id := func(n int) string { return fake.ContainerID(1, n) }
	_, m := start(t, func(c *fake.Cluster) {
		c.Attempt = 2
		c.History = []*api.Container{
			{Id: id(1), Demand: &api.DemandKey{Master: true}, Exit: fake.Exited(1)},
			{Id: id(2), Task: "ended before registering", Exit: fake.Exited(0)},
			{Id: id(3), Task: "ended before the listing", Exit: fake.Exited(0)},
			{Id: fake.ContainerID(2, 2), Task: "this attempt's", Exit: fake.Exited(0)},
		}
		c.Live[id(2)] = "ended before registering"
		c.End(id(2), fake.Exited(0))
		c.Inherit(3, "ended before the listing")
		c.End(id(3), fake.Exited(0))
	})
	var earlier []string
	for ended, err := range m.Earlier(t.Context()) {
		require.NoError(t, err)
		earlier = append(earlier, ended.Task)
	}
	require.Equal(t, []string{"ended before registering"}, earlier)
	require.Equal(t, "ended before the listing", next[am.Ended](t, m).Task)
}

func TestExampleIsUnder80Lines(t *testing.T) {
	source, err := os.ReadFile("example/main.go")
	require.NoError(t, err)
	require.Less(t, strings.Count(string(source), "\n"), 80)
}
