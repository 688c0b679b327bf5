package scheduler

import (
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// partition is the nodes of one label.
type partition struct {
	label    string
	home     *pool // The asks that name the label.
	borrowed *pool // Asks without a label, if this one is not exclusive.

	all     nodeSet
	places  map[string]*nodeSet // Hosts and racks.
	total   resources
	sizes   []nodeSize // Largest first.
	resized bool

	sleepers roster[*ask] // Asks that found no node, although their shape did not rule them out.
	grown    []*node      // Nodes that have gained room since the sleepers were last looked at.

	gangLine
}

type nodeSize struct {
	capacity resources
	nodes    int
}

// node has first what every grant on it reads.
type node struct {
	source      *cluster.Node
	partition   *partition
	reservation *reservation
	claims      []*claim
	usable      bool // As last seen, like spec and capacity.
	stale       bool
	contested   bool    // It is in Scheduler.contestedNow.
	noMasters   bool    // A reservation waits for masters to leave.
	indexed     [3]bool // By which of its sets. Most racks and hosts are never asked for.
	gangSlots   int     // For how many members the partition's hold keeps room here.

	room       room
	sets       [3]*nodeSet
	places     [3]int
	host, rack string
	offer      resources

	spec     *api.NodeSpec
	capacity resources
	held     resources // What it adds to the partition's total although it is not usable.
	masters  resources
	claimed  resources // By the claims.
	leaving  resources // What is being preempted.
	triedFor int64     // The last search for victims that looked here.
}

func (s *Scheduler) partition(label string) *partition {
	p := s.partitions[label]
	if p != nil {
		return p
	}
	p = &partition{label: label, places: map[string]*nodeSet{}, resized: true}
	s.partitions[label] = p
	p.home = s.newPool(p, false)
	s.pools = slices.Insert(s.pools, len(s.pools)-len(s.lenders), p.home)
	if slices.ContainsFunc(s.config.GetLabels(), func(l *api.LabelConfig) bool { return l.GetName() == label && !l.GetExclusive() }) {
		p.borrowed = s.newPool(p, true)
		s.pools, s.lenders = append(s.pools, p.borrowed), append(s.lenders, p.borrowed)
	}
	return p
}

func (s *Scheduler) updateNode(source *cluster.Node) {
	n, spec := s.nodes[source], source.Record.GetSpec()
	switch {
	case n == nil:
		n = &node{source: source, host: source.ID.Host()}
		s.nodes[source] = n
	case n.spec == spec && n.usable == source.Usable():
		return
	case n.partition.label != spec.GetLabel() && len(source.Containers) > 0:
		s.rebuild() // Its containers now count against other shares.
		return
	case n.usable && source.Usable() && n.capacity == source.Capacity && n.rack == source.Rack() && n.partition.label == spec.GetLabel():
		n.spec = spec
		return
	case n.usable:
		s.withdraw(n)
	}
	n.spec, n.usable, n.capacity, n.rack = spec, source.Usable(), source.Capacity, source.Rack()
	n.partition = s.partition(spec.GetLabel())
	if n.usable {
		s.enlist(n)
	}
	n.countHeld()
	s.changed = true
}

// countHeld gives an unhealthy or decommissioning node the size of its containers. Those count against their
// queues, which could otherwise not fill the other nodes.
func (n *node) countHeld() {
	var held resources
	if !n.usable && n.source.Present() {
		held = n.source.Allocated
	}
	if p := n.partition; held != n.held {
		p.total, p.resized, n.held = p.total.Sub(n.held).Add(held), true, held
	}
}

func (s *Scheduler) enlist(n *node) {
	p := n.partition
	n.room, n.offer = room{}, resources{}
	p.all.add(n)
	p.place(n.rack, ofRack).add(n)
	p.place(n.host, ofHost).add(n)
	p.count(n.capacity, 1)
	s.usableNodes++
	s.touchNode(n)
}

func (s *Scheduler) withdraw(n *node) {
	if n.reservation != nil {
		s.release(n.reservation)
	}
	for len(n.claims) > 0 {
		s.dropClaim(n.claims[0])
	}
	p := n.partition
	if n.gangSlots > 0 {
		s.releaseHold(p)
	}
	for _, set := range n.sets {
		set.remove(n)
	}
	for _, name := range []string{n.rack, n.host} {
		if set := p.places[name]; set != nil && len(set.nodes) == 0 {
			delete(p.places, name)
		}
	}
	p.count(n.capacity, -1)
	s.usableNodes--
}

func (p *partition) place(name string, kind int) *nodeSet {
	set := p.places[name]
	if set == nil {
		set = &nodeSet{kind: kind}
		p.places[name] = set
	} else if set.kind != kind {
		return &nodeSet{kind: kind} // A host that is named like a rack cannot be asked for.
	}
	return set
}

func (p *partition) count(capacity resources, change int) {
	p.total, p.resized = p.total.Add(capacity.Times(int64(change))), true
	at, found := slices.BinarySearchFunc(p.sizes, capacity, func(size nodeSize, capacity resources) int {
		return slices.Compare(capacity[:], size.capacity[:])
	})
	if !found {
		p.sizes = slices.Insert(p.sizes, at, nodeSize{capacity: capacity})
	}
	if p.sizes[at].nodes += change; p.sizes[at].nodes == 0 {
		p.sizes = slices.Delete(p.sizes, at, at+1)
	}
}

// couldHold counts, up to two, the nodes that would have room for a need if they were empty.
func (p *partition) couldHold(need resources) (nodes int) {
	for i := 0; i < len(p.sizes) && nodes < 2; i++ {
		if need.FitsIn(p.sizes[i].capacity) {
			nodes += p.sizes[i].nodes
		}
	}
	return min(nodes, 2)
}

func (s *Scheduler) touchNode(n *node) {
	s.changed = true
	if !n.stale {
		n.stale, s.staleNodes = true, append(s.staleNodes, n)
	}
	if !n.contested && (n.reservation != nil || len(n.claims) > 0) {
		n.contested, s.contestedNow = true, append(s.contestedNow, n)
	}
}

// flush brings the node indexes and the order up to date.
func (s *Scheduler) flush() {
	if s.shapes.grew {
		s.shapes.grew = false
		for _, p := range s.pools {
			p.partition.all.tree = nil
			for _, n := range p.partition.all.nodes {
				s.measure(n)
			}
			for q := range p.quotas() {
				s.reopen(q) // A bit may have gone to another shape.
			}
		}
	}
	if len(s.staleNodes) > 1 {
		fetchNodes(s.staleNodes)
	}
	drain(&s.staleNodes, s.measure)
	s.order.flush()
}

// measure works out what a node offers.
func (s *Scheduler) measure(n *node) {
	n.stale = false
	if !n.usable {
		return
	}
	before, wasClosed := n.offer, n.noMasters
	unused := n.source.Free()
	n.offer, n.noMasters = unused, false
	n.room[free].shapes, n.room[free].memoryMb = s.shapes.fitting(&unused), max(0, unused[cluster.Memory])
	n.room[offered] = n.room[free]
	if r := n.reservation; r != nil || len(n.claims) > 0 || n.gangSlots > 0 {
		n.offer = unused.Sub(n.claimed).Sub(n.heldForGang())
		if r != nil {
			// A master stays until its application's other containers have run, so those must be let through.
			if n.noMasters = !r.ask.shape.need.FitsIn(n.capacity.Sub(n.masters)); !n.noMasters {
				n.offer = n.offer.Sub(r.ask.shape.need)
			}
		}
		n.room[offered].shapes, n.room[offered].memoryMb = s.shapes.fitting(&n.offer), max(0, n.offer[cluster.Memory])
		if n.noMasters {
			n.room[offered].shapes &^= s.shapes.masters
		}
	}
	for kind, set := range n.sets {
		if n.indexed[kind] {
			set.update(n.places[kind], &n.room)
		}
	}
	if p := n.partition; len(p.sleepers) > 0 && (!n.offer.FitsIn(before) || wasClosed && !n.noMasters) {
		p.grown, s.changed = append(p.grown, n), true
	}
}

func (n *node) takes(sh *shape, v view) bool {
	switch {
	case sh.bit != 0:
		return n.room[v].shapes&sh.bit != 0
	case v == free:
		return sh.need.FitsIn(n.source.Free())
	}
	return sh.fits(&n.offer) && (!sh.master || !n.noMasters)
}
