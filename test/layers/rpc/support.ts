// An RPC server on a loopback port, and a client of it, over either transport.
import { createServer } from "node:http"
import { NodeHttpClient, NodeHttpServer, NodeSocket } from "@effect/platform-node"
import { Context, Effect, Exit, Layer, Scope } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { type Rpc, RpcClient, type RpcGroup, RpcSerialization, RpcServer } from "effect/rpc"
import { ResilientRpc } from "effect-resilience/layers/rpc"

export const protocols = ["http", "websocket"] as const
export type Protocol = (typeof protocols)[number]

export const connect = <Rpcs extends Rpc.Any>(group: RpcGroup.RpcGroup<Rpcs>, protocol: Protocol, url: string) => {
  const transport =
    protocol === "http"
      ? RpcClient.layerProtocolHttp({ url }).pipe(Layer.provide(NodeHttpClient.layerFetch))
      : RpcClient.layerProtocolSocket().pipe(Layer.provide(NodeSocket.layerWebSocket(url.replace("http", "ws"))))
  const services = Layer.merge(Layer.provide(transport, RpcSerialization.layerNdjson), ResilientRpc.layerClient)
  return Effect.flatMap(Layer.build(Layer.fresh(services)), (context) =>
    Effect.provide(RpcClient.make(group), context as Context.Context<unknown>)
  )
}

export const serve = Effect.fnUntraced(function* <Rpcs extends Rpc.Any>(
  group: RpcGroup.RpcGroup<Rpcs>,
  handlers: Layer.Layer<Rpc.ToHandler<Rpcs>>,
  protocol: Protocol,
  options: ResilientRpc.ServerOptions = {}
) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const node = createServer()
  const sockets = new Set<{ destroy(): void }>()
  node.on("connection", (socket) => sockets.add(socket))
  const routes = RpcServer.layerHttp({ group, path: "/rpc", protocol }).pipe(
    Layer.provide([handlers, ResilientRpc.layerServer(options), RpcSerialization.layerNdjson])
  )
  const server = HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layer(() => node, { port: 0, host: "127.0.0.1" }))
  )
  const built = yield* Layer.buildWithScope(Layer.fresh(server as Layer.Layer<HttpServer.HttpServer, unknown>), scope)
  const url = `${HttpServer.formatAddress(Context.get(built, HttpServer.HttpServer).address)}/rpc`
  /** As if the process had died. */
  const crash = Effect.suspend(() => {
    for (const socket of sockets) socket.destroy()
    return Scope.close(scope, Exit.void)
  })
  yield* Effect.addFinalizer(() => crash)
  return { url, crash, client: yield* connect(group, protocol, url) }
})
