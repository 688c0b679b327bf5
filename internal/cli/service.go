package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/clew/clew/am/service"
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

const (
	// serviceCallTimeout is longer than a service's master holds a call.
	serviceCallTimeout = 12 * time.Second
	// servicePatience outlasts the replacing of a master whose node is lost.
	servicePatience = time.Minute
)

func newServiceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "service",
		Short: "Run, scale and upgrade long-running services",
		Long: "A service is a YAML file of components, whose instances clew keeps running. SERVICE is the name of one of\n" +
			"yours, USER/NAME for another user's, or an application's id. docs/services.md describes the file.",
		Example: `  clew service start web.yaml
  curl http://$(clew service endpoints web server http | head -1)/
  clew service scale web server=5
  clew service upgrade web.yaml
  clew service stop web`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newServiceCheckCommand(), newServiceStartCommand(), newServiceListCommand(), newServiceStatusCommand(), newServiceEndpointsCommand(),
		newServiceScaleCommand(), newServiceUpgradeCommand(), newServiceRollbackCommand(), newServiceStopCommand())
	return command
}

// serviceArguments refuses too few arguments or too many.
func serviceArguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("write `clew service %s`; see `%s --help`", command.Use, command.CommandPath())
		}
		return nil
	}
}

// serviceHandle is one service's application, and the line to its master.
type serviceHandle struct {
	manager *client.Client
	line    *client.Master
	master  apiconnect.ServiceMasterServiceClient
	// report is as new as the last refresh.
	report *api.ApplicationReport
}

func openService(manager *client.Client, report *api.ApplicationReport) *serviceHandle {
	line := manager.Master(report.GetApplication().GetId())
	return &serviceHandle{manager: manager, line: line, report: report, master: apiconnect.NewServiceMasterServiceClient(line, line.URL(), rpc.TypedErrors())}
}

func (s *serviceHandle) id() string   { return s.report.GetApplication().GetId() }
func (s *serviceHandle) name() string { return s.report.GetApplication().GetSubmission().GetName() }
func (s *serviceHandle) ended() bool  { return cluster.Finished(s.report.GetApplication()) }

func (s *serviceHandle) refresh(ctx context.Context) error {
	response, err := s.manager.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: s.id()})
	if err == nil {
		s.report = response.GetReport()
	}
	return err
}

func (s *serviceHandle) endedError() error {
	return fmt.Errorf("the service %s (%s) has ended: %s", s.name(), s.id(), strings.TrimSpace(s.report.GetDiagnostics()))
}

// withService runs a command's work on the service that an argument names.
func (c *connection) withService(command *cobra.Command, address string, work func(*serviceHandle) error) error {
	return c.with(func(manager *client.Client) error {
		report, err := findService(command.Context(), manager, address)
		if err != nil {
			return err
		}
		s := openService(manager, report)
		defer s.line.Close()
		return work(s)
	})
}

// callService calls a service's master, and waits for one that is being replaced.
func callService[Request, Response any](ctx context.Context, s *serviceHandle,
	method func(context.Context, *connect.Request[Request]) (*connect.Response[Response], error), request *Request,
) (*Response, error) {
	if err := rpc.CheckText(request); err != nil {
		return nil, err
	}
	response, err := rpc.Call(ctx, serviceCallTimeout, servicePatience, method, request)
	switch {
	case err != nil && s.refresh(ctx) == nil && s.ended():
		return nil, s.endedError()
	case api.Retryable(err):
		return nil, fmt.Errorf("the master of %s gave no answer in %s: %w; see `clew explain %s`", s.name(), servicePatience, err, s.id())
	}
	return response, err
}

func liveServices() *api.ListApplicationsRequest {
	return &api.ListApplicationsRequest{Types: []string{service.ApplicationType},
		States: []api.ApplicationState{api.ApplicationState_APPLICATION_STATE_ACCEPTED, api.ApplicationState_APPLICATION_STATE_RUNNING}}
}

func listServices(ctx context.Context, manager *client.Client, request *api.ListApplicationsRequest) (reports []*api.ApplicationReport, err error) {
	for report, err := range manager.Applications(ctx, request) {
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

func callerName(ctx context.Context, manager *client.Client) (string, error) {
	caller, err := manager.GetCaller(ctx, &api.GetCallerRequest{})
	return caller.GetUser(), err
}

// servicesNamed returns a user's live services of a name, newest first.
func servicesNamed(ctx context.Context, manager *client.Client, user, name string) ([]*api.ApplicationReport, error) {
	request := liveServices()
	request.Users, request.Tags = []string{user}, []string{service.Tag(name)}
	reports, err := listServices(ctx, manager, request)
	return slices.DeleteFunc(reports, func(r *api.ApplicationReport) bool { return r.GetApplication().GetSubmission().GetName() != name }), err
}

// findService returns the live service at an address, or else the last that had it. A bare name is
// never another user's, or anybody could draw an upgrade's secrets by taking the name.
func findService(ctx context.Context, manager *client.Client, address string) (report *api.ApplicationReport, err error) {
	if strings.HasPrefix(address, "application_") {
		response, err := manager.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: address})
		if kind := response.GetReport().GetApplication().GetSubmission().GetType(); err == nil && kind != service.ApplicationType {
			return nil, fmt.Errorf("%s is not a service, but of the type %.60q; see `clew service list`", address, kind)
		}
		return response.GetReport(), err
	}
	user, name := "", address
	if slash := strings.LastIndexByte(address, '/'); slash > 0 && !looksLikeServiceFile(address) {
		user, name = address[:slash], address[slash+1:]
	} else if user, err = callerName(ctx, manager); err != nil {
		return nil, err
	}
	switch live, err := servicesNamed(ctx, manager, user, name); {
	case err != nil:
		return nil, err
	case len(live) == 1:
		return live[0], nil
	case len(live) > 1:
		return nil, fmt.Errorf("%s has %d services named %s, such as %s and %s; give an id", user, len(live), name, live[0].GetApplication().GetId(), live[1].GetApplication().GetId())
	}
	for report, err := range manager.Applications(ctx, &api.ListApplicationsRequest{Types: []string{service.ApplicationType}, Users: []string{user}, Tags: []string{service.Tag(name)}}) {
		if err != nil || report.GetApplication().GetSubmission().GetName() == name {
			return report, err
		}
	}
	return nil, noSuchService(ctx, manager, user, name)
}

func looksLikeServiceFile(address string) bool {
	return strings.HasSuffix(address, ".yaml") || strings.HasSuffix(address, ".yml")
}

func noSuchService(ctx context.Context, manager *client.Client, user, name string) error {
	hint := "see `clew service list`"
	live, _ := listServices(ctx, manager, liveServices()) // Only the hint depends on it.
	for _, report := range live {
		if app := report.GetApplication(); text.Closest(name, []string{app.GetSubmission().GetName()}) != "" {
			if hint = "did you mean " + app.GetUser() + "/" + app.GetSubmission().GetName() + "?"; app.GetUser() == user {
				hint = "did you mean " + app.GetSubmission().GetName() + "?"
				break
			}
		}
	}
	if looksLikeServiceFile(name) {
		hint = "give the name that the file holds"
	}
	return fmt.Errorf("%s has no service named %.100q; %s", user, name, hint)
}
