// Package core makes the manager's decisions. A command reads the state, emits events, which are
// applied at once, and returns a reply that its caller must hold until those events are committed.
// It does no I/O and reads no clock, so it runs as well in a seeded simulation as in a manager.
//
// A commit may end between any two events, and a leader may die after any commit. So whatever
// follows from an event (the stops after a kill, the next attempt after a failure) is derived
// from the state by Settle, and a new leader finishes what the last one began.
package core

import (
	"fmt"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/rm/internal/scheduler"
)

// Options describe a new leader.
type Options struct {
	// Key is the log's first. Keyring has the others, and may be nil if the key is never rotated.
	Key     auth.Key
	Keyring *auth.Keyring
	Leader  *api.Leader
	// Config replaces the state's. Nil keeps it, and the first leader must give one.
	Config *api.Config
	// NodeLists replace the state's, and gracefully, since a manager's start must end no container. Nil keeps them.
	NodeLists *api.NodeLists
	// SnapshotBytes is the least growth of the log between two snapshots. 0 means never.
	SnapshotBytes int64
	// GrownBytes is the growth since the last snapshot, as far as it is known.
	GrownBytes int64
}

// Core is one leader's view of the cluster. It belongs to one goroutine. If a method panics, an
// invariant was about to break: drop the Core, with the events that were not yet committed.
type Core struct {
	state     *cluster.State
	scheduler *scheduler.Scheduler
	key       auth.Key
	keyring   *auth.Keyring
	now       int64

	batch    batch
	changes  changes
	liveness liveness
	nodeNews nodeNews
	crowding crowding
	// strays remembers the phase in which each application's containers were last looked over.
	strays map[cluster.AppID]phase
	// oldestIssued is at or below the sequence number of every unused id.
	oldestIssued int32
	// lastEvent is the count of events at which the leader resigned, or 0.
	lastEvent uint64
}

var managerActor = &api.Actor{Kind: api.ActorKind_ACTOR_KIND_MANAGER}

// Lead takes over a state that holds the whole log. Its first events claim the leadership.
func Lead(state *cluster.State, options Options, nowMs int64) *Core {
	c := &Core{
		state: state, key: options.Key, keyring: options.Keyring, now: max(nowMs, state.Cluster.GetTimeMs()),
		batch:    batch{slot: state.Cluster.GetSlot(), snapshotBytes: options.SnapshotBytes, grownBytes: options.GrownBytes},
		liveness: newLiveness(), strays: map[cluster.AppID]phase{}, oldestIssued: state.NextAppID().Sequence,
	}
	c.changes, c.nodeNews = newChanges(state), newNodeNews(state)
	c.liveness.forgivenMs = c.now
	for id := range state.Issued {
		c.oldestIssued = min(c.oldestIssued, id.Sequence)
	}
	state.Observe(&c.changes)

	if state.Cluster.GetTimestampMs() == 0 {
		c.emit(managerActor, api.Cause_CAUSE_STARTUP, &api.Event{Body: &api.Event_ClusterCreated{ClusterCreated: &api.ClusterCreated{
			TimestampMs: c.now, FeatureLevel: cluster.FeatureLevel, KeyId: options.Key.ID(),
		}}})
	}
	c.emit(managerActor, api.Cause_CAUSE_STARTUP, &api.Event{Body: &api.Event_LeaderElected{LeaderElected: &api.LeaderElected{
		Leader: options.Leader, Epoch: state.NextEpoch(),
	}}})
	if options.Config != nil {
		c.setConfig(managerActor, api.Cause_CAUSE_STARTUP, config.KeepAddedLabels(state.Config, options.Config))
	}
	c.scheduler = scheduler.New(state, c.record)
	c.endContainersOfAbsentNodes()
	c.enforceLists(managerActor, api.Cause_CAUSE_STARTUP) // The last leader may have died halfway.
	if options.NodeLists != nil {
		c.takeListsAtStart(options.NodeLists)
	}
	return c
}

// State returns the state, with the events that are not yet committed.
func (c *Core) State() *cluster.State { return c.state }

// SetTime gives the time of the commands that follow. It never goes backwards.
func (c *Core) SetTime(nowMs int64) { c.now = max(c.now, nowMs) }

// Settle draws the consequences of the commands since the last call, and schedules. It returns when
// it wants to be called again even if nothing happens, or 0.
func (c *Core) Settle() (wakeMs int64) {
	for {
		apps := c.changes.unsettled.take()
		if len(apps) == 0 {
			return c.scheduler.Run(c.now)
		}
		for _, id := range apps {
			if app := c.state.Apps[id]; app != nil {
				c.advance(app)
			}
		}
	}
}

// emit fills in who caused an event and, unless it is back-dated, when.
func (c *Core) emit(actor *api.Actor, cause api.Cause, event *api.Event) {
	event.Actor, event.Cause = actor, cause
	if event.TimeMs == 0 {
		event.TimeMs = c.now
	}
	c.record(event)
	c.nodeNews.note(event)
}

// record applies an event at once, so that the next decision sees it.
func (c *Core) record(event *api.Event) {
	if err := c.state.Apply(event); err != nil {
		panic(fmt.Errorf("an event breaks an invariant: %w", err))
	}
	c.batch.add(event)
}

// Wait returns why an application waits now, or nil.
func (c *Core) Wait(id cluster.AppID) *api.Wait {
	if app := c.state.Apps[id]; app != nil {
		return c.scheduler.Wait(app)
	}
	return nil
}

// TakeChangedWaits returns the applications whose Wait has a new cause, or has ended.
func (c *Core) TakeChangedWaits() []cluster.AppID { return c.scheduler.TakeChangedWaits() }

// Queues returns every queue as the scheduler sees it.
func (c *Core) Queues() []*api.QueueStatus { return c.scheduler.Queues() }

// Survey returns every queue and label in full.
func (c *Core) Survey() *scheduler.Survey { return c.scheduler.Survey() }

// Reserved returns the room that is kept for each application that has any.
func (c *Core) Reserved() map[cluster.AppID]*api.Load { return c.scheduler.Reserved() }

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, format, args...)
}
