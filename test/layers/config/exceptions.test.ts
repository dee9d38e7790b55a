import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import { HttpClientError, HttpClientRequest, HttpClientResponse } from "effect/http"
import { CircuitBreaker, Policy } from "effect-resilience"
import { PolicyFile } from "effect-resilience/layers/config"
import { type Scenario, Simulator } from "effect-resilience/simulator"
import { engineOf } from "../../../src/engine/handle.ts"
import { instance, warningsOf, withEnvironment, write } from "./files.ts"

const request = HttpClientRequest.get("http://localhost/")
const response = (status: number) => HttpClientResponse.fromWeb(request, new Response(null, { status }))
const http = (reason: HttpClientError.HttpClientErrorReason) =>
  Effect.fail(new HttpClientError.HttpClientError({ reason }))
const status = (code: number) =>
  Effect.suspend(() => http(new HttpClientError.StatusCodeError({ request, response: response(code) })))

const calls = {
  connection: http(new HttpClientError.TransportError({ request })),
  reset: Effect.fail(new Error("query failed", { cause: Object.assign(new Error("socket"), { code: "ECONNRESET" }) })),
  timeout: Effect.fail({ _tag: "TimeoutError" }),
  "500": status(500),
  "503 as a value": Effect.sync(() => response(503)),
  "404": status(404),
  tagged: Effect.fail({ _tag: "StockException" }),
  caused: Effect.fail({ _tag: "Wrapper", cause: { name: "StockException" } }),
  other: Effect.fail({ _tag: "Other" }),
  defect: Effect.die(new TypeError("bug")),
  value: Effect.succeed(1)
} satisfies Record<string, Effect.Effect<unknown, unknown>>

/** Makes each call under a policy of its own, and lists those that are retried and those that open the breaker. */
const judge = Effect.fnUntraced(function* (
  breaker: string,
  retry: string,
  code: Policy.Options = {},
  made: object = calls
) {
  const file = write({
    "application.yml":
      instance("circuitbreaker", `slidingWindowSize: 2, ${breaker}`) +
      instance("retry", `maxAttempts: 2, waitDuration: 0, ${retry}`)
  })
  class Shop extends Policy.Configured<Shop>()("shop", { idempotent: true, ...code }) {}
  const layer = Shop.layer.pipe(Layer.provide(PolicyFile.layer(file)), Layer.provide(Logger.layer([])))
  const verdicts = { retried: [] as Array<string>, opens: [] as Array<string> }
  for (const [name, call] of Object.entries<Effect.Effect<unknown, unknown>>(made)) {
    yield* Effect.gen(function* () {
      const shop = yield* Shop
      let attempts = 0
      const run = Effect.exit(
        shop.protect(
          Effect.andThen(
            Effect.sync(() => attempts++),
            call
          )
        )
      )
      yield* run
      if (attempts > 1) verdicts.retried.push(name)
      yield* run
      if ((yield* shop.circuitBreaker?.state ?? Effect.void) === "Open") verdicts.opens.push(name)
    }).pipe(Effect.provide(layer))
  }
  return verdicts
})

describe("exception lists", () => {
  it.effect.each([
    ["java.io.IOException", ["connection", "reset", "timeout"]],
    ["java.net.ConnectException", ["connection", "reset"]],
    ["java.util.concurrent.TimeoutException, shop.StockException", ["timeout", "tagged", "caused"]],
    ["org.springframework.web.client.HttpClientErrorException", ["404"]],
    ["a.WebClientResponseException$InternalServerError", ["500"]]
  ] as const)("%s matches %j", ([list, matched]) =>
    Effect.gen(function* () {
      expect(yield* judge(`recordExceptions: [${list}]`, `retryExceptions: [${list}]`)).toEqual({
        retried: matched,
        opens: matched
      })
    })
  )

  it.effect("matches a failed response that is a value, and never retries a defect that is not named", () =>
    Effect.gen(function* () {
      expect((yield* judge("recordExceptions: [HttpServerErrorException]", "")).opens).toEqual([
        "500",
        "503 as a value"
      ])
      expect((yield* judge("", "retryExceptions: [HttpServerErrorException]")).retried).toEqual([
        "500",
        "503 as a value"
      ])
      const all = yield* judge("recordExceptions: [Exception]", "retryExceptions: [Exception]")
      expect(all.retried).not.toContain("defect")
      expect(all.opens).toEqual(expect.arrayContaining(["404", "other", "defect"]))
      expect(all.opens).not.toContain("value")
    })
  )

  it.effect("knows Micronaut's exception for a status, and warns of a library's class that it does not know", () =>
    Effect.gen(function* () {
      const list = "[io.micronaut.http.exceptions.HttpStatusException]"
      const matched = ["404", "500", "503 as a value"]
      expect(yield* judge(`recordExceptions: ${list}`, `retryExceptions: ${list}`)).toEqual({
        retried: matched,
        opens: matched
      })
      const unknown = instance("retry", "retryExceptions: [java.io.IOException, io.micronaut.data.DataException]")
      expect(yield* Effect.promise(() => warningsOf(unknown))).toMatch(/no error here stands for io.micronaut.data/)
    })
  )

  it.each(["retry", "circuitbreaker"])("says how a %s that ignores only some 4xx differs", async (section) => {
    const ignoring = (list: string) => warningsOf(instance(section, `ignoreExceptions: [${list}]`))
    expect(await ignoring("HttpClientErrorException.NotFound")).toMatch(/every other 4xx.*\[java.lang.Exception\]/)
    expect(await ignoring("HttpClientErrorException")).toBe("")
  })

  it.effect("still retries what was never sent, and a conflict, beside an ignore list", () =>
    Effect.gen(function* () {
      const { retried } = yield* judge(
        "ignoreExceptions: [A]",
        "ignoreExceptions: [A]",
        {},
        {
          starting: Effect.fail({ code: "57P03", severity: "FATAL" }),
          deadlock: Effect.fail({ code: "40P01", severity: "ERROR" })
        }
      )
      expect(retried).toEqual(["starting", "deadlock"])
    })
  )

  it.effect("lets ignoring win", () =>
    Effect.gen(function* () {
      const ignore = "ignoreExceptions: [ConnectException]"
      const verdicts = yield* judge(
        `recordExceptions: [IOException], ${ignore}`,
        `retryExceptions: [IOException], ${ignore}`
      )
      expect(verdicts).toEqual({ retried: ["timeout"], opens: ["timeout"] })
    })
  )

  it.effect("keeps the breaker's lists from deciding what is retried", () =>
    Effect.gen(function* () {
      const { retried, opens } = yield* judge("recordExceptions: [TimeoutException]", "")
      expect(opens).toEqual(["timeout"])
      expect(retried).toEqual(expect.arrayContaining(["connection", "500", "other"]))
      expect(retried).not.toContain("404")
    })
  )

  it.effect("applies a shared breaker's lists through a policy, and keeps them from deciding what is retried", () =>
    Effect.gen(function* () {
      const circuitBreaker = yield* CircuitBreaker.make({ name: "shop", expected: ["Other"] })
      const shop = yield* Policy.make({ name: "shop", idempotent: true, retry: {}, circuitBreaker })
      const attemptsAt = (call: Effect.Effect<unknown, unknown>) => {
        let attempts = 0
        const counted = Effect.andThen(
          Effect.sync(() => attempts++),
          call
        )
        return Effect.map(Effect.exit(shop.protect(counted)), () => attempts)
      }
      expect([yield* attemptsAt(calls.connection), yield* attemptsAt(calls.other)]).toEqual([2, 1])
      expect(yield* circuitBreaker.state).toBe("Closed")
      yield* attemptsAt(calls.timeout)
      expect(yield* circuitBreaker.state).toBe("Open")
    }).pipe(
      Effect.provide(
        PolicyFile.layer(
          write({
            "application.yml":
              instance("circuitbreaker", "slidingWindowSize: 2, recordExceptions: [TimeoutException]") +
              instance("retry", "maxAttempts: 2, waitDuration: 0")
          })
        )
      )
    )
  )

  it.effect("still opens when no listed name is sure to match, and says so", () =>
    Effect.gen(function* () {
      const library = "recordExceptions: [org.springframework.dao.DataAccessException]"
      expect((yield* judge(library, "")).opens).toEqual(expect.arrayContaining(["connection", "500", "other"]))
      const own = yield* judge("recordExceptions: [shop.StockException]", "")
      expect(own.opens).toEqual(expect.arrayContaining(["connection", "timeout", "500", "tagged"]))
      expect(own.opens).not.toContain("other")
      expect(yield* Effect.promise(() => warningsOf(instance("circuitbreaker", library)))).toMatch(
        /DataAccessException.*might never open/
      )
    })
  )

  it.effect("keeps what the code says of an error", () =>
    Effect.gen(function* () {
      const lists = ["recordExceptions: [Exception]", "retryExceptions: [Exception]"] as const
      const expected = yield* judge(...lists, { expected: ["Other"] })
      expect([...expected.retried, ...expected.opens]).not.toContain("other")
      const byEnvironment = yield* judge(...lists).pipe(withEnvironment({ RESILIENCE_SHOP_EXPECTED: "Other" }))
      expect(byEnvironment).toEqual(expected)
      const fatal = yield* judge(...lists, { classify: () => "fatal" })
      expect(fatal.retried).toEqual([])
      expect(fatal.opens).toContain("value")
      expect((yield* judge(...lists, { idempotent: false })).retried).toEqual([])
    })
  )
})

describe("exception lists in the simulator", () => {
  const troubles: Record<string, Partial<Scenario["dependency"]>> = {
    down: { down: true },
    hang: { hangs: 1 },
    "500": { failures: { rate: 1 } },
    "429": { quota: { limit: 1, per: "1 hour" } }
  }

  it.effect.each([
    ["java.io.IOException", ["down", "hang"]],
    ["java.net.ConnectException", ["down"]],
    ["java.util.concurrent.TimeoutException", ["hang"]],
    ["HttpServerErrorException", ["500"]],
    ["HttpClientErrorException$TooManyRequests", ["429"]]
  ] as const)("%s matches %j", ([list, matched]) =>
    Effect.gen(function* () {
      const file = write({
        "application.yml":
          instance("circuitbreaker", `slidingWindowSize: 10, recordExceptions: [${list}]`) +
          instance("retry", `waitDuration: 10, retryExceptions: [${list}]`) +
          instance("timelimiter", "timeoutDuration: 50")
      })
      const { shop } = (yield* PolicyFile.load(file)).policies
      for (const [name, trouble] of Object.entries(troubles)) {
        const seen = new Set<string>()
        const policy = Effect.tap(Policy.make({ ...shop, name: "shop", idempotent: true }), (made) =>
          Effect.sync(() => engineOf(made).events.listen(({ _tag }) => seen.add(_tag)))
        )
        const scenario = { duration: 3000, dependency: { latency: 1, ...trouble }, load: { rate: 20 } }
        yield* Simulator.run(policy, scenario, { seed: 1 })
        const matches = matched.some((kind) => kind === name)
        expect([name, seen.has("Retrying"), seen.has("Transition")]).toEqual([name, matches, matches])
      }
    })
  )
})
