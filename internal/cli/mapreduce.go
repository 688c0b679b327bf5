package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clew/clew/am/mapreduce"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/render"
	"github.com/clew/clew/internal/cli/watch"
)

const mapReduceHelp = `Runs a Hadoop Streaming job. The options are Streaming's, in any order. Progress and counters go to
standard error, and the exit status is 0 only if the job succeeded. Ctrl-C kills it.

  -input PATH...        files, folders or globs, in a folder that the nodes share, s3:// or hdfs://
  -output PATH          a folder that does not exist yet
  -mapper COMMAND       reads lines, and writes KEY, a tab and VALUE; no shell reads the command
  -combiner COMMAND     a reducer for parts of one map's output
  -reducer COMMAND      reads them sorted by key; or aggregate, or NONE
  -numReduceTasks N     the number of reducers and of parts (default 1); 0 writes the maps' output
  -files A,B#NAME       files or folders for each task's folder; also -file PATH...
  -archives A,B#NAME    archives, each unpacked into a folder of its name
  -cmdenv NAME=VALUE    a variable for the commands
  -D KEY=VALUE          a setting, such as mapreduce.job.queuename or mapreduce.map.memory.mb
  -conf FILE            settings in Hadoop's XML
  -fs URL               the file system of paths that name none
  -partitioner CLASS    KeyFieldBasedPartitioner
  -inputformat CLASS    KeyValueTextInputFormat or NLineInputFormat
  -lazyOutput           write no empty part
  -background           print the application's id and return`

type mapReduceCommand struct {
	*cobra.Command
	options          streamingOptions
	local            bool
	plan             *mapreduce.Plan
	files            *job // Only its files are used.
	console          *watch.Console
	manager, patient *client.Client
}

func newMapReduceCommand() *cobra.Command {
	m := &mapReduceCommand{Command: &cobra.Command{
		Use:   "mapreduce -input PATH -output PATH [options]",
		Short: "Run a Hadoop Streaming job",
		Long:  mapReduceHelp,
		Example: `  clew mapreduce --local -input docs -output counts -mapper 'tr -cs A-Za-z \n' -reducer 'uniq -c'
  clew mapreduce -files map.py,reduce.py -mapper map.py -reducer reduce.py -numReduceTasks 8 \
      -input 's3://logs/2026-*/*.gz' -output /shared/report`,
		DisableFlagParsing: true, // Hadoop's options have one dash, and some take many values.
	}}
	m.Flags().BoolVar(&m.local, "local", false, "run on a private cluster, which is removed afterwards")
	connection := addConnectionFlags(m.Command)
	m.RunE = func(command *cobra.Command, args []string) error {
		err := m.options.parse(args, m.Flags())
		switch {
		case err != nil:
			return fmt.Errorf("%w; see `clew mapreduce -help`", err)
		case m.options.help:
			return command.Help()
		case m.local && (m.options.background || connection.managers != "" || connection.tokenFile != ""):
			return errors.New("--local starts a cluster of its own and stops it again, so it goes with neither -background, --rm nor --token-file")
		}
		// With this, a reader of the progress that has left does not end the process.
		pipes := make(chan os.Signal, 1)
		signal.Notify(pipes, syscall.SIGPIPE)
		defer signal.Stop(pipes)
		interrupted, stop := untilSignal(command.Context(), m.local)
		defer stop()
		m.console = watch.NewConsole(command.OutOrStdout(), command.ErrOrStderr())
		scratch, err := os.MkdirTemp("", "clew-files-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(scratch) }()
		if err := m.check(interrupted, scratch); err != nil {
			return err
		}
		work := func(manager, patient *client.Client) error {
			m.manager, m.patient = manager, patient
			return m.run(interrupted)
		}
		if m.local {
			return withLocalCluster(interrupted, m.console, "", "", work)
		}
		return connection.withBoth(work)
	}
	return m.Command
}

// check does all that needs no cluster.
func (m *mapReduceCommand) check(ctx context.Context, scratch string) (err error) {
	if m.files, err = m.options.taskFiles(scratch); err != nil {
		return err
	}
	streaming, err := m.options.job()
	if err != nil {
		return err
	}
	if m.plan, err = streaming.Plan(ctx); ctx.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return err
	}
	if ignored := append(m.options.ignored, m.plan.Ignored...); len(ignored) > 0 {
		warn(m.Command, "these have no effect on clew: %s", strings.Join(ignored, ", "))
	}
	m.plan.Submission.Traceparent = strings.ToValidUTF8(os.Getenv("TRACEPARENT"), "")
	return nil
}

func (m *mapReduceCommand) run(interrupted context.Context) error {
	launch, err := m.prepare(interrupted)
	if interrupted.Err() != nil {
		return errInterrupted
	} else if err != nil {
		return err
	}
	// A submission is not cut short: it might take effect all the same, and go on unseen.
	id := m.plan.Submission.GetApplicationId()
	submitted, err := m.manager.Submit(m.Context(), m.plan.Submission, launch)
	if api.Retryable(err) {
		return fmt.Errorf("%w; if the submission arrived, it is %s", err, id)
	} else if err != nil {
		return err
	}
	if m.options.background {
		return write(m.Command, id+"\n")
	}
	maps, _ := m.plan.Maps()
	reducers, _ := m.plan.Reducers()
	m.console.Note("Submitted %s to %s: %s, %s", id, submitted.GetQueue(), render.Count(maps, "map"), render.Count(reducers, "reducer"))
	end, err := m.follow(interrupted, id)
	if err != nil {
		return err
	}
	if end.GetFinalStatus() == api.FinalStatus_FINAL_STATUS_SUCCEEDED {
		m.console.Note("Output directory: %s", m.plan.Output())
		return nil
	}
	if err := m.plan.Clean(m.Context()); err != nil {
		m.console.Note("%v", err)
	}
	return fmt.Errorf("%s did not succeed: %s", id, cmp.Or(strings.TrimSpace(end.GetDiagnostics()), render.Enum(end.GetFinalStatus())))
}

// prepare gets an id, checks the sizes and sends the files.
func (m *mapReduceCommand) prepare(ctx context.Context) (*api.LaunchSpec, error) {
	issued, err := m.manager.NewApplication(ctx, &api.NewApplicationRequest{})
	if err != nil {
		return nil, err
	}
	m.plan.Submission.ApplicationId = issued.GetApplicationId()
	most := issued.GetMaximumAllocation()
	err = checkContainer("the master", m.plan.Submission.GetMasterResource(), most, "yarn.app.mapreduce.am.resource.mb or .cpu-vcores")
	if count, size := m.plan.Maps(); count > 0 {
		err = cmp.Or(err, checkContainer("a map", size, most, "mapreduce.map.memory.mb or .cpu.vcores"))
	}
	if count, size := m.plan.Reducers(); count > 0 {
		err = cmp.Or(err, checkContainer("a reducer", size, most, "mapreduce.reduce.memory.mb or .cpu.vcores"))
	}
	if err != nil {
		return nil, err
	}
	files := m.files.Files
	for _, u := range m.files.uploads {
		file, err := m.manager.Upload(ctx, u.path)
		if err != nil {
			return nil, err
		}
		file.Name, file.Type = u.name, u.kind
		files = append(files, file)
	}
	for _, file := range files {
		file.Executable = true // As in YARN, so that a script needs no chmod.
	}
	return m.plan.MasterLaunch(ctx, m.manager, files)
}

// checkContainer is checkSize for a size that settings give, and not flags.
func checkContainer(what string, size, maximum *api.Resource, settings string) error {
	if err := checkSize(what, size, maximum, settings); err != nil {
		return errors.New(strings.Replace(err.Error(), "--vcores", settings, 1))
	}
	return nil
}
