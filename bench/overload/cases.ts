// The goals of `Policy.adaptive`, each as a scenario for a pool of any size and speed, and a way to judge its result.
import { Effect } from "effect"
import type { Conditions, Load, Result, Scenario } from "effect-resilience/simulator"
import type { Case, Figure, Pool } from "./judging.ts"

/** Calls a second. */
const capacity = ({ workers, latency }: Pool): number => (workers * 1000) / latency

/** A cold start. It is judged after 10 s or 50 latencies, for long enough to see a few thousand calls. */
const steady = (pool: Pool, load: number, latencies = 200): Scenario & { warmUp: number; duration: number } => {
  const warmUp = Math.max(10_000, 50 * pool.latency)
  return {
    warmUp,
    duration: warmUp + Math.max(latencies, 3_000 / pool.workers) * pool.latency,
    dependency: { workers: pool.workers, latency: { distribution: pool.distribution, mean: pool.latency } },
    load: { rate: load * capacity(pool) }
  }
}

/** For cases that fix the rate: the pool, with more workers if it needs them to be at most half busy. */
const roomFor = (pool: Pool, rate: number): Pool => ({
  ...pool,
  workers: Math.max(pool.workers, Math.ceil((2 * rate * pool.latency) / 1000))
})

const normalP99 = ({ distribution, latency }: Pool): number =>
  latency * { constant: 1, lognormal: 2.5, exponential: Math.log(100) }[distribution]

const succeeds = (result: { readonly successRate: number } | undefined, share: number): Figure => ({
  name: "succeed",
  value: result?.successRate ?? 0,
  goal: ["at least", share]
})

const keepsUp = (result: Result, pool: Pool, goodput = 0.9, tail = 3): ReadonlyArray<Figure> => [
  { name: "goodput", value: result.goodput, goal: ["at least", goodput] },
  { name: "tail", value: result.latency.p99 / normalP99(pool), goal: ["at most", tail] }
]

/** Both changes fall inside the time that is judged. */
const shrinking =
  (load: number): Case["judge"] =>
  (pool, run) => {
    const scenario = steady(pool, load, 600)
    const third = (scenario.duration - scenario.warmUp) / 3
    const fault = {
      from: scenario.warmUp + third,
      until: scenario.warmUp + 2 * third,
      workers: Math.ceil(pool.workers / 5)
    }
    return Effect.map(run({ ...scenario, faults: [fault] }), (result) => keepsUp(result, pool))
  }

const outage =
  (conditions: Conditions): Case["judge"] =>
  (pool, run) => {
    const rate = Math.min(2_000, Math.max(200, 0.5 * capacity(pool)))
    const { dependency, warmUp } = steady(roomFor(pool, rate), 0)
    const scenario = {
      dependency,
      warmUp,
      duration: warmUp + 30_000,
      load: { rate },
      faults: [{ from: warmUp, ...conditions }]
    }
    return Effect.map(run(scenario), ({ reached, calls }) => [
      { name: "reach it", value: reached / calls, goal: ["at most", 0.05] }
    ])
  }

const brownout =
  (after: number | undefined): Case["judge"] =>
  (pool, run) => {
    const scenario = steady(pool, 0.5)
    const dependency = { ...scenario.dependency, failures: { rate: 0.6, after } }
    return Effect.map(run({ ...scenario, dependency }), (result) => [
      succeeds(result, 0.44),
      { name: "load", value: result.load, goal: ["at most", 1.25] }
    ])
  }

const quota =
  (burst: number | undefined, clients = 1): Case["judge"] =>
  (pool, run) => {
    const { dependency, warmUp } = steady(roomFor(pool, 100), 0)
    const limited = { ...dependency, quota: { limit: 100, burst } }
    const scenario = { clients, clockSkew, dependency: limited, warmUp, duration: warmUp + 30_000, load: { rate: 500 } }
    return Effect.map(run(scenario), ({ goodput, load }) => [
      { name: "goodput", value: goodput, goal: ["at least", 0.95] },
      { name: "load", value: load, goal: ["at most", 0.26] }
    ])
  }

/** Clocks that are roughly right. */
const clockSkew = 50

/** A surge from half the capacity, judged once the clients have had 100 latencies to settle. */
const surge = (pool: Pool, clients: number, loads: ReadonlyArray<Load>): Scenario => {
  const { dependency, warmUp: from } = steady(pool, 0)
  const warmUp = from + 100 * pool.latency
  const load = [{ rate: 0.5 * capacity(pool), until: from }, ...loads.map((load) => ({ ...load, from }))]
  return {
    clients,
    clockSkew,
    dependency,
    load,
    warmUp,
    duration: warmUp + Math.max(300, 4_000 / pool.workers) * pool.latency
  }
}

const crowd =
  (clients: number, load: number): Case["judge"] =>
  (pool, run) =>
    Effect.map(run(surge(pool, clients, [{ rate: load * capacity(pool) }])), (result) => keepsUp(result, pool))

const coldCrowd =
  (clients: number): Case["judge"] =>
  (pool, run) => {
    const { warmUp, duration, ...scenario } = steady(pool, 3, 300)
    const settling = 100 * pool.latency
    const times = { warmUp: warmUp + settling, duration: duration + settling }
    return Effect.map(run({ ...scenario, ...times, clients, clockSkew }), (result) => keepsUp(result, pool))
  }

const rankedCrowd =
  (clients: number): Case["judge"] =>
  (pool, run) => {
    const loads = [{ rate: 0.5 * capacity(pool), priority: "high" as const }, { rate: 2.5 * capacity(pool) }]
    return Effect.map(run(surge(pool, clients, loads)), (result) => [
      ...keepsUp(result, pool),
      { ...succeeds(result.priorities.high, 0.99), name: "high succeed" }
    ])
  }

const noQueue =
  (clients: number): Case["judge"] =>
  (pool, run) => {
    const scenario = steady(pool, 3)
    const dependency = { ...scenario.dependency, queue: 0 }
    return Effect.map(run({ ...scenario, clients, clockSkew, dependency }), ({ goodput, load }) => [
      { name: "goodput", value: goodput, goal: ["at least", 0.9] },
      { name: "load", value: load, goal: ["at most", 0.5] }
    ])
  }

const refusing = (rate: number): Case["judge"] =>
  Effect.fnUntraced(function* (pool, run) {
    const calm = steady(pool, 0.5, 600)
    const scenario = { ...calm, faults: [{ from: calm.warmUp, failures: { rate, status: 503, after: 1 } }] }
    const [ours, bare] = [yield* run(scenario), yield* run(scenario, "bare")]
    return [{ name: "successes ÷ bare", value: ours.succeeded / bare.succeeded, goal: ["at least", 1] }]
  })

const slower =
  (slowdown: number, clients = 1): Case["judge"] =>
  (pool, run) => {
    const scenario = steady(pool, 0.6 / slowdown, 100 * slowdown)
    const faults = [{ from: scenario.warmUp, slowdown }]
    return Effect.map(run({ ...scenario, clients, clockSkew, faults }), (result) => [succeeds(result, 0.995)])
  }

const recovery =
  (conditions: Conditions): Case["judge"] =>
  (pool, run) => {
    const { dependency, warmUp: from } = steady(roomFor(pool, 200), 0)
    const until = from + 40_000
    const times = { warmUp: until + 1_000, duration: until + 6_000 }
    const scenario = { ...times, dependency, load: { rate: 200 }, faults: [{ from, until, ...conditions }] }
    return Effect.map(run(scenario), (result) => [succeeds(result, 0.95)])
  }

/** A dependency in good health, however it may look. */
const harmless =
  (change: (pool: Pool, calm: ReturnType<typeof steady>) => Partial<Scenario>): Case["judge"] =>
  (pool, run) => {
    const calm = steady(pool, 0.5, 400)
    return Effect.map(run({ ...calm, ...change(pool, calm) }), (result) => [succeeds(result, 0.995)])
  }

export const cases: ReadonlyArray<Case> = [
  {
    title: "Healthy at 70% load, from the first call",
    judge: (pool, run) => Effect.map(run({ ...steady(pool, 0.7), warmUp: 0 }), (result) => [succeeds(result, 0.995)])
  },
  { title: "Becomes 5× slower, with room to spare", judge: slower(5) },
  { title: "Becomes 12× slower, with room to spare", judge: slower(12) },
  { title: "Becomes 8× slower for 8 clients, with room to spare", judge: slower(8, 8) },
  { title: "3× overload", judge: (pool, run) => Effect.map(run(steady(pool, 3)), (result) => keepsUp(result, pool)) },
  { title: "Capacity drops to a fifth and returns, at 70% load", judge: shrinking(0.7) },
  { title: "Capacity drops to a fifth and returns, at 150% load", judge: shrinking(1.5) },
  { title: "30 s outage: connections refused", judge: outage({ down: true }) },
  { title: "30 s outage: 503", judge: outage({ failures: { rate: 1, status: 503, after: 1 } }) },
  { title: "30 s outage: hangs", judge: outage({ hangs: 1 }) },
  { title: "60% of attempts fail with 500, at 50% load", judge: brownout(undefined) },
  { title: "60% fail with 500 after 1 ms, at 50% load", judge: brownout(1) },
  {
    title: "3% of attempts stall for 30×, at 10% load",
    judge: Effect.fnUntraced(function* (pool, run) {
      const calm = steady(pool, 0.1, 50_000 / pool.workers)
      const scenario = { ...calm, dependency: { ...calm.dependency, tail: { rate: 0.03, factor: 30 } } }
      const [hedged, bare] = [yield* run(scenario), yield* run(scenario, "bare")]
      return [
        { name: "p99 lower by", value: bare.latency.p99 / hedged.latency.p99, goal: ["at least", 8] },
        { name: "load", value: hedged.load, goal: ["at most", 1.15] }
      ]
    })
  },
  { title: "Quota in fixed windows, offered 5×", judge: quota(undefined) },
  { title: "Quota in a bucket, offered 5×", judge: quota(10) },
  { title: "Quota in fixed windows, offered 5× by 4 clients", judge: quota(undefined, 4) },
  { title: "No queue, so 503 at once, at 3×", judge: noQueue(1) },
  { title: "No queue, so 503 at once, at 3× from 4 clients", judge: noQueue(4) },
  { title: "60% get 503, whatever the load", judge: refusing(0.6) },
  { title: "80% get 503, whatever the load", judge: refusing(0.8) },
  { title: "From 1 to 6 s after a 40 s outage: connections refused", judge: recovery({ down: true }) },
  {
    title: "From 1 to 6 s after a 40 s outage: 503",
    judge: recovery({ failures: { rate: 1, status: 503, after: 1 } })
  },
  { title: "From 1 to 6 s after a 40 s outage: hangs", judge: recovery({ hangs: 1 }) },
  { title: "8 clients at 3×", judge: crowd(8, 3) },
  { title: "40 clients at 2×", judge: crowd(40, 2) },
  { title: "40 clients at 3×", judge: crowd(40, 3) },
  { title: "8 clients at 3× from a cold start", judge: coldCrowd(8) },
  { title: "40 clients at 3× from a cold start", judge: coldCrowd(40) },
  { title: "8 clients at 3×, a sixth of it high priority", judge: rankedCrowd(8) },
  { title: "40 clients at 3×, a sixth of it high priority", judge: rankedCrowd(40) },
  {
    title: "A quiet client at 10% beside one that floods at 3×",
    judge: (pool, run) => {
      const quiet = { name: "quiet", rate: 0.1 * capacity(pool), shares: [1] }
      const scenario = surge(pool, 2, [quiet, { rate: 3 * capacity(pool), shares: [0, 1] }])
      return Effect.map(run(scenario), ({ sources }) => [succeeds(sources.quiet, 0.9)])
    }
  },
  {
    title: "4 clients at 3× on a server that slows down together, and thrashes",
    judge: (pool, run) => {
      const scenario = surge(pool, 4, [{ rate: 3 * capacity(pool) }])
      const dependency = { ...scenario.dependency, whenBusy: "share", thrash: 0.2 } as const
      return Effect.map(run({ ...scenario, dependency }), (result) => keepsUp(result, pool, 0.8, 4))
    }
  },
  {
    title: "The share of calls that are 20× slower goes from a tenth to 70% and back",
    judge: harmless((pool, { warmUp, duration }) => {
      const rate = 0.04 * capacity(pool)
      const shifted = { from: warmUp, until: warmUp + 2 * (duration - warmUp) }
      const quick = [{ until: shifted.from }, { from: shifted.until }].map((span) => ({ ...span, rate: 0.6 * rate }))
      const slow = [{ rate: 0.1 * rate }, { ...shifted, rate: 0.6 * rate }].map((load) => ({ ...load, slowdown: 20 }))
      return { duration: shifted.until + duration - warmUp, load: [{ rate: 0.3 * rate }, ...quick, ...slow] }
    })
  },
  {
    title: "Bursts of 10 calls for each worker, after quiet",
    judge: harmless((pool, { warmUp }) => ({
      load: [
        { rate: 0.1 * capacity(pool) },
        ...[0, 100, 200, 300].map((at) => ({ burst: 10 * pool.workers, from: warmUp + at * pool.latency }))
      ]
    }))
  },
  {
    title: "A freeze of 8 latencies",
    judge: harmless((pool, { warmUp }) => ({
      faults: [{ from: warmUp, until: warmUp + 8 * pool.latency, workers: 1 }]
    }))
  },
  {
    title: "A fifth of calls meet a worker that is 50× slower",
    judge: harmless((pool, { dependency }) => ({
      dependency: { ...dependency, workers: 20 * pool.workers, tail: { rate: 0.2, factor: 50 } }
    }))
  },
  {
    title: "3× overload behind a network path of 4 latencies",
    judge: (pool, run) => {
      const scenario = surge(pool, 1, [{ rate: 3 * capacity(pool) }])
      const dependency = { ...scenario.dependency, network: 4 * pool.latency }
      return Effect.map(run({ ...scenario, dependency }), ({ goodput }) => [
        { name: "goodput", value: goodput, goal: ["at least", 0.9] }
      ])
    }
  },
  {
    title: "One tenant's calls all hang, and are half of all calls",
    judge: (pool, run) => {
      const scenario = steady(pool, 0)
      const others = ["a", "b", "c"].map((tenant) => ({ name: "others", tenant, rate: 0.1 * capacity(pool) }))
      const hung = { tenant: "hung", rate: 0.3 * capacity(pool), hangs: 1, from: scenario.warmUp }
      return Effect.map(run({ ...scenario, load: [...others, hung] }), ({ sources }) => [
        succeeds(sources.others, 0.99)
      ])
    }
  },
  {
    title: "One tenant's quota is spent, and its calls are two thirds of all",
    judge: (pool, run) => {
      const scenario = steady(pool, 0)
      const others = { name: "others", tenant: "a", rate: 0.3 * capacity(pool) }
      const spent = { tenant: "spent", rate: 0.6 * capacity(pool), quota: { limit: 1, per: 3_600_000 } }
      return Effect.map(run({ ...scenario, load: [others, spent] }), ({ sources }) => [succeeds(sources.others, 0.99)])
    }
  },
  {
    title: "3× overload, a fifth of it high priority",
    judge: (pool, run) => {
      const load = [{ rate: 0.6 * capacity(pool), priority: "high" as const }, { rate: 2.4 * capacity(pool) }]
      return Effect.map(run({ ...steady(pool, 0), load }), (result) => [succeeds(result.priorities.high, 0.99)])
    }
  },
  {
    title: "A load of 105%, whose queue grows slowly",
    judge: (pool, run) =>
      Effect.map(run(surge(pool, 1, [{ rate: 1.05 * capacity(pool) }])), ({ goodput }) => [
        { name: "goodput", value: goodput, goal: ["at least", 0.9] }
      ])
  },
  {
    title: "Three tenants at 10% load each; a fourth starts to flood at 100% with calls 5× slower",
    judge: Effect.fnUntraced(function* (pool, run) {
      const others = ["a", "b", "c"].map((tenant) => ({ tenant, rate: 0.1 * capacity(pool) }))
      const flood = { tenant: "flood", rate: capacity(pool), slowdown: 5, from: steady(pool, 0).warmUp }
      const alone = yield* run({ ...steady(pool, 0), load: others })
      const flooded = yield* run({ ...steady(pool, 0), load: [...others, flood] })
      const rateOf = ({ tenants }: Result, tenant: string): number => tenants[tenant]?.successRate ?? Number.NaN
      const kept = others.map(({ tenant }) => rateOf(flooded, tenant) / rateOf(alone, tenant))
      return [{ name: "success kept", value: Math.min(...kept), goal: ["at least", 0.95] }]
    })
  }
]
