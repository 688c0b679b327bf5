package telemetry

import (
	"context"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// exportTries is how often Export tries a batch. Someone is waiting for the answer.
	exportTries = 3
	// exportPage is how many applications one call covers: at most some 500,000 spans.
	exportPage = 100
)

// Export sends the finished spans of a page of applications again, newest first, to the collector
// that the manager uses. It does not move the cursor.
func (t *Telemetry) Export(ctx context.Context, request *api.ExportTracesRequest) (*api.ExportTracesResponse, error) {
	if t.exporter == nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID,
			"the manager exports no traces; start it with --otlp URL or OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	out := &batch{to: t.exporter.collector}
	out.retry = func(ctx context.Context, _ fault, tries int, cause error) error {
		if tries == exportTries {
			// A client would keep trying after UNAVAILABLE, and not say why.
			return api.Errorf(api.ErrorKind_ERROR_KIND_INTERNAL, "the collector at %s takes no spans (%s); run this again once it is back", out.to.url, brief(cause))
		}
		sleep(ctx, t.exporter.pace.retryDelay(tries))
		return ctx.Err()
	}
	page, err := t.options.Projections.ListApplications(&api.ListApplicationsRequest{
		SinceMs: request.GetSinceMs(), UntilMs: request.GetUntilMs(), PageSize: exportPage, PageToken: request.GetPageToken(),
	}, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	for _, report := range page.GetReports() {
		if err := t.exportApplication(ctx, report.GetApplication().GetId(), out); err != nil {
			return nil, err
		}
	}
	if err := out.flush(ctx); err != nil {
		return nil, err
	}
	return &api.ExportTracesResponse{
		Applications: int64(len(page.GetReports())), Spans: int64(out.taken), RefusedSpans: int64(out.sent - out.taken), NextPageToken: page.GetNextPageToken(),
	}, nil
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
