package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am/shell"
	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/cluster"
	"github.com/clew/clew/internal/testpeer"
)

// withStandbys starts more managers on the cluster's topic, and points its commands and its client at them all.
func (c *testCluster) withStandbys(count int, kafka []string) (urls []string, managers []*process) {
	urls, managers = []string{c.url}, []*process{c.manager}
	for i := range count {
		standby := c.start(append([]string{"rm", "--data", c.path(fmt.Sprint("standby", i)), "--listen", fmt.Sprint("127.0.0.1:", testpeer.FreePort(c.t)),
			"--key-file", c.path("data", "cluster.key"), "--store", c.path("data", "store")}, kafka...)...)
		urls, managers = append(urls, standby.awaitURL()), append(managers, standby)
	}
	c.url = strings.Join(urls, ",")
	c.sandbox = c.withEnv("CLEW_RM=" + c.url)
	c.client = c.clientWith(patience)
	return urls, managers
}

func (c *testCluster) clientWith(patience time.Duration) *client.Client {
	made, err := client.New(client.Options{Managers: strings.Split(c.url, ","), Token: c.adminToken(), Patience: patience})
	require.NoError(c.t, err)
	c.t.Cleanup(made.Close)
	return made
}

func (c *testCluster) eventsOfKind(kind cluster.EventKind) []*api.Event {
	return slices.DeleteFunc(c.events(""), func(event *api.Event) bool { return cluster.KindOf(event) != kind })
}

func TestAJobSurvivesEveryKindOfHandover(t *testing.T) {
	t.Parallel()
	kafka := onKafka(t, testpeer.SharedKafka(t))
	c := newSandbox(t).rm(kafka...)
	urls, managers := c.withStandbys(2, kafka)
	roles := func() (roles []string) {
		for line := range strings.Lines(c.must("rmadmin", "-getAllServiceState")) {
			roles = append(roles, strings.Fields(line)[1])
		}
		return roles
	}
	c.startNode("--memory", "3072")
	job := startGatedJob(c, 8)
	c.awaitRunning(job.id, 3)
	require.Equal(t, []string{"active", "standby", "standby"}, roles())

	require.Equal(t, "Failover to "+urls[2]+" successful\n", c.must("rmadmin", "-failover", urls[0], urls[2]))
	require.Equal(t, []string{"standby", "standby", "active"}, roles())
	require.Contains(t, c.must("events"), "leader_resigned", "a stream finds the leader behind two standbys")
	job.finish(0)
	c.must("rmadmin", "-transitionToActive", urls[1])
	require.Equal(t, "active\n", c.must("rmadmin", "-getServiceState", urls[1]))
	job.finish(1)

	require.Zero(t, managers[2].stop().status)
	c.refused("cannot reach", "rmadmin", "-failover", urls[1], urls[2])
	require.Equal(t, []string{"standby", "active", "Failed"}, roles())
	require.Equal(t, urls[0]+" leads\n", c.must("rmadmin", "-transitionToStandby", urls[1]))
	job.finish(2)
	require.Zero(t, managers[0].stop().status)
	job.finish(3)
	c.refused("no standby took over", "rmadmin", "-transitionToStandby", urls[1])

	job.requireEachRanOnce(8)
	resigned, elected := c.eventsOfKind("leader_resigned"), c.eventsOfKind("leader_elected")
	require.Len(t, resigned, 5)
	require.Len(t, elected, 6)
	require.Equal(t, []api.ActorKind{api.ActorKind_ACTOR_KIND_USER, api.ActorKind_ACTOR_KIND_MANAGER},
		[]api.ActorKind{resigned[2].GetActor().GetKind(), resigned[3].GetActor().GetKind()})
	c.verified()
}

func TestAManagerWithAnEmptyDiskStartsFromASnapshot(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	c := s.rm(append(onKafka(t, testpeer.SharedKafka(t)), "--key-file", s.path("cluster.key"), "--store", s.path("store"))...)
	c.startNode("--memory", "3072")
	early := c.detach("--", "true")
	c.awaitClosed(early)
	job := startGatedJob(c, 4)
	job.id = c.newestApplicationAfter(early)
	c.awaitRunning(job.id, 3)
	for range 36 { // These find the node full, and are large enough to bring on a snapshot.
		submission := &api.Submission{MasterResource: masterTestSize}
		_, err := c.client.Submit(t.Context(), submission, &api.LaunchSpec{Arguments: []string{strings.Repeat("x", 480<<10)}})
		require.NoError(t, err)
		c.must("application", "-kill", submission.GetApplicationId())
	}
	require.NotEmpty(t, c.eventsOfKind("snapshot_written"))

	c.manager.kill()
	require.NoError(t, os.RemoveAll(c.data))
	c.startManager()
	require.Equal(t, 200, c.get("/readyz", "").status)
	for task := range 4 {
		job.finish(task)
	}
	require.Zero(t, job.run.wait().status)
	require.ElementsMatch(t, []string{"0", "1", "2", "3"}, strings.Fields(storedFile(t, c.path("starts"))))
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.report(early).GetApplication().GetFinalStatus(), "history has filled in")
}

func (c *testCluster) newestApplicationAfter(earlier string) (id string) {
	eventually(c.t, "another application is submitted", func() bool {
		submitted := c.eventsOfKind("application_submitted")
		id = submitted[len(submitted)-1].GetApplicationSubmitted().GetSubmission().GetApplicationId()
		return id != earlier
	})
	return id
}

// rmOnASmallDisk starts a manager whose --data is a file system of its own, which the test reaches through /proc.
func (s *sandbox) rmOnASmallDisk(flags ...string) *testCluster {
	require.NoError(s.t, os.Mkdir(s.path("disk"), 0o700))
	mounted := func(args ...string) *exec.Cmd {
		cmd := exec.Command(testpeer.Program(s.t, "unshare"), append([]string{"-Urm", "sh", "-c", `mount -t tmpfs -o size=192m tmpfs disk && exec "$@"`, "-"}, args...)...)
		cmd.Dir, cmd.Env = s.dir, s.env
		return cmd
	}
	if output, err := mounted("true").CombinedOutput(); err != nil {
		s.t.Skipf("this machine allows no mount in a user namespace: %s", output)
	}
	c := &testCluster{data: s.path("data"), manager: s.startCommand(mounted(append([]string{binary, "rm", "--data", s.path("disk"), "--listen", "127.0.0.1:0"}, flags...)...))}
	c.url = c.manager.awaitURL()
	require.NoError(s.t, os.Symlink(fmt.Sprintf("/proc/%d/root%s", c.manager.cmd.Process.Pid, s.path("disk")), c.data))
	c.sandbox = s.withEnv("CLEW_RM="+c.url, "CLEW_TOKEN_FILE="+s.path("data", "admin.token"))
	c.client = c.clientWith(patience)
	return c
}

func TestAFullDiskRefusesWritesExpiresNobodyAndIsRecoveredFrom(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.nm.liveness-monitor.expiry-interval-ms", "6000"))
	c := s.rmOnASmallDisk("--conf", "conf")
	c.startNode("--memory", "3072")
	job := startGatedJob(c, 2)
	c.awaitRunning(job.id, 3)
	second, launch := &api.Submission{MasterResource: masterTestSize}, &api.LaunchSpec{Arguments: []string{strings.Repeat("x", 480<<10)}}

	require.ErrorIs(t, os.WriteFile(c.path("data", "filler"), make([]byte, 192<<20), 0o600), syscall.ENOSPC)
	_, err := c.clientWith(time.Millisecond).Submit(t.Context(), second, launch)
	require.True(t, api.Retryable(err), "%v", err)
	require.ErrorContains(t, err, "no space left on device")
	require.Equal(t, 503, c.get("/readyz", "").status)
	job.finish(0)
	recovery := outlast(t, 7*time.Second)
	require.EqualValues(t, 3, c.report(job.id).GetContainers(), "reads still answer")
	require.Contains(t, c.must("node", "-list"), "RUNNING")

	require.NoError(t, os.Remove(c.path("data", "filler")))
	_, err = c.client.Submit(t.Context(), second, launch)
	require.NoError(t, err)
	c.must("application", "-kill", second.GetApplicationId())
	c.write("go-1", "")
	require.Zero(t, job.run.wait().status)
	job.requireEndedBefore(0, recovery.Add(-5*time.Second))
	require.Empty(t, c.eventsOfKind("node_left"))
	require.Len(t, c.eventsOfKind("application_submitted"), 2)
	c.verified()
}

func TestALogOfTheFirstLevelGetsNewEventsOnlyOnceItIsRaised(t *testing.T) {
	const log = "testdata/logs/format-1"
	s := newSandbox(t)
	packed, err := gzip.NewReader(strings.NewReader(storedFile(t, log, "commits.db.gz")))
	require.NoError(t, err)
	commits, err := io.ReadAll(packed)
	require.NoError(t, err)
	s.write("backup/log/commits.db", string(commits))
	for _, name := range []string{"backup.json", "cluster.key"} {
		s.write("backup/"+name, storedFile(t, log, name))
	}
	s.must("restore", "backup", "--data", "data")
	s.write("conf/yarn-site.xml", hadoopXML("yarn.resourcemanager.nodes.exclude-path", s.write("exclude", "localhost")))
	c := s.up("--conf", "conf")
	require.Contains(t, c.manager.stderr.String(), "the log is at feature level 1")
	require.Regexp(t, `^The log is at feature level 1.\n\S+ +active, knows level 3 `, c.must("rmadmin", "-getFeatureLevel"))
	c.refused("needs feature level 2, and the log is at 1", "rmadmin", "-refreshNodes")
	c.refused("embedded", "rmadmin", "-transitionToStandby", c.url)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, c.awaitClosed(c.detach("--", "true")).GetFinalStatus())
	for _, event := range c.events("") {
		require.EqualValues(t, 1, cluster.KindOf(event).Level(), "a build of the first level could not read %v", event)
	}

	c.refused("upgrade it first", "rmadmin", "-raiseFeatureLevel", fmt.Sprint(cluster.FeatureLevel+1))
	c.refused("cannot check that", "rmadmin", "-raiseFeatureLevel", "2", "--rm", fmt.Sprint(c.url, ",127.0.0.1:", testpeer.FreePort(t)))
	require.Equal(t, "Raised the feature level from 1 to 2.\n", c.must("rmadmin", "-raiseFeatureLevel", "2"))
	c.must("rmadmin", "-refreshNodes")
	require.Len(t, c.eventsOfKind("node_lists_changed"), 1)
	c.stopManager()
	c.startManager()
	require.Contains(t, c.must("rmadmin", "-getFeatureLevel"), "The log is at feature level 2.")
	c.refused("cannot go back", "rmadmin", "-raiseFeatureLevel", "1")
	c.verified()
}

func TestASilentMasterIsReplacedAndItsTasksRunOn(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.am.liveness-monitor.expiry-interval-ms", "5000"))
	c := s.up("--conf", "conf", "--node-memory", "3072")
	const script = `cd "$DIR"; echo "$CLEW_TASK_INDEX" >> runs; until [ "$CLEW_TASK_INDEX" = 0 -o -e gate ]; do sleep 0.05; done`
	id := c.submitMaster(shell.Job{Command: []string{"sh", "-c", script}, Count: 4,
		Resource: &api.Resource{MemoryMb: 1024, Vcores: 1}, Environment: map[string]string{"DIR": c.dir}}.MasterLaunch())
	eventually(t, "one task has ended and two wait", func() bool {
		runs, _ := os.ReadFile(c.path("runs"))
		return len(strings.Fields(string(runs))) == 3
	})
	outlast(t, 6*time.Second) // A master that is only waiting is not silent.
	require.Len(t, c.report(id).GetApplication().GetAttempts(), 1)

	frozen := c.shellMasterPID()
	require.NoError(t, syscall.Kill(frozen, syscall.SIGSTOP))
	eventually(t, "the second master has registered", func() bool {
		attempts := c.report(id).GetApplication().GetAttempts()
		return len(attempts) == 2 && attempts[1].GetRegisteredMs() != 0
	})
	c.write("gate", "")
	app := c.awaitClosed(id)
	require.NoDirExists(t, fmt.Sprint("/proc/", frozen))
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus())
	require.Contains(t, app.GetAttempts()[0].GetDiagnostics(), "did not call the manager for 5s")
	require.ElementsMatch(t, []string{"0", "1", "2", "3"}, strings.Fields(storedFile(t, c.path("runs"))))
}
