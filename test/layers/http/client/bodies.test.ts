import { execFile } from "node:child_process"
import type { ServerResponse } from "node:http"
import { join } from "node:path"
import { promisify } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import { ByteSize, Cause, Deferred, Effect, Fiber, Scheduler, type Scope, Stream } from "effect"
import { Cookies, HttpBody, HttpClient, HttpClientResponse, HttpIncomingMessage, UrlParams } from "effect/http"
import { TestClock } from "effect/testing"
import { Deadline, Outcome, Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { clientWith, eventually, hang, inFlight, peer, reply, stall, transports } from "./peer.ts"

const one = { bulkhead: { maxConcurrent: 1 } } as const
const touchy = { circuitBreaker: { window: { consecutive: 1 } } } as const
const megabyte = "m".repeat(2 ** 20)

const chunked = (body: string) => (response: ServerResponse) => response.writeHead(200).end(body)

const breakerOf = (policy: Policy.Policy<unknown>) => policy.circuitBreaker?.state ?? Effect.void

/** A server that sends the headers and one byte, and leaves the rest to the test. */
const slowPeer = Effect.gen(function* () {
  const open: Array<ServerResponse> = []
  const { url, seen } = yield* peer((response, request) => {
    open.push(response)
    stall()(response, request)
  })
  return { url, open, closed: eventually(() => seen.every(({ over }) => over)) }
})

describe.each(transports)("over $name", (transport) => {
  const test = <E>(name: string, body: () => Effect.Effect<void, E, HttpClient.HttpClient | Scope.Scope>) =>
    it.effect(name, () => Effect.provide(body(), transport.layer))

  test("a body can be read in every way, and more than once", () =>
    Effect.gen(function* () {
      const form = { "content-type": "application/x-www-form-urlencoded", "set-cookie": "c=1" }
      const { url } = yield* peer(reply(200, '{"é":1}'), reply(200, "a=1&b=2", form), reply(200, megabyte), reply(204))
      const { client } = yield* clientWith({})
      const json = yield* client.get(url)
      expect([yield* json.json, yield* json.text]).toEqual([{ é: 1 }, '{"é":1}'])
      expect((yield* json.arrayBuffer).byteLength).toBe(8)
      const fields = yield* client.get(url)
      expect(UrlParams.toString(yield* fields.urlParamsBody)).toBe("a=1&b=2")
      expect((yield* fields.formData).get("b")).toBe("2")
      expect([Cookies.toRecord(fields.cookies).c, fields.url]).toEqual(["1", `${url}/`])
      expect(yield* Effect.flip(fields.json)).toMatchObject({ reason: { _tag: "DecodeError" } })
      const large = yield* client.get(url)
      expect((yield* Stream.mkString(Stream.decodeText(large.stream))) === megabyte).toBe(true)
      expect((yield* Effect.flip(large.text)).message).toContain("already been streamed")
      expect(yield* (yield* client.get(url)).json).toBeNull()
      expect(yield* (yield* client.head(url)).text).toBe("")
    }))

  test("a body that an inner client has read is still there, and an empty one is empty", () =>
    Effect.gen(function* () {
      const { url } = yield* peer(reply(200, "logged"), chunked("logged"), chunked(""))
      const plain = yield* HttpClient.HttpClient
      const policy = yield* Policy.make({ name: "peer" })
      const logging = HttpClient.tap(plain, (response) => response.text)
      for (const body of ["logged", "logged", ""]) {
        expect(yield* (yield* ResilientClient.withPolicy(logging, policy).get(url)).text).toBe(body)
      }
      expect(yield* (yield* ResilientClient.withPolicy(plain, policy).get(url)).text).toBe("")
    }))

  for (const [limit, tag] of [
    ["timeout", "TimedOut"],
    ["deadline", "DeadlineExceeded"]
  ] as const) {
    test(`a stalled body fails at the ${limit}, closes its socket, frees its permit and counts for the breaker`, () =>
      Effect.gen(function* () {
        const { url, closed } = yield* slowPeer
        const { client, policy } = yield* clientWith({ [limit]: 1000, ...one, ...touchy })
        const reading = yield* Effect.forkChild(Effect.flip((yield* client.get(url)).text))
        yield* TestClock.adjust(999)
        expect([reading.pollUnsafe(), yield* inFlight(policy)]).toEqual([undefined, 1])
        yield* TestClock.adjust(1)
        expect(yield* Fiber.join(reading)).toMatchObject({
          _tag: "HttpClientError",
          cause: { _tag: tag, policy: "peer" }
        })
        expect([yield* inFlight(policy), yield* breakerOf(policy)]).toEqual([0, "Open"])
        yield* closed
      }))
  }

  test("an impatient caller's deadline ends the body, and leaves the breaker closed", () =>
    Effect.gen(function* () {
      const { url, closed } = yield* slowPeer
      const { client, policy } = yield* clientWith(touchy)
      const answered = yield* Deferred.make<unknown>()
      const read = Effect.flatMap(client.get(url), ({ text }) => Effect.andThen(Deferred.succeed(answered, 0), text))
      const reading = yield* Effect.forkChild(Effect.flip(Deadline.within(read, 100)))
      yield* Deferred.await(answered)
      yield* TestClock.adjust(100)
      expect(Outcome.hasTag(yield* Fiber.join(reading), "DeadlineExceeded")).toBe(true)
      expect(yield* breakerOf(policy)).toBe("Closed")
      yield* closed
    }))

  test("the permit lasts until the body has arrived", () =>
    Effect.gen(function* () {
      const { url, open } = yield* slowPeer
      const { client, policy } = yield* clientWith(one)
      const response = yield* client.get(url)
      expect(yield* Effect.flip(client.get(url))).toMatchObject({ _tag: "BulkheadFull" })
      open[0]?.end("yz")
      expect([yield* response.text, yield* inFlight(policy)]).toEqual(["xyz", 0])
    }))

  test("a small body holds no permit, and stays readable, whether or not it is read in time", () =>
    Effect.gen(function* () {
      const { url } = yield* peer(reply(200, "ok"), chunked("ok"))
      const { client } = yield* clientWith(one)
      const [first] = yield* Effect.replicateEffect(client.post(url), 5)
      yield* TestClock.adjust("1 hour")
      expect(yield* first?.text ?? Effect.void).toBe("ok")
    }))

  for (const timeout of [10_000, false] as const) {
    test(`a large body that is never read gives its permit back (timeout: ${timeout})`, () =>
      Effect.gen(function* () {
        const { url } = yield* peer(reply(200, megabyte))
        const { client, policy } = yield* clientWith({ timeout, ...one })
        const response = yield* client.get(url)
        expect(yield* inFlight(policy)).toBe(1)
        yield* TestClock.adjust(timeout || 60_000)
        expect(yield* Effect.flip(response.text)).toMatchObject({ cause: { _tag: "TimedOut" } })
        expect(yield* inFlight(policy)).toBe(0)
      }))
  }

  test("with an idle timeout, a download outlasts the timeout, but not a silence", () =>
    Effect.gen(function* () {
      const { url, open, closed } = yield* slowPeer
      const { client } = yield* clientWith({ timeout: 1000 }, { idleTimeout: 5000 })
      const pull = yield* Stream.toPull((yield* client.get(url)).stream)
      yield* pull
      for (let n = 0; n < 3; n++) {
        yield* TestClock.adjust(4999)
        open[0]?.write("y")
        yield* pull
      }
      const next = yield* Effect.forkChild(Effect.flip(pull))
      yield* TestClock.adjust(5000)
      expect(yield* Fiber.join(next)).toMatchObject({ cause: { _tag: "TimedOut" } })
      yield* closed
    }))

  test("with an idle timeout, a small body of a stated length arrives piece by piece, and may take its time", () =>
    Effect.gen(function* () {
      const open: Array<ServerResponse> = []
      const { url } = yield* peer((response) => {
        open.push(response)
        response.writeHead(200, { "content-length": 4 }).write("x")
      })
      const { client } = yield* clientWith({}, { idleTimeout: 5000 })
      const pull = yield* Stream.toPull(Stream.decodeText((yield* client.get(url)).stream))
      expect(yield* pull).toEqual(["x"])
      for (const piece of "abc") {
        yield* TestClock.adjust(4999)
        open[0]?.write(piece)
        expect(yield* pull).toEqual([piece])
      }
    }))

  test("with an idle timeout, a reader may take its time", () =>
    Effect.gen(function* () {
      const { url } = yield* peer(reply(200, megabyte))
      const { client } = yield* clientWith({ timeout: 1000 }, { idleTimeout: 5000 })
      const pull = yield* Stream.toPull((yield* client.get(url)).stream)
      let size = 0
      const read = Effect.map(pull, (chunks) => {
        for (const chunk of chunks) size += chunk.length
      })
      yield* read
      yield* TestClock.adjust("1 hour")
      yield* Effect.repeat(read, { until: () => size === megabyte.length })
      expect(Cause.isDone(yield* Effect.flip(pull))).toBe(true)
    }))

  test("a reader that stops early, or is interrupted, ends the request and frees the permit", () =>
    Effect.gen(function* () {
      const { url, closed } = yield* slowPeer
      const { client, policy } = yield* clientWith({ ...one, ...touchy })
      yield* Stream.runHead((yield* client.get(url)).stream)
      yield* Fiber.interrupt(yield* Effect.forkChild((yield* client.get(url)).text, { startImmediately: true }))
      expect([yield* inFlight(policy), yield* breakerOf(policy)]).toEqual([0, "Closed"])
      yield* closed
    }))

  test("under `withScope`, closing the scope ends a body that is still arriving, and keeps one that has come", () =>
    Effect.gen(function* () {
      const { url, closed } = yield* slowPeer
      const { client, policy } = yield* clientWith({ ...one, ...touchy })
      const get = (url: string) => Effect.scoped(HttpClient.withScope(client).get(url))
      const cut = yield* get(url)
      expect((yield* Effect.flip(cut.text)).message).toContain("scope has closed")
      expect([yield* inFlight(policy), yield* breakerOf(policy)]).toEqual([0, "Closed"])
      yield* closed
      expect(yield* (yield* get((yield* peer(reply(200, "ok"))).url)).text).toBe("ok")
    }))

  test("without `withScope`, a body outlives the scope that it was asked for in", () =>
    Effect.gen(function* () {
      const { url, open } = yield* slowPeer
      const response = yield* Effect.scoped((yield* clientWith({})).client.get(url))
      open[0]?.end("yz")
      expect(yield* response.text).toBe("xyz")
    }))

  test("a body that breaks off is an error, and counts for the breaker", () =>
    Effect.gen(function* () {
      const { url, open } = yield* slowPeer
      const { client, policy } = yield* clientWith(touchy)
      const response = yield* client.get(url)
      open[0]?.destroy()
      expect(yield* Effect.flip(response.text)).toMatchObject({ reason: { _tag: "DecodeError" } })
      expect(yield* breakerOf(policy)).toBe("Open")
    }))

  test("a body that falls short of its stated length is stopped at the timeout, or fails when it breaks off", () =>
    Effect.gen(function* () {
      const open: Array<ServerResponse> = []
      const { url, seen } = yield* peer((response) => {
        open.push(response)
        response.writeHead(200, { "content-length": 10 }).write("x")
      })
      const { client, policy } = yield* clientWith({ timeout: 1000, ...one })
      const stalled = yield* client.get(url)
      yield* TestClock.adjust(1000)
      expect(yield* Effect.flip(stalled.text)).toMatchObject({ cause: { _tag: "TimedOut" } })
      yield* eventually(() => seen.every(({ over }) => over))
      const broken = yield* client.get(url)
      open[1]?.destroy()
      expect(yield* Effect.flip(broken.text)).toMatchObject({ reason: { _tag: "DecodeError" } })
      expect(yield* inFlight(policy)).toBe(0)
    }))

  test("a body over MaxBodySize is refused, and is not held against the server", () =>
    Effect.gen(function* () {
      const { client, policy } = yield* clientWith({ ...one, ...touchy })
      for (const size of [1001, megabyte.length]) {
        const { url } = yield* peer(reply(200, megabyte.slice(0, size)))
        const error = yield* Effect.flip(Effect.flatMap(client.get(url), (response) => response.text))
        expect(error.message).toContain("MaxBodySize of 1000 bytes")
        expect([yield* inFlight(policy), yield* breakerOf(policy)]).toEqual([0, "Closed"])
      }
    }).pipe(Effect.provideService(HttpIncomingMessage.MaxBodySize, ByteSize.bytes(1000))))

  test("a body is read whole up to 32 MiB by default, and streamed without limit", () =>
    Effect.gen(function* () {
      const { client } = yield* clientWith({})
      const { url } = yield* peer(reply(200, megabyte.repeat(33)))
      expect((yield* Effect.flip((yield* client.get(url)).text)).message).toContain("MaxBodySize of 33554432 bytes")
      const streamed = Stream.map((yield* client.get(url)).stream, ({ length }) => length)
      expect(yield* Stream.runSum(streamed)).toBe(33 * megabyte.length)
    }))

  test("a winning hedge's body can be read to its end, and only the loser is aborted", () =>
    Effect.gen(function* () {
      const open: Array<ServerResponse> = []
      const { url, seen } = yield* peer(hang, (response) => {
        open.push(response)
        response.write("x")
      })
      const { client, policy } = yield* clientWith({ hedge: { after: 50, maxHedges: 1 }, bulkhead: {} })
      const call = yield* Effect.forkChild(client.get(url))
      yield* eventually(() => seen.length === 1)
      yield* TestClock.adjust(50)
      const response = yield* Fiber.join(call)
      yield* eventually(() => seen[0]?.over === true)
      expect([seen[1]?.over, yield* inFlight(policy)]).toEqual([false, 1])
      open[0]?.end(megabyte)
      expect([(yield* response.text).length, yield* inFlight(policy)]).toEqual([megabyte.length + 1, 0])
    }))

  test("a winning hedge's stalled body is held to its own attempt's timeout, and counts for the breaker", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(hang, stall())
      const { client, policy } = yield* clientWith({ hedge: { after: 50, maxHedges: 1 }, timeout: 1000, ...touchy })
      const call = yield* Effect.forkChild(client.get(url))
      yield* eventually(() => seen.length === 1)
      yield* TestClock.adjust(50)
      const reading = yield* Effect.forkChild(Effect.flip((yield* Fiber.join(call)).text))
      yield* TestClock.adjust(999)
      expect(reading.pollUnsafe()).toBeUndefined()
      yield* TestClock.adjust(1)
      expect(yield* Fiber.join(reading)).toMatchObject({ cause: { _tag: "TimedOut" } })
      expect(yield* breakerOf(policy)).toBe("Open")
    }))

  test("neither a POST nor a one-shot body is hedged", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(hang)
      const { client, policy } = yield* clientWith({ hedge: { after: 50 } })
      yield* Effect.forkChild(client.post(url))
      yield* Effect.forkChild(client.put(url, { body: HttpBody.stream(Stream.make(new Uint8Array(1024))) }))
      yield* eventually(() => seen.length === 2)
      yield* TestClock.adjust(5000)
      expect((yield* policy.snapshot).hedge?.sent).toBe(0)
    }))

  test("a request that gets no answer is aborted at the timeout", () =>
    Effect.gen(function* () {
      const { url, seen } = yield* peer(hang)
      const { client } = yield* clientWith({ timeout: 1000 })
      const call = yield* Effect.forkChild(Effect.flip(client.get(url)))
      yield* eventually(() => seen.length === 1)
      yield* TestClock.adjust(1000)
      expect(yield* Fiber.join(call)).toMatchObject({ _tag: "TimedOut" })
      yield* eventually(() => seen.every(({ over }) => over))
    }))
})

describe("once its policy has closed", () => {
  it.live.each([150_000, 200_000, megabyte.length])(
    "an unread body of %i bytes does not keep the process alive",
    (size) =>
      Effect.gen(function* () {
        const { url, seen } = yield* peer((response, request) => {
          // Closing the idle connection would let the program go.
          response.on("close", () => request.socket.setTimeout(0))
          reply(200, megabyte.slice(0, size))(response, request)
        })
        const args = ["--conditions=effect-resilience-source", join(import.meta.dirname, "leaveUnread.ts"), url]
        yield* Effect.promise((signal) => promisify(execFile)(process.execPath, args, { signal }))
        expect(seen).toHaveLength(1)
      })
  )

  it.live("a stalled body still fails at the timeout", () =>
    Effect.gen(function* () {
      const stalled = HttpClient.make((request) =>
        Effect.sync(() => HttpClientResponse.fromWeb(request, new Response(new ReadableStream())))
      )
      const response = yield* Effect.scoped(
        Effect.flatMap(Policy.make({ name: "peer", timeout: 300 }), (policy) =>
          ResilientClient.withPolicy(stalled, policy).get("http://localhost")
        )
      )
      expect(yield* Effect.flip(response.text)).toMatchObject({ cause: { _tag: "TimedOut" } })
    })
  )
})

const readers = {
  whole: (response: HttpClientResponse.HttpClientResponse) => Effect.asVoid(response.text),
  stream: (response: HttpClientResponse.HttpClientResponse) => Stream.runDrain(response.stream)
}

// With no timeout, nothing but the reader's own clean-up ends a body that it has begun to read.
it.effect.each([
  ["whole", 1000],
  ["whole", false],
  ["stream", false]
] as const)("no permit is lost wherever the caller is interrupted (read: %s, timeout: %s)", ([reader, timeout]) =>
  Effect.gen(function* () {
    const endless = HttpClient.make((request) =>
      Effect.sync(() => HttpClientResponse.fromWeb(request, new Response(new ReadableStream())))
    )
    const policy = yield* Policy.make({ name: "peer", timeout, ...one })
    const read = Effect.flatMap(ResilientClient.withPolicy(endless, policy).get("http://localhost"), readers[reader])
    for (let ops = 3; ops <= 64; ops++) {
      for (let turns = 0; turns < 150 / ops + 3; turns++) {
        const fiber = yield* Effect.forkChild(Effect.provideService(read, Scheduler.MaxOpsBeforeYield, ops))
        yield* Effect.replicateEffect(Effect.yieldNow, turns)
        yield* Fiber.interrupt(fiber)
        // A caller that left between the headers and its read is one that never reads.
        if ((yield* inFlight(policy)) !== 0) yield* TestClock.adjust(timeout || 60_000)
        for (let left = 1000; left > 0 && (yield* inFlight(policy)) !== 0; left--) yield* Effect.yieldNow
        expect(yield* inFlight(policy), `${ops} ops, ${turns} turns`).toBe(0)
      }
    }
  })
)
