# Tender on one machine, with two Kubernetes clusters to roll out to. docs/compose.md says how to use it.
name: tender

x-confined: &confined
  user: "65535:65535"
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}

x-image: &image
  image: ${TENDER_IMAGE:-tender:compose}
  # `setup` builds it for all.
  pull_policy: never

x-script: &script
  <<: *image
  # It gives each volume to the user that reads it.
  user: "0:0"
  cap_drop: [ALL]
  cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
  entrypoint: [bash]

x-service: &service
  <<: [*confined, *image]
  stop_grace_period: 30s
  healthcheck:
    # The image has no curl.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/7421 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP/1.. 200' <&3
    interval: 5s
    retries: 12
    start_period: 5m

x-settings: &settings
  TENDER_HEALTH_LISTEN: 0.0.0.0:7421
  TENDER_LOG_FORMAT: ${TENDER_LOG_FORMAT:-text}
  TENDER_NATS_URL: tls://nats:4222

x-control-settings: &control-settings
  <<: *settings
  TENDER_NATS_CREDENTIALS: /secrets/control.creds
  TENDER_KEYS_FILE: /secrets/keys.toml
  # A profile cannot set a variable, so spans are always offered. The dot keeps the name out of the search domains.
  OTEL_EXPORTER_OTLP_ENDPOINT: ${TENDER_OTLP_ENDPOINT-http://collector.:4318}

x-control: &control
  <<: *service
  depends_on: [nats]

x-worker-settings: &worker-settings
  <<: *settings
  TENDER_JOIN_TOKEN_FILE: /secrets/join.token
  TENDER_NATS_CREDENTIALS: /secrets/worker.creds

x-worker: &worker
  <<: *service
  command: [worker, --kubeconfig=/secrets/kubeconfig]
  environment: *worker-settings
  networks: [fleet]

x-api-server: &api-server
  <<: *confined
  image: ${KUBE_APISERVER_IMAGE:-registry.k8s.io/kube-apiserver:v1.34.3}
  # The image's program has this as a file capability, and cannot start without it.
  cap_add: [NET_BIND_SERVICE]
  entrypoint:
    - /usr/local/bin/kube-apiserver
    - --etcd-servers=http://etcd:2379
    - --endpoint-reconciler-type=none
    - --service-cluster-ip-range=10.96.0.0/16
    - --authorization-mode=RBAC
    - --token-auth-file=/secrets/tokens.csv
    - --tls-cert-file=/secrets/server.crt
    - --tls-private-key-file=/secrets/server.key
    - --service-account-issuer=https://kubernetes.default.svc
    - --service-account-key-file=/secrets/accounts.key
    - --service-account-signing-key-file=/secrets/accounts.key
  networks: [fleet, etcd]
  depends_on: [etcd]

x-controllers: &controllers
  <<: *confined
  image: ${KUBE_CONTROLLER_MANAGER_IMAGE:-registry.k8s.io/kube-controller-manager:v1.34.3}
  entrypoint:
    - /usr/local/bin/kube-controller-manager
    - --kubeconfig=/secrets/kubeconfig
    - --service-account-private-key-file=/secrets/accounts.key
    - --leader-elect=false
    - --secure-port=0
  networks: [fleet]

x-observer: &observer
  profiles: [observability]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped

services:
  setup:
    <<: *script
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [/scripts/setup.sh]
    environment:
      EDGE_EU_PORT: ${EDGE_EU_PORT:-7431}
      EDGE_JP_PORT: ${EDGE_JP_PORT:-7432}
    network_mode: none
    volumes:
      - ./deploy/compose:/scripts:ro
      - ./examples:/work/examples:ro
      - installation:/tender
      - nats:/volumes/nats
      - api:/volumes/api
      - gateway:/volumes/gateway
      - control:/volumes/control
      - client:/volumes/client
      - repositories:/volumes/repositories
      - etcd:/volumes/etcd
      - edge-eu:/volumes/edge-eu
      - edge-jp:/volumes/edge-jp
      - worker-edge-eu:/volumes/worker-edge-eu
      - worker-edge-jp:/volumes/worker-edge-jp

  nats:
    <<: *confined
    image: ${NATS_IMAGE:-nats:2.10.27}
    command: [--config, /tender/nats.conf]
    ports: ["127.0.0.1:${NATS_PORT:-7422}:4222"]
    networks: [default, fleet]
    volumes: [nats:/tender]

  api:
    <<: *control
    command: [api]
    environment:
      <<: *control-settings
      TENDER_CONFIG: /secrets/token.toml
      TENDER_ISSUER_FILE: /secrets/account.seed
      TENDER_LISTEN: 0.0.0.0:7420
      # No browser trusts the installation's authority. Workers and runners are not on this network.
      TENDER_ALLOW_PLAIN_HTTP: "true"
      TENDER_DRAIN_DELAY: 0s
      TENDER_TRACE_URL: http://localhost:${JAEGER_PORT:-16686}/trace/{trace_id}
    ports: ["127.0.0.1:${TENDER_PORT:-7420}:7420"]
    volumes: [api:/secrets:ro]

  gateway:
    <<: *control
    command: [gateway]
    environment:
      <<: *control-settings
      TENDER_ISSUER_FILE: /secrets/account.seed
      TENDER_REVOKER_FILE: /secrets/revoker.creds
    volumes: [gateway:/secrets:ro]

  scheduler:
    <<: *control
    command: [scheduler]
    environment:
      <<: *control-settings
      TENDER_POLL_INTERVAL: 15s
    volumes: [control:/secrets:ro]

  expander:
    <<: *control
    command: [expander]
    environment:
      <<: *control-settings
      TENDER_CACHE_DIR: /home/tender/cache
      TENDER_ALLOW_LOCAL_REPOSITORIES: "true"
    deploy: {replicas: 2}
    volumes: [control:/secrets:ro, repositories:/repositories:ro]

  join:
    <<: *script
    command: [/scripts/join.sh]
    environment:
      TENDER_CONFIG: /secrets/client.toml
      MGMT_HANDLE: ${MGMT_HANDLE:-mgmt}
    volumes:
      - ./deploy/compose:/scripts:ro
      - ./examples:/work/examples:ro
      - client:/secrets:ro
      - worker-mgmt:/volumes/worker-mgmt
      - worker-edge-eu:/volumes/worker-edge-eu
      - worker-edge-jp:/volumes/worker-edge-jp
    depends_on: [api, gateway, scheduler]

  worker-mgmt:
    <<: *worker
    command: [worker, --executor=docker]
    # The group of the engine's socket differs from machine to machine, and its owner does not.
    user: "0:0"
    environment:
      <<: *worker-settings
      TENDER_DOCKER_NETWORK: ${COMPOSE_PROJECT_NAME}_fleet
    volumes:
      - worker-mgmt:/secrets
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    depends_on:
      join: {condition: service_completed_successfully}

  etcd:
    <<: *confined
    image: ${ETCD_IMAGE:-registry.k8s.io/etcd:3.5.16-0}
    entrypoint:
      - /usr/local/bin/etcd
      - --data-dir=/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --log-level=warn
    networks: [etcd]
    volumes: [etcd:/data]

  edge-eu:
    <<: *api-server
    command: [--etcd-prefix=/edge-eu]
    ports: ["127.0.0.1:${EDGE_EU_PORT:-7431}:6443"]
    volumes: [edge-eu:/secrets:ro]

  controllers-edge-eu:
    <<: *controllers
    volumes: [edge-eu:/secrets:ro]
    depends_on: [edge-eu]

  worker-edge-eu:
    <<: *worker
    volumes: [worker-edge-eu:/secrets]
    depends_on:
      edge-eu: {condition: service_started}
      join: {condition: service_completed_successfully}

  edge-jp:
    <<: *api-server
    command: [--etcd-prefix=/edge-jp]
    ports: ["127.0.0.1:${EDGE_JP_PORT:-7432}:6443"]
    volumes: [edge-jp:/secrets:ro]

  controllers-edge-jp:
    <<: *controllers
    volumes: [edge-jp:/secrets:ro]
    depends_on: [edge-jp]

  worker-edge-jp:
    <<: *worker
    volumes: [worker-edge-jp:/secrets]
    depends_on:
      edge-jp: {condition: service_started}
      join: {condition: service_completed_successfully}

  # The command line: docker compose run --rm cli get clusters
  cli:
    <<: *image
    profiles: [cli]
    environment:
      TENDER_CONFIG: /secrets/client.toml
    working_dir: /work
    volumes: [client:/secrets:ro, ./examples:/work/examples:ro]

  collector:
    <<: *observer
    image: ${COLLECTOR_IMAGE:-otel/opentelemetry-collector:0.139.0}
    command: [--config=/etc/otelcol/tender.yaml]
    volumes: [./observability/collector.yaml:/etc/otelcol/tender.yaml:ro]
    depends_on: [jaeger]

  jaeger:
    <<: *observer
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.10.0}
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]

  prometheus:
    <<: *observer
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v2.53.3}
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    networks: [default, fleet]
    volumes: [./observability/prometheus:/etc/prometheus:ro, prometheus:/prometheus]

  grafana:
    <<: *observer
    # Later releases of 2025 put no variable into a Jaeger query (grafana/grafana#115513).
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.0.2}
    environment:
      # Anyone may look, and nobody can sign in with the default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./observability/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/tender.yaml:ro
      - ./observability/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/tender.yaml:ro
      - ./observability/grafana/dashboards:/etc/grafana/dashboards:ro

networks:
  # Workers, runners and the clusters, which reach the control plane through NATS alone.
  fleet:
  # etcd asks for no password.
  etcd: {internal: true}

volumes:
  # All that `tender init` made. The others hold only what their containers need.
  installation:
  nats:
  api:
  gateway:
  control:
  client:
  repositories:
  etcd:
  edge-eu:
  edge-jp:
  worker-mgmt:
  worker-edge-eu:
  worker-edge-jp:
  prometheus:
