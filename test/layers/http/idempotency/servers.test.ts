// The middleware on real sockets, under HttpRouter and HttpApi.
import { expect, it } from "@effect/vitest"
import { Context, Duration, Effect, Fiber, Latch, Layer, Schema, Stream } from "effect"
import { HttpRouter, HttpServerError, HttpServerRequest, HttpServerResponse } from "effect/http"
import {
  HttpApi,
  HttpApiBuilder,
  HttpApiEndpoint,
  HttpApiError,
  HttpApiGroup,
  HttpApiMiddleware,
  HttpApiSchema
} from "effect/http-api"
import { Deadline } from "effect-resilience"
import { Idempotency, IdempotencyStore, RateLimit, ResilientServer, Shutdown } from "effect-resilience/layers/http"
import { makeMemoryStore } from "../../../../layers/http/idempotency/memoryStore.ts"
import { caller, connect, counting, serve, silently } from "./harness.ts"

const everywhere = (options: Partial<Idempotency.Options> = {}) => Idempotency.layer({ caller, ...options })

it.live("a caller who disconnects causes no second run, and the retry collects the response", () =>
  Effect.gen(function* () {
    const [started, disconnected] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const charge = counting(() =>
      Effect.all([started.open, disconnected.await, HttpServerRequest.schemaBodyJson(Schema.Any)])
    )
    const watch = HttpRouter.middleware((handler) => Effect.onInterrupt(handler, () => disconnected.open))
    const keyed = Idempotency.middleware({ caller }).combine(watch)
    const post = yield* serve(HttpRouter.add("POST", "/charges", charge.handler).pipe(Layer.provide(keyed.layer)))
    const first = yield* Effect.forkChild(post("k"))
    yield* started.await
    yield* Fiber.interrupt(first)
    expect(yield* post("k")).toMatchObject({ status: 201, json: { run: 1 }, replayed: true })
    expect(charge.runs).toBe(1)
  })
)

it.live("global middleware tells nested routers apart, and lets them read the body", () =>
  Effect.gen(function* () {
    const nested = (prefix: string) =>
      HttpRouter.use((router) =>
        router.prefixed(prefix).add("POST", "/upload", (request) =>
          request.multipartStream.pipe(
            Stream.runCollect,
            Effect.map((parts) => HttpServerResponse.text(`${prefix} ${request.url} ${parts.map(({ key }) => key)}`))
          )
        )
      )
    const post = yield* serve(Layer.mergeAll(nested("/a"), nested("/b"), everywhere()))
    const body = new FormData()
    body.set("note", "hello")
    expect((yield* post("k", { path: "/a/upload", body })).text).toBe("/a /upload note")
    expect((yield* post("k", { path: "/b/upload", body })).text).toBe("/b /upload note")
  })
)

it.live("a body past the limit is refused, with a length or without", () =>
  Effect.gen(function* () {
    const charge = counting()
    const post = yield* serve(
      Layer.mergeAll(HttpRouter.add("POST", "/charges", charge.handler), everywhere({ maxRequestSize: 10 }))
    )
    const body = "x".repeat(11)
    const chunked = { body: new Blob([body]).stream(), duplex: "half" }
    expect([(yield* post("k", { body })).status, (yield* post("k", chunked)).status, charge.runs]).toEqual([
      413, 413, 0
    ])
  })
)

it.live("a route's own middleware inside the global one does not wait for itself", () =>
  Effect.gen(function* () {
    const route = Layer.provide(
      HttpRouter.add("POST", "/charges", counting().handler),
      Idempotency.middleware({ caller, maxWait: 0 }).layer
    )
    const post = yield* serve(Layer.provide(Layer.merge(route, everywhere()), IdempotencyStore.layerMemory()))
    expect([(yield* post("k")).status, (yield* post("k")).replayed]).toEqual([201, true])
  })
)

it.live("a rate limit that refuses before the handler leaves the key free", () =>
  Effect.gen(function* () {
    const limit = RateLimit.middleware({ limit: 1, per: "1 hour" })
    const route = Layer.provide(HttpRouter.add("POST", "/charges", counting().handler), limit.layer)
    const post = yield* serve(Layer.merge(route, everywhere()))
    yield* post("a")
    yield* post("b")
    expect(yield* post("b")).toMatchObject({ status: 429, replayed: false, json: { retryable: true } })
  })
)

it.live.each(["outside", "inside"])(
  "the caller's deadline is not the handler's, with the server's middleware %s",
  (side) =>
    Effect.gen(function* () {
      const seconds = Effect.map(Deadline.remaining, (left) => HttpServerResponse.jsonUnsafe(Duration.toSeconds(left)))
      const [keyed, server] = [everywhere({ timeout: "1 hour" }), ResilientServer.layer({ deadline: "1 hour" })]
      const both = side === "outside" ? Layer.provide(keyed, server) : Layer.provide(server, keyed)
      const post = yield* serve(Layer.merge(HttpRouter.add("POST", "/charges", seconds), both))
      expect((yield* post("k", { headers: { "x-timeout-ms": "25000" } })).json).toBeGreaterThan(25)
    })
)

it.live("a graceful shutdown waits for a handler whose caller has left", () =>
  Effect.gen(function* () {
    const started = Latch.makeUnsafe()
    let finished = false
    const work = [started.open, Shutdown.draining, Effect.sleep("50 millis"), Effect.sync(() => (finished = true))]
    const routes = Layer.merge(
      HttpRouter.add("POST", "/charges", counting(() => Effect.all(work)).handler),
      everywhere()
    )
    yield* Effect.scoped(
      Effect.gen(function* () {
        const post = yield* connect(ResilientServer.serve(routes, { shutdown: { pause: 0 } }))
        const request = yield* Effect.forkChild(post("k"))
        yield* Effect.andThen(started.await, Fiber.interrupt(request))
      })
    )
    expect(finished).toBe(true)
  }).pipe(silently)
)

const away = Effect.fail(new IdempotencyStore.StoreUnavailable({ cause: "away" }))

/** Sends one keyed request, and then shuts down with a grace period that outlasts the test. */
const postThenShutDown = (store: IdempotencyStore.Store) => {
  const keyed = Layer.provide(everywhere(), IdempotencyStore.layer(Effect.succeed(store)))
  const routes = Layer.merge(HttpRouter.add("POST", "/charges", counting().handler), keyed)
  const server = ResilientServer.serve(routes, { shutdown: { pause: 0, grace: "4 minutes" } })
  return Effect.scoped(Effect.flatMap(connect(server), (post) => post("k")))
}

it.live("a graceful shutdown does not wait for a store that is away only to free a key", () =>
  Effect.gen(function* () {
    const store = { ...(yield* makeMemoryStore()), claim: () => away, release: () => away }
    expect((yield* postThenShutDown(store)).status).toBe(503)
  }).pipe(silently)
)

it.live("a graceful shutdown waits for a response that has yet to be stored", () =>
  Effect.gen(function* () {
    let tries = 0
    const complete = () => Effect.suspend(() => (++tries < 4 ? away : Effect.succeed(true)))
    expect((yield* postThenShutDown({ ...(yield* makeMemoryStore()), complete })).status).toBe(201)
    expect(tries).toBe(4)
  }).pipe(silently)
)

class CurrentUser extends Context.Service<CurrentUser, string>()("CurrentUser") {}
class Declined extends Schema.TaggedError<Declined>()("Declined", { short: Schema.BigInt }, { httpApiStatus: 402 }) {}
class SignedIn extends HttpApiMiddleware.Service<SignedIn, { provides: CurrentUser }>()("SignedIn") {}
class Keyed extends HttpApiMiddleware.Service<Keyed, { requires: CurrentUser }>()("Keyed") {}

const Api = HttpApi.make("shop").add(
  HttpApiGroup.make("charges")
    .add(
      HttpApiEndpoint.post("charge", "/charges", {
        payload: Schema.Struct({ cents: Schema.Int }),
        success: Schema.Struct({ run: Schema.Int }),
        error: Declined
      })
    )
    .middleware(Keyed)
    .middleware(SignedIn)
)

it.live("HttpApi stores successes and declared errors for each user, and frees a key whose payload was refused", () =>
  Effect.gen(function* () {
    let runs = 0
    const Handlers = HttpApiBuilder.group(Api, "charges", (handlers) =>
      handlers.handle("charge", ({ payload }) => {
        runs++
        return payload.cents > 100 ? Effect.fail(new Declined({ short: 7n })) : Effect.succeed({ run: runs })
      })
    )
    const Middleware = Layer.mergeAll(
      Layer.effect(Keyed, Idempotency.makeHttpApi({ caller: () => CurrentUser })),
      Layer.succeed(SignedIn, (handler) =>
        Effect.provideServiceEffect(handler, CurrentUser, HttpServerRequest.HttpServerRequest.useSync(caller))
      )
    )
    const post = yield* serve(HttpApiBuilder.layer(Api).pipe(Layer.provide(Handlers), Layer.provide(Middleware)))
    const charge = (key: string | undefined, cents: unknown, user = "al") =>
      post(key, { body: JSON.stringify({ cents }), headers: { "content-type": "application/json", "x-user": user } })

    expect((yield* charge("a", "five")).status).toBe(400)
    expect((yield* charge("a", 5)).json).toEqual({ run: 1 })
    expect(yield* charge("a", 5)).toMatchObject({ json: { run: 1 }, replayed: true })
    expect((yield* charge("a", 5, "bo")).json).toEqual({ run: 2 })

    const unkeyed = yield* charge(undefined, 500)
    expect(unkeyed).toMatchObject({ status: 402, json: { _tag: "Declined", short: "7" } })
    expect(yield* charge("b", 500)).toMatchObject({ status: 402, text: unkeyed.text, replayed: false })
    expect(yield* charge("b", 500)).toMatchObject({ status: 402, text: unkeyed.text, replayed: true })
    expect(runs).toBe(4)
  }).pipe(silently)
)

it.live.each([
  ["is malformed", '"x"', 400],
  ["is too large", "1".repeat(100), 413]
] as const)("a streamed payload that %s after the handler has used some of it keeps its key", ([, last, status]) =>
  Effect.gen(function* () {
    class RunOnce extends HttpApiMiddleware.Service<RunOnce>()("RunOnce") {}
    const payload = HttpApiSchema.StreamNdjson({ schema: Schema.Int, maxElementBytes: "10 B" })
    const endpoint = HttpApiEndpoint.post("charge", "/charges", { payload }).middleware(RunOnce)
    const Batches = HttpApi.make("shop").add(HttpApiGroup.make("batches").add(endpoint))
    const charge = counting()
    const Handlers = HttpApiBuilder.group(Batches, "batches", (handlers) =>
      handlers.handle("charge", ({ payload }) => Effect.andThen(charge.handler, Stream.runDrain(payload)))
    )
    const Middleware = Layer.effect(RunOnce, Idempotency.makeHttpApi({ caller }))
    const post = yield* serve(HttpApiBuilder.layer(Batches).pipe(Layer.provide(Handlers), Layer.provide(Middleware)))
    const sent = { body: `1\n${last}\n`, headers: { "content-type": "application/x-ndjson" } }
    expect(yield* post("k", sent)).toMatchObject({ status, replayed: false })
    expect(yield* post("k", sent)).toMatchObject({ status, replayed: true })
    expect(charge.runs).toBe(1)
  }).pipe(silently)
)

it.live.each([
  ["a decoding error", HttpApiError.HttpApiSchemaError.wrap("Payload", Schema.decodeUnknownEffect(Schema.Int)("x"))],
  [
    "an unknown route",
    HttpServerRequest.HttpServerRequest.use((request) =>
      Effect.fail(new HttpServerError.HttpServerError({ reason: new HttpServerError.RouteNotFound({ request }) }))
    )
  ]
] as const)("a handler that itself raises %s keeps its key", ([, failure]) =>
  Effect.gen(function* () {
    const charge = counting<unknown, HttpServerRequest.HttpServerRequest>(() => failure)
    const post = yield* serve(Layer.merge(HttpRouter.add("POST", "/charges", charge.handler), everywhere()))
    yield* post("k")
    expect([(yield* post("k")).replayed, charge.runs]).toEqual([true, 1])
  }).pipe(silently)
)
