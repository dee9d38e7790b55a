// An `EventSource` gives up for good on any status but 200, and reconnects whenever a stream ends. So a refusal that
// will pass is sent to it as a stream that says when to come back, and ends.
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Random from "effect/Random"

type Response = HttpServerResponse.HttpServerResponse

const eventStream = "text/event-stream"

const temporary: ReadonlySet<number> = new Set([429, 502, 503, 504])

/** A browser keeps the delay for all its later reconnections, so a long `Retry-After` must not become it. */
const maxDelaySeconds = 15

/** An `EventSource` accepts nothing else. A client that accepts other types too can read a problem. */
export const wouldGiveUp = ({ method, headers }: HttpServerRequest, { status }: Response): boolean =>
  method === "GET" && headers.accept === eventStream && temporary.has(status)

export const askToReconnect = (refusal: Response, code: string): Effect.Effect<Response> => {
  const millis = 1000 * Math.min(Number(refusal.headers["retry-after"] ?? 1), maxDelaySeconds)
  // Spread out, so that clients who were refused together do not return together.
  return Effect.map(Random.nextIntBetween(millis, 2 * millis), (delay) =>
    refusal.pipe(
      HttpServerResponse.setStatus(200),
      HttpServerResponse.setBody(HttpBody.text(`: ${code}\nretry: ${delay}\n\n`, eventStream))
    )
  )
}
