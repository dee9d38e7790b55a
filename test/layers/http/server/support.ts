import { createServer, type RequestOptions, request, type Server } from "node:http"
import { connect, type Socket } from "node:net"
import { NodeHttpServer } from "@effect/platform-node"
import { Context, Effect, Exit, Layer, Logger, Option, References, Schedule, Scope } from "effect"
import { HttpEffect, HttpRouter, HttpServer, HttpServerRequest, HttpServerResponse } from "effect/http"
import { ResilientServer } from "effect-resilience/layers/http"

// biome-ignore lint/suspicious/noExplicitAny: routes of every shape
type Routes = Layer.Layer<never, unknown, any>

export const ok = HttpServerResponse.text("ok")

export const post = { method: "POST" }

/** Lets every fiber and promise that can go on do so. */
export const settle = Effect.promise(() => new Promise((resolve) => setImmediate(() => setImmediate(resolve))))

export const json = (response: Response) => Effect.promise(() => response.json())
export const text = (response: Response) => Effect.promise(() => response.text())

export const captureLogs = () => {
  const lines: Array<{ text: string; level: string; annotations: Record<string, unknown> }> = []
  const logger = Logger.make(({ message, cause, logLevel: level, fiber }) => {
    lines.push({ text: `${message} ${cause}`, level, annotations: fiber.getRef(References.CurrentLogAnnotations) })
  })
  return { lines, layer: Logger.layer([logger]) }
}

/** The routes with no socket, on the test's clock. A `peer` header stands for the address that a request came from. */
export const inMemory = Effect.fnUntraced(function* (routes: Routes, options: ResilientServer.Options = {}) {
  const app = yield* HttpRouter.toHttpEffect(Layer.provide(routes, ResilientServer.layer(options)))
  const fromPeer = Effect.updateService(app, HttpServerRequest.HttpServerRequest, (request) => {
    const peer = Option.some(request.headers.peer ?? "192.0.2.1")
    return request.modify({ remoteAddress: peer, peerAddress: peer })
  })
  const handler = HttpEffect.toWebHandlerWith(yield* Effect.context<never>())(fromPeer as never)
  const begin = (path: string, init?: RequestInit) => handler(new Request(`http://service.test${path}`, init))
  return {
    send: (path: string, init?: RequestInit) => Effect.promise(() => begin(path, init)),
    /** Sends now, and gives the way to wait for the response. */
    begin: (path: string, init?: RequestInit) =>
      Effect.suspend(() => {
        const response = begin(path, init)
        return Effect.as(
          settle,
          Effect.promise(() => response)
        )
      })
  }
}) as (
  routes: Routes,
  options?: ResilientServer.Options
) => Effect.Effect<
  {
    send(path: string, init?: RequestInit): Effect.Effect<Response>
    begin(path: string, init?: RequestInit): Effect.Effect<Effect.Effect<Response>>
  },
  unknown,
  Scope.Scope
>

export const get = (path: string, headers = "") => `GET ${path} HTTP/1.1\r\nHost: service.test\r\n${headers}\r\n`

/** The routes on a loopback port. */
export const onSocket = Effect.fnUntraced(function* (
  routes: Routes,
  options: ResilientServer.ServeOptions = {},
  { node = createServer(), port = 0 }: { node?: Server; port?: number } = {}
) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const server = ResilientServer.serve(routes, {
    shutdown: { pause: 0, grace: 0 },
    router: { disableLogger: true, disableListenLog: true },
    ...options
  }).pipe(Layer.provideMerge(NodeHttpServer.layer(() => node, { port, host: "127.0.0.1" })))
  const built = yield* Layer.buildWithScope(server as Layer.Layer<HttpServer.HttpServer>, scope)
  const url = HttpServer.formatAddress(Context.get(built, HttpServer.HttpServer).address)
  /** A client that sends these bytes, and reads nothing until it is told to. */
  const raw = (bytes: string, localAddress = "127.0.0.1") =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const socket = connect({ port: Number(new URL(url).port), host: "127.0.0.1", localAddress }).pause()
        socket.on("error", () => {}).write(bytes)
        return socket
      }),
      (socket) => Effect.sync(() => socket.destroy())
    )
  return {
    url,
    send: (path: string, init?: RequestInit) => Effect.promise(() => fetch(url + path, init)),
    /** The status that a client at this loopback address gets. */
    statusFrom: (localAddress: string, path: string, init?: RequestOptions) =>
      Effect.callback<number | undefined>((resume) => {
        request(url + path, { localAddress, agent: false, ...init }, (response) => {
          resume(Effect.succeed(response.statusCode))
          response.destroy()
        })
          .on("error", (error) => resume(Effect.die(error)))
          .end()
      }),
    close: Scope.close(scope, Exit.void),
    raw,
    /** A client that sends a request and then reads nothing. */
    stall: (path: string) => raw(get(path))
  }
})

/** All that a raw client receives until its connection closes. */
export const received = (socket: Socket) =>
  Effect.callback<string>((resume) => {
    let all = ""
    socket.on("data", (bytes) => {
      all += bytes
    })
    socket.once("close", () => resume(Effect.succeed(all))).resume()
  })

/** The start of a POST that promises more of a body than it sends. */
export const partialPost = (path: string, length = 10, headers = "") =>
  `POST ${path} HTTP/1.1\r\nHost: service.test\r\nContent-Length: ${length}\r\n${headers}\r\n--`

/** For real time: polls, for at most 20 s. */
export const until = <E>(condition: Effect.Effect<boolean, E>) =>
  condition.pipe(
    Effect.repeat({ until: (met) => met, schedule: Schedule.spaced("10 millis") }),
    Effect.timeout("20 seconds")
  )
