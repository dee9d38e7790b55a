// The state of the whole program, as plain data.
import { nowOf } from "../../../schedules/internal/time.ts"
import type { BreakerState } from "../../../src/Events.ts"
import { nameAt } from "../../../src/patterns/circuitBreaker/machine.ts"
import { breakerSnapshot, circuitsInUse } from "../../../src/patterns/circuitBreaker/snapshot.ts"
import { shorten } from "../events/errors.ts"
import type { RecentEvent } from "../events/Journal.ts"
import type { Observer } from "./Observer.ts"
import type { PolicyWatch } from "./PolicyWatch.ts"
import type { Components, PolicyReading } from "./readings.ts"

export interface PolicyState extends PolicyReading {
  /** The first 20 keys whose breaker is not closed. */
  readonly keysNotClosed: ReadonlyArray<{ readonly key: string; readonly state: BreakerState }>
  /** Oldest first. */
  readonly events: ReadonlyArray<RecentEvent>
}

export interface State {
  readonly policies: ReadonlyArray<PolicyState>
  /** Work queues, outboxes, the link to Redis and policy files. */
  readonly components: ReadonlyArray<
    { readonly kind: keyof Components; readonly name: string } & Components[keyof Components]
  >
}

export interface Health {
  /** `"degraded"` while any breaker refuses calls. That is a dependency's fault, and no reason for a restart. */
  readonly status: "up" | "degraded"
  readonly breakers: ReadonlyArray<{
    readonly name: string
    readonly state: BreakerState
    readonly failureRate: number | undefined
    readonly slowCallRate: number | undefined
  }>
}

const maxKeysListed = 20

export const keysNotClosed = ({ engine }: PolicyWatch, now: number): PolicyState["keysNotClosed"] =>
  (engine.patterns.circuitBreaker ? circuitsInUse(engine.patterns.circuitBreaker, now) : [])
    .filter(({ key, state }) => key !== undefined && state._tag !== "Closed")
    .slice(0, maxKeysListed)
    .map(({ key, state }) => ({ key: shorten(String(key)), state: nameAt(state, now) }))

export const stateOf = ({ policies, components, clock }: Observer): State => ({
  policies: Array.from(policies.values(), ({ watch, journal }) => ({
    ...watch.read(),
    keysNotClosed: keysNotClosed(watch, nowOf(clock)),
    events: journal.own.latest()
  })),
  components: Array.from(components, (component) => ({
    ...component.read(),
    kind: component.kind,
    name: component.name
  }))
})

export const healthOf = ({ engines, clock }: Observer): Health => {
  const breakers = [...engines].flatMap((engine) => {
    const { circuitBreaker } = engine.patterns
    if (circuitBreaker?.owner !== engine) return []
    const { state, failureRate, slowCallRate } = breakerSnapshot(circuitBreaker, nowOf(clock))
    return [{ name: engine.name, state, failureRate, slowCallRate }]
  })
  const refusing = breakers.some(({ state }) => state === "Open" || state === "HalfOpen" || state === "ForcedOpen")
  return { status: refusing ? "degraded" : "up", breakers }
}
