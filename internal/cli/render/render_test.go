package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/cluster"
)

var rewrite = flag.Bool("rewrite", false, "write the golden files again")

// hostile would clear a terminal, turn its text around and break a row.
const hostile = "a\x1b[2J\u009b\u202e\tb\nc"

func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".txt")
	if *rewrite {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got)
}

func parse[M proto.Message](t *testing.T, message M, text string) M {
	t.Helper()
	require.NoError(t, prototext.Unmarshal([]byte(text), message))
	return message
}

func requireHarmless(t *testing.T, out string) {
	t.Helper()
	require.NotContains(t, out, "\tb")
	require.NotContains(t, out, "b\nc")
	require.False(t, strings.ContainsAny(out, "\x1b\u009b\u202e"), "%q", out)
}

func runningReport(t *testing.T) *api.ApplicationReport {
	return parse(t, &api.ApplicationReport{}, `
		application {
			id: "application_1798239041441_0003" user: "etl" queue: "root.prod.etl" priority: 10
			submission {name: "stream" type: "YARN"} state: APPLICATION_STATE_RUNNING
			submitted_ms: 1798239104091 deadline_ms: 1798246374364 attempts {host: "localhost/127.0.0.1"}
		}
		usage {yarn_mb_seconds: 211848 yarn_vcore_seconds: 205} now_ms: 1798239175000`)
}

// The expected lines were printed by YARN 3.4.2.
func TestYarnListsMatchYarn(t *testing.T) {
	require.Equal(t, "Total number of applications (application-types: [], states: [SUBMITTED, ACCEPTED, RUNNING] and tags: [other, live]):1\n"+
		"                Application-Id\t    Application-Name\t    Application-Type\t      User\t     Queue\t             State\t       Final-State\t       Progress\t                       Tracking-URL\n"+
		"application_1798239041441_0003\t              stream\t                YARN\t       etl\troot.prod.etl\t           RUNNING\t         UNDEFINED\t             0%\t                                N/A\n",
		ApplicationListHead(nil, []string{"SUBMITTED", "ACCEPTED", "RUNNING"}, []string{"other", "live"}, 1)+ApplicationRow(runningReport(t), "N/A"))

	node := parse(t, &api.NodeReport{}, `node {spec {id: "localhost:21040" url: "http://localhost:21042"} state: NODE_STATE_RUNNING} containers: 2`)
	require.Equal(t, "Total Nodes:1\n"+
		"         Node-Id\t     Node-State\tNode-Http-Address\tNumber-of-Running-Containers\n"+
		" localhost:21040\t        RUNNING\t  localhost:21042\t                           2\n", NodeList([]*api.NodeReport{node}))
}

func TestReports(t *testing.T) {
	root := parse(t, &api.QueueStatus{}, `path: "root" state: "RUNNING" guaranteed {memory_mb: 8192 vcores: 8} maximum {memory_mb: 8192 vcores: 8}`)
	etl := parse(t, &api.QueueStatus{}, `path: "root.etl" state: "RUNNING" guaranteed {memory_mb: 6144 vcores: 6} maximum {memory_mb: 8192 vcores: 8}
		pending {memory_mb: 1024 vcores: 1} applications: 2 waiting_applications: 1`)
	container := parse(t, &api.Container{}, `id: "container_1798239622656_0003_01_000002" node_id: "localhost:21040"`)
	golden(t, "reports", ApplicationStatus(runningReport(t), "N/A")+QueueStatus(etl, root)+QueueList([]*api.QueueStatus{root, etl})+
		LogLayout{}.Head(container, &api.LogFile{Name: "stdout"}, 8)+"working\n"+LogLayout{}.Tail(container, "stdout"))
}

func TestNamesCannotSteerATerminal(t *testing.T) {
	report := runningReport(t)
	app := report.GetApplication()
	app.Submission.Name, app.Submission.Type, app.User, app.Queue, app.Attempts[0].TrackingUrl = hostile, hostile, hostile, hostile, hostile
	trace := jobTrace(1)
	trace.Spans[0].Detail, trace.Spans[0].Error = hostile, hostile
	event := &api.Event{Actor: &api.Actor{Name: hostile}, Body: &api.Event_ApplicationSubmitted{ApplicationSubmitted: &api.ApplicationSubmitted{Submission: app.GetSubmission()}}}
	var encoded bytes.Buffer
	require.NoError(t, JSON(&encoded, report))
	for _, out := range []string{ApplicationRow(report, "N/A"), ApplicationStatus(report, "N/A"), encoded.String(), Waterfall(trace, 0), EventLine(1, event),
		QueueList([]*api.QueueStatus{{Path: hostile}}), UsageTable("user", &api.GetUsageResponse{Rows: []*api.UsageRow{{Key: hostile}}})} {
		requireHarmless(t, out)
	}
	back := &api.ApplicationReport{}
	require.NoError(t, protojson.Unmarshal(encoded.Bytes(), back))
	require.True(t, proto.Equal(report, back), "JSON loses nothing")
}

func TestJSONHasFixedSpacingAndOrder(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, JSON(&out, &api.Resource{MemoryMb: 1, Named: map[string]int64{"b": 2, "a<": 1}}))
	require.NoError(t, JSONList(&out, []*api.Resource(nil)))
	require.Equal(t, "{\n  \"memoryMb\": \"1\",\n  \"named\": {\n    \"a<\": \"1\",\n    \"b\": \"2\"\n  }\n}\n[]\n", out.String())
}

func TestUsage(t *testing.T) {
	usage := parse(t, &api.GetUsageResponse{}, `
		rows {key: "分析" mb_seconds: "123456789012345678901.001" vcore_seconds: "410.000" used_mb_seconds: "12.500" used_vcore_seconds: "3.000"}
		rows {mb_seconds: "1.000" preempted_mb_seconds: "1.000"}
		total {mb_seconds: "123456789012345678902.001" vcore_seconds: "410.000" used_mb_seconds: "12.500" used_vcore_seconds: "3.000" preempted_mb_seconds: "1.000"}
		advice {application_id: "application_1_0001" name: "load" user: "etl" granted_mb: 4096 peak_mb: 300 suggested_mb: 512 wasted_mb_seconds: "9000.000"}`)
	out := bytes.NewBufferString(UsageTable("tag", usage))
	require.NoError(t, UsageJSON(out, usage.GetRows()))
	require.NoError(t, UsageCSV(out, usage.GetRows()))
	golden(t, "usage", out.String())
}

func TestCSVHoldsNoFormula(t *testing.T) {
	for name, want := range map[string]string{
		"etl": "etl", "a-b": "a-b", `x,"y"`: `x,"y"`, "=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)",
		" =1": "' =1", "\t=1": `\t=1`, "a\r\n=1": `a\r\n=1`, "a;=1": "a;'=1",
	} {
		var out bytes.Buffer
		require.NoError(t, UsageCSV(&out, []*api.UsageRow{{Key: name}}))
		records, err := csv.NewReader(&out).ReadAll()
		require.NoError(t, err)
		require.Equal(t, want, records[1][0])
	}
}

func TestEvents(t *testing.T) {
	var lines, objects bytes.Buffer
	for slot, body := range []string{
		`actor {kind: ACTOR_KIND_USER name: "etl"} cause: CAUSE_REQUEST application_submitted {user: "etl" queue: "root.etl" trace_id: "\x01\x02"
			submission {application_id: "application_1_0001" name: "daily load" tags: ["a", "b"]} launch {open {arguments: ["run", "now"]} secrets: "SECRET"}}`,
		`actor {kind: ACTOR_KIND_MASTER} ask_changed {attempt_id: "appattempt_1_0001_000001" ask {resource {memory_mb: 512 vcores: 1}}}`,
		`actor {kind: ACTOR_KIND_SCHEDULER} cause: CAUSE_SCHEDULING container_granted {container_id: "container_1_0001_01_000001" node_id: "n1:80"
			demand {master: true} resource {memory_mb: 256 vcores: 1}}`,
		`actor {kind: ACTOR_KIND_NODE name: "n1:80"} node_registered {spec {id: "n1:80" incarnation: "x" capacity {memory_mb: 4096 vcores: 4}}}`,
		`actor {kind: ACTOR_KIND_MANAGER} snapshot_chunk {offset: 6 data: "CHUNK!"}`,
		`actor {kind: ACTOR_KIND_MANAGER} config_chunk {data: "CHUNK!"}`,
		`actor {kind: ACTOR_KIND_MANAGER}`,
	} {
		event := parse(t, &api.Event{}, "time_ms: 1798239104091 "+body)
		lines.WriteString(EventLine(uint64(slot+1), event))
		require.NoError(t, EventJSON(&objects, uint64(slot+1), event))
	}
	require.NotContains(t, objects.String(), `"data"`)
	golden(t, "events", lines.String()+objects.String())
}

func TestEveryKindOfEventIsOneLine(t *testing.T) {
	for _, kind := range cluster.EventKinds() {
		event := parse(t, &api.Event{}, string(kind)+" {}")
		require.Regexp(t, `^\S+ +7 `+string(kind)+` .*\n$`, EventLine(7, event))
		var out bytes.Buffer
		require.NoError(t, EventJSON(&out, 7, event))
		require.True(t, json.Valid(out.Bytes()))
	}
}

// jobTrace has tasks that run one after another. The second fails, and the last still runs.
func jobTrace(tasks int) *api.Trace {
	const start = 1798239104000
	trace := &api.Trace{ApplicationId: "application_1_0001", TraceId: []byte{0xab, 0xcd}, NowMs: start + 100*int64(tasks+1)}
	add := func(parent, name, detail string, from, to int64, critical bool) *api.Span {
		span := &api.Span{Id: []byte(parent + name + detail), ParentId: []byte(parent), Name: name, Detail: detail, StartedMs: start + from, Critical: critical}
		if start+to < trace.GetNowMs() {
			span.EndedMs = start + to
		}
		trace.Spans = append(trace.Spans, span)
		return span
	}
	root := string(add("submitter", "application", "load", 0, 1e9, true).GetId())
	attempt := string(add(root, "attempt", "1", 0, 1e9, true).GetId())
	add(attempt, "queueing", "", 0, 20, true)
	add(attempt, "master start", "", 20, 100, true)
	for task := range int64(tasks) {
		granted := 100 + 100*task
		container := add(attempt, "container", fmt.Sprintf("%d (task %d)", task+2, task), 100, granted+100, true)
		add(string(container.GetId()), "wait", "", 100, granted, false)
		add(string(container.GetId()), "localize", "", granted, granted+20, true)
		add(string(container.GetId()), "run", "", granted+20, granted+100, true)
		if task == 1 {
			container.Error = "exited with code 3"
		}
	}
	add(root, "wait: nodes_full", "", 100, 100*int64(tasks), true)
	return trace
}

func TestWaterfallAndTimeline(t *testing.T) {
	large := jobTrace(1000)
	large.OmittedContainers = 9000
	waterfall := Waterfall(large, 0)
	golden(t, "traces", Waterfall(jobTrace(3), 0)+"\n"+Timeline(jobTrace(3), 80)+"\n"+Timeline(large, 0)+"\n"+waterfall[strings.Index(waterfall, "The trace"):])
}

func TestState(t *testing.T) {
	summary, err := State(parse(t, &api.State{}, `
		cluster {slot: 42 time_ms: 1798239104091 epoch: 1 leader {url: "http://rm:8088"}} config {policy: POLICY_FAIR}
		nodes {spec {id: "n1:80" capacity {memory_mb: 4096 vcores: 4}} state: NODE_STATE_RUNNING}
		nodes {spec {id: "n2:80" capacity {memory_mb: 4096 vcores: 4} rack: "/r2" label: "gpu"} state: NODE_STATE_LOST}
		applications {
			application {id: "application_1_0001" user: "etl" queue: "root.etl" submission {name: "load"} state: APPLICATION_STATE_RUNNING
				waits {wait {reason: WAIT_REASON_NODES_FULL} started_ms: 1}}
			demands {resource {memory_mb: 4096 vcores: 1} count: 3}
		}
		containers {id: "container_1_0001_01_000001" node_id: "n1:80" resource {memory_mb: 256 vcores: 1}}`))
	require.NoError(t, err)
	golden(t, "state", summary)
}
