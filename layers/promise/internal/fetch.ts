// `fetch` as the transport of the resilient client, which makes every decision about the request.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Headers from "effect/http/Headers"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientError from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as UrlParams from "effect/http/UrlParams"
import * as Option from "effect/Option"
import { isBalancer } from "../../../src/Balancer.ts"
import type { Adapter } from "../../../src/extend/index.ts"
import { Exchange } from "../../http/client/Exchange.ts"
import type { GuardedResponse } from "../../http/client/GuardedResponse.ts"
import { CurrentCallOptions, type Settings } from "../../http/client/options.ts"
import type { AnyClient } from "../../http/client/Transmission.ts"
import type { Policy } from "../types.ts"
import { type FetchRequest, readRequest } from "./fetchRequest.ts"
import { toFetchResponse } from "./fetchResponse.ts"
import { standsFor } from "./plain.ts"
import type { Runner } from "./Runner.ts"
import type { Caller } from "./RunningAttempt.ts"

const transport = (send: typeof fetch, given: FetchRequest, { asyncContext }: Caller): AnyClient =>
  HttpClient.make((request, _url, signal) => {
    const start = (): Promise<Response> =>
      send(given.input(request.url), { ...given.init, headers: request.headers, signal })
    const sent = Effect.tryPromise({
      try: () => asyncContext.runInAsyncScope(start),
      catch: (cause) => {
        const reason = new HttpClientError.TransportError({ request, cause })
        return standsFor(new HttpClientError.HttpClientError({ reason }), cause)
      }
    })
    return Effect.map(sent, (native) => {
      const response = HttpClientResponse.fromWeb(request, native)
      // The client wraps the response, and every wrapper has these same headers.
      standsFor(response.headers, native)
      return response
    })
  }) as unknown as AnyClient

/** The client needs to know of the body only whether it can be sent again. */
const describe = ({ method, url, headers, oneShot }: FetchRequest): HttpClientRequest.HttpClientRequest =>
  HttpClientRequest.makeWith(
    method,
    url,
    UrlParams.empty,
    Option.none(),
    Headers.fromInput(headers),
    oneShot ? HttpBody.raw({}) : HttpBody.empty
  )

/** Tracing would add headers that `fetch` does not. */
const untraced = Context.make(HttpClient.TracerDisabledWhen, () => true)

/** Makes a path a valid URL, until a balancer's target takes its place. */
const anyOrigin = "http://target.invalid"

export const makeFetch = (policy: Adapter.Protector<unknown>, runner: Runner, settings: Settings): Policy["fetch"] => {
  const original = globalThis.fetch
  const protectedFetch: Policy["fetch"] = async (input, init, options) => {
    const request = readRequest(
      isBalancer(policy) && typeof input === "string" ? new URL(input, anyOrigin) : input,
      init ?? {}
    )
    // Read for each call, as mocks and instrumentation expect, unless this function has itself taken that place.
    const send = globalThis.fetch === protectedFetch ? original : globalThis.fetch
    const respond = await runner.runEffect<() => Response>(
      send,
      { ...options, signal: request.signal },
      (options, caller) => {
        const exchange = Effect.withFiber((fiber) =>
          new Exchange(transport(send, request, caller), settings, describe(request), fiber).run(policy)
        )
        const context = untraced.pipe(
          Context.add(CurrentCallOptions, options),
          Context.add(FetchHttpClient.RequestInit, { redirect: request.redirect })
        )
        return Effect.flatMap(Effect.provideContext(exchange as Adapter.AnyEffect, context), (response) =>
          toFetchResponse(response as GuardedResponse, caller.signal)
        )
      }
    )
    return respond()
  }
  return protectedFetch
}
