package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testpeer"
)

const (
	loadJobs, loadTasks = 3, 6 // So many jobs run at once, of so many tasks each.
	// clockSlack is how far a logged time may be from a task's own: a manager takes no notice of a pause of up to 2 s.
	// Half of the faults last longer.
	clockSlack = 3 * time.Second
	// usualSlackMs holds for the median task, which meets no such pause.
	usualSlackMs = 250
	// ledgerTask notes its own start and end, and takes from a tenth of a second to over five.
	ledgerTask = `echo "$CONTAINER_ID start ${EPOCHREALTIME%???}" >> "$0"
sleep "$((($1 + CLEW_TASK_INDEX) % 6)).$(($1 % 9 + 1))"
echo "$CONTAINER_ID end ${EPOCHREALTIME%???}" >> "$0"`
)

// load keeps some jobs running, and sends a stream of small submissions beside them.
type load struct {
	*faultCluster
	t          *testing.T
	submitters errgroup.Group
	stop       chan struct{}
	// acknowledged has the ids that each submitter was told had been accepted. The last one's have no master.
	acknowledged [loadJobs + 1][]string
}

func (f *faultCluster) startLoad(t *testing.T, seed uint64) *load {
	l := &load{faultCluster: f, t: t, stop: make(chan struct{})}
	l.write("ledger", "")
	for i := range l.acknowledged {
		random := rand.New(rand.NewPCG(seed, uint64(1+i)))
		l.submitters.Go(func() error {
			for ctx := l.t.Context(); l.pause(ctx); {
				submission, launch := &api.Submission{Unmanaged: true, LifetimeMs: 1000}, (*api.LaunchSpec)(nil)
				if i < loadJobs {
					submission = &api.Submission{MasterResource: &api.Resource{MemoryMb: 256, Vcores: 1}, KeepContainers: true, MaxAttempts: 100}
					launch = shell.Job{Command: []string{"bash", "-c", ledgerTask, l.path("ledger"), fmt.Sprint(random.IntN(54))},
						Count: loadTasks, Resource: masterTestSize}.MasterLaunch()
				}
				if _, err := l.client.Submit(ctx, submission, launch); err != nil {
					return err
				}
				l.acknowledged[i] = append(l.acknowledged[i], submission.GetApplicationId())
				for finished := launch == nil; !finished && l.pause(ctx); {
					response, err := l.client.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: submission.GetApplicationId()})
					if err != nil {
						return err
					}
					finished = cluster.Finished(response.GetReport().GetApplication())
				}
			}
			return nil
		})
	}
	t.Cleanup(func() {
		if err := l.submitters.Wait(); err != nil {
			t.Log("a submitter gave up:", err)
		}
	})
	return l
}

// pause paces a submitter, and reports whether it should go on.
func (l *load) pause(ctx context.Context) bool {
	select {
	case <-time.After(250 * time.Millisecond):
		return true
	case <-l.stop:
	case <-ctx.Done():
	}
	return false
}

// awaitProgress waits until another task has started, so that each round finds the cluster at work.
func (l *load) awaitProgress() {
	starts := func() int { return strings.Count(storedFile(l.t, l.path("ledger")), " start ") }
	before := starts()
	eventually(l.t, "another task has started", func() bool { return starts() > before })
}

// finish stops submitting, and waits until all work has ended.
func (l *load) finish() {
	close(l.stop)
	require.NoError(l.t, l.submitters.Wait())
	for _, id := range slices.Concat(l.acknowledged[:]...) {
		l.awaitClosed(id)
	}
	eventually(l.t, "no container has a process left", func() bool {
		masters, tasks := l.containerPIDs()
		return len(masters)+len(tasks) == 0
	})
}

// readLedger returns, by container, when its task says that it started and ended.
func (l *load) readLedger() (started, ended map[string]int64) {
	started, ended = map[string]int64{}, map[string]int64{}
	for line := range strings.Lines(storedFile(l.t, l.path("ledger"))) {
		fields := strings.Fields(line)
		times := map[string]map[string]int64{"start": started, "end": ended}[fields[1]]
		require.NotContains(l.t, times, fields[0], "a container ran twice")
		ms, err := strconv.ParseInt(strings.Replace(fields[2], ".", "", 1), 10, 64)
		require.NoError(l.t, err)
		times[fields[0]] = ms
	}
	return started, ended
}

// check holds the log against what the submitters were told, and against what the tasks wrote.
func (l *load) check() {
	t := l.t
	var submitted []string
	counts := map[cluster.EventKind]int{}
	leftMs := map[string][]int64{} // By node.
	// A dead master's grant is stopped if its node has yet to report the launch, though the task may have begun.
	reported, orphaned := map[string]bool{}, map[string]bool{}
	for _, event := range l.events("") {
		counts[cluster.KindOf(event)]++
		if body := event.GetApplicationSubmitted(); body != nil {
			submitted = append(submitted, body.GetSubmission().GetApplicationId())
		} else if body := event.GetNodeLeft(); body != nil {
			leftMs[body.GetNodeId()] = append(leftMs[body.GetNodeId()], event.GetTimeMs())
		} else if body := event.GetContainerLocalizing(); body != nil {
			reported[body.GetContainerId()] = true
		} else if body := event.GetContainerStopRequested(); body.GetStop().GetReason() == api.ExitReason_EXIT_REASON_ATTEMPT_ENDED {
			orphaned[body.GetContainerId()] = !reported[body.GetContainerId()]
		}
	}
	require.ElementsMatch(t, slices.Concat(l.acknowledged[:]...), submitted)

	started, ended := l.readLedger()
	var billedMbMs int64
	var gapsMs []int64
	jobs, ran := slices.Concat(l.acknowledged[:loadJobs]...), len(started)
	for _, id := range jobs {
		var heldMbMs int64
		var succeeded []string
		for _, c := range l.containers(id) {
			heldMbMs += (c.GetEndedMs() - c.GetGrantedMs()) * c.GetResource().GetMemoryMb()
			startedMs, began := started[c.GetId()]
			delete(started, c.GetId())
			switch {
			case c.GetDemand().GetMaster():
			case c.GetExit().GetStatus() == 0:
				succeeded = append(succeeded, c.GetTask())
				gapsMs = append(gapsMs, c.GetEndedMs()-ended[c.GetId()])
				assert.LessOrEqual(t, c.GetGrantedMs(), startedMs, "it ran unbilled: %v", c)
				assert.InDelta(t, startedMs, c.GetRunningMs(), float64(clockSlack.Milliseconds()), "the start of %v", c)
				assert.InDelta(t, ended[c.GetId()], c.GetEndedMs(), float64(clockSlack.Milliseconds()), "the end of %v", c)
			case began && !orphaned[c.GetId()]:
				assert.Contains(t, leftMs[c.GetNodeId()], c.GetEndedMs(), "a task was cut short, and its node was not lost: %v", c)
			}
		}
		app := l.report(id).GetApplication()
		assert.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), "%s: %s", id, app.GetDiagnostics())
		slices.Sort(succeeded)
		assert.Equal(t, []string{"task 0", "task 1", "task 2", "task 3", "task 4", "task 5"}, succeeded, id)
		assert.Equal(t, heldMbMs, app.GetUsage().GetMbMs(), id)
		billedMbMs += heldMbMs
	}
	require.Empty(t, started, "containers ran that the log does not have")

	usage, err := l.client.GetUsage(t.Context(), &api.GetUsageRequest{By: api.UsageGroup_USAGE_GROUP_USER})
	require.NoError(t, err)
	billed := fmt.Sprintf("%d.%03d", billedMbMs/1000, billedMbMs%1000)
	require.Equal(t, billed, usage.GetTotal().GetMbSeconds())
	verdict := l.verified("--kafka", strings.Join(testpeer.Addresses(l.brokers), ","), "--topic", faultTopic)
	require.Equal(t, billed, verdict.MbSeconds)

	slices.Sort(gapsMs)
	assert.InDelta(t, 0, gapsMs[len(gapsMs)/2], usualSlackMs)
	t.Logf("%d submissions; %d jobs in %d attempts; %d tasks in %d runs; %d elections; %d nodes lost", len(submitted), len(jobs),
		counts["attempt_started"]-len(l.acknowledged[loadJobs]), len(gapsMs), ran, counts["leader_elected"], counts["node_left"])
	t.Logf("a bill ends after its task's own clock by %d ms at least, %d at the median and %d at most", gapsMs[0], gapsMs[len(gapsMs)/2], gapsMs[len(gapsMs)-1])
}
