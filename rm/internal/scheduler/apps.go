package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew/clew/internal/cluster"
)

type app struct {
	source *cluster.App
	queue  *queue
	stakes []*stake

	// As last seen.
	path      string
	priority  int32
	blacklist []string
	finished  bool

	masterContainer *cluster.Container

	admission
	wait         waitTracker
	grantedInRun uint64
}

func byAge(a, b *app) int { return a.source.ID.Compare(b.source.ID) }

func byPriority(a, b *app) int { return cmp.Or(cmp.Compare(b.priority, a.priority), byAge(a, b)) }

// addApp starts to follow an application, which the scheduler may have known before under other rules.
func (s *Scheduler) addApp(source *cluster.App, before *app) {
	if source.Finished() && len(source.Containers) == 0 {
		return
	}
	record := source.Record
	a := &app{
		source: source, queue: s.leafAt(record.GetQueue()),
		path: record.GetQueue(), priority: record.GetPriority(), blacklist: source.Session.GetBlacklist(), finished: source.Finished(),
	}
	s.apps[source] = a
	for q := a.queue; q != nil; q = q.parent {
		q.apps++
	}
	if !a.finished {
		s.countUnfinished(a, 1)
		s.arrive(a)
		if record.GetSubmission().GetUnmanaged() { // It has a fair share before it asks, like one with a master.
			s.stakeIn(a, s.partition(record.GetLabel()).home)
		}
	}
	for _, c := range cluster.Sorted(source.Containers) {
		s.charge(c, 1)
		if c.Master() && !a.finished {
			s.seatMaster(a, s.stakeOf(c, s.nodes[c.Node]), c.Size)
		}
	}
	for _, demand := range source.Demands {
		s.updateDemand(demand)
	}
	s.resumeWait(a, before)
	s.changed = true
}

func (s *Scheduler) countUnfinished(a *app, change int) {
	s.unfinished += change
	for q := a.queue; q != nil; q = q.parent {
		q.unfinished += change
	}
	leaf, user := a.queue, a.source.Record.GetUser()
	if leaf.byUser == nil {
		leaf.byUser = map[string]int{}
	}
	if leaf.byUser[user] += change; leaf.byUser[user] == 0 {
		delete(leaf.byUser, user)
	}
}

// updateApp follows nearly every event, so it finds out cheaply that nothing concerns it.
func (s *Scheduler) updateApp(a *app) {
	record, blacklist := a.source.Record, a.source.Session.GetBlacklist()
	if record.GetQueue() != a.path {
		s.move(a)
		return
	}
	if !a.finished && a.source.Finished() {
		s.finish(a)
	}
	if record.GetPriority() != a.priority {
		s.reprioritize(a, record.GetPriority())
		for _, st := range a.stakes {
			s.order.touch(&st.entry)
		}
	}
	// The state replaces a blacklist and never changes one.
	if len(blacklist) != len(a.blacklist) || len(blacklist) > 0 && &blacklist[0] != &a.blacklist[0] {
		a.blacklist = blacklist
		for k := range s.asksOf(a) {
			s.reconsider(k)
		}
	}
}

func (s *Scheduler) move(a *app) {
	if len(s.preemption.victims) > 0 {
		s.rebuild() // Who is owed what may have changed.
		return
	}
	s.removeApp(a)
	s.addApp(a.source, a)
}

func (s *Scheduler) finish(a *app) {
	a.finished = true
	s.countUnfinished(a, -1)
	s.depart(a)
	s.changed = true
}

func (s *Scheduler) removeApp(a *app) {
	for _, demand := range a.source.Demands {
		if k := s.asks[demand]; k != nil {
			s.removeAsk(k)
		}
	}
	for _, c := range cluster.Sorted(a.source.Containers) {
		s.charge(c, -1)
	}
	if !a.finished {
		s.finish(a)
	}
	for _, st := range a.stakes {
		st.leaf.stakes.remove(st)
		if t := st.tenant; t != nil {
			if t.stakes--; t.stakes == 0 {
				delete(st.leaf.tenants, t.name)
			}
		}
	}
	for q := a.queue; q != nil; q = q.parent {
		q.apps--
	}
	s.prune(a.queue)
	s.forgetWait(a)
	s.changed = true
	delete(s.apps, a.source)
}

// shuns reports whether the node is on the application's blacklist.
func (a *app) shuns(n *node) bool {
	if len(a.blacklist) == 0 {
		return false
	}
	_, host := slices.BinarySearch(a.blacklist, n.host)
	_, rack := slices.BinarySearch(a.blacklist, n.rack)
	return host || rack
}
