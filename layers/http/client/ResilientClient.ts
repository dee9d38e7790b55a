/** A policy over an `HttpClient`. */
import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientError from "effect/http/HttpClientError"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { type InvalidPolicy, isResilienceError } from "../../../src/Errors.ts"
import * as Adapter from "../../../src/extend/Adapter.ts"
import type { PolicyOrService } from "../../../src/Policy.ts"
import { Exchange } from "./Exchange.ts"
import { type CallOptions, CurrentCallOptions, type Options, type Settings, settingsOf } from "./options.ts"
import { overClient } from "./Transport.ts"

export { replayable } from "./replayable.ts"
export type { CallOptions, Options }

type Client<E, R> = HttpClient.HttpClient.With<E, R>

const protect = <E, R, Failure, Needs>(
  client: Client<E, R>,
  given: PolicyOrService<Failure, Needs>,
  settings: Settings
): Client<E | Failure, R | Needs> => {
  const plain = client as Client<unknown, unknown>
  const transport = overClient(plain)
  const resolved = Adapter.resolve(given)
  // The request is prepared once, outside the policy, and only its sending is repeated.
  const resilient = HttpClient.makeWith(
    (prepared) =>
      Effect.flatMapEager(prepared, (request) =>
        Effect.flatMapEager(resolved, (policy) =>
          Effect.withFiber((fiber) => new Exchange(transport, settings, request, fiber).run(policy))
        )
      ),
    plain.preprocess
  )
  return resilient as Client<E | Failure, R | Needs>
}

/**
 * Sends each request under the policy, which may be a value or a `Policy.Service` class. Statuses are classified, a
 * request is repeated only when that is safe, and the time limits and the permit cover the body. When attempts run out
 * on a status, the result is that last response. Under a `Balancer` of URLs, each attempt goes to one of them, whatever
 * origin the request names. Throws an `InvalidPolicy` for a bad option.
 *
 * ```ts
 * const client = ResilientClient.withPolicy(yield* HttpClient.HttpClient, yield* Risk, { sendDeadline: true })
 * const response = yield* client.get("https://risk.example/score")
 * ```
 */
export const withPolicy: {
  <Failure, Needs = never>(
    policy: PolicyOrService<Failure, Needs>,
    options?: Options
  ): <E, R>(client: Client<E, R>) => Client<E | Failure, R | Needs>
  <E, R, Failure, Needs = never>(
    client: Client<E, R>,
    policy: PolicyOrService<Failure, Needs>,
    options?: Options
  ): Client<E | Failure, R | Needs>
} = dual(
  (args) => HttpClient.isHttpClient(args[0]),
  <E, R, Failure, Needs>(client: Client<E, R>, policy: PolicyOrService<Failure, Needs>, options: Options = {}) =>
    protect(client, policy, Result.getOrThrow(settingsOf(options)))
)

/**
 * Puts the policy around the `HttpClient` that it is given, for code that asks for a plain one. The policy's errors
 * are then the `cause` of an `HttpClientError`.
 *
 * ```ts
 * ResilientClient.layer(Risk).pipe(Layer.provide([Risk.layer, FetchHttpClient.layer]))
 * ```
 */
export const layer = <Failure, Needs = never>(
  policy: PolicyOrService<Failure, Needs>,
  options: Options = {}
): Layer.Layer<HttpClient.HttpClient, InvalidPolicy, HttpClient.HttpClient | Needs> =>
  Layer.effect(
    HttpClient.HttpClient,
    Effect.gen(function* () {
      const settings = yield* Effect.fromResult(settingsOf(options))
      const resolved = yield* Adapter.resolve(policy)
      const client = protect<HttpClientError.HttpClientError, never, Failure, never>(
        yield* HttpClient.HttpClient,
        resolved,
        settings
      )
      return HttpClient.transform(client, (response, request) =>
        Effect.mapError(response, (cause) =>
          isResilienceError(cause)
            ? new HttpClientError.HttpClientError({
                reason: new HttpClientError.TransportError({ request, cause, description: cause.message })
              })
            : cause
        )
      ) as HttpClient.HttpClient
    })
  )

/**
 * Sets the policy's per-call options for the requests that an effect makes. It names the operation where the request is
 * out of reach, as under `HttpApiClient`.
 *
 * ```ts
 * api.users.search({ query }).pipe(ResilientClient.callWith({ key: "search", cost: 5 }))
 * ```
 */
export const callWith =
  (options: CallOptions) =>
  <A, E, R>(self: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.provideService(self, CurrentCallOptions, options)
