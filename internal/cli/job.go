package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cli/when"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/text"
)

// Four tasks and their master fit in the share of a 4 GB laptop that a node offers.
const (
	defaultTaskMB   = 512
	defaultMasterMB = 256
)

// jobFlags are the flags of `run` that describe the application.
type jobFlags struct {
	set                                      *pflag.FlagSet
	gang, mpi                                bool
	count, retries                           int
	memoryMB, vcores, masterMB               int64
	priority, masterAttempts                 int32
	failureWindow                            string
	queue, name, label, lifetime, visibility string
	resources, tags, files, archives, env    []string
}

func addJobFlags(flags *pflag.FlagSet) *jobFlags {
	f := &jobFlags{set: flags}
	flags.IntVarP(&f.count, "tasks", "n", 1, "run `N` copies of the command")
	flags.Int64Var(&f.memoryMB, "memory", defaultTaskMB, "each task's memory, in `MB`")
	flags.Int64Var(&f.vcores, "vcores", 1, "give each task `N` vcores")
	flags.StringArrayVar(&f.resources, "resource", nil, "give each task `NAME=N` of a named resource (repeatable)")
	flags.Int64Var(&f.masterMB, "am-memory", defaultMasterMB, "the master's memory, in `MB`")
	flags.Int32Var(&f.masterAttempts, "am-attempts", 0, "give up when the master has failed `N` times (default: as the cluster says)")
	flags.StringVar(&f.failureWindow, "am-failure-window", "", "count only the master's failures of the last `TIME`, such as 10m")
	flags.StringVar(&f.queue, "queue", "", "submit to this `QUEUE` (default: as the placement rules say)")
	flags.StringVar(&f.name, "name", "", "the application's `NAME` (default: the program's)")
	flags.Int32Var(&f.priority, "priority", 0, "the application's `PRIORITY`; the higher is served first")
	flags.StringArrayVar(&f.tags, "tag", nil, "a `TAG` to find it and bill it by (repeatable)")
	flags.StringVar(&f.label, "label", "", "run on the nodes with this `LABEL`")
	flags.StringArrayVar(&f.files, "file", nil, "put the file at this `PATH[#NAME]` or URL in each task's folder (repeatable)")
	flags.StringArrayVar(&f.archives, "archive", nil, "unpack the archive at this `PATH[#NAME]` or URL into a folder of its name (repeatable)")
	flags.StringVar(&f.visibility, "visibility", "application", "`WHO` shares a node's copy of each file: this application, all of yours (private), or public")
	flags.StringArrayVar(&f.env, "env", nil, "set `K=V` for each task; K alone passes on your own value (repeatable)")
	flags.IntVar(&f.retries, "retries", 0, "try a failed task `N` more times")
	flags.BoolVar(&f.gang, "gang", false, "start all tasks together or none, and all again if one fails")
	flags.BoolVar(&f.mpi, "mpi", false, "run an MPICH program as a gang, one rank to a task")
	flags.StringVar(&f.lifetime, "lifetime", "", "kill the application after this `TIME`, such as 90s or 2h")
	return f
}

// job is an application that has passed every check that needs no cluster.
type job struct {
	shell.Job
	submission *api.Submission
	uploads    []upload
	visibility api.Visibility
}

func (f *jobFlags) job(command []string) (*job, error) {
	if len(command) == 0 {
		return nil, errors.New("give the command to run after --, as in `clew run -n 4 -- hostname`")
	}
	named, err := namedResources(f.resources)
	if err := errors.Join(err, atLeastOne("--memory", f.memoryMB), atLeastOne("--vcores", f.vcores), atLeastOne("--am-memory", f.masterMB)); err != nil {
		return nil, err
	}
	j := &job{
		Job: shell.Job{Command: command, Count: f.count, Retries: f.retries, Gang: f.gang || f.mpi, MPI: f.mpi, Environment: map[string]string{},
			Resource: &api.Resource{MemoryMb: f.memoryMB, Vcores: f.vcores, Named: named}},
		submission: &api.Submission{Name: f.name, Type: shell.ApplicationType, Queue: f.queue, Tags: f.tags, Label: f.label,
			MasterResource: &api.Resource{MemoryMb: f.masterMB, Vcores: 1}, KeepContainers: true, MaxAttempts: f.masterAttempts,
			Traceparent: strings.ToValidUTF8(os.Getenv("TRACEPARENT"), "")},
	}
	if f.name == "" {
		j.submission.Name = text.Cut(filepath.Base(command[0]), 128)
	}
	if f.set.Changed("priority") {
		j.submission.Priority = &f.priority
	}
	if f.set.Changed("lifetime") {
		lifetime, err := when.Duration(f.lifetime)
		if err != nil {
			return nil, fmt.Errorf("--lifetime: %w", err)
		}
		j.submission.LifetimeMs = lifetime.Milliseconds()
	}
	if f.set.Changed("am-failure-window") {
		window, err := when.Duration(f.failureWindow)
		if err != nil {
			return nil, fmt.Errorf("--am-failure-window: %w", err)
		}
		j.submission.FailureWindowMs = window.Milliseconds()
	}
	for _, pair := range f.env {
		name, value, given := strings.Cut(pair, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return nil, fmt.Errorf("--env %.40q has no value, here or in your environment; write K=V", name)
			}
		}
		j.Environment[name] = value
	}
	if j.visibility, err = parseVisibility(f.visibility); err != nil {
		return nil, err
	}
	if err := errors.Join(j.addFiles(f.files, api.FileType_FILE_TYPE_FILE), j.addFiles(f.archives, api.FileType_FILE_TYPE_ARCHIVE)); err != nil {
		return nil, err
	}
	if err := j.Validate(); err != nil {
		return nil, err
	}
	return j, j.checkProgram()
}

func atLeastOne(flag string, value int64) error {
	if value < 1 || value > cluster.MaxAmount {
		return fmt.Errorf("%s %d is out of range; give 1 to %d", flag, value, int64(cluster.MaxAmount))
	}
	return nil
}

func namedResources(pairs []string) (map[string]int64, error) {
	named := map[string]int64{}
	for _, pair := range pairs {
		name, amount, _ := strings.Cut(pair, "=")
		number, err := strconv.ParseInt(amount, 10, 64)
		switch {
		case err != nil || name == "" || number < 0:
			return nil, fmt.Errorf("--resource %.100q is not a name and a whole number, such as yarn.io/gpu=2", pair)
		case name == "memory" || name == "memory-mb" || name == "vcores":
			return nil, fmt.Errorf("--resource is for named resources; %s has a flag of its own", name)
		}
		named[name] = number
	}
	return named, nil
}

// checkProgram refuses a relative path to a program that no task would find.
func (j *job) checkProgram() error {
	program := j.Command[0]
	if !strings.Contains(program, "/") || !filepath.IsLocal(program) {
		return nil
	}
	holds := func(name string) bool { return strings.HasPrefix(path.Clean(program)+"/", name+"/") }
	if slices.ContainsFunc(j.uploads, func(u upload) bool { return holds(u.name) }) ||
		slices.ContainsFunc(j.Files, func(file *api.File) bool { return holds(file.GetName()) }) {
		return nil
	}
	return fmt.Errorf("a task starts in a folder of its own, where %s is missing; send it with `--file %s -- ./%s`, or give an absolute path that every node has",
		program, program, path.Base(program))
}

// checkSize refuses a container that the cluster would never grant. In the maximum, 0 is no limit.
func checkSize(what string, size, maximum *api.Resource, memoryFlag string) error {
	exceeds := func(amount, limit int64) bool { return limit > 0 && amount > limit }
	flag := ""
	for _, name := range slices.Sorted(maps.Keys(size.GetNamed())) {
		if exceeds(size.GetNamed()[name], maximum.GetNamed()[name]) {
			flag = "--resource " + name
		}
	}
	if exceeds(size.GetVcores(), maximum.GetVcores()) {
		flag = "--vcores"
	}
	if exceeds(size.GetMemoryMb(), maximum.GetMemoryMb()) {
		flag = memoryFlag
	}
	if flag == "" {
		return nil
	}
	return fmt.Errorf("%s of %s is above the maximum allocation of %s; lower %s, or add a larger node or raise yarn.scheduler.maximum-allocation-*",
		what, cluster.Describe(size), cluster.Describe(maximum), flag)
}

// prepare gets an id, checks the sizes and sends the files. After it, only the submission is left.
func (j *job) prepare(ctx context.Context, manager *client.Client) error {
	issued, err := manager.NewApplication(ctx, &api.NewApplicationRequest{})
	if err != nil {
		return err
	}
	j.submission.ApplicationId = issued.GetApplicationId()
	if err := checkSize("a task", j.Resource, issued.GetMaximumAllocation(), "--memory"); err != nil {
		return err
	}
	if err := checkSize("a master", j.submission.GetMasterResource(), issued.GetMaximumAllocation(), "--am-memory"); err != nil {
		return err
	}
	for _, u := range j.uploads {
		file, err := manager.Upload(ctx, u.path)
		if err != nil {
			return err
		}
		file.Name, file.Type, file.Visibility = u.name, u.kind, j.visibility
		j.Files = append(j.Files, file)
	}
	return j.Validate()
}
