package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
	"github.com/clew/clew/internal/cluster"
)

// killPatience is how long an interrupted `run` waits for its containers to end.
const killPatience = 20 * time.Second

var errInterrupted = errors.New("interrupted")

type runCommand struct {
	*cobra.Command
	job              *job
	console          *watch.Console
	detach, local    bool
	manager, patient *client.Client
}

func newRunCommand() *cobra.Command {
	r := &runCommand{Command: &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run copies of a command, and print their output, timeline and cost",
		Long: "Runs copies of a command, each in its own container, with no shell between. A task sees CLEW_TASK_INDEX,\n" +
			"CLEW_TASK_COUNT, CONTAINER_ID and TRACEPARENT. The tasks' standard output goes to standard output, and all\n" +
			"else to standard error. The exit status is 0 only if the application succeeded. Ctrl-C kills it.\n\n" +
			"A task of a gang also sees RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, MASTER_ADDR, MASTER_PORT and CLEW_GANG_PEERS.",
		Example: `  clew run --local -n 4 -- sh -c 'echo task $CLEW_TASK_INDEX'
  clew run -n 100 --memory 2048 --retries 2 --file job.sh -- ./job.sh
  clew run --mpi -n 16 --file solver -- ./solver
  app=$(clew run --detach --queue etl --lifetime 2h -- /opt/etl/load)`,
	}}
	flags := r.Flags()
	flags.SetInterspersed(false) // What follows the program is its own, even without --.
	jobFlags := addJobFlags(flags)
	flags.BoolVar(&r.detach, "detach", false, "print the application's id and return")
	flags.BoolVar(&r.local, "local", false, "run on a private cluster, which is removed afterwards")
	conf := flags.String("conf", "", "with --local, the `DIR` of Hadoop's XML files")
	otlp := flags.String("otlp", "", "with --local, send the trace to the collector at this `URL`")
	connection := addConnectionFlags(r.Command)
	r.RunE = func(command *cobra.Command, args []string) (err error) {
		switch {
		case r.local && (r.detach || connection.managers != "" || connection.tokenFile != ""):
			return errors.New("--local starts a cluster of its own and stops it again, so it goes with neither --detach, --rm nor --token-file")
		case !r.local && (*conf != "" || *otlp != ""):
			return errors.New("--conf and --otlp go only with --local; give them to `clew up` or `clew rm`")
		}
		if r.job, err = jobFlags.job(args); err != nil {
			return err
		}
		r.console = watch.NewConsole(command.OutOrStdout(), command.ErrOrStderr())
		// With this, a reader that has left is an error to clean up after, and not the end of the process.
		pipes := make(chan os.Signal, 1)
		signal.Notify(pipes, syscall.SIGPIPE)
		defer signal.Stop(pipes)
		interrupted, stop := untilSignal(command.Context(), r.local)
		defer stop()
		work := func(manager, patient *client.Client) error {
			r.manager, r.patient = manager, patient
			return r.run(interrupted)
		}
		if r.local {
			return withLocalCluster(interrupted, r.console, *conf, *otlp, work)
		}
		return connection.withBoth(work)
	}
	return r.Command
}

// untilSignal returns a context that Ctrl-C or SIGTERM ends and, if asked, a hang-up that nohup does
// not hide. A second signal ends the process.
func untilSignal(ctx context.Context, hangUp bool) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if hangUp && !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, signals...)
	// Not at once, because timeout(1) signals a process and then its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx, stop
}

func (r *runCommand) run(interrupted context.Context) error {
	if err := r.job.prepare(interrupted, r.manager); interrupted.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return err
	}
	// A submission is not cut short: it might take effect all the same, and go on unseen.
	id := r.job.submission.GetApplicationId()
	submitted, err := r.manager.Submit(r.Context(), r.job.submission, r.job.MasterLaunch())
	if api.Retryable(err) {
		return fmt.Errorf("%w; if the submission arrived, it is %s", err, id)
	} else if err != nil {
		return err
	}
	if !r.detach {
		r.console.Note("Submitted %s to %s: %s of %s", id, submitted.GetQueue(), render.Count(r.job.Count, "task"), cluster.Describe(r.job.Resource))
	}
	if submitted.GetDiagnostics() != "" {
		r.console.Note("Waiting: %s", submitted.GetDiagnostics())
	}
	if r.detach {
		return write(r.Command, id+"\n")
	}
	return r.follow(interrupted, id)
}

func (r *runCommand) follow(interrupted context.Context, id string) error {
	ctx, giveUp := context.WithCancelCause(r.Context())
	defer giveUp(nil)
	defer context.AfterFunc(interrupted, func() {
		if err := r.kill(id, "`"+r.CommandPath()+"` was interrupted"); err != nil {
			giveUp(err)
			return
		}
		time.AfterFunc(killPatience, func() { giveUp(fmt.Errorf("%s is killed, and some of its containers are still stopping", id)) })
	})()

	if r.local && r.job.Gang {
		go r.killIfTooLarge(ctx, id)
	}
	incomplete, err := watch.Job(ctx, r.patient, r.console, id, r.job.Count)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return cmp.Or(r.kill(id, "nothing reads the output of `"+r.CommandPath()+"` any more"), fmt.Errorf("%s is killed, because nothing reads its output", id))
	case err != nil && (ctx.Err() != nil || r.local):
		return err
	case err != nil:
		return fmt.Errorf("%w; %s goes on, and `clew logs %[2]s --follow` shows it", err, id)
	}
	return r.summarize(ctx, id, incomplete)
}

// killIfTooLarge ends a gang that waits for a larger cluster, which a private one never becomes.
func (r *runCommand) killIfTooLarge(ctx context.Context, id string) {
	for commit := range r.patient.Events(ctx, &api.StreamEventsRequest{ApplicationId: id, Follow: true, Kinds: []string{"wait_changed"}}) {
		for _, event := range commit.GetEvents() {
			if wait := event.GetWaitChanged().GetWait(); wait.GetReason() == api.WaitReason_WAIT_REASON_GANG_TOO_LARGE {
				gang := wait.GetGang()
				_ = r.kill(id, fmt.Sprintf("this machine has room for %d of the gang's %d tasks; lower -n, --memory or --vcores", gang.GetRoom(), gang.GetMembers()))
				return
			}
		}
	}
}

func (r *runCommand) kill(id, reason string) error {
	if _, err := r.manager.KillApplication(r.Context(), &api.KillApplicationRequest{ApplicationId: id, Reason: reason}); err != nil {
		return fmt.Errorf("%s may still be running: %w; then run `clew application -kill %[1]s`", id, err)
	}
	return nil
}

// summarize prints the timeline and the cost, and returns an error unless the application succeeded.
func (r *runCommand) summarize(ctx context.Context, id string, incomplete int) error {
	var trace *api.GetTraceResponse
	var traceErr error
	var asking sync.WaitGroup
	asking.Go(func() { trace, traceErr = r.patient.GetTrace(ctx, &api.GetTraceRequest{ApplicationId: id}) })
	response, err := r.patient.GetApplication(ctx, &api.GetApplicationRequest{ApplicationId: id})
	if asking.Wait(); err != nil {
		return err
	}
	if traceErr != nil {
		r.console.Note("There is no timeline: %v", traceErr)
	} else {
		r.console.Note("\n%s", render.Timeline(trace.GetTrace(), watch.Columns(r.ErrOrStderr())))
	}
	report := response.GetReport()
	app, usage := report.GetApplication(), report.GetUsage()
	r.console.Note("%s %s in %s: %s MB-seconds, %s vcore-seconds", id, render.FinalStatus(app),
		render.Duration(app.GetClosedMs()-app.GetSubmittedMs()), render.Seconds(usage.GetMbMs()), render.Seconds(usage.GetVcoreMs()))
	switch {
	case app.GetFinalStatus() != api.FinalStatus_FINAL_STATUS_SUCCEEDED:
		return errors.New(cmp.Or(strings.TrimSpace(report.GetDiagnostics()), "the application did not succeed") + r.job.hint(app))
	case incomplete > 0:
		return fmt.Errorf("the application succeeded, but %s could not be read to the end; try `clew logs %s`", render.Count(incomplete, "log"), id)
	}
	return nil
}

// hint suggests what was meant by a program that could not be launched.
func (j *job) hint(app *api.Application) string {
	program := j.Command[0]
	if app.GetFirstFailure().GetExit().GetReason() != api.ExitReason_EXIT_REASON_LAUNCH_FAILED || strings.HasPrefix(program, "./") {
		return ""
	}
	if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && !strings.Contains(program, "/") {
		return fmt.Sprintf("\nTo run the file of that name in this folder, use `--file %[1]s -- ./%[1]s`.", program)
	}
	if len(j.Command) == 1 && strings.Contains(program, " ") {
		return "\nNo shell reads the command; for one that does, use `-- sh -c 'COMMAND'`."
	}
	return ""
}
