import * as Predicate from "effect/Predicate"
import { carriedError } from "../../../src/internal/errors.ts"
import type { Origin } from "../../../src/internal/Hub.ts"

const atOnceMillis = 10

interface FailedCall<Policy> {
  readonly policy: Policy
  readonly millis: number
}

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
  /** A body or a stream fails on a fiber of its own, and its reader may learn of it much later: only the error tells. */
  private readonly byLateError = new WeakMap<object, FailedCall<Policy>>()

  noteLate(error: unknown, call: FailedCall<Policy>): void {
    if (Predicate.isObjectKeyword(error)) this.byLateError.set(error, call)
  }

  /** Each failure explains one fallback. */
  explain(error: unknown, fallback: Origin | undefined, now: number): FailedCall<Policy> | undefined {
    const carried = carriedError(error) as object
    const late = this.byLateError.get(carried)
    if (this.byLateError.delete(carried)) return late
    const policy = this.failedUnder
    if (policy === undefined || fallback?.fiber.id !== this.fiberId || now - this.endedAt > atOnceMillis)
      return undefined
    this.failedUnder = undefined
    return { policy, millis: this.millis }
  }
}
