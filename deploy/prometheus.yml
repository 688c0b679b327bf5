global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One job is one cluster. List each of its managers.
  - job_name: clew
    authorization:
      credentials_file: /tokens/prometheus/prometheus.token
    static_configs:
      - targets: ["manager:8088"]
