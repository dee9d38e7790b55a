import * as Effect from "effect/Effect"
import type * as Cookies from "effect/http/Cookies"
import type * as Headers from "effect/http/Headers"
import type { HttpClientError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import type * as UrlParams from "effect/http/UrlParams"
import * as Inspectable from "effect/Inspectable"
import type * as Option from "effect/Option"
import { pipeArguments } from "effect/Pipeable"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import { type Download, unreadable } from "./Download.ts"

type Read<A> = Effect.Effect<A, HttpClientError>

const utf8 = new TextDecoder()

/** The transport's response, with every way of reading its body routed through a `Download`. */
export class GuardedResponse extends Inspectable.Class implements HttpClientResponse.HttpClientResponse {
  readonly [HttpClientResponse.TypeId]: typeof HttpClientResponse.TypeId = HttpClientResponse.TypeId
  readonly [HttpIncomingMessage.TypeId]: typeof HttpIncomingMessage.TypeId = HttpIncomingMessage.TypeId
  readonly source: HttpClientResponse.HttpClientResponse
  readonly download: Download

  constructor(source: HttpClientResponse.HttpClientResponse, download: Download) {
    super()
    this.source = source
    this.download = download
  }

  get request(): HttpClientRequest {
    return this.source.request
  }

  get url(): string {
    return this.source.url
  }

  get status(): number {
    return this.source.status
  }

  get headers(): Headers.Headers {
    return this.source.headers
  }

  get cookies(): Cookies.Cookies {
    return this.source.cookies
  }

  get remoteAddress(): Option.Option<string> {
    return this.source.remoteAddress
  }

  get upgrade(): HttpClientResponse.HttpClientResponse["upgrade"] {
    return this.source.upgrade
  }

  get stream(): Stream.Stream<Uint8Array, HttpClientError> {
    return this.download.stream
  }

  get arrayBuffer(): Read<ArrayBuffer> {
    // A chunk is often a view of a larger, shared buffer, so this copies.
    return Effect.map(this.download.bytes, (bytes) => new Uint8Array(bytes).buffer)
  }

  get text(): Read<string> {
    return Effect.map(this.download.bytes, (bytes) => utf8.decode(bytes))
  }

  get json(): Read<Schema.Json> {
    return Effect.flatMap(this.download.bytes, (bytes) => {
      try {
        return Effect.succeed(bytes.length === 0 ? null : JSON.parse(utf8.decode(bytes)))
      } catch (cause) {
        return Effect.fail(unreadable(this.source, cause))
      }
    })
  }

  get urlParamsBody(): Read<UrlParams.UrlParams> {
    return Effect.flatMap(this.inMemory, (response) => response.urlParamsBody)
  }

  get formData(): Read<FormData> {
    return Effect.flatMap(this.inMemory, (response) => response.formData)
  }

  private get inMemory(): Read<HttpClientResponse.HttpClientResponse> {
    return Effect.map(this.arrayBuffer, (body) =>
      HttpClientResponse.fromWeb(this.request, new Response(body, { headers: this.headers }))
    )
  }

  toJSON(): unknown {
    return this.source.toJSON()
  }

  pipe() {
    // biome-ignore lint/complexity/noArguments: this is how Effect's own values are piped
    return pipeArguments(this, arguments)
  }
}
