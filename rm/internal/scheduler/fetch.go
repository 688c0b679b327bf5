package scheduler

import (
	"unsafe"

	"github.com/clew/clew/internal/prefetch"
)

// In a large cluster a grant's time goes mostly into waiting for memory. These functions ask for
// what will be read soon, so that the waits overlap. They decide nothing.

// How much of each is read by every grant.
const (
	quotaFront = unsafe.Offsetof(quota{}.unallotted)
	nodeFront  = unsafe.Offsetof(node{}.spec)
	entryFront = unsafe.Offsetof(account{}.pending)
	slotsFront = 10
)

// cachedNodes is the size up to which the tree of a set of nodes stays in the cache.
const cachedNodes = 1024

// fetchGrant fetches the ask of a slot, and meanwhile finds the node that it is likely to get.
func fetchGrant(found *slot, nodes *nodeSet) {
	prefetch.Whole(found.only)
	var n *node
	if bit := found.marks.wanted; nodes.top()[offered].shapes&bit != 0 {
		n = nodes.fetchDescent(bit)
		prefetch.Front(n, nodeFront)
	}
	found.only.fetch()
	if n != nil {
		n.fetch()
	}
}

// fetchDescent is descend, but fetches the lowest levels of its way together.
func (set *nodeSet) fetchDescent(bit shapeSet) *node {
	const levels = 4
	width, at := len(set.tree)/2, 1
	if width > cachedNodes {
		at = set.stepDown(at, width>>levels, bit, offered)
		for level := 1; level <= levels; level++ {
			prefetch.Elements(set.tree[at<<level : (at+1)<<level])
		}
		first := at<<levels - width
		prefetch.Elements(set.nodes[first:min(first+1<<levels, len(set.nodes))])
	}
	return set.nodes[set.stepDown(at, width, bit, offered)-width]
}

func (a *ask) fetch() {
	prefetch.Front(a.leaf, quotaFront)
	prefetch.Whole(a.tenant)
	prefetch.Whole(a.stake)
	prefetch.Front(a.app, unsafe.Offsetof(app{}.path))
	prefetch.Front(a.keeping, unsafe.Offsetof(keeping{}.patienceMs))
	prefetch.Lines(a.trail[:])
}

func (n *node) fetch() {
	prefetch.Whole(n.source)
	prefetch.Lines(n.trail[:])
}

func (acc *account) fetchKept() {
	if acc.reserving {
		prefetch.Front(acc.kept, unsafe.Offsetof(keptSums{}.claimed))
	}
}

func (e *entry) fetchChildren() {
	prefetch.Elements(e.children.slots[:min(len(e.children.slots), slotsFront)])
}

// fetchEntries fetches what moving the entries needs.
func fetchEntries(entries []*entry) {
	for _, e := range entries {
		prefetch.Front(e, entryFront)
	}
	for _, e := range entries {
		prefetch.Front(e.parent, entryFront)
		e.fetchChildren() // One that has lost a container is often the next to be searched.
	}
	for _, e := range entries {
		e.parent.fetchChildren()
	}
}

// fetchNodes fetches what measuring the nodes needs.
func fetchNodes(nodes []*node) {
	for _, n := range nodes {
		prefetch.Front(n, nodeFront)
	}
	for _, n := range nodes {
		prefetch.Whole(n.source)
		if tree := n.partition.all.tree; n.usable && tree != nil {
			var path [6]prefetch.Address // The levels above are seldom out of the cache.
			for level := range path {
				path[level] = prefetch.Of(&tree[(len(tree)/2+n.places[ofPartition])>>level])
			}
			prefetch.Lines(path[:])
		}
	}
}
