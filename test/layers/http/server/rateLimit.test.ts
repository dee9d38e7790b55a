import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { HttpRouter, HttpServerRequest } from "effect/http"
import { TestClock } from "effect/testing"
import { RateLimit, type ResilientServer } from "effect-resilience/layers/http"
import { addressKey } from "../../../../layers/http/server/clientAddress.ts"
import { inMemory, json, ok } from "./support.ts"

const Routes = Layer.mergeAll(
  HttpRouter.add("GET", "/a/:id", ok),
  HttpRouter.add("GET", "/b", ok),
  HttpRouter.add("GET", "/broken", Effect.fail("boom")),
  HttpRouter.add("GET", "/upstream", Effect.fail({ status: 429, headers: { "x-ratelimit-remaining": "0" } }))
)

const twoAMinute = { limit: 2, per: "1 minute" } as const

const limited = (options: Partial<RateLimit.Options> = {}, server?: ResilientServer.Options) =>
  Effect.map(
    inMemory(Layer.provide(Routes, RateLimit.middleware({ ...twoAMinute, ...options }).layer), server),
    ({ send }) => ({
      send,
      statuses: (...requests: Array<Record<string, string>>) =>
        Effect.forEach(requests, ({ path = "/b", ...headers }) =>
          Effect.map(send(path, { headers }), ({ status }) => status)
        )
    })
  )

const forwarded = (value: string, peer = "10.0.0.1") => ({ peer, "x-forwarded-for": value })

describe("a rate limit", () => {
  it.effect("tells the caller where it stands, and when to come back", () =>
    Effect.gen(function* () {
      const { send } = yield* limited()
      expect(Object.fromEntries((yield* send("/b")).headers)).toMatchObject({
        "ratelimit-policy": '"main";q=2;w=60',
        ratelimit: '"main";r=1;t=60',
        "ratelimit-limit": "2",
        "ratelimit-remaining": "1",
        "ratelimit-reset": "60"
      })
      expect((yield* send("/broken")).headers.get("ratelimit-remaining")).toBe("0")
      yield* TestClock.adjust("20500 millis")
      const refused = yield* send("/b")
      expect(refused.status).toBe(429)
      expect(Object.fromEntries(refused.headers)).toMatchObject({ "retry-after": "40", ratelimit: '"main";r=0;t=40' })
      expect(yield* json(refused)).toMatchObject({ code: "rate-limited", retryable: true })
      yield* TestClock.adjust("40 seconds")
      expect((yield* send("/b")).status).toBe(200)
    })
  )

  it.effect("lists several limits, and gives the tightest in the single fields", () =>
    Effect.gen(function* () {
      const { send } = yield* limited({ limit: 9, also: { 'a"ll': { limit: 3, per: 500, acrossKeys: true } } })
      expect(Object.fromEntries((yield* send("/b")).headers)).toMatchObject({
        "ratelimit-policy": '"main";q=9;w=60, "a%22ll";q=3',
        "ratelimit-limit": "3",
        "ratelimit-remaining": "2"
      })
    })
  )

  it.effect("does not let a client choose its key with X-Forwarded-For", () =>
    Effect.gen(function* () {
      const tries = ["198.51.100.1", "198.51.100.2", "198.51.100.3"].map((value) => forwarded(value))
      expect(yield* (yield* limited()).statuses(...tries)).toEqual([200, 200, 429])
      const elsewhere = yield* limited({}, { trustedProxies: ["10.9.9.9"] })
      expect(yield* elsewhere.statuses(...tries)).toEqual([200, 200, 429])
    })
  )

  it.effect("gives two clients behind a configured proxy two limits, whatever they claim", () =>
    Effect.gen(function* () {
      const { statuses } = yield* limited({ limit: 1 }, { trustedProxies: ["10.0.0.0/8"] })
      const sent = ["198.51.100.1", "198.51.100.2, 10.0.0.7", "203.0.113.9, 198.51.100.1"]
      expect(yield* statuses(...sent.map((value) => forwarded(value)))).toEqual([200, 200, 429])
    })
  )

  it("gives one key to the many spellings of a client", () => {
    const groups = [
      ["192.0.2.1", "192.0.2.1:1000", "192.0.2.1:2000", "::ffff:192.0.2.1", "[::ffff:c000:201]:80"],
      ["2001:db8::1", "2001:DB8::2", "[2001:db8:0:0:1::3]:443"],
      ["2001:db8:0:1::1"],
      ["fe80::1%eth0", "fe80::2"]
    ].map((spellings) => [...new Set(spellings.map(addressKey))])
    expect(groups).toEqual([["192.0.2.1"], ["2001:db8::/64"], ["2001:db8:0:1::/64"], ["fe80::/64"]])
  })

  it.effect("counts by route pattern, not by URL", () =>
    Effect.gen(function* () {
      const { statuses } = yield* limited({ limit: 1, by: "route" })
      expect(yield* statuses({ path: "/a/1" }, { path: "/a/2", peer: "192.0.2.9" }, {})).toEqual([200, 429, 200])
    })
  )

  it.effect("counts each tenant on each route apart, and the anonymous by address", () =>
    Effect.gen(function* () {
      const { statuses } = yield* limited({ limit: 1, by: [({ headers }) => headers.tenant, "route"] })
      expect(yield* statuses({ tenant: "x" }, { tenant: "y" }, { tenant: "x", path: "/a/1" }, { tenant: "x" })).toEqual(
        [200, 200, 200, 429]
      )
      expect(yield* statuses({ tenant: "192.0.2.1" }, {}, {}, { peer: "192.0.2.2" })).toEqual([200, 200, 429, 200])
    })
  )

  it.effect("counts by a user that another middleware provides", () =>
    Effect.gen(function* () {
      class User extends Context.Service<User, string>()("User") {}
      const SignIn = HttpRouter.middleware<{ provides: User }>()((handler) =>
        HttpServerRequest.HttpServerRequest.use(({ headers }) =>
          Effect.provideService(handler, User, `${headers.user}`)
        )
      )
      const PerUser = RateLimit.middleware({ limit: 1, per: "1 minute", by: () => User }).combine(SignIn)
      const { send } = yield* inMemory(Layer.provide(Routes, PerUser.layer))
      const responses = yield* Effect.forEach(["a", "b", "a"], (user) => send("/b", { headers: { user } }))
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 429])
    })
  )

  it.effect("refuses a key that is too long to keep", () =>
    Effect.gen(function* () {
      const { statuses } = yield* limited({ by: ({ headers }) => headers.tenant })
      expect(yield* statuses({ tenant: "x".repeat(600) })).toEqual([400])
    })
  )

  it.effect("charges a request's cost, and says not to retry one that can never fit", () =>
    Effect.gen(function* () {
      const { send, statuses } = yield* limited({ cost: ({ headers }) => Number(headers.cost) })
      expect(yield* json(yield* send("/b", { headers: { cost: "3" } }))).toMatchObject({
        status: 429,
        retryable: false
      })
      expect(yield* statuses({ cost: "2" }, { cost: "1" })).toEqual([200, 429])
    })
  )

  it.effect("lets a newcomer in, and remembers a caller at its limit, when there are more visitors than keys", () =>
    Effect.gen(function* () {
      const { statuses } = yield* limited({ maxKeys: 100 })
      expect(yield* statuses({}, {}, {})).toEqual([200, 200, 429])
      const visitors = Array.from({ length: 500 }, (_, index) => ({ peer: `198.51.${index >> 8}.${index & 255}` }))
      expect(new Set(yield* statuses(...visitors))).toEqual(new Set([200]))
      expect(yield* statuses({}, visitors[0], visitors[0])).toEqual([429, 200, 429])
    })
  )

  it.effect("does not take a dependency's spent quota for the caller's", () =>
    Effect.gen(function* () {
      const { statuses } = yield* limited()
      expect((yield* statuses({ path: "/upstream" }, {}))[1]).toBe(200)
    })
  )
})
