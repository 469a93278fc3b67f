global:
  # An expert can come and go between two scrapes of a fast stream, so they are close together.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: sedem
    static_configs:
      - targets: ["sedem:9464"]

  - job_name: sedem-replicas
    static_configs:
      # Each replica's port 9464, or the metrics port of each node of their Ray cluster.
      - targets: []
    metric_relabel_configs:
      - {source_labels: [__name__], regex: "ray_(sedem_.*)", target_label: __name__}

  - job_name: sedem-kafka
    static_configs:
      # Each consumer's --metrics-listen. This one runs only under the compose profile kafka.
      - targets: ["sedem-kafka:9464"]
