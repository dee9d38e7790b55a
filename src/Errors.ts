/**
 * The errors that policies add. They are Schema classes, so they can cross RPC and HttpApi. Your own errors are never
 * wrapped. Those that a policy raises carry no stack trace, since refusing is the hot path under overload.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { listProblems, problemList } from "./internal/options/problemList.ts"

const common = {
  /** The name of the policy that raised it. */
  policy: Schema.String,
  /** How long to wait before trying again, where that is known. */
  retryAfter: Schema.optional(Schema.Duration)
}

const reason = <const Reasons extends readonly [string, ...Array<string>]>(...reasons: Reasons) =>
  Schema.Literals(reasons).pipe(Schema.withConstructorDefault(Effect.succeed(reasons[0])))

const advice = ({ retryAfter }: { readonly retryAfter?: Duration.Duration | undefined }): string =>
  retryAfter === undefined ? "" : `; retry after ${Duration.format(retryAfter)}`

/** An attempt ran past its timeout and was interrupted. It may still have taken effect. */
export class TimedOut extends Schema.TaggedError<TimedOut>()(
  "TimedOut",
  { ...common, timeout: Schema.optional(Schema.Duration) },
  { httpApiStatus: 504 }
) {
  override get message(): string {
    return `${this.policy}: timed out${this.timeout ? ` after ${Duration.format(this.timeout)}` : ""}`
  }
}

/** The time for the whole call ran out. An attempt may have taken effect. */
export class DeadlineExceeded extends Schema.TaggedError<DeadlineExceeded>()("DeadlineExceeded", common, {
  httpApiStatus: 504
}) {
  override get message(): string {
    return `${this.policy}: the deadline has passed`
  }
}

/** The breaker refused the call. No attempt started. */
export class CircuitOpen extends Schema.TaggedError<CircuitOpen>()(
  "CircuitOpen",
  { ...common, reason: reason("Open", "HalfOpen", "ForcedOpen") },
  { httpApiStatus: 503 }
) {
  override get message(): string {
    const state = { Open: "open", HalfOpen: "waiting for its probes", ForcedOpen: "forced open" }[this.reason]
    return `${this.policy}: the circuit breaker is ${state}${advice(this)}`
  }
}

/** The bulkhead had no room. No attempt started. */
export class BulkheadFull extends Schema.TaggedError<BulkheadFull>()(
  "BulkheadFull",
  {
    ...common,
    reason: reason("NoPermit", "QueueFull", "WaitedTooLong", "Shed", "TenantAtCap", "TooManyKeys", "Draining")
  },
  { httpApiStatus: 503 }
) {
  override get message(): string {
    const why = {
      NoPermit: "every permit is in use",
      QueueFull: "its queue is full",
      WaitedTooLong: "no permit came free in time",
      Shed: "its room went to a higher priority or another tenant",
      TenantAtCap: "the tenant holds all the permits that it may",
      TooManyKeys: "all of its maxKeys are in use",
      Draining: "it is shutting down"
    }[this.reason]
    return `${this.policy}: the bulkhead is full: ${why}`
  }
}

/** A rate limit had no room. No attempt started, and no limit was charged. */
export class RateLimited extends Schema.TaggedError<RateLimited>()(
  "RateLimited",
  {
    ...common,
    reason: reason("Spent", "QueueFull", "CostTooHigh", "TooManyKeys", "StoreUnavailable"),
    /** Which limit refused: `"main"`, or a name under `also`. */
    limit: Schema.String.pipe(Schema.withConstructorDefault(Effect.succeed("main")))
  },
  { httpApiStatus: 429 }
) {
  override get message(): string {
    const why = {
      Spent: "is spent",
      QueueFull: "has a full queue",
      CostTooHigh: "is smaller than the call's cost",
      TooManyKeys: "has calls waiting under all of its maxKeys",
      StoreUnavailable: "is kept in a store that cannot be reached"
    }[this.reason]
    return `${this.policy}: the rate limit "${this.limit}" ${why}${advice(this)}`
  }
}

/** The dependency has been refusing calls, so this one was not sent. */
export class Throttled extends Schema.TaggedError<Throttled>()("Throttled", common, { httpApiStatus: 503 }) {
  override get message(): string {
    return `${this.policy}: throttled, because the dependency is overloaded`
  }
}

/** A balancer's list of targets is empty. No attempt started. */
export class NoTargets extends Schema.TaggedError<NoTargets>()("NoTargets", common, { httpApiStatus: 503 }) {
  override get message(): string {
    return `${this.policy}: there is no target to call`
  }
}

/** Options that cannot work. It lists every wrong one. */
export class InvalidPolicy extends Schema.TaggedError<InvalidPolicy>()("InvalidPolicy", {
  policy: Schema.String,
  problems: problemList
}) {
  override get message(): string {
    return `${this.policy}: invalid options${listProblems(this.problems)}`
  }
}

/** Errors that promise that no attempt started. */
export type Refusal = CircuitOpen | BulkheadFull | RateLimited | Throttled | NoTargets

/** Every error that a protected call can gain. */
export type ResilienceError = TimedOut | DeadlineExceeded | Refusal

export const isRefusal = (error: unknown): error is Refusal =>
  error instanceof CircuitOpen ||
  error instanceof BulkheadFull ||
  error instanceof RateLimited ||
  error instanceof Throttled ||
  error instanceof NoTargets

export const isResilienceError = (error: unknown): error is ResilienceError =>
  isRefusal(error) || error instanceof TimedOut || error instanceof DeadlineExceeded
