package projections

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// tellNode writes what has changed of a node, and adds the change in the cluster's capacity.
func (c *chronicle) tellNode(story *nodeStory, capacity *levels) {
	node, was := story.node, *story
	var record []byte
	story.look = nodeLook{
		node.Record.GetSpec(), node.Record.GetState(), node.Record.GetHealthReport(),
		node.Record.GetChangedMs(), node.Record.GetHealthChangedMs(), node.Record.GetDecommissionDeadlineMs(), node.Record.GetRegisteredMs(),
	}
	if story.forgotten {
		record = []byte{}
	} else if story.look != was.look {
		record = recordOf(cluster.BriefNode(node.Record))
	}
	story.changed, story.levels[containersLevel] = false, int64(len(node.Containers))
	copy(story.levels[allocatedLevel:], node.Allocated[:])
	added := story.levels
	addLevels(added[:], was.levels[:], -1)
	c.changes[nodesTape].change(string(node.ID), record, added[:])

	switch {
	case node.Usable():
		copy(story.capacity[:], node.Capacity[:])
	case node.Present():
		copy(story.capacity[:], node.Allocated[:])
	default:
		story.capacity = [2]int64{}
	}
	addLevels(capacity[allocatedLevel:], story.capacity[:], 1)
	addLevels(capacity[allocatedLevel:], was.capacity[:], -1)
}

func (c *chronicle) tellApp(story *appStory) {
	app, record := story.app, story.app.Record
	c.count(story, -1)
	story.changed, story.queue, story.shares = false, record.GetQueue(), append(story.shares[:0], story.held...)
	for _, demand := range app.Demands {
		wanted, count := story.shares.on(demand.Record.GetLabel()), int64(demand.Record.GetCount())
		wanted[pendingContainersLevel] += count
		addLevels(wanted[pendingLevel:], demand.Size[:], count)
	}
	counts := story.shares.on("")
	counts[acceptedLevel+int(record.GetState()-api.ApplicationState_APPLICATION_STATE_ACCEPTED)] = 1
	if cluster.CurrentWait(record) != nil {
		counts[waitingLevel] = 1
	}
	if !app.Finished() && (record.GetContainersGranted() > 0 || record.GetSubmission().GetUnmanaged()) {
		counts[activeLevel] = 1
	}
	c.count(story, 1)
}

func (c *chronicle) count(story *appStory, sign int64) {
	for i := range story.shares {
		row := queueRow{story.queue, story.shares[i].label}
		if !isPath(row.path) {
			row.path = rootPath // No queue took it.
		}
		added := c.queues[row]
		if added == nil {
			added = &levels{}
			c.queues[row] = added
		}
		addLevels(added[:], story.shares[i].levels[:], sign)
	}
}

func (c *chronicle) tellWait(story *appStory) {
	record, look := story.app.Record, waitLook{}
	if period := cluster.CurrentWait(record); period != nil {
		look = waitLook{period, record.GetQueue(), record.GetState()}
	}
	if look == story.wait {
		return
	}
	told := []byte{}
	if story.wait = look; look.period != nil {
		told = recordOf(&api.WaitingApplication{
			ApplicationId: record.GetId(), Name: record.GetSubmission().GetName(), User: record.GetUser(), Queue: look.queue, State: look.state,
			Wait: look.period.GetWait(), SinceMs: look.period.GetStartedMs(),
		})
	}
	c.changes[waitsTape].change(record.GetId(), told, nil)
}
