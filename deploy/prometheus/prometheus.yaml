# A whole configuration for one controller or `ostler demo` on this host. List every replica's --http address.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: ostler
    static_configs:
      - targets: ["127.0.0.1:7468"]
