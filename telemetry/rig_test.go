package telemetry

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testotlp"
	"github.com/clew/clew/projections"
)

// The developer's own collector must hear nothing of these tests.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

const epochMs = 1_700_000_000_000

// Generated histories lie in the past, where every open span is due for slices. So there is no sweep unless a test asks.
var testPace = pace{linger: time.Millisecond, sweep: time.Hour, standby: 5 * time.Millisecond, firstRetry: time.Millisecond, maxRetry: 10 * time.Millisecond, unclearTries: 5}

// rig is one manager's projections and telemetry on a log. It stands for the manager itself.
type rig struct {
	*Telemetry
	t     testing.TB
	store eventlog.Store
	dir   string
	pace  pace
	p     *projections.Projections
	logs  lockedBuffer

	standby, stalled atomic.Bool
	// ahead is added to the slot that the manager says it has committed.
	ahead  atomic.Uint64
	queues []*api.QueueStatus
	noted  atomic.Uint64
}

func newRig(t testing.TB, store eventlog.Store) *rig {
	r := &rig{t: t, store: store, dir: t.TempDir(), pace: testPace}
	r.openProjections()
	t.Cleanup(func() {
		if r.Telemetry != nil {
			require.NoError(t, r.Close(context.Background()))
		}
		require.NoError(t, r.p.Close())
	})
	return r
}

func (r *rig) Leading() bool              { return !r.standby.Load() }
func (r *rig) LogStalled() bool           { return r.stalled.Load() }
func (r *rig) Silence() (int, bool)       { return 0, false }
func (r *rig) Queues() []*api.QueueStatus { return r.queues }
func (r *rig) ForeignRecords() int64      { return 7 }

func (r *rig) Waiting() map[api.WaitReason]int {
	return map[api.WaitReason]int{api.WaitReason_WAIT_REASON_NODES_FULL: 2}
}

func (r *rig) NoteExported(_ context.Context, through eventlog.Slot) error {
	r.noted.Store(uint64(through))
	return nil
}

func (r *rig) Committed() eventlog.Position {
	head, _ := eventlog.Head(context.Background(), r.store)
	head.Slot += eventlog.Slot(r.ahead.Load())
	return head
}

func (r *rig) openProjections() {
	var err error
	r.p, err = projections.Open(context.Background(), projections.Options{Dir: filepath.Join(r.dir, "projections"), Log: r.store, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(r.t, err)
}

func (r *rig) rebuildProjections() {
	require.NoError(r.t, r.p.Close())
	require.NoError(r.t, os.RemoveAll(filepath.Join(r.dir, "projections")))
	r.openProjections()
}

func (r *rig) start(url string) *rig {
	var err error
	r.Telemetry, err = start(context.Background(), Options{
		OTLP: url, Dir: filepath.Join(r.dir, "telemetry"), Log: r.store, Projections: r.p, Manager: r, Logger: slog.New(slog.NewTextHandler(&r.logs, nil)),
	}, r.pace)
	require.NoError(r.t, err)
	return r
}

// crash stops telemetry with no flush, and with the cursor's file as it was at some earlier moment.
func (r *rig) crash(cursor []byte) {
	r.abort()
	require.NoError(r.t, r.Close(context.Background()))
	require.NoError(r.t, os.WriteFile(r.exporter.cursor.path, cursor, 0o600))
}

func (r *rig) catchUp() {
	r.t.Helper()
	eventually(r.t, "the projections have caught up", func() bool { return r.p.Await(context.Background(), r.Committed().Slot) == nil })
}

func (r *rig) awaitExport() {
	r.t.Helper()
	eventually(r.t, "the exporter has caught up", func() bool { return r.exporter.cursor.position().Slot == r.Committed().Slot })
}

func (r *rig) commit(l *testlog.Log) {
	r.t.Helper()
	_, err := l.Commit(context.Background())
	require.NoError(r.t, err)
	r.catchUp()
}

func (r *rig) trace(id cluster.AppID, nowMs int64) *api.Trace {
	r.t.Helper()
	trace, err := Trace(r.p, id, nowMs)
	require.NoError(r.t, err)
	return trace
}

// drawn returns the finished spans of every application's drawn trace.
func (r *rig) drawn() map[string]*tracepb.Span {
	r.t.Helper()
	r.catchUp()
	spans := map[string]*tracepb.Span{}
	for request := (&api.ListApplicationsRequest{}); ; {
		page, err := r.p.ListApplications(request, 0)
		require.NoError(r.t, err)
		for _, report := range page.GetReports() {
			id, err := cluster.ParseAppID(report.GetApplication().GetId())
			require.NoError(r.t, err)
			trace := r.trace(id, r.Committed().TimeMs)
			requireTree(r.t, trace)
			for _, span := range trace.GetSpans() {
				if !isOpen(span) {
					spans[testotlp.Key(trace.GetTraceId(), span.GetId())] = toOTLP(trace.GetTraceId(), span)
				}
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			require.NotEmpty(r.t, spans)
			return spans
		}
	}
}

// requireTree checks that ids are unique, that parents come first, and that no span runs backwards.
func requireTree(t testing.TB, trace *api.Trace) {
	t.Helper()
	seen := map[string]bool{}
	for i, span := range trace.GetSpans() {
		if seen[string(span.GetId())] || i > 0 && !seen[string(span.GetParentId())] || span.GetStartedMs() == 0 ||
			!isOpen(span) && span.GetEndedMs() < span.GetStartedMs() {
			t.Fatalf("%s has a repeated, orphaned or reversed span: %v", trace.GetApplicationId(), span)
		}
		seen[string(span.GetId())] = true
	}
}

func requireSameSpans(t testing.TB, want, got map[string]*tracepb.Span) {
	t.Helper()
	for key, span := range want {
		if !proto.Equal(span, got[key]) {
			t.Fatalf("drawn as\n%v\nand exported as\n%v", span, got[key])
		}
	}
	for key, span := range got {
		if want[key] == nil {
			t.Fatalf("exported and not drawn: %v", span)
		}
	}
}

// samples is a scrape: each series as Prometheus writes it, and its value.
type samples map[string]float64

func (r *rig) scrapeText(accept string) string {
	request, response := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	r.Handler().ServeHTTP(response, request)
	require.Equal(r.t, http.StatusOK, response.Code)
	return response.Body.String()
}

func (r *rig) scrape() samples {
	found := samples{}
	for line := range strings.Lines(r.scrapeText("text/plain")) {
		if space := strings.LastIndexByte(line, ' '); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			require.NoError(r.t, err)
			found[line[:space]] = value
		}
	}
	return found
}

// of returns the series of one metric.
func (s samples) of(name string) samples {
	found := maps.Clone(s)
	maps.DeleteFunc(found, func(series string, _ float64) bool { return series != name && !strings.HasPrefix(series, name+"{") })
	return found
}

func (s samples) sum() (sum float64) {
	for _, series := range slices.Sorted(maps.Keys(s)) {
		sum += s[series]
	}
	return sum
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// generated returns a rig on a whole history.
func generated(t testing.TB, applications int) *rig {
	store := testlog.NewMemory()
	_, err := testlog.Write(context.Background(), store, testlog.Options{Seed: 1, Applications: applications})
	require.NoError(t, err)
	return newRig(t, store)
}

// script writes a history by hand, on one large node.
type script struct {
	*testlog.Log
	node    *cluster.Node
	startMs int64
}

func newScript(t testing.TB, startMs int64) (*rig, *script) {
	r := newRig(t, testlog.NewMemory())
	s := &script{Log: testlog.NewLog(r.store, startMs, testlog.Config("etl", "adhoc")), startMs: startMs}
	s.node = s.AddNode("n1:1", testlog.Size(1<<20, 1024))
	r.commit(s.Log)
	return r, s
}

// at moves the clock to some milliseconds after the start.
func (s *script) at(ms int64) *script {
	s.NowMs = s.startMs + ms
	return s
}

func (s *script) submit(user string) *cluster.App {
	return s.Submit(s.Issue(user), &api.Submission{Name: "job", Queue: "root.etl", MasterResource: testlog.Size(1024, 1)})
}

// launch submits an application and starts its master at once.
func (s *script) launch(user string) (*cluster.App, *cluster.Container) {
	app := s.submit(user)
	master := s.Grant(app, s.node)
	s.Run(master)
	s.Register(app)
	return app, master
}

func (s *script) runWorker(app *cluster.App, task string) *cluster.Container {
	worker := s.Grant(app, s.node)
	s.Localize(worker, task)
	s.Run(worker)
	return worker
}

func (s *script) exit(c *cluster.Container, code int32) { s.End(c, s.NowMs, testlog.Exited(code)) }

func (s *script) wait(app *cluster.App, reason api.WaitReason) {
	change := &api.WaitChanged{ApplicationId: app.ID.String()}
	if reason != api.WaitReason_WAIT_REASON_UNSPECIFIED {
		change.Wait = &api.Wait{Reason: reason, Ask: testlog.Size(1024, 1)}
	}
	s.Emit(change)
}

func (s *script) preempt(victim *cluster.Container, beneficiary *cluster.App) {
	s.Emit(&api.PreemptionWarned{ContainerId: victim.ID.String(), Preemption: &api.Preemption{
		ApplicationId: beneficiary.ID.String(), TraceId: beneficiary.Record.GetTraceId(),
	}})
	s.End(victim, s.NowMs, &api.Exit{Reason: api.ExitReason_EXIT_REASON_PREEMPTED})
}

func (s *script) finish(app *cluster.App, master *cluster.Container, status api.FinalStatus) {
	s.Unregister(app, status, "")
	s.exit(master, 0)
	s.EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FINISHED)
	s.Close(app)
}

const (
	noWait    = api.WaitReason_WAIT_REASON_UNSPECIFIED
	nodesFull = api.WaitReason_WAIT_REASON_NODES_FULL
	queueFull = api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM
	succeeded = api.FinalStatus_FINAL_STATUS_SUCCEEDED
)
