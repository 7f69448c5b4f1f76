apiVersion: 1
providers:
  - name: tutti
    type: file
    options: {path: /etc/grafana/dashboards}
