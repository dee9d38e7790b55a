// What an idempotency key and a deferred write cost on each store. Requests go straight to the middleware, with no
// socket. SQLite syncs each commit to disk; the PostgreSQL that this starts does not.
import { NodeRedis } from "@effect/platform-node"
import { Effect, Layer, Schedule, Schema } from "effect"
import { HttpBody, HttpClientRequest, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Policy } from "effect-resilience"
import { Idempotency, IdempotencyStore } from "effect-resilience/layers/http"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { RedisIdempotency } from "effect-resilience/layers/redis"
import { SqlIdempotency } from "effect-resilience/layers/sql"
import { newPostgres, newSqlite } from "../test/support/databases.ts"
import { startPostgres } from "../test/support/postgres.ts"
import { startRedis } from "../test/support/redis.ts"

const count = 2_000
const callers = 8

const perSecond = <E, R>(run: Effect.Effect<unknown, E, R>) =>
  Effect.gen(function* () {
    const start = performance.now()
    yield* run
    return Math.round((count * 1000) / (performance.now() - start))
  })

const indexes = Array.from({ length: count }, (_, index) => index)
const rate = <E, R>(call: (index: number) => Effect.Effect<unknown, E, R>) =>
  perSecond(Effect.forEach(indexes, call, { concurrency: callers, discard: true }))

const keys = Effect.gen(function* () {
  const keyed = yield* Idempotency.make({ caller: () => "user" })
  const created = keyed(Effect.sync(() => HttpServerResponse.jsonUnsafe({ id: 1 }, { status: 201 })))
  const post = (key: string) => {
    const options = { headers: { "idempotency-key": key }, body: HttpBody.jsonUnsafe({ cents: 500 }) }
    const request = HttpServerRequest.fromClientRequest(HttpClientRequest.post("http://localhost/charges", options))
    return created.pipe(
      Effect.provideService(HttpServerRequest.HttpServerRequest, request),
      Effect.filterOrFail(({ status }) => status === 201)
    )
  }
  yield* rate((index) => post(`warm ${index}`))
  return {
    "new keys/s": yield* rate((index) => post(`${index}`)),
    "replays/s": yield* rate((index) => post(`${index}`))
  }
}).pipe(Effect.scoped)

const deferredWrites = Effect.gen(function* () {
  const policy = yield* Policy.make({ name: "bench", circuitBreaker: {} })
  const outbox = yield* Outbox.make({ name: "bench", schema: Schema.Int, policy, deliver: () => Effect.yieldNow })
  const send = rate((index) => outbox.send(index))
  const empty = Effect.repeat(outbox.stats, { until: ({ depth }) => depth === 0, schedule: Schedule.spaced(20) })
  const healthy = yield* Effect.andThen(send, send)
  const stored = yield* Effect.andThen(policy.circuitBreaker.forceOpen, send)
  const drained = yield* perSecond(Effect.andThen(policy.circuitBreaker.reset, empty))
  yield* Effect.andThen(policy.circuitBreaker.forceOpen, Effect.replicateEffect(send, 4))
  return { "sent at once/s": healthy, "stored/s": stored, "stored/s, nearly full": yield* send, "drained/s": drained }
}).pipe(Effect.scoped)

const [redis, postgres] = await Promise.all([startRedis(), startPostgres()])
const pg = newPostgres(() => postgres)
try {
  console.log(`${count} calls from ${callers} callers`)
  const keyRates = Effect.all({
    memory: Effect.provide(keys, IdempotencyStore.layerMemory()),
    Redis: Effect.provide(keys, Layer.provide(RedisIdempotency.layer(), NodeRedis.layer({ url: redis.url }))),
    SQLite: Effect.provide(keys, Layer.provide(SqlIdempotency.layer(), newSqlite)),
    PostgreSQL: Effect.provide(keys, Layer.provide(SqlIdempotency.layer(), pg))
  })
  console.table(await Effect.runPromise(keyRates))
  const outboxRates = Effect.all({
    SQLite: Effect.provide(deferredWrites, Layer.provide(OutboxStore.layerSql(), newSqlite)),
    PostgreSQL: Effect.provide(deferredWrites, Layer.provide(OutboxStore.layerSql(), pg))
  })
  console.table(await Effect.runPromise(outboxRates))
} finally {
  await Promise.all([redis.stop(), postgres.stop()])
}
