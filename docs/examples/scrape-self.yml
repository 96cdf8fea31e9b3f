# The start of a prometheus.yml, for a Prometheus that scrapes only itself.
global:
  scrape_interval: 1s
  external_labels: {prometheus: monitoring/main, prometheus_replica: main-0}
scrape_configs:
  - job_name: self
    static_configs:
      - targets: ["127.0.0.1:9090"]
