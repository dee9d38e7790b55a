import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { millisOf, nowOf } from "../../schedules/internal/time.ts"
import type { InvalidPolicy, ResilienceError } from "../Errors.ts"
import * as Fallback from "../Fallback.ts"
import type { Policy, ProtectWith } from "../Policy.ts"
import { Breaker } from "./breaker/Breaker.ts"
import { keyedControlsOf } from "./breaker/controls.ts"
import { Compartment } from "./bulkhead/Compartment.ts"
import { controlsOf as bulkheadControlsOf } from "./bulkhead/controls.ts"
import { build } from "./engine/build.ts"
import type { AdapterOptions } from "./engine/Call.ts"
import type { Engine } from "./engine/Engine.ts"
import { withEngine } from "./engine/handle.ts"
import type { PatternMakers } from "./engine/Patterns.ts"
import { protectorOf } from "./engine/protectors.ts"
import { snapshotOf } from "./engine/snapshot.ts"
import { type AnyFallback, withFallback } from "./fallback.ts"
import { controlsOf as rateLimitControlsOf } from "./rateLimit/controls.ts"
import { Limiter } from "./rateLimit/Limiter.ts"
import { Retrier } from "./retry/Retrier.ts"
import { badDuration } from "./time/limit.ts"

type AnyEffect = Effect.Effect<unknown, unknown, unknown>

export interface OptionsWithFallback extends AdapterOptions {
  readonly fallback?: AnyFallback | ((error: ResilienceError) => AnyEffect) | undefined
}

const makers: PatternMakers = { circuitBreaker: Breaker, retry: Retrier, bulkhead: Compartment, rateLimit: Limiter }

/** One call through the engine, inside its fallback if it has one. */
export const runWith = (engine: Engine, work: AnyEffect, options: OptionsWithFallback): AnyEffect => {
  if (options.fallback === undefined) return engine.run(work, options)
  const fallback = typeof options.fallback === "function" ? Fallback.orElse(options.fallback) : options.fallback
  const reserve = fallback.reserve === undefined ? undefined : (millisOf(fallback.reserve) ?? Number.NaN)
  if (reserve !== undefined && !(Number.isFinite(reserve) && reserve >= 0))
    return badDuration(engine.name, fallback.reserve)
  const primary = engine.run(work, reserve === undefined ? options : { ...options, reserve })
  return withFallback(primary, fallback, (error, fiber) => {
    engine.fallbacks++
    engine.events.emit({ _tag: "FellBack", policy: engine.name, key: options.key, error }, { fiber })
  })
}

const policyOf = (engine: Engine): Policy<never> => {
  const { patterns } = engine
  const protectWith = (options: OptionsWithFallback) => (work: AnyEffect) => runWith(engine, work, options)
  return withEngine(engine, {
    ...protectorOf<never>(engine),
    protectWith: protectWith as ProtectWith<never>,
    snapshot: Effect.map(Clock.Clock, (clock) => snapshotOf(engine, nowOf(clock))),
    // Getters, since configuration can give a `Policy.Configured` its patterns later.
    get circuitBreaker() {
      return patterns.circuitBreaker && keyedControlsOf(patterns.circuitBreaker)
    },
    get bulkhead() {
      return patterns.bulkhead && bulkheadControlsOf(patterns.bulkhead)
    },
    get rateLimit() {
      return patterns.rateLimit && rateLimitControlsOf(patterns.rateLimit)
    }
  })
}

export const makePolicy = (
  kind: "Policy" | "Configured",
  { name, ...options }: { readonly name: unknown }
): Effect.Effect<Policy<never>, InvalidPolicy, Scope.Scope> =>
  Effect.map(build({ kind, name, options, makers }), policyOf)
