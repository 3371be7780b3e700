# docs/operations.md says what to do about each.
groups:
  - name: shardfeed
    rules:
      - alert: ShardfeedDown
        expr: up{job="shardfeed"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: ShardfeedDatasetFailed
        expr: shardfeed_dataset_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} can't open the dataset {{ $labels.dataset }}."
      - alert: ShardfeedReloadRefused
        expr: shardfeed_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs on an old configuration, and would not start with the new one."
      - alert: ShardfeedCertificateExpiring
        expr: shardfeed_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within a week."
      - alert: ShardfeedTrainersWaiting
        expr: rate(shardfeed_trainer_wait_seconds_total[5m]) / rate(shardfeed_trainer_seconds_total[5m]) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Trainers wait over a fifth of their time for {{ $labels.dataset }}."
      - alert: ShardfeedDecodingRepeatedly
        expr: shardfeed_decodes_per_chunk > 3
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} decodes each chunk of {{ $labels.dataset }} over three times an epoch."
      - alert: ShardfeedStreamsFailing
        expr: increase(shardfeed_stream_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has ended streams of {{ $labels.dataset }} with errors."
      - alert: ShardfeedStoreFailing
        expr: rate(shardfeed_remote_retries_total[5m]) / rate(shardfeed_remote_requests_total[5m]) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has to repeat over a tenth of its requests to stores."
      - alert: ShardfeedNearlyFull
        expr: >-
          shardfeed_memory_reserved_bytes / shardfeed_memory_limit_bytes > 0.9
          or shardfeed_open_requests / shardfeed_open_requests_limit > 0.9
          or process_open_fds / process_max_fds > 0.9 and shardfeed_ready
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its limit of memory, streams or descriptors."
