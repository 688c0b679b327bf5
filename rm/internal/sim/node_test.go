package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/outbox"
)

// instant is a node's time since boot.
type instant time.Duration

func (i instant) Since(earlier instant) time.Duration { return time.Duration(i - earlier) }

type entry = outbox.Entry[instant]

// node is a machine: a disk, programs that outlive a node manager, and at times a node manager.
type node struct {
	w         *world
	id        string
	host      *host
	capacity  *api.Resource
	resized   *api.Resource // By an administrator, as far as the audit has read the log.
	skew      time.Duration
	unhealthy string
	disk      *disk
	programs  map[string]*program
	daemon    *daemon
}

type disk struct {
	incarnation  string
	key          auth.Key
	generation   uint64
	clusterMs    int64
	registeredMs int64
	highest      uint64
	entries      []entry
	records      map[string]record
	closedApps   map[string]bool
}

// record is what a node manager knows of a container.
type record struct {
	id, app                    string
	memoryMb                   int64
	generation                 uint64 // 0 after a restart.
	running, ended, unlaunched bool
	stop                       *api.Stop
}

// program is a container's process.
type program struct {
	life               *life
	memoryMb           int64
	startedAt, endedAt time.Duration
	code               int32
	killed, doomed     bool
}

func (n *node) wipe() {
	n.disk = &disk{incarnation: fmt.Sprint("i", n.w.next()), records: map[string]record{}, closedApps: map[string]bool{}}
}

func (n *node) crash() {
	if n.daemon != nil {
		n.daemon.life.ended, n.daemon = true, nil
	}
}

// powerOff ends every program, and leaves no trace of them.
func (n *node) powerOff() {
	n.crash()
	for _, p := range n.programs {
		p.life.ended = true
	}
	clear(n.programs)
}

// exit ends a program, and tells the node manager if there is one.
func (n *node) exit(id string, p *program, code int32, killed bool) {
	if p.life.ended {
		return
	}
	p.life.ended, p.endedAt, p.code, p.killed = true, n.w.now(), code, killed
	n.w.note(n.id, "%s exits: code %d, killed %t", id, code, killed)
	if d := n.daemon; d != nil {
		d.life.do(func() { d.observe(id) })
	} else {
		n.w.saw(exitWithoutNodeManager)
	}
}

// daemon is a node manager: a model of package nm around the real outbox.
type daemon struct {
	*node
	life       *life
	caller     *caller
	session    *life
	outbox     *outbox.Outbox[instant]
	records    map[string]*record
	closedApps map[string]bool
	pending    []change
	waiting    []func() bool // Launches that wait for room.
	registered bool
	sending    bool
	draining   bool
}

// change is one write to the disk. Each part is optional.
type change struct {
	record    record
	entry     entry
	closedApp string
	then      func()
}

func (n *node) start() {
	if n.daemon != nil {
		return
	}
	n.w.note(n.id, "starts as %s", n.disk.incarnation)
	d := &daemon{
		node: n, life: n.w.newLife(), caller: &caller{w: n.w, name: n.id, host: n.host, incarnation: n.disk.incarnation},
		outbox: outbox.Restore(n.disk.highest, n.disk.entries), records: map[string]*record{}, closedApps: maps.Clone(n.disk.closedApps),
	}
	n.daemon = d
	for id, r := range n.disk.records {
		r.generation = 0
		d.records[id] = &r
	}
	for _, r := range d.live() {
		if p := n.programs[r.id]; p == nil {
			d.end(r, &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST}, n.w.now())
			continue
		}
		n.w.saw(adoption)
		if d.observe(r.id); r.stop != nil {
			d.kill(r.id)
		}
	}
	d.register()
}

func (d *daemon) live() (live []*record) {
	for _, id := range slices.Sorted(maps.Keys(d.records)) {
		if r := d.records[id]; !r.ended {
			live = append(live, r)
		}
	}
	return live
}

// write numbers a transition at once. It reaches the disk a little later, with all that came before it.
func (d *daemon) write(c change, at time.Duration, transition *api.Transition) {
	if transition != nil {
		c.entry = d.outbox.Number(instant(at), encode(transition))
	}
	if d.pending = append(d.pending, c); len(d.pending) == 1 {
		d.life.after(d.w.between(0, d.w.diskLatency), d.sync)
	}
}

func (d *daemon) sync() {
	changes, disk := d.pending, d.disk
	d.pending = nil
	for _, c := range changes {
		if c.record.id != "" {
			disk.records[c.record.id] = c.record
		}
		if c.closedApp != "" {
			disk.closedApps[c.closedApp] = true
		}
		if c.entry.Body != nil {
			disk.entries, disk.highest = append(disk.entries, c.entry), c.entry.Sequence
			d.outbox.Stored(c.entry)
		}
	}
	disk.entries = slices.DeleteFunc(disk.entries, func(e entry) bool { return e.Sequence <= d.outbox.Acknowledged() })
	for _, c := range changes {
		if c.then != nil {
			c.then()
		}
	}
	d.send()
}

// accept takes a launch at most once, and calls done when that is durable. run is the program.
func (d *daemon) accept(id, token string, run func(l *life, exit func(code int32)), done func(error)) {
	if len(d.disk.key) == 0 {
		done(errUnreachable)
		return
	}
	grant, err := d.disk.key.Verify(token, time.Now().Add(d.skew))
	switch known := d.records[id]; {
	case known != nil && known.unlaunched:
		d.w.saw(barredLaunch)
		done(errors.New("it ended before its launch"))
	case known != nil:
		d.w.saw(repeatedLaunch)
		d.write(change{then: func() { done(nil) }}, 0, nil)
	case err != nil:
		done(err)
	case grant.GetGeneration() < d.disk.generation || d.draining || d.closedApps[appOf(id)]:
		done(errors.New("the grant is void"))
	default:
		r := &record{id: id, app: appOf(id), memoryMb: grant.GetResource().GetMemoryMb(), generation: grant.GetGeneration()}
		d.records[id] = r
		d.write(change{record: *r, then: func() {
			done(nil)
			d.life.after(d.w.between(0, 200*time.Millisecond), func() {
				d.waiting = append(d.waiting, func() bool { return r.ended || d.fork(r, run) })
				d.dispatch()
			})
		}}, d.w.now(), &api.Transition{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: id}}})
	}
}

func (d *daemon) dispatch() {
	d.waiting = slices.DeleteFunc(d.waiting, func(try func() bool) bool { return try() })
}

func (d *daemon) fork(r *record, run func(*life, func(int32))) bool {
	free := d.capacity.GetMemoryMb()
	for _, p := range d.programs {
		if p.life.alive() {
			free -= p.memoryMb
		}
	}
	if r.memoryMb > free {
		return false
	}
	p := &program{life: d.w.newLife(), memoryMb: r.memoryMb, startedAt: d.w.now()}
	d.programs[r.id] = p
	d.w.audit.launched(d.node, r.id, p)
	d.observe(r.id)
	run(p.life, func(code int32) { d.exit(r.id, p, code, false) })
	return true
}

// observe reports what is new of a program.
func (d *daemon) observe(id string) {
	r, p := d.records[id], d.programs[id]
	if !r.running {
		r.running = true
		d.write(change{record: *r}, p.startedAt, &api.Transition{Body: &api.Transition_Running_{Running: &api.Transition_Running{ContainerId: id}}})
	}
	switch {
	case p.killed && r.stop != nil:
		d.end(r, &api.Exit{Reason: r.stop.GetReason()}, p.endedAt)
	case p.killed:
		d.end(r, &api.Exit{Reason: api.ExitReason_EXIT_REASON_SIGNALED, Signal: 15}, p.endedAt)
	case p.life.ended:
		d.end(r, &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, Code: p.code}, p.endedAt)
	}
}

func (d *daemon) end(r *record, exit *api.Exit, at time.Duration) {
	if !r.ended {
		r.ended = true
		d.write(change{record: *r, then: d.dispatch}, at, &api.Transition{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: r.id, Exit: exit}}})
	}
}

func (d *daemon) stop(r *record, stop *api.Stop) {
	switch p := d.programs[r.id]; {
	case r.ended || r.stop != nil:
	case p == nil:
		d.end(r, &api.Exit{Reason: stop.GetReason()}, d.w.now())
	default:
		if !d.draining && p.life.alive() {
			d.w.audit.killed(d.node, r.id)
		}
		r.stop = stop
		d.write(change{record: *r}, 0, nil)
		d.kill(r.id)
	}
}

func (d *daemon) kill(id string) {
	p := d.programs[id]
	p.doomed = true
	p.life.after(d.w.between(0, 300*time.Millisecond), func() { d.exit(id, p, 0, true) })
}

// endUnlaunched reports the end of a container that the node has never accepted, and bars its launch.
func (d *daemon) endUnlaunched(id string, reason api.ExitReason) {
	if d.records[id] == nil {
		d.records[id] = &record{id: id, unlaunched: true}
		d.end(d.records[id], &api.Exit{Reason: reason}, d.w.now())
	}
}

func (d *daemon) closeApp(app string, report *api.Transition) {
	d.closedApps[app] = true
	for _, r := range d.live() {
		if r.app == app {
			d.stop(r, &api.Stop{Reason: api.ExitReason_EXIT_REASON_APPLICATION_ENDED})
		}
	}
	d.write(change{closedApp: app}, d.w.now(), report)
}
