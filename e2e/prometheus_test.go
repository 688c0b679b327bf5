package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testpeer"
)

const scrapeInterval = 500 * time.Millisecond

// deployed returns a file of the project, with each old text replaced by the new one that follows it.
func deployed(t testing.TB, path string, oldNew ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", path))
	require.NoError(t, err)
	for i := 0; i < len(oldNew); i += 2 {
		require.Contains(t, string(content), oldNew[i], path)
	}
	return strings.NewReplacer(oldNew...).Replace(string(content))
}

func freeAddress(t testing.TB) string { return fmt.Sprintf("127.0.0.1:%d", testpeer.FreePort(t)) }

// fetchURL returns a URL's status and body, or 0 and the error.
func fetchURL(address string) (int, string) {
	response, err := (&http.Client{Timeout: patience}).Get(address)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

// awaitHealthy waits until a server's health check passes.
func (p *process) awaitHealthy(address string) {
	p.t.Helper()
	eventually(p.t, address+" answers", func() bool {
		require.True(p.t, p.running(), "%q ended: %s", p.cmd.Args, p.stderr.String())
		status, _ := fetchURL(address)
		return status == http.StatusOK
	})
}

// prometheusPeer is real Prometheus, with the configuration and the rules that compose.yaml gives it.
type prometheusPeer struct {
	t   testing.TB
	url string
}

func startPrometheus(c *testCluster) *prometheusPeer {
	c.write("prometheus/alerts.yml", deployed(c.t, "grafana/alerts.yml"))
	config := c.write("prometheus/prometheus.yml", deployed(c.t, "deploy/prometheus.yml",
		"scrape_interval: 5s", "scrape_interval: "+scrapeInterval.String(),
		"manager:8088", strings.TrimPrefix(c.url, "http://"),
		"/tokens/prometheus/prometheus.token", c.write("prometheus.token", c.must("token", "--data", c.data, "--metrics"))))
	address := freeAddress(c.t)
	cmd := exec.Command(testpeer.Program(c.t, "prometheus"), "--config.file", config, "--web.listen-address", address,
		"--storage.tsdb.path", c.path("prometheus", "data"), "--enable-feature", "exemplar-storage")
	cmd.Dir, cmd.Env = c.dir, c.env
	c.startCommand(cmd).awaitHealthy("http://" + address + "/-/ready")
	return &prometheusPeer{c.t, "http://" + address}
}

// signedToken returns the file of a new token for a user who is no administrator.
func (c *testCluster) signedToken(user string) string {
	return c.write(user+".token", c.must("token", "--data", c.data, "--user", user))
}

func askPrometheus[T any](p *prometheusPeer, path string, parameters url.Values) T {
	p.t.Helper()
	status, body := fetchURL(p.url + "/api/v1/" + path + "?" + parameters.Encode())
	require.Equal(p.t, http.StatusOK, status, "%s: %s", parameters, body)
	var answer struct{ Data T }
	require.NoError(p.t, json.Unmarshal([]byte(body), &answer))
	return answer.Data
}

type promSample struct {
	at    time.Time
	value float64
}

func (s *promSample) UnmarshalJSON(data []byte) error {
	at, value, _ := strings.Cut(strings.Trim(string(data), "[]"), ",")
	seconds, err := strconv.ParseFloat(at, 64)
	if err == nil {
		s.at = time.UnixMilli(int64(math.Round(seconds * 1000)))
		s.value, err = strconv.ParseFloat(strings.Trim(value, `"`), 64)
	}
	return err
}

type promSeries struct {
	Metric map[string]string
	Value  promSample   // Of an instant.
	Values []promSample // Of a range.
}

func rfc3339(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

func (p *prometheusPeer) instant(expr string, at time.Time) []promSeries {
	p.t.Helper()
	return askPrometheus[struct{ Result []promSeries }](p, "query", url.Values{"query": {expr}, "time": {rfc3339(at)}}).Result
}

func (p *prometheusPeer) over(expr string, from, to time.Time, step time.Duration) []promSeries {
	p.t.Helper()
	return askPrometheus[struct{ Result []promSeries }](p, "query_range", url.Values{"query": {expr},
		"start": {rfc3339(from)}, "end": {rfc3339(to)}, "step": {fmt.Sprint(step.Milliseconds(), "ms")}}).Result
}

// scrape is a moment just after a scrape began. The manager answered it within doubt of that moment.
type scrape struct {
	at    time.Time
	doubt time.Duration
}

// awaitScrape waits for a scrape that begins after this call, and whose samples make the condition true.
func (p *prometheusPeer) awaitScrape(condition string) (found scrape) {
	p.t.Helper()
	const margin = 10 * time.Millisecond // Prometheus may move a scrape's time a little, to keep intervals even.
	after := time.Now().Add(margin)
	eventually(p.t, "a scrape finds "+condition, func() bool {
		for _, series := range p.instant("scrape_duration_seconds[1m]", time.Now()) {
			last := series.Values[len(series.Values)-1]
			found = scrape{last.at.Add(margin), time.Duration(last.value*float64(time.Second)) + 2*margin}
			return last.at.After(after) && len(p.instant(condition, found.at)) > 0
		}
		return false
	})
	return found
}
