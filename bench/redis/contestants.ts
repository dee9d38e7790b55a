// Each library on its own connection to the same Redis, in its own style, with limits that grant every call.
import { NodeRedis } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { CircuitBreaker as EffectBreaker, RateLimiter as EffectLimiter } from "effect/persistence"
import { CircuitBreaker, RateLimiter } from "effect-resilience"
import { RedisConnection, RedisSharing } from "effect-resilience/layers/redis"
import { RateLimiterRedis } from "rate-limiter-flexible"
import { createClient } from "redis"
import { call, type Setup, withEffect, withPromises } from "../calls/contestant.ts"

const limit = 1e9

export interface Row {
  readonly title: string
  readonly callers: number
  /** Decisions a second, or overhead in nanoseconds. */
  readonly measure: "rate" | "overhead"
  readonly contestants: Record<string, (url: string) => Setup>
}

// A decision that was made without Redis would flatter the result, so here it fails the run.
const sharing = (url: string) =>
  RedisSharing.layer({
    client: RedisConnection.layer({ url }),
    expectedReplicas: 1,
    timeout: "10 seconds",
    whenAway: "deny"
  })

const keysInTurn = (count: number): (() => string) => {
  let made = 0
  return () => `user-${made++ % count}`
}

const limiters = (keys: number): Row["contestants"] => {
  const nextKey = keysInTurn(keys)
  const ours = (burst: { burst?: number }) => (url: string) =>
    withEffect(
      Effect.map(
        RateLimiter.make({ name: burst.burst ? "bucket" : "window", limit, per: "1 minute", ...burst }),
        (limiter) => () => limiter.protectWith({ key: nextKey() })(Effect.void)
      ),
      sharing(url)
    )
  const effect = (algorithm: "fixed-window" | "token-bucket") => (url: string) =>
    withEffect(
      EffectLimiter.RateLimiter.useSync(
        (limiter) => () => limiter.consume({ key: nextKey(), limit, window: "1 minute", algorithm })
      ),
      EffectLimiter.layer.pipe(
        Layer.provide(EffectLimiter.layerStoreRedis({ prefix: `${algorithm}:` })),
        Layer.provide(NodeRedis.layer({ url }))
      )
    )
  return {
    "ours, strict window": ours({}),
    "ours, token bucket": ours({ burst: limit }),
    "rate-limiter-flexible, fixed window": (url) => async () => {
      const storeClient = await createClient({ url }).connect()
      const limiter = new RateLimiterRedis({ storeClient, useRedisPackage: true, points: limit, duration: 60 })
      return withPromises(() => limiter.consume(nextKey()))
    },
    "Effect, fixed window": effect("fixed-window"),
    "Effect, token bucket": effect("token-bucket")
  }
}

const breakers: Row["contestants"] = {
  ours: (url) =>
    withEffect(
      Effect.map(CircuitBreaker.make({ name: "bench" }), (breaker) => () => breaker.protect(call)),
      sharing(url)
    ),
  Effect: (url) =>
    withEffect(
      EffectBreaker.CircuitBreaker.useSync((breaker) => () => breaker.execute(call, { key: "bench" })),
      EffectBreaker.layer({ tripPolicy: EffectBreaker.rate({}), openDuration: "5 seconds" }).pipe(
        Layer.provide(EffectBreaker.layerStoreRedis()),
        Layer.provide(NodeRedis.layer({ url }))
      )
    )
}

export const rows: ReadonlyArray<Row> = [
  { title: "One key, 100 callers", callers: 100, measure: "rate", contestants: limiters(1) },
  { title: "10,000 keys, 100 callers", callers: 100, measure: "rate", contestants: limiters(10_000) },
  { title: "10,000 keys, one caller", callers: 1, measure: "rate", contestants: limiters(10_000) },
  { title: "Closed breaker, one caller", callers: 1, measure: "overhead", contestants: breakers },
  { title: "Closed breaker, 100 callers", callers: 100, measure: "overhead", contestants: breakers }
]
