import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Scope from "effect/Scope"
import { isResilienceError, type ResilienceError } from "../../../src/Errors.ts"
import type { AdapterOptions } from "../../../src/internal/engine/Call.ts"
import type { Engine } from "../../../src/internal/engine/Engine.ts"
import type { Problem } from "../Problem.ts"
import { problemOf, refuse } from "./answer.ts"

/** Runs a handler under a pattern, and answers the pattern's refusal. The handler's own failures pass untouched. */
export const admit = <E, R>(
  engine: Engine,
  handler: Effect.Effect<HttpServerResponse, E, R>,
  options: AdapterOptions,
  describe: (refusal: ResilienceError) => Problem = problemOf
): Effect.Effect<HttpServerResponse, E, R> => {
  let started = false
  const run = engine.run(handler, {
    ...options,
    onAttempt: (call) => {
      started = true
      options.onAttempt?.(call)
    }
  })
  return Effect.catchCause(run, (cause) => {
    const refusal = started ? undefined : Cause.squash(cause)
    return isResilienceError(refusal) ? refuse(describe(refusal)) : Effect.failCause(cause)
  })
}

/** `admit`, for a bulkhead. The request's scope holds the permit, so it lasts until the body ends or the client leaves. */
export const admitUntilSent: typeof admit = (engine, handler, options, describe) =>
  Effect.withFiber(({ context }) => {
    const scope = Context.getUnsafe(context, Scope.Scope)
    // The engine would give the handler the permit's scope, which may close before the request's.
    return admit(engine, Scope.provide(handler, scope), { ...options, scope }, describe)
  })
