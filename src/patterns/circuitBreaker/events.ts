import type * as Duration from "effect/Duration"
import type { Event } from "../../extend/Pattern.ts"

export type BreakerState = "Closed" | "Open" | "HalfOpen" | "ForcedOpen" | "Disabled" | "MetricsOnly"

export type TransitionReason =
  | "FailureRate"
  | "SlowCallRate"
  | "ConsecutiveFailures"
  | "WaitOver"
  | "ProbesPassed"
  | "ProbeTimedOut"
  /** No call came for `forgetAfter`. */
  | "Idle"
  /** Someone called `forceOpen`, `reset` or the like. */
  | "Manual"
  /** Other processes reached this verdict. */
  | "Shared"

export interface Transition extends Event<"Transition"> {
  /** Set when the change is for this tenant's calls alone. */
  readonly tenant?: string
  readonly from: BreakerState
  readonly to: BreakerState
  readonly reason: TransitionReason
  /** Set when `to` is `"Open"`. */
  readonly openFor: Duration.Duration | undefined
  /** When failures open it: what the last of them was read from, such as `"status 503"`. */
  readonly source?: string
}

export const isTransition = (event: Event): event is Transition => event._tag === "Transition"
