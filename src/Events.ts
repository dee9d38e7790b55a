/** The decisions that policies report. */
import type { Custom, Expired, FellBack, Refused, Reloaded } from "./internal/events.ts"
import type { LimitChanged, LimitReason } from "./patterns/bulkhead/events.ts"
import type { BreakerState, Transition, TransitionReason } from "./patterns/circuitBreaker/events.ts"
import type { Hedged } from "./patterns/hedge/events.ts"
import type { Retrying, RetryStopped } from "./patterns/retry/events.ts"

export type { RetryStopReason } from "./internal/retryReport.ts"
export type {
  BreakerState,
  Custom,
  Expired,
  FellBack,
  Hedged,
  LimitChanged,
  LimitReason,
  Refused,
  Reloaded,
  Retrying,
  RetryStopped,
  Transition,
  TransitionReason
}

export type PolicyEvent =
  Transition | Refused | Expired | Retrying | RetryStopped | Hedged | LimitChanged | FellBack | Reloaded | Custom
