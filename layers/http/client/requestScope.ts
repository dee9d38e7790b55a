// Under `HttpClient.withScope`, each request that a transport sends leaves one finalizer in the scope, which aborts it.
// Effect does not promise that number, but has no other way to count the requests of a client that wraps the transport.
// The tests of "a POST is not repeated" fail if it changes: run them before widening the range of Effect's versions.
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type * as Scope from "effect/Scope"

/**
 * A second request is a redirect or a retry underneath. Any state but the one expected gives false, which costs an abort
 * or a retry, and never repeats a write.
 */
export const holdsOneRequest = ({ state }: Scope.Scope): boolean =>
  state._tag === "Open" && state.finalizer !== undefined && state.finalizers === undefined

const nowhere = HttpClientRequest.get("about:blank")

/**
 * Calls `abort` when the scope of an `HttpClient.withScope` around our client closes. Only a transport can learn of that
 * scope, through its signal, so this runs one that sends nothing.
 */
export const onCallerAbort = (abort: () => void): Effect.Effect<void> => {
  const listener = HttpClient.make((_request, _url, signal) => {
    if (signal.aborted) abort()
    else signal.addEventListener("abort", abort)
    return Effect.die("There is no response")
  })
  return Effect.asVoid(Effect.exit(Effect.withTracerEnabled(listener.execute(nowhere), false)))
}
