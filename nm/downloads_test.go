package nm_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// runIn launches a container of another application than the rig's, and returns its output.
func (r *rig) runIn(app int32, user string, spec *api.LaunchSpec) string {
	id := cluster.ContainerID{Attempt: attempt, Epoch: 1, Sequence: 1}
	id.Attempt.App.Sequence = app
	start := r.grant(spec, func(c *api.Claims) { c.Subject, c.User = id.String(), user })
	start.ContainerId, r.client = id.String(), r.dial(r.sign(&api.Claims{Kind: api.TokenKind_TOKEN_KIND_MANAGER_AT_NODE}))
	require.Nil(r.t, r.try(start))
	require.Empty(r.t, r.exit(id.String()).GetDiagnostics())
	return r.stdout(id.String())
}

func TestAWebFileIsSharedOnlyWhileItsServerSaysThatItIsTheSame(t *testing.T) {
	r := startRig(t)
	var answers atomic.Int32
	// Each answer differs, which shows whose copy a container got.
	url := serve(t, func(w http.ResponseWriter, request *http.Request) {
		for name, values := range request.URL.Query() {
			w.Header().Set(name, values[0])
		}
		_, _ = fmt.Fprintf(w, "%03d", answers.Add(1))
	})
	date := func(ago time.Duration) string {
		return strings.ReplaceAll(time.Unix(1e9, 0).Add(-ago).UTC().Format(http.TimeFormat), " ", "+")
	}
	app := int32(1)
	get := func(user, query string, visibility api.Visibility) string {
		app++
		return r.runIn(app, user, sh("cat f", &api.File{Name: "f", Url: url + "/f?" + query, Visibility: visibility}))
	}
	const private, public = api.Visibility_VISIBILITY_PRIVATE, api.Visibility_VISIBILITY_PUBLIC
	for query, shared := range map[string]bool{
		"ETag=1": true, "ETag=1&id=other": true, "ETag=1&Cache-Control=no-store": false, "": false,
		"Date=" + date(0) + "&Last-Modified=" + date(time.Hour): true, "Date=" + date(0) + "&Last-Modified=" + date(0): false,
	} {
		first := get("ada", query, private)
		require.Equal(t, fmt.Sprintf("%03d", answers.Load()), first, query)
		require.Equal(t, shared, first == get("ada", query, private), query)
	}
	require.Equal(t, get("ada", "ETag=2&X-Amz-Signature=1", private), get("ada", "ETag=2&X-Amz-Signature=2", private))
	require.NotEqual(t, get("ada", "ETag=3", private), get("bob", "ETag=3", private))
	require.NotEqual(t, get("ada", "ETag=3", 0), get("ada", "ETag=3", 0))
	require.Equal(t, get("ada", "ETag=3", public), get("bob", "ETag=3", public))
}

func TestAWebFileOutlastsHiccupsAndItsFailureShowsNoSecret(t *testing.T) {
	r := startRig(t)
	var tries atomic.Int32
	url := strings.Replace(serve(t, func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != "hunter2" || request.URL.Path != "/f" {
			http.Error(w, request.URL.String(), http.StatusForbidden)
			return
		}
		switch w.Header().Set("Content-Length", "5"); tries.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			_, _ = io.WriteString(w, "wh")
		default:
			_, _ = io.WriteString(w, "whole")
		}
	}), "//", "//ada:hunter2@", 1)
	require.Equal(t, "whole", r.stdout(r.launch(sh("cat f", &api.File{Name: "f", Url: url + "/f?hunter2"}))))

	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for url, want := range map[string]string{url + "/other?hunter2": "/other answered 403", untrusted.URL + "/?hunter2": "certificate"} {
		diagnostics := r.exit(r.launch(sh("true", &api.File{Name: "f", Url: url}))).GetDiagnostics()
		require.Contains(t, diagnostics, want)
		require.NotContains(t, diagnostics, "hunter2")
	}
	refusal := r.try(r.grant(sh("true", &api.File{Name: "f", Url: url, Visibility: api.Visibility_VISIBILITY_PUBLIC})))
	require.Contains(t, refusal.GetMessage(), "cannot be public")
}
