apiVersion: 1
providers:
  - name: sedem
    type: file
    options:
      path: /etc/grafana/dashboards
