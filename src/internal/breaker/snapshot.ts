import type { BreakerState } from "../../Events.ts"
import type { Breaker, BreakerCounts } from "./Breaker.ts"
import { nameAt, quorum } from "./machine.ts"

export interface BreakerSnapshot extends Readonly<BreakerCounts> {
  /** The worst among its keys. */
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

export const breakerSnapshot = (breaker: Breaker, now: number): BreakerSnapshot => {
  const { settings } = breaker
  const keys = { Closed: 0, Open: 0, HalfOpen: 0, ForcedOpen: 0, Disabled: 0, MetricsOnly: 0 }
  const window = { calls: 0, failed: 0, slow: 0, slowFailed: 0 }
  const states = new Set<BreakerState>()
  let judged = false
  for (const { key, state } of breaker.all()) {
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
