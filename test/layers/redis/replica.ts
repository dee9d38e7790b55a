// A replica in a process of its own: `replica.ts REDIS_URL PREFIX ROLE`.
import { NodeRedis } from "@effect/platform-node"
import { Console, Effect } from "effect"
import { CircuitBreaker, RateLimiter } from "effect-resilience"
import { RedisSharing } from "effect-resilience/layers/redis"

const [url, prefix, role] = process.argv.slice(2)

const roles = {
  /** Makes 10,000 calls against a 10 ms window. */
  hammer: Effect.gen(function* () {
    const limiter = yield* RateLimiter.make({ name: "brief", limit: 3, per: "10 millis" })
    const call = (index: number) => Effect.ignore(limiter.protectWith({ key: `${index % 50}` })(Effect.void))
    yield* Effect.forEach(Array(10_000).keys(), call, { concurrency: 100 })
    yield* Console.log(`admitted ${(yield* limiter.snapshot).permitted}`)
  }),
  /** Opens the breaker, takes the only probe slot, and never gives it back. */
  probe: Effect.gen(function* () {
    const options = { window: { consecutive: 1 }, probes: 1, openFor: 500, probeTimeout: "1 hour" } as const
    const breaker = yield* CircuitBreaker.make({ name: "risk", ...options })
    yield* Effect.ignore(breaker.protect(Effect.fail("down")))
    // Commands keep their order, so the fleet's verdict has come back by the time that this has.
    yield* (yield* RateLimiter.make({ name: "after", limit: 1, per: 1 })).quotas()
    yield* breaker.awaitAllowed
    yield* breaker.protect(Effect.andThen(Console.log("probing"), Effect.never))
  })
}

const client = NodeRedis.layer({ url })
await roles[role as keyof typeof roles].pipe(
  Effect.scoped,
  Effect.provide(RedisSharing.layer({ client, prefix, expectedReplicas: 2, quorum: 1, timeout: "20 seconds" })),
  Effect.runPromise
)
