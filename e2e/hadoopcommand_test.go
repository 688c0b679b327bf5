package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

func (c *javaCluster) javaRefused(why string, args ...string) {
	c.t.Helper()
	r := c.java(args...)
	require.NotZero(c.t, r.status, r.stdout)
	require.Contains(c.t, r.stdout+r.stderr, why)
}

// startSubject runs an application for the yarn command to look at.
func (c *javaCluster) startSubject() (id string, containers []*api.Container) {
	id = c.detach(append([]string{"--name", "subject", "--tag", "nightly"}, untilFile(c.path("never"))...)...)
	c.awaitRunning(id, 2)
	return id, c.containers(id)
}

func (c *javaCluster) addQueue() {
	const root = "yarn.scheduler.capacity.root."
	queues := c.site.Files["capacity-scheduler.xml"]
	queues[root+"queues"], queues[root+"default.capacity"], queues[root+"etl.capacity"] = "default,etl", "75", "25"
	require.NoError(c.t, c.site.Write())
	c.mustJava("rmadmin", "-refreshQueues")
}

func TestJavasYarnCommandListsInspectsKillsAndRefreshes(t *testing.T) {
	c := newJavaCluster(t).serve("simple")
	id, containers := c.startSubject()
	listed := c.mustJava("application", "-list")
	require.Regexp(t, `:1\n.*\n`+id+`\s+subject\s+\S+\s+`+c.ownName()+`\s+root.default\s+RUNNING\s+UNDEFINED`, listed)
	require.Regexp(t, `(?s)Application-Name : subject\n.*State : RUNNING\n.*Allocation : [1-9]\d* MB-seconds.*Aggregation Status : NOT_START`, c.mustJava("application", "-status", id))
	require.Regexp(t, `(?s)containers :2\n.*`+containers[1].GetId()+`.*RUNNING\s+`+containers[1].GetNodeId(), c.mustJava("container", "-list", c.newest().GetAttempts()[0].GetId()))
	require.Regexp(t, `(?s)Total Nodes:2\n.*`+containers[0].GetNodeId()+`\s+RUNNING`, c.mustJava("node", "-list"))

	c.addQueue()
	require.Regexp(t, `(?s)Queue Path : root.etl\n.*\tCapacity : 25.00%`, c.mustJava("queue", "-status", "etl"))
	c.mustJava("application", "-kill", id)
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, c.awaitClosed(id).GetState())
	c.javaRefused("doesn't exist in RM", "application", "-status", "application_1_0001")
}

func TestJavasYarnCommandChangesApplicationsAndNodes(t *testing.T) {
	testpeer.Long(t)
	c := newJavaCluster(t)
	c.site.Files["yarn-site.xml"]["yarn.cluster.max-application-priority"] = "10"
	c.site.Files["core-site.xml"]["hadoop.user.group.static.mapping.overrides"] = "etl=batch,staff"
	c.serve("simple")
	id, containers := c.startSubject()
	attempt, node := c.report(id).GetApplication().GetAttempts()[0].GetId(), containers[1].GetNodeId()
	c.addQueue()
	for _, step := range []struct {
		args []string
		want string
	}{
		{[]string{"application", "-appId", id, "-changeQueue", "etl"}, "Successfully"},
		{[]string{"application", "-appId", id, "-updatePriority", "99"}, "to cluster max priority"},
		{[]string{"application", "-appId", id, "-updateLifetime", "7200"}, "Successfully updated"},
		{[]string{"application", "-status", id}, `(?s)Queue : root.etl\n\tApplication Priority : 10\n.*RemainingTime : 7\d\d\dseconds`},
		{[]string{"application", "-list", "-appStates", "FINISHED,NEW"}, `:1\n.*\n\S+\s+probe`},
		{[]string{"application", "-list", "-appStates", "ALL", "-appTags", "nightly"}, `:1\n.*\n` + id},
		{[]string{"applicationattempt", "-status", attempt}, "State : RUNNING\n\tAMContainer : " + containers[0].GetId()},
		{[]string{"container", "-status", containers[1].GetId()}, "LOG-URL : " + c.url + "/node/containerlogs/" + containers[1].GetId()},
		{[]string{"queue", "-list", "all"}, `root.etl\s+\| RUNNING \|\s+25.00%`},
		{[]string{"rmadmin", "-getGroups", "etl"}, "etl : batch staff"},
		{[]string{"rmadmin", "-refreshNodes", "-g", "60", "-client"}, "Graceful decommissioning completed"},
		{[]string{"rmadmin", "-refreshAdminAcls"}, ""},
		{[]string{"rmadmin", "-addToClusterNodeLabels", "gpu(exclusive=false)"}, ""},
		{[]string{"cluster", "--list-node-labels"}, "<gpu:exclusivity=false>"},
		{[]string{"rmadmin", "-replaceLabelsOnNode", node + "=gpu"}, ""},
		{[]string{"rmadmin", "-updateNodeResource", node, "4096", "3"}, ""},
		{[]string{"node", "-status", node}, `(?s)Memory-Capacity : 4096MB\n.*CPU-Capacity : 3 vcores\n\tNode-Labels : gpu`},
		{[]string{"applicationattempt", "-fail", attempt}, "Failing attempt"},
		{[]string{"applicationattempt", "-list", id}, attempt + `\s+FAILED`},
	} {
		require.Regexp(t, step.want, c.mustJava(step.args...), step.args)
	}
	c.javaRefused(`no method "refreshServiceAcls"`, "rmadmin", "-refreshServiceAcl")
}

func TestJavaNeedsATokenWhereClewDoes(t *testing.T) {
	c := newJavaCluster(t).serve("token")
	c.javaRefused("clew token --user NAME --hadoop FILE", "application", "-list")
	c.must("token", "--user", "etl", "--data", c.data, "--hadoop", c.path("etl.credentials"))
	c.sandbox = c.withEnv("HADOOP_TOKEN_FILE_LOCATION=" + c.path("etl.credentials"))
	id, _ := c.startSubject()
	c.javaRefused("etl may not", "application", "-kill", id)
	c.javaRefused("use `clew rmadmin`", "rmadmin", "-refreshQueues")
	c.must("token", "revoke", "--file", c.path("etl.credentials"))
	c.javaRefused("the token was revoked", "application", "-list")
}
