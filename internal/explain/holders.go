package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const maxHolders = 10

// Holders returns the applications that hold the most of what an application waits for, the largest first.
// The one that waits may be among them.
func Holders(state *cluster.State, app cluster.AppID, w *api.Wait) []*api.Holder {
	names := state.Names()
	resource := cluster.Memory
	for r := range 2 + len(names) {
		if names.Name(r) == w.GetResource() {
			resource = r
		}
	}
	type holding struct {
		app    *cluster.App
		amount cluster.Resources
	}
	var all []holding
	wanted := roomFor(state, app, w)
	for _, other := range state.Apps {
		if !inTheWay(other.Record, w) {
			continue
		}
		if amount := held(other, w, wanted); amount[resource] > 0 || wanted != nil && amount != (cluster.Resources{}) {
			all = append(all, holding{other, amount})
		}
	}
	slices.SortFunc(all, func(a, b holding) int {
		return cmp.Or(cmp.Compare(b.amount[resource], a.amount[resource]),
			cmp.Compare(b.amount[cluster.Memory], a.amount[cluster.Memory]), a.app.ID.Compare(b.app.ID))
	})
	if len(all) == 1 && all[0].app.ID == app && w.GetMaster() {
		return nil // What an earlier attempt left is not what keeps its master waiting.
	}
	var holders []*api.Holder
	for _, one := range all[:min(len(all), maxHolders)] {
		record := one.app.Record
		holders = append(holders, &api.Holder{
			ApplicationId: record.GetId(), Name: record.GetSubmission().GetName(), User: record.GetUser(),
			Queue: record.GetQueue(), Resource: names.Proto(one.amount),
		})
	}
	return holders
}

// inTheWay reports whether an application counts against the limit that binds.
func inTheWay(other *api.Application, w *api.Wait) bool {
	inQueue := other.GetQueue() == w.GetQueue() || strings.HasPrefix(other.GetQueue(), w.GetQueue()+".")
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM, api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT,
		api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT:
		return inQueue
	case api.WaitReason_WAIT_REASON_USER_AT_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		return inQueue && other.GetUser() == w.GetUser()
	case api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT:
		return other.GetUser() == w.GetUser()
	}
	return lacksRoom(w)
}

// held sums the containers of an application that count against the limit that binds, or that take the room wanted.
func held(app *cluster.App, w *api.Wait, wanted *room) (amount cluster.Resources) {
	mastersOnly := false
	switch w.GetReason() {
	case api.WaitReason_WAIT_REASON_QUEUE_APPLICATION_LIMIT, api.WaitReason_WAIT_REASON_USER_APPLICATION_LIMIT:
		return app.Allocated
	case api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		mastersOnly = true
	}
	for _, c := range app.Containers {
		if c.Node.Record.GetSpec().GetLabel() == w.GetLabel() && (c.Master() || !mastersOnly) && (wanted == nil || wanted.isBlockedBy(c)) {
			amount = amount.Add(c.Size)
		}
	}
	return amount
}
