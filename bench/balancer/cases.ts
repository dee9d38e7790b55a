// The troubles that a balancer is held to, for five replicas. The tests run a few, and the benchmark all of them.
import { Effect } from "effect"
import { Balancer, Policy } from "../../src/index.ts"
import { type Conditions, type Fault, type Latency, type Scenario, Simulator } from "../../src/simulator/index.ts"

export interface World {
  readonly clients: number
  /** Of each replica, on average. */
  readonly workers: number
  readonly latency: Latency & { readonly mean: number }
  readonly queue?: number | undefined
  readonly seed: number | string
  /** How long the trouble is judged for, in seconds. */
  readonly seconds: number
}

export interface Case {
  /** Of the capacity of all five. */
  readonly load: number
  readonly fault?: Fault
  /** Each replica's workers, as a multiple of the average. */
  readonly sizes?: ReadonlyArray<number>
  readonly writes?: boolean
  /** The least success rate, the most p99 as a multiple of healthy, and the most attempts for each call. */
  readonly goal: { readonly success: number; readonly p99?: number; readonly load?: number }
}

const one = (conditions: Conditions): Fault => ({ ...conditions, replicas: [0] })
const three = (conditions: Conditions): Fault => ({ ...conditions, replicas: [0, 2, 4] })
const read = (conditions: Conditions): Case => ({
  load: 0.4,
  fault: one(conditions),
  goal: { success: 0.999, p99: 1.5, load: 1.1 }
})
const write = (conditions: Conditions): Case => ({
  load: 0.4,
  fault: one(conditions),
  writes: true,
  goal: { success: 0.995 }
})

export const cases = {
  "one 3× slower": read({ slowdown: 3 }),
  "one 10× slower": read({ slowdown: 10 }),
  "one 50× slower": read({ slowdown: 50 }),
  "one failing at once": read({ failures: { rate: 1, after: 1 } }),
  "one failing half": read({ failures: { rate: 0.5 } }),
  "one refusing half": read({ failures: { rate: 0.5, status: 503, after: 1 } }),
  "one down": read({ down: true }),
  "one frozen": read({ hangs: 1 }),
  "writes, one 50× slower": write({ slowdown: 50 }),
  "writes, one failing at once": write({ failures: { rate: 1, after: 1 } }),
  "writes, one failing half": write({ failures: { rate: 0.5 } }),
  "writes, one refusing half": write({ failures: { rate: 0.5, status: 503, after: 1 } }),
  "writes, one frozen": write({ hangs: 1 }),
  "three down": { load: 0.3, fault: three({ down: true }), goal: { success: 0.995 } },
  "three frozen": { load: 0.3, fault: three({ hangs: 1 }), goal: { success: 0.995 } },
  "unequal at 85%": { load: 0.85, sizes: [0.25, 0.5, 0.75, 1.5, 2], goal: { success: 0.995, p99: 2.5 } }
} satisfies Record<string, Case>

export const policies = {
  adaptive: Policy.adaptive,
  "retry and breaker": { retry: {}, circuitBreaker: {} }
} satisfies Record<string, Policy.Options>

const troubleAt = 5_000
const judgedFrom = troubleAt + 2_000

const scenarioOf = ({ load, fault, sizes }: Omit<Case, "goal">, world: World): Scenario => {
  const { clients, workers, latency, queue, seconds } = world
  return {
    duration: judgedFrom + seconds * 1000,
    warmUp: judgedFrom,
    clients,
    dependency: { workers, latency, queue },
    replicas: sizes?.map((size) => ({ workers: Math.round(size * workers) })) ?? 5,
    load: { rate: (load * 5 * workers * 1000) / latency.mean },
    faults: fault && [{ ...fault, from: troubleAt }]
  }
}

export interface Figures {
  readonly success: number
  readonly p99: number
  readonly load: number
}

/** The p99 is of all calls, however they ended, in milliseconds. */
export const measure = (
  trouble: Omit<Case, "goal">,
  policy: Policy.Options,
  world: World,
  by: "balancer" | "round robin" = "balancer"
): Effect.Effect<Figures, unknown> => {
  const options = { ...policy, name: "bench", idempotent: !trouble.writes, timeout: 1000 }
  const make = by === "balancer" ? Balancer.make({ ...options, targets: [0, 1, 2, 3, 4] }) : Policy.make(options)
  return Effect.map(Simulator.run(make, scenarioOf(trouble, world), { seed: world.seed }), (result) => ({
    success: result.successRate,
    p99: result.latencyOfAll.p99,
    load: result.load
  }))
}

/** Five equal replicas at 40% load. */
export const healthy: Omit<Case, "goal"> = { load: 0.4 }

export const missesOf = ({ goal }: Case, found: Figures, calm: Figures): Array<string> => [
  ...(found.success >= goal.success ? [] : [`success ${(found.success * 100).toFixed(2)}%`]),
  ...(found.p99 <= calm.p99 * (goal.p99 ?? Infinity) ? [] : [`p99 ${(found.p99 / calm.p99).toFixed(2)}×`]),
  ...(found.load <= (goal.load ?? Infinity) ? [] : [`load ${found.load.toFixed(2)}×`])
]
