package telemetry

import "go.opentelemetry.io/otel/metric"

// Meter makes further instruments, which are scraped and sent with the manager's own.
func (t *Telemetry) Meter() metric.Meter { return t.metrics.provider.Meter(scopeName) }
