import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"

/**
 * A timeout for a call to a store. Unlike `Effect.timeout`, it interrupts the call and does not wait for it to stop:
 * a driver takes seconds to give up on a server that has hung.
 */
export const within =
  <Failure>(millis: number, onTimeout: (cause: Cause.TimeoutError) => Failure) =>
  <A, E, R>(call: Effect.Effect<A, E, R>): Effect.Effect<A, E | Failure, R> =>
    Effect.acquireUseRelease(
      Effect.forkDetach(call, { startImmediately: true }),
      (fiber) =>
        fiber.pollUnsafe() ??
        Effect.timeoutOrElse(Fiber.join(fiber), {
          duration: millis,
          orElse: () => Effect.fail(onTimeout(new Cause.TimeoutError(`The store gave no answer in ${millis} ms`)))
        }),
      (fiber) => Effect.sync(() => fiber.interruptUnsafe())
    )
