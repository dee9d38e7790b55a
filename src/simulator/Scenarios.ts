/**
 * The built-in scenarios, each a function of your traffic. Trouble lasts from a sixth of the run to half of it: from
 * 15 s to 45 s, by default.
 *
 * ```ts
 * const outage = Scenarios.outage({ rate: 500, latency: "20 millis" })
 * ```
 */
import { readTime } from "./internal/readTime.ts"
import type { Conditions, Distribution, Load, Scenario, Time } from "./Scenario.ts"

export interface Scale {
  /** Calls per second in normal times. Default: 200. */
  readonly rate?: number | undefined
  /** The dependency's mean latency. Default: 50 ms. */
  readonly latency?: Time | undefined
  /** Default: 2.5 × the mean. */
  readonly p99?: Time | undefined
  /** Default: `"lognormal"`. */
  readonly distribution?: Distribution | undefined
  /** Default: three times as many as the normal load keeps busy, and at least 5. */
  readonly workers?: number | undefined
  /** Default: 90 seconds. */
  readonly duration?: Time | undefined
  /** Default: 1, and for `herd`, five for each call per second, up to 10,000. */
  readonly clients?: number | undefined
}

interface Traffic {
  readonly rate: number
  readonly workers: number
  /** Calls per second that the dependency can serve. */
  readonly capacity: number
  readonly trouble: { readonly from: number; readonly until: number }
  readonly clients: number | undefined
}

/** The milliseconds in a time as a scenario takes it, or `undefined` if it is not one. Text needs a unit. */
export const toMillis = (time: Time | string): number | undefined => readTime(time)

export type BuiltIn = (scale?: Scale) => Scenario

// A wrong scale is passed on as it was given, for the scenario's check to name. These stand in for it in what is
// worked out from it, so that one mistake is reported once.
const usable = (value: number | undefined, otherwise: number) =>
  value !== undefined && Number.isFinite(value) && value > 0 ? value : otherwise

const builtIn =
  (name: string, description: string, shape: (traffic: Traffic) => Partial<Scenario>): BuiltIn =>
  ({ rate = 200, latency = 50, p99, distribution, workers, duration = 90_000, clients } = {}) => {
    const seconds = usable(readTime(latency), 50) / 1000
    const pool = workers ?? Math.min(1_000_000, Math.max(5, Math.ceil(3 * usable(rate, 200) * seconds - 1e-9)))
    const length = usable(readTime(duration), 90_000)
    const trouble = { from: length / 6, until: length / 2 }
    return {
      name,
      description,
      duration,
      clients,
      dependency: { workers: pool, latency: { distribution, mean: latency, p99 } },
      load: { rate },
      ...shape({ rate, workers: usable(pool, 5), capacity: usable(pool, 5) / seconds, trouble, clients })
    }
  }

const fault = (name: string, description: string, conditions: (traffic: Traffic) => Conditions): BuiltIn =>
  builtIn(name, description, (traffic) => ({ faults: [{ ...traffic.trouble, ...conditions(traffic) }] }))

export const healthy: BuiltIn = builtIn("healthy", "Nothing goes wrong.", () => ({}))

export const outage: BuiltIn = fault("outage", "The dependency refuses every connection for a while.", () => ({
  down: true
}))

export const brownout: BuiltIn = fault("brownout", "For a while, 60% of attempts fail with 500.", () => ({
  failures: { rate: 0.6 }
}))

export const slowdown: BuiltIn = fault("slowdown", "For a while, the dependency is 20 times slower.", () => ({
  slowdown: 20
}))

export const overload: BuiltIn = builtIn(
  "overload",
  "For a while, the load is three times the dependency's capacity. A fifth of it has high priority.",
  ({ rate, capacity, trouble }) => {
    const split = (load: Load & { readonly rate: number }): ReadonlyArray<Load> => [
      { ...load, rate: load.rate * 0.2, priority: "high" },
      { ...load, rate: load.rate * 0.8 }
    ]
    const surge = 3 * capacity - rate
    return { load: [...split({ rate }), ...(surge > 0 ? split({ ...trouble, rate: surge }) : [])] }
  }
)

export const shrink: BuiltIn = fault("shrink", "Capacity drops to a fifth, and then returns.", ({ workers }) => ({
  workers: Math.max(1, Math.round(workers / 5))
}))

export const tail: BuiltIn = builtIn("tail", "Throughout, 3% of attempts stall for 30 times as long.", () => ({
  faults: [{ tail: { rate: 0.03, factor: 30 } }]
}))

export const quota: BuiltIn = fault("quota", "For a while, a quota of a quarter of the load applies.", ({ rate }) => {
  const perSecond = usable(rate, 200) / 4
  // A limit is a whole number, so its period stretches to make up for the rounding.
  const limit = Math.ceil(perSecond)
  return { quota: { limit, per: (1000 * limit) / perSecond } }
})

export const herd: BuiltIn = builtIn(
  "herd",
  "The dependency restarts. Every client loses its connection and calls again at the same moment.",
  ({ rate, trouble: { from }, clients = Math.min(10_000, Math.ceil(5 * usable(rate, 200))) }) => ({
    clients,
    load: [{ rate }, { from, burst: Math.min(10_000, Math.ceil(usable(clients, 1))) }],
    faults: [{ from, until: from + Math.min(1000, from), down: true }]
  })
)

export const noisyTenant: BuiltIn = builtIn(
  "noisy-tenant",
  "For a while, one tenant in three floods the dependency with calls that are five times slower.",
  ({ rate, capacity, trouble }) => ({
    load: [
      { tenant: "a", rate: rate / 2 },
      { tenant: "b", rate: rate / 2 },
      { tenant: "noisy", ...trouble, rate: capacity / 2, slowdown: 5 }
    ]
  })
)

/** By the names that the command takes. */
export const all: Readonly<Record<string, BuiltIn>> = {
  healthy,
  outage,
  brownout,
  slowdown,
  overload,
  shrink,
  tail,
  quota,
  herd,
  "noisy-tenant": noisyTenant
}
