import { describe, expect } from "@effect/vitest"
import { Effect, Semaphore } from "effect"
import { Bulkhead, type Events, Policy } from "effect-resilience"
import { engineOf } from "../../../../src/engine/handle.ts"
import { bulkhead as pattern } from "../../../../src/patterns/bulkhead/index.ts"
import * as H from "../../../support/harness.ts"

const { delayed, keepBusy, offer, ok, simulated, startMany, status, test } = H

/** A policy with an adaptive limit, and the changes that it has reported. */
const adaptive = Effect.fnUntraced(function* (bulkhead: Bulkhead.Options = {}, timeout = 2_000) {
  const policy = yield* Policy.make({ name: "p", timeout, bulkhead: { maxConcurrent: "adaptive", ...bulkhead } })
  const changes: Array<Events.LimitChanged> = []
  engineOf(policy).events.listen((event) => event._tag === "LimitChanged" && changes.push(event))
  const limit = Effect.map(policy.bulkhead.snapshot, ({ limit }) => limit)
  const baseline = () => engineOf(policy).find(pattern)?.states.unkeyed.adaptive?.baseline
  return { policy, protect: policy.protect, changes, limit, baseline }
})

/** A dependency whose calls queue for its workers. */
const pool = (workers: number, latency: number) => Semaphore.makeUnsafe(workers).withPermit(delayed(latency, ok))

describe("an adaptive limit", () => {
  simulated("does not climb in steady overload, and gives a reason for every change", function* () {
    const { protect, changes } = yield* adaptive()
    const call = protect(pool(20, 50))
    yield* offer(1.25, 10_000, call)
    const settled = changes.length
    const { ok: served } = H.tally(yield* offer(1.25, 60_000, call))
    const later = changes.slice(settled).map(({ to }) => to)
    const half = later.length >> 1
    expect(Math.max(...later)).toBeLessThan(60)
    expect(Math.max(...later.slice(half))).toBeLessThanOrEqual(1.1 * Math.max(...later.slice(0, half)))
    expect(served).toBeGreaterThan(0.9 * 24_000)
    expect([1_000, ...changes.map(({ to }) => to)]).toEqual([...changes.map(({ from }) => from), expect.any(Number)])
    expect(changes.filter(({ from, to }) => from === to)).toEqual([])
    expect(changes.map(({ reason }) => reason)).toEqual(expect.arrayContaining(["Demand", "Measuring", "Measured"]))
  })

  simulated("finds congestion with no queue, where the last permits are kept for a higher priority", function* () {
    const { policy, limit } = yield* adaptive({ maxWait: 0, initialLimit: 200 }, 10_000)
    const work = pool(10, 50)
    const rare = offer(1_000, 20_000, policy.protectWith({ priority: "high" })(work))
    yield* Effect.all([rare, offer(2, 20_000, policy.protect(work))], { concurrency: 2 })
    expect(yield* limit).toBeLessThan(40)
  })

  simulated("is not poisoned by very fast answers or failures", function* () {
    const { protect, limit, baseline } = yield* adaptive()
    yield* offer(10, 5_000, protect(delayed(100, ok)))
    const before = yield* limit
    const fast = [offer(20, 1_000, protect(ok)), offer(20, 1_000, protect(delayed(1, H.boom)))]
    yield* Effect.all([...fast, offer(10, 2_000, protect(delayed(100, ok)))], { concurrency: 3 })
    expect(baseline()).toBeGreaterThan(80)
    expect(yield* limit).toBeGreaterThanOrEqual(before)
  })

  for (const maxWait of [undefined, 0]) {
    simulated(
      `refuses nobody when traffic returns after a minute of only health checks (maxWait ${maxWait})`,
      function* () {
        const { protect } = yield* adaptive({ maxWait })
        const traffic = offer(2, 3_000, protect(delayed(100, ok)))
        yield* Effect.andThen(traffic, offer(1_000, 60_000, protect(ok)))
        expect(H.tally(yield* traffic)).toEqual({ ok: 1_500 })
      }
    )
  }

  simulated("does not take a tenant at its cap for demand", function* () {
    const { policy, limit } = yield* adaptive({ maxPerTenant: 2, maxWait: 10 })
    yield* offer(1, 500, policy.protect(delayed(50, ok)))
    yield* offer(5, 10_000, policy.protectWith({ tenant: "a" })(delayed(50, ok)))
    expect(yield* limit).toBeLessThan(30)
  })

  simulated("falls when callers give up on calls that are long overdue", function* () {
    const { protect, changes } = yield* adaptive()
    yield* offer(10, 1_000, protect(delayed(50, ok)))
    yield* offer(100, 3_000, Effect.timeout(protect(Effect.never), 400))
    expect(changes.at(-1)).toMatchObject({ to: 1, reason: "Measuring" })
  })

  const preset = Policy.make({ ...Policy.adaptive, name: "p", idempotent: true, budget: false, hedge: { after: 400 } })

  simulated("leaves a quota's 429s to the throttle", function* () {
    const policy = yield* preset
    yield* offer(10, 1_000, policy.protect(H.status(429)))
    expect((yield* policy.bulkhead.snapshot).limit).toBe(1_000)
  })

  simulated("does not take a hedge's loser for a timeout", function* () {
    const policy = yield* preset
    const reasons = new Set<string>()
    engineOf(policy).events.listen((event) => event._tag === "LimitChanged" && reasons.add(event.reason))
    yield* offer(100, 5_000, policy.protect(delayed(50, ok)))
    yield* offer(
      1_000,
      40_000,
      Effect.suspend(() => policy.protect(H.dependency(Effect.never, ok).call))
    )
    expect([(yield* policy.snapshot).hedge?.won, reasons.has("Timeouts")]).toEqual([40, false])
  })

  simulated("stops hedges while it finds the dependency congested", function* () {
    const bulkhead = { maxConcurrent: "adaptive", minLimit: 10 } as const
    const policy = yield* Policy.make({ name: "p", idempotent: true, timeout: 200, hedge: { after: 50 }, bulkhead })
    yield* offer(10, 200, policy.protectWith({ idempotent: false })(Effect.never))
    yield* policy.protect(delayed(100, ok))
    expect((yield* policy.snapshot).hedge).toMatchObject({ sent: 0, skipped: 1 })
  })

  simulated("falls at once when every call times out, and recovers", function* () {
    const { protect, changes, limit } = yield* adaptive({ initialLimit: 100, maxWait: 0 }, 200)
    yield* keepBusy(100, 201, protect(Effect.never))
    expect(changes[0]).toMatchObject({ from: 100, to: 1 })
    yield* keepBusy(20, 12_000, protect(Effect.never))
    expect(yield* limit).toBe(1)
    yield* offer(5, 10_000, protect(delayed(50, ok)))
    expect(H.tally(yield* offer(5, 1_000, protect(delayed(50, ok))))).toEqual({ ok: 200 })
  })

  simulated("is not moved by failures, which a throttle or a breaker deals with", function* () {
    const { protect, limit } = yield* adaptive({ initialLimit: 20 })
    for (const code of [500, 503]) yield* keepBusy(20, 2_000, protect(delayed(50, status(code))))
    expect(yield* limit).toBe(20)
  })

  simulated("lets `minLimit` calls run even while nothing is answered", function* () {
    const { protect } = yield* adaptive({ minLimit: 5, maxWait: 0 }, 200)
    yield* offer(10, 2_000, protect(Effect.never))
    expect(H.tally(yield* offer(10, 2_000, protect(Effect.never))).TimedOut).toBeGreaterThan(45)
  })

  test("needs no time to pass for calls that take none", function* () {
    const { protect } = yield* adaptive()
    for (const _ of H.range(50)) yield* Effect.andThen(protect(ok), H.advance(10))
    const burst = Effect.replicateEffect(protect(Effect.yieldNow), 500, { concurrency: "unbounded" })
    expect(yield* burst).toHaveLength(500)
  })

  simulated(
    "serves traffic after an hour of quiet that followed slow answers, though the first call hangs",
    function* () {
      const { protect } = yield* adaptive()
      yield* offer(100, 5_000, protect(delayed(50, ok)))
      yield* Effect.replicateEffect(protect(delayed(200, ok)), 3, { concurrency: 3 })
      yield* H.delayed(3_600_000, Effect.exit(protect(Effect.never)))
      expect(H.tally(yield* offer(10, 3_000, protect(delayed(50, ok))))).toEqual({ ok: 300 })
    }
  )

  for (const [timeout, latency, burst] of [
    [2_000, 500, 200],
    [Infinity, 8_000, 10]
  ] as const) {
    simulated(`sends a burst of ${burst} calls of ${latency} ms in time, after a lone caller`, function* () {
      const { protect } = yield* adaptive({}, timeout)
      const call = protect(delayed(latency, ok))
      yield* Effect.replicateEffect(call, 10)
      expect(yield* Effect.replicateEffect(call, burst, { concurrency: burst })).toHaveLength(burst)
    })
  }

  simulated("notices with no further arrival that the start of a burst has hung, and sends the rest", function* () {
    const { protect } = yield* adaptive({}, 10_000)
    yield* offer(20, 3_000, protect(delayed(50, ok)))
    const peer = H.dependency(...H.repeated(8, Effect.never), delayed(50, ok))
    const calls = yield* startMany(100, protect(peer.call))
    yield* Effect.sleep(30_000)
    expect(H.reasons(calls)).toEqual({ TimedOut: 8, ok: 92 })
  })

  simulated("recovers when its probes hang, and nothing times them out", function* () {
    const { policy, protect, limit } = yield* adaptive({}, Infinity)
    const state = engineOf(policy).find(pattern)?.states.unkeyed.adaptive
    const slower = Effect.suspend(() => (state?.dip?.constructor.name === "Probes" ? Effect.never : delayed(300, ok)))
    yield* offer(5, 2_000, protect(delayed(50, ok)))
    yield* H.launch(offer(5, 3_000, protect(slower)))
    yield* Effect.sleep(3_000)
    expect(yield* limit).toBe(1)
    yield* offer(20, 10_000, protect(delayed(50, ok)))
    expect(H.tally(yield* offer(20, 1_000, protect(delayed(50, ok))))).toEqual({ ok: 50 })
  })

  simulated("never refuses a lone caller, though it has no queue and the dependency slows", function* () {
    const { protect } = yield* adaptive({ maxWait: 0 })
    yield* Effect.replicateEffect(protect(delayed(50, ok)), 100)
    expect(yield* Effect.replicateEffect(protect(delayed(400, ok)), 100)).toHaveLength(100)
  })

  simulated("is not shrunk by callers who cancel", function* () {
    const { policy, protect } = yield* adaptive({ initialLimit: 50 })
    yield* offer(1, 200, Effect.timeout(protect(Effect.never), 5))
    expect(yield* policy.bulkhead.snapshot).toMatchObject({ limit: 50, inFlight: 0 })
  })

  simulated("reaches its maximum at full use, and loses little to measuring", function* () {
    const { protect } = yield* adaptive({ initialLimit: 10, maxLimit: 200 })
    const peer = H.dependency(delayed(50, ok))
    yield* keepBusy(250, 6_000, protect(peer.call))
    expect(peer.peak).toBe(200)
    expect(peer.starts.filter((at) => at >= 2_000 && at < 6_000).length).toBeGreaterThan(0.93 * 16_000)
  })

  simulated("does not stay at its maximum when that keeps a queue at the dependency", function* () {
    const { protect, limit } = yield* adaptive({ initialLimit: 35, maxLimit: 35 })
    yield* offer(2, 3_000, protect(pool(10, 50)))
    expect(yield* limit).toBeLessThan(25)
  })

  simulated("falls while the process itself is strained", function* () {
    const { policy, protect, changes } = yield* adaptive()
    Object.assign(engineOf(policy).find(pattern) ?? {}, { strained: () => true })
    yield* keepBusy(20, 1_000, protect(delayed(50, ok)))
    expect(changes).toContainEqual(
      expect.objectContaining({ reason: "EventLoopDelay", to: expect.toSatisfy((to: number) => to < 20) })
    )
  })

  test("admits no more than its limit of 1,000 simultaneous calls, nor any above a lower one", function* () {
    const { policy, protect } = yield* adaptive({ initialLimit: 10, maxLimit: 10 })
    const peer = H.dependency(Effect.never)
    const calls = yield* startMany(1_000, protect(peer.call))
    yield* H.reload(policy, { bulkhead: { initialLimit: 5, maxLimit: 5 } })
    const started = []
    for (const call of calls.slice(0, 7)) started.push(yield* Effect.map(call.interrupt, () => peer.starts.length))
    expect([peer.peak, started]).toEqual([10, [10, 10, 10, 10, 10, 11, 12]])
  })
})

describe("a reload", () => {
  test("moves between a fixed and an adaptive limit, keeping running calls and waiters", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 2, maxWait: 60_000 })
    const events = yield* H.record(bulkhead.events)
    const peer = H.dependency(delayed(100, ok))
    const calls = yield* startMany(9, bulkhead.protect(peer.call))
    yield* H.reload(bulkhead, { bulkhead: { maxConcurrent: "adaptive", initialLimit: 6 } })
    yield* H.advance(50)
    expect(events).toMatchObject([{ _tag: "LimitChanged", from: 2, to: 6, reason: "Reloaded" }])
    yield* H.reload(bulkhead, { bulkhead: { maxConcurrent: 1 } })
    yield* H.advance(1_000)
    expect([peer.starts, H.reasons(calls)]).toEqual([[...H.repeated(6, 0), 100, 200, 300], { ok: 9 }])
  })

  simulated("keeps what an adaptive limit has learnt, and `resize` fixes it", function* () {
    const { policy, protect, limit, baseline } = yield* adaptive()
    yield* offer(10, 3_000, protect(delayed(100, ok)))
    const learnt = [yield* limit, baseline()]
    yield* H.reload(policy, { bulkhead: { maxQueue: 50 } })
    expect([yield* limit, baseline()]).toEqual(learnt)
    yield* Effect.andThen(policy.bulkhead.resize(3), offer(10, 3_000, protect(delayed(100, ok))))
    expect(yield* limit).toBe(3)
  })
})
