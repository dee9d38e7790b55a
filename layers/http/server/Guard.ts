/** Bounds how many requests are in progress, and refuses the rest at once. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { Admission } from "./Admission.ts"
import { forHandlers, forRouter, type Middleware, type RouterMiddleware } from "./Middleware.ts"
import { type GuardOptions, makeOverloadGuard } from "./overloadGuard.ts"

export type { GuardOptions as Options }

const build = <E, R>(options: GuardOptions<E, R> = {}): Effect.Effect<Middleware<E, R>, InvalidPolicy, Scope.Scope> =>
  Effect.map(
    makeOverloadGuard({ ...options, name: options.name ?? "guard" }),
    (guard) => (handler) => Effect.flatMap(Admission.untilSent(), (admission) => guard(handler, admission))
  )

/**
 * A guard for some routes, inside the one that `ResilientServer` puts on all of them. It answers 503 when it is full,
 * and 429 to a caller who has used its share. A permit lasts until the body has been sent or the client has left.
 *
 * @example
 * Layer.effect(ReportsGuard, Guard.make({ name: "reports", maxConcurrent: 4 })) // an HttpApiMiddleware
 */
export const make = <E = never, R = never>(
  options: GuardOptions<E, R> = {}
): Effect.Effect<Middleware<E, R>, InvalidPolicy, Scope.Scope> => forHandlers(build(options))

/**
 * `make`, for `HttpRouter`. The routes that it is provided to share the permits.
 *
 * @example
 * ReportRoutes.pipe(Layer.provide(Guard.middleware({ name: "reports", maxConcurrent: 4 }).layer))
 */
export const middleware = <E = never, R = never>(options?: GuardOptions<E, R>): RouterMiddleware<E, R> =>
  forRouter(build(options))
