import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { redactQueries } from "../redactedQueries.ts"

/** By default Effect copies a whole context on the ninth addition to it, and a request makes about a dozen. */
const additionsBeforeCopy = 24

/** The same server, with the context that each request starts from prepared once. */
export const withServerContext: Layer.Layer<HttpServer.HttpServer, never, HttpServer.HttpServer> = Layer.effect(
  HttpServer.HttpServer,
  HttpServer.HttpServer.useSync((server) =>
    HttpServer.make({
      address: server.address,
      serve: (app, middleware) =>
        Effect.updateContext(
          server.serve(app, middleware as HttpMiddleware.HttpMiddleware),
          (context: Context.Context<Scope.Scope>) =>
            Context.makeUnsafe<unknown>(redactQueries(context).mapUnsafe, { maxDepth: additionsBeforeCopy })
        )
    })
  )
)
