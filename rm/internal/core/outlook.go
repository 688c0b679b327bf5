package core

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const maxUpdatedNodes = 1000

// nodeNews lists the nodes whose state has changed in this term, for the masters that want to know.
type nodeNews struct {
	changed []cluster.NodeID
	dropped int // How many came before those.
	readers map[cluster.AppID]*newsReader
}

// newsReader is what one call was told, so that a repeat of it hears the same.
type newsReader struct {
	call          uint64
	from, through int
}

func newNodeNews(state *cluster.State) nodeNews {
	unusable := slices.DeleteFunc(slices.Sorted(maps.Keys(state.Nodes)), func(id cluster.NodeID) bool { return state.Nodes[id].Usable() })
	return nodeNews{changed: unusable, readers: map[cluster.AppID]*newsReader{}}
}

func (n *nodeNews) note(event *api.Event) {
	switch event.GetBody().(type) {
	case *api.Event_NodeRegistered, *api.Event_NodeLeft, *api.Event_NodeHealthChanged, *api.Event_NodeDecommissioning, *api.Event_NodeRecommissioned:
		if len(n.changed) >= 2*maxNodes {
			n.changed, n.dropped = slices.Delete(n.changed, 0, maxNodes), n.dropped+maxNodes
		}
		id, _ := cluster.NodeOf(event)
		n.changed = append(n.changed, id)
	}
}

// subscribe spares a new master what happened before it.
func (n *nodeNews) subscribe(app cluster.AppID) {
	n.readers[app] = &newsReader{through: n.dropped + len(n.changed)}
}

func (n *nodeNews) hasAnsweredPast(app cluster.AppID, call uint64) bool {
	r := n.readers[app]
	return r != nil && r.call > call
}

func (n *nodeNews) read(app cluster.AppID, call uint64) []cluster.NodeID {
	r := n.readers[app]
	if r == nil {
		r = &newsReader{}
		n.readers[app] = r
	}
	if call != r.call {
		r.call, r.from = call, r.through
	}
	r.from = max(r.from, n.dropped)
	r.through = min(r.from+maxUpdatedNodes, n.dropped+len(n.changed))
	return slices.Compact(slices.Sorted(slices.Values(n.changed[r.from-n.dropped : r.through-n.dropped])))
}

func (c *Core) outlook(app *cluster.App, call uint64) *api.Outlook {
	outlook := &api.Outlook{Headroom: c.state.Names().Proto(c.scheduler.Headroom(app)), Priority: app.Record.GetPriority()}
	for _, id := range c.nodeNews.read(app.ID, call) {
		if node := c.state.Nodes[id]; node != nil {
			outlook.UpdatedNodes = append(outlook.UpdatedNodes, cluster.BriefNode(node.Record))
		}
	}
	return outlook
}

// inLockstep gives a request the acknowledgement that its number implies.
func inLockstep(session *api.Session, request *api.AllocateRequest) *api.AllocateRequest {
	request = proto.CloneOf(request)
	request.Acknowledged, request.WantOutlook = 0, true
	if request.GetNumber() > session.GetLastAllocate() {
		request.Acknowledged = session.GetRepliedThrough()
	}
	return request
}

// hasUnregistered reports whether the attempt's master has given its verdict, and its application is still live.
func (c *Core) hasUnregistered(id cluster.AttemptID) bool {
	app := c.state.Apps[id.App]
	return app != nil && app.AttemptID() == id && app.Attempt().GetUnregisteredMs() != 0
}

func (c *Core) changeTrackingURL(app *cluster.App, url string) {
	if url != "" && url != app.Attempt().GetTrackingUrl() && c.state.Allows("tracking_url_changed") {
		c.emit(masterActor(app), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_TrackingUrlChanged{
			TrackingUrlChanged: &api.TrackingUrlChanged{AttemptId: app.Attempt().GetId(), TrackingUrl: url},
		}})
	}
}
