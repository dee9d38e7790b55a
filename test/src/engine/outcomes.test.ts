import { expect } from "@effect/vitest"
import { Clock, Data, Duration, Effect } from "effect"
import { Policy } from "effect-resilience"
import * as H from "../../support/harness.ts"

const { delayed, dependency, finish, ok, test } = H

const make = (options = {}) =>
  Policy.make({ name: "p", idempotent: true, retry: { backoff: H.fixed(10) }, circuitBreaker: {}, ...options })
const thrown = (fields) => Effect.fail(new Error("wrapped", { cause: Object.assign(new Error("sdk"), fields) }))

test("a conflict is retried, even for a write, and leaves the breaker closed", function* () {
  const policy = yield* make({ idempotent: false, budget: false })
  const peer = dependency(thrown({ code: "40001", severity: "ERROR" }))
  for (const _ of H.range(20)) yield* finish(policy.protect(peer.call))
  expect([peer.starts.length, (yield* policy.snapshot).circuitBreaker?.failed]).toEqual([60, 0])
})

test("an exhausted quota, or `x-should-retry: false`, gets one attempt, and the event says what was read", function* () {
  const policy = yield* make()
  const events = yield* H.record(policy.events)
  const spent = dependency(thrown({ status: 429, code: "insufficient_quota" }))
  const final = dependency(thrown({ status: 500, headers: new Headers({ "x-should-retry": "false" }) }))
  for (const peer of [spent, final]) yield* finish(policy.protect(peer.call))
  expect([spent.starts.length, final.starts.length]).toEqual([1, 1])
  expect(events).toMatchObject([
    { _tag: "RetryStopped", reason: "NotRetryable", source: expect.stringContaining("insufficient_quota") },
    { _tag: "RetryStopped", reason: "NotRetryable", source: expect.stringContaining("500") }
  ])
})

test("a response that comes as a value is judged, its wait is kept, and it is closed if set aside", function* () {
  const policy = yield* make()
  const busy = new Response("busy", { status: 503, headers: { "retry-after": "2" } })
  const good = new Response("good")
  const peer = dependency(Effect.succeed(busy), Effect.succeed(good))
  expect((yield* finish(policy.protect(peer.call))).result).toBe(good)
  expect([peer.starts, busy.bodyUsed, good.bodyUsed]).toEqual([[0, 2_000], true, false])
})

test("the breaker says what opened it", function* () {
  const policy = yield* make({ retry: undefined })
  const events = yield* H.record(policy.events)
  yield* H.resultsOf(10, policy.protect(thrown({ status: 502 })))
  yield* H.settle
  expect(events).toMatchObject([{ _tag: "Transition", to: "Open", source: "status 502" }])
})

test("`expected` matches the tag of an error's reason", function* () {
  class Failed extends Data.TaggedError("Failed") {}
  const peer = dependency(Effect.fail(new Failed({ reason: { _tag: "OutOfStock" } })))
  yield* finish((yield* make({ expected: ["OutOfStock"] })).protect(peer.call))
  expect(peer.starts).toHaveLength(1)
})

test("a stall of our own event loop is not blamed on the dependency", function* () {
  // The stall shows as a clock that is 2 s on when the next timer fires, before any answer has been read.
  const clock = yield* Clock.Clock
  let stalled = 0n
  const stalling = Object.create(clock, {
    monotonicTimeNanosUnsafe: { value: () => clock.monotonicTimeNanosUnsafe() + stalled }
  })
  const policy = yield* make({ timeout: 1_000, retry: undefined, circuitBreaker: { slowCall: { after: 500 } } })
  const call = (work) => Effect.provideService(policy.protect(work), Clock.Clock, stalling)
  const calls = yield* H.startMany(20, call(delayed(251, ok)))
  const hung = yield* H.start(call(Effect.never))
  stalled = Duration.toNanosUnsafe(Duration.seconds(2))
  yield* H.advance(2_000)
  expect([H.reasons(calls), hung.result, yield* policy.circuitBreaker.state]).toEqual([
    { ok: 20 },
    "TimedOut",
    "Closed"
  ])
})
