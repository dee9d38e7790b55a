// Which requests may be sent more than once.
import type * as HttpBody from "effect/http/HttpBody"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as WireHeaders from "../WireHeaders.ts"

/** RFC 9110, sections 9.2.1 and 9.2.2, and QUERY. An unknown method is taken to be neither. */
export const safeMethods: ReadonlySet<string> = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "QUERY"])
const idempotentMethods: ReadonlySet<string> = new Set([...safeMethods, "PUT", "DELETE"])

const replayableStreams = new WeakSet<HttpBody.Stream>()

/**
 * Declares that a streamed body gives the same bytes each time its stream is run, so that its request may be repeated.
 * Any other stream is sent once at most, since a second run of it could be empty or start half way.
 *
 * ```ts
 * const body = Effect.map(HttpBody.file("report.csv"), ResilientClient.replayable)
 * ```
 */
export const replayable = (body: HttpBody.Stream): HttpBody.Stream => {
  replayableStreams.add(body)
  return body
}

const isInMemory = (raw: unknown): boolean =>
  typeof raw === "string" ||
  raw === null ||
  raw === undefined ||
  ArrayBuffer.isView(raw) ||
  raw instanceof ArrayBuffer ||
  raw instanceof Blob ||
  raw instanceof URLSearchParams ||
  raw instanceof FormData

export const isOneShot = (body: HttpBody.HttpBody): boolean =>
  body._tag === "Stream" ? !replayableStreams.has(body) : body._tag === "Raw" && !isInMemory(body.body)

/** A blank key protects nothing. */
const hasKey = (request: HttpClientRequest): boolean => Boolean(request.headers[WireHeaders.idempotencyKey]?.trim())

/** Whether the server could apply this request twice if it got it twice. */
export const needsKey = (request: HttpClientRequest): boolean =>
  !idempotentMethods.has(request.method) && !hasKey(request)

/** What the request itself says of being repeated. Undefined leaves it to the policy. */
export const isIdempotent = (request: HttpClientRequest): boolean | undefined => {
  if (needsKey(request) || isOneShot(request.body)) return false
  return hasKey(request) ? true : undefined
}

/**
 * Whether two copies may be under way at once. The second copy of a write is refused sooner than the first is done,
 * with a 409, 404 or 412, and would win. The loser of two upgrades could leave a connection that nobody owns.
 */
export const mayRace = (request: HttpClientRequest): boolean =>
  safeMethods.has(request.method) && request.headers.upgrade === undefined
