package cluster

import (
	"fmt"
	"slices"

	"github.com/clew/clew/api"
)

// An application's record is one row, so what it keeps of a long life is bounded. Totals cover the rest.
const (
	MaxWaitPeriods = 100
	maxPreemptors  = 100
)

func (s *State) app(text string) (*App, error) {
	id, err := ParseAppID(text)
	if err != nil {
		return nil, err
	}
	if app := s.Apps[id]; app != nil {
		return app, nil
	}
	return nil, fmt.Errorf("%s is not live", id)
}

func onUnfinishedApp[E interface{ GetApplicationId() string }](s *State, at int64, e E, change func(*App, int64, E) error) error {
	app, err := s.app(e.GetApplicationId())
	if err != nil {
		return err
	}
	if app.Finished() {
		return fmt.Errorf("%s has finished", app.ID)
	}
	if err := change(app, at, e); err != nil {
		return fmt.Errorf("%s: %w", app.ID, err)
	}
	notify(s, Observer.AppChanged, app)
	return nil
}

// NextAppID returns the id that is issued next.
func (s *State) NextAppID() AppID {
	return AppID{Cluster: s.Cluster.GetTimestampMs(), Sequence: s.Cluster.GetLastApplication() + 1}
}

func (s *State) issueID(at int64, e *api.ApplicationIdIssued) error {
	id := s.NextAppID()
	if e.GetApplicationId() != id.String() {
		return fmt.Errorf("%s, where %s is next", e.GetApplicationId(), id)
	}
	s.Cluster.LastApplication = id.Sequence
	s.Issued[id] = &api.IssuedId{ApplicationId: e.GetApplicationId(), User: e.GetUser(), IssuedMs: at}
	notify(s, Observer.IssuedChanged, id)
	return nil
}

func (s *State) useID(text string) (AppID, error) {
	id, err := ParseAppID(text)
	if err != nil {
		return id, err
	}
	if s.Issued[id] == nil {
		return id, fmt.Errorf("%s was never issued, or is used up", id)
	}
	delete(s.Issued, id)
	notify(s, Observer.IssuedChanged, id)
	return id, nil
}

func (s *State) submitApp(at int64, e *api.ApplicationSubmitted) error {
	id, err := s.useID(e.GetSubmission().GetApplicationId())
	if err != nil {
		return err
	}
	record := &api.Application{
		Id: id.String(), User: e.GetUser(), Submission: e.GetSubmission(), State: appAccepted,
		Queue: e.GetQueue(), Priority: e.GetPriority(), MaxAttempts: e.GetMaxAttempts(),
		DeadlineMs: e.GetDeadlineMs(), Label: e.GetLabel(), SubmittedMs: at, Usage: &api.Usage{},
		TraceId: e.GetTraceId(), ParentSpanId: e.GetParentSpanId(), MasterResource: e.GetMasterResource(),
	}
	if e.GetRejection() != "" {
		record.State, record.FinalStatus = appFailed, api.FinalStatus_FINAL_STATUS_FAILED
		record.Diagnostics, record.FinishedMs = e.GetRejection(), at
	}
	app := &App{ID: id, Record: record, Launch: e.GetLaunch()}
	s.Apps[id] = app
	notify(s, Observer.AppChanged, app)
	return nil
}

func moveApp(app *App, _ int64, e *api.ApplicationMoved) error {
	app.Record.Queue = e.GetQueue()
	return nil
}

func updateApp(app *App, _ int64, e *api.ApplicationUpdated) error {
	if e.Priority != nil {
		app.Record.Priority = e.GetPriority()
	}
	if e.DeadlineMs != nil {
		app.Record.DeadlineMs = e.GetDeadlineMs()
	}
	return nil
}

func changeWait(app *App, at int64, e *api.WaitChanged) error {
	record := app.Record
	endWait(record, at)
	if e.GetWait() == nil {
		return nil
	}
	if last := len(record.Waits) - 1; last >= 0 {
		at = max(at, record.Waits[last].GetEndedMs())
	}
	if len(record.Waits) == MaxWaitPeriods {
		record.Waits = slices.Delete(record.Waits, 0, 1)
	}
	record.Waits = append(record.Waits, &api.WaitPeriod{Wait: e.GetWait(), StartedMs: at})
	return nil
}

func endWait(record *api.Application, at int64) {
	period := CurrentWait(record)
	if period == nil {
		return
	}
	period.EndedMs = max(at, period.GetStartedMs())
	reason := period.GetWait().GetReason()
	place := slices.IndexFunc(record.WaitTotals, func(total *api.WaitTotal) bool { return total.GetReason() == reason })
	if place < 0 {
		place = len(record.WaitTotals)
		record.WaitTotals = append(record.WaitTotals, &api.WaitTotal{Reason: reason})
	}
	record.WaitTotals[place].TotalMs += period.GetEndedMs() - period.GetStartedMs()
	record.WaitTotals[place].Last = period.GetWait()
}

func (s *State) finishApp(app *App, at int64, e *api.ApplicationFinished) error {
	record := app.Record
	if err := appLifecycle.move(&record.State, e.GetState()); err != nil {
		return err
	}
	if !app.Finished() {
		return fmt.Errorf("%s is not final", e.GetState())
	}
	record.FinalStatus, record.Diagnostics, record.FinishedMs = e.GetFinalStatus(), e.GetDiagnostics(), at
	endWait(record, at)
	s.dropDemands(app)
	return nil
}

func (s *State) closeApp(at int64, e *api.ApplicationClosed) error {
	app, err := s.app(e.GetApplicationId())
	if err != nil {
		return err
	}
	if !app.Finished() || app.Session != nil || len(app.Containers) > 0 {
		return fmt.Errorf("%s is still at work", app.ID)
	}
	app.Record.ClosedMs = at
	delete(s.Apps, app.ID)
	for _, id := range app.sortedNodes() {
		if node := s.Nodes[id]; node != nil && node.Present() {
			if node.Record.Cleanups == nil {
				node.Record.Cleanups = map[string]uint64{}
			}
			node.Record.Cleanups[app.Record.GetId()] = node.newOrder()
			notify(s, Observer.NodeChanged, node)
		}
	}
	notify(s, Observer.AppClosed, app)
	return nil
}

// notePreemptor moves the beneficiary of a preempted container to the end of the list.
func notePreemptor(record *api.Application, victim *api.Container) {
	by := victim.GetPreemption()
	entry := &api.Preemptor{ApplicationId: by.GetApplicationId(), Queue: by.GetQueue(), User: by.GetUser()}
	place := slices.IndexFunc(record.Preemptors, func(p *api.Preemptor) bool { return p.GetApplicationId() == by.GetApplicationId() })
	if place >= 0 {
		entry = record.Preemptors[place]
		record.Preemptors = slices.Delete(record.Preemptors, place, place+1)
	} else if len(record.Preemptors) == maxPreemptors {
		record.Preemptors = slices.Delete(record.Preemptors, 0, 1)
	}
	entry.Containers++
	if victim.GetDemand().GetMaster() {
		entry.Masters++
	}
	entry.LastMs = victim.GetEndedMs()
	record.Preemptors = append(record.Preemptors, entry)
}
