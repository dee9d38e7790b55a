import { NodeRedis } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Redis } from "effect/persistence"
import { CircuitBreaker, Policy, RateLimiter } from "effect-resilience"
import { RateLimit } from "effect-resilience/layers/http"
import { RedisSharing } from "effect-resilience/layers/redis"
import { describeWithRedis } from "../../support/redis.ts"
import { admitted, command, eventually, newPrefix, startFleet, whileHung } from "./support.ts"

const hourly = { limit: 3, per: "1 hour" } as const

it.effect("lists every wrong option of RedisSharing.layer", () =>
  Effect.gen(function* () {
    const problemsOf = (options: object) =>
      Effect.map(Effect.flip(Layer.build(RedisSharing.layer(options as never))), ({ problems }) =>
        problems.map(({ option }) => option).sort()
      )
    const wrong = { quorum: 0, whenAway: "open", timeout: 0, prefix: "{a}", except: "sms", url: "redis://" }
    expect(yield* problemsOf(wrong)).toEqual([...Object.keys(wrong), "client", "expectedReplicas"].sort())
    expect(yield* problemsOf({ client: Layer.empty, expectedReplicas: 2, quorum: 3 })).toEqual(["quorum"])
  })
)

describeWithRedis("RedisSharing.layer", (redis) => {
  const sharing = (options: Partial<RedisSharing.Options>) =>
    RedisSharing.layer({
      client: NodeRedis.layer({ url: redis().url }),
      expectedReplicas: 2,
      timeout: 10_000,
      ...options
    })

  class Sms extends Policy.Service<Sms>()("sms", { rateLimit: hourly }) {}
  type Wire = (shared: ReturnType<typeof sharing>) => Layer.Layer<Sms, unknown>
  const wirings: Record<string, Wire> = {
    "provided to the policy": (shared) => Layer.provide(Sms.layer, shared),
    "provided with the policy": (shared) => Layer.provideMerge(shared, Sms.layer),
    "merged before it": (shared) => Layer.mergeAll(shared, Sms.layer),
    "merged after it": (shared) => Layer.mergeAll(Sms.layer, shared)
  }
  for (const [title, wire] of Object.entries(wirings)) {
    it.live(`shares from the first call when ${title}`, () =>
      Effect.gen(function* () {
        const prefix = newPrefix()
        const replica = Sms.use(({ protect }) => admitted(protect, 2)).pipe(Effect.provide(wire(sharing({ prefix }))))
        expect([yield* replica, yield* replica]).toEqual([2, 1])
      })
    )
  }

  it.live("can use a client that the program has already", () =>
    Effect.gen(function* () {
      const client = Layer.effect(Redis.Redis, Redis.Redis)
      const shared = RedisSharing.layer({ client, expectedReplicas: 2, timeout: 10_000, prefix: newPrefix() })
      const wired = Layer.provide(Layer.mergeAll(Sms.layer, shared), NodeRedis.layer({ url: redis().url }))
      const replica = Effect.provide(
        Sms.use(({ protect }) => admitted(protect, 2)),
        wired
      )
      expect([yield* replica, yield* replica]).toEqual([2, 1])
    })
  )

  it.live("closes its connection with its scope", () =>
    Effect.gen(function* () {
      const client = NodeRedis.layer({ url: redis().url, name: "closing" })
      const connected = Effect.map(command(redis(), "CLIENT", "LIST"), (list) => String(list).includes("name=closing"))
      expect(yield* Effect.provide(connected, sharing({ client }))).toBe(true)
      yield* eventually(Effect.map(connected, (open) => !open))
    })
  )

  it.live("refuses two different patterns under one name, and two with no name", () =>
    Effect.gen(function* () {
      const { each } = yield* startFleet(redis(), 1)
      yield* each(Effect.all([RateLimiter.make(hourly), CircuitBreaker.make({ name: "a" })]))
      yield* each(Effect.all([RateLimiter.make({ ...hourly, name: "a" }), CircuitBreaker.make({ name: "a" })]))
      const clashes = [
        RateLimiter.make(hourly),
        RateLimiter.make({ ...hourly, name: "a", limit: 4 }),
        CircuitBreaker.make({ name: "a", probes: 9 })
      ]
      for (const clash of clashes) {
        expect((yield* Effect.flip(each<unknown, Error>(clash))).message).toContain("Redis shares them by name")
      }
    })
  )

  it.live("leaves the names under `except` in the process", () =>
    Effect.gen(function* () {
      const { each } = yield* startFleet(redis(), 2, { except: ["cpu"] })
      const limiters = yield* each(RateLimiter.make({ ...hourly, name: "cpu" }))
      expect(yield* Effect.forEach(limiters, ({ protect }) => admitted(protect, 5))).toEqual([3, 3])
    })
  )

  const serve = Effect.fnUntraced(function* (options: Partial<RedisSharing.Options>) {
    const limit = RateLimit.middleware({ name: "sms", limit: 5, per: "1 hour", by: "all" }).layer
    const routes = HttpRouter.add("GET", "/", HttpServerResponse.text("sent")).pipe(Layer.provide(limit))
    const { handler } = yield* Effect.acquireRelease(
      Effect.sync(() => HttpRouter.toWebHandler(Layer.provide(routes, sharing(options)), { disableLogger: true })),
      ({ dispose }) => Effect.promise(dispose)
    )
    return Effect.promise(() => handler(new Request("http://localhost/")))
  })

  it.live("tells each HTTP caller where it stands with the whole fleet", () =>
    Effect.gen(function* () {
      const prefix = newPrefix()
      const [a, b] = [yield* serve({ prefix }), yield* serve({ prefix })]
      const responses = [yield* a, ...(yield* Effect.replicateEffect(b, 6, { concurrency: "unbounded" })), yield* a]
      const told = responses.map(({ status, headers }) => `${status} ${headers.get("ratelimit-remaining")}`)
      expect(told).toEqual(["200 4", "200 3", "200 2", "200 1", "200 0", "429 0", "429 0", "429 0"])
      const { headers } = responses[7]
      expect(Number(headers.get("retry-after"))).toBeGreaterThan(3_500)
      expect(Number(headers.get("ratelimit-reset"))).toBeGreaterThan(3_500)
    })
  )

  it.live('answers 503, not 429, under `whenAway: "deny"`', () =>
    Effect.gen(function* () {
      const request = yield* serve({ prefix: newPrefix(), whenAway: "deny", timeout: 200 })
      const response = yield* whileHung(redis(), request)
      expect(response.status).toBe(503)
      expect(yield* Effect.promise(() => response.json())).toMatchObject({ code: "dependency-unavailable" })
    })
  )
})
