// Turns an event into plain data and words, once for the logs, the spans, the JSON and the dashboard.
import * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type { BreakerState, PolicyEvent, TransitionReason } from "../../../src/Events.ts"
import { fieldOf } from "../../../src/extend/Adapter.ts"
import type { Pattern } from "../../../src/extend/index.ts"
import { type ErrorSummary, printable, summariseError, summariseExit } from "./errors.ts"

export interface Description {
  /** A sentence that holds no text of a call's. */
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

export const transitionReasons: Record<TransitionReason, string> = {
  FailureRate: "too many calls failed",
  SlowCallRate: "too many calls were slow",
  ConsecutiveFailures: "too many calls failed in a row",
  WaitOver: "its wait is over",
  ProbesPassed: "its probes passed",
  ProbeTimedOut: "a probe did not finish",
  Idle: "no call had come for a while",
  Manual: "by hand",
  Shared: "decided by other processes"
}

const stopReasons: Record<string, string> = {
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

const limitReasons: Record<string, string> = {
  Demand: "following demand",
  Latency: "latency rose with concurrency",
  Timeouts: "attempts timed out",
  EventLoopDelay: "the event loop is late",
  Measuring: "to measure latency with no queue",
  Measured: "from the measured latency",
  Reloaded: "new settings"
}

/** `"NoTargets"` or `"no_targets"` as `"no targets"`: the words for whatever has none of its own here. */
export const spaced = (name: string): string => name.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ").toLowerCase()

const millis = (duration: Duration.Duration): number => Math.round(Duration.toMillis(duration))

const inWords = (duration: Duration.Duration): string =>
  millis(duration) < 1000 ? `${millis(duration)} ms` : `${+Duration.toSeconds(duration).toFixed(1)} s`

const known = (details: Record<string, string | number | undefined>): Description["details"] =>
  Record.filter(details, Predicate.isNotUndefined)

const refusers: Record<string, string> = {
  CircuitOpen: "by the breaker",
  BulkheadFull: "by the bulkhead",
  RateLimited: "by the rate limit",
  NoTargets: "with no target to send it to",
  Throttled: "by the throttle",
  DeadlineExceeded: "with no time left"
}

/** A pattern's own event: its `message`, or else its tag, and those of its fields that are plain. */
const describeAny = (event: Pattern.Event): Description => {
  const {
    _tag,
    policy: _policy,
    key: _key,
    message,
    error,
    ...fields
  } = event as Pattern.Event & Record<string, unknown>
  const plain = (value: unknown) =>
    Duration.isDuration(value)
      ? inWords(value)
      : Predicate.isString(value)
        ? printable(value)
        : Predicate.isNumber(value)
          ? value
          : undefined
  const details = known(Record.map(fields, plain))
  const listed = Object.entries(details).map(([name, value]) => `${spaced(name)} ${value}`)
  const words = (Predicate.isString(message) && printable(message)) || [spaced(_tag), ...listed].join(", ")
  return {
    summary: words.charAt(0).toUpperCase() + words.slice(1),
    details,
    error: error === undefined ? undefined : summariseError(error)
  }
}

export const describe = (event: PolicyEvent, origin: Pattern.Origin | undefined): Description => {
  switch (event._tag) {
    case "Transition": {
      const { from, to, reason, openFor, source } = event
      const byFailure = reason === "FailureRate" || reason === "ConsecutiveFailures"
      // A call that succeeds can open a breaker too, by bringing its window up to the minimum.
      const exit = byFailure && fieldOf(origin, "outcome") !== "success" ? origin?.exit : undefined
      return {
        summary: `Breaker ${entered[to]}${openFor ? ` for ${inWords(openFor)}` : ""}: ${transitionReasons[reason]}`,
        details: known({
          from,
          to,
          reason,
          source,
          tenant: printable(event.tenant),
          openForMillis: openFor && millis(openFor)
        }),
        error: exit && summariseExit(exit)
      }
    }
    case "Refused":
      return {
        summary: `Refused ${refusers[event.error._tag] ?? `with ${spaced(event.error._tag)}`}`,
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
        summary: `Stopped after ${event.attempts} attempt${event.attempts === 1 ? "" : "s"}: ${stopReasons[event.reason] ?? spaced(event.reason)}`,
        details: known({ reason: event.reason, attempts: event.attempts, source: event.source }),
        error: summariseExit(event.exit)
      }
    case "Hedged":
      return { summary: "Sent another attempt beside a slow one", details: { hedge: event.hedge } }
    case "LimitChanged": {
      const { from, to, reason } = event
      const move = from === to ? `moved and came back to ${to}` : `moved from ${from} to ${to}`
      return { summary: `Limit ${move}: ${limitReasons[reason] ?? spaced(reason)}`, details: { from, to, reason } }
    }
    case "FellBack":
      return { summary: "Answered by the fallback", details: {}, error: summariseError(event.error) }
    case "Reloaded":
      return { summary: "New settings took effect", details: {} }
    default:
      return describeAny(event)
  }
}
