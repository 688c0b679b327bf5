// Package shell is the built-in master that runs copies of one command, each in its own container.
//
// A task that is preempted, lost or never launched always runs again. One that fails by its own
// fault runs again up to Job.Retries times. The job succeeds if every task does. A restarted master
// adopts the running tasks and repeats none that has finished.
//
// The tasks of a gang start together, and all run again if one does not succeed.
package shell

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/am/internal/member"
	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

// ApplicationType is the type under which a Job is submitted.
const ApplicationType = "shell"

const (
	maxTasks   = 1_000_000
	maxRetries = 1000
	maxFiles   = 1000
	// maxMembers keeps a gang's layout inside what a master may save.
	maxMembers = 4096
	// maxStringBytes keeps an argument or a variable under Linux's limit of 128 KiB for one.
	maxStringBytes = 127 << 10
	// maxSpecBytes keeps the master's launch spec inside one commit.
	maxSpecBytes = 512 << 10

	taskPrefix    = "task "
	indexVariable = "CLEW_TASK_INDEX"
	countVariable = "CLEW_TASK_COUNT"
)

// Job is a command, and how to run it.
type Job struct {
	// Command is a program and its arguments, which no shell reads.
	Command []string
	// Count is the number of tasks, from 1 to 1,000,000.
	Count int
	// Resource is the size of each task's container.
	Resource *api.Resource
	// Label is the label of the nodes that may run the tasks. Empty takes the application's.
	Label string
	// Retries is how many times a task that fails by its own fault runs again, at most 1,000.
	Retries int
	// Environment is added to each task's. The log keeps the values sealed.
	Environment map[string]string
	// Files are put in each task's working folder. At most 1,000.
	Files []*api.File
	// Gang starts all the tasks together, at most 4,096, and tells each where the others are. Retries
	// then counts failures of the gang.
	Gang bool
	// MPI also serves PMI-1 to each task, as mpiexec does. It needs Gang.
	MPI bool
}

// Validate refuses a job that cannot run. Its errors hold no environment values.
func (j Job) Validate() error {
	switch {
	case len(j.Command) == 0 || j.Command[0] == "":
		return invalid("the job has no command; give a program and its arguments")
	case j.Count < 1 || j.Count > maxTasks:
		return invalid("a job has from 1 to %d tasks, not %d", maxTasks, j.Count)
	case j.Gang && j.Count > maxMembers:
		return invalid("a gang has at most %d tasks, not %d; use fewer and larger ones", maxMembers, j.Count)
	case j.MPI && !j.Gang:
		return invalid("an MPI job is a gang; set Gang too")
	case j.Retries < 0 || j.Retries > maxRetries:
		return invalid("a task has from 0 to %d retries, not %d", maxRetries, j.Retries)
	case j.Resource.GetMemoryMb() < 0 || j.Resource.GetVcores() < 0:
		return invalid("a task cannot have %d MB and %d vcores; neither may be negative", j.Resource.GetMemoryMb(), j.Resource.GetVcores())
	case len(j.Files) > maxFiles:
		return invalid("a job has at most %d files, not %d; send them in an archive", maxFiles, len(j.Files))
	}
	for i, argument := range j.Command {
		if fault := faultOf(argument); fault != "" {
			return invalid("argument %d of the command %s; send it in a file", i, fault)
		}
	}
	if fault := faultOf(j.Label); fault != "" {
		return invalid("the label %s", fault)
	}
	for _, name := range slices.Sorted(maps.Keys(j.Resource.GetNamed())) {
		if amount := j.Resource.GetNamed()[name]; name == "" || strings.Contains(name, "=") || faultOf(name) != "" || amount < 0 {
			return invalid("a task cannot have %d of the resource %.100q; give a name and an amount from 0", amount, name)
		}
	}
	if err := j.validateEnvironment(); err != nil {
		return err
	}
	if err := j.validateFiles(); err != nil {
		return err
	}
	if size := proto.Size(j.MasterLaunch()); size > maxSpecBytes {
		return invalid("the command, the environment and the list of files take %d bytes, and the limit is %d; send the bulk in a file", size, maxSpecBytes)
	}
	return nil
}

func (j Job) validateEnvironment() error {
	for _, name := range slices.Sorted(maps.Keys(j.Environment)) {
		if name == "" || strings.Contains(name, "=") || faultOf(name) != "" {
			return invalid("%.100q cannot name an environment variable; use letters, digits and underscores", name)
		}
		if name == indexVariable || name == countVariable || j.Gang && member.Sets(name, j.MPI) {
			return invalid("clew sets %s for each task; use another name", name)
		}
		if fault := faultOf(name + j.Environment[name]); fault != "" {
			return invalid("the value of %.100q %s; send it in a file", name, fault)
		}
	}
	return nil
}

func (j Job) validateFiles() error {
	names := map[string]bool{}
	for _, file := range j.Files {
		name := file.GetName()
		if fault := faultOf(name + " " + file.GetUrl() + " " + file.GetSourceName()); fault != "" {
			return invalid("the name or the URL of the file %.100q %s", name, fault)
		}
		if name == "" || file.GetUrl() == "" {
			return invalid("a file needs a name and a URL, and has %.100q and %.100q", name, text.PublicURL(file.GetUrl()))
		}
		if names[name] {
			return invalid("two files are named %.100q; rename one", name)
		}
		names[name] = true
	}
	return nil
}

// faultOf says why a string could not reach a task exactly as it is, or returns "".
func faultOf(s string) string {
	switch {
	case !utf8.ValidString(s):
		return "is not UTF-8"
	case strings.Contains(s, "\x00"):
		return "holds a NUL character"
	case len(s) > maxStringBytes:
		return "is longer than " + strconv.Itoa(maxStringBytes) + " bytes"
	}
	return ""
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorKind_ERROR_KIND_INVALID, format, args...)
}

func (j Job) taskLaunch(index int) *api.LaunchSpec {
	environment := map[string]string{indexVariable: strconv.Itoa(index), countVariable: strconv.Itoa(j.Count)}
	maps.Copy(environment, j.Environment)
	spec := &api.LaunchSpec{Arguments: j.Command, Environment: environment, Files: j.Files}
	if j.Gang {
		spec.Builtin, spec.Arguments = true, member.Arguments(index, j.MPI, j.Command)
	}
	return spec
}

func taskName(index int) string { return taskPrefix + strconv.Itoa(index) }

// TaskIndex returns the CLEW_TASK_INDEX of the task with a name, such as 3 for "task 3". Every try
// of a task has the same name.
func TaskIndex(task string) (int, bool) {
	index, err := strconv.Atoi(strings.TrimPrefix(task, taskPrefix))
	if err != nil || index < 0 || taskName(index) != task {
		return 0, false
	}
	return index, true
}
