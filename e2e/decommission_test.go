package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
	"github.com/clew/clew/internal/testpeer"
)

// withExcludeFile starts a manager whose conf/exclude is empty.
func withExcludeFile(t *testing.T, settings ...string) *testCluster {
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML(append(settings, "yarn.resourcemanager.nodes.exclude-path", "exclude")...))
	s.write("conf/exclude", "")
	return s.rm("--conf", "conf")
}

func (c *testCluster) startNamedNode(flags ...string) (id string, node *process) {
	id = fmt.Sprint("127.0.0.1:", testpeer.FreePort(c.t))
	return id, c.startNode(append(flags, "--listen", id)...)
}

// awaitListed waits until a node's row in `node -list -all` has some words, and returns the row.
func (c *testCluster) awaitListed(id, words string) (row string) {
	c.t.Helper()
	eventually(c.t, id+" is listed with "+words, func() bool {
		_, row, _ = strings.Cut(c.must("node", "-list", "-all"), id+"\t")
		row, _, _ = strings.Cut(row, "\n")
		return strings.Contains(row, words)
	})
	return row
}

func (c *testCluster) awaitMetric(line string) {
	c.t.Helper()
	eventually(c.t, "/metrics has "+line, func() bool { return strings.Contains(c.get("/metrics", c.adminToken()).stdout, "\n"+line+"\n") })
}

func TestAGracefulDecommissionLetsAJobFinishAcrossARestart(t *testing.T) {
	c := withExcludeFile(t)
	id, leaving := c.startNamedNode("--memory", "3072")
	job := startGatedJob(c, 4)
	c.awaitRunning(job.id, 3)
	c.write("conf/exclude", "# for repair\r\n"+id)
	refresh := c.start("rmadmin", "-refreshNodes", "-g", "600", "-client")
	refresh.awaitOutput(id + " is DECOMMISSIONING, for at most 10m0s more")
	require.Contains(t, c.awaitListed(id, "DECOMMISSIONING"), "leaves by ")
	require.Contains(t, c.clew("node", "-list").stderr, "1 DECOMMISSIONING node")
	c.awaitMetric(`clew_nodes{state="decommissioning"} 1`)
	job.finish(0)
	require.Contains(t, c.must("explain", job.id), "1 of 1 nodes is decommissioning")

	c.manager.kill()
	c.startManager()
	other, _ := c.startNamedNode()
	c.awaitRunning(job.id, 4)
	require.True(t, refresh.running())
	job.requireEachRanOnce(4)
	for _, container := range c.containers(job.id)[3:] {
		require.Equal(t, other, container.GetNodeId())
	}
	require.Zero(t, refresh.wait().status)
	require.Contains(t, c.awaitListed(id, "DECOMMISSIONED"), "with its work done")
	require.Contains(t, leaving.wait().stderr, "it is in the exclude file")
	require.Contains(t, c.must("events", "--node", id), "node_decommissioning")
	c.verified()
}

func TestAnExcludedNodeStopsItsWorkAndStaysOut(t *testing.T) {
	c := withExcludeFile(t)
	id, leaving := c.startNamedNode()
	app := c.detach("--", "sh", "-c", `echo $$ >> "$0"; exec sleep 600`, c.path("pids"))
	c.awaitRunning(app, 2)
	c.startNode()

	c.write("conf/exclude", "127.0.0.*")
	c.refused(`exclude:1: "127.0.0.*" is not a host`, "rmadmin", "-refreshNodes")
	c.refused("-g needs one of", "rmadmin", "-refreshNodes", "-g")
	c.refused("only with -g", "rmadmin", "-refreshNodes", "600")
	c.write("conf/exclude", "<hosts><host><name>"+id+", nosuch</name></host></hosts>")
	r := c.clew("rmadmin", "-refreshNodes", "-g", "-1", "-server")
	require.Equal(t, id+" is DECOMMISSIONING\n", r.stdout)
	require.Contains(t, r.stderr, "nosuch, which no known node matches")
	require.Equal(t, id+" is DECOMMISSIONED\n", c.must("rmadmin", "-refreshNodes"))

	leaving.wait()
	first := strings.Fields(storedFile(t, c.path("pids")))[0]
	require.NoDirExists(t, "/proc/"+first)
	c.awaitRunning(app, 2)
	require.EqualValues(t, -100, c.containers(app)[1].GetExit().GetStatus())
	require.False(t, c.report(app).GetApplication().GetAttempts()[0].GetCounted())
	c.fails("it is in the exclude file", leaving.cmd.Args[1:]...)

	c.write("conf/exclude", "")
	c.must("rmadmin", "-refreshNodes")
	c.start(leaving.cmd.Args[1:]...)
	c.awaitListed(id, "RUNNING")
}

func TestAnUnhealthyNodeIsNamedInTheListAndInTheWait(t *testing.T) {
	s := newSandbox(t)
	script := s.write("check", "#!/bin/sh\ncat "+s.write("report", "ERROR the fan has stopped\n")+"\n")
	require.NoError(t, os.Chmod(script, 0o755))
	s.write("conf/yarn-site.xml", hadoopXML("yarn.nodemanager.health-checker.script.path", script, "yarn.nodemanager.health-checker.interval-ms", "200"))
	c := s.rm()
	id, _ := c.startNamedNode("--conf", "conf")
	require.Contains(t, c.awaitListed(id, "UNHEALTHY"), "the fan has stopped")
	c.awaitMetric(`clew_nodes{state="unhealthy"} 1`)
	app := c.detach("--", "true")
	require.Contains(t, c.must("application", "-status", app), "1 of 1 nodes is unhealthy")
	c.write("report", "")
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(app).GetFinalStatus())
	require.Regexp(t, `Health-Report : \n\tLast-Heartbeat : \d+ s ago`, c.must("node", "-list", "-showDetails"))
}

func TestASilentNodeShowsItsAgeIsLostAndStopsItsWorkWhenItReturns(t *testing.T) {
	t.Parallel()
	c := withExcludeFile(t, "yarn.nm.liveness-monitor.expiry-interval-ms", "10000")
	id, silent := c.startNamedNode()
	app := c.detach("--", "sh", "-c", `echo $$ >> "$0"; exec sleep 600`, c.path("pids"))
	c.awaitRunning(app, 2)
	silent.signal(syscall.SIGSTOP)
	defer silent.signal(syscall.SIGCONT)
	require.Regexp(t, `RUNNING.*last heard \d+ s ago`, c.awaitListed(id, "last heard"))
	c.startNode()
	require.Contains(t, c.awaitListed(id, "LOST"), "not heard from for")
	c.awaitRunning(app, 2)

	first := "/proc/" + strings.Fields(storedFile(t, c.path("pids")))[0]
	require.DirExists(t, first)
	silent.signal(syscall.SIGCONT)
	eventually(t, "the old task has ended", func() bool {
		_, err := os.Stat(first)
		return err != nil
	})
	require.Len(t, c.containers(app), 4)
}

func TestNoNodeExpiresWhileAThirdOfThemAreSilent(t *testing.T) {
	t.Parallel()
	c := withExcludeFile(t, "yarn.nm.liveness-monitor.expiry-interval-ms", "4000")
	c.awaitMetric("clew_nodes_expiry_paused 0")
	peer, err := rpc.NewPeer([]string{c.url}, rpc.Credentials{Token: c.adminToken()})
	require.NoError(t, err)
	defer peer.Close()
	for i := range 12 { // Nothing is granted on these, so nobody calls their ports.
		_, err := rpc.Call(t.Context(), patience, 0, rpc.Dial(peer, apiconnect.NewNodeTrackerServiceClient).RegisterNode, &api.RegisterNodeRequest{
			Spec: &api.NodeSpec{Id: fmt.Sprint("127.0.0.1:", i+1), Incarnation: "i", Capacity: &api.Resource{MemoryMb: 1024, Vcores: 1}},
		})
		require.NoError(t, err)
	}
	c.awaitMetric("clew_nodes_silent 12")
	c.awaitMetric("clew_nodes_expiry_paused 1")
	outlast(t, 4*time.Second)
	require.Contains(t, c.must("node", "-list"), "Total Nodes:12\n")
	require.Contains(t, c.manager.stderr.String(), "expiry is paused")

	c.write("conf/exclude", "127.0.0.1")
	c.must("rmadmin", "-refreshNodes")
	c.awaitMetric("clew_nodes_expiry_paused 0")
}
