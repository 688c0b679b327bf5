// Package testotlp is an OTLP collector for tests. It listens on loopback, speaks HTTP or gRPC,
// keeps what it takes, and fails on request.
package testotlp

import (
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"testing"

	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Protocol is a value of OTEL_EXPORTER_OTLP_PROTOCOL.
type Protocol string

const (
	HTTP Protocol = "http/protobuf"
	GRPC Protocol = "grpc"
)

// Judge decides on an upload of spans. It takes all but the last rejected ones, or none if it
// returns a gRPC status, which HTTP clients get as the matching code.
type Judge func(ctx context.Context, spans []*tracepb.Span) (rejected int, err error)

// Hang never answers.
func Hang(ctx context.Context, _ []*tracepb.Span) (int, error) {
	<-ctx.Done()
	return 0, status.Error(codes.Unavailable, "the client has left")
}

// Refuse answers every upload with a code.
func Refuse(code codes.Code) Judge {
	return func(context.Context, []*tracepb.Span) (int, error) {
		return 0, status.Error(code, "refused by the test")
	}
}

// Upload describes one request with spans, taken or not.
type Upload struct {
	Spans    int
	Headers  map[string][]string // With names in lower case.
	Resource map[string]string
}

// Collector is safe for concurrent use. It stops when its test ends.
type Collector struct {
	URL string

	t    testing.TB
	gate *gate

	mu           sync.Mutex
	judge        Judge
	spans        map[string]*tracepb.Span
	repeats      int
	uploads      []Upload
	tracesOnly   bool
	metricPushes int
	metrics      *metricspb.ResourceMetrics
}

// Judge replaces the judge. With nil, everything is taken.
func (c *Collector) Judge(judge Judge) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judge = judge
}

// TakeOnlyTraces makes it answer metrics as a trace store does: there is no such service.
func (c *Collector) TakeOnlyTraces() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tracesOnly = true
}

// SetDown breaks every connection, new ones too, until it is given false. The port stays the collector's.
func (c *Collector) SetDown(down bool) { c.gate.setDown(down) }

// Key names a span among those of all traces.
func Key(traceID, spanID []byte) string {
	return hex.EncodeToString(traceID) + "/" + hex.EncodeToString(spanID)
}

// Spans returns what has been taken, by Key. A repeat that differs from the first fails the test.
func (c *Collector) Spans() map[string]*tracepb.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.spans)
}

// Repeats counts the spans that were taken more than once.
func (c *Collector) Repeats() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.repeats
}

// Uploads lists the requests with spans that have arrived.
func (c *Collector) Uploads() []Upload {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.uploads)
}

// Metrics returns the last metrics that were taken, and how many pushes have arrived.
func (c *Collector) Metrics() (*metricspb.ResourceMetrics, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics, c.metricPushes
}

func (c *Collector) takeSpans(ctx context.Context, headers map[string][]string, request *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	var spans []*tracepb.Span
	upload := Upload{Headers: headers, Resource: map[string]string{}}
	for _, group := range request.GetResourceSpans() {
		for _, pair := range group.GetResource().GetAttributes() {
			upload.Resource[pair.GetKey()] = pair.GetValue().GetStringValue()
		}
		for _, scope := range group.GetScopeSpans() {
			spans = append(spans, scope.GetSpans()...)
		}
	}
	upload.Spans = len(spans)
	c.mu.Lock()
	c.uploads = append(c.uploads, upload)
	judge := c.judge
	c.mu.Unlock()

	response := &traceservice.ExportTraceServiceResponse{}
	if judge != nil {
		rejected, err := judge(ctx, spans)
		if err != nil {
			return nil, err
		}
		if spans = spans[:len(spans)-rejected]; rejected > 0 {
			response.PartialSuccess = &traceservice.ExportTracePartialSuccess{RejectedSpans: int64(rejected), ErrorMessage: "rejected by the test"}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, span := range spans {
		key := Key(span.GetTraceId(), span.GetSpanId())
		if first := c.spans[key]; first == nil {
			c.spans[key] = span
		} else if c.repeats++; !proto.Equal(first, span) {
			c.t.Errorf("a span was sent as\n%v\nand then as\n%v", first, span)
		}
	}
	return response, nil
}

func (c *Collector) takeMetrics(_ context.Context, _ map[string][]string, request *metricsservice.ExportMetricsServiceRequest) (*metricsservice.ExportMetricsServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.metricPushes++; c.tracesOnly {
		return nil, status.Error(codes.Unimplemented, "unknown service")
	}
	for _, group := range request.GetResourceMetrics() {
		c.metrics = group
	}
	return &metricsservice.ExportMetricsServiceResponse{}, nil
}
