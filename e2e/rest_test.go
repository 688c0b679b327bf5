package e2e

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

// bearer returns the header that carries a new token, made with the arguments of `clew token`.
func (c *testCluster) bearer(args ...string) []string {
	return []string{"Authorization", "Bearer " + strings.TrimSpace(c.must(append([]string{"token", "--data", c.data}, args...)...))}
}

func TestRESTUnderTokens(t *testing.T) {
	c := up(t)
	etl, adhoc, apps := c.bearer("--user", "etl"), c.bearer("--user", "adhoc"), c.url+clusterAPI+"/apps"
	const markup = `<img src=x onerror="alert(1)">&amp;`
	id := askREST(t, "POST", apps+"/new-application", "", etl...).field("application-id")
	spec := fmt.Sprintf(`"application-name": %q, "colour": "red", "am-container-spec": {
		"commands": {"command": "cat greeting ><LOG_DIR>/stdout; printenv WORD >><LOG_DIR>/stdout; sleep 600"},
		"environment": {"entry": [{"key": "WORD", "value": "<b>sealed"}]},
		"local-resources": {"entry": [{"key": "greeting", "value": {"resource": "file://%s", "type": "FILE", "visibility": "APPLICATION"}}]}}`,
		markup, c.write("hello.txt", "hello\n"))
	askREST(t, "POST", apps, restSubmission(id, "", spec), adhoc...).is(http.StatusBadRequest, "was not issued to adhoc")
	require.Equal(t, `299 clew "ignored: colour"`, askREST(t, "POST", apps, restSubmission(id, "", spec), etl...).is(http.StatusAccepted).header.Get("Warning"))
	c.awaitRunning(id, 1)
	master := c.containers(id)[0]
	node := "http://" + master.GetNodeId() + nodeAPI
	log := node + "/containers/" + master.GetId() + "/logs/stdout"

	t.Run("a submitted master gets its files and environment", func(t *testing.T) {
		eventually(t, "the master has written", func() bool { return strings.Contains(askREST(t, "GET", log, "", etl...).body, "hello\n<b>sealed\n") })
		header := askREST(t, "GET", log, "", etl...).header
		require.Equal(t, []string{"text/plain;charset=utf-8", "nosniff"}, []string{header.Get("Content-Type"), header.Get("X-Content-Type-Options")})
	})
	t.Run("markup stays text", func(t *testing.T) {
		require.Equal(t, markup, askREST(t, "GET", apps+"/"+id, "", etl...).field("app", "name"))
		var app struct {
			Name string `xml:"name"`
		}
		require.NoError(t, xml.Unmarshal([]byte(askREST(t, "GET", apps+"/"+id, "", append(etl, "Accept", asXML)...).body), &app))
		require.Equal(t, markup, app.Name)
	})
	t.Run("a name is not believed", func(t *testing.T) {
		for _, url := range []string{c.url + clusterAPI, apps, apps + "/nosuch/route", c.url + "/proxy/" + id + "/", node, log} {
			for _, headers := range [][]string{nil, {"Cookie", `hadoop.auth="u=etl&p=etl&t=simple"`}, {"Clew-User", "etl"}, {"Authorization", "Bearer clew1.x.y"}} {
				require.Empty(t, askREST(t, "GET", url+"?user.name=etl", "", headers...).is(http.StatusUnauthorized).header.Get("Set-Cookie"))
			}
			askREST(t, "GET", url, "", c.bearer("--metrics")...).is(http.StatusForbidden)
		}
	})
	t.Run("another user sees only that it exists", func(t *testing.T) {
		require.Equal(t, []string{id}, askREST(t, "GET", apps, "", adhoc...).ids())
		askREST(t, "GET", log, "", adhoc...).is(http.StatusForbidden)
		require.NotContains(t, askREST(t, "GET", node+"/containers", "", adhoc...).is(http.StatusOK, master.GetId()).body, "stdout")
		askREST(t, "GET", apps+"/"+id+"/appattempts/"+c.report(id).GetApplication().GetAttempts()[0].GetId(), "", adhoc...).is(http.StatusForbidden)
		askREST(t, "PUT", apps+"/"+id+"/state?doAs=etl", `{"state": "KILLED"}`, adhoc...).is(http.StatusForbidden)
		askREST(t, "POST", c.url+clusterAPI+"/containers/"+master.GetId()+"/signal/forceful_shutdown", "", adhoc...).is(http.StatusForbidden)
	})
	t.Run("mistakes get their own status, where YARN answers 503", func(t *testing.T) {
		require.Equal(t, "GET", askREST(t, "DELETE", apps+"/"+id, "", etl...).is(http.StatusMethodNotAllowed, "WebApplicationException").header.Get("Allow"))
		askREST(t, "POST", apps, "a=b", append(etl, "Content-Type", "text/plain")...).is(http.StatusUnsupportedMediaType)
		askREST(t, "GET", apps+"/application_1_0009", "", append(etl, "Accept", asXML)...).is(http.StatusNotFound, "<exception>NotFoundException<")
		askREST(t, "GET", c.url+clusterAPI+"/nosuch", "", etl...).is(http.StatusNotFound, "NotFoundException")
		askREST(t, "GET", apps+"?name=%ff", "", etl...).is(http.StatusBadRequest)
		for route, body := range map[string]string{"state": `{}`, "queue": `{"queue": "nosuch"}`, "priority": `{"priority": "high"}`,
			"timeout": `{"timeout": {"type": "LIFETIME", "expiryTime": "tomorrow"}}`, "timeout/": `{"type": "LIFETIME", "expiryTime": "2001-01-01T00:00:00.000+0000"}`} {
			askREST(t, "PUT", apps+"/"+id+"/"+route, body, etl...).is(http.StatusBadRequest, "BadRequestException")
		}
	})
	t.Run("a container that has ended is still found", func(t *testing.T) {
		askREST(t, "POST", c.url+clusterAPI+"/containers/"+master.GetId()+"/signal/forceful_shutdown", "", etl...).is(http.StatusOK)
		first := apps + "/" + id + "/appattempts/" + c.report(id).GetApplication().GetAttempts()[0].GetId() + "/containers/" + master.GetId()
		eventually(t, "the master has ended", func() bool { return askREST(t, "GET", first, "", etl...).field("containerState") == "COMPLETE" })
		require.Equal(t, "137", askREST(t, "GET", first, "", etl...).field("containerExitStatus"))
	})
}

func TestRESTUnderSimpleAuthentication(t *testing.T) {
	s := newSandbox(t)
	s.write("conf/core-site.xml", hadoopXML("hadoop.http.authentication.simple.anonymous.allowed", "false"))
	c := s.up("--auth", "simple", "--conf", s.path("conf"))
	id := c.withEnv("HADOOP_USER_NAME=ann lee;").detach("--", "sleep", "600")
	c.awaitRunning(id, 2)
	state, node := c.url+clusterAPI+"/apps/"+id+"/state", "http://"+c.containers(id)[0].GetNodeId()+nodeAPI

	var cookie []string
	for _, url := range []string{state, node} {
		require.Equal(t, "PseudoAuth", askREST(t, "GET", url, "").is(http.StatusUnauthorized).header.Get("WWW-Authenticate"))
		set, _, _ := strings.Cut(askREST(t, "GET", url+"?user.name=ann+lee%3B", "").is(http.StatusOK).header.Get("Set-Cookie"), ";")
		cookie = []string{"Cookie", set}
		askREST(t, "GET", url, "", cookie...).is(http.StatusOK)
		askREST(t, "GET", url, "", append(cookie, "Host", "rebound.invalid")...).is(http.StatusForbidden)
		askREST(t, "GET", url, "", "Host", "rebound.invalid", "Authorization", "Bearer made-up", "Clew-User", "ann").is(http.StatusForbidden)
	}
	// A filter that was dropped would match everything.
	require.JSONEq(t, `{"apps":{}}`, askREST(t, "GET", c.url+clusterAPI+"/apps?user.name=ann&name=a;b", "").is(http.StatusOK).body)
	askREST(t, "GET", c.url+clusterAPI+"/apps?user.name=ann&name=50%", "").is(http.StatusBadRequest, "%25")
	for _, foreign := range [][]string{{"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"}} {
		askREST(t, "PUT", state+"?user.name=ann", `{"state": "KILLED"}`, foreign...).is(http.StatusForbidden, "another site")
		askREST(t, "POST", c.url+clusterAPI+"/apps/new-application?user.name=ann", "", foreign...).is(http.StatusForbidden, "another site")
	}
	askREST(t, "PUT", state, `{"state": "KILLED", "diagnostics": "enough"}`, cookie...).is(http.StatusAccepted)
	require.Equal(t, "Killed by ann lee;: enough", c.awaitClosed(id).GetDiagnostics())
}

func TestAStandbySendsRESTAndTheProxyToTheLeader(t *testing.T) {
	kafka := onKafka(t, testpeer.SharedKafka(t))
	c := newSandbox(t).rm(kafka...)
	urls, _ := c.withStandbys(1, kafka)
	admin := []string{"Authorization", "Bearer " + c.adminToken()}
	const list = clusterAPI + "/apps?states=RUNNING&name=a%26b"
	eventually(t, "the standby knows the leader", func() bool {
		return askREST(t, "GET", urls[1]+list, "", admin...).status == http.StatusTemporaryRedirect
	})
	for path, method := range map[string]string{list: "GET", clusterAPI + "/apps/new-application": "POST", "/proxy/application_1_0001/a?b=c": "GET"} {
		require.Equal(t, urls[0]+path, askREST(t, method, urls[1]+path, "", admin...).is(http.StatusTemporaryRedirect, "This is standby RM").header.Get("Location"))
	}
	askREST(t, "GET", urls[1]+list, "").is(http.StatusUnauthorized)
	for i, state := range []string{"ACTIVE", "STANDBY"} {
		require.Equal(t, state, askREST(t, "GET", urls[i]+clusterAPI+"/info", "", admin...).is(http.StatusOK).field("clusterInfo", "haState"))
	}
}

func TestYarnAPIClientListsSubmitsFollowsAndKills(t *testing.T) {
	python := filepath.Join(testpeer.Dir(), "yarn-api-client", "bin", "python")
	if _, err := os.Stat(python); err != nil {
		testpeer.Missing(t, "yarn-api-client is not installed in a virtual environment at "+filepath.Dir(filepath.Dir(python)))
	}
	script, err := filepath.Abs("../examples/scripts/rest_job.py")
	require.NoError(t, err)
	for _, auth := range []string{"simple", "token"} {
		t.Run(auth, func(t *testing.T) {
			c := up(t, "--auth", auth)
			user := c.withEnv("HADOOP_USER_NAME=etl", "CLEW_TOKEN_FILE=")
			if auth == "token" {
				user = c.as("--user", "etl")
			}
			command := exec.Command(python, script, "sleep 600")
			command.Dir, command.Env = c.dir, user.env
			r := c.startCommand(command).wait()
			require.Zero(t, r.status, r.stderr)

			id := c.newestApplicationAfter("")
			require.Equal(t, fmt.Sprintf("1 node(s), 8192 MB free\nsubmitted %[1]s\nits master is LAUNCHED on %[2]s, which has 1 container(s)\n"+
				"priority 5\nlisted %[1]s etl ACCEPTED\nkilled: KILLED, Killed by etl\n", id, c.containers(id)[0].GetNodeId()), r.stdout)
		})
	}
}
