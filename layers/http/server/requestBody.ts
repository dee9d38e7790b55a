// Bounds what a handler can read of a request into memory. Setting Effect's `MaxBodySize` for the whole handler would
// also limit files that are streamed from a form, and the responses to the handler's own calls.
import * as ByteSize from "effect/ByteSize"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { HttpServerError, isHttpServerError, RequestParseError } from "effect/http/HttpServerError"
import { type HttpServerRequest, MaxBodySize } from "effect/http/HttpServerRequest"
import * as Multipart from "effect/http/Multipart"
import * as Stream from "effect/Stream"

type Request = HttpServerRequest

/** HTTP/2 and web requests need state no length, so for most methods only a length of 0 rules a body out. */
export const mayHaveBody = ({ method, headers }: Request): boolean =>
  headers["content-length"] === undefined
    ? (method !== "GET" && method !== "HEAD") || headers["transfer-encoding"] !== undefined
    : headers["content-length"] !== "0"

export const asksForWebSocket = ({ headers }: Request): boolean => headers.upgrade?.toLowerCase() === "websocket"

export const isBodyTooLarge = (error: unknown): boolean =>
  isHttpServerError(error) && error.reason._tag === "RequestParseError" && error.reason.reason === "BodyTooLarge"

/** Is told how a handler uses its request. */
export interface RequestWatcher {
  noteUpgrade(): void
  /** The platform's own reader is about to take the whole body. */
  countWholeBody(): void
  countBytes(bytes: number): void
}

const readWhole = <A>(
  request: Request,
  read: Effect.Effect<A, HttpServerError>,
  maxBytes: number,
  watcher: RequestWatcher
): Effect.Effect<A, HttpServerError> =>
  Effect.withFiber((fiber) => {
    const limit = fiber.getRef(MaxBodySize) ?? (Number.isFinite(maxBytes) ? ByteSize.bytes(maxBytes) : undefined)
    if (limit !== undefined && Number(request.headers["content-length"]) > limit) {
      return Effect.fail(new HttpServerError({ reason: new RequestParseError({ request, reason: "BodyTooLarge" }) }))
    }
    watcher.countWholeBody()
    // On a fiber of its own: Effect destroys the connection if this read is interrupted, and then no 408 could be sent.
    return Fiber.join(Effect.runForkWith(Context.add(fiber.context, MaxBodySize, limit))(read))
  })

/** A form's files go to disk, but its fields stay in memory. */
const readForm = (request: Request, maxBytes: number, watcher: RequestWatcher): Request["multipart"] =>
  Effect.withFiber((fiber) => {
    if (fiber.getRef(MaxBodySize) !== undefined) return request.multipart
    let size = 0
    const parts = Stream.tap(request.multipartStream, (part) => {
      const bytes = part.key.length + (Multipart.isField(part) ? part.value.length : part.name.length)
      size += bytes
      watcher.countBytes(bytes)
      return size > maxBytes ? Effect.fail(Multipart.MultipartError.fromReason("BodyTooLarge")) : Effect.void
    })
    return Multipart.toPersisted(parts)
  })

/** The request, with each way of reading it whole held to `maxBytes`, or to a `MaxBodySize` that the reader has set. */
export const withBodyLimit = (request: Request, maxBytes: number, watcher: RequestWatcher): Request => {
  let form: Request["multipart"] | undefined
  // A proxy, since each platform's request has members of its own, which its helpers read.
  return new Proxy(request, {
    get: (_, member) => {
      switch (member) {
        case "arrayBuffer":
        case "text":
        case "json":
        case "urlParamsBody":
          return readWhole<unknown>(request, request[member], maxBytes, watcher)
        case "multipart":
          form ??= Effect.runSync(Effect.cached(readForm(request, maxBytes, watcher)))
          return form
        case "upgrade":
          return Effect.tap(request.upgrade, () => Effect.sync(() => watcher.noteUpgrade()))
        case "modify":
          return (changes: Parameters<Request["modify"]>[0]) =>
            withBodyLimit(request.modify(changes), maxBytes, watcher)
        default:
          return request[member as keyof Request]
      }
    }
  })
}
