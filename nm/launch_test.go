package nm_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/rpc"
)

func TestAContainerRunsOnceAndIsReported(t *testing.T) {
	r := startRig(t)
	require.NoDirExists(t, filepath.Join(r.options.DataDir, "supervisor"), "an idle node is one process")
	start := r.grant(sh(`echo "$PWD"; echo oops >&2`))
	id := start.GetContainerId()
	require.Nil(t, r.try(start))
	require.Nil(t, r.try(start))
	require.Equal(t, []string{"localizing", "running", "ended"}, r.reported(id, "ended"))
	exit, workDir := r.exit(id), filepath.Join(r.appDir(), id)
	require.Equal(t, api.ExitReason_EXIT_REASON_EXITED, exit.GetReason())
	require.Empty(t, exit.GetDiagnostics())
	require.EqualValues(t, len(workDir)+1, exit.GetStdoutBytes())
	require.EqualValues(t, 5, exit.GetStderrBytes())
	require.Positive(t, exit.GetPeakMemoryBytes())
	eventually(t, absent(workDir))

	require.NoError(t, r.node.Close())
	r.startNode()
	require.Nil(t, r.try(start))
	require.Equal(t, "[a b]\n", r.stdout(r.launch(&api.LaunchSpec{Builtin: true, Arguments: []string{"builtin", "a", "b"}})))
	require.Equal(t, workDir+"\n", r.stdout(id))
	statuses, err := r.client.GetContainerStatuses(t.Context(), connect.NewRequest(&api.GetContainerStatusesRequest{ContainerIds: []string{id}}))
	require.NoError(t, err)
	require.Equal(t, api.ContainerState_CONTAINER_STATE_ENDED, statuses.Msg.GetStatuses()[0].GetState())
	require.Equal(t, exit.GetStdoutBytes(), statuses.Msg.GetStatuses()[0].GetExit().GetStdoutBytes())
}

func TestContainersGetOnlyTheWhitelistedEnvironment(t *testing.T) {
	t.Setenv("LISTED", "yes")
	t.Setenv("UNLISTED", "secret")
	r := newRig(t)
	r.options.EnvWhitelist = []string{"LISTED"}
	r.startNode()
	id := r.launch(&api.LaunchSpec{Arguments: []string{"env"}, Environment: map[string]string{"OWN": "$LISTED", "USER": "root"}})
	env := strings.Split(strings.TrimSpace(r.stdout(id)), "\n")
	_, port, _ := net.SplitHostPort(r.id)
	workDir := filepath.Join(r.appDir(), id)
	require.Regexp(t, "^CLEW_PROCESS_MARK=", env[0])
	require.ElementsMatch(t, []string{
		"LISTED=yes", "OWN=$LISTED", "USER=ada", "LOGNAME=ada", "CONTAINER_ID=" + id, "TRACEPARENT=00-trace",
		"NM_HOST=127.0.0.1", "NM_PORT=" + port, "NM_HTTP_PORT=" + port, "PATH=/usr/local/bin:/usr/bin:/bin",
		"HOME=" + workDir, "PWD=" + workDir, "LOG_DIRS=" + r.logDir(id), "LOCAL_DIRS=" + r.appDir(),
		"LOCAL_USER_DIRS=" + r.options.DataDir + "/usercache/ada/",
	}, env[1:])
}

func TestTheManagerLaunchesAMasterOnce(t *testing.T) {
	r := startRig(t)
	start := r.grant(&api.LaunchSpec{Shell: []string{`cat '$CLEW_MASTER_TOKEN_FILE';`, "echo {{CLEW_RM}} $APP_SUBMIT_TIME_ENV"}})
	refused := r.grant(sh("true"), func(c *api.Claims) { c.ExpiresMs = 1 })
	for _, s := range []*api.StartContainersRequest_Start{start, start, refused, refused} {
		r.order(&api.Order{Body: &api.Order_Launch_{Launch: &api.Order_Launch{
			ContainerId: s.GetContainerId(), Token: s.GetToken(), Spec: s.GetSpec(), MasterToken: "master-token", SubmittedMs: 42,
		}}})
	}
	require.Equal(t, []string{"localizing", "running", "ended"}, r.reported(start.GetContainerId(), "ended"))
	require.Equal(t, "master-token\n"+r.options.Managers[0]+" 42\n", r.stdout(start.GetContainerId()))
	require.Equal(t, []string{"ended"}, r.reported(refused.GetContainerId(), "ended"))
	require.Equal(t, api.ExitReason_EXIT_REASON_LAUNCH_FAILED, r.exit(refused.GetContainerId()).GetReason())
	require.Contains(t, r.exit(refused.GetContainerId()).GetDiagnostics(), "expired")
}

func TestEachEndHasItsOwnReason(t *testing.T) {
	r := startRig(t)
	exit := r.exit(r.launch(sh(`head -c 100000 /dev/zero | tr '\0' '\377' >&2; echo the cause >&2; exit 137`)))
	require.Equal(t, api.ExitReason_EXIT_REASON_EXITED, exit.GetReason())
	require.Equal(t, []int32{137, 0}, []int32{exit.GetCode(), exit.GetSignal()})
	require.Regexp(t, "(?s)^exited with code 137.*the cause$", exit.GetDiagnostics())
	require.True(t, utf8.ValidString(exit.GetDiagnostics()))

	exit = r.exit(r.launch(sh("kill -KILL $$")))
	require.Equal(t, api.ExitReason_EXIT_REASON_SIGNALED, exit.GetReason())
	require.Equal(t, []int32{0, 9}, []int32{exit.GetCode(), exit.GetSignal()})

	stopped := r.launch(sh(untilReleased))
	r.reported(stopped, "running")
	for range 2 {
		response, err := r.client.StopContainers(t.Context(), connect.NewRequest(&api.StopContainersRequest{ContainerIds: []string{stopped}}))
		require.NoError(t, err)
		require.Empty(t, response.Msg.GetFailures())
		require.Equal(t, api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, r.exit(stopped).GetReason())
	}
	require.Equal(t, attempt.String(), r.exit(stopped).GetRequester())
	require.EqualValues(t, syscall.SIGTERM, r.exit(stopped).GetSignal())

	preempted := r.launch(sh(`trap "" TERM; echo $$; ` + untilReleased))
	r.firstPid(preempted)
	r.order(halt(preempted, &api.Stop{Reason: api.ExitReason_EXIT_REASON_PREEMPTED, Requester: "queue b", Diagnostics: strings.Repeat("é", 4<<20)}))
	exit = r.exit(preempted)
	require.Equal(t, api.ExitReason_EXIT_REASON_PREEMPTED, exit.GetReason())
	require.Equal(t, "queue b", exit.GetRequester())
	require.EqualValues(t, syscall.SIGKILL, exit.GetSignal())
	require.LessOrEqual(t, len(exit.GetDiagnostics()), 65536)

	released := r.grant(sh("true"))
	r.order(halt(released.GetContainerId(), &api.Stop{Reason: api.ExitReason_EXIT_REASON_RELEASED}))
	require.Equal(t, api.ExitReason_EXIT_REASON_RELEASED, r.exit(released.GetContainerId()).GetReason())
	require.Equal(t, api.ErrorKind_ERROR_KIND_CONFLICT, r.try(released).GetKind())
	require.Empty(t, r.stdout(released.GetContainerId()))
}

func halt(id string, stop *api.Stop) *api.Order {
	return &api.Order{Body: &api.Order_Halt_{Halt: &api.Order_Halt{ContainerId: id, Stop: stop, ExpiresMs: time.Now().Add(time.Hour).UnixMilli()}}}
}

func TestAMissingProgramOrFileIsNamed(t *testing.T) {
	r := startRig(t)
	damaged := r.upload("damaged", []byte("a"))
	r.update(func() { r.uploads[strings.TrimPrefix(damaged.GetUrl(), "upload:")] = []byte("b") })
	for want, spec := range map[string]*api.LaunchSpec{
		`program "nonesuch" is not on the container's PATH`:     {Arguments: []string{"nonesuch"}},
		`"./run" cannot be run: it has Windows line endings`:    {Arguments: []string{"./run"}, Files: []*api.File{r.upload("run", []byte("#!/bin/sh\r\n"))}},
		`cannot localize "in": /no/such does not exist on this`: sh("true", &api.File{Name: "in", Url: "file:///no/such"}),
		`cannot localize "in": the manager does not have this`:  sh("true", &api.File{Name: "in", Url: "upload:" + strings.Repeat("0", 64)}),
		"does not match its checksum":                           sh("true", damaged),
		"no file's name may lie inside another's":               sh("true", &api.File{Name: "d", Url: "file://" + t.TempDir()}, r.upload("d/f", nil)),
	} {
		id := r.launch(spec)
		require.Equal(t, []string{"localizing", "ended"}, r.reported(id, "ended"))
		require.Equal(t, api.ExitReason_EXIT_REASON_LAUNCH_FAILED, r.exit(id).GetReason())
		require.Contains(t, r.exit(id).GetDiagnostics(), want)
	}
}

func TestFilesAreFetchedOnceAndLeaveWithTheApplication(t *testing.T) {
	r := startRig(t)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	entry, err := archive.Create("inner.txt")
	require.NoError(t, err)
	_, _ = fmt.Fprint(entry, "inner")
	require.NoError(t, archive.Close())
	zipped := r.upload("env", packed.Bytes())
	zipped.Type, zipped.SourceName = api.FileType_FILE_TYPE_ARCHIVE, "env.zip"
	spec := sh("cat sub/plain env/inner.txt", r.upload("sub/plain", []byte("plain ")), zipped)
	ids := []string{r.launch(spec), r.launch(spec), r.launch(spec)}
	for _, id := range ids {
		require.Equal(t, "plain inner", r.stdout(id))
	}
	r.update(func() { require.Equal(t, 2, r.downloads) })

	straggler := r.launch(sh(untilReleased))
	r.order(&api.Order{Body: &api.Order_Clean_{Clean: &api.Order_Clean{ApplicationId: attempt.App.String()}}})
	r.reported(attempt.App.String(), "cleaned")
	require.Equal(t, api.ExitReason_EXIT_REASON_APPLICATION_ENDED, r.exit(straggler).GetReason())
	require.Contains(t, r.try(r.grant(spec)).GetMessage(), "has ended")
	require.NoDirExists(t, r.appDir())
	require.Equal(t, "plain inner", r.stdout(ids[0]))
}

func TestOnlyAGrantedAndValidLaunchIsAccepted(t *testing.T) {
	r := startRig(t)
	marker := filepath.Join(t.TempDir(), "ran")
	spec := sh("touch " + marker)
	otherNode, otherApp := r.grant(spec), r.grant(spec)
	otherNode.Token = r.key.ForNode("other:1").Sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_GRANT, Subject: otherNode.GetContainerId()})
	otherApp.ContainerId = "container_1700000000000_0002_01_000001"
	for want, start := range map[string]*api.StartContainersRequest_Start{
		"not one of this cluster's": otherNode,
		"does not belong to":        otherApp,
		"is not a container id":     {ContainerId: "../x"},
		"expired":                   r.grant(spec, func(c *api.Claims) { c.ExpiresMs = 1 }),
		"is not the grant of":       r.grant(spec, func(c *api.Claims) { c.Subject = otherNode.GetContainerId() }),
		"the token is not the":      r.grant(spec, func(c *api.Claims) { c.Kind = api.TokenKind_TOKEN_KIND_MASTER_AT_NODE }),
		"granted before node":       r.grant(spec, func(c *api.Claims) { c.Generation = 0 }),
		"has only 4096 MB":          r.grant(spec, func(c *api.Claims) { c.Resource.MemoryMb = 4097 }),
		"either arguments or shell": r.grant(nil),
		`service "shuffle"`:         r.grant(&api.LaunchSpec{Arguments: spec.Arguments, ServiceData: map[string][]byte{"shuffle": nil}}),
		"inside the working folder": r.grant(sh("true", r.upload("../up", nil))),
		"with no folder":            r.grant(sh("true", &api.File{Name: "a", SourceName: "../a", Url: "file:///a"})),
		"two files are named":       r.grant(sh("true", r.upload("a", nil), r.upload("./a", nil))),
		"fetches only":              r.grant(sh("true", &api.File{Name: "a", Url: "ftp://host/a"})),
	} {
		require.Contains(t, r.try(start).GetMessage(), want)
	}
	r.exit(r.launch(sh("true")))
	require.NoFileExists(t, marker)
	r.update(func() { require.Len(t, r.history, 1) })
}

func TestEveryCallNeedsTheApplicationsToken(t *testing.T) {
	r := startRig(t)
	start := r.grant(sh("true"))
	require.Nil(t, r.try(start))
	ids := []string{start.GetContainerId()}
	kindOf := func(failures []*api.ContainerFailure, err error) api.ErrorKind {
		if len(failures) > 0 {
			return failures[0].GetError().GetKind()
		}
		return api.KindOf(err)
	}
	for token, want := range map[string]api.ErrorKind{
		"":               api.ErrorKind_ERROR_KIND_UNAUTHENTICATED,
		start.GetToken(): api.ErrorKind_ERROR_KIND_DENIED,
		r.sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MASTER_AT_NODE, Subject: "appattempt_1700000000000_0002_000001"}): api.ErrorKind_ERROR_KIND_DENIED,
		r.sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MANAGER_AT_NODE}):                                                 api.ErrorKind_ERROR_KIND_UNSPECIFIED,
	} {
		r.client = r.dial(token)
		started, err := rpc.Call(t.Context(), patience, 0, r.client.StartContainers, &api.StartContainersRequest{Starts: []*api.StartContainersRequest_Start{start}})
		require.Equal(t, want, kindOf(started.GetFailures(), err))
		statuses, err := rpc.Call(t.Context(), patience, 0, r.client.GetContainerStatuses, &api.GetContainerStatusesRequest{ContainerIds: ids})
		require.Equal(t, want, kindOf(statuses.GetFailures(), err))
		stopped, err := rpc.Call(t.Context(), patience, 0, r.client.StopContainers, &api.StopContainersRequest{ContainerIds: ids})
		require.Equal(t, want, kindOf(stopped.GetFailures(), err))
		_, err = r.readLog(&api.ReadLogRequest{ContainerId: ids[0], File: "stdout"})
		require.Equal(t, want, api.KindOf(err))
	}
}

func TestTheNodeNeverRunsMoreThanItHas(t *testing.T) {
	r := startRig(t)
	allVcores := func(c *api.Claims) { c.Resource.Vcores = 4 }
	lock := filepath.Join(t.TempDir(), "lock")
	first := r.launch(sh("mkdir "+lock+"; echo $$; "+untilReleased+"rmdir "+lock), allVcores)
	r.firstPid(first)
	second := r.launch(sh("mkdir "+lock), allVcores)
	for range 3 { // These pass the second, and give it time to go wrong.
		require.Zero(t, r.exit(r.launch(sh("true"), allVcores, func(c *api.Claims) { c.MemoryOnly = true })).GetStatus())
	}
	require.Equal(t, []string{"localizing"}, r.reported(second, "localizing"))
	r.release(first)
	require.Zero(t, r.exit(second).GetStatus())
}

func TestALaunchFailsClearlyWithoutASupervisor(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.SupervisorCommand = []string{"false"}
	r.startNode()
	require.Contains(t, r.exit(r.launch(sh("true"))).GetDiagnostics(), `the supervisor ["false"] did not start`)
}

// BenchmarkTrue runs `true` from launch to report, in batches that fill the node.
func BenchmarkTrue(b *testing.B) {
	for _, slots := range []int64{1, 7} {
		b.Run(fmt.Sprint("slots=", slots), func(b *testing.B) {
			r := newRig(b)
			r.options.Capacity = &api.Resource{MemoryMb: 1024 * slots, Vcores: slots}
			r.startNode()
			for b.Loop() {
				request := &api.StartContainersRequest{}
				for range slots {
					request.Starts = append(request.Starts, r.grant(&api.LaunchSpec{Arguments: []string{"true"}}))
				}
				_, err := r.client.StartContainers(b.Context(), connect.NewRequest(request))
				require.NoError(b, err)
				for _, start := range request.Starts {
					require.Zero(b, r.exit(start.GetContainerId()).GetStatus())
				}
			}
			b.ReportMetric(float64(r.granted)/b.Elapsed().Seconds(), "containers/s")
		})
	}
}
