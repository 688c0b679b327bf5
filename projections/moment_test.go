package projections

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
)

// still is what a moment should say, read straight off the state after a commit.
type still struct {
	timeMs int64
	epoch  uint32
	nodes  []*api.NodeReport
	// sums are keyed by a path, a label and a word.
	sums       map[string]int64
	waits      []string
	capacityMb int64
}

func (o *oracle) still() still {
	s := still{timeMs: o.state.Cluster.GetTimeMs(), epoch: o.state.Cluster.GetEpoch(), sums: map[string]int64{}}
	add := func(app *api.Application, label, what string, amount int64) {
		s.sums[app.GetQueue()+"/"+label+"/"+what] += amount
	}
	for _, id := range slices.Sorted(maps.Keys(o.state.Nodes)) {
		node := o.state.Nodes[id]
		record := proto.CloneOf(node.Record)
		record.LastOrder, record.LastReport, record.Cleanups = 0, 0, nil
		s.nodes = append(s.nodes, &api.NodeReport{Node: record, Allocated: o.state.Names().Proto(node.Allocated), Containers: int32(len(node.Containers))})
		if node.Usable() {
			s.capacityMb += node.Capacity[cluster.Memory]
		} else if node.Present() {
			s.capacityMb += node.Allocated[cluster.Memory]
		}
	}
	for _, app := range o.state.SortedApps() {
		for _, c := range app.Containers {
			label := c.Node.Record.GetSpec().GetLabel()
			add(app.Record, label, "mb", c.Size[cluster.Memory])
			if add(app.Record, label, "containers", 1); c.Master() {
				add(app.Record, label, "masters", c.Size[cluster.Memory])
			}
		}
		for _, demand := range app.Demands {
			add(app.Record, demand.Record.GetLabel(), "pending", demand.Size[cluster.Memory]*int64(demand.Record.GetCount()))
		}
		if !app.Finished() {
			add(app.Record, "", "unfinished", 1)
		}
		if wait := cluster.CurrentWait(app.Record); wait != nil {
			add(app.Record, "", "waiting", 1)
			s.waits = append(s.waits, fmt.Sprintln(app.ID, app.Record.GetQueue(), wait.GetWait().GetReason(), wait.GetStartedMs()))
		}
	}
	for _, app := range o.apps {
		s.sums["all "+app.GetState().String()]++
	}
	maps.DeleteFunc(s.sums, func(_ string, sum int64) bool { return sum == 0 })
	return s
}

func (r *rig) requireMoment(want still, timeMs int64) {
	m, err := r.MomentAt(timeMs)
	require.NoError(r.t, err)
	require.Equal(r.t, want.epoch, m.Cluster.GetEpoch())
	requireAllSame(r.t, want.nodes, m.Nodes)
	all := m.Counts["root"]
	sums := map[string]int64{
		"all APPLICATION_STATE_ACCEPTED": all.GetAccepted(), "all APPLICATION_STATE_RUNNING": all.GetRunning(),
		"all APPLICATION_STATE_FINISHED": all.GetFinished(), "all APPLICATION_STATE_FAILED": all.GetFailed(), "all APPLICATION_STATE_KILLED": all.GetKilled(),
	}
	for _, leaf := range m.Leaves {
		sums[leaf.GetPath()+"//unfinished"] = int64(leaf.GetActiveApplications() + leaf.GetPendingApplications())
		sums[leaf.GetPath()+"//waiting"] = int64(leaf.GetWaitingApplications())
		for _, part := range leaf.GetPartitions() {
			at, load := leaf.GetPath()+"/"+part.GetLabel()+"/", part.GetLoad()
			sums[at+"mb"], sums[at+"containers"] = load.GetAllocated().GetMemoryMb(), int64(load.GetContainers())
			sums[at+"masters"], sums[at+"pending"] = part.GetMasters().GetMemoryMb(), load.GetPending().GetMemoryMb()
		}
	}
	maps.DeleteFunc(sums, func(_ string, sum int64) bool { return sum == 0 })
	require.Equal(r.t, want.sums, sums)
	var waits []string
	for _, w := range m.Waits {
		waits = append(waits, fmt.Sprintln(w.GetApplicationId(), w.GetQueue(), w.GetWait().GetReason(), w.GetSinceMs()))
	}
	require.Equal(r.t, want.waits, waits)
}

// filmedHistory is long enough for several segments of each busy timeline. Its nodes are relabelled and
// resized on the way, and its projections are restarted in every way.
func filmedHistory(t *testing.T) (*rig, []still) {
	r, random := newRig(t, testlog.NewMemory()), rand.New(rand.NewPCG(7, 0))
	r.tuning.flushWeight = 60_000
	r.open()
	g := testlog.New(r.log, testlog.Options{Seed: 7, Applications: 500, Nodes: 4, GapMs: 700, CommitEvents: 2})
	var film []still
	for r.write(g, 1) {
		film = append(film, r.oracle.still())
		if node := g.State.Nodes["node1.test:8041"]; node != nil && random.IntN(50) == 0 {
			g.Emit(&api.NodeLabelsReplaced{Labels: map[string]string{"node1.test": []string{"", "ssd"}[random.IntN(2)]}})
			g.Emit(&api.NodeResourcesUpdated{NodeId: string(node.ID), Resource: testlog.Size(32<<10+random.Int64N(1000), 16)})
		}
		if len(film)%100 == 0 {
			r.catchUp()
		}
		if len(film)%900 == 0 {
			[]func(){func() { require.NoError(t, r.Close()) }, r.crash, r.crashBeforeTheCursor}[len(film)/900%3]()
			r.open()
			require.NotContains(t, r.said.String(), "level=WARN")
		}
	}
	r.catchUp()
	reader, _, err := r.tapes()
	require.NoError(t, err)
	require.Greater(t, min(reader.segments(nodesTape), reader.segments(queuesTape)), int64(2))
	return r, film
}

// stillAt returns the last still at or before a time.
func stillAt(film []still, timeMs int64) still {
	after, _ := slices.BinarySearchFunc(film, timeMs+1, func(s still, timeMs int64) int { return int(s.timeMs - timeMs) })
	return film[after-1]
}

func naiveMean(film []still, fromMs, toMs int64, level func(still) int64) float64 {
	var area int64
	for i, s := range film {
		untilMs := toMs
		if i+1 < len(film) {
			untilMs = min(toMs, film[i+1].timeMs)
		}
		if heldMs := untilMs - max(s.timeMs, fromMs); heldMs > 0 {
			area += level(s) * heldMs
		}
	}
	return float64(area) / float64(toMs-fromMs)
}

func (r *rig) requireSeries(film []still, request *api.GetSeriesRequest) {
	response, err := r.Series(request, r.nowMs())
	require.NoError(r.t, err)
	require.NotEmpty(r.t, response.GetCapacityMb())
	require.LessOrEqual(r.t, len(response.GetCapacityMb()), int(request.GetPoints()))
	require.GreaterOrEqual(r.t, response.GetStartMs()+int64(len(response.GetCapacityMb()))*response.GetStepMs(), response.GetEndMs())
	for i, capacity := range response.GetCapacityMb() {
		fromMs := response.GetStartMs() + int64(i)*response.GetStepMs()
		toMs := min(fromMs+response.GetStepMs(), response.GetEndMs())
		require.InDelta(r.t, naiveMean(film, fromMs, toMs, func(s still) int64 { return s.capacityMb }), capacity, 1e-6)
		for _, series := range response.GetSeries() {
			for what, got := range map[string][]float64{
				"mb": series.AllocatedMb, "pending": series.PendingMb, "containers": series.Containers, "unfinished": series.Applications, "waiting": series.WaitingApplications,
			} {
				want := naiveMean(film, fromMs, toMs, func(s still) (sum int64) {
					for key, amount := range s.sums {
						if strings.HasPrefix(key, series.GetQueue()) && strings.HasSuffix(key, what) {
							sum += amount
						}
					}
					return sum
				})
				require.InDelta(r.t, want, got[i], 1e-6, "%s of %s at point %d", what, series.GetQueue(), i)
			}
		}
	}
}

func TestMomentsAndSeriesEqualTheStatesThatWereLive(t *testing.T) {
	r, film := filmedHistory(t)
	require.True(t, slices.ContainsFunc(film, func(s still) bool { return len(s.waits) > 0 && s.sums["root.q0/ssd/mb"] > 0 }))
	check := func() {
		for i := 0; i < len(film); i += 41 {
			for _, timeMs := range []int64{film[i].timeMs, max(film[i].timeMs-1, startMs)} {
				r.requireMoment(stillAt(film, timeMs), timeMs)
			}
		}
		r.requireSeries(film, &api.GetSeriesRequest{Points: 7})
		r.requireSeries(film, &api.GetSeriesRequest{Points: 30, Queues: []string{"root.q1", "root", "root.none"}, SinceMs: startMs - 5000, UntilMs: startMs + 200_001})
	}
	check()
	r.rebuildFromNothing()
	check()

	_, err := r.MomentAt(startMs - 1)
	requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, "before the log began", err)
	for words, request := range map[string]*api.GetSeriesRequest{
		"1 to 1000": {Points: 1001}, "full path": {Queues: []string{"q0"}}, "negative": {SinceMs: -1}, "earlier time first": {SinceMs: 2, UntilMs: 1},
	} {
		_, err := r.Series(request, r.nowMs())
		requireKind(t, api.ErrorKind_ERROR_KIND_INVALID, words, err)
	}
}

func TestQueuesThatComeAndGoAreFoldedIntoTheirParent(t *testing.T) {
	const queues = 3 * maxIdleQueues
	r := newRig(t, testlog.NewMemory())
	l, node := r.script(testlog.Size(4096, 4))
	for i := range queues {
		s := submission()
		s.Queue = fmt.Sprint("root.jobs.job", i)
		app, master := startApp(l, node, s)
		r.commit(l)
		l.NowMs += 1000
		finishApp(l, app, master)
		l.Emit(&api.NodeCleaned{NodeId: string(node.ID), ApplicationId: app.Record.GetId()})
	}
	r.commit(l)
	r.open()
	counts, err := r.Counts()
	require.NoError(t, err)
	require.Less(t, len(counts), queues)
	require.EqualValues(t, queues, counts["root.jobs"].GetFinished())
	require.EqualValues(t, 1, counts[fmt.Sprint("root.jobs.job", queues-1)].GetFinished())
	series, err := r.Series(&api.GetSeriesRequest{Queues: []string{"root.jobs"}, Points: 4}, l.NowMs)
	require.NoError(t, err)
	require.Equal(t, []float64{1024, 1024, 1024, 1024}, series.GetSeries()[0].GetAllocatedMb())
}
