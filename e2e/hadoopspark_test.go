package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// sparkJob counts words. Between the two sides of its shuffle it waits for the test.
const sparkJob = `
import os, pathlib, sys, time
from pyspark import SparkContext

home, gate = sys.argv[1], pathlib.Path(sys.argv[2])
spark = SparkContext()
totals = spark.textFile(home + "/in").flatMap(lambda line: [(word, 1) for word in line.split()]).reduceByKey(lambda a, b: a + b, 3)
totals.count()
gate.with_suffix(".reached").touch()
while not gate.exists():
    time.sleep(0.1)
totals.map(lambda total: f"{total[0]} {total[1]}").saveAsTextFile(home + "/out")
spark.stop()
`

type sparkRun struct {
	*javaCluster
	submit *process
	want   map[string]int
	id     string
}

// startSpark returns when the job has reached its gate.
func (c *javaCluster) startSpark(mode string, settings ...string) *sparkRun {
	python, home := testpeer.Program(c.t, "python3"), c.site.Peer("spark", "home")
	r := &sparkRun{javaCluster: c, want: c.putWords()}
	args := []string{"--master", "yarn", "--deploy-mode", mode}
	for _, setting := range append([]string{
		"driver.memory=600m", "executor.memory=600m", "executor.instances=2", "scheduler.minRegisteredResourcesRatio=1", "ui.port=0", "pyspark.python=" + python,
		"yarn.jars=local:" + home + "/jars/*", "yarn.stagingDir=" + c.home + "/staging", "yarn.maxAppAttempts=1",
	}, settings...) {
		args = append(args, "--conf", "spark."+setting)
	}
	c.sandbox = c.withEnv("SPARK_HOME=" + home)
	r.submit = c.launch(home+"/bin/spark-submit", append(args, c.write("count.py", sparkJob), c.home, c.path("gate"))...)
	c.until("the job has shuffled", func() bool {
		require.True(c.t, r.submit.running(), "spark-submit has ended")
		_, err := os.Stat(c.path("gate.reached"))
		return err == nil
	})
	r.id = c.newest().GetId()
	return r
}

func (r *sparkRun) finish(nodes int) *api.Application {
	r.t.Helper()
	r.write("gate", "")
	r.submit.waitLong().succeeded(r.t)
	r.requireCounts(r.want, "part-*", 3)
	return r.requireSuccess("SPARK", nodes)
}

// executors returns those that run.
func (r *sparkRun) executors() []*api.Container {
	return slices.DeleteFunc(r.containers(r.id), func(c *api.Container) bool {
		return c.GetDemand().GetMaster() || c.GetState() != api.ContainerState_CONTAINER_STATE_RUNNING
	})
}

// killContainer needs no manager.
func (s *sandbox) killContainer(id string) {
	killed := 0
	for _, pid := range s.processes() {
		if environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); bytes.Contains(environment, []byte("CONTAINER_ID="+id+"\x00")) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			killed++
		}
	}
	require.NotZero(s.t, killed, "processes of %s", id)
}

// awaitReplacement waits until the master has heard of a dead executor, and has asked for and launched another.
func (r *sparkRun) awaitReplacement(dead *api.Container) {
	r.until("another executor runs", func() bool {
		running := r.executors()
		return len(running) == 2 && !slices.ContainsFunc(running, func(c *api.Container) bool { return c.GetId() == dead.GetId() })
	})
	all := r.containers(r.id)
	require.EqualValues(r.t, 137, all[slices.IndexFunc(all, func(c *api.Container) bool { return c.GetId() == dead.GetId() })].GetExit().GetStatus())
}

// requirePage opens an application's tracking page.
func (c *javaCluster) requirePage(id, holds string) {
	c.t.Helper()
	page := c.get("/proxy/"+id+"/", c.adminToken())
	require.Equal(c.t, http.StatusOK, page.status, page.stdout)
	require.Contains(c.t, page.stdout, holds)
}

func TestSparkInClusterModeOutlivesAnExecutorAndTheManager(t *testing.T) {
	c := newJavaCluster(t, "spark").serve("simple")
	r := c.startSpark("cluster")
	c.requirePage(r.id, "Spark Jobs")
	c.awaitRunning(r.id, 3)
	victim := r.executors()[0]
	c.manager.kill()
	c.killContainer(victim.GetId())
	c.startManager()
	r.awaitReplacement(victim)
	r.finish(2)
	require.Len(t, c.eventsOfKind("master_registered"), 2, "the probe's, and Spark's only once")
}

func TestSparkInClientModeOnHDFSOutlivesAnExecutor(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t, "spark").onHDFS().serve("simple")
	r := c.startSpark("client")
	c.requirePage(r.id, "Spark Jobs")
	c.awaitRunning(r.id, 3)
	victim := r.executors()[0]
	c.mustJava("container", "-signal", victim.GetId(), "FORCEFUL_SHUTDOWN")
	r.awaitReplacement(victim)
	r.finish(2)
}

func TestSparkAllocatesDynamically(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t, "spark").serve("simple")
	const dynamic = "dynamicAllocation."
	r := c.startSpark("cluster", "executor.instances=0", dynamic+"enabled=true", dynamic+"maxExecutors=2", dynamic+"executorIdleTimeout=2s",
		dynamic+"shuffleTracking.enabled=true", dynamic+"shuffleTracking.timeout=2s")
	c.until("the idle executors have left", func() bool { return c.report(r.id).GetContainers() == 1 })
	before := c.report(r.id).GetApplication().GetContainersGranted()
	require.Greater(t, before, int64(1))
	require.Greater(t, r.finish(2).GetContainersGranted(), before)
}

func TestSparkCarriesOnAcrossAFailoverUnderTokens(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t, "spark")
	settings := c.site.Files["yarn-site.xml"]
	settings[yarnRM+"ha.enabled"], settings[yarnRM+"ha.rm-ids"] = "true", "one,two"
	for _, key := range []string{"address", "scheduler.address", "admin.address", "webapp.address"} {
		settings[yarnRM+key+".one"], settings[yarnRM+key+".two"] = settings[yarnRM+key], fmt.Sprint("127.0.0.1:", testpeer.FreePort(t))
		delete(settings, yarnRM+key)
	}
	second := settings[yarnRM+"webapp.address.two"]
	c.url += ",http://" + second
	c.sandbox = c.withEnv("CLEW_RM=" + c.url)
	shared := append(onKafka(t, testpeer.SharedKafka(t)), "--key-file", c.path("cluster.key"), "--store", c.path("store"))
	c.serve("token", append(shared, "--listen", c.site.WebAddress())...)
	c.start(append([]string{"rm", "--data", c.path("standby"), "--listen", second}, shared...)...).awaitURL()

	c.must("token", "--user", "etl", "--key-file", c.path("cluster.key"), "--hadoop", c.path("etl.credentials"))
	c.sandbox = c.withEnv("HADOOP_TOKEN_FILE_LOCATION="+c.path("etl.credentials"), "HADOOP_USER_NAME=etl")
	r := c.startSpark("cluster")
	c.awaitRunning(r.id, 3)
	victim := r.executors()[0]
	c.manager.kill()
	c.killContainer(victim.GetId())
	r.awaitReplacement(victim)

	c.startManager() // As a standby, which Java tries first.
	require.Contains(t, c.mustJava("application", "-list"), r.id)
	require.Equal(t, "etl", r.finish(2).GetUser())
	require.Len(t, c.eventsOfKind("leader_elected"), 2)
}
