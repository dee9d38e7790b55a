import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Metric } from "effect"
import { OtlpMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { Bulkhead, CircuitBreaker, Fallback, Policy, Timeout, WorkQueue } from "effect-resilience"
import { Observability } from "effect-resilience/layers/observability"
import { engineOf } from "../../../src/engine/handle.ts"
import { Down, down, observed, ownMetrics, quickBreaker, scrape, times } from "./support.ts"

const start = <A, E>(effect: Effect.Effect<A, E>) => Effect.forkChild(effect, { startImmediately: true })
const successes = (name: string) => `resilience_calls_total{name="${name}",type="policy",kind="successful"}`

describe("wiring", () => {
  class Risk extends Policy.Service<Risk>()("risk", {}) {}
  const wirings = {
    "provided below": () => Layer.provide(Risk.layer, Observability.layer()),
    "provided above": () => Layer.provideMerge(Observability.layer(), Risk.layer),
    "merged before": () => Layer.mergeAll(Observability.layer(), Risk.layer),
    "merged after": () => Layer.mergeAll(Risk.layer, Observability.layer())
  }
  for (const [how, wire] of Object.entries(wirings)) {
    it.effect(`reaches a policy, and one built later, when ${how}`, () =>
      Effect.gen(function* () {
        yield* Risk.protect(Effect.void)
        yield* (yield* Policy.make({ name: "later" })).protect(Effect.void)
        expect(yield* scrape).toMatchObject({ [successes("risk")]: 1, [successes("later")]: 1 })
      }).pipe(Effect.provide(Layer.provideMerge(wire(), ownMetrics())))
    )
  }

  it.effect("refuses to be built twice, which would count everything twice", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Layer.build(Layer.mergeAll(observed(), observed())))
      expect(error.message).toContain("call Observability.layer() once")
    })
  )

  it.effect("names each bad option", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Layer.build(observed({ prefix: "a b", buckets: [5, -1], recentEvents: 0 })))
      expect(error.problems.map(({ option }) => option)).toEqual(["prefix", "buckets", "recentEvents"])
    })
  )
})

describe("metrics", () => {
  it.effect("follow a breaker under Resilience4j's names", () =>
    Effect.gen(function* () {
      const slowCall = { after: "1 second", rate: 1 } as const
      const breaker = yield* CircuitBreaker.make({ name: "db", ...quickBreaker, slowCall })
      const slow = yield* start(breaker.protect(Effect.sleep("2 seconds")))
      yield* TestClock.adjust("2 seconds")
      yield* Fiber.join(slow)
      expect(yield* scrape).toMatchObject({ 'resilience4j_circuitbreaker_failure_rate{name="db"}': -1 })

      yield* times(7, breaker.protect(down))
      expect(yield* scrape).toMatchObject({
        'resilience4j_circuitbreaker_state{name="db",state="open"}': 1,
        'resilience4j_circuitbreaker_state{name="db",state="closed"}': 0,
        'resilience4j_circuitbreaker_calls_seconds_count{name="db",kind="successful"}': 1,
        'resilience4j_circuitbreaker_calls_seconds_sum{name="db",kind="successful"}': 2,
        'resilience4j_circuitbreaker_calls_seconds_max{name="db",kind="successful"}': 2,
        'resilience4j_circuitbreaker_calls_seconds_bucket{name="db",kind="successful",le="1"}': 0,
        'resilience4j_circuitbreaker_calls_seconds_bucket{name="db",kind="successful",le="2.5"}': 1,
        'resilience4j_circuitbreaker_calls_seconds_count{name="db",kind="failed"}': 2,
        'resilience4j_circuitbreaker_not_permitted_calls_total{name="db",kind="not_permitted"}': 5,
        'resilience4j_circuitbreaker_buffered_calls{name="db",kind="failed"}': 2,
        'resilience4j_circuitbreaker_slow_calls{name="db",kind="successful"}': 1,
        'resilience4j_circuitbreaker_failure_rate{name="db"}': expect.closeTo(66.67),
        'resilience4j_circuitbreaker_slow_call_rate{name="db"}': expect.closeTo(33.33),
        'resilience4j_refusals_total{name="db",type="circuitbreaker",reason="circuit_open"}': 5
      })

      yield* TestClock.adjust("1 minute")
      expect(yield* scrape).toMatchObject({ 'resilience4j_circuitbreaker_state{name="db",state="half_open"}': 1 })
      yield* times(1, breaker.protect(down))
      yield* TestClock.adjust("1 minute")
      expect(yield* scrape).toMatchObject({
        'resilience4j_circuitbreaker_openings_total{name="db",from="closed"}': 1,
        'resilience4j_circuitbreaker_openings_total{name="db",from="half_open"}': 1,
        'resilience4j_circuitbreaker_calls_seconds_max{name="db",kind="successful"}': 0
      })
    }).pipe(Effect.provide(observed({ prefix: "resilience4j" })))
  )

  it.effect("count retries, timeouts, fallbacks and callers who leave", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({
        name: "api",
        idempotent: true,
        timeout: "1 second",
        retry: { maxAttempts: 2 }
      })
      let attempts = 0
      yield* start(policy.protect(Effect.suspend(() => (attempts++ === 0 ? down : Effect.void))))
      yield* start(policy.protectWith({ fallback: Fallback.value(0) })(Effect.never))
      yield* Fiber.interrupt(yield* start(policy.protect(Effect.never)))
      yield* times(1, policy.protect(Effect.die("bug")))
      yield* TestClock.adjust("3 seconds")
      const calls = (kind: string) => `resilience_calls_total{name="api",type="policy",kind="${kind}"}`
      expect(yield* scrape).toMatchObject({
        [calls("successful")]: 1,
        [calls("timeout")]: 1,
        [calls("ignored")]: 1,
        [calls("failed")]: 1,
        'resilience_retry_calls_total{name="api",kind="successful_with_retry"}': 1,
        'resilience_retry_calls_total{name="api",kind="failed_with_retry"}': 1,
        'resilience_retry_calls_total{name="api",kind="failed_without_retry"}': 1,
        'resilience_retry_retries_total{name="api"}': 2,
        'resilience_retry_budget_remaining{name="api"}': (yield* policy.snapshot).budget,
        'resilience_timelimiter_calls_total{name="api",kind="timeout"}': 2,
        'resilience_fallback_calls_total{name="api"}': 1,
        'resilience_call_duration_seconds_bucket{name="api",type="policy",le="1"}': 3,
        'resilience_call_duration_seconds_count{name="api",type="policy"}': 4
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("count a deadline that passes", () =>
    Effect.gen(function* () {
      yield* start((yield* Policy.make({ name: "api", deadline: "1 second" })).protect(Effect.never))
      yield* TestClock.adjust("1 second")
      expect(yield* scrape).toMatchObject({
        'resilience_deadline_exceeded_total{name="api"}': 1,
        'resilience_calls_total{name="api",type="policy",kind="timeout"}': 1
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("show a bulkhead's permits, queue and wait, and a rate limit's permits", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({
        name: "db",
        bulkhead: { maxConcurrent: 1, maxQueue: 1, maxWait: "5 seconds" },
        rateLimit: { limit: 2, per: "1 minute" }
      })
      yield* times(3, start(policy.protect(Effect.sleep("2 seconds"))))
      expect(yield* scrape).toMatchObject({
        'resilience_bulkhead_max_allowed_concurrent_calls{name="db"}': 1,
        'resilience_bulkhead_available_concurrent_calls{name="db"}': 0,
        'resilience_bulkhead_in_flight_calls{name="db"}': 1,
        'resilience_bulkhead_queue_depth{name="db"}': 1,
        'resilience_bulkhead_refused_calls_total{name="db"}': 1,
        'resilience_ratelimiter_available_permissions{name="db"}': 1
      })
      yield* times(3, TestClock.adjust("2 seconds"))
      yield* times(1, policy.protect(Effect.void))
      expect(yield* scrape).toMatchObject({
        'resilience_bulkhead_waits_total{name="db"}': 1,
        'resilience_bulkhead_wait_seconds_total{name="db"}': 2,
        'resilience_ratelimiter_calls_total{name="db",kind="permitted"}': 2,
        'resilience_ratelimiter_calls_total{name="db",kind="refused"}': 1,
        'resilience_calls_total{name="db",type="policy",kind="refused"}': 2
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("count hedges, and show the throttle and an adaptive limit at work", () =>
    Effect.gen(function* () {
      const hedged = yield* Policy.make({ name: "search", idempotent: true, hedge: { after: "50 millis" } })
      let attempts = 0
      yield* start(hedged.protect(Effect.suspend(() => (attempts++ === 0 ? Effect.never : Effect.sleep(10)))))
      yield* times(2, TestClock.adjust("50 millis"))
      const busy = yield* Policy.make({ name: "busy", throttle: {}, bulkhead: { maxConcurrent: "adaptive" } })
      const refusals = times(100, busy.protect(Effect.fail({ status: 429 })))
      yield* times(4, Effect.andThen(refusals, TestClock.adjust("1 second")))
      const { throttle, bulkhead } = yield* busy.snapshot
      expect(throttle?.refused).toBeGreaterThan(0)
      expect(yield* scrape).toMatchObject({
        [successes("search")]: 1,
        'resilience_hedge_attempts_total{name="search"}': 1,
        'resilience_hedge_wins_total{name="search"}': 1,
        'resilience_call_duration_seconds_sum{name="search",type="policy"}': 0.06,
        'resilience_refusals_total{name="busy",type="policy",reason="throttled"}': throttle?.refused,
        'resilience_throttle_refusal_ratio{name="busy"}': throttle?.refusalChance,
        'resilience_bulkhead_max_allowed_concurrent_calls{name="busy"}': bulkhead?.limit
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("show a work queue as Resilience4j's thread-pool bulkhead", () =>
    Effect.gen(function* () {
      const queue = yield* WorkQueue.make({ name: "exports", workers: 2, maxQueue: 3 })
      yield* times(6, queue.submit(Effect.sleep("1 second")))
      expect(yield* scrape).toMatchObject({
        'resilience4j_bulkhead_queue_depth{name="exports"}': 3,
        'resilience4j_bulkhead_active_thread_count{name="exports"}': 2,
        'resilience4j_workqueue_jobs_total{name="exports",kind="refused"}': 1
      })
      yield* times(6, TestClock.adjust("1 second"))
      expect(yield* scrape).toMatchObject({ 'resilience4j_workqueue_jobs_total{name="exports",kind="successful"}': 5 })
    }).pipe(Effect.provide(observed({ prefix: "resilience4j" })))
  )

  it.effect("count a fallback piped around a policy for that policy, and one around other work for none", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "api" })
      const orZero = Fallback.protect(Fallback.value(0, { on: ["Down"] }))
      yield* orZero(policy.protect(down))
      yield* orZero(down)
      yield* orZero(Effect.andThen(policy.protect(Effect.void), down))
      yield* orZero(Effect.catch(policy.protect(Effect.fail(new Down({ message: "own" }))), () => down))
      yield* start(Timeout.after(Effect.never, "1 second"))
      yield* TestClock.adjust("1 second")
      expect(yield* scrape).toMatchObject({
        'resilience_fallback_calls_total{name="api"}': 1,
        'resilience_fallback_calls_total{name="(no policy)"}': 3,
        'resilience_timelimiter_calls_total{name="(no policy)",kind="timeout"}': 1
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("export a shared pattern once, under its own name", () =>
    Effect.gen(function* () {
      const circuitBreaker = yield* CircuitBreaker.make({ name: "db" })
      for (const name of ["reads", "writes"]) yield* (yield* Policy.make({ name, circuitBreaker })).protect(Effect.void)
      const counts = Object.entries(yield* scrape).filter(([series]) =>
        /breaker_calls_seconds_count.*successful/.test(series)
      )
      expect(counts).toEqual([['resilience_circuitbreaker_calls_seconds_count{name="db",kind="successful"}', 2]])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("do not count a call twice when a pattern is piped around a policy of the same name", () =>
    Effect.gen(function* () {
      const bulkhead = yield* Bulkhead.make({ name: "db" })
      yield* bulkhead.protect((yield* Policy.make({ name: "db" })).protect(Effect.void))
      expect(yield* scrape).toMatchObject({ [successes("db")]: 1 })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("gain and lose a pattern's series at a reload, and keep their counts", () =>
    Effect.gen(function* () {
      class Api extends Policy.Configured<Api>()("api", { idempotent: true }) {}
      const policy = yield* Effect.provide(Api, yield* Layer.build(Api.layer))
      const engine = engineOf(policy)
      const reload = Effect.fnUntraced(function* (overrides: Record<string, unknown>) {
        yield* Effect.flatten(Effect.fromResult(engine.prepare(overrides)))
        engine.events.emit({ _tag: "Reloaded", policy: "api", key: undefined })
        yield* policy.protect(Effect.void)
        return yield* scrape
      })
      const closed = 'resilience_circuitbreaker_state{name="api",state="closed"}'
      expect(yield* reload({ circuitBreaker: {}, retry: {} })).toHaveProperty([closed], 1)
      expect(yield* reload({})).not.toHaveProperty([closed])
      expect(yield* reload({ circuitBreaker: {}, retry: {} })).toMatchObject({
        [successes("api")]: 3,
        'resilience_circuitbreaker_calls_seconds_count{name="api",kind="successful"}': 2,
        'resilience_retry_calls_total{name="api",kind="successful_without_retry"}': 2,
        'resilience_reloads_total{name="api",type="policy"}': 3
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("keep counting when a policy is replaced, while its gauges show the new one", () =>
    Effect.gen(function* () {
      const limit = 'resilience_bulkhead_max_allowed_concurrent_calls{name="db"}'
      const use = (maxConcurrent: number, calls: number) =>
        Effect.flatMap(Policy.make({ name: "db", bulkhead: { maxConcurrent } }), (db) =>
          times(calls, db.protect(Effect.void))
        )
      yield* Effect.scoped(use(5, 2))
      expect(yield* scrape).not.toHaveProperty([limit])
      yield* use(7, 1)
      expect(yield* scrape).toMatchObject({ [successes("db")]: 3, [limit]: 7 })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("leave their totals for an exporter that flushes after the Layer has closed", () =>
    Effect.gen(function* () {
      const call = Effect.flatMap(Policy.make({ name: "job" }), (policy) => policy.protect(Effect.void))
      yield* Effect.provide(Effect.scoped(call), Observability.layer())
      expect(yield* scrape).toMatchObject({ [successes("job")]: 1 })
    }).pipe(Effect.provide(ownMetrics()))
  )

  it.effect("have as many series for 10,000 keys and messages as for 10", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "hosts", circuitBreaker: quickBreaker, bulkhead: {} })
      const seriesAfter = Effect.fnUntraced(function* (keys: number) {
        for (let key = 0; key < keys; key++) {
          yield* Effect.exit(policy.protectWith({ key: `host-${key}` })(new Down({ message: `error ${key}` })))
        }
        return Object.keys(yield* scrape)
      })
      const few = yield* seriesAfter(10)
      expect(yield* seriesAfter(10_000)).toEqual(few)
    }).pipe(Effect.provide(observed()))
  )

  it.effect("stay bounded however many names come and go", () =>
    Effect.gen(function* () {
      const seriesAfter = Effect.fnUntraced(function* (prefix: string) {
        for (let i = 0; i < 150; i++) yield* Effect.scoped(CircuitBreaker.make({ name: `${prefix}${i}` }))
        return (yield* Metric.snapshot).length
      })
      const first = yield* seriesAfter("a")
      expect(yield* seriesAfter("b")).toBe(first)
      expect((yield* (yield* Observability.Observability).state).policies).toEqual([])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("stop at maxPolicies, with one warning", () => {
    const lines: Array<Record<string, unknown>> = []
    return Effect.gen(function* () {
      for (const name of ["a", "b", "c"]) yield* Policy.make({ name })
      expect(yield* scrape).not.toHaveProperty([successes("b")])
      expect(lines).toMatchObject([{ level: "Warn", policy: "b", message: expect.stringContaining("maxPolicies") }])
    }).pipe(Effect.provide(observed({ maxPolicies: 1 }, lines)))
  })

  it.effect("export through OTLP, with the given buckets", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "api" })
      yield* start(policy.protect(Effect.sleep("1 second")))
      yield* TestClock.adjust("1 second")
      const metrics = yield* OtlpMetrics.snapshot({ startTime: 0n })
      const named = (name: string) => metrics.find((metric) => metric.name === `resilience_${name}`)
      expect(named("calls_total")?.sum).toMatchObject({ isMonotonic: true, dataPoints: { 0: { asDouble: 1 } } })
      expect(named("call_duration_seconds")?.histogram?.dataPoints).toMatchObject([
        { explicitBounds: [0.5, 2], bucketCounts: [0, 1, 0], sum: 1, min: 1, max: 1 }
      ])
    }).pipe(Effect.provide(observed({ buckets: ["2 seconds", "500 millis"] })))
  )
})
