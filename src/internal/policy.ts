// A policy's public value: its engine, with the built-in patterns' controls and a fallback around each call.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { millisOf, nowOf } from "../../schedules/internal/time.ts"
import type { InvalidPolicy, ResilienceError } from "../Errors.ts"
import { build } from "../engine/build.ts"
import type { Engine } from "../engine/Engine.ts"
import { protectorOf } from "../engine/handle.ts"
import type { Result, RunOptions } from "../extend/contract.ts"
import * as Fallback from "../Fallback.ts"
import { controlsOf as bulkheadControlsOf } from "../patterns/bulkhead/controls.ts"
import { bulkhead } from "../patterns/bulkhead/index.ts"
import { keyedControlsOf } from "../patterns/circuitBreaker/controls.ts"
import { circuitBreaker } from "../patterns/circuitBreaker/index.ts"
import { builtIn, catalog } from "../patterns/index.ts"
import { controlsOf as rateLimitControlsOf } from "../patterns/rateLimit/controls.ts"
import { rateLimit } from "../patterns/rateLimit/index.ts"
import { type AnyFallback, withFallback } from "./fallback.ts"
import type { UserEffect } from "./service.ts"
import { badDuration } from "./time/limit.ts"

interface OptionsWithFallback extends RunOptions {
  readonly fallback?: AnyFallback | ((error: ResilienceError) => UserEffect) | undefined
}

/** One call through the engine, inside its fallback if it has one. */
const runWith = (engine: Engine, work: UserEffect, options: OptionsWithFallback): UserEffect => {
  if (options.fallback === undefined) return engine.run(work, options)
  const fallback = typeof options.fallback === "function" ? Fallback.orElse(options.fallback) : options.fallback
  const reserve = fallback.reserve === undefined ? options.reserve : (millisOf(fallback.reserve) ?? Number.NaN)
  if (reserve !== undefined && !(Number.isFinite(reserve) && reserve >= 0))
    return badDuration(engine.name, fallback.reserve)
  return Effect.suspend(() => {
    let last: Result | undefined
    const onResult = (result: Result): void => {
      last = result
      options.onResult?.(result)
    }
    // A value that counts as a failure, such as a 503, is not an answer to remember.
    const remember: AnyFallback["remember"] =
      fallback.remember &&
      ((value, askedAt) => (last?.outcome === "success" && fallback.remember?.(value, askedAt)) || Effect.void)
    return withFallback(
      engine.run(work, { ...options, reserve, onResult }),
      { recover: fallback.recover, remember },
      (error, fiber) => engine.fellBack(error, options.key, fiber),
      () => (last?.started ? last.outcome : undefined)
    )
  })
}

/** Made once for each running pattern, since a worker asks for its breaker's before every message. */
const controlsByPattern = new WeakMap<object, unknown>()

const controls = <Running extends object, Controls>(
  found: Running | undefined,
  controlsOf: (running: Running) => Controls
): Controls | undefined => {
  if (found && !controlsByPattern.has(found)) controlsByPattern.set(found, controlsOf(found))
  return found && (controlsByPattern.get(found) as Controls)
}

const policyOf = (engine: Engine): ReturnType<typeof protectorOf> => {
  const policy = {
    ...protectorOf(engine, (work, options) => runWith(engine, work, options)),
    snapshot: Effect.map(Clock.Clock, (clock) => engine.snapshot(nowOf(clock))),
    // Getters, since configuration can give a `Policy.Configured` its patterns later.
    get circuitBreaker() {
      return controls(engine.find(circuitBreaker), keyedControlsOf)
    },
    get bulkhead() {
      return controls(engine.find(bulkhead), bulkheadControlsOf)
    },
    get rateLimit() {
      return controls(engine.find(rateLimit), rateLimitControlsOf)
    }
  }
  return policy
}

/** `Policy.ts` states the precise type of the result. */
export const makePolicy = (
  kind: "Policy" | "Configured",
  { name, ...options }: { readonly name: unknown }
): Effect.Effect<ReturnType<typeof protectorOf>, InvalidPolicy, Scope.Scope> =>
  Effect.map(build({ kind, name, options, catalog, definitions: builtIn }), policyOf)
