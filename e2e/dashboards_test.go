package e2e

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"

	"github.com/clew/clew/internal/testpeer"
)

// The most that the workload's containers can hold at once.
const workloadMB, workloadVcores = 4096, 16

// monitored is a workload that has ended, and what Prometheus and a collector saw of it.
type monitored struct {
	*testCluster
	prometheus *prometheusPeer
	spans      *spanSink
	traceIDs   []string
	// Nothing runs at start and end. Containers run at busy and contended, and the manager is killed in between.
	start, busy, contended, end scrape
}

func TestDashboardsAgainstPrometheus(t *testing.T) {
	t.Parallel()
	testpeer.Program(t, "prometheus")
	m := runMonitoredWorkload(t)
	t.Run("every panel has data", m.checkPanels)
	t.Run("bills equal clew usage", m.checkBills)
	t.Run("alerts read metrics that exist", m.checkAlerts)
}

func runMonitoredWorkload(t *testing.T) *monitored {
	s := newSandbox(t).withEnv("OTEL_METRICS_EXPORTER=none")
	s.write("conf/capacity-scheduler.xml", deployed(t, "deploy/conf/capacity-scheduler.xml"))
	s.write("conf/yarn-site.xml", deployed(t, "deploy/conf/yarn-site.xml", "</configuration>",
		"<property><name>yarn.nm.liveness-monitor.expiry-interval-ms</name><value>6000</value></property></configuration>"))
	m := &monitored{spans: newSpanSink(t)}
	m.testCluster = s.rm("--conf", s.path("conf"), "--otlp", m.spans.URL)
	m.prometheus = startPrometheus(m.testCluster)
	m.startNode("--memory", "2048")
	m.startNode("--memory", "2048")
	check := s.write("check", "#!/bin/sh\n[ -e \"$1\" ] && echo ERROR\n")
	require.NoError(t, os.Chmod(check, 0o755))
	// Too small for any container.
	spare := m.startNode("--memory", "128", "--vcores", "1", "--conf",
		s.nodeConf("health-checker.script.path", check, "health-checker.script.opts", s.path("broken"), "health-checker.interval-ms", "50"))
	analyst, etl := m.withEnv("CLEW_TOKEN_FILE="+m.signedToken("analyst")), m.withEnv("CLEW_TOKEN_FILE="+m.signedToken("etl"))
	const led = "clew_nodes"
	m.start = m.prometheus.awaitScrape(led)
	m.write("broken", "")
	m.prometheus.awaitScrape(`clew_nodes{state="unhealthy"} > 0`)

	backfill := analyst.detach(append([]string{"--queue", "adhoc", "-n", "9", "--memory", "512"}, untilFile(m.path("backfilled"))...)...)
	m.awaitRunning(backfill, 8)
	m.prometheus.awaitScrape(led) // So that a range from busy has a bill to leave out.
	m.busy = m.prometheus.awaitScrape(led)

	m.manager.kill()
	m.prometheus.awaitScrape("up == 0")
	m.spans.down.Store(true)
	m.startManager()
	m.prometheus.awaitScrape(led)
	spare.kill()

	load := etl.detach(append([]string{"--queue", "prod", "-n", "4", "--memory", "512", "--am-memory", "512"}, untilFile(m.path("loaded"))...)...)
	m.prometheus.awaitScrape("clew_export_failures_total > 0")
	m.spans.down.Store(false)
	m.awaitRunning(load, 5)
	m.contended = m.prometheus.awaitScrape(led)
	m.write("loaded", "")
	m.awaitClosed(load)
	m.prometheus.awaitScrape(led)

	failure := etl.detach("--queue", "prod", "--memory", "256", "--retries", "1", "--", "sh", "-c", "exit 3")
	m.write("backfilled", "")
	for _, id := range []string{failure, load, backfill} {
		m.traceIDs = append(m.traceIDs, hex.EncodeToString(m.awaitClosed(id).GetTraceId()))
	}
	require.Positive(t, m.report(backfill).GetApplication().GetContainersPreempted())
	m.end = m.prometheus.awaitScrape(`clew_nodes{state="lost"} > 0 and on () clew_trace_export_lag_slots == 0`)
	// A scrape may have counted a container whose exit was yet to be reported, and no later growth made up for it.
	m.end.doubt += scrapeInterval
	return m
}

// healthyAtZero are the panels for which this workload has nothing to count.
var healthyAtZero = []string{"Log", "Foreign records", "Spans refused", "Projections' lag"}

func (m *monitored) checkPanels(t *testing.T) {
	p, queries := &prometheusPeer{t, m.prometheus.url}, 0
	for _, board := range committedBoards(t) {
		values := board.open(p, m.start.at, m.end.at)
		for _, panel := range board.Panels {
			name := board.UID + ": " + panel.Title
			require.NotEmpty(t, panel.Description, name)
			require.NotEmpty(t, panel.Targets, name)
			for _, query := range panel.Targets {
				queries++
				if panel.Datasource.Type == "jaeger" {
					require.True(t, m.spans.has(values.expand(t, query.Service), query.Operation, query.searchedTags(t, values)), name)
					continue
				}
				expr := values.expand(t, query.Expr)
				if query.Instant {
					require.NotEmpty(t, p.instant(expr, m.end.at), "%s: %s", name, expr)
				}
				// One step lands on the end, and none before the start.
				from := m.end.at.Add(-m.end.at.Sub(m.start.at).Truncate(scrapeInterval))
				highest := highestOf(t, p.over(expr, from, m.end.at, scrapeInterval), query.LegendFormat)
				if !slices.Contains(healthyAtZero, panel.Title) {
					require.Positive(t, highest, "%s: %s", name, expr)
				}
				require.GreaterOrEqual(t, highest, 0.0, "%s: %s", name, expr)
				if query.Exemplar {
					m.checkExemplars(p, expr)
				}
			}
		}
	}
	t.Logf("%d queries gave data", queries)

	// The one wait of a queue for a reason counts too, although Prometheus sees no increase in a first sample.
	board := committedBoards(t)["clew-queues"]
	waited := p.instant(board.open(p, m.start.at, m.end.at).expand(t, board.find(t, "Time waited, by reason", "").Expr), m.end.at)
	require.Len(t, waited, len(p.instant("clew_wait_seconds_total > 0", m.end.at)))
}

var legendLabel = regexp.MustCompile(`{{(\w+)}}`)

// highestOf returns the highest number in some series, or -Inf. Each must have the labels that the legend shows.
func highestOf(t *testing.T, all []promSeries, legend string) float64 {
	highest := math.Inf(-1)
	for _, series := range all {
		for _, label := range legendLabel.FindAllStringSubmatch(legend, -1) {
			require.Contains(t, series.Metric, label[1])
		}
		for _, sample := range series.Values {
			require.False(t, math.IsInf(sample.value, 0), "%v", series.Metric)
			if !math.IsNaN(sample.value) {
				highest = max(highest, sample.value)
			}
		}
	}
	return highest
}

func (m *monitored) checkExemplars(p *prometheusPeer, expr string) {
	const label = "trace_id"
	require.Contains(p.t, deployed(p.t, "deploy/grafana/datasources.yaml"), "{name: "+label+", datasourceUid: jaeger}")
	found := askPrometheus[[]struct {
		Exemplars []struct{ Labels map[string]string }
	}](p, "query_exemplars", url.Values{"query": {expr}, "start": {rfc3339(m.start.at)}, "end": {rfc3339(m.end.at)}})
	require.NotEmpty(p.t, found, "no exemplars: %s", expr)
	for _, series := range found {
		for _, exemplar := range series.Exemplars {
			require.Contains(p.t, m.traceIDs, exemplar.Labels[label])
		}
	}
}

func (m *monitored) checkBills(t *testing.T) {
	p, board := &prometheusPeer{t, m.prometheus.url}, committedBoards(t)["clew-cost"]
	for _, period := range [][2]scrape{{m.start, m.end}, {m.busy, m.contended}, {m.start, m.contended}} {
		from, to := period[0].at, period[1].at
		values, doubt := board.open(p, from, to), (period[0].doubt + period[1].doubt).Seconds()
		// shown returns a panel's last figures, by a label.
		shown := func(title, column, by string) map[string]float64 {
			query, figures := board.find(t, title, column), map[string]float64{}
			for _, series := range p.over(values.expand(t, query.Expr), from, to, to.Sub(from)) {
				figures[series.Metric[by]] = series.Values[len(series.Values)-1].value
			}
			return figures
		}
		for _, by := range []string{"queue", "user"} {
			usage, table := m.usageFigures(t, by, from, to), "Chargeback by "+by
			require.Len(t, usage["mbSeconds"], 2)
			require.InDeltaMapValues(t, usage["mbSeconds"], shown(table, "MB-seconds", by), workloadMB*doubt)
			require.InDeltaMapValues(t, usage["mbSeconds"], shown("MB-seconds so far, by "+by, "", by), workloadMB*doubt)
			require.InDeltaMapValues(t, usage["vcoreSeconds"], shown(table, "vcore-seconds", by), workloadVcores*doubt)
			if period[1] == m.end { // These are counted when a container ends, and clew usage splits them at a boundary.
				require.InDeltaMapValues(t, usage["usedMbSeconds"], shown(table, "Used MB-seconds", by), 0.01)
				require.InDeltaMapValues(t, usage["usedVcoreSeconds"], shown(table, "Used vcore-seconds", by), 0.01)
				require.InDeltaMapValues(t, usage["preemptedMbSeconds"], shown(table, "Preempted MB-seconds", by), 0.01)
			}
		}

		usage := m.usageFigures(t, "user", from, to)
		megabytes, vcores := usage["mbSeconds"], usage["vcoreSeconds"]
		total := shown("MB-seconds", "", "")[""]
		t.Logf("over %v the panel has %.3f MB-seconds and clew usage %.3f; a scrape allows %.0f",
			to.Sub(from), total, megabytes["etl"]+megabytes["analyst"], workloadMB*doubt)
		require.InDelta(t, megabytes["etl"]+megabytes["analyst"], total, workloadMB*doubt)
		require.Equal(t, 1.0, shown("Counted from", "", "")[""])

		// At these prices an MB-second costs 1 and a vcore-second 1000.
		maps.Copy(values, boardVariables{"user": "etl", "gb_hour": "3686400", "vcore_hour": "3600000"})
		require.InDelta(t, megabytes["etl"]+1000*vcores["etl"], shown("Cost", "", "")[""], (workloadMB+1000*workloadVcores)*doubt)
	}

	tooEarly := board.open(p, m.start.at.Add(-time.Hour), m.end.at)
	require.Zero(t, p.instant(tooEarly.expand(t, board.find(t, "Counted from", "").Expr), m.end.at)[0].Value.value)
}

// usageFigures returns what `clew usage` prints, by field and then by key.
func (m *monitored) usageFigures(t *testing.T, by string, from, to time.Time) map[string]map[string]float64 {
	var rows []map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(m.must("usage", "--json", "--by", by, "--since", rfc3339(from), "--until", rfc3339(to))), &rows))
	figures := map[string]map[string]float64{}
	for _, row := range rows {
		var key string
		require.NoError(t, json.Unmarshal(row["key"], &key))
		delete(row, "key")
		for field, raw := range row {
			var figure float64
			require.NoError(t, json.Unmarshal(raw, &figure))
			if figures[field] == nil {
				figures[field] = map[string]float64{}
			}
			figures[field][key] = figure
		}
	}
	return figures
}

// checkAlerts ties the rules to the real manager, since promtool tries them on series that the cases make up.
func (m *monitored) checkAlerts(t *testing.T) {
	p := &prometheusPeer{t, m.prometheus.url}
	loaded := askPrometheus[struct {
		Groups []struct {
			Rules []struct{ Name, Query string }
		}
	}](p, "rules", nil)
	var met []string
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			for _, selector := range regexp.MustCompile(`clew_\w+({[^}]*})?`).FindAllString(rule.Query, -1) {
				require.NotEmpty(t, p.instant(selector, m.end.at), "%s reads %s", rule.Name, selector)
			}
			if len(p.over(rule.Query, m.start.at, m.end.at.Add(scrapeInterval), scrapeInterval/2)) > 0 {
				met = append(met, rule.Name)
			}
		}
	}
	require.ElementsMatch(t, []string{"ClewQueueFull", "ClewQueueStarved", "ClewNodeLost", "ClewNodeUnhealthy", "ClewNoLeader"}, met)
}

// spanSink is an OTLP collector that keeps the names and the texts of spans.
type spanSink struct {
	*httptest.Server
	down  atomic.Bool
	mu    sync.Mutex
	spans []sunkSpan
}

type sunkSpan struct {
	service, name string
	texts         map[string]string
}

func newSpanSink(t testing.TB) *spanSink {
	sink := &spanSink{}
	sink.Server = httptest.NewServer(sink)
	t.Cleanup(sink.Close)
	return sink
}

func (s *spanSink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collectorpb.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if s.down.Load() || err != nil || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	texts := func(attributes []*commonpb.KeyValue) map[string]string {
		found := map[string]string{}
		for _, attribute := range attributes {
			found[attribute.GetKey()] = attribute.GetValue().GetStringValue()
		}
		return found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				s.spans = append(s.spans, sunkSpan{texts(resource.GetResource().GetAttributes())["service.name"], span.GetName(), texts(span.GetAttributes())})
			}
		}
	}
}

// has reports whether one span has all the tags and, unless that is empty, the name.
func (s *spanSink) has(service, name string, tags map[string]string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.spans, func(span sunkSpan) bool {
		for key, value := range tags {
			if span.texts[key] != value {
				return false
			}
		}
		return span.service == service && (name == "" || span.name == name)
	})
}
