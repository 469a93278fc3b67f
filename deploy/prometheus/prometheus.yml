global:
  # An expert can come and go between two scrapes of a fast stream, so they are close together.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: sedem
    static_configs:
      - targets: ["sedem:9464"]
