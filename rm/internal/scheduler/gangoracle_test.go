package scheduler_test

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/scheduler"
)

// slots counts the members that fit the nodes, one by one.
func (o *oracle) slots(d *cluster.Demand, roomOn func(*cluster.Node) cluster.Resources) (slots int32) {
	need := o.state.Counted(d.Size)
	for _, n := range o.state.Nodes {
		for room := roomOn(n); o.suits(d, n) && need.FitsIn(room); room = room.Sub(need) {
			slots++
		}
	}
	return slots
}

// fullQueues returns the queues whose maximum the whole gang would pass.
func (o *oracle) fullQueues(d *cluster.Demand, takenOf func(path string) cluster.Resources) (paths []string) {
	for path := d.App.Record.GetQueue(); path != ""; path = parentOf(path) {
		taken, most, above := takenOf(path), o.maximum(path, d.Record.GetLabel()), o.maximum(parentOf(path), d.Record.GetLabel())
		for r, need := range o.state.Counted(d.Size).Times(int64(d.Record.GetCount())) {
			if need > 0 && most[r] < above[r] && taken[r]+need > most[r] {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (o *oracle) passesCeiling(d *cluster.Demand, used cluster.Resources) bool {
	return o.passesUserLimit(d, used.Add(d.Size.Times(int64(d.Record.GetCount()-1))), true)
}

func (o *oracle) usedByItsUser(d *cluster.Demand) cluster.Resources {
	return o.used(d.App.Record.GetQueue(), d.Record.GetLabel(), false, d.App.Record.GetUser())
}

// tooLarge reports whether a demand is a gang that would not fit beside its own master.
func (o *oracle) tooLarge(d *cluster.Demand) bool {
	if !d.Record.GetGang() {
		return false
	}
	var master cluster.Resources
	var on *cluster.Node
	for _, c := range d.App.Containers {
		if c.Master() && labelOf(c.Node) == d.Record.GetLabel() {
			master, on = c.Size, c.Node
		}
	}
	slots := o.slots(d, func(n *cluster.Node) cluster.Resources {
		if n == on {
			return n.Capacity.Sub(master)
		}
		return n.Capacity
	})
	return slots < d.Record.GetCount() || len(o.fullQueues(d, func(string) cluster.Resources { return master })) > 0 || o.passesCeiling(d, master)
}

// gangFits reports whether all of a gang fits beside what is used, and what is kept for others.
func (o *oracle) gangFits(d *cluster.Demand, kept []scheduler.Kept) bool {
	label := d.Record.GetLabel()
	others := func(applies func(scheduler.Kept) bool) (sum cluster.Resources) {
		for _, k := range kept {
			if k.Demand != d && applies(k) {
				sum = sum.Add(k.Demand.Size)
			}
		}
		return sum
	}
	slots := o.slots(d, func(n *cluster.Node) cluster.Resources {
		return n.Free().Sub(others(func(k scheduler.Kept) bool { return k.Node == n }))
	})
	full := o.fullQueues(d, func(path string) cluster.Resources {
		return o.used(path, label, false, "").Add(others(func(k scheduler.Kept) bool {
			return k.Demand.Record.GetLabel() == label && (k.Queue == path || k.Claim && within(k.Demand.App.Record.GetQueue(), path))
		}))
	})
	return slots >= d.Record.GetCount() && len(full) == 0 && !o.overUserLimit(d) && !o.passesCeiling(d, o.usedByItsUser(d))
}

// mayBeBarred reports whether a demand is of a kind that a hold may stop: a master, or one under the same user's limit.
func (o *oracle) mayBeBarred(d *cluster.Demand, kept []scheduler.Kept) bool {
	return slices.ContainsFunc(kept, func(k scheduler.Kept) bool {
		mine, theirs := d.App.Record, k.Demand.App.Record
		sameLimit := mine.GetUser() == theirs.GetUser() && mine.GetQueue() == theirs.GetQueue() && o.config(mine.GetQueue()).GetUserLimit() != nil
		return k.Hold && k.Demand != d && k.Demand.Record.GetLabel() == d.Record.GetLabel() && (d.Key.Master || sameLimit)
	})
}

// isTrueOfGang judges the reasons whose figures are a gang's own.
func (o *oracle) isTrueOfGang(d *cluster.Demand, w *api.Wait, kept []scheduler.Kept) (isTrue, judged bool) {
	if !d.Record.GetGang() || w.GetGang().GetMembers() != d.Record.GetCount() {
		return false, d.Record.GetGang() || w.GetGang() != nil
	}
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_GANG_TOO_LARGE:
		return o.tooLarge(d) && w.GetGang().GetRoom() < d.Record.GetCount(), true
	case api.WaitReason_WAIT_REASON_NODES_FULL:
		return !o.tooLarge(d) && w.GetGang().GetRoom() == o.slots(d, (*cluster.Node).Free) && w.GetGang().GetRoom() < d.Record.GetCount(), true
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM:
		full := o.fullQueues(d, func(path string) cluster.Resources { return o.used(path, w.GetLabel(), false, "") })
		return !o.tooLarge(d) && slices.Contains(full, w.GetQueue()) && w.GetUsed()+w.GetNeed() > w.GetLimit(), true
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT:
		return !o.tooLarge(d) && (o.overUserLimit(d) || o.passesCeiling(d, o.usedByItsUser(d))), true
	case api.WaitReason_WAIT_REASON_RESERVED:
		return o.gangFits(d, nil) && slices.ContainsFunc(kept, func(k scheduler.Kept) bool {
			return k.Demand != d && k.Demand.App.Record.GetId() == w.GetOtherApplicationId()
		}), true
	}
	return false, false
}

// checkGangs requires that no gang is granted, claimed for or warned in part, and that a partition has one hold at most.
func (o *oracle) checkGangs(kept []scheduler.Kept) {
	claims, holders := map[*cluster.Demand]int32{}, map[string]*cluster.Demand{}
	for _, k := range kept {
		if k.Claim && k.Demand.Record.GetGang() {
			claims[k.Demand]++
		}
		if label := k.Demand.Record.GetLabel(); k.Hold {
			require.True(o.t, holders[label] == nil || holders[label] == k.Demand, "two gangs keep room")
			holders[label] = k.Demand
		}
		require.False(o.t, o.tooLarge(k.Demand), "room is kept for a gang that can never fit")
	}
	for d, count := range claims {
		require.Equal(o.t, d.Record.GetCount(), count, "containers are preempted for a part of the gang of %s", d.App.ID)
	}
	for _, app := range o.state.Apps {
		for _, d := range app.Demands {
			for _, c := range app.Gang(d.Record.GetGrantedGang()) {
				require.True(o.t, c.Stopping(), "%s holds a part of its gang", app.ID)
			}
		}
		for _, c := range app.Containers {
			if c.Record.GetPreemption() == nil || c.Stopping() {
				continue
			}
			for _, fellow := range app.Gang(c.Record.GetGang()) {
				require.True(o.t, fellow.Stopping() || fellow.Record.GetPreemption() != nil, "%s is warned, and %s of its gang is not", c.ID, fellow.ID)
			}
		}
	}
}

func (o *oracle) requireTorn(c *cluster.Container) {
	require.True(o.t, slices.ContainsFunc(c.App.Demands, func(d *cluster.Demand) bool {
		return c.Record.GetGang() != 0 && d.Record.GetGrantedGang() == c.Record.GetGang()
	}), "%s is taken back, and its gang is whole", c.ID)
}

// stalls reports whether a container is all that an application has, and that wants more.
func (o *oracle) stalls(c *cluster.Container) bool {
	_, wanted := c.App.Pending()
	return c.Master() && len(c.App.Containers) == 1 && wanted > 0
}

func (o *oracle) awaitsGang(c *cluster.Container) bool {
	return o.stalls(c) && slices.ContainsFunc(c.App.Demands, func(d *cluster.Demand) bool { return d.Record.GetGang() })
}

func (o *oracle) isGang(p *api.Preemption) bool {
	id, err := cluster.ParseAppID(p.GetApplicationId())
	require.NoError(o.t, err)
	key, err := o.state.DemandKey(p.GetDemand())
	require.NoError(o.t, err)
	return o.state.Apps[id].Demand(key).Record.GetGang()
}
