import { createServer } from "node:http"
import { describe, expect, it } from "@effect/vitest"
import { ByteSize, Effect, Layer, Stream } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse, Multipart } from "effect/http"
import { get, inMemory, json, ok, onSocket, partialPost, received, text } from "./support.ts"

const mebibyte = 2 ** 20
const sizeOf = (size: number) => HttpServerResponse.text(String(size))
const count = <E>(bytes: Stream.Stream<Uint8Array, E>) => Stream.runSum(Stream.map(bytes, ({ length }) => length))
const readWhole = HttpServerRequest.HttpServerRequest.use(({ text }) =>
  Effect.map(text, ({ length }) => sizeOf(length))
)

const routes = Layer.mergeAll(
  HttpRouter.add("POST", "/whole", readWhole),
  HttpRouter.add("POST", "/json", ({ json }) => Effect.as(json, ok)),
  HttpRouter.add("POST", "/fields", ({ urlParamsBody }) => Effect.as(urlParamsBody, ok)),
  HttpRouter.add("POST", "/bytes", ({ arrayBuffer }) => Effect.as(Effect.orDie(arrayBuffer), ok)),
  HttpRouter.use((router) => router.prefixed("/nested").add("POST", "/whole", readWhole)),
  HttpRouter.add(
    "POST",
    "/own",
    Effect.provideService(readWhole, HttpServerRequest.MaxBodySize, ByteSize.mebibytes(6))
  ),
  HttpRouter.add("POST", "/streamed", ({ stream }) => Effect.map(count(stream), sizeOf)),
  HttpRouter.add("POST", "/form", ({ multipart }) => Effect.as(Effect.andThen(multipart, multipart), ok)),
  HttpRouter.add("POST", "/parts", ({ multipartStream }) =>
    Effect.map(count(Stream.flatMap(Stream.filter(multipartStream, Multipart.isFile), (file) => file.content)), sizeOf)
  ),
  HttpRouter.add("POST", "/later", Effect.delay(readWhole, "500 millis")),
  HttpRouter.add("POST", "/never", Effect.never),
  HttpRouter.add("POST", "/uninterruptible", readWhole, { uninterruptible: true })
)

const large = new Uint8Array(5 * mebibyte)
const chunked = (bytes: Uint8Array<ArrayBuffer>) =>
  ({ method: "POST", body: new Blob([bytes]).stream(), duplex: "half" }) as RequestInit

describe("a body that is read whole", () => {
  it.live("gets 413 past 4 MiB, before it is sent if it states its length", () =>
    Effect.gen(function* () {
      const { send, raw } = yield* onSocket(routes)
      for (const path of ["/whole", "/json", "/fields", "/bytes", "/nested/whole"]) {
        expect(yield* received(yield* raw(partialPost(path, 200e6)))).toMatch(/^HTTP\/1.1 413.*body-too-large/s)
      }
      const justOver = chunked(large.subarray(0, 4 * mebibyte + 1))
      expect(yield* json(yield* send("/whole", justOver))).toMatchObject({ status: 413, retryable: false })
      expect(yield* text(yield* send("/whole", chunked(large.subarray(0, 4 * mebibyte))))).toBe("4194304")
    })
  )

  it.effect("has the limit of its handler, or else its route, or else the server", () =>
    Effect.gen(function* () {
      const options = { maxBodySize: "1 KiB", routes: { "POST /bytes": { maxBodySize: false } } } as const
      const { send } = yield* inMemory(routes, options)
      const sent = yield* Effect.forEach(["/own", "/bytes", "/whole"], (path) => send(path, chunked(large)))
      expect(sent.map(({ status }) => status)).toEqual([200, 200, 413])
    })
  )

  it.live("is limited as a form's fields, and not as a stream or a form's files", () =>
    Effect.gen(function* () {
      const { send } = yield* onSocket(routes, { maxBodySize: "1 KiB" })
      const [file, fields] = [new FormData(), new FormData()]
      file.set("file", new Blob([large]))
      for (const name of "abc") fields.set(name, "x".repeat(400))
      expect(yield* text(yield* send("/streamed", chunked(large)))).toBe(String(large.length))
      expect(yield* text(yield* send("/parts", { method: "POST", body: file }))).toBe(String(large.length))
      expect((yield* send("/form", { method: "POST", body: file })).status).toBe(200)
      expect((yield* send("/form", { method: "POST", body: fields })).status).toBe(413)
    })
  )
})

describe.concurrent("an upload", () => {
  const form = "Content-Type: multipart/form-data; boundary=b\r\n"

  // The deadline must leave a handler the time to start reading, and a form first needs a temporary folder.
  it.live.each([{ deadline: "1500 millis" }, { deadline: false, readIdleTimeout: "100 millis" }] as const)(
    "that stalls gets 408 under %j, however it is read",
    (options) =>
      Effect.gen(function* () {
        const { raw } = yield* onSocket(routes, options)
        const stallAt = Effect.fnUntraced(function* (path: string) {
          const answer = yield* received(yield* raw(partialPost(path, 10, form)))
          expect(answer, path).toMatch(/^HTTP\/1.1 408.*connection: close.*request-timeout/is)
        })
        yield* Effect.forEach(["/whole", "/streamed", "/form", "/parts"], stallAt, { concurrency: "unbounded" })
      })
  )

  it.live("that stalls is disconnected from a route that cannot be interrupted", () =>
    Effect.gen(function* () {
      const { raw } = yield* onSocket(routes, { deadline: false, readIdleTimeout: "50 millis" })
      expect(yield* received(yield* raw(partialPost("/uninterruptible")))).toBe("")
    })
  )

  it.live("is not blamed for a handler that does not read it", () =>
    Effect.gen(function* () {
      const options = { readIdleTimeout: "200 millis", routes: { "POST /never": { deadline: "300 millis" } } } as const
      const { raw, send } = yield* onSocket(routes, options)
      expect(yield* received(yield* raw(partialPost("/never", 1e6)))).toMatch(/^HTTP\/1.1 504/)
      expect((yield* send("/later", chunked(large.subarray(0, mebibyte)))).status).toBe(200)
    })
  )

  it.live("that is steady has its route's deadline, whatever Node's requestTimeout", () =>
    Effect.gen(function* () {
      const node = createServer({ requestTimeout: 400, connectionsCheckingInterval: 20 })
      // Node lowers this to `requestTimeout`, and a busy machine can take as long to read the headers.
      node.headersTimeout = 0
      const options = { deadline: "300 millis", routes: { "POST /whole": { deadline: "10 minutes" } } } as const
      const { raw } = yield* onSocket(routes, options, { node })
      const client = yield* raw(partialPost("/whole", 10, "Connection: close\r\n"))
      for (const byte of "12345678")
        yield* Effect.delay(
          Effect.sync(() => client.write(byte)),
          "100 millis"
        )
      expect(yield* received(client)).toMatch(/^HTTP\/1.1 200/)
    })
  )
})

it.live.each([
  { set: {}, seconds: "75" },
  { set: { keepAliveTimeout: 620_000 }, seconds: "620" }
])("an idle connection is kept for $seconds s when Node's server has $set", ({ set, seconds }) =>
  Effect.gen(function* () {
    const { raw } = yield* onSocket(routes, {}, { node: createServer(set) })
    const client = yield* raw(get("/health/live") + get("/health/live", "Connection: close\r\n"))
    expect(yield* received(client)).toContain(`Keep-Alive: timeout=${seconds}\r\n`)
  })
)
