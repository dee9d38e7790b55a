import * as Predicate from "effect/Predicate"
import { Adapter } from "../../../src/extend/index.ts"

interface FailedCall<Policy> {
  readonly policy: Policy
  readonly millis: number | undefined
}

/** A `Fallback.protect` runs outside its policy and knows nothing of it. Only the error says whose call it answers. */
export class FailedCalls<Policy> {
  private readonly byError = new WeakMap<object, FailedCall<Policy>>()

  /** `failure` is an error, or a response with a bad status, of which the caller may yet make one. */
  note(failure: unknown, call: FailedCall<Policy>): void {
    if (Predicate.isObjectKeyword(failure)) this.byError.set(failure, call)
  }

  /** A program may fail with one error again and again, so each failure explains one fallback. */
  explain(error: unknown): FailedCall<Policy> | undefined {
    for (const failure of [
      error,
      Adapter.carriedError(error),
      Adapter.fieldOf(Adapter.fieldOf(error, "reason"), "response")
    ]) {
      const call = this.byError.get(failure as object)
      if (call === undefined) continue
      // One refusal serves many calls, but only of its own policy.
      if (!Adapter.isLocalRefusal(failure)) this.byError.delete(failure as object)
      return call
    }
    return undefined
  }
}
