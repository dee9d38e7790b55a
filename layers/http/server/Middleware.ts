import type * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type { Scope } from "effect/Scope"

/**
 * Wraps a handler. The same function serves `HttpRouter.middleware`, an `HttpApiMiddleware` and a plain `pipe`.
 * Its refusals are problem responses, so it adds no errors of its own.
 */
export type Middleware<E2 = never, R2 = never> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>
) => Effect.Effect<HttpServerResponse, E | E2, R | R2 | HttpServerRequest | Scope>
