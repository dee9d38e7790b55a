import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** What the handler of a keyed request has declared about its run. */
export class KeyedRun extends Context.Service<KeyedRun, { retryIsSafe: boolean }>()(
  "effect-resilience/Idempotency/KeyedRun"
) {}

/**
 * Declares that this request has had no effect: if it ends in an error, or a status of 400 or more, its key is freed
 * and a retry runs the handler again. A success is stored all the same. Without a key, this does nothing.
 *
 * ```ts
 * charge(order).pipe(Effect.tapErrorTag("CircuitOpen", () => Idempotency.allowRetry))
 * ```
 */
export const allowRetry: Effect.Effect<void> = Effect.withFiber((fiber) => {
  const keyedRun = Context.getOrUndefined(fiber.context, KeyedRun)
  if (keyedRun !== undefined) keyedRun.retryIsSafe = true
  return Effect.void
})

/** Runs `work` inside `wrap`, where only `work` itself can declare a retry safe. */
export const keepingKey = <A, E, R, A2, E2, R2>(
  work: Effect.Effect<A, E, R>,
  wrap: (work: Effect.Effect<A, E, R>) => Effect.Effect<A2, E2, R2>
): Effect.Effect<A2, E2, R2> =>
  Effect.withFiber((fiber) => {
    const keyedRun = Context.getOrUndefined(fiber.context, KeyedRun)
    if (keyedRun === undefined) return wrap(work)
    return Effect.provideService(wrap(Effect.provideService(work, KeyedRun, keyedRun)), KeyedRun, {
      retryIsSafe: false
    })
  })
