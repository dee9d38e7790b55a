import { Data, Effect, Schedule, type Scope } from "effect"
import { Bulkhead, CircuitBreaker, Deadline, Policy, RateLimiter, Retry, Timeout } from "effect-resilience"
import { createPolicy } from "effect-resilience/promise"
import { call, dependency, type Setup, withEffect, withPromises } from "./contestant.ts"
import { floor } from "./floors.ts"
import { cockatiel, effect, opossum, permits, rateLimiterFlexible } from "./peers.ts"

export interface Row {
  readonly title: string
  readonly inFlight?: number
  /** A refused call never runs, so there is no bare call to subtract. */
  readonly refusal?: true
  readonly contestants: { readonly ours: Setup; readonly [peer: string]: Setup }
}

const fourPatterns = {
  idempotent: true,
  bulkhead: { maxConcurrent: permits },
  circuitBreaker: {},
  retry: {},
  timeout: "10 seconds"
} as const

class Stack extends Policy.Service<Stack>()("stack", fourPatterns) {}

const protecting = <E>(
  made: Effect.Effect<{ protect(effect: Effect.Effect<number>): Effect.Effect<number, unknown> }, E, Scope.Scope>
): Setup => withEffect(Effect.map(made, (pattern) => () => pattern.protect(call)))

const stack = protecting(Policy.make({ name: "stack", ...fourPatterns }))
const stacks = {
  ours: stack,
  Effect: effect.stack,
  cockatiel: cockatiel.stack,
  opossum: opossum.stack,
  Floor: floor.timed
}

const promiseStacks = {
  ours: async () => {
    const policy = createPolicy({ name: "stack", ...fourPatterns })
    return withPromises(() => policy.run(dependency))
  },
  cockatiel: cockatiel.stack,
  opossum: opossum.stack
}

/** The rows that the package's speed goals are stated for. */
export const core: ReadonlyArray<Row> = [
  {
    title: "Closed breaker",
    contestants: {
      ours: protecting(CircuitBreaker.make()),
      Effect: effect.breaker,
      cockatiel: cockatiel.breaker,
      opossum: opossum.breaker,
      Floor: floor.inline
    }
  },
  {
    title: "Refusal by an open breaker",
    refusal: true,
    contestants: {
      ours: withEffect(
        Effect.gen(function* () {
          const breaker = yield* CircuitBreaker.make({ openFor: "1 hour" })
          yield* Effect.replicateEffect(Effect.ignore(breaker.protect(Effect.fail("down"))), 10)
          return () => Effect.flip(breaker.protect(call))
        })
      ),
      Effect: effect.openBreaker,
      cockatiel: cockatiel.openBreaker,
      opossum: opossum.openBreaker
    }
  },
  { title: "Bulkhead, breaker, retry, timeout", contestants: stacks },
  { title: "The same, 1,000 in flight", inFlight: 1_000, contestants: stacks },
  { title: "Four patterns through `promise`", contestants: promiseStacks },
  { title: "Through `promise`, 1,000 in flight", inFlight: 1_000, contestants: promiseStacks }
]

const cycling = (count: number): (() => string) => {
  const keys = Array.from({ length: count }, (_, index) => `key-${index}`)
  let next = 0
  return () => keys[next++ % count] as string
}

const rateLimiters = (keys: number): Row["contestants"] => {
  const nextKey = cycling(keys)
  const limiter = RateLimiter.make({ limit: 1e9, per: "1 second" })
  return {
    ours: withEffect(Effect.map(limiter, (limiter) => () => limiter.protectWith({ key: nextKey() })(call))),
    Effect: effect.rateLimiter(nextKey),
    "rate-limiter-flexible": rateLimiterFlexible(nextKey),
    Floor: floor.inline
  }
}

const keyedStack = (keys: number): Row => {
  const nextKey = cycling(keys)
  const policy = Policy.make({ name: "stack", ...fourPatterns, maxKeys: 100_000 })
  const ours = withEffect(Effect.map(policy, (policy) => () => policy.protectWith({ key: nextKey() })(call)))
  return { title: `Four patterns, ${keys.toLocaleString("en")} keys`, contestants: { ours } }
}

const queued = (inFlight: number): Row => ({
  title: `Bulkhead of 10, ${inFlight.toLocaleString("en")} waiting`,
  inFlight,
  contestants: { ours: protecting(Bulkhead.make({ maxConcurrent: 10, maxWait: "1 hour", maxQueue: inFlight })) }
})

class Down extends Data.TaggedError("Down") {}

const failingOnce = (error: unknown): Effect.Effect<number, unknown> => {
  let attempts = 0
  return Effect.suspend(() => (attempts++ === 0 ? Effect.fail(error) : call))
}

/** Neither waits between the attempts. */
const retried = (title: string, error: unknown): Row => {
  const retry = Retry.make({ idempotent: true, maxAttempts: 2, backoff: { max: 0 }, budget: false })
  const contestants = {
    ours: withEffect(Effect.map(retry, (retry) => () => retry.protect(failingOnce(error)))),
    Effect: withEffect(Effect.succeed(() => Effect.retry(failingOnce(error), Schedule.forever)))
  }
  return { title, inFlight: 100, contestants }
}

/** Every other pattern and way of calling. */
export const wide: ReadonlyArray<Row> = [
  { title: "Rate limiter, one key", contestants: rateLimiters(1) },
  { title: "Rate limiter, 10,000 keys", contestants: rateLimiters(10_000) },
  {
    title: "Refusal by a rate limiter",
    refusal: true,
    contestants: {
      ours: withEffect(
        Effect.gen(function* () {
          const limiter = yield* RateLimiter.make({ limit: 1, per: "1 hour" })
          yield* limiter.protect(call)
          return () => Effect.flip(limiter.protect(call))
        })
      )
    }
  },
  { title: "Bulkhead", contestants: { ours: protecting(Bulkhead.make()) } },
  queued(1_000),
  queued(100_000),
  { title: "Retry, first attempt succeeds", contestants: { ours: protecting(Retry.make({ idempotent: true })) } },
  retried("Retry, second attempt succeeds", "down"),
  retried("The same, with an error to read", new Down()),
  {
    title: "Timeout.after",
    contestants: {
      ours: withEffect(Effect.succeed(() => Timeout.after(call, 10_000))),
      Effect: withEffect(Effect.succeed(() => Effect.timeout(call, 10_000)))
    }
  },
  { title: "Deadline.within", contestants: { ours: withEffect(Effect.succeed(() => Deadline.within(call, 10_000))) } },
  {
    title: "Breaker, window of 100,000",
    contestants: { ours: protecting(CircuitBreaker.make({ window: { calls: 100_000, time: "1 hour" } })) }
  },
  {
    title: "Four patterns, as a service",
    contestants: {
      ours: withEffect(
        Effect.succeed(() => Stack.protect(call)),
        Stack.layer
      )
    }
  },
  keyedStack(1_000),
  keyedStack(100_000),
  { title: "Four patterns, 100,000 in flight", inFlight: 100_000, contestants: { ours: stack } }
]

export const tables: Readonly<Record<string, ReadonlyArray<Row>>> = { core, wide }
