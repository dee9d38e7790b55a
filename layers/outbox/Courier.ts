// One call to the dependency, through its policy, and what a failure of it means for the message.
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import type { Controls } from "../../src/CircuitBreaker.ts"
import { isResilienceError, RateLimited, type ResilienceError } from "../../src/Errors.ts"
import type { AdapterOptions } from "../../src/internal/engine/adapter.ts"
import type { Call } from "../../src/internal/engine/Call.ts"
import { classify } from "../../src/internal/engine/classify.ts"
import { engineOf } from "../../src/internal/engine/handle.ts"
import type { UserEffect } from "../../src/internal/engine/Stage.ts"
import { carriedError, isLocalRefusal } from "../../src/internal/errors.ts"
import { runWith } from "../../src/internal/policy.ts"
import { CurrentTimeLimit } from "../../src/internal/time/TimeLimit.ts"
import * as Outcome from "../../src/Outcome.ts"
import type { CallOptions, Policy } from "../../src/Policy.ts"
import * as Correlation from "../http/Correlation.ts"
import type { Delivery } from "./options.ts"

type Setback =
  /** A limit or breaker in this process kept the call from starting. */
  | "Refused"
  /** The dependency failed, and may not next time. */
  | "Failed"
  /** The dependency answered and said no, or no wait would get the call past a rate limit. */
  | "Rejected"

export interface Undelivered {
  readonly setback: Setback
  readonly error: unknown
}

const isResponse = (value: unknown): value is HttpClientResponse.HttpClientResponse =>
  Predicate.hasProperty(value, HttpClientResponse.TypeId)

const fromFetch = (response: Response): HttpClientResponse.HttpClientResponse =>
  HttpClientResponse.fromWeb(HttpClientRequest.post(response.url), response.bodyUsed ? response : response.clone())

/** An HTTP client succeeds with a 503 as it does with a 200. Taking that for a delivery would lose the message. */
const confirm = (value: unknown): UserEffect => {
  const response = value instanceof Response ? fromFetch(value) : value
  if (!isResponse(response)) return Effect.succeed(value)
  // Reading the body frees the connection, and the response keeps it for whoever wants it.
  return Effect.ignore(response.arrayBuffer).pipe(
    Effect.andThen(HttpClientResponse.filterStatusOk(response)),
    Effect.as(value)
  )
}

/** These belong to the call that is being made. Every other service is the one that the outbox was built with. */
const withoutCallState = Context.omit(
  Scope.Scope,
  CurrentTimeLimit,
  Correlation.Id,
  Tracer.ParentSpan,
  References.CurrentLogAnnotations
)

export const isTooCostly = (error: unknown): boolean =>
  isLocalRefusal(error) && error instanceof RateLimited && error.reason === "CostTooHigh"

const setbackOf = (error: unknown, attempt: Call | undefined): Setback => {
  if (isTooCostly(carriedError(error))) return "Rejected"
  if (attempt === undefined || isLocalRefusal(carriedError(error))) return "Refused"
  const failed = isResilienceError(carriedError(error)) || Outcome.isFailure(classify(attempt, Exit.fail(error)))
  return failed ? "Failed" : "Rejected"
}

/** What is known of one call once it has ended. */
interface Watch {
  readonly options: AdapterOptions
  /** Reads an error in the light of whether an attempt started. */
  readonly setback: (error: unknown) => Setback
  /** Whether the policy's `classify` counts this value as a failure. */
  readonly isFailure: (value: unknown) => boolean
}

export class Courier<Message> {
  private readonly policy: Policy<ResilienceError>
  private readonly options: CallOptions
  private readonly work: (message: Message, key: string) => UserEffect

  /** `services` are for `deliver`, so that a message goes the same way whether its sender or a worker delivers it. */
  constructor(
    policy: Policy<ResilienceError>,
    options: CallOptions,
    deliver: (message: Message, delivery: Delivery) => UserEffect,
    services: Context.Context<never>
  ) {
    this.policy = policy
    this.options = options
    const own = withoutCallState(services)
    this.work = (message, key) =>
      Effect.suspend(() => deliver(message, { key })).pipe(
        Effect.flatMap(confirm),
        Effect.scoped,
        Effect.provideContext(own)
      )
  }

  /** For a caller who is waiting. Unless the dependency rejects the message, the policy falls back on `defer`. */
  callOr(message: Message, key: string, defer: UserEffect): UserEffect {
    return Effect.withFiber((fiber) => {
      const engine = engineOf(this.policy)
      const { options, setback, isFailure } = this.watch()
      let deferred = false
      const recover = (error: unknown): UserEffect | undefined => {
        deferred = setback(error) !== "Rejected"
        return deferred ? defer : undefined
      }
      const call = runWith(engine, this.work(message, key), { ...options, fallback: { recover } })
      return Effect.flatMap(call, (value) => {
        if (deferred || !isFailure(value)) return Effect.succeed(value)
        // A policy falls back only for errors.
        engine.fellBack(value, options.key, fiber)
        return defer
      })
    })
  }

  /** For a stored message. A defect is a failure like any other, since the next release may mend it. */
  call(message: Message, key: string): Effect.Effect<Undelivered | undefined> {
    return Effect.suspend(() => {
      const { options, setback, isFailure } = this.watch()
      return Effect.matchCause(runWith(engineOf(this.policy), this.work(message, key), options), {
        onSuccess: (value): Undelivered | undefined =>
          isFailure(value) ? { setback: "Failed", error: value } : undefined,
        onFailure: (cause): Undelivered => {
          const error = Cause.squash(cause)
          return { setback: Cause.hasFails(cause) ? setback(error) : "Failed", error }
        }
      }) as Effect.Effect<Undelivered | undefined>
    })
  }

  /** The name of a rate limit that is smaller than the cost of a call, as the settings now stand. */
  get tooSmallLimit(): string | undefined {
    return engineOf(this.policy).patterns.rateLimit?.smallerThan(this.options.cost ?? 1)?.name
  }

  /** Waits until the breaker would let a call through. */
  get awaitAllowed(): Effect.Effect<void> {
    return Effect.suspend(() => this.breaker?.awaitAllowed ?? Effect.void)
  }

  /** Whether the breaker holds the dependency to be down. */
  get inOutage(): Effect.Effect<boolean> {
    return Effect.map(
      Effect.suspend(() => this.breaker?.state ?? Effect.undefined),
      (state) => state === "Open" || state === "HalfOpen" || state === "ForcedOpen"
    )
  }

  private get breaker(): Controls | undefined {
    const { key } = this.options
    return key === undefined ? this.policy.circuitBreaker : this.policy.circuitBreaker?.forKey(key)
  }

  private watch(): Watch {
    let attempt: Call | undefined
    const onAttempt = (call: Call): void => {
      attempt = call
    }
    return {
      options: { ...this.options, onAttempt },
      setback: (error) => setbackOf(error, attempt),
      isFailure: (value) => attempt !== undefined && Outcome.isFailure(classify(attempt, Exit.succeed(value)))
    }
  }
}
