import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { HttpRouter } from "effect/http"
import { TestClock } from "effect/testing"
import { CircuitBreaker } from "effect-resilience"
import type { ResilientServer } from "effect-resilience/layers/http"
import { inMemory, json, ok, onSocket } from "./support.ts"

const checking = (dependencies: Record<string, ResilientServer.Dependency>) =>
  inMemory(Layer.empty, { health: { dependencies } })

describe("health", () => {
  it.effect("stays live with a breaker open, and turns unready only for a critical dependency", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make({ initialState: "ForcedOpen" })
      const check = Effect.map(breaker.state, (state) => state === "Closed")

      const optional = yield* checking({ risk: { check }, db: { check: Effect.void, critical: true } })
      const degraded = yield* optional.send("/health/ready")
      expect(degraded.status).toBe(200)
      expect(yield* json(degraded)).toEqual({ status: "degraded", dependencies: { risk: "down", db: "up" } })

      const { send } = yield* checking({ risk: { check, critical: true } })
      expect([(yield* send("/health/live")).status, (yield* send("/health/ready")).status]).toEqual([200, 503])
      yield* Effect.andThen(breaker.reset, TestClock.adjust("1 second"))
      expect(yield* json(yield* send("/health/ready"))).toEqual({ status: "ready", dependencies: { risk: "up" } })
    })
  )

  it.effect("counts a check that fails, dies or hangs as down, and shows no cause", () =>
    Effect.gen(function* () {
      const checks = {
        a: { check: Effect.fail("secret") },
        b: { check: Effect.die("secret") },
        c: { check: Effect.never }
      }
      const pending = yield* (yield* checking(checks)).begin("/health/ready")
      yield* TestClock.adjust("1 second")
      expect(yield* json(yield* pending)).toEqual({
        status: "degraded",
        dependencies: { a: "down", b: "down", c: "down" }
      })
    })
  )

  it.effect("answers in 250 ms whatever an optional check does, and learns that a slow one is up", () =>
    Effect.gen(function* () {
      const { begin } = yield* checking({
        stuck: { check: Effect.uninterruptible(Effect.never) },
        slow: { check: Effect.sleep("600 millis") }
      })
      for (const slow of ["down", "up"]) {
        const pending = yield* begin("/health/ready")
        yield* TestClock.adjust("250 millis")
        expect(yield* json(yield* pending)).toEqual({ status: "degraded", dependencies: { stuck: "down", slow } })
        yield* TestClock.adjust("10 seconds")
      }
    })
  )

  it.effect("waits for a slow critical check", () =>
    Effect.gen(function* () {
      const { begin } = yield* checking({ db: { check: Effect.sleep("900 millis"), critical: true } })
      const pending = yield* begin("/health/ready")
      yield* TestClock.adjust("900 millis")
      expect((yield* pending).status).toBe(200)
    })
  )

  it.live("answers a probe while an optional check hangs, however long that check may run", () =>
    Effect.gen(function* () {
      const health = { dependencies: { mail: { check: Effect.never } }, checkTimeout: "10 seconds" } as const
      const { send } = yield* onSocket(Layer.empty, { health })
      const response = yield* send("/health/ready", { signal: AbortSignal.timeout(4_000) })
      expect([response.status, yield* json(response)]).toMatchObject([200, { status: "degraded" }])
    })
  )

  it.effect("runs a check once a second, however often it is asked", () =>
    Effect.gen(function* () {
      let runs = 0
      const { send } = yield* checking({ db: { check: Effect.sync(() => ++runs) } })
      yield* Effect.replicateEffect(send("/health/ready"), 50, { concurrency: 10 })
      expect(runs).toBe(1)
    })
  )

  it.effect("can move, or be left out", () =>
    Effect.gen(function* () {
      const routes = HttpRouter.add("GET", "/", ok)
      const moved = yield* inMemory(routes, { health: { live: "/livez" } })
      expect([(yield* moved.send("/livez")).status, (yield* moved.send("/health/live")).status]).toEqual([200, 404])
      expect((yield* (yield* inMemory(routes, { health: false })).send("/health/ready")).status).toBe(404)
    })
  )
})
