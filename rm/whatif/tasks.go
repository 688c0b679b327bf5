package whatif

import (
	"cmp"
	"math"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

type taskState int

const (
	unasked taskState = iota
	asked
	running
	lost
	over
)

// task is how far a piece of work has come in a replay.
type task struct {
	*work
	state            taskState
	grants, setbacks int
	lostMs           int64
	container        cluster.ContainerID
}

// queued is a task's place in line: the turn of its next grant in the record. Without one, work
// that has to end comes first, and the rest comes last.
type queued struct {
	*task
	turn int
}

func (a queued) before(b queued) bool {
	return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.serial, b.serial)) < 0
}

// demand is the tasks of one kind that are asked for. Withdrawn ones stay in line, and are passed over.
type demand struct {
	ask    *api.Ask
	line   priorityQueue[queued]
	count  int32
	unsent bool
}

func (d *demand) take() *task {
	for {
		if t := d.line.take().task; t.state == asked {
			d.count--
			return t
		}
	}
}

// hold is a live container of a replay.
type hold struct {
	task    *task // Nil for a master, and once the work is lost.
	stop    *lag
	exited  bool // As in its run of the record.
	ordered bool
}

func (m *master) task(w *work) *task {
	if m.tasks[w] == nil {
		m.tasks[w] = &task{work: w}
	}
	return m.tasks[w]
}

func (m *master) demand(k kind) *demand {
	if m.demands[k] == nil {
		m.demands[k] = &demand{}
	}
	return m.demands[k]
}

func (m *master) enqueue(t *task) {
	place := queued{task: t, turn: math.MaxInt}
	if t.grants < len(t.runs) {
		place.turn = t.runs[t.grants].granted.event
	} else if t.length != nil {
		place.turn = 0
	}
	d := m.demand(t.kind)
	d.line.add(place)
	t.state, d.count = asked, d.count+1
}

// willSend has a demand's count sent when the actions of this turn are done.
func (m *master) willSend(d *demand, ask *api.Ask) {
	if d.ask = ask; d.unsent {
		return
	}
	if len(m.unsent) == 0 {
		m.talking = append(m.talking, m)
	}
	d.unsent, m.unsent = true, append(m.unsent, d)
}

func (m *master) sendAsks() {
	for _, d := range m.unsent {
		d.unsent = false
		m.allocate(&api.AllocateRequest{Asks: []*api.Ask{m.askFor(d.ask, d.count)}})
	}
	m.unsent = m.unsent[:0]
}

// askFor repeats an ask with another count. A label that came from the application comes from it again.
func (m *master) askFor(like *api.Ask, count int32) *api.Ask {
	ask := &api.Ask{
		Priority: like.GetPriority(), RequestId: like.GetRequestId(), Resource: like.GetResource(),
		Count: count, Place: like.GetPlace(), Strict: like.GetStrict(), Gang: like.GetGang(),
	}
	if like.GetLabel() != m.job.label {
		ask.Label = like.GetLabel()
	}
	return ask
}

func (m *master) changeAsk(s *step) {
	d := m.demand(kindOfAsk(s.ask))
	for _, w := range s.added {
		m.enqueue(m.task(w))
	}
	for _, w := range s.withdrawn {
		t := m.task(w)
		state := t.state
		if t.state = over; state == asked {
			d.count--
		} else if state == running {
			m.held[t.container].task = nil
			m.release(t.container)
		}
	}
	m.willSend(d, s.ask)
}

func (m *master) release(id cluster.ContainerID) {
	m.allocate(&api.AllocateRequest{Release: []string{id.String()}})
}

func (m *master) granted(c *cluster.Container) {
	if !c.Master() {
		m.start(m.demand(kindOfDemand(c.Record.GetDemand())).take(), c)
		return
	}
	m.container = c.ID
	m.begin()
	m.held[c.ID] = &hold{stop: m.life().stop}
}

// start runs a task in a container. It lasts as its whole run did, or as long as this run of it is known to have.
func (m *master) start(t *task, c *cluster.Container) {
	id, like := c.ID, &run{launch: &lag{turn: lastTurn}}
	if t.grants < len(t.runs) {
		like = t.runs[t.grants]
	} else if t.withdrawn || len(t.runs) == 0 && !m.job.open && !m.job.killed {
		// The master did without it in the record, so it gives it back.
		t.state, m.held[id] = over, &hold{}
		m.after(lag{m.load.stopMs, lastTurn}, func() { m.fleet.end(id, api.ExitReason_EXIT_REASON_EXITED) })
		return
	}
	t.state, t.container, t.grants = running, id, t.grants+1
	m.held[id] = &hold{task: t, stop: like.stop, exited: like.exited}
	// Only a container that may outlive its master is treated otherwise for having been launched.
	if like.launch != nil && c.App.Record.GetSubmission().GetKeepContainers() {
		m.after(*like.launch, func() { m.fleet.launch(id) })
	}
	if t.length == nil {
		return
	}
	if like.release != nil {
		m.after(*like.release, func() { m.release(id) })
	}
	length := *t.length
	if like.survivedMs > length.ms && (like.lostWith == "" || like.lostWith == c.Record.GetNodeId()) {
		length = lag{like.survivedMs, lastTurn}
	}
	m.after(length, func() { m.fleet.end(id, api.ExitReason_EXIT_REASON_EXITED) })
}

// stopping has a node obey an order to stop a container.
func (m *master) stopping(c *cluster.Container) {
	h, reason := m.held[c.ID], c.Record.GetStop().GetReason()
	if h.ordered || !cutShort(reason) && h.task != nil && h.task.length != nil {
		return // A release is part of the work's length.
	}
	m.halt(c)
	if orphaned(reason) && h.task != nil {
		m.setBack(h.task)
		h.task = nil
	}
}

// halt ends a container after its time to stop. The reason is settled only then: the manager may give an order
// meanwhile, and a member of a lost gang may beat one.
func (m *master) halt(c *cluster.Container) {
	id, h := c.ID, m.held[c.ID]
	h.ordered = true
	m.after(*cmp.Or(h.stop, &lag{m.load.stopMs, lastTurn}), func() {
		reason := cmp.Or(c.Record.GetStop().GetReason(), api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER)
		if h.exited && h.task == nil && c.Record.GetGang() != 0 {
			reason = api.ExitReason_EXIT_REASON_EXITED
		}
		m.fleet.end(id, reason)
	})
}

func (m *master) ended(c *cluster.Container) {
	t := m.held[c.ID].task
	delete(m.held, c.ID)
	switch {
	case c.ID == m.container:
		m.lose()
	case t == nil:
	case cutShort(c.Record.GetExit().GetReason()):
		m.setBack(t)
		m.loseGang(c)
	default:
		t.state, m.endsMs = over, append(m.endsMs, m.nowMs)
		m.planStep()
	}
}

// loseGang has the other members of a lost container's gang stop, and run again with it.
func (m *master) loseGang(lost *cluster.Container) {
	if lost.Record.GetGang() == 0 {
		return
	}
	for _, c := range lost.App.Gang(lost.Record.GetGang()) {
		h := m.held[c.ID]
		if h.task == nil {
			continue
		}
		m.setBack(h.task)
		if h.task = nil; !h.ordered {
			m.halt(c)
		}
	}
}

func (m *master) setBack(t *task) {
	t.state, t.lostMs, t.setbacks = lost, m.nowMs, t.setbacks+1
	if m.lost = append(m.lost, t); m.listening {
		m.planRetry(t)
	}
}

// planRetry asks for lost work again: as in the record if it was lost there too, and otherwise at once, on any node.
func (m *master) planRetry(t *task) {
	again := retry{reaction: reaction{lag: lag{turn: lastTurn}}}
	if t.setbacks <= len(t.retries) {
		again = t.retries[t.setbacks-1]
	}
	setbacks := t.setbacks
	m.react(t.lostMs, again.reaction, func(*cluster.App) {
		if t.state != lost || t.setbacks != setbacks {
			return
		}
		d, ask := m.demand(t.kind), again.ask
		if ask == nil {
			ask = &api.Ask{Priority: d.ask.GetPriority(), RequestId: d.ask.GetRequestId(), Resource: d.ask.GetResource(), Label: d.ask.GetLabel(), Gang: d.ask.GetGang()}
		}
		m.enqueue(t)
		for at := 0; ask.GetGang() && at < len(m.lost); at++ { // In one ask, or a part of it would be granted.
			if fellow := m.lost[at]; fellow.state == lost && fellow.kind == t.kind {
				m.enqueue(fellow)
			}
		}
		m.willSend(d, ask)
	})
}
