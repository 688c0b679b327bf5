package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/clew/clew/eventlog"
)

// lookupTime bounds each wait of a scrape for the log or the projections. A scrape matters most when they are stuck.
const lookupTime = time.Second

// health is the metrics of the manager itself.
type health struct {
	Options
	spans  *exporter // Nil if traces go nowhere.
	pusher *pusher   // Nil if metrics are only scraped.

	leader, stalled, slot, foreign    metric.Float64Observable
	projectionSlots, projectionAge    metric.Float64Observable
	exportSlots, exportAge            metric.Float64Observable
	exported, refused, exportFailures metric.Float64Observable
}

func newHealth(in *instruments, options Options, spans *exporter, pusher *pusher) *health {
	return &health{
		Options: options, spans: spans, pusher: pusher,
		leader:          in.gauge("clew.leader", "1 on the leader, 0 on a standby."),
		stalled:         in.gauge("clew.log.stalled", "1 while the log takes no commits."),
		slot:            in.gauge("clew.log.slot", "The newest commit that this manager knows."),
		foreign:         in.total("clew.log.foreign_records", "Records of other producers that were skipped in the topic."),
		projectionSlots: in.gauge("clew.projections.lag_slots", "Commits that the projections have yet to apply."),
		projectionAge:   in.gauge("clew.projections.lag_seconds", "The age of the oldest commit that the projections have yet to apply."),
		exportSlots:     in.gauge("clew.trace.export.lag_slots", "Commits whose spans the collector has yet to take."),
		exportAge:       in.gauge("clew.trace.export.lag_seconds", "The age of the oldest commit whose spans the collector has yet to take."),
		exported:        in.total("clew.trace.spans.exported", "Spans that the collector took."),
		refused:         in.total("clew.trace.spans.refused", "Spans that the collector refused for good."),
		exportFailures:  in.total("clew.export.failures", "Uploads to the collector that failed."),
	}
}

func (h *health) observe(ctx context.Context, o metric.Observer) {
	leading, committed := h.Manager.Leading(), h.Manager.Committed()
	o.ObserveFloat64(h.leader, oneIf(leading))
	o.ObserveFloat64(h.stalled, oneIf(h.Manager.LogStalled()))
	o.ObserveFloat64(h.slot, float64(committed.Slot))
	o.ObserveFloat64(h.foreign, float64(h.Manager.ForeignRecords()))
	h.observeLag(ctx, o, h.projectionSlots, h.projectionAge, h.Projections.Position(), committed)

	if h.pusher != nil {
		o.ObserveFloat64(h.exportFailures, float64(h.pusher.failures.Load()), ofSignal(signalMetrics))
	}
	if h.spans == nil {
		return
	}
	collector := h.spans.collector
	o.ObserveFloat64(h.exported, float64(collector.exported.Load()))
	o.ObserveFloat64(h.refused, float64(collector.refused.Load()))
	o.ObserveFloat64(h.exportFailures, float64(collector.failures.Load()), ofSignal(signalTraces))
	if leading && h.spans.cursor.loaded() {
		h.observeLag(ctx, o, h.exportSlots, h.exportAge, h.spans.cursor.position(), committed)
	}
}

// observeLag dates a lag by the first commit that is still to do. The last one done may be days older, on an idle cluster.
func (h *health) observeLag(ctx context.Context, o metric.Observer, slots, age metric.Float64Observable, done, committed eventlog.Position) {
	if done.Slot >= committed.Slot {
		o.ObserveFloat64(slots, 0)
		o.ObserveFloat64(age, 0)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	sinceMs := committed.TimeMs
	if next, err := eventlog.NewReader(h.Log, done).Next(ctx); err == nil {
		sinceMs = next.TimeMs
	}
	o.ObserveFloat64(slots, float64(committed.Slot-done.Slot))
	o.ObserveFloat64(age, secondsBetween(sinceMs, time.Now().UnixMilli()))
}

func ofSignal(s signal) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("signal", string(s)))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func secondsBetween(fromMs, toMs int64) float64 { return float64(max(0, toMs-fromMs)) / 1000 }
