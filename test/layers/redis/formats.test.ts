import { readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { CircuitBreaker, RateLimiter } from "effect-resilience"
import { describeWithRedis } from "../../support/redis.ts"
import { remaining } from "./limiters.ts"
import { admitted, command, eventually, redisMicros, startReplica } from "./support.ts"

/** The sample, with every time in it moved as if it had been written `now`. */
const sample = (name: string, now: number) => {
  const text = readFileSync(new URL(`../../fixtures/formats/${name}.json`, import.meta.url), "utf8")
  const shift = now - JSON.parse(text).writtenAt
  return JSON.parse(text.replace(/\d{13,}/g, (time) => String(Number(time) + shift)))
}

describeWithRedis("the stored formats of sharing", (redis) => {
  it.live("reads version 1 of a rate limit", () =>
    Effect.gen(function* () {
      const { window, bucket } = sample("limit-redis.v1", yield* redisMicros(redis()))
      yield* command(redis(), "MSET", window.key, window.value, bucket.key, bucket.value)
      const { run } = yield* startReplica(redis(), {})
      const all = { limit: 2, per: "1 hour", burst: 20, acrossKeys: true } as const
      const limiter = yield* run(RateLimiter.make({ name: "sms", limit: 10, per: "1 hour", also: { all } }))
      expect((yield* limiter.quotas("account:7")).map(({ remaining }) => remaining)).toEqual([4, 9])
    })
  )

  it.live("reads version 1 of a breaker", () =>
    Effect.gen(function* () {
      const { key, fields } = sample("breaker-redis.v1", Math.floor((yield* redisMicros(redis())) / 1000))
      yield* command(redis(), "HSET", key, ...Object.entries<string>(fields).flat())
      const { run } = yield* startReplica(redis(), {})
      const breaker = yield* run(CircuitBreaker.make({ name: "risk", window: { consecutive: 1 }, probes: 2 }))
      const states = yield* Effect.forEach(["eu", "us:east", "asia"], (key) => breaker.forKey(key).state)
      expect([yield* breaker.state, ...states]).toEqual(["HalfOpen", "ForcedOpen", "Open", "Closed"])

      // One probe has passed and one is running, and one replica has voted already.
      expect((yield* Effect.flip(breaker.protect(Effect.void)))._tag).toBe("CircuitOpen")
      yield* Effect.flip(breaker.protectWith({ key: "asia" })(Effect.fail("down")))
      const stored = command<string>(redis(), "HGET", key, "circuit:asia")
      yield* eventually(Effect.map(stored, (record) => "verdict" in JSON.parse(record)))
    })
  )

  // The next two samples are dumps of a Redis that release 0.1.0 had written to.
  it.live("goes on from the limits that release 0.1.0 charged", () =>
    Effect.gen(function* () {
      const { values } = sample("limit-redis.0.1.0", yield* redisMicros(redis()))
      yield* command(redis(), "MSET", ...Object.entries<string>(values).flat())
      const { run } = yield* startReplica(redis(), {})
      const all = { limit: 2, per: "1 hour", burst: 20, acrossKeys: true } as const
      const limiter = yield* run(RateLimiter.make({ name: "sms eu", limit: 10, per: "1 hour", also: { all } }))
      const left = yield* Effect.forEach(["account:7", "k".repeat(300), undefined], (key) => remaining(limiter, key))
      expect(left).toEqual([
        [6, 9],
        [8, 9],
        [5, 9]
      ])
      expect(yield* admitted(limiter.protectWith({ key: "account:7" }), 10)).toBe(6)
    })
  )

  it.live("keeps the openings and operators' overrides that release 0.1.0 stored", () =>
    Effect.gen(function* () {
      yield* command(redis(), "FLUSHALL")
      const { hashes } = sample("breaker-redis.0.1.0", Math.floor((yield* redisMicros(redis())) / 1000))
      for (const [key, fields] of Object.entries<object>(hashes)) {
        yield* command(redis(), "HSET", key, ...Object.entries(fields).flat())
      }
      const { run } = yield* startReplica(redis(), {})
      const states = (name: string, keys: Array<string>) =>
        Effect.flatMap(run(CircuitBreaker.make({ name })), ({ forKey }) =>
          Effect.forEach(keys, (key) => forKey(key).state)
        )
      expect(yield* states("risk", ["us:east", "eu", "asia", "other"])).toEqual([
        "Open",
        "ForcedOpen",
        "Disabled",
        "Closed"
      ])
      expect(yield* states("mail", ["staff", "other"])).toEqual(["Closed", "ForcedOpen"])
    })
  )
})
