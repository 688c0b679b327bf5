package telemetry

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/otlptranslator"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
)

const (
	// maxSeries is the SDK's limit for one instrument. The bounds on labels keep each below it.
	maxSeries = 20_000
	// maxScrapes is how many scrapes are answered at once. Further ones get 503.
	maxScrapes = 8
)

// metrics is one set of instruments, read by Prometheus and by OTLP alike.
type metrics struct {
	provider *sdkmetric.MeterProvider
	handler  http.Handler
	pusher   *pusher // Nil if metrics are only scraped.

	commitDuration metric.Float64Histogram
	events         metric.Int64Counter
}

func newMetrics(ctx context.Context, options Options, routes map[signal]destination, described *resource.Resource, spans *exporter) (*metrics, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo(),
		otelprometheus.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithSuffixes))
	if err != nil {
		return nil, err
	}
	m := &metrics{handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		EnableOpenMetrics: true, MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError,
	})}
	settings := []sdkmetric.Option{sdkmetric.WithReader(scraped), sdkmetric.WithCardinalityLimit(maxSeries)}
	if to, ok := routes[signalMetrics]; ok {
		if m.pusher, err = newPusher(ctx, to, options.Logger); err != nil {
			return nil, err
		}
		settings = append(settings, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(m.pusher)), sdkmetric.WithResource(withInstance(described, options.Dir)))
	}
	m.provider = sdkmetric.NewMeterProvider(settings...)

	in := &instruments{meter: m.provider.Meter(scopeName)}
	m.commitDuration = in.seconds("clew.log.commit.duration", "How long a commit took to win.",
		.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10)
	m.events = in.counter("clew.log.events", "Events that this manager committed.")
	m.events.Add(ctx, 0)

	queues := &queueLabels{}
	transitions := newTransitions(in, options.Manager, queues)
	health := newHealth(in, options, spans, m.pusher)
	levels := newLevels(in, options, queues)
	usage := newUsage(in, options.Projections, filepath.Join(options.Dir, usageFile), options.Logger)
	_, err = in.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		health.observe(ctx, o)
		if !options.Manager.Leading() {
			return nil
		}
		queues := options.Manager.Queues()
		transitions.announce(ctx, queues)
		levels.observeScheduler(o, queues)
		if caughtUp(ctx, options) {
			levels.observeState(o, queues)
			usage.observe(o)
		}
		return nil
	}, in.observables...)
	if err := errors.Join(err, in.err); err != nil {
		m.close(ctx, false)
		return nil, err
	}
	options.Projections.Watch(transitions.observe)
	return m, nil
}

// caughtUp waits briefly for the projections to reach what the manager has committed.
func caughtUp(ctx context.Context, options Options) bool {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	return options.Projections.Await(ctx, options.Manager.Committed().Slot) == nil
}

// close pushes once more, if asked to and the last push went well.
func (m *metrics) close(ctx context.Context, push bool) {
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	if m.pusher != nil && (!push || m.pusher.failing.Load()) {
		cancel()
	}
	_ = m.provider.Shutdown(ctx) // The pusher reports a failed push.
}

// instruments makes instruments, and gathers the errors and what the callback will observe.
type instruments struct {
	meter       metric.Meter
	observables []metric.Observable
	err         error
}

func (in *instruments) counter(name, description string) metric.Int64Counter {
	made, err := in.meter.Int64Counter(name, metric.WithDescription(description))
	in.err = errors.Join(in.err, err)
	return made
}

func (in *instruments) fractionCounter(name, description string) metric.Float64Counter {
	made, err := in.meter.Float64Counter(name, metric.WithDescription(description))
	in.err = errors.Join(in.err, err)
	return made
}

func (in *instruments) seconds(name, description string, bounds ...float64) metric.Float64Histogram {
	made, err := in.meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(bounds...))
	in.err = errors.Join(in.err, err)
	return made
}

func (in *instruments) gauge(name, description string) metric.Float64Observable {
	made, err := in.meter.Float64ObservableGauge(name, metric.WithDescription(description))
	in.observables, in.err = append(in.observables, made), errors.Join(in.err, err)
	return made
}

// total is a counter whose value is kept elsewhere.
func (in *instruments) total(name, description string) metric.Float64Observable {
	made, err := in.meter.Float64ObservableCounter(name, metric.WithDescription(description))
	in.observables, in.err = append(in.observables, made), errors.Join(in.err, err)
	return made
}
