package telemetry

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
)

// transitions counts and times events, as the leader's projections apply them.
type transitions struct {
	manager Manager
	queues  *queueLabels

	finished, ended, preemptions metric.Int64Counter
	waited                       metric.Float64Counter
	duration, allocation, launch metric.Float64Histogram

	mu   sync.Mutex
	sets map[labelSet]metric.MeasurementOption
}

type labelSet struct {
	queue, value string
	key          attribute.Key
}

func newTransitions(in *instruments, manager Manager, queues *queueLabels) *transitions {
	return &transitions{
		manager: manager, queues: queues, sets: map[labelSet]metric.MeasurementOption{},
		finished:    in.counter("clew.applications.finished", "Applications that reached their final state."),
		ended:       in.counter("clew.containers.ended", "Containers that ended."),
		preemptions: in.counter("clew.preemptions", "Containers that were taken from a queue."),
		waited:      in.fractionCounter("clew.wait_seconds", "Time in logged waits that have ended."),
		duration: in.seconds("clew.application.duration", "From submission to the final state.",
			.1, .5, 1, 5, 15, 60, 300, 900, 3600, 4*3600, 12*3600, 24*3600),
		allocation: in.seconds("clew.container.allocation.duration", "From ask to grant.",
			.001, .005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 3600),
		launch: in.seconds("clew.container.launch.duration", "From grant to running.",
			.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300),
	}
}

// announce starts the counters of rare events at 0, since Prometheus sees no increase in a series' first sample.
func (t *transitions) announce(ctx context.Context, queues []*api.QueueStatus) {
	for _, queue := range queues {
		if !queue.GetLeaf() {
			continue
		}
		path := queue.GetPath()
		t.preemptions.Add(ctx, 0, t.labels(path))
		for _, outcome := range []string{outcomeSucceeded, outcomeFailed, outcomeKilled, outcomeEnded} {
			t.finished.Add(ctx, 0, t.labels(path, attribute.String("outcome", outcome)))
		}
		for _, outcome := range []string{outcomeSucceeded, outcomeFailed, outcomePreempted, outcomeLost, outcomeStopped} {
			t.ended.Add(ctx, 0, t.labels(path, attribute.String("outcome", outcome)))
		}
		for number := range api.WaitReason_name {
			if reason := api.WaitReason(number); reason != api.WaitReason_WAIT_REASON_UNSPECIFIED {
				t.waited.Add(ctx, 0, t.labels(path, attribute.String("reason", explain.Reason(reason))))
			}
		}
	}
}

// labels takes one more at most. It makes each set once: they are few, and every container needs three.
func (t *transitions) labels(queue string, more ...attribute.KeyValue) metric.MeasurementOption {
	name := labelSet{queue: t.queues.of(queue)}
	if len(more) > 0 {
		name.key, name.value = more[0].Key, more[0].Value.AsString()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sets[name] == nil {
		t.sets[name] = metric.WithAttributeSet(attribute.NewSet(append(slices.Clone(more), attribute.String("queue", name.queue))...))
	}
	return t.sets[name]
}

// observe sees an event with the state before it. The event may yet be refused by Apply.
func (t *transitions) observe(state *cluster.State, event *api.Event) {
	if !t.manager.Leading() {
		return
	}
	atMs := event.GetTimeMs()
	switch body := event.GetBody().(type) {
	case *api.Event_ContainerGranted:
		t.granted(state, body.ContainerGranted, atMs)
	case *api.Event_ContainerRunning:
		if container := liveContainer(state, body.ContainerRunning.GetContainerId()); container != nil {
			record := container.Record
			t.launch.Record(inSpan(container.App.Record, record.GetId(), cluster.Traced(record)),
				secondsBetween(record.GetGrantedMs(), atMs), t.labels(record.GetQueue()))
		}
	case *api.Event_ContainerEnded:
		if container := liveContainer(state, body.ContainerEnded.GetContainerId()); container != nil {
			queue, outcome := container.Record.GetQueue(), containerOutcome(body.ContainerEnded.GetExit())
			t.ended.Add(context.Background(), 1, t.labels(queue, attribute.String("outcome", outcome)))
			if outcome == outcomePreempted {
				t.preemptions.Add(context.Background(), 1, t.labels(queue))
			}
		}
	case *api.Event_ApplicationSubmitted:
		// The queue of a rejected application is whatever its user typed.
		if body.ApplicationSubmitted.GetRejection() != "" {
			t.finished.Add(context.Background(), 1, t.labels("", attribute.String("outcome", outcomeFailed)))
		}
	case *api.Event_WaitChanged, *api.Event_AttemptEnded:
		t.endWait(liveApplication(state, event), atMs)
	case *api.Event_MasterUnregistered:
		t.finish(liveApplication(state, event), outcomeOf(api.ApplicationState_APPLICATION_STATE_FINISHED, body.MasterUnregistered.GetFinalStatus()), atMs)
	case *api.Event_ApplicationFinished:
		t.finish(liveApplication(state, event), outcomeOf(body.ApplicationFinished.GetState(), body.ApplicationFinished.GetFinalStatus()), atMs)
	}
}

func (t *transitions) granted(state *cluster.State, grant *api.ContainerGranted, atMs int64) {
	id, idErr := cluster.ParseContainerID(grant.GetContainerId())
	key, keyErr := state.DemandKey(grant.GetDemand())
	app := state.Apps[id.Attempt.App]
	if idErr != nil || keyErr != nil || app == nil {
		return
	}
	if demand := app.Demand(key); demand != nil && demand.Record.GetCount() > 0 {
		traced := cluster.Traced(&api.Container{Ordinal: app.Record.GetContainersGranted() + 1, Demand: grant.GetDemand()})
		t.allocation.Record(inSpan(app.Record, grant.GetContainerId(), traced),
			secondsBetween(demand.Record.GetBatches()[0].GetAskedMs(), atMs), t.labels(app.Record.GetQueue()))
	}
}

func (t *transitions) endWait(app *api.Application, atMs int64) {
	if period := cluster.CurrentWait(app); period != nil {
		t.waited.Add(context.Background(), secondsBetween(period.GetStartedMs(), atMs),
			t.labels(app.GetQueue(), attribute.String("reason", explain.Reason(period.GetWait().GetReason()))))
	}
}

func (t *transitions) finish(app *api.Application, outcome string, atMs int64) {
	if app == nil {
		return
	}
	t.endWait(app, atMs)
	t.finished.Add(context.Background(), 1, t.labels(app.GetQueue(), attribute.String("outcome", outcome)))
	t.duration.Record(inSpan(app, app.GetId(), true), secondsBetween(app.GetSubmittedMs(), atMs), t.labels(app.GetQueue()))
}

func liveContainer(state *cluster.State, name string) *cluster.Container {
	id, _ := cluster.ParseContainerID(name) // A bad id finds nothing.
	return state.Containers[id]
}

func liveApplication(state *cluster.State, event *api.Event) *api.Application {
	if id, ok := cluster.AppOf(event); ok && state.Apps[id] != nil {
		return state.Apps[id].Record
	}
	return nil
}

// inSpan returns a context from which the SDK takes an exemplar, if the span is sure to be exported.
func inSpan(app *api.Application, name string, traced bool) context.Context {
	if !traced {
		return context.Background()
	}
	config := trace.SpanContextConfig{SpanID: trace.SpanID(cluster.SpanID(name)), TraceFlags: trace.FlagsSampled}
	copy(config.TraceID[:], app.GetTraceId())
	return trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(config))
}
