// The breaker's windows and the rate limiter's meters, at the edges that whole calls rarely reach.
import { describe, expect, it } from "vitest"
import { makeWindow, markOf } from "../../../src/patterns/circuitBreaker/windows.ts"
import { makeMeter, retune } from "../../../src/patterns/rateLimit/meters.ts"

const at = (now: number) => ({ now: () => now })

describe("a window", () => {
  it.each([{ calls: 5, time: 1_000 }, { time: 1_000 }])("%o turns a success into a failure, which expires", (shape) => {
    const window = makeWindow(shape)
    for (const failed of [false, false, true]) window.add(markOf(failed, false), shape, at(0))
    window.amend(shape, at(10))
    expect(window).toMatchObject({ calls: 3, failed: 2 })
    window.expire(shape, at(2_000))
    expect(window).toMatchObject({ calls: 0, failed: 0 })
  })

  it("of the last calls keeps one until it is older than its time", () => {
    const shape = { calls: 5, time: 1_000 }
    const window = makeWindow(shape)
    window.add(markOf(false, false), shape, at(0))
    const callsAt = (now: number) => {
      window.expire(shape, at(now))
      return window.calls
    }
    expect([1_000, 1_001].map(callsAt)).toEqual([1, 0])
  })
})

describe("a meter", () => {
  const strict = { name: "main", limit: 5, per: 1_000, burst: undefined, acrossKeys: false }
  const bucket = { ...strict, burst: 5 }

  it.each([strict, bucket])(
    "with burst $burst gives back a refund, once, and is whole after its period",
    (settings) => {
      const meter = makeMeter(settings)
      meter.take(3, 0)
      meter.take(2, 0)
      meter.refund(2, 0)
      expect([meter.available(0), meter.available(1_000)]).toEqual([2, 5])
    }
  )

  it("frees calls that share an entry of its log when the last of them is due", () => {
    const meter = makeMeter(strict)
    for (const now of [0, 0.5]) meter.take(1, now)
    expect([meter.available(1_000.25), meter.available(1_000.5)]).toEqual([3, 5])
  })

  it("keeps what was spent when it changes kind", () => {
    const meter = makeMeter(strict)
    meter.take(4, 0)
    expect(retune(meter, bucket, 0).available(0)).toBe(1)
  })
})
