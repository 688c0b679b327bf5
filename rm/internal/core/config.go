package core

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
	"github.com/clew/clew/internal/text"
)

// The event lists this many changes, each cut to a length. The configurations around it hold the rest.
const (
	maxListedChanges = 200
	maxChangeBytes   = 1024
	maxInlineConfig  = 512 << 10
)

// RefreshConfig replaces the configuration, or refuses and keeps it. It returns what changed.
func (c *Core) RefreshConfig(user User, next *api.Config) ([]string, error) {
	if err := config.CheckRefresh(c.state.Config, next, c.busyQueues()); err != nil {
		return nil, invalid("%v", err)
	}
	for _, app := range c.state.SortedApps() {
		if queue := app.Record.GetQueue(); !app.Finished() && canBeLeaf(c.state.Config.GetRoot(), queue) && !canBeLeaf(next.GetRoot(), queue) {
			return nil, invalid("%s cannot become a parent, or come under a leaf, while it has applications; move or end them first", queue)
		}
	}
	if _, err := c.state.Names().With(next.GetResourceTypes()); err != nil {
		return nil, err
	}
	return c.setConfig(userActor(user), api.Cause_CAUSE_REQUEST, config.KeepAddedLabels(c.state.Config, next)), nil
}

// RefreshPart takes one part of what was read from the files.
func (c *Core) RefreshPart(user User, read *api.Config, part api.SettingsPart) (*api.RefreshSettingsResponse, error) {
	next := config.TakePart(c.state.Config, read, part)
	if next == nil {
		return nil, invalid("the part must be ADMIN_ACL, USER_GROUPS, PROXY_USERS or MAX_PRIORITY")
	}
	return &api.RefreshSettingsResponse{Changes: c.setConfig(userActor(user), api.Cause_CAUSE_REQUEST, next)}, nil
}

// canBeLeaf covers the queues that were made on demand, which no comparison of two configurations can see.
func canBeLeaf(queue *api.QueueConfig, path string) bool {
	if queue.GetPath() == path || !queue.GetParent() {
		return queue.GetPath() == path && !queue.GetParent()
	}
	for _, child := range queue.GetChildren() {
		if strings.HasPrefix(path+".", child.GetPath()+".") {
			return canBeLeaf(child, path)
		}
	}
	return true
}

// busyQueues returns a test of whether a queue, or one below it, has unfinished applications.
func (c *Core) busyQueues() func(path string) bool {
	busy := map[string]bool{}
	for _, app := range c.state.Apps {
		for path := app.Record.GetQueue(); path != "" && !busy[path] && !app.Finished(); {
			busy[path] = true
			path = path[:max(0, strings.LastIndexByte(path, '.'))]
		}
	}
	return func(path string) bool { return busy[path] }
}

func (c *Core) setConfig(actor *api.Actor, cause api.Cause, next *api.Config) []string {
	if proto.Equal(c.state.Config, next) {
		return nil
	}
	var changes []string
	if c.state.Config != nil {
		changes = config.Diff(c.state.Config, next)
	}
	changed := &api.ConfigChanged{Config: next}
	for _, change := range changes[:min(len(changes), maxListedChanges)] {
		changed.Changes = append(changed.Changes, text.Cut(change, maxChangeBytes))
	}
	if more := len(changes) - maxListedChanges; more > 0 {
		changed.Changes = append(changed.Changes, fmt.Sprintf("and %d more", more))
	}
	if data := encode(next); len(data) > maxInlineConfig {
		changed.Config = nil
		for offset := 0; offset < len(data); offset += chunkBytes {
			c.emit(actor, cause, &api.Event{Body: &api.Event_ConfigChunk{ConfigChunk: &api.ConfigChunk{
				Offset: int64(offset), Data: data[offset:min(offset+chunkBytes, len(data))],
			}}})
		}
	}
	c.emit(actor, cause, &api.Event{Body: &api.Event_ConfigChanged{ConfigChanged: changed}})
	return changes
}
