// One listener on a signal serves all of its calls, since adding and removing one is linear in their number.
import { constVoid } from "effect/Function"

export interface Interruptible {
  interruptUnsafe(): void
}

const callsBySignal = new WeakMap<AbortSignal, Set<Interruptible>>()

function interruptAll(this: AbortSignal): void {
  for (const call of callsBySignal.get(this) ?? []) call.interruptUnsafe()
}

/** Returns the way to stop, which leaves nothing on the signal once its last call has. */
export const interruptOnAbort = (call: Interruptible, signal: AbortSignal): (() => void) => {
  if (signal.aborted) {
    call.interruptUnsafe()
    return constVoid
  }
  const calls = callsBySignal.get(signal) ?? new Set()
  if (calls.size === 0) {
    callsBySignal.set(signal, calls)
    signal.addEventListener("abort", interruptAll)
  }
  calls.add(call)
  return () => {
    calls.delete(call)
    if (calls.size === 0) signal.removeEventListener("abort", interruptAll)
  }
}
