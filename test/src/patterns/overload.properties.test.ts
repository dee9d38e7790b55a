// Random traffic through overload control that is reloaded as it runs. Each test's name is its seed.
import { describe, expect } from "@effect/vitest"
import { Clock, Effect, Fiber } from "effect"
import { Deadline, Policy, Priority } from "effect-resilience"
import * as H from "../../support/harness.ts"
import { watchedScheduler } from "../engine/watchedScheduler.ts"

const { delayed, ok, pick, range, simulated } = H

const most = 6
const cap = 3
const deadline = 150
const endings: Array<Effect.Effect<unknown, unknown>> = [
  ...H.repeated(6, ok),
  H.boom,
  H.status(503),
  H.status(429),
  Effect.die("bug"),
  Effect.interrupt,
  Effect.never
]
const answer = Effect.flatten(Effect.zipWith(pick([0, 5, 10, 20]), pick(endings), delayed))

const anyBulkhead = Effect.all({
  maxConcurrent: pick([1, 3, most, "adaptive", "adaptive"] as const),
  maxLimit: pick([2, most]),
  maxWait: pick([0, 20, Infinity]),
  maxQueue: pick([2, 50]),
  queue: pick(["fifo", "adaptive"] as const),
  maxPerTenant: pick([1, cap]),
  tenants: pick([{}, { a: { weight: 5 } }])
})

describe("hedges, tenants, priorities and a moving limit leave nothing held and pass no limit", () => {
  for (const seed of range(60)) {
    simulated(`traffic ${seed}`, function* () {
      const policy = yield* Policy.make({
        ...Policy.adaptive,
        name: "p",
        idempotent: true,
        deadline,
        timeout: 40,
        budget: false,
        order: yield* pick(["retry-inside", "retry-outside"] as const),
        retry: { maxAttempts: 2, backoff: { initial: 10 } },
        hedge: { after: yield* pick([undefined, 5]), maxHedges: 2 },
        classify: yield* pick([
          undefined,
          (exit: { _tag: string }) => (exit._tag === "Failure" ? "transient" : undefined)
        ] as const),
        bulkhead: yield* anyBulkhead
      })
      const watched = yield* watchedScheduler(yield* pick([2_048, 23, 7]))
      const peer = H.dependency(answer)
      const tenants = { a: H.dependency(peer.call), b: H.dependency(peer.call) }
      const retune = Effect.flatMap(anyBulkhead, (bulkhead) => H.reload(policy, { bulkhead }))
      const resize = Effect.flatMap(pick([1, most]), policy.bulkhead.resize)

      const calls = []
      for (const index of range(150)) {
        if (index % 25 === 24) yield* H.launch(watched.watch(yield* pick([retune, retune, resize])))
        const tenant = yield* pick(["a", "b", undefined] as const)
        const [priority, idempotent] = [yield* pick(Priority.all), yield* pick([true, true, false])]
        const own = H.dependency(tenant ? tenants[tenant].call : peer.call)
        const patience = yield* pick([5, 10, 25, Infinity, Infinity, Infinity])
        const leave = yield* pick([Deadline.within(patience), Effect.timeout(patience)] as Array<typeof Effect.asVoid>)
        const latest = (yield* Clock.currentTimeMillis) + Math.min(deadline, patience)
        const protect = policy.protectWith({ tenant, priority, idempotent })
        calls.push({ call: yield* H.launch(watched.watch(leave(protect(own.call)))), own, idempotent, latest })
        yield* Effect.sleep(yield* pick([0, 1, 5, 10]))
        // With everything at rest, nobody but a capped tenant may wait beside a free permit.
        yield* Effect.sleep(0.001)
        const { available, queued, limit } = yield* policy.bulkhead.snapshot
        expect(limit).toBeOneOf([1, 2, 3, 4, 5, most])
        if (tenants.a.inFlight + tenants.b.inFlight === 0) expect(Math.min(available, queued)).toBe(0)
      }
      yield* Effect.sleep(60_000)

      for (const { call, own, idempotent, latest } of calls) {
        const refused = ["CircuitOpen", "BulkheadFull", "Throttled"].includes(call.result as string)
        expect(own.starts.length).toBeLessThanOrEqual(refused ? 0 : idempotent ? 6 : 1)
        expect(call.ended?.[1]).toBeLessThanOrEqual(latest + 1)
        if (call.result === "defect") expect(call.error).toBe("bug")
      }
      expect(peer.starts.length).toBeGreaterThan(20)
      expect(peer.peak).toBeLessThanOrEqual(most)
      expect(Math.max(tenants.a.peak, tenants.b.peak)).toBeLessThanOrEqual(cap)
      expect([watched.liveFibers(), peer.inFlight]).toEqual([0, 0])
      expect(yield* policy.bulkhead.snapshot).toMatchObject({ inFlight: 0, queued: 0 })

      yield* H.reload(policy, { bulkhead: { maxConcurrent: 5, maxPerTenant: 2, maxWait: 1_000 } })
      yield* policy.circuitBreaker.reset
      const held = []
      for (const tenant of ["a", "b", undefined]) {
        const own = H.dependency(Effect.never)
        held.push({ own, calls: yield* H.startMany(3, policy.protectWith({ tenant, idempotent: false })(own.call)) })
      }
      expect(held.map(({ own }) => own.inFlight)).toEqual([2, 2, 1])
      yield* Fiber.interruptAll(held.flatMap(({ calls }) => calls.map(({ fiber }) => fiber)))
    })
  }
})
