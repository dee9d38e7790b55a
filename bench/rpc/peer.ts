// Either end of bench/rpc.ts. Each has a process of its own, so that it pays for its own garbage and no other's.
import { createServer } from "node:http"
import { NodeHttpClient, NodeHttpServer, NodeSocket } from "@effect/platform-node"
import { Effect, Layer, Schema } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { Rpc, RpcClient, RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import { Policy } from "effect-resilience"
import { ResilientRpc } from "effect-resilience/layers/rpc"

export const inFlight = 32

export type Protocol = "http" | "websocket"
export type Variant = "bare" | "protected"

const Bare = RpcGroup.make(
  Rpc.make("Score", { payload: { id: Schema.Int }, success: Schema.Struct({ id: Schema.Int, score: Schema.Int }) })
)
const Guarded = Bare.middleware(ResilientRpc.Guard)

const serve = Effect.fnUntraced(function* (protocol: Protocol, variant: Variant) {
  const options = { path: "/rpc", protocol } as const
  const routes =
    variant === "bare"
      ? RpcServer.layerHttp({ ...options, group: Bare })
      : RpcServer.layerHttp({ ...options, group: Guarded }).pipe(Layer.provide(ResilientRpc.layerServer()))
  const handlers = Bare.toLayer({ Score: ({ id }) => Effect.succeed({ id, score: 42 }) })
  const server = HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provide(handlers),
    // A contestant's connections are idle while the other has its turn.
    Layer.provideMerge(
      NodeHttpServer.layer(() => createServer({ keepAliveTimeout: 60_000 }), { port: 0, host: "127.0.0.1" })
    )
  )
  const { address } = yield* Effect.provide(HttpServer.HttpServer, yield* Layer.build(server))
  process.send?.(`${HttpServer.formatAddress(address)}/rpc`)
})

/** Calls `url` for as many milliseconds as the parent asks, and tells it the calls a second. */
const call = Effect.fnUntraced(function* (protocol: Protocol, variant: Variant, url: string) {
  const transport =
    protocol === "http"
      ? RpcClient.layerProtocolHttp({ url }).pipe(Layer.provide(NodeHttpClient.layerUndici))
      : RpcClient.layerProtocolSocket().pipe(Layer.provide(NodeSocket.layerWebSocket(url.replace("http", "ws"))))
  const services = yield* Layer.build(Layer.merge(transport, ResilientRpc.layerClient))
  const policy = yield* Policy.make({
    name: "bench",
    idempotent: true,
    retry: {},
    circuitBreaker: {},
    bulkhead: { maxConcurrent: 2 * inFlight }
  })
  const client =
    variant === "bare"
      ? yield* Effect.provide(RpcClient.make(Bare), services)
      : ResilientRpc.withPolicy(yield* Effect.provide(RpcClient.make(Guarded), services), policy)
  const score = (): Effect.Effect<unknown, unknown> => client.Score({ id: 7 })

  process.on("message", async (millis: number) => {
    const start = performance.now()
    let done = 0
    const caller = Effect.whileLoop({
      while: () => performance.now() < start + millis,
      body: score,
      step: () => void done++
    })
    await Effect.runPromise(Effect.replicateEffect(caller, inFlight, { concurrency: inFlight, discard: true }))
    process.send?.((1000 * done) / (performance.now() - start))
  })
  process.send?.("ready")
})

if (import.meta.main) {
  const [protocol, variant, url] = process.argv.slice(2) as [Protocol, Variant, string?]
  process.on("disconnect", () => process.exit())
  const peer = Effect.gen(function* () {
    yield* url ? call(protocol, variant, url) : serve(protocol, variant)
    return yield* Effect.never
  })
  await Effect.runPromise(Effect.scoped(Effect.provide(peer, RpcSerialization.layerJson)))
}
