import { NodeRedis } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import { RedisIdempotency } from "effect-resilience/layers/redis"
import { describeWithRedis } from "../../support/redis.ts"
import { expectSampleReplayed, expectSampleUnreadable, patient, storeContract } from "../http/idempotency/contract.ts"
import { counting, eventually, replica, silently, storedSample } from "../http/idempotency/harness.ts"

describeWithRedis("idempotency keys in Redis", (redis) => {
  const layer = () => Layer.provide(RedisIdempotency.layer(), NodeRedis.layer({ url: redis().url }))
  const withStore = <A, E, R>(test: Effect.Effect<A, E, R>) =>
    test.pipe(Effect.scoped, Effect.provide(layer()), silently)
  const command = <A>(...words: Array<string>) => Effect.promise(() => redis().command<A>(...words))
  const configure = (...settings: Array<[name: string, value: string, usual: string]>) =>
    Effect.forEach(settings, ([name, value, usual]) =>
      Effect.acquireRelease(command("CONFIG", "SET", name, value), () => command("CONFIG", "SET", name, usual))
    )

  storeContract(layer)

  it.live("replays a stored sample, gives it the expiry that it lacks, and fails closed on a later version", () =>
    Effect.gen(function* () {
      const { key, fields } = storedSample("idempotency-redis.v1")
      yield* command("HSET", key, ...Object.entries<string>(fields).flat())
      yield* expectSampleReplayed
      expect(yield* command<number>("PTTL", key)).toBeGreaterThan(0)
      yield* command("HSET", key, "version", "2")
      yield* expectSampleUnreadable
    }).pipe(withStore)
  )

  it.live("keeps one expiring key for each request, and survives a lost script cache", () =>
    Effect.gen(function* () {
      yield* command("FLUSHALL")
      const post = yield* replica(counting().handler, patient)
      yield* post("k")
      yield* command("SCRIPT", "FLUSH")
      expect((yield* post("k")).json).toEqual({ run: 1 })
      expect(yield* command("INFO", "keyspace")).toContain("keys=1,expires=1")
    }).pipe(withStore)
  )

  it.live("fails closed while Redis hangs, and a claim that lands late does not hold its key", () =>
    Effect.gen(function* () {
      const charge = counting()
      const [post, hasty] = [
        yield* replica(charge.handler, patient),
        yield* replica(charge.handler, { storeTimeout: 200 })
      ]
      yield* post("warm")
      redis().pause()
      const refused = yield* Effect.ensuring(hasty("hung"), Effect.sync(redis().resume))
      expect([refused.status, refused.code, charge.runs]).toEqual([503, "idempotency-store-unavailable", 1])
      expect((yield* post("hung")).json).toEqual({ run: 2 })
    }).pipe(withStore)
  )

  it.live("fails closed while Redis is down, and works again when it is back", () =>
    Effect.gen(function* () {
      const charge = counting()
      const post = yield* replica(charge.handler, { storeTimeout: 500 })
      yield* Effect.promise(redis().kill)
      expect([(yield* post("down")).status, charge.runs]).toEqual([503, 0])
      yield* Effect.promise(redis().restart)
      expect((yield* eventually(post("down"), ({ status }) => status !== 503)).json).toEqual({ run: 1 })
    }).pipe(withStore)
  )

  it.live("answers 503 when Redis is full, and still replays what it has", () =>
    Effect.gen(function* () {
      const post = yield* replica(counting().handler, patient)
      yield* post("kept")
      yield* configure(["maxmemory", "1", "0"])
      expect((yield* post("new")).code).toBe("idempotency-store-full")
      expect((yield* post("kept")).replayed).toBe(true)
    }).pipe(withStore)
  )

  it.live("warns of a Redis that may evict keys", () =>
    Effect.gen(function* () {
      const lines: Array<string> = []
      yield* configure(["maxmemory", "1gb", "0"], ["maxmemory-policy", "volatile-lru", "noeviction"])
      yield* Effect.provide(
        Layer.build(layer()),
        Logger.layer([Logger.make(({ message }) => lines.push(String(message)))])
      )
      yield* eventually(Effect.void, () => lines.length > 0)
      expect(lines).toEqual([expect.stringContaining("volatile-lru")])
    })
  )
})
