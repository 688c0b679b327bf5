package ipc

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/yarnpb"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

// Hadoop's lists have no pages, and clew's history has no end. These keep a reply inside what a Java client takes.
const (
	maxListedUnfinished = 50_000
	maxListedFinished   = 10_000
	maxListedTextBytes  = 1024
	pageSize            = 1000
)

const (
	notAvailable = "N/A"
	defaultLabel = "<DEFAULT_PARTITION>"
)

func (m manager) report(ctx context.Context, id *yarnpb.AppID) (*api.GetApplicationResponse, error) {
	found, err := adapter.Call(ctx, m.Client.GetApplication, &api.GetApplicationRequest{ApplicationId: id.ID().String()})
	return found, missing(err, classNoApp)
}

func (m manager) application(ctx context.Context, r *yarnpb.AppRequest) (*yarnpb.AppResponse, error) {
	found, err := m.report(ctx, r.GetId())
	if err != nil {
		return nil, err
	}
	report := m.appReport(found.GetReport())
	if token := found.GetMasterToken(); token != "" {
		report.MasterToken = credentials.Wrap(token, credentials.KindMaster, "").Proto()
	}
	return &yarnpb.AppResponse{Report: report}, nil
}

func (m manager) applications(ctx context.Context, r *yarnpb.AppsRequest) (*yarnpb.AppsResponse, error) {
	// Hadoop's periods include their end.
	until := func(ms int64) int64 {
		if ms <= 0 || ms == math.MaxInt64 {
			return 0
		}
		return ms + 1
	}
	filter := &api.ListApplicationsRequest{
		Types: r.GetTypes(), Users: r.GetUsers(), Queues: r.GetQueues(), Tags: r.GetTags(), Name: r.GetName(), ChildQueues: true,
		SinceMs: r.GetStartedFromMs(), UntilMs: until(r.GetStartedToMs()), FinishedSinceMs: r.GetFinishedFromMs(), FinishedUntilMs: until(r.GetFinishedToMs()),
	}
	response, limit := &yarnpb.AppsResponse{}, int64(math.MaxInt64)
	if r.Limit != nil {
		limit = r.GetLimit()
	}
	for _, part := range []struct {
		states []api.ApplicationState
		most   int64
	}{{unfinished(), maxListedUnfinished}, {finished(), maxListedFinished}} {
		filter.States = slices.DeleteFunc(part.states, func(state api.ApplicationState) bool {
			return len(r.GetStates()) > 0 && !slices.Contains(r.GetStates(), appState(state))
		})
		if len(filter.States) == 0 {
			continue
		}
		reports, err := m.list(ctx, filter, min(part.most, limit-int64(len(response.Reports))))
		if err != nil {
			return nil, err
		}
		response.Reports = append(response.Reports, reports...)
	}
	return response, nil
}

func unfinished() []api.ApplicationState {
	return []api.ApplicationState{api.ApplicationState_APPLICATION_STATE_ACCEPTED, api.ApplicationState_APPLICATION_STATE_RUNNING}
}

func finished() []api.ApplicationState {
	return []api.ApplicationState{
		api.ApplicationState_APPLICATION_STATE_FINISHED, api.ApplicationState_APPLICATION_STATE_FAILED, api.ApplicationState_APPLICATION_STATE_KILLED,
	}
}

// list returns the newest applications that match.
func (m manager) list(ctx context.Context, filter *api.ListApplicationsRequest, most int64) (reports []*yarnpb.AppReport, _ error) {
	for filter.PageToken = ""; int64(len(reports)) < most; {
		filter.PageSize = int32(min(pageSize, most-int64(len(reports))))
		page, err := adapter.Call(ctx, m.Client.ListApplications, filter)
		if err != nil {
			return nil, err
		}
		for _, listed := range page.GetReports() {
			report := m.appReport(listed)
			report.Diagnostics = new(text.Cut(report.GetDiagnostics(), maxListedTextBytes))
			reports = append(reports, report)
		}
		if filter.PageToken = page.GetNextPageToken(); filter.PageToken == "" {
			break
		}
	}
	return reports, nil
}

func appState(state api.ApplicationState) yarnpb.AppState {
	return yarnpb.AppState(yarnpb.AppState_value["APP_STATE_"+yarnview.Name(state)])
}

// masterAddress is what a master registered. Clients of MapReduce, Tez and Flink dial it.
func masterAddress(attempt *api.Attempt) (host *string, port *int32) {
	if state := attempt.GetState(); attempt.GetRegisteredMs() == 0 || state == api.AttemptState_ATTEMPT_STATE_FAILED || state == api.AttemptState_ATTEMPT_STATE_KILLED {
		return new(notAvailable), new(int32(-1))
	}
	return new(attempt.GetHost()), new(attempt.GetPort())
}

func (m manager) appReport(from *api.ApplicationReport) *yarnpb.AppReport {
	app, submission := from.GetApplication(), from.GetApplication().GetSubmission()
	attempt, lifetime := yarnview.LastAttempt(app), yarnpb.TimeoutKind_TIMEOUT_KIND_LIFETIME
	expiry, remaining := yarnview.Expiry(from)
	report := &yarnpb.AppReport{
		Id: appID(app.GetId()), User: new(app.GetUser()), Queue: new(cmp.Or(app.GetQueue(), submission.GetQueue())),
		Name: new(submission.GetName()), Type: new(submission.GetType()), Tags: submission.GetTags(), Unmanaged: new(submission.GetUnmanaged()),
		State: appState(app.GetState()).Enum(), FinalStatus: yarnpb.FinalStatus(app.GetFinalStatus()).Enum(), // The numbers are the same.
		Diagnostics: new(from.GetDiagnostics()), Progress: new(from.GetProgress()), Priority: priority(app.GetPriority()), Usage: m.usage(from),
		TrackingUrl: new(yarnview.TrackingURL(m.URL, app)), OriginalUrl: new(cmp.Or(attempt.GetTrackingUrl(), notAvailable)),
		SubmittedMs: new(app.GetSubmittedMs()), StartedMs: new(app.GetSubmittedMs()), LaunchedMs: new(yarnview.LaunchMs(app)), FinishedMs: new(app.GetFinishedMs()),
		Label: new(cmp.Or(app.GetLabel(), "<Not set>")), MasterLabel: new(cmp.Or(submission.GetMasterLabel(), app.GetLabel(), defaultLabel)),
		Timeouts: []*yarnpb.AppTimeout{{Kind: &lifetime, Value: &yarnpb.AppTimeout_Value{Kind: &lifetime, Expiry: &expiry, RemainingSeconds: &remaining}}},
		Attempt:  &yarnpb.AttemptID{App: appID(app.GetId()), Number: new(int32(len(app.GetAttempts())))},
	}
	if state, known := yarnpb.LogState_value["LOG_STATE_"+yarnview.Name(from.GetLogAggregation())]; known {
		report.Logs = yarnpb.LogState(state).Enum()
	}
	report.Host, report.Port = masterAddress(attempt)
	return report
}

func (m manager) usage(from *api.ApplicationReport) *yarnpb.Usage {
	used, reserved, total := from.GetAllocated(), from.GetReserved(), from.GetUsage()
	usage := &yarnpb.Usage{
		Containers: new(from.GetContainers()), ReservedContainers: new(from.GetReservedContainers()), Used: m.units.write(used), Reserved: m.units.write(reserved),
		Needed:    m.units.write(&api.Resource{MemoryMb: used.GetMemoryMb() + reserved.GetMemoryMb(), Vcores: used.GetVcores() + reserved.GetVcores()}),
		MbSeconds: new(total.GetYarnMbSeconds()), VcoreSeconds: new(total.GetYarnVcoreSeconds()),
		PreemptedMbSeconds: new(total.GetPreemptedMbMs() / 1000), PreemptedVcoreSeconds: new(total.GetPreemptedVcoreMs() / 1000),
		QueuePercent: new(float32(100 * from.GetQueueShare())), ClusterPercent: new(float32(100 * from.GetClusterShare())),
	}
	usage.Seconds = []*yarnpb.NamedAmount{{Key: new(memoryName), Value: usage.MbSeconds}, {Key: new(vcoresName), Value: usage.VcoreSeconds}}
	for name, ms := range total.GetNamedMs() {
		usage.Seconds = append(usage.Seconds, &yarnpb.NamedAmount{Key: &name, Value: new(ms / 1000)})
	}
	usage.PreemptedSeconds = []*yarnpb.NamedAmount{{Key: new(memoryName), Value: usage.PreemptedMbSeconds}, {Key: new(vcoresName), Value: usage.PreemptedVcoreSeconds}}
	return usage
}
