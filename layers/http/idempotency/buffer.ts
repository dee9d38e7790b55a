// A streamed body is read to its end as part of the handler. It may be doing the handler's work, or reading from the
// handler's transaction, so it must not depend on a caller who can leave.
import * as Bytes from "effect/Bytes"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { redactCause } from "../../../src/extend/Adapter.ts"
import type { Settings } from "./options.ts"
import { summaryOf } from "./response.ts"
import { makeTemporaryFile, type TemporaryFile } from "./TemporaryFile.ts"

type Response = HttpServerResponse.HttpServerResponse

/** Keeps a body in memory, or in a file once it is past `maxResponseSize`. Fails if it cannot keep the whole of it. */
const collect = Effect.fnUntraced(function* (
  stream: Stream.Stream<Uint8Array>,
  contentType: string | undefined,
  { maxResponseSize, maxStreamSize }: Settings
) {
  let chunks: Array<Uint8Array> = []
  let size = 0
  let written = 0
  let file: TemporaryFile | undefined

  const flush = Effect.gen(function* () {
    if (size > maxStreamSize) return yield* Effect.fail(new Error(`It is past maxStreamSize (${maxStreamSize} bytes)`))
    file ??= yield* makeTemporaryFile
    yield* file.append(Bytes.concat(chunks))
    chunks = []
    written = size
  })

  yield* Stream.runForEach(stream, (chunk) => {
    chunks.push(chunk)
    size += chunk.length
    return size - written > maxResponseSize ? flush : Effect.void
  })
  if (file === undefined) return HttpBody.uint8Array(Bytes.concat(chunks), contentType)
  yield* flush
  return HttpBody.stream(file.stream, contentType, size)
})

/**
 * The same response, with a body that needs nothing more of the handler: bytes, or the stream of a temporary file that
 * lasts until `requestScope` closes. If the body cannot be kept, the handler has still run, so it gives a summary.
 */
export const buffer: (response: Response, settings: Settings, requestScope: Scope.Scope) => Effect.Effect<Response> =
  Effect.fnUntraced(function* (given: Response, settings: Settings, requestScope: Scope.Scope) {
    const raw = given.body._tag === "Raw" ? given.body.body : undefined
    const response =
      raw instanceof Response ? HttpServerResponse.setHeaders(HttpServerResponse.fromWeb(raw), given.headers) : given
    if (response.body._tag === "Empty" || response.body._tag === "Uint8Array") return response
    const { headers, stream } = HttpServerResponse.toClientResponse(response)
    // Unwrapped, since an `HttpClientError` would be answered as the failure of a dependency.
    const chunks = Stream.catch(stream, ({ reason }) => Stream.die(reason.cause))
    // The request's scope may close while the file is being written, so it is given the file only afterwards.
    const fileScope = yield* Scope.make()
    return yield* collect(chunks, headers["content-type"], settings).pipe(
      Scope.provide(fileScope),
      Effect.onExit(() => Scope.addFinalizerExit(requestScope, (exit) => Scope.close(fileScope, exit))),
      Effect.map((body) =>
        HttpServerResponse.removeHeader(HttpServerResponse.setBody(response, body), "transfer-encoding")
      ),
      Effect.catch((error) =>
        Effect.andThen(
          Effect.logError("Idempotency: a streamed response could not be kept", redactCause(Cause.fail(error))),
          summaryOf(response)
        )
      )
    )
  })
