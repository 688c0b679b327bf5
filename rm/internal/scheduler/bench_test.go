package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/scheduler"
)

// benchFiles gives ten parents that share the leaves. Capacity keeps its user limits, and both count vcores.
func benchFiles(policy string, leaves int) (f *files, queues []string) {
	f = newFiles()
	f.site["yarn.scheduler.minimum-allocation-mb"], f.site["yarn.resource-types.memory-mb.increment-allocation"] = "128", "128"
	if policy == "fifo" {
		return f, []string{"default"}
	}
	var parents []string
	for p := range 10 {
		parent := fmt.Sprintf("p%d", p)
		parents = append(parents, parent)
		f.capacity["root."+parent+".capacity"] = fmt.Sprintf("%dw", 1+p%3)
		f.allocations += fmt.Sprintf(`<queue name="%s"><weight>%d</weight>`, parent, 1+p%3)
		var children []string
		for c := range leaves / 10 {
			child := fmt.Sprintf("q%d", c)
			children, queues = append(children, child), append(queues, "root."+parent+"."+child)
			f.capacity["root."+parent+"."+child+".capacity"] = fmt.Sprintf("%dw", 1+c%4)
			f.allocations += fmt.Sprintf(`<queue name="%s"><weight>%d</weight></queue>`, child, 1+c%4)
		}
		f.capacity["root."+parent+".queues"] = strings.Join(children, ",")
		f.allocations += "</queue>"
	}
	f.allocations += "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>"
	f.capacity["root.queues"], f.capacity["resource-calculator"] = strings.Join(parents, ","), "DominantResourceCalculator"
	f.capacity["maximum-applications"], f.capacity["user-limit-factor"], f.capacity["minimum-user-limit-percent"] = "1000000", "4", "25"
	if policy == "fair" {
		f.capacity = nil
	} else {
		f.allocations = ""
	}
	return f, queues
}

// grantWatcher collects the containers that the benchmark may end.
type grantWatcher struct {
	cluster.Unobserved
	live    []*cluster.Container
	granted int
}

func (g *grantWatcher) ContainerGranted(c *cluster.Container) {
	g.live, g.granted = append(g.live, c), g.granted+1
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkPlacement keeps a cluster full while every application waits for more. Containers end
// at random, in batches, and Run fills the room. Masters are unmanaged, so that 10,000 of them can
// ask on 100 nodes too. CPU time is that of all threads, the garbage collector's included:
//
//	placed/cpu-s  counts the time in Run: the decisions, Apply of the grants, and the reasons for waits;
//	placed/s      is the same by the clock on the wall;
//	turned/cpu-s  counts everything, so also Apply of each container's end. So does ns/op.
func BenchmarkPlacement(b *testing.B) {
	for _, policy := range allPolicies {
		for _, load := range []benchLoad{
			{"nodes=10000", 10_000, 1000, 10_000, 100, false, 0},
			{"nodes=100", 100, 1000, 10_000, 100, false, 0},
			{"nodes=10000,batch=1", 10_000, 1000, 10_000, 1, false, 0},
			{"nodes=10000,sizes=256", 10_000, 1000, 10_000, 100, true, 0},
			{"nodes=10000,queues=10,apps=100", 10_000, 10, 100, 100, false, 0},
			{"nodes=10000,gangs=100", 10_000, 1000, 10_000, 100, false, 100},
		} {
			b.Run(policy+"/"+load.name, func(b *testing.B) { benchmarkPlacement(b, policy, load) })
		}
	}
}

type benchLoad struct {
	name                       string
	nodes, leaves, apps, batch int
	manySizes                  bool // 256 and not 15, which is more than have a bit each.
	gangs                      int  // How many of the applications ask for one gang of 64 after another.
}

func benchmarkPlacement(b *testing.B, policy string, load benchLoad) {
	nodes, leaves, apps, batch := load.nodes, load.leaves, load.apps, load.batch
	f, queues := benchFiles(policy, leaves)
	m, watcher, random := newSim(b, f.load(b), false), &grantWatcher{}, rand.New(rand.NewPCG(1, 2))
	m.state.Observe(watcher)
	for n := range nodes {
		m.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: 65536, Vcores: 40}, Rack: fmt.Sprintf("/r%d", n/40)})
	}
	for a := range apps {
		size := &api.Resource{MemoryMb: 1024 * []int64{1, 1, 2, 2, 3, 4, 4, 8}[random.IntN(8)], Vcores: []int64{1, 1, 1, 2, 2, 4}[random.IntN(6)]}
		if load.manySizes {
			size = &api.Resource{MemoryMb: 128 * (1 + random.Int64N(64)), Vcores: 1 + random.Int64N(4)}
		}
		submission := &api.Submission{Queue: queues[a%len(queues)], Unmanaged: true}
		ask := &api.Ask{Count: 1 << 30, Resource: size}
		if a < load.gangs {
			ask.Count, ask.Gang = 64, true
		}
		_, err := m.submit(scheduler.User{Name: fmt.Sprintf("u%d", random.IntN(200))}, submission, ask)
		require.NoError(b, err)
	}
	// One event serves for all ends, so that Run is not charged for collecting the benchmark's garbage.
	ended := &api.ContainerEnded{Exit: &api.Exit{Reason: api.ExitReason_EXIT_REASON_EXITED}}
	end := &api.Event{Body: &api.Event_ContainerEnded{ContainerEnded: ended}}
	var inRun, inRunByWall time.Duration
	turn := func() {
		for range min(batch, len(watcher.live)) {
			at, last := random.IntN(len(watcher.live)), len(watcher.live)-1
			c := watcher.live[at]
			watcher.live[at], watcher.live = watcher.live[last], watcher.live[:last]
			ended.ContainerId, end.TimeMs = c.Record.GetId(), m.nowMs
			m.apply(end)
			if session := c.App.Session; len(session.GetNotices()) >= 16 { // Its master reads its news now and then.
				m.apply(&api.Event{Body: &api.Event_MasterSynced{MasterSynced: &api.MasterSynced{
					AttemptId: c.App.Attempt().GetId(), Number: session.GetLastAllocate() + 1, Acknowledged: session.GetLastNotice(),
				}}})
			}
		}
		for _, j := range m.jobs[:load.gangs] {
			if app := m.app(j); len(app.Demands) == 0 && len(app.Containers) < 64 {
				require.NoError(b, m.ask(j, j.initial[0]))
			}
		}
		m.nowMs = startMs + int64(watcher.granted)/100 // The clock of a cluster that places 100,000 a second.
		began, beganByWall := cpuTime(b), time.Now()
		m.run()
		inRunByWall += time.Since(beganByWall)
		inRun += cpuTime(b) - began
		m.sched.TakeChangedWaits()
	}
	warmUp(watcher, turn)
	before, began := watcher.granted, cpuTime(b)
	inRun, inRunByWall = 0, 0
	for done := before; b.Loop(); done++ {
		for watcher.granted <= done {
			turn()
		}
	}
	placed := float64(watcher.granted - before)
	b.ReportMetric(placed/inRun.Seconds(), "placed/cpu-s")
	b.ReportMetric(placed/inRunByWall.Seconds(), "placed/s")
	b.ReportMetric(placed/(cpuTime(b)-began).Seconds(), "turned/cpu-s")
	var memory, vcores float64
	for _, n := range m.state.Nodes {
		memory, vcores = memory+float64(n.Allocated[cluster.Memory])/65536, vcores+float64(n.Allocated[cluster.Vcores])/40
	}
	b.ReportMetric(100*max(memory, vcores)/float64(nodes), "%used")
}

// warmUp fills the cluster, and goes on until the first fill's neat packing is gone.
func warmUp(watcher *grantWatcher, turn func()) {
	for turn(); watcher.granted < len(watcher.live)+200_000; {
		turn()
	}
}

// BenchmarkPreemptionRound is the longest that preemption holds up the manager: 10,000 nodes are full
// of one half of the queues' containers when the other half begins to ask.
func BenchmarkPreemptionRound(b *testing.B) {
	f, queues := benchFiles("capacity", 1000)
	f.site["yarn.resourcemanager.scheduler.monitor.enable"] = "true"
	f.site["yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill"] = "0"
	m := newSim(b, f.load(b), false)
	for range 10_000 {
		m.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: 65536, Vcores: 40}})
	}
	for a := range 10_000 {
		queue := queues[a%500+500*(a/5000)]
		_, err := m.submit(scheduler.User{Name: "u1"}, &api.Submission{Queue: queue, Unmanaged: true},
			&api.Ask{Count: 1 << 20, Resource: &api.Resource{MemoryMb: 2048 << (a % 3), Vcores: 1}})
		require.NoError(b, err)
		if a == 4999 {
			m.run()
		}
	}
	m.run()
	warned, began := 0, cpuTime(b)
	m.beforeEmit = func(event *api.Event) {
		if event.GetPreemptionWarned() != nil {
			warned++
		}
	}
	for b.Loop() {
		m.nowMs += 3000
		m.run()
	}
	b.ReportMetric(float64((cpuTime(b)-began).Milliseconds())/float64(b.N), "cpu-ms/round")
	b.ReportMetric(float64(warned)/float64(b.N), "victims/round")
}

// BenchmarkIdleRun is the cost of a Run after a command that does not concern the scheduler.
func BenchmarkIdleRun(b *testing.B) {
	m := newSim(b, newFiles().load(b), false)
	for range 10_000 {
		_, err := m.submit(scheduler.User{Name: "u1"}, &api.Submission{MasterResource: &api.Resource{MemoryMb: 1024}})
		require.NoError(b, err)
	}
	m.pass(5000)
	for b.Loop() {
		m.sched.Run(m.nowMs)
	}
}
