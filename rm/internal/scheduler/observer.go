package scheduler

import "github.com/clew/clew/internal/cluster"

// observer keeps the scheduler in step with the state. It runs inside Apply, so it never emits:
// it adjusts sums and leaves notes for the next Run.
type observer struct {
	cluster.Unobserved
	s *Scheduler
}

func (o observer) ConfigChanged() { o.s.rebuild() }

func (o observer) NodeChanged(source *cluster.Node) { o.s.updateNode(source) }

func (o observer) NodeForgotten(source *cluster.Node) { delete(o.s.nodes, source) }

func (o observer) AppChanged(source *cluster.App) {
	if o.s.granting.ask != nil {
		return
	}
	if a := o.s.apps[source]; a != nil {
		o.s.updateApp(a)
	} else {
		o.s.addApp(source, nil)
	}
}

func (o observer) AppClosed(source *cluster.App) {
	if a := o.s.apps[source]; a != nil {
		o.s.removeApp(a)
	}
}

func (o observer) DemandChanged(demand *cluster.Demand) {
	if a := o.s.granting.ask; a != nil && a.count > 1 && !a.pool().borrows {
		o.s.served(a)
	} else {
		o.s.updateDemand(demand)
	}
}

func (o observer) ContainerGranted(c *cluster.Container) {
	if g := o.s.granting; g.ask != nil {
		o.s.chargeTo(g.ask.stake, g.node, c, 1)
	} else {
		o.s.charge(c, 1)
	}
}

func (o observer) ContainerEnded(c *cluster.Container) {
	o.s.victimEnded(c)
	o.s.charge(c, -1)
}
