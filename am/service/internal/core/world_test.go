package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service/internal/spec"
	"github.com/clew/clew/api"
)

const tick = 250 * time.Millisecond

// A program's behaviour is its name. Any other serves.
const (
	crashes    = "crashes"
	neverReady = "never-ready"
	succeeds   = "succeeds"
)

// process is a container in the world, with its agent.
type process struct {
	Launch
	host, task string
	started    time.Time
	report     *api.InstanceReport
	mute       bool
}

func (p *process) slot() string { return spec.InstanceName(p.Component.GetName(), p.Index) }

func (p *process) ready() bool { return p.report.GetPhase() == api.InstancePhase_INSTANCE_PHASE_READY }

// world is a cluster on a fake clock: a scheduler that packs hosts in order, agents, a log, and a master that can be lost.
type world struct {
	t     require.TestingT
	now   time.Time
	core  *Core // Nil between two attempts.
	wake  time.Time
	saved *api.ServiceRecord
	saves int

	room      map[string]int // By host.
	refusing  string         // A host that takes no launch.
	asks      map[int64]*api.Ask
	blacklist map[string]bool
	granted   map[string]string // Hosts, by container id.
	running   map[string]*process
	unseen    map[string]End // Ends that no master was told of.
	all       map[string]*process
	lastID    int

	launches    []*process
	transitions []string
	finish      *api.ServiceRecord_End
	// check is called after every decision.
	check func()
}

func component(name string, count int32, program string, changes ...func(*api.ServiceComponent)) *api.ServiceComponent {
	c := &api.ServiceComponent{Name: name, Count: count, Command: []string{program}, Resource: &api.Resource{MemoryMb: 128, Vcores: 1},
		Ports: []*api.ServiceComponent_Port{{Name: "http"}}, DrainMs: 1000, GraceMs: 2000,
		Readiness: &api.ServiceComponent_Readiness{IntervalMs: 1000, TimeoutMs: 10_000},
		Restart:   &api.ServiceComponent_Restart{BackoffMs: 1000, MaxBackoffMs: 8000}}
	for _, change := range changes {
		change(c)
	}
	return c
}

func after(names ...string) func(*api.ServiceComponent) {
	return func(c *api.ServiceComponent) { c.After = names }
}
func stopFirst(c *api.ServiceComponent) { c.StopFirst = true }
func required(c *api.ServiceComponent)  { c.Spread = api.ServiceComponent_SPREAD_REQUIRED }
func preferred(c *api.ServiceComponent) { c.Spread = api.ServiceComponent_SPREAD_PREFERRED }
func once(c *api.ServiceComponent) {
	c.Restart.When, c.Readiness.Kind, c.Ports = api.ServiceComponent_Restart_WHEN_ON_FAILURE, api.ServiceComponent_Readiness_KIND_EXITED, nil
}

func service(components ...*api.ServiceComponent) *api.ServiceSpec {
	return &api.ServiceSpec{Name: "shop", Components: components}
}

func newWorld(t require.TestingT, room map[string]int, components ...*api.ServiceComponent) *world {
	require.NoError(t, spec.Validate(service(components...)))
	w := &world{t: t, now: time.Unix(1e9, 0), saved: FirstRecord(service(components...)), room: room, check: func() {},
		running: map[string]*process{}, unseen: map[string]End{}, all: map[string]*process{}}
	w.startMaster()
	return w
}

func (w *world) killMaster() { w.core, w.asks, w.granted = nil, nil, nil }

func (w *world) startMaster() {
	w.core, w.asks, w.blacklist, w.granted = New(w.saved, w.now), map[int64]*api.Ask{}, map[string]bool{}, map[string]string{}
	for _, p := range w.processes() {
		w.core.Adopt(p.ContainerID, p.host+":1", p.task)
	}
	for _, id := range w.saved.GetWatched() {
		if end, ended := w.unseen[id]; ended {
			w.core.Adopt(id, w.all[id].host+":1", w.all[id].task)
			w.core.Ended(w.now, end)
		}
	}
	w.decide()
}

func (w *world) processes() (all []*process) {
	for _, id := range slices.Sorted(maps.Keys(w.running)) {
		all = append(all, w.running[id])
	}
	return all
}

func (w *world) decide() {
	effects := w.core.Decide(w.now)
	if w.wake = effects.Wake; effects.Save != nil {
		w.saved, w.saves = effects.Save, w.saves+1
	}
	maps.Copy(w.blacklist, effects.Blacklist)
	for _, ask := range effects.Asks {
		w.asks[ask.GetRequestId()] = ask
	}
	var refused []string
	for _, launch := range effects.Launches {
		p := &process{Launch: launch, host: w.granted[launch.ContainerID], started: w.now,
			task: spec.TaskName(launch.Component.GetName(), launch.Index, launch.Revision)}
		delete(w.granted, launch.ContainerID)
		w.running[p.ContainerID], w.all[p.ContainerID], w.launches = p, p, append(w.launches, p)
		if p.host == w.refusing {
			refused = append(refused, p.ContainerID)
		}
	}
	for _, id := range effects.Release {
		delete(w.granted, id)
	}
	for _, transition := range effects.Transitions {
		w.transitions = append(w.transitions, transition.GetTask()+" "+strings.TrimPrefix(transition.GetState().String(), "TASK_STATE_"))
	}
	w.finish = effects.Finish
	w.check()
	for _, id := range refused {
		w.end(id, Refused)
	}
	for _, id := range effects.Stop {
		w.end(id, Taken)
	}
}

func (w *world) end(id string, cause Cause) {
	if w.running[id] == nil {
		return
	}
	delete(w.running, id)
	end := End{ContainerID: id, Cause: cause, Words: "the end of its standard error"}
	if w.core == nil {
		w.unseen[id] = end
		return
	}
	w.core.Ended(w.now, end)
	w.decide()
}

func (w *world) used(host string) (used int) {
	for _, p := range w.running {
		if p.host == host {
			used++
		}
	}
	return used
}

func (w *world) grant() bool {
	for _, requestID := range slices.Sorted(maps.Keys(w.asks)) {
		ask := w.asks[requestID]
		if ask.GetCount() > 0 && ask.GetResource().GetMemoryMb() > 8192 {
			delete(w.asks, requestID)
			w.core.AskRefused(w.now, requestID, "it is above the maximum allocation")
			w.decide()
			return true
		}
		for _, host := range slices.Sorted(maps.Keys(w.room)) {
			if ask.GetCount() > 0 && !w.blacklist[host] && w.used(host) < w.room[host] {
				w.lastID++
				id := fmt.Sprintf("c%05d", w.lastID)
				ask.Count--
				w.granted[id] = host
				w.core.Granted(id, host+":1", requestID)
				w.decide()
				return true
			}
		}
	}
	return false
}

func (w *world) runAgent(p *process) {
	age, program, phase := w.now.Sub(p.started), p.Component.GetCommand()[0], api.InstancePhase_INSTANCE_PHASE_STARTING
	switch {
	case p.mute:
		return
	case p.report.GetPhase() == api.InstancePhase_INSTANCE_PHASE_STOPPING, program == succeeds && age >= time.Second:
		w.end(p.ContainerID, ExitedCleanly)
		return
	case program == crashes && age >= 2*tick, program == neverReady && age >= spec.Duration(p.Component.GetReadiness().GetTimeoutMs()):
		w.end(p.ContainerID, Crashed)
		return
	case w.core != nil && p.report != nil && w.core.MustStop(p.ContainerID):
		phase = api.InstancePhase_INSTANCE_PHASE_STOPPING
	case age >= time.Second && program != neverReady:
		phase = api.InstancePhase_INSTANCE_PHASE_READY
	}
	if phase != p.report.GetPhase() {
		p.report = &api.InstanceReport{Number: p.report.GetNumber() + 1, Phase: phase, Ports: map[string]int32{}}
		for _, port := range p.Component.GetPorts() {
			p.report.Ports[port.GetName()] = int32(slices.Index(w.launches, p))
		}
	}
	if w.core != nil && w.core.Heard(w.now, p.ContainerID, p.report) {
		w.decide()
	}
}

// run lets time pass. The core is called only with news or when it asked to be, so a forgotten timer shows.
func (w *world) run(length time.Duration) {
	for end := w.now.Add(length); w.now.Before(end) && w.finish == nil; {
		w.now = w.now.Add(tick)
		if w.core != nil && !w.wake.IsZero() && !w.now.Before(w.wake) {
			w.decide()
		}
		for _, p := range w.processes() {
			if w.running[p.ContainerID] != nil {
				w.runAgent(p)
			}
		}
		for w.core != nil && w.grant() {
		}
	}
}

func (w *world) until(what string, holds func() bool) {
	for deadline := w.now.Add(30 * time.Minute); !holds(); w.run(tick) {
		require.True(w.t, w.now.Before(deadline) && w.finish == nil, "waited in vain until %s:\n%v", what, w.core.Status())
	}
}

func (w *world) untilPhase(phase api.ServicePhase) {
	w.until(phase.String(), func() bool { return w.core.Status().GetPhase() == phase })
}

func (w *world) untilReady() { w.untilPhase(api.ServicePhase_SERVICE_PHASE_READY) }

func (w *world) untilOver() { w.until("it is over", func() bool { return w.finish != nil }) }

func (w *world) upgrade(components ...*api.ServiceComponent) {
	_, err := w.core.Upgrade(proto.CloneOf(service(components...)), "alice")
	require.NoError(w.t, err)
	w.decide()
}

func (w *world) scale(name string, count int32) {
	require.NoError(w.t, w.core.Scale(map[string]int32{name: count}, "alice"))
	w.decide()
}

func tasksOf(processes []*process) (tasks []string) {
	for _, p := range processes {
		tasks = append(tasks, p.task)
	}
	return tasks
}

func (w *world) tasks() []string { return slices.Sorted(slices.Values(tasksOf(w.processes()))) }

func (w *world) find(task string) *process {
	at := slices.IndexFunc(w.processes(), func(p *process) bool { return p.task == task })
	require.GreaterOrEqual(w.t, at, 0, "%s does not run", task)
	return w.processes()[at]
}

func (w *world) perHost(component string) map[string]int {
	counts := map[string]int{}
	for _, p := range w.running {
		if p.Component.GetName() == component {
			counts[p.host]++
		}
	}
	return counts
}

// keepServing fails the test as soon as fewer instances of a component are listed.
func (w *world) keepServing(component string, least int) {
	w.check = func() {
		if listed := w.listed(component); !w.core.Recovering() {
			require.GreaterOrEqual(w.t, len(listed), least, "%v", w.core.Status())
		}
	}
}

func (w *world) listed(component string) (names []string) {
	for _, endpoint := range w.core.Endpoints() {
		if endpoint.GetComponent() == component {
			names = append(names, endpoint.GetInstance())
		}
	}
	return slices.Compact(names)
}
