import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, PubSub, Stream } from "effect"
import { HttpRouter } from "effect/http"
import { TestClock } from "effect/testing"
import { Policy } from "effect-resilience"
import { EventStream, RateLimit, Shutdown } from "effect-resilience/layers/http"
import { EventSource } from "undici"
import { inMemory, json, ok, onSocket, settle, text, until } from "./support.ts"

const sending = <E>(events: Stream.Stream<EventStream.Event, E>, options?: EventStream.Options) =>
  Layer.mergeAll(
    HttpRouter.add("GET", "/quick", ok),
    HttpRouter.use((router) =>
      Effect.flatMap(EventStream.make(options), ({ respond }) => router.add("GET", "/", respond(events)))
    )
  )

const readerOf = (response: Response) => {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader()
  return {
    next: Effect.promise(async () => (await reader?.read())?.value),
    cancel: Effect.promise(async () => reader?.cancel())
  }
}

describe("server-sent events", () => {
  it.effect("are framed so that their text cannot add fields", () =>
    Effect.gen(function* () {
      const events = Stream.make({ data: "a\n\nevent: b" }, { data: "c", event: "x\ny", id: "7" })
      const response = yield* (yield* inMemory(sending(events))).send("/")
      expect(response.headers.get("content-type")).toBe("text/event-stream")
      expect(yield* text(response)).toBe(":\n\ndata: a\ndata: \ndata: event: b\n\nid: 7\nevent: xy\ndata: c\n\n")
    })
  )

  it.effect("have a heartbeat, and outlast the request's deadline", () =>
    Effect.gen(function* () {
      const { protect } = yield* Policy.make({ name: "feed" })
      const late = Stream.fromEffect(Effect.andThen(Effect.sleep("40 seconds"), protect(Effect.succeed({ data: "x" }))))
      const { next } = readerOf(yield* (yield* inMemory(sending(late), { deadline: "1 second" })).send("/"))
      expect(yield* next).toBe(":\n\n")
      for (const expected of [":\n\n", ":\n\n", "data: x\n\n"]) {
        yield* TestClock.adjust("15 seconds")
        expect(yield* next).toBe(expected)
      }
    })
  )

  it.effect("have a cap of their own, and take nothing from the server's guard", () =>
    Effect.gen(function* () {
      const { send } = yield* inMemory(sending(Stream.never, { maxConnections: 2 }), { guard: { maxConcurrent: 1 } })
      const first = readerOf(yield* send("/"))
      expect([(yield* send("/")).status, (yield* send("/quick")).status]).toEqual([200, 200])
      expect(yield* json(yield* send("/"))).toMatchObject({ status: 503, code: "overloaded" })
      yield* Effect.andThen(first.cancel, settle)
      expect((yield* send("/")).status).toBe(200)
    })
  )

  it.live("all reach a reader that keeps up with a burst larger than the buffer", () =>
    Effect.gen(function* () {
      const burst = Stream.map(Stream.range(1, 5_000), (n) => ({ data: String(n) }))
      const { send } = yield* onSocket(sending(burst, { buffer: 16, maxLag: "20 seconds" }))
      expect((yield* text(yield* send("/"))).match(/^data: /gm)).toHaveLength(5_000)
    })
  )

  it.live("drop a reader that falls behind, which frees the publisher and the connection", () =>
    Effect.gen(function* () {
      const changes = yield* PubSub.bounded<EventStream.Event>(4)
      let subscribed = false
      const events = Stream.unwrap(
        Effect.map(PubSub.subscribe(changes), (subscription) => {
          subscribed = true
          return Stream.fromSubscription(subscription)
        })
      )
      const { send, stall } = yield* onSocket(sending(events, { buffer: 4, maxLag: "100 millis", maxConnections: 1 }))
      const client = yield* stall("/")
      yield* until(Effect.sync(() => subscribed))
      const event = { data: "x".repeat(100_000) }
      yield* Effect.replicateEffect(PubSub.publish(changes, event), 1_000, { discard: true })
      client.resume()
      yield* until(Effect.sync(() => client.destroyed))
      expect(client.bytesRead).toBeLessThan(50_000_000)
      expect((yield* send("/")).status).toBe(200)
    })
  )
})

describe.concurrent("an EventSource that is refused", () => {
  const hello = Stream.concat(Stream.make({ data: "hello" }), Stream.never)

  const listen = Effect.fnUntraced(function* (url: string) {
    const source = yield* Effect.acquireRelease(
      Effect.sync(() => new EventSource(url)),
      (source) => Effect.sync(() => source.close())
    )
    const seen = { messages: 0, endings: 0 }
    source.onmessage = () => void seen.messages++
    source.onerror = () => void seen.endings++
    const reaches = (what: keyof typeof seen) => until(Effect.sync(() => seen[what] > 0))
    return { source, seen, reaches }
  })

  it.live("over maxConnections gets in once there is room", () =>
    Effect.gen(function* () {
      const { url } = yield* onSocket(sending(hello, { maxConnections: 1 }))
      const first = yield* listen(url)
      yield* first.reaches("messages")
      const second = yield* listen(url)
      yield* second.reaches("endings")
      expect(second.seen.messages).toBe(0)
      first.source.close()
      yield* second.reaches("messages")
    })
  )

  it.live("during a shutdown reaches the next server", () =>
    Effect.gen(function* () {
      const [started, finish, draining] = [yield* Latch.make(), yield* Latch.make(), yield* Latch.make()]
      const slow = Effect.all([started.open, Shutdown.draining, draining.open, finish.await])
      const routes = Layer.merge(sending(hello), HttpRouter.add("GET", "/slow", Effect.as(slow, ok)))
      const old = yield* onSocket(routes, { shutdown: { pause: 0, grace: "20 seconds" } })
      yield* Effect.andThen(old.stall("/slow"), started.await)
      const closing = yield* Effect.forkChild(old.close)
      yield* draining.await
      const client = yield* listen(old.url)
      yield* Effect.all([client.reaches("endings"), finish.open, Fiber.join(closing)])
      expect(client.seen.messages).toBe(0)
      yield* onSocket(sending(hello), {}, { port: Number(new URL(old.url).port) })
      yield* client.reaches("messages")
    })
  )

  it.effect("by a rate limit is told when to return, within half a minute, while other clients get the problem", () =>
    Effect.gen(function* () {
      const limit = RateLimit.middleware({ limit: 1, per: "1 hour" })
      const { send } = yield* inMemory(Layer.provide(sending(Stream.empty), limit.layer))
      yield* send("/")
      const response = yield* send("/", { headers: { accept: "text/event-stream" } })
      expect([response.status, response.headers.get("content-type")]).toEqual([200, "text/event-stream"])
      expect(yield* text(response)).toMatch(/^: rate-limited\nretry: (1[5-9]\d{3}|2\d{4}|30000)\n\n$/)
      expect((yield* send("/")).status).toBe(429)
    })
  )
})
