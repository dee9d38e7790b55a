// Keeps nested policies from multiplying their retries where no failure carries a report outwards: when the inner one
// ends with a value, or an outer timeout cuts it off.
import type { Call } from "../../extend/Pattern.ts"

/** For each attempt, how many calls that its work made have retried and have not been settled. */
const unsettled = new WeakMap<Call, number>()

export const hasRetriedInside = (attempt: Call): boolean => (unsettled.get(attempt) ?? 0) > 0

/** Marks every attempt that encloses this call. Returns the way to take the marks back. */
export const markEnclosing = (call: Call): (() => void) => {
  const attempts: Array<Call> = []
  for (let attempt = call.enclosing; attempt; attempt = attempt.enclosing) attempts.push(attempt)
  const add = (change: number): void => {
    for (const attempt of attempts) unsettled.set(attempt, (unsettled.get(attempt) ?? 0) + change)
  }
  add(1)
  return () => add(-1)
}
