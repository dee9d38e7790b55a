import { setImmediate } from "node:timers/promises"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { expect } from "@effect/vitest"
import { Clock, Data, Duration, Effect, Schedule, Stream } from "effect"
import { CircuitBreaker, Policy, ResilientStream } from "effect-resilience"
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

test("a response stays readable if a policy inside refuses the retry, since the caller then gets it", function* () {
  const breaker = yield* CircuitBreaker.make({ window: { consecutive: 1 } })
  const busy = new Response("busy", { status: 503 })
  const { result } = yield* finish((yield* make()).protect(breaker.protect(Effect.succeed(busy))))
  expect([result, busy.bodyUsed]).toEqual([busy, false])
})

test("a response is closed while the next attempt runs, and if the retry's schedule dies", function* () {
  const dying = Schedule.addDelay(Schedule.forever, () => Effect.die("broken"))
  for (const retry of [{ backoff: H.fixed(10) }, { schedule: dying, maxAttempts: 3 }]) {
    const busy = new Response("busy", { status: 503 })
    yield* H.start((yield* make({ retry })).protect(dependency(Effect.succeed(busy), Effect.never).call))
    yield* H.advance(10)
    expect(busy.bodyUsed).toBe(true)
  }
})

test("a long poll does not keep the answers that it has set aside", function* () {
  const policy = yield* make({ retry: { maxAttempts: 1e9, backoff: H.fixed(10) }, budget: false })
  for (const as of [Effect.succeed, Effect.fail]) {
    const answers = []
    const answer = () => {
      const response = new Response(null, { status: 503 })
      answers.push(new WeakRef(response))
      return as(response)
    }
    const call = yield* H.start(policy.protect(Effect.suspend(answer)))
    for (const _ of H.range(100)) yield* H.advance(10)
    yield* Effect.promise(() => setImmediate())
    setFlagsFromString("--expose-gc")
    runInNewContext("gc")()
    expect([answers.length, answers.filter((one) => one.deref()).length < 20]).toEqual([101, true])
    yield* call.interrupt
  }
})

test("a response inside an error is closed if set aside, and left open for the caller if it is the last", function* () {
  const responses = H.range(3).map(() => new Response("busy", { status: 503 }))
  const peer = dependency(...responses.map((response) => thrown({ response })))
  yield* finish((yield* make()).protect(peer.call))
  expect(responses.map(({ bodyUsed }) => bodyUsed)).toEqual([true, true, false])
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

/** A stall shows as a clock that is 2 s on when the next timer fires, before any answer has been read. */
const stallingClock = Effect.map(Clock.Clock, (clock) => {
  let stalled = 0n
  const stalling = Object.create(clock, {
    monotonicTimeNanosUnsafe: { value: () => clock.monotonicTimeNanosUnsafe() + stalled }
  })
  return { stalling, stall: () => (stalled = Duration.toNanosUnsafe(Duration.seconds(2))) }
})

test("a stall of our own event loop is not taken for a gap in a stream", function* () {
  const { stalling, stall } = yield* stallingClock
  const policy = yield* make({ timeout: 1_000 })
  const read = (second) =>
    Stream.concat(Stream.make("first"), Stream.fromEffect(second)).pipe(
      ResilientStream.protect(policy),
      Stream.runCollect,
      Effect.provideService(Clock.Clock, stalling)
    )
  const [prompt, silent] = [yield* H.start(read(delayed(251, ok))), yield* H.start(read(Effect.never))]
  stall()
  yield* H.advance(2_000)
  expect([prompt.result, silent.result]).toEqual([["first", "ok"], "TimedOut"])
})

test("a stall of our own event loop is not blamed on the dependency", function* () {
  const { stalling, stall } = yield* stallingClock
  const policy = yield* make({ timeout: 1_000, retry: undefined, circuitBreaker: { slowCall: { after: 500 } } })
  const call = (work) => Effect.provideService(policy.protect(work), Clock.Clock, stalling)
  const calls = yield* H.startMany(20, call(delayed(251, ok)))
  const hung = yield* H.start(call(Effect.never))
  stall()
  yield* H.advance(2_000)
  expect([H.reasons(calls), hung.result, yield* policy.circuitBreaker.state]).toEqual([
    { ok: 20 },
    "TimedOut",
    "Closed"
  ])
})
