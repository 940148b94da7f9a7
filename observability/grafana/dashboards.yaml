apiVersion: 1
providers:
  - name: Tender
    folder: Tender
    type: file
    options: {path: /etc/grafana/dashboards}
