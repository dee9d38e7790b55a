// `fetch` as the transport of the resilient client. An `HttpClient` would parse the URL again, and track each response in
// weak maps.
import type { AsyncResource } from "node:async_hooks"
import * as Effect from "effect/Effect"
import * as HttpClientError from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import type { Transport } from "../../http/client/Transport.ts"
import type { FetchRequest } from "./fetchRequest.ts"
import { standsFor, withNative } from "./plain.ts"

type Request = HttpClientRequest.HttpClientRequest

/** The errors of a body quote its request's URL. */
const withoutQuery = (request: Request): Request =>
  request.url.includes("?") ? HttpClientRequest.updateUrl(request, (url) => url.slice(0, url.indexOf("?"))) : request

/** The error is made on the attempt's fiber, whose context says what to redact. */
const failure = (request: Request, cause: unknown): Effect.Effect<never, HttpClientError.HttpClientError> =>
  Effect.failSync(() => {
    const reason = new HttpClientError.TransportError({ request, cause })
    return standsFor(new HttpClientError.HttpClientError({ reason }), cause)
  })

export const overFetch =
  (send: typeof fetch, given: FetchRequest, asyncContext: AsyncResource): Transport =>
  (outgoing) =>
    Effect.flatMap(outgoing.nextRequest, (request) =>
      Effect.callback((resume) => {
        const controller = new AbortController()
        outgoing.abortWith(() => Effect.sync(() => controller.abort()))
        const start = async (): Promise<void> => {
          try {
            const init = { ...given.init, headers: request.headers, signal: controller.signal }
            const native = await send(given.input(request.url), init)
            resume(Effect.succeed(withNative(HttpClientResponse.fromWeb(withoutQuery(request), native), native)))
          } catch (cause) {
            resume(failure(request, cause))
          }
        }
        asyncContext.runInAsyncScope(start)
      })
    )
