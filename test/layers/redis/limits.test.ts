import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Random } from "effect"
import { Policy, RateLimiter } from "effect-resilience"
import { describeWithRedis } from "../../support/redis.ts"
import { hourly, millis, reload, remaining, startPair } from "./limiters.ts"
import { admitted, command, eventually, redisMicros, refusal, startFleet } from "./support.ts"

describeWithRedis("shared rate limits", (redis) => {
  const pair = (options: RateLimiter.Options) => startPair(redis(), options)

  for (const kind of [{}, { burst: 5 }]) {
    it.live(`admits the limit once, over all replicas (${JSON.stringify(kind)})`, () =>
      Effect.gen(function* () {
        const { a, b } = yield* pair({ ...hourly, ...kind })
        const counts = yield* Effect.all([admitted(a.protect, 3), admitted(b.protect, 50)], { concurrency: 2 })
        expect(counts[0] + counts[1]).toBe(5)
        expect(yield* refusal(a.protect)).toMatchObject({ _tag: "RateLimited", reason: "Spent", limit: "main" })
        expect(yield* b.snapshot).toMatchObject({ permitted: counts[1], refused: 50 - counts[1], available: 0 })
      })
    )

    it.live(`decides a series of costs and keys as one process does (${JSON.stringify(kind)})`, () =>
      Effect.gen(function* () {
        const also = { all: { limit: 17.5, per: "1000 weeks", acrossKeys: true } } as const
        const options = { ...hourly, per: "100 weeks", ...kind, also } as const
        const { a, b } = yield* pair(options)
        const alone = yield* RateLimiter.make(options)
        const outcome = (limiter: RateLimiter.RateLimiter, call: { key: string; cost: number }) =>
          Effect.match(limiter.protectWith(call)(Effect.void), {
            onSuccess: () => "admitted",
            onFailure: ({ reason, limit, retryAfter }) => [reason, limit, Math.round(millis(retryAfter) / 3_600_000)]
          })
        for (let i = 0; i < 80; i++) {
          const call = {
            key: `user${yield* Random.nextIntBetween(0, 4)}`,
            cost: [0, 0.25, 0.25, 1, 1, 2.5, 6][yield* Random.nextIntBetween(0, 6)]
          }
          expect(yield* outcome(i % 2 ? a : b, call)).toEqual(yield* outcome(alone, call))
        }
      }).pipe(Random.withSeed(7))
    )
  }

  it.live("shares a limit whose period never ends", () =>
    Effect.gen(function* () {
      const { a, b } = yield* pair({ ...hourly, per: Number.MAX_VALUE })
      expect([yield* admitted(a.protect, 4), yield* admitted(b.protect, 4)]).toEqual([4, 1])
    })
  )

  it.live("lets a small call pass a large one that does not fit", () =>
    Effect.gen(function* () {
      const { a } = yield* pair(hourly)
      const results = yield* Effect.forEach([3, 4, 1, 2, 1], (cost) => admitted(a.protectWith({ cost }), 1), {
        concurrency: "unbounded"
      })
      expect(results).toEqual([1, 0, 1, 0, 1])
    })
  )

  it.live("frees each call's cost a whole period after it, with no double burst at an edge", () =>
    Effect.gen(function* () {
      const { a, prefix } = yield* pair(hourly)
      const now = yield* redisMicros(redis())
      const minutesAgo = (minutes: number) => now - minutes * 60e6
      const log = `6 ${minutesAgo(1)} 3 ${minutesAgo(61)} 1 ${minutesAgo(50)} 2`
      yield* command(redis(), "SET", `${prefix}v1:limit:{sms}:main`, log)
      const minutes = (cost: number) =>
        Effect.map(refusal(a.protectWith({ cost })), ({ retryAfter }) => Math.ceil(millis(retryAfter) / 60_000))
      expect([yield* minutes(1), yield* minutes(2), yield* minutes(3)]).toEqual([10, 10, 59])
    })
  )

  it.live("tells when the next token comes, and banks nothing in a full bucket", () =>
    Effect.gen(function* () {
      const { a, prefix } = yield* pair({ name: "sms", limit: 1, per: "10 hours", burst: 2 })
      const emptiedAgo = Effect.fnUntraced(function* (key: string, hours: number) {
        const at = (yield* redisMicros(redis())) - hours * 3_600e6
        yield* command(redis(), "SET", `${prefix}v1:limit:{sms}:main:${key}`, `2 ${at} 2`)
        const protect = a.protectWith({ key })
        return [yield* admitted(protect, 5), Math.ceil(millis((yield* refusal(protect)).retryAfter) / 3_600_000)]
      })
      expect(yield* emptiedAgo("a", 7)).toEqual([0, 3])
      expect(yield* emptiedAgo("b", 10)).toEqual([1, 10])
      expect(yield* emptiedAgo("c", 29)).toEqual([2, 10])
    })
  )

  it.live("charges no limit for a call that one of them refuses, and names that one", () =>
    Effect.gen(function* () {
      const { a, b } = yield* pair({
        ...hourly,
        limit: 2,
        also: { all: { limit: 3, per: "1 hour", acrossKeys: true } }
      })
      expect(yield* admitted(a.protectWith({ key: "A" }), 30)).toBe(2)
      expect(yield* remaining(b, "B")).toEqual([2, 1])
      expect(yield* admitted(b.protectWith({ key: "B" }), 30)).toBe(1)
      expect((yield* refusal(a.protectWith({ key: "B" }))).limit).toBe("all")
      expect(yield* remaining(a, "B")).toEqual([1, 0])
    })
  )

  it.live("keeps limiters and keys apart, however they are spelt", () =>
    Effect.gen(function* () {
      const { replicas } = yield* startFleet(redis(), 1)
      const long = "k".repeat(5_000)
      const keys = [
        undefined,
        "",
        "c",
        "b:c",
        "main:c",
        "*",
        "%002a",
        "\ud800",
        "\ud801",
        "a\nb",
        `${long}1`,
        `${long}2`
      ]
      for (const name of ["a", "a:b", "a}:main", "login"]) {
        const limiter = yield* replicas[0].run(RateLimiter.make({ ...hourly, name, limit: 2 }))
        for (const key of keys) expect(yield* admitted(limiter.protectWith({ key }), 3)).toBe(2)
      }
    })
  )

  it.live("puts concurrent calls into one round trip, for one key or many", () =>
    Effect.gen(function* () {
      const { a, replicas } = yield* pair({ ...hourly, limit: 1_000 })
      const before = yield* replicas[0].commands
      expect(yield* admitted(a.protect, 100)).toBe(100)
      yield* Effect.forEach(Array(50).keys(), (key) => a.protectWith({ key: `${key}` })(Effect.void), {
        concurrency: "unbounded"
      })
      // One each, and room for health checks.
      expect((yield* replicas[0].commands) - before).toBeLessThan(6)
    })
  )

  it.live("answers a burst over more keys than one command holds", () =>
    Effect.gen(function* () {
      const { a, keys } = yield* pair({ ...hourly, also: { all: { limit: 700, per: "1 hour", acrossKeys: true } } })
      const counts = yield* Effect.forEach(
        Array(1_000).keys(),
        (key) => admitted(a.protectWith({ key: `${key}` }), 1),
        {
          concurrency: "unbounded"
        }
      )
      expect(counts.filter(Boolean)).toHaveLength(700)
      expect(yield* keys).toHaveLength(701)
    })
  )

  it.live("refuses a flood without asking Redis each time", () =>
    Effect.gen(function* () {
      const { a, replicas } = yield* pair(hourly)
      yield* admitted(a.protect, 6)
      const before = yield* replicas[0].commands
      yield* Effect.replicateEffect(refusal(a.protect), 2_000)
      expect((yield* replicas[0].commands) - before).toBeLessThan(200)
    })
  )

  it.live("gives each admitted call its own count of what remains, at no further round trip", () =>
    Effect.gen(function* () {
      const { a, b, replicas } = yield* pair({ ...hourly, limit: 30 })
      yield* admitted(b.protect, 10)
      const before = yield* replicas[0].commands
      const seen = yield* Effect.replicateEffect(a.protect(remaining(a)), 4, { concurrency: "unbounded" })
      expect(seen.flat()).toEqual([19, 18, 17, 16])
      for (let left = 15; left > 5; left--) expect(yield* a.protect(remaining(a))).toEqual([left])
      expect((yield* replicas[0].commands) - before).toBeLessThan(20)
      expect(yield* remaining(b)).toEqual([6])
    })
  )

  it.live("keeps a value small however many calls it records", () =>
    Effect.gen(function* () {
      const { a, b, keys } = yield* pair({ ...hourly, limit: 1_000 })
      yield* Effect.replicateEffect(a.protect(Effect.void), 300)
      expect(yield* command(redis(), "STRLEN", (yield* keys)[0])).toBeLessThan(500)
      expect(yield* remaining(b)).toEqual([700])
    })
  )

  it.live("repairs a key that has no expiry, and rebuilds one that is gone or unreadable", () =>
    Effect.gen(function* () {
      const { a, b, keys } = yield* pair({ ...hourly, also: { all: { limit: 50, per: "1 hour", acrossKeys: true } } })
      yield* admitted(a.protect, 5)
      const names = yield* keys
      expect(names.map((name) => /\{.*\}/.exec(name)?.[0])).toEqual(["{sms}", "{sms}"])
      for (const name of names) yield* command(redis(), "PERSIST", name)
      yield* refusal(b.protect)
      for (const name of names) expect(yield* command(redis(), "PTTL", name)).toBeGreaterThan(3_000_000)

      for (const damage of [["DEL"], ["SET", "nonsense"], ["LPUSH", "x"]]) {
        for (const name of names) yield* command(redis(), "DEL", name)
        for (const name of names) yield* command(redis(), damage[0], name, ...damage.slice(1))
        expect(yield* admitted(a.protect, 1)).toBe(1)
        expect(yield* remaining(a)).toEqual([4, 49])
      }
    })
  )

  it.live("charges once when Redis has lost its scripts", () =>
    Effect.gen(function* () {
      const { a, replicas } = yield* pair(hourly)
      yield* a.protect(Effect.void)
      yield* command(redis(), "SCRIPT", "FLUSH")
      yield* a.protect(Effect.void)
      expect(yield* remaining(a)).toEqual([3])
      expect(yield* replicas[0].status).toMatchObject({ failures: 0, localDecisions: 0 })
    })
  )

  it.live("is not held up by a clock in Redis that has stepped back", () =>
    Effect.gen(function* () {
      const { a, prefix } = yield* pair(hourly)
      const tomorrow = (yield* redisMicros(redis())) + 86_400e6
      yield* command(redis(), "SET", `${prefix}v1:limit:{sms}:main`, `5 ${tomorrow} 5`)
      expect(millis((yield* refusal(a.protect)).retryAfter)).toBeLessThanOrEqual(3_600_000)
    })
  )

  it.live("keeps what was spent through a reload, even to another kind of limit", () =>
    Effect.gen(function* () {
      const { a } = yield* pair(hourly)
      yield* admitted(a.protect, 3)
      yield* reload(a, { limit: 4 })
      expect(yield* admitted(a.protect, 10)).toBe(1)
      yield* reload(a, { burst: 6 })
      expect(yield* admitted(a.protect, 10)).toBe(2)
      yield* reload(a, { limit: 10, also: { daily: { limit: 3, per: "1 day" } } })
      expect(yield* admitted(a.protect, 10)).toBe(3)
      expect(yield* remaining(a)).toEqual([1, 0])
    })
  )

  it.live("shares a limit that configuration adds later", () =>
    Effect.gen(function* () {
      class Sms extends Policy.Configured<Sms>()("sms", { idempotent: false }) {}
      const fleet = yield* startFleet(redis(), 2)
      const policies = yield* fleet.each(Effect.map(Layer.build(Layer.fresh(Sms.layer)), Context.get(Sms)))
      for (const policy of policies) yield* reload(policy, { limit: 5, per: "1 hour" })
      expect((yield* admitted(policies[0].protect, 4)) + (yield* admitted(policies[1].protect, 4))).toBe(5)
    })
  )

  it.live("keeps at most maxKeys in memory, and forgets nothing by that", () =>
    Effect.gen(function* () {
      const { a } = yield* pair({ ...hourly, limit: 1, maxKeys: 10 })
      for (let key = 0; key < 100; key++) yield* a.protectWith({ key: `${key}` })(Effect.void)
      expect((yield* a.snapshot).keys).toBe(10)
      expect((yield* refusal(a.protectWith({ key: "0" }))).reason).toBe("Spent")
    })
  )

  it.live("lets the first attempt finish when the fleet has no room for a hedge", () =>
    Effect.gen(function* () {
      const fleet = yield* startFleet(redis(), 2)
      const rateLimit = { limit: 2, per: "1 hour", maxWait: "10 hours" } as const
      const [a, b] = yield* fleet.each(
        Policy.make({ name: "sms", idempotent: true, hedge: { after: 300, maxHedges: 1 }, rateLimit })
      )
      yield* b.protect(Effect.void)
      const answer = yield* Deferred.make<string>()
      const call = yield* Effect.forkChild(a.protect(Deferred.await(answer)))
      yield* eventually(Effect.map(a.snapshot, ({ hedge }) => (hedge?.sent ?? 0) + (hedge?.skipped ?? 0) > 0))
      yield* Deferred.succeed(answer, "first")
      expect(yield* Fiber.join(call)).toBe("first")
      expect((yield* a.snapshot).rateLimit).toMatchObject({ permitted: 1, waiting: 0 })
    })
  )
})
