package rm

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

func init() {
	for _, name := range []string{
		apiconnect.OperatorServiceGetCallerProcedure,
		apiconnect.OperatorServiceGetClusterProcedure,
		apiconnect.OperatorServiceDescribeQueuesProcedure,
		apiconnect.OperatorServiceGetNodeProcedure,
		apiconnect.OperatorServiceGetContainerProcedure,
		apiconnect.OperatorServiceCountApplicationsProcedure,
		apiconnect.OperatorServiceListWaitsProcedure,
		apiconnect.OperatorServiceGetSeriesProcedure,
		apiconnect.OperatorServiceFailAttemptProcedure,
		apiconnect.OperatorServiceSignalContainerProcedure,
		apiconnect.OperatorServiceRefreshSettingsProcedure,
		apiconnect.OperatorServiceGetGroupsProcedure,
		apiconnect.OperatorServiceAddLabelsProcedure,
		apiconnect.OperatorServiceRemoveLabelsProcedure,
		apiconnect.OperatorServiceReplaceNodeLabelsProcedure,
		apiconnect.OperatorServiceUpdateNodeResourcesProcedure,
		apiconnect.OperatorServiceListAuditTrailProcedure,
		apiconnect.OperatorServiceListLogsProcedure,
	} {
		routes[name] = route{may: users, then: api.ErrorKind_ERROR_KIND_INTERNAL}
	}
}
