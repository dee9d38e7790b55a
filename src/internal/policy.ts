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
import type { AdapterOptions } from "./engine/adapter.ts"
import { build } from "./engine/build.ts"
import type { AnyFiber, Call } from "./engine/Call.ts"
import type { Engine } from "./engine/Engine.ts"
import { withEngine } from "./engine/handle.ts"
import type { PatternMakers } from "./engine/Patterns.ts"
import { protectorOf } from "./engine/protectors.ts"
import type { UserEffect } from "./engine/Stage.ts"
import { snapshotOf } from "./engine/snapshot.ts"
import { type AnyFallback, withFallback } from "./fallback.ts"
import { Hedger } from "./hedge/Hedger.ts"
import { controlsOf as rateLimitControlsOf } from "./rateLimit/controls.ts"
import { Limiter } from "./rateLimit/Limiter.ts"
import { Retrier } from "./retry/Retrier.ts"
import { Throttle } from "./throttle/Throttle.ts"
import { badDuration } from "./time/limit.ts"

interface OptionsWithFallback extends AdapterOptions {
  readonly fallback?: AnyFallback | ((error: ResilienceError) => UserEffect) | undefined
}

const makers: PatternMakers = {
  circuitBreaker: Breaker,
  retry: Retrier,
  hedge: Hedger,
  throttle: Throttle,
  bulkhead: Compartment,
  rateLimit: Limiter
}

/** One call through the engine, inside its fallback if it has one. */
export const runWith = (engine: Engine, work: UserEffect, options: OptionsWithFallback): UserEffect => {
  if (options.fallback === undefined) return engine.run(work, options)
  const fallback = typeof options.fallback === "function" ? Fallback.orElse(options.fallback) : options.fallback
  const reserve = fallback.reserve === undefined ? undefined : (millisOf(fallback.reserve) ?? Number.NaN)
  if (reserve !== undefined && !(Number.isFinite(reserve) && reserve >= 0))
    return badDuration(engine.name, fallback.reserve)
  const report = (error: unknown, fiber: AnyFiber): void => engine.fellBack(error, options.key, fiber)
  const reserved = reserve === undefined ? options : { ...options, reserve }
  const { remember } = fallback
  if (remember === undefined) return withFallback(engine.run(work, reserved), fallback, report)
  // A value that counts as a failure, such as a 503, is not an answer to remember.
  return Effect.suspend(() => {
    const attempts: Array<Call> = []
    const onAttempt = (call: Call): void => {
      attempts.push(call)
      options.onAttempt?.(call)
    }
    const rememberIfGood = (value: never, askedAt: number): Effect.Effect<void> =>
      attempts.some(({ outcome }) => outcome === "success") ? remember(value, askedAt) : Effect.void
    return withFallback(engine.run(work, { ...reserved, onAttempt }), { ...fallback, remember: rememberIfGood }, report)
  })
}

const policyOf = (engine: Engine): Policy<never> => {
  const { patterns } = engine
  const protectWith = (options: OptionsWithFallback) => (work: UserEffect) => runWith(engine, work, options)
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
