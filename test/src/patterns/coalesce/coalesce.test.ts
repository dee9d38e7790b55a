import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { Deadline, Fallback, Policy, Tenant } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { advance, boom, delayed, dependency, finish, ok, start, startMany, test } = H

const make = (options = {}) => Policy.make({ name: "p", idempotent: true, ...options })
const results = (calls) => H.tally(calls.map(({ result }) => result))

test("overlapping calls share one run, one permit and one charge, and nothing is cached", function* () {
  const policy = yield* make({ bulkhead: { maxConcurrent: 1 }, rateLimit: { limit: 2, per: "1 hour" } })
  const peer = dependency(delayed(100, Effect.succeed("first")), Effect.succeed("second"))
  const call = policy.protectWith({ coalesce: "a" })(peer.call)
  const calls = yield* startMany(50, call)
  yield* advance(100)
  expect(results(calls)).toEqual({ first: 50 })
  expect([(yield* start(call)).result, (yield* start(call)).result]).toEqual(["second", "RateLimited"])
})

test("they share its retries and its failure, which the breaker counts once", function* () {
  const policy = yield* make({ retry: {}, circuitBreaker: {} })
  const peer = dependency(delayed(10, boom))
  const calls = yield* startMany(20, policy.protectWith({ coalesce: 1 })(peer.call))
  yield* advance(10_000)
  expect([results(calls), peer.starts.length]).toEqual([{ Boom: 20 }, 3])
  expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ failed: 1 })
})

test("each waiter keeps its own deadline and fallback, the first included", function* () {
  const policy = yield* make({ timeout: false })
  const peer = dependency(delayed(500, ok))
  const call = (options = {}) => policy.protectWith({ coalesce: "a", ...options })(peer.call)
  const first = yield* start(Deadline.within(call(), 100))
  const second = yield* start(Deadline.within(call({ fallback: Fallback.value("stale", { reserve: 50 }) }), 250))
  const third = yield* start(call())
  yield* advance(1_000)
  expect([first.ended, second.ended, third.ended]).toEqual([
    ["DeadlineExceeded", 100],
    ["stale", 200],
    ["ok", 500]
  ])
  expect([peer.starts, peer.interruptions]).toEqual([[0], []])
})

test("the run ends when the last waiter leaves, and the next call starts afresh", function* () {
  const policy = yield* make({ bulkhead: { maxConcurrent: 1 } })
  const peer = dependency(Effect.never, ok)
  const call = policy.protectWith({ coalesce: "a" })(peer.call)
  const [first, second] = yield* startMany(2, call)
  yield* first.interrupt
  expect(peer.inFlight).toBe(1)
  yield* second.interrupt
  expect([peer.inFlight, (yield* start(call)).result]).toEqual([0, "ok"])
})

test("it never joins different tenants, keys, or a number and its text", function* () {
  const policy = yield* make()
  const peer = dependency(Effect.never)
  const call = (options) => policy.protectWith({ coalesce: "1", ...options })(peer.call)
  const calls = [call({}), call({ tenant: "x" }), Tenant.set(call({}), "y"), call({ key: "x" }), call({ coalesce: 1 })]
  for (const each of [...calls, ...calls]) yield* start(each)
  expect(peer.starts).toHaveLength(calls.length)
})

test("a call that the run itself makes with the same key does not wait for it", function* () {
  const shared = (yield* make()).protectWith({ coalesce: "a" })
  expect((yield* finish(shared(delayed(10, shared(ok))))).ended).toEqual(["ok", 10])
})

test("past `maxKeys` calls lose only the sharing", function* () {
  const policy = yield* make({ maxKeys: 1 })
  const peer = dependency(delayed(10, ok))
  const calls = yield* Effect.forEach([..."aabb"], (coalesce) => start(policy.protectWith({ coalesce })(peer.call)))
  yield* advance(10)
  expect([results(calls), peer.starts.length]).toEqual([{ ok: 4 }, 3])
})

test("a call that is not idempotent, or a key that is an object, is a defect that says so", function* () {
  const peer = dependency(ok)
  const write = yield* finish((yield* make({ idempotent: false })).protectWith({ coalesce: "a" })(peer.call))
  const object = yield* finish((yield* make()).protectWith({ coalesce: {} })(peer.call))
  expect([write.result, object.result, peer.starts]).toEqual(["defect", "defect", []])
  expect([String(write.error), String(object.error)]).toEqual([
    expect.stringContaining("idempotent"),
    expect.stringContaining("a string or a number")
  ])
})

test("a response, whose body can be read only once, reaches every waiter whole", function* () {
  const policy = yield* make()
  const fetched = policy.protectWith({ coalesce: "a" })(
    delayed(
      10,
      Effect.sync(() => new Response("body"))
    )
  )
  const calls = yield* startMany(3, fetched)
  yield* advance(10)
  const bodies = yield* Effect.promise(() => Promise.all(calls.map(({ result }) => result.text())))
  expect(bodies).toEqual(["body", "body", "body"])
})
