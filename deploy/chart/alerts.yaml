# Prometheus rules. The chart puts the dashboard's address in the place of http://localhost:8080.
# Replicas report the same findings, so the rules take the most and not the sum.
groups:
  - name: bayplan
    rules:
      - alert: BayplanWorkloadCannotBePlaced
        expr: >-
          max by (cluster, namespace, code)
          (bayplan_findings{severity="error", code=~"no-matching-node|taint-not-tolerated|unschedulable"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value }} workload(s){{ with $labels.namespace }} in {{ . }}{{ end }} cannot be placed: {{ $labels.code }}
          dashboard: >-
            http://localhost:8080/findings?code={{ $labels.code }}{{ if and $labels.namespace (ne $labels.namespace "_other") }}&namespace={{ $labels.namespace }}{{ end }}
      - alert: BayplanInstallStalled
        expr: max by (cluster, subject, phase) (bayplan_operand_phase{phase=~"stalled|failed"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The install of {{ $labels.subject }} has {{ $labels.phase }}"
          dashboard: http://localhost:8080/operands{{ if ne $labels.subject "_other" }}/{{ $labels.subject }}{{ end }}
      - alert: BayplanBlind
        expr: bayplan_connected == 0 or bayplan_ready == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Bayplan cannot see the cluster, so its other alerts cannot be trusted
          dashboard: http://localhost:8080/
      - alert: BayplanDown
        expr: absent(bayplan_connected)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Bayplan is not running, or is not being scraped
          dashboard: http://localhost:8080/
      - alert: BayplanKindNotChecked
        expr: bayplan_not_checked > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Bayplan cannot read every {{ $labels.kind }}"
          dashboard: http://localhost:8080/
      - alert: BayplanNotRecording
        expr: bayplan_recording == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Bayplan cannot write its history
          dashboard: http://localhost:8080/history
      - alert: BayplanRetentionAtRisk
        expr: bayplan_retention_at_risk == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Bayplan will prune node changes and findings before history.retention is up; raise history.maxSize
          dashboard: http://localhost:8080/
      - alert: BayplanSettingsRefused
        expr: bayplan_settings_valid == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The settings file has an error, and Bayplan keeps the old settings
          dashboard: http://localhost:8080/
      - alert: BayplanNotificationsDropped
        expr: increase(bayplan_notifications_dropped_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.receiver }} refused a notification, and Bayplan has given it up"
          dashboard: http://localhost:8080/
      - alert: BayplanReceiverFailing
        expr: bayplan_receiver_up == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Bayplan cannot deliver notifications to {{ $labels.receiver }}"
          dashboard: http://localhost:8080/
