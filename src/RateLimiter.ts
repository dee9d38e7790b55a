/** Bounds how many calls start in a span of time. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy, RateLimited } from "./Errors.ts"
import { buildStandalone } from "./internal/engine/build.ts"
import { withEngine } from "./internal/engine/handle.ts"
import { type Protector, protectorOf } from "./internal/engine/protectors.ts"
import { makeService, type OptionsOr, type PatternClass } from "./internal/engine/service.ts"
import type { CallOptions, InstanceOptions, RateLimiterOptions } from "./internal/options/types.ts"
import { type Controls, controlsOf } from "./internal/rateLimit/controls.ts"
import { Limiter } from "./internal/rateLimit/Limiter.ts"

export type { Controls, Quota, RateLimitSnapshot as Snapshot } from "./internal/rateLimit/controls.ts"

export interface Options extends RateLimiterOptions, InstanceOptions {}

type PerCall = Pick<CallOptions, "key" | "cost">

export interface RateLimiter extends Protector<PerCall, RateLimited>, Controls {}

/**
 * A rate limiter to use alone, or to share among policies as their `rateLimit`.
 *
 * ```ts
 * const sms = yield* RateLimiter.make({ limit: 10, per: "1 second", maxWait: "2 seconds" })
 * yield* send.pipe(sms.protectWith({ key: account, cost: parts }))
 * ```
 */
export const make = (options: Options): Effect.Effect<RateLimiter, InvalidPolicy, Scope.Scope> =>
  Effect.map(buildStandalone("RateLimiter", "rateLimit", { rateLimit: Limiter }, options), (engine) =>
    withEngine(engine, { ...protectorOf<RateLimited>(engine), ...controlsOf(engine.patterns.rateLimit as Limiter) })
  )

/** `make`, as a service with a Layer. */
export const Service: <Self>() => <const Name extends string, E = never, R = never>(
  name: Name,
  options: OptionsOr<Omit<Options, "name">, E, R>
) => PatternClass<Self, Name, RateLimiter, PerCall, RateLimited, E, R> = makeService(make)
