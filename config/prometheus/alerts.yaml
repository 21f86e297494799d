apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: appstate
  namespace: appstate-system
spec:
  groups:
  - name: appstate
    rules:
    - alert: AppStateControllerDown
      expr: absent(appstate_size_limit_bytes)
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: No AppState controller is being scraped.
        description: Projected ConfigMaps may be stale, and the other AppState alerts cannot fire.
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#the-controller-is-down
    - alert: AppStateProjectionStalled
      expr: max by (namespace, name, projection) (appstate_projection_stalled) == 1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: ConfigMap {{ $labels.namespace }}/{{ $labels.projection }} no longer follows its AppState.
        description: "For the cause and the fix, run: kubectl describe -n {{ $labels.namespace }} appstate {{ $labels.name }}"
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#a-projection-is-stalled
    - alert: AppStateProjectionFailing
      expr: max by (namespace, name, projection) (appstate_projection_ready + appstate_projection_stalled) == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Requests for ConfigMap {{ $labels.namespace }}/{{ $labels.projection }} keep failing.
        description: "For the error, run: kubectl describe -n {{ $labels.namespace }} appstate {{ $labels.name }}"
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#requests-for-a-configmap-keep-failing
    - alert: AppStateNearSizeLimit
      expr: max by (namespace, name) (appstate_size_bytes) / scalar(max(appstate_size_limit_bytes)) > 0.8
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} is at {{ $value | humanizePercentage }} of its size limit.
        description: Writes that would pass the limit are refused. Delete keys, or move large values to blob storage.
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#an-appstate-is-nearly-full
    - alert: AppStateNearKeyLimit
      expr: max by (namespace, name) (appstate_keys) / scalar(max(appstate_keys_limit)) > 0.8
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} is at {{ $value | humanizePercentage }} of its limit on keys.
        description: Writes that would pass the limit are refused. Delete keys, or split the state.
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#an-appstate-is-nearly-full
    - alert: AppStateNearPackedLimit
      expr: >-
        max by (namespace, name) (appstate_packed_bytes) / scalar(max(appstate_packed_limit_bytes)) > 0.8
        or max by (namespace, name) (appstate_packed_keys) / scalar(max(appstate_packed_keys_limit)) > 0.8
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} is at {{ $value | humanizePercentage }} of a limit on packed keys.
        description: Writes that would pass the limit are refused. Delete keys, or split the state.
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#an-appstate-is-nearly-full
    - alert: AppStateAtWriteBudget
      expr: >-
        max by (namespace, name) (avg_over_time(appstate_write_rate_bytes_per_second[10m]))
        / (max by (namespace, name) (appstate_write_budget_bytes_per_second) > 0) > 0.8
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} is written at {{ $value | humanizePercentage }} of its write budget.
        description: At the budget, the library's writes wait. Well above it, some writer ignores it. Write less often, shrink the state, or raise spec.writeBudget.
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#writes-are-slow
    - alert: AppStateWritesMayFillEtcd
      # etcd keeps each revision for up to ten minutes. At this rate those take half of its default 2 GiB.
      expr: sum(max by (namespace, name) (appstate_write_rate_bytes_per_second)) > 1024 * 1024 * 1024 / 600
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: AppStates add {{ $value | humanize1024 }}B a second to etcd.
        description: "A full etcd stops the cluster. Find the writers with: topk(5, appstate_write_rate_bytes_per_second)"
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#etcd-is-filling-up
    - alert: AppStateHasNoLeader
      expr: max by (namespace, name) (appstate_has_leader) == 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: No one leads AppState {{ $labels.namespace }}/{{ $labels.name }}.
        description: "If its app should be running, run: kubectl appstate doctor -n {{ $labels.namespace }} {{ $labels.name }}"
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#no-one-leads
    - alert: AppStateLeaderChangesOften
      expr: delta(max by (namespace, name) (appstate_term)[15m:1m]) > 10
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} keeps getting new leaders.
        description: "The replicas' logs say why each term was lost."
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#the-leader-keeps-changing
    - alert: AppStateHasDeadSessions
      expr: max by (namespace, name) (appstate_dead_sessions) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} has dead sessions that no one ends.
        description: "For what they hold, run: kubectl appstate locks -n {{ $labels.namespace }} {{ $labels.name }}"
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#a-lock-or-partition-is-stuck
    - alert: AppStateNearSessionLimit
      expr: max by (namespace, name) (appstate_sessions) / scalar(max(appstate_sessions_limit)) > 0.8
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} is at {{ $value | humanizePercentage }} of its limit on sessions.
        description: "Past the limit no session can be opened."
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#a-lock-or-partition-is-stuck
    - alert: AppStatePartitionsUnheld
      expr: max by (namespace, name) (appstate_unheld_partitions) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: AppState {{ $labels.namespace }}/{{ $labels.name }} has partitions that no live worker holds.
        description: "For the holders, run: kubectl appstate locks -n {{ $labels.namespace }} {{ $labels.name }}"
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#a-lock-or-partition-is-stuck
    - alert: AppStateFencesRefused
      expr: sum by (appstate_namespace, appstate) (rate(appstate_store_refused_fences_total[2m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Someone keeps using AppState {{ $labels.appstate_namespace }}/{{ $labels.appstate }} under a term or lock that is over.
        description: "The writes are refused, but the work does not stop."
        runbook_url: https://github.com/appstate-dev/appstate/blob/main/docs/guides/troubleshooting.md#the-leader-keeps-changing
