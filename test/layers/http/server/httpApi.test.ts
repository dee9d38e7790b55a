import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { HttpApi, HttpApiBuilder, HttpApiEndpoint, HttpApiGroup, HttpApiMiddleware } from "effect/http-api"
import { Policy } from "effect-resilience"
import { Correlation, Guard, RateLimit, ResilientServer } from "effect-resilience/layers/http"
import { json, onSocket } from "./support.ts"

class Quota extends HttpApiMiddleware.Service<Quota>()("Quota") {}
class Permits extends HttpApiMiddleware.Service<Permits>()("Permits") {}

const Api = HttpApi.make("api").add(
  HttpApiGroup.make("cases").add(
    HttpApiEndpoint.get("id", "/id", { success: Schema.String }).middleware(Quota).middleware(Permits),
    HttpApiEndpoint.get("score", "/score", { success: Schema.Finite })
  )
)

const Handlers = HttpApiBuilder.group(Api, "cases", (handlers) =>
  Effect.map(Policy.make({ name: "risk", circuitBreaker: { initialState: "ForcedOpen" } }), (risk) =>
    handlers
      .handle("id", () => Effect.map(Correlation.Id, String))
      .handle("score", () => risk.protect(Effect.succeed(42)).pipe(ResilientServer.answerErrors))
  )
)

const Routes = HttpApiBuilder.layer(Api).pipe(
  Layer.provide(Handlers),
  Layer.provide([
    Layer.effect(Quota, RateLimit.make({ limit: 1, per: "1 hour" })),
    Layer.effect(Permits, Guard.make({ maxConcurrent: 1 }))
  ])
)

describe("under HttpApi", () => {
  it.live("limits single endpoints, and keeps the error contract and the correlation id", () =>
    Effect.gen(function* () {
      const { send } = yield* onSocket(Routes)
      expect(yield* json(yield* send("/id", { headers: { "x-correlation-id": "abc" } }))).toBe("abc")
      const refused = yield* send("/id")
      expect(refused.headers.get("ratelimit-remaining")).toBe("0")
      expect(yield* json(refused)).toMatchObject({ status: 429, code: "rate-limited" })
      expect(yield* json(yield* send("/score"))).toMatchObject({ status: 503, code: "dependency-unavailable" })
    })
  )
})
