import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Layer, Logger, Stream } from "effect"
import { HttpServerRequest, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { CircuitBreaker, CircuitOpen, Deadline } from "effect-resilience"
import { EventStream, Idempotency, IdempotencyStore, RateLimit } from "effect-resilience/layers/http"
import { caller, counting, replica, silently } from "./harness.ts"

/** A handler that stays in its first run until `finish` opens. */
const held = (work: Effect.Effect<void> = Effect.void) => {
  const [started, finish] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const state = counting((run) => (run === 1 ? Effect.all([started.open, finish.await, work]) : Effect.void))
  return Object.assign(state, { started: started.await, finish: finish.open })
}

/** Hashing a request takes real time, so the test's clock moves in steps until the request has its answer. */
const advanceUntilDone = <A, E>(fiber: Fiber.Fiber<A, E>, step: Duration.Input) =>
  Effect.andThen(
    Effect.repeat(TestClock.adjust(step), { until: () => fiber.pollUnsafe() !== undefined }),
    Fiber.join(fiber)
  )

describe("a repeated request", () => {
  it.effect("gets the stored status, headers, cookies and body", () =>
    Effect.gen(function* () {
      const bytes = Uint8Array.of(0, 1, 2, 127)
      const post = yield* replica(
        HttpServerResponse.uint8Array(bytes, {
          status: 201,
          contentType: "image/x-test",
          headers: { location: "/1" }
        }).pipe(HttpServerResponse.setCookie("receipt", "a b", { httpOnly: true, path: "/" }))
      )
      const [first, second] = [yield* post("k"), yield* post('"k"')]
      expect([first.replayed, second.replayed, second.status, second.text]).toEqual([false, true, 201, first.text])
      expect([...second.headers].filter(([name]) => name !== "idempotent-replayed")).toEqual([...first.headers])
      expect(second.headers.get("set-cookie")).toContain("receipt=a%20b")
    })
  )

  for (const [kind, response, text] of [
    ["an empty", () => HttpServerResponse.empty(), ""],
    ["a streamed", () => HttpServerResponse.stream(Stream.encodeText(Stream.make("a", "b"))), "ab"],
    ["a raw", () => HttpServerResponse.raw(new Response("raw", { status: 202 })), "raw"]
  ] as const) {
    it.effect(`replays ${kind} response`, () =>
      Effect.gen(function* () {
        const post = yield* replica(Effect.sync(response))
        const [first, second] = [yield* post("k"), yield* post("k")]
        expect([first.text, second.text, second.replayed]).toEqual([text, text, true])
        expect([first.status, second.status]).toEqual(Array(2).fill(HttpServerResponse.toWeb(response()).status))
      })
    )
  }

  it.effect("is a 409 if its body, query or content type differs", () =>
    Effect.gen(function* () {
      const charge = counting()
      const post = yield* replica(charge.handler)
      yield* post("k")
      for (const sent of [{ body: "[]" }, { path: "/charges?x=1" }, { headers: { "content-type": "text/csv" } }]) {
        expect(yield* post("k", sent)).toMatchObject({ status: 409, code: "idempotency-key-reused" })
      }
      expect(charge.runs).toBe(1)
    })
  )

  it.effect("is the same request under a new multipart boundary", () =>
    Effect.gen(function* () {
      const form = (byte: number) => {
        const body = new FormData()
        body.set("file", new Blob([Uint8Array.of(byte)]))
        return { body }
      }
      const post = yield* replica(counting().handler)
      yield* post("k", form(0x80))
      expect((yield* post("k", form(0x80))).replayed).toBe(true)
      expect((yield* post("k", form(0x81))).status).toBe(409)
    })
  )

  it.effect("is another key for another caller, path or method, and once it has expired", () =>
    Effect.gen(function* () {
      const post = yield* replica(counting().handler)
      const variants = [{}, { headers: { "x-user": "bo" } }, { path: "/refunds" }, { method: "PATCH" }, {}]
      const answers = yield* Effect.forEach(variants, (sent) => post("k", sent))
      expect(answers.map(({ json }) => json.run)).toEqual([1, 2, 3, 4, 1])
      yield* TestClock.adjust(Duration.subtract(Duration.hours(24), Duration.millis(1)))
      expect((yield* post("k")).json.run).toBe(1)
      yield* TestClock.adjust(1)
      expect((yield* post("k")).json.run).toBe(5)
    })
  )
})

describe("while the first request runs", () => {
  it.effect("duplicates share its one run, although its caller has left", () =>
    Effect.gen(function* () {
      const charge = held()
      const post = yield* replica(charge.handler)
      const first = yield* Effect.forkChild(post("k"))
      yield* charge.started
      yield* Fiber.interrupt(first)
      const duplicates = yield* Effect.forkChild(Effect.replicateEffect(post("k"), 20, { concurrency: "unbounded" }))
      expect((yield* post("k", { body: "[]" })).status).toBe(409)
      yield* charge.finish
      expect((yield* Fiber.join(duplicates)).map(({ json }) => json.run)).toEqual(Array(20).fill(1))
      expect(charge.runs).toBe(1)
    })
  )

  it.effect("its handler has a deadline and a scope of its own, which outlast the caller's", () =>
    Effect.gen(function* () {
      const seen: Array<unknown> = []
      const charge = held(Effect.map(Deadline.remaining, (left) => void seen.push(left)))
      const post = yield* replica(
        Effect.andThen(
          Effect.addFinalizer(() => Effect.sync(() => seen.push("closed"))),
          charge.handler
        )
      )
      const first = yield* Effect.forkChild(Effect.flip(Deadline.within(post("k"), "1 second")))
      yield* charge.started
      yield* TestClock.adjust("5 seconds")
      expect((yield* Fiber.join(first))._tag).toBe("DeadlineExceeded")
      yield* charge.finish
      expect((yield* post("k")).status).toBe(201)
      expect(seen).toEqual([Duration.seconds(55), "closed"])
    })
  )

  it.effect("its lease is renewed, and a duplicate here or elsewhere waits only for maxWait", () =>
    Effect.gen(function* () {
      const charge = held()
      const options = {
        lease: "3 seconds",
        maxWait: "10 seconds",
        timeout: "100 days",
        timeToLive: "100 days",
        rerunAbandoned: true
      } as const
      const [here, elsewhere] = [yield* replica(charge.handler, options), yield* replica(charge.handler, options)]
      yield* Effect.forkChild(here("k"))
      yield* charge.started
      for (const post of [here, elsewhere]) {
        const answer = yield* advanceUntilDone(yield* Effect.forkChild(post("k")), "1 second")
        expect(answer).toMatchObject({ status: 503, json: { code: "idempotency-in-progress", retryable: true } })
      }
      expect(charge.runs).toBe(1)
    }).pipe(Effect.provide(IdempotencyStore.layerMemory()))
  )

  it.effect("a caller can use only half of maxConcurrent, and the rest is for others", () =>
    Effect.gen(function* () {
      const charge = held()
      const post = yield* replica(charge.handler, { maxConcurrent: 2 })
      const first = yield* Effect.forkChild(post("a"))
      yield* charge.started
      expect((yield* post("b")).code).toBe("idempotency-quota-exceeded")
      expect((yield* post("b", { headers: { "x-user": "bo" } })).status).toBe(201)
      yield* Effect.andThen(charge.finish, Fiber.join(first))
      expect((yield* post("b")).status).toBe(201)
    })
  )
})

describe("a failure", () => {
  for (const [kind, failure, status] of [
    ["a refusal by a policy", Effect.fail(new CircuitOpen({ policy: "bank", retryAfter: Duration.seconds(5) })), 503],
    ["an error", Effect.fail(new Error("secret")), 500],
    ["a defect", Effect.die("secret"), 500],
    ["an interruption", Effect.interrupt, 500]
  ] as const) {
    it.effect(`that is ${kind} is stored, and tells callers not to retry`, () =>
      Effect.gen(function* () {
        const charge = counting<unknown>(() => failure)
        const post = yield* replica(charge.handler)
        const [first, second] = [yield* post("k"), yield* post("k")]
        expect(first).toMatchObject({ status, json: { retryable: false } })
        expect([first.headers.get("x-should-retry"), first.headers.get("retry-after")]).toEqual(["false", null])
        expect(first.text).not.toMatch(/secret|bank/)
        expect([second.status, second.text, charge.runs]).toEqual([status, first.text, 1])
      }).pipe(silently)
    )
  }

  it.effect.each([
    { error: new Error("secret"), status: 500, code: "internal-error" },
    { error: new CircuitOpen({ policy: "bank" }), status: 503, code: "dependency-unavailable" }
  ])("of a streamed body is stored as the handler's own would be: $code", ({ error, status, code }) =>
    Effect.gen(function* () {
      const body = Stream.concat(Stream.make(new Uint8Array(1)), Stream.fail(error))
      const post = yield* replica(Effect.succeed(HttpServerResponse.stream(body)))
      expect(yield* post("k")).toMatchObject({ status, code, replayed: false })
      expect(yield* post("k")).toMatchObject({ status, code, replayed: true })
    }).pipe(silently)
  )

  it.effect("that is declared safe to retry reaches the server unchanged; a success is stored all the same", () =>
    Effect.gen(function* () {
      const charge = counting((run) =>
        Effect.andThen(Idempotency.allowRetry, run === 1 ? Effect.fail("busy") : Effect.void)
      )
      const post = yield* replica(charge.handler)
      expect(yield* Effect.flip(post("k"))).toBe("busy")
      expect([(yield* post("k")).json.run, (yield* post("k")).json.run]).toEqual([2, 2])
    })
  )

  it.effect(
    "by a limit is stored if the limit is around only a part of the handler, since a write may have come first",
    () =>
      Effect.gen(function* () {
        const limited = yield* RateLimit.make({ limit: 1, per: "1 hour" })
        const charge = counting()
        const byHand = yield* replica(Effect.flatMap(charge.handler, (receipt) => limited(Effect.succeed(receipt))))
        const answers = [yield* byHand("a"), yield* byHand("b"), yield* byHand("b")]
        expect([answers.map(({ status }) => status), charge.runs]).toEqual([[201, 429, 429], 2])

        const underHttpApi = yield* replica(limited(charge.handler, { endpoint: {}, group: {} }))
        yield* underHttpApi("c")
        yield* TestClock.adjust("1 hour")
        expect((yield* underHttpApi("c")).status).toBe(201)
      })
  )

  it.effect("by a policy is stored once the work that the policy was put around has started", () =>
    Effect.gen(function* () {
      const breaker = yield* CircuitBreaker.make({ name: "bank", window: { consecutive: 1 } })
      const charge = counting(() => Effect.fail(new CircuitOpen({ policy: "another" })))
      const unguarded = yield* replica(charge.handler.pipe(Idempotency.allowRetryIfRefusedBy((work) => work)))
      expect([(yield* unguarded("k")).status, (yield* unguarded("k")).replayed, charge.runs]).toEqual([503, true, 1])

      // The first try fails, and opens the breaker that refuses the second.
      const failing = counting(() => Effect.fail("lost"))
      const twice = yield* replica(
        failing.handler.pipe(Idempotency.allowRetryIfRefusedBy(breaker.protect), Effect.retry({ times: 1 }))
      )
      expect([(yield* twice("k")).status, (yield* twice("k")).replayed, failing.runs]).toEqual([503, true, 1])
    }).pipe(silently)
  )

  it.effect("is logged without the secrets in its message", () =>
    Effect.gen(function* () {
      const lines: Array<string> = []
      const logger = Logger.layer([Logger.map(Logger.formatJson, (line) => lines.push(line))])
      const error = new Error("POST https://bank.test/pay?key=hunter2 failed")
      const away = Effect.fail(new IdempotencyStore.StoreUnavailable({ cause: error }))
      const store = IdempotencyStore.layer(
        Effect.succeed({ claim: () => away, renew: () => away, complete: () => away, release: () => Effect.void })
      )
      yield* Effect.provide((yield* replica(Effect.fail(error)))("k"), logger)
      yield* Effect.provide(
        Effect.flatMap(replica(counting().handler), (post) => post("k")),
        Layer.merge(store, logger)
      )
      expect(lines).toEqual(Array(2).fill(expect.stringContaining("bank.test/pay")))
      expect(lines.join()).not.toContain("hunter2")
    })
  )

  it.effect("to open an event stream is stored, since its handler has run", () =>
    Effect.gen(function* () {
      const events = yield* EventStream.make({ maxConnections: 1 })
      const request = HttpServerRequest.fromWeb(new Request("http://localhost/events"))
      yield* Effect.provideService(events.respond(Stream.never), HttpServerRequest.HttpServerRequest, request)
      const charge = counting()
      const post = yield* replica(Effect.andThen(charge.handler, events.respond(Stream.empty)))
      expect([(yield* post("k")).status, (yield* post("k")).status, charge.runs]).toEqual([503, 503, 1])
    })
  )

  it.effect("to finish within the timeout leaves the outcome unknown, and never runs again", () =>
    Effect.gen(function* () {
      const charge = held()
      const post = yield* replica(charge.handler)
      const first = yield* Effect.forkChild(post("k"))
      yield* charge.started
      yield* TestClock.adjust("1 minute")
      expect((yield* Fiber.join(first)).code).toBe("idempotency-outcome-unknown")
      expect([(yield* post("k")).code, charge.runs]).toEqual(["idempotency-outcome-unknown", 1])
    }).pipe(silently)
  )
})

describe("when the store is away", () => {
  /** The memory store, except that the steps named in `hung` take no effect, or lose their reply, and never answer. */
  const unreliable = Effect.map(IdempotencyStore.IdempotencyStore, (store) => {
    const hung = new Set<string>()
    const hanging: Array<string> = []
    const step = <A, E>(name: string, effect: Effect.Effect<A, E>) =>
      Effect.suspend(() =>
        hung.has(name)
          ? Effect.andThen(
              Effect.sync(() => hanging.push(name)),
              Effect.never
            )
          : effect
      )
    const provide = Effect.provideService(IdempotencyStore.IdempotencyStore, {
      claim: (claim) => Effect.tap(store.claim(claim), step("claim's reply", Effect.void)),
      renew: (claim) => step("renew", store.renew(claim)),
      complete: (claim, response) => step("complete", store.complete(claim, response)),
      release: (claim) => step("release", store.release(claim))
    })
    return { hung, hanging, provide }
  })
  const withMemory = Effect.provide(IdempotencyStore.layerMemory())

  it.effect("requests fail closed, then at once, and a claim whose reply was lost is released", () =>
    Effect.gen(function* () {
      const { hung, hanging, provide } = yield* unreliable
      const charge = counting()
      const post = yield* provide(replica(charge.handler))
      hung.add("claim's reply").add("release")
      const keys = Array.from({ length: 16 }, (_, index) => `k${index}`)
      const requests = yield* Effect.forkChild(Effect.forEach(keys, (key) => post(key), { concurrency: "unbounded" }))
      yield* Effect.repeat(Effect.yieldNow, { until: () => hanging.length === keys.length })
      yield* TestClock.adjust("2 seconds")
      const answers = [...(yield* Fiber.join(requests)), yield* post("one more")]
      expect(answers.map(({ code }) => code)).toEqual(Array(17).fill("idempotency-store-unavailable"))
      expect(charge.runs).toBe(0)
      hung.clear()
      yield* TestClock.adjust("4 seconds")
      expect((yield* post("k0")).status).toBe(201)
    }).pipe(withMemory, silently)
  )

  it.effect("a handler that has run still answers, and its response is stored when the store is back", () =>
    Effect.gen(function* () {
      const { hung, provide } = yield* unreliable
      const charge = counting()
      const [here, elsewhere] = [yield* provide(replica(charge.handler)), yield* replica(charge.handler)]
      hung.add("complete")
      expect((yield* advanceUntilDone(yield* Effect.forkChild(here("k")), "100 millis")).status).toBe(201)
      yield* TestClock.adjust("1 minute")
      expect((yield* here("k")).json).toEqual({ run: 1 })
      expect((yield* elsewhere("k")).code).toBe("idempotency-outcome-unknown")
      hung.clear()
      yield* TestClock.adjust("4 seconds")
      expect((yield* elsewhere("k")).json).toEqual({ run: 1 })
    }).pipe(withMemory, silently)
  )

  it.effect("a caller's large responses are written four at a time, and one that waits too long is summarized", () =>
    Effect.gen(function* () {
      const store = yield* IdempotencyStore.IdempotencyStore
      const finish = Latch.makeUnsafe()
      let writing = 0
      const complete: typeof store.complete = (claim, text, summary) =>
        Effect.suspend(() =>
          Effect.andThen(
            summary !== undefined && ++writing <= 4 ? finish.await : Effect.void,
            store.complete(claim, text)
          )
        )
      const large = Effect.succeed(HttpServerResponse.text("x".repeat(5_000)))
      const post = yield* Effect.provideService(
        replica(large, { storeTimeout: "1 hour" }),
        IdempotencyStore.IdempotencyStore,
        { ...store, complete }
      )
      const four = yield* Effect.forkChild(Effect.forEach("abcd", (key) => post(key), { concurrency: 4 }))
      yield* Effect.repeat(Effect.yieldNow, { until: () => writing === 4 })
      const other = post("a", { headers: { "x-user": "bo" } })
      expect((yield* Effect.andThen(other, other)).text).toHaveLength(5_000)
      expect((yield* advanceUntilDone(yield* Effect.forkChild(post("e")), "1 second")).text).toHaveLength(5_000)
      expect(yield* post("e")).toMatchObject({ status: 200, code: "idempotency-response-not-stored" })
      yield* Effect.andThen(finish.open, Fiber.join(four))
      expect((yield* post("a")).text).toHaveLength(5_000)
    }).pipe(withMemory)
  )

  it.effect("a retry gets a 503, and no replay of a failure, until its key could be freed", () =>
    Effect.gen(function* () {
      const { hung, provide } = yield* unreliable
      const charge = counting((run) =>
        Effect.andThen(Idempotency.allowRetry, run === 1 ? Effect.fail("busy") : Effect.void)
      )
      const post = yield* provide(replica(charge.handler))
      hung.add("release")
      expect(yield* advanceUntilDone(yield* Effect.forkChild(Effect.flip(post("k"))), "100 millis")).toBe("busy")
      expect(yield* post("k")).toMatchObject({ status: 503, code: "idempotency-store-unavailable", replayed: false })
      hung.clear()
      yield* TestClock.adjust("4 seconds")
      expect((yield* post("k")).json).toEqual({ run: 2 })
    }).pipe(withMemory, silently)
  )

  it.effect("a key whose holder went silent runs again only by opt-in, once its lease is over", () =>
    Effect.gen(function* () {
      const { hung, provide } = yield* unreliable
      const charge = held()
      const options = { lease: "5 seconds", maxWait: 0 } as const
      const optedIn = yield* replica(charge.handler, { ...options, rerunAbandoned: true })
      hung.add("renew")
      yield* Effect.forkChild((yield* provide(replica(charge.handler, options)))("k"))
      yield* charge.started
      yield* TestClock.adjust(4_999)
      expect((yield* optedIn("k")).code).toBe("idempotency-in-progress")
      yield* TestClock.adjust(1)
      expect((yield* (yield* replica(charge.handler, options))("k")).code).toBe("idempotency-outcome-unknown")
      expect((yield* optedIn("k")).json).toEqual({ run: 2 })
      yield* charge.finish
      expect((yield* optedIn("k")).json).toEqual({ run: 2 })
    }).pipe(withMemory, silently)
  )
})

describe("limits", () => {
  it.effect("reads, and writes with no key, pass by unless a key is required", () =>
    Effect.gen(function* () {
      const { handler } = counting()
      const [lenient, strict] = [yield* replica(handler), yield* replica(handler, { required: true })]
      const get = { method: "GET" }
      const answers = yield* Effect.all([lenient(undefined), lenient(undefined), strict("k", get), strict("k", get)])
      expect(answers.map(({ json }) => json.run)).toEqual([1, 2, 3, 4])
      expect(yield* strict(undefined)).toMatchObject({ status: 400, code: "idempotency-key-missing" })
    })
  )

  it.effect("a key that is empty, too long or not ASCII is refused", () =>
    Effect.gen(function* () {
      const post = yield* replica(counting().handler)
      for (const key of ["", '""', "x".repeat(256), "é"])
        expect((yield* post(key)).code).toBe("idempotency-key-invalid")
      expect((yield* post("x".repeat(255))).status).toBe(201)
    })
  )

  it.effect("a body that is too large is refused, and leaves the key free", () =>
    Effect.gen(function* () {
      const echo = HttpServerRequest.HttpServerRequest.use(({ stream }) =>
        Effect.succeed(HttpServerResponse.stream(stream))
      )
      const post = yield* replica(echo, { maxRequestSize: 4 })
      expect(yield* post("k", { body: "12345" })).toMatchObject({ status: 413, code: "idempotency-request-too-large" })
      expect((yield* post("k", { body: "1234" })).text).toBe("1234")
    })
  )

  it.effect("a response that is too large is sent once, an endless one is cut off, and neither runs again", () =>
    Effect.gen(function* () {
      const options = { maxResponseSize: 1_000, maxStreamSize: 5_000 }
      const large = yield* replica(Effect.succeed(HttpServerResponse.text("x".repeat(1_001))), options)
      expect((yield* large("k")).text).toHaveLength(1_001)
      expect((yield* large("k")).code).toBe("idempotency-response-not-stored")
      const body = Stream.forever(Stream.make(new Uint8Array(100)))
      const endless = yield* replica(Effect.succeed(HttpServerResponse.stream(body)), options)
      expect(yield* endless("k")).toMatchObject({ status: 200, code: "idempotency-response-not-stored" })
      expect((yield* endless("k")).replayed).toBe(true)
    }).pipe(silently)
  )

  it.effect("a large stream is read to its end although its caller has left, and a duplicate gets its status", () =>
    Effect.gen(function* () {
      const [started, finish] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
      const chunk = new Uint8Array(2_000)
      const rest = Stream.fromEffect(Effect.as(Effect.andThen(started.open, finish.await), chunk))
      let ended = false
      const body = Stream.onEnd(
        Stream.concat(Stream.make(chunk), rest),
        Effect.sync(() => (ended = true))
      )
      const post = yield* replica(Effect.succeed(HttpServerResponse.stream(body)), { maxResponseSize: 1_000 })
      const first = yield* Effect.forkChild(post("k"))
      yield* Effect.andThen(started.await, Fiber.interrupt(first))
      const [duplicate] = yield* Effect.all([post("k"), finish.open], { concurrency: 2 })
      expect([duplicate.status, duplicate.code, ended]).toEqual([200, "idempotency-response-not-stored", true])
    })
  )

  it.effect("every wrong option is named", () =>
    Effect.gen(function* () {
      const wrong = { lease: -1, maxRequestSize: "big", ttl: 5 } as unknown as Idempotency.Options
      const { problems } = yield* Effect.flip(Idempotency.make(wrong))
      expect(problems.map(({ option }) => option).toSorted()).toEqual(["caller", "lease", "maxRequestSize", "ttl"])
      yield* Idempotency.make({ caller, lease: undefined })
    }).pipe(Effect.provide(IdempotencyStore.layerMemory()))
  )
})
