package scheduler

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	nodesFull      = api.WaitReason_WAIT_REASON_NODES_FULL
	queueAtMaximum = api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM
	userAtLimit    = api.WaitReason_WAIT_REASON_USER_AT_LIMIT
)

// berth is a node, and a number of a gang's members on it.
type berth struct {
	node    *node
	members int
}

// slotsIn returns how many of the ask's members some room would hold, up to all.
func (a *ask) slotsIn(room resources) int {
	slots := int64(a.members())
	for r, need := range a.shape.need {
		if need > 0 {
			slots = min(slots, max(0, room[r])/need)
		}
	}
	return int(slots)
}

// withRoom yields the nodes that have room for one of the ask's containers, leaning towards the most free memory.
func (set *nodeSet) withRoom(a *ask, v view) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		set.top()
		set.walk(1, a, v, yield)
	}
}

func (set *nodeSet) walk(at int, a *ask, v view, yield func(*node) bool) bool {
	here, sh := &set.tree[at][v], a.shape
	if here.memoryMb < sh.need[cluster.Memory] || here.shapes&sh.sieve() != sh.sieve() {
		return true
	}
	if place := at - len(set.tree)/2; place >= 0 {
		return place >= len(set.nodes) || !set.nodes[place].takes(sh, v) || !a.allows(set.nodes[place]) || yield(set.nodes[place])
	}
	child := set.roomierChild(at, v)
	return set.walk(child, a, v, yield) && set.walk(child^1, a, v, yield)
}

// roomOn returns what a gang may take of a node: what is offered to all, and what is kept for it.
func (a *ask) roomOn(n *node) resources {
	switch {
	case a.hasClaims():
		room := n.source.Free()
		for _, c := range n.claims {
			if c.ask != a {
				room = room.Sub(c.ask.shape.need)
			}
		}
		return room
	case a.holds():
		return n.offer.Add(n.heldForGang())
	}
	return n.offer
}

// openings yields the nodes on which members could be granted now.
func (a *ask) openings() iter.Seq[berth] {
	v := offered
	if a.holds() || a.hasClaims() {
		v = free
	}
	return func(yield func(berth) bool) {
		for n := range a.pool().partition.all.withRoom(a, v) {
			if slots := a.slotsIn(a.roomOn(n)); slots > 0 && !yield(berth{n, slots}) {
				return
			}
		}
	}
}

// spread places a gang that is ready, as evenly as the room allows.
func (a *ask) spread() []berth {
	var places []berth
	for b := range a.openings() {
		if places = append(places, b); len(places) == a.count {
			break
		}
	}
	return evenly(places, a.count)
}

// evenly cuts berths down to a total, from the largest. Among equals the earlier keep more.
func evenly(places []berth, total int) []berth {
	slices.SortStableFunc(places, func(x, y berth) int { return cmp.Compare(y.members, x.members) })
	for at := len(places) - 1; at >= 0; at-- {
		places[at].members = min(places[at].members, total/(at+1))
		total -= places[at].members
	}
	return slices.DeleteFunc(places, func(b berth) bool { return b.members == 0 })
}

// presentBound returns what keeps a gang from being granted now.
func (s *Scheduler) presentBound(a *ask) obstacle {
	s.flush()
	if o := s.limitBound(a, a.takenOf); o.reason != noObstacle {
		return o
	}
	room := 0
	for b := range a.openings() {
		if room += b.members; room >= a.count {
			return obstacle{}
		}
	}
	return obstacle{reason: nodesFull, resource: noResource, room: room}
}

// takenOf returns what a gang may not have of a queue's or a user's limit: what is used, or kept for others.
func (a *ask) takenOf(acc *account) resources {
	taken := acc.used
	q, isQueue := acc.owner.(*quota)
	if !isQueue {
		return taken
	}
	if q.reservation != nil && !a.holds() && !a.hasClaims() {
		taken = taken.Add(q.reservation.ask.shape.need)
	}
	switch {
	case q.kept == nil:
	case a.hasClaims():
		taken = taken.Add(q.kept.claimed).Sub(a.size.Times(int64(len(a.claims))))
	case a.holds():
		taken = taken.Add(q.kept.claimed)
	default:
		taken = taken.Add(q.kept.claimed).Add(q.kept.held)
	}
	return taken
}

// limitBound returns the maximum or the user's limit that all the ask's members would pass, given what is taken of each.
func (s *Scheduler) limitBound(a *ask, takenOf func(*account) resources) obstacle {
	need := a.shape.need.Times(int64(a.members()))
	for q := a.leaf; q != nil; q = q.above {
		if q.limit == nil {
			continue
		}
		taken := takenOf(&q.account)
		if r := lacking(&need, &taken, q.limit); r >= 0 {
			return obstacle{reason: queueAtMaximum, queue: q.queue, resource: r, used: taken[r], limit: q.limit[r], room: a.slotsIn(q.limit.Sub(taken))}
		}
	}
	if a.tenant == nil {
		return obstacle{}
	}
	return s.userBound(a, takenOf(&a.tenant.account))
}

// userBound holds all the members to the most that a user may ever have, which the last may pass, as any container
// may. The share among users that want more is judged as for one container: two users' gangs would otherwise each
// halve the other's limit, and neither could run.
func (s *Scheduler) userBound(a *ask, taken resources) obstacle {
	t, p := a.tenant, a.pool()
	step := max(1, p.weigh(&s.minimum))
	limit := s.weighedLimit(t, roundUp(t.leaf.userCeiling(p.weigh(&t.leaf.guarantee), step), step))
	beforeLast := taken.Add(a.size.Times(int64(a.members() - 1)))
	r, most, _ := p.dominant(&beforeLast)
	if most <= limit+slack {
		return obstacle{}
	}
	o := obstacle{reason: userAtLimit, queue: t.leaf.queue, key: "user-limit-factor", resource: r, used: taken[r], limit: floor(limit / p.scale[r])}
	if o.used <= o.limit && a.size[r] > 0 {
		o.room = int(min((o.limit-o.used)/a.size[r]+1, math.MaxInt32))
	}
	return o
}

// occupancy is a cluster in which only some containers are left.
type occupancy struct {
	onNode    map[*node]resources
	inAccount map[*account]resources
}

func newOccupancy() *occupancy {
	return &occupancy{onNode: map[*node]resources{}, inAccount: map[*account]resources{}}
}

// occupy adds a container or, with a sign of -1, takes it away.
func (s *Scheduler) occupy(o *occupancy, c *cluster.Container, sign int64) {
	n, size := s.nodes[c.Node], c.Size.Times(sign)
	o.onNode[n] = o.onNode[n].Add(size)
	for acc := s.stakeOf(c, n).up; acc != nil; acc = acc.up {
		o.inAccount[acc] = o.inAccount[acc].Add(size)
	}
}

func (o *occupancy) takenOf(acc *account) resources { return o.inAccount[acc] }

func (o *occupancy) slotsOn(a *ask, n *node) int {
	if !a.allows(n) {
		return 0
	}
	return a.slotsIn(n.capacity.Sub(o.onNode[n]))
}

// boundIn returns what would keep an ask from being granted in an occupancy.
func (s *Scheduler) boundIn(a *ask, o *occupancy) obstacle {
	part, record, room := a.pool().partition, a.demand.Record, 0
	if len(a.app.blacklist)+len(record.GetPlaces()) > 0 || record.GetStrict() {
		for at := 0; at < len(part.all.nodes) && room < a.members(); at++ {
			room += o.slotsOn(a, part.all.nodes[at])
		}
	} else {
		for _, size := range part.sizes {
			room += size.nodes * a.slotsIn(size.capacity)
		}
		for n := range o.onNode {
			if n.usable && n.partition == part {
				room -= a.slotsIn(n.capacity) - o.slotsOn(a, n)
			}
		}
	}
	if room < a.members() {
		return obstacle{reason: nodesFull, resource: noResource, room: room}
	}
	return s.limitBound(a, o.takenOf)
}

// boundAlone returns what a gang is too large for, with nothing in its way but its own master.
func (s *Scheduler) boundAlone(a *ask) obstacle {
	alone := &s.gangs.alone
	if alone.onNode == nil {
		*alone = *newOccupancy()
	}
	clear(alone.onNode)
	clear(alone.inAccount)
	if m := a.app.masterContainer; m != nil {
		s.occupy(alone, m, 1)
	}
	return s.boundIn(a, alone)
}
