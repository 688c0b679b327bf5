package ipc

import (
	"context"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/hadoop/ipc/hrpc"
	"github.com/clew/clew/internal/hadoop/yarnpb"
)

func (m manager) adminMethods() hrpc.Protocol {
	return hrpc.Protocol{
		"refreshQueues":                       hrpc.Handle(m.refreshQueues),
		"refreshNodes":                        hrpc.Handle(m.refreshNodes),
		"refreshAdminAcls":                    m.refresh(api.SettingsPart_SETTINGS_PART_ADMIN_ACL),
		"refreshUserToGroupsMappings":         m.refresh(api.SettingsPart_SETTINGS_PART_USER_GROUPS),
		"refreshSuperUserGroupsConfiguration": m.refresh(api.SettingsPart_SETTINGS_PART_PROXY_USERS),
		"refreshClusterMaxPriority":           m.refresh(api.SettingsPart_SETTINGS_PART_MAX_PRIORITY),
		"checkForDecommissioningNodes":        hrpc.Handle(m.drainingNodes),
		"getGroupsForUser":                    hrpc.Handle(m.groups),
		"updateNodeResource":                  hrpc.Handle(m.updateNodes),
		"addToClusterNodeLabels":              hrpc.Handle(m.addLabels),
		"removeFromClusterNodeLabels":         hrpc.Handle(m.removeLabels),
		"replaceLabelsOnNodes":                hrpc.Handle(m.replaceLabels),
	}
}

// warn logs what Hadoop's empty replies have no room for.
func (m manager) warn(warnings []string) {
	for _, warning := range warnings {
		m.Logger.Warn(warning)
	}
}

func (m manager) refreshQueues(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.Empty, error) {
	refreshed, err := adapter.Call(ctx, m.Admin.RefreshQueues, &api.RefreshQueuesRequest{})
	m.warn(refreshed.GetWarnings())
	return nil, err
}

func (m manager) refreshNodes(ctx context.Context, r *yarnpb.RefreshNodesRequest) (*yarnpb.Empty, error) {
	request := &api.RefreshNodesRequest{Graceful: r.GetKind() == yarnpb.Decommission_DECOMMISSION_GRACEFUL}
	if request.Graceful && r.Seconds != nil {
		request.TimeoutMs = new(1000 * int64(r.GetSeconds()))
	}
	refreshed, err := adapter.Call(ctx, m.Admin.RefreshNodes, request)
	m.warn(refreshed.GetWarnings())
	return nil, err
}

func (m manager) refresh(part api.SettingsPart) hrpc.Method {
	return hrpc.Handle(func(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.Empty, error) {
		_, err := adapter.Call(ctx, m.Operator.RefreshSettings, &api.RefreshSettingsRequest{Part: part})
		return nil, err
	})
}

func (m manager) drainingNodes(ctx context.Context, _ *yarnpb.Empty) (*yarnpb.NodeIDsResponse, error) {
	listed, err := adapter.Call(ctx, m.Client.ListNodes, &api.ListNodesRequest{States: []api.NodeState{api.NodeState_NODE_STATE_DECOMMISSIONING}})
	return &yarnpb.NodeIDsResponse{Ids: each(listed.GetReports(), func(report *api.NodeReport) *yarnpb.NodeID { return nodeID(report.GetNode().GetSpec().GetId()) })}, err
}

func (m manager) groups(ctx context.Context, r *yarnpb.GroupsRequest) (*yarnpb.GroupsResponse, error) {
	found, err := adapter.Call(ctx, m.Operator.GetGroups, &api.GetGroupsRequest{User: r.GetUser()})
	return &yarnpb.GroupsResponse{Groups: found.GetGroups()}, err
}

func (m manager) updateNodes(ctx context.Context, r *yarnpb.NodeResourcesRequest) (_ *yarnpb.Empty, err error) {
	request := &api.UpdateNodeResourcesRequest{Resources: map[string]*api.Resource{}}
	for _, entry := range r.GetEntries() {
		if request.Resources[nodeName(entry.GetId())], err = m.units.read(entry.GetOption().GetResource()); err != nil {
			return nil, err
		}
	}
	_, err = adapter.Call(ctx, m.Operator.UpdateNodeResources, request)
	return nil, err
}

func (m manager) addLabels(ctx context.Context, r *yarnpb.AddLabelsRequest) (*yarnpb.Empty, error) {
	_, err := adapter.Call(ctx, m.Operator.AddLabels, &api.AddLabelsRequest{Labels: each(r.GetLabels(), func(label *yarnpb.Label) *api.LabelConfig {
		return &api.LabelConfig{Name: label.GetName(), Exclusive: label.GetExclusive()}
	})})
	return nil, err
}

func (m manager) removeLabels(ctx context.Context, r *yarnpb.RemoveLabelsRequest) (*yarnpb.Empty, error) {
	_, err := adapter.Call(ctx, m.Operator.RemoveLabels, &api.RemoveLabelsRequest{Names: r.GetNames()})
	return nil, err
}

func (m manager) replaceLabels(ctx context.Context, r *yarnpb.ReplaceLabelsRequest) (*yarnpb.Empty, error) {
	request := &api.ReplaceNodeLabelsRequest{Labels: map[string]string{}, FailOnUnknownNodes: r.GetFailOnUnknownNodes()}
	for _, entry := range r.GetEntries() {
		switch node, names := nodeName(entry.GetId()), entry.GetNames(); len(names) {
		case 0:
			request.Labels[node] = ""
		case 1:
			request.Labels[node] = names[0]
		default:
			return nil, throw(classYarn, "%.100s is given %d labels, and a node has at most one", node, len(names))
		}
	}
	_, err := adapter.Call(ctx, m.Operator.ReplaceNodeLabels, request)
	return nil, err
}

// haMethods are answered by a standby too.
func (m manager) haMethods() hrpc.Protocol {
	return hrpc.Protocol{
		"getServiceStatus":    hrpc.Handle(m.serviceStatus),
		"monitorHealth":       hrpc.Handle(m.health),
		"transitionToActive":  hrpc.Handle(m.toActive),
		"transitionToStandby": hrpc.Handle(m.toStandby),
	}
}

func (m manager) serviceStatus(context.Context, *yarnpb.Empty) (*yarnpb.ServiceStatusResponse, error) {
	response := &yarnpb.ServiceStatusResponse{State: yarnpb.ServiceState_SERVICE_STATE_STANDBY.Enum(), Ready: new(true)}
	if m.serviceState().GetActive() {
		response.State = yarnpb.ServiceState_SERVICE_STATE_ACTIVE.Enum()
	}
	return response, nil
}

func (m manager) health(context.Context, *yarnpb.Empty) (*yarnpb.Empty, error) {
	if state := m.serviceState(); state.GetActive() && state.GetNotReady() != "" {
		return nil, throw(classUnhealthy, "%s", state.GetNotReady())
	}
	return nil, nil
}

func (m manager) toActive(context.Context, *yarnpb.Empty) (*yarnpb.Empty, error) {
	if !m.serviceState().GetActive() {
		return nil, throw(classNoTransition, "only the leader can hand over; run -transitionToStandby on it, or use `clew rmadmin -transitionToActive`")
	}
	return nil, nil
}

func (m manager) toStandby(ctx context.Context, _ *yarnpb.Empty) (_ *yarnpb.Empty, err error) {
	if m.serviceState().GetActive() {
		_, err = adapter.Call(ctx, m.Admin.HandOver, &api.HandOverRequest{})
	}
	return nil, rename(err, api.ErrorKind_ERROR_KIND_CONFLICT, classNoTransition)
}
