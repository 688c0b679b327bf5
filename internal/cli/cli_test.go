package cli

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/config"
)

const someApp = "application_1410901177871_0001"

// isolate gives a test an empty home and working folder, and a manager's address at which nothing can listen.
func isolate(t *testing.T) (data string) {
	t.Chdir(t.TempDir())
	state := t.TempDir()
	for name, value := range map[string]string{"XDG_STATE_HOME": state, "CLEW_RM": "127.0.0.1:0", "CLEW_TOKEN_FILE": "", "HADOOP_CONF_DIR": "", "HADOOP_USER_NAME": ""} {
		t.Setenv(name, value)
	}
	data = filepath.Join(state, "clew")
	require.NoError(t, os.Mkdir(data, 0o700))
	return data
}

func clew(t *testing.T, line string) (stdout, stderr string, status int) {
	var out, errOut bytes.Buffer
	status = Main(t.Context(), strings.Fields(strings.ReplaceAll(line, "APP", someApp)), &out, &errOut)
	return out.String(), errOut.String(), status
}

func TestBadInputGetsOneLineBeforeAnyCall(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		"run":                                      "give the command to run",
		"run -n 0 -- true":                         "from 1 to 1000000 tasks",
		"run -n many -- true":                      `invalid argument "many"`,
		"run --memory 0 -- true":                   "--memory 0 is out of range",
		"run --resource gpu -- true":               "such as yarn.io/gpu=2",
		"run --resource vcores=2 -- true":          "a flag of its own",
		"run --lifetime 90 -- true":                "such as 90s",
		"run --env NOT_SET_ANYWHERE -- true":       "write K=V",
		"run --file gone.txt -- true":              `the file "gone.txt" does not exist`,
		"run --archive /dev/null -- true":          "ends in .zip",
		"run -- ./job.sh":                          "--file ./job.sh -- ./job.sh",
		"run --local --detach -- true":             "neither --detach",
		"run --otlp http://127.0.0.1:0 -- true":    "only with --local",
		"run --rm ftp://x -- true":                 "not an address",
		"run --token-file gone -- true":            "reading the token",
		"up --listen 127.0.0.1:0 --nodes -1":       "--nodes -1 is out of range",
		"up --listen 127.0.0.1:0 --node-memory 0":  "--node-memory 0 is out of range",
		"rm --listen 127.0.0.1:0 --kafka=":         "name the brokers",
		"rm --listen 127.0.0.1:0 --auth kerberos":  "give token or simple",
		"rm --listen 127.0.0.1:0 --log-level loud": "give debug, info, warn or error",
		"nm --vcores -2":                           "--vcores -2 is out of range",
		"application":                              "give one of -list, -status",
		"application -list -status APP":            "give one of -list, -status",
		"application -bogus":                       "bogus; see `clew application --help`",
		"application -status":                      "needs an argument: -status",
		"application -status bogus":                "is not an application id",
		"application -kill APP bogus":              `"bogus" is not an application id`,
		"application -list -appStates BOGUS":       "give ALL or some of NEW,",
		"application -status APP -appTags x":       "-appTags goes only with -list",
		"application -movetoqueue APP":             "name the queue",
		"application -updatePriority 5":            "-appId",
		"app -appId APP -updatePriority high":      `invalid argument "high" for "-updatePriority"`,
		"app -appId APP -updateLifetime -5":        "out of range",
		"node -list -states BOGUS":                 `node state "BOGUS" is invalid`,
		"queue -status a b":                        `unexpected argument "b"`,
		"rmadmin":                                  "-refreshQueues",
		"logs":                                     "name the application",
		"logs -containerId bogus":                  "is not a container id",
		"logs APP -containerId container_1_1_1_1":  "is not a container of",
		"logs APP --follow -size 5":                "--follow goes with neither",
		"explain":                                  "give one application id",
		"trace 12":                                 "is not an application id",
		"events --kind ended":                      "container_ended",
		"events --since yesterday":                 "such as 2026-03-01T09:30:00Z",
		"usage --since 1h --until 2h":              "as in --since 2h --until 1h",
		"usage --since=":                           "--since is empty",
		"audit export --until=":                    "--until is empty",
		"trace --export --since=":                  "--since is empty",
		"events --node=":                           "--node is empty",
		"events --kind=":                           "--kind is empty",
		"state --at=":                              "--at is empty",
		"usage --by team":                          "queue, user, tag or app",
		"usage --json --csv":                       "not both",
		"state --at noon":                          "or the number of a slot",
		"state --data nowhere":                     "there is no log",
		"state --topic t":                          "only with --kafka",
		"token":                                    "give --user NAME",
		"token --node --admin":                     "give --user NAME",
		"token --user a,b":                         "not a user's name",
		"token --user a":                           "there is no cluster key",
	} {
		stdout, stderr, status := clew(t, line)
		require.Equal(t, 1, status, line)
		require.Empty(t, stdout, line)
		require.Contains(t, stderr, want, line)
		require.Regexp(t, `^clew: .*\n$`, stderr, line)
	}
}

func TestALocalRunThatIsInterruptedWhileStartingSaysSo(t *testing.T) {
	isolate(t)
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stderr bytes.Buffer
	require.Equal(t, 1, Main(ctx, []string{"run", "--local", "--", "true"}, &stderr, &stderr))
	require.Equal(t, "clew: interrupted\n", stderr.String())
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, command := range newRootCommand().Commands() {
		if command.HasSubCommands() || command.Name() == "version" {
			continue
		}
		stdout, _, status := clew(t, command.Name()+" --help")
		require.Zero(t, status)
		require.Contains(t, stdout, "Examples:\n", command.Name())
	}
	stdout, _, _ := clew(t, "logs -help")
	require.Contains(t, stdout, " -log_files FILES")
}

func TestYarnOptionsAreRespelled(t *testing.T) {
	for line, want := range map[string]string{
		"logs -applicationId a -am -1 -size -5":    "logs --applicationId a --am -1 --size -5",
		"logs -log_files stdout stderr -f --rm -x": "logs --log_files stdout --log_files stderr -f --rm -x",
		"application -kill a b -json":              "application --kill a --kill b --json",
		"queue -list all":                          "queue --list all",
		"run -n4 -- ls -list":                      "run -n4 -- ls -list",
	} {
		args := strings.Fields(line)
		command, _, err := newRootCommand().Find(args)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(respellYarnOptions(command, args), " "))
	}
}

func TestDefaultTokenGoesOnlyToLoopback(t *testing.T) {
	data := isolate(t)
	token := auth.NewKey().Sign(&api.Claims{Admin: true})
	require.NoError(t, os.WriteFile(filepath.Join(data, adminTokenName), []byte("\uFEFF"+token+"\r\n"), 0o600))
	for managers, sent := range map[string]bool{
		"http://127.0.0.1:1": true, "localhost:1, https://[::1]:1": true,
		"rm.invalid:1": false, "127.0.0.1:1,rm.invalid:1": false, "http://127.0.0.1.invalid": false, "http://127.0.0.1@rm.invalid": false,
	} {
		options, err := (&connection{managers: managers}).options()
		require.NoError(t, err)
		require.Equal(t, sent, options.Token == token, managers)
	}
}

func TestTokenIsSignedOffline(t *testing.T) {
	key, err := auth.ReadOrCreateKey(filepath.Join(isolate(t), clusterKeyName))
	require.NoError(t, err)
	stdout, _, _ := clew(t, "token --user etl --admin --lifetime 1d")
	claims, err := key.Verify(strings.TrimSpace(stdout), time.Now().Add(23*time.Hour))
	require.NoError(t, err)
	require.Equal(t, []any{api.TokenKind_TOKEN_KIND_USER, "etl", true}, []any{claims.GetKind(), claims.GetSubject(), claims.GetAdmin()})
	_, err = key.Verify(strings.TrimSpace(stdout), time.Now().Add(25*time.Hour))
	require.ErrorContains(t, err, "expired")
}

func TestMachineMemoryRespectsCgroups(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		8192: {"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"},
		2048: {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "4294967296\n", "sys/fs/cgroup/a/memory.max": "2147483648\n"},
		1024: {"proc/self/cgroup": "3:cpu:/x\n2:memory:/docker/x\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1073741824\n"},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:        8388608 kB\nMemFree: 1 kB\n")}}
		for name, content := range files {
			root[name] = &fstest.MapFile{Data: []byte(content)}
		}
		got, err := machineMemoryMB(root)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestNodeFlagWinsOverFile(t *testing.T) {
	command := &cobra.Command{}
	flags := addNodeFlags(command, "", "")
	require.NoError(t, command.ParseFlags([]string{"--memory=1000", "--resource=gpu=0"}))
	options, err := flags.options(config.Node{MemoryMB: 2000, Vcores: 3, Resources: map[string]int64{"gpu": 4, "disk": 5}}, 1)
	require.NoError(t, err)
	capacity := options.Capacity
	require.Equal(t, []any{int64(1000), int64(3), map[string]int64{"gpu": 0, "disk": 5}}, []any{capacity.GetMemoryMb(), capacity.GetVcores(), capacity.GetNamed()})
}

func TestJobTakesItsFlagsLiterally(t *testing.T) {
	isolate(t)
	t.Setenv("PASSED", "on")
	for _, name := range []string{"a,b#c", "tools.tgz"} {
		require.NoError(t, os.WriteFile(name, nil, 0o600))
	}
	set := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags := addJobFlags(set)
	require.NoError(t, set.Parse([]string{"--env", `K=a,"b"=c`, "--env", "PASSED", "--file", "a,b#c", "--archive", "tools.tgz#t", "--priority", "0",
		"--am-attempts", "5", "--am-failure-window", "10m"}))
	job, err := flags.job([]string{"./t/bin/go"})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"K": `a,"b"=c`, "PASSED": "on"}, job.Environment)
	require.Equal(t, []upload{{"a,b#c", "a,b#c", api.FileType_FILE_TYPE_FILE}, {"tools.tgz", "t", api.FileType_FILE_TYPE_ARCHIVE}}, job.uploads)
	require.NotNil(t, job.submission.Priority, "0 differs from the queue's default")
	require.EqualValues(t, 5, job.submission.GetMaxAttempts())
	require.EqualValues(t, 600_000, job.submission.GetFailureWindowMs())
}

func TestALostContainersLogHasNoStatedLength(t *testing.T) {
	file := logFile{file: &api.LogFile{Name: "stdout", SizeBytes: -1}, container: &api.Container{Exit: &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST}}}
	require.EqualValues(t, -1, file.length(true))
	require.Zero(t, file.length(false))
}

func TestQueueIsFoundByAnUnambiguousName(t *testing.T) {
	queues := []*api.QueueStatus{{Path: "root"}, {Path: "root.a.x"}, {Path: "root.b.x"}, {Path: "root.b.xy"}}
	found, err := findQueue(queues, "a.x")
	require.NoError(t, err)
	require.Equal(t, "root.a.x", found.GetPath())
	_, err = findQueue(queues, "x")
	require.ErrorContains(t, err, "root.a.x, root.b.x")
	_, err = findQueue(queues, "y")
	require.ErrorContains(t, err, "there is no queue")
}
