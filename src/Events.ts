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

export type LimitReason =
  /** It follows what is in use, or calls are waiting and the latency is normal. */
  | "Demand"
  /** The latency has risen with the concurrency. */
  | "Latency"
  | "Timeouts"
  | "Overloaded"
  | "EventLoopDelay"
  /** It dips to measure the latency with no queue, and is then set from that. */
  | "Measuring"
  | "Measured"
  | "Reloaded"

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

export interface Hedged extends Event<"Hedged"> {
  /** 1 for a call's first hedge. */
  readonly hedge: number
}

/** An adaptive limit moved. */
export interface LimitChanged extends Event<"LimitChanged"> {
  readonly from: number
  readonly to: number
  readonly reason: LimitReason
}

/** New settings took effect. */
export interface Reloaded extends Event<"Reloaded"> {}

export type PolicyEvent =
  Transition | Refused | Expired | Retrying | RetryStopped | Hedged | LimitChanged | FellBack | Reloaded
