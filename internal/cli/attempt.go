package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cluster"
)

func newAttemptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "applicationattempt",
		Short: "List, inspect and fail an application's attempts",
		Example: `  clew applicationattempt -list application_1410901177871_0001
  clew applicationattempt -status appattempt_1410901177871_0001_000001`,
		Args: noArguments,
	}
	list := command.Flags().String("list", "", "list the attempts of the application with this `ID`")
	status := command.Flags().String("status", "", "report on the attempt with this `ID`")
	fail := command.Flags().String("fail", "", "end the attempt with this `ID` as failed, so that the next one starts")
	lackOptions(command, noFederation, "clusterId")
	markYarnOptions(command)
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	connection.completeFrom(recentApplications, "list")
	command.RunE = func(command *cobra.Command, _ []string) error {
		action, err := chosenAction(command, "list", "status", "fail")
		if err != nil {
			return err
		}
		if err := onlyWith(command, action, map[string][]string{"json": {"list", "status"}}); err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			switch action {
			case "list":
				return listAttempts(command, manager, *list, *asJSON)
			case "status":
				return reportAttempt(command, manager, *status, *asJSON)
			}
			return failAttempt(command, manager, *fail)
		})
	}
	return command
}

func getApplication(ctx context.Context, manager *client.Client, id string) (*api.ApplicationReport, error) {
	if err := checkApplicationID(id); err != nil {
		return nil, err
	}
	response, err := manager.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: id})
	return response.GetReport(), err
}

// pagesURL returns the base of the addresses that reports hand out: that of the manager that leads.
func pagesURL(ctx context.Context, manager *client.Client) (string, error) {
	response, err := manager.GetCluster(ctx, &api.GetClusterRequest{})
	return response.GetLeader().GetUrl(), err
}

func listAttempts(command *cobra.Command, manager *client.Client, id string, asJSON bool) error {
	report, err := getApplication(command.Context(), manager, id)
	if err != nil {
		return err
	}
	if asJSON {
		return render.JSONList(command.OutOrStdout(), report.GetApplication().GetAttempts())
	}
	base, err := pagesURL(command.Context(), manager)
	if err != nil {
		return err
	}
	return write(command, render.AttemptList(base, report.GetApplication()))
}

// findAttempt returns an attempt, with the report of its application.
func findAttempt(ctx context.Context, manager *client.Client, id cluster.AttemptID) (*api.ApplicationReport, *api.Attempt, error) {
	report, err := getApplication(ctx, manager, id.App.String())
	if err != nil {
		return nil, nil, ifMissing(err, "Application for AppAttempt with id '%s' doesn't exist in RM or Timeline Server.", id)
	}
	attempts := report.GetApplication().GetAttempts()
	if id.Number < 1 || int(id.Number) > len(attempts) {
		err := api.Errorf(api.ErrorKind_ERROR_KIND_NOT_FOUND, "there is no %s: %s has had %s", id, id.App, render.Count(len(attempts), "attempt"))
		return nil, nil, ifMissing(err, "Application Attempt with id '%s' doesn't exist in RM or Timeline Server.", id)
	}
	return report, attempts[id.Number-1], nil
}

func reportAttempt(command *cobra.Command, manager *client.Client, idText string, asJSON bool) error {
	id, err := cluster.ParseAttemptID(idText)
	if err != nil {
		return err
	}
	report, attempt, err := findAttempt(command.Context(), manager, id)
	if err != nil {
		return err
	}
	if asJSON {
		return render.JSON(command.OutOrStdout(), attempt)
	}
	base, err := pagesURL(command.Context(), manager)
	if err != nil {
		return err
	}
	return write(command, render.AttemptStatus(base, report, attempt))
}

func failAttempt(command *cobra.Command, manager *client.Client, idText string) error {
	id, err := cluster.ParseAttemptID(idText)
	if err != nil {
		return err
	}
	response, err := manager.FailAttempt(command.Context(), &api.FailAttemptRequest{AttemptId: id.String()})
	if err != nil {
		return err
	}
	if response.GetAlreadyEnded() {
		warn(command, "%s had ended already", id)
	}
	return write(command, fmt.Sprintf("Failing attempt %s of application %s\n", id, id.App))
}
