// Proof that a request never left this process, which makes even a POST safe to repeat.
import * as Context from "effect/Context"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import type * as HttpClientError from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { fieldOf } from "../../../schedules/internal/failures.ts"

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

/** Each request that a transport sends leaves one finalizer in its scope: a second one is a redirect or an inner retry. */
export const sentOnce = ({ state }: Scope.Scope): boolean =>
  state._tag === "Open" && (state.finalizers?.size ?? 1) === 1

/** Unless told otherwise `fetch` follows redirects unseen, so the address that refused may not be the first. */
const fetchMayRedirect = (context: Context.Context<never>): boolean =>
  (Context.getOrUndefined(context, FetchHttpClient.RequestInit)?.redirect ?? "follow") === "follow"

export const wasNeverSent = (
  { reason }: HttpClientError.HttpClientError,
  connection: Scope.Scope,
  context: Context.Context<never>
): boolean => {
  if (reason._tag !== "TransportError" || !sentOnce(connection)) return false
  // `fetch` reports every network failure as a TypeError, with the real one as its cause.
  const byFetch = reason.cause instanceof TypeError
  if (byFetch && fetchMayRedirect(context)) return false
  const cause = byFetch ? fieldOf(reason.cause, "cause") : reason.cause
  return Option.exists(HttpClientRequest.toUrl(reason.request), (url) => isConnectFailure(cause, url))
}
