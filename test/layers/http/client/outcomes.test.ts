// How the client's attempts are judged, over real sockets.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, type Scope } from "effect"
import { FetchHttpClient, type HttpClient } from "effect/http"
import { ResilientClient } from "effect-resilience/layers/http"
import { clientWith, eventually, hang, listen, peer, reply, retrying, transports, untilDone } from "./peer.ts"

const judged = Effect.fnUntraced(function* (options?: ResilientClient.Options) {
  const { client, policy } = yield* clientWith({ ...retrying, circuitBreaker: {} }, options)
  const counts = Effect.map(policy.snapshot, ({ retry, circuitBreaker }) => ({
    retries: retry?.retries,
    ...circuitBreaker
  }))
  return { client, counts }
})

describe.each(transports)("over $name", ({ layer }) => {
  it.effect.each([
    [404, { retries: 0, successful: 1, failed: 0 }],
    [425, { retries: 2, successful: 0, failed: 1 }],
    [501, { retries: 0, successful: 0, failed: 1 }],
    [522, { retries: 2, successful: 0, failed: 1 }],
    [529, { retries: 2, successful: 0, failed: 1 }]
  ] as const)("status %d", ([status, expected]) =>
    Effect.gen(function* () {
      const { client, counts } = yield* judged()
      expect((yield* client.get((yield* peer(reply(status))).url)).status).toBe(status)
      expect(yield* counts).toMatchObject(expected)
    }).pipe(Effect.provide(layer))
  )

  it.effect.each([
    ["a header that is not Latin-1", "http:", { "x-file": "報告.pdf" }],
    ["a header with a line break", "http:", { "x-file": "a\nb" }],
    ["an unknown scheme", "htp:", {}]
  ] as const)("a request with %s is not sent, retried or counted", ([, scheme, headers]) =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(reply(200))
      const { client, counts } = yield* judged()
      const exit = yield* Effect.exit(client.get(url.replace("http:", scheme), { headers }))
      expect([Exit.hasFails(exit), seen]).toEqual([true, []])
      expect(yield* counts).toMatchObject({ retries: 0, successful: 0, failed: 0 })
    }).pipe(Effect.provide(layer))
  )

  it.effect("a failure that no retry can cure takes one attempt", () =>
    Effect.gen(function* () {
      const { url } = yield* peer(reply(200, "", { "x-huge": "x".repeat(100_000) }))
      const { client, counts } = yield* judged()
      yield* Effect.flip(client.get(url))
      yield* Effect.flip(client.get(url.replace("http:", "https:")))
      expect(yield* counts).toMatchObject({ retries: 0, failed: 2 })
    }).pipe(Effect.provide(layer))
  )

  it.effect.each(["at once", "later"])("a body that breaks %s counts once, as a failure", (when) =>
    Effect.gen(function* () {
      let breakOff = () => {}
      const url = yield* listen((_, response) => {
        breakOff = () => void response.destroy()
        response.writeHead(200).write("x", () => when === "at once" && breakOff())
      })
      const { client, counts } = yield* judged()
      const response = yield* client.get(url)
      breakOff()
      yield* Effect.flip(response.text)
      expect(yield* counts).toMatchObject({ retries: 0, successful: 0, failed: 1 })
    }).pipe(Effect.provide(layer))
  )
})

describe("a POST that is stated to be safe", () => {
  const test = <E>(name: string, body: () => Effect.Effect<void, E, HttpClient.HttpClient | Scope.Scope>) =>
    it.effect(name, () => Effect.provide(body(), FetchHttpClient.layer))

  test("is retried, whether its call or its client says so, unless its call says otherwise", () =>
    Effect.gen(function* () {
      const writes = { ...retrying, idempotent: false }
      const sent = Effect.fnUntraced(function* (options: ResilientClient.Options, call: ResilientClient.CallOptions) {
        const { url, seen } = yield* peer(reply(503))
        yield* (yield* clientWith(writes, options)).client.post(url).pipe(ResilientClient.callWith(call))
        return seen.length
      })
      expect(yield* sent({}, { idempotent: true })).toBe(3)
      expect(yield* sent({ idempotent: true }, {})).toBe(3)
      expect(yield* sent({ idempotent: true }, { idempotent: false })).toBe(1)
    }))

  test("is hedged", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(hang, reply(200))
      const { client } = yield* clientWith({ hedge: { after: 50 }, timeout: "1 hour" }, { idempotent: true })
      expect((yield* untilDone(client.post(url))).status).toBe(200)
      yield* eventually(() => seen.every(({ over }) => over))
    }))
})
