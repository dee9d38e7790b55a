import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { Policy, RateLimiter } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { offer, ok, simulated, status, tally } = H

const throttled = (options: Policy.Options = {}) =>
  Policy.make({ name: "p", throttle: {}, ...options, idempotent: false })

/** A dependency that accepts 100 calls a second, and answers the rest with 429. */
const quota = Effect.map(RateLimiter.make({ limit: 100, per: 1_000, burst: 10 }), (limiter) =>
  Effect.catch(limiter.protect(ok), () => status(429))
)

describe("the throttle", () => {
  for (const factor of [1.5, undefined]) {
    simulated(`sends ${factor ?? "by default 1.2"} times what is accepted, whatever is offered`, function* () {
      const call = (yield* throttled({ throttle: { factor } })).protect(yield* quota)
      yield* offer(1, 5_000, call)
      const { ok = 0, Http429 = 0, Throttled = 0 } = tally(yield* offer(1, 5_000, call))
      expect(ok).toBeGreaterThan(450)
      expect((ok + Http429) / ok).toBeCloseTo(factor ?? 1.2, 0.8)
      expect(ok + Http429 + Throttled).toBe(5_000)
    })
  }

  simulated("is not moved by other failures, slowness or our own refusals", function* () {
    const policy = yield* throttled({ timeout: 50, bulkhead: { maxConcurrent: 2 } })
    for (const work of [status(500), H.boom, Effect.never, ok]) {
      expect(yield* offer(2, 1_000, policy.protect<unknown, unknown, never>(work))).not.toContain("Throttled")
    }
  })

  simulated("does not take our own refusals for acceptances", function* () {
    const policy = yield* throttled({ rateLimit: { limit: 1, per: 10 } })
    yield* offer(1, 2_000, policy.protect(status(429)))
    expect(tally(yield* offer(1, 3_000, policy.protect(status(429)))).Http429).toBeLessThan(50)
  })

  simulated("takes back no more than an acceptance is still worth, when a refusal comes late", function* () {
    const policy = yield* throttled({ throttle: { window: 200 } })
    const late = Effect.replicateEffect(Effect.exit(policy.protect(H.delayed(2_000, status(429)))), 500, {
      concurrency: 500
    })
    const [, healthy] = yield* Effect.all([late, H.delayed(1_000, offer(5, 2_000, policy.protect(ok)))], {
      concurrency: 2
    })
    expect(tally(healthy)).toEqual({ ok: 400 })
  })

  simulated("lets a quiet client through, though every call is refused", function* () {
    const policy = yield* throttled()
    expect(tally(yield* offer(1_000, 30_000, policy.protect(status(503))))).toEqual({ Http503: 30 })
  })

  simulated("keeps probing under total refusal, reports its refusals, and recovers alone", function* () {
    const policy = yield* throttled()
    const { Throttled = 0, Http503 } = tally(yield* offer(10, 10_000, policy.protect(status(503))))
    expect(Http503).toSatisfy((sent: number) => sent > 100 && sent < 300)
    expect((yield* policy.snapshot).throttle).toEqual({ refused: Throttled, refusalChance: expect.closeTo(0.92, 1) })
    yield* offer(10, 200, policy.protect(ok))
    expect(tally(yield* offer(10, 1_000, policy.protect(ok)))).toEqual({ ok: 100 })
  })

  simulated("holds nothing back after two idle seconds", function* () {
    const policy = yield* throttled()
    expect(yield* offer(10, 5_000, policy.protect(status(429)))).toContain("Throttled")
    yield* Effect.sleep(2_100)
    expect(tally(yield* offer(1, 100, policy.protect(H.delayed(50, ok))))).toEqual({ ok: 100 })
  })

  for (const code of [429, 503]) {
    simulated(`does not judge a burst by the ${code}s of one that came seconds earlier`, function* () {
      const policy = yield* throttled()
      for (let bursts = 0; bursts < 4; bursts++) {
        yield* Effect.andThen(H.burstOf(50, policy.protect(H.delayed(2, status(code)))), Effect.sleep(5_000))
      }
      expect(tally(yield* H.burstOf(400, policy.protect(H.delayed(50, ok))))).toEqual({ ok: 400 })
    })
  }

  simulated("fills a quota with calls that come in bursts", function* () {
    const limiter = yield* RateLimiter.make({ limit: 100, per: 1_000, burst: 100 })
    const call = (yield* throttled()).protect(Effect.catch(limiter.protect(ok), () => status(429)))
    const burst = Effect.tap(H.burstOf(400, call), Effect.sleep(500))
    yield* Effect.replicateEffect(burst, 10)
    const { ok: answered, Http429 } = tally((yield* Effect.replicateEffect(burst, 20)).flat())
    expect(answered).toBeGreaterThan(950)
    expect(Http429).toBeLessThan(400)
  })

  simulated("refuses the lowest priority first, and each key apart", function* () {
    const policy = yield* throttled()
    const work = yield* quota
    const during = (millis: number) =>
      Effect.all(
        [
          offer(20, millis, policy.protectWith({ priority: "high" })(work)),
          offer(20, millis, policy.protectWith({ key: "other" })(ok)),
          offer(1, millis, policy.protect(work))
        ],
        { concurrency: "unbounded" }
      )
    const refused = (yield* during(4_000)).map((results) => results.includes("Throttled"))
    expect(refused).toEqual([false, false, true])
  })

  simulated("sends nothing of a lower priority while it must refuse a higher", function* () {
    const policy = yield* throttled()
    const work = yield* quota
    const high = offer(1, 5_000, policy.protectWith({ priority: "high" })(work))
    const [, normal] = yield* Effect.all([high, H.delayed(3_000, offer(20, 2_000, policy.protect(work)))], {
      concurrency: 2
    })
    expect(tally(normal)).toEqual({ Throttled: 100 })
  })

  simulated("its refusal starts no attempt, is not retried, and is no failure for the breaker", function* () {
    const circuitBreaker = { initialState: "MetricsOnly" } as const
    const policy = yield* throttled({ circuitBreaker, retry: {} })
    const peer = H.dependency(status(503))
    const { Throttled, Http503 } = tally(yield* offer(10, 5_000, policy.protect(peer.call)))
    expect([Throttled, Http503]).toEqual([500 - peer.starts.length, peer.starts.length])
    expect(Throttled).toBeGreaterThan(250)
    expect(yield* policy.snapshot).toMatchObject({ circuitBreaker: { failed: Http503 }, retry: { retries: 0 } })
  })

  simulated("stops when sending less does not get a larger share accepted", function* () {
    const policy = yield* throttled()
    let attempts = 0
    const flaky = policy.protect(Effect.suspend(() => (attempts++ % 10 < 7 ? status(503) : ok)))
    expect(tally(yield* offer(5, 60_000, flaky)).Throttled).toSatisfy((held: number) => held > 0 && held < 800)
  })

  simulated("holds back only the tenant whose quota is spent", function* () {
    const policy = yield* throttled()
    const spent = offer(1, 5_000, policy.protectWith({ tenant: "spent" })(status(429)))
    const other = offer(10, 5_000, policy.protectWith({ tenant: "other" })(ok))
    const unnamed = offer(10, 5_000, policy.protect(ok))
    const [ofSpent, ...ofOthers] = (yield* Effect.all([spent, other, unnamed], { concurrency: 3 })).map(tally)
    expect(ofOthers).toEqual([{ ok: 500 }, { ok: 500 }])
    expect(ofSpent?.Throttled).toBeGreaterThan(2_500)
  })

  simulated("holds back many tenants that share one quota", function* () {
    const policy = yield* throttled()
    const work = yield* quota
    let calls = 0
    const call = Effect.suspend(() => policy.protectWith({ tenant: `t${calls++ % 47}` })(work))
    yield* offer(1, 5_000, call)
    const { ok = 0, Http429 = 0 } = tally(yield* offer(1, 5_000, call))
    expect([ok > 450, Http429 < 1_000]).toEqual([true, true])
  })

  simulated("stops hedges while it refuses anyone", function* () {
    const policy = yield* throttled({ hedge: { after: 2_500 } })
    const peer = H.dependency(H.delayed(3_000, ok))
    const slow = yield* H.launch(policy.protectWith({ idempotent: true })(peer.call))
    yield* Effect.andThen(offer(5, 2_400, policy.protect(status(429))), Effect.sleep(1_000))
    expect([slow.result, peer.starts.length]).toEqual(["ok", 1])
  })
})
