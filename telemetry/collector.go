package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/clew/clew/api"
	"github.com/clew/clew/internal/text"
)

const (
	// maxBatchSpans makes an upload about 200 KiB, and under gRPC's usual limit of 4 MiB however long its texts are.
	maxBatchSpans = 512
	// reportEvery spaces out the log lines about a collector that stays broken.
	reportEvery = 10 * time.Minute
)

// reconnect keeps gRPC from staying away for two minutes after an outage.
var reconnect = grpc.WithConnectParams(grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 250 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 5 * time.Second},
	MinConnectTimeout: 20 * time.Second,
})

// collector uploads spans, and keeps the score. Any goroutine may use it.
type collector struct {
	client   otlptrace.Client
	url      string
	resource *resourcepb.Resource
	logger   *slog.Logger

	exported, refused, failures atomic.Int64
	// askedAt is when the upload that is still unanswered began, in Unix nanoseconds, or 0.
	askedAt atomic.Int64
	down    atomic.Bool
	// reported says that the present outage is in the log, so that its end belongs there too.
	reported          atomic.Bool
	outages, refusals throttle
}

func newCollector(ctx context.Context, to destination, described *resource.Resource, logger *slog.Logger) (*collector, error) {
	// The clients' own retries give up after a minute, and hide a dead collector meanwhile.
	var client otlptrace.Client
	if to.grpc {
		client = otlptracegrpc.NewClient(otlptracegrpc.WithEndpointURL(to.url), otlptracegrpc.WithRetry(otlptracegrpc.RetryConfig{}),
			otlptracegrpc.WithDialOption(reconnect))
	} else {
		client = otlptracehttp.NewClient(otlptracehttp.WithEndpointURL(to.url), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}),
			otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf))
	}
	if err := client.Start(ctx); err != nil {
		return nil, fmt.Errorf("exporting traces to %s: %w", to.url, err)
	}
	return &collector{client: client, url: to.url, resource: resourceToOTLP(described), logger: logger}, nil
}

// retryPolicy decides on an upload that failed with an outage or an unclear fault, on its nth try.
// It waits and returns nil for another try, errGiveUp to count the batch as refused, or an error to stop.
type retryPolicy func(ctx context.Context, kind fault, tries int, cause error) error

// deliver returns once the collector has taken each span or refused it for good, and says how many it took.
func (c *collector) deliver(ctx context.Context, spans []*tracepb.Span, retry retryPolicy) (taken int, err error) {
	for tries := 1; ; tries++ {
		cause := c.upload(ctx, spans)
		if cause == nil {
			return c.settle(len(spans), 0, nil), nil
		} else if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		kind, rejected := classify(cause)
		switch {
		case kind == faultPartial:
			return c.settle(len(spans), min(rejected, len(spans)), cause), nil
		case kind == faultTooLarge && len(spans) > 1:
			first, err := c.deliver(ctx, spans[:len(spans)/2], retry)
			if err != nil {
				return first, err
			}
			second, err := c.deliver(ctx, spans[len(spans)/2:], retry)
			return first + second, err
		case kind == faultTooLarge, kind == faultInvalid:
			c.failures.Add(1)
			return c.settle(len(spans), len(spans), cause), nil
		}
		c.failures.Add(1)
		if c.down.Store(true); c.outages.due() {
			c.reported.Store(true)
			c.logger.Warn("the collector takes no spans; they stay in the log until it does", "url", c.url, "error", brief(cause))
		}
		if err := retry(ctx, kind, tries, cause); errors.Is(err, errGiveUp) {
			return c.settle(len(spans), len(spans), cause), nil
		} else if err != nil {
			return 0, err
		}
	}
}

var errGiveUp = errors.New("the batch is given up")

func (c *collector) upload(ctx context.Context, spans []*tracepb.Span) error {
	c.askedAt.Store(time.Now().UnixNano())
	defer c.askedAt.Store(0)
	return c.client.UploadTraces(ctx, []*tracepb.ResourceSpans{{
		Resource:   c.resource,
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: scopeName}, Spans: spans}},
	}})
}

func (c *collector) settle(sent, refused int, cause error) (taken int) {
	c.exported.Add(int64(sent - refused))
	if total := c.refused.Add(int64(refused)); refused > 0 && c.refusals.due() {
		c.logger.Warn("the collector refused spans for good; `clew trace --export` sends them again",
			"url", c.url, "spans", refused, "total", total, "error", brief(cause))
	}
	if c.down.Store(false); c.reported.Swap(false) {
		c.logger.Info("the collector answers again", "url", c.url)
	}
	return sent - refused
}

// unresponsive reports whether the last upload failed, or the present one has gone unanswered for some time.
func (c *collector) unresponsive(patience time.Duration) bool {
	askedAt := c.askedAt.Load()
	return c.down.Load() || askedAt != 0 && time.Since(time.Unix(0, askedAt)) > patience
}

// brief cuts an error, which may quote megabytes of a collector's answer.
func brief(err error) string { return text.Line(text.Cut(err.Error(), 300)) }

// throttle lets one message through in each reportEvery.
type throttle struct{ next atomic.Int64 }

func (t *throttle) due() bool {
	now, next := time.Now(), t.next.Load()
	return now.UnixNano() >= next && t.next.CompareAndSwap(next, now.Add(reportEvery).UnixNano())
}

// batch gathers spans for one goroutine, and delivers them whenever it is full.
type batch struct {
	to    *collector
	retry retryPolicy
	spans []*tracepb.Span
	// sent counts the spans that were delivered, and taken those of them that were not refused.
	sent, taken int
}

// add takes the finished ones among some spans.
func (b *batch) add(ctx context.Context, traceID []byte, spans ...*api.Span) error {
	for _, span := range spans {
		if isOpen(span) {
			continue
		}
		if b.spans = append(b.spans, toOTLP(traceID, span)); len(b.spans) == maxBatchSpans {
			if err := b.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) flush(ctx context.Context) error {
	if len(b.spans) == 0 {
		return nil
	}
	taken, err := b.to.deliver(ctx, b.spans, b.retry)
	b.sent, b.taken, b.spans = b.sent+len(b.spans), b.taken+taken, nil
	return err
}
