# The daemon, Prometheus and Grafana, and perhaps Kafka. docs/monitoring.md says how to start them.
name: sedem

x-service: &service
  restart: unless-stopped

x-daemon: &daemon
  <<: *service
  ports: ["${SEDEM_HOST_IP:-127.0.0.1}:50051:50051"]
  volumes: ["models:/data"]
  secrets: [tokens]
  environment:
    SEDEM_TOKEN_FILE: /run/secrets/tokens
  # The daemon drains its calls for up to 15 seconds, and then saves.
  stop_grace_period: 2m

services:
  sedem:
    <<: *daemon
    profiles: [cpu]
    build:
      context: ..
      args: [TORCH_INDEX]

  sedem-gpu:
    <<: *daemon
    profiles: [gpu]
    build: ..
    command: [serve, --device, cuda]
    networks:
      default:
        aliases: [sedem]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  kafka:
    <<: *service
    profiles: [kafka]
    image: apache/kafka:4.0.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["topics:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: c2VkZW0tc3RyZWFtLWRldg
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://localhost:9093,INSIDE://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  # It waits for the broker, the topic and the daemon, so they may come in any order.
  sedem-kafka:
    <<: *service
    profiles: [kafka]
    build:
      context: ..
      args: [TORCH_INDEX, EXTRAS=kafka]
    command:
      - learn
      - kafka://kafka:19092/samples
      - --dead-letters=samples.refused
      - --metrics-listen=0.0.0.0:9464
    secrets: [tokens]
    environment:
      SEDEM_ADDRESS: sedem:50051
      SEDEM_TOKEN_FILE: /run/secrets/tokens
    # The image's check is of a daemon.
    healthcheck: {disable: true}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this host may look, and there is no default password to forget about.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sedem.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  tokens:
    environment: SEDEM_TOKEN

volumes:
  models:
  metrics:
  topics:
