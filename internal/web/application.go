package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/explain"
	"github.com/clew/clew/internal/hadoop/yarnview"
	"github.com/clew/clew/internal/text"
)

const (
	containersPerPage = 25
	maxAttemptsShown  = 20
)

type applicationPage struct {
	*visit
	Report *api.ApplicationReport
	App    *api.Application
	// Refusal says why the viewer sees no more than a list shows.
	Refusal    error
	Why        explanation
	Waterfall  waterfall
	Attempts   []*api.Attempt
	Containers []*api.Container
	Kinds      []choice
	Pager      pager
	Log        *logView
	Costs      []cost
}

// explanation is what `clew explain` says, with the line that matters most put first.
type explanation struct {
	Heading, Lead string
	Lines         []explanationLine
}

type explanationLine struct {
	Text     string
	Indented bool
}

func showApplication(v *visit) error {
	id := v.r.PathValue("id")
	v.Section = appsPath
	p := &applicationPage{visit: v}
	explained, err := adapter.Call(v.ctx, v.Client.ExplainApplication, &api.ExplainApplicationRequest{ApplicationId: id})
	if p.Report = explained.GetReport(); api.KindOf(err) == api.ErrorKind_ERROR_KIND_DENIED {
		var found *api.GetApplicationResponse
		p.Refusal = err
		found, err = adapter.Call(v.ctx, v.Client.GetApplication, &api.GetApplicationRequest{ApplicationId: id})
		p.Report = found.GetReport()
	}
	if err != nil {
		return err
	}
	p.App, p.Costs = p.Report.GetApplication(), costs(p.Report.GetUsage())
	if v.Title = text.Line(cmp.Or(p.App.GetSubmission().GetName(), p.App.GetId())); p.App.GetClosedMs() == 0 {
		v.RefreshMs = liveMs
	}
	p.Attempts = p.App.GetAttempts()[max(0, len(p.App.GetAttempts())-maxAttemptsShown):]
	if p.Refusal == nil {
		p.Why = newExplanation(explained)
		if err := p.addDetails(); err != nil {
			return err
		}
	}
	return v.show("application", p)
}

func newExplanation(explained *api.ExplainApplicationResponse) (e explanation) {
	const ending = "Why it ended: "
	lines, lead := explained.GetLines(), 0
	if len(lines) == 0 {
		return e
	}
	e.Heading = "How it is doing"
	if at := slices.Index(lines, explain.Wait(explained.GetWait())); at >= 0 {
		e.Heading, lead = "Why it waits", at
	} else if at := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, ending) }); at >= 0 {
		e.Heading, lead = "Why it ended", at
	} else if cluster.Finished(explained.GetReport().GetApplication()) {
		e.Heading = "How it went"
	}
	e.Lead = strings.TrimPrefix(lines[lead], ending)
	for i, line := range lines {
		if i != 0 && i != lead { // The first repeats the page's heading.
			e.Lines = append(e.Lines, explanationLine{strings.TrimSpace(line), strings.HasPrefix(line, " ")})
		}
	}
	return e
}

func (p *applicationPage) addDetails() error {
	trace, err := adapter.Call(p.ctx, p.Client.GetTrace, &api.GetTraceRequest{ApplicationId: p.App.GetId()})
	if err != nil {
		return err
	}
	liveOnly, kinds, err := choose(p.visit, "containers", "", []option[bool]{{"", "All", false}, {"live", "Live", true}})
	if err != nil {
		return err
	}
	page, err := adapter.Call(p.ctx, p.Client.ListContainers, &api.ListContainersRequest{
		ApplicationId: p.App.GetId(), LiveOnly: liveOnly, PageSize: containersPerPage, PageToken: p.Param("page"),
	})
	if err != nil {
		return err
	}
	p.Waterfall, p.Containers = newWaterfall(trace.GetTrace()), page.GetContainers()
	p.Kinds, p.Pager = anchored(kinds, "#containers"), p.pager(page.GetNextPageToken())
	if telling := p.mostTelling(); telling != nil {
		p.Log = p.logOf(telling, nil)
		p.Log.Files = anchored(p.Log.Files, "#logs")
	}
	return nil
}

func anchored(choices []choice, anchor string) []choice {
	for i := range choices {
		choices[i].Link += anchor
	}
	return choices
}

// mostTelling picks the container whose log the page shows: the first that failed, or a task, or the master.
func (p *applicationPage) mostTelling() *api.Container {
	var master, task *api.Container
	for _, c := range p.Containers {
		switch {
		case c.GetRunningMs() == 0:
		case c.GetDemand().GetMaster():
			master = c
		default:
			task = cmp.Or(task, c)
		}
	}
	return cmp.Or(p.App.GetFirstFailure(), task, master)
}

// MayKill reports whether there is something to kill, and the viewer may.
func (p *applicationPage) MayKill() bool { return p.Report.GetMayModify() && !cluster.Finished(p.App) }

// MasterPage is the address of the master's own page, if it has named one.
func (p *applicationPage) MasterPage() string {
	if p.Refusal != nil || yarnview.LastAttempt(p.App).GetTrackingUrl() == "" {
		return ""
	}
	return yarnview.ProxyPath(p.App.GetId()) + "/"
}

// Progress is empty unless a master that runs has reported some.
func (p *applicationPage) Progress() string {
	if cluster.Finished(p.App) || p.Report.GetProgress() == 0 {
		return ""
	}
	return percent(float64(p.Report.GetProgress()), 1)
}

// Diagnostics is empty if the explanation has quoted them whole.
func (p *applicationPage) Diagnostics() string {
	if all := p.App.GetDiagnostics(); !strings.Contains(p.Why.Lead, strings.Join(strings.Fields(all), " ")) {
		return all
	}
	return ""
}

// MiddleMs is halfway through the life of an application that has finished.
func (p *applicationPage) MiddleMs() int64 {
	return (p.App.GetSubmittedMs() + p.App.GetFinishedMs()) / 2
}

// cost is what was granted of one resource, against what was made of it.
type cost struct {
	Label, Granted, Used, Percent, Preempted string
	Bar                                      []segment
}

func newCost(m measure, grantedMs, usedMs, preemptedMs, whole float64, unit timeUnit) cost {
	c := cost{Label: m.Label(), Granted: unit.words(m, grantedMs),
		Bar: append(stretch("faint", 0, grantedMs, whole), stretch("used", 0, usedMs, whole)...)}
	if usedMs > 0 {
		c.Used, c.Percent = unit.words(m, usedMs), percent(usedMs, grantedMs)
	}
	if preemptedMs > 0 {
		c.Preempted = unit.words(m, preemptedMs)
	}
	return c
}

func costs(usage *api.Usage) []cost {
	if usage.GetMbMs() == 0 {
		return nil
	}
	mb, vcores, unit := float64(usage.GetMbMs()), float64(usage.GetVcoreMs()), unitFor(float64(usage.GetVcoreMs()))
	return []cost{
		newCost(memoryMeasure, mb, float64(usage.GetUsedMbMs()), float64(usage.GetPreemptedMbMs()), mb, unit),
		newCost(vcoresMeasure, vcores, float64(usage.GetCpuMs()), float64(usage.GetPreemptedVcoreMs()), vcores, unit),
	}
}

func killApplication(v *visit) error {
	id := v.r.PathValue("id")
	_, err := adapter.Call(v.ctx, v.Client.KillApplication, &api.KillApplicationRequest{ApplicationId: id, Reason: strings.TrimSpace(v.r.PostForm.Get("reason"))})
	if err != nil {
		return err
	}
	return v.redirect(appLink(id))
}
