package projections

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
)

func TestOldApplicationsStayAndAreListedOnce(t *testing.T) {
	r := newRig(t, embeddedLog(t, t.TempDir()))
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	first, master := startApp(l, node, submission())
	l.NowMs += 2000
	l.End(master, l.NowMs, testlog.Exited(3))
	l.EndAttempt(first, api.AttemptState_ATTEMPT_STATE_FAILED)
	l.Fail(first, "the master exited with code 3")
	l.Close(first)
	for i := 1; i < 1000; i++ {
		if runApp(l, node, submission(), 10); i%100 == 99 {
			r.commit(l)
		}
	}
	for _, step := range []func(){r.catchUp, r.reopen} {
		step()
		report, err := r.Report(first.ID, l.NowMs)
		require.NoError(t, err)
		require.Equal(t, api.ApplicationState_APPLICATION_STATE_FAILED, report.GetApplication().GetState())
		require.Equal(t, "the master exited with code 3", report.GetDiagnostics())
		require.EqualValues(t, 2048_000, report.GetUsage().GetMbMs())

		ids, pages, err := r.listAll(&api.ListApplicationsRequest{PageSize: 100})
		require.NoError(t, err)
		require.Equal(t, 10, pages)
		require.Equal(t, r.oracle.list(&api.ListApplicationsRequest{}), ids)
		require.Len(t, ids, 1000)
	}
}

func TestListsSpanIndexPagesWhileOldApplicationsCloseLate(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 100_000
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	service := submission("rare")
	service.Type = "Service"
	app, master := startApp(l, node, service)
	for i := range 2100 {
		if runApp(l, node, submission(fmt.Sprint(i%500)), 10); i%100 == 99 {
			r.commit(l)
			r.catchUp()
		}
	}
	for _, step := range []func(){r.catchUp, func() { finishApp(l, app, master); r.commit(l); r.catchUp() }, r.reopen} {
		step()
		r.requireList(&api.ListApplicationsRequest{Tags: []string{"rare", "22", "23"}, PageSize: 2})
		ids, _, err := r.listAll(&api.ListApplicationsRequest{Types: []string{"SERVICE"}, Queues: []string{"default"}})
		require.NoError(t, err)
		require.Equal(t, []string{app.ID.String()}, ids)
	}
}

func TestIdsSkippedAfterARestoreAreNotTakenForDamage(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(8192, 8))
	runApp(l, node, submission(), 10)
	l.Emit(&api.LogRestored{LastApplication: 3000})
	runApp(l, node, submission(), 10)
	r.commit(l)
	r.open()
	r.reopen()
	r.requireEverything()
	_, err := r.Report(cluster.AppID{Cluster: startMs, Sequence: 2}, 0)
	requireKind(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, "when the log was restored", err)
	require.Empty(t, r.said.String())
}

func TestALiveReportCountsWhatRunsAndWhatWaits(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(8192, 8))
	app, _ := startApp(l, node, submission())
	l.Ask(app, testlog.Size(2048, 2), 4)
	l.Grant(app, node)
	r.commit(l)
	r.open()
	report, err := r.Report(app.ID, startMs+1500)
	require.NoError(t, err)
	requireSame(t, &api.ApplicationReport{
		Demands: []*api.Demand{{Key: &api.DemandKey{Requested: testlog.Size(2048, 2)}, Resource: testlog.Size(2048, 2), Count: 3}}, LogAggregation: api.LogAggregation_LOG_AGGREGATION_NOT_START,
		Application: app.Record, Allocated: testlog.Size(3072, 3), Pending: testlog.Size(6144, 6), Containers: 2, PendingContainers: 3,
		Usage: &api.Usage{MbMs: 3072 * 1500, VcoreMs: 4500, YarnMbSeconds: 4608, YarnVcoreSeconds: 4}, NowMs: startMs + 1500,
	}, report)

	// What a caller does to its results is its own affair.
	report.Application.Submission.Name = "changed"
	require.NoError(t, r.EachContainer(app.ID, func(c *api.Container) error { c.Resource.MemoryMb = 1; return nil }))
	state, _, err := r.Current(t.Context())
	require.NoError(t, err)
	state.Apps[app.ID].Record.User = "changed"
	r.requireState()
}

// One commit here makes a flush of many transactions, and rows too large for Badger's tables.
func TestHugeApplicationsAndCommits(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 2 << 20
	r.open()
	l, node := r.script(testlog.Size(1<<30, 1<<20))
	app, master := startApp(l, node, submission())
	l.Ask(app, testlog.Size(128, 1), 2500)
	var workers []*cluster.Container
	for range 2500 {
		workers = append(workers, l.Grant(app, node))
	}
	r.commit(l)
	random := rand.New(rand.NewPCG(1, 1))
	for i, worker := range workers[:2400] {
		exit := testlog.Exited(1)
		if i < 100 {
			var noise strings.Builder
			for noise.Len() < 60_000 {
				fmt.Fprintf(&noise, "%x", random.Uint64())
			}
			exit.Diagnostics = noise.String()
		}
		if l.End(worker, l.NowMs, exit); i%10 == 9 {
			r.commit(l)
		}
	}
	finish := func() {
		for _, worker := range workers[2400:] {
			l.End(worker, l.NowMs, testlog.Exited(0))
		}
		finishApp(l, app, master)
		r.commit(l)
		r.catchUp()
	}
	for _, step := range []func(){r.catchUp, r.reopen, finish, r.reopen} {
		step()
		r.requireState()
		r.requireApp(app.ID)
		var all []*api.Container
		var sizes []int
		for request := (&api.ListContainersRequest{ApplicationId: app.ID.String()}); len(sizes) == 0 || request.PageToken != ""; {
			page, err := r.ListContainers(request)
			require.NoError(t, err)
			all, sizes, request.PageToken = append(all, page.GetContainers()...), append(sizes, len(page.GetContainers())), page.GetNextPageToken()
		}
		requireAllSame(t, r.oracle.containers[app.ID], all)
		require.Equal(t, []int{36, 35, 1000, 1000, 430}, sizes)
	}
}

func TestAnApplicationsEventsAreFoundWithoutAScan(t *testing.T) {
	log := testlog.NewMemory()
	r := newRig(t, log)
	r.writeAll(testlog.Options{Applications: 200})
	r.open()
	r.reopen()
	log.RecordsRead.Store(0)
	sent, err := r.events(&api.StreamEventsRequest{ApplicationId: r.oracle.ids()[100].String(), Follow: true})
	require.NoError(t, err)
	require.NotEmpty(t, sent)
	require.EqualValues(t, len(sent), log.RecordsRead.Load())
}

func TestFollowersShareTheDecodedCommits(t *testing.T) {
	log := testlog.NewMemory()
	r := newRig(t, log)
	r.open()
	l, node := r.script(testlog.Size(8192, 8))
	app, master := startApp(l, node, submission())
	r.commit(l)
	r.catchUp()

	const followers, rounds = 20, 50
	ctx, cancel := context.WithCancel(t.Context())
	heard := make(chan *api.StreamEventsResponse)
	var ofApp, ofCluster errgroup.Group
	for range followers / 2 {
		for group, id := range map[*errgroup.Group]string{&ofApp: app.ID.String(), &ofCluster: ""} {
			group.Go(func() error {
				return r.Events(ctx, &api.StreamEventsRequest{ApplicationId: id, Follow: true}, func(response *api.StreamEventsResponse) error {
					heard <- response
					return nil
				})
			})
		}
	}
	hear := func() {
		for range followers {
			require.EqualValues(t, l.Position().Slot, (<-heard).GetSlot())
		}
	}
	hear()
	log.RecordsRead.Store(0)
	for range rounds {
		l.Sync(app)
		r.commit(l)
		hear()
	}
	require.EqualValues(t, rounds, log.RecordsRead.Load())

	l.Ask(app, testlog.Size(128, 1), 1)
	r.commit(l)
	for range followers {
		(<-heard).GetEvents()[0].GetAskChanged().Granted.MemoryMb = 1
	}
	r.requireState()

	finishApp(l, app, master)
	r.commit(l)
	hear()
	require.NoError(t, ofApp.Wait())
	cancel()
	require.ErrorIs(t, ofCluster.Wait(), context.Canceled)
}

func TestStreamsEndWithTheirPeriodOrTheProjections(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(8192, 8))
	app, _ := startApp(l, node, submission())
	l.Emit(&api.ConfigChunk{Data: []byte("a long configuration")})
	r.commit(l)
	r.open()

	var streams errgroup.Group
	following := make(chan struct{})
	for _, id := range []string{"", app.ID.String()} {
		sent, err := r.events(&api.StreamEventsRequest{ApplicationId: id, Follow: true, UntilMs: startMs + 1})
		require.NoError(t, err)
		require.Len(t, sent, 1)
		streams.Go(func() error {
			err := r.Events(t.Context(), &api.StreamEventsRequest{ApplicationId: id, Follow: true}, func(*api.StreamEventsResponse) error {
				following <- struct{}{}
				return nil
			})
			if api.KindOf(err) != unavailable {
				return fmt.Errorf("the stream of %q ended with: %w", id, err)
			}
			return nil
		})
		<-following
	}
	sent, err := r.events(&api.StreamEventsRequest{Kinds: []string{"config_chunk"}})
	require.NoError(t, err)
	requireSame(t, &api.ConfigChunk{}, sent[0].GetEvents()[0].GetConfigChunk())
	sent, err = r.events(&api.StreamEventsRequest{NodeId: "n1"})
	require.NoError(t, err)
	require.Len(t, sent[0].GetEvents(), 4)

	require.NoError(t, r.Close())
	require.NoError(t, streams.Wait())
	require.NoError(t, r.Err())
}

func TestQueriesAreConsistentWhileTheFollowerWorks(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = 4000
	r.open()
	ctx, cancel := context.WithCancel(t.Context())
	var queries errgroup.Group
	for range 2 {
		queries.Go(func() error {
			for ctx.Err() == nil {
				changed := r.Changed()
				page, err := r.ListApplications(&api.ListApplicationsRequest{PageSize: 20}, 0)
				for _, report := range page.GetReports() {
					id, _ := cluster.ParseAppID(report.GetApplication().GetId())
					if err == nil {
						err = r.EachContainer(id, func(*api.Container) error { return nil })
					}
					if err == nil {
						_, err = r.events(&api.StreamEventsRequest{ApplicationId: id.String()})
					}
				}
				if err == nil {
					_, err = r.Usage(&api.GetUsageRequest{By: byApplication}, 0)
				}
				if err != nil {
					return err
				}
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
			return nil
		})
	}
	for g := testlog.New(r.log, testlog.Options{Applications: 150}); r.write(g, 3); {
		r.catchUp()
	}
	cancel()
	require.NoError(t, queries.Wait())
	require.Empty(t, r.said.String())
}

func TestBadRequestsNameTheRemedy(t *testing.T) {
	r := newRig(t, testlog.NewMemory())
	_, _, err := StateAt(t.Context(), r.log, &api.GetStateRequest{At: &api.GetStateRequest_Slot{Slot: 1}})
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, "is empty", err)

	l, node := r.script(testlog.Size(8192, 8))
	app := runApp(l, node, submission(), 10)
	expired, issued := l.Issue("ann"), l.Issue("ann")
	l.Emit(&api.ApplicationIdExpired{ApplicationId: expired.String()})
	r.commit(l)
	r.open()

	list := func(request *api.ListApplicationsRequest) error { _, err := r.ListApplications(request, 0); return err }
	containers := func(request *api.ListContainersRequest) error { _, err := r.ListContainers(request); return err }
	usage := func(request *api.GetUsageRequest) error { _, err := r.Usage(request, 0); return err }
	events := func(request *api.StreamEventsRequest) error { _, err := r.events(request); return err }
	stateAt := func(request *api.GetStateRequest) error {
		_, _, err := StateAt(t.Context(), r.log, request)
		return err
	}
	report := func(id cluster.AppID) error { _, err := r.Report(id, 0); return err }
	container := func(attempt int32, epoch uint32, sequence int64) error {
		_, err := r.Container(cluster.ContainerID{Attempt: cluster.AttemptID{App: app, Number: attempt}, Epoch: epoch, Sequence: sequence})
		return err
	}
	for words, err := range map[string]error{
		"ask for 1 to 1000":              list(&api.ListApplicationsRequest{PageSize: 1001}),
		"a page of -1":                   containers(&api.ListContainersRequest{ApplicationId: app.String(), PageSize: -1}),
		`"x" is not a page token`:        list(&api.ListApplicationsRequest{PageToken: "x"}),
		`"-1" is not a page token`:       containers(&api.ListContainersRequest{ApplicationId: app.String(), PageToken: "-1"}),
		"the limit is 100":               list(&api.ListApplicationsRequest{Users: make([]string, 101)}),
		"give ACCEPTED, RUNNING":         list(&api.ListApplicationsRequest{States: []api.ApplicationState{77}}),
		"give SUCCEEDED, FAILED":         list(&api.ListApplicationsRequest{FinalStatuses: []api.FinalStatus{77}}),
		"after its end":                  list(&api.ListApplicationsRequest{SinceMs: 2, UntilMs: 1}),
		"give the earlier time first":    usage(&api.GetUsageRequest{By: byUser, SinceMs: 2, UntilMs: 1}),
		"--since 2h --until 1h":          events(&api.StreamEventsRequest{SinceMs: 2, UntilMs: 1}),
		"give queue, user, tag or app":   usage(&api.GetUsageRequest{}),
		"is not an application id":       containers(&api.ListContainersRequest{ApplicationId: "7"}),
		"looks like application_":        events(&api.StreamEventsRequest{ApplicationId: "7"}),
		"the kinds are application_clos": events(&api.StreamEventsRequest{Kinds: []string{"ContainerEnded"}}),
		"no slot 2 to resume after":      events(&api.StreamEventsRequest{AfterSlot: 2}),
		"no slot 0; give one from 1":     stateAt(&api.GetStateRequest{At: &api.GetStateRequest_Slot{}}),
		"no slot 2; give one from 1":     stateAt(&api.GetStateRequest{At: &api.GetStateRequest_Slot{Slot: 2}}),
		"from 2024-01-01T00:00:00.010Z":  stateAt(&api.GetStateRequest{At: &api.GetStateRequest_TimeMs{TimeMs: startMs}}),
		"is in the future":               stateAt(&api.GetStateRequest{At: &api.GetStateRequest_TimeMs{TimeMs: time.Now().Add(time.Hour).UnixMilli()}}),
	} {
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, words, err)
	}
	for range 2 {
		for words, errs := range map[string][]error{
			"was never issued":       {report(l.State.NextAppID()), report(cluster.AppID{Cluster: startMs}), events(&api.StreamEventsRequest{ApplicationId: l.State.NextAppID().String()})},
			"is not of this cluster": {report(cluster.AppID{Cluster: 1, Sequence: 1})},
			"no application has been submitted": {report(expired), report(issued), events(&api.StreamEventsRequest{ApplicationId: expired.String(), Follow: true}),
				containers(&api.ListContainersRequest{ApplicationId: issued.String()})},
			"was never granted": {container(1, 0, 2), container(1, 0, 0), container(2, 0, 1), container(0, 0, 1), container(1, 5, 1)},
		} {
			for _, err := range errs {
				requireKind(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, words, err)
			}
		}
		require.NoError(t, container(1, 0, 1))
		require.NoError(t, containers(&api.ListContainersRequest{ApplicationId: app.String(), PageToken: "999"}))
		r.reopen()
	}
}
