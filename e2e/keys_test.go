package e2e

import (
	"os"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/testpeer"
)

// renewClient follows admin.token, which the manager rewrites when the key is rotated.
func (c *testCluster) renewClient() {
	var err error
	c.client, err = client.New(client.Options{Managers: strings.Split(c.url, ","), Token: c.adminToken(), Patience: patience})
	require.NoError(c.t, err)
	c.t.Cleanup(c.client.Close)
}

func TestTheKeyIsReplacedWithNoJobLost(t *testing.T) {
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("clew.node-labels", "late"))
	c := s.rm("--conf", s.path("conf"))
	self, err := user.Current()
	require.NoError(t, err)
	startNode := func() *process {
		token := c.write("node.token", c.must("token", "--data", c.data, "--node", "--host", "127.0.0.1"))
		return c.start("nm", "--rm", c.url, "--token-file", token, "--data", c.path("node"), "--memory", "3072", "--vcores", "8", "--run-as", self.Username)
	}
	node, oldUser := startNode(), c.as("--user", "u1")
	job := startGatedJob(c, 5)
	c.awaitRunning(job.id, 3)
	// Its secret is sealed now, and opened after the key is retired, when a node has its label.
	sealed := c.detach("--label", "late", "--env", "PASSWORD=hunter2", "--", "sh", "-c", `echo "$PASSWORD"`)

	requireRefused(t, c.clew("key", "rotate"), "clew key add")
	newKey := strings.TrimSpace(c.must("key", "add", "--data", c.data))
	require.Contains(t, c.must("key", "rotate"), newKey)
	rotated := time.Now()
	c.renewClient()
	oldUser.must("application", "-list")
	job.finish(0) // The next task is launched by an old master on a node with the old key,
	job.finish(2)
	refused := c.clew("key", "retire")
	requireRefused(t, refused, "restart the node manager")
	requireRefused(t, refused, "wait for the end of "+job.id+";")

	node.kill()
	startNode()
	eventually(t, "the node has the new key", func() bool { return !strings.Contains(c.must("key", "list"), "127.0.0.1") })
	job.finish(1) // and the last on a node with the new one.
	job.requireEachRanOnce(5)

	c.must("key", "retire")
	requireRefused(t, oldUser.clew("application", "-list"), "has been retired")
	require.Regexp(t, `retired .*\n`+newKey+` .* current\n$`, c.must("key", "list"))

	require.Zero(t, c.manager.stop().status)
	c.must("backup", c.path("backup"), "--data", c.data)
	require.NoError(t, os.RemoveAll(c.data))
	c.must("restore", c.path("backup"), "--data", c.data, "--keep-running")
	c.startManager()
	requireRefused(t, oldUser.clew("application", "-list"), "has been retired")
	c.nodes++
	c.startNode("--label", "late")
	c.awaitClosed(sealed)
	require.Contains(t, c.must("logs", sealed), "\nhunter2\n")
	c.must("run", "--", "true") // On the first node.
	c.verified()
	c.must("whatif") // A replay has none of the keys.
	c.must("whatif", "--since", rotated.Format(time.RFC3339Nano))
}

func TestRevocationsAndKeysHoldAcrossAFailover(t *testing.T) {
	t.Parallel()
	flags := onKafka(t, testpeer.SharedKafka(t))
	c := newSandbox(t).rm(flags...)
	firstKey, err := os.ReadFile(c.path("data", "cluster.key"))
	require.NoError(t, err)
	standBy := func(name, keyFile string) (*process, string) {
		standby := c.start(append([]string{"rm", "--data", c.path(name), "--listen", "127.0.0.1:0", "--key-file", keyFile}, flags...)...)
		return standby, standby.awaitURL()
	}
	_, url := standBy("standby", c.path("data", "cluster.key"))
	forgotten, _ := standBy("forgotten", c.write("stale.key", string(firstKey)))

	gone, leaked := c.as("--user", "u1"), c.as("--user", "u2")
	require.Contains(t, c.must("token", "show", c.path("token--useru2")), "user u2")
	c.must("token", "revoke", "--user", "u1", "--reason", "left")
	c.must("token", "revoke", "--file", c.path("token--useru2"))
	newKey := strings.TrimSpace(c.must("key", "add", "--data", c.data))
	c.must("key", "rotate")
	requireRefused(t, forgotten.wait(), "the log is sealed with key "+newKey)

	returned := c.as("--user", "u2", "--lifetime", "1h")
	c.manager.kill()
	eventually(t, "the standby leads", func() bool { return returned.clew("application", "-list", "--rm", url).status == 0 })
	for _, holder := range []*sandbox{gone, leaked} {
		requireRefused(t, holder.clew("application", "-list", "--rm", url), "revoked")
	}
	require.Contains(t, c.must("token", "revoked", "--rm", url), "the tokens of user u1")
	require.Regexp(t, `tokens_revoked +user=u1 reason=left by=user:`, c.must("events", "--rm", url))
}

func TestAProxyUserRunsAJobAsAnother(t *testing.T) {
	s := newSandbox(t)
	s.write("conf/core-site.xml", hadoopXML("hadoop.proxyuser.oozie.groups", "etl", "hadoop.proxyuser.oozie.hosts", "localhost",
		"hadoop.user.group.static.mapping.overrides", "u1=etl;u2=web"))
	c := s.up("--conf", s.path("conf"))
	oozie := c.as("--user", "oozie")
	requireRefused(t, oozie.withEnv("HADOOP_PROXY_USER=u2").clew("run", "--", "true"), "oozie may not act for u2")
	id := oozie.withEnv("HADOOP_PROXY_USER=u1").detach("--", "true")
	require.Equal(t, "u1", c.awaitClosed(id).GetUser())
	require.Regexp(t, `application_submitted .* by=user:u1 proxy=oozie`, c.must("events", "--app", id))
	requireRefused(t, oozie.clew("logs", id), "oozie may not view")

	elsewhere := c.as("--node", "--host", "worker7")
	requireRefused(t, elsewhere.clew("nm", "--rm", c.url, "--data", c.path("stray")), "the token is for nodes on worker7")
}
