package sim

import (
	"slices"
	"time"
)

type fault struct {
	sight  sight
	onNode bool
	strike func(*world)
}

var faults = []fault{
	{managerCrash, false, (*world).crashManager},
	{managerPause, false, (*world).pauseManager},
	{managerCutOff, false, (*world).cutManagerFromLog},
	{clockStep, false, (*world).stepClock},
	{logOutage, false, (*world).stopLog},
	{foreignRecord, false, (*world).writeForeignRecord},
	{handover, false, (*world).handOver},
	{exclusion, true, (*world).decommission},
	{resizing, true, (*world).shrinkNode},
	{illness, true, (*world).sickenNode},
	{nodeManagerCrash, true, (*world).crashNodeManager},
	{nodeManagerPause, true, (*world).pauseNodeManager},
	{nodeCutOff, true, (*world).cutNode},
	{nodeReboot, true, (*world).rebootNode},
	{nodeShutdown, true, (*world).shutDownNode},
	{masterFault, true, (*world).breakMaster},
}

// calmDown stops new faults. Those under way run their course.
func (w *world) calmDown() {
	w.note("world", "no more faults")
	w.calm = true
}

// outage is short, about a takeover long, or longer than a node's expiry time.
func (w *world) outage() time.Duration {
	return w.between(200*time.Millisecond, pick(w, time.Second, 7*time.Second, 20*time.Second))
}

// nodeOutage often ends just after the node has been lost, while its containers still run.
func (w *world) nodeOutage() time.Duration {
	return pick(w, w.outage(), w.outage(), w.between(12*time.Second, 15*time.Second))
}

// victim is the leader more often than not.
func (w *world) victim() *manager {
	for _, m := range w.managers {
		if m.running != nil && m.running.leading() && w.chance(0.7) {
			return m
		}
	}
	return pick(w, w.managers...)
}

// busyNode is one that runs something, more often than not.
func (w *world) busyNode() *node {
	for _, n := range w.nodes {
		if n.daemon != nil && len(n.daemon.live()) > 0 && w.chance(0.7) {
			return n
		}
	}
	return pick(w, w.nodes...)
}

func (w *world) crashManager() {
	m := w.victim()
	w.note(m.host.name, "is killed")
	m.crash()
	w.after(w.outage(), m.start)
}

func (w *world) pauseManager() {
	if p, d := w.victim().running, w.outage(); p != nil {
		w.note(p.host.name, "is paused for %s", d)
		p.pause(d)
	}
}

func (w *world) cut(a, b *host, d time.Duration) {
	from := "everything"
	if b != nil {
		from = b.name
	}
	w.note(a.name, "is cut off from %s for %s", from, d)
	a.cutUntil[b] = w.now() + d
}

func (w *world) cutManagerFromLog() {
	if !w.logInFile {
		w.cut(w.victim().host, pick(w, w.broker.host, w.broker.host, nil), w.outage())
	}
}

// furthestBehind is less than a grant's lifetime. Nodes take every grant of a manager that is further behind for expired.
const furthestBehind = 20 * time.Second

func (w *world) stepClock() {
	m := w.victim()
	most := pick(w, 3*time.Second, time.Minute, time.Hour)
	by := max(w.between(-most, most), -furthestBehind-time.Duration(m.skew.Load()))
	w.note(m.host.name, "has its clock stepped by %s", by)
	m.skew.Add(int64(by))
	m.leapt, w.skewed = m.leapt+max(0, by), true
}

func (w *world) stopLog() {
	d := w.outage()
	w.note("log", "is away for %s", d)
	w.broker.down = true
	w.after(d, func() { w.broker.down = false })
}

func (w *world) writeForeignRecord() {
	if !w.logInFile {
		w.broker.append(-1, []byte("another producer's record"))
	}
}

func (w *world) crashNodeManager() {
	n := w.busyNode()
	w.note(n.id, "has its node manager killed")
	n.crash()
	w.after(w.nodeOutage(), n.start)
}

func (w *world) pauseNodeManager() {
	if d, length := w.busyNode().daemon, w.nodeOutage(); d != nil {
		w.note(d.id, "has its node manager paused for %s", length)
		d.life.paused = true
		w.after(length, d.life.resume)
	}
}

func (w *world) cutNode() {
	w.cut(w.busyNode().host, pick(w, nil, w.victim().host), w.nodeOutage())
}

func (w *world) rebootNode() {
	n := w.busyNode()
	w.note(n.id, "loses power")
	if n.powerOff(); w.chance(0.5) {
		w.note(n.id, "loses its disk")
		w.saw(nodeWipe)
		n.wipe()
	}
	w.after(w.outage(), n.start)
}

func (w *world) shutDownNode() {
	if d := w.busyNode().daemon; d != nil {
		d.life.do(func() {
			w.note(d.id, "shuts down")
			d.shutDown(func() { w.after(w.outage(), d.start) })
		})
	}
}

func (w *world) breakMaster() {
	at := slices.IndexFunc(w.jobs, func(j *job) bool { return j.master != nil && j.master.life.alive() })
	if at < 0 {
		return
	}
	switch m := w.jobs[at].master; {
	case w.chance(0.5):
		w.note("master", "of %s hangs", m.caller.name)
		m.life.ended = true
	default:
		m.exit(1)
	}
}
