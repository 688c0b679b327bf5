package testlog

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
)

// Options shapes a history. The same options give the same events in the same commits. A zero takes the default in brackets.
type Options struct {
	Seed          uint64
	Applications  int   // Ids to issue, of which a few expire [100].
	Nodes         int   // Each of 32 GB and 16 vcores [8].
	Queues        int   // Named root.q0 and so on [4].
	Users         int   // Named user0 and so on [6].
	MaxWorkers    int   // An application has from one to this many tasks [4].
	StartMs       int64 // [The start of 2024]
	GapMs         int64 // The mean time between submissions, while fewer than four to a node are live [3,000].
	TaskMs        int64 // The usual length of a task; one in fifty is twenty times longer [10,000].
	CommitEvents  int   // About how many events a commit holds [8].
	SnapshotBytes int   // How much log lies between snapshots, and at least eight times the last [16 MiB].
	ChunkBytes    int   // Of a snapshot. Each commit takes one chunk, and then goes on with other events [256 KiB].
}

func (o Options) withDefaults() Options {
	return Options{
		Seed: o.Seed, Applications: cmp.Or(o.Applications, 100), Nodes: cmp.Or(o.Nodes, 8), Queues: cmp.Or(o.Queues, 4),
		Users: cmp.Or(o.Users, 6), MaxWorkers: cmp.Or(o.MaxWorkers, 4), StartMs: cmp.Or(o.StartMs, 1_704_067_200_000),
		GapMs: cmp.Or(o.GapMs, 3000), TaskMs: cmp.Or(o.TaskMs, 10_000), CommitEvents: cmp.Or(o.CommitEvents, 8),
		SnapshotBytes: cmp.Or(o.SnapshotBytes, 16<<20), ChunkBytes: cmp.Or(o.ChunkBytes, 256<<10),
	}
}

// Generator simulates a cluster, with failures, retries, kills, moves, waits, preemption, lost nodes,
// new leaders, exits that are reported late, and snapshots. Between calls of Next, State is that of Position.
type Generator struct {
	*Log
	Events int64 // How many have been committed.

	options Options
	random  *rand.Rand
	agenda  agenda
	planned int64
	nodes   []cluster.NodeID
	jobs    map[cluster.AppID]*job

	untilSnapshot int
	snapshot      []proto.Message // What remains to be written of one.
	snapshotSlot  eventlog.Slot
}

// New prepares to write a history to an empty store.
func New(store eventlog.Store, options Options) *Generator {
	options = options.withDefaults()
	var queues []string
	for i := range options.Queues {
		queues = append(queues, fmt.Sprintf("q%d", i))
	}
	g := &Generator{
		Log: NewLog(store, options.StartMs, Config(queues...)), options: options, random: rand.New(rand.NewPCG(options.Seed, 0)),
		jobs: map[cluster.AppID]*job{}, untilSnapshot: options.SnapshotBytes,
	}
	for i := range options.Nodes {
		id := cluster.NodeID(fmt.Sprintf("node%d.test:8041", i))
		g.after(0, func() { g.nodes = append(g.nodes, g.AddNode(id, nodeSize()).ID) })
	}
	g.after(1, func() { g.arrive(options.Applications) })
	return g
}

func nodeSize() *api.Resource { return Size(32<<10, 16) }

// Write writes a whole history, at whose end every application is closed.
func Write(ctx context.Context, store eventlog.Store, options Options) (*Generator, error) {
	g := New(store, options)
	for {
		if _, err := g.Next(ctx); errors.Is(err, io.EOF) {
			return g, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// Next writes one commit, or returns io.EOF when the history is over.
func (g *Generator) Next(ctx context.Context) (eventlog.Commit, error) {
	g.continueSnapshot()
	want := 1 + g.random.IntN(2*g.options.CommitEvents)
	for len(g.agenda) > 0 && g.events < want && len(g.payload) < eventlog.MaxPayloadBytes/2 {
		next := heap.Pop(&g.agenda).(plan)
		g.NowMs = next.atMs
		next.do()
	}
	if g.events == 0 {
		return eventlog.Commit{}, io.EOF
	}
	g.Events, g.untilSnapshot = g.Events+int64(g.events), g.untilSnapshot-len(g.payload)
	return g.Commit(ctx)
}

func (g *Generator) continueSnapshot() {
	if len(g.snapshot) == 0 {
		if g.untilSnapshot > 0 || len(g.agenda) == 0 {
			return
		}
		g.snapshot, g.snapshotSlot = g.Snapshot(g.options.ChunkBytes)
		written := g.snapshot[len(g.snapshot)-1].(*api.SnapshotWritten)
		g.untilSnapshot = max(g.options.SnapshotBytes, 8*int(written.GetSizeBytes()))
	}
	g.Emit(g.snapshot[0])
	if g.snapshot = g.snapshot[1:]; len(g.snapshot) == 1 {
		g.Emit(g.snapshot[0])
		g.snapshot = nil
		g.NameSnapshot(g.snapshotSlot)
	}
}

func (g *Generator) chance(percent float64) bool { return g.random.Float64()*100 < percent }
func (g *Generator) upTo(most int64) int64       { return 1 + g.random.Int64N(most) }

// skewed picks from a number of things, the early ones more often.
func (g *Generator) skewed(count int) int { return g.random.IntN(1 + g.random.IntN(count)) }

// arrive begins the next of so many applications, and now and then some trouble.
func (g *Generator) arrive(remaining int) {
	// Masters alone could fill a small cluster, and wait for their workers for ever.
	if len(g.jobs)+len(g.State.Issued) >= 4*g.options.Nodes {
		g.after(g.upTo(g.options.TaskMs), func() { g.arrive(remaining) })
		return
	}
	g.newJob()
	switch {
	case g.chance(1):
		g.loseNode(g.State.Nodes[g.nodes[g.random.IntN(len(g.nodes))]])
	case g.chance(min(2, 2000/float64(g.options.Applications))):
		g.ElectLeader()
	}
	if remaining > 1 {
		g.after(g.upTo(2*g.options.GapMs), func() { g.arrive(remaining - 1) })
	}
}

func (g *Generator) loseNode(node *cluster.Node) {
	if node == nil || !node.Usable() {
		return
	}
	g.byManager(api.Cause_CAUSE_TIMEOUT, &api.NodeLeft{NodeId: string(node.ID), State: api.NodeState_NODE_STATE_LOST, Diagnostics: "silent for too long"})
	for _, c := range cluster.Sorted(node.Containers) {
		exit := &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST, Status: -100, Diagnostics: "its node was lost"}
		g.byManager(api.Cause_CAUSE_NODE_LOST, &api.ContainerEnded{ContainerId: c.Record.GetId(), NodeId: string(node.ID), Exit: exit})
		g.jobs[c.App.ID].ended(c)
	}
	if g.chance(30) {
		g.after(g.options.TaskMs/2, func() { g.Emit(&api.NodeForgotten{NodeId: string(node.ID)}) })
	}
	g.after(g.options.TaskMs, func() { g.AddNode(node.ID, nodeSize()) })
}

// room returns a node on which a container fits, or nil.
func (g *Generator) room(size cluster.Resources) *cluster.Node {
	start := g.random.IntN(len(g.nodes))
	for i := range min(len(g.nodes), 16) {
		if node := g.State.Nodes[g.nodes[(start+i)%len(g.nodes)]]; node != nil && node.Usable() && size.FitsIn(node.Free()) {
			return node
		}
	}
	return nil
}

func (g *Generator) after(delayMs int64, do func()) {
	g.planned++
	heap.Push(&g.agenda, plan{atMs: g.NowMs + delayMs, number: g.planned, do: do})
}

type plan struct {
	atMs, number int64
	do           func()
}

// agenda is a heap of plans, the earliest first.
type agenda []plan

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(p any)   { *a = append(*a, p.(plan)) }

func (a agenda) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(a[i].atMs, a[j].atMs), cmp.Compare(a[i].number, a[j].number)) < 0
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
