package cluster

import (
	"fmt"
	"slices"

	"github.com/clew/clew/api"
)

// onAttempt applies an event of the attempt that is under way.
func onAttempt[E interface{ GetAttemptId() string }](s *State, at int64, e E, change func(*App, int64, E) error) error {
	id, err := ParseAttemptID(e.GetAttemptId())
	if err != nil {
		return err
	}
	app := s.Apps[id.App]
	if app == nil || app.Session == nil || app.AttemptID() != id {
		return fmt.Errorf("%s is not under way", id)
	}
	if err := change(app, at, e); err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	notify(s, Observer.AppChanged, app)
	return nil
}

func (s *State) startAttempt(at int64, e *api.AttemptStarted) error {
	id, err := ParseAttemptID(e.GetAttemptId())
	if err != nil {
		return err
	}
	app := s.Apps[id.App]
	if app == nil || app.Finished() || app.Session != nil || id.Number != app.AttemptID().Number+1 {
		return fmt.Errorf("%s may not start now", id)
	}
	attempt := &api.Attempt{Id: e.GetAttemptId(), State: attemptScheduled, StartedMs: at}
	app.Record.Attempts, app.Session = append(app.Record.Attempts, attempt), &api.Session{}
	if e.GetMasterResource() == nil {
		attempt.State, attempt.LaunchedMs = attemptLaunched, at
	} else {
		key := &api.DemandKey{Master: true, Requested: app.Record.GetSubmission().GetMasterResource()}
		if err := s.setAsk(app, at, key, e.GetMasterResource(), &api.Ask{Count: 1, Label: e.GetMasterLabel()}); err != nil {
			return err
		}
	}
	notify(s, Observer.AppChanged, app)
	return nil
}

func (s *State) registerMaster(app *App, at int64, e *api.MasterRegistered) error {
	attempt := app.Attempt()
	if err := attemptLifecycle.move(&attempt.State, attemptRunning); err != nil {
		return err
	}
	attempt.RegisteredMs, attempt.Host, attempt.Port, attempt.TrackingUrl = at, e.GetHost(), e.GetPort(), e.GetTrackingUrl()
	return appLifecycle.move(&app.Record.State, appRunning)
}

func changeTrackingURL(app *App, _ int64, e *api.TrackingUrlChanged) error {
	app.Attempt().TrackingUrl = e.GetTrackingUrl()
	return nil
}

func (s *State) unregisterMaster(app *App, at int64, e *api.MasterUnregistered) error {
	attempt := app.Attempt()
	if err := attemptLifecycle.move(&attempt.State, attemptFinishing); err != nil {
		return err
	}
	attempt.UnregisteredMs = at
	if e.GetTrackingUrl() != "" {
		attempt.TrackingUrl = e.GetTrackingUrl()
	}
	return s.finishApp(app, at, &api.ApplicationFinished{State: appFinished, FinalStatus: e.GetFinalStatus(), Diagnostics: e.GetDiagnostics()})
}

func (s *State) endAttempt(app *App, at int64, e *api.AttemptEnded) error {
	attempt := app.Attempt()
	if e.GetState() < attemptFinished {
		return fmt.Errorf("%s is not final", e.GetState())
	}
	if err := attemptLifecycle.move(&attempt.State, e.GetState()); err != nil {
		return err
	}
	attempt.EndedMs, attempt.Diagnostics, attempt.ExitStatus, attempt.Counted = at, e.GetDiagnostics(), e.GetExitStatus(), e.GetCounted()
	app.Session = nil
	endWait(app.Record, at)
	s.dropDemands(app)
	if app.Record.GetState() == appRunning {
		return appLifecycle.move(&app.Record.State, appAccepted)
	}
	return nil
}

func (s *State) syncMaster(app *App, _ int64, e *api.MasterSynced) error {
	session := app.Session
	if e.GetNumber() <= session.GetLastAllocate() || max(e.GetAcknowledged(), e.GetRepliedThrough()) > session.GetLastNotice() {
		return fmt.Errorf("call %d, through notice %d, follows call %d and notice %d",
			e.GetNumber(), e.GetRepliedThrough(), session.GetLastAllocate(), session.GetLastNotice())
	}
	session.LastAllocate, session.RepliedThrough = e.GetNumber(), e.GetRepliedThrough()
	kept := NoticesAfter(session, e.GetAcknowledged())
	clear(session.Notices[:len(session.Notices)-len(kept)])
	if len(kept) == 0 {
		kept = session.Notices[:0] // The room is used again.
	}
	session.Notices = kept
	return nil
}

// NoticesAfter returns the unacknowledged notices whose numbers are above a number.
func NoticesAfter(session *api.Session, number uint64) []*api.Notice {
	notices := session.GetNotices()
	later := session.GetLastNotice() - min(number, session.GetLastNotice())
	return notices[len(notices)-int(min(later, uint64(len(notices)))):]
}

func (s *State) noteTask(app *App, _ int64, e *api.TaskChanged) error {
	number := e.GetTransition().GetNumber()
	if number <= app.Session.GetLastTaskTransition() {
		return fmt.Errorf("task transition %d follows %d", number, app.Session.GetLastTaskTransition())
	}
	app.Session.LastTaskTransition = number
	return nil
}

func saveState(app *App, _ int64, e *api.MasterStateSaved) error {
	if revision := e.GetSaved().GetRevision(); revision <= app.Saved.GetRevision() {
		return fmt.Errorf("saved revision %d follows %d", revision, app.Saved.GetRevision())
	}
	app.Saved = e.GetSaved()
	return nil
}

func (s *State) changeBlacklist(app *App, _ int64, e *api.BlacklistChanged) error {
	removed := slices.Sorted(slices.Values(e.GetRemoved()))
	places := slices.DeleteFunc(slices.Concat(app.Session.GetBlacklist(), e.GetAdded()), func(place string) bool {
		_, found := slices.BinarySearch(removed, place)
		return found
	})
	slices.Sort(places)
	app.Session.Blacklist = slices.Compact(places)
	return nil
}

// tellMaster queues a notice about a container, if there is a master whose business it is.
func (c *Container) tellMaster(notice *api.Notice) {
	app := c.App
	inherited := func() bool { return app.Record.GetSubmission().GetKeepContainers() && !c.Master() }
	if app.Session == nil || app.Finished() || c.ID.Attempt != app.AttemptID() && !inherited() {
		return
	}
	app.Session.LastNotice++
	notice.Number = app.Session.LastNotice
	app.Session.Notices = append(app.Session.Notices, notice)
}
