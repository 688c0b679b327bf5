# A cluster on one machine, with its monitoring and a demonstration workload. See docs/monitoring.md.
#
#   docker compose up --build --detach
#
# Grafana is then at http://127.0.0.1:3000, Jaeger at :16686, Prometheus at :9090 and the manager at :8088.
name: clew

x-clew: &clew
  build: .
  init: true
  restart: unless-stopped

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

x-node: &node
  <<: *clew
  command: [nm, --rm, "http://manager:8088", --token-file, /tokens/node/node.token, --data, /var/lib/clew,
    --listen, "0.0.0.0:8042", --memory, "2048", --vcores, "8"]
  networks: [cluster]
  depends_on:
    tokens: {condition: service_completed_successfully}
  healthcheck:
    <<: *check
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8042/readyz"]

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    networks: [log]
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      # Each check starts a JVM.
      interval: 15s
      timeout: 15s

  manager:
    <<: *clew
    hostname: manager
    command: [rm, --kafka, "kafka:9092", --data, /var/lib/clew, --conf, /etc/clew, --listen, "0.0.0.0:8088", --otlp, "http://jaeger:4318"]
    environment:
      # Jaeger takes no metrics; Prometheus scrapes them.
      OTEL_METRICS_EXPORTER: none
      # For docker compose exec manager clew ...
      CLEW_TOKEN_FILE: /var/lib/clew/admin.token
    volumes: [manager:/var/lib/clew, ./deploy/conf:/etc/clew:ro]
    networks: [log, cluster, monitoring]
    ports: ["127.0.0.1:8088:8088"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8088/readyz"]

  # Signs a token for each of the others, so that none of them sees the cluster key or the administrator's token.
  tokens:
    <<: *clew
    restart: "no"
    entrypoint: [bash, /deploy/tokens.sh]
    command: [/var/lib/clew, /tokens/node, /tokens/prometheus, /tokens/users]
    volumes:
      - ./deploy/tokens.sh:/deploy/tokens.sh:ro
      - manager:/var/lib/clew:ro
      - node-token:/tokens/node
      - prometheus-token:/tokens/prometheus
      - user-tokens:/tokens/users
    network_mode: none
    depends_on:
      manager: {condition: service_healthy}

  # A node's id is its host name and port.
  node1:
    <<: *node
    hostname: node1
    volumes: [node1:/var/lib/clew, node-token:/tokens/node:ro]

  node2:
    <<: *node
    hostname: node2
    volumes: [node2:/var/lib/clew, node-token:/tokens/node:ro]

  demo:
    <<: *clew
    entrypoint: [bash, /deploy/demo.sh]
    command: [/tokens/users]
    environment:
      CLEW_RM: http://manager:8088
    volumes: [./deploy/demo.sh:/deploy/demo.sh:ro, user-tokens:/tokens/users:ro]
    networks: [cluster]
    depends_on:
      node1: {condition: service_healthy}
      node2: {condition: service_healthy}

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    command: [--config, /etc/jaeger/jaeger.yaml]
    volumes: [./deploy/jaeger.yaml:/etc/jaeger/jaeger.yaml:ro]
    # Tasks can reach it too, and add spans of their own.
    networks: [cluster, monitoring]
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # A month's bill needs a sample from before the month.
      - --storage.tsdb.retention.time=100d
      - --enable-feature=exemplar-storage
    volumes:
      - prometheus:/prometheus
      - prometheus-token:/tokens/prometheus:ro
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./grafana/alerts.yml:/etc/prometheus/alerts.yml:ro
    networks: [monitoring]
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      tokens: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      # There is no login and no administrator. Following a link to a trace takes an editor.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/queues.json
    volumes:
      - ./deploy/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/clew.yaml:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/clew.yaml:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    networks: [monitoring]
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
      jaeger: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

# The broker asks for no login, so only the manager shares its network. Tasks run on the cluster's.
networks:
  log: {internal: true}
  cluster:
  monitoring:

volumes:
  kafka:
  manager:
  node1:
  node2:
  prometheus:
  node-token:
  prometheus-token:
  user-tokens:
