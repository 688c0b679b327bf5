package backup

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

const (
	restored = "the log was restored to an earlier point"
	// eventsPerCommit leaves each event 2 KiB, which its ids and names cannot fill.
	eventsPerCommit = eventlog.MaxPayloadBytes / (2 << 10)
	maxUserBytes    = 256

	// Nobody knows how many ids the lost time used, so this many are skipped for each second of it: 864,000
	// a day. The cap leaves room for two hundred restores.
	skippedPerSecond = 10
	maxSkipped       = 10_000_000
	skipStep         = 10_000
)

// GivenUp is what a new log has ended.
type GivenUp struct {
	Nodes      int `json:"nodes"`
	Containers int `json:"containers"`
	// Killed are the applications that had not finished.
	Killed          []string `json:"killed"`
	NextApplication string   `json:"nextApplication"`
}

// giveUp ends all that was live at a copy's last commit, because the cluster may have gone on since.
//
// A node has had its later reports acknowledged, and will not repeat them: its ended containers would run
// for ever in this log, and it would ignore orders whose numbers it has seen. Logged as lost, it registers
// afresh and stops whatever the manager does not know. An application may have done its work, and must not
// do it twice unasked. And nodes refuse an application's id once they have seen it end.
func (t Target) giveUp(ctx context.Context, writer *eventlog.Writer, state *cluster.State, now time.Time) (*GivenUp, error) {
	knownMs := state.Cluster.GetTimeMs()
	nowMs := max(knownMs, now.UnixMilli())
	actor := &api.Actor{Kind: api.ActorKind_ACTOR_KIND_USER, Name: text.Cut(t.User, maxUserBytes)}
	var events []*api.Event
	add := func(atMs int64, event *api.Event) {
		event.TimeMs, event.Actor, event.Cause = atMs, actor, api.Cause_CAUSE_REQUEST
		events = append(events, event)
	}
	last := lastSkipped(max(state.Cluster.GetLastApplication(), t.lostApplication), now.Sub(time.UnixMilli(knownMs)))
	add(nowMs, &api.Event{Body: &api.Event_LogRestored{LogRestored: &api.LogRestored{LastApplication: last}}})
	for _, id := range slices.SortedFunc(maps.Keys(state.Issued), cluster.AppID.Compare) {
		add(nowMs, &api.Event{Body: &api.Event_ApplicationIdExpired{ApplicationIdExpired: &api.ApplicationIdExpired{ApplicationId: id.String()}}})
	}
	up := &GivenUp{Killed: []string{}, Containers: len(state.Containers)}
	for _, app := range state.SortedApps() {
		if !app.Finished() {
			up.Killed = append(up.Killed, app.ID.String())
			add(nowMs, &api.Event{Body: &api.Event_ApplicationFinished{ApplicationFinished: &api.ApplicationFinished{
				ApplicationId: app.ID.String(), State: api.ApplicationState_APPLICATION_STATE_KILLED, FinalStatus: api.FinalStatus_FINAL_STATUS_KILLED,
				Diagnostics: "Killed because " + restored + ", so what it did after that is not known; check its output, and submit it again if need be",
			}}})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(state.Nodes)) {
		if state.Nodes[id].Present() {
			up.Nodes++
			add(nowMs, &api.Event{Body: &api.Event_NodeLeft{NodeLeft: &api.NodeLeft{NodeId: string(id), State: api.NodeState_NODE_STATE_LOST, Diagnostics: restored}}})
		}
	}
	// Nobody is billed for the time that the log does not cover.
	for _, container := range cluster.Sorted(state.Containers) {
		exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Diagnostics: restored}
		exit.Status = cluster.ExitStatus(exit)
		add(knownMs, &api.Event{Body: &api.Event_ContainerEnded{ContainerEnded: &api.ContainerEnded{
			ContainerId: container.Record.GetId(), NodeId: container.Record.GetNodeId(), Exit: exit,
		}}})
	}
	for batch := range slices.Chunk(events, eventsPerCommit) {
		payload, err := proto.Marshal(&api.EventBatch{Events: batch})
		if err != nil {
			return nil, err
		}
		if _, err := state.ApplyCommit(uint64(writer.Position().Slot)+1, nowMs, payload); err != nil {
			return nil, err
		}
		if _, err := writer.Append(ctx, nowMs, payload); err != nil {
			return nil, err
		}
	}
	up.NextApplication = state.NextAppID().String()
	return up, nil
}

// lastSkipped is a round sequence number, at least skipStep beyond what the lost time is taken to have used.
func lastSkipped(used int32, lost time.Duration) int32 {
	skipped := min(max(0, int64(lost.Seconds()))*skippedPerSecond, maxSkipped)
	return int32(min(((int64(used)+skipped)/skipStep+2)*skipStep, math.MaxInt32))
}
