package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

const threeReducers = "-Dmapreduce.job.reduces=3"

func (c *javaCluster) example(name string, args ...string) *process {
	return c.launch(c.site.Script(), append([]string{"jar", c.site.Jar("hadoop-mapreduce-examples"), name}, args...)...)
}

func TestMapReduceCountsWordsOnHDFS(t *testing.T) {
	c := newJavaCluster(t).onHDFS().serve("simple")
	want := c.putWords()
	c.example("wordcount", threeReducers, c.home+"/in", c.home+"/out").waitLong().succeeded(t)
	c.requireCounts(want, "part-*", 3)
	c.requireSuccess("MAPREDUCE", 2)
}

func TestMapReduceSortsOnHDFS(t *testing.T) {
	testpeer.Long(t)
	const rows, rowBytes = 20_000, 100
	c := newJavaCluster(t).onHDFS().serve("simple")
	c.example("teragen", "20000", c.home+"/in").waitLong().succeeded(t)
	c.example("terasort", threeReducers, c.home+"/in", c.home+"/out").waitLong().succeeded(t)
	c.requireSuccess("MAPREDUCE", 2)
	c.example("teravalidate", c.home+"/out", c.home+"/verdict").waitLong().succeeded(t)
	require.Regexp(t, `^checksum\t[0-9a-f]+\n$`, strings.Join(c.fetch("verdict", "part-*"), ""))

	var want []string
	for row := range slices.Chunk([]byte(strings.Join(c.fetch("in", "part-*"), "")), rowBytes) {
		want = append(want, string(row))
	}
	slices.Sort(want)
	got := c.fetch("out", "part-*")
	require.Equal(t, []int{rows, 3}, []int{len(want), len(got)})
	require.True(t, strings.Join(want, "") == strings.Join(got, ""), "the output is the input, sorted")
}

func TestStreamingRunsUnderTokensAndOutlivesTheManager(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t).serve("token")
	c.must("token", "--user", "etl", "--data", c.data, "--hadoop", c.path("etl.credentials"))
	c.sandbox = c.withEnv("HADOOP_TOKEN_FILE_LOCATION="+c.path("etl.credentials"), "HADOOP_USER_NAME=etl")
	want := c.putWords()
	mapper := c.write("split.sh", "#!/bin/sh\nuntil [ -e "+c.path("gate")+" ]; do sleep 0.1; done\nexec tr ' ' '\\n'\n")
	reducer := c.write("count.sh", "#!/bin/sh\nuniq -c | while read -r count word; do echo $word $count; done\n")
	job := c.launch(c.site.Script(), "jar", c.site.Jar("hadoop-streaming"), threeReducers, "-files", mapper+","+reducer,
		"-mapper", "split.sh", "-reducer", "count.sh", "-input", c.home+"/in", "-output", c.home+"/out")
	c.until("the maps have their containers", func() bool {
		require.True(t, job.running(), "the client has ended")
		return c.newest().GetContainersGranted() > 3
	})
	c.requirePage(c.newest().GetId(), "MapReduce")
	c.manager.kill()
	c.write("gate", "")
	c.startManager()
	job.waitLong().succeeded(t)
	c.requireCounts(want, "part-*", 3)
	require.Equal(t, "etl", c.requireSuccess("MAPREDUCE", 2).GetUser())
}

func TestTheDistributedShellRuns(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t).onHDFS().serve("simple")
	script := c.write("task.sh", `echo "$GREETING $1" > `+c.dir+`/said.$CONTAINER_ID; until [ $(ls `+c.dir+` | grep -c said) = 3 ]; do sleep 0.1; done`)
	c.mustJava("org.apache.hadoop.yarn.applications.distributedshell.Client", "-jar", c.site.Jar("hadoop-yarn-applications-distributedshell"),
		"-localize_files", script, "-shell_command", "sh task.sh world", "-shell_env", "GREETING=hello", "-num_containers", "3",
		"-container_memory", "512", "-master_memory", "1024")
	app := c.requireSuccess("YARN", 2)
	var said []string
	for _, container := range c.containers(app.GetId())[1:] {
		if container.GetRunningMs() != 0 {
			said = append(said, c.launch("cat", "said."+container.GetId()).wait().succeeded(t))
		}
	}
	require.Equal(t, slices.Repeat([]string{"hello world\n"}, 3), said)
}

func TestFlinkRunsInApplicationMode(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t, "flink").serve("simple")
	want := c.putWords()
	jars, _ := filepath.Glob(c.site.Peer("flink", "examples", "*WordCount.jar"))
	require.Len(t, jars, 1)
	args := []string{"run", "-t", "yarn-application", "-p", "2", "-Dexecution.batch.adaptive.auto-parallelism.enabled=false",
		"-Drest.bind-address=127.0.0.1", "-Dyarn.staging-directory=" + c.home}
	for _, role := range []string{"jobmanager", "taskmanager"} {
		args = append(args, "-D"+role+".memory.process.size=1024m", "-D"+role+".bind-host=127.0.0.1")
	}
	c.sandbox = c.withEnv("HADOOP_CLASSPATH="+filepath.Dir(c.site.Jar("hadoop-common"))+"/*", "FLINK_LOG_DIR="+c.dir)
	c.launch(c.site.Peer("flink", "home", "bin", "flink"),
		append(args, jars[0], "--execution-mode", "batch", "--input", c.home+"/in", "--output", c.home+"/out")...).waitLong().succeeded(t)
	c.requireSuccess("Apache Flink", 1)
	c.requireCounts(want, "*/part-*", 2)
}

func TestTezRunsThroughTheShuffleService(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t, "tez").onHDFS().serve("simple")
	want := c.putWords()
	c.mustJava("fs", "-put", c.site.Peer("tez", "tez.tar.gz"), c.home)
	jars, _ := filepath.Glob(c.site.Peer("tez", "lib", "tez-examples-*.jar"))
	require.Len(t, jars, 1)
	c.sandbox = c.withEnv("HADOOP_CLASSPATH=" + c.site.Peer("tez", "lib", "*"))
	c.mustJava("jar", jars[0], "orderedwordcount", "-Dtez.lib.uris="+c.home+"/tez.tar.gz", "-Dtez.use.cluster.hadoop-libs=true",
		"-Dtez.staging-dir="+c.home+"/staging", "-Dtez.runtime.optimize.local.fetch=false",
		"-Dtez.am.launch.cmd-opts=--add-opens=java.base/java.lang=ALL-UNNAMED", c.home+"/in", c.home+"/out", "2")
	c.requireCounts(want, "part-*", 1)
	c.requireSuccess("TEZ", 1)
}
