import { describe, expect } from "@effect/vitest"
import { Cause, Effect, Exit } from "effect"
import { Fallback, Policy, Timeout } from "effect-resilience"
import * as H from "../support/harness.ts"

const { advance, advanceTo, delayed, dependency, finish, ok, start, test } = H

type Limit = (work: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>

const forms = {
  "Timeout.after": (timeout: number) => Effect.succeed<Limit>(Timeout.after(timeout)),
  "Timeout.make": (timeout: number) => Effect.map(Timeout.make({ timeout }), ({ protect }): Limit => protect),
  "a policy": (timeout: number) => Effect.map(Policy.make({ name: "p", timeout }), ({ protect }): Limit => protect)
}

describe.each(Object.entries(forms))("the timeout of %s", (_, limitOf) => {
  test("passes on values, errors and defects", function* () {
    const limit = yield* limitOf(100)
    const calls = yield* Effect.forEach([ok, H.boom, Effect.die("bug")], (work) =>
      start(limit(delayed<unknown, unknown, never>(99, work)))
    )
    yield* advance(99)
    expect(calls.map(({ result }) => result)).toEqual(["ok", "Boom", "defect"])
  })

  test("interrupts only the call whose time is up", function* () {
    const limit = yield* limitOf(1_000)
    const a = yield* start(limit(Effect.never))
    yield* advanceTo(900)
    const b = yield* start(limit(delayed(300, ok)))
    yield* advanceTo(2_000)
    const c = yield* finish(limit(delayed(300, ok)))
    expect([a, b, c].flatMap(({ ended }) => ended)).toEqual(["TimedOut", 1_000, "ok", 1_200, "ok", 2_300])
    expect(H.millis(a.error?.timeout as never)).toBe(1_000)
  })

  test("waits for finalizers, whether it fires or the caller leaves", function* () {
    const work = (yield* limitOf(100))(Effect.ensuring(Effect.never, Effect.sleep(50)))
    const [timedOut, left] = [yield* start(work), yield* start(work)]
    yield* finish(delayed(10, left.interrupt))
    expect([timedOut, left].flatMap(({ ended }) => ended)).toEqual(["TimedOut", 150, "interrupted", 60])
  })

  test("keeps a defect that a finalizer raises", function* () {
    const call = yield* finish((yield* limitOf(100))(Effect.ensuring(Effect.never, Effect.die("cleanup"))))
    const exit = call.fiber.pollUnsafe()
    expect(exit && Exit.isFailure(exit) && [Cause.hasFails(exit.cause), Cause.hasDies(exit.cause)]).toEqual([
      true,
      true
    ])
  })

  test("ends forks with their attempt", function* () {
    const fork = dependency(Effect.never)
    yield* finish((yield* limitOf(100))(Effect.andThen(Effect.forkChild(fork.call), Effect.sleep(10))))
    expect(fork.interruptions).toEqual([10])
  })

  test("is delayed by uninterruptible work, and still fires for an uninterruptible caller", function* () {
    const limit = yield* limitOf(100)
    const held = yield* start(limit(Effect.andThen(Effect.uninterruptible(Effect.sleep(300)), Effect.never)))
    const masked = yield* finish(Effect.uninterruptible(limit(delayed(500, ok))))
    expect([held, masked].flatMap(({ ended }) => ended)).toEqual(["TimedOut", 300, "TimedOut", 100])
  })

  for (const first of ["result", "timeout"]) {
    test(`a resource that arrives with the timeout, the ${first} first, is returned or released once`, function* () {
      const limit = yield* limitOf(100)
      const counts = { held: 0, released: 0 }
      const wait = first === "result" ? Effect.sleep(100) : Effect.andThen(Effect.sleep(50), Effect.sleep(50))
      const acquire = Effect.uninterruptible(Effect.map(wait, () => ++counts.held))
      const work = Effect.onInterrupt(acquire, () => Effect.sync(() => counts.released++))
      const { result } = yield* finish(limit(work))
      expect(counts).toEqual({ held: 1, released: result === 1 ? 0 : 1 })
    })
  }

  test("lets 1,000 calls each time out at their own moment", function* () {
    const limit = yield* limitOf(700)
    const calls = yield* Effect.forEach(H.range(1_000), (delay) => H.launch(delayed(delay, limit(Effect.never))))
    yield* advance(2_000)
    expect(calls.map(({ ended }) => ended?.[1])).toEqual(H.range(1_000).map((delay) => delay + 700))
    expect(yield* H.pendingSleeps).toBe(0)
  })
})

test("the default is 10 s, even when omitted, and `false` turns it off", function* () {
  const calls = [
    yield* start((yield* Timeout.make()).protect(Effect.never)),
    yield* start((yield* Policy.make({ name: "p" })).protect(Effect.never)),
    yield* finish((yield* Policy.make({ name: "p", timeout: false })).protect(Effect.never))
  ]
  expect(calls.flatMap(({ ended }) => ended)).toEqual(["TimedOut", 10_000, "TimedOut", 10_000, undefined])
})

test("a caller's cancel is an interruption: no fallback, no retry, no timeout counted", function* () {
  const policy = yield* Policy.make({ name: "p", timeout: 100, idempotent: true, retry: {} })
  const peer = dependency(Effect.never)
  const call = yield* start(policy.protectWith({ fallback: Fallback.value("degraded") })(peer.call))
  yield* finish(delayed(10, call.interrupt))
  expect([call.ended, peer.starts, peer.interruptions]).toEqual([["interrupted", 10], [0], [10]])
  expect(yield* policy.snapshot).toMatchObject({ fallbacks: 0, attempts: { timedOut: 0, failed: 0 } })
})

test("a duration that is not one is a defect that names it", function* () {
  const call = yield* start(Timeout.after(ok, Number.NaN))
  expect([call.result, call.error?.message]).toEqual(["defect", expect.stringContaining("duration is NaN")])
})
