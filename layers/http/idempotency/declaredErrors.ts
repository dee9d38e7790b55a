// HttpApi encodes an endpoint's declared errors only after its middleware has run, too late for them to be stored. So
// they are handed to an endpoint that has the same errors and no middleware, and Effect's own encoder does the work.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as HttpApi from "effect/http-api/HttpApi"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import type * as HttpApiMiddleware from "effect/http-api/HttpApiMiddleware"
import * as Schema from "effect/Schema"
import type { Render } from "./middleware.ts"

const declaredBy = (endpoint: HttpApiEndpoint.Top): Array<Schema.Top> => [
  ...endpoint.error,
  ...[...endpoint.middlewares].flatMap((middleware) => [...(middleware as HttpApiMiddleware.AnyService).error])
]

/** Renders the errors that an endpoint declares, and leaves the rest to `otherwise`. */
export const renderDeclared =
  (endpoint: HttpApiEndpoint.Top, otherwise: Render): Render =>
  (cause) => {
    const failure = cause.reasons.find(Cause.isFailReason)
    const schema = failure && declaredBy(endpoint).find((declared) => Schema.is(declared)(failure.error))
    if (failure === undefined || schema === undefined) return otherwise(cause)
    const failing = HttpApiEndpoint.post("fail", "/", { error: schema })
    const api = HttpApi.make("errors").add(HttpApiGroup.make("errors").add(failing))
    // It runs in the request's context, which has what any endpoint needs.
    const encoded = Effect.flatten(
      HttpApiBuilder.endpoint(api, "errors", "fail", () => Effect.fail(failure.error))
    ) as Effect.Effect<HttpServerResponse>
    return Effect.catchCause(encoded, otherwise)
  }
