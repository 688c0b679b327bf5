package backup

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

const givenUp = "the log was restored to an earlier point"

// giveUpNodes logs every node as lost, and ends its containers as of the copy's last commit.
//
// A node that went on after that commit has had its later reports acknowledged, and will not repeat them:
// its ended containers would run for ever in this log, and it would ignore orders whose numbers it has
// seen. A lost node registers afresh, and stops whatever the manager does not know.
func (r *Result) giveUpNodes(ctx context.Context, writer *eventlog.Writer, state *cluster.State, user string) error {
	knownMs := state.Cluster.GetTimeMs()
	nowMs := max(knownMs, time.Now().UnixMilli())
	actor := &api.Actor{Kind: api.ActorKind_ACTOR_KIND_USER, Name: strings.ToValidUTF8(user, "?")}
	var events []*api.Event
	for _, id := range slices.Sorted(maps.Keys(state.Nodes)) {
		node := state.Nodes[id]
		if node.Usable() {
			r.GivenUpNodes++
			events = append(events, &api.Event{TimeMs: nowMs, Actor: actor, Cause: api.Cause_CAUSE_REQUEST, Body: &api.Event_NodeLeft{
				NodeLeft: &api.NodeLeft{NodeId: string(id), State: api.NodeState_NODE_STATE_LOST, Diagnostics: givenUp},
			}})
		}
		for _, container := range cluster.Sorted(node.Containers) {
			r.GivenUpContainers++
			exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Diagnostics: string(id) + ": " + givenUp}
			exit.Status = cluster.ExitStatus(exit)
			events = append(events, &api.Event{TimeMs: knownMs, Actor: actor, Cause: api.Cause_CAUSE_NODE_LOST, Body: &api.Event_ContainerEnded{
				ContainerEnded: &api.ContainerEnded{ContainerId: container.Record.GetId(), NodeId: string(id), Exit: exit},
			}})
		}
	}
	// An event here is under 1 KiB, as a node's id and a user's name are bounded.
	for batch := range slices.Chunk(events, eventlog.MaxPayloadBytes/(2<<10)) {
		payload, err := proto.Marshal(&api.EventBatch{Events: batch})
		if err != nil {
			return err
		}
		if _, err := state.ApplyCommit(uint64(writer.Position().Slot)+1, nowMs, payload); err != nil {
			return err
		}
		if _, err := writer.Append(ctx, nowMs, payload); err != nil {
			return err
		}
	}
	return nil
}
