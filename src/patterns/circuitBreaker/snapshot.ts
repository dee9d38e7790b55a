import type { Circuit } from "./Circuit.ts"
import type { Circuits } from "./Circuits.ts"
import type { BreakerState } from "./events.ts"
import { isTripped, nameAt, quorum } from "./machine.ts"

export interface BreakerCounts {
  successful: number
  failed: number
  ignored: number
  refused: number
}

export interface BreakerSnapshot extends Readonly<BreakerCounts> {
  /** The worst among its keys and tenants. One that opened and then had no calls for ten minutes is left out. */
  readonly state: BreakerState
  /** How many keys are in each state. */
  readonly keys: Readonly<Record<BreakerState, number>>
  /** The calls that it is judging, over all keys. While open, those that opened it. */
  readonly window: {
    readonly calls: number
    readonly failed: number
    readonly slow: number
    readonly slowFailed: number
  }
  /** As fractions. Undefined until some key has enough calls for a verdict. */
  readonly failureRate: number | undefined
  readonly slowCallRate: number | undefined
}

const worstFirst = ["ForcedOpen", "Open", "HalfOpen", "Disabled", "MetricsOnly", "Closed"] as const

/** A key that opened and was never called again would read half-open for ever, and mark the whole breaker as sick. */
export const circuitsInUse = (circuits: Circuits, now: number): Array<Circuit> =>
  circuits
    .all()
    .filter((one) => !(isTripped(one.state) && one.key !== undefined && one.users === 0 && one.keepUntil() <= now))

export const snapshotOf = (circuits: Circuits, counts: BreakerCounts, now: number): BreakerSnapshot => {
  const { settings } = circuits.self
  const keys = { Closed: 0, Open: 0, HalfOpen: 0, ForcedOpen: 0, Disabled: 0, MetricsOnly: 0 }
  const window = { calls: 0, failed: 0, slow: 0, slowFailed: 0 }
  const states = new Set<BreakerState>()
  let judged = false
  for (const { subject, state } of circuitsInUse(circuits, now)) {
    if (state._tag !== "Open") state.window.expire(settings.window, { now: () => now })
    states.add(nameAt(state, now))
    if (subject.key !== undefined && subject.tenant === undefined) keys[nameAt(state, now)]++
    judged ||= state._tag === "Open" || state.window.calls >= quorum(state, settings)
    window.calls += state.window.calls
    window.failed += state.window.failed
    window.slow += state.window.slow
    window.slowFailed += state.window.slowFailed
  }
  const rate = (calls: number): number | undefined => (judged && window.calls > 0 ? calls / window.calls : undefined)
  return {
    ...counts,
    state: worstFirst.find((state) => states.has(state)) ?? circuits.mode,
    keys,
    window,
    failureRate: rate(window.failed),
    slowCallRate: rate(window.slow)
  }
}
