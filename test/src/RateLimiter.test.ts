import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { Deadline, RateLimiter } from "effect-resilience"
import { engineOf } from "../../src/engine/handle.ts"
import * as H from "../support/harness.ts"

const { advance, advanceTo, dependency, ok, resultOf, resultsOf, start, startMany, test } = H

const retryAfterOf = (call: Effect.Effect<unknown, unknown>) =>
  Effect.map(start(call), ({ error }) => H.millis(error?.retryAfter as never))

describe("a strict window", () => {
  test("by default nothing waits", function* () {
    const limiter = yield* RateLimiter.make({ limit: 2, per: "1 second" })
    expect(yield* resultsOf(3, limiter.protect(ok))).toEqual(["ok", "ok", "RateLimited"])
  })

  test("allows no double burst at the edge of a window", function* () {
    const limiter = yield* RateLimiter.make({ limit: 5, per: 60_000, maxWait: "Infinity" })
    const peer = dependency(ok)
    yield* advanceTo(59_999)
    yield* startMany(10, limiter.protect(peer.call))
    yield* advanceTo(200_000)
    expect(H.tally(peer.starts)).toEqual({ 59999: 5, 119999: 5 })
  })

  test("goes on refilling when its limit is lowered under constant demand", function* () {
    const limiter = yield* RateLimiter.make({ limit: 5, per: 1_000, maxWait: "Infinity" })
    const peer = dependency(ok)
    yield* startMany(50, limiter.protect(peer.call))
    yield* advanceTo(500)
    yield* Effect.flatten(Effect.fromResult(engineOf(limiter).prepare({ rateLimit: { limit: 2 } })))
    yield* advanceTo(3_500)
    expect(H.tally(peer.starts)).toEqual({ 0: 5, 1000: 2, 2000: 2, 3000: 2 })
  })

  test("charges a call that fails", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000 })
    expect(yield* resultsOf(2, limiter.protect(H.boom))).toEqual(["Boom", "RateLimited"])
  })
})

describe("a token bucket", () => {
  test("banks no progress while it is full", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 10_000, burst: 2, maxWait: "Infinity" })
    const peer = dependency(ok)
    yield* limiter.protect(peer.call)
    yield* advanceTo(19_900)
    yield* startMany(3, limiter.protect(peer.call))
    yield* advanceTo(40_000)
    expect(peer.starts).toEqual([0, 19_900, 19_900, 29_900])
  })

  test("lets at most burst + limit start in a span of `per`", function* () {
    const limiter = yield* RateLimiter.make({ limit: 10, per: 1_000, burst: 4, maxWait: "Infinity" })
    const peer = dependency(ok)
    yield* startMany(30, limiter.protect(peer.call))
    yield* advance(1_000)
    expect(peer.starts).toEqual([0, 0, 0, 0, ...H.range(10).map((index) => 100 + index * 100)])
  })
})

describe.each([
  ["a strict window", undefined],
  ["a token bucket", 1]
])("%s of one call", (_, burst) => {
  test("says exactly when to come back", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 10_000, burst })
    yield* limiter.protect(ok)
    yield* advanceTo(7_000)
    expect(yield* retryAfterOf(limiter.protect(ok))).toBe(3_000)
    expect((yield* limiter.quotas()).map(({ remaining, resetsIn }) => [remaining, H.millis(resetsIn)])).toEqual([
      [0, 3_000]
    ])
    yield* advanceTo(9_999)
    expect(yield* resultOf(limiter.protect(ok))).toBe("RateLimited")
    yield* advanceTo(10_000)
    expect([yield* limiter.protect(ok), yield* H.pendingSleeps]).toEqual(["ok", 0])
  })

  test("gives back the turns of cancelled waiters", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, burst, maxWait: "Infinity" })
    yield* limiter.protect(ok)
    const waiters = yield* startMany(100, limiter.protect(ok))
    yield* advanceTo(100)
    for (const waiter of waiters) yield* waiter.interrupt
    expect(yield* H.pendingSleeps).toBe(0)
    yield* advanceTo(200)
    expect((yield* H.finish(limiter.protect(ok))).ended).toEqual(["ok", 1_000])
  })

  test("moves waiters up when one ahead of them leaves", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, burst, maxWait: "Infinity" })
    const calls = yield* startMany(4, limiter.protect(ok))
    yield* H.finish(calls[1]?.interrupt ?? Effect.void)
    expect(calls.flatMap(({ ended }) => ended)).toEqual(["ok", 0, "interrupted", 0, "ok", 1_000, "ok", 2_000])
  })

  test("refuses at once a wait past maxWait or the deadline, and allows one of exactly maxWait", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, burst, maxWait: 2_000 })
    const calls = [
      ...(yield* startMany(2, limiter.protect(ok))),
      yield* start(Deadline.within(limiter.protect(ok), 1_500)),
      ...(yield* startMany(2, limiter.protect(ok)))
    ]
    yield* advance(9_000)
    expect(calls.map(({ ended }) => ended?.join(" at "))).toEqual([
      "ok at 0",
      "ok at 1000",
      "RateLimited at 0",
      "ok at 2000",
      "RateLimited at 0"
    ])
  })

  test("charges nothing for a cost of 0, and keeps no state for it", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: "1 day", burst, maxKeys: 1 })
    for (const key of ["a", "b"]) expect(yield* resultOf(limiter.protectWith({ key, cost: 0 })(ok))).toBe("ok")
  })

  test("bounds its queue", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, burst, maxWait: "Infinity", maxQueue: 2 })
    const calls = yield* startMany(4, limiter.protect(ok))
    expect(calls.map(({ result, error }) => error?.reason ?? result)).toEqual(["ok", "pending", "pending", "QueueFull"])
  })

  test("keeps a spent key through 100,000 others", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, burst, maxKeys: 1_000 })
    yield* limiter.protectWith({ key: "spent" })(ok)
    for (const index of H.range(100_000)) yield* Effect.exit(limiter.protectWith({ key: `${index}` })(ok))
    expect((yield* limiter.snapshot).keys).toBe(1_000)
    const resultsFor = (key: string) => resultsOf(2, limiter.protectWith({ key })(ok))
    expect(yield* retryAfterOf(limiter.protectWith({ key: "spent" })(ok))).toBe(1_000)
    expect(yield* resultsFor("new")).toEqual(["ok", "RateLimited"])
    yield* advance(1_000)
    expect(yield* resultsFor("spent")).toEqual(["ok", "RateLimited"])
  })
})

describe("costs", () => {
  test("a heavy waiter is not starved by light calls behind it", function* () {
    const limiter = yield* RateLimiter.make({ limit: 5, per: 1_000, maxWait: "Infinity" })
    const calls = yield* Effect.forEach([3, 5, 1], (cost) => start(limiter.protectWith({ cost })(ok)))
    yield* advance(9_000)
    expect(calls.map(({ ended }) => ended?.[1])).toEqual([0, 1_000, 2_000])
  })

  test("fractions add up exactly", function* () {
    const limiter = yield* RateLimiter.make({ limit: 3, per: 1_000 })
    expect(H.tally(yield* resultsOf(31, limiter.protectWith({ cost: 0.1 })(ok)))).toEqual({ ok: 30, RateLimited: 1 })
  })

  test("one that can never fit is refused at once, one that is no number is a defect, and neither is charged", function* () {
    const limiter = yield* RateLimiter.make({ limit: 5, per: 1_000, maxWait: "Infinity" })
    const { error } = yield* start(limiter.protectWith({ cost: 6 })(ok))
    expect([error?.reason, error?.retryAfter]).toEqual(["CostTooHigh", undefined])
    for (const cost of [-1, Number.NaN, Infinity])
      expect(yield* resultOf(limiter.protectWith({ cost })(ok))).toBe("defect")
    expect((yield* limiter.snapshot).available).toBe(5)
  })
})

describe("several limits", () => {
  const overall = { limit: 10, per: 1_000, acrossKeys: true }

  test("a refused call drains none, and the refusal names the limit", function* () {
    const limiter = yield* RateLimiter.make({ limit: 2, per: 1_000, also: { overall } })
    const from = (key: string) => limiter.protectWith({ key })(ok)
    expect(H.tally(yield* resultsOf(30, from("a")))).toEqual({ ok: 2, RateLimited: 28 })
    expect(yield* limiter.quotas("a")).toMatchObject([{ remaining: 0 }, { name: "overall", remaining: 8 }])
    expect((yield* Effect.flip(from("a"))).limit).toBe("main")
    for (const key of "bcdefghi") yield* from(key)
    expect((yield* Effect.flip(from("z"))).limit).toBe("overall")
    expect(yield* limiter.quotas("z")).toMatchObject([{ remaining: 2 }, { remaining: 0 }])
  })

  test("a key that waits for its own limit does not hold up the others", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, maxWait: "Infinity", also: { overall } })
    yield* startMany(50, limiter.protectWith({ key: "greedy" })(ok))
    expect((yield* start(limiter.protectWith({ key: "modest" })(ok))).ended).toEqual(["ok", 0])
  })

  test("retry-after is that of the limit that takes longest", function* () {
    const limiter = yield* RateLimiter.make({ limit: 1, per: 1_000, also: { hourly: { limit: 1, per: "1 hour" } } })
    yield* limiter.protect(ok)
    expect(yield* retryAfterOf(limiter.protect(ok))).toBe(3_600_000)
  })
})
