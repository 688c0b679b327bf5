package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/am"
	"github.com/clew/clew/api"
	"github.com/clew/clew/api/apiconnect"
	"github.com/clew/clew/internal/rpc"
)

// masterWithPage starts an application of the administrator's, for whose master the test speaks.
func (c *testCluster) masterWithPage(trackingURL string, viewers ...string) (id string, _ *am.Master) {
	submission := &api.Submission{MasterResource: masterTestSize, ViewAcl: &api.Acl{Users: viewers}}
	_, err := c.client.Submit(c.t.Context(), submission, &api.LaunchSpec{Arguments: []string{
		"sh", "-c", `cat "$CLEW_MASTER_TOKEN_FILE" >"$0/token-of-$CONTAINER_ID"; exec sleep 600`, c.dir}})
	require.NoError(c.t, err)
	id = submission.GetApplicationId()
	c.awaitRunning(id, 1)
	var token []byte
	eventually(c.t, "the master has written its token", func() bool {
		token, _ = os.ReadFile(c.path("token-of-" + c.containers(id)[0].GetId()))
		return strings.HasSuffix(string(token), "\n")
	})
	master, err := am.Register(c.t.Context(), am.Options{Managers: []string{c.url}, Token: strings.TrimSpace(string(token)), TrackingURL: trackingURL})
	require.NoError(c.t, err)
	c.t.Cleanup(master.Close)
	return id, master
}

// pageOn serves a master's pages on one of the loopback addresses.
func pageOn(t *testing.T, host string, handler http.HandlerFunc) string {
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func echoRequest(w http.ResponseWriter, r *http.Request) {
	for _, name := range []string{"Set-Cookie", "Clear-Site-Data", "Service-Worker-Allowed", "Strict-Transport-Security", "Www-Authenticate", "Access-Control-Allow-Origin"} {
		w.Header().Set(name, "from-the-master")
	}
	w.Header().Set("Content-Security-Policy", "sandbox allow-same-origin allow-scripts")
	dump, _ := httputil.DumpRequest(r, true)
	_, _ = w.Write(dump)
}

func TestTheProxyKeepsViewersAndMastersApart(t *testing.T) {
	c := up(t)
	page := pageOn(t, "127.0.0.1", echoRequest)
	id, master := c.masterWithPage(page+"/ui", "ann")
	ann, root := c.bearer("--user", "ann"), c.url+"/proxy/"+id

	answer := askREST(t, "GET", root+"/jobs/a%2Fb?x=1&user.name=ann&y=%20", "", append(ann, "Accept", "text/plain", "User-Agent", "example",
		"Cookie", "hadoop.auth=a; proxy-user=root", "Referer", root+"?user.name=ann", "Proxy-Authorization", "Basic a", "X-Custom", "1", "Clew-Master-Pass", "a")...)
	require.Equal(t, "GET /ui/jobs/a%2Fb?x=1&y=%20 HTTP/1.1\r\nHost: "+strings.TrimPrefix(page, "http://")+"\r\nAccept: text/plain\r\n"+
		"Clew-Proxied: 1\r\nConnection: close\r\nCookie: proxy-user=ann\r\nUser-Agent: example\r\n\r\n", answer.is(http.StatusOK).body)
	require.NotContains(t, fmt.Sprint(answer.header), "from-the-master")
	require.Regexp(t, "^sandbox allow-scripts", answer.header.Get("Content-Security-Policy"))
	require.NotContains(t, answer.header.Get("Content-Security-Policy"), "allow-same-origin")

	askREST(t, "PUT", root+"/state", `{"state": "KILLED"}`, ann...).is(http.StatusOK, "PUT /ui/state", `{"state": "KILLED"}`)
	askREST(t, "PUT", root+"/state", "{}", append(ann, "Origin", "null")...).is(http.StatusForbidden)
	askREST(t, "POST", root+"/", "{}", ann...).is(http.StatusMethodNotAllowed)
	askREST(t, "GET", root+"/", "", c.bearer("--user", "eve")...).is(http.StatusForbidden, "view ACL")
	askREST(t, "GET", c.url+"/proxy/bogus/", "", ann...).is(http.StatusBadRequest)
	askREST(t, "GET", c.url+"/proxy/application_1_0009/", "", ann...).is(http.StatusNotFound)
	require.Equal(t, "/proxy/"+id+"/jobs/?a=1", askREST(t, "GET", c.url+"/proxy/redirect/"+id+"/jobs/?a=1", "").header.Get("Location"))

	require.NoError(t, master.Finish(t.Context(), api.FinalStatus_FINAL_STATUS_SUCCEEDED, ""))
	require.Equal(t, c.url+"/cluster/app/"+id, askREST(t, "GET", root+"/", "", ann...).is(http.StatusFound).header.Get("Location"))
}

func TestTheProxyCallsOnlyAMastersNodeAndTheHostsListed(t *testing.T) {
	s := newSandbox(t)
	s.write("conf/yarn-site.xml", hadoopXML("clew.web-proxy.hosts", "127.0.3.0/24"))
	c := s.up("--auth", "simple", "--conf", s.path("conf"), "--node-memory", "16384", "--node-vcores", "16")
	var strayCalls atomic.Int32
	elsewhere := pageOn(t, "127.0.0.2", func(http.ResponseWriter, *http.Request) { strayCalls.Add(1) })
	visit := func(trackingURL string) restAnswer {
		id, _ := c.masterWithPage(trackingURL)
		return askREST(t, "GET", c.url+"/proxy/"+id+"/", "")
	}

	visit(elsewhere).is(http.StatusForbidden, "clew.web-proxy.hosts")
	visit("http://127.0.0.1@" + strings.TrimPrefix(elsewhere, "http://")).is(http.StatusForbidden)
	redirected := visit(pageOn(t, "127.0.0.1", http.RedirectHandler(elsewhere, http.StatusFound).ServeHTTP))
	require.Equal(t, elsewhere, redirected.is(http.StatusFound).header.Get("Location"))
	require.Zero(t, strayCalls.Load())
	visit(strings.TrimPrefix(pageOn(t, "127.0.3.7", echoRequest), "http://")).is(http.StatusOK, "proxy-user=dr.who")
	visit(c.url + "/proxy/" + c.newestApplicationAfter("") + "/").is(http.StatusLoopDetected)
}

func TestATicketOnlyReadsOneMastersPages(t *testing.T) {
	c := up(t, "--auth", "simple")
	id, _ := c.masterWithPage(pageOn(t, "127.0.0.1", echoRequest))
	other, _ := c.masterWithPage(pageOn(t, "127.0.0.1", echoRequest))
	ticketed := askREST(t, "GET", c.url+"/proxy/"+id+"/jobs?user.name=ann&a=1", "", "Accept", "text/html").is(http.StatusFound).header.Get("Location")
	require.Regexp(t, `^/view/[\w-]+/proxy/`+id+`/jobs\?a=1$`, ticketed)

	answer := askREST(t, "GET", c.url+ticketed, "").is(http.StatusOK, "GET /jobs?a=1 ", "proxy-user=ann")
	require.NotContains(t, answer.body, strings.Split(ticketed, "/")[2])
	askREST(t, "PUT", c.url+ticketed, "{}").is(http.StatusMethodNotAllowed)
	require.Equal(t, "/proxy/"+other+"/jobs?a=1", askREST(t, "GET", c.url+strings.Replace(ticketed, id, other, 1), "").is(http.StatusFound).header.Get("Location"))
}

// redirectAsAsked sends a caller to the address in its query.
func redirectAsAsked(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", r.URL.Query().Get("to"))
	w.WriteHeader(http.StatusTemporaryRedirect)
}

func TestAMasterCannotRedirectATokenOrAChangeOutOfItsPages(t *testing.T) {
	c := up(t, "--auth", "simple")
	page := pageOn(t, "127.0.0.1", redirectAsAsked)
	id, master := c.masterWithPage(page)
	root, token := "/proxy/"+id, c.bearer("--user", "ann")
	for _, to := range []string{"http://127.0.0.2:1/", c.url + clusterAPI + "/apps/" + id + "/state", root + "/%2e%2E/application_1_0001/kill?id=1"} {
		address := c.url + root + "/?to=" + url.QueryEscape(to)
		require.Empty(t, askREST(t, "GET", address, "", token...).is(http.StatusForbidden, "leads out of").header.Get("Location"))
		require.Empty(t, askREST(t, "PUT", address, `{"state": "KILLED"}`).is(http.StatusForbidden, "leads out of").header.Get("Location"))
		askREST(t, "GET", address, "").is(http.StatusTemporaryRedirect)
	}
	require.Equal(t, root+"/jobs/", askREST(t, "GET", c.url+root+"/?to=/jobs/", "", token...).is(http.StatusTemporaryRedirect).header.Get("Location"))

	secret, err := os.ReadFile(c.path("token-of-" + c.containers(id)[0].GetId()))
	require.NoError(t, err)
	master.Close()
	_, err = rpc.Dial(c.peer(strings.TrimSpace(string(secret))), apiconnect.NewMasterServiceClient).FinishMaster(t.Context(),
		connect.NewRequest(&api.FinishMasterRequest{FinalStatus: api.FinalStatus_FINAL_STATUS_SUCCEEDED, TrackingUrl: page + "/history"}))
	require.NoError(t, err)
	askREST(t, "GET", c.url+root+"/", "", token...).is(http.StatusForbidden, page+"/history")
	require.Equal(t, page+"/history", askREST(t, "GET", c.url+root+"/", "").is(http.StatusFound).header.Get("Location"))
}

func TestABrowserConfirmsALinkBelowAMastersFrontPage(t *testing.T) {
	c := up(t, "--auth", "simple")
	var calls atomic.Int32
	id, _ := c.masterWithPage(pageOn(t, "127.0.0.1", func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	root := c.url + "/proxy/" + id
	// A request that another master redirected still has the site of the viewer's own click.
	for _, site := range []string{"cross-site", "same-origin", "none"} {
		for _, accept := range []string{"text/html", "image/*"} {
			for _, link := range []string{"/?id=1&user.name=ann", "/jobs/1/yarn-cancel"} {
				askREST(t, "GET", root+link, "", "Sec-Fetch-Site", site, "Accept", accept).is(http.StatusOK, "Open it")
			}
		}
		askREST(t, "GET", root+"/?user.name=ann", "", "Sec-Fetch-Site", site, "Accept", "text/html").is(http.StatusFound)
	}
	require.Zero(t, calls.Load())
}
