package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	clusterAPI = "/ws/v1/cluster"
	nodeAPI    = "/ws/v1/node"
)

// restAnswer is what a route answered. No redirect was followed.
type restAnswer struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// askREST makes one request. Headers are names and values in turn. A body is JSON unless they say otherwise.
func askREST(t testing.TB, method, url, body string, headers ...string) restAnswer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	if request.Close = true; body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return restAnswer{t, response.StatusCode, response.Header, string(content)}
}

// is requires a status, and that the body holds each of some texts.
func (a restAnswer) is(status int, texts ...string) restAnswer {
	a.t.Helper()
	require.Equal(a.t, status, a.status, a.body)
	for _, text := range texts {
		require.Contains(a.t, a.body, text)
	}
	return a
}

// field returns the text at a path in a JSON answer.
func (a restAnswer) field(path ...string) (text string) {
	a.t.Helper()
	value := json.RawMessage(a.body)
	for _, key := range path {
		var members map[string]json.RawMessage
		require.NoError(a.t, json.Unmarshal(value, &members), a.body)
		value = members[key]
	}
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// ids returns those of a list of applications.
func (a restAnswer) ids() (ids []string) {
	a.t.Helper()
	var list struct {
		Apps struct{ App []struct{ ID string } }
	}
	require.NoError(a.t, json.Unmarshal([]byte(a.is(http.StatusOK).body), &list))
	for _, app := range list.Apps.App {
		ids = append(ids, app.ID)
	}
	return ids
}

// restSubmission is the body that submits a shell command as a master. More is further members, which may replace these.
func restSubmission(id, command string, more ...string) string {
	quoted, _ := json.Marshal(command)
	members := map[string]json.RawMessage{}
	for _, given := range append([]string{`"application-id": "` + id + `", "application-name": "by-rest", "application-type": "SHELL", "priority": 0,
		"resource": {"memory": 1024, "vCores": 1}, "am-container-spec": {"commands": {"command": ` + string(quoted) + `}}`}, more...) {
		if err := json.Unmarshal([]byte("{"+given+"}"), &members); err != nil {
			panic(err)
		}
	}
	body, _ := json.Marshal(members)
	return string(body)
}
