package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

func TestUploadsAndLogsAreKeptInHDFS(t *testing.T) {
	testpeer.Long(t)
	site := testpeer.Hadoop(t)
	require.NoError(t, site.StartHDFS(t.Context()))
	hadoopFS := func(args ...string) string {
		output, err := site.Command(t.Context(), append([]string{"fs"}, args...)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	conf := func(box *sandbox, settings ...string) string {
		box.write("conf/core-site.xml", hadoopXML("fs.defaultFS", site.HDFS()))
		box.write("conf/yarn-site.xml", hadoopXML(settings...))
		return box.path("conf")
	}

	t.Run("as the store", func(t *testing.T) {
		box := newSandbox(t)
		box.write("sent", "from an upload\n")
		box.write("put", "from Java's client\n")
		hadoopFS("-put", box.path("put"), "/put")
		c := box.up("--conf", conf(box), "--store", "hdfs:///clew")
		id := c.detach("--file", box.path("sent"), "--file", "hdfs:///put#fetched", "--", "cat", "sent", "fetched")
		c.awaitKept(id, 2)
		c.removeNodes()
		require.Contains(t, c.must("logs", id), "from an upload\nfrom Java's client\n")
		require.Equal(t, "from an upload\n", hadoopFS("-cat", "/clew/uploads/*"))
		c.must("backup", "--without-key", "--store", site.HDFS()+"/clew", box.path("backup"))
	})

	t.Run("as remote-app-log-dir, with the logs from before", func(t *testing.T) {
		box := newSandbox(t)
		c := box.up("--conf", conf(box))
		before := c.detach("--", "echo", "before")
		c.awaitKept(before, 2)
		c.stopManager()
		conf(box, "yarn.nodemanager.remote-app-log-dir", "/app-logs")
		c.startManager()
		after := c.detach("--", "echo", "after")
		c.awaitKept(after, 2)
		c.removeNodes()
		require.Contains(t, c.must("logs", before), "before\n")
		require.Contains(t, c.must("logs", after), "after\n")
		require.Contains(t, hadoopFS("-ls", "/app-logs/clew/logs"), after)
		_, err := os.Stat(box.path("data", "store", "logs", after))
		require.ErrorIs(t, err, os.ErrNotExist)
	})

	t.Run("but not in a folder that is another user's", func(t *testing.T) {
		box := newSandbox(t).withEnv("HADOOP_USER_NAME=ada")
		hadoopFS("-mkdir", "-p", "/others/clew")
		c := box.up("--conf", conf(box, "yarn.nodemanager.remote-app-log-dir", "/others"))
		require.Regexp(t, "logs are kept in --data.*permission denied for ada", c.manager.stderr.String())
		c.awaitKept(c.detach("--", "true"), 2)
	})
}

func TestOlderLogsAreReadAndSweptWhileTheRemoteLogFolderIsAway(t *testing.T) {
	t.Parallel()
	box := newSandbox(t)
	configure := func(settings ...string) { box.write("conf/yarn-site.xml", hadoopXML(settings...)) }
	const key = "yarn.nodemanager.remote-app-log-dir"
	configure(key, filepath.Join(box.write("a file", ""), "logs"))
	c := box.up("--conf", box.path("conf"))
	require.Contains(t, c.manager.stderr.String(), "cannot be used, so logs are kept in --data")
	ids := []string{c.detach("--", "echo", "older"), c.detach("--", "true")}
	c.awaitKept(ids[0], 2)
	c.awaitKept(ids[1], 2)

	away := fmt.Sprintf("hdfs://127.0.0.1:%d/logs", testpeer.FreePort(t))
	configure(key, away)
	c.removeNodes()
	require.Contains(t, c.manager.stderr.String(), "remote-app-log-dir does not answer")
	require.Contains(t, c.must("logs", ids[0]), "older\n")

	c.stopManager()
	configure(key, away, "yarn.log-aggregation.retain-seconds", "1")
	c.startManager()
	eventually(t, "the older logs are swept", func() bool {
		left, err := os.ReadDir(c.path("data", "store", "logs"))
		return err == nil && len(left) == 0
	})
}
