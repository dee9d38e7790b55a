/** The decisions that policies report. */
import type * as Duration from "effect/Duration"
import type * as Exit from "effect/Exit"
import type { DeadlineExceeded, Refusal, TimedOut } from "./Errors.ts"

export type BreakerState = "Closed" | "Open" | "HalfOpen" | "ForcedOpen" | "Disabled" | "MetricsOnly"

export type TransitionReason =
  | "FailureRate"
  | "SlowCallRate"
  | "ConsecutiveFailures"
  | "WaitOver"
  | "ProbesPassed"
  | "ProbeTimedOut"
  /** Someone called `forceOpen`, `reset` or the like. */
  | "Manual"
  /** Other processes reached this verdict. */
  | "Shared"

export type RetryStopReason =
  /** `maxAttempts` was reached, or the schedule ended. */
  | "Exhausted"
  /** The outcome is not one that another attempt could mend. */
  | "NotRetryable"
  | "NotIdempotent"
  | "BudgetSpent"
  /** The next attempt could not start before the deadline. */
  | "Deadline"
  | "RetryAfterTooLong"
  /** The breaker, or another pattern, refused the next attempt. */
  | "Refused"
  /** An inner policy or the dependency has retried already. */
  | "AlreadyRetried"
  /** The policy's scope closed. */
  | "Closed"

interface Event<Tag extends string> {
  readonly _tag: Tag
  readonly policy: string
  readonly key: string | undefined
}

export interface Transition extends Event<"Transition"> {
  readonly from: BreakerState
  readonly to: BreakerState
  readonly reason: TransitionReason
  /** Set when `to` is `"Open"`. */
  readonly openFor: Duration.Duration | undefined
}

export interface Refused extends Event<"Refused"> {
  /** A `DeadlineExceeded` here means that the time was up before the attempt could start. */
  readonly error: Refusal | DeadlineExceeded
}

/** An attempt was interrupted because its time was up. */
export interface Expired extends Event<"Expired"> {
  readonly error: TimedOut | DeadlineExceeded
}

export interface Retrying extends Event<"Retrying"> {
  /** The attempt that has just ended, from 1. */
  readonly attempt: number
  readonly exit: Exit.Exit<unknown, unknown>
  readonly delay: Duration.Duration
}

export interface RetryStopped extends Event<"RetryStopped"> {
  readonly reason: RetryStopReason
  readonly attempts: number
  readonly exit: Exit.Exit<unknown, unknown>
}

export interface FellBack extends Event<"FellBack"> {
  readonly error: unknown
}

/** New settings took effect. */
export interface Reloaded extends Event<"Reloaded"> {}

export type PolicyEvent = Transition | Refused | Expired | Retrying | RetryStopped | FellBack | Reloaded
