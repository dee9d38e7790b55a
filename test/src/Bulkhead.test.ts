import { describe, expect } from "@effect/vitest"
import { Context, Deferred, Effect } from "effect"
import { Bulkhead, Deadline } from "effect-resilience"
import * as H from "../support/harness.ts"

const { advance, delayed, dependency, ok, reasons, start, startMany, test } = H

describe("permits", () => {
  test("by default 25 calls run and none waits", function* () {
    const bulkhead = yield* Bulkhead.make()
    expect(reasons(yield* startMany(30, bulkhead.protect(Effect.never)))).toEqual({ pending: 25, NoPermit: 5 })
  })

  test("each comes back exactly once, however its call ends", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 2 })
    const endings = [ok, H.boom, Effect.die("bug"), Effect.interrupt, Effect.never]
    for (const index of H.range(100)) {
      yield* (yield* start(bulkhead.protect<unknown, unknown, never>(endings[index % 5] ?? ok))).interrupt
    }
    expect(reasons(yield* startMany(3, bulkhead.protect(Effect.never)))).toEqual({ pending: 2, NoPermit: 1 })
  })

  test("one is held until the call's finalizers have run", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000 })
    const first = yield* start(bulkhead.protect(Effect.ensuring(Effect.never, Effect.sleep(50))))
    const second = yield* start(bulkhead.protect(ok))
    yield* H.finish(first.interrupt)
    expect(second.ended).toEqual(["ok", 50])
  })
})

describe("the queue", () => {
  test("is bounded in size, by default to 100, and in time, with a reason for each", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000 })
    yield* start(bulkhead.protect(Effect.never))
    const calls = yield* startMany(10_000, bulkhead.protect(ok))
    yield* advance(999)
    expect(reasons(calls)).toEqual({ pending: 100, QueueFull: 9_900 })
    yield* advance(1)
    expect(reasons(calls)).toEqual({ WaitedTooLong: 100, QueueFull: 9_900 })
  })

  test("is not stalled by a waiter that leaves", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxQueue: 2, maxWait: 1_000 })
    const ran: Array<string> = []
    const submit = (name: string) =>
      start(bulkhead.protect(Effect.suspend(() => delayed(10, Effect.succeed(ran.push(name))))))
    yield* submit("A")
    const b = yield* submit("B")
    yield* submit("C")
    yield* b.interrupt
    yield* submit("D")
    yield* advance(100)
    expect(ran).toEqual(["A", "C", "D"])
  })

  test("is not jumped by a call that arrives as the permit is released", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000 })
    const ran: Array<string> = []
    const run = (name: string) => bulkhead.protect(Effect.sync(() => ran.push(name)))
    yield* start(Effect.andThen(bulkhead.protect(Effect.sleep(10)), run("C")))
    yield* start(run("B"))
    yield* advance(10)
    expect(ran).toEqual(["B", "C"])
  })

  test("gives each call its own span, deadline and services", function* () {
    const Caller = Context.Service<number>("test/Caller")
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000 })
    yield* start(bulkhead.protect(Effect.sleep(10)))
    const span = Effect.map(Effect.currentSpan, ({ name }) => name)
    const look = bulkhead.protect(
      Effect.all([span, Effect.map(Deadline.remaining, H.millis), Caller.use(Effect.succeed)])
    )
    const calls = yield* Effect.forEach(H.range(10), (id) =>
      start(look.pipe(Effect.withSpan(`span ${id}`), Deadline.within(110 + id), Effect.provideService(Caller, id)))
    )
    yield* advance(10)
    expect(calls.map(({ result }) => result)).toEqual(H.range(10).map((id) => [`span ${id}`, 100 + id, id]))
  })

  test("keeps no call past its deadline", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: "Infinity" })
    yield* start(bulkhead.protect(Effect.never))
    expect((yield* H.finish(Deadline.within(bulkhead.protect(ok), 300))).ended).toEqual(["BulkheadFull", 300])
    expect(yield* bulkhead.snapshot).toMatchObject({ queued: 0, inFlight: 1 })
  })

  test("drains 20,000 waiters that finish at once without overflowing the stack", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: "Infinity", maxQueue: 20_000 })
    const gate = yield* Deferred.make<void>()
    yield* start(bulkhead.protect(Deferred.await(gate)))
    const waiters = Effect.all(H.repeated(20_000, bulkhead.protect(ok)), { concurrency: "unbounded" })
    const [results] = yield* Effect.all([waiters, Deferred.succeed(gate, undefined)], { concurrency: 2 })
    expect(H.tally(results)).toEqual({ ok: 20_000 })
  })
})

describe("resizing", () => {
  test("upwards admits waiters at once; downwards starts none until enough have ended", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: "Infinity" })
    const peer = dependency(...[100, 200, 300, 50].map(Effect.sleep))
    yield* startMany(5, bulkhead.protect(peer.call))
    yield* Effect.andThen(bulkhead.resize(3), H.settle)
    yield* bulkhead.resize(1)
    yield* advance(1_000)
    expect(peer.starts).toEqual([0, 0, 0, 300, 350])
    expect(yield* bulkhead.snapshot).toMatchObject({ limit: 1, available: 1, inFlight: 0 })
  })

  test("to a bad size is refused and changes nothing", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 2 })
    for (const size of [0, -1, 1.5, Number.NaN]) {
      expect((yield* Effect.flip(bulkhead.resize(size))).message).toContain(`maxConcurrent is ${size}`)
    }
    expect((yield* bulkhead.snapshot).limit).toBe(2)
  })
})

describe("keys", () => {
  test("each has its own permits, and eviction never forgets a running call", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxKeys: 10 })
    yield* start(bulkhead.protectWith({ key: "busy" })(Effect.never))
    for (const index of H.range(1_000)) yield* bulkhead.protectWith({ key: `${index}` })(ok)
    expect((yield* bulkhead.snapshot).keys).toBe(10)
    expect(yield* H.resultOf(bulkhead.protectWith({ key: "busy" })(ok))).toBe("BulkheadFull")
  })

  test("a new one is refused while every one is in use", function* () {
    const bulkhead = yield* Bulkhead.make({ maxKeys: 1 })
    yield* start(bulkhead.protectWith({ key: "a" })(Effect.sleep(10)))
    expect((yield* start(bulkhead.protectWith({ key: "b" })(ok))).error).toMatchObject({ reason: "TooManyKeys" })
    yield* advance(10)
    expect(yield* bulkhead.protectWith({ key: "b" })(ok)).toBe("ok")
  })
})
