import { describe, expect, it } from "@effect/vitest"
import { Deferred, Duration, Effect, Latch, Layer, Stream } from "effect"
import { HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Deadline, Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { captureLogs, inMemory, json, ok, settle, text } from "./support.ts"

const remaining = Effect.map(Deadline.remaining, (left) => HttpServerResponse.text(String(Duration.toMillis(left))))

const budget = (value: string) => ({ headers: { "x-timeout-ms": value } })

describe("the inbound deadline", () => {
  it.effect.each([
    ["250", "250"],
    ["60000", "2000"],
    ...["", "-5", "1.5", "1e3", "soon", "100, 200", "9".repeat(40)].map((malformed) => [malformed, "2000"])
  ])("for the header %j", ([header = "", expected]) =>
    Effect.gen(function* () {
      const { send } = yield* inMemory(HttpRouter.add("GET", "/", remaining), { deadline: "2 seconds" })
      expect(yield* text(yield* send("/", budget(header)))).toBe(expected)
    })
  )

  it.effect("is 30 s by default, and can be changed or lifted for a route", () =>
    Effect.gen(function* () {
      const paths = ["/a", "/uploads/:id", "/socket"] as const
      const { send } = yield* inMemory(
        HttpRouter.addAll(paths.map((path) => HttpRouter.route("GET", path, remaining))),
        {
          routes: { "GET /uploads/:id": { deadline: "5 minutes" }, "* /socket": { deadline: false } }
        }
      )
      const left = yield* Effect.forEach(["/a", "/uploads/7", "/socket"], (path) => Effect.flatMap(send(path), text))
      expect(left).toEqual(["30000", "300000", "Infinity"])
    })
  )

  it.effect("interrupts the handler and answers 504", () =>
    Effect.gen(function* () {
      let stopped = false
      const hang = Effect.onInterrupt(Effect.never, () => Effect.sync(() => (stopped = true)))
      const pending = yield* (yield* inMemory(HttpRouter.add("GET", "/", hang))).begin("/", budget("100"))
      yield* TestClock.adjust(100)
      expect(yield* json(yield* pending)).toMatchObject({ status: 504, code: "deadline-exceeded", retryable: true })
      expect(stopped).toBe(true)
    })
  )

  it.effect("drops work that has expired on arrival, or in the queue", () =>
    Effect.gen(function* () {
      let runs = 0
      const latch = yield* Latch.make()
      const handler = Effect.andThen(
        Effect.sync(() => runs++),
        Effect.as(latch.await, ok)
      )
      const { send, begin } = yield* inMemory(HttpRouter.add("GET", "/", handler), {
        guard: { maxConcurrent: 1, maxWait: "10 seconds" }
      })
      expect((yield* send("/", budget("0"))).status).toBe(504)
      yield* begin("/")
      const queued = yield* begin("/", budget("100"))
      yield* TestClock.adjust(100)
      expect((yield* queued).status).toBeOneOf([503, 504])
      yield* Effect.andThen(latch.open, settle)
      expect(runs).toBe(1)
    })
  )

  it.effect("lets an uninterruptible route finish", () =>
    Effect.gen(function* () {
      let finished = false
      const commit = Effect.map(Effect.sleep(200), () => {
        finished = true
        return ok
      })
      const { begin } = yield* inMemory(HttpRouter.add("GET", "/", commit, { uninterruptible: true }))
      const pending = yield* begin("/", budget("100"))
      yield* Effect.andThen(TestClock.adjust(200), pending)
      expect(finished).toBe(true)
    })
  )

  it.effect("does not cut a streamed body", () =>
    Effect.gen(function* () {
      const slow = Stream.encodeText(Stream.fromEffect(Effect.as(Effect.sleep("1 minute"), "late")))
      const routes = Layer.mergeAll(HttpRouter.add("GET", "/", HttpServerResponse.stream(slow)))
      const body = (yield* (yield* inMemory(routes)).send("/", budget("100"))).text()
      yield* Effect.andThen(settle, TestClock.adjust("1 minute"))
      expect(yield* Effect.promise(() => body)).toBe("late")
    })
  )

  /** The body that a route gives under a deadline of 100 ms, or "broke". */
  const bodyOf = Effect.fnUntraced(function* <E>(handler: Effect.Effect<HttpServerResponse.HttpServerResponse, E>) {
    const { send } = yield* inMemory(HttpRouter.add("GET", "/", handler), { deadline: 100 })
    const body = (yield* send("/")).text().catch(() => "broke")
    yield* Effect.replicateEffect(Effect.andThen(settle, TestClock.adjust(100)), 10)
    return yield* Effect.promise(() => body)
  }, Effect.provide(captureLogs().layer))

  it.effect("does not reach a streamed body through the handler's context", () =>
    Effect.gen(function* () {
      const { protect } = yield* Policy.make({ name: "db" })
      const rows = Stream.mapEffect(Stream.make("a", "b", "c"), (row) =>
        protect(Effect.delay(Effect.succeed(row), 100))
      )
      const handler = Effect.map(Effect.context<never>(), (context) =>
        HttpServerResponse.stream(Stream.provideContext(Stream.encodeText(rows), context))
      )
      expect(yield* bodyOf(handler)).toBe("abc")
      expect(yield* bodyOf(protect(handler))).toBe("abc")
      expect(yield* bodyOf(Deadline.within(handler, 50))).toBe("abc")
    })
  )

  it.effect("does not cut a download that is passed on, as the policy's own limits do", () =>
    Effect.gen(function* () {
      const drip = Stream.mapEffect(Stream.make("a", "b", "c"), (piece) => Effect.delay(Effect.succeed(piece), 200))
      const upstream = HttpClient.make((request) =>
        Effect.succeed(
          HttpServerResponse.toClientResponse(HttpServerResponse.stream(Stream.encodeText(drip)), { request })
        )
      )
      const proxied = Effect.fnUntraced(function* (limits: Policy.Options, options?: ResilientClient.Options) {
        const policy = yield* Policy.make({ name: "files", ...limits, idempotent: true })
        const download = ResilientClient.withPolicy(upstream, policy, options).get("http://files.test")
        return yield* bodyOf(Effect.map(download, ({ stream }) => HttpServerResponse.stream(stream)))
      })
      expect([yield* proxied({}), yield* proxied({}, { idleTimeout: 300 })]).toEqual(["abc", "abc"])
      expect([yield* proxied({ timeout: 300 }), yield* proxied({ deadline: 300 })]).toEqual(["broke", "broke"])
    })
  )

  it.effect("does not bind work that a handler leaves behind", () =>
    Effect.gen(function* () {
      const left = yield* Deferred.make<Duration.Duration>()
      const later = Deferred.complete(left, Effect.delay(Deadline.remaining, 200))
      yield* bodyOf(Effect.as(Effect.forkDetach(later), ok))
      expect(Duration.toMillis(yield* Deferred.await(left))).toBe(Number.POSITIVE_INFINITY)
    })
  )
})
