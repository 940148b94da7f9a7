# For `promtool test rules`. Each alert is seen just before it fires, while it fires, and once it has ended.
rule_files: [alerts.yml]
tests:
  - name: one replica may go, and the last may not
    input_series:
      - {series: 'tender_build_info{service="api"}', values: 1x60}
      - {series: 'tender_build_info{service="gateway"}', values: 1x60}
      - {series: 'tender_build_info{service="scheduler"}', values: 1x60}
      - {series: 'tender_build_info{service="expander", instance="a"}', values: 1x4 stale}
      - {series: 'tender_build_info{service="expander", instance="b"}', values: 1x9 stale _x4 1x9}
    promql_expr_test:
      - expr: &serviceDown count by (service) (ALERTS{alertname="TenderServiceDown", alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - {expr: *serviceDown, eval_time: 12m, exp_samples: [{labels: '{service="expander"}', value: 1}]}
      - {expr: *serviceDown, eval_time: 15m, exp_samples: []}

  - name: a handover is no fault, and a gap is
    input_series:
      - {series: 'tender_scheduler_partitions{instance="a"}', values: 8x4 stale}
      - {series: 'tender_scheduler_partitions{instance="b"}', values: 8x5 16x3 12x4 16x4}
    promql_expr_test:
      - expr: &partitionsUnheld count(ALERTS{alertname="TenderPartitionsUnheld", alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - {expr: *partitionsUnheld, eval_time: 12m, exp_samples: [{value: 1}]}
      - {expr: *partitionsUnheld, eval_time: 15m, exp_samples: []}

  - name: a client's mistakes are not the API's
    input_series:
      - {series: 'tender_api_requests_total{code="200"}', values: 0+100x60}
      - {series: 'tender_api_requests_total{code="404"}', values: 0+50x60}
      - {series: 'tender_api_requests_total{code="503"}', values: 0+1x20 70+50x19 1020x20}
    promql_expr_test:
      - expr: &apiFailing count(ALERTS{alertname="TenderApiFailing", alertstate="firing"})
        eval_time: 29m
        exp_samples: []
      - {expr: *apiFailing, eval_time: 35m, exp_samples: [{value: 1}]}
      - {expr: *apiFailing, eval_time: 50m, exp_samples: []}

  - name: a refusal is not a failure
    input_series:
      - {series: 'tender_gateway_calls_total{outcome="ok"}', values: 0+100x60}
      - {series: 'tender_gateway_calls_total{outcome="refused"}', values: 0+50x60}
      - {series: 'tender_gateway_calls_total{outcome="failed"}', values: 0+1x20 70+50x19 1020x20}
    promql_expr_test:
      - expr: &gatewayFailing count(ALERTS{alertname="TenderGatewayFailing", alertstate="firing"})
        eval_time: 29m
        exp_samples: []
      - {expr: *gatewayFailing, eval_time: 35m, exp_samples: [{value: 1}]}
      - {expr: *gatewayFailing, eval_time: 50m, exp_samples: []}

  - name: the expanders' queue, whichever scheduler measures it
    input_series:
      - {series: 'tender_queue_oldest_age_seconds{queue="expand", instance="a"}', values: 0x20}
      - {series: 'tender_queue_oldest_age_seconds{queue="expand", instance="b"}', values: 0+60x14 0x5}
      - {series: 'tender_queue_oldest_age_seconds{queue="runs"}', values: 9000x20}
    promql_expr_test:
      - expr: &expandersBehind count(ALERTS{alertname="TenderExpandersBehind", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - {expr: *expandersBehind, eval_time: 11m, exp_samples: [{value: 1}]}
      - {expr: *expandersBehind, eval_time: 15m, exp_samples: []}

  - name: a few fetches may fail
    input_series:
      - {series: 'tender_fetch_duration_seconds_count{outcome="ok"}', values: 0+10x70}
      - {series: 'tender_fetch_duration_seconds_count{outcome="failed"}', values: 0+1x20 30+10x29 320x20}
    promql_expr_test:
      - expr: &fetchesFailing count(ALERTS{alertname="TenderFetchesFailing", alertstate="firing"})
        eval_time: 35m
        exp_samples: []
      - {expr: *fetchesFailing, eval_time: 45m, exp_samples: [{value: 1}]}
      - {expr: *fetchesFailing, eval_time: 65m, exp_samples: []}

  - name: a cluster may be away for a moment
    input_series:
      - {series: 'tender_clusters{state="online"}', values: 9x30}
      - {series: 'tender_clusters{state="offline"}', values: 1x4 0x4 2x14 0x5}
    promql_expr_test:
      - expr: &clustersOffline count(ALERTS{alertname="TenderClustersOffline", alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - {expr: *clustersOffline, eval_time: 20m, exp_samples: [{value: 1}]}
      - {expr: *clustersOffline, eval_time: 25m, exp_samples: []}

  - name: a failure that a retry does not mend
    input_series:
      - {series: 'tender_deployments{state="healthy"}', values: 9x40}
      - {series: 'tender_deployments{state="failed"}', values: 1x4 0x4 3x19 0x5}
    promql_expr_test:
      - expr: &deploymentsFailed count(ALERTS{alertname="TenderDeploymentsFailed", alertstate="firing"})
        eval_time: 24m
        exp_samples: []
      - {expr: *deploymentsFailed, eval_time: 25m, exp_samples: [{value: 1}]}
      - {expr: *deploymentsFailed, eval_time: 30m, exp_samples: []}

  - name: a paused rollout is meant, and a halted one is not
    input_series:
      - {series: 'tender_rollouts{phase="paused"}', values: 1x20}
      - {series: 'tender_rollouts{phase="halted"}', values: 0x4 1x4 0x5}
    promql_expr_test:
      - expr: &rolloutHalted count(ALERTS{alertname="TenderRolloutHalted", alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - {expr: *rolloutHalted, eval_time: 7m, exp_samples: [{value: 1}]}
      - {expr: *rolloutHalted, eval_time: 10m, exp_samples: []}

  - name: a lost run, though its scheduler then restarts
    input_series:
      - {series: 'tender_runs_finished_total{phase="failed"}', values: 0+1x80}
      - {series: 'tender_runs_finished_total{phase="lost"}', values: 0x9 1x4 0x70}
    promql_expr_test:
      - expr: &runLost count(ALERTS{alertname="TenderRunLost", alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - {expr: *runLost, eval_time: 30m, exp_samples: [{value: 1}]}
      - {expr: *runLost, eval_time: 75m, exp_samples: []}

  - name: a run that is lost before its scheduler is first scraped
    input_series:
      - {series: 'tender_runs_finished_total{phase="lost"}', values: _x8 1x80}
    promql_expr_test:
      - {expr: *runLost, eval_time: 20m, exp_samples: [{value: 1}]}
      - {expr: *runLost, eval_time: 75m, exp_samples: []}

  - name: a run that no worker takes
    input_series:
      - {series: 'tender_queue_oldest_age_seconds{queue="runs"}', values: 0+60x19 0x5}
      - {series: 'tender_queue_oldest_age_seconds{queue="expand"}', values: 9000x25}
    promql_expr_test:
      - expr: &runsUnclaimed count(ALERTS{alertname="TenderRunsUnclaimed", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - {expr: *runsUnclaimed, eval_time: 16m, exp_samples: [{value: 1}]}
      - {expr: *runsUnclaimed, eval_time: 20m, exp_samples: []}

  - name: a gate that was forgotten
    input_series:
      - {series: 'tender_gate_oldest_age_seconds{kind="run"}', values: 0+60x249 0x5}
      - {series: 'tender_gate_oldest_age_seconds{kind="rollout"}', values: 600x255}
    promql_expr_test:
      - expr: &approvalOverdue count by (kind) (ALERTS{alertname="TenderApprovalOverdue", alertstate="firing"})
        eval_time: 4h
        exp_samples: []
      - {expr: *approvalOverdue, eval_time: 4h1m, exp_samples: [{labels: '{kind="run"}', value: 1}]}
      - {expr: *approvalOverdue, eval_time: 4h10m, exp_samples: []}
