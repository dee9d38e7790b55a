// What makes two requests the same one.
import * as ByteSize from "effect/ByteSize"
import * as Bytes from "effect/Bytes"
import * as Effect from "effect/Effect"
import * as Hex from "effect/encoding/Hex"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpServerError } from "effect/http/HttpServerError"
import * as HttpServerRequest from "effect/http/HttpServerRequest"
import { maxKeyLength } from "./problems.ts"

type Request = HttpServerRequest.HttpServerRequest

const encoder = new TextEncoder()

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
    headers,
    remoteAddress,
    peerAddress,
    ...(protocol === undefined ? {} : { protocol })
  })
}

const sha256 = async (labels: ReadonlyArray<string>, body: Uint8Array = new Uint8Array()): Promise<string> => {
  const bytes = Bytes.concat([encoder.encode(JSON.stringify(labels)), body])
  return Hex.encode(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)))
}

/** A client draws a new multipart boundary for each attempt, so it is no part of what is asked. */
const withoutBoundary = (contentType: string, body: Uint8Array): [contentType: string, body: Uint8Array] => {
  const [, type, boundary] = /^(multipart\/[^;]+);.*?\bboundary="?([^";]+)/i.exec(contentType) ?? []
  if (type === undefined) return [contentType, body]
  // This encoding gives each byte a character of its own, so binary parts stay distinct.
  const parts = new TextDecoder("latin1").decode(body).split(`--${boundary}`)
  return [type, encoder.encode(JSON.stringify(parts))]
}

/** Only hashes reach the store, so it holds no caller's name or key, and its keys have one length. */
export const identify = (
  request: Request,
  caller: string,
  idempotencyKey: string,
  body: Uint8Array
): Effect.Effect<[key: string, fingerprint: string]> => {
  // `url` has lost the prefix of a nested router. The host is left out, since each replica may have its own.
  const [, path = "", query = ""] = /^(?:https?:\/\/[^/]*)?([^?]*)(.*)$/is.exec(request.originalUrl) ?? []
  const [contentType, content] = withoutBoundary(request.headers["content-type"] ?? "", body)
  return Effect.promise(() =>
    Promise.all([sha256([caller, request.method, path, idempotencyKey]), sha256([query, contentType], content)])
  )
}
