package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// maxListed bounds the attempts and the preemptors that get a line. The newest are shown.
const maxListed = 10

// Application returns the lines of clew explain. The wait and the holders are nil unless it is waiting now.
func Application(report *api.ApplicationReport, wait *api.Wait, holders []*api.Holder) []string {
	app := report.GetApplication()
	lines := slices.Concat(
		[]string{headline(report)},
		present(report, wait, holders),
		pastWaits(app, report.GetNowMs(), wait != nil),
		preemptions(app),
		failures(app),
	)
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	return lines
}

func headline(report *api.ApplicationReport) string {
	app := report.GetApplication()
	who := app.GetId()
	if name := app.GetSubmission().GetName(); name != "" {
		who += " (" + name + ")"
	}
	who += " of user " + app.GetUser()
	if app.GetQueue() != "" {
		who += " in queue " + app.GetQueue()
	}
	state := strings.TrimPrefix(app.GetState().String(), "APPLICATION_STATE_")
	if !cluster.Finished(app) {
		return fmt.Sprintf("%s is %s, %s after it was submitted.", who, state, duration(report.GetNowMs()-app.GetSubmittedMs()))
	}
	if app.GetState() == api.ApplicationState_APPLICATION_STATE_FINISHED {
		state = strings.TrimPrefix(app.GetFinalStatus().String(), "FINAL_STATUS_")
	}
	return fmt.Sprintf("%s ended as %s after %s.", who, state, duration(app.GetFinishedMs()-app.GetSubmittedMs()))
}

func present(report *api.ApplicationReport, wait *api.Wait, holders []*api.Holder) []string {
	if cluster.Finished(report.GetApplication()) {
		return nil
	}
	has := "It holds nothing"
	if report.GetContainers() > 0 {
		has = fmt.Sprintf("It holds %s (%s)", count(int64(report.GetContainers()), "container"), cluster.Describe(report.GetAllocated()))
	}
	if report.GetPendingContainers() > 0 {
		has += fmt.Sprintf(" and asks for %s (%s)", count(int64(report.GetPendingContainers()), "container"), cluster.Describe(report.GetPending()))
	}
	if wait == nil {
		return []string{has + ", and the scheduler is not holding it back."}
	}
	lines := []string{has + ".", Wait(wait)}
	if len(holders) > 0 {
		lines = append(lines, "What it waits for is held by:")
	}
	for _, h := range holders {
		who := fmt.Sprintf("%s (%s) of user %s in queue %s", h.GetApplicationId(), h.GetName(), h.GetUser(), h.GetQueue())
		if h.GetApplicationId() == report.GetApplication().GetId() {
			who = "this application itself"
		}
		lines = append(lines, fmt.Sprintf("  %s: %s", strings.Replace(who, " ()", "", 1), cluster.Describe(h.GetResource())))
	}
	return lines
}

func pastWaits(app *api.Application, nowMs int64, waiting bool) []string {
	type total struct {
		ms   int64
		last *api.Wait
	}
	var totals []total
	for _, t := range app.GetWaitTotals() {
		totals = append(totals, total{t.GetTotalMs(), t.GetLast()})
	}
	if open := cluster.CurrentWait(app); open != nil {
		at := slices.IndexFunc(totals, func(t total) bool { return t.last.GetReason() == open.GetWait().GetReason() })
		if at < 0 {
			at, totals = len(totals), append(totals, total{})
		}
		totals[at] = total{totals[at].ms + max(0, nowMs-open.GetStartedMs()), open.GetWait()}
	}
	if len(totals) == 0 {
		if waiting || len(app.GetAttempts()) == 0 {
			return nil
		}
		return []string{"It never waited as long as a second for resources."}
	}
	slices.SortStableFunc(totals, func(a, b total) int { return cmp.Compare(b.ms, a.ms) })
	lines := []string{"Time spent waiting, with each reason as it was last logged:"}
	for _, t := range totals {
		why, remedy := cause(t.last)
		if t.last.GetSetting() != "" && remedy != "" {
			why += "; " + remedy
		}
		lines = append(lines, fmt.Sprintf("  %s %s: %s", duration(t.ms), Reason(t.last.GetReason()), why))
	}
	return lines
}

func preemptions(app *api.Application) []string {
	if app.GetContainersPreempted() == 0 {
		return nil
	}
	lines := []string{fmt.Sprintf("It lost %s to preemption, which does not count as a failure:", count(app.GetContainersPreempted(), "container"))}
	for _, by := range newest(app.GetPreemptors()) {
		line := fmt.Sprintf("  %d for %s of user %s in queue %s", by.GetContainers(), by.GetApplicationId(), by.GetUser(), by.GetQueue())
		if by.GetMasters() > 0 {
			line += ", among them " + count(by.GetMasters(), "master")
		}
		lines = append(lines, line)
	}
	return lines
}

func failures(app *api.Application) (lines []string) {
	for _, attempt := range newest(app.GetAttempts()) {
		if attempt.GetState() != api.AttemptState_ATTEMPT_STATE_FAILED {
			continue
		}
		why := detail(attempt.GetDiagnostics())
		if exit := attempt.GetMasterExit(); exit != nil {
			why = "its master " + Exit(exit)
		}
		counted := ""
		if !attempt.GetCounted() {
			counted = ", which is not counted against it"
		}
		lines = append(lines, fmt.Sprintf("%s failed%s: %s", attempt.GetId(), counted, why))
	}
	if c := app.GetFirstFailure(); c != nil && !c.GetDemand().GetMaster() {
		who := c.GetId()
		if c.GetTask() != "" {
			who += " (task " + strings.TrimPrefix(c.GetTask(), "task ") + ")"
		}
		lines = append(lines, fmt.Sprintf("%s failed. The first was %s on %s, which %s",
			count(app.GetContainersFailed(), "container"), who, c.GetNodeId(), Exit(c.GetExit())))
	}
	if why := detail(app.GetDiagnostics()); why != "" && cluster.Finished(app) && app.GetFinalStatus() != api.FinalStatus_FINAL_STATUS_SUCCEEDED {
		lines = append(lines, "Why it ended: "+why)
	}
	return lines
}

func newest[T any](list []T) []T { return list[max(0, len(list)-maxListed):] }

func duration(ms int64) string {
	d := time.Duration(max(0, ms)) * time.Millisecond
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}
