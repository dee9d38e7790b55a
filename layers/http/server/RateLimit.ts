/** Rate limits on inbound requests. */
import * as Effect from "effect/Effect"
import * as HttpEffect from "effect/http/HttpEffect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type * as Scope from "effect/Scope"
import type { InvalidPolicy } from "../../../src/Errors.ts"
import type * as Adapter from "../../../src/extend/Adapter.ts"
import * as F from "../../../src/extend/Options.ts"
import * as RateLimiter from "../../../src/RateLimiter.ts"
import { readOptions } from "../../internal/options.ts"
import { runOrRefuse } from "./Admission.ts"
import { type By, byField, withCallerKey } from "./callers.ts"
import { forHandlers, forRouter, type Middleware, type RouterMiddleware } from "./Middleware.ts"
import { QuotaHeaders } from "./quotaHeaders.ts"

export type { By }

export interface Options<E = never, R = never> extends Omit<RateLimiter.Options, "perKey"> {
  /** Who has a limit of their own. Default: `"address"`. */
  readonly by?: By<E, R> | undefined
  /** What a request takes from the limit. Default: 1. */
  readonly cost?: ((request: HttpServerRequest) => RateLimiter.Cost) | undefined
}

const fields = { by: byField, cost: F.callback("a function of the request") }

/** A handler's error may carry the quota headers of a dependency, which say nothing of this caller's limit. */
const protocol: Adapter.Protocol = { read: ({ _tag }) => (_tag === "Failure" ? { headers: undefined } : undefined) }

const build = <E, R>({
  by = "address",
  cost,
  name = "requests",
  ...options
}: Options<E, R>): Effect.Effect<Middleware<E, R>, InvalidPolicy, Scope.Scope> =>
  Effect.gen(function* () {
    yield* readOptions(name, { by, cost }, fields)
    const limiter = yield* RateLimiter.make({ ...options, name })
    const headers = new QuotaHeaders()

    return (handler) =>
      withCallerKey(by, (key, request, context) => {
        // Read as the request is admitted: by the time of its response, others have been charged.
        let quotas = limiter.quotas(key)
        HttpEffect.appendPreResponseHandlerUnsafe(context, (_, response) =>
          Effect.mapEager(quotas, (found) => headers.addTo(response, found))
        )
        const counted = Effect.flatMap(quotas, (admitted) => {
          quotas = Effect.succeed(admitted)
          return handler
        })
        return runOrRefuse(limiter, () => counted, { key, cost: cost?.(request), protocol })
      })
  })

/**
 * Middleware that answers 429 past the limit, and tells every caller where it stands in the `RateLimit` headers.
 *
 * @example
 * Layer.effect(SmsQuota, RateLimit.make({ name: "sms", limit: 10, per: "1 second" })) // an HttpApiMiddleware
 */
export const make = <E = never, R = never>(
  options: Options<E, R>
): Effect.Effect<Middleware<E, R>, InvalidPolicy, Scope.Scope> => forHandlers(build(options))

/**
 * `make`, for `HttpRouter`. The routes that it is provided to share the limit.
 *
 * @example
 * SmsRoutes.pipe(Layer.provide(RateLimit.middleware({ name: "sms", limit: 10, per: "1 second" }).layer))
 */
export const middleware = <E = never, R = never>(options: Options<E, R>): RouterMiddleware<E, R> =>
  forRouter(build(options))
