package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// noteLogsKept is for the record alone: readers look in the store, so logs are kept at any feature level.
func (c *Core) noteLogsKept(actor *api.Actor, node *cluster.Node, kept *api.Transition_LogsKept) {
	app, err := cluster.ParseAppID(kept.GetApplicationId())
	if err != nil || !c.state.Allows("logs_kept") {
		return
	}
	c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_LogsKept{LogsKept: &api.LogsKept{
		NodeId: string(node.ID), ApplicationId: app.String(), Containers: max(0, kept.GetContainers()), SizeBytes: max(0, kept.GetSizeBytes()),
	}}})
}
