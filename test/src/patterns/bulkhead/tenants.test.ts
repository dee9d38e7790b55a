import { describe, expect } from "@effect/vitest"
import { Effect } from "effect"
import { Bulkhead, type Policy, Tenant } from "effect-resilience"
import * as H from "../../../support/harness.ts"

const { advance, delayed, ok, reasons, simulated, start, startMany, test } = H

interface Caller extends Pick<Policy.CallOptions, "tenant" | "priority"> {
  readonly takes: number
  readonly callers?: number
}

const waiting = { maxConcurrent: 4, maxWait: "1 hour", maxQueue: 999 } as const

/** The share of the bulkhead's time that each holds, while all keep it busy for 10 s. */
const timeHeld = (bulkhead: Bulkhead.Bulkhead, ...all: Array<Caller>) =>
  Effect.forEach(
    all,
    Effect.fnUntraced(function* ({ takes, callers = 10, ...standing }) {
      let calls = 0
      const work = Effect.map(Effect.sleep(takes), () => calls++)
      yield* H.keepBusy(callers, 10_000, bulkhead.protectWith(standing)(work))
      return (calls * takes) / (waiting.maxConcurrent * 10_000)
    }),
    { concurrency: "unbounded" }
  )

const about = (...shares: Array<number>) => shares.map((share) => expect.closeTo(share, 1.3))

describe("fair shares", () => {
  simulated("are by time held, however slow or many a tenant's calls are", function* () {
    const flood = { tenant: "flood", takes: 100, callers: 100 }
    const held = yield* timeHeld(yield* Bulkhead.make(waiting), flood, { tenant: "quick", takes: 10 }, { takes: 20 })
    expect(held).toEqual(about(1 / 3, 1 / 3, 1 / 3))
  })

  simulated("follow the weights", function* () {
    const bulkhead = yield* Bulkhead.make({ ...waiting, tenants: { gold: { weight: 3 } } })
    const held = yield* timeHeld(bulkhead, { tenant: "gold", takes: 10 }, { tenant: "other", takes: 30 })
    expect(held).toEqual(about(0.75, 0.25))
  })

  simulated("hold beneath a higher priority that takes most of the time", function* () {
    const urgent = { tenant: "urgent", priority: "high", takes: 10, callers: 2 } as const
    const others = [
      { tenant: "slow", takes: 100 },
      { tenant: "quick", takes: 10 }
    ]
    const [, slow = 0, quick = 0] = yield* timeHeld(yield* Bulkhead.make(waiting), urgent, ...others)
    expect([slow / (slow + quick), slow + quick > 0.4]).toEqual([...about(0.5), true])
  })

  simulated("waste nothing: what one tenant leaves, another gets", function* () {
    const bulkhead = yield* Bulkhead.make({ ...waiting, tenants: { small: { weight: 0.01 } } })
    expect(yield* timeHeld(bulkhead, { tenant: "small", takes: 20 })).toEqual(about(1))
  })

  simulated("cannot be saved up while idle, nor are they owed for using idle capacity", function* () {
    const bulkhead = yield* Bulkhead.make(waiting)
    const [early, late] = [
      { tenant: "early", takes: 20 },
      { tenant: "late", takes: 20 }
    ]
    yield* Effect.andThen(bulkhead.protectWith(late)(ok), timeHeld(bulkhead, early))
    expect(yield* timeHeld(bulkhead, early, late)).toEqual(about(0.5, 0.5))
  })

  simulated("count a rare long call in full", function* () {
    const bulkhead = yield* Bulkhead.make({ ...waiting, maxConcurrent: 1 })
    const ran: Array<string> = []
    const call = (tenant: string, takes: number) =>
      bulkhead.protectWith({ tenant })(Effect.map(Effect.sleep(takes), () => ran.push(tenant)))
    yield* Effect.all([call("a", 10), call("b", 10)])
    yield* Effect.all([call("a", 100), call("a", 10), ...H.repeated(6, call("b", 10))], { concurrency: "unbounded" })
    expect(ran.join("")).toBe("ababbbbbba")
  })

  simulated("let a modest tenant wait for its turn while the adaptive queue sheds a flood", function* () {
    const bulkhead = yield* Bulkhead.make({ ...waiting, queue: "adaptive" })
    const call = (tenant: string) => bulkhead.protectWith({ tenant })(delayed(20, ok))
    const flood = H.offer(1, 3_000, call("flood"))
    const [flooded, modest] = yield* Effect.all([flood, delayed(1_000, H.offer(5, 200, call("modest")))], {
      concurrency: 2
    })
    expect([flooded.includes("BulkheadFull"), H.tally(modest)]).toEqual([true, { ok: 40 }])
  })

  test("in a full queue, the tenant with most of it gives way", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000, maxQueue: 7 })
    const flood = yield* startMany(8, Tenant.set(bulkhead.protect(Effect.never), "flood"))
    const other = yield* startMany(5, Tenant.set(bulkhead.protect(Effect.never), "other"))
    expect([reasons(flood), reasons(other)]).toEqual([
      { pending: 5, Shed: 3 },
      { pending: 3, QueueFull: 2 }
    ])
  })
})

describe("a cap", () => {
  test("holds though permits are free, is per tenant, and spares calls that name none", function* () {
    const bulkhead = yield* Bulkhead.make({ maxPerTenant: 2, tenants: { big: { maxConcurrent: 3 } } })
    const admitted = (tenant: string | undefined) =>
      Effect.map(startMany(4, bulkhead.protectWith({ tenant })(Effect.never)), reasons)
    expect(yield* Effect.forEach(["a", "constructor", "big", undefined], admitted)).toEqual([
      { pending: 2, TenantAtCap: 2 },
      { pending: 2, TenantAtCap: 2 },
      { pending: 3, TenantAtCap: 1 },
      { pending: 4 }
    ])
  })

  test("makes only its own tenant wait, until one of its calls ends", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 3, maxPerTenant: 1, maxWait: 150 })
    const capped = yield* startMany(3, bulkhead.protectWith({ tenant: "a" })(delayed(100, ok)))
    const other = yield* start(bulkhead.protectWith({ tenant: "b" })(ok))
    yield* advance(200)
    expect([other, ...capped].map(({ ended }) => ended?.[1])).toEqual([0, 100, 200, 150])
    expect(reasons(capped)).toEqual({ ok: 2, TenantAtCap: 1 })
  })

  test("that a reload raises lets its waiters in at once", function* () {
    const bulkhead = yield* Bulkhead.make({ maxPerTenant: 1, maxWait: 1_000 })
    const peer = H.dependency(Effect.never)
    yield* startMany(4, bulkhead.protectWith({ tenant: "a" })(peer.call))
    yield* Effect.andThen(H.reload(bulkhead, { bulkhead: { maxPerTenant: 3 } }), H.settle)
    expect(peer.inFlight).toBe(3)
  })

  test("outlasts any number of other tenants, and applies even when more than maxKeys are busy", function* () {
    const bulkhead = yield* Bulkhead.make({ maxPerTenant: 1, maxKeys: 2 })
    const twice = (tenant: string) => Effect.map(startMany(2, bulkhead.protectWith({ tenant })(Effect.never)), reasons)
    yield* twice("a")
    for (const index of H.range(100)) yield* bulkhead.protectWith({ tenant: `passing ${index}` })(ok)
    expect(yield* twice("a")).toEqual({ TenantAtCap: 2 })
    expect(yield* twice("b")).toEqual({ pending: 1, TenantAtCap: 1 })
    expect(yield* twice("c")).toEqual({ pending: 1, TenantAtCap: 1 })
  })
})
