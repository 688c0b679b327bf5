package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/signin"
	"github.com/clew/clew/internal/testpeer"
)

// signInWith types a token into the sign-in page.
func (b *browser) signInWith(manager, token string) {
	b.open(manager + signin.Path)
	b.focus("input[name=token]")
	b.press(token + "\r")
	b.await("location.pathname", "/cluster")
}

// curiousPage loads what a real master's page does, and then tries what it should not be able to.
const curiousPage = `<!doctype html><head><link rel="icon" href="data:,"><link rel="stylesheet" href="/proxy/%[1]s/style.css"></head><p id="out"></p>
<a id="next" href="/proxy/%[1]s/next?id=1">next</a> <a id="other" href="/proxy/%[2]s/kill?id=1">other</a>
<script type="module">
import { word } from "./module.js";
const tried = (url, options) => fetch(url, options).then((r) => r.status, () => "blocked");
localStorage.setItem("seen", "yes");
out.innerText = [word, origin, localStorage.getItem("seen"), localStorage.length, "cookie:" + document.cookie,
  await tried("data", { headers: { "X-Requested-With": "XMLHttpRequest" } }),
  await tried("/ws/v1/cluster/apps", { credentials: "include" }),
  await tried("/proxy/%[2]s/kill?id=1", { credentials: "include" }),
  await tried("/ws/v1/cluster/apps/new-application", { method: "POST", credentials: "include", mode: "no-cors" }),
  await tried("/cluster/apps", { credentials: "include" }),
  await tried("/cluster/app/%[2]s/kill", { method: "POST", credentials: "include", mode: "no-cors" }),
].join(" ");
</script>`

func TestAMastersPageWorksInABrowserAndCannotActAsTheViewer(t *testing.T) {
	c, b := up(t), newBrowser(t)
	b.expected = regexp.MustCompile(`blocked by CORS|ERR_FAILED|status of 40[13]|ERR_BLOCKED_BY_ORB`)
	var kills atomic.Int32
	other, _ := c.masterWithPage(pageOn(t, "127.0.0.1", func(w http.ResponseWriter, r *http.Request) {
		kills.Add(1)
		_, _ = fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,"><p>killed`)
	}), "ann")
	var own atomic.Value
	id, _ := c.masterWithPage(pageOn(t, "127.0.0.1", func(w http.ResponseWriter, r *http.Request) {
		content := map[string][2]string{
			"/": {"text/html", fmt.Sprintf(curiousPage, own.Load(), other)}, "/data": {"application/json", "{}"},
			"/style.css": {"text/css", "p { color: rgb(1, 2, 3) }"}, "/module.js": {"text/javascript", `export const word = "imported"`},
			"/next": {"text/html", `<!doctype html><link rel="icon" href="data:,"><p>` + r.Header.Get("Cookie")},
		}[r.URL.Path]
		w.Header().Set("Content-Type", content[0])
		_, _ = fmt.Fprint(w, content[1])
	}), "ann")
	own.Store(id)

	b.open(c.url + "/proxy/" + id + "/")
	b.await("location.pathname", signin.Path)
	b.signInWith(c.url, strings.TrimPrefix(c.bearer("--user", "ann", "--admin")[1], "Bearer "))
	b.open(c.url + "/proxy/" + id + "/")
	b.sees("#out", "imported null yes 1 cookie: 200 blocked blocked 0 blocked 0")
	require.Zero(t, c.report(other).GetApplication().GetFinishedMs())
	require.Equal(t, "rgb(1, 2, 3)", b.value("getComputedStyle(out).color"))
	require.Len(t, c.eventsOfKind("application_id_issued"), 2)
	ticketed := b.value("location")
	b.enter("#next")
	b.sees("p", "proxy-user=ann")

	b.open(ticketed)
	b.enter("#other")
	b.sees("code", "/kill?id=1")
	require.Zero(t, kills.Load())
	b.enter("a")
	b.sees("p", "killed")

	// A redirect keeps the standing of the address that the viewer typed.
	lure, _ := c.masterWithPage(pageOn(t, "127.0.0.1", http.RedirectHandler(c.url+"/proxy/"+other+"/kill?id=2", http.StatusFound).ServeHTTP))
	b.open(c.url + "/proxy/" + lure + "/")
	require.EqualValues(t, 1, kills.Load())
	b.sees("code", "/kill?id=2")

	askREST(t, "GET", ticketed, "").is(http.StatusOK)
	c.must("token", "revoke", "--user", "ann")
	askREST(t, "GET", ticketed, "").is(http.StatusFound)
}

func TestSparksAndMapReducesPagesWorkInABrowserUnderTokens(t *testing.T) {
	testpeer.Long(t)
	c, b := newJavaCluster(t, "spark").serve("token"), newBrowser(t)
	c.must("token", "--user", "etl", "--data", c.data, "--hadoop", c.path("etl.credentials"))
	c.sandbox = c.withEnv("HADOOP_TOKEN_FILE_LOCATION="+c.path("etl.credentials"), "HADOOP_USER_NAME=etl")
	b.signInWith(c.url, strings.TrimPrefix(c.bearer("--user", "etl")[1], "Bearer "))
	const unstyled = `[...document.querySelectorAll("link[rel=stylesheet]")].filter((link) => !link.sheet).length + " of " + (document.styleSheets.length > 1)`

	spark := c.startSpark("cluster", "executor.instances=1")
	b.open(c.url + "/proxy/" + spark.id + "/")
	b.sees("body", "Spark Jobs")
	require.Equal(t, "0 of true", b.value(unstyled))
	b.enter(`a[href*="/jobs/job"]`)
	b.sees("body", "Details for Job 0")
	b.enter(`a[href*="/executors"]`)
	b.sees("#active-executors-table", "driver") // A module fills it in, from Spark's own REST API.
	c.must("application", "-kill", spark.id)
	c.awaitClosed(spark.id)

	c.launch(c.site.Script(), "jar", c.site.Jar("hadoop-streaming"), "-mapper", "sleep 600", "-numReduceTasks", "0", "-input", c.home+"/in/0", "-output", c.home+"/out")
	c.until("the maps have containers", func() bool { return c.newest().GetId() != spark.id && c.newest().GetContainersGranted() > 1 })
	b.open(c.url + "/proxy/" + c.newest().GetId() + "/")
	b.sees("#jobs_info", "Showing 1 to 1 of 1") // DataTables writes it.
	require.Equal(t, "0 of true", b.value(unstyled))
	b.enter(`#jobs a[href*="/mapreduce/job/"]`)
	b.sees("body", "Job Overview")
}
