// The state of the whole program, as plain data.
import type { BreakerState } from "../../../src/Events.ts"
import type { RecentEvent } from "../events/Journal.ts"
import { type Diagnosis, needsAttention } from "../health/Diagnosis.ts"
import { breakerOf, type CircuitState, circuitsNotClosed } from "./breakers.ts"
import type { Observer } from "./Observer.ts"
import type { Components, PolicyReading } from "./readings.ts"

interface Story {
  readonly health: Diagnosis
  /** Oldest first. */
  readonly events: ReadonlyArray<RecentEvent>
}

export interface PolicyState extends PolicyReading, Story {
  /** The first 20 keys whose breaker is not closed. */
  readonly keysNotClosed: ReadonlyArray<CircuitState & { readonly key: string }>
  /** The same, with the breakers of tenants and of calls with no key: why each opened, when, and when it will probe. */
  readonly circuits: ReadonlyArray<CircuitState>
}

export interface State {
  /** In epoch milliseconds. Nothing from before it is known. */
  readonly startedAt: number
  readonly policies: ReadonlyArray<PolicyState>
  /** Work queues, outboxes, the link to Redis and policy files. */
  readonly components: ReadonlyArray<
    { readonly kind: keyof Components; readonly name: string } & Components[keyof Components] & Story
  >
}

export interface Health {
  /** `"degraded"` while there are `problems`. They are seldom this process's fault, and no reason for a restart. */
  readonly status: "up" | "degraded"
  readonly problems: ReadonlyArray<Diagnosis & { readonly name: string }>
  readonly breakers: ReadonlyArray<{
    readonly name: string
    readonly state: BreakerState
    readonly failureRate: number | undefined
    readonly slowCallRate: number | undefined
  }>
}

const maxCircuitsListed = 20

export const stateOf = ({ policies, components, startedAt }: Observer): State => ({
  startedAt,
  policies: [...policies.values()]
    .filter(({ metrics }) => metrics)
    .map(({ watch, journal, diagnose }) => {
      const circuits = circuitsNotClosed(watch.policy, watch.now())
      const ofKeys = circuits.flatMap(({ key, ...rest }) => (key && !rest.tenant ? [{ key, ...rest }] : []))
      return {
        ...watch.read(),
        health: diagnose(),
        circuits: circuits.slice(0, maxCircuitsListed),
        keysNotClosed: ofKeys.slice(0, maxCircuitsListed),
        events: journal.own.latest()
      }
    }),
  components: Array.from(components, ({ name, component, journal, diagnose }) => ({
    ...component.read(),
    kind: component.kind,
    name,
    health: diagnose(),
    events: journal.own.latest()
  }))
})

export const healthOf = ({ policies, components }: Observer): Health => {
  const problems = [...policies.values(), ...components]
    .map(({ name, diagnose }) => ({ name, ...diagnose() }))
    .filter(needsAttention)
  const breakers = [...policies.values()].flatMap(({ name, watch }) => {
    const breaker = breakerOf(watch.policy)
    if (breaker?.self.policy !== watch.policy) return []
    const { state, failureRate, slowCallRate } = breaker.snapshot(watch.now())
    return [{ name, state, failureRate, slowCallRate }]
  })
  return { status: problems.length > 0 ? "degraded" : "up", problems, breakers }
}
