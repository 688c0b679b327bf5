package whatif

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// reader turns a period's events into a workload.
type reader struct {
	load  *workload
	state *cluster.State
	tasks map[string]string // By container.
	nowMs int64
	turn  turn

	scripts map[cluster.AppID]*scriptWriter
	census  census
	// lastActivity is the turn of the last event of an application.
	lastActivity    int
	works, maxWorks int
	stops, stopsMs  int64
}

func newReader(state *cluster.State, tasks map[string]string, sinceMs int64, maxWorks int) *reader {
	return &reader{
		load:  &workload{jobs: map[cluster.AppID]*job{}, recorded: newTally()},
		state: state, tasks: tasks, nowMs: sinceMs, scripts: map[cluster.AppID]*scriptWriter{}, maxWorks: maxWorks,
	}
}

func (r *reader) commit(timeMs int64, events []*api.Event) error {
	heard := heardTimes(timeMs, events)
	for i, event := range events {
		if r.load.start == nil && r.state.Config != nil {
			if err := r.begin(); err != nil {
				return err
			}
		}
		r.nowMs = max(r.nowMs, heard[i])
		r.turn.event++
		if bySettling(event) {
			r.turn.round++
		}
		placeCount := r.placeCount(event.GetAskChanged())
		if err := r.state.Apply(event); err != nil {
			return fmt.Errorf("the log cannot be replayed: %w; run `clew audit verify`", err)
		}
		if r.load.start != nil && !r.clusterEvent(event) {
			r.lastActivity = r.turn.event
			r.applicationEvent(event, placeCount)
		}
		if r.works > r.maxWorks {
			return errTooLarge(r.maxWorks, "containers asked for")
		}
	}
	r.turn.round++
	return nil
}

// heardTimes returns when the manager heard of each event. One that may be back-dated takes the
// time of the next that is not: room is free to grant only when the manager knows of it.
func heardTimes(commitMs int64, events []*api.Event) []int64 {
	times := make([]int64, len(events))
	for i, event := range slices.Backward(events) {
		if event.GetActor().GetSequence() == 0 && event.GetWaitChanged() == nil {
			commitMs = event.GetTimeMs()
		}
		times[i] = commitMs
	}
	return times
}

// bySettling reports whether an event shows that the manager drew the consequences of the requests before it.
func bySettling(event *api.Event) bool {
	switch event.GetCause() {
	case api.Cause_CAUSE_REQUEST, api.Cause_CAUSE_TIMEOUT, api.Cause_CAUSE_NODE_LOST, api.Cause_CAUSE_STARTUP:
		return false
	}
	return true
}

// begin takes the state from which replays start.
func (r *reader) begin() (err error) {
	if r.load.start, err = r.state.Clone(); err != nil {
		return err
	}
	if err := withoutNodeLists(r.load.start); err != nil {
		return err
	}
	r.load.start.Cluster.NodeLabels, r.load.start.Cluster.NodeResources = nil, nil // See arrive.
	r.load.startMs = r.nowMs
	for _, id := range slices.Sorted(maps.Keys(r.state.Nodes)) {
		if node := r.state.Nodes[id]; node.Present() {
			r.census.arrive(node.Record.GetSpec())
		}
	}
	for _, app := range r.state.SortedApps() {
		r.addJob(app).adopt()
	}
	r.state.Observe(r.load.recorded)
	return nil
}

func (r *reader) addJob(app *cluster.App) *scriptWriter {
	w := newScriptWriter(r, app)
	r.scripts[app.ID], r.load.jobs[app.ID] = w, w.job
	return w
}

func (r *reader) placeCount(changed *api.AskChanged) int32 {
	ask := changed.GetAsk()
	if ask.GetPlace() == "" {
		return 0
	}
	return placeCount(r.state, r.state.Apps[appOfAttempt(changed.GetAttemptId())], ask)
}

// placeCount returns how many containers an application now wants at an ask's place.
func placeCount(state *cluster.State, app *cluster.App, ask *api.Ask) int32 {
	key, err := state.DemandKey(&api.DemandKey{Priority: ask.GetPriority(), RequestId: ask.GetRequestId(), Requested: ask.GetResource()})
	if err != nil || app == nil || app.Demand(key) == nil {
		return 0
	}
	return app.Demand(key).Record.GetPlaces()[ask.GetPlace()].GetCount()
}

func (r *reader) plan(event *api.Event, config *api.Config) {
	r.load.calendar = append(r.load.calendar, entry{atMs: r.nowMs, turn: r.turn, event: event, config: config})
}

// clusterEvent takes an event that belongs to no application, and reports whether it was one.
func (r *reader) clusterEvent(event *api.Event) bool {
	switch body := event.GetBody().(type) {
	case *api.Event_NodeRegistered:
		r.arrive(r.state.Nodes[cluster.NodeID(body.NodeRegistered.GetSpec().GetId())])
	case *api.Event_NodeResourcesUpdated:
		r.arrive(r.state.Nodes[cluster.NodeID(body.NodeResourcesUpdated.GetNodeId())])
	case *api.Event_NodeLabelsReplaced:
		r.relabel(body.NodeLabelsReplaced.GetLabels())
	case *api.Event_NodeLeft:
		delete(r.census.present, body.NodeLeft.GetNodeId())
		r.plan(event, nil)
	case *api.Event_NodeHealthChanged, *api.Event_NodeDecommissioning, *api.Event_NodeRecommissioned:
		id, _ := cluster.NodeOf(event)
		r.plan(asHealth(r.state.Nodes[id]), nil)
	case *api.Event_LeaderElected, *api.Event_ApplicationIdIssued, *api.Event_LogRestored:
		r.plan(event, nil)
	case *api.Event_ConfigChanged:
		if last := len(r.load.calendar) - 1; last >= 0 && event.GetCause() == api.Cause_CAUSE_STARTUP && r.load.calendar[last].event.GetLeaderElected() != nil {
			r.load.calendar[last].config = r.state.Config
		} else {
			r.plan(event, r.state.Config)
		}
	case *api.Event_NodeCleaned, *api.Event_LogsKept, *api.Event_ApplicationIdExpired:
	default:
		_, ofApplication := cluster.AppOf(event)
		return !ofApplication
	}
	return true
}

func (r *reader) applicationEvent(event *api.Event, placeCount int32) {
	ofAttempt := func(id string) *scriptWriter { return r.scripts[appOfAttempt(id)] }
	ofContainer := func(id string) *holding {
		parsed := containerID(id)
		return r.scripts[parsed.Attempt.App].containers[parsed]
	}
	switch body := event.GetBody().(type) {
	case *api.Event_ApplicationSubmitted:
		app := r.state.Apps[appID(body.ApplicationSubmitted.GetSubmission().GetApplicationId())]
		r.addJob(app)
		r.load.recorded.add(app.ID, app.Record.GetQueue())
		if body.ApplicationSubmitted.GetRejection() != "" {
			r.load.recorded.apps[app.ID].outcome = rejected
			return
		}
		body.ApplicationSubmitted.Launch = nil
		r.plan(event, nil)
	case *api.Event_ApplicationMoved, *api.Event_ApplicationUpdated:
		r.plan(event, nil)
	case *api.Event_ApplicationFinished:
		w := r.scripts[appID(body.ApplicationFinished.GetApplicationId())]
		w.closeScript()
		w.job.killed = body.ApplicationFinished.GetState() == api.ApplicationState_APPLICATION_STATE_KILLED
		w.job.failed = !w.job.killed
		// Masters' failures are in the script, but nothing else would end an unmanaged one.
		if w.job.killed || w.app.Record.GetSubmission().GetUnmanaged() {
			r.plan(event, nil)
		}
	case *api.Event_ApplicationClosed:
		delete(r.scripts, appID(body.ApplicationClosed.GetApplicationId()))

	case *api.Event_AttemptStarted:
		ofAttempt(body.AttemptStarted.GetAttemptId()).startAttempt()
	case *api.Event_MasterRegistered:
		ofAttempt(body.MasterRegistered.GetAttemptId()).register()
	case *api.Event_AskChanged:
		ofAttempt(body.AskChanged.GetAttemptId()).ask(body.AskChanged.GetAsk(), placeCount)
	case *api.Event_BlacklistChanged:
		ofAttempt(body.BlacklistChanged.GetAttemptId()).addStep(step{blacklist: body.BlacklistChanged})
	case *api.Event_MasterUnregistered:
		ofAttempt(body.MasterUnregistered.GetAttemptId()).unregister()
	case *api.Event_AttemptEnded:
		if w := ofAttempt(body.AttemptEnded.GetAttemptId()); givenUp(event) && !w.app.Finished() {
			w.loseMaster(true)
		}

	case *api.Event_ContainerGranted:
		container := r.state.Containers[containerID(body.ContainerGranted.GetContainerId())]
		r.scripts[container.App.ID].grant(container)
	case *api.Event_ContainerLocalizing:
		ofContainer(body.ContainerLocalizing.GetContainerId()).launched()
	case *api.Event_ContainerStopRequested:
		ofContainer(body.ContainerStopRequested.GetContainerId()).stopping()
	case *api.Event_ContainerEnded:
		h := ofContainer(body.ContainerEnded.GetContainerId())
		if h.ended(); h.life != nil && h.job.killed && h.orderedMs == 0 {
			r.plan(event, nil) // The master ended by itself, between the kill and the order to stop it.
		}
	}
}

// since returns the lag from a time to the event in hand.
func (r *reader) since(ms int64) *lag { return &lag{ms: r.nowMs - ms, turn: r.turn} }

// finish ends the period. Whatever is still going on is known only to last longer than that.
func (r *reader) finish(endMs int64) *workload {
	load := r.load
	load.endMs = max(endMs, r.nowMs)
	load.peakNodes, load.usualNode = r.census.peak, r.census.usual
	if r.stops > 0 {
		load.stopMs = r.stopsMs / r.stops
	}
	r.nowMs, r.turn = load.endMs+1, lastTurn
	for _, w := range r.scripts {
		w.abandon()
	}
	if len(r.scripts) == 0 {
		// A cluster that was shut down once it was idle would have stayed up for a slower workload.
		load.calendar = slices.DeleteFunc(load.calendar, func(e entry) bool {
			return e.turn.event > r.lastActivity && e.event.GetNodeLeft() != nil
		})
	}
	return load
}
