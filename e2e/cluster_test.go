package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os/user"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/client"
	"github.com/clew/clew/internal/auth"
	"github.com/clew/clew/internal/testpeer"
)

// testCluster is a manager and its nodes. The commands of its sandbox reach it as its administrator.
type testCluster struct {
	*sandbox
	url     string
	data    string // The manager's --data.
	manager *process
	client  *client.Client

	managerArgs []string
	nodes       int
}

var readyURL = regexp.MustCompile(`https?://[0-9.]+:[0-9]+`)

// up starts `clew up` with one node of 8192 MB and 8 vcores, unless the flags say otherwise.
func up(t testing.TB, flags ...string) *testCluster { return newSandbox(t).up(flags...) }

func (s *sandbox) up(flags ...string) *testCluster {
	return s.newCluster(append([]string{"up", "--node-memory", "8192", "--node-vcores", "8"}, flags...))
}

// rm starts a manager alone. Add nodes with startNode.
func (s *sandbox) rm(flags ...string) *testCluster {
	return s.newCluster(append([]string{"rm"}, flags...))
}

func (s *sandbox) newCluster(args []string) *testCluster {
	s.t.Helper()
	// The port is fixed, so that a manager that restarts is found again.
	listen := fmt.Sprintf("127.0.0.1:%d", testpeer.FreePort(s.t))
	c := &testCluster{url: "http://" + listen, data: s.path("data")}
	c.sandbox = s.withEnv("CLEW_RM="+c.url, "CLEW_TOKEN_FILE="+s.path("data", "admin.token"))
	c.managerArgs = append(args, "--data", c.data, "--listen", listen)
	c.startManager()
	var err error
	c.client, err = client.New(client.Options{Managers: []string{c.url}, Token: c.adminToken(), Patience: patience})
	require.NoError(s.t, err)
	s.t.Cleanup(c.client.Close)
	return c
}

func (c *testCluster) adminToken() string {
	token, err := auth.ReadToken(c.path("data", "admin.token"))
	require.NoError(c.t, err)
	return token
}

// get fetches a path from the manager, with a token unless it is empty. The status is HTTP's.
func (c *testCluster) get(path, token string) result {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.url+path, nil)
	require.NoError(c.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return c.send(request)
}

func (c *testCluster) send(request *http.Request) result {
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return result{status: response.StatusCode, stdout: string(body)}
}

// startManager starts the manager, or starts it again as it was, and waits until it is ready.
func (c *testCluster) startManager() {
	c.t.Helper()
	c.manager = c.start(c.managerArgs...)
	c.manager.awaitURL()
}

// awaitURL waits for a daemon's line that says that it is ready.
func (p *process) awaitURL() (url string) {
	p.t.Helper()
	eventually(p.t, "the daemon is ready", func() bool {
		running := p.running()
		url = readyURL.FindString(p.stdout.String())
		require.True(p.t, running || url != "", "%q ended: %s", p.cmd.Args, p.stderr.String())
		return url != ""
	})
	return url
}

func (s *sandbox) ownName() string {
	self, err := user.Current()
	require.NoError(s.t, err)
	return self.Username
}

// startNode starts one more node manager, of 8192 MB and 8 vcores unless the flags say otherwise, and
// waits until it has registered. Its containers run as the test's own user, unless given --run-as "".
func (c *testCluster) startNode(flags ...string) *process {
	c.t.Helper()
	c.nodes++
	node := c.start(append([]string{"nm", "--rm", c.url, "--token-file", c.path("data", "admin.token"),
		"--data", c.path(fmt.Sprint("node", c.nodes)), "--memory", "8192", "--vcores", "8", "--run-as", c.ownName()}, flags...)...)
	eventually(c.t, "the node has registered", func() bool {
		require.True(c.t, node.running(), "the node manager ended: %s", node.stderr.String())
		nodes, err := c.client.ListNodes(c.t.Context(), &api.ListNodesRequest{})
		require.NoError(c.t, err)
		return len(nodes.GetReports()) >= c.nodes
	})
	return node
}

// detach submits a job with the arguments of `clew run`, and returns its id.
func (s *sandbox) detach(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.must(append([]string{"run", "--detach"}, args...)...))
}

func (c *testCluster) report(id string) *api.ApplicationReport {
	c.t.Helper()
	response, err := c.client.GetApplication(c.t.Context(), &api.GetApplicationRequest{ApplicationId: id})
	require.NoError(c.t, err)
	return response.GetReport()
}

// awaitClosed waits until an application has finished and its last container has ended.
func (c *testCluster) awaitClosed(id string) (app *api.Application) {
	c.t.Helper()
	eventually(c.t, id+" is closed", func() bool {
		app = c.report(id).GetApplication()
		return app.GetClosedMs() != 0
	})
	return app
}

// containers returns all of an application's containers, in the order of their grants.
func (c *testCluster) containers(id string) []*api.Container {
	c.t.Helper()
	var all []*api.Container
	for container, err := range c.client.Containers(c.t.Context(), id) {
		require.NoError(c.t, err)
		all = append(all, container)
	}
	return all
}

// awaitRunning waits until exactly count of an application's containers run, its master included.
func (c *testCluster) awaitRunning(id string, count int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d containers of %s run", count, id), func() bool {
		running := 0
		for _, container := range c.containers(id) {
			if container.GetState() == api.ContainerState_CONTAINER_STATE_RUNNING {
				running++
			}
		}
		return running == count
	})
}

// events returns what the log holds about an application or, given "", about everything.
func (c *testCluster) events(id string) []*api.Event {
	c.t.Helper()
	var all []*api.Event
	for commit, err := range c.client.Events(c.t.Context(), &api.StreamEventsRequest{ApplicationId: id}) {
		require.NoError(c.t, err)
		all = append(all, commit.GetEvents()...)
	}
	return all
}

// untilFile is a task that runs until the file exists.
func untilFile(path string) []string {
	return []string{"--", "sh", "-c", `until [ -e "$0" ]; do sleep 0.05; done`, path}
}

// hadoopXML returns a configuration file of keys and values, given in turn.
func hadoopXML(settings ...string) string {
	xml := "<configuration>\n"
	for i := 0; i < len(settings); i += 2 {
		xml += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", settings[i], settings[i+1])
	}
	return xml + "</configuration>\n"
}
