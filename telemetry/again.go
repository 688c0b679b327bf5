package telemetry

import (
	"context"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// exportTries is how often Export tries a batch. Someone is waiting for the answer.
const exportTries = 3

// Exported is what Export has done.
type Exported struct {
	Applications int64
	// Spans were taken by the collector. Refused ones were not, and will not be.
	Spans, Refused int64
}

// Export sends the finished spans of the applications that were submitted in a period again, to
// the collector that the manager uses. A time of 0 leaves that end open. It does not move the cursor.
func (t *Telemetry) Export(ctx context.Context, sinceMs, untilMs int64) (done Exported, err error) {
	if t.exporter == nil {
		return done, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID,
			"this manager exports no traces; start it with --otlp URL or OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	out := &batch{to: t.exporter.collector}
	out.retry = func(ctx context.Context, _ fault, tries int, cause error) error {
		if tries == exportTries {
			// Not UNAVAILABLE, on which a client would start the whole period again.
			return api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "the collector at %s failed after %d spans: %s; run this again once it is back",
				out.to.url, out.taken, brief(cause))
		}
		sleep(ctx, t.exporter.pace.retryDelay(tries))
		return ctx.Err()
	}
	defer func() { done.Spans, done.Refused = int64(out.taken), int64(out.sent-out.taken) }()

	request := &api.ListApplicationsRequest{SinceMs: sinceMs, UntilMs: untilMs}
	for {
		page, err := t.options.Projections.ListApplications(request, time.Now().UnixMilli())
		if err != nil {
			return done, err
		}
		for _, report := range page.GetReports() {
			if err := t.exportApplication(ctx, report.GetApplication().GetId(), out); err != nil {
				return done, err
			}
			done.Applications++
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return done, out.flush(ctx)
		}
	}
}

func (t *Telemetry) exportApplication(ctx context.Context, name string, out *batch) error {
	id, err := cluster.ParseAppID(name)
	if err != nil {
		return err
	}
	report, err := t.options.Projections.Report(id, 0)
	if err != nil {
		return err
	}
	app := report.GetApplication()
	picked, err := selectContainers(t.options.Projections, app, 0)
	if err != nil {
		return err
	}
	if app.GetClosedMs() == 0 {
		// Which of the rest are kept is not settled yet.
		picked = &selection{sure: picked.sure}
	}
	trace, err := draw(app, app.GetUsage(), picked, 0)
	if err != nil {
		return err
	}
	return out.add(ctx, trace.GetTraceId(), trace.GetSpans()...)
}
