package rest

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/hadoop/yarnview"
)

func (m *manager) attempts(x *exchange) error {
	found, err := m.find(x)
	if err != nil {
		return err
	}
	app := found.GetReport().GetApplication()
	return x.answer("appAttempts", wrapped, func(d *document) {
		list(d, "appAttempt", app.GetAttempts(), func(attempt *api.Attempt) {
			id, _ := cluster.ParseAttemptID(attempt.GetId())
			var logs, ports, shunned string
			if attempt.GetMasterContainerId() != "" {
				logs, ports = yarnview.LogsURL(x.base(), attempt.GetMasterContainerId(), app.GetUser()), "null"
			}
			if attempt.GetEndedMs() == 0 {
				shunned = strings.Join(found.GetBlacklist(), ",")
			}
			d.int("id", id.Number)
			d.long("startTime", attempt.GetStartedMs())
			d.long("finishedTime", attempt.GetEndedMs())
			d.text("containerId", attempt.GetMasterContainerId())
			d.text("nodeHttpAddress", attempt.GetMasterNodeId())
			d.text("nodeId", attempt.GetMasterNodeId())
			d.text("logsLink", logs)
			d.text("blacklistedNodes", shunned)
			d.text("nodesBlacklistedBySystem", "")
			d.text("appAttemptId", attempt.GetId())
			d.text("exportPorts", ports)
			d.text("appAttemptState", yarnview.Name(attempt.GetState()))
		})
	})
}

// findAttempt returns the attempt that the path names, for a caller who may view its application.
func (m *manager) findAttempt(x *exchange) (*api.ApplicationReport, *api.Attempt, error) {
	report, err := m.report(x)
	if err != nil {
		return nil, nil, err
	}
	id, err := x.attemptID()
	if err != nil {
		return nil, nil, err
	}
	if !report.GetMayView() {
		return nil, nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED,
			"User %s does not have privilege to see this application %s", x.user, report.GetApplication().GetId())
	}
	for _, attempt := range report.GetApplication().GetAttempts() {
		if attempt.GetId() == id.String() {
			return report, attempt, nil
		}
	}
	return nil, nil, notInManager("ApplicationAttempt", id.String())
}

func notInManager(class, id string) *refusal {
	return refuse(http.StatusNotFound, notFoundClass,
		"org.apache.hadoop.yarn.exceptions.%[1]sNotFoundException: %[1]s with id '%[2]s' doesn't exist in RM.", class, id)
}

func (m *manager) attempt(x *exchange) error {
	report, attempt, err := m.findAttempt(x)
	if err != nil {
		return err
	}
	diagnostics := attempt.GetDiagnostics()
	if attempt.GetEndedMs() == 0 {
		diagnostics = report.GetDiagnostics()
	}
	return x.answer("appAttempt", plain, func(d *document) {
		d.text("appAttemptId", attempt.GetId())
		d.text("host", cmp.Or(attempt.GetHost(), "N/A"))
		d.int("rpcPort", cmp.Or(attempt.GetPort(), -1))
		d.text("trackingUrl", yarnview.TrackingURL(x.base(), report.GetApplication()))
		d.text("originalTrackingUrl", cmp.Or(attempt.GetTrackingUrl(), "N/A"))
		d.text("diagnosticsInfo", diagnostics)
		d.text("appAttemptState", yarnview.Name(attempt.GetState()))
		d.optional("amContainerId", attempt.GetMasterContainerId())
		d.long("startedTime", attempt.GetStartedMs())
		d.long("finishedTime", attempt.GetEndedMs())
	})
}

// containers lists, as YARN does, only those that have not ended.
func (m *manager) containers(x *exchange) error {
	report, attempt, err := m.findAttempt(x)
	if err != nil {
		return err
	}
	request := &api.ListContainersRequest{ApplicationId: report.GetApplication().GetId(), AttemptId: attempt.GetId(), LiveOnly: true}
	var held []*api.Container
	urls := map[string]string{}
	// fetch reads on until it is known whether the rest is a list: one container alone is written as an object.
	fetch := func() error {
		for held = nil; request != nil && len(held) < 2; {
			page, err := adapter.Call(x.ctx, m.Client.ListContainers, request)
			if err != nil {
				return err
			}
			held = append(held, page.GetContainers()...)
			for id, url := range page.GetNodeUrls() {
				urls[id] = url
			}
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				request = nil
			}
		}
		return nil
	}
	if err := fetch(); err != nil {
		return err
	}
	return x.answer("containers", plain, func(d *document) {
		d.repeat("container", len(held), func() {
			for ; len(held) > 0; x.abortOn(fetch()) {
				for _, c := range held {
					d.object("container", func() { view{document: d, base: x.base()}.container(report, c, urls[c.GetNodeId()]) })
				}
			}
		})
	})
}

func (m *manager) container(x *exchange) error {
	report, attempt, err := m.findAttempt(x)
	if err != nil {
		return err
	}
	id, err := x.containerID()
	if err != nil {
		return err
	} else if id.Attempt.String() != attempt.GetId() {
		return notInManager("Container", id.String())
	}
	found, err := adapter.Call(x.ctx, m.Operator.GetContainer, &api.GetContainerRequest{ContainerId: id.String()})
	if err != nil {
		return instead(err, api.ErrorKind_ERROR_KIND_NOT_FOUND, notInManager("Container", id.String()))
	}
	return x.answer("container", plain, func(d *document) {
		view{document: d, base: x.base()}.container(report, found.GetContainer(), found.GetNodeUrl())
	})
}

func (v view) container(report *api.ApplicationReport, c *api.Container, nodeURL string) {
	v.text("containerId", c.GetId())
	v.long("allocatedMB", c.GetResource().GetMemoryMb())
	v.long("allocatedVCores", c.GetResource().GetVcores())
	v.text("assignedNodeId", c.GetNodeId())
	v.int("priority", c.GetDemand().GetPriority())
	v.long("startedTime", c.GetGrantedMs())
	v.long("finishedTime", c.GetEndedMs())
	v.long("elapsedTime", yarnview.ElapsedMs(c.GetGrantedMs(), c.GetEndedMs(), report.GetNowMs()))
	v.optional("diagnosticsInfo", c.GetExit().GetDiagnostics())
	v.text("logUrl", yarnview.LogsURL(v.base, c.GetId(), report.GetApplication().GetUser()))
	v.int("containerExitStatus", c.GetExit().GetStatus())
	v.text("containerState", yarnview.ContainerState(c.GetState()))
	v.text("nodeHttpAddress", nodeURL)
	v.text("nodeId", c.GetNodeId())
	v.object("allocatedResources", func() { list(v.document, "entry", amounts(c.GetResource(), nil), v.entry) })
	v.text("exposedPorts", "")
}

func (m *manager) signal(x *exchange) error {
	command := strings.ToUpper(x.r.PathValue("command"))
	signal := api.Signal(api.Signal_value["SIGNAL_"+command])
	if signal == api.Signal_SIGNAL_UNSPECIFIED {
		return refuse(http.StatusBadRequest, "", "Invalid command: %s, valid commands are: [OUTPUT_THREAD_DUMP, GRACEFUL_SHUTDOWN, FORCEFUL_SHUTDOWN]", command)
	}
	id, err := x.containerID()
	if err == nil {
		_, err = adapter.Call(x.ctx, m.Operator.SignalContainer, &api.SignalContainerRequest{ContainerId: id.String(), Signal: signal})
	}
	return err
}
