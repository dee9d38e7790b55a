// Proof that a request never left this process, which makes even a POST safe to repeat.
import * as Context from "effect/Context"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClientError from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import { fieldOf } from "../../../src/extend/Adapter.ts"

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

/** Whether the reason of an `HttpClientError` says that the address of its request gave no connection. */
export const foundNoConnection = (reason: unknown): boolean => {
  if (!(reason instanceof HttpClientError.TransportError)) return false
  // `fetch` reports every network failure as a TypeError, with the real one as its cause.
  const cause = reason.cause instanceof TypeError ? fieldOf(reason.cause, "cause") : reason.cause
  return Option.exists(HttpClientRequest.toUrl(reason.request), (url) => isConnectFailure(cause, url))
}

/** Whether it was this request, and no other that a client underneath made, that found no connection. */
export const failedToConnect = (
  request: HttpClientRequest.HttpClientRequest,
  { reason }: HttpClientError.HttpClientError,
  context: Context.Context<never>
): boolean =>
  foundNoConnection(reason) &&
  reason.request.method === request.method &&
  reason.request.url === request.url &&
  !(reason.cause instanceof TypeError && fetchMayRedirect(context))
