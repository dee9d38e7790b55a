/** What a handler can do about the graceful shutdown of `ResilientServer.serve`. */
import * as Effect from "effect/Effect"
import { Exchange } from "./Exchange.ts"

/**
 * Completes when the server stops taking new work. Outside a request it never does. Use it to end an endless body,
 * which would otherwise use up the grace period and then be cut off.
 *
 * @example
 * HttpServerResponse.stream(ticks.pipe(Stream.interruptWhen(Shutdown.draining)))
 */
export const draining: Effect.Effect<void> = Effect.withFiber(
  (fiber) => Exchange.of(fiber.context)?.server.lifecycle.draining.await ?? Effect.never
)

/**
 * Makes the shutdown wait for work that a request forks and leaves running. When the grace period ends, the fiber that
 * runs it is interrupted. Start the fork at once, so that it is counted before its request ends.
 *
 * @example
 * Effect.forkDetach(Shutdown.waitFor(sendReceipt), { startImmediately: true })
 */
export const waitFor = <A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    const lifecycle = Exchange.of(fiber.context)?.server.lifecycle
    if (lifecycle === undefined) return work
    const job = { index: 0, abort: () => Effect.sync(() => fiber.interruptUnsafe()) }
    return Effect.acquireUseRelease(
      Effect.sync(() => lifecycle.enter(job)),
      () => work,
      () => Effect.sync(() => lifecycle.leave(job))
    )
  })
