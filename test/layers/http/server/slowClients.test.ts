import { Readable } from "node:stream"
import { fileURLToPath } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Latch, Layer, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { TestClock } from "effect/testing"
import { captureLogs, inMemory, json, ok, onSocket, settle, text, until } from "./support.ts"

/** More than the kernel's socket buffers take. */
const huge = new Uint8Array(48 * 1024 * 1024)

const serving = (body: Effect.Effect<HttpServerResponse.HttpServerResponse, unknown, unknown>) =>
  Layer.mergeAll(HttpRouter.add("GET", "/", body), HttpRouter.add("GET", "/quick", ok))

describe("the write-idle timeout", () => {
  it.live.each([
    { kind: "buffer", make: () => HttpServerResponse.uint8Array(huge) },
    { kind: "stream", make: () => HttpServerResponse.stream(Stream.forever(Stream.succeed(huge.subarray(0, 1e6)))) },
    { kind: "Node stream", make: () => HttpServerResponse.raw(Readable.from([huge])) }
  ])("disconnects a client that stops reading a $kind, and frees its permit", ({ make }) =>
    Effect.gen(function* () {
      const started = yield* Latch.make()
      const { send, stall } = yield* onSocket(serving(Effect.map(started.open, make)), {
        writeIdleTimeout: "200 millis",
        guard: { maxConcurrent: 1 }
      })
      const client = yield* stall("/")
      yield* started.await
      yield* until(Effect.map(send("/quick"), ({ ok }) => ok))
      client.resume()
      yield* until(Effect.sync(() => client.destroyed))
      expect(client.bytesRead).toBeLessThan(huge.length)
    })
  )

  it.effect("spares a slow handler and a slow but steady reader, and not one that stops", () =>
    Effect.gen(function* () {
      const late = Stream.fromEffect(Effect.as(Effect.sleep("1 hour"), huge))
      const { send } = yield* inMemory(serving(Effect.succeed(HttpServerResponse.stream(late))), {
        guard: { maxConcurrent: 1 }
      })
      const reader = (yield* send("/")).body?.getReader()
      yield* Effect.andThen(settle, TestClock.adjust("1 hour"))
      for (let piece = 0; piece < 5; piece++) {
        expect((yield* Effect.promise(async () => reader?.read()))?.value?.length).toBe(65_536)
        yield* Effect.andThen(settle, TestClock.adjust("29 seconds"))
        expect((yield* send("/quick")).status).toBe(503)
      }
      yield* Effect.andThen(TestClock.adjust("1 second"), settle)
      expect((yield* send("/quick")).status).toBe(200)
    })
  )

  it.live("changes nothing in a body that is read", () =>
    Effect.gen(function* () {
      const long = "é".repeat(100_000)
      const form = new FormData()
      form.set("name", long)
      const { send } = yield* onSocket(
        Layer.mergeAll(
          HttpRouter.add("GET", "/text", HttpServerResponse.text(long, { status: 201, contentType: "text/x-long" })),
          HttpRouter.add("GET", "/file", HttpServerResponse.file(fileURLToPath(import.meta.url))),
          HttpRouter.add("GET", "/form", HttpServerResponse.formData(form))
        )
      )
      const response = yield* send("/text")
      expect([response.status, response.headers.get("content-type"), response.headers.get("content-length")]).toEqual([
        201,
        "text/x-long",
        "200000"
      ])
      expect(yield* text(response)).toBe(long)
      expect(yield* text(yield* send("/file"))).toContain("this very sentence")
      expect((yield* send("/file", { method: "HEAD" })).status).toBe(200)
      const sent = yield* send("/form")
      expect((yield* Effect.promise(() => sent.formData())).get("name")).toBe(long)
    })
  )
})

describe("the size cap", () => {
  const capped = { maxResponseSize: 10 }

  it.effect("replaces a body that is known to be too large, logs it and closes its source", () =>
    Effect.gen(function* () {
      const logs = captureLogs()
      const source = Readable.from(["x".repeat(11)])
      const routes = serving(Effect.succeed(HttpServerResponse.raw(source, { contentLength: 11 })))
      const { send } = yield* Effect.provide(inMemory(routes, capped), logs.layer)
      expect(yield* json(yield* send("/"))).toMatchObject({ status: 500, code: "response-too-large" })
      expect(logs.lines[0]?.text).toContain("maxResponseSize (10 bytes)")
      expect(source.destroyed).toBe(true)
      expect((yield* send("/quick")).status).toBe(200)
    })
  )

  it.live("breaks off a stream that grows past it, so that it cannot pass for whole", () =>
    Effect.gen(function* () {
      const more = yield* Latch.make()
      const chunks = Stream.concat(Stream.make("0123456789"), Stream.fromEffect(Effect.as(more.await, "!")))
      const { send } = yield* onSocket(
        serving(Effect.succeed(HttpServerResponse.stream(Stream.encodeText(chunks)))),
        capped
      )
      const response = yield* send("/")
      yield* more.open
      yield* Effect.promise(() => expect(response.text()).rejects.toThrow())
    })
  )
})
