import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Predicate from "effect/Predicate"
import type { Scope } from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import { keepingKey } from "../idempotency/allowRetry.ts"

/** Wraps a handler, in a `pipe` or as an `HttpApiMiddleware`. Its refusals are problem responses, not errors. */
export type Middleware<E2 = never, R2 = never> = <E, R>(
  handler: Effect.Effect<HttpServerResponse, E, R>
) => Effect.Effect<HttpServerResponse, E | E2, R | R2 | HttpServerRequest | Scope>

/** Provide its `layer` to routes. If it needs what another middleware provides, `combine` the two first. */
export type RouterMiddleware<E = never, R = never, LayerR = never> = HttpRouter.Middleware<{
  provides: never
  handles: never
  error: E
  requires: Exclude<R, HttpRouter.Provided>
  layerError: InvalidPolicy
  layerRequires: LayerR
}>

/** `HttpRouter.middleware` cannot infer its types from a generic function, so they are stated here. */
export const forRouter = <E, R, LayerR = never>(
  made: Effect.Effect<Middleware<E, R>, InvalidPolicy, LayerR | Scope>
): RouterMiddleware<E, R, Exclude<LayerR, Scope>> =>
  HttpRouter.middleware(made) as unknown as RouterMiddleware<E, R, Exclude<LayerR, Scope>>

/**
 * Under `HttpApi`, which names the endpoint, it is around a whole handler. Piped by hand it may be around only the part
 * that follows a write, so there `keepingKey` decides whether its refusal frees an idempotency key.
 */
export const forHandlers = <E, R>(
  made: Effect.Effect<Middleware<E, R>, InvalidPolicy, Scope>
): Effect.Effect<Middleware<E, R>, InvalidPolicy, Scope> =>
  Effect.map(
    made,
    (middleware): Middleware<E, R> =>
      (handler, api?: unknown) =>
        Predicate.hasProperty(api, "endpoint") ? middleware(handler) : keepingKey(handler, middleware)
  )
