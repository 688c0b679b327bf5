package server

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/core"
)

type operatorService struct{ *Server }

func (s operatorService) GetCaller(ctx context.Context, _ *connect.Request[api.GetCallerRequest]) (*connect.Response[api.GetCallerResponse], error) {
	_, user, err := s.user(ctx)
	return respond(&api.GetCallerResponse{User: user.Name, Groups: user.Groups, Administrator: core.Administers(user), Proxy: user.Proxy}, err)
}

func (s operatorService) GetGroups(ctx context.Context, r *connect.Request[api.GetGroupsRequest]) (*connect.Response[api.GetGroupsResponse], error) {
	term, user, err := s.user(ctx)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(r.Msg.GetUser(), user.Name)
	if err := auth.CheckUser(name); err != nil {
		return nil, api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, "%v", err)
	}
	return connect.NewResponse(&api.GetGroupsResponse{Groups: groupsOf(term.Config(), name)}), nil
}

func (s operatorService) GetCluster(ctx context.Context, r *connect.Request[api.GetClusterRequest]) (*connect.Response[api.GetClusterResponse], error) {
	term, _, err := s.reader(ctx)
	if err != nil {
		return nil, err
	}
	survey, counts, err := s.survey(ctx, term, r.Msg.GetAtMs())
	if err != nil {
		return nil, err
	}
	config, root := survey.Config, survey.Queues[0]
	response := &api.GetClusterResponse{
		StartedMs: term.BeganMs(), SharedLog: s.Log.Shared(), SimpleAuth: s.SimpleAuth, TimeMs: s.timeOf(r.Msg.GetAtMs()),
		Policy: config.GetPolicy(), MinimumAllocation: config.GetMinimumAllocation(), MaximumAllocation: survey.MaximumAllocation,
		MemoryOnly: config.GetMemoryOnly(), MaxPriority: config.GetMaxPriority(),
		Capacity: root.GetGuaranteed(), Load: root.GetLoad(), Applications: counts[root.GetPath()], WaitingApplications: root.GetWaitingApplications(),
		Nodes: &api.NodeCounts{},
	}
	labelled := map[string]int32{}
	addNode := func(node *api.Node) (present bool) {
		*nodeCount(response.GetNodes(), node.GetState())++
		if present = (&cluster.Node{Record: node}).Present(); present {
			labelled[node.GetSpec().GetLabel()]++
		}
		return present
	}
	if r.Msg.GetAtMs() == 0 {
		response.Utilization = &api.Utilization{}
		s.Projections.View(func(state *cluster.State) {
			addOutline(response, state.Cluster)
			for id, node := range state.Nodes {
				if addNode(node.Record) {
					addUtilization(response.GetUtilization(), term.Board.Heard(id).Utilization)
				}
			}
		})
	} else {
		then, err := s.recall(r.Msg.GetAtMs())
		if err != nil {
			return nil, err
		}
		addOutline(response, then.Cluster)
		for _, report := range then.Nodes {
			addNode(report.GetNode())
		}
	}
	for _, label := range survey.Labels {
		// The scheduler remembers a label that no node has any more.
		if label.GetDeclared() || label.GetName() == "" || labelled[label.GetName()] > 0 {
			label = proto.CloneOf(label)
			label.Nodes, response.Labels = labelled[label.GetName()], append(response.Labels, label)
		}
	}
	return connect.NewResponse(response), nil
}

func addOutline(response *api.GetClusterResponse, from *api.Cluster) {
	response.TimestampMs, response.FeatureLevel, response.Leader = from.GetTimestampMs(), from.GetFeatureLevel(), proto.CloneOf(from.GetLeader())
	response.ResourceTypes = slices.Sorted(slices.Values(from.GetResourceNames()))
}

func nodeCount(counts *api.NodeCounts, state api.NodeState) *int32 {
	switch state {
	case api.NodeState_NODE_STATE_RUNNING:
		return &counts.Running
	case api.NodeState_NODE_STATE_UNHEALTHY:
		return &counts.Unhealthy
	case api.NodeState_NODE_STATE_DECOMMISSIONING:
		return &counts.Decommissioning
	case api.NodeState_NODE_STATE_DECOMMISSIONED:
		return &counts.Decommissioned
	case api.NodeState_NODE_STATE_SHUTDOWN:
		return &counts.Shutdown
	}
	return &counts.Lost
}

func (s operatorService) CountApplications(ctx context.Context, r *connect.Request[api.CountApplicationsRequest]) (*connect.Response[api.CountApplicationsResponse], error) {
	if _, _, err := s.reader(ctx); err != nil {
		return nil, err
	}
	return respond(s.Projections.CountApplications(r.Msg))
}

func (s operatorService) GetSeries(ctx context.Context, r *connect.Request[api.GetSeriesRequest]) (*connect.Response[api.GetSeriesResponse], error) {
	if _, _, err := s.reader(ctx); err != nil {
		return nil, err
	}
	return respond(s.Projections.Series(r.Msg, s.Candidate.Clock.NowMs()))
}
