package projections

import (
	"flag"
	"fmt"
	"math/big"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testlog"
	"github.com/clew/clew/internal/testpeer"
)

// TestMain makes the properties repeatable and quick. Flags on the command line still win.
func TestMain(m *testing.M) {
	checks := "20"
	if os.Getenv("CLEW_LONG_TESTS") == "1" {
		checks = "500"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	testpeer.Main(m)
}

func drawHistory(t *rapid.T) (*rig, *testlog.Generator) {
	r := newRig(t, testlog.NewMemory())
	r.tuning.flushWeight = rapid.SampledFrom([]int{1, 3000, 40_000, defaults.flushWeight}).Draw(t, "flush weight")
	options := testlog.Options{
		Seed: rapid.Uint64().Draw(t, "seed"), Applications: rapid.IntRange(10, 60).Draw(t, "applications"), Nodes: rapid.IntRange(1, 6).Draw(t, "nodes"),
		CommitEvents: rapid.SampledFrom([]int{1, 5, 40}).Draw(t, "events in a commit"), SnapshotBytes: 10_000, ChunkBytes: 1500,
	}
	if rapid.IntRange(0, 3).Draw(t, "shape") == 0 {
		options.Applications, options.MaxWorkers = 4, 150
	}
	return r, testlog.New(r.log, options)
}

// drawTime favours the very milliseconds at which things happened.
func drawTime(t *rapid.T, o *oracle) int64 {
	events := rapid.SampledFrom(o.commits).Draw(t, "commit").GetEvents()
	return rapid.SampledFrom(events).Draw(t, "event").GetTimeMs() + rapid.SampledFrom([]int64{0, 0, -1, 1, 777}).Draw(t, "shift")
}

func drawPeriod(t *rapid.T, o *oracle) (sinceMs, untilMs int64) {
	a, b := drawTime(t, o), drawTime(t, o)
	switch rapid.IntRange(0, 5).Draw(t, "ends") {
	case 4:
		return 0, b
	case 5:
		return a, 0
	}
	return min(a, b), max(a, b)
}

// step has the history go on a little, one commit at a time so that each can be flushed.
func (r *rig) step(t *rapid.T, g *testlog.Generator) (more bool) {
	more = true
	for commits := 1 + rapid.IntRange(0, 20).Draw(t, "commits")*10; commits > 0 && more; commits-- {
		more = r.write(g, 1)
		require.NoError(t, r.Await(t.Context(), g.Position().Slot))
	}
	return more
}

func TestUsageEqualsANaiveSumOverTheEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, g := drawHistory(t)
		r.open()
		for steps := 0; r.step(t, g) && steps < 8; steps++ {
			sinceMs, untilMs := drawPeriod(t, r.oracle)
			var totals []*api.UsageRow
			for _, by := range allGroups {
				totals = append(totals, r.requireUsage(&api.GetUsageRequest{By: by, SinceMs: sinceMs, UntilMs: untilMs}).GetTotal())
				requireSame(t, totals[0], totals[len(totals)-1])
			}
		}

		cut := drawTime(t, r.oracle)
		whole := figures(r.requireUsage(&api.GetUsageRequest{By: byUser}))["total"]
		before := figures(r.requireUsage(&api.GetUsageRequest{By: byUser, UntilMs: cut}))["total"]
		after := figures(r.requireUsage(&api.GetUsageRequest{By: byUser, SinceMs: cut}))["total"]
		for i := range whole {
			require.Equal(t, milliseconds(whole[i]).String(), new(big.Int).Add(milliseconds(before[i]), milliseconds(after[i])).String())
		}

		totals, err := r.Totals(cut)
		require.NoError(t, err)
		for _, by := range []api.UsageGroup{byQueue, byUser} {
			for key, row := range r.oracle.usage(&api.GetUsageRequest{By: by, UntilMs: cut}, cut) {
				var mbMs, vcoreMs big.Int
				for _, total := range totals {
					if key == total.Queue || key == total.User || key == "total" {
						mbMs.Add(&mbMs, total.MbMs)
						vcoreMs.Add(&vcoreMs, total.VcoreMs)
					}
				}
				require.Equal(t, fmt.Sprint(milliseconds(row[0]), milliseconds(row[1])), fmt.Sprint(&mbMs, &vcoreMs), key)
			}
		}
	})
}

func TestStateAtEqualsTheStateThatWasLive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, g := drawHistory(t)
		var live []*api.State
		for len(live) < 400 && r.write(g, 1) {
			live = append(live, proto.CloneOf(g.State.Export()))
		}
		requireAt := func(want *api.State, request *api.GetStateRequest) {
			state, at, err := StateAt(t.Context(), r.log, request)
			require.NoError(t, err)
			require.Equal(t, want.GetCluster().GetSlot(), uint64(at.Slot))
			requireSame(t, want, state.Export())
		}
		requireAt(live[len(live)-1], &api.GetStateRequest{})
		for slot := rapid.IntRange(1, 7).Draw(t, "first slot"); slot <= len(live); slot += 7 {
			requireAt(live[slot-1], &api.GetStateRequest{At: &api.GetStateRequest_Slot{Slot: uint64(slot)}})
		}
		for range 10 {
			timeMs := max(drawTime(t, r.oracle), live[0].GetCluster().GetTimeMs())
			var want *api.State
			for _, state := range live {
				if state.GetCluster().GetTimeMs() <= timeMs {
					want = state
				}
			}
			requireAt(want, &api.GetStateRequest{At: &api.GetStateRequest_TimeMs{TimeMs: timeMs}})
		}
	})
}

func TestAnswersAreTheSameAfterAnyRestartCrashOrRebuild(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, g := drawHistory(t)
		r.open()
		for steps := 0; r.step(t, g) && steps < 5; steps++ {
			how := rapid.SampledFrom([]string{"restart", "crash", "cut flush", "rebuild"}).Draw(t, "how")
			switch how {
			case "restart":
				require.NoError(t, r.Close())
			case "crash":
				r.crash()
			case "cut flush":
				r.crashBeforeTheCursor()
			case "rebuild":
				r.crash()
				require.NoError(t, os.RemoveAll(r.dir))
			}
			r.write(g, rapid.IntRange(0, 10).Draw(t, "commits while it is down"))
			r.begin()
			state, at, err := r.Current(t.Context())
			require.NoError(t, err)
			require.Equal(t, g.Position(), at)
			requireSame(t, g.State.Export(), state.Export())
			r.catchUp()
			require.NotContains(t, r.said.String(), "level=WARN")
			r.requireState()
		}
		r.requireEverything()
	})
}

// crashBeforeTheCursor leaves all the rows of a last flush, but for its cursor and the deletions that follow that.
func (r *rig) crashBeforeTheCursor() {
	r.crash()
	m := r.model
	if m.cursor.position.Slot == 0 {
		return
	}
	var err error
	m.store, err = openStore(r.dir, r.logger)
	require.NoError(r.t, err)
	keys := []key{{kind: cursorRow}}
	for part := m.cursor.firstPart; part < m.cursor.nextPart; part++ {
		keys = append(keys, key{kind: livePart, minor: part})
	}
	var before []row
	for _, k := range keys {
		value, err := m.store.get(k)
		require.NoError(r.t, err)
		before = append(before, plainRow(k, value))
	}
	_, _, err = m.write()
	require.NoError(r.t, err)
	require.NoError(r.t, m.store.write(before))
	require.NoError(r.t, m.store.close())
}

func TestFiltersEqualAPlainScan(t *testing.T) {
	some := func(t *rapid.T, label string, values ...string) []string {
		if rapid.IntRange(0, 2).Draw(t, label+" left out") < 2 {
			return nil
		}
		return rapid.SliceOfN(rapid.SampledFrom(values), 1, 2).Draw(t, label)
	}
	one := func(t *rapid.T, label string, values ...string) string {
		return append(some(t, label, values...), "")[0]
	}
	rapid.Check(t, func(t *rapid.T) {
		r, g := drawHistory(t)
		r.open()
		for steps := 0; r.step(t, g) && steps < 4; steps++ {
		}
		for range 8 {
			list := &api.ListApplicationsRequest{
				Users: some(t, "users", "user0", "user1", "user3", "nobody"), Queues: some(t, "queues", "root.q0", "root.q1", "other.q0"),
				Types: some(t, "types", "SHELL", "SPARK"), Tags: some(t, "tags", "etl", "nightly", "adhoc"), PageSize: rapid.Int32Range(0, 7).Draw(t, "page size"),
			}
			for _, state := range some(t, "states", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED") {
				list.States = append(list.States, api.ApplicationState(api.ApplicationState_value["APPLICATION_STATE_"+state]))
			}
			for _, status := range some(t, "statuses", "UNSPECIFIED", "SUCCEEDED", "FAILED") {
				list.FinalStatuses = append(list.FinalStatuses, api.FinalStatus(api.FinalStatus_value["FINAL_STATUS_"+status]))
			}
			events := &api.StreamEventsRequest{
				NodeId: one(t, "node", "node0.test:8041", "node1.test:8041"), Actor: one(t, "actor", "user0", "node0.test:8041"),
				Kinds: some(t, "kinds", "container_ended", "application_closed", "snapshot_chunk"),
			}
			if rapid.Bool().Draw(t, "in a period") {
				list.SinceMs, list.UntilMs = drawPeriod(t, r.oracle)
				events.SinceMs, events.UntilMs = list.SinceMs, list.UntilMs
			}
			if rapid.Bool().Draw(t, "resumed") {
				events.AfterSlot = rapid.Uint64Range(0, uint64(g.Position().Slot)).Draw(t, "after")
			}
			r.requireList(list)
			r.requireEvents(events)
			if ids := r.oracle.ids(); len(ids) > 0 {
				events.ApplicationId = cluster.AppID.String(rapid.SampledFrom(ids).Draw(t, "application"))
				r.requireEvents(events)
			}
		}
	})
}
