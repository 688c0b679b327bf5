package core

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/config"
)

func (b *bench) queue(path string) *api.QueueReport {
	queues := b.Survey().Queues
	return queues[slices.IndexFunc(queues, func(q *api.QueueReport) bool { return q.GetPath() == path })]
}

func percentages(p *api.QueuePartition) string {
	return fmt.Sprintf("%.2f %.2f %.2f / %.2f %.2f %.2f", 100*p.GetCapacity(), 100*p.GetUsedCapacity(), 100*p.GetMaximumCapacity(),
		100*p.GetAbsoluteCapacity(), 100*p.GetAbsoluteUsedCapacity(), 100*p.GetAbsoluteMaximumCapacity())
}

// The cluster and the figures are those of a run of YARN 3.4.2.
func TestCapacityQueuesHaveYarnsFigures(t *testing.T) {
	const root = "yarn.scheduler.capacity.root."
	b := newBench(t, loadConfig(t, map[string][]string{"capacity-scheduler.xml": {
		"yarn.scheduler.capacity.maximum-am-resource-percent", "0.8", root + "queues", "default,prod", root + "default.capacity", "40",
		root + "prod.capacity", "60", root + "prod.queues", "etl,reports", root + "prod.etl.capacity", "75",
		root + "prod.reports.capacity", "25", root + "prod.reports.maximum-capacity", "50", root + "prod.reports.maximum-am-resource-percent", "0.1",
	}}))
	require.Equal(t, "25.00 0.00 50.00 / 15.00 0.00 50.00", percentages(b.queue("root.prod.reports").GetPartitions()[0]), "with no nodes")
	b.addNode("h:1", size(8192, 8))
	b.addNode("h:2", size(8192, 8))
	stream := b.submit(u1, &api.Submission{Queue: "etl"})
	b.startMaster(stream)
	b.worker(stream, size(1024, 1))
	b.worker(stream, size(1024, 1))
	b.submit(u1, &api.Submission{Queue: "reports"})
	b.submit(u1, &api.Submission{Queue: "reports"})

	for path, want := range map[string]string{
		"root": "100.00 25.00 100.00 / 100.00 25.00 100.00", "root.default": "40.00 0.00 100.00 / 40.00 0.00 100.00",
		"root.prod": "60.00 41.67 100.00 / 60.00 25.00 100.00", "root.prod.etl": "75.00 41.67 100.00 / 45.00 18.75 100.00",
		"root.prod.reports": "25.00 41.68 50.00 / 15.00 6.25 50.00",
	} {
		require.Equal(t, want, percentages(b.queue(path).GetPartitions()[0]), path)
	}
	etl, prod := b.queue("root.prod.etl"), b.queue("root.prod")
	part, user := etl.GetPartitions()[0], etl.GetUsers()[0]
	// YARN printed a limit on masters of 13312, from before the other queue had one.
	require.Equal(t, []int64{7372, 1024, 12288, 6144, 3072, 8192}, []int64{
		part.GetGuarantee().GetMemoryMb(), part.GetMasters().GetMemoryMb(), part.GetMasterLimit().GetMemoryMb(), part.GetUserMasterLimit().GetMemoryMb(),
		user.GetLoad().GetAllocated().GetMemoryMb(), user.GetLimit().GetMemoryMb(),
	})
	require.Equal(t, []int32{4500, 4, 1, 2, 1, 1}, []int32{
		etl.GetMaxApplications(), prod.GetLoad().GetContainers(), prod.GetLoad().GetPendingContainers(),
		prod.GetActiveApplications(), prod.GetPendingApplications(), prod.GetWaitingApplications(),
	})
	require.EqualValues(t, 8192-3072, b.scheduler.Headroom(b.state.Apps[stream])[0], "the user's limit binds")
}

func TestFairQueuesHaveInstantaneousAndSteadyShares(t *testing.T) {
	loaded, err := config.LoadFS(fstest.MapFS{"fair-scheduler.xml": {Data: []byte(`<allocations>
		<queue name="prod"><weight>3</weight><queue name="etl"><maxResources>6144 mb,6 vcores</maxResources></queue></queue>
		<queue name="default"/></allocations>`)}})
	require.NoError(t, err)
	b := newBench(t, loaded.Cluster)
	b.addNode("h:1", size(8192, 8))
	b.submit(u1, &api.Submission{Queue: "prod.etl"})
	shares := func(path string) []int64 {
		part := b.queue(path).GetPartitions()[0]
		return []int64{part.GetFairShare().GetMemoryMb(), part.GetSteadyShare().GetMemoryMb()}
	}
	require.Equal(t, []int64{8192, 6144}, shares("root.prod"))
	require.Equal(t, []int64{6144, 6144}, shares("root.prod.etl"))
	require.Equal(t, []int64{0, 2048}, shares("root.default"))
	require.EqualValues(t, 3072, b.queue("root.prod.etl").GetPartitions()[0].GetMasterLimit().GetMemoryMb())
	b.submit(u1, &api.Submission{Queue: "made"})
	require.True(t, b.queue("root.made").GetDynamic())
}

func TestRoomThatIsKeptShowsAsReserved(t *testing.T) {
	b := newBench(t, config.Default().Cluster)
	b.addNode("h:1", size(8192, 8))
	large, small := b.submit(u1, &api.Submission{}), b.submit(u2, &api.Submission{})
	b.startMaster(large)
	b.startMaster(small)
	b.worker(small, size(4096, 1))
	b.allocate(large, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(4096, 1), Count: 1}}})
	require.Empty(t, b.allocate(small, &api.AllocateRequest{Asks: []*api.Ask{{Resource: size(1024, 1), Count: 1}}}))
	for _, load := range []*api.Load{b.queue("root").GetLoad(), b.Reserved()[large]} {
		require.EqualValues(t, 4096, load.GetReserved().GetMemoryMb())
		require.EqualValues(t, 1, load.GetReservedContainers())
	}
}
