// Limits, breakers and idempotency keys together, on each kind of Redis that people run.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Redis } from "effect/persistence"
import { CircuitBreaker, RateLimiter } from "effect-resilience"
import { RedisConnection, RedisIdempotency } from "effect-resilience/layers/redis"
import { afterAll, beforeAll } from "vitest"
import { describeWith } from "../../support/programs.ts"
import { startCluster, startFailoverPair } from "../../support/redis.ts"
import { patient } from "../http/idempotency/contract.ts"
import { counting, replica, silently } from "../http/idempotency/harness.ts"
import { fail, reach } from "./circuits.ts"
import { remaining } from "./limiters.ts"
import { startProxy } from "./proxy.ts"
import { admitted, command, eventually, newPrefix, startReplica, whileHung, withOwnRedis } from "./support.ts"

/** Their keys hash to the first, second and third node of the cluster. */
const limiterNames = ["b", "c", "a"]
const keys = (label: string) => Array.from({ length: 12 }, (_, index) => `${label}${index}`)
const untilAnswering = eventually(Effect.isSuccess(Redis.Redis.use(({ send }) => send("PING"))))

/** Two replicas of one service. The idempotency store has a connection of its own, as in its example. */
const startService = Effect.fnUntraced(function* (url: string, timeout = 10_000) {
  const prefix = newPrefix()
  const charge = counting()
  const start = Effect.gen(function* () {
    const client = RedisConnection.layer({ url, timeout })
    const sharing = yield* startReplica({ url }, { client, prefix, timeout })
    const limiter = (name: string) => sharing.run(RateLimiter.make({ name, limit: 10, per: "1 hour" }))
    const store = yield* Layer.build(Layer.provideMerge(RedisIdempotency.layer({ prefix }), Layer.fresh(client)))
    yield* Effect.provide(untilAnswering, store)
    return {
      ...sharing,
      limiters: yield* Effect.forEach(limiterNames, limiter),
      breaker: yield* sharing.run(CircuitBreaker.make({ name: "risk", window: { consecutive: 1 }, openFor: "1 hour" })),
      post: yield* Effect.provide(replica(charge.handler, patient), store)
    }
  })
  const [a, b] = [yield* start, yield* start]
  const both = [a, b]

  return {
    a,
    b,
    /** Spends 4 of each limit, and runs each key. */
    begin: Effect.gen(function* () {
      for (const limiter of a.limiters) expect(yield* admitted(limiter.protect, 4)).toBe(4)
      for (const key of keys("old")) expect((yield* a.post(key)).status).toBe(201)
    }),
    /** Waits, with requests that leave the checks below alone, until both replicas can write to every node again. */
    recover: Effect.forEach(
      both,
      ({ post, limiters, status }, index) =>
        Effect.gen(function* () {
          let tries = 0
          const writes = Effect.suspend(() => Effect.forEach(keys(`try${index}-${tries++}-`), (key) => post(key)))
          yield* eventually(Effect.map(writes, (responses) => responses.every(({ status }) => status === 201)))
          const charges = Effect.forEach(limiters, ({ protectWith }) => admitted(protectWith({ key: `${tries++}` }), 1))
          yield* eventually(Effect.map(Effect.andThen(charges, status), ({ sharing }) => sharing))
        }),
      { concurrency: 2 }
    ),
    /** What `begin` did is known to the other replica, and what either does now is known to both. */
    expectShared: Effect.gen(function* () {
      expect(yield* Effect.forEach(b.limiters, ({ protect }) => admitted(protect, 20))).toEqual([6, 6, 6])
      expect(yield* Effect.forEach(a.limiters, (limiter) => remaining(limiter))).toEqual([[0], [0], [0]])
      const { runs } = charge
      for (const key of keys("old")) expect((yield* b.post(key)).replayed).toBe(true)
      for (const key of keys("new")) for (const { post } of both) expect((yield* post(key)).status).toBe(201)
      expect(charge.runs - runs).toBe(12)
      yield* a.breaker.forKey("eu").forceOpen
      yield* reach("ForcedOpen", [b.breaker.forKey("eu")])
      yield* Effect.forEach(both, ({ breaker }) => fail(breaker))
      const stored = b.run(Redis.Redis.use(({ send }) => send("HGET", `${prefix}v1:{breaker}:risk`, "circuit")))
      yield* eventually(Effect.map(stored, (record) => String(record).includes("openUntil")))
    })
  }
})

describeWith("redis-server", "each kind of Redis", () => {
  describe.concurrent("on a cluster of three nodes", () =>
    describe("in order", { concurrent: false }, () => {
      let cluster: Awaited<ReturnType<typeof startCluster>>
      beforeAll(async () => {
        cluster = await startCluster()
      }, 60_000)
      afterAll(() => cluster?.stop())

      it.live("shares through the URL of any node, and spreads its keys over all", () =>
        Effect.gen(function* () {
          const { begin, expectShared, a } = yield* startService(cluster.replica.url)
          yield* Effect.andThen(begin, expectShared)
          expect(yield* a.status).toMatchObject({ failures: 0, localDecisions: 0 })
          for (const node of cluster.nodes) expect(yield* command(node, "KEYS", "*:limit:*")).toHaveLength(1)
        }).pipe(silently)
      )

      it.live("keeps no idempotency keys while any one node may evict", () =>
        Effect.gen(function* () {
          const connection = RedisConnection.layer({ url: cluster.nodes[0].url, timeout: patient.storeTimeout })
          const connected = Effect.provide(yield* Layer.build(connection))
          // A store that has no connection yet starts without its check.
          yield* connected(untilAnswering)
          const start = connected(Effect.scoped(Layer.build(RedisIdempotency.layer())))
          for (const node of cluster.nodes) {
            yield* command(node, "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
            expect((yield* Effect.flip(start)).message).toContain("allkeys-lru")
            yield* command(node, "CONFIG", "SET", "maxmemory", "0")
          }
          yield* start
        })
      )

      it.live("stays away while one node hangs, though the others answer", () =>
        Effect.gen(function* () {
          const { a } = yield* startService(cluster.nodes[0].url, 500)
          const hung = Effect.gen(function* () {
            a.logs.length = 0
            yield* a.limiters[1].protect(Effect.void)
            yield* Effect.sleep(1_000)
            expect(a.logs.filter((line) => line.includes("has resumed"))).toEqual([])
            expect(yield* a.run(Redis.Redis.use(({ send }) => send("SET", "{a}", "1")))).toBe("OK")
          })
          yield* whileHung(cluster.nodes[1], hung)
          yield* a.becomes(true)
        }).pipe(silently)
      )

      it.live("goes on when the node in its URL dies and a replica takes over", () =>
        Effect.gen(function* () {
          const { begin, recover, expectShared } = yield* startService(cluster.nodes[0].url)
          yield* begin
          for (const step of [cluster.replicated, cluster.nodes[0].kill, cluster.promoteReplica]) {
            yield* Effect.promise<unknown>(step)
          }
          yield* Effect.andThen(recover, expectShared)
        }).pipe(silently)
      )
    }))

  describe.concurrent("through a failover that leaves the old primary connected", () => {
    const startPair = Effect.acquireRelease(Effect.promise(startFailoverPair), ({ stop }) => Effect.promise(stop))

    it.live("reconnects to an address that has moved", () =>
      Effect.gen(function* () {
        const { first, second, failOver } = yield* startPair
        const address = yield* startProxy(first.port)
        const { begin, recover, expectShared } = yield* startService(address.url)
        yield* Effect.andThen(begin, Effect.promise(failOver))
        address.port = second.port
        // So the new primary can be found only through the address.
        yield* command(first, "ACL", "SETUSER", "default", "-role")
        yield* Effect.andThen(recover, expectShared)
      }).pipe(silently)
    )

    it.live("follows the old primary to the new one, when the URL still names the old", () =>
      Effect.gen(function* () {
        const { first, failOver } = yield* startPair
        const { begin, recover, expectShared } = yield* startService(first.url)
        yield* Effect.all([begin, Effect.promise(failOver), recover, expectShared])
      }).pipe(silently)
    )
  })

  withOwnRedis("shares on a server that refuses scripts with no keys", (redis) =>
    Effect.gen(function* () {
      // Redis refuses a negative count of keys.
      const { url } = yield* startProxy(redis.port, (request) =>
        request.replace(/(EVALSHA\r\n\$40\r\n\w+\r\n)\$1\r\n0\r\n/g, "$1$$2\r\n-1\r\n")
      )
      const { begin, expectShared, a } = yield* startService(url)
      const keyless = Redis.script(() => [], { lua: "return 1", numberOfKeys: 0 })
      expect(yield* a.run(Effect.isFailure(Redis.Redis.use((service) => service.eval(keyless)())))).toBe(true)
      yield* Effect.andThen(begin, expectShared)
    }).pipe(silently)
  )
})
