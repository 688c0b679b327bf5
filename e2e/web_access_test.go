package e2e

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/testpeer"
)

// viewer keeps cookies and follows redirects, but runs no script.
type viewer struct {
	t      testing.TB
	site   string
	client http.Client
}

type viewed struct {
	status int
	at     *url.URL
	body   string
}

func newViewer(t testing.TB, site string) *viewer {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &viewer{t, site, http.Client{Jar: jar, Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}}
}

// send takes headers as names and values in turn.
func (v *viewer) send(method, path string, form url.Values, headers ...string) viewed {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.site+path, strings.NewReader(form.Encode()))
	require.NoError(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	require.NoError(v.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	return viewed{response.StatusCode, response.Request.URL, string(body)}
}

func (v *viewer) get(path string) viewed { v.t.Helper(); return v.send(http.MethodGet, path, nil) }

// signIn returns the session's proof.
func (v *viewer) signIn(field, value string) url.Values {
	v.t.Helper()
	page := v.send(http.MethodPost, "/signin", url.Values{field: {value}})
	require.Equal(v.t, "/cluster", page.at.Path, page.body)
	return url.Values{"proof": {strings.TrimPrefix(page.at.Fragment, "proof=")}}
}

func TestPagesObeyTheSameRulesAsCalls(t *testing.T) {
	s := newSandbox(t)
	c := s.up("--conf", etlQueue(s, "100"))
	tokens := map[string]string{"alice": c.must("token", "--data", c.data, "--user", "alice"), "bob": c.must("token", "--data", c.data, "--user", "bob")}
	id := c.withEnv("CLEW_TOKEN_FILE=" + s.write("alice.token", tokens["alice"])).detach(talksTwice("private words", s.path("never"))...)
	c.awaitRunning(id, 2)
	task := c.containers(id)[1]
	app, container := "/cluster/app/"+id, "/cluster/container/"+task.GetId()
	alice, bob, stranger := newViewer(t, c.url), newViewer(t, c.url), newViewer(t, c.url)
	alicesProof, bobsProof := alice.signIn("token", "\uFEFF"+tokens["alice"]), bob.signIn("token", tokens["bob"])
	eventually(t, "the task has written", func() bool { return strings.Contains(alice.get(container).body, "private words") })

	for path, statuses := range map[string][2]int{ // Of the owner, and of another user.
		"/": {200, 200}, "/cluster": {200, 200}, "/cluster/scheduler?queue=etl": {200, 200}, "/cluster/scheduler?at=1ms": {200, 200},
		"/cluster/apps": {200, 200}, "/cluster/apps/RUNNING": {200, 200}, "/cluster/apps/NEW_SAVING": {200, 200}, "/cluster/apps?state=waiting": {200, 200},
		app: {200, 200}, "/cluster/appattempt/" + c.report(id).GetApplication().GetAttempts()[0].GetId(): {200, 200},
		container: {200, 403}, container + "/log": {200, 403}, container + "/piece?file=stdout&offset=0": {200, 403},
		"/node/containerlogs/" + task.GetId() + "/alice": {200, 403}, "/cluster/apps?q=" + task.GetId(): {200, 403},
		"/cluster/nodes": {200, 200}, "/cluster/nodes/lost": {200, 200}, "/cluster/node/" + task.GetNodeId(): {200, 200},
		"/cluster/usage?by=app&span=all": {200, 200}, "/cluster/usage.csv": {200, 200}, "/cluster/audit": {403, 403},

		"/cluster/app/application_x": {400, 400}, "/cluster/app/application_1_1": {404, 404}, "/node/containerlogs/%ff": {400, 400},
		"/cluster/apps/SLEEPING": {400, 400}, "/cluster/apps?page=x": {400, 400}, "/cluster/apps?q=%ff": {400, 400}, "/cluster/apps?since=1h&until=2h": {400, 400},
		"/cluster?at=soon": {400, 400}, "/cluster?at=2001-01-01": {400, 400}, "/cluster?at=2999-01-01": {400, 400}, "/cluster?span=1y": {400, 400},
		"/cluster/scheduler?queue=nowhere": {404, 404}, "/cluster/node/nowhere:1": {404, 404}, "/cluster/nodes?page=-1": {400, 400},
		"/cluster/nodes?page=9223372036854775807": {200, 200}, "/cluster/usage?by=colour": {400, 400}, "/cluster/elsewhere": {404, 404},
	} {
		owners, others, strangers := alice.get(path), bob.get(path), stranger.get(path)
		require.Equal(t, statuses, [2]int{owners.status, others.status}, "%s: %s", path, owners.body)
		require.NotContains(t, others.body, "private words", path)
		require.Equal(t, http.StatusOK, strangers.status, path)
		require.Contains(t, strangers.body, `name="token"`, path)
	}
	require.Equal(t, "/cluster", stranger.get("/cluster").at.Path, "YARN's clients follow no redirect there")
	require.Equal(t, "private words\n", alice.get(container+"/log").body)
	require.Contains(t, alice.get(app).body, `id="kill"`)
	require.NotContains(t, bob.get(app).body, `id="kill"`)

	for _, refused := range []string{"clew1.x.y", c.must("token", "--data", c.data, "--node"), ""} {
		page := stranger.send(http.MethodPost, "/signin", url.Values{"token": {refused}})
		require.Equal(t, http.StatusUnauthorized, page.status)
		require.NotContains(t, page.body, "clew1.x")
	}
	require.Equal(t, http.StatusUnauthorized, stranger.get("/signin?code=GUESS").status)
	require.Equal(t, http.StatusBadRequest, stranger.send(http.MethodPost, "/signin", url.Values{"token": {strings.Repeat("x", 20000)}}).status)
	require.NotContains(t, c.manager.stderr.String(), c.adminToken())

	kill := func(who *viewer, form url.Values, headers ...string) int {
		return who.send(http.MethodPost, app+"/kill", form, headers...).status
	}
	require.Equal(t, http.StatusUnauthorized, kill(stranger, nil))
	require.Equal(t, http.StatusForbidden, kill(bob, bobsProof))
	require.Equal(t, http.StatusForbidden, kill(alice, nil), "the cookie alone, as another port of this host gets it")
	require.Equal(t, http.StatusForbidden, kill(alice, alicesProof, "Origin", "null"))
	require.Equal(t, http.StatusNotFound, alice.get(app+"/kill").status)
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_RUNNING, c.report(id).GetApplication().GetState())
	require.Equal(t, http.StatusOK, kill(alice, alicesProof))
	require.Contains(t, c.awaitClosed(id).GetDiagnostics(), "alice")

	c.must("token", "revoke", "--user", "alice")
	require.Equal(t, "/signin", alice.get(app).at.Path)
}

// Under simple authentication no cookie is needed, so only the origin tells a forgery.
func TestAnotherSitesFormKillsNothingUnderSimpleAuthentication(t *testing.T) {
	c, b := up(t, "--auth", "simple"), newBrowser(t)
	id := c.detach(untilFile(c.path("never"))...)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><form method="post" action="`+c.url+"/cluster/app/"+id+`/kill"><button>Go</button></form>`)
	}))
	defer elsewhere.Close()

	b.open(c.url + "/cluster/apps")
	b.sees("#found", id)
	b.enter(".tools a[href^='/signin']")
	b.await("document.activeElement.name", "user")
	b.press("carol\r")
	b.sees(".who", "carol")
	b.open(c.signInLink())
	b.sees(".who", c.ownName())

	b.expected = regexp.MustCompile(`status of 403.*/kill`)
	b.open(elsewhere.URL)
	b.enter("button")
	b.sees("main", "another site")
	require.Zero(t, c.report(id).GetApplication().GetFinishedMs())
	b.open(c.url + "/cluster/app/" + id)
	b.enter("#kill")
	b.press("\r")
	b.sees(".heading .pill", "Killed")
}

func TestAStandbySendsTheViewerToTheLeader(t *testing.T) {
	kafka := onKafka(t, testpeer.SharedKafka(t))
	urls, _ := newSandbox(t).rm(kafka...).withStandbys(1, kafka)
	visitor := newViewer(t, urls[1])
	eventually(t, "the standby leads on", func() bool { return visitor.get("/cluster?span=6h").at.String() == urls[0]+"/cluster?span=6h" })
}
