import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Config, ConfigProvider, Effect, Fiber, Layer, Schema } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { CircuitBreaker, Fallback, Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { Script, TestPolicy } from "effect-resilience/testing"
import { temporaryFolder } from "../../support/databases.ts"

class Risk extends Policy.Service<Risk>()("risk", {
  idempotent: true,
  timeout: "1 second",
  deadline: "2 seconds",
  retry: {},
  circuitBreaker: { probes: 1, openFor: "10 seconds" },
  bulkhead: { maxConcurrent: 1 },
  rateLimit: { limit: 10, per: "1 hour" }
}) {}

describe("passThrough", () => {
  const passingThrough = Effect.provide(TestPolicy.passThrough(Risk))

  it.effect("runs each call once, with no limit, timeout or breaker", () =>
    Effect.gen(function* () {
      const slowFailure = yield* Script.make([Effect.delay(Effect.fail("down"), "1 minute")])
      const call = Effect.flip(Risk.protect(slowFailure.call))
      const calls = yield* Effect.forkChild(Effect.replicateEffect(call, 50, { concurrency: "unbounded" }))
      yield* TestClock.adjust("1 minute")
      expect(yield* Fiber.join(calls)).toEqual(Array(50).fill("down"))
      expect(yield* slowFailure.count).toBe(50)
      const risk = yield* Risk
      expect([risk.name, yield* risk.circuitBreaker.state]).toEqual(["risk", "Closed"])
    }).pipe(passingThrough)
  )

  it.live("keeps `expected`, so that an outbox still returns a business error", () => {
    class Cases extends Policy.Service<Cases>()("cases", { expected: ["NoSuchCase"] }) {}
    const error = { _tag: "NoSuchCase" }
    return Effect.gen(function* () {
      const deliver = () => Effect.fail(error)
      const store = yield* Layer.build(
        OutboxStore.layerSqlite({ filename: join(yield* temporaryFolder, "outbox.sqlite") })
      )
      const options = { name: "notices", policy: Cases, schema: Schema.String, deliver }
      const outbox = yield* Effect.provide(Outbox.make(options), store)
      expect(yield* Effect.flip(outbox.send("a"))).toBe(error)
    }).pipe(Effect.provide(TestPolicy.passThrough(Cases)))
  })

  it.effect("keeps the call's fallback, which its type promises", () =>
    Effect.gen(function* () {
      const fallback = Fallback.value("stale", { on: ["Down"] })
      expect(yield* Effect.fail({ _tag: "Down" as const }).pipe(Risk.protectWith({ fallback }))).toBe("stale")
    }).pipe(passingThrough)
  )

  it.effect("needs nothing that the real Layer needs, and ignores the environment", () =>
    Effect.gen(function* () {
      class Tuned extends Policy.Service<Tuned>()(
        "tuned",
        Effect.map(Config.Int("UNSET"), (timeout) => ({ timeout }))
      ) {}
      const environment = ConfigProvider.fromEnv({ env: { RESILIENCE_TUNED_TIMEOUT: "soon" } })
      const answer = yield* Tuned.protect(Effect.succeed(1)).pipe(
        Effect.provide(TestPolicy.passThrough(Tuned)),
        Effect.provideService(ConfigProvider.ConfigProvider, environment)
      )
      expect(answer).toBe(1)
    })
  )

  it.effect("serves the HTTP client too", () =>
    Effect.gen(function* () {
      const server = yield* Script.make([Effect.sync(() => new Response("busy", { status: 503 }))])
      const client = HttpClient.make((request) =>
        Effect.map(server.call, (response) => HttpClientResponse.fromWeb(request, response))
      )
      const response = yield* ResilientClient.withPolicy(client, yield* Risk).get("http://127.0.0.1/")
      expect([response.status, yield* response.text, yield* server.count]).toEqual([503, "busy", 1])
    }).pipe(passingThrough)
  )
})

describe("setBreaker", () => {
  it.effect.each(["Closed", "Open", "HalfOpen", "ForcedOpen", "Disabled", "MetricsOnly"] as const)(
    "puts a breaker in %s",
    (state) =>
      Effect.gen(function* () {
        const breaker = yield* CircuitBreaker.make({ initialState: state === "Closed" ? "ForcedOpen" : "Closed" })
        yield* TestPolicy.setBreaker(breaker, state)
        expect(yield* breaker.state).toBe(state)
        expect(yield* Effect.isFailure(breaker.protect(Effect.void))).toBe(state === "Open" || state === "ForcedOpen")
      })
  )

  it.effect("leaves an open breaker to recover by itself", () =>
    Effect.gen(function* () {
      yield* TestPolicy.setBreaker(Risk, "Open")
      yield* TestClock.adjust(9999)
      expect((yield* Effect.flip(Risk.protect(Effect.void)))._tag).toBe("CircuitOpen")
      yield* TestClock.adjust(1)
      yield* Risk.protect(Effect.void)
      expect(yield* (yield* Risk).circuitBreaker.state).toBe("Closed")
    }).pipe(Effect.provide(Risk.layer))
  )

  it.effect("opens one key, for as long as it is told", () =>
    Effect.gen(function* () {
      const { circuitBreaker } = yield* Risk
      const states = Effect.all([circuitBreaker.forKey("eu").state, circuitBreaker.forKey("us").state])
      yield* TestPolicy.setBreaker(Risk, "Open", { key: "eu", openFor: "1 second" })
      expect(yield* states).toEqual(["Open", "Closed"])
      yield* TestClock.adjust("1 second")
      expect(yield* states).toEqual(["HalfOpen", "Closed"])
    }).pipe(Effect.provide(Risk.layer))
  )

  it.effect("says so if the policy has no breaker", () =>
    Effect.gen(function* () {
      const exit = yield* Effect.exit(TestPolicy.setBreaker(yield* Policy.make({ name: "plain" }), "Open"))
      expect(String(exit)).toContain("one that has a circuit breaker")
    })
  )
})
