package render

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

// These are YARN's layouts, to the tab and the trailing blank, because scripts cut them up.
const (
	applicationColumns = "%30s\t%20s\t%20s\t%10s\t%10s\t%18s\t%18s\t%15s\t%35s\n"
	nodeColumns        = "%16s\t%15s\t%17s\t%28s\n"
	noLabel            = "<DEFAULT_PARTITION>"
)

// YarnTime writes an instant as YARN writes an application's expiry.
func YarnTime(ms int64) string { return time.UnixMilli(ms).Format(yarnview.ExpiryLayout) }

// FinalStatus returns YARN's name for an application's final status.
func FinalStatus(app *api.Application) string { return yarnview.FinalStatus(app.GetFinalStatus()) }

func progress(report *api.ApplicationReport) string {
	return strconv.FormatFloat(math.Round(float64(report.GetProgress())*1e4)/100, 'f', -1, 64) + "%"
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
func ApplicationRow(report *api.ApplicationReport, trackingURL string) string {
	app := report.GetApplication()
	return fmt.Sprintf(applicationColumns, app.GetId(), text.Line(app.GetSubmission().GetName()),
		text.Line(app.GetSubmission().GetType()), text.Line(app.GetUser()), text.Line(app.GetQueue()),
		Enum(app.GetState()), FinalStatus(app), progress(report), text.Line(trackingURL))
}

// fields is a report in YARN's form: a tab, a name, a colon and a value on each line.
type fields struct{ strings.Builder }

func (f *fields) add(name string, value any) {
	_, _ = fmt.Fprintf(f, "\t%s : %s\n", name, text.Line(fmt.Sprint(value)))
}

// ApplicationStatus is the report of `application -status`.
func ApplicationStatus(report *api.ApplicationReport, trackingURL string) string {
	app, usage := report.GetApplication(), report.GetUsage()
	submission, attempt := app.GetSubmission(), yarnview.LastAttempt(app)
	expiry, remaining := yarnview.Expiry(report)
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
	out.add("Tracking-URL", trackingURL)
	out.add("RPC Port", cmp.Or(attempt.GetPort(), -1))
	out.add("AM Host", cmp.Or(attempt.GetHost(), "N/A"))
	out.add("Aggregate Resource Allocation", fmt.Sprintf("%d MB-seconds, %d vcore-seconds", usage.GetYarnMbSeconds(), usage.GetYarnVcoreSeconds()))
	out.add("Aggregate Resource Preempted", fmt.Sprintf("%d MB-seconds, %d vcore-seconds", usage.GetPreemptedMbMs()/1000, usage.GetPreemptedVcoreMs()/1000))
	out.add("Log Aggregation Status", Enum(max(report.GetLogAggregation(), api.LogAggregation_LOG_AGGREGATION_DISABLED))) // An older manager does not say.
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
