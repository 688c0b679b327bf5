package audit

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// ledger is a second set of books. It shares no arithmetic with Apply, so that a fault in Apply, which the
// manager and every replay would make alike, still shows.
type ledger struct {
	nodes      map[string]*nodeAccount
	resized    map[string]*api.Resource // By an administrator. That outlasts the node's account.
	apps       map[cluster.AppID]*appAccount
	containers map[string]*grant
	// Ids only rise, so these two tell a used id from a new one without a list of all.
	issued     map[cluster.AppID]struct{}
	lastIssued int32

	submitted, granted uint64
	mbMs, vcoreMs      big.Int
	scratch            big.Int
}

type nodeAccount struct {
	capacity *api.Resource
	held     amounts
}

type appAccount struct {
	last    cluster.ContainerID // The newest that was granted.
	holding int
	billed  amounts // Times milliseconds.
}

type grant struct {
	nodeID           string
	app              *appAccount
	size             *api.Resource
	grantedMs        int64
	accepted, forked bool
}

type amounts struct {
	mb, vcores int64
	named      map[string]int64
}

func (a *amounts) add(size *api.Resource, times int64) {
	a.mb += size.GetMemoryMb() * times
	a.vcores += size.GetVcores() * times
	for name, amount := range size.GetNamed() {
		if a.named == nil {
			a.named = map[string]int64{}
		}
		a.named[name] += amount * times
	}
}

func newLedger() *ledger {
	return &ledger{
		nodes: map[string]*nodeAccount{}, resized: map[string]*api.Resource{}, apps: map[cluster.AppID]*appAccount{},
		containers: map[string]*grant{}, issued: map[cluster.AppID]struct{}{},
	}
}

// add books an event. With memoryOnly the policy counts nothing else against a node.
func (l *ledger) add(event *api.Event, memoryOnly bool) error {
	switch body := event.GetBody().(type) {
	case *api.Event_ContainerGranted:
		return l.grant(body.ContainerGranted, event.GetTimeMs(), memoryOnly)
	case *api.Event_ContainerLocalizing:
		return l.launch(body.ContainerLocalizing, func(g *grant) *bool { return &g.accepted })
	case *api.Event_ContainerRunning:
		return l.launch(body.ContainerRunning, func(g *grant) *bool { return &g.forked })
	case *api.Event_ContainerEnded:
		return l.bill(body.ContainerEnded, event.GetTimeMs())
	case *api.Event_NodeRegistered:
		spec := body.NodeRegistered.GetSpec()
		if l.nodes[spec.GetId()] == nil {
			l.nodes[spec.GetId()] = &nodeAccount{}
		}
		l.nodes[spec.GetId()].capacity = spec.GetCapacity()
	case *api.Event_NodeResourcesUpdated:
		l.resized[body.NodeResourcesUpdated.GetNodeId()] = body.NodeResourcesUpdated.GetResource()
	case *api.Event_NodeForgotten:
		delete(l.nodes, body.NodeForgotten.GetNodeId())
	case *api.Event_ApplicationIdIssued:
		id, _ := cluster.AppOf(event)
		if id.Sequence <= l.lastIssued {
			return fmt.Errorf("%.100s is issued twice", body.ApplicationIdIssued.GetApplicationId())
		}
		l.issued[id], l.lastIssued = struct{}{}, id.Sequence
	case *api.Event_LogRestored:
		l.lastIssued = max(l.lastIssued, body.LogRestored.GetLastApplication())
	case *api.Event_ApplicationIdExpired:
		id, _ := cluster.AppOf(event)
		delete(l.issued, id)
	case *api.Event_ApplicationSubmitted:
		id, _ := cluster.AppOf(event)
		if _, unused := l.issued[id]; !unused {
			return fmt.Errorf("%s is submitted twice, or was never issued", id)
		}
		delete(l.issued, id)
		l.apps[id] = &appAccount{}
		l.submitted++
	case *api.Event_ApplicationClosed:
		id, _ := cluster.AppOf(event)
		if app := l.apps[id]; app != nil && app.holding > 0 {
			return fmt.Errorf("%s is closed while %d of its containers are not billed", id, app.holding)
		}
		delete(l.apps, id)
	}
	return nil
}

func (l *ledger) grant(e *api.ContainerGranted, atMs int64, memoryOnly bool) error {
	id, err := cluster.ParseContainerID(e.GetContainerId())
	if err != nil {
		return err
	}
	app, node, size := l.apps[id.Attempt.App], l.nodes[e.GetNodeId()], e.GetResource()
	switch {
	case app == nil || node == nil:
		return fmt.Errorf("%s is granted to an application, or on a node, that is not there", id)
	case cmp.Or(cmp.Compare(id.Attempt.Number, app.last.Attempt.Number), cmp.Compare(id.Sequence, app.last.Sequence)) <= 0:
		return fmt.Errorf("%s is granted twice, or out of turn after %s", id, app.last)
	}
	node.held.add(size, 1)
	// A node may come back smaller than what it holds, so only what this grant adds to is judged.
	over := func(name string, added, held, capacity int64) {
		if err == nil && added > 0 && held > capacity {
			err = fmt.Errorf("%s over-grants node %s, to %d %s of its %d", id, e.GetNodeId(), held, name, capacity)
		}
	}
	given := cmp.Or(l.resized[e.GetNodeId()], node.capacity)
	over("MB", size.GetMemoryMb(), node.held.mb, given.GetMemoryMb())
	if !memoryOnly {
		over("vcores", size.GetVcores(), node.held.vcores, given.GetVcores())
		for _, name := range slices.Sorted(maps.Keys(size.GetNamed())) {
			capacity, named := given.GetNamed()[name]
			if !named {
				capacity = node.capacity.GetNamed()[name]
			}
			over(name, size.GetNamed()[name], node.held.named[name], capacity)
		}
	}
	l.containers[e.GetContainerId()] = &grant{nodeID: e.GetNodeId(), app: app, size: size, grantedMs: atMs}
	app.last = id
	app.holding++
	l.granted++
	return err
}

type containerEvent interface {
	GetContainerId() string
	GetNodeId() string
}

func (l *ledger) held(e containerEvent, verb string) (*grant, error) {
	g := l.containers[e.GetContainerId()]
	if g == nil {
		return nil, fmt.Errorf("%.100s is %s after its end, or was never granted", e.GetContainerId(), verb)
	}
	if e.GetNodeId() != g.nodeID {
		return nil, fmt.Errorf("%s is %s on node %.300q, and was granted on %s", e.GetContainerId(), verb, e.GetNodeId(), g.nodeID)
	}
	return g, nil
}

func (l *ledger) launch(e containerEvent, step func(*grant) *bool) error {
	g, err := l.held(e, "launched")
	if err != nil {
		return err
	}
	if *step(g) {
		return fmt.Errorf("%s is launched twice", e.GetContainerId())
	}
	*step(g) = true
	return nil
}

func (l *ledger) bill(e *api.ContainerEnded, atMs int64) error {
	g, err := l.held(e, "billed")
	if err != nil {
		return err
	}
	heldMs := atMs - g.grantedMs
	if heldMs < 0 {
		return fmt.Errorf("%s ends %d ms before its grant", e.GetContainerId(), -heldMs)
	}
	delete(l.containers, e.GetContainerId())
	if node := l.nodes[g.nodeID]; node != nil {
		node.held.add(g.size, -1)
	}
	g.app.holding--
	g.app.billed.add(g.size, heldMs)
	l.mbMs.Add(&l.mbMs, l.scratch.SetInt64(g.size.GetMemoryMb()*heldMs))
	l.vcoreMs.Add(&l.vcoreMs, l.scratch.SetInt64(g.size.GetVcores()*heldMs))
	return nil
}

// compare holds the state's books against these, after an event that closed a bill.
func (l *ledger) compare(event *api.Event, state *cluster.State) error {
	ended := event.GetContainerEnded()
	if ended == nil {
		return nil
	}
	id, _ := cluster.AppOf(event)
	billed, usage := l.apps[id].billed, state.Apps[id].Record.GetUsage()
	if usage.GetMbMs() != billed.mb || usage.GetVcoreMs() != billed.vcores || !maps.Equal(usage.GetNamedMs(), billed.named) {
		return fmt.Errorf("the usage of %s does not add up: it is billed %d MB-ms, %d vcore-ms and %v, and its containers held %d, %d and %v",
			id, usage.GetMbMs(), usage.GetVcoreMs(), usage.GetNamedMs(), billed.mb, billed.vcores, billed.named)
	}
	held, charged := l.nodes[ended.GetNodeId()].held, state.Nodes[cluster.NodeID(ended.GetNodeId())].Allocated
	if charged[cluster.Memory] != held.mb || charged[cluster.Vcores] != held.vcores {
		return fmt.Errorf("node %s is charged %d MB and %d vcores, and its containers hold %d and %d",
			ended.GetNodeId(), charged[cluster.Memory], charged[cluster.Vcores], held.mb, held.vcores)
	}
	return nil
}
