// All that this Layer knows of the breaker's insides. It is the one pattern that operators steer.
import * as Duration from "effect/Duration"
import type { BreakerState, Transition, TransitionReason } from "../../../src/Events.ts"
import type { Pattern } from "../../../src/extend/index.ts"
import { circuitBreaker } from "../../../src/patterns/circuitBreaker/index.ts"
import { circuitsInUse } from "../../../src/patterns/circuitBreaker/snapshot.ts"
import { printable } from "../events/errors.ts"

export { keyedControlsOf } from "../../../src/patterns/circuitBreaker/controls.ts"

export type Breaker = ReturnType<typeof circuitBreaker.make>

export const breakerOf = (policy: Pattern.RunningPolicy): Breaker | undefined => policy.find(circuitBreaker)

/** The breaker of one key or tenant, or of calls with neither, while it is not closed. Times are in epoch milliseconds. */
export interface CircuitState {
  readonly key: string | undefined
  readonly tenant: string | undefined
  readonly state: BreakerState
  /** When it first opened or was forced. Failed probes do not change it. */
  readonly since: number | undefined
  readonly reason: TransitionReason | undefined
  /** What the latest failure was read from, such as `"status 503"`. */
  readonly source: string | undefined
  /** When its latest wait ends, or ended. */
  readonly probeAt: number | undefined
  /** Whether it would refuse a call now. */
  readonly refusing: boolean
  /** Whether it was forced for one key, and no call has had that key. */
  readonly unused: boolean
}

interface Change extends Pick<CircuitState, "since" | "reason" | "source" | "probeAt"> {
  /** For a key that was forced before any call had it: the circuit's `lastUsed` then, which the first call moves on. */
  readonly forcedAt: number | undefined
}

const changes = new WeakMap<object, Change>()

export const noteTransition = (policy: Pattern.RunningPolicy, event: Transition, time: number): void => {
  const { key, tenant, from, to, reason, source, openFor } = event
  const circuits = breakerOf(policy)?.circuits
  const circuit = tenant === undefined ? circuits?.keys.peek(key) : circuits?.peekTenant(key, tenant)
  if (circuit === undefined || to === "HalfOpen") return
  const { successes, lastFailure, running, lastUsed } = circuit
  const isNew = key !== undefined && successes.size === 0 && lastFailure === undefined && running === 0
  const earlier = from === "HalfOpen" && to === "Open" ? changes.get(circuit) : undefined
  changes.set(circuit, {
    since: earlier?.since ?? time,
    reason,
    source,
    probeAt: openFor && Math.ceil(time + Duration.toMillis(openFor)),
    forcedAt: isNew && to !== "Open" ? lastUsed : undefined
  })
}

/** Those that refuse calls come first, and then the oldest. */
export const circuitsNotClosed = (policy: Pattern.RunningPolicy, now: number): Array<CircuitState> => {
  const breaker = breakerOf(policy)
  const circuits = breaker ? circuitsInUse(breaker.circuits, now) : []
  return circuits
    .flatMap((circuit): Array<CircuitState> => {
      const { state, subject } = circuit
      // A state that every key was set to is listed once, by the circuit of calls with no key.
      if (state._tag === "Closed" || (subject.key !== undefined && state._tag === breaker?.circuits.mode)) return []
      const { since, reason, source, probeAt, forcedAt } = changes.get(circuit) ?? {}
      const name = state._tag === "Open" && now >= state.until ? "HalfOpen" : state._tag
      const refusing = !circuit.admits({ now: () => now })
      const unused = forcedAt === circuit.lastUsed && state._tag !== "HalfOpen"
      const [key, tenant] = [subject.key, subject.tenant].map(printable)
      return [{ key, tenant, state: name, since, reason, source, probeAt, refusing, unused }]
    })
    .sort((a, b) => +b.refusing - +a.refusing || +a.unused - +b.unused || (a.since ?? 0) - (b.since ?? 0))
}
