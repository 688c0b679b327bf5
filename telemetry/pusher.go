package telemetry

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
)

// pusher sends metrics by OTLP, and reports its own failures, sparingly. It never retries: the
// values are cumulative, so the next push makes up for a lost one.
type pusher struct {
	sdkmetric.Exporter
	url    string
	logger *slog.Logger

	failing   atomic.Bool
	failures  atomic.Int64
	reports   throttle
	noService sync.Once
}

func newPusher(ctx context.Context, to destination, logger *slog.Logger) (*pusher, error) {
	// As deltas, the usage counters would repeat all of history after each restart.
	cumulative := sdkmetric.DefaultTemporalitySelector
	p := &pusher{url: to.url, logger: logger}
	var err error
	if to.grpc {
		p.Exporter, err = otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(to.url), otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{}),
			otlpmetricgrpc.WithTemporalitySelector(cumulative), otlpmetricgrpc.WithDialOption(reconnect))
	} else {
		p.Exporter, err = otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(to.url), otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{}),
			otlpmetrichttp.WithTemporalitySelector(cumulative))
	}
	if err != nil {
		return nil, fmt.Errorf("exporting metrics to %s: %w", to.url, err)
	}
	return p, nil
}

// Export returns no error, which the SDK would print at every interval.
func (p *pusher) Export(ctx context.Context, data *metricdata.ResourceMetrics) error {
	err := p.Exporter.Export(ctx, data)
	p.failing.Store(err != nil)
	if err == nil || context.Cause(ctx) == context.Canceled { //nolint:errorlint // Closing cancels with no other cause.
		return nil
	}
	if kind, _ := classify(err); kind == faultNoService {
		p.noService.Do(func() {
			p.logger.Info("the collector takes no metrics; scrape /metrics instead, and set OTEL_METRICS_EXPORTER=none", "url", p.url)
		})
		return nil
	}
	if p.failures.Add(1); p.reports.due() {
		p.logger.Warn("metrics cannot be sent to the collector", "url", p.url, "error", brief(err))
	}
	return nil
}

// withInstance tells managers apart, as Prometheus does by their address. The id survives a
// restart, and OTEL_RESOURCE_ATTRIBUTES may give another.
func withInstance(described *resource.Resource, dir string) *resource.Resource {
	host, _ := os.Hostname() // The folder alone still makes an id.
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	sum := sha256.Sum256([]byte(dir))
	instance := attribute.String("service.instance.id", fmt.Sprintf("%s-%x", host, sum[:4]))
	return resource.NewSchemaless(append([]attribute.KeyValue{instance}, described.Attributes()...)...)
}
