package ipc

import (
	"context"
	"math"
	"strings"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/credentials"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

// anyPlace is the place of an ask's total.
const anyPlace = "*"

func (m manager) masterMethods() hrpc.Protocol {
	return hrpc.Protocol{
		"registerApplicationMaster": hrpc.Handle(m.register),
		"allocate":                  hrpc.Handle(m.allocate),
		"finishApplicationMaster":   hrpc.Handle(m.finish),
	}
}

func (m manager) register(ctx context.Context, r *yarnpb.RegisterRequest) (*yarnpb.RegisterResponse, error) {
	registered, err := adapter.Call(ctx, m.Master.RegisterMaster, &api.RegisterMasterRequest{Host: r.GetHost(), Port: r.GetPort(), TrackingUrl: r.GetTrackingUrl()})
	if err != nil {
		return nil, err
	}
	response := &yarnpb.RegisterResponse{
		Maximum: m.units.maximum(registered.GetMaximumAllocation()), Queue: new(registered.GetQueue()), Types: m.units.types(registered.GetResourceTypes()),
		Counted: []yarnpb.CountedResource{yarnpb.CountedResource_COUNTED_RESOURCE_MEMORY},
		Acls:    []*yarnpb.Acl{writeACL(yarnpb.AccessKind_ACCESS_KIND_VIEW, registered.GetViewAcl()), writeACL(yarnpb.AccessKind_ACCESS_KIND_MODIFY, registered.GetModifyAcl())},
	}
	if !registered.GetMemoryOnly() {
		response.Counted = append(response.Counted, yarnpb.CountedResource_COUNTED_RESOURCE_CPU)
	}
	response.Inherited, response.NodeTokens = m.grants(registered.GetInherited())
	return response, nil
}

func writeACL(kind yarnpb.AccessKind, acl *api.Acl) *yarnpb.Acl {
	if acl.GetEveryone() {
		return &yarnpb.Acl{Kind: &kind, Acl: new("*")}
	}
	return &yarnpb.Acl{Kind: &kind, Acl: new(strings.Join(acl.GetUsers(), ",") + " " + strings.Join(acl.GetGroups(), ","))}
}

// grants gives a node's token with every grant on it, which saves remembering what the master has.
func (m manager) grants(grants []*api.Grant) (containers []*yarnpb.Container, tokens []*yarnpb.NodeToken) {
	sent := map[string]bool{}
	for _, grant := range grants {
		node := grant.GetNodeId()
		containers = append(containers, &yarnpb.Container{
			Id: containerID(grant.GetContainerId()), Node: nodeID(node), HttpAddress: httpAddress(node, grant.GetNodeUrl()),
			Resource: m.units.write(grant.GetResource()), Priority: priority(grant.GetDemand().GetPriority()), RequestId: new(grant.GetDemand().GetRequestId()),
			Token: credentials.Wrap(grant.GetToken(), credentials.KindGrant, node).Proto(),
		})
		if !sent[node] {
			sent[node] = true
			tokens = append(tokens, &yarnpb.NodeToken{Node: nodeID(node), Token: credentials.Wrap(grant.GetNodeToken(), credentials.KindMasterAtNode, node).Proto()})
		}
	}
	return containers, tokens
}

// allocate numbers a call by the id of the reply that it wants. The manager's log has that number and
// the reply's notices, so any leader can answer a repeat, and a master never needs to register again.
func (m manager) allocate(ctx context.Context, r *yarnpb.AllocateRequest) (*yarnpb.AllocateResponse, error) {
	if len(r.GetPlacementRequests()) > 0 {
		return nil, throw(classBadAsk, "clew has no placement constraints; ask with ResourceRequest")
	}
	if id := r.GetResponseId(); id < 0 || id == math.MaxInt32 {
		return nil, throw(classOutOfStep, "the response id is %d; send 0 at first, and then that of the last reply", id)
	}
	request := &api.AllocateRequest{
		Number: uint64(r.GetResponseId()) + 1, Lockstep: true, Progress: r.GetProgress(), TrackingUrl: r.GetTrackingUrl(),
		Release: containerIDs(r.GetRelease()), BlacklistAdd: r.GetBlacklist().GetAdd(), BlacklistRemove: r.GetBlacklist().GetRemove(),
	}
	for _, ask := range r.GetAsks() {
		size, err := m.units.read(ask.GetResource())
		if err != nil {
			return nil, err
		}
		request.Asks = append(request.Asks, &api.Ask{Priority: ask.GetPriority().GetValue(), RequestId: ask.GetRequestId(), Resource: size,
			Count: ask.GetCount(), Place: ask.GetPlace(), Strict: !ask.GetRelaxLocality(), Label: strings.TrimSpace(ask.GetLabel())})
	}
	reply, err := adapter.Call(ctx, m.Master.Allocate, request)
	if err != nil {
		return nil, rename(err, api.ErrorKind_ERROR_KIND_CONFLICT, classOutOfStep)
	}

	outlook := reply.GetOutlook()
	response := &yarnpb.AllocateResponse{ResponseId: new(r.GetResponseId() + 1), Nodes: new(reply.GetNodes()), Headroom: m.units.write(outlook.GetHeadroom()),
		Priority: priority(outlook.GetPriority()), ChangedNodes: each(outlook.GetUpdatedNodes(), m.changedNode)}
	m.addNotices(response, reply.GetNotices())
	for _, resize := range r.GetResizes() {
		response.RefusedResizes = append(response.RefusedResizes, &yarnpb.AllocateResponse_RefusedResize{Reason: new("clew does not resize containers"), Resize: resize})
	}
	return response, nil
}

func (m manager) addNotices(response *yarnpb.AllocateResponse, notices []*api.Notice) {
	var grants []*api.Grant
	var warned []string
	spared := map[string]bool{} // Hadoop has no word for taking a warning back.
	for _, notice := range notices {
		switch body := notice.GetBody().(type) {
		case *api.Notice_Granted:
			grants = append(grants, body.Granted)
		case *api.Notice_Ended:
			response.Ended = append(response.Ended, containerStatus(body.Ended.GetContainerId(), body.Ended.GetExit()))
			spared[body.Ended.GetContainerId()] = true
		case *api.Notice_Preemption:
			warned = append(warned, body.Preemption.GetContainerId())
			spared[body.Preemption.GetContainerId()] = body.Preemption.GetCancelled()
		}
	}
	response.Granted, response.NodeTokens = m.grants(grants)
	strict := &yarnpb.Preemption_Strict{}
	for _, id := range warned {
		if !spared[id] {
			strict.Victims, spared[id] = append(strict.Victims, &yarnpb.Preemption_Victim{Id: containerID(id)}), true
			response.Preemption = &yarnpb.Preemption{Strict: strict}
		}
	}
}

func (m manager) changedNode(node *api.Node) *yarnpb.Node {
	changed := m.units.node(&api.NodeReport{Node: node})
	switch node.GetState() {
	case api.NodeState_NODE_STATE_RUNNING:
		changed.Update = yarnpb.NodeUpdate_NODE_UPDATE_USABLE.Enum()
	case api.NodeState_NODE_STATE_DECOMMISSIONING:
		changed.Update = yarnpb.NodeUpdate_NODE_UPDATE_DECOMMISSIONING.Enum()
	default:
		changed.Update = yarnpb.NodeUpdate_NODE_UPDATE_UNUSABLE.Enum()
	}
	return changed
}

func (m manager) finish(ctx context.Context, r *yarnpb.FinishRequest) (*yarnpb.DoneResponse, error) {
	status := api.FinalStatus(r.GetFinalStatus()) // The numbers are the same.
	if status == api.FinalStatus_FINAL_STATUS_UNSPECIFIED {
		status = api.FinalStatus_FINAL_STATUS_ENDED
	}
	_, err := adapter.Call(ctx, m.Master.FinishMaster, &api.FinishMasterRequest{FinalStatus: status, Diagnostics: r.GetDiagnostics(), TrackingUrl: r.GetTrackingUrl()})
	return &yarnpb.DoneResponse{Done: new(true)}, err
}
