package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
)

func newTraceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "trace APP | --export",
		Short:   "Draw an application's timeline, and name its critical path",
		Example: "  clew trace application_1410901177871_0001\n  clew trace --export --since 2h",
	}
	asJSON, connection := addJSONFlag(command), addConnectionFlags(command)
	export := command.Flags().Bool("export", false, "send the traces of the applications submitted in a period to the manager's collector again")
	period := addPeriodFlags(command)
	command.Args = func(command *cobra.Command, args []string) error {
		switch {
		case *export && len(args) > 0:
			return errors.New("--export takes a period and no application, as in `clew trace --export --since 2h`")
		case *export:
			return nil
		case period.since != "" || period.until != "":
			return errors.New("--since and --until go with --export, as in `clew trace --export --since 2h`")
		}
		return oneApplication(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if *export {
			sinceMs, untilMs, err := period.read()
			if err != nil {
				return err
			}
			return connection.with(func(manager *client.Client) error {
				return exportTraces(command, manager, &api.ExportTracesRequest{SinceMs: sinceMs, UntilMs: untilMs}, *asJSON)
			})
		}
		return connection.with(func(manager *client.Client) error {
			response, err := manager.GetTrace(command.Context(), &api.GetTraceRequest{ApplicationId: args[0]})
			if err != nil {
				return err
			}
			if *asJSON {
				return render.JSON(command.OutOrStdout(), response.GetTrace())
			}
			return write(command, render.Waterfall(response.GetTrace(), watch.Columns(command.OutOrStdout())))
		})
	}
	return command
}

func exportTraces(command *cobra.Command, manager *client.Client, request *api.ExportTracesRequest, asJSON bool) (err error) {
	sum := &api.ExportTracesResponse{}
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := manager.ExportTraces(command.Context(), request)
		if err != nil {
			return err
		}
		sum.Applications += page.GetApplications()
		sum.Spans += page.GetSpans()
		sum.RefusedSpans += page.GetRefusedSpans()
		request.PageToken = page.GetNextPageToken()
	}
	if asJSON {
		err = render.JSON(command.OutOrStdout(), sum)
	} else {
		err = write(command, fmt.Sprintf("Exported %s of %s.\n", render.Count(sum.GetSpans(), "span"), render.Count(sum.GetApplications(), "application")))
	}
	if err == nil && sum.GetRefusedSpans() > 0 {
		return fmt.Errorf("the collector refused %s; the manager's log gives its reason", render.Count(sum.GetRefusedSpans(), "span"))
	}
	return err
}
