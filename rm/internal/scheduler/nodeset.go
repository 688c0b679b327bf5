package scheduler

import (
	"math/bits"

	"github.com/clew/clew/internal/cluster"
)

// scanLimit is the size up to which looking at each node of a host or rack beats keeping an index.
const scanLimit = 16

// A view says which room on a node counts.
type view int

const (
	offered view = iota // What any ask may take.
	free                // That, and what is kept for some ask.
)

// A node is in three sets.
const (
	ofPartition = iota
	ofRack
	ofHost
)

// room describes a node, or the best of several, in each view.
type room [2]struct {
	shapes   shapeSet
	memoryMb int64
}

func bestOf(a, b *room) (best room) {
	for v := range best {
		best[v].shapes, best[v].memoryMb = a[v].shapes|b[v].shapes, max(a[v].memoryMb, b[v].memoryMb)
	}
	return best
}

// nodeSet is the usable nodes of a partition, rack or host, indexed by their room.
type nodeSet struct {
	kind  int
	nodes []*node
	// A complete binary tree from place 1, whose second half is the nodes. Nil until it is needed.
	tree []room
}

func (set *nodeSet) add(n *node) {
	n.sets[set.kind], n.places[set.kind] = set, len(set.nodes)
	if set.nodes = append(set.nodes, n); len(set.nodes) > len(set.tree)/2 {
		set.tree = nil
	}
	n.indexed[set.kind] = set.tree != nil
	set.update(n.places[set.kind], &n.room)
}

func (set *nodeSet) remove(n *node) {
	place, moved := n.places[set.kind], pop(&set.nodes)
	if moved != n {
		set.nodes[place], moved.places[set.kind] = moved, place
		set.update(place, &moved.room)
	}
	set.update(len(set.nodes), &room{})
	n.sets[set.kind] = nil
}

func (set *nodeSet) update(place int, changed *room) {
	if set.tree == nil {
		return
	}
	at := len(set.tree)/2 + place
	set.tree[at] = *changed
	for at /= 2; at > 0; at /= 2 {
		best := bestOf(&set.tree[2*at], &set.tree[2*at+1])
		if best == set.tree[at] {
			return
		}
		set.tree[at] = best
	}
}

// top returns the best room of all the nodes.
func (set *nodeSet) top() *room {
	if set.tree == nil {
		width := 1 << bits.Len(uint(len(set.nodes)))
		set.tree = make([]room, 2*width)
		for place, n := range set.nodes {
			set.tree[width+place], n.indexed[set.kind] = n.room, true
		}
		for at := width - 1; at > 0; at-- {
			set.tree[at] = bestOf(&set.tree[2*at], &set.tree[2*at+1])
		}
	}
	return &set.tree[1]
}

// find returns a node that has room for the ask and that the ask allows, or nil. It leans
// towards the most free memory, which spreads containers.
func (set *nodeSet) find(a *ask, v view) *node {
	if set == nil {
		return nil
	}
	if set.tree != nil || len(set.nodes) > scanLimit {
		if top := set.top(); top[v].shapes&a.shape.bit != 0 {
			if n := set.descend(a.shape.bit, v); a.allows(n) {
				return n
			}
		}
		return set.search(1, a, v)
	}
	var best *node
	for _, n := range set.nodes {
		if (best == nil || n.room[v].memoryMb > best.room[v].memoryMb) && n.takes(a.shape, v) && a.allows(n) {
			best = n
		}
	}
	return best
}

// descend returns the first node that search would try for a shape that has a bit, and room somewhere.
func (set *nodeSet) descend(bit shapeSet, v view) *node {
	tree, at := set.tree, 1
	for at < len(tree)/2 {
		left, right := tree[2*at][v], tree[2*at+1][v]
		if left.shapes&bit == 0 {
			left.memoryMb = -1
		}
		if right.shapes&bit == 0 {
			right.memoryMb = -1
		}
		// The sign bit says which is more. A branch here would be mispredicted at every other level.
		at = 2*at + int(uint64(left.memoryMb-right.memoryMb)>>63)
	}
	return set.nodes[at-len(tree)/2]
}

func (set *nodeSet) search(at int, a *ask, v view) *node {
	here, sh := &set.tree[at][v], a.shape
	if here.memoryMb < sh.need[cluster.Memory] || here.shapes&sh.sieve() != sh.sieve() {
		return nil
	}
	if place := at - len(set.tree)/2; place >= 0 {
		if place < len(set.nodes) && set.nodes[place].takes(sh, v) && a.allows(set.nodes[place]) {
			return set.nodes[place]
		}
		return nil
	}
	child := set.roomierChild(at, v)
	if n := set.search(child, a, v); n != nil {
		return n
	}
	return set.search(child^1, a, v)
}

func (set *nodeSet) roomierChild(at int, v view) int {
	if set.tree[2*at+1][v].memoryMb > set.tree[2*at][v].memoryMb {
		return 2*at + 1
	}
	return 2 * at
}

// roomiest returns the node with the most free memory. The set must not be empty.
func (set *nodeSet) roomiest() *node {
	set.top()
	at := 1
	for at < len(set.tree)/2 {
		at = set.roomierChild(at, free)
	}
	return set.nodes[at-len(set.tree)/2]
}
