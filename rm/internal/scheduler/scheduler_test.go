package scheduler_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/rm/internal/scheduler"
)

var small = &api.Resource{MemoryMb: 1024, Vcores: 1}

func TestOneRunGrantsAtMostTenThousand(t *testing.T) {
	m := newSim(t, newFiles().load(t), false)
	for range 100 {
		m.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: 1024 * 250, Vcores: 250}})
	}
	_, err := m.submit(scheduler.User{Name: "u1"}, &api.Submission{Unmanaged: true}, &api.Ask{Count: 25_000, Resource: small})
	require.NoError(t, err)
	for _, containers := range []int{10_000, 20_000} {
		require.Equal(t, m.nowMs, m.sched.Run(m.nowMs))
		require.Len(t, m.state.Containers, containers)
	}
	require.Zero(t, m.sched.Run(m.nowMs))
	require.Len(t, m.state.Containers, 25_000)
}

// So many wait that they are looked at in steps.
func TestWhatOthersDoReachesEveryWaitWithinASecond(t *testing.T) {
	f := newFiles()
	f.allocations = `<queue name="a"><maxAMShare>0.25</maxAMShare></queue><queue name="b"/>`
	m := newSim(t, f.load(t), true)
	m.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: 16384, Vcores: 16}})
	other, err := m.submit(scheduler.User{Name: "u2"}, &api.Submission{Queue: "b", Unmanaged: true})
	require.NoError(t, err)
	for range 500 {
		_, err := m.submit(scheduler.User{Name: "u1"}, &api.Submission{Queue: "a", MasterResource: small})
		require.NoError(t, err)
	}
	m.settle()
	m.pass(3000)
	require.Len(t, m.state.Containers, 2)
	require.Len(t, m.sched.TakeChangedWaits(), 498)
	require.Zero(t, m.wakeMs)

	m.finish(other) // The share of a doubles.
	m.settle()
	require.Len(t, m.state.Containers, 4)
	require.Len(t, m.sched.TakeChangedWaits(), 2)

	lostMs := m.nowMs
	m.loseNode(m.state.Nodes["n1:1"])
	m.settle()
	m.pass(1000)
	require.Len(t, m.sched.TakeChangedWaits(), 500)
	m.pass(1000)
	for _, app := range m.state.Apps {
		logged := cluster.CurrentWait(app.Record)
		require.Equal(t, api.WaitReason_WAIT_REASON_NO_NODES, logged.GetWait().GetReason())
		require.InDelta(t, lostMs+500, logged.GetStartedMs(), 500)
	}
	m.windUp()
}

// Masters wait in more queues than are checked at once. The limit rises in only two, far apart:
// each risen limit that is found causes a further check, which would lead from one to the next.
func TestRisenMasterLimitsAreFoundWithinASecond(t *testing.T) {
	f := newFiles()
	f.allocations = `<queue name="big"><weight>400</weight></queue>`
	for q := range 400 {
		if q%200 != 100 {
			f.allocations += fmt.Sprintf(`<queue name="q%d"><maxResources>1024 mb, 1 vcores</maxResources></queue>`, q)
		}
	}
	m := newSim(t, f.load(t), true)
	m.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: 819_200, Vcores: 1000}})
	big, err := m.submit(scheduler.User{Name: "u2"}, &api.Submission{Queue: "big", Unmanaged: true})
	require.NoError(t, err)
	for q := range 400 {
		_, err := m.submit(scheduler.User{Name: "u1"}, &api.Submission{Queue: fmt.Sprint("q", q), MasterResource: small})
		require.NoError(t, err)
	}
	m.settle()
	m.pass(3000)
	require.Empty(t, m.state.Containers)

	m.finish(big)
	m.settle()
	require.Empty(t, m.state.Containers, "neither the check nor the first step of the sweep should reach them")
	for _, app := range m.state.Apps {
		require.Equal(t, len(app.Containers) == 0, m.sched.Wait(app).GetReason() == api.WaitReason_WAIT_REASON_QUEUE_MASTER_LIMIT)
	}
	m.pass(1000)
	require.Len(t, m.state.Containers, 2)
	m.windUp()
}

func TestAdministers(t *testing.T) {
	f := newFiles()
	f.allocations = `<queue name="root"><aclAdministerApps>boss</aclAdministerApps>
		<queue name="team" type="parent"><aclAdministerApps> leads</aclAdministerApps></queue><queue name="other"/></queue>`
	config := f.load(t)
	lead := scheduler.User{Name: "u1", Groups: []string{"staff", "leads"}, CheckACLs: true}
	for queue, want := range map[string]bool{
		"root.team": true, "root.team.made": true, "root.team.made.deeper": true, "root.other": false, "root.other.gone": false, "root.teams": false, "": false,
	} {
		require.Equal(t, want, scheduler.Administers(config, queue, lead), queue)
		for _, user := range []scheduler.User{{Name: "boss", CheckACLs: true}, {Name: "u2", Admin: true, CheckACLs: true}, {Name: "u2"}} {
			require.True(t, scheduler.Administers(config, queue, user), "%s in %s", user.Name, queue)
		}
	}
	require.False(t, scheduler.Allows(nil, lead))
}

// The last node has no neighbours in the tree of nodes.
func TestContainersSpreadOverALargeCluster(t *testing.T) {
	const nodes = 1041
	m := newSim(t, newFiles().load(t), false)
	for range nodes {
		m.addNode(&api.NodeSpec{Capacity: &api.Resource{MemoryMb: 4096, Vcores: 4}})
	}
	_, err := m.submit(scheduler.User{Name: "u1"}, &api.Submission{Unmanaged: true}, &api.Ask{Count: 2 * nodes, Resource: small})
	require.NoError(t, err)
	m.run()
	for _, n := range m.state.Nodes {
		require.Len(t, n.Containers, 2)
	}
}
