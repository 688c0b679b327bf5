package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

type appFacts struct {
	record *api.Application // The state's own, which outlasts the application there.
	closed bool
	mbMs   int64
}

// containerFacts are the audit's own sums, kept apart from Apply's.
type containerFacts struct {
	node            string
	size            *api.Resource
	grantedMs       int64
	running         bool
	stopping, ended bool
	program         *program
}

// hearing is when a caller's calls reached a manager's process, answered or not.
type hearing struct {
	last time.Duration
	// longest is the longest silence before that, since the term began or the node registered.
	longest time.Duration
	term    term
}

// silence is the longest that the leader has gone without a call from someone, by its own clock at most.
func (a *audit) silence(name string) time.Duration {
	p, since, longest := a.processes[a.at.term.url], a.termBegan, time.Duration(0)
	if h := p.heard[name]; h != nil && h.term == a.at.term {
		since, longest = h.last, h.longest
	}
	return max(longest, a.w.now()-since) + p.leapt
}

func (a *audit) arrived(p *process, in *incoming) {
	switch in.request.(type) {
	case *api.UnregisterNodeRequest:
		a.slowestReport = max(a.slowestReport, a.w.now()-in.sentAt)
		return // It is no sign of life.
	case *api.ReportTransitionsRequest:
		a.slowestReport = max(a.slowestReport, a.w.now()-in.sentAt)
	}
	if n := a.state.Nodes[cluster.NodeID(in.from.name)]; n != nil && n.Record.GetSpec().GetIncarnation() != in.from.incarnation {
		return // The one that holds the containers is still silent.
	}
	if p.url == a.at.term.url {
		p.heard[in.from.name] = &hearing{last: a.w.now(), longest: a.silence(in.from.name) - p.leapt, term: a.at.term}
	}
}

// judge checks an event against the world, before it is applied.
func (a *audit) judge(event *api.Event) {
	w := a.w
	switch body := cluster.BodyOf(event).(type) {
	case *api.ApplicationSubmitted:
		id := body.GetSubmission().GetApplicationId()
		if a.apps[id] != nil {
			w.fail(exactlyOnce, "%s is submitted twice", id)
		}
		a.apps[id] = &appFacts{}
	case *api.ApplicationClosed:
		id, _ := cluster.ParseAppID(body.GetApplicationId())
		if facts, app := a.apps[body.GetApplicationId()], a.state.Apps[id]; app != nil {
			if facts.closed, facts.record = true, app.Record; app.Record.GetUsage().GetMbMs() != facts.mbMs {
				w.fail(exactlyOnce, "%s is billed %d MB-ms, and its containers held %d", id, app.Record.GetUsage().GetMbMs(), facts.mbMs)
			}
		}
	case *api.ContainerGranted:
		a.granted(event.GetTimeMs(), body)
		a.gangGranted(body)
	case *api.ContainerRunning:
		a.containers[body.GetContainerId()].running = true
	case *api.ContainerStopRequested:
		a.containers[body.GetContainerId()].stopping = true
		w.saw(sight(body.GetStop().GetReason().String()))
	case *api.ContainerEnded:
		a.ended(event, body)
	case *api.NodeRegistered:
		if h := a.processes[a.at.term.url].heard[body.GetSpec().GetId()]; h != nil {
			h.longest = 0
		}
	case *api.NodeLeft:
		a.nodeLeft(event, body)
	case *api.NodeResourcesUpdated:
		a.w.node(body.GetNodeId()).resized = body.GetResource()
	case *api.AttemptEnded:
		a.attemptEnded(event, body)
	}
}

func (a *audit) granted(atMs int64, e *api.ContainerGranted) {
	n := a.w.node(e.GetNodeId())
	id, size, capacity := e.GetContainerId(), e.GetResource(), cmp.Or(n.resized, n.capacity)
	if a.containers[id] != nil {
		a.w.fail(exactlyOnce, "%s is granted twice", id)
	}
	a.containers[id] = &containerFacts{node: e.GetNodeId(), size: size, grantedMs: atMs}
	held := a.charge(e.GetNodeId(), size, 1)
	if held.GetMemoryMb() > capacity.GetMemoryMb() || !a.w.config.GetMemoryOnly() && held.GetVcores() > capacity.GetVcores() {
		a.w.fail(exactlyOnce, "%s is granted %s, and has %s", e.GetNodeId(), cluster.Describe(held), cluster.Describe(capacity))
	}
}

func (a *audit) charge(node string, size *api.Resource, sign int64) *api.Resource {
	held := a.held[node]
	a.held[node] = &api.Resource{MemoryMb: held.GetMemoryMb() + sign*size.GetMemoryMb(), Vcores: held.GetVcores() + sign*size.GetVcores()}
	return a.held[node]
}

func (a *audit) ended(event *api.Event, e *api.ContainerEnded) {
	w, id, exit := a.w, e.GetContainerId(), e.GetExit()
	c := a.containers[id]
	if c.ended {
		w.fail(exactlyOnce, "%s is billed twice", id)
	}
	c.ended = true
	a.charge(c.node, c.size, -1)
	a.apps[appOf(id)].mbMs += c.size.GetMemoryMb() * (event.GetTimeMs() - c.grantedMs)

	p := c.program
	switch {
	case event.GetActor().GetKind() != api.ActorKind_ACTOR_KIND_NODE || p == nil:
	case p.life.alive():
		w.fail(exactlyOnce, "%s is reported as ended while it runs", id)
	case exit.GetReason() != api.ExitReason_EXIT_REASON_EXITED:
	case exit.GetCode() != p.code || !c.running:
		w.fail(durability, "%s ran and exited with %d; the log has running %t, and %d", id, p.code, c.running, exit.GetCode())
	case !w.skewed:
		// A report is dated as it is taken. A pause that is too short for the manager to notice adds to its journey.
		late := time.UnixMilli(event.GetTimeMs()).Sub(w.began.Add(p.endedAt))
		if w.saw(datedExit); late < -2*time.Millisecond || late > a.slowestReport+2*timing.Tick+10*time.Millisecond {
			w.fail(exactlyOnce, "%s is billed for %s after its exit", id, late)
		}
	}
}

func (a *audit) nodeLeft(event *api.Event, e *api.NodeLeft) {
	w, n := a.w, a.w.node(e.GetNodeId())
	if e.GetState() == api.NodeState_NODE_STATE_DECOMMISSIONED {
		if !slices.Contains(a.state.Cluster.GetNodeLists().GetExclude(), n.id) {
			w.fail(harmlessness, "%s is decommissioned, and not excluded", n.id)
		}
		return
	}
	if event.GetCause() == api.Cause_CAUSE_TIMEOUT {
		w.saw(lostNode)
		// A claim lands a little after its leader has started the clocks.
		if silence := a.silence(n.id); silence < time.Duration(w.config.GetNodeExpiryMs())*time.Millisecond-time.Second {
			w.fail(harmlessness, "%s is lost, and was silent for %s at most", n.id, silence)
		}
		return
	}
	for id, p := range n.programs {
		if c := a.containers[id]; p.life.alive() && !p.doomed && !c.ended {
			w.fail(harmlessness, "%s is taken out of use while it runs containers: %s", n.id, e.GetDiagnostics())
		}
	}
}

func (a *audit) attemptEnded(event *api.Event, e *api.AttemptEnded) {
	if e.GetState() != api.AttemptState_ATTEMPT_STATE_FAILED {
		return
	}
	a.w.saw(failedMaster)
	if event.GetCause() == api.Cause_CAUSE_TIMEOUT {
		a.w.saw(silentMaster)
		if silence := a.silence(e.GetAttemptId()); silence < time.Duration(a.w.config.GetMasterExpiryMs())*time.Millisecond-time.Second {
			a.w.fail(harmlessness, "the master of %s is given up, and was silent for %s at most", e.GetAttemptId(), silence)
		}
	}
}

func (a *audit) launched(n *node, id string, p *program) {
	a.w.note(n.id, "launches %s", id)
	switch c := a.containers[id]; {
	case c == nil || c.node != n.id:
		a.w.fail(durability, "%s launches %s, which the log does not grant it", n.id, id)
	case c.program != nil:
		a.w.fail(exactlyOnce, "%s is launched twice", id)
	default:
		c.program = p
	}
}

// killed hears of a running container that its node is about to stop.
func (a *audit) killed(n *node, id string) {
	if c := a.containers[id]; !c.stopping && !c.ended {
		a.w.fail(harmlessness, "%s stops %s, which the log has as running", n.id, id)
	}
}

func (a *audit) underWay(id cluster.AttemptID) bool {
	app := a.state.Apps[id.App]
	return app != nil && app.Session != nil && app.AttemptID() == id && !app.Finished() && app.Attempt().GetMasterExit() == nil
}

// describe is an event in one line.
func describe(event *api.Event) string {
	line := strings.Join(strings.Fields(fmt.Sprint(cluster.KindOf(event), " ", cluster.BodyOf(event))), " ")
	return line[:min(len(line), 240)]
}
