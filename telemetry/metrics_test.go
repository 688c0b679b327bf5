package telemetry

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testotlp"
)

func leaf(path string) *api.QueueStatus {
	return &api.QueueStatus{
		Path: path, Leaf: true, Used: testlog.Size(1024, 1), Guaranteed: testlog.Size(2048, 2), Pending: testlog.Size(512, 1), WaitingApplications: 1,
		Maximum: &api.Resource{MemoryMb: 4096, Vcores: 4, Named: map[string]int64{"yarn.io/gpu": 2}},
	}
}

// busyHour is a history, an hour old, with something for every metric. It returns a container that waited 2.5 s.
func busyHour(t *testing.T, url string) (*rig, *cluster.Container) {
	r, s := newScript(t, time.Now().Add(-time.Hour).UnixMilli())
	r.queues = []*api.QueueStatus{leaf("root.etl"), leaf("root.adhoc")}
	r.start(url)
	s.AddNode("n2:1", testlog.Size(4096, 4))
	s.Emit(&api.NodeLeft{NodeId: "n2:1", State: api.NodeState_NODE_STATE_LOST})
	app, master := s.launch("ann")
	waiter := s.submit("bob")
	s.Ask(app, testlog.Size(2048, 2), 2)
	victim := s.runWorker(app, "a")
	s.wait(app, nodesFull)
	s.at(2500).wait(app, noWait)
	slow := s.Grant(app, s.node)
	s.Localize(slow, "b")
	s.at(2750).Run(slow)
	s.at(4000).preempt(victim, waiter)
	s.End(slow, s.startMs+3750, &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: 1, PeakMemoryBytes: 100 << 20, CpuMs: 700})
	s.at(5000).finish(app, master, api.FinalStatus_FINAL_STATUS_FAILED)
	s.Submit(s.Issue("cy"), &api.Submission{Queue: "root.adhoc", MasterResource: testlog.Size(512, 1)})
	s.launch("dee")
	r.commit(s.Log)
	r.ObserveCommit(2*time.Millisecond, 5)
	return r, slow
}

func TestMetricsDescribeTheCluster(t *testing.T) {
	r, slow := busyHour(t, "")
	scraped := r.scrape()
	for series, want := range (samples{
		`clew_usage_memory_mb_seconds_total{queue="root.etl",user="ann"}`:           1024*5 + 2048*4 + 2048*1.25,
		`clew_usage_vcore_seconds_total{queue="root.etl",user="ann"}`:               5 + 2*4 + 2*1.25,
		`clew_usage_used_memory_mb_seconds_total{queue="root.etl",user="ann"}`:      100,
		`clew_usage_used_vcore_seconds_total{queue="root.etl",user="ann"}`:          .7,
		`clew_usage_preempted_memory_mb_seconds_total{queue="root.etl",user="ann"}`: 2048 * 4,
		`clew_usage_preempted_vcore_seconds_total{queue="root.etl",user="ann"}`:     2 * 4,
		`clew_queue_used{leaf="true",queue="root.etl",resource="memory_mb"}`:        1024,
		`clew_queue_guaranteed{leaf="true",queue="root.etl",resource="vcores"}`:     2,
		`clew_queue_maximum{leaf="true",queue="root.etl",resource="yarn.io/gpu"}`:   2,
		`clew_queue_pending{leaf="true",queue="root.etl",resource="memory_mb"}`:     512,
		`clew_queue_waiting_applications{leaf="true",queue="root.etl"}`:             1,
		`clew_applications{queue="root.etl",state="accepted"}`:                      1,
		`clew_applications{queue="root.etl",state="running"}`:                       1,
		`clew_applications{queue="root.adhoc",state="running"}`:                     0,
		`clew_applications_waiting{reason="nodes_full"}`:                            2,
		`clew_applications_waiting{reason="locality"}`:                              0,
		`clew_applications_finished_total{outcome="failed",queue="root.etl"}`:       1,
		`clew_applications_finished_total{outcome="killed",queue="root.adhoc"}`:     0,
		`clew_application_duration_seconds_sum{queue="root.etl"}`:                   5,
		`clew_wait_seconds_total{queue="root.etl",reason="nodes_full"}`:             2.5,
		`clew_containers{state="running"}`:                                          1,
		`clew_containers_ended_total{outcome="succeeded",queue="root.etl"}`:         1,
		`clew_containers_ended_total{outcome="failed",queue="root.etl"}`:            1,
		`clew_preemptions_total{queue="root.etl"}`:                                  1,
		`clew_container_allocation_duration_seconds_sum{queue="root.etl"}`:          2.5,
		`clew_container_allocation_duration_seconds_count{queue="root.etl"}`:        4,
		`clew_container_launch_duration_seconds_sum{queue="root.etl"}`:              .25,
		`clew_nodes{state="running"}`:                                               1,
		`clew_nodes{state="lost"}`:                                                  1,
		`clew_nodes{state="shutdown"}`:                                              0,
		`clew_node_capacity{node="n1:1",resource="vcores"}`:                         1024,
		`clew_node_allocated{node="n1:1",resource="memory_mb"}`:                     1024,
		`clew_leader`:                          1,
		`clew_log_stalled`:                     0,
		`clew_log_slot`:                        2,
		`clew_log_events_total`:                5,
		`clew_log_commit_duration_seconds_sum`: .002,
		`clew_log_foreign_records_total`:       7,
		`clew_projections_lag_slots`:           0,
	}) {
		require.Contains(t, scraped, series)
		require.InDelta(t, want, scraped[series], 1e-9, series)
	}
	require.GreaterOrEqual(t, scraped[`clew_queue_longest_wait_seconds{queue="root.etl"}`], 3600.0)
	require.InDelta(t, 5, scraped[`clew_queue_longest_wait_seconds{queue="root.etl"}`]-scraped[`clew_queue_longest_wait_seconds{queue="root.adhoc"}`], 1e-6)
	require.GreaterOrEqual(t, scraped[`clew_usage_vcore_seconds_total{queue="root.etl",user="dee"}`], 3595.0, "a running container counts up to now")
	require.Len(t, scraped.of("clew_node_capacity"), 2, "a lost node offers nothing")

	open := r.scrapeText("application/openmetrics-text")
	for _, bucket := range []string{`allocation_duration_seconds_bucket{queue="root.etl",le="5.0"}`, `launch_duration_seconds_bucket{queue="root.etl",le="0.25"}`} {
		line := regexp.MustCompile(regexp.QuoteMeta(bucket) + ".*").FindString(open)
		require.Contains(t, line, fmt.Sprintf(`trace_id="%x"`, slow.App.Record.GetTraceId()))
		require.Contains(t, line, fmt.Sprintf(`span_id="%x"`, cluster.SpanID(slow.ID.String())))
	}
}

func TestDocumentedMetricsAreTheServedOnes(t *testing.T) {
	r, _ := busyHour(t, testotlp.Start(t, testotlp.HTTP).URL)
	r.awaitExport()
	page, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return found
	}
	require.ElementsMatch(t, names("(?m)^\\| `(clew_\\w+)`", string(page)), names(`# TYPE (clew_\w+)`, r.scrapeText("text/plain")))
}

func TestOnlyACaughtUpLeaderDescribesTheCluster(t *testing.T) {
	r, _ := busyHour(t, "")
	const usage = "clew_usage_memory_mb_seconds_total"
	require.NotEmpty(t, r.scrape().of(usage))

	r.ahead.Store(3)
	r.stalled.Store(true)
	scraped := r.scrape()
	require.Empty(t, scraped.of(usage))
	require.Empty(t, scraped.of("clew_nodes"))
	require.EqualValues(t, 3, scraped["clew_projections_lag_slots"])
	require.EqualValues(t, 1, scraped["clew_log_stalled"])

	r.ahead.Store(0)
	r.standby.Store(true)
	scraped = r.scrape()
	require.Empty(t, scraped.of(usage))
	require.Empty(t, scraped.of("clew_queue_used"))
	require.Equal(t, samples{"clew_leader": 0}, scraped.of("clew_leader"))
}

func TestHistoryIsNotCountedAgain(t *testing.T) {
	const finished = "clew_applications_finished_total"
	r, s := newScript(t, epochMs)
	run := func() {
		app, master := s.launch("ann")
		s.finish(app, master, succeeded)
		r.commit(s.Log)
	}
	run()
	r.rebuildProjections()
	r.start("").catchUp()
	r.standby.Store(true)
	run()
	r.standby.Store(false)
	require.Zero(t, r.scrape().of(finished).sum())
	run()
	require.EqualValues(t, 1, r.scrape().of(finished).sum())
}

func TestUsageNeverFallsAndALateExitIsTakenOffLaterGrowth(t *testing.T) {
	const series = `clew_usage_vcore_seconds_total{queue="root.etl",user="ann"}`
	r, s := newScript(t, time.Now().Add(-time.Hour).UnixMilli())
	app, master := s.launch("ann")
	r.commit(s.Log)
	shown := r.start("").scrape()[series]
	require.GreaterOrEqual(t, shown, 3600.0)

	s.at(10_000).finish(app, master, succeeded)
	r.commit(s.Log)
	require.Equal(t, shown, r.scrape()[series])
	require.NoError(t, r.Close(t.Context()))
	r.rebuildProjections()
	r.start("").catchUp()
	require.Equal(t, shown, r.scrape()[series], "after a restart")

	app, master = s.launch("ann")
	s.Ask(app, testlog.Size(1024, 999), 1)
	worker := s.runWorker(app, "")
	s.at(20_000).exit(worker, 0)
	s.finish(app, master, succeeded)
	r.commit(s.Log)
	require.EqualValues(t, 10+10*1000, r.scrape()[series])
}

func TestLabelsAreBoundedAndSumsStayRight(t *testing.T) {
	const usage, users, nodes, queues = "clew_usage_memory_mb_seconds_total", maxUsagePairs + 50, maxNodes + 20, maxQueues + 10
	r, s := newScript(t, epochMs)
	r.queues = append(r.queues, leaf("root.etl"))
	for i := range queues - 1 {
		r.queues = append(r.queues, leaf(fmt.Sprint("root.q", i)))
	}
	for i := range nodes - 1 {
		s.AddNode(cluster.NodeID(fmt.Sprint("m:", i)), testlog.Size(1024, 2))
	}
	r.start("")
	for i := range int64(users) {
		// Later users sort first, so the choice is seen to go by time.
		app, master := s.at(i * 1000).launch(strconv.FormatInt(9999-i, 10))
		if s.at(i*1000+500).finish(app, master, succeeded); i%400 == 0 {
			r.commit(s.Log)
			r.scrape()
		}
	}
	r.commit(s.Log)
	scraped := r.scrape()
	require.Len(t, scraped.of(usage), maxUsagePairs+1)
	require.EqualValues(t, users*512, scraped.of(usage).sum())
	require.EqualValues(t, 50*512, scraped[usage+`{queue="other",user="other"}`])
	require.Len(t, scraped.of("clew_node_capacity"), 2*(maxNodes+1))
	require.EqualValues(t, (nodes-1)*1026+1<<20+1024, scraped.of("clew_node_capacity").sum())
	require.Len(t, scraped.of("clew_queue_used"), 2*(maxQueues+1))
	require.EqualValues(t, queues*1025, scraped.of("clew_queue_used").sum())

	next := newRig(t, r.store)
	next.start("").catchUp()
	require.Equal(t, scraped.of(usage), next.scrape().of(usage), "a new leader folds the same users")
}

func TestMetricsGoOutByOTLP(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, collector *testotlp.Collector) {
		t.Setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
		r, _ := busyHour(t, collector.URL)
		require.NoError(t, r.Close(t.Context()))
		pushed, _ := collector.Metrics()
		byName := map[string]*metricspb.Metric{}
		for _, m := range pushed.GetScopeMetrics()[0].GetMetrics() {
			byName[m.GetName()] = m
		}
		require.Subset(t, slices.Collect(maps.Keys(byName)), []string{"clew.queue.used", "clew.nodes", "clew.log.commit.duration"})
		usage := byName["clew.usage.memory_mb_seconds"].GetSum()
		require.Equal(t, metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE, usage.GetAggregationTemporality())
		require.True(t, slices.ContainsFunc(usage.GetDataPoints(), func(p *metricspb.NumberDataPoint) bool { return p.GetAsDouble() == 15872 }))
		require.Contains(t, pushed.GetResource().String(), "service.instance.id")
		require.Contains(t, r.logs.String(), "TEMPORALITY_PREFERENCE")
	})
}

func TestTraceStoreWithoutMetricsIsMentionedOnce(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, collector *testotlp.Collector) {
		t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "5")
		collector.TakeOnlyTraces()
		r := generated(t, 2).start(collector.URL)
		eventually(t, "several pushes were refused", func() bool { _, pushes := collector.Metrics(); return pushes > 5 })
		require.Zero(t, r.scrape().of("clew_export_failures_total").sum())
		require.NoError(t, r.Close(t.Context()))
		require.Equal(t, 1, strings.Count(r.logs.String(), "\n"), r.logs.String())
		require.Contains(t, r.logs.String(), "the collector takes no metrics")
	})
}

func BenchmarkObserveCommit(b *testing.B) {
	r := generated(b, 1).start("")
	b.ReportAllocs()
	for b.Loop() {
		r.ObserveCommit(time.Millisecond, 10)
	}
}
