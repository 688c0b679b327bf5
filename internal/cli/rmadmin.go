package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/text"
)

// adminCall is one use of rmadmin.
type adminCall struct {
	command    *cobra.Command
	args       []string
	connection *connection
	asJSON     bool
}

// adminActions are rmadmin's options, of which a call has one.
var adminActions = []struct {
	name, arguments, help string
	fewest, most          int
	run                   func(adminCall) error
}{
	{"refreshQueues", "", "make the manager read its --conf again; it takes all of it or none", 0, 0, refreshQueues},
	{"refreshNodes", "[-g [SECONDS] -client|-server]", "make the manager read its include and exclude files again", 0, 1, refreshNodes},
	{"refreshAdminAcls", "", "make the manager read yarn.admin.acl again", 0, 0, refreshSettings(api.SettingsPart_SETTINGS_PART_ADMIN_ACL)},
	{"refreshUserToGroupsMappings", "", "the same for users' groups", 0, 0, refreshSettings(api.SettingsPart_SETTINGS_PART_USER_GROUPS)},
	{"refreshSuperUserGroupsConfiguration", "", "the same for proxy users", 0, 0, refreshSettings(api.SettingsPart_SETTINGS_PART_PROXY_USERS)},
	{"refreshClusterMaxPriority", "", "the same for the highest priority", 0, 0, refreshSettings(api.SettingsPart_SETTINGS_PART_MAX_PRIORITY)},
	{"getGroups", "[USER...]", "print the groups that the manager finds for users, or for you", 0, 1000, getGroups},
	{"addToClusterNodeLabels", "LABEL[(exclusive=false)],...", "declare node labels", 1, 1, addLabels},
	{"removeFromClusterNodeLabels", "LABEL,...", "remove labels, from their nodes too", 1, 1, removeLabels},
	{"replaceLabelsOnNode", "HOST[:PORT]=[LABEL]...", "give nodes a label, or none", 1, 100_000, replaceLabels},
	{"updateNodeResource", "NODE MB VCORES, or NODE NAME=AMOUNT,...", "set what a node offers", 2, 4, updateNodeResource},
	{"resetNodeResource", "NODE", "let a node offer what it says of itself again", 1, 1, resetNodeResource},
	{"checkHealth", "ADDRESS", "fail unless a manager answers and, if it leads, takes writes", 1, 1, checkHealth},
	{"getServiceState", "[ADDRESS]", "print whether a manager is active or standby", 0, 1, serviceState},
	{"getAllServiceState", "", "print that for every manager in --rm", 0, 0, allServiceStates},
	{"transitionToStandby", "ADDRESS", "make a manager hand over to any standby", 1, 1, transitionToStandby},
	{"transitionToActive", "ADDRESS", "make the leader hand over to this standby", 1, 1, transitionToActive},
	{"failover", "FROM TO", "make one manager hand over to another", 2, 2, failover},
	{"getFeatureLevel", "", "print the log's feature level, and each manager's release", 0, 0, featureLevel},
	{"raiseFeatureLevel", "LEVEL", "turn on a newer release's events, after which older builds cannot read the log", 1, 1, raiseFeatureLevel},
}

func newRMAdminCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rmadmin",
		Short: "Administer the managers",
		Example: "  clew rmadmin -refreshQueues\n  clew rmadmin -refreshNodes -g 600 -client\n" +
			"  clew rmadmin -getAllServiceState --rm rm1:8088,rm2:8088\n  clew rmadmin -failover rm1:8088 rm2:8088",
	}
	var names []string
	for _, action := range adminActions {
		names = append(names, action.name)
		command.Flags().Bool(action.name, false, strings.TrimPrefix(action.arguments+": "+action.help, ": "))
	}
	addDecommissionFlags(command)
	command.Flags().Bool("failOnUnknownNodes", false, "with -replaceLabelsOnNode: refuse a node that has not registered")
	lackOptions(command, "clew reads no dynamic-resources.xml; use -updateNodeResource", "refreshNodesResources")
	lackOptions(command, "clew reads no hadoop-policy.xml; use queues' ACLs and yarn.admin.acl", "refreshServiceAcl")
	lackOptions(command, "the labels are in the log, and only a manager writes there", "directlyAccessNodeLabelStore")
	markYarnOptions(command)
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		name, err := chosenAction(command, names...)
		if err != nil {
			return err
		}
		nodes := []string{"refreshNodes"}
		if err := onlyWith(command, name, map[string][]string{"graceful": nodes, "client": nodes, "server": nodes,
			"noTimeout": {"refreshNodes", "updateNodeResource"}, "failOnUnknownNodes": {"replaceLabelsOnNode"},
			"json": {"refreshAdminAcls", "refreshUserToGroupsMappings", "refreshSuperUserGroupsConfiguration", "refreshClusterMaxPriority", "getGroups",
				"refreshQueues", "refreshNodes", "getServiceState", "getAllServiceState", "getFeatureLevel"}}); err != nil {
			return err
		}
		action := adminActions[slices.Index(names, name)]
		if len(args) < action.fewest || len(args) > action.most {
			return fmt.Errorf("-%s takes %s", name, cmp.Or(action.arguments, "no arguments"))
		}
		return action.run(adminCall{command, args, connection, *asJSON})
	}
	return command
}

func refreshQueues(call adminCall) error {
	return call.connection.with(func(manager *client.Client) error {
		response, err := manager.RefreshQueues(call.command.Context(), &api.RefreshQueuesRequest{})
		if err != nil {
			return err
		}
		return call.writeRefresh(response, response.GetWarnings(), "the configuration has not changed")
	})
}

func (call adminCall) writeRefresh(response interface {
	proto.Message
	GetChanges() []string
}, warnings []string, unchanged string,
) error {
	if call.asJSON {
		return render.JSON(call.command.OutOrStdout(), response)
	}
	for _, warning := range warnings {
		warn(call.command, "warning: %s", warning)
	}
	if len(response.GetChanges()) == 0 {
		warn(call.command, "%s", unchanged)
	}
	if asYarn(call.command) { // YARN prints nothing, so a script may take any output for trouble.
		call.command.SetOut(call.command.ErrOrStderr())
	}
	return writeLines(call.command, response.GetChanges())
}

func writeLines(command *cobra.Command, lines []string) error {
	for _, line := range lines {
		if err := write(command, text.Lines(line)+"\n"); err != nil {
			return err
		}
	}
	return nil
}
