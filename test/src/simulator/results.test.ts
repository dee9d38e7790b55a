import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Policy } from "effect-resilience"
import { type Scenario, Simulator } from "effect-resilience/simulator"

const timeoutOnly = Policy.make({ name: "timeout", timeout: "1 second" })
const breaker = (openFor: number) =>
  Policy.make({ name: "breaker", circuitBreaker: { window: { consecutive: 5 }, probes: 1, openFor } })
const evenly = (rate: number) => ({ rate, arrivals: "even" }) as const

const outage: Scenario = {
  duration: "20s",
  dependency: { latency: 5 },
  load: evenly(100),
  faults: [{ from: "5s", until: "10s", down: true }]
}

describe("trouble", () => {
  it.effect("is detected when the breaker opens, and recovered from when it closes", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(breaker(4000), outage)
      // The fifth failure arrives at 5,041 ms. Probes follow at 9,050 and 13,060 ms.
      expect(result.timeToDetect).toBe(41)
      expect(result.breaker).toEqual([
        { state: "Open", from: 5041, until: 9050 },
        { state: "HalfOpen", from: 9050, until: 9051 },
        { state: "Open", from: 9051, until: 13_060 },
        { state: "HalfOpen", from: 13_060, until: 13_065 }
      ])
      expect(result.timeToRecover).toBe(3100)
      expect(result).toMatchObject({ calls: 2000, failed: 6, refused: 800, succeeded: 1194, sent: 1200, reached: 1200 })
    })
  )

  it.effect("is never detected by a timeout alone, which recovers at once", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(timeoutOnly, outage)
      expect(result).toMatchObject({ timeToDetect: undefined, timeToRecover: 0, breaker: [] })
      expect(result.phases.map(({ troubled }) => troubled)).toEqual([false, true, false])
    })
  )

  it.effect("takes forever to recover from if the breaker is still open at the end", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(breaker(60_000), outage)
      expect(result.timeToRecover).toBe(Number.POSITIVE_INFINITY)
      expect(result.breaker).toEqual([{ state: "Open", from: 5041, until: 20_000 }])
    })
  )

  it.effect("is not recovered from until a relapse is over", () =>
    Effect.gen(function* () {
      // After the outage, calls succeed for a second. The limit is then spent until 15 s.
      const limited = Policy.make({ name: "limit", rateLimit: { limit: 1100, per: "15 seconds" } })
      expect((yield* Simulator.run(limited, outage)).timeToRecover).toBe(5000)
    })
  )

  it.effect("is neither detected nor recovered from if calls were failing before it", () =>
    Effect.gen(function* () {
      const hasty = Policy.make({ name: "hasty", timeout: 2, circuitBreaker: {} })
      const result = yield* Simulator.run(hasty, outage)
      expect(result).toMatchObject({
        timeToDetect: undefined,
        timeToRecover: undefined,
        beforeTrouble: { succeeded: 0 }
      })
    })
  )

  it.effect("is not detected by a limit that was refusing calls already", () =>
    Effect.gen(function* () {
      const limited = Policy.make({ name: "limit", rateLimit: { limit: 80, per: "1 second", maxWait: 0 } })
      expect((yield* Simulator.run(limited, outage)).timeToDetect).toBeUndefined()
    })
  )

  it.effect.each([
    [1, 5000],
    [0.2, 15_000]
  ] as const)("is recovered from at %d calls a second, in steps that hold several", ([rate, step]) =>
    Effect.gen(function* () {
      const { timeToRecover, timeline } = yield* Simulator.run(breaker(60_000), {
        duration: "90s",
        dependency: { latency: 5 },
        load: evenly(rate),
        faults: [{ from: "15s", until: "45s", down: true }]
      })
      // At 1 a second the breaker opens at 19 s, and ten calls follow its probe. At 0.2 it is open until the end.
      expect([timeToRecover, timeline[0]?.until]).toEqual([rate === 1 ? 34_100 : Number.POSITIVE_INFINITY, step])
    })
  )

  it.effect("is recovered from when the few calls at the end of thin traffic succeed", () =>
    Effect.gen(function* () {
      const thin = {
        ...outage,
        duration: "90s",
        load: evenly(0.2),
        faults: [{ from: "15s", until: "45s", down: true }]
      } as const
      expect((yield* Simulator.run(breaker(20_000), thin)).timeToRecover).toBe(10_100)
    })
  )

  it.effect.each([
    [{ rate: 100 }, false],
    [{ burst: 2 }, false],
    [{ rate: 250 }, true],
    [{ rate: 10, slowdown: 200 }, true],
    [{ burst: 50 }, true],
    [{ rate: 1, hangs: 1 }, true]
  ] as const)("is load that comes later only if it is a surge: %j", ([newcomer, isTrouble]) =>
    Effect.gen(function* () {
      const { trouble } = yield* Simulator.run(timeoutOnly, {
        duration: "2s",
        dependency: { latency: 5, workers: 10 },
        load: [evenly(100), { ...newcomer, from: "1s" }]
      })
      expect(trouble?.from).toBe(isTrouble ? 1000 : undefined)
    })
  )

  it.effect("has no recovery if it lasts to the end", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(timeoutOnly, { ...outage, faults: [{ from: "5s", down: true }] })
      expect(result.timeToRecover).toBeUndefined()
    })
  )

  it.effect("is recovered from on a dependency that always fails now and then, however thin the traffic", () =>
    Effect.gen(function* () {
      for (const rate of [2, 20, 200]) {
        const { timeToRecover } = yield* Simulator.run(timeoutOnly, {
          duration: "5m",
          dependency: { latency: 5, failures: { rate: 0.1 } },
          load: { rate },
          faults: [{ from: "1m", until: "2m", down: true }]
        })
        expect(timeToRecover, `at ${rate} a second`).toBeLessThan(30_000 / rate)
      }
    })
  )
})

describe("goodput", () => {
  const overloaded: Scenario = { duration: "20s", dependency: { workers: 10, latency: 100 }, load: evenly(300) }

  it.effect("is a share of capacity under overload", () =>
    Effect.gen(function* () {
      const limitedTo = (maxConcurrent: number) =>
        Simulator.run(Policy.make({ name: "limit", bulkhead: { maxConcurrent, maxWait: 10 } }), overloaded)
      expect((yield* limitedTo(10)).goodput).toBeCloseTo(1, 2)
      expect((yield* limitedTo(5)).goodput).toBeCloseTo(0.5, 2)
      expect((yield* Simulator.run(timeoutOnly, overloaded)).goodput).toBeLessThan(0.1)
    })
  )

  it.effect("does not count what nobody could have been served: an outage, or calls beyond a quota", () =>
    Effect.gen(function* () {
      expect(yield* Simulator.run(timeoutOnly, outage)).toMatchObject({ successRate: 0.75, goodput: 1 })
      const quota = yield* Simulator.run(timeoutOnly, {
        ...overloaded,
        dependency: { latency: 1, quota: { limit: 30 } }
      })
      expect(quota).toMatchObject({ successRate: 0.1, goodput: 1, throughput: 30 })
    })
  )
})

describe("totals", () => {
  it.effect("leave out the warm-up, which the timeline keeps", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(timeoutOnly, { ...outage, warmUp: "10s", step: "5s" })
      expect(result).toMatchObject({ from: 10_000, until: 20_000, calls: 1000, successRate: 1, throughput: 100 })
      expect(result.timeline.map(({ failed }) => failed)).toEqual([0, 500, 0, 0])
    })
  )

  it.effect("give each step the latencies of its own calls, however long after it they end", () =>
    Effect.gen(function* () {
      const { timeline } = yield* Simulator.run(timeoutOnly, {
        duration: 400,
        step: 100,
        dependency: { latency: 1 },
        load: evenly(100),
        faults: [{ from: 190, until: 200, latency: 900 }]
      })
      expect(timeline.map(({ calls, p50, p99 }) => [calls, p50, p99])).toEqual([
        [10, 1, 1],
        [10, 1, 900],
        [10, 1, 1],
        [10, 1, 1]
      ])
    })
  )

  it.effect("are kept per tenant and per priority, whatever a tenant is called", () =>
    Effect.gen(function* () {
      const { tenants, priorities } = yield* Simulator.run(timeoutOnly, {
        duration: "1s",
        dependency: { latency: 300 },
        load: [
          { ...evenly(10), tenant: "__proto__", priority: "high" },
          { ...evenly(20), tenant: "slow", slowdown: 5 },
          evenly(40)
        ]
      })
      expect(Object.entries(tenants).map(([name, { calls, successRate }]) => [name, calls, successRate])).toEqual([
        ["__proto__", 10, 1],
        ["slow", 20, 0]
      ])
      expect(priorities).toMatchObject({ high: { calls: 10 }, normal: { calls: 60, timedOut: 20 } })
    })
  )

  it.effect("count every attempt as load, and those after the first as retries", () =>
    Effect.gen(function* () {
      const retry = { maxAttempts: 3, backoff: { initial: 200, jitter: "none" } } as const
      const result = yield* Simulator.run(Policy.make({ name: "retry", idempotent: true, retry, budget: false }), {
        duration: "1s",
        dependency: { latency: 1, down: true },
        load: { burst: 50 }
      })
      expect(result).toMatchObject({ load: 3, sent: 150, reached: 50, peakRetries: 50, peakSent: 50, peakInFlight: 50 })
      expect(result.timeline.map(({ retries }) => retries)).toEqual([0, 0, 50, 0, 0, 0, 50, 0, 0, 0])
      expect(result.latency.p99).toBeNaN()
    })
  )

  it.effect("tell a fallback's answer from the dependency's", () =>
    Effect.gen(function* () {
      const withFallback = Effect.map(timeoutOnly, (policy) => ({
        protect: policy.protectWith({ fallback: () => Effect.succeed("stale") })
      }))
      const result = yield* Simulator.run(withFallback, { ...outage, faults: [{ until: "5s", hangs: 1 }] })
      expect(result).toMatchObject({ degraded: 500, succeeded: 1500, successRate: 0.75 })
    })
  )

  it.effect("count a caller who leaves as timed out", () =>
    Effect.gen(function* () {
      const load = { ...evenly(10), patience: 200 }
      const result = yield* Simulator.run(timeoutOnly, { duration: "1s", dependency: { latency: 500 }, load })
      expect(result).toMatchObject({ timedOut: 10, latencyOfAll: { max: 200 } })
    })
  )
})
