// Keeps nested policies from multiplying their retries where no `Cause` carries a report outwards: when the inner one
// ends with a value, an outer timeout cuts it off, or its error is wrapped in a new one.
import * as Predicate from "effect/Predicate"
import { chainOf } from "../../../schedules/internal/reader/chain.ts"
import { type Call, firstError, type Result } from "../../extend/Pattern.ts"

/** What the calls that one attempt's work made have retried. */
class InnerRetries {
  /** Calls that have retried, and have neither succeeded nor failed. */
  unsettled = 0
  readonly gaveUpOn = new WeakSet<object>()
  /** A `WeakSet` cannot hold a string or a number, so of those only the latest is kept. */
  lastPrimitive: unknown = undefined

  hasGivenUpOn(error: unknown): boolean {
    return this.gaveUpOn.has(error as object) || (error !== undefined && error === this.lastPrimitive)
  }
}

const byAttempt = new WeakMap<Call, InnerRetries>()

/** An inner failure that the work has handled does not stop the retry of another. */
export const hasRetriedInside = ({ call, exit }: Result): boolean => {
  const inner = byAttempt.get(call)
  if (inner === undefined) return false
  return inner.unsettled > 0 || chainOf(firstError(exit)).some((error) => inner.hasGivenUpOn(error))
}

/** Tells every attempt that encloses this call that it retries. Returns the way to say how it settled. */
export const markEnclosing = (call: Call): ((error?: unknown) => void) | undefined => {
  if (call.enclosing === undefined) return undefined
  const marked: Array<InnerRetries> = []
  for (let attempt: Call | undefined = call.enclosing; attempt; attempt = attempt.enclosing) {
    const inner = byAttempt.get(attempt) ?? new InnerRetries()
    byAttempt.set(attempt, inner)
    inner.unsettled++
    marked.push(inner)
  }
  return (error) => {
    for (const inner of marked) {
      inner.unsettled--
      // The work may fail with only the error's cause.
      if (Predicate.isObjectKeyword(error)) for (const link of chainOf(error)) inner.gaveUpOn.add(link as object)
      else inner.lastPrimitive = error ?? inner.lastPrimitive
    }
  }
}
