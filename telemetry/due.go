package telemetry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/projections"
)

// due lists the spans that some commits have finished. The commits only say which; the spans are
// made from the projections' records, as drawn ones are, so the exporter needs no state but a cursor.
type due struct {
	apps map[cluster.AppID]*dueApp
	size int
}

type dueApp struct {
	// endings are the times of the events that may have ended an attempt, a part of one, or a wait.
	endings    []int64
	containers []cluster.ContainerID
	closed     bool
	slices     period
}

func (d *due) of(id cluster.AppID) *dueApp {
	d.size++
	if d.apps[id] == nil {
		if d.apps == nil {
			d.apps = map[cluster.AppID]*dueApp{}
		}
		d.apps[id] = &dueApp{}
	}
	return d.apps[id]
}

func (d *due) addCommit(payload []byte) error {
	for _, encoded := range fields(payload) {
		var err error
		if container, mayEnd := peek(encoded); container != "" {
			err = d.addContainer(container)
		} else if mayEnd {
			err = d.addEvent(encoded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *due) addContainer(name string) error {
	id, err := cluster.ParseContainerID(name)
	// An ordinal is never below the sequence, and a master is the first of its attempt.
	if err == nil && id.Sequence <= cluster.MaxTracedContainers {
		entry := d.of(id.Attempt.App)
		entry.containers = append(entry.containers, id)
	}
	return err
}

func (d *due) addEvent(encoded []byte) error {
	event := &api.Event{}
	if err := proto.Unmarshal(encoded, event); err != nil {
		return err
	}
	switch event.GetBody().(type) {
	case *api.Event_ContainerGranted, *api.Event_MasterRegistered, *api.Event_MasterUnregistered, *api.Event_AttemptEnded,
		*api.Event_WaitChanged, *api.Event_ApplicationFinished:
		d.addEnding(event)
	case *api.Event_ApplicationClosed:
		if id, ok := cluster.AppOf(event); ok {
			d.of(id).closed = true
		}
	}
	return nil
}

func (d *due) addEnding(event *api.Event) {
	if id, ok := cluster.AppOf(event); ok {
		entry := d.of(id)
		entry.endings = append(entry.endings, event.GetTimeMs())
	}
}

// send needs projections that include the commits.
func (d *due) send(ctx context.Context, p *projections.Projections, out *batch) error {
	for _, id := range slices.SortedFunc(maps.Keys(d.apps), cluster.AppID.Compare) {
		if err := d.apps[id].send(ctx, p, id, out); err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
	}
	return out.flush(ctx)
}

func (d *dueApp) send(ctx context.Context, p *projections.Projections, id cluster.AppID, out *batch) error {
	report, err := p.Report(id, 0)
	if err != nil {
		return err
	}
	app := report.GetApplication()
	var own []*api.Span
	if len(d.endings) > 0 || d.closed || d.slices != (period{}) {
		own = waitSpans(app)
		for i := range app.GetAttempts() {
			own = append(own, attemptSpans(app, i)...)
		}
	}
	spans := d.slices.slices(own)
	slices.Sort(d.endings)
	for _, span := range own {
		if d.ends(app, span) {
			spans = append(spans, span)
		}
	}
	if err := out.add(ctx, app.GetTraceId(), spans...); err != nil {
		return err
	}

	containers, err := p.Containers(id, d.containers)
	if err != nil {
		return err
	}
	for _, container := range containers {
		if !cluster.Traced(container) {
			continue
		}
		spans, err := containerSpans(app, container, 0)
		if err != nil {
			return err
		}
		if err := out.add(ctx, app.GetTraceId(), append(d.slices.slices(spans), spans...)...); err != nil {
			return err
		}
	}
	if !d.closed {
		return nil
	}
	last, err := closingSpans(p, app)
	if err != nil {
		return err
	}
	return out.add(ctx, app.GetTraceId(), last...)
}

// ends reports whether one of the events ended the span of an attempt, of a part of one, or of a wait.
func (d *dueApp) ends(app *api.Application, span *api.Span) bool {
	// A full record forgets its oldest waits. Which ones it keeps is known only at the end.
	if strings.HasPrefix(span.GetName(), nameLoggedWait) && len(app.GetWaits()) >= cluster.MaxWaitPeriods {
		return d.closed
	}
	earlier, found := slices.BinarySearch(d.endings, span.GetEndedMs())
	// An event that is dated before the span's start ends it at its start.
	return found || earlier > 0 && span.GetEndedMs() == span.GetStartedMs()
}

// closingSpans returns what is known only once an application is closed: the containers that the
// trace keeps beyond the sure ones, and the root.
func closingSpans(p *projections.Projections, app *api.Application) ([]*api.Span, error) {
	root := rootSpan(app, app.GetUsage())
	if app.GetContainersGranted() <= cluster.MaxTracedContainers {
		return []*api.Span{root}, nil
	}
	picked, err := selectContainers(p, app, 0)
	if err != nil {
		return nil, err
	}
	var spans []*api.Span
	for _, container := range picked.chosen() {
		more, err := containerSpans(app, container, 0)
		if err != nil {
			return nil, err
		}
		spans = append(spans, more...)
	}
	noteOmitted(root, app, picked)
	return append(spans, root), nil
}
