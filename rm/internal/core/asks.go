package core

import (
	"cmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// Spark and MapReduce keep a handful of demands, and name each host and rack once in each.
const (
	maxAsksPerCall = 10_000
	maxDemands     = 10_000
	maxPlaces      = 200_000
	maxAskCount    = 1_000_000
	// maxGang keeps the granting of a gang, which nothing interrupts, to some tens of milliseconds.
	maxGang = 10_000
)

// askKey names what one ask replaces.
type askKey struct {
	demand cluster.DemandKey
	place  string
}

// checkAsks returns an event for each ask that changes something, or the first reason to refuse them.
func (c *Core) checkAsks(app *cluster.App, request *api.AllocateRequest) ([]*api.AskChanged, error) {
	if len(request.GetAsks()) == 0 {
		return nil, nil
	}
	limit := maxAsksPerCall
	if request.GetLockstep() { // Hadoop's masters cannot split a call.
		limit = maxPlaces
	}
	if len(request.GetAsks()) > limit {
		return nil, invalid("the call has %d asks, and the limit is %d; send them in parts", len(request.GetAsks()), limit)
	}
	// A later ask replaces an earlier one of the same call. A place takes the label of its total.
	keys := make([]askKey, len(request.GetAsks()))
	latest := map[askKey]*api.Ask{}
	for i, ask := range request.GetAsks() {
		var err error
		if keys[i], err = c.keyOf(ask); err != nil {
			return nil, err
		}
		latest[keys[i]] = ask
	}
	unheard := c.unheardGrants(app, request.GetAcknowledged())
	var events []*api.AskChanged
	for i, ask := range request.GetAsks() {
		key := keys[i]
		if latest[key] != ask {
			continue
		}
		label := app.Record.GetLabel()
		demand := app.Demand(key.demand)
		if total := latest[askKey{demand: key.demand}]; total != nil {
			label = cmp.Or(total.GetLabel(), label)
		} else if demand != nil {
			label = demand.Record.GetLabel()
		}
		changed := &api.Ask{
			Priority: ask.GetPriority(), RequestId: ask.GetRequestId(), Resource: c.state.Names().Proto(key.demand.Requested),
			Count: max(0, ask.GetCount()-unheard[key]), Place: key.place, Strict: ask.GetStrict(), Label: label,
		}
		changed.Gang = ask.GetGang() && changed.GetCount() > 0
		if err := c.checkGang(demand, latest[askKey{demand: key.demand}], changed); err != nil {
			return nil, err
		}
		if alreadyAsked(demand, changed) {
			continue
		}
		size, err := c.sizeFor(app, demand, key.demand, changed)
		if err != nil {
			return nil, err
		}
		events = append(events, &api.AskChanged{AttemptId: app.Attempt().GetId(), Ask: changed, Granted: c.state.Names().Proto(size)})
	}
	return events, c.checkRoomForAsks(app, events)
}

func (c *Core) keyOf(ask *api.Ask) (askKey, error) {
	if count := ask.GetCount(); count < 0 || count > maxAskCount {
		return askKey{}, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK, "an ask is for %d containers; give 0 to %d", count, maxAskCount)
	}
	if err := checkLengths(field{"an ask's place", ask.GetPlace(), maxWordBytes}, field{"an ask's label", ask.GetLabel(), maxWordBytes}); err != nil {
		return askKey{}, err
	}
	demand, err := c.state.DemandKey(&api.DemandKey{Priority: ask.GetPriority(), RequestId: ask.GetRequestId(), Requested: ask.GetResource()})
	if ask.GetPlace() == "*" { // Hadoop's word for the total.
		return askKey{demand: demand}, err
	}
	return askKey{demand, ask.GetPlace()}, err
}

// checkGang judges an ask by its demand, and by the total that the same call sets. Either may be nil.
func (c *Core) checkGang(demand *cluster.Demand, total, ask *api.Ask) error {
	switch {
	case ask.GetGang() && !c.state.AllowsGangs():
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK,
			"a gang needs feature level %d, and the log is at %d; once every daemon is upgraded, run `clew rmadmin -raiseFeatureLevel %[1]d`",
			cluster.GangLevel, c.state.Cluster.GetFeatureLevel())
	case ask.GetGang() && ask.GetCount() > maxGang:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK, "a gang has %d members, and the limit is %d; ask for fewer and larger containers", ask.GetCount(), maxGang)
	case cluster.BreaksGang(demand, ask), total.GetGang() && ask.GetPlace() != "" && ask.GetCount() > 0:
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK,
			"a gang names no hosts or racks, and is not strict; choose its nodes with a label or the blacklist, and give it a request id of its own")
	}
	return nil
}

// unheardGrants counts the grants that crossed the master's request, against each ask that they served.
func (c *Core) unheardGrants(app *cluster.App, acknowledged uint64) map[askKey]int32 {
	counts := map[askKey]int32{}
	for _, notice := range cluster.NoticesAfter(app.Session, acknowledged) {
		grant := notice.GetGranted()
		if grant == nil {
			continue
		}
		demand, _ := c.state.DemandKey(grant.GetDemand()) // It was checked when it was asked for.
		counts[askKey{demand: demand}]++
		if node := c.state.Nodes[cluster.NodeID(grant.GetNodeId())]; node != nil {
			counts[askKey{demand, node.ID.Host()}]++
			counts[askKey{demand, node.Rack()}]++
		}
	}
	return counts
}

func alreadyAsked(demand *cluster.Demand, ask *api.Ask) bool {
	if demand == nil {
		return ask.GetCount() == 0
	}
	record := demand.Record
	if ask.GetPlace() == "" {
		return record.GetCount() == ask.GetCount() && record.GetStrict() == ask.GetStrict() && record.GetLabel() == ask.GetLabel() &&
			record.GetGang() == ask.GetGang()
	}
	place := record.GetPlaces()[ask.GetPlace()]
	return place.GetCount() == ask.GetCount() && (place == nil || place.GetStrict() == ask.GetStrict())
}

// sizeFor rounds an ask. A demand that was accepted keeps its size, even if the node that it fitted has left.
func (c *Core) sizeFor(app *cluster.App, demand *cluster.Demand, key cluster.DemandKey, ask *api.Ask) (cluster.Resources, error) {
	if demand != nil && (demand.Record.GetLabel() == ask.GetLabel() || ask.GetCount() == 0) {
		return demand.Size, nil
	}
	return c.scheduler.Normalize(app.Record.GetQueue(), ask.GetLabel(), key.Requested)
}

// checkRoomForAsks refuses asks that would add to an application which is already at a limit.
func (c *Core) checkRoomForAsks(app *cluster.App, events []*api.AskChanged) error {
	demands, places := map[cluster.DemandKey]bool{}, 0
	adds := false
	for _, event := range events {
		ask := event.GetAsk()
		if ask.GetCount() == 0 {
			continue
		}
		adds = true
		key, _ := c.keyOf(ask)
		demand := app.Demand(key.demand)
		if demand == nil {
			demands[key.demand] = true
		}
		if key.place != "" && (demand == nil || demand.Record.GetPlaces()[key.place] == nil) {
			places++
		}
	}
	if places > 0 {
		for _, demand := range app.Demands {
			places += len(demand.Record.GetPlaces())
		}
	}
	if len(app.Demands)+len(demands) > maxDemands || places > maxPlaces {
		return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID_ASK,
			"an attempt may have %d kinds of ask outstanding, which name %d places in all; ask for the rest later", maxDemands, maxPlaces)
	}
	if adds && len(app.Session.GetNotices()) > maxUnacknowledged {
		return invalid("%d notices are not acknowledged; acknowledge them before asking for more", len(app.Session.GetNotices()))
	}
	return nil
}
