package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/service"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/servicefile"
)

func newServiceCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "check FILE",
		Short:   "Check a service's file, with no cluster, and print what it would run",
		Example: "  clew service check web.yaml\n  clew service check web.yaml --json    # with every default filled in, and no secret",
		Args:    serviceArguments(1, 1),
	}
	asJSON := addJSONFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		file, err := servicefile.Read(args[0], os.LookupEnv)
		if err != nil {
			return err
		}
		if *asJSON {
			return render.JSON(command.OutOrStdout(), file.Public())
		}
		return write(command, render.ServiceSpec(file.Public()))
	}
	return command
}

func newServiceStartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "start FILE",
		Short: "Start a service, and wait until it is ready",
		Long: "Starts the service that a file describes, waits until every instance is ready, and prints its status. If an\n" +
			"instance never comes up, the service fails, and the message ends with the instance's standard error.",
		Example: "  clew service start web.yaml\n  app=$(clew service start web.yaml --name web-test --detach)",
		Args:    serviceArguments(1, 1),
	}
	name := command.Flags().String("name", "", "use this `NAME` in place of the file's")
	wait, connection := addServiceWaitFlags(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		file, err := readServiceFile(args[0], *name)
		if err != nil {
			return err
		}
		return connection.with(func(manager *client.Client) error {
			s, err := submitService(command, manager, file)
			if err != nil {
				return err
			}
			defer s.line.Close()
			if wait.detach && !*wait.asJSON {
				return write(command, s.id()+"\n")
			}
			return wait.until(s, "Submitted "+s.name()+" as "+s.id(), func(status *api.ServiceStatus) (bool, error) {
				return status.GetPhase() == api.ServicePhase_SERVICE_PHASE_STOPPED && !stoppedEarly(status) || serviceIsReady(status), nil
			})
		})
	}
	return command
}

// stoppedEarly tells a service that somebody stopped from one whose instances have all succeeded.
func stoppedEarly(status *api.ServiceStatus) bool { return status.GetMessage() != "" }

func readServiceFile(path, name string) (*servicefile.File, error) {
	file, err := servicefile.Read(path, os.LookupEnv)
	if err != nil || name == "" {
		return file, err
	}
	file.Spec.Name = name
	if faults := service.Faults(file.Spec); len(faults) > 0 {
		return nil, fmt.Errorf("--name: %s", faults[0].Message)
	}
	return file, nil
}

func uploadServiceFiles(ctx context.Context, manager *client.Client, file *servicefile.File) error {
	for _, upload := range file.Uploads {
		sent, err := manager.Upload(ctx, upload.Path)
		if err != nil {
			return err
		}
		upload.File.Url, upload.File.SizeBytes = sent.GetUrl(), sent.GetSizeBytes()
	}
	return nil
}

func submitService(command *cobra.Command, manager *client.Client, file *servicefile.File) (*serviceHandle, error) {
	ctx, name := command.Context(), file.Spec.GetName()
	user, err := callerName(ctx, manager)
	if err != nil {
		return nil, err
	}
	checkName := func(own string) error {
		live, err := servicesNamed(ctx, manager, user, name)
		if oldest := len(live) - 1; oldest >= 0 && live[oldest].GetApplication().GetId() != own {
			return api.Errorf(api.ErrorKind_ERROR_KIND_CONFLICT, "you have a service named %s already, %s; change it with `clew service upgrade`, stop it, or give this one another --name",
				name, live[oldest].GetApplication().GetId())
		}
		return err
	}
	if err := checkName(""); err != nil {
		return nil, err
	}
	if err := uploadServiceFiles(ctx, manager, file); err != nil {
		return nil, err
	}
	launch, err := service.MasterLaunch(file.Spec)
	if err != nil {
		return nil, err
	}
	submission := service.Submission(name, file.Submission)
	submission.Traceparent = strings.ToValidUTF8(os.Getenv("TRACEPARENT"), "")
	if _, err := manager.Submit(ctx, submission, launch); api.Retryable(err) && submission.GetApplicationId() != "" {
		return nil, fmt.Errorf("%w; if the submission arrived, it is %s", err, submission.GetApplicationId())
	} else if err != nil {
		return nil, err
	}
	// Of two starts that crossed, the later gives way.
	if taken := checkName(submission.GetApplicationId()); api.KindOf(taken) == api.ErrorKind_ERROR_KIND_CONFLICT {
		_, err := manager.KillApplication(ctx, &api.KillApplicationRequest{ApplicationId: submission.GetApplicationId(), Reason: "another service has its name"})
		return nil, errors.Join(taken, err)
	}
	s := openService(manager, &api.ApplicationReport{Application: &api.Application{Id: submission.GetApplicationId(), Submission: submission}})
	if s.refresh(ctx) == nil && s.report.GetApplication().GetMaxAttempts() == 1 {
		warn(command, "this cluster allows one attempt, so a crash of the master ends the service; raise yarn.resourcemanager.am.global.max-attempts")
	}
	return s, nil
}

func newServiceUpgradeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "upgrade [SERVICE] FILE",
		Short: "Move a service to a new version of its file, one instance at a time",
		Long: "Replaces the instances of the components that have changed, one at a time and in start order. If a new\n" +
			"instance fails or does not get ready, the service rolls back by itself, and the exit status is 1.",
		Example: "  clew service upgrade web.yaml             # the service that the file names\n  clew service upgrade web-test web.yaml",
		Args:    serviceArguments(1, 2),
	}
	wait, connection := addServiceWaitFlags(command), addConnectionFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		file, err := readServiceFile(args[len(args)-1], "")
		if err != nil {
			return err
		}
		address := file.Spec.GetName()
		if len(args) == 2 {
			address = args[0]
		}
		return connection.withService(command, address, func(s *serviceHandle) error {
			if s.ended() {
				return s.endedError()
			}
			file.Spec.Name = s.name()
			warnOfFixedSettings(command, service.Submission(s.name(), file.Submission), s.report.GetApplication().GetSubmission())
			if err := uploadServiceFiles(ctx, s.manager, file); err != nil {
				return err
			}
			response, err := callService(ctx, s, s.master.UpgradeService, &api.UpgradeServiceRequest{Spec: file.Spec})
			if err != nil {
				return err
			}
			words := fmt.Sprintf("Upgrading %s to version %d", s.name(), response.GetVersion())
			if response.GetUnchanged() {
				words = fmt.Sprintf("Nothing has changed since version %d of %s", response.GetVersion(), s.name())
			}
			return wait.until(s, words, atServiceVersion(response.GetVersion()))
		})
	}
	return command
}

// warnOfFixedSettings reports the keys of a file that belong to the application, which an upgrade keeps.
func warnOfFixedSettings(command *cobra.Command, wanted, running *api.Submission) {
	tags := func(s *api.Submission) []string {
		return slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToLower(strings.Join(s.GetTags(), ",")), ",")))
	}
	for _, setting := range []struct {
		key, remedy string
		changed     bool
	}{
		{"queue", "use `clew application -changeQueue`", wanted.GetQueue() != running.GetQueue()},
		{"priority", "use `clew application -updatePriority`", wanted.GetPriority() != running.GetPriority()},
		{"lifetime", "use `clew application -updateLifetime`", wanted.GetLifetimeMs() != running.GetLifetimeMs()},
		{"label", "give each component a `label`", wanted.GetLabel() != running.GetLabel()},
		{"tags", "stop the service and start it again", !slices.Equal(tags(wanted), tags(running))},
		{"viewers", "stop the service and start it again", !proto.Equal(wanted.GetViewAcl(), running.GetViewAcl())},
		{"modifiers", "stop the service and start it again", !proto.Equal(wanted.GetModifyAcl(), running.GetModifyAcl())},
		{"master-memory", "stop the service and start it again", wanted.GetMasterResource().GetMemoryMb() != running.GetMasterResource().GetMemoryMb()},
	} {
		if setting.changed {
			warn(command, "an upgrade leaves `%s` as it is; to change it, %s", setting.key, setting.remedy)
		}
	}
}
