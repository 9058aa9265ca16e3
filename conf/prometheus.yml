# Scrapes jobs/train_classifier.py: prometheus --config.file=conf/prometheus.yml

global:
  # Short, so that even the demo is scraped a few times.
  scrape_interval: 5s

scrape_configs:
  # A running driver: --metrics-port 9464
  - job_name: bigdl_tb
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # Jobs that have ended: --pushgateway 127.0.0.1:9091
  - job_name: pushgateway
    # Keeps the name of the job that pushed.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9091"]
