/** Runs a write once for each `Idempotency-Key`, and answers every repeat with the first response. */
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { answerFor } from "../server/answer.ts"
import { renderDeclared } from "./declaredErrors.ts"
import { makeKeyed } from "./middleware.ts"
import type { Options } from "./options.ts"

export { allowRetry } from "./allowRetry.ts"
export type { Options } from "./options.ts"

/** `Caller` is what the `caller` option needs of each request, such as the signed-in user. */
export type Middleware<Caller = never> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>
) => Effect.Effect<HttpServerResponse, E, R | Caller | HttpServerRequest>

export type HttpApiMiddleware<Caller = never> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>,
  options: { readonly endpoint: HttpApiEndpoint.Top }
) => Effect.Effect<HttpServerResponse, E, R | Caller | HttpServerRequest>

/**
 * Middleware for `HttpRouter`, or for a single handler. It uses the `IdempotencyStore` that it is provided, and with
 * none keeps keys in memory. Put it inside authentication, since a replay never reaches what it wraps.
 *
 * @example
 * const Keyed = HttpRouter.middleware(Idempotency.make({ caller: () => CurrentUser.useSync((user) => user.id) }))
 * HttpRouter.add("POST", "/charges", charge).pipe(Layer.provide(Keyed.combine(Authentication).layer))
 */
export const make = <Caller = never>(
  options: Options<Caller>
): Effect.Effect<Middleware<Caller>, InvalidPolicy, Scope.Scope> =>
  Effect.map(makeKeyed(options), (keyed) => (handler) => keyed(handler, answerFor))

/**
 * The same for `HttpApi`. An endpoint's declared errors are stored as it would encode them.
 *
 * @example
 * class Keyed extends HttpApiMiddleware.Service<Keyed, { requires: CurrentUser }>()("Keyed") {}
 * Layer.effect(Keyed, Idempotency.makeHttpApi({ caller: () => CurrentUser.useSync((user) => user.id) }))
 */
export const makeHttpApi = <Caller = never>(
  options: Options<Caller>
): Effect.Effect<HttpApiMiddleware<Caller>, InvalidPolicy, Scope.Scope> =>
  Effect.map(
    makeKeyed(options),
    (keyed) =>
      (handler, { endpoint }) =>
        keyed(handler, renderDeclared(endpoint, answerFor))
  )
