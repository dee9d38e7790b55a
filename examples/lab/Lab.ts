// The whole service, outermost first. At shutdown each Layer closes before the ones that it was provided.
import { Effect, Layer } from "effect"
import { PolicyFile } from "effect-resilience/layers/config"
import { ResilientServer } from "effect-resilience/layers/http"
import { Observability } from "effect-resilience/layers/observability"
import { AdminServer } from "./admin.ts"
import { CaseRoutes } from "./cases.ts"
import { EventRoutes } from "./events.ts"
import { ExportRoutes, Exports } from "./exports.ts"
import { listenOn } from "./listen.ts"
import { NewCaseRoutes } from "./newCases.ts"
import { NotificationsLayer } from "./outbox.ts"
import { RiskClient, RiskPolicy, Scores } from "./Risk.ts"
import { SharedState } from "./redis.ts"
import * as settings from "./settings.ts"
import { SmsRoutes } from "./sms.ts"

const Routes = Layer.mergeAll(CaseRoutes, NewCaseRoutes, SmsRoutes, ExportRoutes, EventRoutes)

const serverOptions = Effect.gen(function* () {
  const { circuitBreaker } = yield* RiskPolicy
  const riskIsUp = Effect.map(circuitBreaker.state, (state) => state !== "Open" && state !== "ForcedOpen")
  return {
    deadline: "5 seconds",
    // Requests that wait for a hung risk service cost this process little. The floor keeps room for them.
    guard: { maxConcurrent: "adaptive", minLimit: 48 },
    routes: {
      // Serving it costs no more than refusing it.
      "GET /cases/:id": { guard: false },
      "POST /cases": { priority: "high" },
      "POST /exports": { priority: "low" }
    },
    // Not critical: without the risk service, cases go to manual review.
    health: { dependencies: { risk: { check: riskIsUp } } },
    shutdown: { pause: "1 second" },
    router: { disableLogger: true }
  } satisfies ResilientServer.ServeOptions
})

export const Lab = ResilientServer.serve(Routes, serverOptions).pipe(
  Layer.provide(listenOn(settings.port)),
  Layer.provide([Scores.layer, Exports.layer, NotificationsLayer]),
  Layer.provide([RiskPolicy.layer, RiskClient.layer]),
  Layer.provide(SharedState),
  Layer.provide(Layer.unwrap(Effect.map(settings.policyFile, PolicyFile.layer))),
  // Last, so that metrics can be read while the service drains.
  Layer.provide(AdminServer),
  Layer.provide(Observability.layer())
)
