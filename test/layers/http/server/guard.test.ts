import { assert, describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Latch, Layer, Scheduler, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Guard, Idempotency, IdempotencyStore } from "effect-resilience/layers/http"
import { inMemory, json, ok, onSocket, settle, text, until } from "./support.ts"

const routesHeldBy = (latch: Latch.Latch) =>
  Layer.mergeAll(
    HttpRouter.add("GET", "/slow", Effect.as(latch.await, ok)),
    HttpRouter.add("GET", "/quick", ok),
    HttpRouter.add(
      "GET",
      "/stream",
      HttpServerResponse.stream(
        Stream.encodeText(Stream.concat(Stream.make("a"), Stream.fromEffect(Effect.as(latch.await, "b"))))
      )
    )
  )

describe("the overload guard", () => {
  it.effect("answers 503 with Retry-After when full, and serves again when a permit is free", () =>
    Effect.gen(function* () {
      const latch = yield* Latch.make()
      const { send, begin } = yield* inMemory(routesHeldBy(latch), { guard: { maxConcurrent: 1 } })
      const first = yield* begin("/slow")
      const refused = yield* send("/quick")
      expect([refused.status, refused.headers.get("retry-after")]).toEqual([503, "1"])
      expect(yield* json(refused)).toMatchObject({ code: "overloaded", retryable: true })
      yield* latch.open
      expect((yield* first).status).toBe(200)
      expect((yield* send("/quick")).status).toBe(200)
    })
  )

  it.effect("answers 429 to a caller past its share, and still serves others", () =>
    Effect.gen(function* () {
      const guard = { maxConcurrent: 5, perCaller: { maxConcurrent: 1 } }
      const { send, begin } = yield* inMemory(routesHeldBy(yield* Latch.make()), { guard })
      yield* begin("/slow")
      const refused = yield* send("/quick")
      expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "1"])
      expect(yield* json(refused)).toMatchObject({ code: "too-many-at-once" })
      expect((yield* send("/quick", { headers: { peer: "192.0.2.2" } })).status).toBe(200)
    })
  )

  it.effect("never sheds the health routes, or a route that is taken out of it", () =>
    Effect.gen(function* () {
      const { send, begin } = yield* inMemory(routesHeldBy(yield* Latch.make()), {
        guard: { maxConcurrent: 1 },
        routes: { "GET /quick": { guard: false } }
      })
      yield* begin("/slow")
      const paths = ["/health/live", "/health/ready?x=1", "/quick?x=1", "/stream", "/health/lively"]
      expect((yield* Effect.forEach(paths, (path) => send(path))).map(({ status }) => status)).toEqual([
        200, 200, 200, 503, 503
      ])
    })
  )

  it.effect("lets a request wait for maxWait, and frees the place of one whose client leaves", () =>
    Effect.gen(function* () {
      const guard = { maxConcurrent: 1, maxWait: "1 second", maxQueue: 1 } as const
      const { begin } = yield* inMemory(routesHeldBy(yield* Latch.make()), { guard })
      yield* begin("/slow")
      const leaver = new AbortController()
      const left = yield* begin("/quick", { signal: leaver.signal })
      leaver.abort()
      expect((yield* left).status).toBe(499)

      let status = 0
      const waiting = yield* begin("/quick")
      yield* Effect.forkChild(Effect.map(waiting, (response) => (status = response.status)))
      yield* Effect.andThen(TestClock.adjust(999), settle)
      expect(status).toBe(0)
      yield* TestClock.adjust(1)
      expect((yield* waiting).status).toBe(503)
    })
  )

  it.effect("guards only the routes that it is provided to", () =>
    Effect.gen(function* () {
      const guarded = Layer.provide(routesHeldBy(yield* Latch.make()), Guard.middleware({ maxConcurrent: 1 }).layer)
      const { send, begin } = yield* inMemory(Layer.merge(guarded, HttpRouter.add("GET", "/other", ok)))
      yield* begin("/slow")
      expect([(yield* send("/quick")).status, (yield* send("/other")).status]).toEqual([503, 200])
    })
  )

  it.effect("has its permit back wherever a client's leaving interrupts the request", () =>
    Effect.gen(function* () {
      for (let ops = 3; ops <= 64; ops++) {
        const routes = routesHeldBy(yield* Latch.make())
        const { send, begin } = yield* inMemory(routes, { guard: { maxConcurrent: 1 } }).pipe(
          Effect.provideService(Scheduler.MaxOpsBeforeYield, ops)
        )
        for (const turns of [0, 1, 2, 4]) {
          const leaver = new AbortController()
          const pending = yield* Effect.forkChild(begin("/slow", { signal: leaver.signal }), { startImmediately: true })
          for (let turn = 0; turn < turns; turn++) yield* Effect.yieldNow
          leaver.abort()
          yield* Effect.flatten(Fiber.join(pending))
          for (let turn = 0; turn < 30; turn++) yield* settle
          assert.strictEqual((yield* send("/quick")).status, 200, `${ops} operations, ${turns} turns`)
          for (let turn = 0; turn < 30; turn++) yield* settle
        }
      }
    })
  )

  it.live("holds the permit until a streamed body ends", () =>
    Effect.gen(function* () {
      const latch = yield* Latch.make()
      const { send } = yield* onSocket(routesHeldBy(latch), { guard: { maxConcurrent: 1 } })
      const streaming = yield* send("/stream")
      expect((yield* send("/quick")).status).toBe(503)
      yield* latch.open
      expect(yield* text(streaming)).toBe("ab")
      yield* until(Effect.map(send("/quick"), ({ ok }) => ok))
    })
  )

  it.live("frees the permit when the client leaves in the middle of a body", () =>
    Effect.gen(function* () {
      const { send } = yield* onSocket(routesHeldBy(yield* Latch.make()), { guard: { maxConcurrent: 1 } })
      const leaver = new AbortController()
      yield* send("/stream", { signal: leaver.signal })
      expect((yield* send("/quick")).status).toBe(503)
      leaver.abort()
      yield* until(Effect.map(send("/quick"), ({ ok }) => ok))
    })
  )

  it.live("interrupts the handler of a client that leaves", () =>
    Effect.gen(function* () {
      const [started, stopped] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
      const handler = Deferred.succeed(started, undefined).pipe(
        Effect.andThen(Effect.never),
        Effect.onInterrupt(() => Deferred.succeed(stopped, undefined))
      )
      const { stall } = yield* onSocket(HttpRouter.add("GET", "/", handler), { deadline: "1 hour" })
      const client = yield* stall("/")
      yield* Deferred.await(started)
      client.destroy()
      yield* Deferred.await(stopped)
    })
  )
})

describe("a keyed handler that outlives its caller", () => {
  const one = { maxConcurrent: 1 }
  it.effect.each([
    { of: "the server's guard", guard: one, route: {}, refusal: 503 },
    { of: "its caller's share", guard: { perCaller: one }, route: {}, refusal: 429 },
    { of: "a route's guard", guard: {}, route: one, refusal: 503 }
  ])("keeps the permit of $of until it ends", ({ guard, route, refusal }) =>
    Effect.gen(function* () {
      const finish = yield* Latch.make()
      const keyed = yield* Effect.provide(Idempotency.make({ caller: () => "al" }), IdempotencyStore.layerMemory())
      const handler = (yield* Guard.make(route))(keyed(Effect.as(finish.await, ok)))
      const { send, begin } = yield* inMemory(HttpRouter.add("POST", "/", handler), { guard })
      const write = (key: string) => ({ method: "POST", headers: { "idempotency-key": key, "x-timeout-ms": "20" } })
      const statusOf = Effect.fnUntraced(function* (key: string) {
        const pending = yield* begin("/", write(key))
        yield* Effect.andThen(TestClock.adjust(20), settle)
        return (yield* pending).status
      })
      expect([yield* statusOf("a"), yield* statusOf("b")]).toEqual([504, refusal])
      yield* Effect.andThen(finish.open, settle)
      expect([(yield* send("/", write("b"))).status, yield* statusOf("c")]).toEqual([200, 200])
    })
  )
})
