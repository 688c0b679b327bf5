package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
	"github.com/clew/clew/internal/testpeer/hadoop"
)

// A twin is clew or real YARN, set up alike so that their answers can be compared: one node of 8192 MB and
// 8 vcores, simple authentication, ACLs on, the administrator yarn, and the users etl and adhoc.
type twin struct {
	t      *testing.T
	policy string
	// url is the manager's. nodeID is the node's HOST:PORT, and nodeWeb that of its REST routes.
	url, nodeID, nodeWeb string
	// stamp is the number in the middle of every id.
	stamp string
	// One of these is set.
	yarn *hadoop.Site
	clew *testCluster
}

var twinPolicies = []string{"capacity", "fair", "fifo"}

// The applications of setScene, by their sequence numbers. Only the last two have masters that register.
const (
	sceneLaunched  = iota + 1 // Of etl, in root.prod.etl. It has written "hello" to stdout.
	sceneFailed               // Of adhoc, after two attempts.
	sceneKilled               // Of adhoc.
	sceneWaiting              // Of etl. Its master has no container.
	sceneSucceeded            // Of etl.
	sceneRunning              // Of etl, with two tasks.
)

const twinAllocations = `<allocations>
  <queue name="root"><aclSubmitApps> </aclSubmitApps><aclAdministerApps>yarn</aclAdministerApps>
    <queue name="default"><aclSubmitApps>*</aclSubmitApps><schedulingPolicy>fifo</schedulingPolicy><maxAMShare>-1</maxAMShare></queue>
    <queue name="prod" type="parent"><weight>3</weight><aclSubmitApps>etl</aclSubmitApps>
      <queue name="etl"><minResources>2048 mb, 2 vcores</minResources><maxResources>6144 mb, 6 vcores</maxResources><maxRunningApps>1</maxRunningApps></queue>
    </queue>
  </queue>
  <queuePlacementPolicy><rule name="specified" create="false"/><rule name="default"/></queuePlacementPolicy>
</allocations>`

// twinFiles returns the settings that both sides get, and writes Fair's own file.
func twinFiles(t *testing.T, policy, confDir string) map[string]hadoop.Settings {
	class := map[string]string{"capacity": "capacity.CapacityScheduler", "fair": "fair.FairScheduler", "fifo": "fifo.FifoScheduler"}[policy]
	files := map[string]hadoop.Settings{"yarn-site.xml": {
		"yarn.resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager.scheduler." + class,
		"yarn.acl.enable":                      "true", "yarn.admin.acl": "yarn", "yarn.cluster.max-application-priority": "10",
		"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200", "yarn.log-aggregation-enable": "false",
	}, "capacity-scheduler.xml": {}}
	for key, value := range map[string]string{
		"root.queues": "default,prod", "root.acl_submit_applications": " ", "root.acl_administer_queue": "yarn",
		"root.default.capacity": "50", "root.default.acl_submit_applications": "*", "root.default.user-limit-factor": "2",
		"root.prod.capacity": "50", "root.prod.maximum-capacity": "75", "root.prod.acl_submit_applications": "etl", "root.prod.queues": "etl",
		"root.prod.etl.capacity": "100", "root.prod.etl.maximum-am-resource-percent": "0.125", "maximum-am-resource-percent": "0.5",
	} {
		files["capacity-scheduler.xml"]["yarn.scheduler.capacity."+key] = value
	}
	require.NoError(t, os.MkdirAll(confDir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(confDir, "fair-scheduler.xml"), []byte(twinAllocations), 0o644))
	return files
}

func startYARNTwin(t *testing.T, policy string) *twin {
	site := testpeer.Hadoop(t)
	for name, settings := range twinFiles(t, policy, site.ConfDir()) {
		maps.Copy(site.Files[name], settings)
	}
	require.NoError(t, site.StartYARN(t.Context(), 1))
	return (&twin{t: t, policy: policy, url: "http://" + site.WebAddress(), yarn: site}).meet()
}

func startClewTwin(t *testing.T, policy string) *twin {
	s := newSandbox(t)
	for name, settings := range twinFiles(t, policy, s.path("conf")) {
		var pairs []string
		for key, value := range settings {
			pairs = append(pairs, key, value)
		}
		s.write("conf/"+name, hadoopXML(pairs...))
	}
	c := s.up("--auth", "simple", "--conf", s.path("conf"))
	return (&twin{t: t, policy: policy, url: c.url, clew: c}).meet()
}

func (w *twin) meet() *twin {
	w.stamp = w.ask("yarn", "GET /info", "").field("clusterInfo", "id")
	var nodes string
	eventually(w.t, "the node has registered", func() bool {
		nodes = w.ask("yarn", "GET /nodes", "").field("nodes", "node")
		return nodes != ""
	})
	node := restAnswer{t: w.t, body: strings.Trim(nodes, "[]")}
	w.nodeID, w.nodeWeb = node.field("id"), node.field("nodeHTTPAddress")
	return w
}

func (w *twin) app(sequence int) string { return fmt.Sprintf("application_%s_%04d", w.stamp, sequence) }

// ask sends a request such as "GET /apps/application_STAMP_0001" to the manager's routes or, if its path begins
// with nodeAPI or /proxy, there. STAMP and NODE stand for the twin's own.
func (w *twin) ask(user, request, body string, headers ...string) restAnswer {
	w.t.Helper()
	own := strings.NewReplacer("STAMP", w.stamp, "NODE", w.nodeID)
	method, path, _ := strings.Cut(own.Replace(request), " ")
	url := w.url + clusterAPI + path
	if strings.HasPrefix(path, nodeAPI) {
		url = "http://" + w.nodeWeb + path
	} else if strings.HasPrefix(path, "/proxy") {
		url = w.url + path
	}
	if user != "" {
		url += map[bool]string{false: "?", true: "&"}[strings.Contains(url, "?")] + "user.name=" + user
	}
	return askREST(w.t, method, url, own.Replace(body), headers...)
}

func (w *twin) submit(user, command string, more ...string) string {
	id := w.ask(user, "POST /apps/new-application", "").field("application-id")
	w.ask(user, "POST /apps", restSubmission(id, command, more...)).is(http.StatusAccepted)
	return id
}

// reaches waits until a route's answer holds a text.
func (w *twin) reaches(path, text string) {
	w.t.Helper()
	eventually(w.t, path+" holds "+text, func() bool { return strings.Contains(w.ask("yarn", "GET "+path, "").body, text) })
}

// setScene brings the applications above about. Those with masters that register cost YARN four more JVMs.
func (w *twin) setScene(withMasters bool) {
	hello := func(sequence int) {
		w.reaches(fmt.Sprintf("%s/containers/container_STAMP_%04d_01_000001/logs/stdout", nodeAPI, sequence), "hello")
		w.reaches("/apps/"+w.app(sequence)+"/appattempts", "LAUNCHED")
	}
	const sleeper = "echo hello ><LOG_DIR>/stdout; sleep 600"
	w.submit("etl", sleeper, `"application-name": "load <b>", "queue": "root.prod.etl", "application-tags": {"tag": ["Team-A", "weekly"]}`)
	hello(sceneLaunched)
	w.reaches("/apps/"+w.submit("adhoc", "exit 3", `"application-name": "broken", "queue": "default", "max-app-attempts": 2`)+"/state", "FAILED")
	killed := w.submit("adhoc", sleeper, `"application-type": "Report", "queue": "default"`)
	hello(sceneKilled)
	w.ask("adhoc", "PUT /apps/"+killed+"/state", `{"state": "KILLED"}`).is(http.StatusAccepted)
	w.reaches("/apps/"+killed+"/state", "KILLED")
	w.reaches("/nodes/NODE", `"numContainers":1,`)

	// FIFO has no limit that would hold a master back, so there it is too large.
	size := map[bool]int{false: 1024, true: 8192}[w.policy == "fifo"]
	waiting := w.submit("etl", sleeper, fmt.Sprintf(`"application-name": "report", "queue": "root.prod.etl", "resource": {"memory": %d, "vCores": 1}`, size))
	w.reaches("/apps/"+waiting+"/appattempts", "SCHEDULED")
	if !withMasters {
		return
	}
	if w.policy == "fifo" { // Nothing passes it.
		w.ask("etl", "PUT /apps/"+waiting+"/state", `{"state": "KILLED"}`)
		w.reaches("/apps/"+waiting+"/state", "KILLED")
	}
	w.runJob("done", 1, "true")
	w.reaches("/apps/"+w.app(sceneSucceeded)+"/appattempts", "FINISHED")
	w.reaches("/nodes/NODE", `"numContainers":1,`)
	w.runJob("stream", 2, "sleep", "600")
	w.reaches("/apps/"+w.app(sceneRunning), `"runningContainers":3,`)
	w.reaches(nodeAPI+"/containers/container_STAMP_0006_01_000003", `"state":"RUNNING"`)
	w.reaches(nodeAPI+"/containers/container_STAMP_0006_01_000002", `"state":"RUNNING"`)
}

// runJob starts a job of etl's under each side's own shell master, and returns once it is submitted.
func (w *twin) runJob(name string, tasks int, command ...string) {
	if w.clew != nil {
		id := w.clew.withEnv("HADOOP_USER_NAME=etl").detach(append([]string{"--name", name, "--queue", "default", "-n", fmt.Sprint(tasks),
			"--memory", "1024", "--am-memory", "1024", "--"}, command...)...)
		require.NotEqual(w.t, api.ApplicationState_APPLICATION_STATE_FAILED, w.clew.report(id).GetApplication().GetState())
		return
	}
	// The distributed shell stages its jar in the user's home, which is the JVM's on a local file system.
	client := w.yarn.Command(w.t.Context(), "org.apache.hadoop.yarn.applications.distributedshell.Client",
		"-jar", w.yarn.Jar("hadoop-yarn-applications-distributedshell"), "-appname", name, "-queue", "default", "-num_containers", fmt.Sprint(tasks),
		"-container_memory", "1024", "-master_memory", "1024", "-shell_command", strings.Join(command, " "))
	client.Env = append(client.Env, "HADOOP_USER_NAME=etl", "HADOOP_OPTS="+w.yarn.JavaOptions+" -Duser.home="+w.yarn.Dir)
	newSandbox(w.t).startCommand(client)
	w.reaches("/apps", `"name":"`+name+`"`)
}
