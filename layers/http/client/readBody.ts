// Gets a body's bytes from any of Effect's transports.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Stream from "effect/Stream"
import { firstError } from "../../../src/extend/Adapter.ts"
import { hasTag } from "../../../src/Outcome.ts"

type Receive = (chunks: ReadonlyArray<Uint8Array>) => Effect.Effect<void>

const receiveWhole = (body: ArrayBuffer, receive: Receive): Effect.Effect<void> =>
  body.byteLength > 0 ? receive([new Uint8Array(body)]) : Effect.void

const readInPieces = (response: HttpClientResponse, receive: Receive): Effect.Effect<void, HttpClientError> => {
  let empty = true
  const pieces = Stream.runForEachArray(response.stream, (chunks) => {
    empty = false
    return receive(chunks)
  })
  return Effect.flatMap(Effect.exit(pieces), (exit) => {
    // `fetch` fails the stream of a response that has no body, such as a 204.
    if (hasTag(firstError(exit), "EmptyBodyError")) return Effect.void
    if (!empty || Exit.hasFails(exit)) return exit
    // A client inside this one may have read the body, and then only the response's copy of it is left.
    return Effect.matchCauseEffect(response.arrayBuffer, {
      onSuccess: (body) => receiveWhole(body, receive),
      onFailure: () => exit
    })
  })
}

/** A body that is known to be no more than `smallBytes` comes in one piece, which costs far less than a stream. */
export const readBody = (
  response: HttpClientResponse,
  smallBytes: number,
  receive: Receive
): Effect.Effect<void, HttpClientError> => {
  const { headers } = response
  // `fetch` decompresses, so a compressed body's length says nothing of its size.
  const small = Number(headers["content-length"]) <= smallBytes && headers["content-encoding"] === undefined
  return small
    ? Effect.flatMap(response.arrayBuffer, (body) => receiveWhole(body, receive))
    : readInPieces(response, receive)
}
