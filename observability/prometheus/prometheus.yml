global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

# Compose's DNS gives the address of every replica. The dot keeps a name out of the search domains.
scrape_configs:
  - job_name: tender
    dns_sd_configs:
      - names: [api., gateway., scheduler., expander., worker-mgmt., worker-edge-eu., worker-edge-jp.]
        type: A
        port: 7421
        refresh_interval: 5s
    # The alerts and dashboards know a service by its job: tender-api, tender-worker and so on.
    relabel_configs:
      - source_labels: [__meta_dns_name]
        regex: ([a-z]+).*
        target_label: job
        replacement: tender-$1
