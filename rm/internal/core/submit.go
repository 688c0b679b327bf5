package core

import (
	"cmp"
	"context"
	"errors"
	"math"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/internal/text"
)

const issuedIDLifetimeMs = 24 * 60 * 60 * 1000

// ErrNotLive answers a command about an application that is not in the live state. History says
// whether it is over or never was.
var ErrNotLive = errors.New("the application is not live")

// NewApplication issues an id.
func (c *Core) NewApplication(user User) (*api.NewApplicationResponse, error) {
	if c.state.Cluster.GetLastApplication() == math.MaxInt32 {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "this cluster has used all its application ids; start a new log")
	}
	c.expireIDs()
	c.makeRoomForID()
	id := c.state.NextAppID().String()
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_ApplicationIdIssued{
		ApplicationIdIssued: &api.ApplicationIdIssued{ApplicationId: id, User: user.Name},
	}})
	return &api.NewApplicationResponse{ApplicationId: id, MaximumAllocation: c.maximumAllocation("root")}, nil
}

func (c *Core) maximumAllocation(queue string) *api.Resource {
	return c.state.Names().Proto(c.scheduler.MaximumAllocation(queue))
}

// expireIDs drops the unused ids that are too old.
func (c *Core) expireIDs() {
	for ; len(c.state.Issued) > 0; c.oldestIssued++ {
		issued := c.state.Issued[cluster.AppID{Cluster: c.state.Cluster.GetTimestampMs(), Sequence: c.oldestIssued}]
		if issued == nil {
			continue
		}
		if c.now-issued.GetIssuedMs() < issuedIDLifetimeMs {
			return
		}
		c.expireID(issued)
	}
	c.oldestIssued = c.state.Cluster.GetLastApplication()
}

func (c *Core) expireID(issued *api.IssuedId) {
	c.emit(managerActor, api.Cause_CAUSE_TIMEOUT, &api.Event{Body: &api.Event_ApplicationIdExpired{
		ApplicationIdExpired: &api.ApplicationIdExpired{ApplicationId: issued.GetApplicationId()},
	}})
}

// Submit accepts an application that Prepare has checked, or records why no queue takes it.
func (c *Core) Submit(user User, prepared *Prepared) (*api.SubmitApplicationResponse, error) {
	id := prepared.ID
	if app := c.state.Apps[id]; app != nil && app.Record.GetUser() == user.Name {
		return c.submitted(app)
	}
	if c.state.Issued[id].GetUser() != user.Name {
		return nil, ErrNotLive
	}
	if err := c.checkRoomForApp(user.Name); err != nil {
		return nil, err
	}
	event := &api.ApplicationSubmitted{Submission: prepared.submission, User: user.Name, Groups: user.Groups}
	event.TraceId, event.ParentSpanId = traceOf(id, prepared.submission.GetTraceparent())
	err := c.admit(user, event)
	switch api.KindOf(err) {
	case api.ErrorKind_ERROR_KIND_REJECTED, api.ErrorKind_ERROR_KIND_DENIED:
		event.Queue, event.Rejection = prepared.submission.GetQueue(), text.Cut(err.Error(), text.MaxDiagnosticsBytes)
	default:
		if err != nil {
			return nil, err
		}
		event.Launch = prepared.launch
	}
	c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_ApplicationSubmitted{ApplicationSubmitted: event}})
	if err != nil {
		return nil, err
	}
	return c.submitted(c.state.Apps[id])
}

// admit fills in what the manager decides about a submission.
func (c *Core) admit(user User, event *api.ApplicationSubmitted) error {
	submission, config := event.GetSubmission(), c.state.Config
	admission, err := c.scheduler.Admit(user, submission)
	if err != nil {
		return err
	}
	event.Queue, event.Priority, event.Label = admission.Queue, admission.Priority, admission.Label
	if admission.LifetimeMs > 0 {
		event.DeadlineMs = c.now + admission.LifetimeMs
	}
	event.MaxAttempts = 1
	if submission.GetUnmanaged() {
		return nil
	}
	event.MaxAttempts = max(1, min(cmp.Or(submission.GetMaxAttempts(), config.GetDefaultMaxAttempts()), config.GetGlobalMaxAttempts()))
	requested, err := c.state.Names().Vector(submission.GetMasterResource())
	if err == nil {
		requested, err = c.scheduler.Normalize(admission.Queue, cmp.Or(submission.GetMasterLabel(), admission.Label), requested)
	}
	if err != nil {
		return api.Errorf(api.KindOf(err), "the master's container: %v", err)
	}
	event.MasterResource = c.state.Names().Proto(requested)
	return nil
}

// submitted answers a submission, or the repeat of one.
func (c *Core) submitted(app *cluster.App) (*api.SubmitApplicationResponse, error) {
	c.Settle()
	response, err := Resubmitted(app.Record)
	if err != nil {
		return nil, err
	}
	if wait := c.Wait(app.ID); wait.GetMaster() {
		response.Diagnostics = explain.Wait(wait)
	}
	if app.Record.GetSubmission().GetUnmanaged() {
		response.MasterToken = c.masterToken(app.AttemptID())
	}
	return response, nil
}

// Resubmitted is the answer to a repeated submission, from the application's record.
func Resubmitted(app *api.Application) (*api.SubmitApplicationResponse, error) {
	if app.GetState() == api.ApplicationState_APPLICATION_STATE_FAILED && len(app.GetAttempts()) == 0 {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_REJECTED, "%s", app.GetDiagnostics())
	}
	return &api.SubmitApplicationResponse{Queue: app.GetQueue()}, nil
}

// traceOf joins the submitter's trace, or starts one. As W3C asks, a malformed parent starts one too.
func traceOf(id cluster.AppID, traceparent string) (traceID, parentID []byte) {
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	parent := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
	if !parent.IsValid() {
		return cluster.TraceID(id), nil
	}
	parentTrace, parentSpan := parent.TraceID(), parent.SpanID()
	return parentTrace[:], parentSpan[:]
}
