// Each peer in the fastest ordinary set-up that does the row's work.
import * as Cockatiel from "cockatiel"
import { Effect, Layer, Schedule, Semaphore } from "effect"
import { CircuitBreaker, RateLimiter } from "effect/persistence"
import Opossum from "opossum"
import { RateLimiterMemory } from "rate-limiter-flexible"
import { call, dependency, type Setup, withEffect, withPromises } from "./contestant.ts"

export const permits = 1_000_000
const hour = 3_600_000

/** Fails the run if the call was not refused, so that a refusal row cannot time anything else. */
const refused = (attempt: Promise<unknown>): Promise<void> =>
  attempt.then(
    () => Promise.reject(new Error("The call was not refused")),
    () => {}
  )

const effectBreaker = CircuitBreaker.make({
  tripPolicy: CircuitBreaker.rate({ size: 100, minimumCalls: 10 }),
  openDuration: hour
}).pipe(Effect.provide(CircuitBreaker.layerStoreMemory()))

const keyed = { key: "dependency" }

export const effect = {
  breaker: withEffect(Effect.map(effectBreaker, (breaker) => () => breaker.execute(call, keyed))),
  openBreaker: withEffect(
    Effect.gen(function* () {
      const breaker = yield* effectBreaker
      yield* Effect.replicateEffect(Effect.ignore(breaker.execute(Effect.fail("down"), keyed)), 10)
      return () => Effect.flip(breaker.execute(call, keyed))
    })
  ),
  stack: withEffect(
    Effect.gen(function* () {
      const breaker = yield* effectBreaker
      const semaphore = yield* Semaphore.make(permits)
      const schedule = Schedule.exponential(200).pipe(Schedule.jittered, Schedule.upTo({ times: 2 }))
      return () => semaphore.withPermit(breaker.execute(Effect.retry(Effect.timeout(call, 10_000), schedule), keyed))
    })
  ),
  rateLimiter: (nextKey: () => string): Setup =>
    withEffect(
      Effect.map(
        RateLimiter.RateLimiter,
        (limiter) => () => Effect.andThen(limiter.consume({ key: nextKey(), limit: 1e9, window: 1_000 }), call)
      ),
      Layer.provide(RateLimiter.layer, RateLimiter.layerStoreMemory)
    )
}

const cockatielBreaker = () =>
  Cockatiel.circuitBreaker(Cockatiel.handleAll, {
    halfOpenAfter: hour,
    breaker: new Cockatiel.CountBreaker({ threshold: 0.5, size: 100, minimumNumberOfCalls: 10 })
  })

const failing = (): Promise<number> => Promise.reject(new Error("down"))

export const cockatiel: Record<"breaker" | "openBreaker" | "stack", Setup> = {
  breaker: async () => {
    const breaker = cockatielBreaker()
    return withPromises(() => breaker.execute(dependency))
  },
  openBreaker: async () => {
    const breaker = cockatielBreaker()
    for (let failures = 0; failures < 10; failures++) await refused(breaker.execute(failing))
    return withPromises(() => refused(breaker.execute(dependency)))
  },
  stack: async () => {
    const policy = Cockatiel.wrap(
      Cockatiel.bulkhead(permits),
      cockatielBreaker(),
      Cockatiel.retry(Cockatiel.handleAll, { maxAttempts: 2, backoff: new Cockatiel.ExponentialBackoff() }),
      // Aborting after every success, its default, would make it several times slower.
      Cockatiel.timeout(10_000, { strategy: Cockatiel.TimeoutStrategy.Aggressive, abortOnReturn: false })
    )
    return withPromises(() => policy.execute(dependency))
  }
}

const withOpossum =
  (options: Opossum.Options, state: "closed" | "open"): Setup =>
  async () => {
    const breaker = new Opossum(dependency, { resetTimeout: hour, ...options })
    if (state === "open") breaker.open()
    return withPromises(state === "open" ? () => refused(breaker.fire()) : () => breaker.fire())
  }

export const opossum: Record<"breaker" | "openBreaker" | "stack", Setup> = {
  breaker: withOpossum({ timeout: false }, "closed"),
  openBreaker: withOpossum({ timeout: false }, "open"),
  stack: withOpossum({ timeout: 10_000, capacity: permits }, "closed")
}

export const rateLimiterFlexible =
  (nextKey: () => string): Setup =>
  async () => {
    const limiter = new RateLimiterMemory({ points: 1e9, duration: 1 })
    return withPromises(() => limiter.consume(nextKey()).then(dependency))
  }
