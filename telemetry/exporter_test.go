package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testotlp"
)

func overBothProtocols(t *testing.T, test func(*testing.T, *testotlp.Collector)) {
	for _, protocol := range []testotlp.Protocol{testotlp.HTTP, testotlp.GRPC} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", string(protocol))
			test(t, testotlp.Start(t, protocol))
		})
	}
}

// Two managers take turns on a growing history, while they crash, lose files and meet a broken collector.
func TestExportedSpansEqualDrawnOnesThroughFaults(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, store, collector := rand.New(rand.NewPCG(seed, 0)), testlog.NewMemory(), testotlp.Start(t, testotlp.HTTP)
			history := testlog.New(store, testlog.Options{Seed: seed, Applications: 60, Nodes: 2, MaxWorkers: 12, CommitEvents: 1 + int(seed)*3})
			leader, standby := newRig(t, store), newRig(t, store)
			standby.standby.Store(true)
			leader.start(collector.URL)
			standby.start(collector.URL)
			var oldCursor []byte
			for over := false; !over; {
				for range 1 + random.IntN(20) {
					_, err := history.Next(t.Context())
					if over = errors.Is(err, io.EOF); !over {
						require.NoError(t, err)
					}
				}
				switch random.IntN(16) {
				case 0:
					collector.SetDown(true)
				case 1:
					collector.Judge(testotlp.Refuse(codes.Unavailable))
				case 2:
					leader.crash(oldCursor)
					if random.IntN(2) == 0 {
						leader.rebuildProjections()
					}
					leader.start(collector.URL)
				case 3:
					leader.standby.Store(true)
					leader, standby = standby, leader
					leader.standby.Store(false)
				case 4:
					oldCursor, _ = os.ReadFile(leader.exporter.cursor.path)
				case 5, 6, 7, 8, 9, 10:
					// Spans that leave while their application lives must equal the final ones.
					collector.SetDown(false)
					collector.Judge(nil)
					leader.awaitExport()
				}
			}
			collector.SetDown(false)
			collector.Judge(nil)
			leader.awaitExport()
			requireSameSpans(t, leader.drawn(), collector.Spans())
			require.Positive(t, collector.Repeats())
		})
	}
}

// With no repeat to fill a gap, this shows that each span leaves with the commit that finishes it.
func TestEachSpanIsExportedAsSoonAsItIsFinished(t *testing.T) {
	store, collector := testlog.NewMemory(), testotlp.Start(t, testotlp.HTTP)
	history := testlog.New(store, testlog.Options{Seed: 7, Applications: 25, Nodes: 1, MaxWorkers: 12, CommitEvents: 2})
	r := newRig(t, store)
	r.pace.linger = 0
	r.start(collector.URL)
	for _, err := history.Next(t.Context()); !errors.Is(err, io.EOF); _, err = history.Next(t.Context()) {
		require.NoError(t, err)
		r.awaitExport()
		r.catchUp()
		got := collector.Spans()
		for id := range history.State.Apps {
			trace := r.trace(id, history.NowMs)
			open := map[string]bool{}
			for _, span := range trace.GetSpans() {
				// A container's parts leave with it.
				open[string(span.GetId())] = isOpen(span) && span.GetAttributes()[keyContainer] != ""
				if !isOpen(span) && !open[string(span.GetParentId())] && got[testotlp.Key(trace.GetTraceId(), span.GetId())] == nil {
					t.Fatalf("slot %d has finished %v, which was not exported", history.Position().Slot, span)
				}
			}
		}
	}
	requireSameSpans(t, r.drawn(), collector.Spans())
}

func TestFinishedSpansDoNotChangeWithTheirApplication(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	r, s := newScript(t, epochMs)
	r.start(collector.URL)
	app := s.submit("ann")
	s.wait(app, queueFull)
	s.at(2000).wait(app, noWait)
	first := s.Grant(app, s.node)
	s.at(3000).EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FAILED)
	r.commit(s.Log)
	r.awaitExport()
	require.Len(t, collector.Spans(), 4)

	// The master of the attempt that has ended is heard from late, and the application moves.
	s.at(4000).Run(first)
	s.exit(first, 1)
	s.Emit(&api.ApplicationMoved{ApplicationId: app.ID.String(), Queue: "root.adhoc"})
	s.Fail(app, "given up")
	s.Close(app)
	r.commit(s.Log)
	r.awaitExport()
	requireSameSpans(t, r.drawn(), collector.Spans())
}

func TestRestartGoesOnFromTheCursor(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	r := generated(t, 20).start(collector.URL)
	r.awaitExport()
	require.NoError(t, r.Close(t.Context()))
	uploads := len(collector.Uploads())

	r.rebuildProjections()
	r.start(collector.URL).awaitExport()
	require.Len(t, collector.Uploads(), uploads)
	require.Empty(t, r.logs.String())

	// A cursor of another log must not make this one's spans be skipped.
	require.NoError(t, r.Close(t.Context()))
	other, second := generated(t, 30), testotlp.Start(t, testotlp.HTTP)
	require.NoError(t, os.Rename(filepath.Join(r.dir, "telemetry"), filepath.Join(other.dir, "telemetry")))
	other.start(second.URL).awaitExport()
	requireSameSpans(t, other.drawn(), second.Spans())
	require.Contains(t, other.logs.String(), "the trace cursor is of no use")
}

type sharedStore struct{ eventlog.Store }

func (sharedStore) Shared() bool { return true }

func TestNewLeaderGoesOnFromTheNoteInTheLog(t *testing.T) {
	first, s := newScript(t, epochMs)
	first.store = sharedStore{first.store}
	run := func() cluster.AppID {
		app, master := s.launch("ann")
		s.finish(app, master, succeeded)
		first.commit(s.Log)
		return app.ID
	}
	run()
	first.start(testotlp.Start(t, testotlp.HTTP).URL)
	eventually(t, "the leader notes its cursor", func() bool { return first.noted.Load() == uint64(s.Position().Slot) })
	require.NoError(t, first.Close(t.Context()))
	s.Emit(&api.TracesExported{ThroughSlot: first.noted.Load()})
	later := run()

	collector := testotlp.Start(t, testotlp.HTTP)
	second := newRig(t, first.store).start(collector.URL)
	second.awaitExport()
	require.Len(t, collector.Spans(), len(second.trace(later, 0).GetSpans()))
	require.Contains(t, collector.Spans(), testotlp.Key(cluster.TraceID(later), cluster.SpanID(later.String())))
}

func TestStandbyExportsNothing(t *testing.T) {
	collector, r := testotlp.Start(t, testotlp.HTTP), generated(t, 5)
	r.standby.Store(true)
	r.start(collector.URL).catchUp()
	require.NoError(t, r.Close(t.Context()))
	require.Empty(t, collector.Uploads())
	require.Empty(t, r.logs.String())
}

func TestCloseFlushesToAHealthyCollector(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, collector *testotlp.Collector) {
		r, s := newScript(t, epochMs)
		r.pace.linger, r.pace.standby = time.Hour, time.Hour
		r.start(collector.URL).awaitExport()
		app, master := s.launch("ann")
		s.at(50).finish(app, master, succeeded)
		_, err := s.Commit(t.Context())
		require.NoError(t, err)
		require.NoError(t, r.Close(t.Context()))
		requireSameSpans(t, r.drawn(), collector.Spans())
		require.Empty(t, r.logs.String())
	})
}

func TestCollectorThatNeverAnswers(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, collector *testotlp.Collector) {
		// With this timeout, Close returns only if it does not wait for the upload.
		t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
		collector.Judge(testotlp.Hang)
		r := generated(t, 150)
		r.catchUp()
		r.start(collector.URL)
		eventually(t, "an upload hangs", func() bool { return len(collector.Uploads()) > 0 })
		scraped := r.scrape()
		require.EqualValues(t, r.Committed().Slot, scraped["clew_trace_export_lag_slots"])
		require.Greater(t, scraped["clew_trace_export_lag_seconds"], 3600.0)
		require.NoError(t, r.Close(t.Context()))
		require.Len(t, collector.Uploads(), 1, "one batch is in memory, however long the backlog")
		require.Contains(t, r.logs.String(), "the next manager on this log sends them")

		t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "500")
		r.start(collector.URL)
		eventually(t, "uploads time out", func() bool { return r.scrape()[`clew_export_failures_total{signal="traces"}`] >= 2 })
		collector.Judge(nil)
		r.awaitExport()
		requireSameSpans(t, r.drawn(), collector.Spans())
		require.Equal(t, samples{"clew_trace_export_lag_slots": 0}, r.scrape().of("clew_trace_export_lag_slots"))
		require.Equal(t, 1, strings.Count(r.logs.String(), "the collector takes no spans"))
	})
}

func TestRefusals(t *testing.T) {
	// first answers the first so many uploads with a judge, and takes the rest.
	first := func(count int32, judge testotlp.Judge) testotlp.Judge {
		var seen atomic.Int32
		return func(ctx context.Context, spans []*tracepb.Span) (int, error) {
			if seen.Add(1) > count {
				return 0, nil
			}
			return judge(ctx, spans)
		}
	}
	for name, c := range map[string]struct {
		uploads int32
		judge   testotlp.Judge
		refused int
	}{
		"invalid":            {1, testotlp.Refuse(codes.InvalidArgument), maxBatchSpans},
		"partly taken":       {1, func(context.Context, []*tracepb.Span) (int, error) { return 3, nil }, 3},
		"lasting error":      {int32(testPace.unclearTries), testotlp.Refuse(codes.Internal), maxBatchSpans},
		"passing error":      {int32(testPace.unclearTries) - 1, testotlp.Refuse(codes.Internal), 0},
		"bad credentials":    {20, testotlp.Refuse(codes.Unauthenticated), 0},
		"no service for now": {20, testotlp.Refuse(codes.Unimplemented), 0},
		"too large": {1000, func(_ context.Context, spans []*tracepb.Span) (int, error) {
			if len(spans) > 100 {
				return 0, status.Error(codes.ResourceExhausted, "grpc: received message larger than max (5 vs. 4)")
			}
			return 0, nil
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, collector *testotlp.Collector) {
				collector.Judge(first(c.uploads, c.judge))
				r := generated(t, 60).start(collector.URL)
				r.awaitExport()
				drawn, scraped := len(r.drawn()), r.scrape()
				require.Greater(t, drawn, maxBatchSpans)
				require.Len(t, collector.Spans(), drawn-c.refused)
				require.EqualValues(t, c.refused, scraped["clew_trace_spans_refused_total"])
				require.EqualValues(t, drawn-c.refused, scraped["clew_trace_spans_exported_total"])
				require.Equal(t, c.refused > 0, strings.Contains(r.logs.String(), "refused spans for good"))
			})
		})
	}
}

func TestStuckJobShowsInSlices(t *testing.T) {
	const minute = 60_000
	collector := testotlp.Start(t, testotlp.HTTP)
	r, s := newScript(t, time.Now().UnixMilli()-20*minute)
	r.pace.sweep = 5 * time.Millisecond
	queued := s.submit("bob")
	s.wait(queued, queueFull)
	app, master := s.at(15 * minute).launch("ann")
	s.Ask(app, testlog.Size(1024, 1), 1)
	worker := s.at(18*minute).Grant(app, s.node)
	s.Localize(worker, "")
	r.commit(s.Log)
	r.start(collector.URL)

	sliced := func() (lines []string) {
		for _, span := range collector.Spans() {
			if strings.HasSuffix(span.GetName(), "(slice)") {
				minutes := func(ns uint64) int64 { return (int64(ns/1e6) - s.startMs) / minute }
				lines = append(lines, fmt.Sprintf("%s %d-%d", span.GetName(), minutes(span.GetStartTimeUnixNano()), minutes(span.GetEndTimeUnixNano())))
			}
		}
		return slices.Sorted(slices.Values(lines))
	}
	eventually(t, "slices arrive", func() bool { return len(sliced()) > 0 })
	require.Equal(t, []string{
		"localize (slice) 18-19",
		"queueing (slice) 0-1", "queueing (slice) 1-4", "queueing (slice) 4-16",
		"run (slice) 15-16", "run (slice) 16-19",
		"wait: queue_at_maximum (slice) 0-1", "wait: queue_at_maximum (slice) 1-4", "wait: queue_at_maximum (slice) 4-16",
	}, sliced())

	s.at(20*minute).exit(worker, 0)
	s.finish(app, master, succeeded)
	s.EndAttempt(queued, api.AttemptState_ATTEMPT_STATE_KILLED)
	s.Fail(queued, "given up")
	s.Close(queued)
	r.commit(s.Log)
	r.awaitExport()
	got := collector.Spans()
	for key, span := range collector.Spans() {
		if strings.HasSuffix(span.GetName(), "(slice)") {
			parent := got[testotlp.Key(span.GetTraceId(), span.GetParentSpanId())]
			require.Equal(t, span.GetName(), parent.GetName()+" (slice)")
			delete(got, key)
		}
	}
	requireSameSpans(t, r.drawn(), got)
}

func TestEachSliceIsDueInOnePeriod(t *testing.T) {
	span := newSpan("x", nil, nameRun, epochMs, 0, attributes{})
	const year = 365 * 24 * 3_600_000
	whole := period{0, epochMs + year}.slices([]*api.Span{span})
	require.Len(t, whole, 10)
	var pieces []*api.Span
	for at := int64(epochMs); at < epochMs+year; at += 30_000 {
		if p := (period{at, at + 30_000}); p.completesSlice(epochMs) {
			pieces = append(pieces, p.slices([]*api.Span{span})...)
		}
	}
	require.Equal(t, whole, pieces)
}

func TestApplicationWithMoreWaitsThanItsRecordKeeps(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	r, s := newScript(t, epochMs)
	r.start(collector.URL)
	app, master := s.launch("ann")
	for i := range int64(3 * cluster.MaxWaitPeriods) {
		s.at(i*1000).wait(app, []api.WaitReason{nodesFull, queueFull}[i%2])
		if i%50 == 49 {
			r.commit(s.Log)
			r.awaitExport()
		}
	}
	s.at(1e6).finish(app, master, succeeded)
	r.commit(s.Log)
	r.awaitExport()
	drawn, got := r.drawn(), collector.Spans()
	require.Len(t, got, len(drawn)+49, "the first waits left before the record was full")
	for key := range drawn {
		require.Contains(t, got, key)
	}
}

func TestExportSendsARangeAgain(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	r, s := newScript(t, epochMs)
	var ids []cluster.AppID
	for i := range int64(250) {
		app, master := s.at(i * 1000).launch("ann")
		s.at(i*1000+500).finish(app, master, succeeded)
		ids = append(ids, app.ID)
	}
	r.commit(s.Log)
	r.standby.Store(true) // So that only Export sends.
	r.start(collector.URL)

	export := func(sinceMs, untilMs int64) (sum [3]int64, err error) {
		for request := (&api.ExportTracesRequest{SinceMs: sinceMs, UntilMs: untilMs}); ; {
			page, err := r.Export(t.Context(), request)
			sum = [3]int64{sum[0] + page.GetApplications(), sum[1] + page.GetSpans(), sum[2] + page.GetRefusedSpans()}
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				return sum, err
			}
		}
	}
	done, err := export(epochMs+10_000, epochMs+230_000)
	require.NoError(t, err)
	require.Equal(t, [3]int64{220, 220 * 8, 0}, done)
	want := r.drawn()
	for _, id := range slices.Concat(ids[:10], ids[230:]) {
		for _, span := range r.trace(id, 0).GetSpans() {
			delete(want, testotlp.Key(cluster.TraceID(id), span.GetId()))
		}
	}
	requireSameSpans(t, want, collector.Spans())

	collector.Judge(testotlp.Refuse(codes.InvalidArgument))
	done, err = export(0, epochMs+1000)
	require.NoError(t, err)
	require.Equal(t, [3]int64{1, 0, 8}, done)

	collector.SetDown(true)
	_, err = export(0, 0)
	require.ErrorContains(t, err, "run this again once it is back")
	_, err = export(2, 1)
	require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))

	require.NoError(t, r.Close(t.Context()))
	r.start("")
	_, err = export(0, 0)
	require.ErrorContains(t, err, "start it with --otlp")
}

func BenchmarkExportBacklog(b *testing.B) {
	r, collector := generated(b, 2000), testotlp.Start(b, testotlp.HTTP)
	r.catchUp()
	spans := int64(0)
	for b.Loop() {
		require.NoError(b, os.RemoveAll(filepath.Join(r.dir, "telemetry")))
		r.start(collector.URL).awaitExport()
		spans += r.exporter.collector.exported.Load()
		require.NoError(b, r.Close(b.Context()))
	}
	b.ReportMetric(float64(spans)/b.Elapsed().Seconds(), "spans/s")
}
