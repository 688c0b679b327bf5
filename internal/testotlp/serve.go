package testotlp

import (
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // Lets the server read compressed requests.
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Start listens on a free port.
func Start(t testing.TB, protocol Protocol) *Collector {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &Collector{URL: "http://" + listener.Addr().String(), t: t, gate: &gate{Listener: listener}, spans: map[string]*tracepb.Span{}}
	if protocol == GRPC {
		server := grpc.NewServer(grpc.WaitForHandlers(true))
		traceservice.RegisterTraceServiceServer(server, traceServer{collector: c})
		metricsservice.RegisterMetricsServiceServer(server, metricsServer{collector: c})
		go func() { _ = server.Serve(c.gate) }()
		t.Cleanup(server.Stop)
		return c
	}
	routes := http.NewServeMux()
	routes.Handle("POST /v1/traces", overHTTP(c.takeSpans))
	routes.Handle("POST /v1/metrics", overHTTP(c.takeMetrics))
	server := &http.Server{Handler: routes}
	go func() { _ = server.Serve(c.gate) }()
	t.Cleanup(func() { _ = server.Close() })
	return c
}

type traceServer struct {
	traceservice.UnimplementedTraceServiceServer
	collector *Collector
}

func (s traceServer) Export(ctx context.Context, request *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	headers, _ := metadata.FromIncomingContext(ctx)
	return s.collector.takeSpans(ctx, headers, request)
}

type metricsServer struct {
	metricsservice.UnimplementedMetricsServiceServer
	collector *Collector
}

func (s metricsServer) Export(ctx context.Context, request *metricsservice.ExportMetricsServiceRequest) (*metricsservice.ExportMetricsServiceResponse, error) {
	return s.collector.takeMetrics(ctx, nil, request)
}

var httpCodes = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.Unauthenticated: http.StatusUnauthorized,
	codes.Unimplemented: http.StatusNotFound, codes.ResourceExhausted: http.StatusRequestEntityTooLarge,
	codes.Internal: http.StatusInternalServerError, codes.Unavailable: http.StatusServiceUnavailable,
}

func overHTTP[Request, Response proto.Message](take func(context.Context, map[string][]string, Request) (Response, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		request = request.ProtoReflect().New().Interface().(Request)
		if err := readBody(r, request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		headers := map[string][]string{}
		for name, values := range r.Header {
			headers[strings.ToLower(name)] = values
		}
		response, err := take(r.Context(), headers, request)
		if err != nil {
			http.Error(w, err.Error(), httpCodes[status.Code(err)])
			return
		}
		body, _ := proto.Marshal(response) // It holds a number and a constant.
		w.Header().Set("Content-Type", "application/x-protobuf")
		_, _ = w.Write(body)
	}
}

func readBody(r *http.Request, into proto.Message) (err error) {
	var reader io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if reader, err = gzip.NewReader(r.Body); err != nil {
			return err
		}
	}
	body, err := io.ReadAll(reader)
	if err != nil {
		return err
	}
	return proto.Unmarshal(body, into)
}

// gate is a listener that can break its connections.
type gate struct {
	net.Listener
	mu       sync.Mutex
	down     bool
	accepted []net.Conn
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		connection, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		g.mu.Lock()
		down := g.down
		g.accepted = append(g.accepted, connection)
		g.mu.Unlock()
		if !down {
			return connection, nil
		}
		_ = connection.Close()
	}
}

func (g *gate) setDown(down bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.down = down; down {
		for _, connection := range g.accepted {
			_ = connection.Close()
		}
		g.accepted = nil
	}
}
