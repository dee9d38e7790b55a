# Alerts for effect-resilience. Each has an entry in runbook.md, beside this file.
# With another metric prefix: sed 's/resilience_/PREFIX_/g' alerts.yml
groups:
  - name: resilience
    rules:
      # A breaker that keeps probing is half-open much of the time, and that must not restart the minute. But one that
      # opened once and has had no calls since also reads half-open, and is no emergency.
      - alert: ResilienceBreakerOpen
        expr: |
          max without (state) (resilience_circuitbreaker_state{state=~"open|half_open"}) == 1
          and (
            max without (state) (max_over_time(resilience_circuitbreaker_state{state="open"}[45s])) == 1
            or sum without (from) (increase(resilience_circuitbreaker_openings_total{from="half_open"}[5m])) > 0
          )
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The breaker {{ $labels.name }} has not closed for over a minute"
          runbook: runbook.md#resiliencebreakeropen

      - alert: ResilienceBreakerFlapping
        expr: sum without (from) (increase(resilience_circuitbreaker_openings_total{from="closed"}[10m])) >= 5
        labels:
          severity: warning
        annotations:
          summary: "The breaker {{ $labels.name }} keeps closing and opening again"
          runbook: runbook.md#resiliencebreakerflapping

      - alert: ResilienceBreakerForced
        expr: resilience_circuitbreaker_state{state=~"forced_open|disabled"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The breaker {{ $labels.name }} has been {{ $labels.state }} for half an hour"
          runbook: runbook.md#resiliencebreakerforced

      - alert: ResilienceRefusals
        expr: |
          sum without (kind) (rate(resilience_calls_total{kind="refused"}[2m]))
          / sum without (kind) (rate(resilience_calls_total[2m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} is refusing {{ $value | humanizePercentage }} of calls"
          runbook: runbook.md#resiliencerefusals

      # The default budget holds retries to about 20% of calls, so the threshold has to lie below that.
      - alert: ResilienceRetriesRising
        expr: |
          rate(resilience_retry_retries_total[2m])
          / sum without (kind) (rate(resilience_retry_calls_total[2m])) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Retries add {{ $value | humanizePercentage }} to the calls of {{ $labels.name }}"
          runbook: runbook.md#resilienceretriesrising

      - alert: ResilienceRetryBudgetSpent
        expr: rate(resilience_retry_budget_refusals_total[1m]) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The retry budget of {{ $labels.name }} is spent"
          runbook: runbook.md#resilienceretrybudgetspent

      - alert: ResilienceBulkheadSaturated
        expr: |
          avg_over_time(resilience_bulkhead_available_concurrent_calls[1m])
          / avg_over_time(resilience_bulkhead_max_allowed_concurrent_calls[1m]) <= 0.1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "The bulkhead {{ $labels.name }} has been at least 90% full for three minutes"
          runbook: runbook.md#resiliencebulkheadsaturated

      - alert: ResilienceWorkQueueFull
        expr: sum without (kind) (rate(resilience_workqueue_jobs_total{kind="refused"}[1m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The work queue {{ $labels.name }} keeps refusing jobs"
          runbook: runbook.md#resilienceworkqueuefull

      # Replicas that share a database all report the same outbox, each under labels of its own, such as `instance`, `pod`
      # and `node`. So these two keep only the labels that tell outboxes apart. Add any others that you have for that.
      - alert: ResilienceOutboxBehind
        expr: max by (cluster, namespace, job, name) (resilience_outbox_oldest_age_seconds) > 600
        labels:
          severity: warning
        annotations:
          summary: "A write has waited {{ $value | humanizeDuration }} in the outbox {{ $labels.name }}"
          runbook: runbook.md#resilienceoutboxbehind

      - alert: ResilienceOutboxDeadLetters
        expr: max by (cluster, namespace, job, name) (resilience_outbox_dead_letters) > 0
        labels:
          severity: critical
        annotations:
          summary: "The outbox {{ $labels.name }} has given up on {{ $value }} writes"
          runbook: runbook.md#resilienceoutboxdeadletters

      - alert: ResilienceRedisAway
        expr: avg_over_time(resilience_redis_sharing[1m]) < 0.5
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is not sharing its limits and breakers through Redis"
          runbook: runbook.md#resilienceredisaway

      - alert: ResilienceConfigRejected
        expr: resilience_config_valid == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The latest update of {{ $labels.name }} was refused"
          runbook: runbook.md#resilienceconfigrejected
