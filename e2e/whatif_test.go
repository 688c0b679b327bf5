package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/rm/whatif"
)

func TestWhatIfOnARealWorkload(t *testing.T) {
	const preemption = "yarn.resourcemanager.monitor.capacity.preemption."
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.resourcemanager.scheduler.monitor.enable", "true",
		preemption+"monitoring_interval", "100", preemption+"max_wait_before_kill", "200", preemption+"total_preemption_per_round", "1"))
	s.write("conf/capacity-scheduler.xml", twoQueues("25", "75"))
	s.write("calm/capacity-scheduler.xml", twoQueues("25", "75"))
	s.write("bad/capacity-scheduler.xml", twoQueues("25", "80"))
	c := s.up("--nodes", "2", "--node-memory", "4096", "--conf", s.path("conf"))
	requireRefused(t, c.clew("whatif"), "no application was submitted in the period")

	job := func(queue, count string, task ...string) string {
		return c.detach(append([]string{"-n", count, "--queue", queue, "--memory", "1024", "--am-memory", "1024"}, task...)...)
	}
	// a holds all eight slots until b has finished, so b runs only by preemption.
	x := job("a", "9", untilFile(c.path("end"))...)
	c.awaitRunning(x, 8)
	c.awaitClosed(job("b", "6", "--", "sleep", "0.5"))
	c.write("end", "")
	preempted := c.awaitClosed(x).GetContainersPreempted()
	require.NotZero(t, c.clew("run", "--queue", "no\x1b[2Jwhere", "--", "true").status)

	report := func(from *sandbox, flags ...string) (r whatif.Report) {
		require.NoError(t, json.Unmarshal([]byte(from.must(append([]string{"whatif", "--json"}, flags...)...)), &r))
		return r
	}
	same := report(c.sandbox)
	was := same.Total.Recorded
	require.Equal(t, []int{3, 1, int(preempted), 2}, []int{was.Applications, was.Rejected, was.Preemptions, was.Finish.Count})
	require.Positive(t, preempted)
	require.Equal(t, []int{2, 2}, []int{same.Error.MasterWait.Count, same.Error.Finish.Count}, "both applications are compared")
	require.GreaterOrEqual(t, same.Error.AskWait.Count, 15)
	require.Zero(t, same.Total.WhatIf.NeverFinish)

	roomy := report(c.sandbox, "--nodes", "5")
	require.Equal(t, same.Error, roomy.Error, "the error is that of the unchanged replay")
	require.Equal(t, []int64{0, 0, 0}, []int64{int64(roomy.Total.WhatIf.Preemptions), roomy.Total.WhatIf.MasterWait.MaxMs, roomy.Total.WhatIf.AskWait.MaxMs})

	calm := report(c.sandbox, "--conf", s.path("calm"))
	require.Zero(t, calm.Total.WhatIf.Preemptions)
	require.Equal(t, 2, calm.Total.WhatIf.Finish.Count)

	table := c.must("whatif", "--conf", s.path("calm"))
	t.Log("\n" + table)
	require.Regexp(t, `(?m)^root\.b +recorded +1 `, table)
	require.Regexp(t, `(?m)^Error: `, table)
	require.Contains(t, table, "where")
	require.NotContains(t, table, "\x1b")

	s.write("closed/capacity-scheduler.xml", hadoopXML("yarn.scheduler.capacity.root.queues", "a", "yarn.scheduler.capacity.root.a.capacity", "100"))
	require.Contains(t, c.must("whatif", "--conf", s.path("closed")), "1 application would be rejected: there is no queue")

	require.Equal(t, same.Total, report(c.withEnv("HADOOP_CONF_DIR="+s.path("calm"))).Total)
	requireRefused(t, c.clew("whatif", "--conf", s.path("bad")), "capacity-scheduler.xml")
	requireRefused(t, c.clew("whatif", "--conf", s.path("missing")), "cannot read the configuration")
	requireRefused(t, c.clew("whatif", "--nodes", "0"), "give 1 or more")
	requireRefused(t, c.clew("whatif", "--since", "1h", "--until", "2h"), "give the earlier time first")

	// The nodes leave when the cluster stops, which must strand nothing that a smaller one would still be running.
	c.manager.stop()
	require.Equal(t, same.Total, report(s, "--data", c.data).Total)
	require.Zero(t, report(s, "--data", c.data, "--nodes", "1").Total.WhatIf.NeverFinish)
}
