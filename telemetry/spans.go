package telemetry

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/internal/text"
)

// Every span, drawn or exported, is made here. A finished span may use only what can no longer
// change in its record: it is made again after a crash, and a store merges only equal repeats.
// An application can still move, so its queue is on the root and the containers and nowhere else.

const (
	nameApplication = "application"
	nameAttempt     = "attempt"
	nameQueueing    = "queueing"
	nameMasterStart = "master start"
	nameLoggedWait  = "wait: " // The reason follows.
	nameMaster      = "master"
	nameContainer   = "container"
	nameWait        = "wait"
	nameLocalize    = "localize"
	nameRun         = "run"
)

// maxTextBytes bounds a message or a user's text in a span, and with that the size of an upload.
const maxTextBytes = 1 << 10

// containerAttributes is about how many an ended container has.
const containerAttributes = 16

func newSpan(idName string, parent []byte, name string, startedMs, endedMs int64, attributes attributes) *api.Span {
	if endedMs != 0 {
		endedMs = max(endedMs, startedMs)
	}
	return &api.Span{Id: cluster.SpanID(idName), ParentId: parent, Name: name, StartedMs: startedMs, EndedMs: endedMs, Attributes: attributes}
}

func isOpen(span *api.Span) bool { return span.GetEndedMs() == 0 }

// rootSpan lasts until the application is closed, so that it holds the master's exit too.
func rootSpan(app *api.Application, usage *api.Usage) *api.Span {
	a := attributes{}
	a.text(keyApplication, app.GetId())
	a.text(keyApplicationName, app.GetSubmission().GetName())
	a.text(keyApplicationType, app.GetSubmission().GetType())
	a.text(keyTags, strings.Join(app.GetSubmission().GetTags(), ","))
	a.text(keyUser, app.GetUser())
	a.text(keyQueue, app.GetQueue())
	a.text(keyState, enumLabel(app.GetState(), "APPLICATION_STATE_"))
	a.number(keyContainers, app.GetContainersGranted())
	a.number(keyContainersFailed, app.GetContainersFailed())
	a.number(keyContainersPreempted, app.GetContainersPreempted())
	a.usage(usage)
	span := newSpan(app.GetId(), app.GetParentSpanId(), nameApplication, app.GetSubmittedMs(), app.GetClosedMs(), a)
	span.Detail = a[keyApplicationName]
	if cluster.Finished(app) {
		outcome := applicationOutcome(app)
		a.text(keyOutcome, outcome)
		if outcome == outcomeFailed || outcome == outcomeKilled {
			span.Error = text.Cut(cmp.Or(app.GetDiagnostics(), outcome), maxTextBytes)
		}
	}
	return span
}

// attemptSpans returns the attempt, then its queueing and its master's start as far as it came.
func attemptSpans(app *api.Application, index int) []*api.Span {
	attempt := app.GetAttempts()[index]
	id, endedMs := attempt.GetId(), attempt.GetEndedMs()
	named := func() attributes { return attributes{keyApplication: app.GetId(), keyAttempt: id} }

	a := named()
	a.text(keyState, enumLabel(attempt.GetState(), "ATTEMPT_STATE_"))
	a.text(keyNode, attempt.GetMasterNodeId())
	a.number(keyContainers, attempt.GetContainers())
	whole := newSpan(id, cluster.SpanID(app.GetId()), nameAttempt, attempt.GetStartedMs(), endedMs, a)
	whole.Detail = strconv.Itoa(index + 1)
	if attempt.GetState() > api.AttemptState_ATTEMPT_STATE_FINISHED {
		a.number(keyExitStatus, int64(attempt.GetExitStatus()))
		whole.Error = text.Cut(cmp.Or(attempt.GetDiagnostics(), a[keyState]), maxTextBytes)
	}
	spans := []*api.Span{whole}

	startingMs := attempt.GetStartedMs()
	if !app.GetSubmission().GetUnmanaged() {
		startingMs = attempt.GetAllocatedMs()
		spans = append(spans, newSpan(id+" queueing", whole.GetId(), nameQueueing, attempt.GetStartedMs(), cmp.Or(startingMs, endedMs), named()))
	}
	if startingMs != 0 {
		start := newSpan(id+" start", whole.GetId(), nameMasterStart, startingMs, cmp.Or(attempt.GetRegisteredMs(), endedMs), named())
		if attempt.GetRegisteredMs() == 0 {
			start.Error = whole.GetError()
		}
		spans = append(spans, start)
	}
	return spans
}

// waitSpans returns the logged waits that the record holds. One that took no time has no span,
// so no two start together and the start can name them.
func waitSpans(app *api.Application) []*api.Span {
	var spans []*api.Span
	for _, period := range app.GetWaits() {
		if period.GetEndedMs() == period.GetStartedMs() {
			continue
		}
		wait := period.GetWait()
		a := attributes{keyApplication: app.GetId(), keyWaitReason: explain.Reason(wait.GetReason())}
		a.text(keyWaitQueue, wait.GetQueue())
		a.text(keyWaitSetting, wait.GetSetting())
		a.text(keyWaitExplanation, explain.Wait(wait))
		idName := fmt.Sprintf("%s wait %d", app.GetId(), period.GetStartedMs())
		spans = append(spans, newSpan(idName, cluster.SpanID(app.GetId()), nameLoggedWait+a[keyWaitReason], period.GetStartedMs(), period.GetEndedMs(), a))
	}
	return spans
}

// containerSpans returns the container, then its wait, localization and run as far as it came.
func containerSpans(app *api.Application, container *api.Container, nowMs int64) ([]*api.Span, error) {
	id, err := cluster.ParseContainerID(container.GetId())
	if err != nil {
		return nil, err
	}
	name, endedMs := container.GetId(), container.GetEndedMs()
	named := attributes{keyApplication: app.GetId(), keyContainer: name, keyNode: container.GetNodeId()} // Its parts share them.
	askedMs := min(container.GetAskedMs(), container.GetGrantedMs())

	a := make(attributes, containerAttributes)
	maps.Copy(a, named)
	a.text(keyUser, app.GetUser())
	a.text(keyQueue, container.GetQueue())
	a.text(keyTask, container.GetTask())
	a.size(container.GetResource())
	usage := &api.Usage{}
	cluster.Bill(usage, container, cmp.Or(endedMs, nowMs))
	a.usage(usage)
	whole := newSpan(name, cluster.SpanID(id.Attempt.String()), nameContainer, askedMs, endedMs, a)
	whole.Detail = strconv.FormatInt(id.Sequence, 10)
	if container.GetDemand().GetMaster() {
		whole.Name, whole.Detail = nameMaster, ""
	} else if a[keyTask] != "" {
		whole.Detail += " (" + a[keyTask] + ")"
	}
	if by := container.GetPreemption(); by != nil {
		a.text(keyPreemptedFor, by.GetApplicationId())
		whole.Links = []*api.Span_Link{{TraceId: by.GetTraceId(), SpanId: cluster.SpanID(by.GetApplicationId())}}
	}

	spans := []*api.Span{whole, newSpan(name+" wait", whole.GetId(), nameWait, askedMs, container.GetGrantedMs(), named)}
	if startedMs := container.GetLocalizingMs(); startedMs != 0 {
		spans = append(spans, newSpan(name+" localize", whole.GetId(), nameLocalize, startedMs, cmp.Or(container.GetRunningMs(), endedMs), named))
	}
	if startedMs := container.GetRunningMs(); startedMs != 0 {
		spans = append(spans, newSpan(name+" run", whole.GetId(), nameRun, startedMs, endedMs, named))
	}

	if exit := container.GetExit(); exit != nil {
		a.text(keyOutcome, containerOutcome(exit))
		a.text(keyExitReason, enumLabel(exit.GetReason(), "EXIT_REASON_"))
		a.number(keyExitStatus, int64(exit.GetStatus()))
		a.number(keyPeakMemory, cluster.PeakMb(container))
		a.thousandths(keyCPUSeconds, exit.GetCpuMs())
		if wentWrong(exit) {
			whole.Error = text.Cut(explain.Exit(exit), maxTextBytes)
			if last := spans[len(spans)-1]; last.GetName() != nameWait {
				last.Error = whole.GetError()
			}
		}
	}
	return spans, nil
}
