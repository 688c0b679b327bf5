package web

import (
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
)

const appsPerPage = 50

// appFilter picks applications by how they are doing.
type appFilter struct {
	states  []api.ApplicationState
	final   []api.FinalStatus
	waiting bool
}

func inStates(states ...api.ApplicationState) appFilter { return appFilter{states: states} }

func endedAs(status api.FinalStatus) appFilter { return appFilter{final: []api.FinalStatus{status}} }

// appFilters include YARN's states. Failed and killed also take in what a master itself reported so.
var appFilters = []option[appFilter]{
	{"", "All", appFilter{}},
	{"waiting", "Waiting", appFilter{waiting: true}},
	{"accepted", "Accepted", inStates(api.ApplicationState_APPLICATION_STATE_ACCEPTED)},
	{"running", "Running", inStates(api.ApplicationState_APPLICATION_STATE_RUNNING)},
	{"finished", "Finished", inStates(api.ApplicationState_APPLICATION_STATE_FINISHED)},
	{"failed", "Failed", endedAs(api.FinalStatus_FINAL_STATUS_FAILED)},
	{"killed", "Killed", endedAs(api.FinalStatus_FINAL_STATUS_KILLED)},
}

type applicationsPage struct {
	*visit
	States  []choice
	Reports []*api.ApplicationReport
	Pager   pager
	// Waits is set in place of Reports for the list of what waits.
	Waits    *api.ListWaitsResponse
	Filtered bool
}

func showApplications(v *visit) error {
	v.Title, v.Section, v.RefreshMs = "Applications", appsPath, liveMs
	if page := pageOf(v.Param("q")); page != "" {
		return v.redirect(page)
	}
	filter, states, err := choose(v, "state", "", appFilters)
	if err != nil {
		return err
	}
	p := &applicationsPage{visit: v, States: states, Filtered: v.With("page", "") != appsPath}
	if filter.waiting {
		err = p.addWaits()
	} else {
		err = p.addReports(filter)
	}
	if err != nil {
		return err
	}
	return v.show("applications", p)
}

func (p *applicationsPage) addReports(filter appFilter) error {
	sinceMs, untilMs, err := p.period()
	if err != nil {
		return err
	}
	found, err := adapter.Call(p.ctx, p.Client.ListApplications, &api.ListApplicationsRequest{
		States: filter.states, FinalStatuses: filter.final, Search: p.Param("q"), SinceMs: sinceMs, UntilMs: untilMs,
		Users: listOf(p.Param("user")), Queues: listOf(p.Param("queue")), ChildQueues: true, Tags: listOf(p.Param("tag")), Types: listOf(p.Param("type")),
		PageSize: appsPerPage, PageToken: p.Param("page"),
	})
	p.Reports, p.Pager = found.GetReports(), p.pager(found.GetNextPageToken())
	return err
}

// maxWaits is the most that the manager lists.
const maxWaits = 1000

func (p *applicationsPage) addWaits() (err error) {
	if p.AtMs, err = p.timeParam("at"); err != nil {
		return err
	}
	all, err := adapter.Call(p.ctx, p.Operator.ListWaits, &api.ListWaitsRequest{AtMs: p.AtMs, Limit: maxWaits})
	if err != nil {
		return err
	}
	if p.Waits = (&api.ListWaitsResponse{Counts: all.GetCounts(), TimeMs: all.GetTimeMs()}); p.AtMs != 0 {
		p.RefreshMs = 0
	}
	p.Waits.Applications, p.Pager, err = pageOfList(p.visit, all.GetApplications(), appsPerPage)
	return err
}

// pageOf returns the page of an application, an attempt or a container, or "" for what is not an id.
func pageOf(id string) string {
	if _, err := cluster.ParseAppID(id); err == nil {
		return appLink(id)
	}
	if attempt, err := cluster.ParseAttemptID(id); err == nil {
		return appLink(attempt.App.String())
	}
	if _, err := cluster.ParseContainerID(id); err == nil {
		return containerLink(id)
	}
	return ""
}

// applicationsInState serves YARN's addresses, such as /cluster/apps/RUNNING.
func applicationsInState(v *visit) error {
	state := strings.ToLower(v.r.PathValue("state"))
	if slices.Contains([]string{"new", "new_saving", "submitted"}, state) { // A submission is accepted at once.
		state = "accepted"
	}
	return v.redirect(link(appsPath, "state", state))
}

func findAttempt(v *visit) error {
	attempt, err := cluster.ParseAttemptID(v.r.PathValue("id"))
	if err != nil {
		return err
	}
	return v.redirect(appLink(attempt.App.String()))
}
