import { Duration, Effect, Result } from "effect"
import { RateLimiter } from "effect-resilience"
import { engineOf } from "../../../src/engine/handle.ts"
import type { RedisServer } from "../../support/redis.ts"
import { command, eventually, startFleet } from "./support.ts"

export const hourly = { name: "sms", limit: 5, per: "1 hour" } as const
export const millis = (duration: Duration.Duration | undefined) => Duration.toMillis(duration ?? Duration.infinity)
export const remaining = (limiter: RateLimiter.Controls, key?: string) =>
  Effect.map(limiter.quotas(key), (quotas) => quotas.map((quota) => quota.remaining))
export const waiting = (limiter: RateLimiter.Controls, count: number) =>
  eventually(Effect.map(limiter.snapshot, (snapshot) => snapshot.waiting === count))

/** What a policy file's reload does. */
export const reload = (limiter: object, rateLimit: object) =>
  Effect.suspend(() => {
    const engine = engineOf(limiter)
    const announce = () => engine.events.emit({ _tag: "Reloaded", policy: engine.name, key: undefined })
    return Effect.map(Result.getOrThrow(engine.prepare({ rateLimit })), announce)
  })

/** The same limiter in two replicas. */
export const startPair = Effect.fnUntraced(function* (redis: RedisServer, options: RateLimiter.Options) {
  const fleet = yield* startFleet(redis, 2)
  const [a, b] = yield* fleet.each(RateLimiter.make(options))
  return { ...fleet, a, b, keys: command<Array<string>>(redis, "KEYS", `${fleet.prefix}v1:limit:*`) }
})
