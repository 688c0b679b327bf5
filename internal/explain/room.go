package explain

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// room is what an ask needs of a node. It tells the containers that are in its way from those that merely run.
type room struct {
	need      cluster.Resources
	blacklist []string
	demand    *api.Demand // Nil if the ask is gone.
	preferred bool        // It holds out for the places that it names.
	gang      bool        // It needs room for many, so a node that has room for one still lacks some.
}

// roomFor returns nil if a limit binds, and not a lack of room.
func roomFor(state *cluster.State, id cluster.AppID, w *api.Wait) *room {
	if !lacksRoom(w) {
		return nil
	}
	size, _ := state.Names().Vector(w.GetAsk()) // The scheduler made it from these names.
	r := &room{need: state.Counted(size), preferred: w.GetReason() == api.WaitReason_WAIT_REASON_LOCALITY, gang: w.GetGang() != nil}
	if app := state.Apps[id]; app != nil {
		r.blacklist = app.Session.GetBlacklist()
		if at := slices.IndexFunc(app.Demands, func(d *cluster.Demand) bool {
			return d.Record.GetCount() > 0 && d.Size == size && d.Key.Master == w.GetMaster()
		}); at >= 0 {
			r.demand = app.Demands[at].Record
		}
	}
	return r
}

func lacksRoom(w *api.Wait) bool {
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_NODES_FULL, api.WaitReason_WAIT_REASON_RESERVED,
		api.WaitReason_WAIT_REASON_PREEMPTING, api.WaitReason_WAIT_REASON_LOCALITY:
		return true
	}
	return false
}

// suits reports whether the ask would run on a node if it were empty.
func (r *room) suits(n *cluster.Node) bool {
	if !r.need.FitsIn(n.Capacity) || slices.Contains(r.blacklist, n.ID.Host()) || slices.Contains(r.blacklist, n.Rack()) {
		return false
	}
	host, rack := r.demand.GetPlaces()[n.ID.Host()], r.demand.GetPlaces()[n.Rack()]
	return host != nil || !rack.GetStrict() && (rack != nil || !r.demand.GetStrict() && !r.preferred)
}

// isBlockedBy reports whether a container holds some of what a suitable node lacks. Where the
// node lacks nothing, its room is kept for another ask, which all of its containers delay.
func (r *room) isBlockedBy(c *cluster.Container) bool {
	if !r.suits(c.Node) {
		return false
	}
	free, lacksAny := c.Node.Free(), false
	for resource, need := range r.need {
		if need > 0 && (need > free[resource] || r.gang) {
			if lacksAny = true; c.Size[resource] > 0 {
				return true
			}
		}
	}
	return !lacksAny
}
