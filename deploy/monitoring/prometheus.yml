global:
  scrape_interval: 5s
scrape_configs:
  - job_name: tutti
    static_configs:
      - targets: ["tutti-a:8000", "tutti-b:8000"]
