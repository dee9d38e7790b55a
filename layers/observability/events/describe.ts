// Turns an event into plain data and words, once for the logs, the spans, the JSON and the dashboard.
import * as Duration from "effect/Duration"
import type { BreakerState, LimitReason, PolicyEvent, RetryStopReason, TransitionReason } from "../../../src/Events.ts"
import { Call } from "../../../src/engine/Call.ts"
import type { Origin } from "../../../src/internal/Hub.ts"
import { type ErrorSummary, summariseError, summariseExit } from "./errors.ts"

export interface Description {
  /** A sentence that holds none of the user's text. */
  readonly summary: string
  /** Such as `reason`, `from` and `to`, `attempt` and `delayMillis`. */
  readonly details: Readonly<Record<string, string | number>>
  readonly error?: ErrorSummary | undefined
}

const entered: Record<BreakerState, string> = {
  Closed: "closed",
  Open: "opened",
  HalfOpen: "half-open",
  ForcedOpen: "forced open",
  Disabled: "forced closed",
  MetricsOnly: "set to metrics only"
}

const transitionReasons: Record<TransitionReason, string> = {
  FailureRate: "too many calls failed",
  SlowCallRate: "too many calls were slow",
  ConsecutiveFailures: "too many calls failed in a row",
  WaitOver: "its wait is over",
  ProbesPassed: "its probes passed",
  ProbeTimedOut: "a probe did not finish",
  Manual: "by hand",
  Shared: "decided by other processes"
}

const stopReasons: Record<RetryStopReason, string> = {
  Exhausted: "no attempts left",
  NotRetryable: "another would not help",
  NotIdempotent: "not safe to repeat",
  BudgetSpent: "the retry budget is spent",
  Deadline: "no time left",
  RetryAfterTooLong: "asked to wait too long",
  Refused: "the next was refused",
  AlreadyRetried: "retried already further down",
  Closed: "the policy closed"
}

const limitReasons: Record<LimitReason, string> = {
  Demand: "following demand",
  Latency: "latency rose with concurrency",
  Timeouts: "attempts timed out",
  Overloaded: "the dependency says it is overloaded",
  EventLoopDelay: "the event loop is late",
  Measuring: "to measure latency with no queue",
  Measured: "from the measured latency",
  Reloaded: "new settings"
}

const millis = (duration: Duration.Duration): number => Math.round(Duration.toMillis(duration))

const inWords = (duration: Duration.Duration): string =>
  millis(duration) < 1000 ? `${millis(duration)} ms` : `${+Duration.toSeconds(duration).toFixed(1)} s`

const refusers = {
  CircuitOpen: "by the breaker",
  BulkheadFull: "by the bulkhead",
  RateLimited: "by the rate limit",
  Throttled: "by the throttle",
  DeadlineExceeded: "with no time left"
}

export const describe = (event: PolicyEvent, origin: Origin | undefined): Description => {
  switch (event._tag) {
    case "Transition": {
      const { from, to, reason, openFor } = event
      const byFailure = reason === "FailureRate" || reason === "ConsecutiveFailures"
      // A call that succeeds can open a breaker too, by bringing its window up to the minimum.
      const exit = byFailure && origin instanceof Call && origin.outcome !== "success" ? origin.exit : undefined
      return {
        summary: `Breaker ${entered[to]}${openFor ? ` for ${inWords(openFor)}` : ""}: ${transitionReasons[reason]}`,
        details: { from, to, reason, ...(openFor && { openForMillis: millis(openFor) }) },
        error: exit && summariseExit(exit)
      }
    }
    case "Refused":
      return {
        summary: `Refused ${refusers[event.error._tag]}`,
        details: "reason" in event.error ? { reason: event.error.reason } : {},
        error: { type: event.error._tag }
      }
    case "Expired": {
      const timeout = event.error._tag === "TimedOut" ? event.error.timeout : undefined
      return {
        summary: `Attempt cut short ${timeout ? `after ${inWords(timeout)}` : "when its time was up"}`,
        details: timeout ? { timeoutMillis: millis(timeout) } : {},
        error: { type: event.error._tag }
      }
    }
    case "Retrying":
      return {
        summary: `Attempt ${event.attempt} failed, next in ${inWords(event.delay)}`,
        details: { attempt: event.attempt, delayMillis: millis(event.delay) },
        error: summariseExit(event.exit)
      }
    case "RetryStopped":
      return {
        summary: `Stopped after ${event.attempts} attempt${event.attempts === 1 ? "" : "s"}: ${stopReasons[event.reason]}`,
        details: { reason: event.reason, attempts: event.attempts },
        error: summariseExit(event.exit)
      }
    case "Hedged":
      return { summary: "Sent another attempt beside a slow one", details: { hedge: event.hedge } }
    case "LimitChanged": {
      const { from, to, reason } = event
      return { summary: `Limit moved from ${from} to ${to}: ${limitReasons[reason]}`, details: { from, to, reason } }
    }
    case "FellBack":
      return { summary: "Answered by the fallback", details: {}, error: summariseError(event.error) }
    case "Reloaded":
      return { summary: "New settings took effect", details: {} }
  }
}
