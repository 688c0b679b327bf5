package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

func webAnswers(greeting string, count, version int) (answers []string) {
	for i := range count {
		answers = append(answers, fmt.Sprintf("%s from server-%d, version %d", greeting, i, version))
	}
	return answers
}

func TestServiceAnswersThroughScalingUpgradesAndTheLossOfItsMaster(t *testing.T) {
	t.Parallel()
	c := up(t)
	file := c.serviceExample("web")
	id := c.service("start", file).GetApplicationId()
	client := c.startServiceClient("web", "server", "http")
	client.awaitAnswers(webAnswers("Hello", 2, 1)...)

	scaled := c.service("scale", "web", "server=3")
	client.awaitAnswers(webAnswers("Hello", 3, 1)...)

	c.killServiceMaster(id)
	require.Equal(t, serviceContainers(scaled), serviceContainers(c.awaitService("web", "it is ready", func(s *api.ServiceStatus) bool {
		return s.GetPhase() == api.ServicePhase_SERVICE_PHASE_READY
	})))
	client.awaitAnswers(webAnswers("Hello", 3, 1)...)

	c.editFile(file, "Hello", "Ahoy")
	upgrade := c.start("service", "upgrade", file)
	client.awaitAnswers("Ahoy from server-0, version 2")
	c.killServiceMaster(id)
	require.Zero(t, upgrade.wait().status, upgrade.stderr.String())
	client.awaitAnswers(webAnswers("Ahoy", 3, 2)...)

	c.editFile(c.path("web", "server.py"), "PAGE =", "PAGE = 1 / 0 or")
	failed := c.clew("service", "upgrade", file)
	require.Equal(t, 1, failed.status)
	require.Regexp(t, `(?s)clew: version 3 was given up for version 2: server-0 .*exited with code 1; its standard error ends:.*ZeroDivisionError`, failed.stderr)
	client.awaitAnswers(webAnswers("Ahoy", 3, 2)...)
	program, err := os.ReadFile(filepath.Join("..", "examples", "service", "web", "server.py"))
	require.NoError(t, err)
	require.Contains(t, c.must("state", "--json"), fmt.Sprintf("upload:%x", sha256.Sum256(program)), "the manager knows that the upload is in use")
	client.stop()
	for _, list := range client.lists()[1:] {
		require.Len(t, list, 3, "since the scale-up, no instance has left before its replacement came")
	}

	require.Equal(t, api.ServicePhase_SERVICE_PHASE_STOPPED, c.service("stop", "web").GetPhase())
	require.Zero(t, client.follower.wait().status)
	app := c.awaitClosed(id)
	require.Equal(t, api.FinalStatus_FINAL_STATUS_SUCCEEDED, app.GetFinalStatus())
	require.EqualValues(t, 3, app.GetContainersFailed(), "two masters and the bad version")

	require.Contains(t, c.must("trace", id), "server-2 v2")
	require.Contains(t, c.must("usage", "--by", "tag"), "service:web")
	events := c.must("events", "--app", id, "--kind", "task_changed")
	for _, words := range []string{"upgrade to v3", "server-2 v2", "the service is stopping"} {
		require.Contains(t, events, words)
	}
}

func TestStoreExampleFollowsItsMasterAndSurvivesANode(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("yarn.nm.liveness-monitor.expiry-interval-ms", "5000"))
	c := s.withEnv("STORE_DIR="+s.path("regions")).rm("--conf", s.path("conf"))
	nodes := map[string]*process{}
	for _, host := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"} {
		nodes[host] = c.startNode("--listen", fmt.Sprint(host, ":", testpeer.FreePort(t)))
	}
	status := c.service("start", c.serviceExample("store"))
	var hosts []string
	for _, worker := range status.GetComponents()[1].GetInstances() {
		hosts = append(hosts, strings.Split(worker.GetNodeId(), ":")[0])
	}
	require.ElementsMatch(t, []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}, hosts)

	master := ""
	awaitWorkers := func(old string) {
		eventually(t, "a new master knows just the ready workers", func() bool {
			var known []string
			master = strings.TrimSpace(c.clew("service", "endpoints", "store", "master", "http").stdout)
			if master == "" || master == old {
				return false
			}
			answer, err := fetchFromService(t.Context(), http.MethodGet, "http://"+master+"/workers", "")
			ready := strings.Fields(c.clew("service", "endpoints", "store", "worker", "http").stdout)
			return err == nil && json.Unmarshal([]byte(answer), &known) == nil && len(known) == 3 && slices.Equal(known, slices.Sorted(slices.Values(ready)))
		})
	}
	keys := func(method string) {
		for i := range 20 {
			value, err := fetchFromService(t.Context(), method, fmt.Sprint("http://", master, "/keys/", i), map[string]string{http.MethodPut: fmt.Sprint("value ", i)}[method])
			require.NoError(t, err)
			if method == http.MethodGet {
				require.Equal(t, fmt.Sprint("value ", i), value)
			}
		}
	}
	awaitWorkers("")
	keys(http.MethodPut)

	// The machine of the store's master goes, with a worker and whatever else it holds.
	lost := status.GetComponents()[0].GetInstances()[0].GetNodeId()
	nodes[strings.Split(lost, ":")[0]].kill()
	for _, container := range c.containers(status.GetApplicationId()) {
		if container.GetNodeId() == lost && container.GetState() == api.ContainerState_CONTAINER_STATE_RUNNING {
			c.signalContainer(container.GetId(), syscall.SIGKILL)
		}
	}
	awaitWorkers(master)
	keys(http.MethodGet)
	survivors := slices.DeleteFunc(serviceInstances(status), func(i *api.ServiceStatus_Instance) bool { return i.GetNodeId() == lost })
	require.Len(t, survivors, 2)
	require.Subset(t, serviceContainers(c.service("status", "store")), []string{survivors[0].GetContainerId(), survivors[1].GetContainerId()})
}
