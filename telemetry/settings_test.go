package telemetry

import (
	"encoding/pem"
	"log/slog"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/clew/clew/internal/testotlp"
)

// These cases only resolve names. Nothing is dialled.
func TestDestinations(t *testing.T) {
	type routes = map[signal]destination
	both := func(base string) routes {
		return routes{signalTraces: {url: base + "/v1/traces"}, signalMetrics: {url: base + "/v1/metrics"}}
	}
	for name, c := range map[string]struct {
		flag, env string
		want      routes
		warning   string
	}{
		"nothing":                {want: routes{}},
		"no default endpoint":    {env: "OTEL_TRACES_EXPORTER=otlp OTEL_EXPORTER_OTLP_PROTOCOL=grpc", want: routes{}, warning: "nothing is sent without --otlp"},
		"flag":                   {flag: "http://a:1/", want: both("http://a:1")},
		"flag with a prefix":     {flag: "https://a/otlp", want: both("https://a/otlp")},
		"flag with traces' path": {flag: "http://a:1/v1/traces", want: both("http://a:1")},
		"flag wins":              {flag: "http://a:1", env: "OTEL_EXPORTER_OTLP_ENDPOINT=http://b OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://c/x", want: both("http://a:1")},
		"common endpoint":        {env: "OTEL_EXPORTER_OTLP_ENDPOINT=http://b", want: both("http://b")},
		"signal's endpoint":      {env: "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://c/x", want: routes{signalTraces: {url: "http://c/x"}}},
		"protocol by signal": {flag: "http://a:1", env: "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf",
			want: routes{signalTraces: {url: "http://a:1", grpc: true}, signalMetrics: {url: "http://a:1/v1/metrics"}}},
		"disabled":         {flag: "http://a:1", env: "OTEL_SDK_DISABLED=TRUE", warning: "--otlp is ignored"},
		"no traces":        {flag: "http://a:1", env: "OTEL_TRACES_EXPORTER=none", want: routes{signalMetrics: {url: "http://a:1/v1/metrics"}}},
		"only scraped":     {flag: "http://a:1", env: "OTEL_METRICS_EXPORTER=prometheus", want: routes{signalTraces: {url: "http://a:1/v1/traces"}}},
		"unknown exporter": {flag: "http://a:1", env: "OTEL_TRACES_EXPORTER=zipkin,otlp", want: both("http://a:1"), warning: "zipkin"},
		"unknown protocol": {flag: "http://a:1", env: "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", want: both("http://a:1"), warning: "http/json"},
		"bad compression":  {flag: "http://a:1", env: "OTEL_EXPORTER_OTLP_COMPRESSION=zstd", want: both("http://a:1"), warning: "zstd"},
		"unused setting":   {flag: "http://a:1", env: "OTEL_TRACES_SAMPLER=hunter2", want: both("http://a:1"), warning: "OTEL_TRACES_SAMPLER"},
		"endpoint, no URL": {env: "OTEL_EXPORTER_OTLP_ENDPOINT=b:4317", want: routes{}, warning: "must be an http or https URL"},
		"gRPC's bare address": {env: "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_ENDPOINT=b:4317 OTEL_EXPORTER_OTLP_TRACES_INSECURE=True",
			want: routes{signalTraces: {url: "http://b:4317", grpc: true}, signalMetrics: {url: "https://b:4317", grpc: true}}},
		"a scheme wins": {env: "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://b OTEL_EXPORTER_OTLP_INSECURE=true",
			want: routes{signalTraces: {url: "https://b", grpc: true}}},
		"bare password":     {env: "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_ENDPOINT=me:hunter2@b", want: routes{}, warning: "OTEL_EXPORTER_OTLP_HEADERS"},
		"endpoint password": {env: "OTEL_EXPORTER_OTLP_ENDPOINT=http://me:hunter2@b", want: routes{}, warning: "OTEL_EXPORTER_OTLP_HEADERS"},
	} {
		t.Run(name, func(t *testing.T) {
			for entry := range strings.FieldsSeq(c.env) {
				variable, value, _ := strings.Cut(entry, "=")
				t.Setenv(variable, value)
			}
			var logs strings.Builder
			got, err := destinations(c.flag, slog.New(slog.NewTextHandler(&logs, nil)))
			require.NoError(t, err)
			require.Equal(t, c.want, got)
			require.Contains(t, logs.String(), c.warning)
			require.Equal(t, min(len(c.warning), 1), strings.Count(logs.String(), "\n"), logs.String())
			require.NotContains(t, logs.String(), "hunter2")
		})
	}
	for _, flag := range []string{"collector:4318", "ftp://a", "http://", "http://a/?key=hunter2", "http://me:hunter2@a", "http://a b"} {
		_, err := destinations(flag, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, "--otlp must", flag)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestWithoutAnEndpointThereIsNoClient(t *testing.T) {
	r := generated(t, 1).start("")
	require.Nil(t, r.exporter)
	require.Nil(t, r.metrics.pusher)
}

func TestStandardSettingsReachTheCollector(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, collector *testotlp.Collector) {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
		t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc")
		t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
		t.Setenv("OTEL_SERVICE_NAME", "batch")
		t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test")
		r := generated(t, 5).start("")
		r.awaitExport()
		requireSameSpans(t, r.drawn(), collector.Spans())
		upload := collector.Uploads()[0]
		require.Equal(t, []string{"Bearer abc"}, upload.Headers["authorization"])
		require.Equal(t, map[string]string{"service.name": "batch", "deployment.environment.name": "test"}, upload.Resource)
		if upload.Headers["content-type"][0] != "application/grpc" { // gRPC keeps this header to itself.
			require.Equal(t, []string{"gzip"}, upload.Headers["content-encoding"])
		}
		require.Empty(t, r.logs.String())
	})
}

func TestABareAddressReachesAPlainGRPCCollector(t *testing.T) {
	collector := testotlp.Start(t, testotlp.GRPC)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", strings.TrimPrefix(collector.URL, "http://"))
	t.Setenv("OTEL_EXPORTER_OTLP_INSECURE", "true")
	r := generated(t, 2).start("")
	r.awaitExport()
	requireSameSpans(t, r.drawn(), collector.Spans())
}

func TestCollectorBehindTLS(t *testing.T) {
	collector := testotlp.Start(t, testotlp.HTTP)
	plain, err := url.Parse(collector.URL)
	require.NoError(t, err)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(plain))
	t.Cleanup(front.Close)
	certificate := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", certificate)
	r := generated(t, 2).start(front.URL)
	r.awaitExport()
	requireSameSpans(t, r.drawn(), collector.Spans())
}
