import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { RateLimiter } from "effect-resilience"
import { IdleKeys } from "../../../../src/patterns/rateLimit/IdleKeys.ts"
import { makeMeter } from "../../../../src/patterns/rateLimit/meters.ts"
import * as H from "../../../support/harness.ts"

const { ok, resultOf, resultsOf, start, tally, test } = H

const hour = 3_600_000

describe.each([
  ["a strict window", undefined],
  ["a token bucket", 100]
])("more keys than %s keeps", (_, burst) => {
  const hourly = { limit: 100, per: hour, burst }

  test("a newcomer gets in, and every caller keeps its count", function* () {
    const limiter = yield* RateLimiter.make(hourly)
    const from = (key: string) => limiter.protectWith({ key })(ok)
    yield* resultsOf(100, from("spent"))
    expect(tally(yield* Effect.forEach(H.range(12_000), (index) => resultOf(from(`${index}`))))).toEqual({ ok: 12_000 })
    expect([(yield* limiter.snapshot).keys, (yield* limiter.quotas("0"))[0]?.remaining]).toEqual([10_000, 99])
    expect(tally(yield* resultsOf(100, from("0")))).toEqual({ ok: 99, RateLimited: 1 })
    expect(yield* resultOf(from("spent"))).toBe("RateLimited")
  })

  H.simulated("a steady caller is not refused for being moved out between its calls", function* () {
    const limiter = yield* RateLimiter.make({ ...hourly, maxKeys: 1 })
    for (const index of H.range(400)) {
      for (const key of ["steady", `${index}`]) yield* limiter.protectWith({ key })(ok)
      yield* Effect.sleep(hour / 75)
    }
    expect((yield* limiter.snapshot).refused).toBe(0)
  })

  it("remembers callers at their limit through a million visitors, in bounded memory", () => {
    const settings = { ...hourly, name: "main", acrossKeys: false }
    const idle = new IdleKeys()
    const spending = (cost: number) => {
      const meter = makeMeter(settings)
      meter.take(cost, 0)
      return [meter]
    }
    const [one, all] = [spending(1), spending(100)]
    const before = process.memoryUsage().arrayBuffers
    for (let visitor = 0; visitor < 1_000_000; visitor++)
      idle.save(`10.${visitor}`, visitor % 1_000 ? one : all, 1_000, 0)
    // 3 MiB, and the smaller tables that it grew from, which may not have been collected.
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(7 * 2 ** 20)
    const left = (key: string) => {
      const meters = spending(0)
      idle.restore(key, meters, false)
      return meters[0]?.available(0)
    }
    expect(tally(H.range(1_000).map((index) => left(`10.${index * 1_000}`)))).toEqual({ 0: 1_000 })
    expect(tally(H.range(1_000).map((index) => left(`11.${index}`)))).toEqual({ 100: 1_000 })
  })
})

test("keys with calls running shut nobody out, but only maxKeys may have waiters", function* () {
  const limiter = yield* RateLimiter.make({ limit: 1, per: hour, maxWait: hour, maxKeys: 2 })
  const calls = yield* Effect.forEach("abcabc", (key) => start(limiter.protectWith({ key })(Effect.never)))
  expect(H.reasons(calls)).toEqual({ pending: 5, TooManyKeys: 1 })
  for (const call of calls) yield* call.interrupt
  yield* limiter.protectWith({ key: "d" })(ok)
  expect(yield* limiter.snapshot).toMatchObject({ keys: 2, waiting: 0 })
})
