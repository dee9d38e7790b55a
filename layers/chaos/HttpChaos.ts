/**
 * Injects faults into an `HttpClient`. They strike next to the network, so everything built on the client sees them:
 * policies, `filterStatusOk`, redirects and your own middleware.
 *
 * ```ts
 * const client = HttpChaos.layer({ faults: [{ url: "/score", rate: 0.1, status: 503 }] }).pipe(
 *   Layer.provide(FetchHttpClient.layer)
 * )
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import { HttpClientError, TransportError } from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as UrlParams from "effect/http/UrlParams"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { InvalidPolicy } from "../../src/Errors.ts"
import * as F from "../../src/extend/Options.ts"
import type { Fault as AnyFault, Controls, Options } from "./Fault.ts"
import { type Injector, makeInjector } from "./Injector.ts"
import { commonFields, makeCheck, type Rule, text } from "./rules.ts"

interface HttpFields {
  /** Only requests whose URL contains this text. Its `urlParams` are part of it, encoded as they are sent. */
  readonly url?: string | undefined
  /** Only requests with this method. */
  readonly method?: string | undefined
  /** With `status`: the response's body. */
  readonly body?: string | undefined
}

/** An `error` is the cause of a broken connection. A `result` is a 200 with that JSON as its body. */
export interface Fault extends AnyFault, HttpFields {}

/** Switches the faults of `layer` while the program runs. */
export class Switch extends Context.Service<Switch, Controls<Fault>>()("effect-resilience/HttpChaos") {}

const isJson = (value: unknown) => Result.isSuccess(Result.try(() => JSON.stringify(value)))

const check = makeCheck<Rule & HttpFields>("HTTP chaos", {
  ...commonFields,
  result: Schema.optional(Schema.Unknown.check(Schema.makeFilter((value) => isJson(value) || "a JSON value"))),
  status: Schema.optional(F.whole(200, 599)),
  url: Schema.optional(text),
  method: Schema.optional(text),
  body: Schema.optional(text)
})

/** `Response` throws if one of these is given a body. */
const bodiless = [204, 205, 304]

const respond = (request: HttpClientRequest, status: number, body: string | undefined, headers: HeadersInit) =>
  Effect.sync(() =>
    HttpClientResponse.fromWeb(request, new Response(bodiless.includes(status) ? null : body, { status, headers }))
  )

const urlOf = ({ url, urlParams }: HttpClientRequest): string => {
  const query = UrlParams.toString(urlParams)
  return query === "" ? url : `${url}${url.includes("?") ? "&" : "?"}${query}`
}

const injecting = (client: HttpClient.HttpClient, { inject }: Injector<Rule & HttpFields>): HttpClient.HttpClient =>
  HttpClient.transform(client, (call, request) =>
    inject({
      matches: ({ url = "", method = request.method }) =>
        urlOf(request).includes(url) && method.toUpperCase() === request.method,
      call,
      callAndDiscard: Effect.suspend(() =>
        Effect.scoped(HttpClient.withScope(client).postprocess(Effect.succeed(request)))
      ),
      error: (error) => {
        const cause = error === true ? new Error("injected fault") : error
        return Effect.fail(
          new HttpClientError({ reason: new TransportError({ request, cause, description: "injected" }) })
        )
      },
      result: (result) => respond(request, 200, JSON.stringify(result), { "content-type": "application/json" }),
      status: (status, { body, retryAfter }) =>
        respond(
          request,
          status,
          body,
          retryAfter === undefined ? {} : { "retry-after": `${Math.ceil(retryAfter / 1000)}` }
        )
    })
  )

/** Takes the real client, and provides one with the faults in its place. */
export const layer = (
  options: Options<Fault> = {}
): Layer.Layer<HttpClient.HttpClient | Switch, InvalidPolicy, HttpClient.HttpClient> =>
  Layer.effectContext(
    Effect.zipWith(HttpClient.HttpClient, makeInjector(check, options), (client, injector) =>
      Context.make(HttpClient.HttpClient, injecting(client, injector)).pipe(Context.add(Switch, injector.controls))
    )
  )
