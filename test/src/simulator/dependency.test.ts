import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { type DependencyError, type Scenario, Simulator } from "effect-resilience/simulator"

const unprotected = Effect.succeed({ protect: <A>(call: A) => call })
const timeout = (millis: number) => Policy.make({ name: "timeout", timeout: millis })
const evenly = (rate: number) => ({ rate, arrivals: "even" }) as const

const errorsIn = Effect.fnUntraced(function* (scenario: Scenario) {
  const errors: Array<DependencyError> = []
  const note = (error: unknown) => Effect.sync(() => errors.push(error as DependencyError))
  const result = yield* Simulator.run(Effect.succeed({ protect: Effect.tapError(note) }), scenario)
  return { errors, result }
})

const within = (actual: number, expected: number, share: number) =>
  expect(Math.abs(actual / expected - 1), `${actual} against ${expected}`).toBeLessThan(share)

/** The chance that an arrival has to wait, by way of the recurrence for Erlang B. */
const erlangC = (workers: number, offered: number) => {
  let blocking = 1
  for (let n = 1; n <= workers; n++) blocking = (offered * blocking) / (n + offered * blocking)
  return blocking / (1 - (offered / workers) * (1 - blocking))
}

describe("queueing theory", () => {
  // With 500,000 calls, the standard error of these mean waits is 1% to 2%.
  it.effect.each([
    { workers: 1, utilisation: 0.5 },
    { workers: 4, utilisation: 0.7 },
    { workers: 20, utilisation: 0.8 }
  ])("$workers workers at $utilisation wait as long as Erlang C says, within 5%", ({ workers, utilisation }) =>
    Effect.gen(function* () {
      const mean = 50
      const offered = workers * utilisation
      const rate = (offered * 1000) / mean
      const result = yield* Simulator.run(unprotected, {
        duration: (500_000 / rate) * 1000,
        dependency: { workers, latency: { distribution: "exponential", mean } },
        load: { rate }
      })
      const wait = (erlangC(workers, offered) * mean) / (workers - offered)
      within(result.meanQueueWait, wait, 0.05)
      within(result.latency.mean, mean + wait, 0.02)
    })
  )

  it.effect("a pool with no queue refuses the share that Erlang B says", () =>
    Effect.gen(function* () {
      const { errors, result } = yield* errorsIn({
        duration: "100 seconds",
        dependency: { workers: 2, queue: 0, latency: { mean: 10 } },
        load: { rate: 200 }
      })
      within(result.failed / result.calls, 2 / 5, 0.03)
      expect(new Set(errors.map(({ status }) => status))).toEqual(new Set([503]))
    })
  )
})

describe("latency", () => {
  it.effect.each([
    { distribution: "constant", p99: undefined, expected: 40 },
    { distribution: "exponential", p99: undefined, expected: 40 * Math.log(100) },
    { distribution: "uniform", p99: 70, expected: 70 },
    { distribution: "lognormal", p99: undefined, expected: 100 },
    { distribution: "lognormal", p99: 200, expected: 200 },
    { distribution: "pareto", p99: 120, expected: 120 }
  ] as const)("$distribution has its mean, and a p99 of $expected", ({ distribution, p99, expected }) =>
    Effect.gen(function* () {
      const dependency = { latency: { distribution, mean: 40, p99 } }
      const { latency } = yield* Simulator.run(unprotected, { duration: "40s", dependency, load: { rate: 1000 } })
      within(latency.mean, 40, 0.02)
      within(latency.p99, expected, 0.05)
    })
  )

  it.effect("a slowdown, a tenant's slower calls and a stall multiply", () =>
    Effect.gen(function* () {
      const { latency } = yield* Simulator.run(unprotected, {
        duration: "10s",
        dependency: { latency: 10, slowdown: 2, tail: { rate: 0.1, factor: 30 } },
        load: { rate: 1000, slowdown: 3 }
      })
      expect(latency).toMatchObject({ p50: 60, p95: 1800, max: 1800 })
      within(latency.mean, 60 * 3.9, 0.06)
    })
  )
})

describe("work whose caller has left", () => {
  // One worker, whose first call takes 2.5 s where its caller allows 0.6 s.
  const scenario = (cancels: boolean): Scenario => ({
    duration: "4s",
    step: "1s",
    dependency: { workers: 1, latency: 100, cancels },
    load: evenly(1),
    faults: [{ until: 1, latency: 2750 }]
  })

  it.effect("goes on, and keeps its place in the queue", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(timeout(600), scenario(false))
      expect(result).toMatchObject({ calls: 4, timedOut: 3, succeeded: 1 })
      expect(result.timeline[1]).toMatchObject({ inFlight: 0, working: 1, queued: 1 })
    })
  )

  it.effect("stops if the dependency cancels", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(timeout(600), scenario(true))
      expect(result).toMatchObject({ calls: 4, timedOut: 1, succeeded: 3 })
      expect(result.timeline[0]).toMatchObject({ inFlight: 0, working: 0, queued: 0 })
    })
  )
})

describe("faults", () => {
  it.effect("an outage breaks open connections and refuses new ones, with no status", () =>
    Effect.gen(function* () {
      const { errors, result } = yield* errorsIn({
        duration: "3s",
        dependency: { latency: 250 },
        load: evenly(10),
        faults: [{ from: "1s", until: "2s", down: true }]
      })
      expect(result.phases.map(({ failed }) => failed)).toEqual([2, 10, 0])
      expect(errors.every(({ status }) => status === undefined)).toBe(true)
    })
  )

  it.effect("a failure costs a worker's time, unless it comes after a time of its own", () =>
    Effect.gen(function* () {
      const failing = (after?: number) =>
        errorsIn({
          duration: "1s",
          dependency: { workers: 1, latency: 100, failures: { rate: 1, status: 502, after, retryAfter: "3s" } },
          load: { burst: 5 }
        })
      expect((yield* failing()).result.latencyOfAll.max).toBe(500)
      const { errors, result } = yield* failing(7)
      expect(result.latencyOfAll.max).toBe(7)
      expect(errors[0]?.status).toBe(502)
      expect(String(errors[0]?.retryAfter)).toContain("3000")
    })
  )

  it.effect("capacity that drops and returns changes what is served", () =>
    Effect.gen(function* () {
      const { phases } = yield* Simulator.run(unprotected, {
        duration: "30s",
        dependency: { workers: 10, queue: 1, latency: 100 },
        load: evenly(500),
        faults: [{ from: "10s", until: "20s", workers: 2 }]
      })
      expect(phases.map(({ throughput }) => Math.round(throughput))).toEqual([100, 20, 100])
    })
  )

  it.effect("the later of two overlapping faults wins, field by field", () =>
    Effect.gen(function* () {
      const { phases } = yield* Simulator.run(unprotected, {
        duration: "4s",
        dependency: { latency: 10 },
        load: evenly(10),
        faults: [
          { from: "1s", until: "3s", latency: 20, slowdown: 2 },
          { from: "2s", latency: 30, slowdown: undefined }
        ]
      })
      expect(phases.map(({ latency }) => latency.p50)).toEqual([10, 40, 60, 30])
    })
  )

  it.effect("calls that hang with no timeout end the run, and count as timed out", () =>
    Effect.gen(function* () {
      const scenario = { duration: "1s", dependency: { latency: 1, hangs: 1 }, load: evenly(10) } as const
      expect(yield* Simulator.run(unprotected, scenario)).toMatchObject({ calls: 10, timedOut: 10, peakInFlight: 10 })
    })
  )
})

describe("a quota", () => {
  it.effect("admits its limit in each window, however the phases fall, and answers the rest with 429", () =>
    Effect.gen(function* () {
      const { errors, result } = yield* errorsIn({
        duration: "3s",
        dependency: { latency: 1, quota: { limit: 10, retryAfter: true } },
        load: evenly(100),
        faults: [{ from: 500, until: 1500, slowdown: 2 }]
      })
      expect(result).toMatchObject({ succeeded: 30, failed: 270 })
      expect(errors[0]?.status).toBe(429)
      expect(String(errors[0]?.retryAfter)).toContain("900")
    })
  )

  it.effect("with a burst, is a token bucket", () =>
    Effect.gen(function* () {
      const dependency = { latency: 1, quota: { limit: 8, burst: 20 } }
      const { timeline } = yield* Simulator.run(unprotected, {
        duration: "3s",
        step: "1s",
        dependency,
        load: evenly(64)
      })
      expect(timeline.map(({ succeeded }) => succeeded)).toEqual([27, 8, 8])
    })
  )
})
