package telemetry

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/clew/clew/api"
)

const (
	scopeName = "github.com/clew/clew/telemetry"
	// flagSampled is the W3C trace flag.
	flagSampled = 1
)

// toOTLP converts a finished span. The same span always gives the same bytes.
func toOTLP(traceID []byte, span *api.Span) *tracepb.Span {
	out := &tracepb.Span{
		TraceId: traceID, SpanId: span.GetId(), ParentSpanId: span.GetParentId(), Flags: flagSampled,
		Name: span.GetName(), Kind: tracepb.Span_SPAN_KIND_INTERNAL,
		StartTimeUnixNano: uint64(span.GetStartedMs() * int64(time.Millisecond)),
		EndTimeUnixNano:   uint64(span.GetEndedMs() * int64(time.Millisecond)),
	}
	// Jaeger warns of a "negative duration" on a span that took no time, as a prompt grant's wait does.
	out.EndTimeUnixNano = max(out.EndTimeUnixNano, out.StartTimeUnixNano+1)
	if span.GetName() == nameApplication {
		out.Kind = tracepb.Span_SPAN_KIND_SERVER
	}
	out.Attributes = make([]*commonpb.KeyValue, 0, len(span.GetAttributes()))
	for key, text := range span.GetAttributes() {
		out.Attributes = append(out.Attributes, keyValue(key, text))
	}
	slices.SortFunc(out.Attributes, func(a, b *commonpb.KeyValue) int { return strings.Compare(a.GetKey(), b.GetKey()) })
	for _, link := range span.GetLinks() {
		out.Links = append(out.Links, &tracepb.Span_Link{TraceId: link.GetTraceId(), SpanId: link.GetSpanId(), Flags: flagSampled})
	}
	if span.GetError() != "" {
		out.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: span.GetError()}
	}
	return out
}

func keyValue(key, text string) *commonpb.KeyValue {
	parts := &struct { // One allocation for three.
		pair  commonpb.KeyValue
		value commonpb.AnyValue
		text  commonpb.AnyValue_StringValue
	}{}
	value := &parts.value
	parts.pair.Key, parts.pair.Value, value.Value, parts.text.StringValue = key, value, &parts.text, text
	if wholeKeys[key] || strings.HasPrefix(key, keyNamedResource) {
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			value.Value = &commonpb.AnyValue_IntValue{IntValue: number}
		}
	} else if decimalKeys[key] {
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			value.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: number}
		}
	}
	return &parts.pair
}

func resourceToOTLP(described *resource.Resource) *resourcepb.Resource {
	out := &resourcepb.Resource{}
	for _, pair := range described.Attributes() {
		// Text that is not UTF-8 cannot be encoded, and would fail every upload.
		out.Attributes = append(out.Attributes, keyValue(strings.ToValidUTF8(string(pair.Key), "?"), strings.ToValidUTF8(pair.Value.AsString(), "?")))
	}
	return out
}
