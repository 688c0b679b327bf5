package e2e

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
)

// Each folder in testdata/logs is a backup that a release wrote, with the state that it replayed to and the
// audit's verdict. Its key guards nothing else. Never write one again; when the log's format or its events
// change, add another:
//
//	go test ./e2e -run TestAVariedHistory -keep-log NAME
var keepLog = flag.String("keep-log", "", "save the varied history in testdata/logs, under this name")

func TestLogsOfEarlierReleasesStillOpen(t *testing.T) {
	logs, err := filepath.Glob("testdata/logs/*")
	require.NoError(t, err)
	require.NotEmpty(t, logs)
	for _, log := range logs {
		t.Run(filepath.Base(log), func(t *testing.T) {
			s := newSandbox(t)
			stored := func(name string) string { return storedFile(t, log, name) }
			s.write("backup/backup.json", stored("backup.json"))
			s.write("backup/cluster.key", stored("cluster.key"))
			packed, err := gzip.NewReader(strings.NewReader(stored("commits.db.gz")))
			require.NoError(t, err)
			commits, err := io.ReadAll(packed)
			require.NoError(t, err)
			s.write("backup/log/commits.db", string(commits))

			verdict := s.verified("--data", "backup")
			require.Equal(t, decodeJSON[auditVerdict](t, stored("verdict.json")), verdict)
			want := &api.State{}
			require.NoError(t, protojson.Unmarshal([]byte(stored("state.json")), want))
			require.Empty(t, cmp.Diff(want, s.stateAt(verdict.HeadSlot, "--data", "backup"), protocmp.Transform()))
			require.EqualValues(t, verdict.Events, strings.Count(s.must("audit", "export", "--data", "backup"), "\n"))

			s.must("restore", "backup", "--data", "data")
			c := s.up()
			c.finish(1)
			listed := c.must("application", "-list", "-appStates", "ALL")
			require.EqualValues(t, verdict.Applications+1, strings.Count(listed, "\napplication_"))
			c.verified("--head", verdict.HeadHash)
		})
	}
}

func storedFile(t *testing.T, parts ...string) string {
	content, err := os.ReadFile(filepath.Join(parts...))
	require.NoError(t, err)
	return string(content)
}

// It names no path and no user of the machine, and ends with work under way.
func TestAVariedHistoryPassesTheAudit(t *testing.T) {
	s := newSandbox(t).withEnv("HADOOP_USER_NAME=etl")
	configure := func(administrators ...string) {
		s.write("conf/yarn-site.xml", hadoopXML(
			"yarn.resourcemanager.scheduler.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
			"yarn.scheduler.fair.preemption", "true", "yarn.scheduler.fair.waitTimeBeforeKill", "100",
			"yarn.admin.acl", strings.Join(append(administrators, "etl"), ",")))
	}
	s.write("conf/fair-scheduler.xml", `<allocations>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <queue name="batch"/>
  <queue name="prod"><minResources>4096 mb,4 vcores</minResources><minSharePreemptionTimeout>1</minSharePreemptionTimeout></queue>
  <queuePlacementPolicy><rule name="specified" create="false"/><rule name="reject"/></queuePlacementPolicy>
</allocations>`)
	var many []string
	for i := range 2200 {
		many = append(many, fmt.Sprintf("%0250d", i))
	}
	configure(many...) // This one goes in chunks.
	c := s.up("--conf", "conf", "--auth", "simple", "--node-memory", "4096", "--node-vcores", "4", "--node-resource", "gpu=2")
	run := func(args ...string) string {
		return c.detach(append([]string{"--queue", "batch", "--am-memory", "1024", "--memory", "1024"}, args...)...)
	}
	configure()
	c.must("rmadmin", "-refreshQueues")
	c.awaitClosed(run("-n", "2", "--resource", "gpu=1", "--env", "PASSWORD=hunter2", "--tag", "nightly", "--", "true"))
	c.awaitClosed(run("--retries", "1", "--", "false"))

	long := run("-n", "3", "--", "sleep", "600")
	c.awaitRunning(long, 4)
	c.awaitClosed(run("--queue", "prod", "--", "true"))
	require.NotZero(t, c.report(long).GetApplication().GetContainersPreempted())
	c.must("application", "-appId", long, "-updateLifetime", "3600")
	c.must("application", "-appId", long, "-changeQueue", "prod")
	c.awaitRunning(long, 4)

	// These find the node full, and are large enough to bring on a snapshot.
	etl, err := client.New(client.Options{Managers: []string{c.url}, User: "etl"})
	require.NoError(t, err)
	defer etl.Close()
	for range 36 {
		submission := &api.Submission{Queue: "batch", MasterResource: masterTestSize}
		_, err := etl.Submit(t.Context(), submission, &api.LaunchSpec{Arguments: []string{strings.Repeat("x", 480<<10)}})
		require.NoError(t, err)
		_, err = etl.KillApplication(t.Context(), &api.KillApplicationRequest{ApplicationId: submission.GetApplicationId()})
		require.NoError(t, err)
	}
	c.must("backup", "first", "--data", c.data)
	c.stopManager()
	require.NoError(t, os.RemoveAll(c.path("data", "log")))
	c.must("restore", "first", "--data", c.data)
	c.startManager()
	c.awaitClosed(long)
	last := run("-n", "5", "--env", "PASSWORD=hunter2", "--", "sleep", "600")
	c.awaitRunning(last, 4)
	eventually(t, "its wait is logged", func() bool { return len(c.report(last).GetApplication().GetWaits()) > 0 })
	c.must("backup", "second", "--data", c.data)

	verdict, state := c.must("audit", "verify", "--json", "--data", "second"), c.must("state", "--json", "--data", "second")
	exported := c.must("audit", "export", "--data", "second")
	for _, kind := range []string{"config_chunk", "snapshot_written", "preemption_warned", "log_restored", "application_moved", "node_left"} {
		require.True(t, strings.Contains(exported, `"kind":"`+kind+`"`), kind)
	}
	if *keepLog == "" {
		return
	}
	commits := storedFile(t, c.path("second", "log", "commits.db"))
	require.False(t, strings.Contains(commits, c.dir))
	var packed bytes.Buffer
	packer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	require.NoError(t, err)
	_, err = io.WriteString(packer, commits)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	dir := filepath.Join("testdata", "logs", *keepLog)
	require.NoDirExists(t, dir)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for name, content := range map[string]string{
		"commits.db.gz": packed.String(), "verdict.json": verdict, "state.json": state,
		"backup.json": storedFile(t, c.path("second", "backup.json")), "cluster.key": storedFile(t, c.path("second", "cluster.key")),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}
