import { makeBasics } from "../../charts/browser/kit.ts"
import type { CallKind, PolicyReading } from "../watch/readings.ts"
import type { Percentiles } from "./Durations.ts"
import type { LastFailures } from "./LatestCalls.ts"
import { fact, type Interval, type Panel, type Plot, rate, type Summary, status } from "./Panel.ts"

export interface Reading extends PolicyReading {
  readonly latency: Percentiles
  readonly lastFailures: LastFailures | undefined
  /** A few of the keys whose breaker is not closed. */
  readonly troubledKeys: ReadonlyArray<string>
}

const { breakerState, format } = makeBasics()

const calls = (...kinds: ReadonlyArray<CallKind>) =>
  rate<Reading>(({ tally }) => kinds.reduce((sum, kind) => sum + tally[kind], 0))

/** Without the calls whose body or stream then failed, which are among the failures. */
const successes = rate<Reading>(({ tally }) => tally.successful - tally.lateFailures)

const allCalls = (interval: Interval<Reading>): number =>
  (successes(interval) ?? 0) + (calls("failed", "timeout", "refused", "ignored")(interval) ?? 0)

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
      { label: "Ignored", tone: "grey", style: "area", measure: calls("ignored"), rare: true },
      { label: "Retries", tone: "blue", measure: rate((r) => r.retry?.retries), rare: true },
      { label: "Hedges", tone: "teal", measure: rate((r) => r.hedge?.sent), rare: true }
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
        measure: ({ now }) => now.thresholds.slowCallMillis,
        distant: true
      },
      {
        label: "Timeout",
        tone: "red",
        style: "dashed",
        measure: ({ now }) => now.thresholds.timeoutMillis,
        distant: true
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

const byState = {
  Open: "The breaker is refusing calls at once, and will probe the dependency when its wait is over.",
  HalfOpen: "The breaker lets a few probes through to see whether the dependency is back, and refuses the rest.",
  ForcedOpen: "The breaker has been forced open. It refuses every call until it is set back to automatic.",
  Disabled: "The breaker has been forced closed. It lets every call through until it is set back to automatic.",
  MetricsOnly: "The breaker records calls but never opens."
}

/** Above this share of failures or refusals, a policy is marked as needing attention. */
const troubleShare = 0.05

type Verdict = Pick<Summary, "status" | "explanation">

const judgeTraffic = (interval: Interval<Reading>): Verdict => {
  const { circuitBreaker, lastFailures } = interval.now
  const total = allCalls(interval)
  const share = (amount: number | undefined) => (amount ?? 0) / total
  const failing = total > 0 ? share(calls("failed", "timeout")(interval)) : (lastFailures?.share ?? 0)
  // A breaker that has just closed is no longer refusing.
  const refusing = share(calls("refused")(interval)) - share(rate<Reading>((r) => r.circuitBreaker?.refused)(interval))
  const trouble = (word: string, explanation: string): Verdict => ({
    status: status(
      circuitBreaker ? `Closed, ${word.toLowerCase()}` : word,
      !circuitBreaker && failing >= 0.5 ? "red" : "amber"
    ),
    explanation
  })
  if (failing > troubleShare) {
    const which =
      total > 0
        ? "calls are failing or timing out"
        : `the last calls, ${lastFailures?.secondsAgo} s ago, failed or timed out`
    return trouble("Failing", `${format(failing, "fraction")} of ${which}.`)
  }
  if (refusing > troubleShare)
    return trouble("Refusing", `${format(refusing, "fraction")} of calls are being refused to keep within its limits.`)
  if (!successes(interval) && calls("ignored")(interval)) {
    const explanation =
      "No call has succeeded in the last few seconds: their callers left, or their errors are ignored."
    return { status: status(circuitBreaker ? "Closed, no answers" : "No answers", "grey"), explanation }
  }
  const [label, tone, explanation] =
    total > 0
      ? (["Healthy", "green", "Calls are going through."] as const)
      : inFlight(interval.now) > 0
        ? (["Busy", "grey", "Calls are under way, and none has ended in the last few seconds."] as const)
        : (["Idle", "grey", "No calls in the last few seconds."] as const)
  return { status: circuitBreaker ? status("Closed", "green") : status(label, tone), explanation }
}

const judge = (interval: Interval<Reading>): Verdict => {
  const { circuitBreaker: breaker, shared, troubledKeys } = interval.now
  if (breaker === undefined || breaker.state === "Closed") return judgeTraffic(interval)
  const { label, tone } = breakerState(breaker.state)
  const keys = Object.values(breaker.keys).reduce((sum, count) => sum + count, 0)
  const troubled = keys - breaker.keys.Closed
  const more = troubled > troubledKeys.length ? " and others" : ""
  const sentences = [
    byState[breaker.state],
    troubled > 0 ? `Not closed for ${troubled} of ${keys} keys: ${troubledKeys.join(", ")}${more}.` : "",
    shared.circuitBreaker === undefined ? "" : `It is the shared breaker ${shared.circuitBreaker}.`
  ]
  // Probing ranks with open, so that the policy does not jump about in the list.
  const { severity } = status(label, breaker.state === "HalfOpen" ? "red" : tone)
  return { status: { label, tone, severity }, explanation: sentences.filter(Boolean).join(" ") }
}

const kinds: Record<string, string> = { circuitbreaker: "circuit breaker", ratelimiter: "rate limiter" }

export const policyPanel: Panel<Reading> = {
  plots,
  state: (reading) => reading.circuitBreaker?.state,
  summarise: (interval) => {
    const { now } = interval
    const total = allCalls(interval)
    const keyed = (now.bulkhead?.keys ?? 0) > 0
    return {
      kind: kinds[now.type] ?? now.type,
      ...judge(interval),
      facts: [
        fact("Calls", total, "perSecond"),
        fact("Succeeding", (successes(interval) ?? 0) / total, "fraction"),
        fact("p95", now.latency.p95, "millis"),
        fact("Refused", calls("refused")(interval), "perSecond"),
        fact("Fallbacks", now.fallbacks > 0 ? rate<Reading>((r) => r.fallbacks)(interval) : undefined, "perSecond"),
        fact("In flight", inFlight(now), "count", keyed ? undefined : now.bulkhead?.limit),
        fact("Retry budget", (now.retry ?? now.hedge) && now.budget, "count"),
        fact("Throttling", now.throttle?.refusalChance, "fraction"),
        fact("Permits left", now.rateLimit?.available, "count")
      ].flat()
    }
  }
}
