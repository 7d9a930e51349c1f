# Alert rules for Prometheus. The thresholds are starting points.
groups:
  - name: pombo
    rules:
      - alert: PomboDown
        expr: up{job="pombo"} == 0 or pombo_database_up == 0
        for: 2m
      - alert: PomboFallingBehind
        expr: max(pombo_oldest_due_seconds) > 300
        for: 10m
      - alert: PomboMostAttemptsFail  # Suspect your own network or DNS.
        expr: >
          sum(rate(pombo_attempts_total{result!="success"}[10m]))
          / sum(rate(pombo_attempts_total[10m])) > 0.5
        for: 15m
      - alert: PomboSlowTurns  # Suspect the disk or the database.
        expr: histogram_quantile(0.99, sum by (le) (rate(pombo_turn_seconds_bucket[5m]))) > 0.5
        for: 10m
      - alert: PomboBacklogLimitReached
        expr: sum(increase(pombo_undelivered_total{reason="backlog_limit"}[15m])) > 0
      - alert: PomboAccountSetAside
        expr: max by (account, cause) (max_over_time(pombo_account_set_aside_info[5m])) > 0
      - alert: PomboOutboxStuck
        expr: max(min_over_time(pombo_outbox_waiting[10m])) > 1000
      - alert: PomboOutboxRejects
        expr: max(pombo_outbox_rejects) > 0
      - alert: PomboOnHold
        expr: max(pombo_held) == 1
        for: 1h
      - alert: PomboHeldDeliveriesExpireSoon
        expr: min(pombo_held_expiry_seconds) < 3600
