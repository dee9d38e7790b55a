// Limits on writing a response. Effect's servers write a stream only as fast as the client reads, so the time between
// handing over one piece and being asked for the next is the time that the client has kept us waiting.
import * as Bytes from "effect/Bytes"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { nowOf, withoutSecrets } from "../../../src/extend/Adapter.ts"
import { makeTimer, Timers } from "../../../src/internal/time/Timers.ts"
import { disconnect } from "./disconnect.ts"

export interface WriteLimits {
  readonly idleMillis: number
  readonly maxBytes: number
}

type Response = HttpServerResponse.HttpServerResponse
type Body = Stream.Stream<Uint8Array, unknown>

/** Progress shows once per piece. A body no larger is handed to the socket whole, and holds nothing up. */
const pieceBytes = 64 * 1024

const encoder = new TextEncoder()

const bytesOf = (chunk: unknown): Uint8Array => (chunk instanceof Uint8Array ? chunk : encoder.encode(String(chunk)))

const piecesOf = (chunk: Uint8Array): Array<Uint8Array> =>
  Array.from({ length: Math.ceil(chunk.length / pieceBytes) }, (_, index) =>
    chunk.subarray(index * pieceBytes, (index + 1) * pieceBytes)
  )

/** A Node or web stream. Files are sent as these. */
const fromNative = (native: AsyncIterable<unknown>, scope: Scope.Scope): Effect.Effect<Body> => {
  // If the client has already left, nothing will start the stream, so nothing else would close it.
  const close = Effect.sync(() => {
    if (native instanceof ReadableStream) native.cancel().catch(() => {})
    else if (Predicate.hasProperty(native, "destroy") && Predicate.isFunction(native.destroy)) native.destroy()
  })
  const chunks = Stream.fromAsyncIterable(native, (error) => error)
  return Effect.as(Scope.addFinalizer(scope, close), Stream.map(chunks, bytesOf))
}

/** The body as a stream, unless it needs no watching or is of a kind that only its platform can send. */
const streamOf = (body: HttpBody.HttpBody, scope: Scope.Scope): Effect.Effect<Body> | undefined => {
  if (body._tag === "Stream") return Effect.succeed(body.stream)
  if (body._tag === "Uint8Array") {
    return body.contentLength > pieceBytes ? Effect.succeed(Stream.succeed(body.body)) : undefined
  }
  if (body._tag !== "Raw") return undefined
  if (Predicate.isString(body.body) || body.body instanceof Uint8Array) {
    return Effect.succeed(Stream.succeed(bytesOf(body.body)))
  }
  return Predicate.hasProperty(body.body, Symbol.asyncIterator)
    ? fromNative(body.body as AsyncIterable<unknown>, scope)
    : undefined
}

/** The access log prints the cause of a body that fails. */
const redacted = (body: Body): Body => Stream.catchCause(body, (cause) => Stream.failCause(withoutSecrets(cause)))

const watched = (body: Body, limits: WriteLimits, scope: Scope.Scope): Body =>
  Stream.transformPull(redacted(body), (pull, streamScope) =>
    Effect.withFiber((writer) => {
      const clock = writer.getRef(Clock.Clock)
      const timers = Timers.of(clock, writer)
      const stall = makeTimer(() => Effect.runForkWith(writer.context)(disconnect(writer, scope)))
      let pieces: Array<Uint8Array> = []
      let total = 0
      const next: Effect.Effect<readonly [Uint8Array], unknown> = Effect.suspend(() => {
        const piece = pieces.pop()
        if (piece !== undefined) {
          const now = nowOf(clock)
          timers.set(stall, now + limits.idleMillis, now)
          return Effect.succeed([piece] as const)
        }
        // Waiting for the handler's next chunk is not the client's doing.
        timers.cancel(stall)
        return Effect.flatMap(pull, (chunks) => {
          const joined = chunks.length === 1 ? chunks[0] : Bytes.concat(chunks)
          total += joined.length
          if (total > limits.maxBytes) return Effect.die(tooLarge(limits))
          pieces = piecesOf(joined).reverse()
          return next
        })
      })
      const stop = Effect.sync(() => timers.cancel(stall))
      return Effect.as(Scope.addFinalizer(streamScope, stop), next)
    })
  )

export const tooLarge = (limits: WriteLimits): RangeError =>
  new RangeError(`A response is larger than maxResponseSize (${limits.maxBytes} bytes)`)

export const lengthOf = ({ headers }: Response): number | undefined =>
  headers["content-length"] === undefined ? undefined : Number(headers["content-length"])

/** The response with its body under the limits, or `undefined` if it can be sent as it is. */
export const limitWrites = (
  response: Response,
  limits: WriteLimits,
  scope: Scope.Scope
): Effect.Effect<Response> | undefined => {
  const { body, headers } = response
  if (body._tag === "FormData") {
    // Only its encoding says what a form's content type is.
    const encoded = HttpServerResponse.fromWeb(new Response(body.formData))
    return limitWrites(HttpServerResponse.setBody(response, encoded.body), limits, scope)
  }
  const stream = streamOf(body, scope)
  return (
    stream &&
    Effect.map(stream, (bytes) => {
      const sent = HttpBody.stream(watched(bytes, limits, scope), headers["content-type"], lengthOf(response))
      return HttpServerResponse.setBody(response, sent)
    })
  )
}
