package scheduler

// A grant's time goes mostly into waiting for memory. These functions read side by side what would
// otherwise be read in turn, as those of the cluster's state do. They decide nothing, and are not
// inlined because the compiler would then drop their reads.

// fetch reads what a grant to the ask needs.
//
//go:noinline
func (a *ask) fetch() int64 {
	sum := a.size[0] + int64(a.count) + int64(a.app.grantedInRun) + int64(len(a.app.blacklist))
	sum += a.stake.sums() + int64(a.stake.age) + a.leaf.limits()
	if t := a.tenant; t != nil {
		sum += t.sums() + int64(t.asks)
	}
	if a.keeping != nil {
		sum += int64(len(a.onNodes) + len(a.claims))
	}
	return sum + a.trail.Fetch()
}

func (acc *account) sums() int64 {
	sum := int64(acc.depth) + acc.rank.age + acc.used[0] + acc.pending[0]
	if acc.reserving {
		sum += acc.kept.reserved[0] + acc.kept.taken[0]
	}
	return sum
}

func (q *quota) limits() int64 {
	return q.sums() + int64(q.ordering) + q.guarantee[0] + q.maximum[0] + q.activeUse[0] + int64(len(q.limited))
}

// fetchEntries reads what moving the entries needs, and the first children, whom a search looks at next.
//
//go:noinline
func fetchEntries(entries []*entry) (sum int64) {
	for _, e := range entries {
		sum += e.rank.age + e.owner.fetch()
		for at := range min(len(e.children.slots), 4) {
			sum += e.children.slots[at].rank.age
		}
	}
	return sum
}

func (q *quota) fetch() int64  { return q.limits() }
func (t *tenant) fetch() int64 { return t.sums() }
func (st *stake) fetch() int64 {
	sum := st.sums() + int64(st.age)
	for at := range min(len(st.parent.children.slots), 12) {
		sum += st.parent.children.slots[at].rank.age
	}
	return sum
}

// fetchNodes reads what measuring the nodes, and then a grant on them, needs.
//
//go:noinline
func fetchNodes(nodes []*node) (sum int64) {
	for _, n := range nodes {
		sum += n.room[free].memoryMb + n.offer[0] + n.offer[len(n.offer)-1] + int64(len(n.rack)) + n.source.Fetch()
	}
	for _, n := range nodes {
		if tree := n.partition.all.tree; n.usable && tree != nil {
			for at := len(tree)/2 + n.places[ofPartition]; at >= 256; at /= 2 { // The top is always at hand.
				sum += tree[at][offered].memoryMb
			}
		}
	}
	return sum
}
