package scheduler

import (
	"iter"
	"math"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// pool is one contest for a partition's nodes, with its own order and its own sums.
type pool struct {
	number    int
	partition *partition
	borrows   bool // It has only the room that the partition's own asks leave.
	root      *quota
	// scale turns each resource into the megabytes that are the same part of the partition. It is
	// 0 for one that is not counted.
	scale      [cluster.MaxResources]float64
	kinds      int      // No resource from this place on is counted.
	unallotted []*quota // Those whose amounts, or whose children's, are out of date.

	exempt      *queue // What exemptHolder found, as of a Run.
	exemptInRun uint64
}

// account is the sums of a queue, a user or an application in one pool.
type account struct {
	entry
	up        *account
	kept      *keptSums // Nil until it has had a reservation, a claim or a victim.
	reserving bool      // Some of that is reserved.
	used      resources
	pending   resources
}

type keptSums struct {
	reserved resources // Kept for its asks, by reservations and claims.
	taken    resources // Scratch space.
	claimed  resources // The part of reserved which preemption is freeing.
	leaving  resources // The part of used that is being preempted.
	held     resources // The headroom that a hold keeps for a gang.
}

// quota is a queue in one pool.
type quota struct {
	account
	queue *queue
	pool  *pool
	above *quota
	rules

	limit              *resources // The maximum, if it is below the parent's in some resource.
	guarantee, maximum resources
	userLimits

	unallotted  bool
	sleepers    roster[*ask] // Lone asks that would pass the maximum.
	reservation *reservation
	masters     resources // Of the applications that have been let in, here and below.

	fairShares
	gate
	starvation
	stakes roster[*stake]
}

// rules are the settings that every grant reads. Copies beside the sums save it several trips to memory.
type rules struct {
	ordering       api.Ordering
	sizeBased      bool
	weight         float64
	minimumPercent float64
	userFactor     float64 // Negative if there is none.
}

func rulesOf(config *api.QueueConfig) rules {
	r := rules{
		ordering: config.GetOrdering(), sizeBased: config.GetSizeBasedWeight(), weight: config.GetWeight(),
		minimumPercent: config.GetUserLimit().GetMinimumPercent(), userFactor: -1,
	}
	if limit := config.GetUserLimit(); limit != nil && limit.Factor != nil {
		r.userFactor = limit.GetFactor()
	}
	return r
}

// stake is an application in one pool.
type stake struct {
	account
	app       *app
	pool      *pool
	age       int32
	leaf      *quota
	tenant    *tenant // Nil if the leaf has no limit on users.
	leafSeat  int
	starvedMs int64 // Since when it has had too little of its fair share, or 0.
}

func (st *stake) seat() *int { return &st.leafSeat }

func (s *Scheduler) newPool(part *partition, borrows bool) *pool {
	p := &pool{number: len(s.pools), partition: part, borrows: borrows}
	for q := range s.root.tree() {
		q.quotas = append(q.quotas, s.newQuota(q, p))
	}
	p.root = s.root.quotas[p.number]
	return p
}

func (s *Scheduler) newQuota(of *queue, p *pool) *quota {
	q := &quota{queue: of, pool: p, rules: rulesOf(of.config)}
	if of.parent == nil {
		q.init(q, nil, s.nextSerial())
		return q
	}
	q.above = of.parent.quotas[p.number]
	q.init(q, &q.above.entry, s.nextSerial())
	q.byUse = true
	q.up, q.byUser = &q.above.account, of.leaf() && of.config.GetUserLimit() != nil && !p.borrows
	return q
}

// quotas yields every queue's quota, parents first.
func (p *pool) quotas() iter.Seq[*quota] {
	return func(yield func(*quota) bool) {
		p.root.queue.walk(func(q *queue) bool { return yield(q.quotas[p.number]) })
	}
}

func (q *quota) children() iter.Seq[*quota] {
	return func(yield func(*quota) bool) {
		for _, child := range q.queue.children {
			if !yield(child.quotas[q.pool.number]) {
				return
			}
		}
	}
}

func (q *quota) contains(other *quota) bool {
	for other != nil && other != q {
		other = other.above
	}
	return other == q
}

func (s *Scheduler) stakeIn(a *app, p *pool) *stake {
	for _, st := range a.stakes {
		if st.pool == p {
			return st
		}
	}
	st := &stake{app: a, pool: p, leaf: a.queue.quotas[p.number], age: a.source.ID.Sequence}
	st.up = &st.leaf.account
	if st.leaf.byUser {
		st.tenant = s.tenantOf(st.leaf, a.source.Record.GetUser())
		st.tenant.stakes++
		st.up = &st.tenant.account
	}
	st.init(st, &st.up.entry, s.nextSerial())
	st.byUse = st.leaf.ordering == fairOrder || st.leaf.ordering == drfOrder
	st.leaf.stakes.add(st)
	a.stakes = append(a.stakes, st)
	if a.runnable {
		st.leaf.countActive(1)
	}
	return st
}

// stakeOf returns the stake that a container counts against.
func (s *Scheduler) stakeOf(c *cluster.Container, n *node) *stake {
	p := n.partition.home
	if n.partition.borrowed != nil && c.Record.GetLabel() == "" {
		p = n.partition.borrowed
	}
	return s.stakeIn(s.apps[c.App], p)
}

// charge adds a container to the sums or, with a sign of -1, takes it off.
func (s *Scheduler) charge(c *cluster.Container, sign int64) {
	n := s.nodes[c.Node]
	s.chargeTo(s.stakeOf(c, n), n, c, sign)
}

func (s *Scheduler) chargeTo(st *stake, n *node, c *cluster.Container, sign int64) {
	for acc := &st.account; acc != nil; acc = acc.up {
		addTimes(&acc.used, &c.Size, sign)
		s.order.touchSums(acc)
	}
	if c.Master() {
		addTimes(&n.masters, &c.Size, sign)
		if sign > 0 {
			st.app.masterContainer = c
		} else if st.app.masterContainer == c {
			st.app.masterContainer = nil
		}
	}
	if s.touchNode(n); !n.usable {
		n.countHeld()
	}
	if st.tenant != nil {
		s.tenantCharged(st.tenant, &c.Size, sign)
	}
	if sign < 0 {
		s.reopenFrom(st.leaf)
	}
}

// keep adds an amount to one of the kept sums of a stake and of all above it.
func (s *Scheduler) keep(st *stake, sum func(*keptSums) *resources, amount *resources, sign int64) {
	for acc := &st.account; acc != nil; acc = acc.up {
		if acc.kept == nil {
			acc.kept = &keptSums{}
		}
		addTimes(sum(acc.kept), amount, sign)
		acc.reserving = acc.kept.reserved != resources{}
		s.order.touchSums(acc)
	}
}

func reservedSum(k *keptSums) *resources { return &k.reserved }
func claimedSum(k *keptSums) *resources  { return &k.claimed }
func leavingSum(k *keptSums) *resources  { return &k.leaving }
func heldSum(k *keptSums) *resources     { return &k.held }

// taken is what ranks an account: room that is kept for it counts as used.
func (acc *account) taken() *resources {
	if !acc.reserving {
		return &acc.used
	}
	acc.kept.taken = acc.used
	addTimes(&acc.kept.taken, &acc.kept.reserved, 1)
	return &acc.kept.taken
}

// settled is what the account will use once the preemptions under way are over.
func (acc *account) settled() resources {
	if acc.kept == nil {
		return acc.used
	}
	return acc.used.Add(acc.kept.claimed).Sub(acc.kept.leaving)
}

func addTimes(sum, amount *resources, times int64) {
	sum[cluster.Memory] += amount[cluster.Memory] * times
	sum[cluster.Vcores] += amount[cluster.Vcores] * times
	if amount[2]|amount[3]|amount[4]|amount[5]|amount[6]|amount[7] != 0 { // Most amounts name no other resource.
		for r := 2; r < len(sum); r++ {
			sum[r] += amount[r] * times
		}
	}
}

// weigh gives the dominant share of an amount, in megabytes.
func (p *pool) weigh(amount *resources) float64 {
	_, first, _ := p.dominant(amount)
	return first
}

// dominant returns the resource of which an amount is the largest part of the partition, that
// part, and the next largest.
func (p *pool) dominant(amount *resources) (resource int, first, second float64) {
	for r := range p.kinds {
		if part := float64(amount[r]) * p.scale[r]; part > first {
			resource, first, second = r, part, first
		} else if part > second {
			second = part
		}
	}
	return resource, first, second
}

// fill is how much of what is owed an amount takes, in the resource where that is most. Resources
// of which nothing is owed are left out. If nothing is owed at all, any amount is infinitely much.
func (p *pool) fill(amount, owed *resources) float64 {
	most := -1.0
	for r := range p.kinds {
		if p.scale[r] > 0 && owed[r] > 0 {
			most = max(most, float64(amount[r])/float64(owed[r]))
		}
	}
	if most < 0 && p.weigh(amount) > 0 {
		return math.Inf(1)
	}
	return max(0, most)
}
