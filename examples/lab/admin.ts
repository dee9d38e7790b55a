// Metrics, the state of every policy and the dashboard, on a port of their own.
import { Effect, Layer } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { Admin } from "effect-resilience/layers/observability"
import { listenOn } from "./listen.ts"
import * as settings from "./settings.ts"

const Routes = Layer.unwrap(Effect.map(settings.adminToken, (token) => Admin.layer({ title: "Case lab", token })))

const LogAddress = Layer.effectDiscard(HttpServer.addressFormattedWith((url) => Effect.log(`Admin on ${url}`)))

export const AdminServer = LogAddress.pipe(
  Layer.provide(HttpRouter.serve(Routes, { disableLogger: true, disableListenLog: true })),
  Layer.provide(listenOn(settings.adminPort))
)
