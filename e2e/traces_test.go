package e2e

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testotlp"
	"github.com/clew/clew/internal/testpeer"
)

const (
	submitterTrace = "0af7651916cd43dd8448eb211c80319c"
	submitterSpan  = "b7ad6b7169203331"
)

// requireWholeTrace waits until the collector has every span of a closed application, as `clew trace` draws it.
func (c *testCluster) requireWholeTrace(collector *testotlp.Collector, id string) *api.Trace {
	c.t.Helper()
	app := c.awaitClosed(id)
	response, err := c.client.GetTrace(c.t.Context(), &api.GetTraceRequest{ApplicationId: id})
	require.NoError(c.t, err)
	trace := response.GetTrace()
	eventually(c.t, "every span of "+id+" has arrived", func() bool {
		got := collector.Spans()
		return !slices.ContainsFunc(trace.GetSpans(), func(span *api.Span) bool { return got[testotlp.Key(trace.GetTraceId(), span.GetId())] == nil })
	})
	got := collector.Spans()
	for _, span := range trace.GetSpans() {
		exported := got[testotlp.Key(trace.GetTraceId(), span.GetId())]
		require.Equal(c.t,
			fmt.Sprintf("%s %x %d %d %s", span.GetName(), span.GetParentId(), span.GetStartedMs(), span.GetEndedMs(), span.GetError()),
			fmt.Sprintf("%s %x %d %d %s", exported.GetName(), exported.GetParentSpanId(), exported.GetStartTimeUnixNano()/1e6,
				exported.GetEndTimeUnixNano()/1e6, exported.GetStatus().GetMessage()))
	}
	// The log, and not the drawing, says which containers there were.
	for _, event := range c.events(id) {
		if grant := event.GetContainerGranted(); grant != nil {
			require.Contains(c.t, got, testotlp.Key(app.GetTraceId(), cluster.SpanID(grant.GetContainerId())))
		}
	}
	return trace
}

func requireNoOrphan(t *testing.T, spans map[string]*tracepb.Span) {
	t.Helper()
	for _, span := range spans {
		if parent := span.GetParentSpanId(); len(parent) > 0 && hex.EncodeToString(parent) != submitterSpan {
			require.Contains(t, spans, testotlp.Key(span.GetTraceId(), parent), "%v has no parent", span)
		}
	}
}

func countSpans(spans map[string]*tracepb.Span, name string) (count int) {
	for _, span := range spans {
		if span.GetName() == name {
			count++
		}
	}
	return count
}

// tracedTask is this test binary as a task that knows nothing of clew: it makes a span with the
// OpenTelemetry SDK, below the TRACEPARENT that it is given.
func tracedTask(t *testing.T, url string) []string {
	self, err := os.Executable()
	require.NoError(t, err)
	return []string{"--env", tracedTaskURL + "=" + url, "--", self}
}

const tracedTaskURL = "CLEW_TEST_TASK_OTLP"

func init() {
	url := os.Getenv(tracedTaskURL)
	if url == "" {
		return
	}
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": os.Getenv("TRACEPARENT")})
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url+"/v1/traces"))
	if err != nil {
		panic(err)
	}
	_, span := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)).Tracer("task").Start(ctx, "own work in "+os.Getenv("CONTAINER_ID"))
	span.End()
	os.Exit(0)
}

func TestTracesSurviveAManagerCrashAndACollectorOutage(t *testing.T) {
	for _, protocol := range []testotlp.Protocol{testotlp.HTTP, testotlp.GRPC} {
		t.Run(string(protocol), func(t *testing.T) {
			collector := testotlp.Start(t, protocol)
			c := newSandbox(t).withEnv("OTEL_EXPORTER_OTLP_PROTOCOL="+string(protocol)).rm("--otlp", collector.URL)
			c.startNode()

			// Each task waits for a file of its own. The last one fails the first time.
			const task = `until [ -e "$0/go$CLEW_TASK_INDEX" ]; do sleep 0.05; done; touch "$0/done$CLEW_TASK_INDEX"; [ $CLEW_TASK_INDEX != 3 ] || ! mkdir "$0/tried"`
			id := c.withEnv("TRACEPARENT=00-"+submitterTrace+"-"+submitterSpan+"-01").
				detach("-n", "4", "--retries", "1", "--env", "KEY=hunter2", "--", "sh", "-c", task, c.dir)
			c.awaitRunning(id, 5)
			c.write("go0", "")
			eventually(t, "the first container's span has arrived", func() bool { return countSpans(collector.Spans(), "container") == 1 })

			// The second ends while the collector is down, and the third while the manager is dead too.
			collector.SetDown(true)
			c.write("go1", "")
			c.awaitRunning(id, 3)
			eventually(t, "the lag shows", func() bool {
				metrics := c.get("/metrics", c.adminToken()).stdout
				return regexp.MustCompile(`(?m)^clew_trace_export_lag_slots [1-9]`).MatchString(metrics) &&
					regexp.MustCompile(`(?m)^clew_export_failures_total\{signal="traces"\} [1-9]`).MatchString(metrics)
			})
			c.manager.kill()
			c.write("go2", "")
			eventually(t, "the third task is done", func() bool { _, err := os.Stat(c.path("done2")); return err == nil })
			require.NoError(t, os.RemoveAll(filepath.Join(c.data, "projections")))
			c.startManager()
			c.write("go3", "")
			require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(id).GetFinalStatus())

			require.Equal(t, 1, countSpans(collector.Spans(), "container"))
			collector.SetDown(false)
			trace := c.requireWholeTrace(collector, id)
			got := collector.Spans()
			requireNoOrphan(t, got)
			require.Equal(t, submitterTrace, hex.EncodeToString(trace.GetTraceId()))
			require.Equal(t, submitterSpan, hex.EncodeToString(trace.GetSpans()[0].GetParentId()))
			require.Equal(t, 5, countSpans(got, "container"))
			require.Equal(t, 6, countSpans(got, "run"))
			var failed []string
			for _, span := range got {
				require.NotContains(t, span.String(), "hunter2")
				if span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR {
					failed = append(failed, span.GetName())
				}
			}
			require.ElementsMatch(t, []string{"container", "run"}, failed)

			repeats := collector.Repeats()
			require.Equal(t, fmt.Sprintf("Exported %d spans of 1 application.\n", len(trace.GetSpans())), c.must("trace", "--export", "--since", "1h"))
			require.GreaterOrEqual(t, collector.Repeats(), repeats+len(trace.GetSpans()))
			require.Len(t, collector.Spans(), len(got))
		})
	}
}

func TestATasksOwnSpanJoinsBelowItsContainer(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	c := up(t, "--otlp", collector.URL)
	id := c.detach(append([]string{"-n", "2"}, tracedTask(t, collector.URL)...)...)
	c.requireWholeTrace(collector, id)
	got, joined := collector.Spans(), 0
	requireNoOrphan(t, got)
	for _, span := range got {
		if container, own := strings.CutPrefix(span.GetName(), "own work in "); own {
			parent := got[testotlp.Key(span.GetTraceId(), span.GetParentSpanId())]
			require.Equal(t, "container", parent.GetName())
			require.Contains(t, parent.String(), container)
			joined++
		}
	}
	require.Equal(t, 2, joined)
}

func TestLocalRunExportsBeforeItExits(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	newSandbox(t).must("run", "--local", "--otlp", collector.URL, "-n", "2", "--", "true")
	got := collector.Spans()
	requireNoOrphan(t, got)
	require.Equal(t, 1, countSpans(got, "application"))
	require.Equal(t, 2, countSpans(got, "container"))
}

func TestNewLeaderExportsWhatTheOldOneCouldNot(t *testing.T) {
	t.Parallel()
	kafka := []string{"--kafka", testpeer.Kafka(t).Addr}
	collector := testotlp.Start(t, testotlp.HTTP)
	first := newSandbox(t).rm(append(kafka, "--otlp", collector.URL)...)
	node := first.startNode()
	early := first.detach("--", "true")
	first.requireWholeTrace(collector, early)
	eventually(t, "the log says how far export has come", func() bool {
		return slices.ContainsFunc(first.events(""), func(event *api.Event) bool { return event.GetTracesExported() != nil })
	})
	collector.SetDown(true)
	late := first.detach("--", "true")
	first.awaitClosed(late)
	first.manager.kill()
	node.kill()

	collector.SetDown(false)
	second := newSandbox(t).rm(append(kafka, "--otlp", collector.URL, "--key-file", first.path("data", "cluster.key"))...)
	second.requireWholeTrace(collector, late)
	requireNoOrphan(t, collector.Spans())
}

func TestExportNeedsAnAdministratorAndACollector(t *testing.T) {
	c := newSandbox(t).rm()
	for want, r := range map[string]result{
		"start it with --otlp":    c.clew("trace", "--export"),
		"may not export traces":   c.as("--user", "bob").clew("trace", "--export"),
		"go with --export":        c.clew("trace", "application_1_0001", "--since", "1h"),
		"takes a period and no a": c.clew("trace", "application_1_0001", "--export"),
	} {
		require.NotZero(t, r.status, want)
		require.Contains(t, r.stderr, want)
	}
}

func TestCollectorThatNeverAnswersDoesNotHoldUpTheManager(t *testing.T) {
	applications := 20
	if os.Getenv("CLEW_LONG_TESTS") == "1" {
		applications = 1000
	}
	collector := testotlp.Start(t, testotlp.HTTP)
	collector.Judge(testotlp.Hang)
	c := newSandbox(t).withEnv("OTEL_EXPORTER_OTLP_TIMEOUT=2000").rm("--otlp", collector.URL)
	c.startNode("--memory", "65536", "--vcores", "64")
	var ids []string
	for i := range applications {
		if ids = append(ids, c.detach("--", "true")); i >= 4 {
			require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(ids[i-4]).GetFinalStatus())
		}
		if (i+1)%(applications/5) == 0 {
			t.Log(i+1, regexp.MustCompile(`(?m)^(process_resident_memory_bytes|go_memstats_next_gc_bytes|clew_trace_export_lag_slots) .*`).FindAllString(c.get("/metrics", c.adminToken()).stdout, -1))
		}
	}
	for _, id := range ids[applications-4:] {
		c.awaitClosed(id)
	}
	require.Regexp(t, `(?m)^clew_trace_export_lag_slots [1-9]`, c.get("/metrics", c.adminToken()).stdout)
	stopped := c.manager.stop()
	require.Zero(t, stopped.status)
	require.Contains(t, stopped.stderr, "the next manager on this log sends them")
	require.Empty(t, collector.Spans())

	c.startManager()
	collector.Judge(nil)
	for _, id := range ids {
		c.requireWholeTrace(collector, id)
	}
	requireNoOrphan(t, collector.Spans())
}
