import { connect } from "node:net"
import { DatabaseSync } from "node:sqlite"
import { Cause, Data, Duration, Effect, Exit, PlatformError, Schema } from "effect"
import { AiError } from "effect/ai"
import { HttpClientError, HttpClientRequest, HttpServerResponse } from "effect/http"
import { HttpApiError } from "effect/http-api"
import { RpcClientError } from "effect/rpc"
import { SqlError } from "effect/sql"
import { CircuitBreaker, CircuitOpen, Outcome, TimedOut } from "effect-resilience"
import { describe, expect, it, vi } from "vitest"
import { closedPort, readingOf } from "../sdks/support.ts"

const ofError = (error: unknown, now = 0) => Outcome.read(Exit.fail(error), () => now)
const ofValue = (value: unknown) => Outcome.read(Exit.succeed(value))
const wrapped = (cause: unknown) => new Cause.UnknownError(cause)
const sql = (reason: SqlError.SqlErrorReason) => new SqlError.SqlError({ reason })
const ai = (reason: AiError.AiErrorReason) => new AiError.AiError({ module: "m", method: "m", reason })
const request = HttpClientRequest.get("/")
const rpc = (reason: HttpClientError.HttpClientErrorReason) =>
  new RpcClientError.RpcClientError({
    reason: HttpClientError.HttpClientErrorSchema.fromHttpClientError(new HttpClientError.HttpClientError({ reason }))
  })
const system = (_tag: PlatformError.SystemErrorTag) => PlatformError.systemError({ _tag, module: "m", method: "m" })

class Mine extends Data.TaggedError("Mine")<{ readonly cause: unknown }> {}
class Missing extends Schema.TaggedError<Missing>()(
  "Missing",
  { cause: Schema.optional(Schema.Unknown) },
  { httpApiStatus: 404 }
) {}

describe("a value", () => {
  it.each([
    undefined,
    null,
    503,
    "503",
    [503],
    { status: 503 },
    { statusCode: 500, code: 14 },
    { status: 503, headers: { "retry-after": "2" }, body: "a row of a webhook log" },
    { status: 503, statusText: "", headers: {}, data: {}, config: {}, request: {} },
    HttpServerResponse.empty({ status: 503 })
  ])("that is no response is the one ordinary success: %#", (value) => {
    expect(ofValue(value)).toBe(ofValue(1))
    expect(ofValue(value)).toMatchObject({ outcome: "success", source: undefined, status: undefined })
  })

  it.each([
    ["success", [200, 304, 400, 403, 404, 409]],
    ["transient", [408, 425, 500, 502, 504, 522, 599]],
    ["overloaded", [429, 503, 529]],
    ["fatal", [501, 505]]
  ])("that is a response is %s for %j", (outcome, statuses) => {
    for (const status of statuses) expect(ofValue(new Response(null, { status }))).toMatchObject({ outcome, status })
  })

  it("that is a good response gives its wait too, for a poll", () => {
    const { source, retryAfter } = ofValue(new Response(null, { status: 202, headers: { "retry-after": "3" } }))
    expect([source, retryAfter]).toEqual(["status 202", 3_000])
  })

  it("is overloaded for a 403 that asks for a wait", () => {
    const reading = ofValue(new Response(null, { status: 403, headers: { "retry-after": "3" } }))
    expect(reading).toMatchObject({ outcome: "overloaded", retryAfter: 3_000 })
  })

  it("is left alone by discard, unless it is a response", () => {
    const [destroy, cancel] = [vi.fn(), vi.fn()]
    for (const value of [undefined, 1, { pipe() {}, destroy }, { status: 503, body: { getReader() {}, cancel } }]) {
      Outcome.discard(value)
    }
    expect([destroy.mock.calls, cancel.mock.calls]).toEqual([[], []])
  })

  it("can still be read after discard by whoever had begun to", async () => {
    const response = new Response("text", { status: 503 })
    const text = response.text()
    Outcome.discard(response)
    expect(await text).toBe("text")
  })
})

describe("an error", () => {
  const cause = new Error("driver")
  it.each([
    [sql(new SqlError.UniqueViolation({ cause, constraint: "c" })), "success", "SqlError UniqueViolation"],
    [sql(new SqlError.DeadlockError({ cause })), "conflict", "SqlError DeadlockError"],
    [sql(new SqlError.ConnectionError({ cause, operation: "query" })), "transient", undefined],
    [ai(new AiError.ContentPolicyError({ description: "secret" })), "success", "AiError ContentPolicyError"],
    [ai(new AiError.InvalidRequestError({})), "success", "AiError InvalidRequestError"],
    [ai(new AiError.QuotaExhaustedError({})), "exhausted", "AiError QuotaExhaustedError"],
    [ai(new AiError.RateLimitError({})), "overloaded", "AiError RateLimitError"],
    [ai(new AiError.InternalProviderError({ description: "" })), "transient", undefined],
    [
      ai(new AiError.NetworkError({ reason: "EncodeError", method: "GET", url: "/" })),
      "ignored",
      "AiError EncodeError"
    ],
    [rpc(new HttpClientError.InvalidUrlError({ request })), "ignored", "RpcClientError InvalidUrlError"],
    [rpc(new HttpClientError.TransportError({ request })), "transient", undefined],
    [new HttpApiError.NotFound(), "success", "status 404"],
    [new HttpApiError.ServiceUnavailable(), "overloaded", "status 503"],
    [new Missing(), "success", "status 404"],
    [new Missing({ cause: { status: 502 } }), "transient", "status 502"],
    [Effect.runSync(Effect.flip(Schema.decodeUnknownEffect(Schema.Int)("x"))), "ignored", "SchemaError"],
    [system("NotFound"), "success", "PlatformError NotFound"],
    [system("TimedOut"), "transient", "PlatformError TimedOut"],
    [new TimedOut({ policy: "p" }), "transient", "TimedOut"],
    [new CircuitOpen({ policy: "peer" }), "overloaded", "CircuitOpen"],
    [new Error("failed", { cause: new Response(null, { status: 404 }) }), "success", "status 404"],
    [new Error("WRONGTYPE Operation against a key"), "success", "a bad Redis command"],
    [new Error("Invalid protocol: 'htp:'"), "ignored", "an invalid URL"],
    [{ isRetryable: true }, "transient", undefined],
    [{ isRetryable: false }, "fatal", "isRetryable false"],
    [{ code: 5, details: "an order", metadata: {} }, "transient", undefined],
    [{ code: "40001" }, "transient", undefined],
    [{ code: "sk_live_secret", status: "404" }, "transient", undefined],
    [{ status: 302 }, "transient", undefined],
    [{ code: "ECONNREFUSED" }, "transient", "code ECONNREFUSED"]
  ])("is judged alike, however it is wrapped: %#", (error, outcome, source) => {
    for (const each of [error, wrapped(error), new Mine({ cause: wrapped(error) })]) {
      expect(ofError(each)).toMatchObject({ outcome, source })
    }
  })

  it("is ignored if it wraps a refusal that was raised here", async () => {
    const refused = Effect.flatMap(CircuitBreaker.make({ initialState: "ForcedOpen" }), (it) => it.protect(Effect.void))
    expect(await readingOf(() => Effect.runPromise(Effect.scoped(refused)))).toMatchObject({ outcome: "ignored" })
  })

  it("of SQLite is a success for a bad statement or a constraint", async () => {
    const database = new DatabaseSync(":memory:")
    database.exec("CREATE TABLE t (id PRIMARY KEY); INSERT INTO t VALUES (1)")
    const read = (text: string) => readingOf(async () => database.exec(text))
    expect([await read("INSERT INTO t VALUES (1)"), await read("SELEC 1")]).toMatchObject([
      { outcome: "success", source: "SQLITE_CONSTRAINT" },
      { outcome: "success", source: "SQLITE_ERROR" }
    ])
    database.close()
  })

  it("is unsent when every address of a host refuses", async () => {
    const addresses = ["127.0.0.1", "127.0.0.2"].map((address) => ({ address, family: 4 }))
    const options = { host: "test", port: await closedPort(), lookup: (_host, _options, done) => done(null, addresses) }
    const error = await new Promise((resolve) => connect(options).on("error", resolve))
    expect(error).toBeInstanceOf(AggregateError)
    expect(ofError(new Mine({ cause: error }))).toMatchObject({ outcome: "unsent", source: "code ECONNREFUSED" })
  })

  it("has the tags of its reason and its causes", () => {
    const error = new Mine({ cause: sql(new SqlError.UniqueViolation({ cause, constraint: "c" })) })
    const tags = ["Mine", "SqlError", "UniqueViolation", "Error", "ConstraintError"]
    expect(tags.filter((tag) => Outcome.hasTag(error, tag))).toEqual(["Mine", "SqlError", "UniqueViolation"])
  })
})

describe("the wait", () => {
  const now = Date.UTC(2026, 10, 6, 8, 49, 30)
  it.each([
    ["7", 7_000],
    [" 0 ", 0],
    ["Fri, 06 Nov 2026 08:49:37 GMT", 7_000],
    ["Friday, 06-Nov-26 08:49:37 GMT", 7_000],
    ["Fri Nov  6 08:49:37 2026", 7_000],
    ["Sunday, 06-Nov-94 08:49:37 GMT", undefined],
    ["Fri, 06 Xyz 2026 08:49:37 GMT", undefined],
    ["-1", undefined],
    ["1.5", undefined],
    ["", undefined]
  ])("for Retry-After: %s is %s", (header, wait) => {
    expect(ofError({ status: 429, headers: { "Retry-After": header } }, now).retryAfter).toBe(wait)
  })

  it("may be a field of a cause", () => {
    const error = ai(new AiError.RateLimitError({ retryAfter: Duration.seconds(3) }))
    expect(ofError(wrapped(error)).retryAfter).toBe(3_000)
  })

  it("asks for the time only to read a date", () => {
    const clock = vi.fn(() => 0)
    expect(Outcome.read(Exit.fail({ status: 429, headers: { "retry-after": "1" } }), clock).retryAfter).toBe(1_000)
    expect(clock).not.toHaveBeenCalled()
  })
})

describe("a result that resists being read", () => {
  const throws = () => {
    throw new Error("getter")
  }
  const revoked = Proxy.revocable({}, {})
  revoked.revoke()
  const circle: { cause?: unknown } = {}
  circle.cause = { cause: circle }
  const endless = (): object => Object.defineProperty({}, "cause", { get: endless })
  const fields = ["_tag", "status", "headers", "response", "cause", "reason", "code", "message", "retryAfter"]

  it.each([
    ["getters that throw", () => fields.reduce((all, name) => Object.defineProperty(all, name, { get: throws }), {})],
    ["a revoked proxy", () => revoked.proxy],
    ["one inside", () => ({ cause: revoked.proxy, retryAfter: revoked.proxy, errors: revoked.proxy })],
    ["a circle of causes", () => circle],
    ["causes without end", endless]
  ])("gets the default: %s", (_, make) => {
    expect([ofValue(make()).outcome, ofError(make()).outcome]).toEqual(["success", "transient"])
    expect([Outcome.hasTag(make(), "Tag"), Outcome.discard(make())]).toEqual([false, undefined])
  })

  it("keeps its status if its headers throw", () => {
    const reading = ofError({ status: 503, headers: { get: throws } })
    expect([reading.outcome, reading.headers?.("retry-after")]).toEqual(["overloaded", undefined])
  })
})
