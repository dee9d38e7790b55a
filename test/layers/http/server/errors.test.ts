import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, ErrorReporter, Layer, Schema, Stream } from "effect"
import { HttpClientError, HttpClientRequest, HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import {
  BulkheadFull,
  CircuitOpen,
  DeadlineExceeded,
  Policy,
  RateLimited,
  RateLimiter,
  Throttled,
  TimedOut
} from "effect-resilience"
import { Correlation, Problem } from "effect-resilience/layers/http"
import { captureLogs, inMemory, json, ok, onSocket, text, until } from "./support.ts"

const policy = "secret-db"

const answerTo = (handler: Effect.Effect<HttpServerResponse.HttpServerResponse, unknown>, init?: RequestInit) =>
  Effect.flatMap(inMemory(HttpRouter.add("GET", "/", handler)), ({ send }) => send("/", init))

const carrying = (cause: unknown) =>
  new HttpClientError.HttpClientError({
    reason: new HttpClientError.TransportError({ request: HttpClientRequest.get(`http://${policy}/`), cause })
  })

const threeAttempts = Policy.make({ name: policy, idempotent: true, retry: { backoff: { initial: 0 } } })

describe("the error contract", () => {
  const sdkError = (status: number, headers = {}) => Object.assign(new Error("sdk"), { status, headers })

  it.effect.each([
    { of: "an SDK's 500", error: sdkError(500), status: 502, retryable: true },
    { of: "an SDK's 504", error: new Error("wrapped", { cause: sdkError(504) }), status: 504, retryable: true },
    { of: "a final 503", error: sdkError(503, { "x-should-retry": "false" }), status: 502, retryable: false },
    { of: "a transport's timeout", error: carrying({ code: "UND_ERR_HEADERS_TIMEOUT" }), status: 504, retryable: true },
    { of: "the program's own status", error: { status: 503 }, status: 500, retryable: false }
  ])("answers $of with $status", ({ error, status, retryable }) =>
    Effect.gen(function* () {
      expect(yield* json(yield* answerTo(Effect.fail(error)))).toMatchObject({ status, retryable })
    }).pipe(Effect.provide(captureLogs().layer))
  )

  it.effect.each([
    { error: new TimedOut({ policy }), status: 504, code: "dependency-timed-out", wait: null },
    { error: new DeadlineExceeded({ policy }), status: 504, code: "deadline-exceeded", wait: null },
    { error: new BulkheadFull({ policy }), status: 503, code: "overloaded", wait: "1" },
    { error: new Throttled({ policy }), status: 503, code: "dependency-unavailable", wait: "1" },
    { error: new RateLimited({ policy }), status: 503, code: "dependency-unavailable", wait: "1" },
    {
      error: new CircuitOpen({ policy, retryAfter: Duration.millis(4_200) }),
      status: 503,
      code: "dependency-unavailable",
      wait: "5"
    }
  ])("answers $error._tag with $status, however it is carried", ({ error, status, code, wait }) =>
    Effect.gen(function* () {
      for (const failure of [Effect.fail(error), Effect.die(error), Effect.fail(carrying(error))]) {
        const response = yield* answerTo(failure)
        const body = yield* text(response)
        expect(body).not.toContain(policy)
        expect(Schema.decodeUnknownSync(Problem.Body)(JSON.parse(body))).toEqual({
          type: `urn:problem-type:${code}`,
          title: expect.any(String),
          status,
          code,
          correlationId: response.headers.get("x-correlation-id"),
          retryable: true
        })
        expect(response.status).toBe(status)
        expect(response.headers.get("content-type")).toBe("application/problem+json")
        expect(response.headers.get("retry-after")).toBe(wait)
        expect(response.headers.get("x-should-retry")).toBe(null)
      }
    })
  )

  it.effect("answers 429 when a rate limiter in this process refuses", () =>
    Effect.gen(function* () {
      const limiter = yield* RateLimiter.make({ limit: 1, per: "7 seconds" })
      const response = yield* answerTo(Effect.as(Effect.repeat(limiter.protect(Effect.void), { times: 1 }), ok))
      expect([response.status, response.headers.get("retry-after")]).toEqual([429, "7"])
    })
  )

  it.effect("hides other failures from the caller, and still reports them", () =>
    Effect.gen(function* () {
      const reported: Array<string> = []
      const reporter = ErrorReporter.layer([ErrorReporter.make(({ error }) => void reported.push(error.message))])
      const broken = yield* Effect.provide(answerTo(Effect.die(new Error(policy))), reporter)
      expect(yield* json(broken)).toMatchObject({ status: 500, code: "internal-error", title: "The request failed" })
      expect(reported).toEqual([policy])
      const body = yield* text(yield* answerTo(Effect.fail(carrying(new Error("reset")))))
      expect(JSON.parse(body)).toMatchObject({ status: 502, code: "dependency-failed", retryable: true })
      expect(body).not.toContain(policy)
    })
  )

  it.effect("leaves Effect's own answers to bad requests alone", () =>
    Effect.gen(function* () {
      expect((yield* answerTo(Effect.as(Schema.decodeUnknownEffect(Schema.Int)("x"), ok))).status).toBe(400)
      const missing = yield* answerTo(Effect.succeed(ok), { method: "POST" })
      expect([missing.status, missing.headers.has("x-correlation-id")]).toEqual([404, true])
    })
  )

  it.effect("says in the body and a header that its retries are spent", () =>
    Effect.gen(function* () {
      const { protect } = yield* threeAttempts
      for (const error of ["refused", new TimedOut({ policy })]) {
        const response = yield* answerTo(protect(Effect.fail(error)))
        expect(response.headers.get("x-should-retry")).toBe("false")
        expect(yield* json(response)).toMatchObject({ retryable: false })
      }
    })
  )

  it.effect("says so whatever failing response the handler makes of it, but not on a success", () =>
    Effect.gen(function* () {
      const spent = (yield* threeAttempts).protect(Effect.fail("refused"))
      const headerFor = (status: number) =>
        answerTo(Effect.orElseSucceed(spent, () => HttpServerResponse.empty({ status }))).pipe(
          Effect.map(({ headers }) => headers.get("x-should-retry"))
        )
      expect([yield* headerFor(500), yield* headerFor(200)]).toEqual(["false", null])
    })
  )
})

describe("the log of failures", () => {
  const routes = Layer.mergeAll(
    HttpRouter.add("GET", "/bug", Effect.die(new Error("a bug"))),
    HttpRouter.add("GET", "/dependency", Effect.fail(carrying(new Error("reset")))),
    HttpRouter.add("GET", "/refused", Effect.fail(new CircuitOpen({ policy })))
  )

  it.effect("has each unhandled one as an error, with its cause and correlation id", () =>
    Effect.gen(function* () {
      const logs = captureLogs()
      const { send } = yield* Effect.provide(inMemory(routes), logs.layer)
      for (const id of ["bug", "dependency", "refused", "missing"]) {
        yield* send(`/${id}`, { headers: { "x-correlation-id": id } })
      }
      expect(logs.lines).toMatchObject([
        { level: "Error", text: expect.stringContaining("a bug"), annotations: { correlationId: "bug" } },
        { level: "Error", annotations: { correlationId: "dependency", "http.status": 502 } }
      ])
    })
  )

  it.effect("is bounded, and keeps room for a defect while a dependency is down", () =>
    Effect.gen(function* () {
      const logs = captureLogs()
      const { send } = yield* Effect.provide(inMemory(routes), logs.layer)
      yield* Effect.replicateEffect(send("/dependency"), 105)
      yield* Effect.all([send("/bug"), TestClock.adjust("10 seconds"), send("/dependency")])
      expect(logs.lines.slice(100).map(({ annotations }) => annotations)).toMatchObject([
        { code: "internal-error" },
        { code: "dependency-failed", suppressed: 5 }
      ])
    })
  )
})

describe("the correlation id", () => {
  const echo = Effect.map(Correlation.Id, (id) => HttpServerResponse.text(`${id}`))

  it.effect("is the caller's, unless that is unfit for a log", () =>
    Effect.gen(function* () {
      const idFor = (sent: string) => Effect.flatMap(answerTo(echo, { headers: { "x-correlation-id": sent } }), text)
      expect(yield* idFor("order-7")).toBe("order-7")
      for (const unfit of ['a" level=ERROR', "x".repeat(129), ""]) expect(yield* idFor(unfit)).toMatch(/^[\da-f-]{36}$/)
    })
  )

  it.live("is on the log lines of the handler, of its streamed body and of the access log", () =>
    Effect.gen(function* () {
      const logs = captureLogs()
      const body = Stream.encodeText(Stream.fromEffect(Effect.as(Effect.log("body"), "x")))
      const routes = Layer.mergeAll(
        HttpRouter.add("GET", "/", Effect.as(Effect.log("handler"), HttpServerResponse.stream(body)))
      )
      const { send } = yield* Effect.provide(onSocket(routes, { router: { disableListenLog: true } }), logs.layer)
      yield* text(yield* send("/", { headers: { "x-correlation-id": "abc" } }))
      yield* until(Effect.sync(() => logs.lines.length === 3))
      expect(logs.lines.map(({ annotations }) => annotations.correlationId)).toEqual(["abc", "abc", "abc"])
    })
  )

  it.effect("can be given to other work, if it is fit for a header", () =>
    Effect.gen(function* () {
      expect(yield* Correlation.withId("job-1")(Correlation.Id)).toBe("job-1")
      expect(String(yield* Effect.exit(Correlation.withId("a\nb")(Effect.void)))).toContain("1 to 128")
    })
  )
})
