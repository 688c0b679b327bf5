package shell

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/s3"
	"github.com/clew/clew/internal/text"
)

// The log keeps a master's launch spec, and a later release may have to run it: these names, and
// the flags below, can be added to but never changed.
const (
	subcommand = "shell-master"
	// environmentPrefix keeps the tasks' variables, such as GOMAXPROCS or CLEW_RM, from acting on the master.
	environmentPrefix = "CLEW_TASK_ENV_"
	// urlPrefix and a file's index name its whole URL, if that has a secret: the log seals values, and not arguments.
	urlPrefix = "CLEW_FILE_URL_"
)

// MasterLaunch returns the launch spec of the master that runs a valid job. It lists the job's files
// too, so that the manager knows that they are in use and a missing one fails early.
func (j Job) MasterLaunch() *api.LaunchSpec {
	arguments := []string{subcommand, fmt.Sprint("--count=", j.Count), fmt.Sprint("--retries=", j.Retries),
		fmt.Sprint("--memory=", j.Resource.GetMemoryMb()), fmt.Sprint("--vcores=", j.Resource.GetVcores())}
	for _, name := range slices.Sorted(maps.Keys(j.Resource.GetNamed())) {
		arguments = append(arguments, fmt.Sprintf("--resource=%s=%d", name, j.Resource.GetNamed()[name]))
	}
	if j.Label != "" {
		arguments = append(arguments, "--label="+j.Label)
	}
	if j.Gang {
		arguments = append(arguments, "--gang", fmt.Sprint("--mpi=", j.MPI))
	}
	environment := map[string]string{}
	for i, file := range j.Files {
		if public := text.PublicURL(file.GetUrl()); public != file.GetUrl() {
			environment[urlPrefix+strconv.Itoa(i)] = file.GetUrl()
			file = proto.CloneOf(file)
			file.Url = public
		}
		// Only text that is not UTF-8 fails, and Validate refuses that. Compacting makes the text stable.
		encoded, _ := protojson.Marshal(file)
		argument := bytes.NewBufferString("--file=")
		_ = json.Compact(argument, encoded)
		arguments = append(arguments, argument.String())
	}
	for name, value := range j.Environment {
		environment[environmentPrefix+name] = value
	}
	// A file in S3 is fetched with the tasks' AWS_* variables, which the master's launch does not have.
	files := slices.DeleteFunc(slices.Clone(j.Files), func(file *api.File) bool { return s3.IsURL(file.GetUrl()) })
	return &api.LaunchSpec{Builtin: true, Arguments: slices.Concat(arguments, []string{"--"}, j.Command), Environment: environment, Files: files}
}

// parseJob is the inverse of MasterLaunch, given the arguments after the subcommand.
func parseJob(arguments, environ []string) (Job, error) {
	job := Job{Resource: &api.Resource{Named: map[string]int64{}}, Environment: map[string]string{}}
	flags := flag.NewFlagSet(subcommand, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&job.Count, "count", 0, "")
	flags.IntVar(&job.Retries, "retries", 0, "")
	flags.Int64Var(&job.Resource.MemoryMb, "memory", 0, "")
	flags.Int64Var(&job.Resource.Vcores, "vcores", 0, "")
	flags.StringVar(&job.Label, "label", "", "")
	flags.BoolVar(&job.Gang, "gang", false, "")
	flags.BoolVar(&job.MPI, "mpi", false, "")
	flags.Func("resource", "", func(value string) (err error) {
		name, amount, _ := strings.Cut(value, "=")
		job.Resource.Named[name], err = strconv.ParseInt(amount, 10, 64)
		return err
	})
	flags.Func("file", "", func(value string) error {
		file := &api.File{}
		job.Files = append(job.Files, file)
		return protojson.Unmarshal([]byte(value), file)
	})
	if err := flags.Parse(arguments); err != nil {
		return Job{}, err
	}
	job.Command = flags.Args()
	for _, variable := range environ {
		if variable, ours := strings.CutPrefix(variable, environmentPrefix); ours {
			name, value, _ := strings.Cut(variable, "=")
			job.Environment[name] = value
		}
	}
	for i, file := range job.Files {
		prefix := urlPrefix + strconv.Itoa(i) + "="
		if at := slices.IndexFunc(environ, func(variable string) bool { return strings.HasPrefix(variable, prefix) }); at >= 0 {
			file.Url = environ[at][len(prefix):]
		}
	}
	return job, job.Validate()
}
