package am

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
)

// SetStatus sets what clients are told, and the application's progress with it.
func (m *Master) SetStatus(status *api.MasterStatus) {
	status = proto.CloneOf(status)
	if status == nil {
		status = &api.MasterStatus{}
	}
	status.Summary = validText(status.GetSummary())
	for _, phase := range status.GetPhases() {
		phase.Name, phase.Progress = validText(phase.GetName()), share(float64(phase.GetProgress()))
	}
	for _, counter := range status.GetCounters() {
		counter.Group, counter.Name = validText(counter.GetGroup()), validText(counter.GetName())
	}
	m.SetProgress(float64(status.GetProgress()))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status = status
}

func (m *Master) currentStatus() *api.MasterStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &api.MasterStatus{Progress: m.outbox.progress, Summary: m.status.GetSummary(), Phases: m.status.GetPhases(), Counters: m.status.GetCounters()}
}

type statusService struct{ *Master }

func (s statusService) GetStatus(context.Context, *connect.Request[api.GetStatusRequest]) (*connect.Response[api.GetStatusResponse], error) {
	return connect.NewResponse(&api.GetStatusResponse{Status: s.currentStatus()}), nil
}

const pageHead = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="refresh" content="3"><link rel="icon" href="data:,"><style>
:root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:52rem;margin:2rem auto;padding:0 1rem}
h1{font-size:1.2rem;overflow-wrap:anywhere}table{border-collapse:collapse;width:100%;margin:1.5rem 0}
td,th{padding:.3rem .6rem;border-bottom:1px solid #8884;text-align:right}:is(td,th):nth-child(-n+2){text-align:left}
</style>`

// showStatus is the tracking page of a master that has none of its own.
func (m *Master) showStatus(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/" {
		http.NotFound(w, r)
		return
	}
	status, escape := m.currentStatus(), html.EscapeString
	bar := func(done float32) string {
		return fmt.Sprintf(`<progress value="%.3f"></progress> %.0f%%`, done, 100*done)
	}
	var page strings.Builder
	fmt.Fprintf(&page, "%s<title>%s</title><h1>%[2]s</h1><p>%s<p>%s", pageHead, escape(m.registration.GetAttemptId()), bar(status.GetProgress()), escape(status.GetSummary()))
	if len(status.GetPhases()) > 0 {
		page.WriteString("<table><tr><th>Phase<th>Progress<th>Tasks<th>Running<th>Succeeded<th>Failed tries")
		for _, p := range status.GetPhases() {
			fmt.Fprintf(&page, "<tr><td>%s<td>%s<td>%d<td>%d<td>%d<td>%d", escape(p.GetName()), bar(p.GetProgress()), p.GetTasks(), p.GetRunning(), p.GetSucceeded(), p.GetFailed())
		}
		page.WriteString("</table>")
	}
	if len(status.GetCounters()) > 0 {
		page.WriteString("<table><tr><th>Group<th>Counter<th>Value")
		for _, c := range status.GetCounters() {
			fmt.Fprintf(&page, "<tr><td>%s<td>%s<td>%d", escape(c.GetGroup()), escape(c.GetName()), c.GetValue())
		}
		page.WriteString("</table>")
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(w, page.String())
}
