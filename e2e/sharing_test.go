package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

const capacity = "yarn.scheduler.capacity."

func twoQueues(a, b string) string {
	return hadoopXML(capacity+"root.queues", "a,b", capacity+"root.a.capacity", a, capacity+"root.b.capacity", b,
		capacity+"root.a.user-limit-factor", "-1", capacity+"root.b.user-limit-factor", "-1", capacity+"maximum-am-resource-percent", "1")
}

func TestQueuesBorrowPreemptAndAreRefreshed(t *testing.T) {
	const preemption = "yarn.resourcemanager.monitor.capacity.preemption."
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.resourcemanager.scheduler.monitor.enable", "true",
		preemption+"monitoring_interval", "100", preemption+"max_wait_before_kill", "200", preemption+"total_preemption_per_round", "1"))
	s.write("conf/capacity-scheduler.xml", twoQueues("25", "75"))
	c := s.up("--nodes", "3", "--node-memory", "4096", "--conf", s.path("conf"))
	job := func(user, queue string) string {
		return c.as("--user", user).detach(append([]string{"-n", "12", "--queue", queue, "--memory", "1024", "--am-memory", "1024"}, untilFile(c.path("end"))...)...)
	}

	// Alone, a borrows all twelve slots, though it is owed three.
	x := job("u1", "a")
	c.awaitRunning(x, 12)
	y := job("u2", "b")
	c.awaitRunning(y, 9)
	c.awaitRunning(x, 3)
	explanation := c.must("explain", x)
	require.Contains(t, explanation, y)
	require.Contains(t, explanation, "lost 9 containers to preemption")
	require.Contains(t, c.report(x).GetDiagnostics(), "1024 MB", "the reason for the wait stands in the diagnostics")

	s.write("conf/capacity-scheduler.xml", twoQueues("50", "75"))
	refused := c.clew("rmadmin", "-refreshQueues")
	requireRefused(t, refused, "capacity-scheduler.xml")
	require.Contains(t, refused.stderr, "the running configuration stays")
	require.NoError(t, os.Remove(s.path("conf/capacity-scheduler.xml")))
	requireRefused(t, c.clew("rmadmin", "-refreshQueues"), "capacity-scheduler.xml: the policy would change")
	s.write("conf/capacity-scheduler.xml", twoQueues("50", "50"))
	c.as("--user", "keeper", "--admin").must("rmadmin", "-refreshQueues")
	c.awaitRunning(x, 6)
	c.awaitRunning(y, 6)

	var refreshes []*api.Event
	for _, event := range c.events("") {
		if event.GetConfigChanged() != nil && event.GetActor().GetKind() == api.ActorKind_ACTOR_KIND_USER {
			refreshes = append(refreshes, event)
		}
	}
	require.Len(t, refreshes, 1)
	require.Equal(t, "keeper", refreshes[0].GetActor().GetName())
	require.Regexp(t, `root\.a\.capacity.*25.*50`, refreshes[0].GetConfigChanged().GetChanges())

	require.NoError(t, os.WriteFile(c.path("end"), nil, 0o644))
	for id, preempted := range map[string]int64{x: 9, y: 3} {
		app := c.awaitClosed(id)
		require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), "with no retries allowed")
		require.Equal(t, []int64{preempted, 0}, []int64{app.GetContainersPreempted(), app.GetContainersFailed()})
	}
}
