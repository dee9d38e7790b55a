import { Effect, Layer, Option, Schema } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { WorkQueue } from "effect-resilience"
import { Problem } from "effect-resilience/layers/http"

export class Exports extends WorkQueue.Service<Exports, { readonly rows: number }, never>()("exports", {
  workers: 5,
  maxQueue: 20
}) {}

/** Stands in for a long query. */
const buildExport = Effect.sleep("2 seconds").pipe(
  Effect.andThen(Effect.log("Export finished")),
  Effect.as({ rows: 1_000 })
)

// A full queue fails with BulkheadFull, which the server answers as a 503 problem.
const startExport = Effect.gen(function* () {
  const { id } = yield* (yield* Exports).submit(buildExport)
  return HttpServerResponse.jsonUnsafe({ id }, { status: 202, headers: { location: `/exports/${id}` } })
})

const unknownExport = Problem.respond({
  status: 404,
  code: "no-such-export",
  title: "No such export",
  retryable: false
})

const getExport = Effect.gen(function* () {
  const { id } = yield* HttpRouter.schemaPathParams(Schema.Struct({ id: Schema.String }))
  const found = yield* (yield* Exports).status(id)
  if (Option.isNone(found)) return yield* unknownExport
  const job = found.value
  const result = job._tag === "Succeeded" ? job.value : undefined
  return HttpServerResponse.jsonUnsafe({ id, status: job._tag.toLowerCase(), result })
})

export const ExportRoutes = Layer.mergeAll(
  HttpRouter.add("POST", "/exports", startExport),
  HttpRouter.add("GET", "/exports/:id", getExport)
)
