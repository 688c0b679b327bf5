package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testpeer"
)

var notInTopic = regexp.MustCompile(`[^A-Za-z0-9]`)

// onKafka returns the flags for a topic of this test's own.
func onKafka(t *testing.T, broker *testpeer.Broker) []string {
	return []string{"--kafka", broker.Addr, "--topic", fmt.Sprint(notInTopic.ReplaceAllString(t.Name(), "-"), "-", time.Now().UnixNano())}
}

// gatedJob is tasks that note each start, and end one by one when the test lets them.
type gatedJob struct {
	c   *testCluster
	run *process
	id  string
}

func startGatedJob(c *testCluster, tasks int) *gatedJob {
	const script = `echo $CLEW_TASK_INDEX >> "$0/starts"
until [ -e "$0/go-$CLEW_TASK_INDEX" ]; do sleep 0.02; done
echo "result $CLEW_TASK_INDEX"; touch "$0/done-$CLEW_TASK_INDEX"`
	job := &gatedJob{c: c, run: c.start("run", "-n", fmt.Sprint(tasks), "--memory", "1024", "--am-memory", "1024", "--", "sh", "-c", script, c.dir)}
	eventually(c.t, "the job is submitted", func() bool {
		page, err := c.client.ListApplications(c.t.Context(), &api.ListApplicationsRequest{})
		require.NoError(c.t, err)
		for _, report := range page.GetReports() {
			job.id = report.GetApplication().GetId()
		}
		return job.id != ""
	})
	return job
}

// finish lets a task end, and waits until it has.
func (j *gatedJob) finish(task int) {
	j.c.write(fmt.Sprint("go-", task), "")
	eventually(j.c.t, "the task has ended", func() bool {
		_, err := os.Stat(j.c.path(fmt.Sprint("done-", task)))
		return err == nil
	})
}

// requireEachRanOnce lets every task end, and checks the job, its bill and its trace.
func (j *gatedJob) requireEachRanOnce(tasks int) {
	t, c := j.c.t, j.c
	var indexes, results []string
	for task := range tasks {
		c.write(fmt.Sprint("go-", task), "")
		indexes, results = append(indexes, fmt.Sprint(task)), append(results, fmt.Sprint("result ", task))
	}
	outcome := j.run.wait()
	require.Zero(t, outcome.status, outcome.stderr)
	require.ElementsMatch(t, results, strings.Split(strings.TrimSpace(outcome.stdout), "\n"))
	starts, err := os.ReadFile(c.path("starts"))
	require.NoError(t, err)
	require.ElementsMatch(t, indexes, strings.Fields(string(starts)))

	app, containers := c.awaitClosed(j.id), c.containers(j.id)
	require.Len(t, app.GetAttempts(), 1)
	require.Len(t, containers, tasks+1)
	var heldMs int64
	for _, event := range c.events(j.id) {
		if event.GetContainerGranted() != nil {
			heldMs -= event.GetTimeMs()
		} else if ended := event.GetContainerEnded(); ended != nil {
			require.Zero(t, ended.GetExit().GetStatus(), "%v", ended)
			heldMs += event.GetTimeMs()
		}
	}
	require.Equal(t, 1024*heldMs, app.GetUsage().GetMbMs())
	require.Equal(t, heldMs, app.GetUsage().GetVcoreMs())
	usage, err := c.client.GetUsage(t.Context(), &api.GetUsageRequest{By: api.UsageGroup_USAGE_GROUP_APPLICATION})
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%d.%03d", 1024*heldMs/1000, 1024*heldMs%1000), usage.GetTotal().GetMbSeconds())

	trace, err := c.client.GetTrace(t.Context(), &api.GetTraceRequest{ApplicationId: j.id})
	require.NoError(t, err)
	spans := map[string]*api.Span{}
	for i, span := range trace.GetTrace().GetSpans() {
		require.True(t, i == 0 || spans[string(span.GetParentId())] != nil, "%v is an orphan", span)
		require.NotZero(t, span.GetEndedMs(), "%v is open", span)
		require.Empty(t, span.GetError())
		spans[string(span.GetId())] = span
	}
	for _, container := range containers {
		require.Equal(t, container.GetEndedMs(), spans[string(cluster.SpanID(container.GetId()))].GetEndedMs())
	}
}

// requireEndedBefore checks that a task is billed to its true end, though that was logged later.
func (j *gatedJob) requireEndedBefore(task int, limit time.Time) {
	containers := j.c.containers(j.id)
	at := slices.IndexFunc(containers, func(c *api.Container) bool { return c.GetTask() == fmt.Sprint("task ", task) })
	require.Less(j.c.t, containers[at].GetEndedMs(), limit.UnixMilli())
}

// outlast keeps a fault going long enough to tell a true time from the time of the recovery.
func outlast(t testing.TB, d time.Duration) time.Time {
	until := time.Now().Add(d)
	eventually(t, "the fault has lasted", func() bool { return time.Now().After(until) })
	return until
}

func TestAJobSurvivesItsManagerBeingKilled(t *testing.T) {
	t.Parallel()
	for _, log := range []string{"embedded", "kafka"} {
		for _, projections := range []string{"kept", "deleted"} {
			t.Run(log+"/projections "+projections, func(t *testing.T) {
				var flags []string
				if log == "kafka" {
					flags = onKafka(t, testpeer.SharedKafka(t))
				}
				c := newSandbox(t).rm(flags...)
				c.startNode("--memory", "4096") // Room for the master and three of six tasks.
				job := startGatedJob(c, 6)
				c.awaitRunning(job.id, 4)

				c.manager.kill()
				job.finish(0)
				recovery := outlast(t, time.Second)
				if projections == "deleted" {
					require.NoError(t, os.RemoveAll(c.path("data", "projections")))
				}
				c.startManager()
				job.requireEachRanOnce(6)
				job.requireEndedBefore(0, recovery)
			})
		}
	}
}

func TestUpAdoptsItsContainersAfterBeingKilled(t *testing.T) {
	c := up(t, "--node-memory", "4096")
	job := startGatedJob(c, 6)
	c.awaitRunning(job.id, 4)
	c.manager.kill()
	job.finish(0)
	recovery := outlast(t, time.Second)
	c.startManager()
	job.requireEachRanOnce(6)
	job.requireEndedBefore(0, recovery)
}

func TestAStandbyTakesOverAJob(t *testing.T) {
	t.Parallel()
	flags := onKafka(t, testpeer.SharedKafka(t))
	c := newSandbox(t).rm(flags...)
	standby := c.start(append([]string{"rm", "--data", c.path("standby"), "--listen", "127.0.0.1:0",
		"--key-file", c.path("data", "cluster.key"), "--store", c.path("data", "store")}, flags...)...)
	both := []string{c.url, standby.awaitURL()}
	var err error
	c.client, err = client.New(client.Options{Managers: both, Token: c.adminToken(), Patience: patience})
	require.NoError(t, err)
	defer c.client.Close()
	c.url = strings.Join(both, ",")
	c.sandbox = c.withEnv("CLEW_RM=" + c.url)

	c.startNode("--memory", "4096")
	job := startGatedJob(c, 6)
	c.awaitRunning(job.id, 4)
	c.manager.kill()
	job.requireEachRanOnce(6)
	require.Regexp(t, "^container_e01_", c.containers(job.id)[6].GetId())
}

func TestAJobSurvivesABrokerOutage(t *testing.T) {
	testpeer.Long(t)
	broker := testpeer.Kafka(t)
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.nm.liveness-monitor.expiry-interval-ms", "10000"))
	topic := onKafka(t, broker)
	c := s.rm(append(topic, "--conf", s.path("conf"))...)
	c.startNode("--memory", "3072") // The third task waits for the first.
	job := startGatedJob(c, 3)
	c.awaitRunning(job.id, 3)
	second := &api.Submission{Unmanaged: true}
	issued, err := c.client.NewApplication(t.Context(), &api.NewApplicationRequest{})
	require.NoError(t, err)
	second.ApplicationId = issued.GetApplicationId()

	broker.Stop()
	refused := c.clew("run", "--", "true")
	require.NotZero(t, refused.status)
	require.Contains(t, refused.stderr, "event log")
	impatient, err := client.New(client.Options{Managers: []string{c.url}, Token: c.adminToken(), Patience: time.Millisecond})
	require.NoError(t, err)
	defer impatient.Close()
	_, err = impatient.Submit(t.Context(), second, nil)
	require.True(t, api.Retryable(err), "%v", err)
	require.ErrorContains(t, err, "event log")
	require.EqualValues(t, 3, c.report(job.id).GetContainers(), "reads still answer")
	require.Equal(t, 503, c.get("/readyz", "").status)
	job.finish(0)
	recovery := outlast(t, 12*time.Second)
	require.Len(t, strings.Fields(storedFile(t, c.path("starts"))), 2)

	broker.Start(t)
	_, err = c.client.Submit(t.Context(), second, nil)
	require.NoError(t, err)
	c.must("application", "-kill", second.GetApplicationId())
	job.requireEachRanOnce(3)
	job.requireEndedBefore(0, recovery.Add(-10*time.Second))
	require.Greater(t, c.containers(job.id)[3].GetGrantedMs(), recovery.UnixMilli())
	require.Empty(t, c.eventsOfKind("node_left"))
	require.Len(t, c.eventsOfKind("application_submitted"), 2)
	require.Len(t, c.eventsOfKind("container_ended"), 4)

	live, err := c.client.GetState(t.Context(), &api.GetStateRequest{})
	require.NoError(t, err)
	replayed := c.stateAt(live.GetState().GetCluster().GetSlot(), topic...)
	require.True(t, proto.Equal(live.GetState(), replayed), "live: %v\nreplayed: %v", live.GetState(), replayed)
	c.verified(topic...)
}
