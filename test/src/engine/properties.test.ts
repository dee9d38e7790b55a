// Random traffic through random settings. Each test's name is its seed, so a failure can be run again alone.
import { describe, expect } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { TestClock } from "effect/testing"
import { Deadline, Policy, RateLimiter } from "effect-resilience"
import * as H from "../../support/harness.ts"
import { earliest, type Limit, overLimit, type Start } from "./rateModel.ts"
import { watchedScheduler } from "./watchedScheduler.ts"

const { advance, delayed, ok, pick, range, test } = H

const keys = ["a", "b", "c"]
const anyLimit = Effect.all({
  limit: pick([3, 4, 7]),
  per: pick([20, 50, 130]),
  burst: pick([undefined, undefined, 3, 5])
})

const stamp = (history: Array<Start>, key: string, cost: number) =>
  Effect.map(Clock.currentTimeMillis, (at) => history.push({ at, key, cost }))

describe("a policy under any mix of endings leaves nothing held and passes no limit", () => {
  const endings: Array<Effect.Effect<unknown, unknown>> = [
    ok,
    ok,
    H.boom,
    Effect.die("bug"),
    Effect.interrupt,
    Effect.never
  ]

  for (const seed of range(100)) {
    test(`traffic ${seed}`, function* () {
      const rate = yield* anyLimit
      const [maxConcurrent, probes, deadline] = yield* Effect.all([pick([1, 2, 4]), pick([1, 3]), pick([70, 400])])
      const policy = yield* Policy.make({
        name: "p",
        idempotent: true,
        order: yield* pick(["retry-inside", "retry-outside"] as const),
        deadline,
        timeout: yield* pick([10, 30]),
        retry: { backoff: { initial: 10 }, when: yield* pick([undefined, () => true]) },
        circuitBreaker: {
          minimumCalls: 4,
          failureRate: 0.7,
          openFor: 20,
          probes,
          probeTimeout: yield* pick([15, 900])
        },
        bulkhead: { maxConcurrent, maxQueue: 3, maxWait: yield* pick([0, 20, Infinity]) },
        rateLimit: { ...rate, maxWait: yield* pick([0, 40, Infinity]) }
      })
      const watched = yield* watchedScheduler(yield* pick([2_048, 2_048, 23, 7]))
      const answer = Effect.flatten(Effect.zipWith(pick([0, 5, 10, 20]), pick(endings), delayed))
      const peers = { a: H.dependency(answer), b: H.dependency(answer) }
      const history: Array<Start> = []

      const calls = []
      for (const _ of range(60)) {
        const [key, cost, idempotent] = yield* Effect.all([
          pick(["a", "b"] as const),
          pick([1, 2]),
          pick([true, false])
        ])
        const own = H.dependency(Effect.andThen(stamp(history, key, cost), peers[key].call))
        const patience = yield* pick([5, 10, 25, Infinity, Infinity, Infinity])
        const leave = yield* pick([Deadline.within(patience), Effect.timeout(patience)] as Array<typeof Effect.asVoid>)
        const latest = (yield* Clock.currentTimeMillis) + Math.min(deadline, patience)
        const call = yield* H.launch(watched.watch(leave(policy.protectWith({ key, cost, idempotent })(own.call))))
        calls.push({ call, own, idempotent, latest })
        for (const _ of range(yield* pick([0, 0, 1, 2]))) yield* Effect.andThen(watched.idle, TestClock.adjust(5))
      }
      yield* Effect.andThen(watched.idle, advance(2_000))

      for (const { call, own, idempotent, latest } of calls) {
        const refused = ["CircuitOpen", "BulkheadFull", "RateLimited"].includes(call.result as string)
        expect(own.starts.length).toBeLessThanOrEqual(refused ? 0 : idempotent ? 3 : 1)
        expect(call.ended?.[1]).toBeLessThanOrEqual(latest)
      }
      expect(history.length).toBeGreaterThan(5)
      expect(overLimit([rate], history)).toEqual([])
      expect(Math.max(peers.a.peak, peers.b.peak)).toBeLessThanOrEqual(maxConcurrent)
      expect([watched.liveFibers(), yield* H.pendingSleeps]).toEqual([0, 0])
      expect(yield* policy.snapshot).toMatchObject({
        bulkhead: { inFlight: 0, queued: 0 },
        rateLimit: { waiting: 0, available: rate.burst ?? rate.limit }
      })
      for (const key of ["a", "b"]) {
        // A probe slot that had leaked would keep the breaker from ever reaching a verdict.
        const healthy = policy.protectWith({ key, cost: 0, idempotent: false })
        for (const _ of range(2)) yield* Effect.andThen(H.startMany(probes, healthy(ok)), advance(1_000))
        expect(yield* policy.circuitBreaker.forKey(key).state).toBe("Closed")
        const peer = H.dependency(Effect.never)
        yield* H.startMany(maxConcurrent + 1, healthy(peer.call))
        expect(peer.peak).toBe(maxConcurrent)
      }
    })
  }
})

describe("a rate limiter with mixed costs and keys", () => {
  const makeLimiter = Effect.fnUntraced(function* (acrossKeys: boolean, maxWait: number) {
    const limits: [Limit, Limit] = [yield* anyLimit, { ...(yield* anyLimit), acrossKeys }]
    const limiter = yield* RateLimiter.make({ ...limits[0], maxWait, also: { second: limits[1] } })
    const history: Array<Start> = []
    const arrive = Effect.gen(function* () {
      yield* advance(yield* pick([0, 0, 1, 7, 10, 30]))
      const asked = { key: yield* pick(keys), cost: yield* pick([1, 1, 2, 3]), at: yield* Clock.currentTimeMillis }
      const before = [...history]
      return { asked, before, call: yield* H.start(limiter.protectWith(asked)(stamp(history, asked.key, asked.cost))) }
    })
    return { limits, limiter, history, arrive }
  })

  for (const seed of range(30)) {
    test(`admits exactly what the model does, and gives its retry-after (${seed})`, function* () {
      const { limits, arrive } = yield* makeLimiter(seed % 3 > 0, 0)
      for (const _ of range(80)) {
        const { asked, before, call } = yield* arrive
        expect(H.millis(call.error?.retryAfter as never) ?? 0).toBe(earliest(limits, before, asked) - asked.at)
      }
    })

    test(`starts each waiter at the model's first free moment (${seed})`, function* () {
      const { limits, arrive } = yield* makeLimiter(false, Infinity)
      const arrivals = yield* Effect.replicateEffect(arrive, 40)
      yield* advance(60_000)
      const expected: Array<Start> = []
      for (const { asked } of arrivals) {
        const ahead = expected.findLast(({ key }) => key === asked.key)?.at ?? 0
        expected.push({ ...asked, at: earliest(limits, expected, { ...asked, at: Math.max(asked.at, ahead) }) })
      }
      expect(arrivals.map(({ call }) => call.ended?.[1])).toEqual(expected.map(({ at }) => at))
    })

    test(`with a common limit and cancellations, keeps order, strands nobody and passes no limit (${seed})`, function* () {
      const maxWait = yield* pick([60, 300, 60_000])
      const { limits, limiter, history, arrive } = yield* makeLimiter(true, maxWait)
      const arrivals: Array<Effect.Success<typeof arrive>> = []
      for (const _ of range(60)) {
        arrivals.push(yield* arrive)
        if (yield* pick([true, false, false])) yield* (yield* pick(arrivals.slice(-8))).call.interrupt
      }
      yield* advance(61_000)
      expect(overLimit(limits, history)).toEqual([])
      for (const { asked, call } of arrivals) expect(call.ended?.[1]).toBeLessThanOrEqual(asked.at + maxWait)
      if (maxWait === 60_000) expect(arrivals.map(({ call }) => call.result)).not.toContain("RateLimited")
      for (const key of keys) {
        const turns = arrivals.filter(({ asked, call }) => asked.key === key && typeof call.result === "number")
        const order = turns.map(({ call }) => call.result as number)
        expect(order).toEqual(order.toSorted((a, b) => a - b))
      }
      expect([(yield* limiter.snapshot).waiting, yield* H.pendingSleeps]).toEqual([0, 0])
    })
  }
})
