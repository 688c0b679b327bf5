package projections

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/eventlog"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
)

const (
	byQueue       = api.UsageGroup_USAGE_GROUP_QUEUE
	byUser        = api.UsageGroup_USAGE_GROUP_USER
	byTag         = api.UsageGroup_USAGE_GROUP_TAG
	byApplication = api.UsageGroup_USAGE_GROUP_APPLICATION

	startMs = 1_704_067_200_000
	// forever is how long a test waits for something that must happen.
	forever = time.Minute
)

var allGroups = []api.UsageGroup{byQueue, byUser, byTag, byApplication}

// tester is a *testing.T, a *testing.B or a *rapid.T.
type tester interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Context() context.Context
}

// rig is a log, the projections that follow it, and an oracle that has heard the same commits.
type rig struct {
	*Projections
	t      tester
	log    eventlog.Store
	dir    string
	tuning tuning
	said   lines
	oracle *oracle
}

func newRig(t tester, log eventlog.Store) *rig {
	r := &rig{t: t, log: log, dir: tempDir(t), tuning: defaults, oracle: newOracle()}
	r.tuning.patience = forever
	t.Cleanup(func() {
		if r.Projections != nil {
			_ = r.Close()
		}
	})
	return r
}

func tempDir(t tester) string {
	dir, err := os.MkdirTemp("", "projections")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func embeddedLog(t tester, dir string) eventlog.Store {
	log, err := eventlog.OpenEmbedded(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	return log
}

// begin opens the projections, and does not wait for them.
func (r *rig) begin() {
	r.t.Helper()
	var err error
	r.said.reset()
	r.Projections, err = open(r.t.Context(), Options{Dir: r.dir, Log: r.log, Logger: slog.New(slog.NewTextHandler(&r.said, nil))}, r.tuning)
	require.NoError(r.t, err)
}

func (r *rig) open() {
	r.t.Helper()
	r.begin()
	r.catchUp()
}

func (r *rig) reopen() {
	r.t.Helper()
	require.NoError(r.t, r.Close())
	r.open()
}

func (r *rig) rebuildFromNothing() {
	r.t.Helper()
	require.NoError(r.t, r.Close())
	require.NoError(r.t, os.RemoveAll(r.dir))
	r.open()
}

// crash stops the projections without the last flush.
func (r *rig) crash() {
	r.mu.Lock()
	r.model.torn = true
	r.mu.Unlock()
	require.NoError(r.t, r.Close())
}

// resting reports whether Badger runs without its compactors.
func (r *rig) resting() bool {
	r.mu.RLock()
	store := r.model.store
	r.mu.RUnlock()
	store.use.RLock()
	defer store.use.RUnlock()
	return !store.compacting
}

func (r *rig) catchUp() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), max(forever, r.tuning.patience))
	defer cancel()
	head, err := eventlog.Head(ctx, r.log)
	require.NoError(r.t, err)
	require.NoError(r.t, r.Await(ctx, head.Slot))
}

// write has a generator write up to so many commits, and reports whether it has more.
func (r *rig) write(g *testlog.Generator, commits int) bool {
	for range commits {
		c, err := g.Next(r.t.Context())
		if errors.Is(err, io.EOF) {
			return false
		}
		require.NoError(r.t, err)
		r.oracle.add(r.t, c)
	}
	return true
}

func (r *rig) writeAll(options testlog.Options) *testlog.Generator {
	g := testlog.New(r.log, options)
	for r.write(g, 1000) {
	}
	return g
}

// script begins a history that a test writes by hand, with one node.
func (r *rig) script(capacity *api.Resource) (*testlog.Log, *cluster.Node) {
	l := testlog.NewLog(r.log, startMs, testlog.Config("default"))
	return l, l.AddNode("n1:8041", capacity)
}

func (r *rig) commit(l *testlog.Log) {
	c, err := l.Commit(r.t.Context())
	require.NoError(r.t, err)
	r.oracle.add(r.t, c)
}

func submission(tags ...string) *api.Submission {
	return &api.Submission{Name: "job", Queue: "root.default", MasterResource: testlog.Size(1024, 1), Tags: tags}
}

// startApp submits an application, and has its master run and register.
func startApp(l *testlog.Log, node *cluster.Node, s *api.Submission) (*cluster.App, *cluster.Container) {
	app := l.Submit(l.Issue("ann"), s)
	master := l.Grant(app, node)
	l.Run(master)
	l.Register(app)
	return app, master
}

func startWorker(l *testlog.Log, app *cluster.App, node *cluster.Node, size *api.Resource) *cluster.Container {
	l.Ask(app, size, 1)
	worker := l.Grant(app, node)
	l.Run(worker)
	return worker
}

func finishApp(l *testlog.Log, app *cluster.App, master *cluster.Container) {
	l.Unregister(app, api.FinalStatus_FINAL_STATUS_SUCCEEDED, "")
	l.End(master, l.NowMs, testlog.Exited(0))
	l.EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FINISHED)
	l.Close(app)
}

// runApp runs an application of one container, for so long.
func runApp(l *testlog.Log, node *cluster.Node, s *api.Submission, lifeMs int64) cluster.AppID {
	app, master := startApp(l, node, s)
	l.NowMs += lifeMs
	finishApp(l, app, master)
	l.Emit(&api.NodeCleaned{NodeId: string(node.ID), ApplicationId: app.Record.GetId()})
	return app.ID
}

func requireSame(t tester, want, got proto.Message) {
	t.Helper()
	if !proto.Equal(want, got) {
		require.Equal(t, prototext.Format(want), prototext.Format(got))
		require.Fail(t, "the messages differ")
	}
}

func requireAllSame[M proto.Message](t tester, want, got []M) {
	t.Helper()
	require.Equal(t, len(want), len(got))
	for i := range want {
		requireSame(t, want[i], got[i])
	}
}

func requireKind(t tester, kind api.ErrorKind, words string, err error) {
	t.Helper()
	require.ErrorContains(t, err, words)
	require.Equal(t, kind, api.KindOf(err), err)
}

func (r *rig) nowMs() int64 { return r.oracle.state.Cluster.GetTimeMs() + 1234 }

func (r *rig) requireState() {
	r.t.Helper()
	r.View(func(state *cluster.State) { requireSame(r.t, r.oracle.state.Export(), state.Export()) })
}

func (r *rig) requireApp(id cluster.AppID) {
	r.t.Helper()
	report, err := r.Report(id, r.nowMs())
	require.NoError(r.t, err)
	requireSame(r.t, r.oracle.apps[id], report.GetApplication())
	usage := &api.Usage{}
	for _, container := range r.oracle.containers[id] {
		if container.GetEndedMs() == 0 {
			cluster.Bill(usage, container, r.nowMs())
		} else {
			cluster.Bill(usage, container, container.GetEndedMs())
		}
	}
	require.Equal(r.t, usage.GetMbMs(), report.GetUsage().GetMbMs())

	var containers []*api.Container
	require.NoError(r.t, r.EachContainer(id, func(c *api.Container) error { containers = append(containers, c); return nil }))
	requireAllSame(r.t, r.oracle.containers[id], containers)
	for _, want := range containers[max(0, len(containers)-5):] {
		containerID, _ := cluster.ParseContainerID(want.GetId())
		got, err := r.Container(containerID)
		require.NoError(r.t, err)
		requireSame(r.t, want, got)
	}
	var some []*api.Container
	var ids []cluster.ContainerID
	for i := len(containers) - 1; i >= 0; i -= 3 {
		containerID, _ := cluster.ParseContainerID(containers[i].GetId())
		some, ids = append(some, containers[i]), append(ids, containerID)
	}
	together, err := r.Containers(id, ids)
	require.NoError(r.t, err)
	requireAllSame(r.t, some, together)
}

func (r *rig) listAll(request *api.ListApplicationsRequest) (ids []string, pages int, err error) {
	for request = proto.CloneOf(request); ; {
		page, err := r.ListApplications(request, r.nowMs())
		if err != nil {
			return nil, 0, err
		}
		for _, report := range page.GetReports() {
			ids = append(ids, report.GetApplication().GetId())
		}
		if pages++; page.GetNextPageToken() == "" {
			return ids, pages, nil
		}
		request.PageToken = page.GetNextPageToken()
	}
}

func (r *rig) requireList(request *api.ListApplicationsRequest) {
	r.t.Helper()
	ids, _, err := r.listAll(request)
	require.NoError(r.t, err)
	require.Equal(r.t, r.oracle.list(request), ids)
}

func (r *rig) events(request *api.StreamEventsRequest) (sent []*api.StreamEventsResponse, err error) {
	err = r.Events(r.t.Context(), request, func(response *api.StreamEventsResponse) error { sent = append(sent, response); return nil })
	return sent, err
}

func (r *rig) requireEvents(request *api.StreamEventsRequest) {
	r.t.Helper()
	sent, err := r.events(request)
	require.NoError(r.t, err)
	requireAllSame(r.t, r.oracle.events(request), sent)
}

func figures(response *api.GetUsageResponse) map[string][6]string {
	rows := map[string][6]string{}
	for _, row := range append(response.GetRows(), response.GetTotal()) {
		rows[row.Key] = [6]string{row.MbSeconds, row.VcoreSeconds, row.UsedMbSeconds, row.UsedVcoreSeconds, row.PreemptedMbSeconds, row.PreemptedVcoreSeconds}
	}
	return rows
}

func milliseconds(seconds string) *big.Int {
	n, _ := new(big.Int).SetString(strings.Replace(seconds, ".", "", 1), 10)
	return n
}

func (r *rig) requireUsage(request *api.GetUsageRequest) *api.GetUsageResponse {
	r.t.Helper()
	response, err := r.Usage(request, r.nowMs())
	require.NoError(r.t, err)
	require.Equal(r.t, r.oracle.usage(request, r.nowMs()), figures(response))
	for i := 1; i < len(response.GetRows()); i++ {
		require.GreaterOrEqual(r.t, milliseconds(response.Rows[i-1].MbSeconds).Cmp(milliseconds(response.Rows[i].MbSeconds)), 0)
	}
	requireAllSame(r.t, r.oracle.advice(request), response.GetAdvice())
	return response
}

// requireEverything holds every kind of answer against the oracle's.
func (r *rig) requireEverything() {
	r.t.Helper()
	r.requireState()
	r.requireList(&api.ListApplicationsRequest{})
	for i, id := range r.oracle.ids() {
		if r.requireApp(id); i%16 == 0 {
			r.requireEvents(&api.StreamEventsRequest{ApplicationId: id.String()})
		}
	}
	for _, by := range allGroups {
		r.requireUsage(&api.GetUsageRequest{By: by})
	}
}

// lines is what the projections have logged.
type lines struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *lines) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Reset()
}

func (r *rig) awaitLine(words string) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return strings.Contains(r.said.String(), words) }, forever, time.Millisecond, "no line with %q", words)
}

func files(t testing.TB, dir, pattern string) []string {
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, names, pattern)
	return names
}
