# promtool's cases for the chart's rules, rendered with an Ingress at plan.example.
rule_files: [rules.yaml]
tests:
  - name: a lasting fault fires, and a brief or mild one does not
    interval: 1m
    input_series:
      - {series: 'bayplan_findings{code="no-matching-node",severity="error",namespace="shop"}', values: 2x10}
      - {series: 'bayplan_findings{code="taint-not-tolerated",severity="error",namespace="_other"}', values: 9x10}
      - {series: 'bayplan_findings{code="unschedulable",severity="error",namespace="brief"}', values: _x5 1x3 stale}
      - {series: 'bayplan_findings{code="no-matching-node",severity="info",namespace="mild"}', values: 1x10}
      - {series: 'bayplan_operand_phase{phase="stalled",subject="CcRuntime/kata"}', values: 1x10}
      - {series: 'bayplan_operand_phase{phase="installing",subject="CcRuntime/new"}', values: 1x10}
      - {series: bayplan_connected, values: 1x10}
      - {series: bayplan_ready, values: 1x10}
    alert_rule_test:
      - alertname: BayplanWorkloadCannotBePlaced
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, code: no-matching-node, namespace: shop}
            exp_annotations:
              summary: "2 workload(s) in shop cannot be placed: no-matching-node"
              dashboard: https://plan.example/findings?code=no-matching-node&namespace=shop
          - exp_labels: {severity: warning, code: taint-not-tolerated, namespace: _other}
            exp_annotations:
              summary: "9 workload(s) in _other cannot be placed: taint-not-tolerated"
              dashboard: https://plan.example/findings?code=taint-not-tolerated
      - alertname: BayplanInstallStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, phase: stalled, subject: CcRuntime/kata}
            exp_annotations:
              summary: The install of CcRuntime/kata has stalled
              dashboard: https://plan.example/operands/CcRuntime/kata
      - {alertname: BayplanBlind, eval_time: 10m}
      - {alertname: BayplanDown, eval_time: 10m}

  - name: Bayplan's own troubles
    interval: 1m
    input_series:
      - {series: bayplan_connected, values: 0x10 stale}
      - {series: bayplan_ready, values: 0x10 stale}
      - {series: bayplan_recording, values: 0x40}
      - {series: bayplan_retention_at_risk, values: 1x40}
      - {series: bayplan_settings_valid, values: 0x40}
      - {series: 'bayplan_receiver_up{receiver="chat"}', values: 0x40}
      - {series: 'bayplan_notifications_dropped_total{receiver="chat"}', values: 0x10 1x30}
      - {series: 'bayplan_not_checked{kind="Job"}', values: 1x40}
    alert_rule_test:
      - alertname: BayplanBlind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Bayplan cannot see the cluster, so its other alerts cannot be trusted
              dashboard: https://plan.example/
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BayplanDown"}', value: 1}
          - {labels: '{alertname="BayplanKindNotChecked"}', value: 1}
          - {labels: '{alertname="BayplanNotRecording"}', value: 1}
          - {labels: '{alertname="BayplanNotificationsDropped"}', value: 1}
          - {labels: '{alertname="BayplanReceiverFailing"}', value: 1}
          - {labels: '{alertname="BayplanRetentionAtRisk"}', value: 1}
          - {labels: '{alertname="BayplanSettingsRefused"}', value: 1}
