package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/when"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/text"
)

const (
	// servicePause keeps a busy service, or one with no master, from being asked without a break.
	servicePause = 100 * time.Millisecond
	// failuresAwaited is how often one instance may fail before a command stops waiting for it.
	failuresAwaited = 5
)

// serviceGoal says whether a change has taken effect, or why it will not.
type serviceGoal func(*api.ServiceStatus) (reached bool, err error)

// serviceWait is how a command that changes a service waits, and what it has told the user so far.
type serviceWait struct {
	command *cobra.Command
	detach  bool
	asJSON  *bool
	timeout time.Duration

	said     map[string]string // The last words on each subject.
	failures map[string]int    // By instance.
}

func addServiceWaitFlags(command *cobra.Command) *serviceWait {
	w := &serviceWait{command: command, asJSON: addJSONFlag(command), said: map[string]string{}, failures: map[string]int{}}
	command.Flags().BoolVar(&w.detach, "detach", false, "return once the change is accepted")
	command.Flags().Func("timeout", "stop waiting after this `TIME`, such as 5m; the change goes on", func(value string) (err error) {
		w.timeout, err = when.Duration(value)
		return err
	})
	return w
}

func componentIsSettled(component *api.ServiceStatus_Component) bool {
	return component.GetReady() == component.GetCount() && len(component.GetInstances()) == int(component.GetCount())
}

func serviceIsReady(status *api.ServiceStatus) bool {
	return status.GetPhase() == api.ServicePhase_SERVICE_PHASE_READY &&
		!slices.ContainsFunc(status.GetComponents(), func(c *api.ServiceStatus_Component) bool { return !componentIsSettled(c) })
}

// until tells of a service's progress on standard error until a goal is reached, and prints its status then.
func (w *serviceWait) until(s *serviceHandle, opening string, goal serviceGoal) error {
	ctx := w.command.Context()
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.timeout)
		defer cancel()
	}
	if w.say("", opening); w.detach && !*w.asJSON {
		return nil
	}
	for digest, first := "", true; ; time.Sleep(servicePause) {
		status, newDigest, err := s.describe(ctx, digest)
		switch digest = newDigest; {
		case ctx.Err() != nil:
			return fmt.Errorf("the change to %s is not done after %s, and goes on; see `clew service status %s` and `clew explain %[3]s`", s.name(), w.timeout, s.id())
		case api.Retryable(err):
			w.say("master", "Waiting: "+err.Error())
			continue
		case err != nil:
			return err
		case w.detach:
			return printServiceStatus(w.command, status, true)
		}
		stuck := w.tell(s, status, first)
		first = first && len(status.GetComponents()) == 0
		switch reached, err := goal(status); {
		case reached:
			return printServiceStatus(w.command, status, *w.asJSON)
		case s.ended():
			return s.endedError()
		case err != nil || stuck != nil:
			return errors.Join(err, stuck)
		}
	}
}

func (w *serviceWait) say(subject, words string) {
	if w.said[subject] != words {
		w.said[subject] = words
		w.command.PrintErrln(text.Lines(words))
	}
}

// tell prints what has changed. It returns an error once there is no point in waiting on.
func (w *serviceWait) tell(s *serviceHandle, status *api.ServiceStatus, first bool) (stuck error) {
	if status.GetPhase() == api.ServicePhase_SERVICE_PHASE_NO_MASTER && status.GetMessage() != "" {
		w.say("master", "Waiting: "+status.GetMessage())
	}
	// While it starts or rolls, the master itself gives up, and its message has the cause.
	judged := status.GetPhase() == api.ServicePhase_SERVICE_PHASE_DEGRADED || status.GetPhase() == api.ServicePhase_SERVICE_PHASE_ROLLING_BACK
	for _, failure := range status.GetFailures() {
		subject, words := "failure of "+failure.GetContainerId(), failure.GetInstance()+" failed: "+render.Gist(failure.GetMessage())
		if w.said[subject] != "" || first {
			w.said[subject] = words
			continue
		}
		w.say(subject, words)
		if w.failures[failure.GetInstance()]++; judged && w.failures[failure.GetInstance()] >= failuresAwaited {
			stuck = fmt.Errorf("%s has failed %d times, and %s goes on trying; the last time, it %s", failure.GetInstance(), failuresAwaited, s.name(), failure.GetMessage())
		}
	}
	for _, component := range status.GetComponents() {
		waiting := 0
		for _, instance := range component.GetInstances() {
			subject, words := instance.GetName()+" "+instance.GetContainerId(), render.InstanceNews(instance)
			if instance.GetPhase() == api.InstancePhase_INSTANCE_PHASE_WAITING {
				if waiting++; waiting > 1 { // The others wait behind it.
					continue
				}
			}
			if instance.GetPhase() == api.InstancePhase_INSTANCE_PHASE_FAILED && judged {
				stuck = fmt.Errorf("%s has failed, and %s; see `clew service status %s`", instance.GetName(), instance.GetDetail(), s.id())
			}
			if phase := instance.GetPhase(); first && (phase == api.InstancePhase_INSTANCE_PHASE_READY || phase == api.InstancePhase_INSTANCE_PHASE_SUCCEEDED) {
				w.said[subject] = words
			}
			w.say(subject, words)
		}
	}
	return stuck
}

// describe returns a service's status, once its digest is another than the one given or after a few
// seconds. If the service has no master, the status is told from its application.
func (s *serviceHandle) describe(ctx context.Context, unlessDigest string) (status *api.ServiceStatus, digest string, err error) {
	if s.report.GetApplication().GetState() == api.ApplicationState_APPLICATION_STATE_RUNNING {
		var response *api.DescribeServiceResponse
		response, err = rpc.Call(ctx, serviceCallTimeout, 0, s.master.DescribeService, &api.DescribeServiceRequest{UnlessDigest: unlessDigest})
		if status = response.GetStatus(); status != nil {
			status.ApplicationId, status.User = s.id(), s.report.GetApplication().GetUser()
			return status, response.GetDigest(), nil
		}
	}
	if err := s.refresh(ctx); err != nil {
		return nil, "", err
	}
	if s.report.GetApplication().GetState() != api.ApplicationState_APPLICATION_STATE_RUNNING {
		return serviceStatusOf(s.report), "", nil
	} else if err == nil { // Its master has just come.
		return s.describe(ctx, unlessDigest)
	}
	return nil, "", err
}

func serviceStatusOf(report *api.ApplicationReport) *api.ServiceStatus {
	app := report.GetApplication()
	status := &api.ServiceStatus{Name: app.GetSubmission().GetName(), ApplicationId: app.GetId(), User: app.GetUser(), Message: report.GetDiagnostics()}
	switch app.GetFinalStatus() {
	case api.FinalStatus_FINAL_STATUS_UNSPECIFIED:
		status.Phase = api.ServicePhase_SERVICE_PHASE_NO_MASTER
	case api.FinalStatus_FINAL_STATUS_FAILED:
		status.Phase = api.ServicePhase_SERVICE_PHASE_FAILED
	case api.FinalStatus_FINAL_STATUS_KILLED:
		status.Phase = api.ServicePhase_SERVICE_PHASE_KILLED
	default:
		status.Phase = api.ServicePhase_SERVICE_PHASE_STOPPED
	}
	return status
}
