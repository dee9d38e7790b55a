// What idle policies still hold, in words.
import { queryObjects } from "node:v8"
import { Call } from "../../src/engine/Call.ts"
import type { Engine } from "../../src/engine/Engine.ts"
import { KeyTable } from "../../src/internal/collections/KeyTable.ts"
import { Target } from "../../src/patterns/balancer/Target.ts"
import { BulkheadState } from "../../src/patterns/bulkhead/BulkheadState.ts"
import { Circuit } from "../../src/patterns/circuitBreaker/Circuit.ts"
import { RateLimitQueue } from "../../src/patterns/rateLimit/RateLimitQueue.ts"
import { RateLimitState } from "../../src/patterns/rateLimit/RateLimitState.ts"

/** A table of tenants takes every caller that is present, even if it is full. */
const faultOf = (state: object, callers: number): string | false => {
  if (state instanceof KeyTable) {
    return state.size > state.maxKeys + callers
      ? "more than maxKeys"
      : state.all().some(({ users }) => users !== 0) && "a key in use"
  }
  if (state instanceof BulkheadState) {
    if (!(Number.isInteger(state.limit) && state.limit >= 1)) return "a limit that is no whole number"
    return (state.inFlight !== 0 || state.queued !== 0) && "a permit or a waiter"
  }
  if (state instanceof Circuit) {
    const { running, state: now } = state
    return (
      (running !== 0 || (now._tag === "HalfOpen" && now.probesTaken > now.window.calls)) && "an admission or a probe"
    )
  }
  if (state instanceof RateLimitState) return state.unsettled !== 0 && "a cost that is not settled"
  if (state instanceof RateLimitQueue) return state.keys !== 0 && "a place in a rate limit's queue"
  return state instanceof Target && state.inFlight !== 0 && "a call at a target"
}

/** It looks at every object that the policy's patterns reach, so a new pattern's tables are checked too. */
export const heldBy = (engine: Engine, callers: number): ReadonlyArray<string> => {
  const reached = new Set<object>(engine.slots.values())
  const faults = new Set<string>()
  for (const state of reached) {
    const fault = faultOf(state, callers)
    if (fault) faults.add(`${engine.name} has ${fault}`)
    if (ArrayBuffer.isView(state)) continue
    for (const inner of state instanceof Map || state instanceof Set ? state.values() : Object.values(state)) {
      if (typeof inner === "object" && inner !== null) reached.add(inner)
    }
  }
  return [...faults]
}

/** A timer or a socket may keep the async context, and so the call, that it was made in. */
const allowedCalls = 20

/** Finds what closures hold, which `heldBy` cannot see. */
export const retainedCalls = (): ReadonlyArray<string> => {
  const count = queryObjects(Call, { format: "count" })
  return count > allowedCalls ? [`${count} calls are still in memory`] : []
}
