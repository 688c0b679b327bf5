package core

import (
	"maps"
	"slices"
	"time"

	"github.com/clew/clew/api"
)

// A grant that can be made takes milliseconds. Turns that bring none grow longer, since each costs a commit.
const (
	firstTurn = time.Second
	maxTurn   = 16 * time.Second
)

// turns shares the blacklist, which is a master's only way to rule a host out and holds for all its
// asks. The components that spread take it in turn, with a turn for those that need none.
type turns struct {
	holder     string // A component, or "" for the others.
	ends       time.Time
	fruitless  int
	tolerances map[string]tolerance // By component, while it needs containers.
}

// tolerance is how far a component has given way on spreading.
type tolerance struct {
	// A host with up to most of its instances may be given another. Those with up to full had no room.
	most, full int
}

// neighbours counts, by host, the instances that a new one in a slot would run beside.
func neighbours(s *slot) map[string]int {
	counts := map[string]int{}
	for _, other := range s.group.slots {
		for _, i := range other.instances {
			if other != s {
				counts[hostOf(i.node)]++
			}
		}
	}
	return counts
}

// crowded returns the hosts that a slot must keep off.
func (c *Core) crowded(s *slot) map[string]bool {
	hosts := map[string]bool{}
	if s.want.GetSpread() == api.ServiceComponent_SPREAD_UNSPECIFIED {
		return hosts
	}
	for host, count := range neighbours(s) {
		if s.want.GetSpread() == api.ServiceComponent_SPREAD_REQUIRED || count > c.placement.turns.tolerances[s.group.name].most {
			hosts[host] = true
		}
	}
	return hosts
}

// spread returns the slots to ask for now, and the hosts to rule out meanwhile. A component that
// spreads asks for one container at a time, since each changes where the next may go.
func (c *Core) spread(needy []*slot) (asking []*slot, avoided map[string]bool) {
	t := &c.placement.turns
	contenders, seen := map[string]*slot{}, map[string]bool{}
	for _, s := range needy {
		name := s.group.name
		if s.want.GetSpread() != api.ServiceComponent_SPREAD_UNSPECIFIED {
			if seen[name] {
				continue
			}
			if seen[name] = true; c.outOfHosts(s) {
				c.tolerateMore(s, t.tolerances[name].full)
			}
			if len(c.crowded(s)) > 0 {
				contenders[name] = s
				continue
			}
		}
		asking, contenders[""] = append(asking, s), nil
	}
	maps.DeleteFunc(t.tolerances, func(name string, _ tolerance) bool { return !seen[name] })
	order := slices.Sorted(maps.Keys(contenders))
	if len(order) == 0 || order[len(order)-1] == "" {
		t.ends, t.fruitless = time.Time{}, 0
		return asking, map[string]bool{}
	}

	holder, contending := contenders[t.holder]
	if !contending || t.ends.IsZero() {
		t.pass(c.now, order)
	} else if c.due(t.ends) {
		if holder != nil && holder.want.GetSpread() == api.ServiceComponent_SPREAD_PREFERRED {
			c.tolerateMore(holder, t.tolerances[t.holder].most)
			t.ends = time.Time{}
			return c.spread(needy)
		}
		t.fruitless++
		t.pass(c.now, order)
	}
	if holder = contenders[t.holder]; len(order) > 1 || holder.want.GetSpread() == api.ServiceComponent_SPREAD_PREFERRED {
		c.due(t.ends)
	}
	if holder == nil {
		return asking, map[string]bool{}
	}
	return append(asking, holder), c.crowded(holder)
}

// pass gives the turn to the next contender.
func (t *turns) pass(now time.Time, order []string) {
	at, found := slices.BinarySearch(order, t.holder)
	if found {
		at++
	}
	t.holder, t.ends = order[at%len(order)], now.Add(doubled(firstTurn, t.fruitless, maxTurn))
}

// outOfHosts reports whether all the hosts that a slot tolerates were found full a moment ago, so that
// another turn would only be a wait.
func (c *Core) outOfHosts(s *slot) bool {
	t := c.placement.turns.tolerances[s.group.name]
	return t.most > 0 && len(c.crowded(s)) > 0 &&
		!slices.ContainsFunc(slices.Collect(maps.Values(neighbours(s))), func(count int) bool { return count > t.full && count <= t.most })
}

// tolerateMore lets in the least crowded of the hosts that a slot keeps off.
func (c *Core) tolerateMore(s *slot, full int) {
	counts, crowded := neighbours(s), c.crowded(s)
	maps.DeleteFunc(counts, func(host string, _ int) bool { return !crowded[host] })
	c.placement.turns.tolerances[s.group.name] = tolerance{most: slices.Min(slices.Collect(maps.Values(counts))), full: full}
}
