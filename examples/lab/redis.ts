import { Effect, Layer, Option } from "effect"
import { RedisConnection, RedisIdempotency, RedisSharing } from "effect-resilience/layers/redis"
import { SqlIdempotency } from "effect-resilience/layers/sql"
import { Database } from "./database.ts"
import * as settings from "./settings.ts"

/** With a Redis, every copy of the lab has the same limits, breakers and idempotency keys. No route or policy knows. */
export const SharedState = Layer.unwrap(
  Effect.gen(function* () {
    const url = yield* settings.redisUrl
    if (Option.isNone(url)) return Layer.provide(SqlIdempotency.layer(), Database)
    const client = RedisConnection.layer({ url: url.value })
    const expectedReplicas = yield* settings.replicas
    const sharing = RedisSharing.layer({ client, expectedReplicas, timeout: yield* settings.redisTimeout })
    return Layer.provide(RedisIdempotency.layer(), sharing)
  })
)
