package nm_test

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/api"
)

// keepingRig is a rig whose manager takes bundles of logs. The manager's lock guards it.
type keepingRig struct {
	*rig
	refuse   bool
	refusals int
	bundles  []map[string]string // By entry: its comment, a colon and its content.
}

func newKeepingRig(t *testing.T) *keepingRig {
	t.Parallel()
	r := &keepingRig{rig: newRig(t)}
	manager, err := url.Parse(r.options.Managers[0])
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(manager)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	r.options.LogsStayLocal, r.options.Managers[0] = false, serve(t, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/logs" {
			proxy.ServeHTTP(w, request)
			return
		}
		bundle := unzip(request.Body)
		r.update(func() {
			if r.refuse {
				r.refusals++
				w.WriteHeader(http.StatusConflict)
			} else {
				r.bundles = append(r.bundles, bundle)
				w.WriteHeader(http.StatusNoContent)
			}
		})
	})
	return r
}

// unzip leaves out what it cannot read.
func unzip(from io.Reader) map[string]string {
	entries := map[string]string{}
	data, _ := io.ReadAll(from)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	for i := 0; err == nil && i < len(archive.File); i++ {
		if content, err := archive.File[i].Open(); err == nil {
			data, _ := io.ReadAll(content)
			entries[archive.File[i].Name] = archive.File[i].Comment + ":" + string(data)
		}
	}
	return entries
}

func (r *keepingRig) clean() {
	r.order(&api.Order{Body: &api.Order_Clean_{Clean: &api.Order_Clean{ApplicationId: attempt.App.String()}}})
}

// kept waits for some containers' logs, and returns all the entries that have come, which is each of them once.
func (r *keepingRig) kept(ids ...string) (all map[string]string) {
	count := 0
	r.await("the logs", func() bool {
		all, count = map[string]string{}, 0
		for _, bundle := range r.bundles {
			maps.Copy(all, bundle)
			count += len(bundle)
		}
		return !slices.ContainsFunc(ids, func(id string) bool { return all[id+"/"] == "" })
	})
	require.Len(r.t, all, count)
	return all
}

func TestLogsAreKeptWhenTheirApplicationEnds(t *testing.T) {
	r := newKeepingRig(t)
	r.options.LogCapBytes = 64 << 10
	r.startNode()
	quiet := r.launch(sh("true"))
	varied := r.launch(sh(`cd "$LOG_DIRS"; echo out; : >empty; ln -s ../../../node.db link; mkfifo pipe; mkdir folder`))
	loud := r.launch(sh("yes | head -c 1000000"))
	stopped := r.launch(sh("echo $$; " + untilReleased))
	for _, id := range []string{quiet, varied, loud} {
		r.exit(id)
	}
	r.firstPid(stopped)
	r.clean()
	kept := r.kept(quiet, varied, loud, stopped)

	dropped, tail, _ := strings.Cut(kept[loud+"/stdout"], ":")
	require.Equal(t, "[clew: "+dropped+" bytes were dropped here, to keep this container's logs under the node's cap]\n"+tail, r.stdout(loud))
	delete(kept, loud+"/stdout")
	require.Equal(t, map[string]string{
		quiet + "/": ":", loud + "/": ":", varied + "/": ":", varied + "/stdout": ":out\n", varied + "/empty": ":",
		stopped + "/": ":", stopped + "/stdout": ":" + r.stdout(stopped),
	}, kept)
}

func TestLogsAreKeptOnceAcrossRefusalsAndRestarts(t *testing.T) {
	r := newKeepingRig(t)
	r.startNode()
	first, running := r.launch(sh("echo first")), r.launch(sh(untilReleased+"echo last"))
	r.exit(first)
	r.stdout(first)
	r.reported(running, "running")
	require.NoError(t, r.node.Close())
	require.Equal(t, map[string]string{first + "/": ":", first + "/stdout": ":first\n"}, r.kept())

	r.update(func() { r.refuse = true })
	r.startNode()
	second := r.launch(sh("echo second"))
	r.stdout(second)
	require.NoError(t, r.node.Close())
	r.startNode()
	r.await("a refusal after the restart", func() bool { return r.refusals >= 2 })
	r.update(func() { r.refuse = false })
	require.NotContains(t, r.kept(second), running+"/")

	r.release(running)
	r.exit(running)
	require.Equal(t, ":last\n", r.kept(running)[running+"/stdout"], "its application goes on")
}

func TestAnExcludedNodeSendsItsLogsBeforeItStops(t *testing.T) {
	r := newKeepingRig(t)
	r.startNode()
	id := r.launch(sh("echo $$; " + untilReleased))
	r.firstPid(id)
	r.update(func() { r.refusal = api.Errorf(api.ErrorKind_ERROR_KIND_NODE_EXCLUDED, "it is in the exclude file") })
	<-r.node.Done()
	require.Contains(t, r.kept(), id+"/stdout")
}
