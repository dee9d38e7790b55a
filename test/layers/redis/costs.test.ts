import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Random, Stream } from "effect"
import { Policy, RateLimiter, ResilientStream } from "effect-resilience"
import { freePort } from "../../support/processes.ts"
import { describeWithRedis } from "../../support/redis.ts"
import { hourly, remaining, startPair, waiting } from "./limiters.ts"
import { admitted, eventually, refusal, startFleet, startReplica } from "./support.ts"

const withTokens = (tokens: object = {}) =>
  ({ ...hourly, limit: 100, also: { tokens: { limit: 10_000, per: "1000 hours", ...tokens } } }) as const

const ask = <E>(limiter: RateLimiter.RateLimiter, used: Effect.Effect<number, E>, key?: string) =>
  used.pipe(limiter.protectWith({ key, cost: { tokens: 4_096 }, actualCost: (tokens) => ({ tokens }) }))

const becomes = (limiter: RateLimiter.Controls, left: Array<number>) =>
  eventually(Effect.map(remaining(limiter), (now) => `${now}` === `${left}`))

describeWithRedis("costs", (redis) =>
  describe.concurrent("that are settled through Redis", () => {
    for (const kind of [{}, { burst: 10_000 }, { acrossKeys: true }]) {
      const options = withTokens(kind)

      it.live(`charges the fleet what was used, and makes an overrun its debt (${JSON.stringify(kind)})`, () =>
        Effect.gen(function* () {
          const { a, b } = yield* startPair(redis(), options)
          yield* Effect.replicateEffect(ask(a, Effect.succeed(50)), 20)
          yield* becomes(b, [80, 9_000])
          yield* ask(a, Effect.succeed(12_000))
          yield* becomes(b, [79, 0])
          expect(yield* refusal(b.protect)).toMatchObject({ reason: "Spent", limit: "tokens" })
        })
      )

      it.live(`wakes waiters with a refund, in its own replica and in others (${JSON.stringify(kind)})`, () =>
        Effect.gen(function* () {
          const { a, b } = yield* startPair(redis(), { ...options, maxWait: "20 seconds" })
          const used = yield* Deferred.make<number>()
          const running = yield* Effect.forkChild(
            Effect.replicateEffect(ask(a, Deferred.await(used)), 4, { concurrency: 4 })
          )
          yield* waiting(a, 2)
          const elsewhere = yield* Effect.forkChild(ask(b, Effect.succeed(50)))
          yield* waiting(b, 1)
          yield* Deferred.succeed(used, 50)
          yield* Effect.andThen(Fiber.join(running), Fiber.join(elsewhere))
          yield* becomes(a, [95, 9_750])
        })
      )
    }

    it.live("decides a series of estimates as one process does", () =>
      Effect.gen(function* () {
        const options = {
          ...hourly,
          limit: 40,
          also: { tokens: { limit: 900, per: "1000 hours", acrossKeys: true } }
        } as const
        const { a } = yield* startPair(redis(), options)
        const alone = yield* RateLimiter.make(options)
        const upTo = (most: number) => Random.nextIntBetween(0, most)
        for (let i = 0; i < 80; i++) {
          const [key, cost, tokens] = [
            `${yield* upTo(1)}`,
            { main: yield* upTo(3), tokens: yield* upTo(200) },
            yield* upTo(40)
          ]
          const outcome = (limiter: RateLimiter.RateLimiter) =>
            Effect.all([
              admitted(limiter.protectWith({ key, cost, actualCost: () => ({ tokens }) }) as never, 1),
              remaining(limiter, key)
            ])
          expect(yield* outcome(a)).toEqual(yield* outcome(alone))
        }
      }).pipe(Random.withSeed(3))
    )

    it.live("settles the last call of a program that ends at once", () =>
      Effect.gen(function* () {
        const { a, b, replicas } = yield* startPair(redis(), withTokens())
        yield* Effect.andThen(ask(a, Effect.succeed(9_000)), replicas[0].stop)
        expect(yield* remaining(b)).toEqual([99, 1_000])
      })
    )

    it.live("settles a stream at its end", () =>
      Effect.gen(function* () {
        const { name, ...rateLimit } = withTokens()
        const [a, b] = yield* (yield* startFleet(redis(), 2)).each(Policy.make({ name, rateLimit }))
        yield* Stream.make(10, 30).pipe(
          ResilientStream.protect(a, { cost: { tokens: 4_096 }, actualCost: (tokens) => ({ tokens }) }),
          Stream.runForEach(() => becomes(b.rateLimit, [99, 5_904]))
        )
        yield* becomes(b.rateLimit, [99, 9_970])
      })
    )

    it.live("keeps to the remainder that a response reports, under a burst too", () =>
      Effect.gen(function* () {
        const { a, b } = yield* startPair(redis(), withTokens())
        yield* a.protect(Effect.sync(() => new Response(null, { headers: { ratelimit: '"day";r=3;t=600' } })))
        expect(yield* admitted(a.protect, 10)).toBe(3)
        expect(yield* remaining(b)).toEqual([96, 9_996])
      })
    )

    it.live("settles within its share, and remembers more keys than it keeps, while Redis is away", () =>
      Effect.gen(function* () {
        const gone = yield* Effect.promise(freePort)
        const { run } = yield* startReplica({ url: `redis://127.0.0.1:${gone}` }, {}, false)
        const limiter = yield* run(RateLimiter.make({ ...withTokens(), maxKeys: 2 }))
        yield* Effect.replicateEffect(ask(limiter, Effect.succeed(50), "a"), 10)
        yield* ask(limiter, Effect.succeed(4_500), "a")
        for (const key of "bcdef") yield* ask(limiter, Effect.succeed(50), key)
        expect((yield* refusal(limiter.protectWith({ key: "a" }))).limit).toBe("tokens")
      })
    )
  })
)
