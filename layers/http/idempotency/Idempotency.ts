/** Runs a write once for each `Idempotency-Key`, and answers every repeat with the first response. */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as Types from "effect/Types"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { answerFor } from "../server/answer.ts"
import { forRouter, type RouterMiddleware } from "../server/Middleware.ts"
import { renderDeclared } from "./declaredErrors.ts"
import { makeKeyed } from "./middleware.ts"
import type { Options } from "./options.ts"
import type { IdempotencyStore } from "./Store.ts"
import { allowRetryIfUndecoded } from "./undecoded.ts"

export { allowRetry, allowRetryIfRefusedBy } from "./allowRetry.ts"
export type { Options } from "./options.ts"

/** `Caller` is what the `caller` option needs of each request, such as the signed-in user. */
export type Middleware<Caller = never> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>
) => Effect.Effect<HttpServerResponse, E, R | Caller | HttpServerRequest | Scope.Scope>

export type HttpApiMiddleware<Caller = never> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  options: { readonly endpoint: HttpApiEndpoint.Top }
) => Effect.Effect<HttpServerResponse, E, R | Caller | HttpServerRequest | Scope.Scope>

/**
 * Wraps handlers one at a time. It needs an `IdempotencyStore`. Put it inside authentication,
 * since a replay never reaches what it wraps.
 *
 * ```ts
 * const keyed = yield* Idempotency.make({ caller: () => CurrentUser.useSync((user) => user.id) })
 * yield* router.add("POST", "/charges", keyed(charge))
 * ```
 */
export const make = <Caller = never>(
  options: Options<Caller>
): Effect.Effect<Middleware<NoInfer<Caller>>, InvalidPolicy, IdempotencyStore | Scope.Scope> =>
  Effect.map(makeKeyed(options), (keyed) => (handler) => keyed(handler, answerFor))

/**
 * `HttpRouter` middleware, for the routes that its `layer` is provided to.
 *
 * ```ts
 * const Keyed = Idempotency.middleware({ caller: () => CurrentUser.useSync((user) => user.id) })
 * HttpRouter.add("POST", "/charges", charge).pipe(Layer.provide(Keyed.combine(Authentication).layer))
 * ```
 */
export const middleware = <Caller = never>(
  options: Options<Caller>
): RouterMiddleware<never, Caller, IdempotencyStore> => forRouter(make(options))

/**
 * `HttpRouter` middleware for every route. It runs outside each route's own, so authentication must be global too.
 *
 * ```ts
 * HttpRouter.serve(Layer.mergeAll(Routes, Idempotency.layer({ caller: tenantOf })))
 * ```
 */
export const layer = <Caller = never>(
  options: Options<Caller>
): Layer.Layer<
  never,
  InvalidPolicy,
  | IdempotencyStore
  | HttpRouter.HttpRouter
  | HttpRouter.Request.From<"GlobalRequires", Exclude<Caller, HttpRouter.GlobalProvided>>
> =>
  HttpRouter.middleware<
    Types.unhandled,
    Caller | HttpServerRequest | Scope.Scope,
    InvalidPolicy,
    IdempotencyStore | Scope.Scope,
    true
  >(make(options), {
    global: true
  })

/**
 * The same for `HttpApi`. An endpoint's declared errors are stored as it would encode them.
 *
 * ```ts
 * class Keyed extends HttpApiMiddleware.Service<Keyed, { requires: CurrentUser }>()("Keyed") {}
 * Layer.effect(Keyed, Idempotency.makeHttpApi({ caller: () => CurrentUser.useSync((user) => user.id) }))
 * ```
 */
export const makeHttpApi = <Caller = never>(
  options: Options<Caller>
): Effect.Effect<HttpApiMiddleware<NoInfer<Caller>>, InvalidPolicy, IdempotencyStore | Scope.Scope> =>
  Effect.map(
    makeKeyed(options),
    (keyed) =>
      (handler, { endpoint }) =>
        keyed(allowRetryIfUndecoded(handler, endpoint), renderDeclared(endpoint, answerFor))
  )
