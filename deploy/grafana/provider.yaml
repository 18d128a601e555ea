apiVersion: 1
providers:
  - name: confabn
    type: file
    options:
      path: /var/lib/grafana/dashboards
