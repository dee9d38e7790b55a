// A keyed handler goes on after its caller has left, and the guards that let its request in must go on counting it.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"

type Answer = Deferred.Deferred<HttpServerResponse, unknown>

// By the platform's request, which stays the same when middleware modifies Effect's.
const answers = new WeakMap<object, Answer>()

/** Says that the request's handler runs on a fiber of its own, until it gives this answer. */
export const noteDetachedHandler = ({ source }: HttpServerRequest, answer: Answer): void =>
  void answers.set(source, answer)

/** Runs `release` now, or in the background once the request's handler has ended. Call it where nothing can interrupt. */
export const afterHandler = (
  { source }: HttpServerRequest,
  release: () => Effect.Effect<void>
): Effect.Effect<void> => {
  const answer = answers.get(source)
  if (answer === undefined || Deferred.isDoneUnsafe(answer)) return release()
  const later = Effect.flatMap(Effect.exit(Deferred.await(answer)), release)
  return Effect.asVoid(Effect.forkDetach(later, { uninterruptible: true }))
}
