package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAReportThatAPartitionHeldUpIsNotBilledForIt(t *testing.T) {
	c := newSandbox(t).rm()
	network := newLink(t, c.url[len("http://"):], readSome)
	c.startNode("--rm", network.addr)
	job := startGatedJob(c, 1)
	c.awaitRunning(job.id, 2)

	network.cut()
	job.finish(0)
	recovery := outlast(t, 4*time.Second)
	network.mend(false)
	job.requireEachRanOnce(1)
	job.requireEndedBefore(0, recovery.Add(-time.Second))
	require.Empty(t, c.eventsOfKind("node_left"))
}
