import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Policy, WorkQueue } from "effect-resilience"
import { EventStream, Shutdown } from "effect-resilience/layers/http"
import { captureLogs, json, ok, onSocket, settle, text } from "./support.ts"

// Real sockets, on the test's clock.
const shutdown = { pause: "5 seconds", grace: "20 seconds" } as const

const begin = <A>(effect: Effect.Effect<A>) => Effect.forkChild(effect, { startImmediately: true })

class Db extends Policy.Service<Db>()("db", { timeout: false }) {}

describe("a graceful shutdown", () => {
  it.effect("goes unready, serves through the pause, refuses new work, and closes policies last", () =>
    Effect.gen(function* () {
      const order: Array<string> = []
      const note = (step: string) => Effect.sync(() => void order.push(step))
      const [started, release] = [yield* Latch.make(), yield* Latch.make()]
      const slow = started.open.pipe(
        Effect.andThen(release.await),
        Effect.andThen(Db.protect(note("request"))),
        Effect.as(ok)
      )
      const routes = Layer.mergeAll(HttpRouter.add("GET", "/slow", slow), HttpRouter.add("GET", "/quick", ok)).pipe(
        Layer.provideMerge(Db.layer),
        Layer.provide(Layer.effectDiscard(Effect.addFinalizer(() => note("clients"))))
      )
      const { send, close } = yield* onSocket(routes as never, { shutdown: { ...shutdown, jobs: note("jobs") } })
      const inFlight = yield* begin(send("/slow"))
      yield* started.await
      expect((yield* send("/quick")).headers.get("connection")).toBe("keep-alive")

      const closing = yield* begin(close)
      expect([(yield* send("/health/ready")).status, (yield* send("/health/live")).status]).toEqual([503, 200])
      const paused = yield* send("/quick")
      expect([paused.status, paused.headers.get("connection")]).toEqual([200, "close"])

      yield* TestClock.adjust(shutdown.pause)
      const refused = yield* send("/quick")
      expect(refused.headers.get("connection")).toBe("close")
      expect(yield* json(refused)).toMatchObject({ status: 503, code: "shutting-down", retryable: true })

      yield* release.open
      expect(yield* text(yield* Fiber.join(inFlight))).toBe("ok")
      yield* tickUntilDone(closing)
      expect(order).toEqual(["request", "jobs", "clients"])
    })
  )

  it.effect("ends event streams and endless bodies cleanly, without waiting for the grace period", () =>
    Effect.gen(function* () {
      const endless = Stream.concat(Stream.make("a"), Stream.never).pipe(Stream.interruptWhen(Shutdown.draining))
      const routes = HttpRouter.use(
        Effect.fn(function* (router) {
          yield* router.add("GET", "/events", (yield* EventStream.make()).respond(Stream.never))
          yield* router.add("GET", "/endless", HttpServerResponse.stream(Stream.encodeText(endless)))
        })
      )
      const { send, close } = yield* onSocket(routes, { shutdown: { ...shutdown, pause: 0 } })
      const responses = [yield* send("/events"), yield* send("/endless")]
      const closing = yield* begin(close)
      expect(yield* Effect.forEach(responses, text)).toEqual([":\n\n", "a"])
      yield* tickUntilDone(closing)
    })
  )

  it.effect("waits for forked work, and interrupts what is left when the grace period ends", () =>
    Effect.gen(function* () {
      const logs = captureLogs()
      const ended: Array<string> = []
      const work = (name: string, lasts: Effect.Effect<void>) =>
        Effect.onExit(lasts, (exit) => Effect.sync(() => ended.push(`${name}: ${exit._tag}`)))
      const fork = (job: Effect.Effect<void>) => Effect.forkDetach(Shutdown.waitFor(job), { startImmediately: true })
      const started = yield* Latch.make()
      const handler = fork(work("short job", Effect.sleep("10 seconds"))).pipe(
        Effect.andThen(fork(work("endless job", Effect.never))),
        Effect.andThen(started.open),
        Effect.andThen(Effect.as(work("request", Effect.never), ok))
      )
      const { send, close } = yield* onSocket(HttpRouter.add("GET", "/", handler), { shutdown })
      const inFlight = yield* begin(send("/"))
      yield* started.await
      const closing = yield* begin(Effect.provide(close, logs.layer))
      yield* TestClock.adjust("24999 millis")
      expect(ended).toEqual(["short job: Success"])
      yield* TestClock.adjust(1)
      expect(yield* json(yield* Fiber.join(inFlight))).toMatchObject({ status: 503, code: "interrupted" })
      yield* tickUntilDone(closing)
      expect(ended.toSorted()).toEqual(["endless job: Failure", "request: Failure", "short job: Success"])
      expect(logs.lines[0]?.text).toContain("grace period is over")
    })
  )

  it.effect("drains a work queue before a policy that is merged beside it closes, and no longer than the grace", () =>
    Effect.gen(function* () {
      class Jobs extends WorkQueue.Service<Jobs>()("jobs", { workers: 2, drainTimeout: "1 hour" }) {}
      const ended: Array<string> = []
      const submit = (lasts: "10 seconds" | "10 minutes") => {
        const job = Effect.andThen(Effect.sleep(lasts), Db.protect(Effect.void))
        return Jobs.use(({ submit }) => submit(Effect.onExit(job, ({ _tag }) => Effect.sync(() => ended.push(_tag)))))
      }
      const handler = Effect.as(Effect.andThen(submit("10 seconds"), submit("10 minutes")), ok)
      const routes = Layer.provideMerge(HttpRouter.add("GET", "/", handler), Layer.mergeAll(Jobs.layer, Db.layer))
      const { send, close } = yield* onSocket(routes as never, { shutdown })
      yield* send("/")
      const closing = yield* begin(Effect.provide(close, captureLogs().layer))
      yield* TestClock.adjust("25 seconds")
      yield* tickUntilDone(closing)
      expect(ended).toEqual(["Success", "Failure"])
    })
  )

  it.effect("leaves a work queue open until the last of the program's servers has finished its requests", () =>
    Effect.gen(function* () {
      class Jobs extends WorkQueue.Service<Jobs>()("jobs", { workers: 2 }) {}
      const program = yield* Layer.build(Jobs.layer)
      const queue = Context.get(program, Jobs)
      const [started, release] = [yield* Latch.make(), yield* Latch.make()]
      const handler = Effect.as(Effect.all([started.open, release.await, queue.submit(Effect.sleep(500))]), ok)
      const start = (grace: "1 second" | "20 seconds") =>
        Effect.provide(onSocket(HttpRouter.add("GET", "/", handler), { shutdown: { pause: 0, grace } }), program)
      const [main, patient, hasty] = [yield* start("20 seconds"), yield* start("20 seconds"), yield* start("1 second")]
      const earlier = yield* queue.submit(Effect.sleep("5 seconds"))
      const inFlight = yield* begin(main.send("/"))
      yield* started.await

      const closing = yield* Effect.forEach([main, patient, hasty], ({ close }) => begin(close))
      yield* TestClock.adjust("4 seconds")
      expect(closing[1]?.pollUnsafe()).toBeUndefined()
      yield* Effect.andThen(TestClock.adjust("1 second"), earlier.await)
      yield* Effect.forEach(closing.slice(1), tickUntilDone)

      yield* release.open
      expect((yield* Fiber.join(inFlight)).status).toBe(200)
      yield* Effect.forEach(closing, tickUntilDone)
      expect(yield* queue.snapshot).toMatchObject({ succeeded: 2, cancelled: 0 })
      expect(yield* Effect.flip(queue.submit(Effect.void))).toMatchObject({ reason: "Draining" })
    }).pipe(Effect.provide(captureLogs().layer))
  )

  it.effect("does not wait for a TestClock by default, even with a request in progress", () =>
    Effect.gen(function* () {
      const started = yield* Latch.make()
      const routes = HttpRouter.add("GET", "/", Effect.andThen(started.open, Effect.never))
      const { send, close } = yield* onSocket(routes, { shutdown: undefined })
      const inFlight = yield* begin(send("/"))
      yield* started.await
      yield* Effect.provide(close, captureLogs().layer)
      expect(yield* json(yield* Fiber.join(inFlight))).toMatchObject({ code: "interrupted" })
    })
  )

  it.live("finishes a download that was under way", () =>
    Effect.gen(function* () {
      const piece = new Uint8Array(16_000)
      const body = HttpServerResponse.stream(Stream.take(Stream.forever(Stream.succeed(piece)), 1_000))
      const { send, close } = yield* onSocket(HttpRouter.add("GET", "/", body), {
        shutdown: { pause: 0, grace: "20 seconds" }
      })
      const response = yield* send("/")
      const closing = yield* begin(close)
      expect((yield* Effect.promise(() => response.arrayBuffer())).byteLength).toBe(16_000_000)
      yield* Fiber.join(closing)
    })
  )
})

/** Moves the clock in steps, to well short of any grace period, while real sockets flush and close. */
const tickUntilDone = Effect.fnUntraced(function* (fiber: Fiber.Fiber<void>) {
  for (let step = 0; step < 100 && fiber.pollUnsafe() === undefined; step++) {
    yield* Effect.andThen(settle, TestClock.adjust("10 millis"))
  }
  yield* Fiber.join(fiber)
})
