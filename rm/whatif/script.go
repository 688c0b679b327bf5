package whatif

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// scriptWriter works out one application's job from its events.
type scriptWriter struct {
	*reader
	job *job
	app *cluster.App

	// When the newest master was granted and registered, and when it unregistered.
	grantedMs, registeredMs, unregisteredMs int64
	listening                               bool
	masterLost                              bool
	worksEnded                              int
	lastEndedMs                             int64
	backlogs                                map[kind]*backlog
	containers                              map[cluster.ContainerID]*holding
}

// backlog is the work of one kind that has no container. Each list is oldest first.
type backlog struct {
	lost []setback // Not yet asked for again.
	// fresh has never run, and again has.
	fresh, again []*work
	tasks        map[*work]string // The names of work that was cut short.
}

type setback struct {
	work *work
	atMs int64
}

func newScriptWriter(r *reader, app *cluster.App) *scriptWriter {
	return &scriptWriter{
		reader: r, app: app, job: &job{label: app.Record.GetLabel()},
		backlogs: map[kind]*backlog{}, containers: map[cluster.ContainerID]*holding{},
	}
}

// adopt takes up an application from before the period, as if all that it has were granted now.
func (w *scriptWriter) adopt() {
	w.job.running = map[cluster.ContainerID]*work{}
	if w.app.Session != nil {
		w.startAttempt()
		w.listening, w.registeredMs = registered(w.app), w.nowMs
		attempt := w.app.Attempt()
		if attempt.GetRegisteredMs() != 0 { // A replay may lose this master, and need another.
			w.newestLife().register = &lag{attempt.GetRegisteredMs() - cmp.Or(attempt.GetAllocatedMs(), attempt.GetStartedMs()), lastTurn}
		}
		if attempt.GetUnregisteredMs() != 0 {
			w.unregisteredMs = w.nowMs
		}
	}
	for _, container := range cluster.Sorted(w.app.Containers) {
		h := &holding{scriptWriter: w, container: container, sinceMs: w.nowMs}
		w.containers[container.ID] = h
		if !container.Master() {
			h.start(w.newWork(kindOfDemand(container.Record.GetDemand())))
			w.job.running[container.ID] = h.work
		} else if w.app.Session != nil && container.ID.Attempt == w.app.AttemptID() {
			h.life = w.newestLife()
		}
		if container.Stopping() {
			h.stopping()
		}
	}
	for _, demand := range w.app.Demands {
		if !demand.Key.Master {
			w.job.waiting = append(w.job.waiting, w.addWork(kindOfDemand(demand.Record.GetKey()), int(demand.Record.GetCount()))...)
		}
	}
}

func (w *scriptWriter) backlog(k kind) *backlog {
	if w.backlogs[k] == nil {
		w.backlogs[k] = &backlog{}
	}
	return w.backlogs[k]
}

func (w *scriptWriter) newWork(k kind) *work {
	w.works++
	return &work{serial: w.works, kind: k}
}

func (w *scriptWriter) addWork(k kind, count int) (added []*work) {
	for ; count > 0 && w.works <= w.maxWorks; count-- {
		added = append(added, w.newWork(k))
	}
	w.backlog(k).fresh = append(w.backlog(k).fresh, added...)
	return added
}

func (w *scriptWriter) newestLife() *life { return w.job.lives[len(w.job.lives)-1] }

func (w *scriptWriter) startAttempt() {
	w.job.lives = append(w.job.lives, &life{})
	w.grantedMs, w.masterLost = w.nowMs, false // An unmanaged master has no grant.
}

func (w *scriptWriter) register() {
	w.newestLife().register, w.registeredMs, w.listening = w.since(w.grantedMs), w.nowMs, true
}

func (w *scriptWriter) reactionTo(causeMs int64) reaction {
	return reaction{lag: *w.since(max(causeMs, w.registeredMs)), attempt: len(w.job.lives) - 1}
}

func (w *scriptWriter) addStep(s step) {
	s.reaction, s.ended = w.reactionTo(w.lastEndedMs), w.worksEnded
	w.job.script = append(w.job.script, s)
}

// ask reads a rise in a count as lost work asked for again, as far as there is any, and then as new work.
func (w *scriptWriter) ask(ask *api.Ask, placeCount int32) {
	if ask.GetPlace() != "" {
		ask = proto.CloneOf(ask)
		ask.Count -= placeCount
		w.addStep(step{ask: ask})
		return
	}
	k := kindOfAsk(ask)
	b, s := w.backlog(k), step{ask: ask}
	rise := int(ask.GetCount()) - len(b.fresh) - len(b.again)
	retried := b.lost[:min(max(rise, 0), len(b.lost))]
	b.lost, rise = b.lost[len(retried):], rise-len(retried)
	for _, lost := range retried {
		lost.work.retries = append(lost.work.retries, retry{w.reactionTo(lost.atMs), ask})
		if len(lost.work.runs) == 0 {
			b.fresh = append(b.fresh, lost.work)
		} else {
			b.again = append(b.again, lost.work)
		}
	}
	if len(retried) > 0 && rise == 0 {
		return
	}
	s.added = w.addWork(k, rise)
	for _, list := range []*[]*work{&b.fresh, &b.again} {
		kept := len(*list) - min(len(*list), max(0, -rise-len(s.withdrawn)))
		s.withdrawn, *list = append(s.withdrawn, (*list)[kept:]...), (*list)[:kept]
	}
	for _, spare := range s.withdrawn {
		spare.withdrawn = true
	}
	w.addStep(s)
}

func (w *scriptWriter) grant(container *cluster.Container) {
	h := &holding{scriptWriter: w, container: container, sinceMs: w.nowMs}
	w.containers[container.ID] = h
	if container.Master() {
		h.life, w.grantedMs = w.newestLife(), w.nowMs
	} else {
		h.start(w.backlog(kindOfDemand(container.Record.GetDemand())).take(w.tasks[container.Record.GetId()]))
	}
}

// maxNamesCompared keeps the search for a task short. Masters run lost work again roughly in order.
const maxNamesCompared = 1000

// take returns the work that a grant was used for: lost work of that name, or else the oldest,
// which without a name is taken to be lost work.
func (b *backlog) take(task string) (taken *work) {
	at := slices.IndexFunc(b.again[:min(len(b.again), maxNamesCompared)], func(w *work) bool { return b.tasks[w] == task })
	if at < 0 && len(b.fresh) > 0 && (task != "" || len(b.again) == 0) {
		taken, b.fresh = b.fresh[0], b.fresh[1:]
		return taken
	}
	at = max(at, 0)
	taken = b.again[at]
	copy(b.again[1:], b.again[:at])
	b.again = b.again[1:]
	return taken
}

func (w *scriptWriter) setBack(lost *work, task string) {
	b := w.backlog(lost.kind)
	b.lost = append(b.lost, setback{lost, w.nowMs})
	if task != "" {
		if b.tasks == nil {
			b.tasks = map[*work]string{}
		}
		b.tasks[lost] = task
	}
}

// loseMaster notes the end of a master that has not unregistered. Its asks go with it.
func (w *scriptWriter) loseMaster(itsFault bool) {
	if w.masterLost {
		return
	}
	w.newestLife().survivedMs = w.nowMs - w.grantedMs + 1
	if itsFault && w.listening {
		w.addStep(step{crash: true})
	} else if itsFault {
		w.newestLife().crash = w.since(w.grantedMs)
	}
	w.listening, w.masterLost = false, true
	for _, b := range w.backlogs {
		for _, asked := range slices.Concat(b.again, b.fresh) {
			w.setBack(asked, "")
		}
		b.fresh, b.again = nil, nil
	}
}

func (w *scriptWriter) unregister() {
	w.addStep(step{finish: true})
	w.unregisteredMs = w.nowMs
	for _, h := range w.containers {
		if h.work != nil {
			h.work.lifelong = true
		}
	}
	w.closeScript()
}

// closeScript notes that whatever the master has not done by now takes it longer than this.
func (w *scriptWriter) closeScript() {
	if len(w.job.lives) > 0 && !w.masterLost && w.app.Attempt().GetAllocatedMs()+w.app.Attempt().GetLaunchedMs() != 0 {
		w.newestLife().survivedMs = w.nowMs - w.grantedMs + 1
	}
	for _, b := range w.backlogs {
		for _, lost := range b.lost {
			never := w.reactionTo(lost.atMs)
			never.lag = lag{never.ms + 1, lastTurn}
			lost.work.retries = append(lost.work.retries, retry{reaction: never})
		}
		b.lost = nil
	}
}

// abandon ends the record of an application that is live when the period ends.
func (w *scriptWriter) abandon() {
	if w.job.open = !w.app.Finished(); w.job.open {
		w.closeScript()
	}
	for _, h := range w.containers {
		h.noteEnd(false)
	}
}
