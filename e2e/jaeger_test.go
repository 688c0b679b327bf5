package e2e

import (
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/clew/clew/api"
)

// jaegerTrace is a trace as Jaeger's query API, which its own pages and Grafana use, returns it.
type jaegerTrace struct {
	TraceID string
	Spans   []jaegerSpan
}

type jaegerSpan struct {
	SpanID, OperationName string
	StartTime, Duration   int64 // In microseconds.
	References            []jaegerReference
	Warnings              []string
	Tags                  []struct {
		Key   string
		Value json.RawMessage
	}
}

type jaegerReference struct{ RefType, TraceID, SpanID string }

func TestJaegerReturnsWhatClewTraceDraws(t *testing.T) {
	program := os.Getenv("CLEW_JAEGER")
	if program == "" {
		t.Skip("Jaeger takes a quarter of an hour to build, so CI leaves this out: set CLEW_JAEGER=$(scripts/jaeger install)")
	}
	s := newSandbox(t).withEnv("OTEL_METRICS_EXPORTER=none")
	collector, queries := startJaeger(s, program)
	conf, err := filepath.Abs("../deploy/conf")
	require.NoError(t, err)
	c := s.up("--node-memory", "2048", "--conf", conf, "--otlp", collector)

	borrower := c.detach(append([]string{"--queue", "adhoc", "-n", "3", "--memory", "512"}, untilFile(c.path("done"))...)...)
	c.awaitRunning(borrower, 4)
	owner := c.detach("--queue", "prod", "--memory", "512", "--retries", "1", "--", "sh", "-c", "exit 3")
	c.awaitClosed(owner)
	c.write("done", "")
	c.awaitClosed(borrower)

	traceIDs := map[string]string{}
	for _, id := range []string{borrower, owner} {
		var drawn api.Trace
		require.NoError(t, protojson.Unmarshal([]byte(c.must("trace", "--json", id)), &drawn))
		traceIDs[id] = hex.EncodeToString(drawn.GetTraceId())
		var stored jaegerTrace
		eventually(t, "Jaeger has every span of "+id, func() bool {
			for _, stored = range askJaeger(t, queries+"/api/traces/"+traceIDs[id]) {
				return len(stored.Spans) >= len(drawn.GetSpans())
			}
			return false
		})
		requireSameTrace(t, &drawn, stored)
	}

	board := committedBoards(t)["clew-applications"]
	for title, want := range map[string][]string{
		"Traces":                        {traceIDs[borrower], traceIDs[owner]},
		"Traces of failed applications": {traceIDs[owner]},
		"Traces with a preemption":      {traceIDs[borrower]},
	} {
		query, values := board.find(t, title, ""), board.textBoxes()
		tags, err := json.Marshal(query.searchedTags(t, values))
		require.NoError(t, err)
		search := url.Values{"service": {values.expand(t, query.Service)}, "operation": {query.Operation}, "tags": {string(tags)}}
		var found []string
		for _, trace := range askJaeger(t, queries+"/api/traces?"+search.Encode()) {
			found = append(found, trace.TraceID)
		}
		require.ElementsMatch(t, want, found, title)
	}
}

// startJaeger runs it as compose.yaml does, with each listener moved to a free loopback port.
func startJaeger(s *sandbox, program string) (collectorURL, queryURL string) {
	moved := map[string]string{}
	config := regexp.MustCompile(`[\d.]+:\d+`).ReplaceAllStringFunc(deployed(s.t, "deploy/jaeger.yaml"), func(address string) string {
		moved[address] = freeAddress(s.t)
		return moved[address]
	})
	require.Contains(s.t, config, "metrics: {level: none}", "Jaeger would serve its own metrics on a fixed port")
	cmd := exec.Command(program, "--config", s.write("jaeger.yaml", config))
	cmd.Dir, cmd.Env = s.dir, s.env
	s.startCommand(cmd).awaitHealthy("http://" + moved["127.0.0.1:13133"] + "/status")
	return "http://" + moved["0.0.0.0:4318"], "http://" + moved["0.0.0.0:16686"]
}

func askJaeger(t *testing.T, address string) []jaegerTrace {
	status, body := fetchURL(address)
	require.Contains(t, []int{http.StatusOK, http.StatusNotFound}, status, body)
	var answer struct{ Data []jaegerTrace }
	require.NoError(t, json.Unmarshal([]byte(body), &answer))
	return answer.Data
}

func requireSameTrace(t *testing.T, drawn *api.Trace, stored jaegerTrace) {
	require.Len(t, stored.Spans, len(drawn.GetSpans()))
	byID := map[string]jaegerSpan{}
	for _, span := range stored.Spans {
		byID[span.SpanID] = span
	}
	names, errors, links := map[string]int{}, 0, 0
	for _, want := range drawn.GetSpans() {
		got := byID[hex.EncodeToString(want.GetId())]
		require.Equal(t, want.GetName(), got.OperationName)
		require.Equal(t, 1000*want.GetStartedMs(), got.StartTime, want.GetName())
		require.Equal(t, 1000*want.GetEndedMs(), got.StartTime+got.Duration, want.GetName())
		require.Empty(t, got.Warnings, want.GetName())

		var references []jaegerReference
		if parent := want.GetParentId(); len(parent) > 0 {
			references = append(references, jaegerReference{"CHILD_OF", stored.TraceID, hex.EncodeToString(parent)})
		}
		for _, link := range want.GetLinks() {
			references = append(references, jaegerReference{"FOLLOWS_FROM", hex.EncodeToString(link.GetTraceId()), hex.EncodeToString(link.GetSpanId())})
		}
		require.ElementsMatch(t, references, got.References, want.GetName())

		tags := map[string]string{}
		for _, tag := range got.Tags {
			text := string(tag.Value)
			_ = json.Unmarshal(tag.Value, &text) // A number stays as it is written.
			tags[tag.Key] = text
		}
		for key, value := range want.GetAttributes() {
			if number, err := strconv.ParseFloat(value, 64); err == nil {
				value = strconv.FormatFloat(number, 'f', -1, 64)
			}
			require.Equal(t, value, tags[key], "%s of %s", key, want.GetName())
		}
		require.Equal(t, want.GetError(), tags["otel.status_description"], want.GetName())
		require.Equal(t, want.GetError() != "", tags["error"] == "true", want.GetName())

		names[got.OperationName]++
		links += len(want.GetLinks())
		if tags["error"] == "true" {
			errors++
		}
	}
	require.Positive(t, errors)
	t.Logf("%s: trace %s, spans %d, with an error %d, links %d, %v", drawn.GetApplicationId(), stored.TraceID, len(stored.Spans), errors, links, names)
}
