import { Deferred, Effect, Fiber } from "effect"
import { CircuitBreaker } from "effect-resilience"
import type { RedisServer } from "../../support/redis.ts"
import { command, eventually, type ReplicaOptions, startFleet } from "./support.ts"

type Breaker = CircuitBreaker.CircuitBreaker

export const fail = (breaker: Breaker, key?: string) => Effect.flip(breaker.protectWith({ key })(Effect.fail("down")))
export const reach = (state: CircuitBreaker.State, breakers: ReadonlyArray<CircuitBreaker.Controls>) =>
  Effect.forEach(breakers, (breaker) => eventually(Effect.map(breaker.state, (now) => now === state)))

/** Calls until the breaker lets one through, and leaves that one running until its verdict is given. */
export const startProbe = Effect.fnUntraced(function* (breaker: Breaker) {
  const started = yield* Deferred.make<void>()
  const verdict = yield* Deferred.make<void, "down">()
  const work = Effect.andThen(Deferred.succeed(started, undefined), Deferred.await(verdict))
  const admitted = Effect.match(breaker.protect(work), {
    onSuccess: () => true,
    onFailure: (error) => error === "down"
  })
  const fiber = yield* Effect.forkChild(eventually(admitted))
  yield* Effect.timeout(Deferred.await(started), "20 seconds")
  const end = (exit: Effect.Effect<void, "down">) => Effect.andThen(Deferred.complete(verdict, exit), Fiber.join(fiber))
  return { fiber, pass: end(Effect.void), fail: end(Effect.fail("down")) }
})

/** The same breaker in every replica. One failure opens it. */
export const startBreakers = Effect.fnUntraced(function* (
  redis: RedisServer,
  size: number,
  given: CircuitBreaker.Options = {},
  sharing?: ReplicaOptions
) {
  const make = CircuitBreaker.make({
    name: "risk",
    window: { consecutive: 1 },
    probes: 1,
    openFor: "1 hour",
    ...given
  })
  const fleet = yield* startFleet(redis, size, sharing)
  const breakers = yield* fleet.each(make)
  const hash = `${fleet.prefix}v1:{breaker}:risk`
  return {
    ...fleet,
    breakers,
    hash,
    newcomer: Effect.flatMap(fleet.join, ({ run }) => run(make)),
    record: Effect.map(command<string>(redis, "HGET", hash, "circuit"), (json) => JSON.parse(json) ?? {})
  }
})
