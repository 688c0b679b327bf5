package whatif

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// master plays a job's script, through all the attempts of its application.
type master struct {
	*replay
	id  cluster.AppID
	job *job

	// attempt counts the masters that have begun, from 0. It is -1 before the first.
	attempt                 int
	container               cluster.ContainerID
	grantedMs, registeredMs int64
	listening               bool
	// losses counts the masters that were lost. What one had planned goes with it.
	losses int

	next    int     // The step to come.
	planned bool    // It is on the agenda.
	endsMs  []int64 // When each piece of work ended.

	tasks   map[*work]*task
	demands map[kind]*demand
	unsent  []*demand
	lost    []*task // Not yet asked for again.
	held    map[cluster.ContainerID]*hold
}

func newMaster(r *replay, id cluster.AppID) *master {
	return &master{
		replay: r, id: id, job: r.load.jobs[id], attempt: -1,
		tasks: map[*work]*task{}, demands: map[kind]*demand{}, held: map[cluster.ContainerID]*hold{},
	}
}

// adopt takes up an application from before the period.
func (m *master) adopt(app *cluster.App) {
	for _, d := range app.Demands {
		if record := d.Record; !d.Key.Master {
			m.demand(kindOfDemand(record.GetKey())).ask = askOf(record.GetKey(), record.GetLabel(), record.GetStrict(), record.GetGang())
		}
	}
	for _, w := range m.job.waiting {
		m.enqueue(m.task(w))
	}
	if app.Session != nil && app.Record.GetSubmission().GetUnmanaged() {
		m.begin()
	}
	for _, c := range cluster.Sorted(app.Containers) {
		switch w := m.job.running[c.ID]; {
		case w != nil:
			if d := m.demand(w.kind); d.ask == nil {
				d.ask = askOf(c.Record.GetDemand(), c.Record.GetLabel(), false, c.Record.GetGang() != 0)
			}
			m.start(m.task(w), c)
		case app.Session != nil && c.ID.Attempt == app.AttemptID():
			m.granted(c)
		default:
			m.held[c.ID] = &hold{}
		}
		if c.Stopping() {
			m.stopping(c)
		}
	}
	if registered(app) {
		m.listen()
	} else if app.Attempt().GetState() == api.AttemptState_ATTEMPT_STATE_FINISHING {
		m.exit()
	}
	m.watchLifetime(m.id)
}

// life is the recorded master that this one is like.
func (m *master) life() *life {
	if len(m.job.lives) == 0 {
		return &life{}
	}
	return m.job.lives[min(m.attempt, len(m.job.lives)-1)]
}

// app returns the application, unless it has finished.
func (m *master) app() *cluster.App {
	if app := m.state().Apps[m.id]; app != nil && !app.Finished() {
		return app
	}
	return nil
}

// whileAlive wraps an action that only the present master will do.
func (m *master) whileAlive(do func(*cluster.App)) func() {
	losses := m.losses
	return func() {
		if app := m.app(); app != nil && m.losses == losses {
			do(app)
		}
	}
}

// begin starts a master. One that was lost before it registered takes as long as the next that did.
func (m *master) begin() {
	m.attempt, m.grantedMs = m.attempt+1, m.nowMs
	own := m.life()
	for _, l := range m.job.lives[max(0, min(m.attempt, len(m.job.lives)-1)):] {
		wait, do := l.register, m.register
		if l.crash != nil {
			wait, do = l.crash, func(*cluster.App) { m.quit() }
		}
		if wait == nil {
			continue
		}
		if l != own {
			wait = &lag{max(wait.ms, own.survivedMs), lastTurn}
		}
		m.after(*wait, m.whileAlive(do))
		return
	}
}

func (m *master) register(app *cluster.App) {
	if !m.listening {
		m.check(errOf(m.core.RegisterMaster(app.AttemptID(), &api.RegisterMasterRequest{})))
		m.listen()
	}
}

func (m *master) listen() {
	m.listening, m.registeredMs = true, m.nowMs
	m.lost = slices.DeleteFunc(m.lost, func(t *task) bool { return t.state != lost })
	for _, t := range m.lost {
		m.planRetry(t)
	}
	if script := m.job.script; m.job.failed && m.next == len(script) && m.next > 0 && script[m.next-1].crash && m.attempt >= len(m.job.lives) {
		m.next-- // Given more attempts than it had, it goes on failing.
	}
	m.planStep()
}

// quit ends the master's container.
func (m *master) quit() { m.fleet.end(m.container, api.ExitReason_EXIT_REASON_EXITED) }

// lose forgets what a master had asked for and planned.
func (m *master) lose() {
	m.losses, m.listening, m.planned = m.losses+1, false, false
	var asked []*task
	for _, d := range m.demands {
		for d.count > 0 {
			asked = append(asked, d.take())
		}
	}
	slices.SortFunc(asked, func(a, b *task) int { return a.serial - b.serial })
	for _, t := range asked {
		m.setBack(t)
	}
}

// react plans what the master does after a cause. What a later attempt did in the record is not
// done while the recorded master of this attempt still lived, since that one did not do it.
func (m *master) react(causeMs int64, r reaction, do func(*cluster.App)) {
	atMs := max(causeMs, m.registeredMs) + r.ms
	if m.attempt < r.attempt {
		atMs = max(atMs, m.grantedMs+m.life().survivedMs)
	}
	m.at(atMs, r.turn, m.whileAlive(do))
}

func (m *master) planStep() {
	if m.planned || !m.listening || m.next == len(m.job.script) || len(m.endsMs) < m.job.script[m.next].ended {
		return
	}
	s := &m.job.script[m.next]
	var causeMs int64
	if s.ended > 0 {
		causeMs = m.endsMs[s.ended-1]
	}
	m.planned = true
	m.react(causeMs, s.reaction, func(app *cluster.App) {
		m.next, m.planned = m.next+1, false
		m.doStep(app, s)
		m.planStep()
	})
}

func (m *master) doStep(app *cluster.App, s *step) {
	switch {
	case s.crash:
		m.quit()
	case s.finish:
		m.check(errOf(m.core.FinishMaster(app.AttemptID(), &api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_ENDED})))
		m.exit()
	case s.blacklist != nil:
		m.allocate(&api.AllocateRequest{BlacklistAdd: s.blacklist.GetAdded(), BlacklistRemove: s.blacklist.GetRemoved()})
	case s.ask.GetPlace() != "":
		m.allocate(&api.AllocateRequest{Asks: []*api.Ask{m.askFor(s.ask, max(0, placeCount(m.state(), app, s.ask)+s.ask.GetCount()))}})
	default:
		m.changeAsk(s)
	}
}

func (m *master) exit() {
	if m.job.exit != nil {
		m.after(*m.job.exit, m.quit)
	}
}

// allocate makes one call. A master whose ask is refused cannot do its work, and gives up.
func (m *master) allocate(request *api.AllocateRequest) {
	app := m.app()
	if app == nil || !m.listening {
		return
	}
	request.Number, request.Acknowledged = app.Session.GetLastAllocate()+1, app.Session.GetLastNotice()
	if _, err := m.core.Allocate(app.AttemptID(), request); err != nil && len(request.GetAsks()) > 0 {
		m.abort(m.id, rejected)
		if f := m.tally.apps[m.id]; f != nil {
			f.refusal = err.Error()
		}
	} else {
		m.check(err)
	}
}
