# Takes spans from the control plane, which also passes on those of workers and runners, and gives them to Jaeger.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 400, spike_limit_mib: 100}
  # Jaeger refuses a message of more than 4 MiB, and a rollout to a large fleet makes thousands of spans at once.
  batch: {timeout: 1s, send_batch_size: 1024, send_batch_max_size: 1024}

exporters:
  otlp:
    endpoint: jaeger:4317
    tls: {insecure: true}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp]
