package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
)

func newServiceScaleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "scale SERVICE COMPONENT=COUNT...",
		Short: "Set how many instances a service's components have",
		Long: "Sets the counts, and waits until the service has them. The instances with the highest numbers go first.\n" +
			"Instances of these components that had run out of retries start again.",
		Example: "  clew service scale web server=5\n  clew service scale store master=1 worker=0 --detach",
		Args:    serviceArguments(2, math.MaxInt),
	}
	wait, connection := addServiceWaitFlags(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		counts := map[string]int32{}
		for _, pair := range args[1:] {
			name, number, _ := strings.Cut(pair, "=")
			count, err := strconv.ParseUint(number, 10, 31)
			if err != nil || strings.HasPrefix(number, "+") {
				return fmt.Errorf("%.100q is not a component and a count, such as worker=5", pair)
			}
			counts[name] = int32(count)
		}
		return connection.withService(command, args[0], func(s *serviceHandle) error {
			if _, err := callService(command.Context(), s, s.master.ScaleService, &api.ScaleServiceRequest{Counts: counts}); err != nil {
				return err
			}
			return wait.until(s, "Scaling "+s.name(), func(status *api.ServiceStatus) (bool, error) {
				return len(status.GetComponents()) > 0 && !slices.ContainsFunc(status.GetComponents(), func(c *api.ServiceStatus_Component) bool {
					_, scaled := counts[c.GetName()]
					return scaled && !componentIsSettled(c)
				}), nil
			})
		})
	}
	return command
}

func newServiceRollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "rollback SERVICE",
		Short:   "Give up the upgrade in progress, or return to the version before the last one",
		Example: "  clew service rollback web",
		Args:    serviceArguments(1, 1),
	}
	wait, connection := addServiceWaitFlags(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		return connection.withService(command, args[0], func(s *serviceHandle) error {
			described, err := callService(ctx, s, s.master.DescribeService, &api.DescribeServiceRequest{})
			if err != nil {
				return err
			}
			status := described.GetStatus()
			if status.GetPhase() == api.ServicePhase_SERVICE_PHASE_ROLLING_BACK { // Going back further is not what was meant.
				return wait.until(s, fmt.Sprintf("%s is rolling back to version %d already", s.name(), status.GetVersion()), atServiceVersion(status.GetVersion()))
			}
			response, err := callService(ctx, s, s.master.RollBackService, &api.RollBackServiceRequest{FromVersion: cmp.Or(status.GetNextVersion(), status.GetVersion())})
			if err != nil {
				return err
			}
			return wait.until(s, fmt.Sprintf("Rolling %s back to version %d", s.name(), response.GetVersion()), atServiceVersion(response.GetVersion()))
		})
	}
	return command
}

// atServiceVersion is reached once a rollout is over, and is an error if that was given up.
func atServiceVersion(version int32) serviceGoal {
	return func(status *api.ServiceStatus) (bool, error) {
		switch phase := status.GetPhase(); {
		case status.GetVersion() == 0 || status.GetNextVersion() == version:
			return false, nil
		case status.GetVersion() == version:
			return serviceIsReady(status), nil
		case phase == api.ServicePhase_SERVICE_PHASE_ROLLING_BACK:
			return false, nil
		}
		return false, errors.New(cmp.Or(status.GetMessage(), fmt.Sprintf("another change has taken the place of version %d", version)))
	}
}

func newServiceStopCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "stop SERVICE",
		Short: "Stop a service, against its start order",
		Long: "Gives each instance SIGTERM and its grace, after those that depend on it have ended. A service with no master\n" +
			"is killed instead. A service that has ended is left as it is.",
		Example: "  clew service stop web\n  clew service stop alice/web --detach",
		Args:    serviceArguments(1, 1),
	}
	wait, connection := addServiceWaitFlags(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		return connection.withService(command, args[0], func(s *serviceHandle) (err error) {
			switch app := s.report.GetApplication(); {
			case s.ended():
			case app.GetState() == api.ApplicationState_APPLICATION_STATE_ACCEPTED: // It may never get room for a master.
				_, err = s.manager.KillApplication(ctx, &api.KillApplicationRequest{ApplicationId: s.id(), Reason: "the service was stopped while it had no master"})
			default:
				_, err = callService(ctx, s, s.master.StopService, &api.StopServiceRequest{})
			}
			if err != nil && !s.ended() {
				return err
			}
			return wait.until(s, "Stopping "+s.name(), func(*api.ServiceStatus) (bool, error) { return s.ended(), nil })
		})
	}
	return command
}
