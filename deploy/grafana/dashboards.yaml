apiVersion: 1

providers:
  - name: clew
    folder: clew
    type: file
    options:
      path: /etc/grafana/dashboards
