package rm

import (
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/cluster"
)

func init() { maps.Copy(routes, operatorRoutes) }

var operatorRoutes = map[string]route{
	apiconnect.OperatorServiceGetCallerProcedure:         {may: users},
	apiconnect.OperatorServiceGetGroupsProcedure:         {may: users},
	apiconnect.OperatorServiceGetClusterProcedure:        {may: users},
	apiconnect.OperatorServiceDescribeQueuesProcedure:    {may: users},
	apiconnect.OperatorServiceCountApplicationsProcedure: {may: users},
	apiconnect.OperatorServiceListWaitsProcedure:         {may: users},
	apiconnect.OperatorServiceGetSeriesProcedure:         {may: users},
	apiconnect.OperatorServiceGetNodeProcedure: {may: users, request: func(s *scene) proto.Message {
		return &api.GetNodeRequest{NodeId: s.node.GetId()}
	}},
	apiconnect.OperatorServiceGetContainerProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.GetContainerRequest{ContainerId: s.container}
	}},
	apiconnect.OperatorServiceListLogsProcedure: {may: viewers, request: func(s *scene) proto.Message {
		return &api.ListLogsRequest{ContainerId: s.container}
	}},
	apiconnect.OperatorServiceSignalContainerProcedure: {may: modifiers, request: func(s *scene) proto.Message {
		return &api.SignalContainerRequest{ContainerId: s.container, Signal: api.Signal_SIGNAL_OUTPUT_THREAD_DUMP}
	}},
	apiconnect.OperatorServiceFailAttemptProcedure: {may: modifiers, request: func(s *scene) proto.Message {
		return &api.FailAttemptRequest{AttemptId: s.attempt()}
	}},

	apiconnect.OperatorServiceListAuditTrailProcedure:      {may: administrators},
	apiconnect.OperatorServiceAddLabelsProcedure:           {may: administrators},
	apiconnect.OperatorServiceRemoveLabelsProcedure:        {may: administrators},
	apiconnect.OperatorServiceReplaceNodeLabelsProcedure:   {may: administrators},
	apiconnect.OperatorServiceUpdateNodeResourcesProcedure: {may: administrators},
	apiconnect.OperatorServiceRefreshSettingsProcedure: {may: administrators, request: func(*scene) proto.Message {
		return &api.RefreshSettingsRequest{Part: api.SettingsPart_SETTINGS_PART_ADMIN_ACL}
	}},
}

func (s *scene) attempt() string {
	id, _ := cluster.ParseContainerID(s.container)
	return id.Attempt.String()
}
