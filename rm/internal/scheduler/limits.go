package scheduler

import (
	"math"

	"github.com/clew/clew/api"
)

var noLimit = resources{unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited, unlimited}

// lacking returns the first resource in which a need does not fit between a use and a limit, or -1.
func lacking(need, used, limit *resources) int {
	for r, amount := range need {
		if amount > 0 && used[r]+amount > limit[r] {
			return r
		}
	}
	return -1
}

// pastMaximum returns the lowest queue whose maximum one more container would pass, or nil.
func (a *ask) pastMaximum() *quota {
	for q := a.leaf; q != nil; q = q.above {
		if q.limit != nil && lacking(&a.shape.need, &q.used, q.limit) >= 0 {
			return q
		}
	}
	return nil
}

// shortOfHeadroom is pastMaximum, but it also counts the headroom that is kept for other asks.
func (a *ask) shortOfHeadroom() *quota {
	for q := a.leaf; q != nil; q = q.above {
		if q.limit == nil {
			continue
		}
		used := q.used
		if q.kept != nil {
			addTimes(&used, &q.kept.claimed, 1)
			addTimes(&used, &q.kept.held, 1)
		}
		if r := q.reservation; r != nil && r.ask != a {
			addTimes(&used, &r.ask.shape.need, 1)
		}
		if lacking(&a.shape.need, &used, q.limit) >= 0 {
			return q
		}
	}
	return nil
}

// permits reports whether the limits let an ask have a container. If not, it takes the ask, and
// all that the same limit stops, out of the running until that limit eases.
func (s *Scheduler) permits(a *ask) bool {
	if q := a.shortOfHeadroom(); q != nil {
		if a.lone() || a.bed != nil {
			s.sleep(a, &q.sleepers)
		} else {
			q.full |= a.shape.bit
			s.order.touch(&q.entry)
		}
		return false
	}
	if t := a.tenant; t != nil && s.overLimit(t, &t.used) {
		if !t.atLimit {
			t.atLimit, t.leaf.limited = true, append(t.leaf.limited, t)
			s.order.touch(&t.entry)
		}
		t.leaf.easesAt = min(t.leaf.easesAt, t.leaf.pool.weigh(&t.used)/t.weight)
		return false
	}
	return true
}

// reopen lets the asks that a queue's maximum stopped try again.
func (s *Scheduler) reopen(q *quota) {
	if q.full != 0 {
		q.full, s.changed = 0, true
		s.order.touch(&q.entry)
	}
	for len(q.sleepers) > 0 {
		s.wake(q.sleepers[0])
	}
}

func (s *Scheduler) reopenFrom(leaf *quota) {
	for q := leaf; q != nil; q = q.above {
		if q.limit != nil {
			s.reopen(q)
		}
	}
}

// userLimits is how a Capacity leaf is shared among its users.
type userLimits struct {
	tenants      map[string]*tenant
	activeUsers  int // Those with an ask in the order.
	activeUse    resources
	activeWeight float64
	contenders   int // Active users, and those with a master at the gate.
	limited      []*tenant
	easesAt      float64 // No limited user can go on until the limit for a weight of 1 is this high.
}

// tenant is a user in one leaf and pool.
type tenant struct {
	account
	name    string
	leaf    *quota
	weight  float64
	masters resources
	stakes  int
	asks    int
	gated   int
	atLimit bool
}

func (s *Scheduler) tenantOf(leaf *quota, name string) *tenant {
	t := leaf.tenants[name]
	if t == nil {
		t = &tenant{name: name, leaf: leaf, weight: 1}
		if weight, own := leaf.queue.config.GetUserLimit().GetWeights()[name]; own {
			t.weight = max(weight, slack)
		}
		t.init(t, &leaf.entry, s.nextSerial())
		t.up = &leaf.account
		if leaf.tenants == nil {
			leaf.tenants = map[string]*tenant{}
		}
		leaf.tenants[name] = t
	}
	return t
}

func (s *Scheduler) countTenant(t *tenant, asks, gated int) {
	leaf := t.leaf
	leaf.contenders += min(1, t.asks+asks+t.gated+gated) - min(1, t.asks+t.gated)
	change := min(1, t.asks+asks) - min(1, t.asks)
	t.asks, t.gated = t.asks+asks, t.gated+gated
	if change == 0 {
		return
	}
	addTimes(&leaf.activeUse, &t.used, int64(change))
	leaf.activeWeight += t.weight * float64(change)
	if leaf.activeUsers += change; leaf.activeUsers == 0 {
		leaf.activeWeight = 0 // Rounding errors end here.
	}
	s.easeTenants(leaf)
}

func (s *Scheduler) tenantCharged(t *tenant, size *resources, sign int64) {
	if t.asks > 0 {
		addTimes(&t.leaf.activeUse, size, sign)
	}
	if t.atLimit {
		t.leaf.easesAt = min(t.leaf.easesAt, t.leaf.pool.weigh(&t.used)/t.weight)
	}
	s.easeTenants(t.leaf)
}

func (s *Scheduler) easeTenants(leaf *quota) {
	if len(leaf.limited) > 0 {
		if limit, _ := s.userLimit(leaf); limit+slack >= leaf.easesAt {
			s.reviewTenants(leaf)
		}
	}
}

// reviewTenants puts the users who are no longer over their limit back into the order.
func (s *Scheduler) reviewTenants(leaf *quota) {
	still := leaf.limited[:0]
	leaf.easesAt = math.Inf(1)
	if len(leaf.limited) == 0 {
		return
	}
	limit, _ := s.userLimit(leaf)
	for _, t := range leaf.limited {
		used := leaf.pool.weigh(&t.used)
		if t.atLimit = used > s.weighedLimit(t, limit)+slack; t.atLimit {
			still, leaf.easesAt = append(still, t), min(leaf.easesAt, used/t.weight)
		} else {
			s.order.touch(&t.entry)
			s.changed = true
		}
	}
	clear(leaf.limited[len(still):])
	leaf.limited = still
}

// overLimit reports whether a use is past a user's limit. As in YARN, the next container's size
// is not added, so a user ends one container beyond it.
func (s *Scheduler) overLimit(t *tenant, used *resources) bool {
	return t.leaf.pool.weigh(used) > s.limitOf(t)+slack
}

func (s *Scheduler) limitOf(t *tenant) float64 {
	limit, _ := s.userLimit(t.leaf)
	return s.weighedLimit(t, limit)
}

func (s *Scheduler) weighedLimit(t *tenant, limit float64) float64 {
	step := max(1, t.leaf.pool.weigh(&s.minimum))
	return math.Floor(limit*t.weight/step+slack) * step
}

// userLimit returns the limit of a user who weighs 1, as pool.weigh measures, and the key that binds.
func (s *Scheduler) userLimit(leaf *quota) (limit float64, key string) {
	p := leaf.pool
	step, guarantee := max(1, p.weigh(&s.minimum)), p.weigh(&leaf.guarantee)
	current, ceiling := max(guarantee, step), leaf.userCeiling(guarantee, step)
	if used := roundUp(p.weigh(&leaf.used), step); used >= current {
		current = used + step
	}
	limit = max((p.weigh(&leaf.activeUse)+step)/max(leaf.activeWeight, slack), current*leaf.minimumPercent/100)
	if limit < ceiling {
		return roundUp(limit, step), "minimum-user-limit-percent"
	}
	return roundUp(ceiling, step), "user-limit-factor"
}

// userCeiling is the limit of a user who has the leaf to themselves, before rounding.
func (q *quota) userCeiling(guarantee, step float64) float64 {
	if q.userFactor >= 0 && guarantee > 0 {
		return max(guarantee, step) * q.userFactor
	}
	return q.pool.weigh(&q.maximum)
}

func (s *Scheduler) userObstacle(t *tenant) obstacle {
	p := t.leaf.pool
	r, _, _ := p.dominant(&t.used)
	_, key := s.userLimit(t.leaf)
	return obstacle{
		reason: api.WaitReason_WAIT_REASON_USER_AT_LIMIT, queue: t.leaf.queue, key: key,
		resource: r, used: t.used[r], limit: floor(s.limitOf(t) / p.scale[r]),
	}
}
