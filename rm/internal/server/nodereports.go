package server

import (
	"cmp"
	"context"
	"math"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
	"github.com/clew/clew/rm/internal/leader"
)

func idOf(report *api.NodeReport) string { return report.GetNode().GetSpec().GetId() }

func (s clientService) ListNodes(ctx context.Context, r *connect.Request[api.ListNodesRequest]) (*connect.Response[api.ListNodesResponse], error) {
	term, _, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	wanted := map[api.NodeState]bool{}
	for _, state := range r.Msg.GetStates() {
		if wanted[state] = true; api.NodeState_name[int32(state)] == "" {
			return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID,
				"%d is not a node's state; give RUNNING, UNHEALTHY, DECOMMISSIONING, DECOMMISSIONED, LOST or SHUTDOWN", state)
		}
	}
	leftOut := func(node *api.Node) bool { return len(wanted) > 0 && !wanted[node.GetState()] }
	var reports []*api.NodeReport
	if r.Msg.GetAtMs() != 0 {
		then, err := s.recall(r.Msg.GetAtMs())
		if err != nil {
			return nil, err
		}
		reports = slices.DeleteFunc(slices.Clone(then.Nodes), func(report *api.NodeReport) bool { return leftOut(report.GetNode()) })
		return connect.NewResponse(&api.ListNodesResponse{Reports: reports}), nil
	}
	nowMs := s.Candidate.Clock.NowMs()
	s.Projections.View(func(state *cluster.State) {
		for _, node := range state.Nodes {
			if !leftOut(node.Record) {
				reports = append(reports, nodeReport(term, state, node, nowMs))
			}
		}
	})
	slices.SortFunc(reports, func(a, b *api.NodeReport) int { return cmp.Compare(idOf(a), idOf(b)) })
	return connect.NewResponse(&api.ListNodesResponse{Reports: reports}), nil
}

func nodeReport(term *leader.Term, state *cluster.State, node *cluster.Node, nowMs int64) *api.NodeReport {
	heard := term.Board.Heard(node.ID)
	report := &api.NodeReport{
		Node: cluster.CopyNode(node.Record), Allocated: state.Names().Proto(node.Allocated), Containers: int32(len(node.Containers)), LastHeardMs: heard.AtMs,
	}
	if heard.AtMs != 0 {
		report.SilentMs, report.HeartbeatMs = max(0, nowMs-heard.AtMs), core.HeartbeatMs(term.Config())
	}
	if node.Present() {
		report.Utilization = heard.Utilization
	}
	return report
}

func (s operatorService) GetNode(ctx context.Context, r *connect.Request[api.GetNodeRequest]) (*connect.Response[api.GetNodeResponse], error) {
	term, user, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	id, response := r.Msg.GetNodeId(), &api.GetNodeResponse{}
	if r.Msg.GetAtMs() != 0 {
		then, err := s.recall(r.Msg.GetAtMs())
		if err != nil {
			return nil, err
		}
		if at, found := slices.BinarySearchFunc(then.Nodes, id, func(report *api.NodeReport, id string) int { return cmp.Compare(idOf(report), id) }); found {
			response.Report = then.Nodes[at]
		}
	} else {
		s.Projections.View(func(state *cluster.State) {
			node := state.Nodes[cluster.NodeID(id)]
			if node == nil {
				return
			}
			response.Report = nodeReport(term, state, node, s.Candidate.Clock.NowMs())
			for _, container := range cluster.Sorted(node.Containers) {
				record := proto.CloneOf(container.Record)
				if !core.MayView(term.Config(), container.App.Record, user) {
					record.Task, record.Stop = "", nil
				}
				response.Containers = append(response.Containers, record)
			}
		})
	}
	if response.GetReport() == nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "node %.300q is not known; see the nodes with `clew node -list -all`", id)
	}
	return connect.NewResponse(response), nil
}

// plausible returns a node's sample within bounds that keep a sum over the cluster finite.
func plausible(sample *api.Utilization) *api.Utilization {
	if sample == nil {
		return nil
	}
	const maxCores = 1 << 15
	mb := func(amount int64) int64 { return min(max(amount, 0), cluster.MaxAmount) }
	cores := func(busy float64) float64 {
		if math.IsNaN(busy) {
			return 0
		}
		return min(max(busy, 0), maxCores)
	}
	return &api.Utilization{
		NodeMemoryMb: mb(sample.GetNodeMemoryMb()), NodeVirtualMemoryMb: mb(sample.GetNodeVirtualMemoryMb()), NodeVcores: cores(sample.GetNodeVcores()),
		ContainersMemoryMb: mb(sample.GetContainersMemoryMb()), ContainersVirtualMemoryMb: mb(sample.GetContainersVirtualMemoryMb()),
		ContainersVcores: cores(sample.GetContainersVcores()),
		MachineMemoryMb:  mb(sample.GetMachineMemoryMb()), MachineCores: min(max(sample.GetMachineCores(), 0), maxCores),
	}
}

func addUtilization(sum, sample *api.Utilization) {
	sum.NodeMemoryMb += sample.GetNodeMemoryMb()
	sum.NodeVirtualMemoryMb += sample.GetNodeVirtualMemoryMb()
	sum.NodeVcores += sample.GetNodeVcores()
	sum.ContainersMemoryMb += sample.GetContainersMemoryMb()
	sum.ContainersVirtualMemoryMb += sample.GetContainersVirtualMemoryMb()
	sum.ContainersVcores += sample.GetContainersVcores()
	sum.MachineMemoryMb += sample.GetMachineMemoryMb()
	sum.MachineCores += sample.GetMachineCores()
}
