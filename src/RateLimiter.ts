/** Bounds how many calls start in a span of time. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy, RateLimited } from "./Errors.ts"
import { inspect } from "./extend/Adapter.ts"
import type { ActualCost, CallOptions, Cost } from "./extend/contract.ts"
import type { InstanceOptions } from "./internal/options/policy.ts"
import { makeService, type OptionsOr, type PatternClass, type Protect } from "./internal/service.ts"
import { makeStandalone, type Protector } from "./internal/standalone.ts"
import { type Controls, controlsOf } from "./patterns/rateLimit/controls.ts"
import { rateLimit } from "./patterns/rateLimit/index.ts"
import type { RateLimiterOptions } from "./patterns/rateLimit/options.ts"

export type { Quota, RateLimitSnapshot as Snapshot } from "./patterns/rateLimit/snapshot.ts"
export type { ActualCost, Controls, Cost }

export interface Options extends RateLimiterOptions, InstanceOptions {}

type PerCall = Pick<CallOptions, "key" | "cost">

export interface ProtectWith<Needs = never> {
  /** `actualCost` settles `cost` when the call ends: the difference is given back, or becomes a debt. */
  <A>(
    options: PerCall & { readonly actualCost: ActualCost<A> }
  ): <E, R>(
    effect: Effect.Effect<A, E, R>,
    ...ignored: ReadonlyArray<unknown>
  ) => Effect.Effect<A, E | RateLimited, R | Needs>
  (options: PerCall): Protect<RateLimited, Needs>
}

export interface RateLimiter extends Protector<PerCall, RateLimited>, Controls {
  readonly protectWith: ProtectWith
}

/**
 * A rate limiter to use alone, or to share among policies as their `rateLimit`.
 *
 * ```ts
 * const sms = yield* RateLimiter.make({ limit: 10, per: "1 second", maxWait: "2 seconds" })
 * yield* send.pipe(sms.protectWith({ key: account, cost: parts }))
 * ```
 */
export const make = (options: Options): Effect.Effect<RateLimiter, InvalidPolicy, Scope.Scope> =>
  Effect.map(makeStandalone("RateLimiter", [rateLimit], options), ([protector, running]) => ({
    ...protector,
    ...controlsOf(running)
  }))

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options: OptionsOr<Omit<Options, "name">, E, R>
) => { readonly protectWith: ProtectWith<Self> } & PatternClass<Self, Name, RateLimiter, PerCall, RateLimited, E, R> =
  makeService(make)

/** The names of the limits that a policy or a limiter has now, which are those that a `cost` may name. */
export const limitNames = (policy: Parameters<typeof inspect>[0]): ReadonlyArray<string> =>
  inspect(policy)
    .find(rateLimit)
    ?.settings.limits.map(({ name }) => name) ?? []
