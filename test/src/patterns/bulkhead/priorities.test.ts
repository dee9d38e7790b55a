import { describe, expect } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { Bulkhead, Policy, Priority, Tenant } from "effect-resilience"
import * as H from "../../../support/harness.ts"
import { watchedScheduler } from "../../engine/watchedScheduler.ts"

const { advance, delayed, ok, reasons, simulated, start, startMany, test } = H

describe("a fiber's standing", () => {
  const standing = Effect.all([Priority.current, Tenant.current])

  test("is normal and nobody's by default, nests, and passes to child fibers", function* () {
    expect(yield* standing).toEqual(["normal", undefined])
    const forked = Effect.flatMap(Effect.forkChild(standing), Fiber.join)
    expect(yield* forked.pipe(Priority.set("low"), Tenant.set("a"), Priority.set("high"))).toEqual(["low", "a"])
    expect(yield* forked.pipe(Tenant.set("a"), Priority.set("high"))).toEqual(["high", "a"])
  })

  test("a priority that is not one of ours is a defect that names it, and the work does not run", function* () {
    const policy = yield* Policy.make({ name: "p" })
    const peer = H.dependency(ok)
    const priority = "urgent" as Priority.Priority
    for (const call of [policy.protectWith({ priority })(peer.call), Priority.set(peer.call, priority)]) {
      const { result, error } = yield* start(call)
      expect(result).toBe("defect")
      expect(error?.message).toMatch(/priority is "urgent"; allowed: critical, high, normal, low/)
    }
    expect(peer.starts).toEqual([])
  })
})

describe("with no queue", () => {
  test("each higher priority that has called lately keeps a tenth of the permits", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 20 })
    const as = (priority: Priority.Priority) => bulkhead.protectWith({ priority })
    yield* Effect.all([as("high")(ok), bulkhead.protect(ok)])
    expect(reasons(yield* startMany(20, as("low")(Effect.never)))).toEqual({ pending: 16, Shed: 4 })
    expect(reasons(yield* startMany(3, bulkhead.protect(Effect.never)))).toEqual({ pending: 2, Shed: 1 })
    expect(reasons(yield* startMany(3, as("high")(Effect.never)))).toEqual({ pending: 2, NoPermit: 1 })
  })

  test("nothing is kept for a priority that has stopped calling", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 10 })
    yield* Effect.andThen(bulkhead.protectWith({ priority: "critical" })(ok), advance(10_000))
    expect(reasons(yield* startMany(10, bulkhead.protect(Effect.never)))).toEqual({ pending: 10 })
  })

  test("the lowest priority can still use a single permit", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1 })
    for (const priority of Priority.all) expect(yield* bulkhead.protectWith({ priority })(ok)).toBe("ok")
  })
})

describe("in the queue", () => {
  test("the highest goes first, equals go in order, and the call's own priority beats its fiber's", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000 })
    const ran: Array<string> = []
    const work = (name: string) => Effect.suspend(() => delayed(10, Effect.succeed(ran.push(name))))
    for (const [index, priority] of (["low", "low", "normal", "high", "normal"] as const).entries()) {
      yield* start(Priority.set(bulkhead.protect(work(`${priority} ${index}`)), priority))
    }
    yield* start(Priority.set(bulkhead.protectWith({ priority: "critical" })(work("critical")), "low"))
    yield* advance(100)
    expect(ran).toEqual(["low 0", "critical", "high 3", "normal 2", "normal 4", "low 1"])
  })

  test("when it is full, a newcomer displaces the newest of the lowest, and never an equal or a higher", function* () {
    const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000, maxQueue: 3 })
    const calls = []
    for (const priority of ["high", "low", "low", "normal", "low", "high"] as const) {
      calls.push(yield* start(bulkhead.protectWith({ priority })(Effect.never)))
    }
    const fates = () => calls.map(({ error }) => error?.reason ?? "-").join(" ")
    expect(fates()).toBe("- - Shed - QueueFull -")
    for (const priority of ["normal", "low"] as const) calls.push(yield* start(bulkhead.protectWith({ priority })(ok)))
    expect(fates()).toBe("- Shed Shed - QueueFull - - QueueFull")
  })
})

describe("a newcomer", () => {
  test("does not take the permit that a higher limit has freed for a waiter", function* () {
    for (let maxOps = 3; maxOps <= 24; maxOps++) {
      const bulkhead = yield* Bulkhead.make({ maxConcurrent: 1, maxWait: 1_000 })
      const [waiter, newcomers] = [H.dependency(Effect.never), H.dependency(Effect.never)]
      yield* startMany(2, bulkhead.protect(waiter.call))
      const fork = Effect.runForkWith(yield* Effect.context())
      const watched = yield* watchedScheduler(maxOps, () => void fork(bulkhead.protect(newcomers.call)))
      yield* Effect.andThen(H.launch(watched.watch(bulkhead.resize(2))), watched.idle)
      expect([waiter.inFlight, newcomers.inFlight]).toEqual([2, 0])
    }
  })
})

describe("the adaptive queue", () => {
  const timed = (protect: Bulkhead.Bulkhead["protect"]) =>
    Effect.clockWith((clock) => {
      const since = clock.currentTimeMillisUnsafe()
      const waited = Effect.suspend(() => delayed(10, Effect.succeed(clock.currentTimeMillisUnsafe() - since)))
      return protect(waited)
    })
  const make = (queue: "fifo" | "adaptive") => Bulkhead.make({ maxConcurrent: 2, maxWait: 500, maxQueue: 999, queue })
  const waitsIn = (results: ReadonlyArray<unknown>) => results.filter((result) => typeof result === "number")

  simulated("serves a burst in order, and sheds none of it", function* () {
    const call = timed((yield* make("adaptive")).protect)
    expect(yield* Effect.replicateEffect(call, 8, { concurrency: 8 })).toEqual([0, 0, 10, 10, 20, 20, 30, 30])
  })

  simulated("does not take a later burst for a standing backlog", function* () {
    const call = timed((yield* make("adaptive")).protect)
    yield* Effect.andThen(H.offer(2, 500, call), Effect.sleep(1_000))
    const inOrder = (calls: number) => H.range(calls).map((index) => 10 * (index >> 1))
    const burst = (calls: number) => Effect.replicateEffect(call, calls, { concurrency: calls })
    // Long but few, and then many but brief.
    expect(yield* burst(11)).toEqual(inOrder(11))
    expect((yield* burst(20)).slice(0, 8)).toEqual(inOrder(8))
  })

  simulated("under a standing backlog keeps waits short and refuses early, with no loss of throughput", function* () {
    const under = Effect.fnUntraced(function* (queue: "fifo" | "adaptive") {
      const call = H.resultOf(timed((yield* make(queue)).protect))
      const results = yield* H.offer(2, 3_000, Effect.timed(call))
      return (results as Array<Effect.Success<ReturnType<typeof Effect.timed<unknown, never, never>>>>).slice(
        500,
        1_400
      )
    })
    const [adaptive, fifo] = [yield* under("adaptive"), yield* under("fifo")]
    expect(Math.min(...fifo.map(([took]) => H.millis(took) ?? 0))).toBeGreaterThan(400)
    expect(Math.max(...adaptive.map(([took]) => H.millis(took) ?? 0))).toBeLessThanOrEqual(20)
    const waits = waitsIn(adaptive.map(([, result]) => result))
    expect(waits.length).toBeGreaterThanOrEqual(355)
    // The newest is served, which arrived at most one gap ago.
    expect(Math.max(...waits)).toBeLessThanOrEqual(2)
  })

  simulated("lets a higher priority wait while it sheds a lower", function* () {
    const bulkhead = yield* make("adaptive")
    const burst = Effect.replicateEffect(H.resultOf(bulkhead.protectWith({ priority: "high" })(delayed(10, ok))), 20, {
      concurrency: 20
    })
    const flood = H.offer(2, 1_000, bulkhead.protect(delayed(10, ok)))
    const [high, normal] = yield* Effect.all([delayed(500, burst), flood], { concurrency: 2 })
    expect([H.tally(high), normal.includes("BulkheadFull")]).toEqual([{ ok: 20 }, true])
  })
})
