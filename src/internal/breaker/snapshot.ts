import type { BreakerState } from "../../Events.ts"
import type { Breaker, BreakerCounts } from "./Breaker.ts"
import type { Circuit } from "./Circuit.ts"
import { nameAt, quorum } from "./machine.ts"

export interface BreakerSnapshot extends Readonly<BreakerCounts> {
  /** The worst among its keys. One that opened and then had no calls for ten minutes is left out. */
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
export const circuitsInUse = (breaker: Breaker, now: number): Array<Circuit> =>
  breaker.all().filter((circuit) => {
    const tripped = circuit.state._tag === "Open" || circuit.state._tag === "HalfOpen"
    return !(tripped && circuit.key !== undefined && circuit.users === 0 && circuit.keepUntil() <= now)
  })

export const breakerSnapshot = (breaker: Breaker, now: number): BreakerSnapshot => {
  const { settings } = breaker
  const keys = { Closed: 0, Open: 0, HalfOpen: 0, ForcedOpen: 0, Disabled: 0, MetricsOnly: 0 }
  const window = { calls: 0, failed: 0, slow: 0, slowFailed: 0 }
  const states = new Set<BreakerState>()
  let judged = false
  for (const { key, state } of circuitsInUse(breaker, now)) {
    if (state._tag !== "Open") state.window.expire(settings.window, { now: () => now })
    states.add(nameAt(state, now))
    if (key !== undefined) keys[nameAt(state, now)]++
    judged ||= state._tag === "Open" || state.window.calls >= quorum(state, settings)
    window.calls += state.window.calls
    window.failed += state.window.failed
    window.slow += state.window.slow
    window.slowFailed += state.window.slowFailed
  }
  const rate = (calls: number): number | undefined => (judged && window.calls > 0 ? calls / window.calls : undefined)
  return {
    ...breaker.counts,
    state: worstFirst.find((state) => states.has(state)) ?? breaker.mode,
    keys,
    window,
    failureRate: rate(window.failed),
    slowCallRate: rate(window.slow)
  }
}
