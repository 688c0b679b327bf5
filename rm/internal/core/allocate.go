package core

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// maxBlacklist has room for every node of the largest cluster.
	maxBlacklist = maxNodes
	// blacklistPerEvent keeps an event of the longest names inside a commit.
	blacklistPerEvent = 1000
	// maxUnacknowledged stops a master that asks and never listens from filling the manager's memory.
	maxUnacknowledged = 1_000_000
)

// Allocate takes what a master has to say, all of it or none, and returns what it has to hear.
func (c *Core) Allocate(id cluster.AttemptID, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	app, err := c.registeredApp(id)
	switch {
	case request.GetLockstep() && c.hasUnregistered(id):
		return &api.AllocateResponse{Nodes: int32(c.scheduler.UsableNodes())}, nil
	case err != nil:
		return nil, err
	case request.GetLockstep() && c.nodeNews.hasAnsweredPast(app.ID, request.GetNumber()):
		// Nobody reads this reply, and the next call would acknowledge its notices. The log lacks the numbers of empty calls.
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "call %d comes after a later one; keep one Allocate in flight", request.GetNumber())
	case request.GetLockstep():
		request = inLockstep(app.Session, request)
	}
	response, err := c.allocate(app, request)
	if err == nil && request.GetWantOutlook() {
		response.Outlook = c.outlook(app, request.GetNumber())
	}
	return response, err
}

func (c *Core) allocate(app *cluster.App, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	c.liveness.masters[app.ID] = c.now
	session, acknowledged := app.Session, request.GetAcknowledged()
	response := &api.AllocateResponse{Nodes: int32(c.scheduler.UsableNodes())}
	switch number := request.GetNumber(); {
	case number == 0 || acknowledged > session.GetLastNotice():
		return nil, invalid("call %d acknowledges notice %d; calls are numbered from 1, and the newest notice is %d", number, acknowledged, session.GetLastNotice())
	case number < session.GetLastAllocate():
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "call %d comes after call %d; keep one Allocate in flight", number, session.GetLastAllocate())
	case number == session.GetLastAllocate():
		response.Notices = c.notices(app, acknowledged, session.GetRepliedThrough())
		return response, nil
	}

	asks, err := c.checkAsks(app, request)
	if err != nil {
		return nil, err
	}
	released, err := c.checkReleases(app, request.GetRelease())
	if err != nil {
		return nil, err
	}
	if err := checkBlacklist(session, request); err != nil {
		return nil, err
	}
	if err := checkTasks(app.ID, request.GetTasks()); err != nil {
		return nil, err
	}
	if err := checkLengths(field{"the tracking URL", request.GetTrackingUrl(), maxNameBytes}); err != nil {
		return nil, err
	}

	actor, before := masterActor(app), c.Emitted()
	c.changeTrackingURL(app, request.GetTrackingUrl())
	c.noteTasks(app, request.GetTasks())
	c.changeBlacklist(app, request)
	for _, container := range released {
		c.stop(actor, api.Cause_CAUSE_REQUEST, container, &api.Stop{Reason: api.ExitReason_EXIT_REASON_RELEASED, Requester: actor.GetName()})
	}
	for _, ask := range asks {
		c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_AskChanged{AskChanged: ask}})
	}
	response.Notices = c.notices(app, acknowledged, session.GetLastNotice())
	if c.Emitted() > before || len(session.GetNotices()) > 0 {
		synced := &api.MasterSynced{AttemptId: actor.GetName(), Number: request.GetNumber(), Acknowledged: acknowledged, RepliedThrough: acknowledged}
		if count := len(response.Notices); count > 0 {
			synced.RepliedThrough = response.Notices[count-1].GetNumber()
		}
		c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_MasterSynced{MasterSynced: synced}})
	}
	return response, nil
}

// OnlyListens reports whether a request is an Allocate with nothing in it that could be lost.
func OnlyListens(request proto.Message) bool {
	r, ok := request.(*api.AllocateRequest)
	return ok && len(r.GetAsks())+len(r.GetRelease())+len(r.GetBlacklistAdd())+len(r.GetBlacklistRemove())+len(r.GetTasks())+len(r.GetTrackingUrl()) == 0
}

// checkReleases returns the containers to give back that have not ended.
func (c *Core) checkReleases(app *cluster.App, ids []string) ([]*cluster.Container, error) {
	var containers []*cluster.Container
	for _, idText := range ids {
		id, err := cluster.ParseContainerID(idText)
		if err != nil {
			return nil, err
		}
		container := c.state.Containers[id]
		if id.Attempt.App != app.ID || container != nil && container.Master() {
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_DENIED, "%s is not a worker of %s, so its master cannot release it", id, app.ID)
		}
		if container != nil {
			containers = append(containers, container)
		}
	}
	return containers, nil
}

func checkBlacklist(session *api.Session, request *api.AllocateRequest) error {
	added, removed := request.GetBlacklistAdd(), request.GetBlacklistRemove()
	if len(added) > 0 && len(session.GetBlacklist())+len(added) > maxBlacklist || len(removed) > maxBlacklist {
		return invalid("a blacklist holds at most %d hosts and racks", maxBlacklist)
	}
	for _, place := range slices.Concat(added, removed) {
		if err := checkLengths(field{"a name on the blacklist", place, maxWordBytes}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Core) changeBlacklist(app *cluster.App, request *api.AllocateRequest) {
	actor := masterActor(app)
	change := func(added, removed []string) {
		c.emit(actor, api.Cause_CAUSE_REQUEST, &api.Event{Body: &api.Event_BlacklistChanged{
			BlacklistChanged: &api.BlacklistChanged{AttemptId: actor.GetName(), Added: added, Removed: removed},
		}})
	}
	for added := range slices.Chunk(request.GetBlacklistAdd(), blacklistPerEvent) {
		change(added, nil)
	}
	for removed := range slices.Chunk(request.GetBlacklistRemove(), blacklistPerEvent) {
		change(nil, removed)
	}
}
