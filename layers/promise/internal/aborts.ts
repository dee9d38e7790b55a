// One listener on a signal serves all of its calls, since adding and removing one is linear in their number.
import type * as Fiber from "effect/Fiber"

type AnyFiber = Fiber.Fiber<unknown, unknown>

const fibersBySignal = new WeakMap<AbortSignal, Set<AnyFiber>>()

function interruptAll(this: AbortSignal): void {
  for (const fiber of fibersBySignal.get(this) ?? []) fiber.interruptUnsafe()
}

/** Leaves nothing on the signal once its last fiber has ended. */
export const interruptOnAbort = (fiber: AnyFiber, signal: AbortSignal): void => {
  if (signal.aborted) {
    fiber.interruptUnsafe()
    return
  }
  const fibers = fibersBySignal.get(signal) ?? new Set()
  if (fibers.size === 0) {
    fibersBySignal.set(signal, fibers)
    signal.addEventListener("abort", interruptAll)
  }
  fibers.add(fiber)
  fiber.addObserver(() => {
    fibers.delete(fiber)
    if (fibers.size === 0) signal.removeEventListener("abort", interruptAll)
  })
}
