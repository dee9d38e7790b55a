import { expect } from "@effect/vitest"
import { Effect, Exit, Option, Scope } from "effect"
import { SqlClient } from "effect/sql"
import { Deadline, Fallback, Outcome, Policy, Tenant } from "effect-resilience"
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
  const calls = yield* startMany(3_000, fetched)
  yield* advance(10)
  const bodies = yield* Effect.promise(() => Promise.all(calls.map(({ result }) => result.text())))
  expect(H.tally(bodies)).toEqual({ body: 3_000 })
})

test("the first caller's deadline does not reach the run's retries or hedges", function* () {
  const second = Effect.tap(Effect.map(Deadline.remaining, H.millis), Effect.sleep(500))
  for (const [options, first] of [
    [{ retry: { backoff: H.fixed(10) } }, boom],
    [{ hedge: { after: 10 } }, Effect.never]
  ]) {
    const call = (yield* make(options)).protectWith({ coalesce: "a" })(dependency(first, second).call)
    const calls = [yield* start(Deadline.within(call, 100)), yield* start(call)]
    yield* advance(510)
    expect(calls.map(({ result }) => result)).toEqual(["DeadlineExceeded", 10_000])
  }
})

test("a waiter whose deadline passes once the work has started is not refused", function* () {
  const policy = yield* make({ deadline: 100 })
  const events = yield* H.record(policy.events)
  const { error } = yield* finish(policy.protectWith({ coalesce: "a" })(Effect.never))
  expect([Outcome.ofError(error), events.map(({ _tag }) => _tag)]).toEqual(["transient", ["Expired"]])
})

test("a run that hangs is not kept alive for ever by newcomers", function* () {
  const [withDeadline, withNone] = [yield* make({ deadline: 100 }), yield* make({ timeout: false })]
  for (const protect of [
    withDeadline.protectWith({ coalesce: "a" }),
    (work) => Deadline.within(withNone.protectWith({ coalesce: "a" })(work), 100)
  ]) {
    const peer = dependency(Effect.never, ok)
    const calls = yield* Effect.forEach(H.range(5), () => Effect.tap(start(protect(peer.call)), advance(60)))
    expect([results(calls), peer.inFlight]).toEqual([{ DeadlineExceeded: 2, ok: 3 }, 0])
  }
})

test("a call does not share the place in a queue of one with a lower priority", function* () {
  const policy = yield* make({ bulkhead: { maxConcurrent: 1, maxWait: 1_000, maxQueue: 1 } })
  const call = (priority) => policy.protectWith({ coalesce: "a", priority })(ok)
  yield* start(policy.protect(Effect.sleep(100)))
  const calls = [yield* start(call("low")), yield* start(call("critical")), yield* start(call("normal"))]
  yield* start(policy.protectWith({ priority: "high" })(ok))
  yield* advance(100)
  expect(calls.map(({ result }) => result)).toEqual(["BulkheadFull", "ok", "ok"])
})

test("a shared call inside a probe, as for a token, is part of that probe", function* () {
  const policy = yield* make({ circuitBreaker: { probes: 1, openFor: 1_000 } })
  yield* H.resultsOf(10, policy.protect(boom))
  yield* advance(1_000)
  expect((yield* start(policy.protect(policy.protectWith({ coalesce: "token" })(ok)))).result).toBe("ok")
})

test("a shared call inside another does not deadlock a full bulkhead, whoever asked first", function* () {
  const policy = yield* make({ bulkhead: { maxConcurrent: 1, maxWait: "1 minute" } })
  const token = policy.protectWith({ coalesce: "token" })(delayed(10, ok))
  for (const outsiders of [0, 1]) {
    const calls = [yield* start(policy.protect(delayed(10, token))), ...(yield* startMany(outsiders, token))]
    yield* advance(100)
    expect(results(calls)).toEqual({ ok: 1 + outsiders })
  }
})

test("a run that calls itself through another shared call does not wait for itself", function* () {
  const policy = yield* make()
  const as = (coalesce) => policy.protectWith({ coalesce })
  expect((yield* finish(as("a")(as("b")(as("a")(ok))))).ended).toEqual(["ok", 0])
})

test("a call in a transaction shares with nobody, since it sees what others must not", function* () {
  const transaction = SqlClient.TransactionConnection(0)
  const read = Effect.map(Effect.serviceOption(transaction), (open) => (Option.isSome(open) ? "dirty" : "committed"))
  const outside = (yield* make()).protectWith({ coalesce: "a" })(delayed(10, read))
  const inside = Effect.provideService(outside, transaction, [])
  const calls = [yield* start(inside), yield* start(outside), yield* start(inside)]
  yield* advance(10)
  expect(calls.map(({ result }) => result)).toEqual(["dirty", "committed", "dirty"])
})

test("a response whose body is locked is handed on as it is", function* () {
  const response = new Response("body")
  response.body.getReader()
  const calls = yield* startMany(2, (yield* make()).protectWith({ coalesce: 1 })(delayed(10, Effect.succeed(response))))
  yield* advance(10)
  expect(calls.map(({ result }) => result)).toEqual([response, response])
})

test("closing the policy interrupts the waiters of a run that is queued, and no others", function* () {
  const scope = yield* Scope.make()
  const policy = yield* Scope.provide(make({ bulkhead: { maxConcurrent: 1, maxWait: 1_000 } }), scope)
  const running = yield* startMany(2, policy.protectWith({ coalesce: "a" })(delayed(10, ok)))
  const queued = yield* startMany(2, policy.protectWith({ coalesce: "b" })(ok))
  yield* Effect.andThen(Scope.close(scope, Exit.void), advance(10))
  expect([results(running), results(queued)]).toEqual([{ ok: 2 }, { interrupted: 2 }])
})
