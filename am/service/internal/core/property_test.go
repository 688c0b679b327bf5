package core

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// trial is a service that is changed, and loses its master, at random. With faults it loses instances and hosts too.
type trial struct {
	*world
	random *rand.Rand
	faults bool
	// least is the smallest count that web has had.
	least int
}

func (r *trial) pick(words ...string) string { return words[r.random.IntN(len(words))] }

func (r *trial) version(bad bool) []*api.ServiceComponent {
	web := r.pick("one", "two", "three")
	if bad {
		web = r.pick(crashes, neverReady)
	}
	components := []*api.ServiceComponent{
		component("db", 1, r.pick("one", "two"), stopFirst),
		component("migrate", 1, succeeds, once, after("db"), func(c *api.ServiceComponent) { c.Command = append(c.Command, r.pick("one", "two")) }),
		component("web", 3+r.random.Int32N(2), web, preferred, after("migrate", "db")),
	}
	if r.random.IntN(2) == 0 {
		components = append(components, component("edge", 1+r.random.Int32N(3), r.pick("one", "two"), required, after("web")))
	}
	return components
}

func (r *trial) invariants() {
	bySlot, edgeOf := map[string][]*process{}, map[string]string{}
	for _, p := range r.running {
		bySlot[p.slot()] = append(bySlot[p.slot()], p)
		if other, taken := edgeOf[p.host]; p.Component.GetName() == "edge" {
			require.False(r.t, taken && other != p.slot(), "%s and %s share a host", other, p.slot())
			edgeOf[p.host] = p.slot()
		}
	}
	require.LessOrEqual(r.t, len(bySlot["db-0"]), 1, "db is replaced in place")
	starting := 0
	for name, processes := range bySlot {
		require.LessOrEqual(r.t, len(processes), 2, name)
		if len(processes) == 2 && slices.ContainsFunc(processes, func(p *process) bool { return !p.ready() && !r.core.MustStop(p.ContainerID) && !r.core.Recovering() }) {
			starting++
		}
	}
	for _, endpoint := range r.core.Endpoints() {
		launch, _ := strconv.Atoi(endpoint.GetAddress()[strings.IndexByte(endpoint.GetAddress(), ':')+1:])
		p := r.launches[launch]
		require.True(r.t, r.running[p.ContainerID] != nil && p.ready() && !r.core.MustStop(p.ContainerID), "%s is listed", p.task)
	}
	if !r.faults && !r.core.Recovering() {
		require.LessOrEqual(r.t, starting, 1, "one instance is replaced at a time")
		require.GreaterOrEqual(r.t, len(r.listed("web")), r.least, "%v\n%v", r.core.Status(), r.transitions[max(0, len(r.transitions)-12):])
	}
}

func (r *trial) act() {
	processes := r.processes()
	switch action := r.random.IntN(10); {
	case r.core == nil:
		r.startMaster()
	case action == 0:
		r.killMaster()
	case action <= 2:
		_, _ = r.core.Upgrade(service(r.version(r.random.IntN(3) == 0)...), "alice") // Refused while another is under way.
		r.decide()
	case action == 3:
		status := r.core.Status()
		_, _ = r.core.RollBack(max(status.GetVersion(), status.GetNextVersion()), "alice") // Refused at the first version.
		r.decide()
	case action == 4:
		count := 2 + r.random.IntN(4)
		r.least = min(r.least, count)
		r.scale("web", int32(count))
	case !r.faults || len(processes) == 0:
	case action <= 6:
		r.end(processes[r.random.IntN(len(processes))].ContainerID, []Cause{Taken, Crashed, NotLaunched}[r.random.IntN(3)])
	case action == 7:
		host := r.pick("a", "b", "c")
		for _, p := range processes {
			p.mute = p.mute || p.host == host
		}
	case action == 8:
		r.core.Warned(processes[r.random.IntN(len(processes))].ContainerID, true)
		r.decide()
	default:
		r.loseMute()
	}
}

func (r *trial) loseMute() {
	for _, p := range r.processes() {
		if p.mute {
			r.end(p.ContainerID, Taken)
		}
	}
}

func runTrial(t *testing.T, seed uint64) {
	r := &trial{random: rand.New(rand.NewPCG(seed, 0)), faults: seed%2 == 1, least: 3}
	r.world = newWorld(t, roomy(), r.version(false)...)
	r.untilReady()
	r.check = r.invariants
	for range 40 {
		r.act()
		r.run(time.Duration(r.random.IntN(24)) * tick)
	}

	if r.core == nil {
		r.startMaster()
	}
	r.loseMute()
	r.run(time.Minute)
	r.untilReady()
	r.run(10 * time.Second)
	var wanted []string
	for name, count := range r.saved.GetCurrent().GetCounts() {
		for index := range count {
			if name != "migrate" {
				wanted = append(wanted, fmt.Sprintf("%s-%d v%d", name, index, r.saved.GetCurrent().GetRevisions()[name]))
			}
		}
	}
	require.ElementsMatch(t, wanted, r.tasks())
	require.Empty(t, r.granted)
	require.NotContains(t, slices.Collect(maps.Values(r.blacklist)), true)
	for _, ask := range r.asks {
		require.Zero(t, ask.GetCount())
	}
	require.LessOrEqual(t, len(r.saved.GetFinished()), 2, "the record does not grow with history")

	r.check = func() {}
	r.core.Stop("alice")
	r.decide()
	r.untilOver()
	require.Empty(t, r.running)
}

func runTrials(t *testing.T, from, to uint64) {
	for seed := from; seed < to && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runTrial(t, seed) })
	}
}

func TestRandomChangesAndFaults(t *testing.T) { runTrials(t, 0, 100) }

func TestManyRandomChangesAndFaults(t *testing.T) {
	testpeer.Long(t)
	runTrials(t, 100, 2000)
}
