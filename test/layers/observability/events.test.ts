import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Logger, Stream, Tracer } from "effect"
import { TestClock } from "effect/testing"
import { Fallback, Policy } from "effect-resilience"
import { Adapter } from "effect-resilience/extend"
import { Observability } from "effect-resilience/layers/observability"
import { down, type Line, observed, quickBreaker, times } from "./support.ts"

const start = <A, E>(effect: Effect.Effect<A, E>) => Effect.forkChild(effect, { startImmediately: true })
const risk = Policy.make({ name: "risk", circuitBreaker: quickBreaker })
const retrying = Policy.make({ name: "api", idempotent: true, timeout: "1 second", retry: { maxAttempts: 2 } })
const orZero = { fallback: Fallback.value(0, { on: ["Down"] }) }
const recent = Observability.Observability.use((observability) => observability.recentEvents)

describe("events", () => {
  it.effect("of every policy come in one stream, with their time and correlation id", () =>
    Effect.gen(function* () {
      const { events } = yield* Observability.Observability
      const heard = yield* start(Stream.runCollect(Stream.take(events, 7)))
      yield* start((yield* retrying).protectWith(orZero)(Effect.never))
      yield* TestClock.adjust("5 seconds")
      yield* times(4, (yield* risk).protect(down)).pipe(Effect.annotateLogs("correlationId", "c-1"))
      expect(yield* Fiber.join(heard)).toMatchObject([
        { _tag: "Expired", policy: "api", time: 1000, correlationId: undefined },
        { _tag: "Retrying", attempt: 1 },
        { _tag: "Expired" },
        { _tag: "RetryStopped", reason: "Exhausted" },
        { _tag: "FellBack" },
        { _tag: "Transition", policy: "risk", to: "Open", time: 5000, correlationId: "c-1" },
        { _tag: "Refused" }
      ])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("reach no call through a subscriber that hangs or dies", () =>
    Effect.gen(function* () {
      const { events } = yield* Observability.Observability
      yield* start(Stream.runForEach(events, () => Effect.never))
      yield* start(Stream.runForEach(events, () => Effect.die("bug")))
      const policy = yield* risk
      yield* times(5000, policy.protect(down))
      expect(yield* Effect.flip(policy.protect(down))).toMatchObject({ _tag: "CircuitOpen" })
    }).pipe(Effect.provide(observed()))
  )

  it.effect("keep the transition in view under a flood of refusals", () =>
    Effect.gen(function* () {
      yield* times(5003, (yield* risk).protectWith({ key: "eu" })(down))
      expect(yield* recent).toMatchObject([
        { type: "Transition", key: "eu", count: 1, details: { to: "Open" }, error: { type: "Down" } },
        { type: "Refused", key: "eu", count: 5000, error: { type: "CircuitOpen" } }
      ])
    }).pipe(Effect.provide(observed({ recentEvents: 2 })))
  )

  it.effect("are counted together only for the same error, and for ten seconds", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "api" })
      const fail = (_tag: string, key: string) =>
        policy.protectWith({ key, fallback: Fallback.value(0, { on: ["A", "B"] }) })(Effect.fail({ _tag }))
      yield* Effect.all([
        fail("A", "x"),
        fail("B", "x"),
        fail("A", "y"),
        TestClock.adjust("10 seconds"),
        fail("A", "x")
      ])
      expect((yield* recent).map(({ error, key, count }) => [error?.type, key, count])).toEqual([
        ["A", undefined, 2],
        ["B", "x", 1],
        ["A", "x", 1]
      ])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("say why an adaptive limit moved, and where it ended up", () =>
    Effect.gen(function* () {
      const policy = yield* Policy.make({ name: "busy", bulkhead: { maxConcurrent: "adaptive", initialLimit: 50 } })
      const call = policy.protect(Effect.sleep("100 millis"))
      yield* times(2, Effect.andThen(times(4, start(call)), TestClock.adjust("100 millis")))
      const moves = (yield* recent).filter(({ type }) => type === "LimitChanged")
      expect(moves).toMatchObject([
        { details: { from: 50, to: expect.toSatisfy((to: number) => to < 20), reason: "Demand" } }
      ])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("do not say that a limit moved from 1000 to 1000", () =>
    Effect.gen(function* () {
      const policy = Adapter.inspect(yield* Policy.make({ name: "busy" }))
      const move = { _tag: "LimitChanged", policy: "busy", key: undefined, reason: "Demand" }
      policy.emit({ ...move, from: 1000, to: 900 })
      policy.emit({ ...move, from: 900, to: 1000 })
      expect(yield* recent).toMatchObject([{ summary: "Limit moved and came back to 1000: following demand" }])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("are kept up to the bound, the newest last", () =>
    Effect.gen(function* () {
      const { circuitBreaker } = yield* risk
      for (let key = 0; key < 100; key++) yield* circuitBreaker.forKey(`${key}`).forceOpen
      expect((yield* recent).map(({ key }) => key)).toEqual(["97", "98", "99"])
    }).pipe(Effect.provide(observed({ recentEvents: 3 })))
  )

  it.effect("survive an error whose message throws", () =>
    Effect.gen(function* () {
      const error = Object.defineProperty(new RangeError(), "message", { get: () => JSON.parse("{") })
      const policy = yield* risk
      yield* times(2, policy.protect(Effect.fail(error)))
      expect((yield* Effect.flip(policy.protect(Effect.fail(error)))) === error).toBe(true)
      expect(yield* recent).toMatchObject([{ type: "Transition", error: { type: "RangeError" } }])
    }).pipe(Effect.provide(observed()))
  )
})

describe("logs", () => {
  it.effect("give a transition's and a fallback's policy, operation, duration, error and correlation id", () => {
    const lines: Array<Line> = []
    return Effect.gen(function* () {
      const policy = yield* risk
      yield* times(2, policy.protect(down))
      const call = policy.protectWith(orZero)(Effect.delay(down, "250 millis"))
      yield* start(call.pipe(Effect.withSpan("score"), Effect.annotateLogs("correlationId", "c-1")))
      yield* TestClock.adjust("250 millis")
      const common = {
        level: "Warn",
        policy: "risk",
        operation: "score",
        durationMillis: 250,
        error: "Down",
        correlationId: "c-1"
      }
      expect(lines).toMatchObject([
        { ...common, message: "Breaker opened for 10 s: too many calls failed", from: "Closed", to: "Open" },
        { ...common, message: "Answered by the fallback", errorMessage: "card 4111 was declined" }
      ])
    }).pipe(Effect.provide(observed({}, lines)))
  })

  it.effect("are bounded in rate, say how many were left out, and never lose a transition to fallbacks", () => {
    const lines: Array<Line> = []
    return Effect.gen(function* () {
      const call = (yield* risk).protectWith(orZero)(down)
      yield* times(1000, call)
      expect(lines.map(({ to }) => to ?? "fallback")).toEqual(["fallback", "Open"])
      yield* TestClock.adjust("10 seconds")
      yield* call
      expect(lines.at(-1)).toMatchObject({ message: "Answered by the fallback", suppressed: 999 })
    }).pipe(Effect.provide(observed({}, lines)))
  })

  it.effect("are bounded when a thousand keys open at once", () => {
    const lines: Array<Line> = []
    return Effect.gen(function* () {
      const policy = yield* risk
      for (let key = 0; key < 1000; key++) yield* times(3, policy.protectWith({ key: `${key}` })(down))
      expect(lines).toHaveLength(20)
    }).pipe(Effect.provide(observed({}, lines)))
  })

  it.effect("can be turned off", () => {
    const lines: Array<Line> = []
    return Effect.gen(function* () {
      yield* times(5, (yield* risk).protectWith(orZero)(down))
      expect(lines).toEqual([])
    }).pipe(Effect.provide(observed({ logs: false }, lines)))
  })

  it.effect("do not fail a call when the logger throws", () =>
    Effect.gen(function* () {
      const broken = Logger.layer([Logger.make(() => JSON.parse("{"))])
      expect(yield* Effect.provide((yield* risk).protectWith(orZero)(down), broken)).toBe(0)
    }).pipe(Effect.provide(observed()))
  )
})

describe("traces", () => {
  const spanEvents = <E>(effect: Effect.Effect<unknown, E>) =>
    Effect.useSpan("caller", (span) =>
      Effect.map(Effect.withParentSpan(effect, span), () =>
        (span as Tracer.NativeSpan).events.map(([name, , attributes]) => ({ name, ...attributes }))
      )
    )

  it.effect("show attempts and decisions on the caller's span", () =>
    Effect.gen(function* () {
      const traced = yield* start(spanEvents((yield* retrying).protectWith(orZero)(down)))
      yield* TestClock.adjust("1 second")
      expect(yield* Fiber.join(traced)).toMatchObject([
        { name: "resilience.Attempt", policy: "api", attempt: 1 },
        { name: "resilience.Retrying", error: "Down", delayMillis: expect.any(Number) },
        { name: "resilience.Attempt", attempt: 2 },
        { name: "resilience.RetryStopped", reason: "Exhausted" },
        { name: "resilience.Ended", kind: "failed", attempts: 2 },
        { name: "resilience.FellBack", error: "Down" }
      ])
    }).pipe(Effect.provide(observed()))
  )

  it.effect("do not grow a long-lived span without end", () =>
    Effect.gen(function* () {
      expect(yield* spanEvents(times(1000, (yield* risk).protect(Effect.void)))).toHaveLength(128)
    }).pipe(Effect.provide(observed()))
  )

  it.effect("do not fail a call when the tracer throws", () =>
    Effect.gen(function* () {
      const broken = Tracer.make({
        span: (options) => Object.assign(new Tracer.NativeSpan(options), { event: () => JSON.parse("{") })
      })
      const call = (yield* risk).protect(Effect.succeed(1))
      expect(yield* call.pipe(Effect.withSpan("caller"), Effect.withTracer(broken))).toBe(1)
    }).pipe(Effect.provide(observed()))
  )
})
