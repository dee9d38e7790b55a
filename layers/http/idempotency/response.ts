// Responses on their way into a store and out of it. docs/stored-formats.md describes the format.
import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Cookies from "effect/http/Cookies"
import * as Headers from "effect/http/Headers"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as ProblemDetails from "effect/http/ProblemDetails"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Problem from "../Problem.ts"
import * as WireHeaders from "../WireHeaders.ts"
import { responseNotStored } from "./problems.ts"
import { StoreUnavailable } from "./Store.ts"

type Answer = HttpServerResponse.HttpServerResponse

const Stored = Schema.fromJsonString(
  Schema.Struct({
    version: Schema.Literal(1),
    status: Schema.Int,
    statusText: Schema.optional(Schema.String),
    headers: Schema.Record(Schema.String, Schema.String),
    cookies: Schema.Array(Schema.String),
    body: Schema.optional(Schema.Uint8ArrayFromBase64)
  })
)
const encodeStored = Schema.encodeSync(Stored)
const decodeStored = Schema.decodeEffect(Stored)
const readJsonObject = Schema.decodeOption(Schema.fromJsonString(Schema.Record(Schema.String, Schema.Unknown)))

const bytesOf = ({ body }: Answer): Uint8Array | undefined => (body._tag === "Uint8Array" ? body.body : undefined)

/** Reads a streamed body into memory, so that the response can be sent more than once. */
export const buffer: (response: Answer, maxSize: number) => Effect.Effect<Answer> = Effect.fnUntraced(function* (
  given: Answer,
  maxSize: number
) {
  const raw = given.body._tag === "Raw" ? given.body.body : undefined
  const response =
    raw instanceof Response ? HttpServerResponse.setHeaders(HttpServerResponse.fromWeb(raw), given.headers) : given
  if (response.body._tag === "Empty" || response.body._tag === "Uint8Array") return response
  const { headers, stream } = HttpServerResponse.toClientResponse(response)
  let size = 0
  const chunks = yield* stream.pipe(
    Stream.takeWhile((chunk) => {
      size += chunk.length
      return size <= maxSize
    }),
    Stream.runCollect,
    // Unwrapped, since an `HttpClientError` would be answered as the failure of a dependency.
    Effect.catch(({ reason }) => Effect.die(reason.cause))
  )
  if (size > maxSize) return yield* tooLarge(maxSize)
  const body = HttpBody.uint8Array(Bytes.concat(chunks), headers["content-type"])
  return HttpServerResponse.removeHeader(HttpServerResponse.setBody(response, body), "transfer-encoding")
})

const tooLarge = (maxSize: number): Effect.Effect<Answer> =>
  Effect.andThen(
    Effect.logError(
      `Idempotency: a response is larger than maxResponseSize (${maxSize} bytes), and cannot be replayed`
    ),
    Problem.respond(responseNotStored)
  )

/** A stored failure is the answer to every retry, so it must not invite one. */
export const asFinal = (response: Answer): Answer => {
  if (response.status < 400) return response
  const final = response.pipe(
    HttpServerResponse.removeHeader("retry-after"),
    HttpServerResponse.setHeader(WireHeaders.shouldRetry, "false")
  )
  if (response.headers["content-type"] !== ProblemDetails.contentType) return final
  const problem = Option.getOrUndefined(readJsonObject(new TextDecoder().decode(bytesOf(response))))
  return problem?.retryable === true
    ? HttpServerResponse.setBody(
        final,
        HttpBody.jsonUnsafe({ ...problem, retryable: false }, ProblemDetails.contentType)
      )
    : final
}

const toText = (response: Answer): string =>
  encodeStored({
    version: 1,
    status: response.status,
    statusText: response.statusText,
    headers: { ...response.headers },
    cookies: Cookies.toSetCookieHeaders(response.cookies),
    body: bytesOf(response)
  })

/** Takes a buffered response. One that is too large is stored as a problem that says so. */
export const encode = (response: Answer, maxSize: number): Effect.Effect<string> =>
  Effect.map((bytesOf(response)?.length ?? 0) > maxSize ? tooLarge(maxSize) : Effect.succeed(response), toText)

/** A format that this release cannot read counts as a store that is away: the handler must not run again. */
export const decode = (text: string): Effect.Effect<Answer, StoreUnavailable> =>
  Effect.mapBoth(decodeStored(text), {
    onFailure: (cause) => new StoreUnavailable({ cause }),
    onSuccess: ({ status, statusText, headers, cookies, body }) => {
      const options = {
        status,
        statusText,
        headers: Headers.fromInput(headers),
        cookies: Cookies.fromSetCookie(cookies)
      }
      return body === undefined ? HttpServerResponse.empty(options) : HttpServerResponse.uint8Array(body, options)
    }
  })

export const asReplay: (response: Answer) => Answer = HttpServerResponse.setHeader("idempotent-replayed", "true")
