// Proof that a request never left this process, which makes even a POST safe to repeat.
import * as Context from "effect/Context"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import type * as HttpClientError from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import { fieldOf } from "../fieldOf.ts"

/** Whether this is a failure to resolve or connect, and names no other place than `url`. */
const isConnectFailure = (cause: unknown, url: URL): boolean => {
  // Node tries each address of a host, and reports them together.
  if (cause instanceof AggregateError) {
    return cause.errors.length > 0 && cause.errors.every((error) => isConnectFailure(error, url))
  }
  switch (fieldOf(cause, "syscall")) {
    case "getaddrinfo":
      return fieldOf(cause, "hostname") === url.hostname
    case "connect":
      return fieldOf(cause, "port") === Number(url.port || (url.protocol === "https:" ? 443 : 80))
    default:
      return fieldOf(cause, "code") === "UND_ERR_CONNECT_TIMEOUT"
  }
}

/** Unless told otherwise `fetch` follows redirects unseen, so the address that refused may not be the first. */
const fetchMayRedirect = (context: Context.Context<never>): boolean =>
  (Context.getOrUndefined(context, FetchHttpClient.RequestInit)?.redirect ?? "follow") === "follow"

/** Whether it was this request, and no other that a client underneath made, that found no connection. */
export const failedToConnect = (
  request: HttpClientRequest.HttpClientRequest,
  { reason }: HttpClientError.HttpClientError,
  context: Context.Context<never>
): boolean => {
  if (reason._tag !== "TransportError") return false
  if (reason.request.method !== request.method || reason.request.url !== request.url) return false
  // `fetch` reports every network failure as a TypeError, with the real one as its cause.
  const byFetch = reason.cause instanceof TypeError
  if (byFetch && fetchMayRedirect(context)) return false
  const cause = byFetch ? fieldOf(reason.cause, "cause") : reason.cause
  return Option.exists(HttpClientRequest.toUrl(request), (url) => isConnectFailure(cause, url))
}
