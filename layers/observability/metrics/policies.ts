// The metrics of policies and standalone patterns. Where Resilience4j has the metric, the name and labels are its own.
import * as Record from "effect/Record"
import type { BreakerState } from "../../../src/Events.ts"
import type { PolicyReading } from "../watch/readings.ts"
import { type Definition, definersFor, type Identity } from "./definitions.ts"

const { counter, gauge } = definersFor<PolicyReading>()

type Read = (reading: PolicyReading) => number | undefined

/** A shared pattern is exported once, under its own name, and not again by each policy that uses it. */
const own =
  <Section extends "circuitBreaker" | "bulkhead" | "rateLimit">(section: Section) =>
  (read: (pattern: NonNullable<PolicyReading[Section]>, reading: PolicyReading) => number): Read =>
  (reading) => {
    const pattern = reading[section]
    return pattern && reading.shared[section] === undefined ? read(pattern, reading) : undefined
  }
const breaker = own("circuitBreaker")
const bulkhead = own("bulkhead")
const rateLimit = own("rateLimit")

const timed =
  (read: Read): Read =>
  (reading) =>
    reading.timed ? read(reading) : undefined

const states: Readonly<globalThis.Record<string, BreakerState>> = {
  closed: "Closed",
  open: "Open",
  half_open: "HalfOpen",
  forced_open: "ForcedOpen",
  disabled: "Disabled",
  metrics_only: "MetricsOnly"
}

const percent = (rate: number | undefined): number => (rate === undefined ? -1 : rate * 100)

export const breakerCalls = (kind: string): Identity => ({
  metric: "circuitbreaker_calls_seconds",
  help: "Calls that the breaker let through, and their time in the dependency.",
  labels: { kind }
})

export const breakerCallsMax = (kind: string): Identity => ({
  metric: "circuitbreaker_calls_seconds_max",
  help: "The longest call of the last minute or two.",
  labels: { kind }
})

const breakerMetrics = [
  gauge(
    "circuitbreaker_state",
    "1 for the breaker's state, and 0 for the others. With keys, the worst among them.",
    ["state", Record.map(states, (state) => breaker((b) => Number(b.state === state)))],
    Math.max
  ),
  gauge("circuitbreaker_keys", "Keys whose breaker is in each state.", [
    "state",
    Record.map(states, (state) => breaker((b) => b.keys[state]))
  ]),
  counter("circuitbreaker_openings_total", "Times that the breaker opened: from half_open, after failed probes.", [
    "from",
    { closed: breaker((_, r) => r.tally.openings), half_open: breaker((_, r) => r.tally.reopenings) }
  ]),
  counter("circuitbreaker_not_permitted_calls_total", "Calls that the breaker refused.", [
    "kind",
    { not_permitted: breaker((b) => b.refused) }
  ]),
  gauge("circuitbreaker_buffered_calls", "Calls in the breaker's window.", [
    "kind",
    { successful: breaker(({ window }) => window.calls - window.failed), failed: breaker((b) => b.window.failed) }
  ]),
  gauge("circuitbreaker_slow_calls", "Slow calls in the breaker's window.", [
    "kind",
    {
      successful: breaker(({ window }) => window.slow - window.slowFailed),
      failed: breaker((b) => b.window.slowFailed)
    }
  ]),
  gauge(
    "circuitbreaker_failure_rate",
    "Percent of the window that failed, or -1 with too few calls.",
    breaker((b) => percent(b.failureRate)),
    Math.max
  ),
  gauge(
    "circuitbreaker_slow_call_rate",
    "Percent of the window that was slow, or -1 with too few calls.",
    breaker((b) => percent(b.slowCallRate)),
    Math.max
  ),
  gauge(
    "circuitbreaker_failure_rate_threshold",
    "The failure rate that opens the breaker, in percent.",
    breaker((_, r) => percent(r.thresholds.failureRate)),
    Math.max
  ),
  gauge(
    "circuitbreaker_slow_call_rate_threshold",
    "The slow-call rate that opens the breaker, in percent, or -1 for none.",
    breaker((_, r) => percent(r.thresholds.slowCallRate)),
    Math.max
  )
]

const retryMetrics = [
  counter("retry_calls_total", "Whole calls, by whether they succeeded and whether they were retried.", [
    "kind",
    {
      successful_without_retry: (r) => r.retry?.successfulWithoutRetry,
      successful_with_retry: (r) => r.retry?.successfulWithRetry,
      failed_without_retry: (r) => r.retry?.failedWithoutRetry,
      failed_with_retry: (r) => r.retry?.failedWithRetry
    }
  ]),
  counter("retry_retries_total", "Attempts after the first.", (r) => r.retry?.retries),
  counter("retry_budget_refusals_total", "Retries that the budget could not pay for.", (r) => r.retry?.budgetSpent),
  gauge(
    "retry_budget_remaining",
    "Retries that the budget could pay for now. With keys, the least.",
    (r) => (r.retry ?? r.hedge) && r.budget,
    Math.min
  )
]

const overloadMetrics = [
  counter("hedge_attempts_total", "Hedges that were sent.", (r) => r.hedge?.sent),
  counter("hedge_wins_total", "Hedges that gave the answer.", (r) => r.hedge?.won),
  counter("hedge_skipped_total", "Hedges that were due, but had no budget or spare capacity.", (r) => r.hedge?.skipped),
  gauge(
    "throttle_refusal_ratio",
    "The chance that the throttle refuses an attempt, from 0 to 1.",
    (r) => r.throttle?.refusalChance,
    Math.max
  )
]

export const queueDepth = ["bulkhead_queue_depth", "Calls or jobs that are waiting for their turn."] as const
export const queueCapacity = ["bulkhead_queue_capacity", "How many calls or jobs may wait."] as const

const bulkheadMetrics = [
  gauge(
    "bulkhead_max_allowed_concurrent_calls",
    "The bulkhead's limit, fixed or adaptive. With keys, that of the busiest.",
    bulkhead((b) => b.limit)
  ),
  gauge(
    "bulkhead_available_concurrent_calls",
    "Free permits. With keys, those of the busiest.",
    bulkhead((b) => b.available)
  ),
  gauge(
    "bulkhead_in_flight_calls",
    "Calls that hold a permit, over all keys.",
    bulkhead((b) => b.inFlight)
  ),
  gauge(
    ...queueDepth,
    bulkhead((b) => b.queued)
  ),
  gauge(
    ...queueCapacity,
    bulkhead((b) => b.maxQueue)
  ),
  counter(
    "bulkhead_refused_calls_total",
    "Attempts that the bulkhead refused.",
    bulkhead((b) => b.refused)
  ),
  counter(
    "bulkhead_waits_total",
    "Attempts that have waited in the queue.",
    bulkhead((b) => b.waited)
  ),
  counter(
    "bulkhead_wait_seconds_total",
    "Time that attempts have spent in the queue.",
    bulkhead((b) => b.waitedMillis / 1000)
  )
]

const rateLimitMetrics = [
  gauge(
    "ratelimiter_available_permissions",
    "Calls that could start now. With keys, the least.",
    rateLimit((l) => l.available)
  ),
  gauge(
    "ratelimiter_waiting_threads",
    "Calls that are waiting for their turn.",
    rateLimit((l) => l.waiting)
  ),
  counter("ratelimiter_calls_total", "Attempts that the rate limit let through or refused.", [
    "kind",
    { permitted: rateLimit((l) => l.permitted), refused: rateLimit((l) => l.refused) }
  ])
]

export const timeLimiterCalls = ["timelimiter_calls_total", "Attempts under a time limit, by how they ended."] as const
export const deadlinesExceeded = ["deadline_exceeded_total", "Calls whose deadline passed."] as const
export const fallbacks = ["fallback_calls_total", "Calls that a fallback answered."] as const

const timeMetrics = [
  counter(...timeLimiterCalls, [
    "kind",
    {
      successful: timed((r) => r.attempts.successful),
      failed: timed((r) => r.attempts.failed),
      timeout: timed((r) => r.attempts.timedOut)
    }
  ]),
  counter(
    ...deadlinesExceeded,
    timed((r) => r.attempts.deadlineExceeded)
  ),
  counter(...fallbacks, (r) => r.fallbacks)
]

const callMetrics = [
  counter("calls_total", "Whole calls, by how they ended, before any fallback.", [
    "kind",
    {
      successful: (r) => r.tally.successful,
      failed: (r) => r.tally.failed,
      timeout: (r) => r.tally.timeout,
      refused: (r) => r.tally.refused,
      ignored: (r) => r.tally.ignored
    }
  ]),
  counter(
    "late_failures_total",
    "Calls that counted as successful, and again when their body or stream failed.",
    (r) => r.tally.lateFailures
  ),
  gauge("calls_under_way", "Calls that are queued, running or backing off.", (r) => r.tally.underWay),
  counter("refusals_total", "Attempts that were refused, by what refused them.", [
    "reason",
    {
      circuit_open: (r) => r.refusals.CircuitOpen,
      bulkhead_full: (r) => r.refusals.BulkheadFull,
      rate_limited: (r) => r.refusals.RateLimited,
      throttled: (r) => r.refusals.Throttled,
      deadline_exceeded: (r) => r.refusals.DeadlineExceeded
    }
  ]),
  counter("reloads_total", "Times that new settings took effect.", (r) => r.tally.reloads)
]

/** A standalone bulkhead is often piped around a policy of the same name, so whole calls are also told apart by `type`. */
export const callDuration = (type: string): Identity => ({
  metric: "call_duration_seconds",
  help: "How long callers waited, with queueing, retries and backoff. Refused calls are left out.",
  labels: { type }
})

export const policyMetrics = (type: string): ReadonlyArray<Definition<PolicyReading>> => [
  ...callMetrics.flat().map((definition) => ({ ...definition, labels: { type, ...definition.labels } })),
  ...[breakerMetrics, retryMetrics, overloadMetrics, bulkheadMetrics, rateLimitMetrics, timeMetrics].flat(2)
]
