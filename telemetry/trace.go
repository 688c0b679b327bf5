package telemetry

import (
	"fmt"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
)

// Trace returns an application's trace as it stands at a time: open spans too, with the critical
// path marked. Its finished spans are the ones that are exported.
func Trace(p *projections.Projections, id cluster.AppID, nowMs int64) (*api.Trace, error) {
	report, err := p.Report(id, nowMs)
	if err != nil {
		return nil, err
	}
	picked, err := selectContainers(p, report.GetApplication(), nowMs)
	if err != nil {
		return nil, err
	}
	return draw(report.GetApplication(), report.GetUsage(), picked, nowMs)
}

func selectContainers(p *projections.Projections, app *api.Application, nowMs int64) (*selection, error) {
	id, err := cluster.ParseAppID(app.GetId())
	if err != nil {
		return nil, err
	}
	picked := newSelection(nowMs)
	err = p.EachContainer(id, func(container *api.Container) error {
		// One that was granted since the record was read may be of an attempt that it lacks.
		if container.GetOrdinal() <= app.GetContainersGranted() {
			picked.add(container)
		}
		return nil
	})
	return picked, err
}

func draw(app *api.Application, usage *api.Usage, picked *selection, nowMs int64) (*api.Trace, error) {
	t := timeline{root: rootSpan(app, usage), waits: waitSpans(app), nowMs: nowMs}
	for i := range app.GetAttempts() {
		t.attempts = append(t.attempts, attemptTimeline{spans: attemptSpans(app, i)})
	}
	containers := slices.Concat(picked.sure, picked.chosen())
	slices.SortFunc(containers, byOrdinal)
	for _, container := range containers {
		id, err := cluster.ParseContainerID(container.GetId())
		if err != nil {
			return nil, err
		}
		if id.Attempt.Number < 1 || int(id.Attempt.Number) > len(t.attempts) {
			return nil, fmt.Errorf("%s is of none of its application's %d attempts", id, len(t.attempts))
		}
		spans, err := containerSpans(app, container, nowMs)
		if err != nil {
			return nil, err
		}
		attempt := &t.attempts[id.Attempt.Number-1]
		attempt.containers = append(attempt.containers, spans)
	}
	t.markCritical()
	omitted := noteOmitted(t.root, app, picked)
	return &api.Trace{ApplicationId: app.GetId(), TraceId: app.GetTraceId(), Spans: t.flatten(), OmittedContainers: omitted, NowMs: nowMs}, nil
}

func noteOmitted(root *api.Span, app *api.Application, picked *selection) int64 {
	omitted := app.GetContainersGranted() - int64(len(picked.sure)+len(picked.chosen()))
	if omitted > 0 {
		attributes(root.GetAttributes()).number(keyContainersOmitted, omitted)
	}
	return omitted
}
