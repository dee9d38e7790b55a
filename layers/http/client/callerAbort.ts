import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"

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
