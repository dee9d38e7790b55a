// What a policy tells of itself, as plain data.
import type { DeadlineExceeded, Refusal, TimedOut } from "./errors.ts"

export type BreakerState = "Closed" | "Open" | "HalfOpen" | "ForcedOpen" | "Disabled" | "MetricsOnly"

type Numbers<Name extends string> = Readonly<Record<Name, number>>

/** Counters since the policy was made, and its present state. A pattern that is off has `undefined`. */
export interface Snapshot {
  readonly name: string
  readonly attempts: Numbers<"successful" | "failed" | "timedOut" | "deadlineExceeded">
  readonly fallbacks: number
  readonly retry: Numbers<`${"successful" | "failed"}With${"" | "out"}Retry` | "retries" | "budgetSpent"> | undefined
  readonly hedge: Numbers<"sent" | "won" | "skipped"> | undefined
  readonly throttle: Numbers<"refused" | "refusalChance"> | undefined
  /** The retries and hedges that the budget could pay for now. */
  readonly budget: number | undefined
  readonly circuitBreaker: BreakerSnapshot | undefined
  readonly bulkhead:
    | Numbers<"limit" | "available" | "inFlight" | "queued" | "refused" | "waited" | "waitedMillis" | "keys">
    | undefined
  readonly rateLimit: Numbers<"available" | "waiting" | "permitted" | "refused" | "keys"> | undefined
  readonly pacing: (Numbers<"waiting" | "slowDowns"> & { readonly rate: number | undefined }) | undefined
  readonly [pattern: string]: unknown
}

export interface BreakerSnapshot extends Numbers<"successful" | "failed" | "ignored" | "refused"> {
  /** The worst among its keys. */
  readonly state: BreakerState
  readonly keys: Numbers<BreakerState>
  /** As fractions. Undefined until there are enough calls for a verdict. */
  readonly failureRate: number | undefined
  readonly slowCallRate: number | undefined
}

export interface BalancerSnapshot extends Numbers<"size" | "ejected"> {
  /** At most 100, those that are ejected first. */
  readonly targets: ReadonlyArray<TargetSnapshot>
}

export interface TargetSnapshot extends Numbers<"inFlight" | "failureRate" | "attempts" | "failures" | "ejections"> {
  readonly label: string
  readonly standby: boolean
  readonly state: "Active" | "Recovering" | "Ejected"
  readonly latencyMillis: number | undefined
}

interface EventFields {
  Transition: { from: BreakerState; to: BreakerState; reason: string; openForMs?: number }
  Refused: { error: Refusal | DeadlineExceeded }
  /** An attempt was abandoned because its time was up. */
  Expired: { error: TimedOut | DeadlineExceeded }
  /** `attempt` has just ended with `result`. */
  Retrying: { attempt: number; result: PromiseSettledResult<unknown>; delayMs: number }
  RetryStopped: { reason: string; attempts: number; result: PromiseSettledResult<unknown> }
  Hedged: { hedge: number }
  LimitChanged: { from: number; to: number; reason: string }
  FellBack: { error: unknown }
  Reloaded: unknown
  Custom: { message: string; error?: unknown }
}

export type PolicyEvent = {
  [Type in keyof EventFields]: Readonly<{ type: Type; policy: string; key: string | undefined } & EventFields[Type]>
}[keyof EventFields]
