# docs/operations.md says what to do about each. A scheduler counts only its own partitions, so counts are summed.
groups:
  - name: tender-control-plane
    rules:
      - alert: TenderServiceDown
        expr: |
          absent(tender_build_info{service="api"})
          or absent(tender_build_info{service="gateway"})
          or absent(tender_build_info{service="scheduler"})
          or absent(tender_build_info{service="expander"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.service }} answers Prometheus.

      - alert: TenderPartitionsUnheld
        expr: sum(tender_scheduler_partitions) < 16
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The schedulers hold {{ $value }} of 16 partitions, and nothing is decided for the rest.

      - alert: TenderApiFailing
        expr: sum(rate(tender_api_requests_total{code=~"5.."}[5m])) / sum(rate(tender_api_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The API fails {{ $value | humanizePercentage }} of its requests.

      - alert: TenderGatewayFailing
        expr: |
          sum(rate(tender_gateway_calls_total{outcome="failed"}[5m])) / sum(rate(tender_gateway_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The gateways fail {{ $value | humanizePercentage }} of the calls from workers and runners.

      - alert: TenderExpandersBehind
        expr: max(tender_queue_oldest_age_seconds{queue="expand"}) > 5 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A fetch or a render has waited {{ $value | humanizeDuration }}.

      - alert: TenderFetchesFailing
        expr: |
          sum(rate(tender_fetch_duration_seconds_count{outcome="failed"}[10m]))
          / sum(rate(tender_fetch_duration_seconds_count[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Of the fetches of sources, {{ $value | humanizePercentage }} fail.

  - name: tender-fleet
    rules:
      - alert: TenderClustersOffline
        expr: sum(tender_clusters{state="offline"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Clusters that are offline: {{ $value }}."

      - alert: TenderDeploymentsFailed
        expr: sum(tender_deployments{state="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Services that have failed, counted once for each cluster: {{ $value }}."

      - alert: TenderRolloutHalted
        expr: sum(tender_rollouts{phase="halted"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Rollouts that have halted: {{ $value }}."

  - name: tender-runs
    rules:
      - alert: TenderRunLost
        # The second half is for a scheduler that had counted one before its first scrape.
        expr: >-
          sum(increase(tender_runs_finished_total{phase="lost"}[1h])) > 0
          or sum(tender_runs_finished_total{phase="lost"} unless tender_runs_finished_total{phase="lost"} offset 1h) > 0
        labels: {severity: critical}
        annotations:
          summary: A run was lost within the last hour, and may have done any part of its work.

      - alert: TenderRunsUnclaimed
        expr: max(tender_queue_oldest_age_seconds{queue="runs"}) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A run has waited {{ $value | humanizeDuration }} for a worker.

      - alert: TenderApprovalOverdue
        expr: max by (kind) (tender_gate_oldest_age_seconds) > 4 * 3600
        labels: {severity: info}
        annotations:
          summary: A {{ $labels.kind }} has waited {{ $value | humanizeDuration }} for approval.
