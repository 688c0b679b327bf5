package scheduler

// rank is a place among siblings. The fields are compared in turn, and the lower is served first.
type rank struct {
	tier       int64
	share, tie float64
	age        int64
	serial     int64
}

func (r *rank) before(other *rank) bool {
	switch {
	case r.tier != other.tier:
		return r.tier < other.tier
	case r.share != other.share:
		return r.share < other.share
	case r.tie != other.tie:
		return r.tie < other.tie
	case r.age != other.age:
		return r.age < other.age
	}
	return r.serial < other.serial
}

// marks are the shapes of the asks under an entry. The same type is the question put to an order.
type marks struct {
	wanted   shapeSet // Asks that would take a container.
	reserves shapeSet // Asks that would take a reservation.
}

func (m marks) or(other marks) marks {
	return marks{m.wanted | other.wanted, m.reserves | other.reserves}
}

func (m marks) minus(set shapeSet) marks { return marks{m.wanted &^ set, m.reserves &^ set} }

func (m marks) meets(other marks) bool {
	return m.wanted&other.wanted|m.reserves&other.reserves != 0
}

func (m marks) without(other marks) marks {
	return marks{m.wanted &^ other.wanted, m.reserves &^ other.reserves}
}

func (m marks) any() bool { return m.wanted|m.reserves != 0 }

// entry is a queue, a user, an application or an ask, in the order of one pool. Each knows the marks
// of all under it, so a search for the first ask of some shapes never descends in vain.
type entry struct {
	// A search reads these, which fill one cache line.
	children lineup
	full     shapeSet // Shapes that would take this queue past its maximum.
	ask      *ask     // The entry itself, or the only ask under it.
	depth    uint8
	stale    bool
	byUser   bool // The children are users, and each ranks as its first application.
	byUse    bool // Its rank depends on its sums.

	slot // As of the last flush.

	parent *entry
	owner  ranked
}

type ranked interface {
	// standing works out the present rank, but for its serial number, and marks.
	standing() (rank, marks)
	fetch() int64
}

func (e *entry) init(owner ranked, parent *entry, serial int64) {
	e.owner, e.parent, e.rank.serial = owner, parent, serial
	if parent != nil {
		e.depth = parent.depth + 1
	}
}

// first returns the first ask under the entry that meets the query, or nil.
func (e *entry) first(query marks) *ask {
	if !e.children.marks.meets(query) {
		return nil
	}
	for e.ask == nil {
		var s *slot
		if e.byUser {
			s = e.firstAppOfUsers(query)
		} else {
			s = e.children.first(query)
		}
		if s.only != nil {
			return s.only
		}
		e, query = s.next, query.minus(s.next.full)
	}
	return e.ask
}

func (e *entry) firstAppOfUsers(query marks) (best *slot) {
	e.children.each(query, func(user *slot) bool {
		if best != nil && !user.rank.before(&best.rank) {
			return false
		}
		app := user
		if user.only == nil {
			app = user.next.children.first(query)
		}
		if best == nil || app.rank.before(&best.rank) {
			best = app
		}
		return user.rank.before(&best.rank)
	})
	return best
}

// reordering collects the entries whose standing may have changed, so that a batch of changes
// moves each of them once.
type reordering struct {
	byDepth [][]*entry
}

func (r *reordering) touch(e *entry) {
	if e.stale || e.parent == nil {
		return
	}
	for int(e.depth) >= len(r.byDepth) {
		r.byDepth = append(r.byDepth, nil)
	}
	e.stale, r.byDepth[e.depth] = true, append(r.byDepth[e.depth], e)
}

func (r *reordering) touchSums(acc *account) {
	if acc.byUse {
		r.touch(&acc.entry)
	}
}

func (r *reordering) flush() {
	for depth := len(r.byDepth) - 1; depth > 0; depth-- {
		if len(r.byDepth[depth]) > 1 {
			fetchEntries(r.byDepth[depth])
		}
		if len(r.byDepth[depth]) > 0 {
			drain(&r.byDepth[depth], r.move)
		}
	}
}

func (r *reordering) move(e *entry) {
	e.stale = false
	now := slot{only: e.ask}
	if now.rank, now.marks = e.owner.standing(); now.rank.serial == 0 {
		now.rank.serial = e.rank.serial
	}
	if now.only == nil {
		now.next = e
	}
	if now.marks != e.marks || now.marks.any() && (now.rank != e.rank || now.only != e.only) {
		parent := e.parent
		parent.children.replace(&e.slot, &now)
		if parent.ask = nil; len(parent.children.slots) == 1 {
			parent.ask = parent.children.slots[0].only
		}
		r.touch(parent)
	}
	e.slot = now
}
