// The process that gets killed. It takes orders under idempotency keys, and tells a dependency through an outbox.
import { createServer } from "node:http"
import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { Effect, Layer, Random, Schedule, Schema } from "effect"
import { FetchHttpClient, HttpBody, HttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { SqlClient } from "effect/sql"
import { Policy } from "effect-resilience"
import { Idempotency } from "effect-resilience/layers/http"
import { Outbox, OutboxStore } from "effect-resilience/layers/outbox"
import { SqlIdempotency } from "effect-resilience/layers/sql"
import { databaseAt } from "./database.ts"

const [database = "", dependency = ""] = process.argv.slice(2)

class Dependency extends Policy.Service<Dependency>()("dependency", {
  circuitBreaker: { window: { consecutive: 3 }, openFor: "50 millis" }
}) {}

class Notices extends Outbox.Service<Notices>()("notices", {
  schema: Schema.String,
  policy: Dependency,
  schedule: Schedule.spaced("50 millis"),
  maxDepth: 1_000_000,
  deliver: (id, { key }) =>
    HttpClient.post(dependency, { headers: { "idempotency-key": key }, body: HttpBody.text(id) })
}) {}

/** Widens the gaps in which a kill does harm. */
const dawdle = Effect.flatMap(Random.nextBetween(0, 4), Effect.sleep)

// The table has no unique constraint, so a second run of a key would show as a second row.
const order = HttpRouter.add("POST", "/orders", (request) =>
  Effect.gen(function* () {
    const sql = yield* SqlClient.SqlClient
    const id = crypto.randomUUID()
    yield* sql`INSERT INTO orders VALUES (${request.headers["idempotency-key"]}, ${id})`
    yield* Effect.all([dawdle, Notices.send(id), dawdle])
    return HttpServerResponse.text(id, { status: 201 })
  })
).pipe(Layer.provide(Idempotency.middleware({ caller: () => "", lease: "1 second", maxWait: 0 }).layer))

// Outside a transaction, the outbox is the policy's fallback.
const notice = HttpRouter.add("POST", "/notices", ({ headers: { id = "" } }) =>
  Effect.map(Notices.send(id), ({ _tag }) => HttpServerResponse.text(id, { status: _tag === "Accepted" ? 202 : 200 }))
)

const stats = HttpRouter.add(
  "GET",
  "/outbox",
  Notices.use((outbox) => Effect.flatMap(outbox.stats, HttpServerResponse.json))
)

HttpRouter.serve(Layer.mergeAll(order, notice, stats), { disableLogger: true }).pipe(
  Layer.provide([Notices.layer, SqlIdempotency.layer()]),
  Layer.provide([Dependency.layer, OutboxStore.layerSql({ lease: "1 second", pollEvery: "50 millis" })]),
  Layer.provide([databaseAt(database), FetchHttpClient.layer]),
  Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })),
  Layer.launch,
  NodeRuntime.runMain
)
