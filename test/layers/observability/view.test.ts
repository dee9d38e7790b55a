import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { Bulkhead, Deadline, Policy, RateLimiter, Timeout } from "effect-resilience"
import { Extension } from "effect-resilience/extend"
import { Durations } from "../../../layers/observability/dashboard/Durations.ts"
import type { View } from "../../../layers/observability/dashboard/view.ts"
import { serveAdmin } from "./adminServer.ts"
import { down, observed, quickBreaker, times } from "./support.ts"

const tick = TestClock.adjust("1 second")

const viewer = Effect.map(
  serveAdmin(),
  ({ request }) =>
    (query = "") =>
      Effect.map(request(`/resilience/view${query}`), ({ json }) => json as View)
)

const plot = ({ detail }: View, title: string) => {
  const chart = detail?.charts.find((chart) => chart.title.startsWith(title))
  return Object.fromEntries(chart?.series.map(({ label }, i) => [label, chart.values[i]]) ?? [])
}

describe("the dashboard's view", () => {
  it.effect("plots each second's traffic, latency, failure rate and concurrency, and when the breaker was open", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "risk", circuitBreaker: quickBreaker, bulkhead: { maxConcurrent: 9 } })
      const view = yield* viewer
      yield* times(4, Effect.forkChild(policy.protect(Effect.sleep("1500 millis")), { startImmediately: true }))
      yield* times(2, tick)
      yield* times(7, policy.protect(down))
      yield* times(2, tick)
      const shown = yield* view()
      expect(plot(shown, "Calls")).toEqual({ Succeeded: [0, 4, 0, 0], Failed: [0, 0, 2, 0], Refused: [0, 0, 5, 0] })
      expect(plot(shown, "Latency").p95).toEqual([null, 1500, 0, null])
      expect(plot(shown, "Failure")).toEqual({ Failed: [null, 0, 0.6667, 0.6667], "opens at": [0.5, 0.5, 0.5, 0.5] })
      expect(plot(shown, "Concurrency")).toEqual({ "In flight": [4, 0, 0, 0], Limit: [9, 9, 9, 9] })
      expect(shown.detail?.states).toEqual([{ state: "Open", from: 2, to: 4 }])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("puts the sickest first, says what is wrong with each, and drops what has closed", () =>
    Effect.gen(function* () {
      const view = yield* viewer
      const fine = yield* Policy.make({ name: "fine" })
      const sms = yield* RateLimiter.make({ name: "sms", limit: 1, per: "1 minute" })
      const hosts = yield* Policy.make({ name: "hosts", circuitBreaker: quickBreaker })
      yield* Effect.scoped(Effect.andThen(Policy.make({ name: "gone" }), tick))
      yield* times(3, Effect.all([fine.protect(Effect.void), sms.protect(Effect.void)]))
      yield* hosts.protectWith({ key: "us" })(Effect.void)
      yield* times(3, hosts.protectWith({ key: "eu" })(down))
      yield* tick
      const { rows, detail } = yield* view()
      expect(rows.map(({ name, status }) => `${name}: ${status.label}`)).toEqual([
        "hosts: Open",
        "sms: Refusing",
        "fine: Healthy"
      ])
      expect(detail?.health.what).toBe('The breaker refuses calls for key "eu".')
      expect(yield* view("?show=sms&events=shown")).toMatchObject({
        detail: { name: "sms" },
        events: [{ name: "sms", count: 2 }]
      })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("does not call a policy idle while its calls hang", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "risk" })
      const view = yield* viewer
      yield* times(2, Effect.forkChild(policy.protect(Effect.never), { startImmediately: true }))
      yield* tick
      const shown = yield* view()
      expect([shown.detail?.status.label, plot(shown, "Concurrency")]).toEqual(["Busy", { "In flight": [2] }])
    }).pipe(Effect.provide(observed()))
  )

  it.effect.each([
    ["a deadline around them ends", Deadline.within(500), "Timing out", { "Timed out": [2] }],
    ["a timeout around them ends", Timeout.after(500), "Timing out", { "Timed out": [2] }],
    ["their callers leave", Deadline.within(5000), "No answers", { "Abandoned or ignored": [2] }]
  ] as const)("does not call a guard healthy when its calls hang until %s", ([, limit, label, traffic]) =>
    Effect.gen(function* () {
      const guard = yield* Bulkhead.make({ name: "server" })
      const view = yield* viewer
      const call = Effect.exit(limit(guard.protect(Effect.never)))
      const calls = yield* Effect.forkChild(Effect.all([call, call], { concurrency: 2 }))
      yield* Effect.all([TestClock.adjust(700), Fiber.interrupt(calls), TestClock.adjust(300)])
      const shown = yield* view()
      expect([shown.detail?.status.label, plot(shown, "Calls")]).toMatchObject([label, traffic])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("does not call a failing policy well between its rare calls", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "reports", circuitBreaker: {} })
      const view = yield* viewer
      const verdictAfter = (seconds: number, call: Effect.Effect<unknown, unknown>) =>
        times(1, call).pipe(
          Effect.andThen(times(seconds, tick)),
          Effect.andThen(view()),
          Effect.map(({ detail }) => `${detail?.status.label}: ${detail?.health.what}`)
        )
      const idle = "Idle: No calls in the last few seconds."
      expect(yield* verdictAfter(21, policy.protect(down))).toBe("Failing: The last call, 21 s ago, failed.")
      expect(yield* verdictAfter(10, policy.protect(Effect.void))).toBe(idle)
      expect(yield* verdictAfter(61, policy.protect(down))).toBe("Waiting for calls: The last call, 61 s ago, failed.")
    }).pipe(Effect.provide(observed()))
  )

  it.effect("says when an outbox, Redis or the policy file is in trouble", () =>
    Effect.gen(function* () {
      const readings = {
        Configuration: { applied: 1, rejected: 1, valid: false },
        Outbox: { depth: 9, dead: 1, capacity: 10, oldestAgeMillis: 0, accepted: 10, delivered: 0, refused: 0 },
        Redis: { sharing: false, whenAway: "local", commands: 3, failures: 3, localDecisions: 8 }
      }
      for (const [kind, reading] of Object.entries(readings)) {
        const member = { kind, name: kind, read: () => reading }
        yield* (yield* Extension.registry).join(member)
      }
      const { rows } = yield* (yield* viewer)()
      expect(rows.map(({ status }) => status.label)).toEqual(["Full", "Not sharing", "Rejected"])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("keeps five minutes", () =>
    Effect.gen(function* () {
      yield* Policy.make({ name: "risk" })
      const view = yield* viewer
      yield* TestClock.adjust("6 minutes")
      expect((yield* view()).detail).toMatchObject({ times: { length: 300 }, span: [61, 360] })
    }).pipe(Effect.provide(observed()))
  )

  it("takes percentiles from the whole of a busy second", () => {
    const durations = new Durations()
    for (let millis = 1; millis <= 100_000; millis++) durations.add(millis)
    expect(durations.take()).toEqual({
      p50: expect.closeTo(50_000, -3),
      p95: expect.closeTo(95_000, -3),
      p99: expect.closeTo(99_000, -3),
      recentP95: expect.closeTo(95_000, -3)
    })
  })
})
