// For writing a provider over a vendor's SDK.
import * as AiError from "effect/ai/AiError"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import * as Outcome from "../../src/Outcome.ts"
import { aiError } from "./protocol.ts"

const reasonOf = (error: unknown): AiError.AiErrorReason => {
  const { outcome, status, retryAfter } = Outcome.read(Exit.fail(error))
  const description = error instanceof Error ? error.message : String(error)
  if (outcome === "exhausted") return new AiError.QuotaExhaustedError({})
  if (status === 429)
    return new AiError.RateLimitError(retryAfter === undefined ? {} : { retryAfter: Duration.millis(retryAfter) })
  if (status === undefined || Outcome.isFailure(outcome)) return new AiError.InternalProviderError({ description })
  return AiError.reasonFromHttpStatus({ status: status === 401 || status === 403 ? status : 400, description })
}

/** The SDK's error stays as the cause, where a policy finds its status and headers. */
const failure = (error: unknown): AiError.AiError => aiError("request", reasonOf(error), error)

/** A request through an SDK, with its errors as `AiError`s. Pass the signal on, so that interrupting it closes the socket. */
export const fromSdk = <A>(send: (signal: AbortSignal) => PromiseLike<A>): Effect.Effect<A, AiError.AiError> =>
  Effect.tryPromise({ try: send, catch: failure })

/** Likewise for a stream. `Stream.fromAsyncIterable` alone cannot close a socket while it waits for the next chunk. */
export const streamFromSdk = <A>(
  send: (signal: AbortSignal) => PromiseLike<AsyncIterable<A>>
): Stream.Stream<A, AiError.AiError> =>
  Stream.unwrap(
    Effect.flatMap(Effect.abortSignal, (signal) =>
      Effect.map(
        fromSdk(() => send(signal)),
        (chunks) => Stream.fromAsyncIterable(chunks, failure)
      )
    )
  )
