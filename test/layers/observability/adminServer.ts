import { createServer } from "node:http"
import { NodeHttpServer } from "@effect/platform-node"
import { Context, Effect, Layer } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { Admin } from "effect-resilience/layers/observability"

/** Serves the admin routes on loopback for the life of the scope. */
export const serveAdmin = Effect.fnUntraced(function* (options?: Admin.Options, port = 0) {
  const routes = HttpRouter.serve(Admin.layer(options), { disableLogger: true, disableListenLog: true })
  const server = createServer()
  const listening = NodeHttpServer.layer(() => server, { host: "127.0.0.1", port })
  const context = yield* Layer.build(Layer.provideMerge(routes, listening))
  yield* Effect.addFinalizer(() => Effect.sync(() => server.closeAllConnections()))
  const url = HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address)
  const request = (path: string, init?: RequestInit) =>
    Effect.promise(async () => {
      const response = await fetch(url + path, init)
      const text = await response.text()
      const json = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : undefined
      return { status: response.status, text, json }
    })
  return { url, request, server }
})
