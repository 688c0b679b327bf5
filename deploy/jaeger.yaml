# Jaeger with its traces in memory. They are lost when it restarts; clew's log still has them.
receivers:
  otlp:
    protocols:
      http: {endpoint: "0.0.0.0:4318"}

exporters:
  jaeger_storage_exporter: {trace_storage: traces}

extensions:
  jaeger_storage:
    backends:
      traces:
        memory: {max_traces: 20000}
  jaeger_query:
    storage: {traces: traces}
    http: {endpoint: "0.0.0.0:16686"}
    grpc: {endpoint: "127.0.0.1:16685"}
  healthcheckv2:
    use_v2: true
    http: {endpoint: "127.0.0.1:13133"}

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    # No batch processor: clew sends batches, and moves on once one is answered, so the answer should mean stored.
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}
