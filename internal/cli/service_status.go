package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

// A list asks this many masters at once, and waits this long for each.
const (
	mastersAskedAtOnce = 32
	listedMasterWait   = 3 * time.Second
)

func printServiceStatus(command *cobra.Command, status *api.ServiceStatus, asJSON bool) error {
	if asJSON {
		return render.JSON(command.OutOrStdout(), status)
	}
	return write(command, render.ServiceStatus(status))
}

func newServiceStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "status SERVICE",
		Short:   "Show a service's instances, and why any is not ready",
		Example: "  clew service status web\n  clew service status alice/web --json",
		Args:    serviceArguments(1, 1),
	}
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return connection.withService(command, args[0], func(s *serviceHandle) error {
			var status *api.ServiceStatus
			if err := rpc.Retry(command.Context(), servicePatience, func() (err error) {
				status, _, err = s.describe(command.Context(), "")
				return err
			}); err != nil {
				return err
			}
			return printServiceStatus(command, status, *asJSON)
		})
	}
	return command
}

func newServiceListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the services of all users",
		Example: "  clew service list\n  clew service list --all --json",
		Args:    noArguments,
	}
	all := command.Flags().Bool("all", false, "list those that have ended too")
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return connection.with(func(manager *client.Client) error {
			request := liveServices()
			if *all {
				request.States = nil
			}
			reports, err := listServices(command.Context(), manager, request)
			if err != nil {
				return err
			}
			statuses := make([]*api.ServiceStatus, len(reports))
			var asking errgroup.Group
			asking.SetLimit(mastersAskedAtOnce)
			for i, report := range reports {
				asking.Go(func() error {
					statuses[i] = listedServiceStatus(command.Context(), manager, report)
					return nil
				})
			}
			if _ = asking.Wait(); *asJSON {
				return render.JSONList(command.OutOrStdout(), statuses)
			}
			return write(command, render.Services(statuses))
		})
	}
	return command
}

// listedServiceStatus has no phase if the master does not answer, or not to this user.
func listedServiceStatus(ctx context.Context, manager *client.Client, report *api.ApplicationReport) *api.ServiceStatus {
	s := openService(manager, report)
	defer s.line.Close()
	if report.GetApplication().GetState() != api.ApplicationState_APPLICATION_STATE_RUNNING {
		return serviceStatusOf(report)
	}
	ctx, cancel := context.WithTimeout(ctx, listedMasterWait)
	defer cancel()
	status, _, err := s.describe(ctx, "")
	if err != nil {
		status = serviceStatusOf(report)
		if status.Phase, status.Message = api.ServicePhase_SERVICE_PHASE_UNSPECIFIED, err.Error(); ctx.Err() != nil {
			status.Message = fmt.Sprint("its master gave no answer in ", listedMasterWait)
		}
	}
	return status
}

func newServiceEndpointsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "endpoints SERVICE [COMPONENT [PORT]]",
		Short: "Say where a service's ready instances listen",
		Long: "Prints a row for each port of each ready instance. Given a port's name, it prints only HOST:PORT, one a line.\n" +
			"The exit status is 1 if there is none. --follow prints the list again whenever it changes, until the service ends.",
		Example: `  clew service endpoints store
  curl http://$(clew service endpoints web server http | head -1)/
  clew service endpoints web --follow --json    # one object a line`,
		Args: serviceArguments(1, 3),
	}
	follow := command.Flags().Bool("follow", false, "print the list again after each change")
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		args = append(args, "", "")
		request := &api.ListEndpointsRequest{Component: args[1], Port: args[2]}
		return connection.withService(command, args[0], func(s *serviceHandle) error {
			for {
				list, err := callService(command.Context(), s, s.master.ListEndpoints, request)
				switch following := request.GetUnlessDigest() != ""; {
				case following && s.ended():
					return nil
				case following && api.Retryable(err):
					continue
				case err != nil:
					return err
				case !*follow && len(list.GetEndpoints()) == 0:
					return fmt.Errorf("no ready instance of %s has such a port; see `clew service status %s`", s.name(), args[0])
				case list.GetDigest() != request.GetUnlessDigest():
					err = printEndpoints(command, list, request.GetPort() != "", *asJSON, *follow)
				}
				if request.UnlessDigest = list.GetDigest(); err != nil || !*follow {
					return err
				}
			}
		})
	}
	return command
}

func printEndpoints(command *cobra.Command, list *api.ListEndpointsResponse, bare, asJSON, follow bool) error {
	switch {
	case asJSON && follow:
		return render.EndpointsLine(command.OutOrStdout(), list.GetEndpoints())
	case asJSON:
		return render.JSONList(command.OutOrStdout(), list.GetEndpoints())
	}
	var out strings.Builder
	if bare {
		for _, endpoint := range list.GetEndpoints() {
			out.WriteString(text.Line(endpoint.GetAddress()) + "\n")
		}
	} else {
		out.WriteString(render.Endpoints(list.GetEndpoints()))
	}
	if follow {
		out.WriteString("\n")
	}
	return write(command, out.String())
}
