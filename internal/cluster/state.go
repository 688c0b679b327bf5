// Package cluster is the state of a cluster and the one function that changes it. Apply holds no
// policy, reads no clock and does no I/O, so the leader, the projections and an audit all reach
// the same state from the same events.
//
// A State belongs to one goroutine. Its fields are for reading. It keeps parts of the events that
// it is given, so an event must not be changed after it is applied.
package cluster

import (
	"cmp"
	"iter"
	"slices"

	"github.com/clew/clew/api"
)

// DefaultRack is the rack of a node that names none.
const DefaultRack = "/default-rack"

// State is everything that is live in a cluster.
type State struct {
	Cluster    *api.Cluster
	Config     *api.Config // Nil until the first ConfigChanged. Replaced, never changed.
	Nodes      map[NodeID]*Node
	Apps       map[AppID]*App
	Containers map[ContainerID]*Container
	Issued     map[AppID]*api.IssuedId

	nodesIn    map[api.NodeState]int
	observers  []Observer
	draft      draft
	nodePasses uint64
}

// Node is a node that has registered, whether or not it is still there.
type Node struct {
	ID         NodeID
	Record     *api.Node
	Containers []*Container // In no order, which the end of one changes.
	seenInPass uint64       // See noteNode.
	Capacity   Resources
	Allocated  Resources
}

// App is an application that is not closed.
type App struct {
	ID         AppID
	Record     *api.Application
	Launch     *api.SealedLaunch
	Saved      *api.SavedState // Nil until a master saves something.
	Session    *api.Session    // Nil between attempts.
	Demands    []*Demand       // In the order of their keys. A count may be 0.
	Containers []*Container    // In no order, which the end of one changes.

	nodes         []*Node // Those that have had a container of it, with repeats. Some may be forgotten.
	distinctNodes int     // How many there were when repeats were last removed.

	Allocated Resources
}

// DemandKey is api.DemandKey as a comparable value.
type DemandKey struct {
	Master    bool
	Priority  int32
	RequestID int64
	Requested Resources
}

// Demand is a number of like containers that an attempt wants.
type Demand struct {
	Record *api.Demand
	App    *App
	Size   Resources // Of one container, as granted.
	Key    DemandKey
}

// New returns the state before the first event.
func New() *State {
	return &State{
		Cluster:    &api.Cluster{},
		Nodes:      map[NodeID]*Node{},
		Apps:       map[AppID]*App{},
		Containers: map[ContainerID]*Container{},
		Issued:     map[AppID]*api.IssuedId{},
		nodesIn:    map[api.NodeState]int{},
	}
}

// Names returns the names of the resources in this state's vectors.
func (s *State) Names() ResourceNames { return s.Cluster.GetResourceNames() }

// Advance records that the state now includes the whole of a commit.
func (s *State) Advance(slot uint64, timeMs int64) {
	s.Cluster.Slot, s.Cluster.TimeMs = slot, timeMs
}

// NodesIn counts the nodes that are in a state.
func (s *State) NodesIn(state api.NodeState) int { return s.nodesIn[state] }

// Counted returns the part of an amount that the policy counts against a node's capacity.
func (s *State) Counted(amount Resources) Resources {
	if s.Config.GetMemoryOnly() {
		return Resources{Memory: amount[Memory]}
	}
	return amount
}

// NextContainerID returns the id of the next container of the application's current attempt.
func (s *State) NextContainerID(app *App) ContainerID {
	return ContainerID{Attempt: app.AttemptID(), Epoch: s.Cluster.GetEpoch(), Sequence: app.Attempt().GetContainers() + 1}
}

// DemandKey converts a key.
func (s *State) DemandKey(key *api.DemandKey) (DemandKey, error) {
	requested, err := s.Names().Vector(key.GetRequested())
	return DemandKey{Master: key.GetMaster(), Priority: key.GetPriority(), RequestID: key.GetRequestId(), Requested: requested}, err
}

// Compare gives the order in which an application's demands are served.
func (k DemandKey) Compare(other DemandKey) int {
	if k.Master != other.Master {
		if k.Master {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(k.Priority, other.Priority), cmp.Compare(k.RequestID, other.RequestID),
		slices.Compare(k.Requested[:], other.Requested[:]))
}

// Usable reports whether containers may be granted on the node.
func (n *Node) Usable() bool { return n.Record.GetState() == nodeRunning }

// Present reports whether the node is registered. It may then hold containers, usable or not.
func (n *Node) Present() bool {
	return n.Usable() || n.Record.GetState() == nodeUnhealthy || n.Decommissioning()
}

// Decommissioning reports whether the node is finishing its work before it leaves.
func (n *Node) Decommissioning() bool { return n.Record.GetState() == nodeDecommissioning }

// Free returns what is not granted. It is negative if the node came back smaller than its containers.
func (n *Node) Free() Resources { return n.Capacity.Sub(n.Allocated) }

// Rack returns the node's rack.
func (n *Node) Rack() string { return cmp.Or(n.Record.GetSpec().GetRack(), DefaultRack) }

// Attempt returns the newest attempt, or nil before the first.
func (a *App) Attempt() *api.Attempt {
	if attempts := a.Record.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// AttemptID returns the id of the newest attempt, whose number is 0 before the first.
func (a *App) AttemptID() AttemptID {
	return AttemptID{App: a.ID, Number: int32(len(a.Record.GetAttempts()))}
}

// Finished reports whether the application has its final state. Containers may still be stopping.
func (a *App) Finished() bool { return Finished(a.Record) }

// Demand returns the demand with a key, or nil.
func (a *App) Demand(key DemandKey) *Demand {
	if at, found := a.findDemand(key); found {
		return a.Demands[at]
	}
	return nil
}

func (a *App) findDemand(key DemandKey) (int, bool) {
	return slices.BinarySearchFunc(a.Demands, key, func(d *Demand, key DemandKey) int { return d.Key.Compare(key) })
}

// Nodes yields the nodes that have had a container of the application, some more than once.
func (a *App) Nodes() iter.Seq[*Node] { return slices.Values(a.nodes) }

// Pending returns what the application still asks for, and in how many containers.
func (a *App) Pending() (amount Resources, containers int64) {
	for _, demand := range a.Demands {
		count := int64(demand.Record.GetCount())
		amount, containers = amount.Add(demand.Size.Times(count)), containers+count
	}
	return amount, containers
}

// Finished reports whether an application has its final state.
func Finished(app *api.Application) bool {
	return app.GetState() >= api.ApplicationState_APPLICATION_STATE_FINISHED
}

// CurrentWait returns the logged wait that has not ended, or nil.
func CurrentWait(app *api.Application) *api.WaitPeriod {
	if waits := app.GetWaits(); len(waits) > 0 && waits[len(waits)-1].GetEndedMs() == 0 {
		return waits[len(waits)-1]
	}
	return nil
}
