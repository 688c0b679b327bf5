package shell

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/am/internal/fake"
	"github.com/clew/clew/api"
)

type launch = api.StartContainersRequest_Start

const (
	succeeded = api.FinalStatus_FINAL_STATUS_SUCCEEDED
	failed    = api.FinalStatus_FINAL_STATUS_FAILED
)

// runJob runs a job to its end. Unless configure says otherwise, there are two slots and tasks succeed.
func runJob(t testing.TB, job Job, configure func(*fake.Cluster)) *fake.Cluster {
	c := fake.Start(t, func(c *fake.Cluster) {
		c.Slots, c.Run = 2, func(*launch) *api.Exit { return fake.Exited(0) }
		configure(c)
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	job.Command = []string{"work"}
	require.NoError(t, run(ctx, job, am.Options{Managers: []string{c.URL}, Token: fake.Token, FirstPause: time.Millisecond}))
	c.Do(func() { c.Fault = nil })
	return c
}

func tries(c *fake.Cluster) map[string]int {
	counts := map[string]int{}
	for _, start := range c.Starts {
		counts[start.GetTask()]++
	}
	return counts
}

func TestEachTaskRunsOnceAndFewCallsAreLogged(t *testing.T) {
	began := time.Now()
	c := runJob(t, Job{Count: 300, Environment: map[string]string{"A": "b"}}, func(*fake.Cluster) {})
	require.Equal(t, succeeded, c.Finish.GetFinalStatus())
	require.Equal(t, 300, c.Granted)
	for i, start := range c.Starts {
		require.Equal(t, fmt.Sprint("task ", i), start.GetTask())
		require.Equal(t, map[string]string{"A": "b", indexVariable: fmt.Sprint(i), countVariable: "300"}, start.GetSpec().GetEnvironment())
	}
	require.Len(t, c.Transitions, 600)
	require.LessOrEqual(t, len(c.Allocates), 1+int(time.Since(began)/(250*time.Millisecond)))
	require.Zero(t, c.Calls["ListContainers"])
}

func TestOnlyATasksOwnFailuresCount(t *testing.T) {
	ends := map[string][]*api.Exit{
		"task 0": {{Reason: api.ExitReason_EXIT_REASON_PREEMPTED}, fake.Exited(1), {Reason: api.ExitReason_EXIT_REASON_NODE_LOST},
			{Reason: api.ExitReason_EXIT_REASON_EXPIRED}, fake.Exited(0)},
		"task 1": {fake.Exited(2), fake.Exited(3)},
		"task 2": {fake.Exited(4), fake.Exited(5)},
		"task 3": {fake.Exited(0)},
	}
	c := runJob(t, Job{Count: 4, Retries: 1}, func(c *fake.Cluster) {
		c.Slots = 1
		c.Run = func(start *launch) *api.Exit { return ends[start.GetTask()][tries(c)[start.GetTask()]-1] }
	})
	require.Equal(t, map[string]int{"task 0": 5, "task 1": 2, "task 2": 2, "task 3": 1}, tries(c))
	require.Equal(t, failed, c.Finish.GetFinalStatus())
	require.Equal(t, "2 of 4 tasks failed; the first was task 1 (container_1_0001_01_000008, after 2 tries): exited with code 3", c.Finish.GetDiagnostics())
}

func TestAnUnseenEndRunsAgainButNotForEver(t *testing.T) {
	unseen := &api.Exit{Reason: api.ExitReason_EXIT_REASON_STATUS_LOST, Diagnostics: "its status is not known"}
	c := runJob(t, Job{Count: 2}, func(c *fake.Cluster) {
		c.Run = func(start *launch) *api.Exit {
			if start.GetTask() == "task 0" && tries(c)["task 0"] > 1 {
				return fake.Exited(0)
			}
			return unseen
		}
	})
	require.Equal(t, map[string]int{"task 0": 2, "task 1": 4}, tries(c))
	require.Regexp(t, `^1 of 2 tasks failed; it was task 1 .*: its status is not known$`, c.Finish.GetDiagnostics())
}

func TestARetryAvoidsTheHostThatCouldNotLaunch(t *testing.T) {
	c := fake.Start(t, func(c *fake.Cluster) {
		c.Slots = 1
		c.Run = func(*launch) *api.Exit { return &api.Exit{Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED} }
	})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- run(ctx, Job{Command: []string{"work"}, Count: 1, Retries: 3}, am.Options{Managers: []string{c.URL}, Token: fake.Token, FirstPause: time.Hour})
	}()
	c.Await(t, func() bool { return c.Blacklisted || c.Finish != nil })
	cancel()
	<-done
	c.Do(func() { require.Len(t, c.Starts, 1) })
}

func TestWhatNoTaskCanGetPastEndsTheJobAtOnce(t *testing.T) {
	c := runJob(t, Job{Count: maxTasks}, func(c *fake.Cluster) {
		c.Run = func(start *launch) *api.Exit {
			if start.GetTask() == "task 0" {
				return nil
			}
			return &api.Exit{Reason: api.ExitReason_EXIT_REASON_LAUNCH_FAILED, Diagnostics: "no such program"}
		}
	})
	require.Equal(t, failed, c.Finish.GetFinalStatus())
	require.Equal(t, "task 1 (container_1_0001_01_000003): could not be launched on worker:1: no such program", c.Finish.GetDiagnostics())

	c = runJob(t, Job{Count: maxTasks, Retries: 5}, func(c *fake.Cluster) {
		c.Refuse = func(*launch) *api.Error { return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "bad file name") }
	})
	require.Equal(t, "task 0 (container_1_0001_01_000002): could not be launched on worker:1: bad file name", c.Finish.GetDiagnostics())

	c = runJob(t, Job{Count: 1, Resource: &api.Resource{MemoryMb: 9000}}, func(*fake.Cluster) {})
	require.Equal(t, failed, c.Finish.GetFinalStatus())
	require.Equal(t, "9000 MB is above the maximum", c.Finish.GetDiagnostics())
}

func TestRefusingNodeIsPausedAndAtLastGivenUp(t *testing.T) {
	refuse := func(times int) func(*fake.Cluster) {
		return func(c *fake.Cluster) {
			c.Refuse = func(*launch) *api.Error {
				if times--; times < 0 {
					return nil
				}
				return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "shutting down")
			}
		}
	}
	c := runJob(t, Job{Count: 2}, refuse(5))
	require.Equal(t, succeeded, c.Finish.GetFinalStatus())

	for _, count := range []int{2, 100} {
		c = runJob(t, Job{Count: count}, refuse(1_000_000))
		require.Equal(t, failed, c.Finish.GetFinalStatus())
		require.Regexp(t, `^no node took a launch in \d+ rounds; .* could not be launched on worker:1: shutting down$`, c.Finish.GetDiagnostics())
		require.Less(t, c.Granted, 200)
	}
}

func TestRestartedMasterGoesOnWhereTheLastStopped(t *testing.T) {
	id := func(n int) string { return fake.ContainerID(1, n) }
	c := runJob(t, Job{Count: 8, Retries: 1}, func(c *fake.Cluster) {
		c.Attempt, c.Slots = 2, 4
		c.History = []*api.Container{
			{Id: id(2), Task: "task 0", Exit: fake.Exited(0)},
			{Id: id(3), Task: "task 1", Exit: fake.Exited(1)}, // One try is left.
			{Id: id(4), Task: "task 2", Exit: &api.Exit{Reason: api.ExitReason_EXIT_REASON_PREEMPTED}},
			{Id: id(5), Task: "task 3", Exit: fake.Exited(1)},
			{Id: id(6), Exit: &api.Exit{Reason: api.ExitReason_EXIT_REASON_RELEASED}},
			{Id: id(7), Task: "task 3"},
			{Id: id(8), Task: "task 4", Exit: fake.Exited(0)},
		}
		c.Inherit(7, "task 3") // On its last try, which fails once another task has started.
		c.Inherit(8, "task 4") // Ends between the registration and the listing.
		c.End(id(8), fake.Exited(0))
		c.Inherit(9, "")  // Never launched.
		c.Inherit(10, "") // Its node reports late that it ran task 5.
		c.Fault = func(method string) fake.Fault {
			if _, live := c.Live[id(10)]; live && method == "StopContainers" {
				c.Live[id(10)] = "task 5"
				c.End(id(10), fake.Exited(0))
			}
			return fake.None
		}
		c.Run = func(start *launch) *api.Exit {
			c.End(id(7), fake.Exited(7))
			if start.GetTask() == "task 1" {
				return fake.Exited(1)
			}
			return fake.Exited(0)
		}
	})
	require.Equal(t, map[string]int{"task 1": 1, "task 2": 1, "task 6": 1, "task 7": 1}, tries(c))
	require.Equal(t, "2 of 8 tasks failed; the first was task 3 ("+id(7)+", after 2 tries): exited with code 7", c.Finish.GetDiagnostics())
}

func TestLostMessagesAndContainersNeitherRepeatNorLoseATask(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, successes := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
			c := runJob(t, Job{Count: 60, Retries: maxRetries}, func(c *fake.Cluster) {
				c.Slots = 1 + random.IntN(8)
				c.Fault = func(string) fake.Fault {
					return []fake.Fault{fake.LoseRequest, fake.LoseReply, fake.None}[min(random.IntN(10), 2)]
				}
				c.Run = func(start *launch) *api.Exit {
					switch random.IntN(6) {
					case 0:
						c.Warn(start.GetContainerId(), false)
						return &api.Exit{Reason: api.ExitReason_EXIT_REASON_PREEMPTED}
					case 1:
						return fake.Exited(1)
					}
					successes[start.GetTask()]++
					return fake.Exited(0)
				}
			})
			require.Equal(t, succeeded, c.Finish.GetFinalStatus())
			require.Len(t, successes, 60)
			for task, count := range successes {
				require.Equal(t, 1, count, task)
			}
			require.Len(t, c.Starts, c.Granted, "a container was spare")
			require.Len(t, c.Transitions, 2*c.Granted)
		})
	}
}

func TestSIGTERMLeavesTheJobToTheNextAttempt(t *testing.T) {
	c, token := fake.Start(t, func(c *fake.Cluster) { c.Slots = 1 }), filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte(fake.Token), 0o600))
	t.Setenv("CLEW_RM", c.URL)
	t.Setenv("CLEW_MASTER_TOKEN_FILE", token)
	status := make(chan int)
	go func() { status <- Main(t.Context(), []string{"--count=1", "--", "sleep"}) }()
	c.Await(t, func() bool { return len(c.Starts) == 1 })
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	require.Equal(t, 143, <-status)
	c.Do(func() {
		require.Nil(t, c.Finish)
		require.Len(t, c.Live, 1)
	})
}

// BenchmarkTasks shows the cost of a task to the master and to a cluster that does no work.
func BenchmarkTasks(b *testing.B) {
	b.ReportAllocs()
	runJob(b, Job{Count: min(b.N, maxTasks)}, func(c *fake.Cluster) { c.Slots = 7 })
}
