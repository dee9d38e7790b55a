// A write must take effect once, and its caller must hear what became of it.
import { inspect } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Scope } from "effect"
import { FetchHttpClient, HttpClient, HttpClientRequest } from "effect/http"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { clientWith, eventually, hang, peer, reply, retrying, stoppedPeer, transports } from "./peer.ts"

const keyed = { headers: { "idempotency-key": "k" } }
const writes = { ...retrying, idempotent: false } as const

describe("under a policy for writes", () => {
  it.effect.each([
    ["a POST is sent once", "POST", {}, {}, 1],
    ["a PUT is sent once", "PUT", {}, { idempotencyKey: "generate" }, 1],
    ["a GET is sent once", "GET", {}, { idempotencyKey: "generate" }, 1],
    ["a POST with a key is retried", "POST", keyed, {}, 3],
    ["a PUT with a key is retried", "PUT", keyed, {}, 3],
    ["a POST with a generated key is retried", "POST", {}, { idempotencyKey: "generate" }, 3]
  ] as const)("%s", ([, method, request, options, requests]) =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(reply(503))
      const { client } = yield* clientWith(writes, options)
      yield* client.execute(HttpClientRequest.make(method as "PUT")(url, request))
      expect(seen).toHaveLength(requests)
      expect(new Set(seen.map(({ headers }) => headers["idempotency-key"])).size).toBe(1)
    }).pipe(Effect.provide(FetchHttpClient.layer))
  )
})

it.effect("a call that says it is not idempotent is sent once, whatever its key and its policy say", () =>
  Effect.gen(function* () {
    const { url, seen } = yield* peer(reply(503))
    const { client } = yield* clientWith(retrying)
    yield* Effect.all([client.post(url, keyed), client.get(url)]).pipe(ResilientClient.callWith({ idempotent: false }))
    expect(seen).toHaveLength(2)
  }).pipe(Effect.provide(FetchHttpClient.layer))
)

it.effect.each([
  ["POST", keyed, 409],
  ["DELETE", {}, 404],
  ["PUT", { headers: { "if-match": '"1"' } }, 412]
] as const)(
  "a slow %s is not hedged, so the refusal of its duplicate cannot be its answer",
  ([method, request, again]) =>
    Effect.gen(function* () {
      let finish = () => {}
      const { url, seen } = yield* peer((response) => {
        finish = () => response.end()
      }, reply(again))
      const { client, policy } = yield* clientWith({ ...Policy.adaptive, hedge: { after: 50 } })
      const call = yield* Effect.forkChild(client.execute(HttpClientRequest.make(method as "PUT")(url, request)))
      yield* eventually(() => seen.length === 1)
      yield* TestClock.adjust(5000)
      expect((yield* policy.snapshot).hedge?.sent).toBe(0)
      finish()
      expect((yield* Fiber.join(call)).status).toBe(200)
    }).pipe(Effect.provide(FetchHttpClient.layer))
)

describe.each(transports)("over $name", ({ layer }) => {
  it.effect("a POST is not repeated when a client underneath sent it before its connection was refused", () =>
    Effect.gen(function* () {
      // The server takes the POST, and goes down without answering.
      const server = yield* Scope.fork(yield* Effect.scope)
      const { url, seen } = yield* Scope.provide(peer(hang), server)
      const policy = yield* Policy.make(writes)
      const twice = HttpClient.retry(yield* HttpClient.HttpClient, { times: 1 })
      const call = yield* Effect.forkChild(Effect.flip(ResilientClient.withPolicy(twice, policy).post(url)))
      yield* eventually(() => seen.length === 1)
      yield* Scope.close(server, Exit.void)
      expect(inspect((yield* Fiber.join(call)).cause)).toContain("ECONNREFUSED")
      expect((yield* policy.snapshot).retry?.retries).toBe(0)
    }).pipe(Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" }), Effect.provide(layer))
  )

  it.effect("a POST is not repeated when it was another request's connection that was refused", () =>
    Effect.gen(function* () {
      const [{ url, seen }, stopped] = [yield* peer(reply(201)), yield* stoppedPeer]
      const plain = yield* HttpClient.HttpClient
      // The POST goes through a client with a scope of its own, so only the second request shows in the outer one's.
      const inner = ResilientClient.withPolicy(plain, yield* Policy.make({ name: "inner" }))
      const audited = HttpClient.tap(inner, () => plain.get(stopped))
      yield* Effect.flip(ResilientClient.withPolicy(audited, yield* Policy.make(writes)).post(url))
      expect(seen).toHaveLength(1)
    }).pipe(Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" }), Effect.provide(layer))
  )
})
