// A response as the text that a store keeps. docs/stored-formats.md describes the format.
import * as Effect from "effect/Effect"
import * as Cookies from "effect/http/Cookies"
import * as Headers from "effect/http/Headers"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Schema from "effect/Schema"
import { decrypt, encrypt } from "./crypto.ts"
import { bytesOf } from "./response.ts"
import { StoreUnavailable } from "./Store.ts"

type Response = HttpServerResponse.HttpServerResponse

const Head = Schema.Struct({
  status: Schema.Int,
  statusText: Schema.optional(Schema.String),
  headers: Schema.Record(Schema.String, Schema.String),
  cookies: Schema.Array(Schema.String)
})

const Stored = Schema.Union([
  Schema.Struct({ version: Schema.Literal(1), ...Head.fields, body: Schema.optional(Schema.Uint8ArrayFromBase64) }),
  Schema.Struct({ version: Schema.Literal(2), encrypted: Schema.String })
])

const readStored = Schema.decodeUnknownSync(Stored)
const utf8 = new TextDecoder()
const lineFeed = 10

/** Takes a response whose body is in memory. It is encrypted, since its cookies and body may hold credentials. */
export const encode = (response: Response, secret: string): string => {
  const { status, statusText, headers } = response
  const head: typeof Head.Type = {
    status,
    statusText,
    headers: { ...headers },
    cookies: Cookies.toSetCookieHeaders(response.cookies)
  }
  const body = bytesOf(response)
  const headBytes = new TextEncoder().encode(JSON.stringify(head))
  const parts = body === undefined ? [headBytes] : [headBytes, Uint8Array.of(lineFeed), body]
  return JSON.stringify({ version: 2, encrypted: encrypt(secret, parts) })
}

const toResponse = ({ status, statusText, headers, cookies }: typeof Head.Type, body?: Uint8Array): Response => {
  const options = { status, statusText, headers: Headers.fromInput(headers), cookies: Cookies.fromSetCookie(cookies) }
  return body === undefined ? HttpServerResponse.empty(options) : HttpServerResponse.uint8Array(body, options)
}

const read = (text: string, secret: string): Response => {
  const stored = readStored(JSON.parse(text))
  if (stored.version === 1) return toResponse(stored, stored.body)
  const bytes = decrypt(secret, stored.encrypted)
  const headEnd = bytes.indexOf(lineFeed)
  const [head, body] = headEnd === -1 ? [bytes] : [bytes.subarray(0, headEnd), bytes.subarray(headEnd + 1)]
  // Decrypting has proved that `encode` wrote it.
  return toResponse(JSON.parse(utf8.decode(head)), body)
}

/** Text that cannot be read counts as a store that is unavailable: the handler must not run again. */
export const decode = (text: string, secret: string): Effect.Effect<Response, StoreUnavailable> =>
  Effect.try({
    try: () => read(text, secret),
    // The parser's own error may quote the response.
    catch: () => new StoreUnavailable({ cause: new Error("A stored response is damaged, or from a later release") })
  })
