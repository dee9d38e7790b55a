// What it means when `deliver` returns an HTTP response. A client succeeds with a 503 as it does with a 200, and taking
// that for a delivery would lose the message.
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import * as Headers from "effect/http/Headers"
import * as HttpClient from "effect/http/HttpClient"
import { HttpClientError, TransportError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import * as Outcome from "../../src/Outcome.ts"

/** The fields of fetch's, axios's, got's and undici's responses that are read here. */
interface ForeignResponse {
  readonly url?: unknown
  readonly headers: Headers.Input
  readonly redirected?: boolean
  readonly redirectUrls?: ReadonlyArray<unknown>
  readonly context?: { readonly history?: ReadonlyArray<unknown> }
  readonly config?: { readonly method?: string }
  readonly request?: { readonly method?: string }
}

/** It has no status, so that a policy counts it as a failure, as it would any other outage in front of the receiver. */
class Redirected extends Data.TaggedError("Redirected")<{ readonly message: string }> {}

/** Enough for any receipt or error report. */
const maxBodyBytes = 2 ** 20

/** Undefined if the value is not a response. */
export const statusOf = (value: unknown): number | undefined => Outcome.read(Exit.succeed(value)).status

const isEffectResponse = (value: unknown): value is HttpClientResponse.HttpClientResponse =>
  Predicate.hasProperty(value, HttpClientResponse.TypeId)

const isFetchResponse = (value: unknown): value is Response =>
  Predicate.hasProperty(value, "clone") && Predicate.hasProperty(value, "bodyUsed")

/** Most redirects turn a POST into a GET with no body, which a sign-in page then answers with 200. */
const followedRedirect = (response: unknown): boolean => {
  if (isEffectResponse(response)) {
    // `HttpClient.followRedirects` leaves only one trace: a GET that still has the write's key.
    const { method, headers } = response.request
    const becameGet = method === "GET" && "idempotency-key" in headers
    return becameGet || Option.exists(HttpClientResponse.toWeb(response), ({ redirected }) => redirected)
  }
  const { redirected, redirectUrls = [], context, config, request } = response as ForeignResponse
  const becameGet = request?.method === "GET" && (config?.method ?? "get").toLowerCase() !== "get"
  return redirected === true || redirectUrls.length > 0 || (context?.history?.length ?? 0) > 1 || becameGet
}

const urlOf = (response: unknown): string => String((response as ForeignResponse).url ?? "")

const describeRedirect = (response: unknown, status: number): string =>
  `the receiver redirected the request (${status} from ${urlOf(response) || "an unknown address"}). ` +
  "Only a 2xx to the request itself is a delivery"

/** `deliver` may decode a response or drop it. So its `HttpClient`, if it has one, fails a write that was redirected. */
export const refusingRedirects = (services: Context.Context<never>): Context.Context<never> => {
  const client = Context.getOrUndefined(services, HttpClient.HttpClient)
  if (client === undefined) return services
  const strict = HttpClient.transform(client, (call, request) =>
    Effect.tap(call, (response) => {
      const isRead = request.method === "GET" || request.method === "HEAD"
      if (isRead || (response.request.method === request.method && !followedRedirect(response))) return Effect.void
      Outcome.discard(response)
      const description = describeRedirect(response, response.status)
      return Effect.fail(new HttpClientError({ reason: new TransportError({ request, description }) }))
    })
  )
  return Context.add(services, HttpClient.HttpClient, strict)
}

const copyOf = (response: unknown, status: number, body: Uint8Array | undefined) => {
  const request = isEffectResponse(response) ? response.request : HttpClientRequest.post(urlOf(response))
  // HTTP/2's own fields, such as `:status`, are not valid as headers.
  const headers = Object.entries(Headers.fromInput((response as ForeignResponse).headers)).filter(
    ([name]) => !name.startsWith(":")
  )
  const copy = new Response(body?.length ? (body as Uint8Array<ArrayBuffer>) : null, { status, headers })
  return HttpClientResponse.fromWeb(request, copy)
}

/** The whole body, or undefined if it is too large, too slow or broken. */
const readBounded = <E>(body: Stream.Stream<Uint8Array, E>, millis: number): Effect.Effect<Uint8Array | undefined> =>
  Effect.suspend(() => {
    let size = 0
    const fits = ({ length }: Uint8Array): boolean => {
      size += length
      return size <= maxBodyBytes
    }
    return Stream.runCollect(Stream.takeWhile(body, fits)).pipe(
      Effect.timeout(millis),
      Effect.map((chunks) => (size <= maxBodyBytes ? Buffer.concat(chunks) : undefined)),
      Effect.catchCause(() => Effect.undefined)
    )
  })

/** Reads a clone, which leaves the same bytes buffered in the response itself. */
const bufferFetchBody = (response: Response, millis: number): Effect.Effect<Uint8Array | undefined> =>
  Effect.suspend(() => {
    if (!response.body || response.bodyUsed || response.body.locked) return Effect.undefined
    // A Node stream, as node-fetch has, cannot be cloned without reading both copies.
    if (!("getReader" in response.body)) return Effect.undefined
    const clone = response.clone().body as ReadableStream<Uint8Array>
    const chunks = Stream.fromReadableStream({ evaluate: () => clone, onError: constVoid, releaseLockOnEnd: true })
    return Effect.onExit(readBounded(chunks, millis), (exit) =>
      Effect.sync(() => {
        if (Exit.isSuccess(exit) && exit.value !== undefined) return
        // Neither cancellation ends before the other has started, so they are not awaited.
        clone.cancel().catch(constVoid)
        Outcome.discard(response)
      })
    )
  })

/**
 * Frees a response's connection, and gives a response to use in its place. That has the body if it is small and arrives
 * within `millis`. A Node stream is left as it is, for the caller to read or discard.
 */
export const bufferBody = (value: unknown, millis: number): Effect.Effect<unknown> => {
  if (isFetchResponse(value)) return Effect.as(bufferFetchBody(value, millis), value)
  if (!isEffectResponse(value)) return Effect.succeed(value)
  return Effect.map(readBounded(value.stream, millis), (body) => {
    // If `deliver` has read the body, the stream is empty or fails, and the response itself has kept what was read.
    const readHere = body !== undefined && (body.length > 0 || value.headers["content-length"] === "0")
    return readHere ? copyOf(value, value.status, body) : value
  })
}

/** Passes only a 2xx to the request itself. `millis` is how long to wait for the body of any other answer. */
export const requireAccepted = (
  response: unknown,
  status: number,
  millis: number
): Effect.Effect<void, HttpClientError | Error> => {
  const followed = followedRedirect(response)
  if (!followed && status >= 200 && status < 300) return Effect.void
  const discard = Effect.sync(() => Outcome.discard(response))
  if (followed || status < 400) {
    return Effect.andThen(discard, Effect.fail(new Redirected({ message: describeRedirect(response, status) })))
  }
  const buffered = isEffectResponse(response)
    ? (bufferBody(response, millis) as Effect.Effect<HttpClientResponse.HttpClientResponse>)
    : Effect.map(isFetchResponse(response) ? bufferFetchBody(response, millis) : Effect.undefined, (body) =>
        copyOf(response, status, body)
      ).pipe(Effect.ensuring(discard))
  return Effect.asVoid(Effect.flatMap(buffered, HttpClientResponse.filterStatusOk))
}
