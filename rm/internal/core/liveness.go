package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

const (
	// finishingGraceMs is how long a master may live after it unregisters. MapReduce's needs 5 s.
	finishingGraceMs = 30_000
	// drainMs is how long a manager that was paused takes to read the calls that piled up.
	drainMs = 1000
	// forgetNodeAfterMs is how long a node that has left stays in the lists.
	forgetNodeAfterMs = 30 * 24 * 60 * 60 * 1000
	// largeCluster is the fewest nodes of which a third falling silent together points to the network, and not to them.
	largeCluster = 10
	// maxExpiryPauseMs ends the doubt: until nodes that are really gone expire, their work runs nowhere.
	maxExpiryPauseMs = 15 * 60 * 1000
)

// liveness is when each node and master was last heard. It is not logged: a new leader starts every clock afresh.
type liveness struct {
	nodes      map[cluster.NodeID]int64
	masters    map[cluster.AppID]int64
	forgivenMs int64
	// Until then a node's report may be one that waited in a socket while the manager was paused.
	staleUntilMs int64
	lags         map[cluster.NodeID]lag
	silence      Silence
	// pausedMs is when expiry was last found to be paused.
	pausedMs int64
}

// Silence is what the last sweep found.
type Silence struct {
	// Of the nodes that are present, Silent have not been heard for half of the expiry time.
	Present, Silent int
}

// PausesExpiry reports whether so many nodes are silent that none is taken for lost.
func (s Silence) PausesExpiry() bool { return s.Present >= largeCluster && 3*s.Silent >= s.Present }

// Silence returns how many nodes are silent.
func (c *Core) Silence() Silence { return c.liveness.silence }

func newLiveness() liveness {
	return liveness{nodes: map[cluster.NodeID]int64{}, masters: map[cluster.AppID]int64{}, lags: map[cluster.NodeID]lag{}}
}

// ForgiveSilence starts every clock afresh, after a time in which the manager could not listen.
func (c *Core) ForgiveSilence() { c.liveness.forgivenMs = c.now }

// NotePause follows a time in which the manager did not run. A report says how long ago a thing
// happened, so one that waited meanwhile would be billed for the pause: its node must send it again.
func (c *Core) NotePause() { c.liveness.staleUntilMs = c.now + drainMs }

func (c *Core) silence(lastHeardMs ...int64) int64 {
	return c.now - max(c.liveness.forgivenMs, slices.Max(lastHeardMs))
}

// Sweep ends whatever has outlived its time. Call it about once a second, and Settle afterwards.
func (c *Core) Sweep() {
	c.sweepNodes()
	c.sweepDecommissioning()
	c.sweepApps()
	c.sweepGrants()
	c.expireIDs()
}

func (c *Core) sweepNodes() {
	var due []cluster.NodeID
	expiryMs, found := c.state.Config.GetNodeExpiryMs(), Silence{}
	for id, node := range c.state.Nodes {
		if node.Present() {
			found.Present++
			if c.silence(c.liveness.nodes[id]) > expiryMs/2 {
				found.Silent++
				due = append(due, id)
			}
		} else if c.now-node.Record.GetChangedMs() > forgetNodeAfterMs {
			due = append(due, id)
		}
	}
	if c.liveness.silence = found; found.PausesExpiry() {
		c.liveness.pausedMs = c.now
	}
	// Nodes come back one by one, so those that are left when a pause ends get a whole expiry time more.
	if c.now-c.liveness.pausedMs <= expiryMs {
		expiryMs += maxExpiryPauseMs
	}
	slices.Sort(due)
	for _, id := range due {
		if node, silentMs := c.state.Nodes[id], c.silence(c.liveness.nodes[id]); !node.Present() {
			c.forgetNode(node)
		} else if silentMs > expiryMs {
			c.removeNode(managerActor, api.Cause_CAUSE_TIMEOUT, node, api.NodeState_NODE_STATE_LOST, fmt.Sprintf("not heard from for %s", duration(silentMs)))
		}
	}
}

func (c *Core) sweepApps() {
	var due []cluster.AppID
	for id, app := range c.state.Apps {
		if c.pastDeadline(app) || c.masterOverdue(app) {
			due = append(due, id)
		}
	}
	slices.SortFunc(due, cluster.AppID.Compare)
	for _, id := range due {
		switch app := c.state.Apps[id]; {
		case c.pastDeadline(app):
			c.kill(managerActor, api.Cause_CAUSE_TIMEOUT, app, fmt.Sprintf("Killed at the end of its lifetime of %s",
				duration(app.Record.GetDeadlineMs()-app.Record.GetSubmittedMs())))
		case app.Attempt().GetState() == api.AttemptState_ATTEMPT_STATE_FINISHING:
			c.endAttempt(app, api.Cause_CAUSE_TIMEOUT, &api.AttemptEnded{
				State: api.AttemptState_ATTEMPT_STATE_FINISHED, ExitStatus: cluster.StatusInvalid,
				Diagnostics: fmt.Sprintf("The master was stopped %s after it unregistered", duration(finishingGraceMs)),
			})
		default:
			c.endAttempt(app, api.Cause_CAUSE_TIMEOUT, &api.AttemptEnded{
				State: api.AttemptState_ATTEMPT_STATE_FAILED, ExitStatus: cluster.StatusInvalid, Counted: true,
				Diagnostics: fmt.Sprintf("The master did not call the manager for %s (yarn.am.liveness-monitor.expiry-interval-ms)",
					duration(c.state.Config.GetMasterExpiryMs())),
			})
		}
	}
}

func (c *Core) pastDeadline(app *cluster.App) bool {
	deadline := app.Record.GetDeadlineMs()
	return deadline != 0 && c.now >= deadline && !app.Finished()
}

func (c *Core) masterOverdue(app *cluster.App) bool {
	switch attempt := app.Attempt(); attempt.GetState() {
	case api.AttemptState_ATTEMPT_STATE_FINISHING:
		return c.silence(attempt.GetUnregisteredMs()) > finishingGraceMs
	case api.AttemptState_ATTEMPT_STATE_LAUNCHED, api.AttemptState_ATTEMPT_STATE_RUNNING:
		// A master that is silent with its whole node shares that node's fate, which is not its fault.
		node := cluster.NodeID(attempt.GetMasterNodeId())
		if node != "" && c.silence(c.liveness.nodes[node]) > 2*c.heartbeatMs() {
			return false
		}
		return !app.Finished() && attempt.GetMasterExit() == nil &&
			c.silence(attempt.GetLaunchedMs(), c.liveness.masters[app.ID], c.liveness.pausedMs) > c.state.Config.GetMasterExpiryMs()
	}
	return false
}

func (c *Core) sweepGrants() {
	due := map[cluster.ContainerID]*cluster.Container{}
	for id, container := range c.changes.unlaunched {
		// The node may have launched it while the manager was away, so it first gets time to say so.
		if c.now > container.Record.GetExpiresMs() && c.silence(0) > 2*c.heartbeatMs() {
			due[id] = container
		}
	}
	for _, container := range cluster.Sorted(due) {
		c.stop(managerActor, api.Cause_CAUSE_TIMEOUT, container, &api.Stop{
			Reason:      api.ExitReason_EXIT_REASON_EXPIRED,
			Diagnostics: fmt.Sprintf("not launched within %s of its grant", duration(container.Record.GetExpiresMs()-container.Record.GetGrantedMs())),
		})
	}
}

func duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
