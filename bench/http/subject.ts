// The server that bench/server.ts and bench/serverOverload.ts measure. VARIANT picks its middleware.
import { NodeRuntime } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { RateLimit, ResilientServer } from "effect-resilience/layers/http"
import { listenOn } from "../../examples/lab/listen.ts"
import * as settings from "../../examples/lab/settings.ts"

const answer = Effect.map(HttpRouter.params, ({ id }) => HttpServerResponse.jsonUnsafe({ id, status: "open" }))

const computes = (millis: number) =>
  Effect.suspend(() => {
    const until = performance.now() + millis
    while (performance.now() < until);
    return answer
  })

const cpuMicros = Effect.sync(() => {
  const { user, system } = process.cpuUsage()
  return HttpServerResponse.jsonUnsafe(user + system)
})

const Routes = Layer.mergeAll(
  HttpRouter.add("GET", "/at-once/:id", answer),
  HttpRouter.add("GET", "/suspends/:id", Effect.andThen(Effect.yieldNow, answer)),
  HttpRouter.add("GET", "/works/:id", Effect.andThen(Effect.yieldNow, computes(0.25))),
  HttpRouter.add("GET", "/computes/:id", computes(2)),
  HttpRouter.add("GET", "/cpu", cpuMicros)
)

const router = { disableLogger: true }
const Unreachable = RateLimit.middleware({ limit: 1e6, per: "1 second", burst: 1e6 })
const Stamp = HttpRouter.middleware(
  Effect.map((response: HttpServerResponse.HttpServerResponse) =>
    HttpServerResponse.setHeader(response, "x-correlation-id", crypto.randomUUID())
  )
)

const quotaHeaders = {
  "ratelimit-policy": '"requests";q=1000000;w=1',
  ratelimit: '"requests";r=999999;t=1',
  "ratelimit-limit": "1000000",
  "ratelimit-remaining": "999999",
  "ratelimit-reset": "1"
}
const StampQuota = HttpRouter.middleware(
  Effect.map((response: HttpServerResponse.HttpServerResponse) => {
    const stamped = HttpServerResponse.setHeader(response, "x-correlation-id", crypto.randomUUID())
    Object.assign(stamped.headers, quotaHeaders)
    return stamped
  })
)

const variants = {
  bare: HttpRouter.serve(Routes, router),
  stamped: HttpRouter.serve(Layer.provide(Routes, Stamp.layer), router),
  stampedWithQuota: HttpRouter.serve(Layer.provide(Routes, StampQuota.layer), router),
  resilient: ResilientServer.serve(Routes, { router }),
  adaptive: ResilientServer.serve(Routes, {
    router,
    guard: { maxConcurrent: "adaptive" },
    priority: ({ headers }) => (headers["x-urgent"] ? "high" : undefined)
  }),
  limited: ResilientServer.serve(Layer.provide(Routes, Unreachable.layer), { router })
}

export type Variant = keyof typeof variants

variants[process.env.VARIANT as Variant].pipe(Layer.provide(listenOn(settings.port)), Layer.launch, NodeRuntime.runMain)
