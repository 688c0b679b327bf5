package load

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

const transitionsPerReport = 2000

var (
	cleanExit   = &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED, PeakMemoryBytes: 700 << 20, CpuMs: 900, StdoutBytes: 4000}
	utilization = &api.Utilization{NodeMemoryMb: 30000, NodeVcores: 9.5, ContainersMemoryMb: 28000, ContainersVcores: 9, MachineMemoryMb: 96 << 10, MachineCores: 24}
)

// node keeps a heartbeat waiting, obeys its orders, and reports each transition as soon as its last report is answered.
type node struct {
	cluster *Cluster
	spec    *api.NodeSpec
	port    Port[apiconnect.NodeTrackerServiceClient]
	// heardMs is when the manager heard the last heartbeat that it has answered, at the latest.
	heardMs atomic.Int64

	mu sync.Mutex
	// running has the function that stops each container.
	running  map[string]func() bool
	outbox   []*api.Transition
	happened []time.Time // For each of outbox.
	sequence uint64
	sending  bool
}

func (n *node) register() error {
	_, err := call(n.port.Context, n.port.Service.RegisterNode, &api.RegisterNodeRequest{Spec: n.spec})
	return err
}

func (n *node) takeOrders() error {
	defer n.port.Close()
	for after := uint64(0); ; {
		response, err := call(n.port.Context, n.port.Service.Heartbeat, &api.HeartbeatRequest{
			NodeId: n.spec.GetId(), Incarnation: n.spec.GetIncarnation(), AfterOrder: after, Utilization: utilization,
		})
		if err != nil {
			return err
		}
		if heardMs := time.Now().UnixMilli(); len(response.GetOrders()) == 0 {
			n.heardMs.Store(heardMs - response.GetHeartbeatMs()) // It was held for that long.
		} else {
			n.heardMs.Store(heardMs)
		}
		for _, order := range response.GetOrders() {
			n.obey(order)
			after = order.GetNumber()
		}
	}
}

func (n *node) obey(order *api.Order) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch body := order.GetBody().(type) {
	case *api.Order_Launch_:
		ctx, cancel := context.WithCancel(n.cluster.ctx)
		id := body.Launch.GetContainerId()
		n.begin(id, func() bool { cancel(); return true })
		n.cluster.spawn(func() error {
			defer n.exit(id)
			return n.cluster.runMaster(ctx, id, body.Launch.GetMasterToken())
		})
	case *api.Order_Halt_:
		n.end(body.Halt.GetContainerId(), &api.Exit{Reason: body.Halt.GetStop().GetReason()})
	case *api.Order_Clean_:
		n.note(&api.Transition{Body: &api.Transition_Cleaned_{Cleaned: &api.Transition_Cleaned{ApplicationId: body.Clean.GetApplicationId()}}})
	}
}

// launch stands for a master's StartContainers, in which the manager has no part.
func (n *node) launch(id string, run time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.begin(id, time.AfterFunc(run, func() { n.exit(id) }).Stop)
}

func (n *node) exit(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running[id] != nil {
		n.end(id, cleanExit)
	}
}

func (n *node) begin(id string, stop func() bool) {
	n.running[id] = stop
	n.note(&api.Transition{Body: &api.Transition_Localizing_{Localizing: &api.Transition_Localizing{ContainerId: id}}})
	n.note(&api.Transition{Body: &api.Transition_Running_{Running: &api.Transition_Running{ContainerId: id}}})
}

func (n *node) end(id string, exit *api.Exit) {
	if stop := n.running[id]; stop != nil {
		stop()
		delete(n.running, id)
	}
	n.note(&api.Transition{Body: &api.Transition_Ended_{Ended: &api.Transition_Ended{ContainerId: id, Exit: exit}}})
}

func (n *node) note(transition *api.Transition) {
	n.sequence++
	transition.Sequence = n.sequence
	n.outbox, n.happened = append(n.outbox, transition), append(n.happened, time.Now())
	if !n.sending {
		n.sending = true
		n.cluster.spawn(n.sendOutbox)
	}
}

func (n *node) sendOutbox() error {
	for {
		n.mu.Lock()
		count := min(len(n.outbox), transitionsPerReport)
		transitions, happened := n.outbox[:count], n.happened[:count]
		if n.outbox, n.happened, n.sending = n.outbox[count:], n.happened[count:], count > 0; count == 0 {
			n.outbox, n.happened = nil, nil
		}
		n.mu.Unlock()
		if count == 0 {
			return nil
		}
		if err := rpc.Retry(n.port.Context, rpc.Forever, func() error { return n.report(transitions, happened) }); err != nil {
			return err
		}
	}
}

func (n *node) report(transitions []*api.Transition, happened []time.Time) error {
	now := time.Now()
	for i, transition := range transitions {
		transition.AgoMs = now.Sub(happened[i]).Milliseconds()
	}
	_, err := n.port.Service.ReportTransitions(n.port.Context, connect.NewRequest(&api.ReportTransitionsRequest{
		NodeId: n.spec.GetId(), Incarnation: n.spec.GetIncarnation(), Transitions: transitions, SentMs: now.UnixMilli(),
	}))
	return err
}

func (n *node) stopAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, stop := range n.running {
		stop()
	}
	clear(n.running)
}
