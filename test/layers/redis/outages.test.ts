import { describe, expect, it } from "@effect/vitest"
import { Deferred, Duration, Effect, Fiber, Layer } from "effect"
import { Redis } from "effect/persistence"
import { CircuitBreaker, RateLimiter } from "effect-resilience"
import { describeWithRedis, type RedisServer } from "../../support/redis.ts"
import {
  admitted,
  command,
  eventually,
  newPrefix,
  type ReplicaOptions,
  refusal,
  startReplica,
  tampering,
  whileDown,
  whileHung,
  withOwnRedis
} from "./support.ts"

const hourly = { name: "sms", limit: 100, per: "1 hour" } as const
/** Only for tests that wait it out, since a busy machine can meet it by accident. */
const hasty = { timeout: 500 }
const remaining = (limiter: RateLimiter.Controls) => Effect.map(limiter.quotas(), ([quota]) => quota.remaining)

describeWithRedis("sharing while Redis is away", (redis) => {
  const startOn = Effect.fnUntraced(function* (
    server: RedisServer,
    options: ReplicaOptions,
    limit: RateLimiter.Options = hourly,
    up = true
  ) {
    const replica = yield* startReplica(server, { prefix: newPrefix(), expectedReplicas: 4, ...options }, up)
    return { ...replica, limiter: yield* replica.run(RateLimiter.make(limit)) }
  })
  const start = (options: ReplicaOptions, limit?: RateLimiter.Options) => startOn(redis(), options, limit)

  withOwnRedis("keeps to a share of what was left while Redis hangs, and charges none of it afterwards", (own) =>
    Effect.gen(function* () {
      const { limiter, becomes, status, logs } = yield* startOn(own, hasty)
      yield* admitted(limiter.protect, 20)
      const hung = Effect.gen(function* () {
        expect(yield* admitted(limiter.protect, 100)).toBe(20)
        // The calls went in one command, and a health check may have been out beside it.
        expect(yield* status).toMatchObject({ sharing: false, failures: expect.toBeOneOf([1, 2]), localDecisions: 100 })
        // Redis is marked as down: nothing is sent for a call.
        const { commands } = yield* status
        expect(yield* remaining(limiter)).toBe(0)
        expect((yield* refusal(limiter.protect)).reason).toBe("Spent")
        expect((yield* status).commands).toBe(commands)
        // Long enough for the command that Redis has not read to be out of date, whatever the clocks' error.
        yield* Effect.sleep(600)
      })
      yield* whileHung(own, hung)
      yield* becomes(true)
      expect(yield* remaining(limiter)).toBe(80)
      expect(logs).toEqual([expect.stringContaining("away (no answer in 500 ms)"), expect.stringContaining("is back")])
    })
  )

  withOwnRedis("lets every call through, or refuses them with an error of its own, if told to", (own) =>
    Effect.gen(function* () {
      const allow = yield* startOn(own, { ...hasty, whenAway: "allow" })
      const deny = yield* startOn(own, { ...hasty, whenAway: "deny" })
      const both = Effect.all([admitted(allow.limiter.protect, 300), refusal(deny.limiter.protect)], { concurrency: 2 })
      expect(yield* whileHung(own, both)).toMatchObject([300, { _tag: "RateLimited", reason: "StoreUnavailable" }])
      yield* deny.becomes(true)
      expect(yield* admitted(deny.limiter.protect, 1)).toBe(1)
    })
  )

  withOwnRedis("starts while Redis is down, and shares once it is up", (own) =>
    Effect.gen(function* () {
      const down = Effect.gen(function* () {
        const replica = yield* startOn(own, {}, hourly, false)
        const breaker = yield* replica.run(CircuitBreaker.make({ name: "risk" }))
        expect(yield* breaker.protect(Effect.succeed("ran"))).toBe("ran")
        expect(yield* admitted(replica.limiter.protect, 100)).toBe(25)
        expect(yield* replica.run(Effect.flip(Redis.Redis.use(({ send }) => send("PING"))))).toMatchObject({
          _tag: "RedisError"
        })
        yield* eventually(Effect.sync(() => replica.logs.some((line) => line.includes("is away"))))
        return replica
      })
      const { limiter, becomes, logs, run } = yield* whileDown(own, down)
      yield* becomes(true)
      expect(yield* admitted(limiter.protect, 200)).toBe(100)
      expect(yield* run(Redis.Redis.use(({ send }) => send("PING")))).toBe("PONG")
      expect(logs.filter((line) => line.includes("is away"))).toEqual([expect.stringContaining("ECONNREFUSED")])
    })
  )

  withOwnRedis("starts while Redis hangs", (own) =>
    Effect.gen(function* () {
      const hung = Effect.tap(startOn(own, hasty, hourly, false), ({ limiter }) => limiter.protect(Effect.void))
      const { becomes, limiter } = yield* whileHung(own, hung)
      yield* becomes(true)
      expect(yield* remaining(limiter)).toBe(100)
    })
  )

  withOwnRedis(
    "replays nothing into a Redis that has restarted, and grants no second share in the next outage",
    (own) =>
      Effect.gen(function* () {
        const { limiter, becomes } = yield* startOn(own, {})
        expect(yield* whileDown(own, admitted(limiter.protect, 100))).toBe(25)
        yield* becomes(true)
        expect(yield* remaining(limiter)).toBe(100)
        expect(yield* whileDown(own, admitted(limiter.protect, 100))).toBe(0)
      })
  )

  withOwnRedis("keeps costs, buckets, common limits and waiting without Redis", (own) =>
    whileDown(
      own,
      Effect.gen(function* () {
        const { run } = yield* startOn(own, {}, hourly, false)
        const make = (options: RateLimiter.Options) => run(RateLimiter.make(options))
        const bucket = yield* make({ name: "bucket", limit: 4, per: "1 hour", burst: 8 })
        expect(yield* admitted(bucket.protect, 10)).toBe(2)
        expect(Duration.toMinutes((yield* refusal(bucket.protect)).retryAfter ?? Duration.zero)).toBeCloseTo(60, 0)

        const tiny = yield* make({ ...hourly, name: "tiny", limit: 2 })
        expect(yield* admitted(tiny.protect, 10)).toBe(1)
        const costly = yield* make({ ...hourly, name: "costly" })
        expect(yield* admitted(costly.protectWith({ cost: 60 }), 3)).toBe(1)

        const all = { limit: 12, per: "1 hour", acrossKeys: true } as const
        const keyed = yield* make({ ...hourly, name: "keyed", limit: 8, also: { all } })
        expect(yield* Effect.forEach("ABC", (key) => admitted(keyed.protectWith({ key }), 5))).toEqual([2, 1, 0])

        const patient = yield* make({ name: "patient", limit: 4, per: "30 millis", maxWait: "20 seconds" })
        const since = performance.now()
        expect(yield* admitted(patient.protect, 4)).toBe(4)
        expect(performance.now() - since).toBeGreaterThanOrEqual(90)
      })
    )
  )

  withOwnRedis("counts a Redis that cannot write as away", (own) =>
    Effect.gen(function* () {
      const { limiter, becomes, logs } = yield* startOn(own, {})
      const setMemory = (bytes: string) => command(own, "CONFIG", "SET", "maxmemory", bytes)
      const whileFull = Effect.andThen(admitted(limiter.protect, 100), (count) => Effect.as(becomes(false), count))
      expect(
        yield* Effect.acquireUseRelease(
          setMemory("1"),
          () => whileFull,
          () => setMemory("0")
        )
      ).toBe(25)
      yield* becomes(true)
      expect(logs[0]).toContain("OOM")
    })
  )

  // These break only their own client, and mostly wait.
  describe.concurrent("through a client that misbehaves", () => {
    it.live("makes no call wait for a second command once one has failed", () =>
      Effect.gen(function* () {
        const broken = yield* Deferred.make<never, Redis.RedisError>()
        const client = tampering(redis(), (send, request) =>
          request.includes("[111,") ? Deferred.await(broken) : request.includes("[222,") ? Effect.never : send
        )
        const { limiter: first, run } = yield* start({ client, timeout: "1 hour" }, { ...hourly, limit: 111 })
        const second = yield* run(RateLimiter.make({ ...hourly, name: "second", limit: 222 }))
        const calls = yield* Effect.forEach(
          [first.protect(second.protect(Effect.void)), second.protect(Effect.void)],
          (call) => Effect.forkChild(call, { startImmediately: true })
        )
        yield* Effect.yieldNow
        yield* Deferred.fail(broken, new Redis.RedisError({ cause: "reset" }))
        yield* Fiber.joinAll(calls)
        expect(yield* second.snapshot).toMatchObject({ permitted: 2 })
      })
    )

    it.live("comes back under a loop of calls that never wait for anything else", () =>
      Effect.gen(function* () {
        let broken = false
        const client = tampering(redis(), (send) =>
          broken ? Effect.fail(new Redis.RedisError({ cause: "reset" })) : send
        )
        const { limiter, status } = yield* start({ client, whenAway: "allow" })
        yield* limiter.protect(Effect.void)
        broken = true
        yield* limiter.protect(Effect.void)
        broken = false
        const since = performance.now()
        let sharing = false
        yield* Effect.whileLoop({
          while: () => !sharing && performance.now() - since < 20_000,
          body: () => limiter.protect(status),
          step: (now) => {
            sharing = now.sharing
          }
        })
        expect(sharing).toBe(true)
      })
    )

    it.live("does not hold a refusal that it made alone against the first call after Redis is back", () =>
      Effect.gen(function* () {
        let broken = false
        const client = tampering(redis(), (send) =>
          broken ? Effect.fail(new Redis.RedisError({ cause: "reset" })) : send
        )
        const { limiter, status } = yield* start({ client })
        broken = true
        expect(yield* admitted(limiter.protect, 100)).toBe(25)
        broken = false
        // Refusals go on until the last moment of the outage.
        yield* eventually(
          Effect.andThen(
            admitted(limiter.protect, 1),
            Effect.map(status, (now) => now.sharing)
          )
        )
        expect(yield* admitted(limiter.protect, 50)).toBe(50)
      })
    )

    it.live("stays away from a Redis that is slow, and tries it with no caller's time", () =>
      Effect.gen(function* () {
        let delay = 0
        const client = tampering(redis(), (send) => Effect.delay(send, delay))
        const { limiter, becomes, status } = yield* start({ client, timeout: 200 })
        delay = 600
        expect(yield* admitted(limiter.protect, 1)).toBe(1)
        const { failures } = yield* status
        yield* eventually(Effect.map(status, (now) => now.failures > failures))
        expect(yield* admitted(limiter.protect, 100)).toBe(24)
        expect(yield* status).toMatchObject({ sharing: false, localDecisions: 101 })
        delay = 0
        yield* becomes(true)
      })
    )

    it.live("replaces a connection that has gone silent", () =>
      Effect.gen(function* () {
        let silent = false
        const reconnect = Effect.sync(() => {
          silent = false
        })
        const client = Layer.tap(
          tampering(redis(), (send) => (silent ? Effect.never : send)),
          () => reconnect
        )
        const { limiter, becomes } = yield* start({ ...hasty, client })
        silent = true
        yield* limiter.protect(Effect.void)
        yield* becomes(true)
        expect(silent).toBe(false)
      })
    )
  })

  it.live("does not take a process whose every turn of the event loop is long for an outage", () =>
    Effect.gen(function* () {
      const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 800)
      const longTurn = Effect.map(Effect.yieldNow, block)
      let busy = false
      // Each command is written only after its timeout, to a Redis that is 20 ms away.
      const client = tampering(redis(), (send, request) =>
        busy && request.includes("[100,")
          ? Effect.andThen(Effect.replicateEffect(longTurn, 2), Effect.delay(send, 20))
          : send
      )
      const { limiter, status } = yield* start({ client, timeout: 1_500 })
      busy = true
      yield* limiter.protect(Effect.void)
      busy = false
      expect(yield* status).toMatchObject({ sharing: true, failures: 0 })
      expect(yield* remaining(limiter)).toBe(99)
    })
  )
})
