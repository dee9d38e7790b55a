import type { Origin } from "../../../src/internal/engine/Hub.ts"

const atOnceMillis = 10

/**
 * The call that ended last in the program. A fallback runs outside its policy and knows nothing of it, but follows the
 * failed call at once and on the same fiber, so this says whose call it answers and how long that took.
 */
export class LastCall<Policy> {
  /** Undefined if the call succeeded. */
  failedUnder: Policy | undefined = undefined
  fiberId = -1
  endedAt = 0
  millis = 0

  /** Each failure explains one fallback. */
  explain(fallback: Origin | undefined, now: number): { readonly policy: Policy; readonly millis: number } | undefined {
    const policy = this.failedUnder
    if (policy === undefined || fallback?.fiber.id !== this.fiberId || now - this.endedAt > atOnceMillis)
      return undefined
    this.failedUnder = undefined
    return { policy, millis: this.millis }
  }
}
