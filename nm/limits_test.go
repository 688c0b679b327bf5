package nm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/nm"
	"github.com/clew/clew/nm/internal/cgroup"
)

// cgroupRig has a node that must use cgroups, and returns the group that it will make.
func cgroupRig(t testing.TB) (*rig, cgroup.Group) {
	r := newRig(t)
	r.options.Limits = nm.Limits{Cgroups: nm.CgroupsRequired, SampleInterval: time.Millisecond}
	parent, err := filepath.EvalSymlinks(filepath.Dir(r.options.DataDir))
	require.NoError(t, err)
	group, err := cgroup.Open(filepath.Join(parent, filepath.Base(r.options.DataDir)), cgroup.Limits{})
	if err != nil && !inVirtualMachine() {
		t.Skip("a node may use no cgroups here: ", err)
	}
	require.NoError(t, err)
	cgroup.Close()
	return r, group
}

// eachWay runs a test under cgroups and under watching. It leaves starting the node to the test.
func eachWay(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	t.Run("cgroups", func(t *testing.T) {
		r, _ := cgroupRig(t)
		test(t, r)
	})
	t.Run("watching", func(t *testing.T) {
		r := newRig(t)
		r.options.Limits = nm.Limits{Cgroups: nm.CgroupsNever, SampleInterval: time.Millisecond}
		test(t, r)
	})
}

func sized(memoryMB, vcores int64) func(*api.Claims) {
	return func(c *api.Claims) { c.Resource = &api.Resource{MemoryMb: memoryMB, Vcores: vcores} }
}

// touch holds some megabytes until its output is read.
func touch(mb int) string { return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 2>/dev/null | ", mb) }

// hold keeps some megabytes for several samples.
func hold(mb int) string { return touch(mb) + "(head -c 1 >/dev/null; sleep 1.5)" }

func requireKilledForMemory(t *testing.T, exit *api.Exit, grantedMB int64) {
	t.Helper()
	require.Equal(t, api.ExitReason_EXIT_REASON_EXCEEDED_MEMORY, exit.GetReason(), exit)
	require.EqualValues(t, -104, exit.GetStatus())
	require.GreaterOrEqual(t, exit.GetPeakMemoryBytes(), grantedMB<<20)
	require.Regexp(t, fmt.Sprintf(`granted %d MB and [a-z ]+ %d MB; raise`, grantedMB, (exit.GetPeakMemoryBytes()+1<<20-1)>>20), exit.GetDiagnostics())
}

func TestLimitsHoldForAllOfAContainersProcessesTogether(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		r.startNode()
		neighbour := r.launch(sh(untilReleased), sized(64, 1))
		greedy := r.launch(sh("echo $$; (setsid sh -c '"+touch(40)+"sleep 60' &); "+touch(40)+"sleep 60"), sized(64, 1))
		requireKilledForMemory(t, r.exit(greedy), 64)
		require.Contains(t, r.exit(greedy).GetDiagnostics(), "--memory")
		require.False(t, alive(r.firstPid(greedy)))
		r.release(neighbour)
		require.Zero(t, r.exit(neighbour).GetStatus())

		master := r.grant(sh(touch(100)+"sleep 60"), sized(64, 1))
		r.order(&api.Order{Body: &api.Order_Launch_{Launch: &api.Order_Launch{ContainerId: master.GetContainerId(), Token: master.GetToken(), Spec: master.GetSpec()}}})
		require.Contains(t, r.exit(master.GetContainerId()).GetDiagnostics(), "--am-memory")
	})
}

func TestLimitsCountASharedPageOnceAndNoCache(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		r.startNode()
		forks := r.launch(sh(`x=$(head -c 16000000 /dev/zero | tr '\0' x); for i in 1 2 3 4 5 6 7 8 9; do (sleep 1.5; true) & done; wait`), sized(100, 1))
		require.Zero(t, r.exit(forks).GetStatus(), r.exit(forks))
		require.InDelta(t, 45, r.exit(forks).GetPeakMemoryBytes()>>20, 30)

		var disk syscall.Statfs_t
		if require.NoError(t, syscall.Statfs(r.options.DataDir, &disk)); disk.Type == 0x01021994 {
			return // A file in tmpfs is memory.
		}
		writer := r.launch(sh("dd if=/dev/zero of=$LOCAL_DIRS/big bs=1M count=100 2>/dev/null; sleep 0.6"), sized(64, 1))
		require.Zero(t, r.exit(writer).GetStatus(), r.exit(writer))
		require.Less(t, r.exit(writer).GetPeakMemoryBytes(), int64(16<<20))
	})
}

func TestLimitsMeasureTheTruePeak(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		r.options.Limits.IgnoreMemory = true
		r.startNode()
		small := r.launch(&api.LaunchSpec{Arguments: []string{"sleep", "1.5"}})
		pair := r.launch(sh(touch(40)+"(head -c 1 >/dev/null; "+hold(40)+")"), sized(64, 1))
		brief := r.launch(sh("dd if=/dev/zero of=/dev/null bs=90M count=1"))
		require.Positive(t, r.exit(small).GetPeakMemoryBytes())
		require.Less(t, r.exit(small).GetPeakMemoryBytes(), int64(4<<20), "the supervisor's size is no floor")
		require.Zero(t, r.exit(pair).GetStatus(), "with IgnoreMemory")
		require.InDelta(t, 84, r.exit(pair).GetPeakMemoryBytes()>>20, 6)
		require.InDelta(t, 93, r.exit(brief).GetPeakMemoryBytes()>>20, 4)
	})
}

func TestLimitsOutlastTheNodeManagerAndTheSupervisor(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		kill := r.startProcess(self(t), nil)
		script := "echo $PPID; echo $$ >$LOG_DIRS/pid; " + untilReleased + touch(100) + "sleep 60"
		unseen, adopted := r.launch(sh(script), sized(64, 1)), r.launch(sh(script), sized(64, 1))
		supervisor := r.firstPid(adopted)
		r.reported(unseen, "running")
		r.reported(adopted, "running")
		var first int
		eventually(t, func() bool {
			text, _ := os.ReadFile(filepath.Join(r.logDir(unseen), "pid"))
			_, err := fmt.Sscanln(string(text), &first)
			return err == nil
		})
		kill()
		r.release(unseen)
		eventually(t, func() bool { return !alive(first) })
		r.startNode()
		requireKilledForMemory(t, r.exit(unseen), 64)

		require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
		eventually(t, func() bool { return !alive(supervisor) })
		r.release(adopted)
		requireKilledForMemory(t, r.exit(adopted), 64)
	})
}

func TestCgroupsLieBelowTheNodesOwnAndLeaveNothing(t *testing.T) {
	t.Parallel()
	r, group := cgroupRig(t)
	r.startNode()
	neighbour := r.launch(sh(untilReleased))
	r.reported(neighbour, "running")
	// It sheds its parent, session, environment and folder, and makes a group of its own.
	id := r.launch(sh(`cat /proc/self/cgroup >&2; (setsid env -i /bin/sh -c 'cd /; echo $$; exec sleep 60' &); ` + untilReleased))
	hidden := r.firstPid(id)
	require.NoError(t, os.Mkdir(filepath.Join(group.Child(id).Memory, "inner"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(group.Child(id).Memory, "inner", "cgroup.procs"), []byte(strconv.Itoa(hidden)), 0))

	memoryGroup := regexp.MustCompile(`(?m)^\d+:[a-z_,]*memory[a-z_,]*:(.*)$`)
	if group.V2 {
		memoryGroup = regexp.MustCompile(`(?m)^0::(.*)$`)
	}
	ours, _ := os.ReadFile("/proc/self/cgroup")
	theirs, _ := os.ReadFile(filepath.Join(r.logDir(id), "stderr"))
	require.Equal(t, filepath.Join(string(memoryGroup.FindSubmatch(ours)[1]), filepath.Base(group.Memory), id), string(memoryGroup.FindSubmatch(theirs)[1]))

	r.release(id)
	require.Zero(t, r.exit(id).GetStatus())
	require.False(t, alive(hidden), "its neighbour still runs")
	require.NoDirExists(t, group.Child(id).Memory)
	require.Equal(t, api.ExitReason_EXIT_REASON_LAUNCH_FAILED, r.exit(r.launch(&api.LaunchSpec{Arguments: []string{"./f"}, Files: []*api.File{r.upload("f", []byte("x"))}})).GetReason())
	r.release(neighbour)
	require.Zero(t, r.exit(neighbour).GetStatus())
	require.NoDirExists(t, group.Memory)
	require.NoDirExists(t, group.CPU)
}

func TestCgroupsShareAndCapTheCPU(t *testing.T) {
	t.Parallel()
	r, group := cgroupRig(t)
	if group.CPU == "" {
		t.Skip("a node may not use the cpu controller here")
	}
	r.options.Capacity.Vcores = 10 * int64(runtime.NumCPU())
	r.options.Limits.StrictCPU, r.options.Limits.CPUPercent = true, 50
	r.startNode()
	began := time.Now()
	id := r.launch(sh(`until [ -e "$LOG_DIRS/go" ] || [ ! -d "$LOG_DIRS" ]; do :; done`), sized(64, 2))
	r.reported(id, "running")
	setting := func(g cgroup.Group, name string) string {
		text, err := os.ReadFile(filepath.Join(g.CPU, name))
		require.NoError(t, err)
		return strings.TrimSuffix(strings.TrimSpace(string(text)), " 100000")
	}
	weight, two, quota := "cpu.shares", "2048", "cpu.cfs_quota_us"
	if group.V2 {
		weight, two, quota = "cpu.weight", "200", "cpu.max"
	}
	require.Equal(t, two, setting(group.Child(id), weight))
	require.Equal(t, "10000", setting(group.Child(id), quota), "a vcore is a twentieth of a core")
	require.Equal(t, strconv.Itoa(50_000*runtime.NumCPU()), setting(group, quota))
	eventually(t, func() bool {
		return regexp.MustCompile(`nr_throttled \d\d`).MatchString(setting(group.Child(id), "cpu.stat"))
	})
	r.release(id)
	require.Less(t, r.exit(id).GetCpuMs(), time.Since(began).Milliseconds()/10+200)
}

func TestAWatchedContainerIsPausedToItsCPUAndNeverLeftSo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Capacity.Vcores, r.options.KillGrace = 50*int64(runtime.NumCPU()), time.Minute
	r.options.Limits = nm.Limits{Cgroups: nm.CgroupsNever, StrictCPU: true}
	r.startNode()
	id := r.launch(sh(`trap 'exit 7' TERM; echo $$; while [ -d "$LOG_DIRS" ]; do :; done`))
	busy, err := procfs.NewProc(r.firstPid(id))
	require.NoError(t, err)
	var stat procfs.ProcStat
	awaitPaused := func(want bool) {
		eventually(t, func() bool {
			stat, _ = busy.Stat()
			return (stat.State == "T") == want
		})
	}
	awaitPaused(true)
	awaitPaused(false)
	awaitPaused(true)
	require.NoError(t, syscall.Kill(stat.PPID, syscall.SIGKILL))
	awaitPaused(false)

	second := r.launch(sh(`trap 'exit 7' TERM; echo $$; while [ -d "$LOG_DIRS" ]; do :; done`))
	busy, _ = procfs.NewProc(r.firstPid(second))
	awaitPaused(true)
	require.NoError(t, r.node.Shutdown(t.Context()))
	require.EqualValues(t, 7, r.exit(second).GetCode(), "it woke to its TERM")
}

// BenchmarkContainerCost reports how much the node manager and its supervisor grow with each running container.
func BenchmarkContainerCost(b *testing.B) {
	const containers = 500
	for name, use := range map[string]nm.CgroupUse{"cgroups": nm.CgroupsRequired, "watching": nm.CgroupsNever} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			if use == nm.CgroupsRequired {
				r, _ = cgroupRig(b)
			}
			r.options.Limits, r.options.Capacity = nm.Limits{Cgroups: use}, &api.Resource{MemoryMb: 1 << 20, Vcores: 1 << 10}
			executable, err := os.Executable()
			require.NoError(b, err)
			r.startProcess(executable, nil)
			supervisor, err := procfs.NewProc(r.firstPid(r.launch(sh("echo $PPID; exec sleep 600"))))
			require.NoError(b, err)
			measure := func() (residentKiB, cpuSeconds float64) {
				for pid, daemons := supervisor.PID, 0; daemons < 2; daemons++ { // The node manager is its parent.
					process, _ := procfs.NewProc(pid)
					stat, err := process.Stat()
					require.NoError(b, err)
					residentKiB, cpuSeconds, pid = residentKiB+float64(stat.ResidentMemory()>>10), cpuSeconds+stat.CPUTime(), stat.PPID
				}
				return residentKiB, cpuSeconds
			}
			alone, _ := measure()
			for range containers {
				r.reported(r.launch(&api.LaunchSpec{Arguments: []string{"sleep", "600"}}), "running")
			}
			_, before := measure()
			for b.Loop() {
				time.Sleep(5 * time.Second)
			}
			resident, after := measure()
			b.ReportMetric(alone, "KiB-with-one")
			b.ReportMetric((resident-alone)/containers, "KiB/container")
			b.ReportMetric(100*(after-before)/b.Elapsed().Seconds(), "%core-with-500")
			b.ReportMetric(0, "ns/op")
		})
	}
}
