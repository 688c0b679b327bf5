package ipc

import (
	"cmp"
	"context"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// maxListedContainers keeps a reply inside what a Java client takes.
const maxListedContainers = 100_000

func (m manager) attempts(ctx context.Context, r *yarnpb.AppRequest) (*yarnpb.AttemptsResponse, error) {
	found, err := m.report(ctx, r.GetId())
	app := found.GetReport().GetApplication()
	return &yarnpb.AttemptsResponse{Reports: each(app.GetAttempts(), func(attempt *api.Attempt) *yarnpb.AttemptReport { return m.attemptReport(app, attempt) })}, err
}

func (m manager) attempt(ctx context.Context, r *yarnpb.AttemptRequest) (*yarnpb.AttemptResponse, error) {
	app, attempt, err := m.findAttempt(ctx, r.GetId())
	return &yarnpb.AttemptResponse{Report: m.attemptReport(app, attempt)}, err
}

func (m manager) findAttempt(ctx context.Context, id *yarnpb.AttemptID) (*api.Application, *api.Attempt, error) {
	found, err := m.report(ctx, id.GetApp())
	app := found.GetReport().GetApplication()
	for _, attempt := range app.GetAttempts() {
		if attempt.GetId() == id.ID().String() {
			return app, attempt, nil
		}
	}
	return nil, nil, cmp.Or(err, throw(classNoAttempt, "there is no %s", id.ID()))
}

func (m manager) attemptReport(app *api.Application, attempt *api.Attempt) *yarnpb.AttemptReport {
	report := &yarnpb.AttemptReport{
		Id: attemptID(attempt.GetId()), State: yarnpb.AttemptState(yarnpb.AttemptState_value["ATTEMPT_STATE_"+yarnview.Name(attempt.GetState())]).Enum(),
		TrackingUrl: new(yarnview.TrackingURL(m.URL, app)), OriginalUrl: new(cmp.Or(attempt.GetTrackingUrl(), notAvailable)),
		Diagnostics: new(attempt.GetDiagnostics()), StartedMs: new(attempt.GetStartedMs()), FinishedMs: new(attempt.GetEndedMs()),
	}
	if attempt != yarnview.LastAttempt(app) {
		report.TrackingUrl = new(yarnview.AppPage(m.URL, app.GetId()))
	}
	if master := attempt.GetMasterContainerId(); master != "" {
		report.Master = containerID(master)
	}
	report.Host, report.Port = masterAddress(attempt)
	return report
}

// containers lists those that have not ended, as YARN's manager does.
func (m manager) containers(ctx context.Context, r *yarnpb.AttemptRequest) (*yarnpb.ContainersResponse, error) {
	app, attempt, err := m.findAttempt(ctx, r.GetId())
	if err != nil {
		return nil, err
	}
	response, filter := &yarnpb.ContainersResponse{}, &api.ListContainersRequest{ApplicationId: app.GetId(), AttemptId: attempt.GetId(), LiveOnly: true}
	if attempt == yarnview.LastAttempt(app) && app.GetSubmission().GetKeepContainers() {
		filter.AttemptId = "" // It has inherited the others.
	}
	for more := true; more && len(response.Reports) < maxListedContainers; more = filter.PageToken != "" {
		page, err := adapter.Call(ctx, m.Client.ListContainers, filter)
		if err != nil {
			return nil, err
		}
		for _, container := range page.GetContainers() {
			response.Reports = append(response.Reports, m.containerReport(container, app.GetUser(), page.GetNodeUrls()[container.GetNodeId()]))
		}
		filter.PageToken = page.GetNextPageToken()
	}
	return response, nil
}

func (m manager) container(ctx context.Context, r *yarnpb.ContainerRequest) (*yarnpb.ContainerResponse, error) {
	if _, _, err := m.findAttempt(ctx, r.GetId().GetAttempt()); err != nil {
		return nil, err
	}
	found, err := adapter.Call(ctx, m.Operator.GetContainer, &api.GetContainerRequest{ContainerId: r.GetId().ID().String()})
	return &yarnpb.ContainerResponse{Report: m.containerReport(found.GetContainer(), found.GetUser(), found.GetNodeUrl())}, missing(err, classNoContainer)
}

func (m manager) containerReport(container *api.Container, user, nodeURL string) *yarnpb.ContainerReport {
	status := containerStatus(container.GetId(), container.GetExit())
	return &yarnpb.ContainerReport{
		Id: status.Id, State: status.State, Diagnostics: status.Diagnostics, ExitStatus: status.ExitStatus,
		Resource: m.units.write(container.GetResource()), Node: nodeID(container.GetNodeId()), NodeUrl: &nodeURL, Priority: priority(container.GetDemand().GetPriority()),
		CreatedMs: new(container.GetGrantedMs()), FinishedMs: new(container.GetEndedMs()), LogUrl: new(yarnview.LogsURL(m.URL, container.GetId(), user)),
	}
}
