// Draws a world from a seed: a dependency, its clients, and one kind of trouble that starts and ends.
import type { Conditions, Fault, Load, Scenario } from "effect-resilience/simulator"
import { Dice } from "./Dice.ts"

export interface World {
  readonly trouble: keyof typeof troubles
  readonly server: keyof typeof servers
  readonly timeout: number
  readonly idempotent: boolean
  /** Judged from the moment when the trouble starts, until well after it has ended. */
  readonly scenario: Scenario
  /** Whether the trouble is more work than the workers can do. */
  readonly overloaded: boolean
  /** Whether the dependency refuses at no cost to itself, so that sending it everything loses nothing. */
  readonly refusesForFree: boolean
}

/** The world before its trouble. Rates are calls a second. */
interface Normal {
  readonly workers: number
  readonly latency: number
  readonly capacity: number
  readonly rate: number
  readonly during: { readonly from: number; readonly until: number }
}

interface Trouble {
  readonly fault?: Fault
  /** Besides the normal load. */
  readonly load?: ReadonlyArray<Load>
  /** Multiplies the workers, so that there is room for slower calls, and the timeout. */
  readonly room?: number
  readonly overloaded?: boolean
}

const servers = {
  queue: () => ({}),
  "short queue": (dice, workers) => ({ queue: Math.ceil(workers * dice.between(1, 8)) }),
  "no queue": () => ({ queue: 0 }),
  shares: () => ({ whenBusy: "share" }),
  thrashes: (dice) => ({ whenBusy: "share", thrash: dice.between(0.02, 0.2) })
} satisfies Record<string, (dice: Dice, workers: number) => Conditions>

const troubles = {
  none: () => ({}),
  surge: (dice, { capacity, rate, during }) => ({
    load: [{ ...during, rate: dice.between(1.2, 4) * capacity - rate }],
    overloaded: true
  }),
  ramp: (dice, { capacity, rate, during }) => ({
    load: [{ ...during, rate: 0.01, endRate: dice.between(1.5, 4) * capacity - rate }],
    overloaded: true
  }),
  shrink: (dice, { workers, capacity, rate }) => ({
    fault: { workers: Math.ceil((workers * rate) / capacity / dice.between(1.3, 4)) },
    overloaded: true
  }),
  "slower and full": (dice, { capacity, rate }) => ({
    fault: { slowdown: Math.min(4, (dice.between(1.3, 3) * capacity) / rate) },
    overloaded: true
  }),
  slower: (dice) => {
    const slowdown = dice.between(1.5, 12)
    return { fault: { slowdown }, room: slowdown }
  },
  mix: (dice, { rate, during }) => {
    const [slowdown, share] = [dice.between(3, 20), dice.between(0.1, 2)]
    return { load: [{ ...during, slowdown, rate: share * rate }], room: 1 + share * slowdown }
  },
  stalls: (dice) => {
    const tail = { rate: dice.between(0.01, 0.2), factor: dice.between(5, 50) }
    return { fault: { tail }, room: 1 + tail.rate * tail.factor }
  },
  burst: (dice, { workers, during }) => ({
    load: [{ from: during.from, burst: Math.ceil(workers * dice.between(2, 20)) }]
  }),
  freeze: (dice, { latency, during: { from } }) => ({
    fault: { until: from + latency * dice.between(2, 15), workers: 1 }
  }),
  failures: (dice) => ({
    fault: {
      failures: {
        rate: dice.between(0.1, 0.85),
        status: dice.oneOf([429, 500, 503]),
        after: dice.oneOf([1, undefined])
      }
    }
  }),
  hangs: (dice) => ({ fault: { hangs: dice.between(0.05, 0.7) } }),
  outage: (dice) => ({
    fault: dice.oneOf([{ down: true }, { hangs: 1 }, { failures: { rate: 1, status: 503, after: 1 } }])
  }),
  quota: (dice, { rate }) => {
    const seconds = dice.oneOf([1, 1, 10])
    const limit = Math.ceil((seconds * rate) / dice.between(1.1, 6))
    return { fault: { quota: { limit, per: 1000 * seconds, burst: dice.oneOf([undefined, limit]) } } }
  },
  tenant: (dice, { rate, during }) => {
    const own = dice.oneOf([{ hangs: 1 }, { failures: { rate: 1, after: 1 } }, { quota: { limit: 1 } }])
    return { load: [{ ...during, ...own, tenant: "troubled", rate: rate * dice.between(0.2, 3) }] }
  }
} satisfies Record<string, (dice: Dice, normal: Normal) => Trouble>

/** Calls a second. It keeps a world to some tens of thousands of calls. */
const maxCapacity = 400

export const drawWorld = (seed: number): World => {
  const dice = new Dice(seed)
  const workers = Math.round(dice.between(4, 80))
  const latency = dice.between((1000 * workers) / maxCapacity, 500)
  const network = dice.chance(0.3) ? latency * dice.between(0.1, 3) : 0
  const capacity = (1000 * workers) / latency
  const rate = capacity * dice.between(0.3, 0.85)
  const clients = dice.chance(0.35) ? 1 : Math.round(dice.between(2, Math.min(40, 2 * workers)))
  const shares = dice.chance(0.5) ? Array.from({ length: clients }, () => dice.between(1, 10)) : undefined

  const roundTrip = latency + network
  const from = Math.max(5_000, 50 * roundTrip)
  const during = { from, until: from + Math.max(20_000, 200 * roundTrip) }
  const names = Object.keys(troubles) as Array<World["trouble"]>
  const trouble = names[seed % names.length] as World["trouble"]
  const drawn: Trouble = troubles[trouble](dice, { workers, latency, capacity, rate, during })
  const { fault, load = [], room = 1, overloaded = false } = drawn
  const server = dice.oneOf(["queue", "queue", "queue", "short queue", "no queue", "shares", "thrashes"])
  const pool = Math.ceil(workers * room)
  const distribution = dice.oneOf(["lognormal", "lognormal", "lognormal", "exponential", "pareto", "constant"])
  return {
    trouble,
    server,
    overloaded,
    refusesForFree: server === "no queue" || server === "short queue" || trouble === "quota",
    timeout: roundTrip * dice.between(10, 50) * Math.sqrt(room),
    idempotent: dice.chance(0.6),
    scenario: {
      warmUp: from,
      duration: during.until + 2 * from,
      clients,
      clockSkew: dice.between(1, 100),
      dependency: { workers: pool, latency: { distribution, mean: latency }, network, ...servers[server](dice, pool) },
      load: [{ rate }, ...load].map((source) => ({ ...source, shares })),
      faults: fault ? [{ ...during, ...fault }] : []
    }
  }
}
