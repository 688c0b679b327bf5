package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// streaming starts `clew mapreduce`, and returns once the job is submitted.
func (c *testCluster) streaming(args ...string) (command *process, id string) {
	c.t.Helper()
	command = c.start(append([]string{"mapreduce"}, args...)...)
	eventually(c.t, "the job is submitted", func() bool {
		running := command.running()
		id = regexp.MustCompile(`application_\d+_\d+`).FindString(command.stderr.String())
		require.True(c.t, running || id != "", command.stderr.String())
		return id != ""
	})
	return command, id
}

// printedCounter returns 0 for a counter that the command did not print.
func printedCounter(stderr, name string) (value int) {
	if match := regexp.MustCompile(`\t\t` + name + `=(\d+)\n`).FindStringSubmatch(stderr); match != nil {
		value, _ = strconv.Atoi(match[1])
	}
	return value
}

func namesIn(t testing.TB, folder string) (names []string) {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestMapReduceRunsAScriptWithItsFiles(t *testing.T) {
	c := up(t, "--nodes", "2")
	c.write("in/a.txt", strings.Repeat("the cat and the dog\n", 1000))
	c.write("in/b.gz", gzipped("the end"))
	c.write("lists/stop", "and\n")
	c.write("packed/one", "1\n")
	require.NoError(t, exec.Command("tar", "-C", c.path("packed"), "-czf", c.path("numbers.tgz"), "one").Run())
	// Neither script is executable, and the first has no #! line.
	mapper := c.write("scripts/map.sh", `touch "$TMPDIR/scratch"; echo reporter:counter:Mine,maps,1 >&2; echo "reporter:status:at work" >&2; env | grep CLEW_MAPREDUCE
tr ' ' '\n' | grep -vxf lists/stop | sed "s/.*/$PREFIX$DOT&\t$(cat n/one)/"`)
	c.write("sum.awk", "#!/usr/bin/env -S awk -f\n{ n[$1] += $2 } END { for (w in n) print w \"\\t\" n[w] }\n")
	c.write("job.xml", hadoopXML("mapred.job.name", "count for ${whom}", "whom", "me", "mapreduce.map.java.opts", "-Xmx1g"))

	result := c.clew("mapreduce", "-input", "in", "-output", "results/counts", "-conf", "job.xml", "-cmdenv", "PREFIX=w", "-D", "mapreduce.map.env=DOT=.,PATH=$PATH:/more",
		"-file", mapper, "-files", "lists,sum.awk#sum", "-archives", "numbers.tgz#n", "-mapper", mapper, "-combiner", "sum",
		"-reducer", `sh -c './sum | sort; echo side >${mapreduce_task_output_dir#file:}/side-$mapreduce_task_partition'`)
	require.Zero(t, result.status, result.stderr)
	assert.Equal(t, map[string]string{"_SUCCESS": "", "side-0": "side\n", "part-00000": "w.cat\t1000\nw.dog\t1000\nw.end\t1\nw.the\t2001\n"}, parts(t, c.path("results/counts")))
	assert.Equal(t, []string{"counts"}, namesIn(t, c.path("results")))
	assert.Empty(t, result.stdout)
	for _, words := range []string{"no effect on clew: mapreduce.map.java.opts\n", "3 maps, 1 reducer", "map 100% reduce 100%\n", "\tMine\n\t\tmaps=3\n",
		"Map input records=1001\n", "Combine input records=4002\n", "Reduce input groups=4\n", "Reduce output records=4\n"} {
		assert.Contains(t, result.stderr, words)
	}
	id := regexp.MustCompile(`application_\d+_\d+`).FindString(result.stderr)
	assert.Contains(t, c.must("application", "-status", id), "count for me")
	assert.Contains(t, c.must("trace", id), "reduce 0")
}

func TestMapReduceRefusesWhatItCannotDoBeforeItNeedsACluster(t *testing.T) {
	s := newSandbox(t)
	s = s.withEnv(fmt.Sprint("CLEW_RM=127.0.0.1:", testpeer.FreePort(t)))
	s.write("in/a", "a\n")
	s.write("taken/part-00000", "precious\n")
	s.write("nested/deeper/a", "a\n")
	s.write("packed/a.snappy", "a\n")
	s.write("in/empty.gz", "")
	require.NoError(t, os.Symlink("nowhere", s.path("taken", "link")))
	for args, words := range map[string]string{
		"-input missing -output out":                                   "missing does not exist",
		"-input in/*.log -output out":                                  "matches no file",
		"-input in -output taken":                                      "taken already exists",
		"-input in -output taken/link":                                 "link already exists",
		"-input nested -output out":                                    "input.dir.recursive=true",
		"-input packed -output out":                                    "compress it as .gz",
		"-input in -output out":                                        "empty.gz is named as if it were compressed",
		"-input gs://bucket/a -output out":                             "cannot reach gs://",
		"-input s3://bucket/a -output out":                             "AWS_ACCESS_KEY_ID",
		"-input in":                                                    "give -input and -output",
		"-input in -output out -maper cat":                             `no option "-maper"`,
		"-input in -output out -mapper wc -l":                          `no option "-l"`,
		"-input in -output out -reducer":                               "-reducer needs a value",
		"-input in -output out -files gone.py":                         `"gone.py" does not exist`,
		"-input in -output out -mapper com.example.Mapper":             "runs no Java class",
		"-input in -output out -partitioner my.Partitioner":            "KeyFieldBasedPartitioner",
		"-input in -output out -inputformat SequenceFileInputFormat":   "KeyValueTextInputFormat",
		"-input in -output out -io typedbytes":                         "only text and keyonlytext",
		"-input in -output out -numReduceTasks 10001":                  "from 0 to 10000",
		"-input in -output out -Dmapred.task.timeout=soon":             `mapred.task.timeout is "soon"`,
		"-input in -output out -D novalue":                             "is not KEY=VALUE",
		"-input in -output out -D mapred.output.value.groupfn.class=X": "runs no Java",
	} {
		result := s.clew(append([]string{"mapreduce"}, strings.Fields(args)...)...)
		assert.Equal(t, 1, result.status, args)
		assert.Contains(t, result.stderr, words, args)
	}
	assert.Equal(t, []string{"in", "nested", "packed", "taken"}, namesIn(t, s.dir))
	require.NoError(t, os.Remove(s.path("taken", "link")))
	assert.Equal(t, map[string]string{"part-00000": "precious\n"}, parts(t, s.path("taken")))
}

func TestAFailedMapReduceJobNamesTheCauseAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c := up(t)
	c.write("in", "a\nb\nc\nd\n")
	c.write("cut.gz", gzipped(strings.Repeat("a\n", 1000))[:25])
	c.write("long", strings.Repeat("a line\n", 300_000))
	c.write("bare.py", "print(1 / 0)\n")
	c.write("windows.sh", "#!/usr/bin/env sh\r\ncat\r\n")
	require.NoError(t, os.Mkdir(c.path("results"), 0o755))
	for _, failure := range []struct{ args, words []string }{
		{[]string{"-mapper", `sh -c 'echo "no such column" >&2; exit 3'`}, []string{"try 2 of 2", "/in, from byte", "no such column", "exited with code 3"}},
		{[]string{"-mapper", "cat", "-numReduceTasks", "2", "-reducer", `sh -c 'cat; [ $mapreduce_task_partition = 0 ] || kill -SEGV $$'`}, []string{"reduce 1 failed", "died of signal 11"}},
		{[]string{"-D", "mapreduce.task.timeout=300", "-mapper", `sh -c 'echo "waiting for a lock" >&2; sleep 60'`}, []string{"waiting for a lock", "hangs", "mapreduce.task.timeout"}},
		{[]string{"-mapper", `sh -c 'sleep 900 & echo "no such column" >&2; exit 3'`}, []string{"no such column", "exited with code 3"}},
		{[]string{"-D", "mapreduce.task.timeout=1000", "-mapper", `sh -c 'while sleep 0.05; do echo reporter:status:alive >&2; done & cat'`}, []string{"has exited", ">/dev/null"}},
		{[]string{"-input", "long", "-mapper", `sh -c '(read line; echo "no such column" >&2; exit 3) | sort'`}, []string{"no such column", "before it had read its input"}},
		{[]string{"-mapper", "cat | wc -l"}, []string{"no shell reads the command"}},
		{[]string{"-files", "bare.py", "-mapper", "bare.py"}, []string{"bare.py has no #! line"}},
		{[]string{"-mapper", "cat", "-combiner", "false"}, []string{`the combiner "false" exited with code 1`}},
		{[]string{"-mapper", "mapper.py"}, []string{"send it with -files"}},
		{[]string{"-files", "windows.sh", "-mapper", "windows.sh"}, []string{"ends with CRLF"}},
		{[]string{"-input", "cut.gz", "-mapper", "cat"}, []string{"cut.gz: it ends too soon"}},
		{[]string{"-mapper", "cat", "-reducer", "aggregate"}, []string{"start it with LongValueSum:"}},
		{[]string{"-D", "mapreduce.map.memory.mb=64", "-mapper", "head -c 9000000 /dev/zero"}, []string{"the limit is 8 MiB", "raise mapreduce.map.memory.mb"}},
		{[]string{"-D", "mapreduce.map.memory.mb=64", "-mapper", `awk 'BEGIN { while (++i < 3e6) a[i] = i "" i; system("sleep 60") }'`}, []string{"exceeding its memory", "raise mapreduce.map.memory.mb"}},
		{[]string{"-D", "mapreduce.map.memory.mb=99999"}, []string{"above the maximum allocation", "lower mapreduce.map.memory.mb"}},
		{[]string{"-mapper", "cat", "-reducer", "mkdir " + c.path("results", "out")}, []string{"already exists"}},
	} {
		result := c.clew(append([]string{"mapreduce", "-Dmapreduce.map.maxattempts=2", "-Dmapreduce.reduce.maxattempts=2", "-input", "in", "-output", "results/out"}, failure.args...)...)
		assert.Equal(t, 1, result.status, failure.args)
		for _, words := range failure.words {
			assert.Contains(t, result.stderr[max(0, strings.Index(result.stderr, "did not succeed")):], words)
		}
		_ = os.Remove(c.path("results", "out")) // Only if it is the empty one of the last case.
		assert.Empty(t, namesIn(t, c.path("results")), failure.args)
	}
}

func TestAMapReduceCommandMayLeaveAChildOrItsInput(t *testing.T) {
	c := up(t)
	c.write("short", "a\n")
	c.write("long", strings.Repeat("a\n", 1e6))
	for name, args := range map[string][]string{
		"heartbeat": {"-input", "short", "-mapper", `sh -c 'while sleep 0.05; do echo reporter:status:alive >&2; done >/dev/null & cat'`},
		"silent":    {"-input", "short", "-mapper", `sh -c 'sleep 900 >/dev/null & cat'`},
		"late":      {"-input", "short", "-mapper", `sh -c 'read line; (sleep 1.5; echo $line) &'`},
		"unread":    {"-input", "short", "-mapper", "echo a"},
		"head":      {"-input", "long", "-mapper", "head -1", "-D", "stream.minRecWrittenToEnableSkip_=0"},
	} {
		result := c.clew(append([]string{"mapreduce", "-Dmapreduce.job.maps=1", "-output", name}, args...)...)
		require.Zero(t, result.status, result.stderr)
		assert.NotContains(t, result.stderr, "no effect")
		assert.Equal(t, map[string]string{"_SUCCESS": "", "part-00000": "a\t\n"}, parts(t, c.path(name)), name)
	}
}

func TestAKilledMapReduceJobLeavesNothing(t *testing.T) {
	c := up(t)
	c.write("in", "a\nb\n")
	args := []string{"-input", "in", "-output", "results/out", "-mapper", "cat", "-reducer", `sh -c 'seq 100000; echo reporter:status:dozing >&2; sleep 600'`}
	awaitPartialPart := func() {
		eventually(t, "a part is half written", func() bool {
			staged, _ := filepath.Glob(c.path("results/_*/*/*/part-00000"))
			return len(staged) > 0
		})
	}
	command, _ := c.streaming(args...)
	awaitPartialPart()
	command.signal(syscall.SIGINT)
	assert.Contains(t, command.wait().stderr, "was interrupted")
	assert.Empty(t, namesIn(t, c.path("results")))

	// With no command to follow it, the master cleans up.
	id := strings.TrimSpace(c.must(append([]string{"mapreduce", "-background"}, args...)...))
	awaitPartialPart()
	eventually(t, "the master tells clients how the job goes", func() bool {
		status, err := c.client.MasterStatus(t.Context(), id)
		return err == nil && strings.HasPrefix(status.GetSummary(), "map 100% reduce") && strings.HasSuffix(status.GetSummary(), "dozing") &&
			slices.ContainsFunc(status.GetCounters(), func(c *api.Counter) bool { return c.GetName() == "Map input records" && c.GetValue() == 2 })
	})
	assert.Contains(t, c.get("/proxy/"+id+"/", c.adminToken()).stdout, "Map input records")
	c.must("application", "-kill", id)
	c.awaitClosed(id)
	assert.Empty(t, namesIn(t, c.path("results")))
}

func TestMapReduceRunsMapsNearTheirInput(t *testing.T) {
	c := newSandbox(t).rm()
	c.startNode("--listen", "127.0.0.1:0")
	c.startNode("--listen", "127.0.0.2:0")
	for i := range 3 {
		c.write(fmt.Sprint("one/", i), "a\n")
		c.write(fmt.Sprint("two/", i), "a\n")
	}
	result := c.clew("mapreduce", "-D", fmt.Sprintf("clew.mapreduce.input.hosts=%s=127.0.0.1,%s=127.0.0.2", c.path("one"), c.path("two")), "-input", "one,two", "-output", "out",
		"-mapper", `sh -c 'echo $(basename $(dirname $map_input_file)) $NM_HOST'`, "-reducer", "uniq -c")
	require.Zero(t, result.status, result.stderr)
	assert.Equal(t, strings.Fields("3 one 127.0.0.1 3 two 127.0.0.2"), strings.Fields(parts(t, c.path("out"))["part-00000"]))
	assert.Equal(t, 6, printedCounter(result.stderr, "Data-local map tasks"))
}

func TestMapReduceReadsAndWritesHDFS(t *testing.T) {
	testpeer.Long(t)
	site := testpeer.Hadoop(t)
	require.NoError(t, site.StartHDFS(t.Context()))
	c := newSandbox(t).rm()
	c.startNode("--host", "localhost")
	c.bash("seq 1000000 1300000 >in")
	hadoop := func(args ...string) string {
		output, err := site.Command(t.Context(), append([]string{"fs"}, args...)...).Output()
		require.NoError(t, err)
		return string(output)
	}
	hadoop("-Ddfs.blocksize=1m", "-put", c.path("in"), "/in")

	// Paths with no scheme are in fs.defaultFS, and relative ones in the user's home there.
	result := c.withEnv("HADOOP_CONF_DIR="+site.ConfDir()).clew("mapreduce", "-input", "/i?", "-output", "out", "-mapper", "cat", "-reducer", "wc -l")
	require.Zero(t, result.status, result.stderr)
	assert.Equal(t, 3, printedCounter(result.stderr, "Data-local map tasks"), "one map for each block")
	assert.Equal(t, "300001\t\n", hadoop("-cat", "out/_SUCCESS", "out/part-00000"))
	assert.Equal(t, "out\n", hadoop("-ls", "-C"))
}

func TestMapReduceSortsLongLinesInsideASmallContainer(t *testing.T) {
	c := up(t)
	// Each long line is just under the limit, which is an eighth of the container. The node would kill a task that outgrew it.
	c.bash(`for c in e a d b c a; do head -c 16000000 /dev/zero | tr '\0' $c; echo; seq -w 200000; done >in`)
	result := c.clew("mapreduce", "-input", "in", "-output", "out", "-Dmapreduce.map.memory.mb=128", "-Dmapreduce.reduce.memory.mb=128",
		"-Dmapreduce.map.maxattempts=1", "-Dmapreduce.reduce.maxattempts=1", "-mapper", "cat", "-reducer", "cat")
	require.Zero(t, result.status, result.stderr)
	assert.Positive(t, printedCounter(result.stderr, "Spilled bytes"))
	c.bash(`sort in | cmp - <(tr -d '\t' <out/part-00000)`)
}

func TestMapReduceReadsAndWritesS3(t *testing.T) {
	t.Parallel()
	server, c := testpeer.S3(t), up(t)
	server.Put(t, "store", "in/a b.txt", strings.Repeat("a line\n", 1000))
	server.Put(t, "store", "in/c.gz", gzipped("packed"))
	server.Put(t, "store", "in/_hidden", "hidden")
	s := c.withEnv("AWS_ENDPOINT_URL="+server.URL, "AWS_ACCESS_KEY_ID=admin", "AWS_SECRET_ACCESS_KEY=admin-secret")
	// The reducer that has the long part writes 22 MB, which takes two pieces of an upload.
	s.must("mapreduce", "-input", "s3://store/in", "-output", "s3a://store/out", "-mapper", "cat", "-numReduceTasks", "5",
		"-reducer", `sh -c 'uniq -c | tee seen; env | grep -i secret; if grep -q packed seen; then yes $(printf %01000d 7) | head -22000; fi'`)
	again := s.clew("mapreduce", "-input", "s3://store/in", "-output", "s3://store/out")
	assert.Contains(t, again.stderr, "s3://store/out already exists")
	failed := s.clew("mapreduce", "-input", "s3://store/in", "-output", "s3://store/failed", "-mapper", "sh -c 'cat; exit $mapreduce_task_partition'", "-reducer", "NONE")
	require.Equal(t, 1, failed.status)
	assert.Contains(t, s.clew("mapreduce", "-input", "s3://store/failed", "-output", "none").stderr, "s3://store/failed does not exist")

	s.must("mapreduce", "-input", "s3://store/ou?", "-output", "back", "-mapper", `sh -c 'basename $map_input_file; cut -c1-14'`, "-reducer", "uniq -c", "-D", "mapred.min.split.size=1g")
	got := parts(t, c.path("back"))
	assert.Equal(t, []string{"_SUCCESS", "part-00000"}, slices.Sorted(maps.Keys(got)))
	assert.Equal(t, strings.Fields("1 1 packed 1 1000 a line 22000 00000000000000 1 part-00000 1 part-00001 1 part-00002 1 part-00003 1 part-00004"), strings.Fields(got["part-00000"]))
	assert.NotContains(t, c.must("events", "--json"), "admin-secret")
}
