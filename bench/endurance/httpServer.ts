// The resilient server, with handlers that fail or hang, and clients that leave, stall or come from ever new addresses.
import { Agent, type ClientRequest, createServer, request } from "node:http"
import type { AddressInfo } from "node:net"
import { NodeHttpServer } from "@effect/platform-node"
import { Effect, Layer, Stream } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { EventStream, Idempotency, IdempotencyStore, RateLimit, ResilientServer } from "effect-resilience/layers/http"
import { makeDice, type Part, unlessZero } from "./Part.ts"

const maxKeys = 500
const chunk = new Uint8Array(16_384)

/** How a client treats its request. Each is called once the headers are set. */
const clients: Readonly<Record<string, (sent: ClientRequest) => unknown>> = {
  ordinary: (sent) => sent.end().on("response", (response) => response.resume()),
  leavesEarly: (sent) => sent.end(() => setTimeout(() => sent.destroy(), 2)),
  leavesInTheBody: (sent) => sent.end().on("response", () => sent.destroy()),
  stallsItsUpload: (sent) => sent.on("response", () => sent.destroy()).write("half"),
  sendsTooMuch: (sent) => sent.end(chunk).on("response", (response) => response.resume())
}

export const httpServer: Part = {
  calls: 150_000,
  callers: 60,
  time: "real",
  rest: 1_000,
  start: Effect.gen(function* () {
    const { chance, pick } = yield* makeDice
    let running = 0
    const counted = Effect.acquireRelease(
      Effect.sync(() => running++),
      () => Effect.sync(() => running--)
    )
    const ok = Effect.succeed(HttpServerResponse.text("ok"))
    const troubles: ReadonlyArray<Effect.Effect<HttpServerResponse.HttpServerResponse, string>> = [
      Effect.fail("broken"),
      Effect.die("a bug"),
      Effect.never,
      Effect.delay(ok, 20),
      Effect.succeed(HttpServerResponse.stream(Stream.make(chunk, chunk, chunk))),
      Effect.succeed(HttpServerResponse.stream(Stream.concat(Stream.make(chunk), Stream.fail("broken"))))
    ]
    const handler = Effect.gen(function* () {
      yield* counted
      yield* (yield* HttpServerRequest.HttpServerRequest).text
      return yield* chance() < 0.1 ? pick(troubles) : ok
    })
    const events = yield* EventStream.make({ name: "events", maxConnections: 10 })
    const ticks = Stream.map(Stream.take(Stream.tick(2), 5), () => ({ data: "tick" }))
    const routes = Layer.mergeAll(
      HttpRouter.add("POST", "/plain", handler),
      HttpRouter.add("POST", "/events", events.respond(ticks)),
      Layer.provide(
        HttpRouter.add("POST", "/limited", handler),
        RateLimit.middleware({ name: "limited", limit: 5, per: 1_000, maxKeys }).layer
      ),
      HttpRouter.add("POST", "/once", handler).pipe(
        Layer.provide(
          Idempotency.middleware({ timeToLive: 200, timeout: 300, caller: ({ headers }) => headers["x-account"] ?? "" })
            .layer
        ),
        Layer.provide(IdempotencyStore.layerMemory({ maxKeys }))
      )
    )
    const server = createServer()
    const serving = ResilientServer.serve(routes, {
      deadline: 200,
      guard: { maxConcurrent: 30, maxWait: 50 },
      tenant: ({ headers }) => headers["x-account"],
      trustedProxies: ["127.0.0.1"],
      maxBodySize: 1_000,
      readIdleTimeout: 100,
      shutdown: { pause: 0 }
    })
    yield* Layer.build(
      Layer.provide(
        serving,
        NodeHttpServer.layer(() => server, { port: 0, host: "127.0.0.1" })
      )
    )
    const { port } = server.address() as AddressInfo
    const agent = yield* Effect.acquireRelease(
      Effect.sync(() => new Agent({ keepAlive: true })),
      (agent) => Effect.sync(() => agent.destroy())
    )
    const connections = Effect.callback<number>(
      (resume) => void server.getConnections((_, count) => resume(Effect.succeed(count)))
    )

    return {
      call: (index) =>
        Effect.callback((resume) => {
          const path = pick([
            "/plain",
            "/plain",
            "/plain",
            "/limited",
            "/limited",
            "/once",
            "/events",
            `/unknown/${index}`
          ])
          // The table of tenants for event streams would still be filling when the run ends.
          const id = path === "/events" ? 0 : pick([0, 1, index, index])
          const headers = {
            // It is only claimed, in a header.
            "x-forwarded-for": `10.${(id >> 16) & 255}.${(id >> 8) & 255}.${id & 255}`,
            "x-account": `account ${id}`,
            "idempotency-key": `key-${index >> 2}`,
            "x-timeout-ms": pick(["1000", "1000", "1000", "5"])
          }
          const sent = request({ host: "127.0.0.1", port, agent, method: "POST", path, headers })
          let ending = "left"
          sent.on("response", (response) => {
            ending = `${response.on("error", () => {}).statusCode}`
          })
          sent.on("error", () => {}).on("close", () => resume(Effect.succeed(ending)))
          pick(chance() < 0.1 ? Object.values(clients) : [clients.ordinary])?.(sent)
        }),
      leftovers: Effect.sync(() => agent.destroy()).pipe(
        Effect.andThen(Effect.delay(connections, 200)),
        Effect.map((open) => unlessZero({ "handlers are still running": running, "connections are open": open }))
      )
    }
  })
}
