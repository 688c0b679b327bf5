// Package telemetry computes traces and metrics from the event log and its projections.
//
// Spans have ids that follow from the application, so any manager, at any time, makes the same ones.
// The leader sends the finished ones by OTLP behind a durable cursor: none is lost, and a repeat is
// identical. Nothing here can hold up the manager. docs/traces.md and docs/metrics.md list what comes out.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/projections"
)

// Close gives a healthy collector flushTime for what is left, and stops at once if an upload has
// failed or has gone unanswered for flushPatience.
const (
	flushTime     = 5 * time.Second
	flushPatience = time.Second
)

// Manager is what telemetry asks of the resource manager. Any goroutine may call, and only NoteExported may wait.
type Manager interface {
	Leading() bool
	LogStalled() bool
	// Silence counts the nodes that have been silent for half of their expiry time.
	Silence() (silentNodes int, expiryPaused bool)
	Committed() eventlog.Position
	Queues() []*api.QueueStatus
	// Waiting counts the applications that wait now.
	Waiting() map[api.WaitReason]int
	ForeignRecords() int64
	// NoteExported commits a TracesExported event.
	NoteExported(ctx context.Context, through eventlog.Slot) error
}

// Options says what to observe, and where the result goes.
type Options struct {
	// OTLP is a collector's base URL. If it is empty the OTEL_* variables decide, and without them nothing is sent.
	OTLP string
	// Dir keeps the trace cursor and the usage counters' last values. Losing it costs only repeated spans.
	Dir         string
	Log         eventlog.Store
	Projections *projections.Projections
	Manager     Manager
	Logger      *slog.Logger // Nil means slog.Default.
}

// Telemetry is the metrics and the span exporter of one manager.
type Telemetry struct {
	options  Options
	metrics  *metrics
	exporter *exporter // Nil if traces go nowhere.

	flush, abort context.CancelFunc
	exported     chan struct{} // Closed when the exporter has returned.
	closeOnce    sync.Once
}

// Start begins to observe a manager. It dials nothing itself, and ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Telemetry, error) {
	return start(ctx, options, normalPace)
}

func start(ctx context.Context, options Options, pace pace) (*Telemetry, error) {
	if options.Dir == "" || options.Log == nil || options.Projections == nil || options.Manager == nil {
		return nil, errors.New("telemetry needs a folder, a log, its projections and a manager")
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	routes, err := destinations(options.OTLP, options.Logger)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the folder for telemetry: %w", err)
	}
	described := newResource(ctx, options.Logger)

	t := &Telemetry{options: options}
	if to, ok := routes[signalTraces]; ok {
		t.exporter = &exporter{Options: options, pace: pace, cursor: cursor{path: filepath.Join(options.Dir, cursorFile), logger: options.Logger}}
		if t.exporter.collector, err = newCollector(ctx, to, described, options.Logger); err != nil {
			return nil, err
		}
	}
	if t.metrics, err = newMetrics(ctx, options, routes, described, t.exporter); err != nil {
		if t.exporter != nil {
			_ = t.exporter.collector.client.Stop(ctx) // It has sent nothing.
		}
		return nil, err
	}
	if t.exporter != nil {
		running, abort := context.WithCancel(context.WithoutCancel(ctx))
		t.abort, t.exported = abort, make(chan struct{})
		t.exporter.closing, t.flush = context.WithCancel(running)
		go func() {
			defer close(t.exported)
			t.exporter.run(running)
		}()
	}
	return t, nil
}

// Handler serves the metrics to Prometheus.
func (t *Telemetry) Handler() http.Handler { return t.metrics.handler }

// ObserveCommit counts a commit that has won. It is cheap and never waits.
func (t *Telemetry) ObserveCommit(took time.Duration, events int) {
	t.metrics.commitDuration.Record(context.Background(), took.Seconds())
	t.metrics.events.Add(context.Background(), int64(events))
}

// Close sends what is left if the collector is healthy, and stops. Call it while the manager still
// leads, and before the log and the projections close. Spans that were not sent stay in the log
// for the next leader, which is no error.
func (t *Telemetry) Close(ctx context.Context) error {
	t.closeOnce.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, flushTime)
		defer cancel()
		var metrics sync.WaitGroup
		defer metrics.Wait()
		dead := t.exporter != nil && t.exporter.collector.unresponsive(flushPatience)
		metrics.Go(func() { t.metrics.close(ctx, !dead) })
		if t.exporter != nil {
			t.closeExporter(ctx)
		}
	})
	return nil
}

func (t *Telemetry) closeExporter(ctx context.Context) {
	collector := t.exporter.collector
	t.flush()
	for finished := false; !finished && ctx.Err() == nil && !collector.unresponsive(flushPatience); {
		select {
		case <-t.exported:
			finished = true
		case <-ctx.Done():
		case <-time.After(flushPatience / 20):
		}
	}
	t.abort()
	<-t.exported
	if !t.exporter.flushed && t.options.Manager.Leading() && t.exporter.cursor.position().Slot < t.options.Manager.Committed().Slot {
		t.options.Logger.Warn("some spans may not have reached the collector; the next manager on this log sends them", "url", collector.url)
	}
	stopNow, cancel := context.WithCancel(ctx)
	cancel()
	_ = collector.client.Stop(stopNow) // It only reports the cancellation.
}
