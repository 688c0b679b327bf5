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

// entry is a queue, a user, an application or an ask, in the order of one pool. The children of an
// entry are a treap in which each subtree knows its marks, so finding the first ask of some shapes
// takes one descent, however many asks of other shapes come before it.
type entry struct {
	// A search reads these, which fill one cache line.
	own, below  marks // Of this entry, and of its subtree in the treap. An entry with none is not in the treap.
	left, right *entry
	children    *entry
	full        shapeSet // Shapes that would take this queue past its maximum.

	rank      rank
	parent    *entry
	ask       *ask
	heapOrder uint32
	depth     uint8
	stale     bool
	byUser    bool // The children are users, and each ranks as its first application.

	owner  ranked
	serial int64
}

type ranked interface {
	// standing works out the present rank, but for its serial number, and marks.
	standing() (rank, marks)
}

func (e *entry) init(owner ranked, parent *entry, serial int64) {
	e.owner, e.parent, e.serial = owner, parent, serial
	mixed := uint64(serial) * 0x9e3779b97f4a7c15
	e.heapOrder = uint32((mixed ^ mixed>>29) * 0xbf58476d1ce4e5b9 >> 32)
	if parent != nil {
		e.depth = parent.depth + 1
	}
}

// asked returns the marks of all the entry's children.
func (e *entry) asked() marks {
	if e.children == nil {
		return marks{}
	}
	return e.children.below
}

// first returns the first ask under the entry that meets the query, or nil.
func (e *entry) first(query marks) *ask {
	for e.ask == nil {
		next := firstAfter(e.children, nil, query)
		if next == nil {
			return nil
		}
		if e.byUser {
			next = firstAppOfUsers(e.children, next, query)
		}
		e, query = next, query.minus(next.full)
	}
	return e.ask
}

func firstAppOfUsers(users, user *entry, query marks) *entry {
	best := firstAfter(user.children, nil, query)
	for user.rank.before(&best.rank) {
		if user = firstAfter(users, &user.rank, query); user == nil {
			break
		}
		if other := firstAfter(user.children, nil, query); other.rank.before(&best.rank) {
			best = other
		}
	}
	return best
}

// firstAfter returns the first entry of a treap that meets the query and, given a rank, follows it.
func firstAfter(tree *entry, after *rank, query marks) *entry {
	for ; tree != nil && tree.below.meets(query); tree = tree.right {
		if after != nil && !after.before(&tree.rank) {
			continue
		}
		if found := firstAfter(tree.left, after, query); found != nil {
			return found
		}
		if tree.own.meets(query) {
			return tree
		}
	}
	return nil
}

func (e *entry) sum() *entry {
	e.below = e.own
	if e.left != nil {
		e.below = e.below.or(e.left.below)
	}
	if e.right != nil {
		e.below = e.below.or(e.right.below)
	}
	return e
}

func insert(tree, e *entry) *entry {
	switch {
	case tree == nil || e.heapOrder > tree.heapOrder:
		e.left, e.right = split(tree, &e.rank)
		return e.sum()
	case e.rank.before(&tree.rank):
		tree.left = insert(tree.left, e)
	default:
		tree.right = insert(tree.right, e)
	}
	tree.below = tree.below.or(e.own)
	return tree
}

func split(tree *entry, at *rank) (before, after *entry) {
	if tree == nil {
		return nil, nil
	}
	if tree.rank.before(at) {
		tree.right, after = split(tree.right, at)
		return tree.sum(), after
	}
	before, tree.left = split(tree.left, at)
	return before, tree.sum()
}

func remove(tree, e *entry) *entry {
	switch {
	case tree == e:
		return join(e.left, e.right)
	case e.rank.before(&tree.rank):
		tree.left = remove(tree.left, e)
	default:
		tree.right = remove(tree.right, e)
	}
	return tree.sum()
}

func join(before, after *entry) *entry {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.heapOrder > after.heapOrder:
		before.right = join(before.right, after)
		return before.sum()
	}
	after.left = join(before, after.left)
	return after.sum()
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

func (r *reordering) flush() {
	for depth := len(r.byDepth) - 1; depth > 0; depth-- {
		if len(r.byDepth[depth]) > 0 {
			drain(&r.byDepth[depth], r.move)
		}
	}
}

func (r *reordering) move(e *entry) {
	e.stale = false
	newRank, newMarks := e.owner.standing()
	if newRank.serial == 0 {
		newRank.serial = e.serial
	}
	if newMarks == e.own && (newRank == e.rank || newMarks == marks{}) {
		e.rank = newRank
		return
	}
	parent := e.parent
	if e.own != (marks{}) {
		parent.children = remove(parent.children, e)
	}
	e.rank, e.own, e.left, e.right = newRank, newMarks, nil, nil
	if e.own != (marks{}) {
		parent.children = insert(parent.children, e)
	}
	r.touch(parent)
}
