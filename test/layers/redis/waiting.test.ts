import { expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Scheduler, Scope } from "effect"
import { Redis } from "effect/persistence"
import { Deadline, Policy, RateLimiter } from "effect-resilience"
import { chargeLimits, endOfKey, requestOf } from "../../../layers/redis/limits/script.ts"
import { describeWithRedis } from "../../support/redis.ts"
import { hourly, millis, reload, remaining, startPair, waiting } from "./limiters.ts"
import { admitted, command, eventually, redisMicros, refusal, startFleet, tampering, whileHung } from "./support.ts"

describeWithRedis("waiting for a shared rate limit", (redis) => {
  const pair = (options: RateLimiter.Options) => startPair(redis(), options)

  it.live("admits waiters in order, no faster than the limit", () =>
    Effect.gen(function* () {
      const { a, b } = yield* pair({ name: "sms", limit: 2, per: "50 millis", maxWait: "20 seconds" })
      const start = performance.now()
      const inOrder = (limiter: RateLimiter.RateLimiter) =>
        Effect.suspend(() => {
          const order: Array<number> = []
          const call = (i: number) => limiter.protect(Effect.sync(() => order.push(i)))
          return Effect.as(Effect.forEach(Array(6).keys(), call, { concurrency: "unbounded" }), order)
        })
      for (const order of yield* Effect.all([inOrder(a), inOrder(b)], { concurrency: 2 })) {
        expect(order).toEqual([0, 1, 2, 3, 4, 5])
      }
      expect(performance.now() - start).toBeGreaterThanOrEqual(250)
    })
  )

  it.live("asks less and less often for room that other replicas keep taking", () =>
    Effect.gen(function* () {
      // Every answer says that the bucket is empty, and that the next token is a millisecond away.
      const alwaysEmpty = (reply: unknown) => String(reply).replace(/^(\d+)\n\d.*$/s, "$1\n1 $1 1\n1\n0")
      const client = tampering(redis(), (send) => Effect.map(send, alwaysEmpty))
      const { each, replicas } = yield* startFleet(redis(), 1, { client })
      const [a] = yield* each(RateLimiter.make({ name: "sms", limit: 1_000, per: 1_000, burst: 1, maxWait: 600 }))
      expect((yield* refusal(a.protect)).reason).toBe("Spent")
      expect(yield* replicas[0].commands).toBeLessThan(50)
    })
  )

  it.live("has keys take turns at a common limit", () =>
    Effect.gen(function* () {
      const all = { limit: 1, per: "1 hour", acrossKeys: true } as const
      const { a } = yield* pair({ ...hourly, limit: 100, maxWait: "100 hours", also: { all } })
      yield* a.protect(Effect.void)
      const order: Array<string> = []
      const call = (key: string) => a.protectWith({ key })(Effect.sync(() => order.push(key)))
      const calls = yield* Effect.forkChild(Effect.forEach("AAABBC", call, { concurrency: "unbounded" }))
      yield* waiting(a, 6)
      yield* reload(a, { also: { all: { per: "20 millis" } } })
      yield* Fiber.join(calls)
      expect(order.join("")).toBe("ABCABA")
    })
  )

  it.live("refuses at once what could not start within maxWait, the deadline or the queue", () =>
    Effect.gen(function* () {
      const { a, b } = yield* pair({ ...hourly, limit: 1, maxWait: "210 minutes", maxQueue: 2 })
      yield* b.protect(Effect.void)
      expect((yield* Effect.flip(Deadline.within(a.protect(Effect.void), "30 minutes")))._tag).toBe("RateLimited")
      yield* Effect.replicateEffect(Effect.forkChild(a.protect(Effect.void)), 2)
      yield* waiting(a, 2)
      expect((yield* refusal(a.protect)).reason).toBe("QueueFull")
      yield* reload(a, { maxQueue: 10, maxWait: "150 minutes" })
      const late = yield* refusal(a.protect)
      expect([late.reason, Math.ceil(millis(late.retryAfter) / 3_600_000)]).toEqual(["Spent", 3])
    })
  )

  it.live("refuses a waiter whose room other replicas have taken", () =>
    Effect.gen(function* () {
      const { a, prefix } = yield* pair({ name: "sms", limit: 1, per: "1 hour", maxWait: "1 minute" })
      const key = `${prefix}v1:limit:{sms}:main`
      yield* command(redis(), "SET", key, `1 ${(yield* redisMicros(redis())) - 3_570e6} 1`)
      const waiter = yield* Effect.forkChild(refusal(a.protect))
      yield* waiting(a, 1)
      yield* command(redis(), "SET", key, `1 ${yield* redisMicros(redis())} 1`)
      yield* eventually(Effect.map(Effect.andThen(a.quotas(), a.snapshot), (snapshot) => snapshot.waiting === 0))
      expect((yield* Fiber.join(waiter)).reason).toBe("Spent")
    })
  )

  it.live("reserves nothing for waiters that are cancelled", () =>
    Effect.gen(function* () {
      const { a, b } = yield* pair({ ...hourly, limit: 1, maxWait: "1000 hours" })
      yield* a.protect(Effect.void)
      const waiters = yield* Effect.forkChild(admitted(a.protect, 100))
      yield* waiting(a, 100)
      yield* Fiber.interrupt(waiters)
      expect((yield* a.snapshot).waiting).toBe(0)
      const next = yield* Effect.flip(Deadline.within(b.protect(Effect.void), "1 minute"))
      expect(millis(next.retryAfter)).toBeLessThanOrEqual(3_600_000)
    })
  )

  for (const kind of [{}, { burst: 5 }]) {
    it.live(`gives back the charge of a call that left while Redis was answering (${JSON.stringify(kind)})`, () =>
      Effect.gen(function* () {
        const { a, b, replicas } = yield* pair({ ...hourly, ...kind })
        yield* a.protect(Effect.void)
        const leaveInFlight = Effect.gen(function* () {
          const call = yield* Effect.forkChild(a.protectWith({ cost: 3 })(Effect.die("ran")), {
            startImmediately: true
          })
          const before = yield* replicas[0].commands
          yield* eventually(Effect.map(replicas[0].commands, (now) => now > before))
          yield* Fiber.interrupt(call)
        })
        yield* whileHung(redis(), leaveInFlight)
        yield* eventually(Effect.map(remaining(a), ([left]) => left === 4))
        expect(yield* admitted(b.protect, 10)).toBe(4)
      })
    )
  }

  it.live("gives back nothing that a bucket has refilled since, which others may have spent", () =>
    Effect.gen(function* () {
      const { replicas, prefix } = yield* startFleet(redis(), 1)
      const now = yield* redisMicros(redis())
      const key = `${prefix}bucket`
      yield* command(redis(), "SET", key, `5 ${now} 5`)
      const bucket = { name: "main", limit: 1, per: 3_600_000, burst: 5, acrossKeys: false }
      const request = requestOf(0, [bucket], [endOfKey], { 1: [[-3, now - 2 * 3_600e6]] })
      yield* replicas[0].run(Redis.Redis.use((r) => r.eval(chargeLimits)([key], now + 60e6, JSON.stringify(request))))
      expect(Number.parseFloat(yield* command<string>(redis(), "GET", key))).toBeCloseTo(4, 1)
    })
  )

  it.live("charges exactly the calls that started, at whichever step they are interrupted", () =>
    Effect.gen(function* () {
      const all = { limit: 1_000, per: "1 hour", acrossKeys: true } as const
      const { a, b } = yield* pair({ ...hourly, limit: 1_000, also: { all } })
      for (let ops = 3; ops <= 64; ops++) {
        for (const turns of [0, 1, 2, 4, 8]) {
          const call = Effect.provideService(a.protect(Effect.never), Scheduler.MaxOpsBeforeYield, ops)
          const fiber = yield* Effect.forkChild(call, { startImmediately: true })
          yield* Effect.replicateEffect(Effect.yieldNow, turns)
          yield* Fiber.interrupt(fiber)
        }
        yield* a.quotas()
      }
      const { permitted, waiting } = yield* a.snapshot
      expect(waiting).toBe(0)
      yield* eventually(Effect.map(remaining(b), (left) => left.every((units) => units === 1_000 - permitted)))
    })
  )

  it.live("gives back the charge of a call whose breaker opened meanwhile", () =>
    Effect.gen(function* () {
      const fleet = yield* startFleet(redis(), 1)
      const [policy] = yield* fleet.each(
        Policy.make({ name: "sms", rateLimit: { limit: 5, per: "1 hour" }, circuitBreaker: {} })
      )
      const call = yield* Effect.forkChild(Effect.flip(policy.protect(Effect.void)), { startImmediately: true })
      yield* policy.circuitBreaker.forceOpen
      expect((yield* Fiber.join(call))._tag).toBe("CircuitOpen")
      yield* eventually(Effect.map(remaining(policy.rateLimit), ([left]) => left === 5))
    })
  )

  it.live("counts the policies that share a limiter together, and interrupts only the waiters of one that closes", () =>
    Effect.gen(function* () {
      const { a, replicas } = yield* pair({ ...hourly, limit: 1, maxWait: "10 hours" })
      const scope = yield* Scope.make()
      const closing = yield* replicas[0].run(Policy.make({ name: "one", rateLimit: a })).pipe(Scope.provide(scope))
      const staying = yield* replicas[0].run(Policy.make({ name: "other", rateLimit: a }))
      yield* closing.protect(Effect.void)
      const waiter = yield* Effect.forkChild(closing.protect(Effect.void))
      yield* Effect.forkChild(staying.protect(Effect.void))
      yield* waiting(a, 2)
      yield* Scope.close(scope, Exit.void)
      expect(Exit.hasInterrupts(yield* Fiber.await(waiter))).toBe(true)
      expect((yield* a.snapshot).waiting).toBe(1)
    })
  )

  it.live("hands waiters back to the limiter when sharing ends", () =>
    Effect.gen(function* () {
      const { a, b, replicas } = yield* pair({ ...hourly, limit: 1, maxWait: "10 hours" })
      yield* b.protect(Effect.void)
      const waiter = yield* Effect.forkChild(a.protect(Effect.succeed("ran")))
      yield* waiting(a, 1)
      yield* replicas[0].stop
      expect(yield* Fiber.join(waiter)).toBe("ran")
      expect(yield* a.snapshot).toMatchObject({ permitted: 1, available: 0 })
    })
  )
})
