// No caller, by itself, can make the service refuse the others.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Latch, Layer, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Extension } from "effect-resilience/extend"
import { EventStream, Guard, type ResilientServer } from "effect-resilience/layers/http"
import { get, inMemory, ok, onSocket, partialPost, received, settle, until } from "./support.ts"

const [greedy, other] = ["127.0.0.2", "127.0.0.3"]

const serving = Effect.fnUntraced(function* (options: ResilientServer.ServeOptions) {
  let started = 0
  const counted = <A, E>(work: Effect.Effect<A, E>) =>
    Effect.andThen(
      Effect.sync(() => started++),
      work
    )
  const endless = HttpServerResponse.stream(Stream.forever(Stream.succeed(new Uint8Array(65_536))))
  const routeGuard = yield* Guard.make({ maxConcurrent: 4 })
  const events = yield* EventStream.make({ maxConnections: 4 })
  const routes = Layer.mergeAll(
    HttpRouter.add("GET", "/quick", ok),
    HttpRouter.add("POST", "/upload", ({ text }) => counted(Effect.as(text, ok))),
    HttpRouter.add("GET", "/slow", counted(Effect.never)),
    HttpRouter.add("GET", "/download", counted(Effect.succeed(endless))),
    HttpRouter.add("GET", "/report", ({ url }) =>
      routeGuard(url.endsWith("?slow") ? counted(Effect.never) : Effect.succeed(ok))
    ),
    HttpRouter.add("GET", "/events", events.respond(Stream.fromEffect(counted(Effect.never))))
  )
  const server = yield* onSocket(routes, options)
  const fill = (count: number, request: string) =>
    Effect.gen(function* () {
      // In batches, which stay within the kernel's queue of new connections.
      for (let sent = 1; sent <= count; sent++) {
        yield* server.raw(request, greedy)
        if (sent % 250 === 0 || sent === count) yield* until(Effect.sync(() => started === sent))
      }
    })
  return { ...server, fill }
})

describe("while one address holds every permit, others are served", () => {
  it.live(
    "under default settings, with 1,000 stalled uploads",
    () =>
      Effect.gen(function* () {
        const { fill, statusFrom } = yield* serving({})
        yield* fill(1_000, partialPost("/upload"))
        const others = [3, 4, 5, 6].map((host) => statusFrom(`127.0.0.${host}`, "/quick"))
        expect(yield* Effect.all(others, { concurrency: "unbounded" })).toEqual([200, 200, 200, 200])
        expect(yield* statusFrom(greedy, "/quick")).toBe(503)
      }),
    30_000
  )

  const four = { maxConcurrent: 4 }
  it.live.each([
    { by: "slow handlers", guard: four, hold: "/slow", ask: "/quick" },
    { by: "downloads that it does not read", guard: four, hold: "/download", ask: "/quick" },
    { by: "a guard with a queue", guard: { ...four, maxWait: 50 }, hold: "/slow", ask: "/quick" },
    { by: "a route's guard", guard: {}, hold: "/report?slow", ask: "/report" },
    { by: "event streams", guard: {}, hold: "/events", ask: "/events" }
  ])("with $by", ({ guard, hold, ask }) =>
    Effect.gen(function* () {
      const { fill, statusFrom } = yield* serving({ guard })
      yield* fill(4, get(hold))
      expect([yield* statusFrom(greedy, ask), yield* statusFrom(other, ask)]).toEqual([503, 200])
    })
  )
})

it.live("an address whose bodies fill its share of memory gets 429 for more, until they have gone", () =>
  Effect.gen(function* () {
    const { raw, statusFrom } = yield* serving({ maxBufferedPerAddress: "300 KiB" })
    const upload = (size: number, from: string, extra = 0) =>
      raw(partialPost("/upload", size + 2 + extra, "Connection: close\r\n") + "x".repeat(size), from)
    const statusOf = (size: number, from: string) =>
      Effect.map(Effect.flatMap(upload(size, from), received), (text) => text.slice(9, 12))
    expect(yield* statusOf(1_000_000, greedy)).toBe("200")
    const stalled = yield* upload(400_000, greedy, 1)
    yield* until(Effect.map(statusOf(70_000, greedy), (status) => status === "429"))
    expect([yield* statusOf(1_000, greedy), yield* statusOf(70_000, other)]).toEqual(["200", "200"])
    expect(yield* statusFrom(greedy, "/quick")).toBe(200)
    stalled.destroy()
    yield* until(Effect.map(statusOf(70_000, greedy), (status) => status === "200"))
  })
)

it.live("an address keeps only so many idle connections, and its busy ones stay", () =>
  Effect.gen(function* () {
    const { raw } = yield* serving({ maxIdlePerAddress: 2 })
    const open = (bytes: string, from: string) => Effect.map(raw(bytes, from), (socket) => socket.resume())
    const idle = yield* Effect.forEach(["", "GET /qu", get("/quick"), "", get("/quick")], (bytes) =>
      open(bytes, greedy)
    )
    const spared = [yield* open(get("/slow"), greedy), yield* open("", other)]
    yield* until(Effect.sync(() => idle.filter(({ closed }) => closed).length === 3))
    expect(spared.map(({ closed }) => closed)).toEqual([false, false])
  })
)

describe("the reserve", () => {
  it.effect("is a bulkhead of its own to those who watch policies", () =>
    Effect.gen(function* () {
      const { begin } = yield* inMemory(HttpRouter.add("GET", "/", Effect.never), { guard: { maxConcurrent: 2 } })
      yield* Effect.forEach("aab", (peer) => begin("/", { headers: { peer } }))
      const watched = (yield* Extension.registry).members.filter(Extension.isPolicy)
      expect(watched.map((policy) => policy.snapshot(0))).toMatchObject([
        { name: "server", bulkhead: { inFlight: 2 } },
        { name: "server-reserve", bulkhead: { inFlight: 1, limit: 1 } }
      ])
    }).pipe(Effect.provide(Extension.registryLayer))
  )

  const heldBy = Effect.fnUntraced(function* (guard: Guard.Options, peers: string) {
    const latch = yield* Latch.make()
    let running = 0
    const handler = Effect.andThen(
      Effect.sync(() => running++),
      Effect.as(latch.await, ok)
    )
    const { begin } = yield* inMemory(HttpRouter.add("GET", "/", handler), { guard })
    // Twice, since all that the first round took must have come back.
    return yield* Effect.replicateEffect(
      Effect.gen(function* () {
        running = 0
        yield* Effect.forEach(peers, (peer) => begin("/", { headers: { peer } }))
        yield* Effect.all([latch.open, settle, latch.close])
        return running
      }),
      2
    )
  })

  it.effect.each([
    { is: "a tenth of the limit", guard: { maxConcurrent: 20 }, peers: `${"a".repeat(25)}bcdef`, running: 22 },
    { is: "open though others came first", guard: { maxConcurrent: 5 }, peers: "bcaaaade", running: 6 },
    { is: "closed when the load is spread", guard: { maxConcurrent: 4 }, peers: "aabbcd", running: 4 },
    { is: "absent for a limit of 1", guard: { maxConcurrent: 1 }, peers: "ab", running: 1 },
    { is: "as large as it is set", guard: { maxConcurrent: 2, reserve: 0 }, peers: "aab", running: 2 }
  ])("is $is", ({ guard, peers, running }) =>
    Effect.gen(function* () {
      expect(yield* heldBy(guard, peers)).toEqual([running, running])
    })
  )
})
