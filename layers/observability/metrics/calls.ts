// The metrics that every policy has, whatever its patterns. Where Resilience4j has one, the name and labels are its own.
import type { Pattern } from "../../../src/extend/index.ts"
import type { PolicyReading, TallyWithoutPolicy } from "../watch/readings.ts"
import type { Identity } from "./samples.ts"

const timeLimiterCalls = {
  type: "counter",
  name: "timelimiter_calls_total",
  help: "Attempts under a time limit, by how they ended.",
  by: "kind"
} as const
const deadlines = { type: "counter", name: "deadline_exceeded_total", help: "Calls whose deadline passed." } as const
const fallbacks = { type: "counter", name: "fallback_calls_total", help: "Calls that a fallback answered." } as const

const ofWholeCalls: ReadonlyArray<Pattern.Metric<PolicyReading>> = [
  {
    type: "counter",
    name: "calls_total",
    help: "Whole calls, by how they ended, before any fallback.",
    by: "kind",
    read: ({ tally: { successful, failed, timeout, refused, ignored } }) => ({
      successful,
      failed,
      timeout,
      refused,
      ignored
    })
  },
  {
    type: "counter",
    name: "late_failures_total",
    help: "Calls whose body or stream failed after a good start.",
    read: ({ tally }) => tally.lateFailures
  },
  {
    type: "gauge",
    name: "calls_under_way",
    help: "Calls that are queued, running, backing off or being read.",
    read: ({ tally }) => tally.underWay
  },
  {
    type: "counter",
    name: "refusals_total",
    help: "Attempts that were refused, by what refused them.",
    by: "reason",
    read: ({ refusals }) =>
      Object.fromEntries(
        Object.entries(refusals).map(([tag, count]) => [tag.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toLowerCase(), count])
      )
  },
  {
    type: "counter",
    name: "reloads_total",
    help: "Times that new settings took effect.",
    read: ({ tally }) => tally.reloads
  }
]

/** A standalone bulkhead is often piped around a policy of the same name, so whole calls are also told apart by `type`. */
export const callMetrics = (type: string): ReadonlyArray<Pattern.Metric<PolicyReading>> => [
  ...ofWholeCalls.map((metric) => ({ ...metric, labels: { type } })),
  {
    ...timeLimiterCalls,
    read: ({ timed, attempts: { successful, failed, timedOut } }) =>
      timed ? { successful, failed, timeout: timedOut } : undefined
  },
  { ...deadlines, read: ({ timed, attempts }) => (timed ? attempts.deadlineExceeded : undefined) },
  { ...fallbacks, read: (reading) => reading.fallbacks }
]

export const callDuration = (type: string): Identity => ({
  name: "call_duration_seconds",
  help: "How long callers waited, with queueing, retries and backoff. Refused calls are left out.",
  labels: { type }
})

export const metricsWithoutPolicy: ReadonlyArray<Pattern.Metric<TallyWithoutPolicy>> = [
  { ...timeLimiterCalls, read: (tally) => ({ timeout: tally.TimedOut }) },
  { ...deadlines, read: (tally) => tally.DeadlineExceeded },
  { ...fallbacks, read: (tally) => tally.FellBack }
]
