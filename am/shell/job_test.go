package shell

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

func TestJobReachesItsMasterUnchanged(t *testing.T) {
	job := Job{
		Command: []string{"--count=9", "", "--", "a b", "$HOME", "é\n"}, Count: 3, Retries: 2, Label: "-gpu",
		Resource:    &api.Resource{MemoryMb: 256, Vcores: 2, Named: map[string]int64{"yarn.io/gpu": 1}},
		Environment: map[string]string{"CLEW_RM": "secret=1", "EMPTY": "", environmentPrefix + "X": "secret\n2"},
		Files:       []*api.File{{Name: `a "b", c`, Url: "upload:00", Type: api.FileType_FILE_TYPE_ARCHIVE, Executable: true, SourceName: "x.tgz", SizeBytes: 5}},
	}
	job.Files = append(job.Files, &api.File{Name: "signed", Url: "https://ada:secret@host/a?secret"})
	require.NoError(t, job.Validate())
	spec := job.MasterLaunch()
	require.True(t, spec.GetBuiltin())
	require.Equal(t, job.Files, spec.GetFiles())
	require.Equal(t, job.Command, spec.GetArguments()[len(spec.GetArguments())-len(job.Command):])
	require.NotContains(t, strings.Join(spec.GetArguments(), " "), "secret")
	require.NotContains(t, spec.GetEnvironment(), "CLEW_RM")

	environ := []string{"PATH=/bin"}
	for name, value := range spec.GetEnvironment() {
		environ = append(environ, name+"="+value)
	}
	parsed, err := parseJob(spec.GetArguments()[1:], environ)
	require.NoError(t, err)
	require.Equal(t, job.Environment, parsed.Environment)
	require.True(t, proto.Equal(job.taskLaunch(1), parsed.taskLaunch(1)))
	require.True(t, proto.Equal(job.Resource, parsed.Resource))
	require.Equal(t, []any{3, 2, "-gpu"}, []any{parsed.Count, parsed.Retries, parsed.Label})
}

// The log keeps these arguments for later releases to run.
func TestMasterArgumentsAreStable(t *testing.T) {
	job := Job{Command: []string{"true"}, Count: 2, Label: "l", Files: []*api.File{{Name: "f", Url: "upload:00"}},
		Resource: &api.Resource{MemoryMb: 64, Vcores: 1, Named: map[string]int64{"b": 2, "a": 1}}}
	require.Equal(t, `shell-master --count=2 --retries=0 --memory=64 --vcores=1 --resource=a=1 --resource=b=2 --label=l `+
		`--file={"name":"f","url":"upload:00"} -- true`, strings.Join(job.MasterLaunch().GetArguments(), " "))
}

func TestBadJobIsRefusedWithItsCause(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	for words, spoil := range map[string]func(*Job){
		"no command":                       func(j *Job) { j.Command = nil },
		"1000000 tasks, not 0":             func(j *Job) { j.Count = 0 },
		"not 1000001":                      func(j *Job) { j.Count = 1_000_001 },
		"retries, not -1":                  func(j *Job) { j.Retries = -1 },
		"negative":                         func(j *Job) { j.Resource = &api.Resource{MemoryMb: -1} },
		`resource "a=b"`:                   func(j *Job) { j.Resource = &api.Resource{Named: map[string]int64{"a=b": 1}} },
		"1 of the command is not UTF-8":    func(j *Job) { j.Command = []string{"cat", "caf\xe9"} },
		"NUL":                              func(j *Job) { j.Command = []string{"a\x00"} },
		"longer than":                      func(j *Job) { j.Command = []string{long + long} },
		"send the bulk in a file":          func(j *Job) { j.Command = []string{long, long, long, long, long, long} },
		"label is not UTF-8":               func(j *Job) { j.Label = "\xff" },
		"cannot name":                      func(j *Job) { j.Environment = map[string]string{"A=B": "secret"} },
		`value of "A" is not UTF-8`:        func(j *Job) { j.Environment = map[string]string{"A": "secret\xff"} },
		"sets CLEW_TASK_INDEX":             func(j *Job) { j.Environment = map[string]string{indexVariable: "secret"} },
		"needs a name and a URL":           func(j *Job) { j.Files = []*api.File{nil} },
		"at most 1000 files":               func(j *Job) { j.Files = make([]*api.File, 1001) },
		`two files are named "a"`:          func(j *Job) { j.Files = []*api.File{{Name: "a", Url: "u"}, {Name: "a", Url: "v"}} },
		`URL of the file "a" is not UTF-8`: func(j *Job) { j.Files = []*api.File{{Name: "a", Url: "\xff"}} },
	} {
		job := Job{Command: []string{"true"}, Count: maxTasks}
		require.NoError(t, job.Validate())
		spoil(&job)
		err := job.Validate()
		require.ErrorContains(t, err, words)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestTaskIndexReadsOnlyTaskNames(t *testing.T) {
	index, ok := TaskIndex("task 12")
	require.True(t, ok)
	require.Equal(t, 12, index)
	for _, name := range []string{"", "12", "task ", "task -1", "task +1", "task 01", "task 1 ", "map 1"} {
		_, ok := TaskIndex(name)
		require.False(t, ok, name)
	}
}
