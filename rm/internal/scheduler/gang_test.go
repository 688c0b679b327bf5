package scheduler_test

import (
	"flag"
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

func TestRandomWorkWithGangsKeepsTheRulesAndSettles(t *testing.T) {
	forEachPolicy(t, allPolicies, gangsKeepTheRulesAndSettle)
}

func gangsKeepTheRulesAndSettle(t *rapid.T, policy string) {
	w := newWorld(t, policy, false)
	w.gangs = true
	w.work()
	w.requireRest()
	w.windUp()
}

// fewerInLongRuns is for the properties whose cases each play minutes of a cluster's time.
func fewerInLongRuns(t *testing.T) {
	if os.Getenv("CLEW_LONG_TESTS") == "1" {
		before := flag.Lookup("rapid.checks").Value.String()
		require.NoError(t, flag.Set("rapid.checks", "1000"))
		t.Cleanup(func() { require.NoError(t, flag.Set("rapid.checks", before)) })
	}
}

// gangWorld has limits of every kind, and preempts only where masters deadlock. No queue is exempt from that.
func gangWorld(t *rapid.T, policy string) *world {
	w := &world{T: t}
	f := w.drawFiles(policy)
	f.site["yarn.resourcemanager.scheduler.monitor.enable"], f.site["yarn.scheduler.fair.preemption"] = "false", "false"
	maps.DeleteFunc(f.capacity, func(key, _ string) bool { return strings.HasSuffix(key, ".disable_preemption") })
	f.allocations = strings.ReplaceAll(f.allocations, "<allowPreemptionFrom>false</allowPreemptionFrom>", "")
	t.Logf("capacity: %v\nallocations: %s", f.capacity, f.allocations)
	w.sim = newSim(t, f.load(t), true)
	watch(w.sim)
	for range w.number(1, 4) {
		w.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: pick[int64](w, 8192, 12288), Vcores: 16}})
	}
	return w
}

// submitGang submits a gang that needs up to all of the nodes.
func (w *world) submitGang(user, queue string) *job {
	ask := &api.Ask{Gang: true, Resource: &api.Resource{MemoryMb: pick[int64](w, 1024, 2048, 3072), Vcores: 1}}
	var most int64
	for _, n := range w.state.Nodes {
		most += n.Capacity[cluster.Memory] / ask.Resource.MemoryMb
	}
	ask.Count = int32(max(1, most*pick[int64](w, 100, 100, 75, 50, 30)/100-int64(w.number(0, 2))))
	j, _ := w.submit(scheduler.User{Name: user}, &api.Submission{Queue: queue, MasterResource: &api.Resource{MemoryMb: pick[int64](w, 1024, 2048), Vcores: 1}}, ask)
	return j // Nil if it is refused.
}

// age lets a second pass, ends the workers that have had their time, and finishes the jobs that want no more.
func (w *world) age(lifeMs int64) {
	w.pass(1000)
	for _, j := range slices.Clone(w.jobs) {
		for _, c := range w.workers(j) {
			if w.nowMs-c.Record.GetGrantedMs() >= lifeMs {
				w.end(c, api.ExitReason_EXIT_REASON_EXITED)
			}
		}
		if w.running(j) && len(w.app(j).Demands)+len(w.workers(j)) == 0 {
			w.finish(j)
		}
	}
	w.settle()
}

// neverRuns reports whether a job waits for what the end of no other job would bring.
func (w *world) neverRuns(j *job) bool {
	switch wait := w.sched.Wait(w.app(j)); wait.GetReason() {
	case api.WaitReason_WAIT_REASON_GANG_TOO_LARGE, api.WaitReason_WAIT_REASON_NO_NODE_FITS:
		return true
	case api.WaitReason_WAIT_REASON_QUEUE_AT_MAXIMUM, api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT, api.WaitReason_WAIT_REASON_USER_MASTER_LIMIT:
		return wait.GetMaster() && wait.GetUsed() == 0
	}
	return false
}

func TestGangsThatCouldEachRunAloneAllFinish(t *testing.T) {
	fewerInLongRuns(t)
	forEachPolicy(t, allPolicies, gangsAllFinish)
}

func gangsAllFinish(t *rapid.T, policy string) {
	w := gangWorld(t, policy)
	for range w.number(2, 8) {
		if w.submitGang(pick(w, "u1", "u2"), pick(w, w.leaves...)); w.oneIn(2) {
			w.settle()
		}
	}
	for second := 0; second < 300 && len(w.jobs) > 0; second++ {
		if second < 10 && w.oneIn(4) {
			w.runAndCrash(w.number(0, 3))
		}
		w.age(2000)
		for _, j := range slices.Clone(w.jobs) {
			if w.neverRuns(j) {
				w.finish(j)
				break
			}
		}
	}
	for _, j := range w.jobs {
		require.Fail(t, "a gang is left", "%s: %v%s", j.id, w.sched.Wait(w.app(j)), w.latest())
	}
	w.windUp()
}

func TestStreamOfSmallJobsStarvesNoGang(t *testing.T) {
	fewerInLongRuns(t)
	forEachPolicy(t, allPolicies, streamStarvesNoGang)
}

func streamStarvesNoGang(t *rapid.T, policy string) {
	w := gangWorld(t, policy)
	queue, lifeMs, unmanaged := pick(w, w.leaves...), pick[int64](w, 2000, 7000, 25_000), w.oneIn(2)
	small := &api.Resource{MemoryMb: 1024, Vcores: 1}
	var gang *job
	for second := range 600 {
		if second == 5 {
			gang = w.submitGang("u1", queue)
		}
		if len(w.jobs) < 3 || len(w.jobs) < 5 && unmanaged {
			submission := &api.Submission{Queue: queue, Unmanaged: unmanaged, MasterResource: small}
			_, _ = w.submit(scheduler.User{Name: []string{"u1", "u2"}[second%2]}, submission, &api.Ask{Count: int32(1 + second%3), Resource: small})
		}
		w.age(lifeMs)
		if second >= 5 && (gang == nil || len(w.workers(gang)) > 0 || w.neverRuns(gang) || !w.running(gang) && second > 200) {
			w.windUp()
			return
		}
	}
	require.Fail(t, "the gang starves", "%v%s", w.sched.Wait(w.app(gang)), w.latest())
}
