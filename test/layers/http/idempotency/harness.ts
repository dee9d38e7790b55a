import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import { NodeHttpServer } from "@effect/platform-node"
import { Context, Effect, Layer, Logger, Option, Schedule } from "effect"
import { HttpRouter, HttpServer, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Idempotency, IdempotencyStore } from "effect-resilience/layers/http"

export const caller = (request: HttpServerRequest.HttpServerRequest) => request.headers["x-user"] ?? "anonymous"

export const silently = Effect.provide(Logger.layer([]))

export interface Sent extends Omit<RequestInit, "headers"> {
  readonly path?: string
  readonly headers?: Record<string, string>
}

const toRequest = (origin: string, key: string | undefined, { path = "/charges", headers, ...init }: Sent) =>
  new Request(origin + path, {
    method: "POST",
    body: init.method === "GET" ? null : "{}",
    headers: { ...(key === undefined ? {} : { "idempotency-key": key }), ...headers },
    ...init
  })

const read = async (response: Response) => {
  const text = await response.text()
  const json = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : undefined
  const replayed = response.headers.get("idempotent-replayed") === "true"
  return { status: response.status, headers: response.headers, text, json, code: json?.code, replayed }
}

/** Gives an effect the test's store or, if the test has none, a new one in memory. */
const withStore = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.flatMap(Effect.serviceOption(IdempotencyStore.IdempotencyStore), (store) =>
    Effect.provide(
      effect,
      Option.isSome(store) ? IdempotencyStore.layer(Effect.succeed(store.value)) : IdempotencyStore.layerMemory()
    )
  )

/** One replica with no socket, so that it runs under TestClock. Gives the function that sends it a request. */
export const replica = <E, R>(
  handler: Effect.Effect<HttpServerResponse.HttpServerResponse, E, R>,
  options: Partial<Idempotency.Options> = {}
) =>
  Effect.map(
    withStore(Idempotency.make({ caller, ...options })),
    (keyed) =>
      (key: string | undefined, sent: Sent = {}) => {
        const request = HttpServerRequest.fromWeb(toRequest("http://localhost", key, sent))
        return keyed(handler).pipe(
          Effect.provideService(HttpServerRequest.HttpServerRequest, request),
          Effect.flatMap((response) => Effect.promise(() => read(HttpServerResponse.toWeb(response)))),
          Effect.scoped
        )
      }
  )

export const loopback = NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })

/** The function that sends requests to a server on a real socket. Interrupting a request disconnects it. */
export const connect = <A, E, R>(server: Layer.Layer<A, E, R>) =>
  Effect.map(withStore(Layer.build(Layer.provideMerge(server, Layer.fresh(loopback)))), (context) => {
    const origin = HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address)
    return (key: string | undefined, sent: Sent = {}) =>
      Effect.promise((signal) => fetch(toRequest(origin, key, sent), { signal }).then(read))
  })

export const serve = <A, E, R>(routes: Layer.Layer<A, E, R>) =>
  connect(HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }))

/** A handler that answers 201 with the number of its run, after `work`. */
export const counting = <E = never, R = never>(
  work: (run: number) => Effect.Effect<unknown, E, R> = () => Effect.void
) => {
  const state = {
    runs: 0,
    handler: Effect.suspend(() => {
      const run: number = ++state.runs
      return Effect.as(work(run), HttpServerResponse.jsonUnsafe({ run }, { status: 201 }))
    }) as Effect.Effect<HttpServerResponse.HttpServerResponse, E, R>
  }
  return state
}

/** Repeats, in real time, until the result passes. */
export const eventually = <A, E, R>(effect: Effect.Effect<A, E, R>, passes: (result: A) => boolean) =>
  Effect.repeat(effect, { until: passes, schedule: Schedule.spaced("10 millis") })

export const storedFile = (name: string) =>
  readFileSync(new URL(`../../../fixtures/formats/${name}`, import.meta.url), "utf8")

export const storedSample = (name: string) => JSON.parse(storedFile(`${name}.json`))
