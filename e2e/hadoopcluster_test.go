package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/internal/testpeer/hadoop"
)

const (
	// javaPatience is patience for what needs many JVMs to start.
	javaPatience = 8 * time.Minute
	yarnRM       = "yarn.resourcemanager."
)

// javaCluster is clew where Hadoop's configuration files say that YARN is. Its two nodes hold two
// containers each, so a job of three needs both.
type javaCluster struct {
	*testCluster
	site *hadoop.Site
	// home is where jobs read and write, as a URL.
	home string
}

// newJavaCluster starts nothing, so that the site's files can still be changed.
func newJavaCluster(t *testing.T, frameworks ...string) *javaCluster {
	site := testpeer.Hadoop(t, frameworks...)
	s := newSandbox(t)
	site.Files["yarn-site.xml"]["yarn.nodemanager.env-whitelist"] = "PATH,JAVA_HOME,JAVA_TOOL_OPTIONS,SPARK_LOCAL_IP," +
		"HADOOP_CONF_DIR,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_YARN_HOME,HADOOP_MAPRED_HOME"
	s = s.withEnv(site.Environment()...).withEnv("JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:-UsePerfData", "SPARK_LOCAL_IP=127.0.0.1",
		"CLEW_RM=http://"+site.WebAddress(), "CLEW_TOKEN_FILE="+s.path("data", "admin.token"))
	return &javaCluster{testCluster: &testCluster{sandbox: s, url: "http://" + site.WebAddress(), data: s.path("data")}, site: site, home: "file://" + s.path("fs")}
}

func (c *javaCluster) onHDFS() *javaCluster {
	require.NoError(c.t, c.site.StartHDFS(c.t.Context()))
	c.home = c.site.HDFS() + "/work"
	return c
}

// serve starts the daemons. They find their addresses in HADOOP_CONF_DIR.
func (c *javaCluster) serve(auth string, flags ...string) *javaCluster {
	require.NoError(c.t, c.site.Write())
	c.managerArgs = append([]string{"rm", "--data", c.data, "--auth", auth}, flags...)
	c.startManager()
	c.client = c.clientWith(patience)
	for range 2 {
		c.startNode("--memory", "2048")
	}
	// A Java master that misses its configuration would dial Hadoop's default port, which is not the test's.
	require.Equal(c.t, c.site.ConfDir()+"\n", c.must("run", "--name", "probe", "--", "printenv", "HADOOP_CONF_DIR"))
	c.t.Cleanup(c.showFailures)
	return c
}

// showFailures logs what the containers wrote, if the test has failed.
func (c *javaCluster) showFailures() {
	_ = filepath.WalkDir(c.dir, func(path string, _ os.DirEntry, _ error) error {
		name := filepath.Base(path)
		if c.t.Failed() && strings.Contains(path, "container_") && (name == "stderr" || strings.HasPrefix(name, "syslog") || strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".stderr")) {
			content, _ := os.ReadFile(path)
			c.t.Logf("%s:\n%s", path, content[max(0, len(content)-3000):])
		}
		return nil
	})
}

func (c *javaCluster) launch(program string, args ...string) *process {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = c.dir, c.env
	return c.startCommand(cmd)
}

// java runs one of Hadoop's commands to its end.
func (c *javaCluster) java(args ...string) result {
	c.t.Helper()
	return c.launch(c.site.Script(), args...).waitLong()
}

func (c *javaCluster) mustJava(args ...string) string {
	c.t.Helper()
	return c.java(args...).succeeded(c.t)
}

func (r result) succeeded(t testing.TB) string {
	t.Helper()
	require.Zero(t, r.status, "%s\n%s", r.stdout, r.stderr)
	return r.stdout
}

func (p *process) waitLong() result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(javaPatience):
	}
	return p.wait()
}

// until waits for something that a job does.
func (c *javaCluster) until(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(javaPatience); !holds(); time.Sleep(100 * time.Millisecond) {
		require.False(c.t, time.Now().After(deadline), "timed out waiting until %s", what)
	}
}

// newest returns the application that was submitted last.
func (c *javaCluster) newest() *api.Application {
	listed, err := c.client.ListApplications(c.t.Context(), &api.ListApplicationsRequest{PageSize: 1})
	require.NoError(c.t, err)
	return listed.GetReports()[0].GetApplication()
}

// requireSuccess checks that the newest application worked at its first attempt, on at least so many
// nodes, and that clew can account for it as for any other.
func (c *javaCluster) requireSuccess(kind string, nodes int) *api.Application {
	c.t.Helper()
	c.until("the application has finished", func() bool { return c.newest().GetFinishedMs() != 0 })
	app := c.awaitClosed(c.newest().GetId())
	require.Equal(c.t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus(), app.GetDiagnostics())
	require.Equal(c.t, kind, app.GetSubmission().GetType())
	require.Len(c.t, app.GetAttempts(), 1)

	used, heldMBms := map[string]bool{}, int64(0)
	for _, container := range c.containers(app.GetId()) {
		used[container.GetNodeId()] = used[container.GetNodeId()] || container.GetRunningMs() != 0
		heldMBms += container.GetResource().GetMemoryMb() * (container.GetEndedMs() - container.GetGrantedMs())
	}
	maps.DeleteFunc(used, func(_ string, ran bool) bool { return !ran })
	require.GreaterOrEqual(c.t, len(used), nodes, "nodes that ran its containers")
	bill, err := c.client.GetUsage(c.t.Context(), &api.GetUsageRequest{By: api.UsageGroup_USAGE_GROUP_APPLICATION})
	require.NoError(c.t, err)
	row := slices.IndexFunc(bill.GetRows(), func(row *api.UsageRow) bool { return row.GetKey() == app.GetId() })
	require.Equal(c.t, fmt.Sprintf("%d.%03d", heldMBms/1000, heldMBms%1000), bill.GetRows()[row].GetMbSeconds())
	require.Contains(c.t, c.must("trace", app.GetId(), "--json"), app.GetAttempts()[0].GetMasterContainerId())
	require.Regexp(c.t, "(?i)succeeded", c.must("explain", app.GetId()))
	c.verified()
	return app
}

// putWords writes three files of text to the folder "in", and returns how often each word is there.
func (c *javaCluster) putWords() map[string]int {
	counts := map[string]int{}
	for part := range 3 {
		var text strings.Builder
		for line := range 4000 {
			first, second := fmt.Sprint("a", line*(line+part)%401), fmt.Sprint("b", line%(7+part))
			counts[first], counts[second] = counts[first]+1, counts[second]+1
			text.WriteString(first + " " + second + "\n")
		}
		c.write(fmt.Sprint("fs/in/", part), text.String())
	}
	if !strings.HasPrefix(c.home, "file:") {
		c.mustJava("fs", "-put", c.path("fs"), c.home)
	}
	return counts
}

// fetch returns the files of one of the job's folders that match a pattern, in the order of their names.
func (c *javaCluster) fetch(folder, pattern string) (contents []string) {
	if !strings.HasPrefix(c.home, "file:") {
		require.NoError(c.t, os.MkdirAll(c.path("fs"), 0o755))
		c.mustJava("fs", "-get", c.home+"/"+folder, c.path("fs"))
	}
	names, err := filepath.Glob(c.path("fs", folder, pattern))
	require.NoError(c.t, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		require.NoError(c.t, err)
		contents = append(contents, string(content))
	}
	return contents
}

// requireCounts compares the folder "out", whose lines each hold a word and a number, with putWords' result.
func (c *javaCluster) requireCounts(want map[string]int, pattern string, files int) {
	c.t.Helper()
	got, parts := map[string]int{}, c.fetch("out", pattern)
	for line := range strings.Lines(strings.NewReplacer("(", "", ")", "", ",", " ").Replace(strings.Join(parts, ""))) {
		var word string
		var count int
		_, err := fmt.Sscan(line, &word, &count)
		require.NoError(c.t, err, line)
		require.NotContains(c.t, got, word)
		got[word] = count
	}
	require.Equal(c.t, want, got)
	require.Len(c.t, parts, files)
}
