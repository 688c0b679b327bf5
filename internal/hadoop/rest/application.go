package rest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

// find returns the application that the path names.
func (m *manager) find(x *exchange) (*api.GetApplicationResponse, error) {
	id, err := x.appID()
	if err != nil {
		return nil, err
	}
	found, err := adapter.Call(x.ctx, m.Client.GetApplication, &api.GetApplicationRequest{ApplicationId: id.String()})
	return found, instead(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, notFound("app with id: %s not found", id))
}

func (m *manager) report(x *exchange) (*api.ApplicationReport, error) {
	found, err := m.find(x)
	return found.GetReport(), err
}

// about makes a handler of an answer about the application that the path names.
func (m *manager) about(answer func(*exchange, *api.ApplicationReport) error) func(*exchange) error {
	return func(x *exchange) error {
		report, err := m.report(x)
		if err != nil {
			return err
		}
		return answer(x, report)
	}
}

func (m *manager) application(x *exchange) error {
	report, err := m.report(x)
	if err != nil {
		return err
	}
	omit, err := x.deselected()
	if err != nil {
		return err
	}
	return m.show(x, "app", wrapped, func(v view) { v.application(report, omit) })
}

var deselectable = []string{"resourceRequests", "timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceInfo"}

// deselected returns the fields that the caller does not want.
func (x *exchange) deselected() (map[string]bool, error) {
	omit := map[string]bool{}
	for _, item := range x.items("deSelects") {
		i := slices.IndexFunc(deselectable, func(field string) bool { return strings.EqualFold(field, item) })
		if i < 0 {
			return nil, badRequest("Invalid deSelects string %s specified. It should be one of [%s]", item, strings.Join(deselectable, ", "))
		}
		omit[deselectable[i]] = true
	}
	return omit, nil
}

func (v view) application(report *api.ApplicationReport, omit map[string]bool) {
	app := report.GetApplication()
	submission, attempt := app.GetSubmission(), yarnview.LastAttempt(app)
	v.text("id", app.GetId())
	v.text("user", app.GetUser())
	v.text("name", submission.GetName())
	v.text("queue", app.GetQueue())
	v.text("state", yarnview.Name(app.GetState()))
	v.text("finalStatus", yarnview.FinalStatus(app.GetFinalStatus()))
	v.percent("progress", float64(report.GetProgress()))
	v.tracking(app)
	v.text("diagnostics", report.GetDiagnostics())
	v.long("clusterId", v.cluster.GetTimestampMs())
	v.text("applicationType", submission.GetType())
	v.text("applicationTags", strings.Join(submission.GetTags(), ","))
	v.int("priority", app.GetPriority())
	v.long("startedTime", app.GetSubmittedMs())
	v.long("launchTime", yarnview.LaunchMs(app))
	v.long("finishedTime", app.GetFinishedMs())
	v.long("elapsedTime", yarnview.ElapsedMs(app.GetSubmittedMs(), app.GetFinishedMs(), report.GetNowMs()))
	if attempt.GetMasterContainerId() != "" && report.GetMayView() {
		v.text("amContainerLogs", yarnview.LogsURL(v.base, attempt.GetMasterContainerId(), app.GetUser()))
		v.text("amHostHttpAddress", attempt.GetMasterNodeId())
	}
	if attempt.GetHost() != "" && attempt.GetPort() > 0 && report.GetMayView() {
		v.text("amRPCAddress", attempt.GetHost()+":"+strconv.Itoa(int(attempt.GetPort())))
	}
	v.text("masterNodeId", attempt.GetMasterNodeId())
	v.holdings(report)
	v.spending(report)
	if !omit["resourceRequests"] && report.GetMayView() {
		list(v.document, "resourceRequests", report.GetDemands(), v.request)
	}
	if report.GetMayView() {
		v.text("logAggregationStatus", yarnview.Name(report.GetLogAggregation()))
	}
	v.bool("unmanagedApplication", submission.GetUnmanaged())
	if !omit["appNodeLabelExpression"] {
		v.text("appNodeLabelExpression", app.GetLabel())
	}
	if !omit["amNodeLabelExpression"] && !submission.GetUnmanaged() {
		v.text("amNodeLabelExpression", cmp.Or(submission.GetMasterLabel(), app.GetLabel()))
	}
	if !omit["resourceInfo"] && !cluster.Finished(app) {
		v.usages("resourceInfo", usage{app.GetLabel(), report.GetAllocated(), report.GetReserved(), report.GetPending(),
			&masterUsage{used: app.GetMasterResource()}})
	}
	if !omit["timeouts"] {
		v.object("timeouts", func() { v.timeouts(report) })
	}
}

func (v view) tracking(app *api.Application) {
	switch {
	case app.GetState() == api.ApplicationState_APPLICATION_STATE_ACCEPTED, len(app.GetAttempts()) == 0:
		v.text("trackingUI", "UNASSIGNED")
		return
	case cluster.Finished(app):
		v.text("trackingUI", "History")
	default:
		v.text("trackingUI", "ApplicationMaster")
	}
	v.text("trackingUrl", yarnview.TrackingURL(v.base, app))
}

// holdings are -1 once an application that had an attempt has finished.
func (v view) holdings(report *api.ApplicationReport) {
	held := func(name string, value int64) {
		if app := report.GetApplication(); cluster.Finished(app) && len(app.GetAttempts()) > 0 {
			value = -1
		}
		v.long(name, value)
	}
	held("allocatedMB", report.GetAllocated().GetMemoryMb())
	held("allocatedVCores", report.GetAllocated().GetVcores())
	held("reservedMB", report.GetReserved().GetMemoryMb())
	held("reservedVCores", report.GetReserved().GetVcores())
	held("runningContainers", int64(report.GetContainers()))
}

func (v view) spending(report *api.ApplicationReport) {
	app, usage := report.GetApplication(), report.GetUsage()
	spent := &api.Resource{MemoryMb: usage.GetYarnMbSeconds(), Vcores: usage.GetYarnVcoreSeconds(), Named: map[string]int64{}}
	for name, ms := range usage.GetNamedMs() {
		spent.Named[name] = ms / 1000
	}
	wasted := &api.Resource{MemoryMb: usage.GetPreemptedMbMs() / 1000, Vcores: usage.GetPreemptedVcoreMs() / 1000}
	var masters int64
	for _, attempt := range app.GetAttempts() {
		if attempt.GetExitStatus() == cluster.ExitStatus(&api.Exit{Reason: api.ExitReason_EXIT_REASON_PREEMPTED}) {
			masters++
		}
	}
	v.long("memorySeconds", spent.GetMemoryMb())
	v.long("vcoreSeconds", spent.GetVcores())
	v.percent("queueUsagePercentage", report.GetQueueShare())
	v.percent("clusterUsagePercentage", report.GetClusterShare())
	v.seconds("resourceSecondsMap", spent, len(app.GetAttempts()) > 0)
	v.long("preemptedResourceMB", 0)
	v.long("preemptedResourceVCores", 0)
	v.long("numNonAMContainerPreempted", max(0, app.GetContainersPreempted()-masters))
	v.long("numAMContainerPreempted", masters)
	v.long("preemptedMemorySeconds", wasted.GetMemoryMb())
	v.long("preemptedVcoreSeconds", wasted.GetVcores())
	v.seconds("preemptedResourceSecondsMap", wasted, app.GetContainersPreempted() > 0)
}

// seconds repeats the key "entry", as YARN does, so most JSON readers see only the last.
func (v view) seconds(name string, total *api.Resource, known bool) {
	if !known {
		v.nothing(name)
		return
	}
	v.object(name, func() {
		for _, a := range amounts(total, nil) {
			v.object("entry", func() { v.entry(a) })
		}
	})
}

func (d *document) entry(a amount) {
	d.text("key", a.name)
	d.text("value", strconv.FormatInt(a.value, 10))
}

func (v view) request(demand *api.Demand) {
	id := demand.GetKey().GetRequestId()
	if demand.GetKey().GetMaster() {
		id = -1
	}
	v.int("priority", demand.GetKey().GetPriority())
	v.long("allocationRequestId", id)
	v.text("resourceName", "*")
	v.resource("capability", demand.GetResource())
	v.int("numContainers", demand.GetCount())
	v.bool("relaxLocality", !demand.GetStrict())
	v.text("nodeLabelExpression", demand.GetLabel())
	v.object("executionTypeRequest", func() {
		v.text("executionType", "GUARANTEED")
		v.bool("enforceExecutionType", false)
	})
}
