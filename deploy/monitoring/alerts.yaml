# Alert rules for Prometheus. The thresholds are starting points.
groups:
  - name: pombo
    rules:
      - alert: PomboDown
        # Where nodes are discovered, as in Kubernetes, one that is gone has no `up` at all.
        expr: up{job="pombo"} == 0 or absent(up{job="pombo"}) or pombo_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A node is not answering, or cannot use its database. Its /readyz says why.
      - alert: PomboFallingBehind
        expr: max(pombo_oldest_due_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A delivery has been due for {{ $value | humanizeDuration }}.
      - alert: PomboMostAttemptsFail
        expr: >
          sum(rate(pombo_attempts_total{result!="success"}[10m]))
          / sum(rate(pombo_attempts_total[10m])) > 0.5
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Most attempts fail. Suspect your own network or DNS.
      - alert: PomboSlowTurns
        expr: histogram_quantile(0.99, sum by (le) (rate(pombo_turn_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Transactions are slow. Suspect the disk or the database.
      - alert: PomboBacklogLimitReached
        expr: sum(increase(pombo_undelivered_total{reason="backlog_limit"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An account's backlog is full, so its new deliveries fail.
      - alert: PomboAccountSetAside
        expr: max by (account, cause) (max_over_time(pombo_account_set_aside_info[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Account {{ $labels.account }} cannot be served ({{ $labels.cause }}).
      - alert: PomboOutboxStuck
        expr: max(min_over_time(pombo_outbox_waiting[10m])) > 1000
        labels: {severity: critical}
        annotations:
          summary: The outbox is not being emptied.
      - alert: PomboOutboxRejects
        expr: max(pombo_outbox_rejects) > 0
        labels: {severity: warning}
        annotations:
          summary: Outbox rows could not be published. See `pombo outbox rejects`.
      - alert: PomboOnHold
        expr: max(pombo_held) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: All sending has been on hold for an hour. See `pombo hold show`.
      - alert: PomboHeldDeliveriesExpireSoon
        expr: min(pombo_held_expiry_seconds) < 3600
        labels: {severity: critical}
        annotations:
          summary: A delivery on hold expires in {{ $value | humanizeDuration }}.
