package render

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// These are YARN's layouts, to the tab and the trailing blank, because scripts cut them up.
const (
	applicationColumns = "%30s\t%20s\t%20s\t%10s\t%10s\t%18s\t%18s\t%15s\t%35s\n"
	nodeColumns        = "%16s\t%15s\t%17s\t%28s\n"
	noLabel            = "<DEFAULT_PARTITION>"
)

// YarnTime writes an instant as YARN writes an application's expiry.
func YarnTime(ms int64) string { return time.UnixMilli(ms).Format("2006-01-02T15:04:05.000-0700") }

// FinalStatus returns YARN's name for an application's final status.
func FinalStatus(app *api.Application) string {
	if app.GetFinalStatus() == api.FinalStatus_FINAL_STATUS_UNSPECIFIED {
		return "UNDEFINED"
	}
	return Enum(app.GetFinalStatus())
}

func lastAttempt(app *api.Application) *api.Attempt {
	if attempts := app.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

func progress(report *api.ApplicationReport) string {
	return strconv.FormatFloat(math.Round(float64(report.GetProgress())*1e4)/100, 'f', -1, 64) + "%"
}

func trackingURL(app *api.Application) string {
	return cmp.Or(lastAttempt(app).GetTrackingUrl(), "N/A")
}

// ApplicationListHead is the first two lines of `application -list`.
func ApplicationListHead(types, states, tags []string, total int) string {
	list := func(words []string) string { return text.Line(strings.Join(words, ", ")) }
	return fmt.Sprintf("Total number of applications (application-types: [%s], states: [%s] and tags: [%s]):%d\n",
		list(types), list(states), list(tags), total) +
		fmt.Sprintf(applicationColumns, "Application-Id", "Application-Name", "Application-Type", "User", "Queue",
			"State", "Final-State", "Progress", "Tracking-URL")
}

// ApplicationRow is one line of `application -list`.
func ApplicationRow(report *api.ApplicationReport) string {
	app := report.GetApplication()
	return fmt.Sprintf(applicationColumns, app.GetId(), text.Line(app.GetSubmission().GetName()),
		text.Line(app.GetSubmission().GetType()), text.Line(app.GetUser()), text.Line(app.GetQueue()),
		Enum(app.GetState()), FinalStatus(app), progress(report), text.Line(trackingURL(app)))
}

// fields is a report in YARN's form: a tab, a name, a colon and a value on each line.
type fields struct{ strings.Builder }

func (f *fields) add(name string, value any) {
	_, _ = fmt.Fprintf(f, "\t%s : %s\n", name, text.Line(fmt.Sprint(value)))
}

// ApplicationStatus is the report of `application -status`.
func ApplicationStatus(report *api.ApplicationReport) string {
	app, usage := report.GetApplication(), report.GetUsage()
	submission, attempt := app.GetSubmission(), lastAttempt(app)
	expiry, remaining := "UNLIMITED", int64(-1)
	if deadline := app.GetDeadlineMs(); deadline != 0 {
		if expiry, remaining = YarnTime(deadline), max(0, deadline-report.GetNowMs())/1000; cluster.Finished(app) {
			remaining = 0
		}
	}
	var out fields
	out.WriteString("Application Report : \n")
	out.add("Application-Id", app.GetId())
	out.add("Application-Name", submission.GetName())
	out.add("Application-Type", submission.GetType())
	out.add("User", app.GetUser())
	out.add("Queue", app.GetQueue())
	out.add("Application Priority", app.GetPriority())
	out.add("Start-Time", app.GetSubmittedMs())
	out.add("Finish-Time", app.GetFinishedMs())
	out.add("Progress", progress(report))
	out.add("State", Enum(app.GetState()))
	out.add("Final-State", FinalStatus(app))
	out.add("Tracking-URL", trackingURL(app))
	out.add("RPC Port", cmp.Or(attempt.GetPort(), -1))
	out.add("AM Host", cmp.Or(attempt.GetHost(), "N/A"))
	out.add("Aggregate Resource Allocation", fmt.Sprintf("%d MB-seconds, %d vcore-seconds", usage.GetYarnMbSeconds(), usage.GetYarnVcoreSeconds()))
	out.add("Aggregate Resource Preempted", fmt.Sprintf("%d MB-seconds, %d vcore-seconds", usage.GetPreemptedMbMs()/1000, usage.GetPreemptedVcoreMs()/1000))
	out.add("Log Aggregation Status", "DISABLED")
	out.WriteString("\tDiagnostics : " + text.Lines(report.GetDiagnostics()) + "\n")
	out.add("Unmanaged Application", submission.GetUnmanaged())
	out.add("Application Node Label Expression", cmp.Or(app.GetLabel(), "<Not set>"))
	out.add("AM container Node Label Expression", cmp.Or(submission.GetMasterLabel(), app.GetLabel(), noLabel))
	_, _ = fmt.Fprintf(&out, "\tTimeoutType : LIFETIME\tExpiryTime : %s\tRemainingTime : %dseconds\n\n", expiry, remaining)
	return out.String()
}

func nodeAddress(node *api.Node) string {
	_, address, _ := strings.Cut(node.GetSpec().GetUrl(), "://")
	return address
}

// LogHead comes before one file of a container in the output of `logs`. A negative size is not known.
func LogHead(container *api.Container, file string, size int64) string {
	title := fmt.Sprintf("Container: %s on %s", container.GetId(), text.Line(container.GetNodeId()))
	head := fmt.Sprintf("%s\nLogAggregationType: LOCAL\n%s\nLogType:%s\n", title, strings.Repeat("=", len(title)), text.Line(file))
	if size >= 0 {
		head += fmt.Sprintf("LogLength:%d\n", size)
	}
	return head + "LogContents:\n"
}

// LogTail comes after the file.
func LogTail(container *api.Container, file string) string {
	end := "End of LogType:" + text.Line(file)
	stars := strings.Repeat("*", len(end)+50)
	if container.GetEndedMs() == 0 {
		return end + ".This log file belongs to a running container (" + container.GetId() + ") and so may not be complete.\n" + stars + "\n\n\n"
	}
	return "\n" + end + "\n" + stars + "\n\n"
}
