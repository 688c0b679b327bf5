package whatif

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

// patienceMs is how long the scheduler's own timers may run, with nothing else to come, before
// those who still wait are taken to wait for ever. It is far above any time-out of preemption in use.
const patienceMs = 24 * 60 * 60 * 1000

// replay is one run of a workload through a core.
type replay struct {
	cluster.Unobserved
	load   *workload
	config *api.Config // Replaces every recorded one, if it is set.
	key    auth.Key
	core   *core.Core
	fleet  fleet
	nowMs  int64
	agenda priorityQueue[action]
	serial int
	// masters holds one for each live application, and talking those with asks to send.
	masters map[cluster.AppID]*master
	talking []*master
	tally   tally
	err     error
}

// action is something that a user, a node or a master will do.
type action struct {
	atMs   int64
	turn   turn
	serial int
	do     func()
}

func (a action) before(b action) bool {
	return cmp.Or(cmp.Compare(a.atMs, b.atMs), cmp.Compare(a.turn.event, b.turn.event), cmp.Compare(a.serial, b.serial)) < 0
}

func replayWorkload(ctx context.Context, load *workload, options Options, limits limits) (tally, error) {
	r := &replay{load: load, config: options.Config, key: auth.NewKey(), nowMs: load.startMs, masters: map[cluster.AppID]*master{}, tally: newTally()}
	r.fleet.replay = r
	for id, app := range load.recorded.apps {
		// The record does not say what a rejected application would have done, so it stays rejected.
		if r.tally.add(id, app.queue); app.outcome == rejected {
			r.tally.apps[id].outcome = rejected
		}
	}
	if r.lead(load.start, options.Config); r.err != nil {
		return tally{}, r.err
	}
	for _, app := range r.state().SortedApps() {
		r.addMaster(app.ID).adopt(app)
	}
	r.fleet.resize(cmp.Or(options.Nodes, load.peakNodes))
	for _, e := range load.calendar {
		r.at(e.atMs, e.turn, func() { r.enact(e) })
	}
	r.at(load.endMs, turn{event: math.MaxInt - 1, round: -2}, r.endPeriod)
	if err := r.run(ctx, limits.decisions); err != nil {
		return tally{}, err
	}
	for id, app := range r.tally.apps {
		if app.outcome == open && !load.jobs[id].open {
			app.outcome = neverFinishes
		}
	}
	return r.tally, nil
}

func (r *replay) state() *cluster.State { return r.core.State() }

// lead starts a new leader on a copy of a state.
func (r *replay) lead(from *cluster.State, config *api.Config) {
	state, err := from.Clone()
	if err == nil {
		_, err = state.Names().With(config.GetResourceTypes())
	}
	if r.check(err); err != nil {
		return
	}
	r.core = core.Lead(state, core.Options{Key: r.key, Leader: &api.Leader{}, Config: config}, r.nowMs)
	state.Observe(r.tally)
	state.Observe(r)
}

// check keeps the first error of a request that a simulated node or master can never get wrong.
func (r *replay) check(err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("the replay failed: %w", err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *replay) at(atMs int64, turn turn, do func()) {
	r.serial++
	r.agenda.add(action{atMs: max(atMs, r.nowMs), turn: turn, serial: r.serial, do: do})
}

func (r *replay) after(wait lag, do func()) { r.at(r.nowMs+wait.ms, wait.turn, do) }

// run plays the agenda. As in a manager, the scheduler runs after each round of requests and when
// its timers ring; in a millisecond that has both, the timers come first.
func (r *replay) run(ctx context.Context, decisions int) error {
	var wakeMs int64
	unsettled, round, activeMs := true, -1, r.nowMs
	for left := decisions; r.err == nil; left-- {
		if left == 0 {
			return fmt.Errorf("the replay has not ended after %d steps, which is the limit; give a shorter period, or look for queues that preempt each other in turn", decisions)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		idle := len(r.agenda) == 0
		switch {
		case unsettled && (idle || r.agenda[0].atMs > r.nowMs || r.agenda[0].turn.round != round || round == lastTurn.round):
			wakeMs, unsettled = r.settle(), false
		case !unsettled && wakeMs != 0 && len(r.masters) > 0 && (idle && wakeMs < activeMs+patienceMs || !idle && wakeMs <= r.agenda[0].atMs):
			r.setTime(wakeMs)
			wakeMs = r.settle()
		case idle:
			if r.endWorkOfUnknownLength(); len(r.agenda) == 0 {
				return nil
			}
		default:
			next := r.agenda.take()
			r.setTime(next.atMs)
			// What was one request in the record is one request here.
			for next.do(); len(r.agenda) > 0 && r.agenda[0].atMs == r.nowMs && r.agenda[0].turn == next.turn && next.turn != lastTurn; {
				r.agenda.take().do()
			}
			r.sendAsks()
			unsettled, round, activeMs = r.core.Backlog() > 0, next.turn.round, r.nowMs
		}
	}
	return r.err
}

func (r *replay) setTime(ms int64) {
	r.nowMs = max(r.nowMs, ms)
	r.core.SetTime(r.nowMs)
}

func (r *replay) settle() (wakeMs int64) {
	wakeMs = r.core.Settle()
	for r.core.Backlog() > 0 {
		r.core.Cut()
	}
	r.core.TakeWoken()
	r.core.TakeChangedWaits()
	return wakeMs
}

func (r *replay) sendAsks() {
	for _, m := range r.talking {
		m.sendAsks()
	}
	r.talking = r.talking[:0]
}

// endPeriod stops the applications whose further work is not in the period.
func (r *replay) endPeriod() {
	for _, id := range slices.SortedFunc(maps.Keys(r.masters), cluster.AppID.Compare) {
		if r.load.jobs[id].open {
			r.abort(id, open)
		}
	}
}

// endWorkOfUnknownLength is for a standstill. That the record cut work short and never ran it again
// is no reason to take it for endless, with all who wait for its room.
func (r *replay) endWorkOfUnknownLength() {
	for _, id := range slices.SortedFunc(maps.Keys(r.masters), cluster.AppID.Compare) {
		m := r.masters[id]
		for _, container := range slices.SortedFunc(maps.Keys(m.held), cluster.ContainerID.Compare) {
			if t := m.held[container].task; t != nil && !t.lifelong {
				r.at(r.nowMs, lastTurn, func() { r.fleet.end(container, api.ExitReason_EXIT_REASON_EXITED) })
			}
		}
	}
}

func (r *replay) addMaster(id cluster.AppID) *master {
	m := newMaster(r, id)
	r.masters[id] = m
	return m
}

// The core calls the methods below in the middle of its decisions, so they only plan actions.

func (r *replay) ContainerGranted(c *cluster.Container) { r.masters[c.App.ID].granted(c) }
func (r *replay) ContainerEnded(c *cluster.Container)   { r.masters[c.App.ID].ended(c) }

func (r *replay) AppClosed(app *cluster.App) {
	delete(r.masters, app.ID)
	f, failed := r.tally.apps[app.ID], app.Record.GetState() == api.ApplicationState_APPLICATION_STATE_FAILED
	if f != nil && f.outcome == finished && failed && !r.load.jobs[app.ID].failed {
		f.outcome = neverFinishes // It was allowed fewer attempts than it needed.
	}
}

func (r *replay) ContainerChanged(c *cluster.Container) {
	if c.Stopping() {
		r.masters[c.App.ID].stopping(c)
	}
}
