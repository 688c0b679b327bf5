package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/rpc"
)

// ownMaster is a master that runs in the test, while its container only holds its place and hands over its token.
type ownMaster struct {
	*am.Master
	c       *testCluster
	ctx     context.Context
	app     string
	attempt int
}

func (c *testCluster) submitOwnMaster(submission *api.Submission) *ownMaster {
	submission.MasterResource, submission.KeepContainers, submission.MaxAttempts = masterTestSize, true, 2
	_, err := c.client.Submit(c.t.Context(), submission, &api.LaunchSpec{Arguments: []string{"sh", "-c",
		`cp "$CLEW_MASTER_TOKEN_FILE" "$0/new"; mv "$0/new" "$0/token"; until rm "$0/die" 2>/dev/null; do sleep 0.05; done; exit 1`, c.dir}})
	require.NoError(c.t, err)
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	m := &ownMaster{c: c, ctx: ctx, app: submission.GetApplicationId()}
	m.register()
	return m
}

func (m *ownMaster) register() {
	var token []byte
	eventually(m.c.t, "the master's container runs", func() bool {
		token, _ = os.ReadFile(m.c.path("token"))
		return token != nil
	})
	require.NoError(m.c.t, os.Remove(m.c.path("token")))
	m.attempt++
	attempt := m.attempt
	master, err := am.Register(m.ctx, am.Options{Managers: []string{m.c.url}, Token: strings.TrimSpace(string(token)), Serve: true,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, attempt, " ", am.CallerOf(r.Context()))
		})})
	require.NoError(m.c.t, err)
	m.c.t.Cleanup(master.Close)
	m.Master = master
}

func (m *ownMaster) restart() {
	m.Close()
	m.c.write("die", "")
	m.register()
}

func nextEvent[E am.Event](m *ownMaster) E {
	m.c.t.Helper()
	event, err := m.Next(m.ctx)
	require.NoError(m.c.t, err)
	require.IsType(m.c.t, *new(E), event)
	return event.(E)
}

// launchTask runs a container, and lets the test be its task.
func (m *ownMaster) launchTask(t *testing.T) (*am.Task, string) {
	m.Ask(&api.Ask{Resource: masterTestSize, Count: 1})
	id := nextEvent[am.Granted](m).Grant.GetContainerId()
	m.Launch(id, "worker", &api.LaunchSpec{Arguments: []string{"sh", "-c", `env > "$0.new"; mv "$0.new" "$0"; exec sleep 600`, m.c.path("env")}})
	var environment []byte
	eventually(t, "the task runs", func() bool {
		environment, _ = os.ReadFile(m.c.path("env"))
		return environment != nil
	})
	for line := range strings.Lines(string(environment)) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); strings.HasPrefix(name, "CLEW_") || name == "CONTAINER_ID" {
			t.Setenv(name, value)
		}
	}
	m.c.awaitRunning(m.app, 2)
	task, err := am.OpenTask()
	require.NoError(t, err)
	t.Cleanup(task.Close)
	return task, id
}

func fetchFromMaster(t *testing.T, master *client.Master, path string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, master.URL()+path, nil)
	require.NoError(t, err)
	response, err := master.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestATaskReportsToWhicheverMasterIsCurrent(t *testing.T) {
	m := up(t).submitOwnMaster(&api.Submission{})
	task, id := m.launchTask(t)
	rows := func(count int64) *api.TaskReport {
		return &api.TaskReport{Progress: 7, Counters: []*api.Counter{{Name: "rows", Value: count}}}
	}
	require.NoError(t, task.Report(m.ctx, rows(1)))
	require.NoError(t, task.Report(m.ctx, rows(2)))
	progress := nextEvent[am.Progress](m)
	require.Equal(t, []any{id, "worker", int64(2), float32(1)}, []any{progress.ContainerID, progress.Task,
		progress.Report.GetCounters()[0].GetValue(), progress.Report.GetProgress()}, "only the newest is kept, and within its range")
	err := task.Report(m.ctx, &api.TaskReport{Status: strings.Repeat("x", 257<<10)})
	require.Equal(t, api.ErrorKind_ERROR_KIND_INVALID, api.KindOf(err))

	m.restart()
	require.NoError(t, task.Report(m.ctx, rows(3)))
	m.Post("posted")
	require.Equal(t, "posted", nextEvent[am.Posted](m).Value)
	who, err := fetchFromMaster(t, task.Master, "/api/who")
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint("2 ", am.Caller{Role: am.RoleTask}), who)

	m.Stop(id)
	m.c.awaitRunning(m.app, 1)
	require.EqualValues(t, 3, nextEvent[am.Progress](m).Report.GetCounters()[0].GetValue(), "a last report comes before the end")
	nextEvent[am.Ended](m)
	require.Equal(t, api.ErrorKind_ERROR_KIND_CONFLICT, api.KindOf(task.Report(m.ctx, rows(4))))
	ended, err := m.EndOf(m.ctx, id)
	require.NoError(t, err)
	require.Equal(t, api.ExitReason_EXIT_REASON_STOPPED_BY_MASTER, ended.Exit.GetReason())

	// The task's token finds its own master, and does nothing else.
	asTask, err := client.New(client.Options{Managers: []string{m.c.url}, Token: os.Getenv("CLEW_TASK_TOKEN")})
	require.NoError(t, err)
	defer asTask.Close()
	_, err = asTask.LocateMaster(m.ctx, &api.LocateMasterRequest{ApplicationId: m.c.detach("--", "true")})
	require.Equal(t, api.ErrorKind_ERROR_KIND_DENIED, api.KindOf(err))
	_, err = asTask.KillApplication(m.ctx, &api.KillApplicationRequest{ApplicationId: m.app})
	require.Equal(t, api.ErrorKind_ERROR_KIND_DENIED, api.KindOf(err))

	require.NoError(t, m.Finish(m.ctx, api.FinalStatus_FINAL_STATUS_SUCCEEDED, ""))
	require.ErrorContains(t, task.Report(m.ctx, rows(5)), "has finished")
}

func TestAMasterAnswersOnlyThoseWhomTheManagerVouchesFor(t *testing.T) {
	c := up(t)
	m := c.submitOwnMaster(&api.Submission{ViewAcl: &api.Acl{Users: []string{"viewer"}}, ModifyAcl: &api.Acl{Users: []string{"keeper"}}})
	m.SetStatus(&api.MasterStatus{Progress: 0.25, Summary: "<b>sorting</b>", Counters: []*api.Counter{{Group: "g", Name: "<i>\xff", Value: 9}}})
	masterAs := func(user string) *client.Master {
		manager, err := client.New(client.Options{Managers: []string{c.url}, Token: strings.TrimSpace(c.must("token", "--data", c.data, "--user", user))})
		require.NoError(t, err)
		master := manager.Master(m.app)
		t.Cleanup(master.Close)
		t.Cleanup(manager.Close)
		return master
	}
	for user, role := range map[string]am.Role{"viewer": am.RoleViewer, "keeper": am.RoleModifier} {
		who, err := fetchFromMaster(t, masterAs(user), "/acme.v1.Jobs/Who")
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("1 ", am.Caller{Role: role, User: user}), who)
	}
	_, err := masterAs("stranger").Status(m.ctx)
	require.Equal(t, api.ErrorKind_ERROR_KIND_DENIED, api.KindOf(err))

	viewer := masterAs("viewer")
	status, err := viewer.Status(m.ctx)
	require.NoError(t, err)
	require.Equal(t, []any{float32(0.25), "<b>sorting</b>", int64(9)}, []any{status.GetProgress(), status.GetSummary(), status.GetCounters()[0].GetValue()})
	page, err := fetchFromMaster(t, viewer, "/")
	require.NoError(t, err)
	require.Contains(t, page, "&lt;b&gt;sorting")
	require.NotContains(t, page, "<i>")
	require.Equal(t, api.ErrorKind_ERROR_KIND_DENIED, api.KindOf(viewer.ReportProgress(m.ctx, &api.ReportProgressRequest{})))

	first, err := c.client.LocateMaster(m.ctx, &api.LocateMasterRequest{ApplicationId: m.app})
	require.NoError(t, err)
	m.restart()
	second, err := c.client.LocateMaster(m.ctx, &api.LocateMasterRequest{ApplicationId: m.app})
	require.NoError(t, err)
	for pass, want := range map[string]int{"": 401, c.adminToken(): 401, first.GetPass(): 401, second.GetPass(): 200} {
		request, err := http.NewRequestWithContext(m.ctx, http.MethodGet, second.GetUrl(), nil)
		require.NoError(t, err)
		request.Header.Set(rpc.PassHeader, pass)
		require.Equal(t, want, c.send(request).status)
	}
	require.Equal(t, 401, c.get("/metrics", second.GetPass()).status, "a pass opens no manager")
}

func TestSavedStateReachesTheNextAttemptAndStaysSealed(t *testing.T) {
	c := up(t)
	m := c.submitOwnMaster(&api.Submission{})
	require.Empty(t, m.Registration().GetSavedState())
	require.NoError(t, m.Save(m.ctx, []byte("first")))
	require.NoError(t, m.Save(m.ctx, []byte("the password is hunter2")))
	require.ErrorContains(t, m.Save(m.ctx, make([]byte, 256<<10+1)), "the limit is 262144")

	c.manager.kill()
	require.NoError(t, os.RemoveAll(c.path("data", "projections")))
	c.startManager()
	m.restart()
	require.Equal(t, "the password is hunter2", string(m.Registration().GetSavedState()))
	require.NoError(t, m.Save(m.ctx, make([]byte, 256<<10)))
	require.Regexp(t, `(?s)revision=1 .*revision=2 .*revision=3 `, c.must("events", "--kind", "master_state_saved"))
	logs, err := os.ReadDir(c.path("data", "log"))
	require.NoError(t, err)
	require.NotEmpty(t, logs)
	for _, file := range logs {
		content, err := os.ReadFile(c.path("data", "log", file.Name()))
		require.NoError(t, err)
		require.NotContains(t, string(content), "hunter2")
	}
	c.must("audit", "verify")
}
