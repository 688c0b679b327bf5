package core

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// HandOver resigns at an administrator's request, unless this leader is the successor that is wanted.
func (c *Core) HandOver(user User, request *api.HandOverRequest) (*api.HandOverResponse, error) {
	successor := request.GetSuccessorId()
	if err := checkLengths(field{"the successor's id", successor, maxWordBytes}); err != nil {
		return nil, err
	}
	if successor == "" || successor != c.state.Cluster.GetLeader().GetManagerId() {
		c.resign(userActor(user), successor)
	}
	return &api.HandOverResponse{}, nil
}

// Resign is for a leader that is about to stop.
func (c *Core) Resign() { c.resign(managerActor, "") }

// resign can only fall silent in a log whose level lacks the event. Standbys then take over as from a dead leader.
func (c *Core) resign(actor *api.Actor, successor string) {
	if c.state.Allows("leader_resigned") {
		c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_LeaderResigned{LeaderResigned: &api.LeaderResigned{SuccessorId: successor}}})
	}
	c.lastEvent = c.Emitted()
}

// Resigned reports whether the leader must decide nothing more. Its term ends once so many events are durable.
func (c *Core) Resigned() (events uint64, resigned bool) { return c.lastEvent, c.lastEvent != 0 }

// RaiseFeatureLevel lets this and later leaders write the events of a higher level.
func (c *Core) RaiseFeatureLevel(user User, request *api.RaiseFeatureLevelRequest) (*api.RaiseFeatureLevelResponse, error) {
	level, previous := request.GetLevel(), c.state.Cluster.GetFeatureLevel()
	switch {
	case level > cluster.FeatureLevel:
		return nil, invalid("the leader's build knows feature levels up to %d, and not %d; upgrade every daemon first", cluster.FeatureLevel, level)
	case level < previous:
		return nil, invalid("the log is at feature level %d, and cannot go back to %d; only a backup from before the raise can", previous, level)
	case level > previous:
		c.emit(userActor(user), api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_FeatureLevelRaised{FeatureLevelRaised: &api.FeatureLevelRaised{Level: level}}})
	}
	return &api.RaiseFeatureLevelResponse{PreviousLevel: previous}, nil
}
