package ipc

import (
	"context"
	"math"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/conf"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/rpc"
)

func (m manager) clientMethods() hrpc.Protocol {
	lists := make(turns, maxOpenLists)
	return hrpc.Protocol{
		"getNewApplication":           hrpc.Handle(m.newApplication),
		"submitApplication":           hrpc.Handle(m.submit),
		"forceKillApplication":        hrpc.Handle(m.kill),
		"moveApplicationAcrossQueues": hrpc.Handle(m.move),
		"updateApplicationPriority":   hrpc.Handle(m.updatePriority),
		"updateApplicationTimeouts":   hrpc.Handle(m.updateTimeouts),
		"failApplicationAttempt":      hrpc.Handle(m.failAttempt),
		"signalToContainer":           hrpc.Handle(m.signal),

		"getApplicationReport":        hrpc.Handle(m.application),
		"getApplications":             hrpc.Handle(inTurn(lists, m.applications)),
		"getApplicationAttemptReport": hrpc.Handle(m.attempt),
		"getApplicationAttempts":      hrpc.Handle(m.attempts),
		"getContainerReport":          hrpc.Handle(m.container),
		"getContainers":               hrpc.Handle(inTurn(lists, m.containers)),

		"getClusterMetrics":    hrpc.Handle(m.nodeCounts),
		"getClusterNodes":      hrpc.Handle(inTurn(lists, m.nodes)),
		"getClusterNodeLabels": hrpc.Handle(m.labels),
		"getResourceTypeInfo":  hrpc.Handle(m.resourceTypes),
		"getQueueInfo":         hrpc.Handle(inTurn(lists, m.queue)),
		"getQueueUserAcls":     hrpc.Handle(m.queueRights),
		"getResourceProfiles":  hrpc.Handle(noProfiles),
		"getResourceProfile":   hrpc.Handle(noProfiles),
	}
}

// maxOpenLists bounds the memory of the lists that are being gathered, each of which may take 100 MB.
const maxOpenLists = 4

// turns has a place for each call that may run at once.
type turns chan struct{}

func inTurn[Request, Response any](places turns, answer func(context.Context, Request) (Response, error)) func(context.Context, Request) (Response, error) {
	return func(ctx context.Context, request Request) (none Response, _ error) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			return answer(ctx, request)
		case <-ctx.Done():
			return none, rpc.WithCause(ctx, ctx.Err())
		}
	}
}

// noProfiles is YARN's own answer by default, which clients expect and pass over.
func noProfiles(context.Context, *yarnpb.Empty) (*yarnpb.Empty, error) {
	return nil, throw(classNoFeature, "clew has no resource profiles; give each size in full")
}

func (m manager) newApplication(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.NewApplicationResponse, error) {
	issued, err := adapter.Call(ctx, m.Client.NewApplication, &api.NewApplicationRequest{})
	return &yarnpb.NewApplicationResponse{Id: appID(issued.GetApplicationId()), Maximum: m.units.maximum(issued.GetMaximumAllocation())}, err
}

func (m manager) submit(ctx context.Context, r *yarnpb.SubmitRequest) (*yarnpb.Empty, error) {
	request, err := m.submitRequest(r.GetSubmission())
	if err == nil {
		_, err = adapter.Call(ctx, m.Client.SubmitApplication, request)
	}
	return nil, err
}

func (m manager) submitRequest(s *yarnpb.Submission) (_ *api.SubmitApplicationRequest, err error) {
	if s.GetReservation() != nil {
		return nil, throw(classYarn, "clew has no reservations; submit to a queue")
	}
	submission := &api.Submission{
		ApplicationId: s.GetId().ID().String(), Name: s.GetName(), Type: s.GetType(), Queue: s.GetQueue(), Tags: s.GetTags(), Label: s.GetLabel(),
		Unmanaged: s.GetUnmanaged(), MaxAttempts: max(0, s.GetMaxAttempts()), KeepContainers: s.GetKeepContainers(), FailureWindowMs: max(0, s.GetFailureWindowMs()),
	}
	if s.GetPriority() != nil {
		submission.Priority = new(s.GetPriority().GetValue())
	}
	for _, timeout := range s.GetTimeouts() {
		submission.LifetimeMs = 1000 * min(max(0, timeout.GetSeconds()), math.MaxInt32)
	}
	for _, acl := range s.GetLaunch().GetAcls() {
		parsed := conf.ParseACL(acl.GetAcl())
		if allowed := (&api.Acl{Everyone: parsed.Everyone, Users: parsed.Users, Groups: parsed.Groups}); acl.GetKind() == yarnpb.AccessKind_ACCESS_KIND_MODIFY {
			submission.ModifyAcl = allowed
		} else {
			submission.ViewAcl = allowed
		}
	}
	request := &api.SubmitApplicationRequest{Submission: submission}
	if s.GetUnmanaged() {
		return request, nil
	}
	request.MasterLaunch = launchSpec(s.GetLaunch())
	submission.Traceparent = request.MasterLaunch.GetEnvironment()["TRACEPARENT"]
	size := s.GetResource()
	for _, ask := range s.GetMasterAsks() {
		if ask.GetPlace() != anyPlace {
			continue
		} else if !ask.GetRelaxLocality() {
			return nil, throw(classBadAsk, "clew cannot pin a master to a host or a rack; give it a node label")
		}
		size, submission.MasterLabel = ask.GetResource(), ask.GetLabel()
	}
	submission.MasterResource, err = m.units.read(size)
	return request, err
}

func (m manager) kill(ctx context.Context, r *yarnpb.KillRequest) (*yarnpb.DoneResponse, error) {
	_, err := adapter.Call(ctx, m.Client.KillApplication, &api.KillApplicationRequest{ApplicationId: r.GetId().ID().String(), Reason: r.GetReason()})
	return &yarnpb.DoneResponse{Done: new(true)}, missing(err, classNoApp)
}

// move leaves "not found" a plain exception, since it may be the queue.
func (m manager) move(ctx context.Context, r *yarnpb.MoveRequest) (*yarnpb.Empty, error) {
	if _, err := m.report(ctx, r.GetId()); err != nil {
		return nil, err
	}
	_, err := adapter.Call(ctx, m.Client.MoveApplication, &api.MoveApplicationRequest{ApplicationId: r.GetId().ID().String(), Queue: r.GetQueue()})
	return nil, err
}

func (m manager) updatePriority(ctx context.Context, r *yarnpb.PriorityRequest) (*yarnpb.PriorityResponse, error) {
	updated, err := adapter.Call(ctx, m.Client.UpdateApplication, &api.UpdateApplicationRequest{ApplicationId: r.GetId().ID().String(), Priority: new(r.GetPriority().GetValue())})
	return &yarnpb.PriorityResponse{Priority: priority(updated.GetPriority())}, missing(err, classNoApp)
}

func (m manager) updateTimeouts(ctx context.Context, r *yarnpb.TimeoutsRequest) (*yarnpb.TimeoutsResponse, error) {
	if len(r.GetDeadlines()) != 1 {
		return nil, throw(classYarn, "give one timeout, the lifetime")
	}
	asked := r.GetDeadlines()[0]
	deadline, err := time.Parse(yarnview.ExpiryLayout, asked.GetTime())
	if err != nil || time.Until(deadline) < time.Millisecond {
		return nil, throw(classYarn, "%.100q is not a time in the future, in the form %s", asked.GetTime(), yarnview.ExpiryLayout)
	}
	updated, err := adapter.Call(ctx, m.Client.UpdateApplication, &api.UpdateApplicationRequest{ApplicationId: r.GetId().ID().String(), DeadlineMs: new(deadline.UnixMilli())})
	// The yarn command takes any other text than its own to mean that the queue's maximum applied.
	if granted := time.UnixMilli(updated.GetDeadlineMs()); granted.Before(deadline) {
		asked.Time = new(granted.In(deadline.Location()).Format(yarnview.ExpiryLayout))
	}
	return &yarnpb.TimeoutsResponse{Deadlines: []*yarnpb.Deadline{asked}}, missing(err, classNoApp)
}

func (m manager) failAttempt(ctx context.Context, r *yarnpb.AttemptRequest) (*yarnpb.Empty, error) {
	_, err := adapter.Call(ctx, m.Operator.FailAttempt, &api.FailAttemptRequest{AttemptId: r.GetId().ID().String()})
	return nil, missing(err, classNoAttempt)
}

func (m manager) signal(ctx context.Context, r *yarnpb.SignalRequest) (*yarnpb.Empty, error) {
	_, err := adapter.Call(ctx, m.Operator.SignalContainer, signalRequest(r))
	return nil, missing(err, classNoContainer)
}
