import type { Engine } from "../../src/engine/Engine.ts"
import type { KeyedState, KeyTable } from "../../src/internal/collections/KeyTable.ts"

/** What an idle policy still holds, in words. */
export const heldBy = ({ name, patterns: { circuitBreaker, bulkhead, rateLimit } }: Engine): ReadonlyArray<string> => {
  const tables: Array<KeyTable<KeyedState> | undefined> = [circuitBreaker?.circuits, bulkhead?.lanes, rateLimit?.gates]
  const lanes = bulkhead?.lanes.all() ?? []
  const held = {
    "a key in use": tables.some((table) => table?.all().some(({ users }) => users !== 0)),
    "more than maxKeys": tables.some((table) => table !== undefined && table.size > table.maxKeys),
    "a permit or a seat": lanes.some(({ inFlight, queued }) => inFlight !== 0 || queued !== 0),
    "a limit that is no whole number": lanes.some(({ limit }) => !(Number.isInteger(limit) && limit >= 1)),
    "a place in a rate limit's queue": [...(rateLimit?.gates.all() ?? []), rateLimit?.common].some(
      (gate) => gate !== undefined && (gate.queue.size !== 0 || gate.queuedCost !== 0)
    ),
    "an admission or a probe slot": circuitBreaker
      ?.all()
      .some(
        ({ running, state }) => running !== 0 || (state._tag === "HalfOpen" && state.probesTaken > state.window.calls)
      )
  }
  return Object.entries(held).flatMap(([what, found]) => (found ? [`${name} has ${what}`] : []))
}
