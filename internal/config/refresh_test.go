package config

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestDiff(t *testing.T) {
	before := mustLoad(t, capacity(halves("root.a.state=STOPPED")...)).Cluster
	after := mustLoad(t, capacity("root.queues=a,c", "root.a.capacity=100", "root.c.acl_submit_applications=al\n")).Cluster
	require.Equal(t, []string{
		"added queue root.c",
		"removed queue root.b",
		`changed yarn.scheduler.capacity.root.a.capacity from "50" to "100"`,
		`unset yarn.scheduler.capacity.root.a.state, which was "STOPPED"`,
		`unset yarn.scheduler.capacity.root.b.capacity, which was "50"`,
		`set yarn.scheduler.capacity.root.c.acl_submit_applications to "al\n"`,
		`changed yarn.scheduler.capacity.root.queues from "a,b" to "a,c"`,
	}, Diff(before, after))
	require.Empty(t, Diff(before, mustLoad(t, capacity(halves("root.a.state=STOPPED")...)).Cluster))
	require.Equal(t, "changed the policy from FIFO to Capacity", Diff(Default().Cluster, after)[0])
	require.Equal(t, []string{"added queue root", "added queue root.default"}, Diff(nil, Default().Cluster))

	long := Diff(nil, mustLoad(t, manyQueues(20, 50)).Cluster)
	require.Equal(t, []string{"and 863 more changes"}, long[maxDiffLines-1:])
}

func TestDiffSaysWhichChangesNeedARestart(t *testing.T) {
	require.Equal(t, []string{
		`set yarn.nodemanager.resource.memory-mb to "4096" (a daemon reads this only when it starts)`,
		`set yarn.resourcemanager.am.max-attempts to "3"`,
	}, Diff(Default().Cluster, mustLoad(t, site(nm+"resource.memory-mb=4096", rm+"am.max-attempts=3")).Cluster))
}

func TestDiffSeesAChangeThatCameFromTheEnvironment(t *testing.T) {
	files := capacity(halves("root.a.state=${env.CLEW_TEST_STATE:-RUNNING}")...)
	before := mustLoad(t, files).Cluster
	t.Setenv("CLEW_TEST_STATE", "STOPPED")
	require.Equal(t, []string{"changed stopped of queue root.a"}, Diff(before, mustLoad(t, files).Cluster))

	files = capacity(halves("root.a.state=${env.CLEW_TEST_STATE:-RUNNING}", "root.b.priority=1")...)
	require.Contains(t, Diff(before, mustLoad(t, files).Cluster), "changed stopped of queue root.a", "beside a change in a file")
}

func TestARefreshIsRefusedWhileTheSchedulersFileIsGone(t *testing.T) {
	const class = rm + "scheduler.class="
	for name, c := range map[string]struct {
		before, after fstest.MapFS
		refusal       string
	}{
		"Capacity's":        {capacity(halves()...), site(), "capacity-scheduler.xml: the policy would change from Capacity to FIFO"},
		"Fair's":            {fairQueue(""), site(), "fair-scheduler.xml: the policy would change from Fair to FIFO"},
		"Fair's, by class":  {fairQueue(""), site(class + "FairScheduler"), "fair-scheduler.xml: does not exist"},
		"an emptied file":   {fairQueue(""), fair(""), ""},
		"a first file":      {site(), capacity(halves()...), ""},
		"another, by class": {fairQueue(""), site(class + "FifoScheduler"), ""},
	} {
		err := mustLoad(t, c.after).CheckQueueFile(mustLoad(t, c.before).Cluster)
		if c.refusal == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.refusal, name)
		}
	}
}

func TestARefreshNeverStrandsApplications(t *testing.T) {
	with := func(pairs ...string) fstest.MapFS { return capacity(halves(pairs...)...) }
	onlyB := capacity("root.queues=b", "root.b.capacity=100")
	onDemand := with("root.a.auto-queue-creation-v2.enabled=true")
	for name, c := range map[string]struct {
		before, after fstest.MapFS
		busy, refusal string
	}{
		"limits and states":     {with(), with("root.a.state=STOPPED", "root.a.capacity=1", "root.b.capacity=99"), "root.a", ""},
		"remove an empty queue": {with(), onlyB, "root.b", ""},
		"remove a busy queue":   {with(), onlyB, "root.a", "root.a: the queue cannot be removed"},
		"leaf to parent":        {with(), nested(), "root.a", "between leaf and parent"},
		"parent to leaf":        {nested(), with(), "root.a.x", "between leaf and parent"},
		"no more on demand":     {onDemand, nested(), "root.a.al", "cannot stop making queues"},
		"larger containers":     {with("root.a.maximum-allocation-mb=2048"), with(), "root.a", ""},
		"smaller containers":    {with(), with("root.a.maximum-allocation-mb=2048"), "root.a", "memory-mb cannot be lowered"},
		"smaller, on demand":    {onDemand, with("root.a.auto-queue-creation-v2.enabled=true", "root.maximum-allocation-vcores=1"), "root.a.al", "vcores cannot be lowered"},
		"count vcores":          {with(), with("resource-calculator=DominantResourceCalculator"), "root.a", "vcores cannot start to count"},
		"remove a resource":     {site("yarn.resource-types=gpu"), site(), "root.default", "gpu cannot be removed"},
		"a Fair queue lives on": {fairQueue(`<queue name="x"/>`), fair(""), "root.a.x", ""},
		"but not under a leaf":  {fairQueue(`<queue name="x"/>`), fairQueue(""), "root.a.x", "between leaf and parent"},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := mustLoad(t, c.before).Cluster, mustLoad(t, c.after).Cluster
			require.NoError(t, CheckRefresh(before, after, func(string) bool { return false }))
			err := CheckRefresh(before, after, func(path string) bool { return strings.HasPrefix(c.busy+".", path+".") })
			if c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		})
	}
}
