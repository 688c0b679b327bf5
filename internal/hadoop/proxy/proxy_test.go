package proxy

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/adapter"
	"github.com/clew/clew/internal/cluster"
)

const testRoot = "/view/T/proxy/application_1_0001"

var testApp = cluster.AppID{Cluster: 1, Sequence: 1}

func TestAPageGetsTheScriptFirstAndItsAddressesUnderTheTicket(t *testing.T) {
	const path = "/proxy/application_1_0001"
	filler := strings.Repeat("x", openingBytes-10)
	for page, want := range map[string]string{
		"": "",
		"\uFEFF<!-- <head> -->\n<!DOCTYPE html><HTML lang=en>\n<head><title>": "\uFEFF<!-- <head> -->\n<!DOCTYPE html><HTML lang=en>\n<head>@<title>",
		`<!doctype html><html><meta charset=utf-8><header>`:                   `<!doctype html><html>@<meta charset=utf-8><header>`,
		`<a href="` + path + `/a">` + path + `</a> root('` + path + `')`:      `@<a href="` + testRoot + `/a">` + path + `</a> root('` + testRoot + `')`,
		filler + `"` + path + `" "/proxy/app`:                                 "@" + filler + `"` + testRoot + `" "/proxy/app`,
		"\xff\xfe<\x00p\x00":                                                  "\xff\xfe<\x00p\x00",
	} {
		var out strings.Builder
		require.NoError(t, rewrite(&out, iotest.OneByteReader(strings.NewReader(page)), path, testRoot))
		require.Equal(t, strings.Replace(want, "@", storageTag, 1), out.String())
	}
}

func TestAPageIsBelowTheTrackingURL(t *testing.T) {
	for _, c := range [][4]string{ // Registered, the rest, the query, and the page.
		{"node:4040", "/", "", "http://node:4040"},
		{"https://me:secret@node/ui/?a=1#top", "/jobs/a%2Fb/", "b=2&user%2Ename=x&DoAs=y", "https://node/ui/jobs/a%2Fb/?a=1&b=2"},
		{"http://node:1", "/@other:2/", "", "http://node:1/@other:2/"},
		{"N/A", "", "", ""}, {"", "", "", ""}, {"file:///etc/hosts", "", "", ""}, {"javascript:alert(1)", "", "", ""},
	} {
		page, usable := pageOf(c[0], &visit{rest: c[1], query: withoutCredentials(c[2])})
		if require.Equal(t, c[3] != "", usable, c[0]); usable {
			require.Equal(t, c[3], page.String())
		}
	}
}

func TestAMastersRedirectStaysInTheProxy(t *testing.T) {
	const registered = "http://node:1/ui"
	v := &visit{app: testApp, ticket: "T", rest: "/jobs/job"}
	asked, _ := pageOf(registered, v)
	for location, want := range map[string]string{
		"job/?id=1#end":          testRoot + "/jobs/job/?id=1#end",
		"http://node:1/ui/jobs/": testRoot + "/jobs/",
		"/ui":                    testRoot + "/",
		"http://manager/proxy/application_1_0001/stages/": testRoot + "/stages/",
		"https://history/app":                             "https://history/app",
	} {
		got, err := relocate(v, registered, asked, location)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := relocate(v, registered, asked, "http://manager/proxy/redirect/application_1_0001/")
	require.ErrorContains(t, err, "does not take this manager for its proxy")
}

func TestATicketOpensOneApplicationFromOneAddressForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := func(address string, app cluster.AppID, ticket string) *visit {
			r := httptest.NewRequest(http.MethodGet, "/", nil)
			r.RemoteAddr = address
			return &visit{r: r, app: app, ticket: ticket}
		}
		sealer, err := newTickets()
		require.NoError(t, err)
		issued := sealer.issue(from("127.0.0.1:1", testApp, ""), adapter.Credentials{Token: "secret"}, &api.Attempt{})
		opens := func(v *visit) bool {
			held, good := sealer.open(v)
			return good && held.Viewer.Token == "secret"
		}
		require.True(t, opens(from("127.0.0.1:2", testApp, issued)))
		require.False(t, opens(from("127.0.0.2:1", testApp, issued)))
		require.False(t, opens(from("127.0.0.1:1", cluster.AppID{Cluster: 1, Sequence: 2}, issued)))
		require.False(t, opens(from("127.0.0.1:1", testApp, "AA")))
		time.Sleep(ticketLifetime)
		require.False(t, opens(from("127.0.0.1:1", testApp, issued)))
	})
}

func TestOneViewerCannotTakeEveryFetch(t *testing.T) {
	s := &slots{byViewer: map[string]int{}}
	for i := range maxFetches {
		viewer := strconv.Itoa(i / maxViewerFetches)
		require.NoError(t, s.take(viewer))
		if (i+1)%maxViewerFetches == 0 {
			require.ErrorContains(t, s.take(viewer), "one user's limit")
		}
	}
	require.ErrorContains(t, s.take("ann"), "its limit")
	s.release("0")
	require.NoError(t, s.take("ann"))
	s.release("ann")
	require.NotContains(t, s.byViewer, "ann")
}

// deadlined is a connection whose caller has stopped sending.
type deadlined struct {
	http.ResponseWriter
	deadline time.Time
}

func (d *deadlined) SetReadDeadline(at time.Time) error { d.deadline = at; return nil }

func (d *deadlined) Read([]byte) (int, error) {
	if d.deadline.IsZero() {
		return 0, errors.New("this read would never end")
	}
	return 0, os.ErrDeadlineExceeded
}

func TestAPutIsBoundedInSizeAndTime(t *testing.T) {
	stalled := &deadlined{ResponseWriter: httptest.NewRecorder()}
	_, err := (&visit{w: stalled, r: httptest.NewRequest(http.MethodPut, "/", stalled)}).body()
	require.ErrorContains(t, err, os.ErrDeadlineExceeded.Error())
	_, err = (&visit{w: httptest.NewRecorder(), r: httptest.NewRequest(http.MethodPut, "/", strings.NewReader(strings.Repeat("x", maxPutBytes+1)))}).body()
	require.ErrorContains(t, err, "at most")
}
