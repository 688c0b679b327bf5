package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

// In this file, base is the URL of the manager's pages.
const (
	attemptColumns   = "%30s\t%20s\t%35s\t%35s\n"
	containerColumns = "%30s\t%20s\t%20s\t%20s\t%20s\t%20s\t%35s\n"
)

func attemptURL(base string, app *api.Application, attempt *api.Attempt) string {
	if state := attempt.GetState(); state == api.AttemptState_ATTEMPT_STATE_FAILED || state == api.AttemptState_ATTEMPT_STATE_KILLED {
		return yarnview.AppPage(base, app.GetId())
	}
	return base + yarnview.ProxyPath(app.GetId()) + "/"
}

// AttemptList is the output of `applicationattempt -list`.
func AttemptList(base string, app *api.Application) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Total number of application attempts :%d\n"+attemptColumns, len(app.GetAttempts()),
		"ApplicationAttempt-Id", "State", "AM-Container-Id", "Tracking-URL")
	for _, attempt := range app.GetAttempts() {
		fmt.Fprintf(&out, attemptColumns, attempt.GetId(), Enum(attempt.GetState()), cmp.Or(attempt.GetMasterContainerId(), "N/A"), text.Line(attemptURL(base, app, attempt)))
	}
	return out.String()
}

// AttemptStatus is the report of `applicationattempt -status`.
func AttemptStatus(base string, report *api.ApplicationReport, attempt *api.Attempt) string {
	diagnostics := attempt.GetDiagnostics()
	if attempt.GetState() == api.AttemptState_ATTEMPT_STATE_SCHEDULED {
		diagnostics = report.GetDiagnostics() // Why its master waits.
	}
	var out fields
	out.WriteString("Application Attempt Report : \n")
	out.add("ApplicationAttempt-Id", attempt.GetId())
	out.add("State", Enum(attempt.GetState()))
	out.add("AMContainer", cmp.Or(attempt.GetMasterContainerId(), "N/A"))
	out.add("Tracking-URL", attemptURL(base, report.GetApplication(), attempt))
	out.add("RPC Port", cmp.Or(attempt.GetPort(), -1))
	out.add("AM Host", cmp.Or(attempt.GetHost(), "N/A"))
	out.WriteString("\tDiagnostics : " + text.Lines(diagnostics) + "\n")
	return out.String()
}

// ContainerListHead is the first two lines of `container -list`.
func ContainerListHead(total int) string {
	return fmt.Sprintf("Total number of containers :%d\n"+containerColumns, total,
		"Container-Id", "Start Time", "Finish Time", "State", "Host", "Node Http Address", "LOG-URL")
}

func fileTime(ms int64) string {
	if ms == 0 {
		return "N/A"
	}
	return time.UnixMilli(ms).Format(yarnview.FileLayout)
}

// ContainerRow is one line of `container -list`.
func ContainerRow(base string, found *api.GetContainerResponse) string {
	c := found.GetContainer()
	return fmt.Sprintf(containerColumns, c.GetId(), fileTime(c.GetGrantedMs()), fileTime(c.GetEndedMs()), yarnview.ContainerState(c.GetState()),
		text.Line(c.GetNodeId()), text.Line(cmp.Or(found.GetNodeUrl(), "N/A")), text.Line(yarnview.LogsURL(base, c.GetId(), found.GetUser())))
}

// ContainerStatus is the report of `container -status`.
func ContainerStatus(base string, found *api.GetContainerResponse) string {
	c := found.GetContainer()
	diagnostics := "null"
	if c.GetExit() != nil {
		diagnostics = c.GetExit().GetDiagnostics()
	}
	var out fields
	out.WriteString("Container Report : \n")
	out.add("Container-Id", c.GetId())
	out.add("Start-Time", c.GetGrantedMs())
	out.add("Finish-Time", c.GetEndedMs())
	out.add("State", yarnview.ContainerState(c.GetState()))
	out.add("Execution-Type", "GUARANTEED")
	out.add("LOG-URL", yarnview.LogsURL(base, c.GetId(), found.GetUser()))
	out.add("Host", c.GetNodeId())
	out.add("NodeHttpAddress", cmp.Or(found.GetNodeUrl(), "N/A"))
	out.add("ExposedPorts", "")
	out.WriteString("\tDiagnostics : " + text.Lines(diagnostics) + "\n")
	return out.String()
}
