import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { RedisConnection, RedisIdempotency } from "effect-resilience/layers/redis"
import { describeWithRedis } from "../../support/redis.ts"
import { expectSampleReplayed, expectSampleUnreadable, patient, storeContract } from "../http/idempotency/contract.ts"
import { expectFirstReleaseHonoured, from, guarantees } from "../http/idempotency/guarantees.ts"
import { counting, eventually, replica, silently, storedSample } from "../http/idempotency/harness.ts"

describeWithRedis("idempotency keys in Redis", (redis) => {
  const layer = (options: RedisIdempotency.Options = {}, url = redis().url) =>
    Layer.provide(RedisIdempotency.layer(options), RedisConnection.layer({ url, timeout: patient.storeTimeout }))
  const withStore = <A, E, R>(test: Effect.Effect<A, E, R>) =>
    test.pipe(Effect.scoped, Effect.provide(layer()), silently)
  const command = <A>(...words: Array<string>) => Effect.promise(() => redis().command<A>(...words))
  const configure = (...settings: Array<[name: string, value: string, usual: string]>) =>
    Effect.forEach(settings, ([name, value, usual]) =>
      Effect.acquireRelease(command("CONFIG", "SET", name, value), () => command("CONFIG", "SET", name, usual))
    )

  const withRoomFor = (bytes: number) =>
    Effect.gen(function* () {
      yield* command("FLUSHALL")
      const used = Number(/used_memory:(\d+)/.exec(yield* command<string>("INFO", "memory"))?.[1])
      yield* configure(["maxmemory", String(used + bytes), "0"])
    })

  storeContract(layer)
  guarantees(layer, () => Layer.unwrap(Effect.as(withRoomFor(4_000_000), layer())))

  it.live("opens a Redis that the first release wrote", () =>
    Effect.gen(function* () {
      const keys = Object.entries<{ expiresAt: number; fields: object }>(storedSample("idempotency-store-redis.v1"))
      for (const [key, { expiresAt, fields }] of keys) {
        yield* command("HSET", key, ...Object.entries(fields).flat())
        yield* command("PEXPIREAT", key, String(expiresAt))
      }
      yield* expectFirstReleaseHonoured
    }).pipe(withStore)
  )

  it.live("keeps a caller with many small keys from filling Redis", () =>
    Effect.gen(function* () {
      const post = yield* replica(counting().handler, patient)
      yield* post("loads the scripts")
      yield* withRoomFor(400_000)
      const answers = yield* Effect.forEach(Array(800), (_, index) => post(`${index}`), { concurrency: 10 })
      expect([answers[0]?.status, answers.at(-1)?.status]).toEqual([201, 429])
      expect((yield* post("k", from("bo"))).status).toBe(201)
    }).pipe(withStore)
  )

  it.live("forgets a caller's usage when its keys have expired", () =>
    Effect.gen(function* () {
      yield* command("FLUSHALL")
      yield* (yield* replica(counting().handler, { ...patient, timeToLive: 50 }))("k")
      expect(yield* eventually(command<Array<string>>("KEYS", "*"), (keys) => keys.length === 0)).toEqual([])
    }).pipe(withStore)
  )

  it.live("records a handler that ran while Redis became full", () =>
    Effect.gen(function* () {
      const charge = counting(() => command("CONFIG", "SET", "maxmemory", "1"))
      yield* configure(["maxmemory", "0", "0"])
      yield* (yield* replica(charge.handler, patient))("filled")
      expect((yield* (yield* replica(charge.handler, patient))("filled")).json).toEqual({ run: 1 })
    }).pipe(withStore)
  )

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

  it.live("keeps one expiring key for each request and caller, and survives a lost script cache", () =>
    Effect.gen(function* () {
      yield* command("FLUSHALL")
      const post = yield* replica(counting().handler, patient)
      yield* post("k")
      yield* command("SCRIPT", "FLUSH")
      expect((yield* post("k")).json).toEqual({ run: 1 })
      expect(yield* command("INFO", "keyspace")).toContain("keys=2,expires=2")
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
      const post = yield* replica(charge.handler, patient)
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

  const mayEvict = configure(["maxmemory", "1gb", "0"], ["maxmemory-policy", "volatile-lru", "noeviction"])

  it.live("does not start on a Redis that may evict keys, and names the setting", () =>
    Effect.gen(function* () {
      yield* mayEvict
      const error = yield* Effect.flip(Layer.build(layer({ assumeNoEviction: true })))
      expect(error.message).toMatch(/maxmemory-policy.*volatile-lru.*noeviction/s)
    })
  )

  it.live("takes no new key once Redis has been set to evict, and still replays", () =>
    Effect.gen(function* () {
      const charge = counting()
      const post = yield* replica(charge.handler, patient)
      yield* Effect.andThen(post("before"), mayEvict)
      expect([(yield* post("after")).status, (yield* post("before")).replayed, charge.runs]).toEqual([503, true, 1])
    }).pipe(withStore)
  )

  it.live("needs no CONFIG, and with no INFO starts only when told that nothing is evicted", () =>
    Effect.gen(function* () {
      const userWithout = (name: string) =>
        Effect.as(
          command("ACL", "SETUSER", name, "on", ">secret", "~*", "+@all", "-config", `-${name}`),
          redis().url.replace("//", `//${name}:secret@`)
        )
      const runsAKey = Effect.flatMap(replica(counting().handler, patient), (post) => post(crypto.randomUUID()))
      expect((yield* Effect.provide(runsAKey, layer({}, yield* userWithout("config")))).status).toBe(201)
      const url = yield* userWithout("info")
      expect((yield* Effect.flip(Layer.build(layer({}, url)))).message).toContain("assumeNoEviction")
      expect((yield* Effect.provide(runsAKey, layer({ assumeNoEviction: true }, url))).status).toBe(201)
    }).pipe(silently)
  )

  it.live("starts while Redis hangs", () =>
    Effect.gen(function* () {
      yield* Effect.acquireRelease(Effect.sync(redis().pause), () => Effect.sync(redis().resume))
      expect((yield* Effect.timeoutOption(Layer.build(layer()), "15 seconds"))._tag).toBe("Some")
    }).pipe(silently)
  )
})
