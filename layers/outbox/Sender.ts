// One call to the dependency, through its policy. No other file of the outbox runs the policy's engine.

import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import type { Controls, State } from "../../src/CircuitBreaker.ts"
import * as Deadline from "../../src/Deadline.ts"
import { RateLimited, type ResilienceError } from "../../src/Errors.ts"
import * as Adapter from "../../src/extend/Adapter.ts"
import type * as Extension from "../../src/extend/Extension.ts"
import { CurrentTimeLimit } from "../../src/internal/time/TimeLimit.ts"
import * as Outcome from "../../src/Outcome.ts"
import type { CallOptions, Policy } from "../../src/Policy.ts"
import * as Correlation from "../http/Correlation.ts"
import { type Failure, isForCaller } from "./failures.ts"
import type { Delivery } from "./options.ts"
import { bufferBody, refusingRedirects, requireAccepted, statusOf } from "./responses.ts"

export type CallResult =
  | { readonly _tag: "Delivered"; readonly value: unknown }
  /** A limit or breaker in this process kept the call from starting. */
  | { readonly _tag: "Refused"; readonly error: unknown }
  | {
      readonly _tag: "Failed"
      readonly failure: Failure
      readonly cause: Cause.Cause<unknown>
      readonly attempts: number
      /** Whether the policy's patterns heard of the failure. */
      readonly counted: boolean
    }

interface RateLimit {
  smallerThan(cost: NonNullable<CallOptions["cost"]>): { readonly name: string } | undefined
}

const notCounted = { outcome: "ignored", source: "a failure of one message" } as const

/** How long to wait for a response's body. A caller may want to read it; a worker only wants to reuse the connection. */
const bodyWaitMillis = { caller: 1_000, worker: 50 }

/** How long a caller waits under a policy that has pacing, if its timeout is no shorter. */
const maxPacedMillis = 10_000

/** These belong to the call that is being made. Every other service is the one that the outbox was built with. */
const withoutCallState = Context.omit(
  Scope.Scope,
  CurrentTimeLimit,
  Correlation.Id,
  Tracer.ParentSpan,
  References.CurrentLogAnnotations
)

/** No wait would get such a call past its rate limit. */
export const isTooCostly = (error: unknown): boolean => {
  const refusal = Adapter.carriedError(error)
  return Adapter.isLocalRefusal(refusal) && refusal instanceof RateLimited && refusal.reason === "CostTooHigh"
}

const failureOf = (exit: Exit.Exit<unknown, unknown>, outcome?: Outcome.Outcome): Failure => {
  const reading = Outcome.read(exit)
  const error = Exit.isSuccess(exit) ? exit.value : Cause.squash(exit.cause)
  return { error, reading, outcome: outcome ?? reading.outcome }
}

export class Sender<Message> {
  private readonly policy: Policy<ResilienceError>
  private readonly options: CallOptions
  private readonly deliver: (message: Message, key: string) => Effect.Effect<unknown, unknown, Scope.Scope>

  /** `services` are for `deliver`, so that a message goes the same way whether its sender or a worker delivers it. */
  constructor(
    policy: Policy<ResilienceError>,
    options: CallOptions,
    deliver: (message: Message, delivery: Delivery) => Effect.Effect<unknown, unknown, unknown>,
    services: Context.Context<never>
  ) {
    this.policy = policy
    this.options = options
    const own = refusingRedirects(withoutCallState(services)) as Context.Context<unknown>
    this.deliver = (message, key) =>
      Effect.provideContext(
        Effect.suspend(() => deliver(message, { key })),
        own
      )
  }

  /**
   * For a caller who is waiting. It fails only with a defect, or an error that is the caller's to handle. Any other
   * failure counts as the policy's fallback, and leaves the message for the caller to store.
   */
  callDirectly(message: Message, key: string, onDelivered: () => void): Effect.Effect<CallResult, unknown> {
    return Effect.gen({ self: this }, function* () {
      const scope = yield* Effect.scope
      const result = yield* this.call(message, key, scope, bodyWaitMillis.caller)
      if (result._tag === "Delivered") {
        onDelivered()
        const millis = Math.min(bodyWaitMillis.caller, Duration.toMillis(yield* Deadline.remaining) / 2)
        return { ...result, value: yield* bufferBody(result.value, millis) }
      }
      if (result._tag === "Failed" && (Cause.hasDies(result.cause) || isForCaller(result.failure, result.attempts))) {
        return yield* Effect.failCause(result.cause)
      }
      const error = result._tag === "Failed" ? result.failure.error : result.error
      if (isTooCostly(error)) return yield* Effect.fail(error)
      yield* Effect.withFiberSucceed((fiber) => this.running.fellBack(error, this.options.key, fiber))
      return result
    }).pipe(Effect.scoped)
  }

  /** For a stored message. The policy's patterns hear only of those failures that `isCounted`. */
  callStored(message: Message, key: string, isCounted: (failure: Failure) => boolean): Effect.Effect<CallResult> {
    return Effect.scopedWith((scope) =>
      Effect.tap(this.call(message, key, scope, bodyWaitMillis.worker, isCounted), (result) =>
        result._tag === "Delivered"
          ? Effect.map(bufferBody(result.value, bodyWaitMillis.worker), Outcome.discard)
          : Effect.void
      )
    )
  }

  /** The name of a rate limit that is smaller than the cost of a call, as the settings now stand. */
  get tooSmallLimit(): string | undefined {
    const limiter = this.running.slots.get("rateLimit")?.instance as RateLimit | undefined
    return limiter?.smallerThan(this.options.cost ?? 1)?.name
  }

  /** Waits until the breaker would let a call through. */
  get awaitAllowed(): Effect.Effect<void> {
    return Adapter.awaitAllowed(this.policy, this.options.key)
  }

  waitOut(refusal: unknown): Effect.Effect<void> {
    return Adapter.waitOutRefusal(this.policy, this.options.key, refusal)
  }

  get breakerState(): Effect.Effect<State> {
    return Effect.suspend(() => this.breaker?.state ?? Effect.succeed("Disabled"))
  }

  /** How many of anybody's calls the breaker has seen succeed. Zero if it has keys, which may be other dependencies. */
  get breakerSuccesses(): Effect.Effect<number> {
    return Effect.map(this.policy.snapshot, ({ circuitBreaker }) =>
      circuitBreaker === undefined || Object.values(circuitBreaker.keys).some(Boolean) ? 0 : circuitBreaker.successful
    )
  }

  private get running(): Extension.Policy {
    return Adapter.inspect(this.policy) as Extension.Policy
  }

  private get breaker(): Controls | undefined {
    const { key } = this.options
    return key === undefined ? this.policy.circuitBreaker : this.policy.circuitBreaker?.forKey(key)
  }

  /**
   * The attempt ends with a response's headers, so that a slow body cannot turn a delivery into a timeout. The scope of
   * an accepted response then lasts as long as `callScope`, for its body to be read.
   */
  private attempt(message: Message, key: string, callScope: Scope.Scope, bodyWait: number) {
    return Effect.gen({ self: this }, function* () {
      const scope = yield* Scope.fork(callScope)
      const confirmed = Effect.tap(Scope.provide(this.deliver(message, key), scope), (value) => {
        const status = statusOf(value)
        return status === undefined ? Scope.close(scope, Exit.succeed(value)) : requireAccepted(value, status, bodyWait)
      })
      return yield* Effect.onError(confirmed, (cause) => Scope.close(scope, Exit.failCause(cause)))
    })
  }

  private call(
    message: Message,
    key: string,
    scope: Scope.Scope,
    bodyWait: number,
    isCounted?: (failure: Failure) => boolean
  ): Effect.Effect<CallResult> {
    let last: Adapter.Result | undefined
    const read = (exit: Adapter.AnyExit) =>
      Exit.isFailure(exit) && isCounted?.(failureOf(exit)) === false ? notCounted : undefined
    const options = { ...this.options, protocol: { read }, onResult: (result: Adapter.Result) => (last = result) }
    const protectedCall = Adapter.run(this.policy, () => this.attempt(message, key, scope, bodyWait), options)
    // Pacing may hold a call for an hour. A caller who is waiting is better served by having the message stored.
    const { running } = this
    const call =
      isCounted === undefined && running.has("pacing")
        ? Deadline.within(Math.min(running.settings.timeout, maxPacedMillis))(protectedCall)
        : protectedCall

    return Effect.flatMap(Effect.exit(call), (exit): Effect.Effect<CallResult> => {
      const attempts = last?.call.attempts ?? 0
      if (Exit.isFailure(exit)) {
        if (Cause.hasInterruptsOnly(exit.cause)) return Effect.interrupt
        const error = Cause.squash(exit.cause)
        const refused =
          Cause.hasFails(exit.cause) && (attempts === 0 || Adapter.isLocalRefusal(Adapter.carriedError(error)))
        if (refused) return Effect.succeed({ _tag: "Refused", error })
      }
      const counted = last?.reading.source !== notCounted.source
      const outcome = counted && last?.started && !last.abandoned ? last.outcome : undefined
      if (Exit.isSuccess(exit) && (outcome === "success" || outcome === "ignored")) {
        return Effect.succeed({ _tag: "Delivered", value: exit.value })
      }
      const cause = Exit.isFailure(exit) ? exit.cause : Cause.fail(exit.value)
      return Effect.succeed({ _tag: "Failed", failure: failureOf(exit, outcome), cause, attempts, counted })
    })
  }
}
