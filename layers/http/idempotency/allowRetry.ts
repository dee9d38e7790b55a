// How a keyed request tells that it has had no effect, so that its key can be freed.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"

/** What is known about the run of a keyed request's handler. */
export class KeyedRun extends Context.Service<
  KeyedRun,
  {
    retryIsSafe: boolean
    /** The handler, less the guards that have already admitted the request. */
    remaining: unknown
    /** Whether any guard has been reached yet. */
    reachedGuard: boolean
    /** Whether work under `allowRetryIfRefusedBy` has started. */
    startedWork: boolean
  }
>()("effect-resilience/Idempotency/KeyedRun") {}

export const startRun = (handler: unknown): KeyedRun["Service"] => ({
  retryIsSafe: false,
  remaining: handler,
  reachedGuard: false,
  startedWork: false
})

/**
 * Declares that this request has had no effect: if it ends in an error, or a status of 400 or more, its key is freed
 * and a retry runs the handler again. A success is stored all the same. Without a key, this does nothing.
 *
 * ```ts
 * readOrder.pipe(Effect.tapError(() => Idempotency.allowRetry))
 * ```
 */
export const allowRetry: Effect.Effect<void> = Effect.withFiber((fiber) => {
  const keyedRun = Context.getOrUndefined(fiber.context, KeyedRun)
  if (keyedRun !== undefined) keyedRun.retryIsSafe = true
  return Effect.void
})

/**
 * Puts `guard`, such as a policy's `protect`, around the first work of a request that can have an effect. The key is
 * freed if the request fails before that work has started. A refusal that the work itself meets later is stored.
 *
 * ```ts
 * charge(order).pipe(Idempotency.allowRetryIfRefusedBy(bank.protect))
 * ```
 */
export const allowRetryIfRefusedBy =
  <A, E, R, A2, E2, R2>(guard: (work: Effect.Effect<A, E, R>) => Effect.Effect<A2, E2, R2>) =>
  (work: Effect.Effect<A, E, R>): Effect.Effect<A2, E2, R2> =>
    Effect.withFiber((fiber) => {
      const keyedRun = Context.getOrUndefined(fiber.context, KeyedRun)
      if (keyedRun === undefined) return guard(work)
      // If this is run again, or after another of its kind, the earlier work may have had an effect.
      keyedRun.retryIsSafe = !keyedRun.startedWork
      return guard(
        Effect.suspend(() => {
          keyedRun.startedWork = true
          keyedRun.retryIsSafe = false
          return work
        })
      )
    })

/**
 * Runs `work` inside a `guard` that calls `allowRetry` when it refuses. That frees the key only if the result is the
 * whole handler, as given to the middleware or to the route. Anywhere else, a write may have come before it.
 */
export const keepingKey = <A, E, R, A2, E2, R2>(
  work: Effect.Effect<A, E, R>,
  guard: (work: Effect.Effect<A, E, R>) => Effect.Effect<A2, E2, R2>
): Effect.Effect<A2, E2, R2> => {
  const guarded: Effect.Effect<A2, E2, R2> = Effect.withFiber((fiber) => {
    const keyedRun = Context.getOrUndefined(fiber.context, KeyedRun)
    if (keyedRun === undefined) return guard(work)
    const routeHandler: unknown = Context.getOrUndefined(fiber.context, HttpRouter.RouteContext)?.route.handler
    const isWholeHandler = guarded === keyedRun.remaining || (guarded === routeHandler && !keyedRun.reachedGuard)
    keyedRun.reachedGuard = true
    if (isWholeHandler) {
      keyedRun.remaining = work
      return guard(work)
    }
    // The guard is given a run of its own, so that its `allowRetry` changes nothing.
    return Effect.provideService(guard(Effect.provideService(work, KeyedRun, keyedRun)), KeyedRun, startRun(undefined))
  })
  return guarded
}
