package projections

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
)

// inMemoryAndStored checks the answers before any flush but the first, and again after a restart.
func (r *rig) inMemoryAndStored(check func()) {
	r.catchUp()
	check()
	r.reopen()
	check()
}

func TestApplicationsAreFoundByNameWordsFinishAndAncestor(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(8192, 8))
	r.commit(l)
	r.open()
	named := func(name, queue string, tags ...string) *api.Submission {
		s := submission(tags...)
		s.Name, s.Queue = name, queue
		return s
	}
	first := runApp(l, node, named("Daily Load ÉTÉ", "root.prod.etl"), 1000).String()
	second := runApp(l, node, named("daily", "root.prod.reports", "nightly"), 1000).String()
	third := runApp(l, node, named("load test", "root.production"), 1000).String()
	live, _ := startApp(l, node, named("daily", "root.prod.etl"))
	fourth := live.ID.String()
	r.commit(l)
	r.inMemoryAndStored(func() {
		for _, c := range []struct {
			request *api.ListApplicationsRequest
			want    []string
		}{
			{&api.ListApplicationsRequest{Name: "daily"}, []string{fourth, second}},
			{&api.ListApplicationsRequest{Name: "Daily"}, nil},
			{&api.ListApplicationsRequest{Search: "DAIL", PageSize: 1}, []string{fourth, second, first}},
			{&api.ListApplicationsRequest{Search: " été  load "}, []string{first}},
			{&api.ListApplicationsRequest{Search: "night ann"}, []string{second}},
			{&api.ListApplicationsRequest{Search: "load", Queues: []string{"production"}}, []string{third}},
			{&api.ListApplicationsRequest{Search: "daily nothing"}, nil},
			{&api.ListApplicationsRequest{Search: third + " "}, []string{third}},
			{&api.ListApplicationsRequest{Search: third, Users: []string{"bob"}}, nil},
			{&api.ListApplicationsRequest{Search: "application_1_0001"}, nil},
			{&api.ListApplicationsRequest{FinishedSinceMs: startMs + 2000}, []string{third, second}},
			{&api.ListApplicationsRequest{FinishedUntilMs: startMs + 2000}, []string{first}},
			{&api.ListApplicationsRequest{Queues: []string{"prod"}}, nil},
			{&api.ListApplicationsRequest{Queues: []string{"prod"}, ChildQueues: true}, []string{fourth, second, first}},
			{&api.ListApplicationsRequest{Queues: []string{"root.prod.etl"}, ChildQueues: true}, []string{fourth, first}},
			{&api.ListApplicationsRequest{Queues: []string{"root"}, ChildQueues: true}, []string{fourth, third, second, first}},
		} {
			ids, _, err := r.listAll(c.request)
			require.NoError(t, err)
			require.Equal(t, c.want, ids, "%v", c.request)
		}
	})
	_, _, err := r.listAll(&api.ListApplicationsRequest{Search: strings.Repeat("a ", 21)})
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, "21 words", err)
}

// halfWayThrough has live and closed applications, of which some have had several attempts.
func halfWayThrough(t *testing.T) *rig {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 20_000
	r.open()
	require.True(t, r.write(testlog.New(r.log, testlog.Options{Seed: 5, Applications: 2000, Nodes: 6, MaxWorkers: 8, GapMs: 1000}), 1500))
	return r
}

func TestCountsByTypeAndQueueEqualAPlainScan(t *testing.T) {
	r := halfWayThrough(t)
	r.inMemoryAndStored(func() {
		want := &api.CountApplicationsResponse{All: &api.ApplicationCounts{}, ByType: map[string]*api.ApplicationCounts{"spark": {}, "shell": {}, "none": {}}}
		inQueue := &api.ApplicationCounts{}
		for _, app := range r.oracle.apps {
			addCount(want.GetAll(), app.GetState(), 1)
			if counts := want.GetByType()[strings.ToLower(app.GetSubmission().GetType())]; counts != nil {
				addCount(counts, app.GetState(), 1)
			}
			if app.GetQueue() == "root.q1" {
				addCount(inQueue, app.GetState(), 1)
			}
		}
		require.Positive(t, want.GetAll().GetRunning()*want.GetAll().GetKilled()*want.GetByType()["spark"].GetFinished())
		got, err := r.CountApplications(&api.CountApplicationsRequest{Types: []string{"Spark", "SHELL", "spark", "none"}})
		require.NoError(t, err)
		requireSame(t, want, got)
		byQueue, err := r.Counts()
		require.NoError(t, err)
		requireSame(t, inQueue, byQueue["root.q1"])
	})
}

func TestContainersAreListedByAttemptNodeAndLife(t *testing.T) {
	r := halfWayThrough(t)
	r.catchUp()
	secondAttempts, live := 0, 0
	for _, id := range r.oracle.ids() {
		attempts := r.oracle.apps[id].GetAttempts()
		if len(attempts) == 0 {
			continue
		}
		last := attempts[len(attempts)-1].GetId()
		secondAttempts += len(attempts) - 1
		for _, request := range []*api.ListContainersRequest{
			{AttemptId: last, PageSize: 2}, {AttemptId: attempts[0].GetId()}, {NodeId: "node2.test:8041", PageSize: 1}, {LiveOnly: true, PageSize: 2},
			{LiveOnly: true, AttemptId: last, NodeId: "node0.test:8041"},
		} {
			want := slices.DeleteFunc(slices.Clone(r.oracle.containers[id]), func(c *api.Container) bool {
				parsed, _ := cluster.ParseContainerID(c.GetId())
				return !slices.Contains([]string{"", parsed.Attempt.String()}, request.GetAttemptId()) ||
					!slices.Contains([]string{"", c.GetNodeId()}, request.GetNodeId()) || request.GetLiveOnly() && c.GetEndedMs() != 0
			})
			var got []*api.Container
			for request.ApplicationId = id.String(); ; {
				page, err := r.ListContainers(request)
				require.NoError(t, err)
				if got, request.PageToken = append(got, page.GetContainers()...), page.GetNextPageToken(); request.GetPageToken() == "" {
					break
				}
			}
			if requireAllSame(t, want, got); request.GetLiveOnly() {
				live += len(got)
			}
		}
	}
	require.Positive(t, secondAttempts*live)

	ids := r.oracle.ids()
	for _, liveOnly := range []bool{false, true} {
		oldest := ids[len(ids)-1]
		_, err := r.ListContainers(&api.ListContainersRequest{ApplicationId: oldest.String(), AttemptId: cluster.AttemptID{App: oldest, Number: 9}.String(), LiveOnly: liveOnly})
		requireKind(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, "there has been no appattempt", err)
	}
	_, err := r.ListContainers(&api.ListContainersRequest{ApplicationId: ids[0].String(), AttemptId: cluster.AttemptID{App: ids[1], Number: 1}.String()})
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, "is not an attempt of", err)
}

func TestTheAuditTrailHasActsAndNoOrdinaryWork(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(8192, 8))
	r.commit(l)
	r.open()
	const acts = 1500
	var want []*api.AuditEntry // Newest first.
	for i := range acts {
		l.NowMs = startMs + int64(1+i/2)
		actor := &api.Actor{Kind: api.ActorKind_ACTOR_KIND_USER, Name: fmt.Sprint("admin", i%3)}
		replaced := &api.NodeLabelsReplaced{Labels: map[string]string{"n1": fmt.Sprintf("%050d", i)}}
		if l.EmitAs(actor, api.Cause_CAUSE_REQUEST, l.NowMs, replaced); i%100 == 0 {
			runApp(l, node, submission(), 0)
		}
		r.commit(l)
		want = slices.Insert(want, 0, &api.AuditEntry{Slot: uint64(i + 2), Event: &api.Event{
			TimeMs: l.NowMs, Actor: actor, Cause: api.Cause_CAUSE_REQUEST, Body: &api.Event_NodeLabelsReplaced{NodeLabelsReplaced: replaced},
		}})
	}
	all := func(request *api.ListAuditTrailRequest) (entries []*api.AuditEntry) {
		for request = proto.CloneOf(request); ; {
			page, err := r.AuditTrail(request)
			require.NoError(t, err)
			if entries, request.PageToken = append(entries, page.GetEntries()...), page.GetNextPageToken(); request.GetPageToken() == "" {
				return entries
			}
			require.Len(t, page.GetEntries(), int(request.GetPageSize()))
		}
	}
	r.inMemoryAndStored(func() {
		whole := all(&api.ListAuditTrailRequest{PageSize: 77})
		requireAllSame(t, want, whole[:acts])
		var first []cluster.EventKind
		for _, entry := range whole[acts:] {
			first = append(first, cluster.KindOf(entry.GetEvent()))
			require.Nil(t, entry.GetEvent().GetConfigChanged().GetConfig())
		}
		require.Equal(t, []cluster.EventKind{"config_changed", "leader_elected", "cluster_created"}, first)
		require.Len(t, all(&api.ListAuditTrailRequest{Kinds: []string{"config_changed"}}), 1)
		some := slices.DeleteFunc(slices.Clone(want), func(e *api.AuditEntry) bool {
			return e.GetEvent().GetActor().GetName() != "admin1" || e.GetEvent().GetTimeMs() < startMs+100 || e.GetEvent().GetTimeMs() >= startMs+600
		})
		requireAllSame(t, some, all(&api.ListAuditTrailRequest{Actor: "admin1", SinceMs: startMs + 100, UntilMs: startMs + 600, PageSize: 10}))
	})
	_, err := r.AuditTrail(&api.ListAuditTrailRequest{Kinds: []string{"nothing"}})
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, "is not a kind of event", err)
}

func TestLogAggregationFollowsWhatNodesHaveSent(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(8192, 8))
	app, master := startApp(l, node, submission())
	r.commit(l)
	r.open()
	expect := func(want api.LogAggregation, laterMs int64) {
		t.Helper()
		r.inMemoryAndStored(func() {
			report, err := r.Report(app.ID, l.NowMs+laterMs)
			require.NoError(t, err)
			require.Equal(t, want.String(), report.GetLogAggregation().String())
		})
	}
	keep := func(id cluster.AppID) {
		l.Emit(&api.LogsKept{NodeId: string(node.ID), ApplicationId: id.String(), Containers: 1})
	}
	for range 3 {
		l.Ask(app, testlog.Size(1024, 1), 1)
		worker := l.Grant(app, node)
		l.Localize(worker, "")
		l.End(worker, l.NowMs, testlog.Exited(0))
	}
	keep(runApp(l, node, submission(), 0))
	r.commit(l)
	expect(api.LogAggregation_LOG_AGGREGATION_NOT_START, 0)
	keep(app.ID)
	keep(app.ID)
	r.commit(l)
	expect(api.LogAggregation_LOG_AGGREGATION_RUNNING, 2*keepPatienceMs)
	finishApp(l, app, master)
	r.commit(l)
	expect(api.LogAggregation_LOG_AGGREGATION_RUNNING, 0)
	expect(api.LogAggregation_LOG_AGGREGATION_TIME_OUT, 2*keepPatienceMs)
	keep(app.ID)
	keep(app.ID)
	r.commit(l)
	expect(api.LogAggregation_LOG_AGGREGATION_SUCCEEDED, 2*keepPatienceMs)
}

func TestAListByTimeSkipsTheFullPagesOfOtherTimes(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	long, master := startApp(l, node, submission())
	for i := range 2 * appsPerIndexPage {
		if runApp(l, node, submission(), 10); i%200 == 0 {
			r.commit(l)
		}
	}
	r.commit(l)
	r.catchUp()
	r.reopen()
	recent := &api.ListApplicationsRequest{FinishedSinceMs: l.NowMs + 1}
	ids, _, err := r.listAll(recent)
	require.NoError(t, err)
	require.Empty(t, ids)
	r.requireList(&api.ListApplicationsRequest{SinceMs: startMs + 15_000, UntilMs: startMs + 15_100})

	// The first page was not full when it was read, and the second is no longer needed.
	require.NoError(t, r.model.store.write([]row{{key: key{kind: indexPage, major: 1}}}))
	l.NowMs += 1000
	finishApp(l, long, master)
	r.commit(l)
	r.catchUp()
	ids, _, err = r.listAll(recent)
	require.NoError(t, err)
	require.Equal(t, []string{long.ID.String()}, ids)
}
