// The lab's one dependency, and the policy that guards it.
import { Context, Effect, Layer, Option, Schema } from "effect"
import { FetchHttpClient, HttpClient, HttpClientRequest, HttpClientResponse } from "effect/http"
import { Fallback, Policy } from "effect-resilience"
import { ResilientClient } from "effect-resilience/layers/http"
import { startFakeRisk } from "./fakeRisk.ts"
import * as settings from "./settings.ts"

/** Its numbers are in policies.yml, which can change while the lab runs. */
export class RiskPolicy extends Policy.Service<RiskPolicy>()("risk", { ...Policy.adaptive, idempotent: true }) {}

const fakeUrl = Effect.gen(function* () {
  const fake = yield* Effect.acquireRelease(Effect.promise(startFakeRisk), (fake) => Effect.promise(fake.stop))
  yield* Effect.log(`Fake risk service on ${fake.url}`)
  return fake.url
})

/** An unprotected client that knows the risk service's address. */
export class RiskClient extends Context.Service<RiskClient, HttpClient.HttpClient>()("lab/RiskClient") {
  static readonly layer = Layer.effect(
    RiskClient,
    Effect.gen(function* () {
      const configured = yield* settings.riskUrl
      const url = Option.isSome(configured) ? configured.value : yield* fakeUrl
      return HttpClient.mapRequest(yield* HttpClient.HttpClient, HttpClientRequest.prependUrl(url))
    })
  ).pipe(Layer.provide(FetchHttpClient.layer))
}

const readScore = HttpClientResponse.schemaBodyJson(Schema.Struct({ score: Schema.Finite }))

export const fetchScore = <E>(client: HttpClient.HttpClient.With<E>, id: string) =>
  client.get("/score", { urlParams: { case: id } }).pipe(
    Effect.flatMap(HttpClientResponse.filterStatusOk),
    Effect.flatMap(readScore),
    Effect.map(({ score }) => score)
  )

/** A case's score, or `undefined` when the risk service cannot give one. */
export class Scores extends Context.Service<Scores, (id: string) => Effect.Effect<number | undefined>>()("lab/Scores") {
  static readonly layer = Layer.effect(
    Scores,
    Effect.gen(function* () {
      const client = ResilientClient.withPolicy(yield* RiskClient, yield* RiskPolicy, { sendDeadline: true })
      const unknown = Fallback.value(undefined, { on: ["HttpClientError", "SchemaError"] })
      return (id) => fetchScore(client, id).pipe(Fallback.protect(unknown))
    })
  )
}
