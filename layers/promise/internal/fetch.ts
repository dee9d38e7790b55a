// `fetch` through the resilient client, which makes every decision about the request.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Headers from "effect/http/Headers"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as UrlParams from "effect/http/UrlParams"
import * as Option from "effect/Option"
import { isBalancer } from "../../../src/Balancer.ts"
import type { Adapter } from "../../../src/extend/index.ts"
import { Exchange } from "../../http/client/Exchange.ts"
import type { GuardedResponse } from "../../http/client/GuardedResponse.ts"
import { CurrentCallOptions, type Settings } from "../../http/client/options.ts"
import type { Policy } from "../types.ts"
import { type FetchRequest, readRequest } from "./fetchRequest.ts"
import { toFetchResponse } from "./fetchResponse.ts"
import { overFetch } from "./fetchTransport.ts"
import type { Runner } from "./Runner.ts"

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
      (options, { asyncContext, signal }) =>
        Effect.withFiber((fiber) => {
          const context = Context.add(fiber.context, FetchHttpClient.RequestInit, { redirect: request.redirect })
          // The fiber is this call's alone, so there is nothing to restore.
          fiber.setContext(Context.add(context, CurrentCallOptions, options))
          const exchange = new Exchange(overFetch(send, request, asyncContext), settings, describe(request), fiber)
          return Effect.flatMap(exchange.run(policy) as Adapter.AnyEffect, (response) =>
            toFetchResponse(response as GuardedResponse, context, signal)
          )
        })
    )
    return respond()
  }
  return protectedFetch
}
