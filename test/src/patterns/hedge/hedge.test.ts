import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { Deadline, Policy } from "effect-resilience"
import { Adapter } from "effect-resilience/extend"
import { engineOf } from "../../../../src/engine/handle.ts"
import * as H from "../../../support/harness.ts"

const { advance, boom, delayed, dependency, finish, ok, start, startMany, test } = H

const hedged = (options: Policy.Options = {}) =>
  Policy.make({ name: "p", hedge: { after: 50, maxHedges: 1 }, ...options, idempotent: options.idempotent ?? true })
const answer = (millis: number, value: string) => delayed(millis, Effect.succeed(value))

describe("the race", () => {
  test("each attempt has its own timeout, and the first success wins", function* () {
    const policy = yield* hedged({ timeout: 80 })
    const peer = dependency(Effect.never, delayed(60, ok))
    expect((yield* finish(policy.protect(peer.call))).ended).toEqual(["ok", 110])
    expect([peer.starts, peer.interruptions]).toEqual([[0, 50], [80]])
    expect((yield* policy.snapshot).hedge).toEqual({ sent: 1, won: 1, skipped: 0 })
  })

  test("a call that is cancelled, answered or failed before the delay makes one attempt, and leaves no timer", function* () {
    const policy = yield* hedged({ hedge: { after: 5_000 } })
    const peer = dependency(Effect.never, delayed(40, ok), delayed(40, boom))
    const calls = yield* startMany(3, policy.protect(peer.call))
    yield* advance(40)
    yield* calls[0]?.interrupt ?? Effect.void
    yield* advance(250)
    expect(calls.map(({ ended }) => ended)).toEqual(["interrupted", "ok", "Boom"].map((result) => [result, 40]))
    expect([peer.starts.length, yield* H.pendingSleeps]).toEqual([3, 0])
  })

  test("a quick error never wins, whichever attempt has it", function* () {
    const policy = yield* hedged()
    const hedgeFails = yield* start(policy.protect(dependency(answer(200, "first"), boom).call))
    const firstFails = yield* start(policy.protect(dependency(delayed(60, boom), answer(100, "hedge")).call))
    yield* advance(1_000)
    expect([hedgeFails.ended, firstFails.ended]).toEqual([
      ["first", 200],
      ["hedge", 150]
    ])
  })

  test("a value that is classed as a failure does not win, and an expected error does", function* () {
    const classify = (exit: { _tag: string; value?: unknown }) => (exit.value === "bad" ? "transient" : undefined)
    const policy = yield* hedged({ expected: ["NotFound"], classify })
    const bad = yield* start(policy.protect(dependency(answer(200, "good"), answer(1, "bad")).call))
    const missing = yield* start(policy.protect(dependency(Effect.never, H.notFound).call))
    yield* advance(1_000)
    expect([bad.ended, missing.ended]).toEqual([
      ["good", 200],
      ["NotFound", 50]
    ])
  })

  test("when all fail, the caller gets the last error and the breaker one failure", function* () {
    const policy = yield* hedged({ circuitBreaker: {} })
    const call = yield* start(policy.protect(dependency(delayed(100, H.notFound), boom).call))
    yield* advance(100)
    expect(call.ended).toEqual(["NotFound", 100])
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ failed: 1, successful: 0 })
  })

  test("by default two hedges follow, a delay apart, each with an event", function* () {
    const policy = yield* hedged({ hedge: { after: 50 } })
    const events = yield* H.record(policy.events)
    const peer = dependency(delayed(500, ok))
    yield* finish(policy.protectWith({ key: "k" })(peer.call))
    expect([peer.starts, peer.interruptions]).toEqual([
      [0, 50, 100],
      [500, 500]
    ])
    expect(events).toEqual([1, 2].map((hedge) => ({ _tag: "Hedged", policy: "p", key: "k", hedge })))
  })

  test("the loser's finalizers run, and its permit is back, before the caller goes on", function* () {
    const policy = yield* hedged({ bulkhead: {} })
    const peer = dependency(Effect.ensuring(Effect.never, Effect.sleep(30)), ok)
    const call = yield* finish(policy.protect(peer.call).pipe(Effect.andThen(policy.snapshot)))
    expect(call.ended).toMatchObject([{ bulkhead: { inFlight: 0 } }, 80])
  })

  test("a caller who leaves stops every attempt", function* () {
    const peer = dependency(Effect.never)
    const call = yield* start((yield* hedged()).protect(peer.call))
    yield* Effect.andThen(advance(70), call.interrupt)
    expect([call.result, peer.interruptions]).toEqual(["interrupted", [70, 70]])
  })

  test("its attempts count in the report of a call's retries", function* () {
    const policy = yield* hedged({ retry: { maxAttempts: 2, backoff: H.fixed(1) } })
    const events = yield* H.record(policy.events)
    yield* finish(policy.protect(delayed(60, boom)))
    expect(events.at(-1)).toMatchObject({ _tag: "RetryStopped", attempts: 4 })
  })

  test("a hedge has the call's deadline, not a new one", function* () {
    const peer = dependency(Effect.never, Effect.map(Deadline.remaining, H.millis))
    expect((yield* finish((yield* hedged({ deadline: 200 })).protect(peer.call))).result).toBe(150)
  })

  test("the winner stays held open, and only the loser is closed", function* () {
    const closed: Array<string> = []
    const classify = (exit: { _tag: string; value?: unknown }) => (exit.value === "bad" ? "transient" : undefined)
    const policy = yield* hedged({ bulkhead: {}, classify })
    const work = (attempt: Adapter.Attempt) => {
      const name = attempt.speculative ? "winner" : "loser"
      attempt.hold(() => Effect.sync(() => void closed.push(name)))
      return attempt.speculative ? delayed(10, ok) : answer(55, "bad")
    }
    yield* finish(Adapter.run(policy, work))
    expect([closed, (yield* policy.snapshot).bulkhead?.inFlight]).toEqual([["loser"], 1])
  })
})

describe("the breaker", () => {
  test("does not count a loser, however long it ran", function* () {
    const policy = yield* hedged({ hedge: { after: 3_000 }, deadline: 4_000, circuitBreaker: {} })
    yield* finish(policy.protect(dependency(Effect.never, ok).call))
    expect((yield* policy.snapshot).circuitBreaker).toMatchObject({ failed: 0, successful: 1 })
  })

  test("sees a hang though a late hedge is cut off by the same deadline", function* () {
    const circuitBreaker = { window: { consecutive: 1 } }
    const policy = yield* hedged({ hedge: { after: 700 }, deadline: 1_000, circuitBreaker })
    const call = yield* start(policy.protect(Effect.never))
    yield* advance(1_000)
    expect([call.result, (yield* policy.snapshot).circuitBreaker?.state]).toEqual(["DeadlineExceeded", "Open"])
  })
})

describe("no hedge starts", () => {
  const attemptsOf = Effect.fnUntraced(function* (
    protect: (work: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, unknown>
  ) {
    const peer = dependency(delayed(100, ok))
    const call = yield* start(protect(peer.call))
    yield* advance(100)
    expect(call.result).toBe("ok")
    return peer.starts.length
  })

  test("for a write", function* () {
    expect(yield* attemptsOf((yield* hedged({ idempotent: false })).protect)).toBe(1)
    const reads = yield* hedged()
    expect(yield* attemptsOf(reads.protectWith({ idempotent: false }))).toBe(1)
    expect(yield* attemptsOf(reads.protect)).toBe(2)
  })

  test("for a call whose adapter forbids it, or once the policy's scope has closed", function* () {
    const engine = engineOf(yield* hedged())
    expect(yield* attemptsOf((work) => engine.run(work, { concurrent: false }))).toBe(1)
    yield* start(
      delayed(
        10,
        Effect.sync(() => engine.close())
      )
    )
    expect(yield* attemptsOf((work) => engine.run(work, {}))).toBe(1)
  })

  test("for a probe, or once the breaker has opened", function* () {
    const policy = yield* hedged({ circuitBreaker: { window: { consecutive: 1 }, openFor: 100, probes: 3 } })
    const opening = yield* start(delayed(10, policy.protect(boom)))
    expect([yield* attemptsOf(policy.protect), opening.result]).toEqual([1, "Boom"])
    yield* advance(10)
    expect(yield* attemptsOf(policy.protect)).toBe(1)
  })

  test("beyond the budget, which calls earn and retries share", function* () {
    const policy = yield* hedged({ budget: { ratio: 0.25, reserve: 1 }, retry: { backoff: H.fixed(1) } })
    expect(yield* Effect.replicateEffect(attemptsOf(policy.protect), 5)).toEqual([2, 1, 1, 2, 1])
    const peer = dependency(boom)
    yield* Effect.andThen(start(policy.protect(peer.call)), advance(10))
    expect(peer.starts).toHaveLength(1)

    const noRetry = yield* hedged({ budget: { ratio: 0.5, reserve: 0 } })
    expect(yield* Effect.replicateEffect(attemptsOf(noRetry.protect), 4)).toEqual([1, 2, 1, 2])
  })

  const withoutRoom: Record<string, [Policy.Options, Policy.CallOptions]> = {
    "a free permit": [{ bulkhead: { maxConcurrent: 1, maxWait: 1_000 } }, {}],
    "room in the rate limit": [{ rateLimit: { limit: 1, per: 70, maxWait: 1_000 } }, {}],
    "room under its tenant's cap": [{ bulkhead: { maxPerTenant: 1 } }, { tenant: "a" }],
    "a permit that is not kept for a higher priority": [{ bulkhead: { maxConcurrent: 2 } }, { priority: "low" }]
  }
  for (const [what, [options, perCall]] of Object.entries(withoutRoom)) {
    test(`without ${what}, and nothing is spent on it`, function* () {
      const policy = yield* hedged(options)
      if (perCall.priority) yield* policy.protectWith({ priority: "high" })(ok)
      expect(yield* attemptsOf(policy.protectWith(perCall))).toBe(1)
      expect(yield* policy.snapshot).toMatchObject({ hedge: { sent: 0, skipped: 1 }, budget: 10 })
    })
  }

  test("for a second after the dependency has said that it is overloaded", function* () {
    const policy = yield* hedged()
    yield* Effect.exit(policy.protect(H.status(503)))
    expect(yield* attemptsOf(policy.protect)).toBe(1)
    yield* H.advanceTo(1_000)
    expect(yield* attemptsOf(policy.protect)).toBe(2)
  })

  test("for time that the attempt spent in our own queue", function* () {
    const policy = yield* hedged({ rateLimit: { limit: 2, per: 70, maxWait: 1_000 } })
    yield* H.resultsOf(2, policy.protect(ok))
    const peer = dependency(Effect.never, ok)
    yield* finish(policy.protect(peer.call))
    expect(peer.starts).toEqual([70, 120])
  })
})

describe("with no fixed delay", () => {
  const learnt = Effect.fnUntraced(function* () {
    const policy = yield* hedged({ hedge: {}, budget: false })
    for (const index of H.range(100)) yield* policy.protect(Effect.sleep(index % 10 === 0 ? 100 : 10))
    return policy
  })

  H.simulated("nothing is hedged until latencies are known, and then what passes their p95", function* () {
    const cold = dependency(delayed(5_000, ok))
    yield* (yield* hedged({ hedge: {} })).protect(cold.call)
    expect(cold.starts).toHaveLength(1)
    const peer = dependency(Effect.never, ok)
    yield* (yield* learnt()).protect(peer.call)
    const [first = 0, second = 0] = peer.starts
    expect(second - first).toSatisfy((delay: number) => delay >= 100 && delay <= 105)
  })

  H.simulated("hedges that win go on, and do not drag the delay down", function* () {
    const policy = yield* learnt()
    const stalling = Effect.suspend(() => policy.protect(dependency(Effect.never, ok).call))
    for (const _ of H.range(100)) yield* Effect.andThen(stalling, H.resultsOf(5, policy.protect(Effect.sleep(10))))
    expect((yield* policy.snapshot).hedge).toMatchObject({ won: 100, skipped: 0 })
    expect(H.millis((yield* Effect.timed(stalling))[0])).toBeGreaterThanOrEqual(100)
  })

  H.simulated("hedges that keep losing stop", function* () {
    const policy = yield* learnt()
    for (const index of H.range(100)) yield* policy.protect(Effect.sleep(200 * 1.03 ** index))
    expect((yield* policy.snapshot).hedge?.sent).toSatisfy((sent: number) => sent > 0 && sent <= 12)
  })

  H.simulated("when every call is slow at once, few are hedged", function* () {
    const policy = yield* learnt()
    const peer = dependency(delayed(1_000, ok))
    yield* Effect.replicateEffect(policy.protect(peer.call), 100, { concurrency: "unbounded" })
    expect(peer.peak).toSatisfy((peak: number) => peak > 100 && peak <= 115)
  })
})
