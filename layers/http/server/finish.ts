// The last touches to a response, whether a handler, a refusal or a failure made it.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Problem from "../Problem.ts"
import * as WireHeaders from "../WireHeaders.ts"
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
  // From the first moment of a shutdown, so that no client is about to reuse a connection when the server closes it.
  return exchange.lifecycle.phase === "Serving" ? result : HttpServerResponse.setHeader(result, "connection", "close")
}

export const finish = (
  request: HttpServerRequest,
  response: Response,
  exchange: Exchange,
  limits: WriteLimits
): Effect.Effect<Response> => {
  if (HttpServerResponse.omitsBody(response, request.method === "HEAD")) {
    return Effect.succeed(stamped(response, exchange))
  }
  const limited = limitWrites(response, limits, exchange.scope) ?? Effect.succeed(response)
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
