// The last touches to a response, whether a handler, a refusal or a failure made it.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Problem from "../Problem.ts"
import { problemCodes } from "../problemCodes.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { clientGone } from "./Connections.ts"
import type { Exchange } from "./Exchange.ts"
import * as problems from "./problems.ts"
import type { RefusalLog } from "./RefusalLog.ts"
import { askToReconnect, wouldGiveUp } from "./reconnect.ts"
import { lengthOf, limitWrites, tooLarge, type WriteLimits } from "./slowClients.ts"

type Response = HttpServerResponse.HttpServerResponse

const invitesRetry = (status: number): boolean => status >= 500 || status === 429 || status === 408

const withServerHeaders = (response: Response, exchange: Exchange): Response => {
  let result = HttpServerResponse.setHeader(response, WireHeaders.correlationId, exchange.correlationId)
  if (exchange.spent && invitesRetry(response.status)) {
    result = HttpServerResponse.setHeader(result, WireHeaders.shouldRetry, "false")
  }
  return exchange.endConnection() ? HttpServerResponse.setHeader(result, "connection", "close") : result
}

/**
 * When a request offers an upgrade, as Java's client does by default, Node does not tell Effect if the client leaves. A
 * streamed body with nothing to send would then hold its permit for ever, so this watches the socket itself.
 */
const endWithClient = (request: HttpServerRequest, exchange: Exchange): Effect.Effect<unknown> =>
  Effect.forkIn(Effect.andThen(clientGone(request), exchange.abort()), exchange.scope)

/** What a server says when it protects itself, and so may say thousands of times a second. */
const refusalStatuses: ReadonlySet<number> = new Set([408, 413, 429, 503])

export const finish = (
  request: HttpServerRequest,
  response: Response,
  exchange: Exchange,
  limits: WriteLimits,
  refusals: RefusalLog
): Effect.Effect<Response> => {
  const code = response.status < 400 ? undefined : problemCodes.get(response.body)
  if (code !== undefined) {
    const problem = withServerHeaders(response, exchange)
    const sent = wouldGiveUp(request, problem) ? askToReconnect(problem, code) : Effect.succeed(problem)
    return refusalStatuses.has(problem.status) ? Effect.andThen(refusals.add(code), sent) : sent
  }
  if (HttpServerResponse.omitsBody(response, request.method === "HEAD")) {
    return Effect.succeed(withServerHeaders(response, exchange))
  }
  let limited = limitWrites(response, limits, exchange.scope)
  const isTooLarge = Number.isFinite(limits.maxBytes) && limits.maxBytes < (lengthOf(response) ?? 0)
  if (limited === undefined && !isTooLarge) return Effect.succeed(withServerHeaders(response, exchange))
  if (limited && request.headers.upgrade !== undefined) limited = Effect.tap(limited, endWithClient(request, exchange))
  limited ??= Effect.succeed(response)
  // `limited` runs even for a body that is refused, since it also arranges for a file to be closed.
  const sent = isTooLarge
    ? limited.pipe(
        Effect.andThen(Effect.logError(tooLarge(limits).message)),
        Effect.andThen(Problem.respond(problems.responseTooLarge))
      )
    : limited
  return Effect.mapEager(sent, (response) => withServerHeaders(response, exchange))
}
