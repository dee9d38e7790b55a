import { describe, expect, it } from "@effect/vitest"
import { Cause, Clock, Deferred, Effect, Exit, Fiber, Layer, Queue, Schedule } from "effect"
import { Bulkhead, CircuitBreaker, Deadline, Policy, Priority, Tenant } from "effect-resilience"
import { Chaos } from "effect-resilience/layers/chaos"
import { type Scenario, Scenarios, Simulator } from "effect-resilience/simulator"

class Risk extends Policy.Service<Risk>()("risk", {
  idempotent: true,
  timeout: "800 millis",
  retry: {},
  circuitBreaker: {},
  bulkhead: { maxConcurrent: 30, maxWait: "50 millis" }
}) {}

const small = { rate: 50, duration: "30s" } as const
const burst = (calls: number): Scenario => ({ duration: "1s", dependency: { latency: 100 }, load: { burst: calls } })

describe("a seed", () => {
  it.effect("gives the same result again, even beside other runs", () =>
    Effect.gen(function* () {
      const run = (seed: number) => Simulator.run(Risk, Scenarios.brownout(small), { seed })
      const alone = yield* run(7)
      const [again, other] = yield* Effect.all([run(7), run(8)], { concurrency: 2 })
      expect(again).toEqual(alone)
      expect(other.timeline).not.toEqual(alone.timeline)
    })
  )

  it.effect("gives every policy the same arrivals", () =>
    Effect.gen(function* () {
      const one = yield* Simulator.run(Risk, Scenarios.outage(small))
      const other = yield* Simulator.run(Policy.make({ name: "plain" }), Scenarios.outage(small))
      expect(one.timeline.map(({ calls }) => calls)).toEqual(other.timeline.map(({ calls }) => calls))
      expect(one.sent).toBeLessThan(other.sent)
    })
  )
})

describe("clients", () => {
  it.effect("each have their own copy of the policy", () =>
    Effect.gen(function* () {
      expect((yield* Simulator.run(Risk, burst(200))).succeeded).toBe(30)
      expect((yield* Simulator.run(Risk, { ...burst(200), clients: 4 })).succeeded).toBe(120)
    })
  )

  it.effect("have their peak in flight in the timeline, however brief it was", () =>
    Effect.gen(function* () {
      const { timeline } = yield* Simulator.run(Risk, { ...burst(200), clients: 4, duration: 20_000, step: 10_000 })
      expect(timeline).toMatchObject([{ peakInFlight: 120, inFlight: 0 }, { peakInFlight: 0 }])
    })
  )

  it.effect("each build the layer under their policy", () =>
    Effect.gen(function* () {
      class Pool extends Bulkhead.Service<Pool>()("pool", { maxConcurrent: 3 }) {}
      class Reads extends Policy.Service<Reads>()(
        "reads",
        Effect.map(Pool, (bulkhead) => ({ bulkhead }))
      ) {}
      const result = yield* Simulator.run(Reads, { ...burst(20), clients: 2 }, { layer: Pool.layer })
      expect(result.succeeded).toBe(6)
      expect(result.timeline[0]).toMatchObject({ limit: 3, totalLimit: 6 })
    })
  )

  it.effect("pass a load's key and cost to the policy", () =>
    Effect.gen(function* () {
      const policy = Policy.make({ name: "limit", rateLimit: { limit: 10, per: "1 second" } })
      const load = [
        { burst: 20, tenant: "a", key: "a" },
        { burst: 20, tenant: "b", key: "b", cost: 5 }
      ]
      const { tenants } = yield* Simulator.run(policy, { ...burst(1), load })
      expect(tenants).toMatchObject({ a: { succeeded: 10 }, b: { succeeded: 2 } })
    })
  )

  it.effect("call with their load's tenant and priority, never those of the program around them", () =>
    Effect.gen(function* () {
      const seen: Array<unknown> = []
      const note = Effect.map(Effect.all([Tenant.current, Priority.current]), (standing) => seen.push(standing))
      const load = [{ burst: 1, tenant: "a", priority: "low" }, { burst: 1 }] as const
      yield* Simulator.run(Effect.succeed({ protect: Effect.tap(note) }), { ...burst(1), load }).pipe(
        Tenant.set("outer"),
        Priority.set("critical")
      )
      expect(seen).toEqual([
        ["a", "low"],
        [undefined, "normal"]
      ])
    })
  )

  it.effect("may be a pipeline of standalone patterns and Effect's own", () =>
    Effect.gen(function* () {
      const pipeline = Effect.map(CircuitBreaker.make({ window: { consecutive: 3 } }), (breaker) => ({
        protect: (call: Effect.Effect<unknown, unknown>) =>
          call.pipe(Effect.timeout(50), Effect.retry({ times: 1, schedule: Schedule.spaced(10) }), breaker.protect)
      }))
      const result = yield* Simulator.run(pipeline, burst(3))
      expect(result).toMatchObject({ sent: 6, succeeded: 0, breaker: [{ state: "Open", from: 110 }] })
    })
  )

  it.effect("may take real time, and virtual time, to build and to close", () =>
    Effect.gen(function* () {
      const slowly = Effect.andThen(
        Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 1))),
        Effect.sleep("1 hour")
      )
      const policy = Effect.acquireRelease(slowly, () => slowly).pipe(Effect.andThen(Policy.make({ name: "late" })))
      expect(yield* Simulator.run(policy, burst(5))).toMatchObject({ succeeded: 5, latency: { max: 100 } })
    })
  )
})

describe("recorded calls", () => {
  it.effect("arrive when they did, each with its own tenant, and a fraction of a call by chance", () =>
    Effect.gen(function* () {
      const seen: Array<unknown> = []
      const note = Effect.map(Effect.all([Clock.currentTimeMillis, Tenant.current]), (call) => seen.push(call))
      const noting = Effect.succeed({ protect: <A, E>(call: Effect.Effect<A, E>) => Effect.andThen(note, call) })
      const recorded = [{ at: 5 }, { at: 70, count: 2, tenant: "b" }, { at: 5000 }]
      yield* Simulator.run(noting, { ...burst(1), load: { recorded, tenant: "a" } })
      expect(seen).toEqual([
        [5, "a"],
        [70, "b"],
        [70, "b"]
      ])

      const tenths = Array.from({ length: 1000 }, (_, at) => ({ at, count: 0.1 }))
      expect((yield* Simulator.run(noting, { ...burst(1), load: { recorded: tenths } })).calls / 1000).toBeCloseTo(
        0.1,
        1
      )
    })
  )

  it.effect("are all counted, though only the busiest tenants have figures", () =>
    Effect.gen(function* () {
      const recorded = Array.from({ length: 300 }, (_, at) => ({ at, tenant: `t${at}`, count: at === 299 ? 2 : 1 }))
      const { calls, tenants } = yield* Simulator.run(Risk, { ...burst(1), load: { recorded } })
      expect([calls, Object.keys(tenants).length, tenants.t299?.calls]).toEqual([301, 100, 2])
    })
  )
})

describe("the program around a run", () => {
  it.effect("keeps its clock and its own instance of the policy", () =>
    Effect.gen(function* () {
      const result = yield* Simulator.run(Risk, Scenarios.outage(small))
      expect(result.breaker[0]?.state).toBe("Open")
      expect(yield* Clock.currentTimeMillis).toBe(0)
      expect((yield* (yield* Risk).snapshot).attempts).toMatchObject({ successful: 0, failed: 0 })
    }).pipe(Effect.provide(Risk.layer))
  )

  it.effect("lends it neither its deadline nor its Layers", () =>
    Effect.gen(function* () {
      const chaos = Chaos.layer({ faults: [{ error: true }] })
      const around = yield* Simulator.run(Risk, burst(5)).pipe(Deadline.within(10), Effect.provide(chaos))
      expect(around.succeeded).toBe(5)
      expect((yield* Simulator.run(Risk, burst(5), { layer: chaos })).succeeded).toBe(0)
    })
  )

  it.effect("may not hand over a running instance, whose state the run would change", () =>
    Effect.gen(function* () {
      const circuitBreaker = yield* CircuitBreaker.make({ name: "live" })
      const refusals = [
        yield* Effect.flip(Simulator.run(Effect.succeed(circuitBreaker), burst(1))),
        yield* Effect.flip(Simulator.run(Policy.make({ name: "sharing", circuitBreaker }), burst(1)))
      ]
      for (const { message } of refusals) expect(message).toMatch(/^live: .*already running/s)
    })
  )

  it.effect("hears of progress, and can interrupt the run, which then frees what it built", () =>
    Effect.gen(function* () {
      const shares = yield* Queue.unbounded<number>()
      const closed = yield* Deferred.make<void>()
      const close = Effect.andThen(Effect.sleep("1 minute"), Deferred.succeed(closed, undefined))
      const policy = Effect.andThen(
        Effect.addFinalizer(() => close),
        Policy.make({ name: "long" })
      )
      const onProgress = (share: number) => Effect.asVoid(Queue.offer(shares, share))
      const run = yield* Effect.forkChild(Simulator.run(policy, Scenarios.healthy({ duration: "24h" }), { onProgress }))
      const [first, second] = [yield* Queue.take(shares), yield* Queue.take(shares)]
      yield* Fiber.interrupt(run)
      expect(0 < first && first < second && second < 0.01).toBe(true)
      expect(yield* Deferred.isDone(closed)).toBe(true)
    })
  )

  it.effect("gets a policy's defect, or its bad options, and no figures", () =>
    Effect.gen(function* () {
      const exit = yield* Effect.exit(Simulator.run(Effect.succeed({ protect: () => Effect.die("bug") }), burst(1)))
      expect(Exit.isFailure(exit) && Cause.squash(exit.cause)).toBe("bug")
      const protect = () => {
        throw new Error("thrown")
      }
      const thrown = yield* Effect.exit(Simulator.run(Effect.succeed({ protect }), burst(1)))
      expect(String(thrown)).toContain("thrown")
      const invalid = Policy.make({ name: "bad", circuitBreaker: { failureRate: 50 } })
      expect((yield* Effect.flip(Simulator.run(invalid, burst(1), { layer: Layer.empty })))._tag).toBe("InvalidPolicy")
    })
  )
})
