package scheduler

import "slices"

// An application passes two gates before its asks are in the order: the limits on running
// applications make it runnable, and then the limits on masters seat its master. It keeps both
// until it finishes, so a master that is restarted does not queue again.
type admission struct {
	runnable bool
	heldBy   *slots // The limit at which it waits to be runnable.
	gatedAsk *ask   // Its master's ask, while that waits for a seat.
	master   *seatedMaster
}

type activation struct {
	users    map[string]*slots
	arrivals slots          // Has no limit.
	freed    []*slots       // They may have room for some who wait.
	gates    []*quota       // Leaves that may have a seat for a master.
	shut     roster[*quota] // Leaves where masters wait.
	nextShut int
}

// slots counts the running applications of a queue or a user.
type slots struct {
	queue   *queue // Nil for a user.
	limit   *int32
	running int
	members int    // Users: unfinished applications.
	waiting []*app // Oldest first.
	freed   bool
}

func (sl *slots) isFull() bool { return sl.limit != nil && sl.running >= int(*sl.limit) }

func (s *Scheduler) arrive(a *app) {
	name := a.source.Record.GetUser()
	user := s.activation.users[name]
	if user == nil {
		user = &slots{limit: s.config.DefaultUserMaxRunningApplications}
		if limit, own := s.config.GetUserMaxRunningApplications()[name]; own {
			user.limit = &limit
		}
		s.activation.users[name] = user
	}
	user.members++
	if a.hasRun() {
		s.setRunnable(a, true)
	} else {
		s.activation.arrivals.hold(a)
		s.noteFreed(&s.activation.arrivals)
	}
}

func (a *app) hasRun() bool { return a.source.Record.GetContainersGranted() > 0 }

func (s *Scheduler) depart(a *app) {
	s.unseatMaster(a)
	if a.runnable {
		s.setRunnable(a, false)
	} else {
		a.heldBy.letGo(a)
	}
	name := a.source.Record.GetUser()
	user := s.activation.users[name]
	if user.members--; user.members == 0 {
		delete(s.activation.users, name)
	}
}

func (sl *slots) hold(a *app) {
	at, _ := slices.BinarySearchFunc(sl.waiting, a, byAge)
	sl.waiting, a.heldBy = slices.Insert(sl.waiting, at, a), sl
}

func (sl *slots) letGo(a *app) {
	sl.waiting, a.heldBy = removeSorted(sl.waiting, a, byAge), nil
}

// removeSorted takes constant time for the first, which is who leaves most often.
func removeSorted(apps []*app, a *app, order func(a, b *app) int) []*app {
	if apps[0] == a {
		apps[0] = nil
		return apps[1:]
	}
	at, _ := slices.BinarySearchFunc(apps, a, order)
	return slices.Delete(apps, at, at+1)
}

func (s *Scheduler) noteFreed(sl *slots) {
	if !sl.freed && len(sl.waiting) > 0 {
		sl.freed, s.activation.freed = true, append(s.activation.freed, sl)
	}
}

func (s *Scheduler) setRunnable(a *app, runnable bool) {
	change := -1
	if runnable {
		change = 1
	}
	a.runnable = runnable
	count := func(sl *slots) {
		if sl.running += change; !runnable {
			s.noteFreed(sl)
		}
	}
	count(s.activation.users[a.source.Record.GetUser()])
	for q := a.queue; q != nil; q = q.parent {
		count(&q.slots)
	}
	for _, st := range a.stakes {
		st.leaf.countActive(change)
	}
}

// fullSlots returns the limit on running applications that holds an application back, or nil.
func (s *Scheduler) fullSlots(a *app) *slots {
	for q := a.queue; q != nil; q = q.parent {
		if q.slots.isFull() {
			return &q.slots
		}
	}
	if user := s.activation.users[a.source.Record.GetUser()]; user.isFull() {
		return user
	}
	return nil
}

// activate lets in the applications that the limits now allow, the oldest first.
func (s *Scheduler) activate() {
	for a := s.activation.oldestFreed(); a != nil; a = s.activation.oldestFreed() {
		a.heldBy.letGo(a)
		if full := s.fullSlots(a); full != nil {
			full.hold(a)
			continue
		}
		s.setRunnable(a, true)
		for k := range s.asksOf(a) {
			if k.shape.master {
				s.askForMaster(k)
			}
			s.refreshActive(k)
		}
	}
	s.checkGates()
	drain(&s.activation.gates, s.openGate)
}

func (ac *activation) oldestFreed() (oldest *app) {
	ac.freed = slices.DeleteFunc(ac.freed, func(sl *slots) bool {
		sl.freed = len(sl.waiting) > 0 && !sl.isFull()
		if sl.freed && (oldest == nil || byAge(sl.waiting[0], oldest) < 0) {
			oldest = sl.waiting[0]
		}
		return !sl.freed
	})
	return oldest
}
