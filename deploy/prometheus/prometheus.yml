global:
  scrape_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: confabn
    static_configs:
      - targets: ["confabn:9464"]
