import type { Experience } from "../health/RecentCalls.ts"
import type { CallKind, PolicyReading } from "../watch/readings.ts"
import type { Percentiles } from "./Durations.ts"
import { type Declared, figuresOf, plotsOf } from "./declared.ts"
import { fact, type Panel, type Plot, rate } from "./Panel.ts"

export interface Reading extends PolicyReading, Declared {
  readonly latency: Percentiles
  /** Of the latest calls, unless they were long ago. */
  readonly experience: Experience | undefined
}

const calls = (...kinds: ReadonlyArray<CallKind>) =>
  rate<Reading>(({ tally }) => kinds.reduce((sum, kind) => sum + tally[kind], 0))

const successes = rate<Reading>(({ tally }) => tally.successful - tally.rejected)

const allCalls = calls("successful", "failed", "timeout", "refused", "ignored")

const inFlight = ({ bulkhead, tally }: Reading): number => bulkhead?.inFlight ?? tally.underWay

const plots: ReadonlyArray<Plot<Reading>> = [
  {
    title: "Calls by outcome",
    unit: "perSecond",
    traces: [
      { label: "Succeeded", tone: "green", style: "area", measure: successes },
      { label: "Failed", tone: "red", style: "area", measure: calls("failed") },
      { label: "Timed out", tone: "amber", style: "area", measure: calls("timeout"), rare: true },
      { label: "Refused", tone: "purple", style: "area", measure: calls("refused") },
      { label: "Rejected", tone: "teal", style: "area", measure: rate((r) => r.tally.rejected), rare: true },
      { label: "Abandoned or ignored", tone: "grey", style: "area", measure: calls("ignored"), rare: true },
      { label: "Fallbacks", tone: "amber", style: "dashed", measure: rate((r) => r.fallbacks), rare: true },
      { label: "Retries", tone: "blue", measure: rate((r) => r.retry?.retries), rare: true },
      { label: "Hedges", tone: "blue", style: "dashed", measure: rate((r) => r.hedge?.sent), rare: true }
    ]
  },
  {
    title: "Latency, with waits and retries",
    unit: "millis",
    traces: [
      { label: "p50", tone: "teal", measure: ({ now }) => now.latency.p50 },
      { label: "p95", tone: "blue", measure: ({ now }) => now.latency.p95 },
      { label: "p99", tone: "purple", measure: ({ now }) => now.latency.p99 },
      {
        label: "Slow after",
        tone: "amber",
        style: "dashed",
        measure: ({ now }) => now.thresholds.slowCallMillis
      },
      {
        label: "Timeout",
        tone: "red",
        style: "dashed",
        measure: ({ now }) => now.thresholds.timeoutMillis
      }
    ]
  },
  {
    title: "Failure and slow rates",
    unit: "fraction",
    traces: [
      { label: "Failed", tone: "red", measure: ({ now: { circuitBreaker: b } }) => b && (b.failureRate ?? Number.NaN) },
      { label: "opens at", tone: "red", style: "dashed", measure: ({ now }) => now.thresholds.failureRate },
      {
        label: "Slow",
        tone: "amber",
        measure: ({ now }) => now.thresholds.slowCallRate && (now.circuitBreaker?.slowCallRate ?? Number.NaN)
      },
      { label: "opens at", tone: "amber", style: "dashed", measure: ({ now }) => now.thresholds.slowCallRate }
    ]
  },
  {
    title: "Concurrency",
    unit: "count",
    traces: [
      { label: "In flight", tone: "blue", style: "area", measure: ({ now }) => inFlight(now) },
      { label: "Queued", tone: "amber", style: "area", measure: ({ now }) => now.bulkhead?.queued, rare: true },
      {
        label: "Limit",
        tone: "grey",
        style: "dashed",
        measure: ({ now: { bulkhead: b } }) => (b?.keys === 0 ? b.limit : undefined)
      },
      {
        label: "Busiest key",
        tone: "teal",
        measure: ({ now: { bulkhead: b } }) => (b?.keys ? b.limit - b.available : undefined)
      },
      {
        label: "Limit per key",
        tone: "teal",
        style: "dashed",
        measure: ({ now: { bulkhead: b } }) => (b?.keys ? b.limit : undefined)
      }
    ]
  },
  {
    title: "Rate limit",
    unit: "count",
    traces: [
      { label: "Permits left", tone: "teal", measure: ({ now }) => now.rateLimit?.available },
      { label: "Waiting", tone: "amber", measure: ({ now }) => now.rateLimit?.waiting, rare: true }
    ]
  }
]

/** The plots and facts here cover these. Any other pattern gets a plot for each metric that it declares. */
const covered = new Set(["circuitBreaker", "retry", "budget", "hedge", "bulkhead", "rateLimit", "throttle"])

const kinds: Record<string, string> = { circuitbreaker: "circuit breaker", ratelimiter: "rate limiter" }

export const policyPanel: Panel<Reading> = {
  kind: ({ type }) => kinds[type] ?? type,
  plots: ({ declared }) => [...plots, ...declared.filter(({ pattern }) => !covered.has(pattern)).flatMap(plotsOf)],
  patterns: ({ declared }) =>
    declared.flatMap((one) => (one.samples.length === 0 ? [] : figuresOf(one, !covered.has(one.pattern)))),
  state: (reading) => reading.circuitBreaker?.state,
  facts: (interval) => {
    const { now } = interval
    const keyed = (now.bulkhead?.keys ?? 0) > 0
    return [
      fact("Calls", allCalls(interval), "perSecond"),
      fact("Succeeding", now.experience?.succeeding ?? null, "fraction"),
      fact("p95", now.latency.recentP95, "millis"),
      fact("Refused", calls("refused")(interval), "perSecond"),
      fact("Fallbacks", now.fallbacks > 0 ? (now.experience?.fellBack ?? null) : undefined, "fraction"),
      fact("In flight", inFlight(now), "count", keyed ? undefined : now.bulkhead?.limit),
      fact("Retry budget", now.budget, "count"),
      fact("Throttling", now.throttle?.refusalChance, "fraction"),
      fact("Permits left", now.rateLimit?.available, "count")
    ]
  }
}
