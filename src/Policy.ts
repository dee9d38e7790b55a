/**
 * The patterns, composed. Outermost first, whatever order the options are written in:
 *
 *     fallback → deadline → coalesce → breaker → retry → pacing → hedge → throttle → bulkhead → rate limit → timeout → the call
 */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Bulkhead, Controls as BulkheadControls } from "./Bulkhead.ts"
import type { KeyedControls as BreakerControls, CircuitBreaker } from "./CircuitBreaker.ts"
import type * as Errors from "./Errors.ts"
import type { PolicyEvent } from "./Events.ts"
import type { AttemptCounts } from "./engine/Frame.ts"
import type { ActualCost, CallOptions as CommonCallOptions } from "./extend/contract.ts"
import type { Pattern } from "./extend/Definition.ts"
import type { Fallback } from "./Fallback.ts"
import type { NoExtras } from "./internal/options/exact.ts"
import type { ClassifyOptions, KeyOptions, TimeOptions } from "./internal/options/policy.ts"
import { makePolicy } from "./internal/policy.ts"
import { makeService, type OptionsOr, type Protect } from "./internal/service.ts"
import type { BudgetOption } from "./patterns/budget/options.ts"
import type { BulkheadOptions } from "./patterns/bulkhead/options.ts"
import type { BreakerOptions } from "./patterns/circuitBreaker/options.ts"
import type { HedgeOptions } from "./patterns/hedge/options.ts"
import type { BuiltInSnapshots } from "./patterns/index.ts"
import type { PacingOptions } from "./patterns/pacing/options.ts"
import type { RateLimiterOptions } from "./patterns/rateLimit/options.ts"
import type { RetryOptions } from "./patterns/retry/options.ts"
import type { ThrottleOptions } from "./patterns/throttle/options.ts"
import type { RateLimiter, Controls as RateLimiterControls } from "./RateLimiter.ts"

export interface CallOptions extends CommonCallOptions {
  /** Overlapping calls with this key share one run. It needs `idempotent`, and never joins different tenants or `key`s. */
  readonly coalesce?: string | number | undefined
}

/**
 * A policy's counters since it was built and its present state, as plain data. Each pattern's part is under its name,
 * and undefined if the policy lacks it.
 */
export interface Snapshot extends BuiltInSnapshots {
  readonly name: string
  readonly attempts: Readonly<AttemptCounts>
  readonly fallbacks: number
  readonly [pattern: string]: unknown
}

export interface Options extends TimeOptions, ClassifyOptions, KeyOptions {
  /** Whether running the call twice does no harm. Required with `retry` or `hedge`. Give reads and writes separate policies. */
  readonly idempotent?: boolean | undefined
  readonly retry?: RetryOptions | undefined
  /** Starts another attempt beside a slow one, if the call is idempotent. */
  readonly hedge?: HedgeOptions | false | undefined
  /** Stops sending calls that an overloaded dependency would only refuse. */
  readonly throttle?: ThrottleOptions | false | undefined
  /** Holds calls to the pace that the dependency's quota allows, and repeats an idempotent one that is told to slow down. */
  readonly pacing?: PacingOptions | false | undefined
  /** Caps retries and hedges together. Default: 20% of recent calls, plus a reserve of 10. */
  readonly budget?: BudgetOption | undefined
  readonly circuitBreaker?: BreakerOptions | CircuitBreaker | undefined
  readonly bulkhead?: BulkheadOptions | Bulkhead | undefined
  readonly rateLimit?: RateLimiterOptions | RateLimiter | undefined
  /** `"retry-outside"` makes the breaker count every attempt, as Resilience4j's does. Default: `"retry-inside"`. */
  readonly order?: "retry-inside" | "retry-outside" | undefined
  /** Further patterns, made with `effect-resilience/extend`. Their errors join those of the policy's calls. */
  readonly patterns?: ReadonlyArray<Pattern> | undefined
}

/**
 * Overload control that needs no tuning. Spread it into a policy, and say whether its calls are idempotent.
 *
 * ```ts
 * class Search extends Policy.Service<Search>()("search", { ...Policy.adaptive, idempotent: true, timeout: "1 second" }) {}
 * ```
 */
export const adaptive = {
  bulkhead: { maxConcurrent: "adaptive" },
  throttle: {},
  hedge: {},
  retry: {},
  // While any attempt succeeds, refusing them all helps nobody, so it opens only when every one fails.
  order: "retry-outside",
  circuitBreaker: {
    window: { calls: 50, time: "15 seconds" },
    minimumCalls: 40,
    failureRate: 1,
    probes: 1,
    openFor: "500 millis",
    trickle: 0.015,
    forgetAfter: "1 second"
  }
} as const satisfies Options

/**
 * For work that must all finish. Calls wait for the dependency's quota, which they learn, and outlast a short outage.
 *
 * ```ts
 * class Crm extends Policy.Service<Crm>()("crm", { ...Policy.batch, idempotent: true, timeout: "5 seconds" }) {}
 * ```
 */
export const batch = {
  pacing: {},
  // About a minute of waits in all.
  retry: { maxAttempts: 10, backoff: { initial: "500 millis", max: "15 seconds", jitter: "equal" } },
  // Enough for every attempt of 2,000 calls at once. A spent budget ends the batch, and none would allow a storm.
  budget: { ratio: 1, reserve: 20_000 },
  // It counts whole calls, so it opens only once the retries have failed, and then ends the rest of the batch at once.
  circuitBreaker: { window: { consecutive: 20 }, forgetAfter: "1 second" }
} as const satisfies Options

type IfSet<Given, Name extends string, Then> = Given extends unknown
  ? Name extends keyof Given
    ? [Given[Name]] extends [undefined | false]
      ? never
      : Then
    : never
  : never

/** `DeadlineExceeded`, and exactly the errors of the patterns that these options turn on. */
export type ErrorsOf<Given> =
  | Errors.DeadlineExceeded
  | (Given extends { readonly timeout: false } ? never : Errors.TimedOut)
  | IfSet<Given, "circuitBreaker", Errors.CircuitOpen>
  | IfSet<Given, "throttle", Errors.Throttled>
  | IfSet<Given, "pacing", Errors.Throttled>
  | IfSet<Given, "bulkhead", Errors.BulkheadFull>
  | IfSet<Given, "rateLimit", Errors.RateLimited>
  | (Given extends { readonly patterns: ReadonlyArray<Pattern<infer E>> } ? E : never)

/**
 * Refuses a misspelt option, and repeating a call without saying whether that is safe. TypeScript first checks options
 * that hold an unannotated callback against the whole of `Shape`, which must pass.
 */
export type Checked<Given, Shape> = Given &
  NoInfer<NoExtras<Given, Shape> & (Repeats<Given> extends true ? Declared : unknown)>

type Repeats<Given> = Given extends
  | { readonly retry: object }
  | { readonly hedge: object }
  | { readonly pacing: object }
  ? true
  : false
type Declared = { readonly idempotent: boolean }

interface Estimated<A> extends CallOptions {
  /** Settles `cost` with the rate limit when an attempt ends: the difference is given back, or becomes a debt. */
  readonly actualCost: ActualCost<A>
}

export interface ProtectWith<Failure, Needs = never> {
  <A>(
    options: Estimated<A> & { readonly fallback?: undefined }
  ): <E, R>(
    effect: Effect.Effect<A, E, R>,
    ...ignored: ReadonlyArray<unknown>
  ) => Effect.Effect<A, E | Failure, R | Needs>
  <A extends Seen, Handled, B, E2, R2, Seen>(
    options: Estimated<A> & { readonly fallback: Fallback<Handled, B, E2, R2, Seen> }
  ): <E, R>(
    effect: Effect.Effect<A, E, R>,
    ...ignored: ReadonlyArray<unknown>
  ) => Effect.Effect<A | B, Exclude<E | Failure, Handled> | E2, R | R2 | Needs>
  <A, B, E2, R2>(
    options: Estimated<A> & { readonly fallback: (error: Errors.ResilienceError) => Effect.Effect<B, E2, R2> }
  ): <E, R>(
    effect: Effect.Effect<A, E, R>,
    ...ignored: ReadonlyArray<unknown>
  ) => Effect.Effect<A | B, Exclude<E, Errors.ResilienceError> | E2, R | R2 | Needs>
  (options: CallOptions & { readonly fallback?: undefined }): Protect<Failure, Needs>
  <Handled, B, E2, R2, Seen>(
    options: CallOptions & { readonly fallback: Fallback<Handled, B, E2, R2, Seen> }
  ): <A extends Seen, E, R>(
    effect: Effect.Effect<A, E, R>,
    ...ignored: ReadonlyArray<unknown>
  ) => Effect.Effect<A | B, Exclude<E | Failure, Handled> | E2, R | R2 | Needs>
  /** A function is short for `Fallback.orElse`. */
  <B, E2, R2>(
    options: CallOptions & { readonly fallback: (error: Errors.ResilienceError) => Effect.Effect<B, E2, R2> }
  ): <A, E, R>(
    effect: Effect.Effect<A, E, R>,
    ...ignored: ReadonlyArray<unknown>
  ) => Effect.Effect<A | B, Exclude<E, Errors.ResilienceError> | E2, R | R2 | Needs>
}

/** A running policy, which adds the errors `Failure` to the calls that it protects. */
export interface Policy<Failure> {
  readonly name: string
  readonly protect: Protect<Failure>
  readonly protectWith: ProtectWith<Failure>
  /** Its decisions, from when the stream is run. A slow reader loses the oldest, and never holds up a call. */
  readonly events: Stream.Stream<PolicyEvent>
  readonly snapshot: Effect.Effect<Snapshot>
  readonly circuitBreaker: BreakerControls | undefined
  readonly bulkhead: BulkheadControls | undefined
  readonly rateLimit: RateLimiterControls | undefined
}

/** A policy, or the class that `Service` made, which then becomes a need. */
export type PolicyOrService<Failure, Needs> = Policy<Failure> | Effect.Effect<Policy<Failure>, never, Needs>

type Present<Given, Name extends "circuitBreaker" | "bulkhead" | "rateLimit"> =
  Given extends Record<Name, object> ? { readonly [Section in Name]: NonNullable<Policy<never>[Name]> } : unknown

/** The policy that these options make: the controls of its patterns are known to be there. */
export type Of<Given> = Policy<ErrorsOf<Given>> &
  Present<Given, "circuitBreaker"> &
  Present<Given, "bulkhead"> &
  Present<Given, "rateLimit">

type Named = Options & { readonly name: string }

/** A policy as a scoped value. When the scope closes, running calls finish, and queued and new ones are interrupted. */
export const make = <const Given extends Named>(
  options: Checked<Given, Named>
): Effect.Effect<Of<Given>, Errors.InvalidPolicy, Scope.Scope> =>
  makePolicy("Policy", options) as Effect.Effect<Of<Given>, Errors.InvalidPolicy, Scope.Scope>

export interface ServiceClass<Self, Name extends string, Shape, Failure, E = never, R = never>
  extends Context.ServiceClass<Self, `${Name}#${number}`, Shape> {
  /** Holds the state. Provide it once, at the root. */
  readonly layer: Layer.Layer<Self, Errors.InvalidPolicy | E, Exclude<R, Scope.Scope>>
  readonly protect: Protect<Failure, Self>
  readonly protectWith: ProtectWith<Failure, Self>
}

/**
 * A policy as a service. The options may be an Effect, whose needs become the Layer's.
 *
 * ```ts
 * class Risk extends Policy.Service<Risk>()("risk", { idempotent: true, retry: {}, circuitBreaker: {} }) {}
 *
 * fetchScore(id).pipe(Risk.protect, Effect.provide(Risk.layer))
 * ```
 */
export const Service: <Self>() => {
  <const Name extends string, const Given extends Options, E, R>(
    name: Name,
    options: Effect.Effect<Given, E, R> & NoInfer<Effect.Effect<Checked<Given, Options>, E, R>>
  ): ServiceClass<Self, Name, Of<Given>, ErrorsOf<Given>, E, R>
  <const Name extends string, const Given extends Options>(
    name: Name,
    options: Checked<Given, Options>
  ): ServiceClass<Self, Name, Of<Given>, ErrorsOf<Given>>
} = makeService((options) => makePolicy("Policy", options))

type AnyPatternError = Exclude<Errors.ResilienceError, Errors.NoTargets>

/**
 * A policy service to which configuration may add patterns, so its calls can fail with any of our errors. The options
 * here are its defaults, and only they can say `idempotent`.
 */
export const Configured: <Self>() => <const Name extends string, E = never, R = never, Failure = never>(
  name: Name,
  options: OptionsOr<
    Omit<Options, "patterns"> & { readonly patterns?: ReadonlyArray<Pattern<Failure>> } & {
      readonly idempotent: boolean
    },
    E,
    R
  >
) => ServiceClass<Self, Name, Policy<AnyPatternError | Failure>, AnyPatternError | Failure, E, R> = makeService(
  (options) => makePolicy("Configured", options)
)
