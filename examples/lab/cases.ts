import { Effect, Layer, Schema } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Scores } from "./Risk.ts"

const caseId = Effect.map(HttpRouter.schemaPathParams(Schema.Struct({ id: Schema.String })), ({ id }) => id)

const highestApprovedScore = 70

const decide = (score: number | undefined) => {
  if (score === undefined) return "manual-review"
  return score <= highestApprovedScore ? "approved" : "rejected"
}

const getCase = Effect.map(caseId, (id) => HttpServerResponse.jsonUnsafe({ id, status: "open" }))

const getDecision = Effect.gen(function* () {
  const scoreOf = yield* Scores
  return HttpServerResponse.jsonUnsafe({ decision: decide(yield* scoreOf(yield* caseId)) })
})

export const CaseRoutes = Layer.mergeAll(
  HttpRouter.add("GET", "/cases/:id", getCase),
  HttpRouter.add("GET", "/cases/:id/decision", getDecision)
)
