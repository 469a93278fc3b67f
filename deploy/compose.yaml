# The daemon, Prometheus and Grafana. docs/monitoring.md says how to start them.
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
