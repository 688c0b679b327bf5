package whatif

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

// census counts the nodes of the record.
type census struct {
	present map[string]bool
	peak    int
	// sorts holds the ids of the nodes of each size and label, and usual is one of the sort with most.
	sorts map[string]map[string]bool
	usual *api.NodeSpec
	most  int
}

func (c *census) arrive(spec *api.NodeSpec) {
	if c.present == nil {
		c.present, c.sorts = map[string]bool{}, map[string]map[string]bool{}
	}
	c.present[spec.GetId()] = true
	c.peak = max(c.peak, len(c.present))
	sort := cluster.Describe(spec.GetCapacity()) + " " + spec.GetLabel()
	if c.sorts[sort] == nil {
		c.sorts[sort] = map[string]bool{}
	}
	if c.sorts[sort][spec.GetId()] = true; len(c.sorts[sort]) > c.most {
		c.usual, c.most = spec, len(c.sorts[sort])
	}
}

// fleet is the nodes of a replay.
type fleet struct {
	*replay
	// room is how many more of the recorded nodes may be in use.
	room int
	// benched are there in the record, and wait for room, in the order of their arrival.
	benched []*api.NodeSpec
}

// resize starts the period with a number of nodes in place of the recorded peak.
func (f *fleet) resize(nodes int) {
	f.room = min(nodes, f.load.peakNodes)
	for _, id := range slices.Sorted(maps.Keys(f.state().Nodes)) {
		switch node := f.state().Nodes[id]; {
		case !node.Present():
		case f.room > 0:
			f.room--
		default:
			f.benched = append(f.benched, node.Record.GetSpec())
			f.unregister(node)
		}
	}
	for i := range nodes - f.load.peakNodes {
		usual := f.load.usualNode
		f.register(&api.NodeSpec{
			Id: fmt.Sprintf("added-%d.invalid:1", i+1), Incarnation: "added",
			Capacity: usual.GetCapacity(), Rack: usual.GetRack(), Label: usual.GetLabel(),
		})
	}
}

func (f *fleet) inUse(id string) *cluster.Node {
	if node := f.state().Nodes[cluster.NodeID(id)]; node != nil && node.Present() {
		return node
	}
	return nil
}

func (f *fleet) onBench(id string) int {
	return slices.IndexFunc(f.benched, func(spec *api.NodeSpec) bool { return spec.GetId() == id })
}

func (f *fleet) arrive(spec *api.NodeSpec) {
	switch at := f.onBench(spec.GetId()); {
	case at >= 0:
		f.benched[at] = spec
	case f.inUse(spec.GetId()) != nil:
		f.register(spec)
	case f.room > 0:
		f.room--
		f.register(spec)
	default:
		f.benched = append(f.benched, spec)
	}
}

func (f *fleet) leave(id string) {
	if at := f.onBench(id); at >= 0 {
		f.benched = slices.Delete(f.benched, at, at+1)
	} else if node := f.inUse(id); node != nil {
		f.unregister(node)
		if f.room++; len(f.benched) > 0 {
			next := f.benched[0]
			f.benched = f.benched[1:]
			f.arrive(next)
		}
	}
}

func (f *fleet) register(spec *api.NodeSpec) {
	request := &api.RegisterNodeRequest{Spec: spec}
	if node := f.inUse(spec.GetId()); node != nil {
		request.Unhealthy = node.Record.GetHealthReport()
	}
	f.check(errOf(f.core.RegisterNode(request)))
}

func (f *fleet) unregister(node *cluster.Node) {
	f.check(errOf(f.core.UnregisterNode(&api.UnregisterNodeRequest{NodeId: string(node.ID), Incarnation: node.Record.GetSpec().GetIncarnation()})))
}

// report has a container's node tell of it, unless it has ended.
func (f *fleet) report(id cluster.ContainerID, transition *api.Transition) {
	container := f.state().Containers[id]
	if container == nil {
		return
	}
	node := container.Node.Record
	transition.Sequence = node.GetLastReport() + 1
	f.check(errOf(f.core.ReportTransitions(&api.ReportTransitionsRequest{
		NodeId: node.GetSpec().GetId(), Incarnation: node.GetSpec().GetIncarnation(), Transitions: []*api.Transition{transition},
	})))
}

func (f *fleet) launch(id cluster.ContainerID) {
	f.report(id, &api.Transition{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: id.String()}}})
}

func (f *fleet) end(id cluster.ContainerID, reason api.ExitReason) {
	f.report(id, &api.Transition{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: id.String(), Exit: &api.Exit{Reason: reason}}}})
}
