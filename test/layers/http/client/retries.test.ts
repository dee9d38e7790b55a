import type { LookupFunction } from "node:net"
import { NodeHttpClient } from "@effect/platform-node"
import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, type Scope, Stream } from "effect"
import { FetchHttpClient, HttpBody, HttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import {
  clientWith,
  eventually,
  hang,
  inFlight,
  listen,
  peer,
  reply,
  reset,
  retrying,
  stall,
  stoppedPeer,
  transports
} from "./peer.ts"

const retriesOf = (policy: Policy.Policy<unknown>) => Effect.map(policy.snapshot, ({ retry }) => retry?.retries)

const kilobyte = new TextEncoder().encode("k".repeat(1024))

describe.each(transports)("over $name", (transport) => {
  const test = <E>(name: string, body: () => Effect.Effect<void, E, HttpClient.HttpClient | Scope.Scope>) =>
    it.effect(name, () => Effect.provide(body(), transport.layer))

  test("nested clients do not multiply their retries, whatever is between them", () =>
    Effect.gen(function* () {
      type Client = HttpClient.HttpClient.With<unknown>
      const under = (options: Policy.Options) => (client: Client) =>
        Effect.map(Policy.make({ name: "peer", idempotent: true, ...options }), (policy) =>
          ResilientClient.withPolicy(client, policy)
        )
      const between = [
        (client: Client) => Effect.succeed(client),
        (client: Client) => Effect.succeed(HttpClient.filterStatusOk(client)),
        under({}),
        under({ retry: { when: () => false } })
      ]
      for (const wrap of between) {
        const { url, seen } = yield* peer(reply(503))
        const inner = (yield* clientWith(retrying)).client as Client
        yield* Effect.exit((yield* under(retrying)(yield* wrap(inner))).get(url))
        expect(seen).toHaveLength(3)
      }
    }))

  test("a client over the Layer's retries only what that has not", () =>
    Effect.gen(function* () {
      for (const inner of [retrying, { name: "once" }]) {
        const { url, seen } = yield* peer(reply(503))
        const layer = ResilientClient.layer(yield* Policy.make(inner))
        yield* (yield* Effect.provide(clientWith(retrying), layer)).client.get(url)
        expect(seen).toHaveLength(3)
      }
    }))

  for (const [status, requests, breaker] of [
    [200, 1, "Closed"],
    [404, 1, "Closed"],
    [408, 3, "Open"],
    [429, 3, "Open"],
    [500, 3, "Open"],
    [501, 1, "Open"],
    [502, 3, "Open"],
    [503, 3, "Open"],
    [504, 3, "Open"]
  ] as const) {
    test(`a ${status} is asked for ${requests} times, leaves the breaker ${breaker}, and can be read`, () =>
      Effect.gen(function* () {
        const { url, seen } = yield* peer(reply(status, "why"))
        const { client, policy } = yield* clientWith({ ...retrying, circuitBreaker: { window: { consecutive: 1 } } })
        const response = yield* client.get(url)
        expect([response.status, yield* response.text, seen.length]).toEqual([status, "why", requests])
        expect(yield* policy.circuitBreaker?.state ?? Effect.void).toBe(breaker)
      }))
  }

  test("a broken connection is retried", () =>
    Effect.gen(function* () {
      const { url } = yield* peer(reset, reply(200))
      const { client } = yield* clientWith(retrying)
      expect((yield* client.get(url)).status).toBe(200)
    }))

  test("discarded responses give up their connections at once", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(stall(503), stall(503), stall(503), stall(503), stall(503), reply(200, "ok"))
      const { client } = yield* clientWith({ retry: { ...retrying.retry, maxAttempts: 6 } })
      expect(yield* (yield* client.get(url)).text).toBe("ok")
      yield* eventually(() => seen.every(({ over }) => over))
    }))

  test("a POST or PATCH is sent once, whether the server stalls, resets or answers 503, and whatever `when` says", () =>
    Effect.gen(function* () {
      const { client } = yield* clientWith({ timeout: 1000, retry: { ...retrying.retry, when: () => true } })
      for (const send of [client.post, client.patch]) {
        for (const answer of [hang, reset, reply(503)]) {
          const { url, seen } = yield* peer(answer)
          const call = yield* Effect.forkChild(send.call(client, url, { headers: { "idempotency-key": "" } }))
          yield* eventually(() => seen.length > 0)
          if (answer === hang) yield* TestClock.adjust(1000)
          yield* Fiber.await(call)
          expect(seen).toHaveLength(1)
        }
      }
    }))

  test("a POST with a key is repeated with that key, and a generated key is new for each call", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(reply(503))
      const { client } = yield* clientWith(retrying, { idempotencyKey: "generate" })
      const post = client.post(url, { body: HttpBody.text("order") })
      yield* Effect.all([client.post(url, { headers: { "Idempotency-Key": "mine" } }), post, post, client.get(url)])
      const keys = seen.map(({ headers }) => headers["idempotency-key"])
      const [, first, second] = new Set(keys)
      expect(keys).toEqual(["mine", first, second, undefined].flatMap((key) => [key, key, key]))
      expect(second).toMatch(/^[0-9a-f-]{36}$/)
      expect(seen[5]?.body).toBe("order")
    }))

  test("a POST whose connection was refused is repeated", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* clientWith({ ...retrying, idempotent: false })
      const post = client.post(yield* stoppedPeer)
      yield* Effect.flip(Effect.provideService(post, FetchHttpClient.RequestInit, { redirect: "manual" }))
      expect(yield* retriesOf(policy)).toBe(2)
    }))

  test("a POST is not repeated when the refused connection came after a redirect", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(reply(303, "", { location: yield* stoppedPeer }))
      const policy = yield* Policy.make(retrying)
      const client = (yield* HttpClient.HttpClient).pipe(
        HttpClient.followRedirects(),
        ResilientClient.withPolicy(policy)
      )
      for (const redirect of ["follow", "manual"] as const) {
        const post = Effect.provideService(client.post(url), FetchHttpClient.RequestInit, { redirect })
        expect(yield* Effect.flip(post)).toMatchObject({ reason: { _tag: "TransportError" } })
      }
      expect(seen).toHaveLength(2)
    }))

  test("a one-shot body is sent once, and a replayable one again in full", () =>
    Effect.gen(function* () {
      const { client } = yield* clientWith({ retry: { ...retrying.retry, maxAttempts: 2 } })
      const body = () => HttpBody.stream(Stream.make(kilobyte))
      const once = yield* peer(reply(503))
      expect((yield* client.put(once.url, { body: body() })).status).toBe(503)
      expect(once.seen.map(({ body }) => body.length)).toEqual([1024])
      const twice = yield* peer(reply(503))
      yield* client.put(twice.url, { body: ResilientClient.replayable(body()) })
      expect(twice.seen.map(({ body }) => body.length)).toEqual([1024, 1024])
    }))

  test("a one-shot body is not replayed even after a refused connection", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* clientWith(retrying)
      yield* Effect.flip(client.put(yield* stoppedPeer, { body: HttpBody.stream(Stream.make(kilobyte)) }))
      expect(yield* retriesOf(policy)).toBe(0)
    }))

  test("an upload is produced no faster than the server takes it", () =>
    Effect.gen(function* () {
      const piece = new Uint8Array(64 * 1024)
      let [produced, received, lead] = [0, 0, 0]
      const url = yield* listen((request, response) => {
        request.on("data", (chunk) => {
          received += chunk.length
          lead = Math.max(lead, produced - received)
          if (received > 48 * 2 ** 20) response.destroy()
        })
      })
      const gigabyte = Stream.fromEffectRepeat(Effect.sync(() => (produced += piece.length))).pipe(
        Stream.map(() => piece),
        Stream.take(2 ** 14)
      )
      const { client } = yield* clientWith(retrying)
      yield* Effect.flip(client.put(url, { body: HttpBody.stream(gigabyte) }))
      expect(received).toBeGreaterThan(48 * 2 ** 20)
      // Most of this allowance is the kernel's socket buffers.
      expect(lead).toBeLessThan(32 * 2 ** 20)
    }))

  test("under a status filter, the last error's response can be read, and its permit comes back", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(stall(503), stall(503), reply(503, "last"))
      const policy = yield* Policy.make({ ...retrying, bulkhead: { maxConcurrent: 1 } })
      const client = ResilientClient.withPolicy(HttpClient.filterStatusOk(yield* HttpClient.HttpClient), policy)
      const error = yield* Effect.flip(client.get(url))
      assert(error._tag === "HttpClientError" && error.response)
      expect(yield* error.response.text).toBe("last")
      expect(yield* inFlight(policy)).toBe(0)
      yield* eventually(() => seen.every(({ over }) => over))
    }))

  test("when the retry is refused after the wait, the response that was set aside can still be read", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(reply(503, "busy"))
      const { client } = yield* clientWith({ ...retrying, rateLimit: { limit: 1, per: "1 minute" } })
      expect([yield* (yield* client.get(url)).text, seen.length]).toEqual(["busy", 1])
    }))
})

it.effect(
  "a transport whose own upload fiber was stopped has broken its connection, and has not interrupted the caller",
  () =>
    Effect.gen(function* () {
      const broken = HttpClient.make(() =>
        Effect.flatMap(Effect.forkDetach(Effect.never), (upload) => {
          upload.interruptUnsafe()
          return Fiber.join(upload)
        })
      )
      const policy = yield* Policy.make(retrying)
      const exit = yield* Effect.exit(ResilientClient.withPolicy(broken, policy).get("http://localhost"))
      expect(yield* retriesOf(policy)).toBe(2)
      expect(yield* Effect.flip(exit)).toMatchObject({ reason: { _tag: "TransportError" } })
    })
)

describe("a pool of two connections", () => {
  const pools = [
    { name: "undici", layer: NodeHttpClient.layerUndiciOptions({ connections: 2 }) },
    { name: "node:http", layer: NodeHttpClient.layerNodeHttpOptions({ maxSockets: 2, keepAlive: true }) }
  ]
  it.effect.each(pools)("of $name outlasts five 503s whose bodies never end", ({ layer }) =>
    Effect.gen(function* () {
      const { url } = yield* peer(stall(503), stall(503), stall(503), stall(503), stall(503), reply(200))
      const { client } = yield* clientWith({ retry: { ...retrying.retry, maxAttempts: 6 } })
      expect((yield* client.get(url)).status).toBe(200)
    }).pipe(Effect.provide(layer))
  )

  it.effect.each(pools)("of $name is reused by calls that finish", ({ layer }) =>
    Effect.gen(function* () {
      const ports = new Set<number | undefined>()
      const { url } = yield* peer((response, request) => {
        ports.add(request.socket.remotePort)
        response.end("ok")
      })
      const { client } = yield* clientWith(retrying)
      yield* Effect.replicateEffect(
        Effect.flatMap(client.get(url), (response) => response.text),
        10
      )
      expect(ports.size).toBeLessThanOrEqual(2)
    }).pipe(Effect.provide(layer))
  )
})

describe("a request that was never sent", () => {
  it.effect("cannot be told apart while fetch follows redirects, so a POST is not repeated", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* clientWith(retrying)
      yield* Effect.flip(client.post(yield* stoppedPeer))
      expect(yield* retriesOf(policy)).toBe(0)
    }).pipe(Effect.provide(FetchHttpClient.layer))
  )

  // The look-ups below are the test's own, so no name is ever resolved.
  it.live("includes one that met undici's connect timeout", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* clientWith({ retry: { ...retrying.retry, maxAttempts: 2 } })
      const error = yield* Effect.flip(client.post("http://localhost:8080"))
      expect(error).toMatchObject({ cause: { code: "UND_ERR_CONNECT_TIMEOUT" } })
      expect(yield* retriesOf(policy)).toBe(1)
    }).pipe(Effect.provide(NodeHttpClient.layerUndiciOptions({ connect: { timeout: 10, lookup: () => {} } })))
  )

  const notFound: LookupFunction = (hostname, _, answer) =>
    process.nextTick(answer, Object.assign(new Error(), { code: "ENOTFOUND", syscall: "getaddrinfo", hostname }))

  it.effect("includes one whose host was not found", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* clientWith(retrying)
      yield* Effect.flip(client.post("http://localhost:8080"))
      expect(yield* retriesOf(policy)).toBe(2)
    }).pipe(Effect.provide(NodeHttpClient.layerNodeHttpOptions({ lookup: notFound })))
  )
})
