package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// etlQueue gives etl a quarter of the cluster, and lets it grow to a percentage.
func etlQueue(s *sandbox, etlMaximum string) (dir string) {
	const key = "yarn.scheduler.capacity."
	s.write("conf/capacity-scheduler.xml", hadoopXML(key+"root.queues", "etl,default", key+"root.etl.capacity", "25", key+"root.default.capacity", "75",
		key+"root.etl.maximum-capacity", etlMaximum, key+"user-limit-factor", "-1", key+"maximum-am-resource-percent", "1", key+"root.acl_administer_queue", " "))
	return s.path("conf")
}

// talksTwice writes a line, another once the file exists, and then waits to be killed.
func talksTwice(first, file string) []string {
	return []string{"--", "sh", "-c", `echo "$1"; until [ -e "$0" ]; do sleep 0.05; done; printf '\033[32mnaïve second line\033[0m\n'; exec sleep 600`, file, first}
}

func TestOnCallFindsAStuckApplicationKillsItAndGoesBackInTime(t *testing.T) {
	s, b := newSandbox(t), newBrowser(t) // First, so that the application is stuck for most of the cluster's life.
	c := s.up("--conf", etlQueue(s, "50"))
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"})
	require.NoError(t, err)
	b.open(c.signInLink())
	b.sees("h1", "nothing waits")
	require.Equal(t, c.url+"/cluster", b.value("location"), "neither the code nor the proof stays in the address")

	b.focus("#history .choices a")
	b.value("window.sameDocument = true")
	id := c.detach(append([]string{"--name", "nightly rollup", "--queue", "etl", "-n", "2", "--memory", "2048"}, talksTwice("first line", s.path("go"))...)...)
	b.sees("#waiting", "nightly rollup")
	b.sees("#waiting", "queue root.etl uses")
	b.sees("h1", "1 application waiting")
	require.Equal(t, "true Memory", b.value("window.sameDocument + ' ' + document.activeElement.innerText"), "it is updated in place")
	b.look("cluster")

	// KeyEvent would type the slash even if the page took the key for itself.
	_, err = chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	require.NoError(t, err)
	b.press("ROLLUP\r")
	b.enter("#" + id + " a")
	b.sees("#why", "Why it waits")
	b.sees("#why", "yarn.scheduler.capacity.root.etl.maximum-capacity")
	b.sees("#waterfall", "queue at maximum")
	b.sees(".log", "first line")
	s.write("go", "")
	b.sees(".log", "first line\nnaïve second line\n")
	b.look("application")

	b.enter("#kill")
	b.press("it blocks ")
	length := b.value("document.querySelector('#facts').innerText")
	b.await(fmt.Sprintf("document.querySelector('#facts').innerText !== %q", length), "true") // An update has passed under the dialog.
	stuckAt := time.Now()
	b.press("the queue\r")
	b.sees("#why", "it blocks the queue")
	b.sees(".heading .pill", "Killed")
	require.Equal(t, api.ApplicationState_APPLICATION_STATE_KILLED, c.awaitClosed(id).GetState())
	b.sees("#log-status", "has ended")

	b.enter("#nav a")
	b.sees("h1", "nothing waits")
	b.focus("#moment")
	b.press(kb.Home)
	b.sees("#shown", "As it was")
	b.await("location.search", "?at=")
	eventually(t, "the slider reaches the time when it was stuck", func() bool {
		before := b.value("location.search")
		b.press(kb.PageUp)
		b.await(fmt.Sprintf("location.search !== %q && !sliding", before), "true")
		b.await("Math.abs(Date.parse(document.querySelector('#shown time').dateTime) - moment.value) < moment.step", "true")
		return strings.Contains(b.value("waiting.innerText"), "nightly rollup")
	})

	b.open(c.url + "/cluster?at=" + stuckAt.UTC().Format(time.RFC3339Nano))
	b.sees("h1", "1 application waiting")
	b.look("cluster-past")
	b.enter("#travel button") // Its field has the moment in the viewer's zone, to the second.
	b.await("new URL(location).searchParams.get('at')", stuckAt.UTC().Format("2006-01-02T15:04:05")+".000Z")
	b.enter("#nav a[href*=scheduler]")
	b.sees("[id='queue-root.etl']", "1 waiting")
	b.sees("#shown", "As it was")
	b.look("queues")
	b.enter("#nav a[href*=nodes]")
	b.await("document.querySelector('#list td:last-child')?.innerText", "2")
	b.look("nodes")
	b.enter("#now")
	b.await("document.querySelector('#list td:last-child')?.innerText", "0")
	b.enter(".cells a")
	b.sees("#containers", "It holds none")
	b.look("node")

	etlQueue(s, "90")
	c.must("rmadmin", "-refreshQueues")
	b.enter("#nav a[href*=audit]")
	b.sees("#trail del", `root.etl.maximum-capacity = "50"`)
	b.sees("#trail ins", `root.etl.maximum-capacity = "90"`)
	b.sees("#trail", "it blocks the queue")
	b.look("audit")
	b.enter("#nav a[href*=usage]")
	b.sees("#bills", "root.etl")
	b.look("usage")
	require.Equal(t, c.must("usage", "--by", "queue", "--csv"), c.get(b.value("csv.getAttribute('href')"), c.adminToken()).stdout)

	b.enter("#signout button")
	b.sees("h1", "Sign in")
	b.open(c.url + "/cluster/app/" + id)
	b.sees("h1", "Sign in")
	b.look("signin")
	b.await("document.activeElement.name", "token")
	b.press(c.adminToken() + "\r")
	b.sees("h1", "nightly rollup")
}

func TestEmptyPagesSayWhatToDoAndAPageSaysWhenItIsStale(t *testing.T) {
	c, b := up(t, "--nodes", "0"), newBrowser(t)
	b.open(c.signInLink())
	for page, advice := range map[string]string{
		"": "Add a node with clew nm", "/apps": "clew run", "/scheduler": "capacity-scheduler.xml", "/nodes": "clew token --node", "/usage": "clew run", "/audit?actor=nobody": "clear the filters",
	} {
		b.open(c.url + "/cluster" + page)
		b.sees("main", advice)
		b.look("empty" + strings.NewReplacer("/", "-", "?actor=nobody", "").Replace(page))
	}

	const background = "getComputedStyle(document.body).backgroundColor"
	b.prefer("light")
	light := b.value(background)
	b.prefer("dark")
	require.NotEqual(t, light, b.value(background))
	b.enter("#theme")
	b.open(c.url + "/cluster")
	require.Equal(t, light, b.value(background), "the viewer's choice is kept")

	b.expected = regexp.MustCompile(`net::ERR_|status of 503`)
	c.manager.stop()
	b.sees("#stale", "Not updated since")
	c.startManager()
	c.startNode()
	b.sees("h1", "nothing waits") // The session has outlived the restart.
	require.Equal(t, "true", b.value("stale.hidden"))
}

func TestHTMLInUsersTextStaysText(t *testing.T) {
	const markup = `"'></pre></title><img/src=x/onerror=alert(1)><script>alert(2)</script>`
	s := newSandbox(t)
	c, b := s.up(), newBrowser(t)
	user := c.withEnv("CLEW_TOKEN_FILE=" + s.write("odd.token", c.must("token", "--data", c.data, "--user", markup)))
	id := user.detach("--name", markup, "--tag", markup, "--", "sh", "-c", `echo "$0" >&2; exit 3`, markup)
	failed := c.awaitClosed(id).GetFirstFailure().GetId()
	b.open(c.signInLink())
	for name, page := range map[string]string{
		"cluster": "", "applications": "/apps", "application": "/app/" + id, "container": "/container/" + failed, "usage": "/usage?by=tag", "users": "/usage?by=user",
	} {
		b.open(c.url + "/cluster" + page)
		b.sees("main", markup)
		require.Equal(t, "0", b.value("document.querySelectorAll('main img, main script').length"))
		b.look("markup-" + name)
	}
	b.open(c.url + "/node/containerlogs/" + failed + "/anyone/stderr")
	b.sees(".log", markup)
	b.open(c.url + "/cluster/app/" + id)
	b.sees(".log", markup)
	b.do(chromedp.Click(chromedp.CSS("#facts a[href*=tag]")))
	b.sees("#"+id, markup)
}
