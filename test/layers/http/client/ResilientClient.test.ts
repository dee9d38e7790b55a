import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { NodeHttpClient } from "@effect/platform-node"
import { describe, expect, expectTypeOf, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Layer, Schema } from "effect"
import {
  FetchHttpClient,
  HttpBody,
  HttpClient,
  type HttpClientError,
  HttpClientRequest,
  HttpClientResponse
} from "effect/http"
import { HttpApi, HttpApiClient, HttpApiEndpoint, HttpApiGroup } from "effect/http-api"
import { TestClock } from "effect/testing"
import { type CircuitOpen, Deadline, type DeadlineExceeded, Policy, type TimedOut } from "effect-resilience"
import { Correlation, ResilientClient } from "effect-resilience/layers/http"
import { clientWith, inFlight, peer, reply, retrying } from "./peer.ts"

const url = "http://localhost/a"

/** A transport with no socket, which answers each request with the next of `answers` and notes when it came. */
const scripted = (...answers: ReadonlyArray<ResponseInit>) => {
  const sent: Array<{ at: number; request: HttpClientRequest.HttpClientRequest }> = []
  const client = HttpClient.make((request) =>
    Effect.map(Clock.currentTimeMillis, (at) => {
      const answer = answers[Math.min(sent.push({ at, request }), answers.length) - 1]
      return HttpClientResponse.fromWeb(request, new Response(null, answer))
    })
  )
  return { sent, client, provided: Effect.provideService(HttpClient.HttpClient, client) }
}

const later = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.flatMap(Effect.forkChild(effect), (fiber) => Effect.andThen(TestClock.adjust("1 hour"), Fiber.join(fiber)))

const busy = (retryAfter: string): ResponseInit => ({ status: 429, headers: { "retry-after": retryAfter } })

describe("Retry-After", () => {
  const steady = { retry: { backoff: { initial: 100, jitter: "none" } } } as const

  it.effect.each([
    ["2", [0, 2000]],
    ["60", [0, 60_000]],
    ["Thu, 01 Jan 1970 00:00:07 GMT", [0, 7000]],
    ["Thu Jan  1 00:00:07 1970", [0, 7000]],
    ["Thursday, 01-Jan-70 00:00:07 GMT", [0, 7000]],
    ["1.5", [0, 100]],
    ["0", [0, 100]],
    ["-5", [0, 100]],
    ["soon", [0, 100]],
    ["61", [0]],
    ["3600", [0]],
    ["9999999999", [0]],
    ["9".repeat(400), [0]]
  ] as const)("of %j", ([header, times]) => {
    const { sent, provided } = scripted(busy(header), { status: 200 })
    return Effect.gen(function* () {
      const { client } = yield* clientWith(steady)
      const response = yield* later(client.get(url))
      expect(sent.map(({ at }) => at)).toEqual(times)
      expect(response.headers["retry-after"]).toBe(times.length === 1 ? header : undefined)
    }).pipe(provided)
  })

  it.effect("gives way to retry-after-ms", () => {
    const { sent, provided } = scripted({ status: 429, headers: { "retry-after": "2", "retry-after-ms": "250" } })
    return Effect.gen(function* () {
      yield* later((yield* clientWith(steady)).client.get(url))
      expect(sent.map(({ at }) => at)).toEqual([0, 250, 500])
    }).pipe(provided)
  })

  it.effect("is not waited for past the deadline, or past the policy's own limit", () => {
    const { sent, provided } = scripted(busy("5"))
    return Effect.gen(function* () {
      for (const options of [{ ...steady, deadline: 4000 }, { retry: { maxRetryAfter: 4000 } }]) {
        const { client } = yield* clientWith(options)
        expect((yield* client.get(url)).status).toBe(429)
      }
      expect(sent).toHaveLength(2)
    }).pipe(provided)
  })

  it.effect("adds no attempts, with a rate limit on", () => {
    const { sent, provided } = scripted(busy("1"))
    return Effect.gen(function* () {
      const { client } = yield* clientWith({ ...steady, rateLimit: { limit: 1, per: 2000, maxWait: 5000 } })
      expect((yield* later(client.get(url))).status).toBe(429)
      expect(sent).toHaveLength(3)
    }).pipe(provided)
  })
})

describe("retries do not multiply", () => {
  const noRetry = { status: 503, headers: { "x-should-retry": "false" } }

  it.effect.each([
    ["the peer says not to retry", noRetry, retrying, 1],
    ["the peer says so to a client that has no retry", noRetry, {}, 1],
    ["the client has spent its own", { status: 500 }, retrying, 3]
  ] as const)("under an outer policy when %s", ([, answer, options, requests]) => {
    const { sent, provided } = scripted(answer)
    return Effect.gen(function* () {
      const { client } = yield* clientWith(options)
      const outer = yield* Policy.make(retrying)
      yield* Effect.flip(outer.protect(HttpClient.filterStatusOk(client).get(url)))
      expect(sent).toHaveLength(requests)
    }).pipe(provided)
  })
})

describe("what may be repeated", () => {
  it.effect.each([
    ["a DELETE", "DELETE", HttpBody.empty, 3],
    ["a PUT of a raw string", "PUT", HttpBody.raw("a"), 3],
    ["a PUT of a form", "PUT", HttpBody.formDataRecord({ a: 1 }), 3],
    ["a PUT of a raw stream", "PUT", HttpBody.raw(new ReadableStream()), 1],
    ["an unknown method", "LOCK", HttpBody.empty, 1]
  ] as const)("%s", ([, method, body, requests]) => {
    const { sent, provided } = scripted({ status: 503 })
    return Effect.gen(function* () {
      const { client } = yield* clientWith(retrying)
      yield* client.execute(HttpClientRequest.make(method as "PUT")(url, { body }))
      expect(sent).toHaveLength(requests)
    }).pipe(provided)
  })

  it.effect("not a POST that the policy's classify calls unsent", () => {
    const { sent, provided } = scripted({ status: 503 })
    return Effect.gen(function* () {
      const { client } = yield* clientWith({ ...retrying, classify: () => "unsent" })
      yield* client.post(url)
      expect(sent).toHaveLength(1)
    }).pipe(provided)
  })
})

describe("headers", () => {
  it.effect.each([
    ["nothing by default", { timeout: 800 }, {}, undefined],
    ["the timeout, less the margin", { timeout: 800 }, { sendDeadline: true }, "750"],
    ["the deadline, when it is sooner", { timeout: 8000 }, { sendDeadline: { margin: 10 } }, "2990"],
    ["half, when the margin would leave less", { timeout: 40 }, { sendDeadline: true }, "20"],
    ["the deadline alone, for a long download", { timeout: 800 }, { sendDeadline: true, idleTimeout: 100 }, "2950"]
  ] as const)("the budget is %s", ([, policy, options, budget]) => {
    const { sent, provided } = scripted({ status: 200 })
    return Effect.gen(function* () {
      const { client } = yield* clientWith(policy, options)
      yield* Deadline.within(client.get(url), 3000)
      expect(sent[0]?.request.headers["x-timeout-ms"]).toBe(budget)
    }).pipe(provided)
  })

  it.effect.each([
    ["a caller's short deadline", 200, 1, "Closed"],
    ["a caller's very short deadline", 20, 1, "Closed"],
    ["the policy's own timeout", 60_000, 1, "Open"],
    ["a small part of a caller's deadline", 700, 0.2, "Open"]
  ] as const)("a 504 after %s leaves the breaker as an interruption or a timeout would", ([, deadline, share, state]) =>
    Effect.gen(function* () {
      const heedsBudget = HttpClient.make((request) =>
        Effect.delay(
          Effect.sync(() => HttpClientResponse.fromWeb(request, new Response(null, { status: 504 }))),
          share * Number(request.headers["x-timeout-ms"])
        )
      )
      const policy = yield* Policy.make({
        name: "risk",
        timeout: 800,
        circuitBreaker: { window: { consecutive: 1 }, openFor: "1 day" }
      })
      const client = ResilientClient.withPolicy(heedsBudget, policy, { sendDeadline: true })
      expect((yield* later(Deadline.within(client.get(url), deadline))).status).toBe(504)
      expect(yield* policy.circuitBreaker.state).toBe(state)
    })
  )

  it.effect("each attempt sends the time that is then left", () => {
    const { sent, provided } = scripted(busy("1"))
    return Effect.gen(function* () {
      const { client } = yield* clientWith({ ...retrying, deadline: 2500 }, { sendDeadline: true })
      yield* later(client.get(url))
      expect(sent.map(({ request }) => request.headers["x-timeout-ms"])).toEqual(["2450", "1450", "450"])
    }).pipe(provided)
  })

  it.effect("the correlation id goes along, unless the request has its own or the option is off", () => {
    const { sent, provided } = scripted({ status: 200 })
    return Effect.gen(function* () {
      const { client } = yield* clientWith({})
      const discreet = yield* clientWith({}, { sendCorrelationId: false })
      const calls = [
        client.get(url),
        client.get(url, { headers: { "x-correlation-id": "own" } }),
        discreet.client.get(url)
      ]
      yield* Effect.all(calls).pipe(Correlation.withId("c-1"))
      expect(sent.map(({ request }) => request.headers["x-correlation-id"])).toEqual(["c-1", "own", undefined])
    }).pipe(provided)
  })
})

describe("keys", () => {
  const threeStrikes = { circuitBreaker: { window: { consecutive: 3 } } }

  it.effect("by origin, one origin's failures leave another's breaker closed", () =>
    Effect.gen(function* () {
      const [a, b] = [yield* peer(reply(500)), yield* peer(reply(200))]
      const { client } = yield* clientWith(threeStrikes, { key: "origin" })
      yield* Effect.forEach([1, 2, 3], (n) => client.get(`${a.url}/${n}`))
      expect(yield* Effect.flip(client.get(a.url))).toMatchObject({ _tag: "CircuitOpen" })
      expect((yield* client.get(b.url)).status).toBe(200)
    }).pipe(Effect.provide(FetchHttpClient.layer))
  )

  it.effect("by operation, from the request or from the caller", () =>
    Effect.gen(function* () {
      const { client } = yield* clientWith(threeStrikes, { key: ({ method }) => method })
      yield* Effect.replicateEffect(client.get(url), 3)
      expect(yield* Effect.flip(client.get(url))).toMatchObject({ _tag: "CircuitOpen" })
      expect((yield* client.put(url)).status).toBe(500)
      expect((yield* client.get(url).pipe(ResilientClient.callWith({ key: "search" }))).status).toBe(500)
    }).pipe(scripted({ status: 500 }).provided)
  )
})

describe("ways to use it", () => {
  class Risk extends Policy.Service<Risk>()("risk", {
    idempotent: true,
    retry: retrying.retry,
    circuitBreaker: {}
  }) {}

  it.effect("adds exactly the policy's errors to the type, and a service's class to the needs", () =>
    Effect.gen(function* () {
      const { client } = scripted({ status: 200 })
      type Errors = HttpClientError.HttpClientError | TimedOut | DeadlineExceeded | CircuitOpen
      const byValue = ResilientClient.withPolicy(client, yield* Risk)
      const byClass = client.pipe(ResilientClient.withPolicy(Risk))
      expectTypeOf(byValue).toEqualTypeOf<HttpClient.HttpClient.With<Errors>>()
      expectTypeOf(byClass).toEqualTypeOf<HttpClient.HttpClient.With<Errors, Risk>>()
      expect((yield* byClass.get(url)).status).toBe(200)
    }).pipe(Effect.provide(Risk.layer))
  )

  it.effect("works under HttpApiClient", () =>
    Effect.gen(function* () {
      const Api = HttpApi.make("risk").add(
        HttpApiGroup.make("scores").add(HttpApiEndpoint.get("get", "/score", { success: Schema.Finite }))
      )
      const server = yield* peer(reply(503), reply(200, "42", { "content-type": "application/json" }))
      const httpClient = ResilientClient.withPolicy(yield* HttpClient.HttpClient, yield* Risk)
      const api = yield* HttpApiClient.makeWith(Api, { httpClient, baseUrl: server.url })
      expect(yield* api.scores.get()).toBe(42)
      yield* (yield* Risk).circuitBreaker.forceOpen
      expect(yield* Effect.catchTag(api.scores.get(), "CircuitOpen", () => Effect.succeed(0))).toBe(0)
    }).pipe(Effect.provide([Risk.layer, FetchHttpClient.layer]))
  )

  it.effect("as a Layer, carries its errors as a cause, where an outer policy's classification finds them", () => {
    const { client, sent } = scripted({ status: 503 }, { status: 200 })
    const resilient = ResilientClient.layer(Risk).pipe(
      Layer.provide(Layer.succeed(HttpClient.HttpClient, client)),
      Layer.provideMerge(Risk.layer)
    )
    return Effect.gen(function* () {
      expect([(yield* HttpClient.get(url)).status, sent.length]).toEqual([200, 2])
      yield* (yield* Risk).circuitBreaker.forceOpen
      const outer = yield* Policy.make({ ...retrying, circuitBreaker: { window: { consecutive: 1 } } })
      const error = yield* Effect.flip(outer.protect(HttpClient.get(url)))
      expect(error).toMatchObject({ _tag: "HttpClientError", cause: { _tag: "CircuitOpen" } })
      expect(error.message).toContain("risk: the circuit breaker is forced open")
      expect(yield* outer.circuitBreaker.state).toBe("Closed")
    }).pipe(Effect.provide(resilient))
  })

  it.effect.each([NodeHttpClient.layerUndici, NodeHttpClient.layerNodeHttp])(
    "hands an upgraded connection over open, and keeps no permit for it (%#)",
    (transport) =>
      Effect.gen(function* () {
        const server = createServer().on("upgrade", (_, socket) => {
          socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n")
          socket.on("error", () => {}).pipe(socket)
        })
        yield* Effect.callback((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void)))
        yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
        const { client, policy } = yield* clientWith({ bulkhead: {} })
        const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
        const response = yield* client.get(address, { headers: { connection: "upgrade", upgrade: "echo" } })
        yield* TestClock.adjust("1 hour")
        expect(yield* inFlight(policy)).toBe(0)
        const socket = yield* response.upgrade
        const reader = yield* socket.reader
        yield* (yield* socket.writer).write("ping")
        expect(String(Buffer.from((yield* reader.pull)[0]))).toBe("ping")
      }).pipe(Effect.scoped, Effect.provide(transport))
  )

  it.effect("names every wrong option", () =>
    Effect.gen(function* () {
      const { client, provided } = scripted({})
      const options = { key: "host", idleTimeout: -1, sendDeadline: { margn: 1 } } as never
      const error = yield* Effect.flip(provided(Layer.build(ResilientClient.layer(Risk, options))))
      expect(error.problems.map(({ option }) => option).sort()).toEqual(["idleTimeout", "key", "sendDeadline.margn"])
      expect(() => ResilientClient.withPolicy(client, Risk, options)).toThrow(/idleTimeout is -1/)
    }).pipe(Effect.provide(Risk.layer))
  )
})
