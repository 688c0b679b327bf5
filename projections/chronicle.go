package projections

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// The rows of the settings' timeline, and the one row among the queues that is none.
const (
	configRow   = "config"
	clusterRow  = "cluster"
	capacityRow = ""
)

// queueRow names a leaf's row for one label. Applications are counted in the row without a label.
type queueRow struct{ path, label string }

const labelSeparator = "\x00"

// chronicle works out what each commit changes in the timelines. It remembers what they say of each node and
// live application, all of which follows from the state.
type chronicle struct {
	cluster.Unobserved
	state *cluster.State
	nodes map[*cluster.Node]*nodeStory
	apps  map[*cluster.App]*appStory

	changedNodes []*nodeStory
	changedApps  []*appStory
	config       *api.Config
	outline      outline

	changes [timelines]encoder
	queues  map[queueRow]*levels
}

// outline changes whenever the part of api.Cluster that is kept does.
type outline struct {
	leader    *api.Leader
	level     uint32
	resources int
}

type nodeStory struct {
	node               *cluster.Node
	label              string // Under which its containers are counted.
	changed, forgotten bool

	look     nodeLook
	levels   [pendingLevel]int64
	capacity [2]int64
}

// nodeLook changes whenever cluster.BriefNode does.
type nodeLook struct {
	spec                                    *api.NodeSpec
	state                                   api.NodeState
	health                                  string
	changedMs, healthMs, deadline, signedIn int64
}

type appStory struct {
	app     *cluster.App
	changed bool
	held    shares // By its containers.

	queue  string
	shares shares
	wait   waitLook
}

type waitLook struct {
	period *api.WaitPeriod
	queue  string
	state  api.ApplicationState
}

// shares are an application's levels, by label.
type shares []share

type share struct {
	label string
	levels
}

func (s *shares) on(label string) *levels {
	for i := range *s {
		if (*s)[i].label == label {
			return &(*s)[i].levels
		}
	}
	*s = append(*s, share{label: label})
	return &(*s)[len(*s)-1].levels
}

// newChronicle follows a state that the timelines already describe.
func newChronicle(state *cluster.State) *chronicle {
	c := &chronicle{state: state, nodes: map[*cluster.Node]*nodeStory{}, apps: map[*cluster.App]*appStory{}, queues: map[queueRow]*levels{}}
	for _, node := range state.Nodes {
		c.node(node)
	}
	for _, app := range state.Apps {
		c.app(app)
		for _, container := range app.Containers {
			c.ContainerGranted(container)
		}
	}
	c.config = state.Config
	c.take()
	c.changes = [timelines]encoder{}
	state.Observe(c)
	return c
}

func (c *chronicle) node(node *cluster.Node) *nodeStory {
	story := c.nodes[node]
	if story == nil {
		story = &nodeStory{node: node, label: node.Record.GetSpec().GetLabel()}
		c.nodes[node] = story
	}
	if !story.changed {
		story.changed, c.changedNodes = true, append(c.changedNodes, story)
	}
	return story
}

func (c *chronicle) app(app *cluster.App) *appStory {
	story := c.apps[app]
	if story == nil {
		story = &appStory{app: app}
		c.apps[app] = story
	}
	if !story.changed {
		story.changed, c.changedApps = true, append(c.changedApps, story)
	}
	return story
}

func (c *chronicle) NodeChanged(node *cluster.Node) {
	story := c.node(node)
	if label := node.Record.GetSpec().GetLabel(); label != story.label {
		for _, container := range node.Containers {
			c.hold(container, story.label, -1)
			c.hold(container, label, 1)
		}
		story.label = label
	}
}

func (c *chronicle) NodeForgotten(node *cluster.Node) {
	c.node(node).forgotten = true
	delete(c.nodes, node)
}

func (c *chronicle) AppChanged(app *cluster.App) { c.app(app) }

// AppClosed leaves the application's count where it is, for ever.
func (c *chronicle) AppClosed(app *cluster.App) {
	c.app(app)
	delete(c.apps, app)
}

func (c *chronicle) ContainerGranted(container *cluster.Container) {
	c.hold(container, c.node(container.Node).label, 1)
}

func (c *chronicle) ContainerEnded(container *cluster.Container) {
	c.hold(container, c.node(container.Node).label, -1)
}

func (c *chronicle) hold(container *cluster.Container, label string, sign int64) {
	held := c.app(container.App).held.on(label)
	held[containersLevel] += sign
	if addLevels(held[allocatedLevel:], container.Size[:], sign); container.Master() {
		addLevels(held[mastersLevel:], container.Size[:], sign)
	}
}

// take returns the changes since it was last called. They are valid until the next call.
func (c *chronicle) take() *[timelines]encoder {
	for t := range c.changes {
		c.changes[t] = c.changes[t][:0]
	}
	c.tellSettings()
	var capacity levels
	for _, story := range c.changedNodes {
		c.tellNode(story, &capacity)
	}
	for _, story := range c.changedApps {
		c.tellApp(story)
		c.tellWait(story)
	}
	c.changes[queuesTape].change(capacityRow, nil, capacity[:])
	for row, added := range c.queues {
		c.changes[queuesTape].change(row.path+labelSeparator+row.label, nil, added[:])
	}
	clear(c.queues)
	c.changedNodes, c.changedApps = slices.Delete(c.changedNodes, 0, len(c.changedNodes)), slices.Delete(c.changedApps, 0, len(c.changedApps))
	return &c.changes
}

func recordOf(message proto.Message) []byte { return marshal([]byte{}, message) }

func (c *chronicle) tellSettings() {
	if config := c.state.Config; config != c.config {
		c.config = config
		c.changes[settingsTape].change(configRow, recordOf(config), nil)
	}
	now := c.state.Cluster
	if outline := (outline{now.GetLeader(), now.GetFeatureLevel(), len(now.GetResourceNames())}); outline != c.outline {
		c.outline = outline
		c.changes[settingsTape].change(clusterRow, recordOf(&api.Cluster{
			TimestampMs: now.GetTimestampMs(), FeatureLevel: now.GetFeatureLevel(), Epoch: now.GetEpoch(), Leader: now.GetLeader(), ResourceNames: now.GetResourceNames(),
		}), nil)
	}
}
