// The goals of `Policy.adaptive`, each as a scenario for a pool of any size and speed, and a way to judge its result.
import { Effect } from "effect"
import type { Conditions, Result, Scenario } from "effect-resilience/simulator"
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

const keepsUp = (result: Result, pool: Pool): ReadonlyArray<Figure> => [
  { name: "goodput", value: result.goodput, goal: ["at least", 0.9] },
  { name: "p99 ÷ normal", value: result.latency.p99 / normalP99(pool), goal: ["at most", 3] }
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
  (burst: number | undefined): Case["judge"] =>
  (pool, run) => {
    const { dependency, warmUp } = steady(roomFor(pool, 100), 0)
    const limited = { ...dependency, quota: { limit: 100, burst } }
    const scenario = { dependency: limited, warmUp, duration: warmUp + 30_000, load: { rate: 1_000 } }
    return Effect.map(run(scenario), ({ sent, succeeded }) => [
      { name: "sent a second", value: sent / 30, goal: ["at most", 250] },
      { name: "succeed a second", value: succeeded / 30, goal: ["at least", 90] }
    ])
  }

export const cases: ReadonlyArray<Case> = [
  {
    title: "Healthy at 70% load, from the first call",
    judge: (pool, run) => Effect.map(run({ ...steady(pool, 0.7), warmUp: 0 }), (result) => [succeeds(result, 0.995)])
  },
  {
    title: "Becomes 4× slower, at 15% load",
    judge: (pool, run) => {
      const scenario = steady(pool, 0.15)
      const faults = [{ from: scenario.warmUp, slowdown: 4 }]
      return Effect.map(run({ ...scenario, faults }), (result) => [succeeds(result, 0.995)])
    }
  },
  {
    title: "Becomes 10× slower, at 5% load",
    judge: (pool, run) => {
      const scenario = steady(pool, 0.05, 2_000)
      const faults = [{ from: scenario.warmUp, slowdown: 10 }]
      return Effect.map(run({ ...scenario, faults }), (result) => [succeeds(result, 0.9)])
    }
  },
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
  { title: "Quota of 100 a second in fixed windows, offered 1,000", judge: quota(undefined) },
  { title: "Quota of 100 a second in a bucket of 10, offered 1,000", judge: quota(10) },
  {
    title: "3× overload, a fifth of it high priority",
    judge: (pool, run) => {
      const load = [{ rate: 0.6 * capacity(pool), priority: "high" as const }, { rate: 2.4 * capacity(pool) }]
      return Effect.map(run({ ...steady(pool, 0), load }), (result) => [succeeds(result.priorities.high, 0.99)])
    }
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
