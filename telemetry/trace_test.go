package telemetry

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testotlp"
)

// outline gives a line to each span: a star on the critical path, the depth, and times since the epoch.
func outline(trace *api.Trace) string {
	depths, out := map[string]int{}, "\n"
	for _, span := range trace.GetSpans() {
		depth := depths[string(span.GetParentId())]
		depths[string(span.GetId())] = depth + 1
		mark, end := " ", ""
		if span.GetCritical() {
			mark = "*"
		}
		if !isOpen(span) {
			end = strconv.FormatInt(span.GetEndedMs()-epochMs, 10)
		}
		out += fmt.Sprintf("%s %s%s %d-%s", mark, strings.Repeat("  ", depth), strings.TrimSpace(span.GetName()+" "+span.GetDetail()), span.GetStartedMs()-epochMs, end)
		if span.GetError() != "" {
			out += " ERROR"
		}
		out += "\n"
	}
	return out
}

func spanOf(t *testing.T, trace *api.Trace, id fmt.Stringer) *api.Span {
	t.Helper()
	at := slices.IndexFunc(trace.GetSpans(), func(span *api.Span) bool { return string(span.GetId()) == string(cluster.SpanID(id.String())) })
	require.GreaterOrEqual(t, at, 0, "%s has no span", id)
	return trace.GetSpans()[at]
}

func TestTraceCoversAttemptsWaitsAndPreemption(t *testing.T) {
	r, s := newScript(t, epochMs)
	app, other := s.submit("ann"), s.submit("bob")
	s.wait(app, queueFull)
	s.at(2000).wait(app, noWait)
	first := s.Grant(app, s.node)
	s.at(2010).Localize(first, "")
	s.at(2050).Run(first)
	s.at(2100).exit(first, 3)
	s.EndAttempt(app, api.AttemptState_ATTEMPT_STATE_FAILED)
	s.StartAttempt(app)
	master := s.at(2200).Grant(app, s.node)
	s.Run(master)
	s.at(2300).Register(app)
	s.Ask(app, testlog.Size(2048, 2), 2)
	quick, victim := s.runWorker(app, "a"), s.runWorker(app, "b")
	s.at(3000).exit(quick, 0)
	s.at(4000).preempt(victim, other)
	s.Ask(app, testlog.Size(2048, 2), 1)
	s.wait(app, nodesFull)
	s.at(9000).wait(app, noWait)
	again := s.runWorker(app, "b")
	s.at(10_500).exit(again, 0)
	s.at(10_600).finish(app, master, succeeded)
	r.commit(s.Log)

	trace := r.trace(app.ID, epochMs+20_000)
	require.Equal(t, `
* application job 0-10600
*   attempt 1 0-2100 ERROR
*     queueing 0-2000
*     master start 2000-2100 ERROR
*     master 0-2100 ERROR
*       wait 0-2000
*       localize 2010-2050
*       run 2050-2100 ERROR
*   wait: queue_at_maximum 0-2000
*   attempt 2 2100-10600
*     queueing 2100-2200
*     master start 2200-2300
      master 2100-10600
        wait 2100-2200
        localize 2200-2200
        run 2200-10600
      container 2 (a) 2300-3000
        wait 2300-2300
        localize 2300-2300
        run 2300-3000
*     container 3 (b) 2300-4000 ERROR
*       wait 2300-2300
*       localize 2300-2300
*       run 2300-4000 ERROR
*     container 4 (b) 4000-10500
*       wait 4000-9000
*       localize 9000-9000
*       run 9000-10500
*   wait: nodes_full 4000-9000
`, outline(trace))

	preempted := spanOf(t, trace, victim.ID)
	require.Equal(t, map[string]string{
		"clew.application.id": app.ID.String(), "clew.container.id": victim.ID.String(), "clew.user": "ann", "clew.queue": "root.etl",
		"clew.node": "n1:1", "clew.task": "b", "clew.memory_mb": "2048", "clew.vcores": "2", "clew.mb_seconds": "3481.600", "clew.vcore_seconds": "3.400",
		"clew.outcome": "preempted", "clew.exit.reason": "preempted", "clew.exit.status": "-102", "clew.peak_memory_mb": "0", "clew.cpu_seconds": "0.000",
		"clew.preempted_for": other.ID.String(),
	}, preempted.GetAttributes())
	require.Len(t, preempted.GetLinks(), 1)
	beneficiary := r.trace(other.ID, epochMs+20_000)
	require.Equal(t, beneficiary.GetTraceId(), preempted.GetLinks()[0].GetTraceId())
	require.Equal(t, beneficiary.GetSpans()[0].GetId(), preempted.GetLinks()[0].GetSpanId())
	require.Contains(t, victim.Traceparent(), fmt.Sprintf("-%x-%x-", trace.GetTraceId(), preempted.GetId()))
	// 1024 MB for 0.1 and 8.4 s, and 2048 MB for 0.7, 1.7 and 1.5 s.
	require.Equal(t, "16691.200", trace.GetSpans()[0].GetAttributes()["clew.mb_seconds"])
	require.Contains(t, spanOf(t, trace, first.ID).GetError(), "exited with code 3")
}

func TestCriticalPathFollowsTheContainersThatMadeRoom(t *testing.T) {
	r, s := newScript(t, epochMs)
	app, _ := s.launch("ann")
	s.Ask(app, testlog.Size(1024, 1), 5)
	a, b := s.runWorker(app, "a"), s.runWorker(app, "b")
	s.at(100).exit(a, 0)
	c := s.runWorker(app, "c")
	s.at(150).exit(b, 0)
	s.runWorker(app, "d")
	s.at(200).exit(c, 0)
	s.wait(app, nodesFull)
	r.commit(s.Log)

	trace := r.trace(app.ID, epochMs+1150)
	require.Equal(t, `
* application job 0-
*   attempt 1 0-
*     queueing 0-0
*     master start 0-0
      master 0-
        wait 0-0
        localize 0-0
        run 0-
      container 2 (a) 0-100
        wait 0-0
        localize 0-0
        run 0-100
*     container 3 (b) 0-150
*       wait 0-0
*       localize 0-0
*       run 0-150
      container 4 (c) 0-200
        wait 0-100
        localize 100-100
        run 100-200
*     container 5 (d) 0-
        wait 0-150
*       localize 150-150
*       run 150-
*   wait: nodes_full 200-
`, outline(trace))
	require.Equal(t, "1024.000", trace.GetSpans()[20].GetAttributes()["clew.mb_seconds"], "a running container counts up to now")
}

func TestTraceJoinsTheSubmitterAndHoldsNoSecret(t *testing.T) {
	r, s := newScript(t, epochMs)
	id := s.Issue("ann")
	traceID, parent := []byte("0123456789abcdef"), []byte("submitte")
	s.Emit(&api.ApplicationSubmitted{
		Submission: &api.Submission{ApplicationId: id.String(), Name: strings.Repeat("é", 5000), Unmanaged: true},
		Launch:     &api.SealedLaunch{Open: &api.LaunchSpec{Arguments: []string{"--password=hunter2"}}},
		User:       "ann", Queue: "root.etl", TraceId: traceID, ParentSpanId: parent,
	})
	app := s.State.Apps[id]
	s.StartAttempt(app)
	s.at(40).Emit(&api.MasterRegistered{AttemptId: app.Attempt().GetId(), TrackingUrl: "http://master/?token=hunter2"})
	s.Unregister(app, api.FinalStatus_FINAL_STATUS_FAILED, strings.Repeat("ü", 30_000))
	r.commit(s.Log)

	trace := r.trace(id, epochMs+50)
	root := trace.GetSpans()[0]
	require.Equal(t, traceID, trace.GetTraceId())
	require.Equal(t, parent, root.GetParentId())
	require.Equal(t, []string{nameAttempt, nameMasterStart}, []string{trace.GetSpans()[1].GetName(), trace.GetSpans()[2].GetName()}, "an unmanaged master does not queue")
	require.NotContains(t, prototext.Format(trace), "hunter2")
	for _, long := range []string{root.GetError(), root.GetDetail(), root.GetAttributes()[keyApplicationName]} {
		require.True(t, utf8.ValidString(long) && len(long) > maxTextBytes/2 && len(long) <= maxTextBytes)
	}

	_, err := Trace(r.p, cluster.AppID{Cluster: epochMs, Sequence: 9}, 0)
	require.Equal(t, api.ErrorKind_ERROR_KIND_NOT_FOUND, api.KindOf(err))
}

// largeJob runs tasks in waves of 500. Task n, counted from 0, ends as its function says, after that many milliseconds.
func largeJob(r *rig, s *script, tasks int, fate func(n int) (tookMs int64, exit *api.Exit)) (cluster.AppID, []cluster.ContainerID) {
	app, master := s.launch("ann")
	s.Ask(app, testlog.Size(128, 1), int32(tasks))
	var ids []cluster.ContainerID
	for len(ids) < tasks {
		lastMs := s.NowMs
		for range min(500, tasks-len(ids)) {
			worker := s.runWorker(app, "")
			tookMs, exit := fate(len(ids))
			s.End(worker, s.NowMs+tookMs, exit)
			ids, lastMs = append(ids, worker.ID), max(lastMs, s.NowMs+tookMs)
		}
		s.NowMs = lastMs
		s.Sync(app)
		_, err := s.Commit(context.Background())
		require.NoError(r.t, err)
	}
	s.finish(app, master, succeeded)
	r.commit(s.Log)
	return app.ID, ids
}

func TestHugeJobKeepsTheFailuresAndTheSlowest(t *testing.T) {
	const tasks = 100_000
	r, s := newScript(t, epochMs)
	collector := testotlp.Start(t, testotlp.HTTP)
	r.start(collector.URL)
	crashed, slow := []int{1500, 60_001, 99_001}, []int{2001, 77_777}
	id, containers := largeJob(r, s, tasks, func(n int) (int64, *api.Exit) {
		switch {
		case slices.Contains(crashed, n):
			return 1, testlog.Exited(1)
		case slices.Contains(slow, n):
			return 5000, testlog.Exited(0)
		case n == tasks-1:
			return 200, testlog.Exited(0) // The last to end, and far from the slowest.
		case n%20 == 2:
			return 1, &api.Exit{Reason: api.ExitReason_EXIT_REASON_NODE_LOST}
		case n < tasks/2:
			return 300 + int64(n%100), testlog.Exited(0)
		}
		return 10, testlog.Exited(0)
	})

	trace := r.trace(id, s.NowMs)
	const kept = cluster.MaxTracedContainers + maxKeptFailures + maxKeptSlowest + 1
	require.EqualValues(t, tasks+1-kept, trace.GetOmittedContainers())
	require.Len(t, trace.GetSpans(), 4+4*kept)
	for _, n := range crashed {
		require.NotEmpty(t, spanOf(t, trace, containers[n]).GetError())
	}
	for _, n := range append(slow, 0, cluster.MaxTracedContainers-2) {
		require.Empty(t, spanOf(t, trace, containers[n]).GetError())
	}
	require.True(t, spanOf(t, trace, containers[tasks-1]).GetCritical())

	r.awaitExport()
	requireSameSpans(t, r.drawn(), collector.Spans())
	for _, upload := range collector.Uploads() {
		require.LessOrEqual(t, upload.Spans, maxBatchSpans)
	}
}

func BenchmarkTrace(b *testing.B) {
	for _, tasks := range []int{4, 1000, 100_000} {
		b.Run(fmt.Sprint(tasks, " tasks"), func(b *testing.B) {
			r, s := newScript(b, epochMs)
			id, _ := largeJob(r, s, tasks, func(n int) (int64, *api.Exit) { return int64(n % 97), testlog.Exited(0) })
			b.ReportAllocs()
			for b.Loop() {
				r.trace(id, s.NowMs)
			}
		})
	}
}
