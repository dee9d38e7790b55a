// The last touches to a response, whether a handler, a refusal or a failure made it.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Problem from "../Problem.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { clientGone } from "./Connections.ts"
import type { Exchange } from "./Exchange.ts"
import * as problems from "./problems.ts"
import { lengthOf, limitWrites, tooLarge, type WriteLimits } from "./slowClients.ts"

type Response = HttpServerResponse.HttpServerResponse

const invitesRetry = (status: number): boolean => status >= 500 || status === 429 || status === 408

const stamped = (response: Response, exchange: Exchange): Response => {
  let result = HttpServerResponse.setHeader(response, WireHeaders.correlationId, exchange.correlationId)
  if (exchange.spent && invitesRetry(response.status)) {
    result = HttpServerResponse.setHeader(result, WireHeaders.shouldRetry, "false")
  }
  return exchange.endConnection() ? HttpServerResponse.setHeader(result, "connection", "close") : result
}

/**
 * Node hands over the socket of a request that offers an upgrade, as Java's client does by default, and no longer tells
 * Effect when the client leaves. A quiet body would hold its permit for ever.
 */
const endWithClient = (request: HttpServerRequest, exchange: Exchange): Effect.Effect<unknown> =>
  Effect.forkIn(Effect.andThen(clientGone(request), exchange.abort()), exchange.scope)

export const finish = (
  request: HttpServerRequest,
  response: Response,
  exchange: Exchange,
  limits: WriteLimits
): Effect.Effect<Response> => {
  if (HttpServerResponse.omitsBody(response, request.method === "HEAD")) {
    return Effect.succeed(stamped(response, exchange))
  }
  let limited = limitWrites(response, limits, exchange.scope)
  if (limited && request.headers.upgrade !== undefined) limited = Effect.tap(limited, endWithClient(request, exchange))
  limited ??= Effect.succeed(response)
  // `limited` runs even for a body that is refused, since it also arranges for a file to be closed.
  const sent =
    limits.maxBytes < (lengthOf(response) ?? 0)
      ? limited.pipe(
          Effect.andThen(Effect.logError(tooLarge(limits).message)),
          Effect.andThen(Problem.respond(problems.responseTooLarge))
        )
      : limited
  return Effect.mapEager(sent, (response) => stamped(response, exchange))
}
