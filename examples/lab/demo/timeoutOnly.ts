// The lab's two GET routes as they are usually written: a timeout, and nothing else.
import { NodeRuntime } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { HttpRouter } from "effect/http"
import { CaseRoutes } from "../cases.ts"
import { listenOn } from "../listen.ts"
import { fetchScore, RiskClient, Scores } from "../Risk.ts"
import * as settings from "../settings.ts"

const TimedScores = Layer.effect(
  Scores,
  RiskClient.useSync(
    (client) => (id: string) =>
      fetchScore(client, id).pipe(
        Effect.timeout("800 millis"),
        Effect.orElseSucceed(() => undefined)
      )
  )
)

HttpRouter.serve(CaseRoutes, { disableLogger: true }).pipe(
  Layer.provide([listenOn(settings.port), TimedScores]),
  Layer.provide(RiskClient.layer),
  Layer.launch,
  NodeRuntime.runMain
)
