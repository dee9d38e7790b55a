import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"

/**
 * Effect copies the whole of a context on the ninth addition to it, and a request makes about a dozen. This gives the
 * server's context room for them all.
 */
export const roomyServer: Layer.Layer<HttpServer.HttpServer, never, HttpServer.HttpServer> = Layer.effect(
  HttpServer.HttpServer,
  HttpServer.HttpServer.useSync((server) =>
    HttpServer.make({
      address: server.address,
      serve: (app, middleware) =>
        Effect.updateContext(
          server.serve(app, middleware as HttpMiddleware.HttpMiddleware),
          (context: Context.Context<Scope.Scope>) => Context.makeUnsafe<unknown>(context.mapUnsafe, { maxDepth: 24 })
        )
    })
  )
)
