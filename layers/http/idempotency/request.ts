// What makes two requests the same one.
import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpServerError } from "effect/http/HttpServerError"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import * as WireHeaders from "../WireHeaders.ts"
import { sha256 } from "./crypto.ts"
import { maxKeyLength } from "./problems.ts"

type Request = HttpServerRequest.HttpServerRequest

/** The key in a header, which the IETF draft puts in quotes and most clients send bare. */
export const parseKey = (header: string): string | undefined => {
  const key = /^"(.*)"$/.exec(header)?.[1] ?? header
  return key.length <= maxKeyLength && /^[ -~]+$/.test(key) ? key : undefined
}

/** The whole body, or `undefined` if it is too large. */
export const readBody = (request: Request, maxSize: number): Effect.Effect<Uint8Array | undefined, HttpServerError> =>
  Number(request.headers["content-length"]) > maxSize
    ? Effect.undefined
    : request.arrayBuffer.pipe(
        Effect.provideService(HttpServerRequest.MaxBodySize, ByteSize.bytes(maxSize)),
        // If other middleware has read the body, it was under that middleware's limit.
        Effect.map((buffer) => (buffer.byteLength > maxSize ? undefined : new Uint8Array(buffer))),
        Effect.catchIf(
          ({ reason }) => reason._tag === "RequestParseError" && reason.reason === "BodyTooLarge",
          () => Effect.undefined
        )
      )

/** The request as the handler gets it: its body can be read in any form, and after the connection has closed. */
export const withBody = (request: Request, body: Uint8Array): Request => {
  const { method, originalUrl, url, headers, remoteAddress, peerAddress, protocol } = request
  const copy = HttpClientRequest.make(method as "POST")(originalUrl, { body: HttpBody.uint8Array(body) })
  return HttpServerRequest.fromClientRequest(copy).modify({
    url,
    // Server middleware further in would make the caller's deadline the handler's, and its expiry would be stored.
    headers: Headers.remove(headers, WireHeaders.timeout),
    remoteAddress,
    peerAddress,
    ...(protocol === undefined ? {} : { protocol })
  })
}

/** A client draws a new multipart boundary for each attempt, so it is no part of what is asked. */
const withoutBoundary = (contentType: string, body: Uint8Array): [contentType: string, body: Uint8Array | string] => {
  const [, type, boundary] = /^(multipart\/[^;]+);.*?\bboundary="?([^";]+)/i.exec(contentType) ?? []
  if (type === undefined) return [contentType, body]
  // This encoding gives each byte a character of its own, so binary parts stay distinct.
  const parts = new TextDecoder("latin1").decode(body).split(`--${boundary}`)
  return [type, JSON.stringify(parts)]
}

export interface Identity {
  readonly key: string
  readonly caller: string
  readonly fingerprint: string
  /** Encrypts the stored response. It is never stored: only a request with the same `Idempotency-Key` can derive it. */
  readonly secret: string
}

/** Only hashes reach the store, so it holds no caller's name or key, and its keys have one length. */
export const identify = (request: Request, caller: string, idempotencyKey: string, body: Uint8Array): Identity => {
  // `url` has lost the prefix of a nested router. The host is left out, since each replica may have its own.
  const [, path = "", query = ""] = /^(?:https?:\/\/[^/]*)?([^?]*)(.*)$/is.exec(request.originalUrl) ?? []
  const [contentType, content] = withoutBoundary(request.headers["content-type"] ?? "", body)
  const labels = [caller, request.method, path, idempotencyKey]
  return {
    key: sha256(labels),
    caller: sha256([caller]),
    fingerprint: sha256([query, contentType], content),
    secret: sha256([...labels, "response"])
  }
}
