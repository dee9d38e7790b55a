import { once } from "node:events"
import type { IncomingMessage } from "node:http"
import type { Socket } from "node:net"
import { text as readAll } from "node:stream/consumers"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Stream } from "effect"
import { HttpRouter, type HttpServerRequest, HttpServerResponse } from "effect/http"
import { Shutdown } from "effect-resilience/layers/http"
import { untilDone } from "../client/peer.ts"
import { get, ok, onSocket, settle, until } from "./support.ts"

const shutdown = { pause: 0, grace: "1 minute" } as const

const begin = <A>(effect: Effect.Effect<A>) => Effect.forkChild(effect, { startImmediately: true })

const statuses = (socket: Socket) => Effect.promise(async () => (await readAll(socket)).match(/(?<=HTTP\/1.1 )\d+/g))

describe("connections at shutdown", () => {
  it.live("get an answer to every pipelined request that was accepted", () =>
    Effect.gen(function* () {
      let accepted = 0
      const handler = Effect.sync(() => accepted++).pipe(Effect.andThen(Shutdown.draining), Effect.as(ok))
      const { raw, close } = yield* onSocket(HttpRouter.add("GET", "/", handler), { shutdown })
      const client = yield* raw(get("/").repeat(3))
      yield* until(Effect.sync(() => accepted === 3))
      yield* begin(close)
      expect(yield* statuses(client)).toEqual(["200", "200", "200"])
    })
  )

  it.effect("run no request behind a response that closes them", () =>
    Effect.gen(function* () {
      let ran = 0
      const handler = Effect.sync(() => ran++).pipe(Effect.as(ok))
      const { raw, close } = yield* onSocket(HttpRouter.add("GET", "/", handler), {
        shutdown: { ...shutdown, pause: "1 second" }
      })
      const closing = yield* begin(close)
      const answered = yield* statuses(yield* raw(get("/").repeat(3)))
      yield* untilDone(Fiber.join(closing))
      expect(ran).toBe(answered?.filter((status) => status === "200").length)
    })
  )

  it.live("are sent the bytes that Node still held of a response that had ended", () =>
    Effect.gen(function* () {
      const body = HttpServerResponse.text("x".repeat(60_000))
      let server: Socket | undefined
      let served = 0
      const handler = ({ source }: HttpServerRequest.HttpServerRequest) =>
        Effect.sync(() => {
          server = (source as IncomingMessage).socket
          served++
          return body
        })
      const { raw, close } = yield* onSocket(HttpRouter.add("GET", "/", handler), { shutdown })
      const client = yield* raw(get("/"))
      // Asks without reading, until the kernel's buffers are full.
      for (let sent = 1; sent < 2_000; sent++) {
        yield* Effect.repeat(settle, { until: () => served === sent })
        if (server?.writableLength) break
        client.write(get("/"))
      }
      expect(server?.writableLength).toBeGreaterThan(0)
      const closing = yield* begin(close)
      yield* settle
      const responses = (yield* Effect.promise(() => readAll(client))).split("HTTP/1.1 200").slice(1)
      expect(responses.map((response) => response.split("\r\n\r\n")[1]?.length)).toEqual(Array(served).fill(60_000))
      yield* Fiber.join(closing)
    })
  )

  it.live("that have sent nothing, or half a request, do not hold it up", () =>
    Effect.gen(function* () {
      const { raw, send, close } = yield* onSocket(HttpRouter.add("GET", "/", ok), { shutdown })
      const clients = [yield* raw(""), yield* raw("GET / HT")]
      yield* send("/")
      yield* begin(close)
      expect(yield* Effect.timeout(Effect.forEach(clients, statuses), "10 seconds")).toEqual([null, null])
    })
  )

  it.live("that have sent nothing do not hold up a server that has never had a request", () =>
    Effect.gen(function* () {
      const start = onSocket(HttpRouter.add("GET", "/", ok), { shutdown })
      const [other, { raw, close }] = [yield* start, yield* start]
      yield* other.send("/")
      const client = yield* raw("")
      yield* Effect.andThen(
        Effect.promise(() => once(client, "connect")),
        settle
      )
      yield* begin(close)
      expect(yield* Effect.timeout(statuses(client), "10 seconds")).toBeNull()
    })
  )
})

describe("a request that offers an upgrade", () => {
  it.live.each(["h2c", "websocket"])("to %s frees its permit when its client leaves a quiet body", (protocol) =>
    Effect.gen(function* () {
      const quiet = HttpServerResponse.stream(Stream.encodeText(Stream.concat(Stream.make("a"), Stream.never)))
      const routes = Layer.mergeAll(HttpRouter.add("GET", "/quiet", quiet), HttpRouter.add("GET", "/", ok))
      const { raw, send } = yield* onSocket(routes, { guard: { maxConcurrent: 1 } })
      const client = yield* raw(get("/quiet", `Connection: Upgrade\r\nUpgrade: ${protocol}\r\n`))
      yield* Effect.promise(() => once(client.resume(), "data"))
      expect((yield* send("/")).status).toBe(503)
      client.destroy()
      yield* until(Effect.map(send("/"), ({ status }) => status === 200))
    })
  )

  it.live("becomes a WebSocket that outlasts the deadline, holds no permit and ends at shutdown", () =>
    Effect.gen(function* () {
      const speak = yield* Latch.make()
      const handler = Effect.fn(function* (request: HttpServerRequest.HttpServerRequest) {
        const socket = yield* request.upgrade
        yield* socket.reader
        yield* speak.await
        yield* (yield* socket.writer).write("hello")
        return yield* Effect.as(Shutdown.draining, HttpServerResponse.empty())
      })
      const routes = Layer.mergeAll(HttpRouter.add("GET", "/socket", handler), HttpRouter.add("GET", "/", Effect.never))
      const { url, send, close } = yield* onSocket(routes, {
        deadline: "50 millis",
        guard: { maxConcurrent: 1 },
        routes: { "GET /socket": { deadline: false, guard: false } },
        shutdown
      })
      const client = new WebSocket(`${url.replace("http", "ws")}/socket`)
      const [opened, message, closed] = [once(client, "open"), once(client, "message"), once(client, "close")]
      yield* Effect.promise(() => opened)
      expect((yield* send("/")).status).toBe(504)
      yield* speak.open
      expect((yield* Effect.promise(() => message))[0].data).toBe("hello")
      yield* close
      expect((yield* Effect.promise(() => closed))[0].wasClean).toBe(true)
    })
  )
})
