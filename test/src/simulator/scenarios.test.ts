import { describe, expect, it } from "@effect/vitest"
import { Effect, Random, Result } from "effect"
import { Policy } from "effect-resilience"
import { type Scenario, Scenarios, Simulator } from "effect-resilience/simulator"

const timeoutOnly = Policy.make({ name: "timeout", timeout: "800 millis" })
const short = { duration: "24s" } as const

describe("built-in scenarios", () => {
  it.effect.each([
    ["healthy", 1, 1],
    ["outage", 0, 0],
    ["brownout", 0.37, 0.43],
    ["slowdown", 0, 0.02],
    ["overload", 0.01, 0.1],
    ["shrink", 0.05, 0.25],
    ["tail", 0.96, 0.985],
    ["quota", 0.23, 0.27],
    ["herd", 0, 0],
    ["noisy-tenant", 0.01, 0.15]
  ] as const)("in %s, from %f to %f of calls succeed with a timeout alone", ([name, least, most]) =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(
        timeoutOnly,
        (Scenarios.all[name] as Scenarios.BuiltIn)({ ...short, clients: 2 })
      )
      const { successRate } = result.phases.find(({ troubled }) => troubled) ?? result
      expect(result.scenario).toBe(name)
      expect(successRate).toBeGreaterThanOrEqual(least)
      expect(successRate).toBeLessThanOrEqual(most)
    })
  )

  it.effect.each([1, 2, 5])("the quota is a quarter of %d a second too", (rate) =>
    Effect.gen(function* () {
      const scenario = Scenarios.quota({ rate, duration: "10m" })
      const { phases } = yield* Simulator.run(timeoutOnly, { ...scenario, load: { rate, arrivals: "even" } })
      expect(phases[1]?.successRate).toBeCloseTo(0.25, 1)
    })
  )

  it.effect("scale to your traffic", () =>
    Effect.gen(function* () {
      const scale = { rate: 40, latency: "200ms", distribution: "constant", workers: 10, duration: "1m" } as const
      const { phases } = yield* Simulator.run(timeoutOnly, Scenarios.overload(scale))
      expect(phases.map(({ from, until }) => [from, until])).toEqual([
        [0, 10_000],
        [10_000, 30_000],
        [30_000, 60_000]
      ])
      expect(phases[0]?.latency.p50).toBe(200)
      expect((phases[1]?.calls ?? 0) / 20 / 150).toBeCloseTo(1, 1)
    })
  )

  it.effect("are sound at any scale", () =>
    Effect.gen(function* () {
      const scales = [
        { rate: 0.01 },
        { rate: 20_000, latency: 5 },
        { workers: 1 },
        { duration: 1 },
        { latency: "1h" }
      ] as const
      for (const builtIn of Object.values(Scenarios.all)) {
        for (const scale of scales) expect(yield* Simulator.check(builtIn(scale))).toHaveProperty("load")
      }
    })
  )

  it.effect("in herd, jitter cuts the peak of retries in 100 ms at least five times", () =>
    Effect.gen(function* () {
      const withJitter = (jitter: "full" | "none") =>
        Simulator.run(
          Policy.make({ name: jitter, idempotent: true, retry: { backoff: { initial: "1 second", jitter } } }),
          Scenarios.herd(short)
        )
      const together = yield* withJitter("none")
      const spread = yield* withJitter("full")
      expect(together.peakRetries).toBeGreaterThanOrEqual(1000)
      expect(together.peakRetries / spread.peakRetries).toBeGreaterThanOrEqual(5)
    })
  )
})

describe("a bad scenario", () => {
  const good = { duration: "10s", dependency: { latency: 10 }, load: { rate: 10 } } as const
  const refusal = (scenario: unknown) => Effect.map(Effect.flip(Simulator.check(scenario)), ({ message }) => message)

  it.effect.each([
    [{ duration: undefined }, "duration is missing"],
    [{ duration: "32 days" }, "to 31 days"],
    [{ duration: "60" }, "a duration with its unit"],
    [{ load: { recorded: [{ at: 5 }, { at: 4 }] } }, "which entry 1 is not"],
    [{ load: { recorded: [null] } }, "which entry 0 is not"],
    [{ duration: Number.NaN }, "duration is NaN"],
    [{ warmUp: "10s" }, "warmUp is 10 s; allowed: a time before the scenario's end"],
    [{ clients: 1e6 }, "clients is 1000000; allowed: a whole number from 1 to 10000"],
    [{ step: 0.1 }, "at most 10000 steps"],
    [{ dependency: {} }, "dependency.latency is missing"],
    [{ dependency: { latency: 10, wrokers: 3 } }, "dependency.wrokers is 3; allowed: no such option"],
    [{ dependency: { latency: { mean: 10, p99: 5 } } }, "from the mean to 14 times the mean"],
    [{ dependency: { latency: { distribution: "exponential", mean: 10, p99: 50 } } }, "follows from its mean"],
    [{ faults: [{ failures: { rate: 60 } }] }, "for 60%, write 0.6"],
    [{ faults: [{ from: "5s", until: "2s", down: true }] }, "faults.0.until is 2 s"],
    [{ faults: [{ from: "1m", down: true }] }, "faults.0.from is 60 s"],
    [{ faults: Array(101).fill({ down: true }) }, "faults.length is 101; allowed: at most 100"],
    [{ load: [] }, "at least one source"],
    [{ load: { tenant: "a" } }, "a rate, a burst or both"],
    [{ load: { rate: 1, tenant: "\u001b[2J" } }, "one line of text"],
    [{ load: { rate: 1e7 } }, "load is 100,000,000 calls; allowed: at most 20,000,000"]
  ] as const)("is refused (case %#)", ([change, expected]) =>
    Effect.map(refusal({ ...good, ...change }), (message) => expect(message).toContain(expected))
  )

  it.effect("has all of its wrong fields listed, by run as by check", () =>
    Effect.gen(function* () {
      const scenario = Scenarios.outage({ rate: -1, latency: "soon" as never, workers: 0 })
      const error = yield* Effect.flip(Simulator.run(timeoutOnly, scenario))
      expect(error).toMatchObject({ _tag: "InvalidScenario", scenario: "outage" })
      expect(error.problems.map(({ option }) => option).sort()).toEqual([
        "dependency.latency.mean",
        "dependency.workers",
        "load.0.rate"
      ])
    })
  )

  it.effect("that piles up calls is stopped before it takes the memory", () =>
    Effect.gen(function* () {
      const hung = { duration: "10m", dependency: { latency: 1, hangs: 1 }, load: { rate: 10_000 } } as const
      const { message } = yield* Effect.flip(Simulator.run(Effect.succeed({ protect: <A>(call: A) => call }), hung))
      expect(message).toMatch(/calls under way is over [\d,]+ after (\d|1\d|20)(\.\d)? s/)
    })
  )

  it.effect("with any value in any field is refused, or runs with every call accounted for", () =>
    Effect.gen(function* () {
      const values = [0, -1, 0.5, 1, 3, 1e-9, 1e99, Number.NaN, "", "1s", "x", null, true, [], [null], {}, { rate: 1 }]
      const fields = "workers queue latency slowdown tail failures hangs quota down cancels from until".split(" ")
      const loadFields = "rate burst from until slowdown patience tenant priority key cost arrivals recorded".split(" ")
      const topFields = "duration warmUp clients step name load faults dependency".split(" ")
      const pick = (names: ReadonlyArray<string>) =>
        Effect.zipWith(Random.choice(names), Random.choice(values), (name, value) => ({ [name]: value }))
      let ran = 0
      for (let round = 0; round < 900; round++) {
        const scenario = [
          { ...good, ...(yield* pick(topFields)) },
          { ...good, faults: [yield* pick(fields)] },
          { ...good, load: { rate: 10, ...(yield* pick(loadFields)) } }
        ][round % 3]
        const outcome = yield* Effect.result(Simulator.run(timeoutOnly, scenario as Scenario))
        if (Result.isFailure(outcome)) expect(outcome.failure._tag).toBe("InvalidScenario")
        else {
          const { calls, succeeded, degraded, refused, timedOut, failed } = outcome.success
          expect(succeeded + degraded + refused + timedOut + failed).toBe(calls)
          ran++
        }
      }
      expect(ran).toBeGreaterThan(100)
    }).pipe(Random.withSeed(1))
  )
})
