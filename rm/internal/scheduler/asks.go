package scheduler

import (
	"iter"

	"github.com/clew/clew/internal/cluster"
)

// ask is a demand whose count is above 0, in one pool. A demand without a label has a further one
// in each pool that borrows.
type ask struct {
	entry
	demand *cluster.Demand
	app    *app
	stake  *stake
	shape  *shape
	// Copies of the stake's, which are then read beside it and not after it.
	in     *pool
	leaf   *quota
	tenant *tenant

	count     int
	active    bool // Its application has been let in.
	borrowers []*ask

	bed     *roster[*ask] // Where it sleeps until something changes, or nil.
	bedSeat int
	*locality
	*keeping
	gang *gang // Nil unless all its containers are granted at once.

	size  resources
	trail cluster.Trail
}

func (a *ask) seat() *int { return &a.bedSeat }

func (a *ask) pool() *pool { return a.in }

// lone reports whether the ask must be tried by itself, and not passed over with others of its shape.
func (a *ask) lone() bool { return a.shape.bit == 0 || a.reservesInQueue() || a.gang != nil }

func (a *ask) reservesInQueue() bool { return a.keeping != nil && a.inQueue != nil }

// everywhere yields the ask and its borrowers.
func (a *ask) everywhere() iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		if !yield(a) {
			return
		}
		for _, borrower := range a.borrowers {
			if !yield(borrower) {
				return
			}
		}
	}
}

// asksOf yields an application's asks in the order in which they are served, without borrowers.
func (s *Scheduler) asksOf(a *app) iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		for _, demand := range a.source.Demands {
			if k := s.asks[demand]; k != nil && !yield(k) {
				return
			}
		}
	}
}

func (s *Scheduler) firstAsk(a *app) *ask {
	for k := range s.asksOf(a) {
		return k
	}
	return nil
}

func (s *Scheduler) updateDemand(demand *cluster.Demand) {
	a, count := s.asks[demand], int(demand.Record.GetCount())
	if a != nil && (count == 0 || a.size != demand.Size || a.pool().partition.label != demand.Record.GetLabel() ||
		(a.gang != nil) != demand.Record.GetGang()) {
		s.removeAsk(a)
		a = nil
	}
	if count == 0 {
		return
	}
	if a == nil {
		a = s.addAsk(demand)
	}
	for k := range a.everywhere() {
		s.recount(k, count)
		k.trail = demand.Trail()
	}
	s.reconsider(a)
}

// served is updateDemand for a grant that leaves some of the ask.
func (s *Scheduler) served(a *ask) {
	count := a.count - 1
	for k := range a.everywhere() {
		if s.recount(k, count); k.bed != nil { // The grant may have used up the places that it waits for.
			s.wake(k)
		}
	}
	s.trimKept(a)
	if record := a.demand.Record; a.keeping != nil && (record.GetStrict() || len(record.GetPlaces()) > 0) {
		s.recheckKept(a)
	}
}

func (s *Scheduler) addAsk(demand *cluster.Demand) *ask {
	owner, label := s.apps[demand.App], demand.Record.GetLabel()
	a := s.newAsk(demand, owner, s.partition(label).home)
	s.asks[demand] = a
	if demand.Key.Master {
		s.askForMaster(a)
	} else if demand.Record.GetGang() {
		s.addGang(a)
	} else if label == "" {
		for _, p := range s.lenders {
			a.borrowers = append(a.borrowers, s.newAsk(demand, owner, p))
		}
	}
	s.refreshActive(a)
	return a
}

func (s *Scheduler) newAsk(demand *cluster.Demand, owner *app, p *pool) *ask {
	a := &ask{demand: demand, app: owner, stake: s.stakeIn(owner, p), size: demand.Size}
	a.shape = s.shapes.acquire(shapeKey{need: s.state.Counted(demand.Size), master: demand.Key.Master})
	a.init(a, &a.stake.entry, s.nextSerial())
	a.ask, a.in, a.leaf, a.tenant = a, p, a.stake.leaf, a.stake.tenant
	return a
}

func (s *Scheduler) removeAsk(a *ask) {
	if a.shape.master {
		s.leaveGate(a.app)
	}
	if a.gang != nil {
		s.removeGang(a)
	}
	for k := range a.everywhere() {
		s.recount(k, 0)
		s.setActive(k, false)
		s.wake(k)
		s.shapes.release(k.shape)
	}
	s.trimKept(a)
	a.app.wait.inLog = false // The end of an attempt ends its wait too.
	s.doubtWait(a.app)
	delete(s.asks, a.demand)
}

func (s *Scheduler) recount(a *ask, count int) {
	if change := int64(count - a.count); change != 0 {
		for acc := &a.stake.account; acc != nil; acc = acc.up {
			addTimes(&acc.pending, &a.size, change)
			s.order.touchSums(acc)
		}
		a.count = count
		if a.keeping != nil {
			s.order.touch(&a.entry)
		}
	}
}

// refreshActive puts an ask into the order if its application has been let in.
func (s *Scheduler) refreshActive(a *ask) {
	for k := range a.everywhere() {
		s.setActive(k, a.app.runnable && (!a.shape.master || a.app.master != nil) && (a.gang == nil || !a.gang.tooLarge))
	}
	s.doubtWait(a.app)
}

func (s *Scheduler) setActive(a *ask, active bool) {
	if a.active == active {
		return
	}
	a.active, s.changed = active, true
	s.order.touch(&a.entry)
	if t := a.tenant; t != nil && active {
		s.countTenant(t, 1, 0)
	} else if t != nil {
		s.countTenant(t, -1, 0)
	}
}

// reconsider starts afresh with an ask whose count or terms have changed.
func (s *Scheduler) reconsider(a *ask) {
	if a.gang != nil {
		s.giveUpRoom(a)
	}
	for k := range a.everywhere() {
		if k.locality != nil {
			k.listed = false
		}
		s.wake(k)
	}
	s.trimKept(a)
	s.recheckKept(a)
	s.doubtWait(a.app)
}

// sleep takes an ask out of the running until whoever keeps the bed wakes it.
func (s *Scheduler) sleep(a *ask, bed *roster[*ask]) {
	if a.bed != nil {
		a.bed.remove(a)
	}
	a.bed = bed
	bed.add(a)
	s.order.touch(&a.entry)
}

func (s *Scheduler) wake(a *ask) {
	s.changed = true
	if a.locality != nil {
		s.timers.stop(&a.relax)
	}
	if a.bed != nil {
		a.bed.remove(a)
		a.bed = nil
		s.order.touch(&a.entry)
	}
}
