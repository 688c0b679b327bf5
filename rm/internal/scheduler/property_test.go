package scheduler_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/scheduler"
)

// TestMain seeds the properties. -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	checks := "100"
	if os.Getenv("CLEW_LONG_TESTS") == "1" {
		checks = "5000"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// world draws configurations and workloads.
type world struct {
	*rapid.T
	*sim
	leaves []string
	// plain leaves out whatever may rightly keep a queue from its guarantee: limits, exemptions,
	// labels, places, and resources other than memory.
	plain bool
	gangs bool // Half of the asks are for gangs.
}

func (w *world) number(low, high int) int { return rapid.IntRange(low, high).Draw(w.T, "number") }

func (w *world) oneIn(n int) bool { return w.number(1, n) == n }

func (w *world) sometimes() bool { return !w.plain && w.oneIn(4) }

func pick[T any](w *world, choices ...T) T { return choices[w.number(0, len(choices)-1)] }

func (w *world) drawFiles(policy string) *files {
	f := newFiles()
	w.leaves = nil
	if !w.plain {
		f.site["clew.node-labels"] = "red(exclusive=false),blue"
		f.site["clew.locality.node-delay"], f.site["clew.locality.rack-delay"] = "1s", "2s"
	}
	preempts := fmt.Sprint(w.plain || w.oneIn(2))
	switch policy {
	case "fifo":
		w.leaves = []string{"default"}
	case "capacity":
		const prefix = "yarn.resourcemanager.monitor.capacity.preemption."
		f.site["yarn.resourcemanager.scheduler.monitor.enable"], f.site["yarn.cluster.max-application-priority"] = preempts, "2"
		f.site[prefix+"max_wait_before_kill"], f.site[prefix+"max_ignored_over_capacity"] = pick(w, "0", "2000", "15000"), "0"
		f.capacity["maximum-am-resource-percent"], f.capacity["user-limit-factor"] = "1", "-1"
		f.capacity["root.accessible-node-labels"] = "*"
		if !w.plain && w.oneIn(2) {
			f.capacity["resource-calculator"] = "DominantResourceCalculator"
		}
		if w.sometimes() {
			f.capacity["user.max-parallel-apps"] = "2"
		}
		w.drawCapacityQueue(f, "root")
	case "fair":
		f.site["yarn.scheduler.fair.preemption"], f.site["yarn.scheduler.fair.waitTimeBeforeKill"] = preempts, pick(w, "0", "2000", "15000")
		f.site["yarn.scheduler.fair.preemption.cluster-utilization-threshold"] = "0"
		f.site["yarn.scheduler.fair.sizebasedweight"] = fmt.Sprint(w.sometimes())
		f.allocations = `<queueMaxAMShareDefault>-1</queueMaxAMShareDefault><defaultMinSharePreemptionTimeout>1</defaultMinSharePreemptionTimeout>
			<defaultFairSharePreemptionTimeout>2</defaultFairSharePreemptionTimeout><defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>`
		if !w.plain && w.oneIn(2) {
			f.allocations += "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>"
		}
		if w.sometimes() {
			f.allocations += "<userMaxAppsDefault>2</userMaxAppsDefault>"
		}
		f.allocations += w.drawFairQueues("root")
	}
	return f
}

func (w *world) isParent(path string) bool { return strings.Count(path, ".") < 3 && w.oneIn(3) }

func (w *world) drawCapacityQueue(f *files, path string) {
	set := func(key string, choices ...string) {
		if w.sometimes() {
			f.capacity[path+"."+key] = pick(w, choices...)
		}
	}
	if path != "root" {
		set("maximum-capacity", "60", "75", "90")
		set("max-parallel-apps", "1", "3")
		set("disable_preemption", "true")
		set("priority", "1")
		if !w.isParent(path) {
			w.leaves = append(w.leaves, path)
			f.capacity[path+".ordering-policy"] = pick(w, "fifo", "fair")
			set("user-limit-factor", "0.5", "1", "2")
			set("minimum-user-limit-percent", "20", "50")
			set("user-settings.u1.weight", "0.5", "2")
			set("maximum-am-resource-percent", "0.1", "0.3")
			return
		}
	}
	set("ordering-policy", "priority-utilization")
	names := []string{"a", "b", "c"}[:w.number(2, 3)]
	f.capacity[path+".queues"] = strings.Join(names, ",")
	percents := map[int][]int{2: {50, 50}, 3: {pick(w, 0, 10), 40, 50}}[len(names)]
	percents[1] = 100 - percents[0] - percents[len(percents)-1]*(len(names)-2)
	byWeight := w.oneIn(2)
	for i, name := range names {
		if f.capacity[path+"."+name+".capacity"] = fmt.Sprint(percents[i]); byWeight {
			f.capacity[path+"."+name+".capacity"] = fmt.Sprintf("%dw", w.number(1, 5))
		}
		if !byWeight && percents[i] == 0 {
			w.leaves = append(w.leaves, path+"."+name)
		} else {
			w.drawCapacityQueue(f, path+"."+name)
		}
	}
	if byWeight && w.sometimes() {
		f.capacity[path+".auto-queue-creation-v2.enabled"] = "true"
		w.leaves = append(w.leaves, path+".made", path+".deep.made")
	}
}

func (w *world) drawFairQueues(parent string) (xml string) {
	for _, name := range []string{"a", "b", "c"}[:w.number(2, 3)] {
		path := parent + "." + name
		xml += fmt.Sprintf(`<queue name="%s"><weight>%d</weight>`, name, w.number(1, 4))
		set := func(element string, choices ...string) {
			if w.sometimes() {
				xml += fmt.Sprintf("<%s>%s</%[1]s>", element, pick(w, choices...))
			}
		}
		set("minResources", "2048 mb,2 vcores", "6144 mb,4 vcores")
		set("maxResources", "7168 mb,6 vcores", "50%")
		set("maxRunningApps", "1", "3")
		set("allowPreemptionFrom", "false")
		if w.isParent(path) {
			xml += w.drawFairQueues(path)
		} else {
			w.leaves = append(w.leaves, path)
			set("schedulingPolicy", "fifo")
			set("maxAMShare", "0.2", "0.5")
		}
		xml += "</queue>"
	}
	if w.sometimes() {
		w.leaves = append(w.leaves, parent+".made")
	}
	return xml
}

func (w *world) drawNode() *api.NodeSpec {
	spec := &api.NodeSpec{Capacity: &api.Resource{MemoryMb: pick[int64](w, 4096, 8192, 12288), Vcores: pick[int64](w, 4, 8)}, Rack: pick(w, "/r1", "/r2")}
	if w.plain {
		spec.Capacity.Vcores = 100
	} else if w.nodeCount > 0 && w.sometimes() {
		spec.Label = pick(w, "red", "blue")
	}
	return spec
}

func (w *world) drawAsk() *api.Ask {
	ask := &api.Ask{
		Priority: int32(w.number(1, 2)), Count: pick[int32](w, 1, 2, 5, 50, 0),
		Resource: &api.Resource{MemoryMb: pick[int64](w, 1024, 1024, 2048, 3072, 6000), Vcores: pick[int64](w, 1, 1, 3)},
	}
	if w.sometimes() {
		ask.Label = pick(w, "red", "blue")
	}
	if w.gangs && w.oneIn(2) {
		ask.Priority, ask.Gang, ask.Count = pick[int32](w, 0, 3), true, pick[int32](w, 2, 3, 5, 8, 1, 50, 0)
	}
	return ask
}

func (w *world) drawPlace() string { return pick(w, "n1", "n2", "n3", "/r1", "/r2") }

func (w *world) submitJob(initial ...*api.Ask) {
	submission := &api.Submission{
		Queue: pick(w, w.leaves...), Priority: new(int32(w.number(0, 2))), Unmanaged: w.oneIn(6),
		MasterResource: &api.Resource{MemoryMb: pick[int64](w, 1024, 2048), Vcores: 1},
	}
	_, _ = w.submit(scheduler.User{Name: pick(w, "u1", "u2", "u3")}, submission, initial...) // It may be refused.
}

// act does one random thing that a user, a master, a node or an operator might.
func (w *world) act() {
	what := w.number(0, 24)
	if what < 4 || len(w.jobs) == 0 {
		w.submitJob(w.drawAsk())
		return
	}
	j := pick(w, w.jobs...)
	switch workers := w.workers(j); {
	case what < 8 && w.running(j):
		ask := w.drawAsk()
		if !ask.Gang && w.oneIn(3) {
			ask.Strict = w.oneIn(3)
			_ = w.ask(j, &api.Ask{Priority: ask.Priority, Resource: ask.Resource, Count: int32(w.number(1, 3)), Place: w.drawPlace(), Strict: w.oneIn(5), Label: ask.Label})
		}
		_ = w.ask(j, ask)
	case what < 14:
		for _, c := range workers[:min(len(workers), w.number(1, 3))] {
			w.end(c, api.ExitReason_EXIT_REASON_EXITED)
		}
	case what < 17:
		w.pass(pick[int64](w, 500, 4000, 20_000))
	case what == 17:
		w.finish(j)
	case what == 18:
		spec := w.drawNode()
		if w.oneIn(2) {
			if spec.Id = fmt.Sprintf("n%d:1", w.number(1, w.nodeCount)); spec.Id == "n1:1" {
				spec.Label = ""
			}
		}
		w.addNode(spec)
	case what == 19:
		// The first node stays, so that no master lacks a node, which would hide what else it waits for.
		if n := w.state.Nodes[pick(w, slices.Sorted(maps.Keys(w.state.Nodes))...)]; n.Present() && n.ID != "n1:1" {
			if w.oneIn(2) {
				w.loseNode(n)
			} else {
				w.apply(&api.Event{Body: &api.Event_NodeHealthChanged{NodeHealthChanged: &api.NodeHealthChanged{NodeId: string(n.ID), Report: pick(w, "", "bad", "bad")}}})
			}
		}
	case what == 20:
		_ = w.move(j, scheduler.User{}, pick(w, w.leaves...))
	case what == 21:
		_ = w.prioritize(j, scheduler.User{}, int32(w.number(0, 2)))
	case what == 22 && w.running(j):
		w.blacklist(j, []string{w.drawPlace()}, []string{w.drawPlace()})
	case what == 23:
		w.slowNodes = !w.slowNodes
	case w.gangs && w.oneIn(2):
		w.runAndCrash(w.number(0, 3))
	case w.oneIn(2):
		w.restart()
	default:
		w.configure(w.state.Config)
	}
}

func newWorld(t *rapid.T, policy string, plain bool) *world {
	w := &world{T: t, plain: plain}
	t.Cleanup(scheduler.LimitShapeBits(pick(w, 63, 63, 3, 1)))
	f := w.drawFiles(policy)
	t.Logf("site: %v\ncapacity: %v\nallocations: %s", f.site, f.capacity, f.allocations)
	w.sim = newSim(t, f.load(t), true)
	watch(w.sim)
	for range w.number(1, 4) {
		w.addNode(w.drawNode())
	}
	return w
}

func (w *world) work() {
	for range w.number(10, 80) {
		if w.act(); !w.oneIn(4) {
			w.settle()
		}
	}
	w.slowNodes = false
	w.settle()
}

// latest describes the last decisions, for a failure's message.
func (w *world) latest() (lines string) {
	for _, event := range w.decisions[max(0, len(w.decisions)-16):] {
		lines += fmt.Sprintf("\n%d %v", event.GetTimeMs()-startMs, event.GetBody())
	}
	return lines
}

func (w *world) preemptions() (count int) {
	for _, event := range w.decisions {
		if event.GetPreemptionWarned() != nil {
			count++
		}
	}
	return count
}

// requireRest gives preemption ten minutes, after which the scheduler must want no more time and do nothing with it.
func (w *world) requireRest() {
	w.pass(600_000)
	before := w.preemptions()
	w.pass(600_000)
	require.Equal(w.T, before, w.preemptions(), "preemption goes on: %s", w.latest())
	require.Zero(w.T, w.wakeMs, "a cluster in which nothing happens has a timer")
	for _, c := range w.state.Containers {
		require.Nil(w.T, c.Record.GetPreemption(), "%s is left with a warning", c.ID)
	}
	for _, app := range w.state.Apps {
		require.Equal(w.T, w.sched.Wait(app).GetReason(), cluster.CurrentWait(app.Record).GetWait().GetReason(), "the log lacks the wait of %s", app.ID)
	}
}

func forEachPolicy(t *testing.T, policies []string, property func(*rapid.T, string)) {
	for _, policy := range policies {
		t.Run(policy, rapid.MakeCheck(func(t *rapid.T) { property(t, policy) }))
	}
}

var allPolicies = []string{"fifo", "capacity", "fair"}

// The oracle checks each step: no maximum is passed, nothing stays idle that a permitted ask fits
// unless it is kept or the ask awaits locality, and every pending ask has a true reason.
func TestRandomWorkKeepsTheRulesAndSettles(t *testing.T) {
	forEachPolicy(t, allPolicies, keepsTheRulesAndSettles)
}

func keepsTheRulesAndSettles(t *rapid.T, policy string) {
	w := newWorld(t, policy, false)
	w.work()
	w.requireRest()
	w.windUp()
}

func TestSeedsThatFoundFaults(t *testing.T) {
	for fault, found := range map[string]struct {
		policy, seed string
		property     func(*rapid.T, string)
	}{
		"two claims on one node for a strict ask":               {"fair", "1001786", keepsTheRulesAndSettles},
		"a limit on masters that rose while many waited":        {"capacity", "1485646", keepsTheRulesAndSettles},
		"a warning given and cancelled for ever":                {"capacity", "6060422", restoresGuaranteesOfMixedSizes},
		"masters that preempt their way back into a deadlock":   {"fair", "92", gangsKeepTheRulesAndSettle},
		"a gang and a master that take each other in turn":      {"capacity", "101026", gangsKeepTheRulesAndSettle},
		"masters stopped for a gang that then still waits":      {"capacity", "202567", gangsKeepTheRulesAndSettle},
		"a claim on a member's node that has changed its label": {"fair", "183922", gangsKeepTheRulesAndSettle},
		"a maximum that an unhealthy node's containers fill":    {"fair", "1935529", gangsKeepTheRulesAndSettle},
		"a hold made and given up each second":                  {"capacity", "2189279", gangsKeepTheRulesAndSettle},
		"stopped masters that lower the gang's user limit":      {"capacity", "3078922", gangsKeepTheRulesAndSettle},
		"a new leader that spares a part of a gang":             {"fair", "3352756", gangsKeepTheRulesAndSettle},
	} {
		t.Run(fault, func(t *testing.T) {
			for name, value := range map[string]string{"rapid.seed": found.seed, "rapid.checks": "1"} {
				before := flag.Lookup(name).Value.String()
				require.NoError(t, flag.Set(name, value))
				t.Cleanup(func() { require.NoError(t, flag.Set(name, before)) })
			}
			forEachPolicy(t, []string{found.policy}, found.property)
		})
	}
}

// share is what a leaf is owed in memory: its guarantee or, under Fair, its part by weight among the queues that have applications.
func (o *oracle) share(path string) float64 {
	if o.state.Config.GetPolicy() == api.Policy_POLICY_CAPACITY || path == "root" {
		return float64(o.guarantee(path, "")[cluster.Memory])
	}
	var weights float64
	for _, sibling := range o.children(parentOf(path)) {
		if slices.ContainsFunc(o.state.SortedApps(), func(a *cluster.App) bool { return within(a.Record.GetQueue(), sibling) }) {
			weights += o.config(sibling).GetWeight()
		}
	}
	return o.share(parentOf(path)) * o.config(path).GetWeight() / weights
}

// canSpare reports whether the container's application, and each queue above it that a poor leaf is not
// in, would have its share even without all that it holds on the container's node.
func (o *oracle) canSpare(c *cluster.Container, poor string) bool {
	elsewhere := func(holds func(*cluster.App) bool) (memoryMb float64) {
		for _, other := range o.state.Containers {
			if holds(other.App) && other.Node != c.Node {
				memoryMb += float64(other.Size[cluster.Memory])
			}
		}
		return memoryMb
	}
	leaf := c.App.Record.GetQueue()
	for path := leaf; !within(poor, path); path = parentOf(path) {
		if elsewhere(func(a *cluster.App) bool { return within(a.Record.GetQueue(), path) }) < o.share(path) {
			return false
		}
	}
	siblings := slices.DeleteFunc(o.state.SortedApps(), func(a *cluster.App) bool { return a.Record.GetQueue() != leaf })
	return leaf != poor && (o.state.Config.GetPolicy() == api.Policy_POLICY_CAPACITY ||
		elsewhere(func(a *cluster.App) bool { return a == c.App }) >= o.share(leaf)/float64(len(siblings)))
}

// A large ask needs its victims on one node, so its queue may stay short, but only while no node can be cleared for it.
func TestPreemptionRestoresGuaranteesOfMixedSizes(t *testing.T) {
	forEachPolicy(t, allPolicies[1:], restoresGuaranteesOfMixedSizes)
}

func restoresGuaranteesOfMixedSizes(t *rapid.T, policy string) {
	w := newWorld(t, policy, true)
	for range w.number(2, 6) {
		w.addNode(w.drawNode())
	}
	for range w.number(2, 8) {
		ask := &api.Ask{Count: 200, Resource: &api.Resource{MemoryMb: pick[int64](w, 1024, 2048, 3072), Vcores: 1}}
		_, err := w.submit(scheduler.User{Name: "u1"}, &api.Submission{Queue: pick(w, w.leaves...), Unmanaged: true}, ask)
		require.NoError(t, err)
		w.pass(pick[int64](w, 1, 5000))
	}
	w.pass(240_000)
	o := &oracle{sim: w.sim}
	for _, j := range w.jobs {
		leaf, need := w.app(j).Record.GetQueue(), j.initial[0].GetResource().GetMemoryMb()
		isShort := func(path string) bool {
			return float64(o.used(path, "", false, "")[cluster.Memory]+need) <= o.share(path)
		}
		for _, n := range w.state.Nodes {
			room := n.Free()[cluster.Memory]
			for _, c := range n.Containers {
				owed := true
				for path := leaf; !within(c.App.Record.GetQueue(), path); path = parentOf(path) {
					owed = owed && isShort(path)
				}
				if owed && o.canSpare(c, leaf) {
					room += c.Size[cluster.Memory]
				}
			}
			require.False(t, isShort(leaf) && room >= need, "%s is short of its share, and %s could be cleared for %d MB", leaf, n.ID, need)
		}
	}
	w.requireRest()
	w.windUp()
}

func TestPreemptionRestoresEveryGuarantee(t *testing.T) {
	forEachPolicy(t, allPolicies[1:], func(t *rapid.T, policy string) {
		w := newWorld(t, policy, true)
		const largestMb = 3072
		for range w.number(2, 8) {
			// A size that any freed room can be cut into: a large ask may find no node whose containers may all be taken.
			ask := &api.Ask{Count: 100, Resource: &api.Resource{MemoryMb: 1024, Vcores: 1}}
			if len(w.jobs) == 0 {
				ask.Resource.MemoryMb = pick[int64](w, 1024, 2048, largestMb)
			}
			_, err := w.submit(scheduler.User{Name: "u1"}, &api.Submission{Queue: pick(w, w.leaves...), Unmanaged: true}, ask)
			require.NoError(t, err)
			w.pass(pick[int64](w, 1, 5000))
		}
		w.pass(120_000)
		o := &oracle{sim: w.sim}
		for _, j := range w.jobs[1:] {
			path := w.app(j).Record.GetQueue()
			require.GreaterOrEqual(t, float64(o.used(path, "", false, "")[cluster.Memory]+largestMb), o.share(path), "%s is more than a container short", path)
		}
		w.requireRest()
		w.windUp()
	})
}

// With no configuration, jobs that could each run alone all finish, however their masters and tasks get in each other's way.
func TestJobsOnOneSmallNodeAllFinish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{T: t, sim: newSim(t, newFiles().load(t), true)}
		watch(w.sim)
		node := &api.Resource{MemoryMb: pick[int64](w, 1024, 2048, 4096), Vcores: int64(w.number(2, 8))}
		w.addNode(&api.NodeSpec{Capacity: node})
		for range w.number(2, 10) {
			master := &api.Resource{MemoryMb: pick[int64](w, 128, 256, 512), Vcores: 1}
			task := &api.Resource{MemoryMb: 128 * int64(w.number(1, int(node.MemoryMb-master.MemoryMb)/128)), Vcores: int64(w.number(1, int(node.Vcores)-1))}
			_, err := w.submit(scheduler.User{Name: "u1"}, &api.Submission{MasterResource: master}, &api.Ask{Count: int32(w.number(1, 4)), Resource: task})
			require.NoError(t, err)
			if w.oneIn(2) {
				w.settle()
			}
		}
		for range 200 {
			w.pass(1000)
			for _, j := range slices.Clone(w.jobs) {
				for _, c := range w.workers(j) {
					w.end(c, api.ExitReason_EXIT_REASON_EXITED)
				}
				if w.running(j) && len(w.app(j).Demands) == 0 {
					w.finish(j)
				}
			}
		}
		require.Empty(t, w.jobs)
		w.windUp()
	})
}

func TestSameCallsGiveSameEvents(t *testing.T) {
	for _, policy := range allPolicies {
		logs := rapid.Custom(func(t *rapid.T) [][]byte {
			w := newWorld(t, policy, false)
			w.beforeEmit, w.afterRun = nil, nil
			w.work()
			return w.log
		})
		for seed := range 40 {
			require.True(t, slices.EqualFunc(logs.Example(seed), logs.Example(seed), slices.Equal), "%s, seed %d", policy, seed)
		}
	}
}

func TestGroupingSiblingsChangesNoDecision(t *testing.T) {
	for _, policy := range allPolicies {
		logs := rapid.Custom(func(t *rapid.T) [][]byte {
			w := newWorld(t, policy, false)
			w.beforeEmit, w.afterRun = nil, nil
			w.work()
			return w.log
		})
		for seed := range 20 {
			flat, restore := logs.Example(seed), scheduler.LimitSlots(2)
			grouped := logs.Example(seed)
			restore()
			require.True(t, slices.EqualFunc(flat, grouped, slices.Equal), "%s, seed %d", policy, seed)
		}
	}
}
