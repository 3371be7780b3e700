# For prometheus.yml. The token needs `status = true`. Without TLS or tokens, leave out their lines.
scrape_configs:
  - job_name: shardfeed
    scheme: https
    tls_config: { ca_file: shardfeed-ca.crt, server_name: shardfeed }
    authorization: { credentials_file: shardfeed-token }
    static_configs:
      - targets: ["127.0.0.1:50552"]
    # In Kubernetes, in place of that list, each replica of the headless Service:
    # dns_sd_configs: [{ names: [_metrics._tcp.shardfeed.default.svc.cluster.local] }]
rule_files: [alerts.yml]
