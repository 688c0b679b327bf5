package rm

import (
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
)

func init() {
	for _, name := range []string{
		apiconnect.ClientServiceGetCallerProcedure,
		apiconnect.ClientServiceGetClusterProcedure,
		apiconnect.ClientServiceDescribeQueuesProcedure,
		apiconnect.ClientServiceGetNodeProcedure,
		apiconnect.ClientServiceGetContainerProcedure,
		apiconnect.ClientServiceCountApplicationsProcedure,
		apiconnect.ClientServiceListWaitsProcedure,
		apiconnect.ClientServiceGetSeriesProcedure,
		apiconnect.ClientServiceFailAttemptProcedure,
		apiconnect.ClientServiceSignalContainerProcedure,
		apiconnect.AdminServiceRefreshSettingsProcedure,
		apiconnect.AdminServiceGetGroupsProcedure,
		apiconnect.AdminServiceAddLabelsProcedure,
		apiconnect.AdminServiceRemoveLabelsProcedure,
		apiconnect.AdminServiceReplaceNodeLabelsProcedure,
		apiconnect.AdminServiceUpdateNodeResourcesProcedure,
		apiconnect.AdminServiceListAuditTrailProcedure,
	} {
		routes[name] = route{may: users, then: api.ErrorKind_ERROR_KIND_INTERNAL}
	}
}
