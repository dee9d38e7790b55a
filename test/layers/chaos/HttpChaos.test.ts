import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { HttpChaos } from "effect-resilience/layers/chaos"
import { ResilientClient } from "effect-resilience/layers/http"

class Risk extends Policy.Service<Risk>()("risk", { idempotent: true, timeout: "1 second", retry: {} }) {}

const url = "http://127.0.0.1/score"

/** A client with these faults, over a server that notes the abort signal of each request that reaches it. */
const setUp = Effect.fnUntraced(function* (...faults: ReadonlyArray<HttpChaos.Fault>) {
  const reached: Array<AbortSignal> = []
  const server = HttpClient.make((request, _, signal) =>
    Effect.sync(() => {
      reached.push(signal)
      return HttpClientResponse.fromWeb(request, new Response("real"))
    })
  )
  const services = yield* Layer.build(
    Layer.provide(HttpChaos.layer({ faults }), Layer.succeed(HttpClient.HttpClient, server))
  )
  const [client, chaos] = yield* Effect.provide(Effect.all([HttpClient.HttpClient, HttpChaos.Switch]), services)
  return { client, chaos, reached }
})

it.effect("answers with a status, its body and Retry-After, and sends nothing", () =>
  Effect.gen(function* () {
    const { client, reached } = yield* setUp({ status: 429, body: "slow down", retryAfter: 1500 })
    const response = yield* client.get(url)
    expect([response.status, response.headers["retry-after"], yield* response.text]).toEqual([429, "2", "slow down"])
    expect((yield* Effect.flip(HttpClient.filterStatusOk(client).get(url))).reason._tag).toBe("StatusCodeError")
    expect(reached).toEqual([])
  })
)

it.effect("substitutes a JSON result, or a status that can have no body", () =>
  Effect.gen(function* () {
    const { client } = yield* setUp({ method: "get", result: { score: -1 } }, { status: 204, body: "dropped" })
    expect(yield* (yield* client.get(url)).json).toEqual({ score: -1 })
    expect((yield* client.post(url)).status).toBe(204)
  })
)

it.effect("strikes only the URLs that it names, and can be switched off", () =>
  Effect.gen(function* () {
    const { client, chaos } = yield* setUp({ url: "/score", error: true })
    expect((yield* Effect.flip(client.get(url))).reason._tag).toBe("TransportError")
    expect((yield* client.get("http://127.0.0.1/other")).status).toBe(200)
    yield* chaos.disable
    expect((yield* client.get(url)).status).toBe(200)
  })
)

it.effect("searches the query too, however it was given", () =>
  Effect.gen(function* () {
    const { client } = yield* setUp({ url: "/score?v=2&id=7", status: 500 })
    const responses = yield* Effect.all([
      client.get(url, { urlParams: { v: 2, id: 7 } }),
      client.get(`${url}?v=2`, { urlParams: { id: 7 } }),
      client.get(url, { urlParams: { v: 2, id: 8 } })
    ])
    expect(responses.map(({ status }) => status)).toEqual([500, 500, 200])
  })
)

it.effect("a policy sees the fault: it retries a read that hung, and the retry gets through", () =>
  Effect.gen(function* () {
    const { client, chaos, reached } = yield* setUp({ hang: true })
    const get = ResilientClient.withPolicy(client, yield* Risk).get(url)
    const fiber = yield* Effect.forkChild(Effect.flatMap(get, (response) => response.text))
    yield* TestClock.adjust(999)
    yield* chaos.disable
    yield* TestClock.adjust("1 second")
    expect([yield* Fiber.join(fiber), reached.length]).toEqual(["real", 1])
    expect((yield* (yield* Risk).snapshot).attempts.timedOut).toBe(1)
  }).pipe(Effect.provide(Risk.layer))
)

it.effect("a lost reply reaches the server, frees the real response, and does not make a policy POST twice", () =>
  Effect.gen(function* () {
    const { client, reached } = yield* setUp({ error: true, afterCall: true })
    const fiber = yield* Effect.forkChild(Effect.flip(ResilientClient.withPolicy(client, yield* Risk).post(url)))
    yield* TestClock.adjust("1 minute")
    expect((yield* Fiber.join(fiber))._tag).toBe("HttpClientError")
    expect(reached.map(({ aborted }) => aborted)).toEqual([true])
  }).pipe(Effect.provide(Risk.layer))
)

it.effect("refuses at start-up what no response could carry", () =>
  Effect.gen(function* () {
    const { message } = yield* Effect.flip(setUp({ result: 1n }, { status: 99 }))
    expect(message).toMatch(/faults.0.result .*a JSON value.*faults.1.status .*from 200 to 599/s)
  })
)

it.effect("refuses a body that would never be sent", () =>
  Effect.gen(function* () {
    const { message } = yield* Effect.flip(setUp({ latency: 10, body: "busy" }))
    expect(message).toContain("body only beside a status")
  })
)
