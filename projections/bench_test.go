package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
)

const monthMs = 30 * 24 * 3600 * 1000

// BenchmarkHistory measures a history of CLEW_BENCH_APPLICATIONS applications (by default 100,000),
// beside one a tenth as long. A million arrive in a month, on CLEW_BENCH_NODES nodes (by default 500).
// CLEW_BENCH_DIR keeps the logs for the next run.
//
//	CLEW_BENCH_APPLICATIONS=1000000 go test -run '^$' -bench History -benchtime 1x -timeout 1h ./projections
func BenchmarkHistory(b *testing.B) {
	size, err := strconv.Atoi(cmp.Or(os.Getenv("CLEW_BENCH_APPLICATIONS"), "100000"))
	require.NoError(b, err)
	for _, applications := range []int{size / 10, size} {
		b.Run(strconv.Itoa(applications), func(b *testing.B) { benchmarkHistory(b, applications) })
	}
}

// history is a generated log, and how much it holds.
type history struct {
	*rig
	logDir             string
	head               eventlog.Position
	applications       int
	events, containers int64
}

func benchmarkHistory(b *testing.B, applications int) {
	h := generate(b, applications)
	random := rand.New(rand.NewPCG(1, 2))
	anyApp := func() cluster.AppID {
		return cluster.AppID{Cluster: startMs, Sequence: 1 + random.Int32N(int32(applications))}
	}
	found := func(err error) error {
		if api.KindOf(err) == api.ErrorKind_ERROR_KIND_NOT_FOUND { // A few ids expired.
			return nil
		}
		return err
	}
	b.Run("replay-alone", h.replayAlone)
	b.Run("rebuild", h.rebuild)
	if h.Projections == nil {
		h.open()
	}

	measure(b, "restart", 5, func() error { h.reopen(); return nil })
	measure(b, "status", 1000, func() error { _, err := h.Report(anyApp(), h.head.TimeMs); return found(err) })
	measure(b, "containers-and-events", 200, func() error {
		id := anyApp()
		_, err := h.rig.events(&api.StreamEventsRequest{ApplicationId: id.String()})
		return found(errors.Join(err, h.EachContainer(id, func(*api.Container) error { return nil })))
	})
	for _, list := range []struct {
		name    string
		request *api.ListApplicationsRequest
	}{
		{"all", &api.ListApplicationsRequest{}},
		{"rare", &api.ListApplicationsRequest{Users: []string{"user150"}, Tags: []string{"etl"}, States: []api.ApplicationState{api.ApplicationState_APPLICATION_STATE_KILLED}}},
		{"oldest", &api.ListApplicationsRequest{UntilMs: startMs + 3600_000}},
		{"no-match", &api.ListApplicationsRequest{Tags: []string{"never used"}}},
		{"search", &api.ListApplicationsRequest{Search: "job-77 user15"}},
		{"search-no-match", &api.ListApplicationsRequest{Search: "never used"}},
	} {
		measure(b, "list-"+list.name, 10, func() error { _, err := h.ListApplications(list.request, h.head.TimeMs); return err })
	}
	for i, by := range allGroups {
		// Both ends cut through containers.
		request := &api.GetUsageRequest{By: by, SinceMs: startMs + 3600_001, UntilMs: min(startMs+monthMs, h.head.TimeMs) - 3600_001}
		measure(b, "usage-by-"+[]string{"queue", "user", "tag", "app"}[i], 5, func() error { _, err := h.Usage(request, h.head.TimeMs); return err })
	}
	measure(b, "totals", 10, func() error { _, err := h.Totals(h.head.TimeMs); return err })
	measure(b, "counts", 100, func() error { _, err := h.Counts(); return err })
	measure(b, "counts-by-type", 10, func() error {
		_, err := h.CountApplications(&api.CountApplicationsRequest{Types: []string{"spark"}})
		return err
	})
	measure(b, "audit-trail", 20, func() error { _, err := h.AuditTrail(&api.ListAuditTrailRequest{}); return err })
	measure(b, "series", 10, func() error { _, err := h.Series(&api.GetSeriesRequest{}, h.head.TimeMs); return err })
	measure(b, "moment-at", 20, func() error { _, err := h.MomentAt(h.head.TimeMs - random.Int64N(h.head.TimeMs-startMs)); return err })
	measure(b, "state-at", 20, func() error {
		at := &api.GetStateRequest_TimeMs{TimeMs: h.head.TimeMs - random.Int64N(h.head.TimeMs-startMs)}
		_, _, err := StateAt(b.Context(), h.log, &api.GetStateRequest{At: at})
		return err
	})
}

// measure reports the median and the worst of some calls.
func measure(b *testing.B, name string, calls int, call func() error) {
	b.Run(name, func(b *testing.B) {
		var took []float64
		cpu := cpuTime(b)
		for b.Loop() {
			for range calls {
				began := time.Now()
				require.NoError(b, call())
				took = append(took, time.Since(began).Seconds()*1000)
			}
		}
		slices.Sort(took)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took[len(took)/2], "median-ms")
		b.ReportMetric(took[len(took)-1], "worst-ms")
		b.ReportMetric((cpuTime(b)-cpu).Seconds()*1000/float64(len(took)), "mean-cpu-ms")
	})
}

// replayAlone is the baseline: the log read and applied on one goroutine, with nothing stored.
func (h *history) replayAlone(b *testing.B) {
	cpu := cpuTime(b)
	for b.Loop() {
		h.count(b)
	}
	h.reportRate(b, cpuTime(b)-cpu)
}

func (h *history) count(b *testing.B) {
	state := cluster.New()
	h.events, h.containers = 0, 0
	for reader := eventlog.NewReader(h.log, eventlog.Position{}); reader.Position().Slot < h.head.Slot; {
		c, err := reader.Next(b.Context())
		require.NoError(b, err)
		events, err := state.ApplyCommit(uint64(c.Slot), c.TimeMs, c.Payload)
		require.NoError(b, err)
		h.events += int64(len(events))
		for _, event := range events {
			if event.GetContainerGranted() != nil {
				h.containers++
			}
		}
	}
}

func (h *history) rebuild(b *testing.B) {
	if h.events == 0 {
		h.count(b)
	}
	cpu := cpuTime(b)
	for b.Loop() {
		if h.Projections != nil {
			require.NoError(b, h.Close())
		}
		require.NoError(b, os.RemoveAll(h.dir))
		h.begin()
		require.NoError(b, h.Await(b.Context(), h.head.Slot))
	}
	h.reportRate(b, cpuTime(b)-cpu)
	b.ReportMetric(heapMiB(), "compacting-heap-MiB")
	require.Eventually(b, h.resting, time.Hour, 100*time.Millisecond)
	b.ReportMetric(heapMiB(), "heap-MiB")
	b.ReportMetric(float64(diskBytes(b, h.dir))/float64(h.containers), "stored-B/container")
	b.ReportMetric(float64(diskBytes(b, h.logDir))/float64(h.containers), "log-B/container")
	b.ReportMetric(float64(h.containers), "containers")
	b.ReportMetric(float64(h.events), "events")
}

func (h *history) reportRate(b *testing.B, cpu time.Duration) {
	events := float64(h.events) * float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(events/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64(cpu.Nanoseconds())/events, "cpu-ns/event")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func heapMiB() float64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc) / (1 << 20)
}

// diskBytes counts blocks, since some files are sparse.
func diskBytes(b *testing.B, dir string) (total int64) {
	for _, name := range files(b, dir, "*") {
		var info syscall.Stat_t
		if syscall.Stat(name, &info) == nil { // A compaction may have removed it.
			total += info.Blocks * 512
		}
	}
	return total
}

func generate(b *testing.B, applications int) *history {
	nodes, err := strconv.Atoi(cmp.Or(os.Getenv("CLEW_BENCH_NODES"), "500"))
	require.NoError(b, err)
	logDir := filepath.Join(cmp.Or(os.Getenv("CLEW_BENCH_DIR"), b.TempDir()), fmt.Sprintf("log-%d-%d", applications, nodes))
	if _, err := os.Stat(logDir); err != nil {
		partial := logDir + ".partial"
		require.NoError(b, os.RemoveAll(partial))
		log := &batchingStore{Store: embeddedLog(b, partial)}
		g := testlog.New(log, testlog.Options{Applications: applications, Nodes: nodes, Queues: 50, Users: 200, GapMs: monthMs / 1_000_000, TaskMs: 300_000})
		for err = nil; err == nil; {
			_, err = g.Next(b.Context())
		}
		require.ErrorIs(b, err, io.EOF)
		require.NoError(b, errors.Join(log.flush(b.Context()), log.Close(), os.Rename(partial, logDir)))
	}
	h := &history{rig: newRig(b, embeddedLog(b, logDir)), logDir: logDir, applications: applications}
	h.tuning.patience = time.Hour
	h.head, err = eventlog.Head(b.Context(), h.log)
	require.NoError(b, err)
	return h
}

// batchingStore spares the generator a flush of the disk at each commit.
type batchingStore struct {
	eventlog.Store
	first   eventlog.Offset
	waiting [][]byte
}

func (s *batchingStore) Append(ctx context.Context, expect eventlog.Offset, values ...[]byte) (eventlog.Offset, error) {
	if s.waiting = append(s.waiting, values...); len(s.waiting) < 2000 {
		return expect, nil
	}
	return expect, s.flush(ctx)
}

func (s *batchingStore) flush(ctx context.Context) error {
	_, err := s.Store.Append(ctx, s.first, s.waiting...)
	s.first, s.waiting = s.first+eventlog.Offset(len(s.waiting)), nil
	return err
}

// BenchmarkOpenAndClose is what a private cluster pays for its projections.
func BenchmarkOpenAndClose(b *testing.B) {
	r := newRig(b, testlog.NewMemory())
	r.writeAll(testlog.Options{Applications: 1})
	for b.Loop() {
		r.open()
		require.NoError(b, r.Close())
		require.NoError(b, os.RemoveAll(r.dir))
	}
}

// BenchmarkIdle reports the CPU that the follower and Badger take while nothing happens.
func BenchmarkIdle(b *testing.B) {
	r := newRig(b, testlog.NewMemory())
	r.writeAll(testlog.Options{Applications: 10})
	r.open()
	cpu := cpuTime(b)
	for b.Loop() {
		time.Sleep(5 * time.Second)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(cpuTime(b)-cpu).Seconds()/b.Elapsed().Seconds(), "%-of-a-core")
	b.ReportMetric(heapMiB(), "heap-MiB")
}
