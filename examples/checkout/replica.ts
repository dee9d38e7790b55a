// One replica of the payment service. The replicas share the SQLite file LEDGER.
import { createServer } from "node:http"
import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Config, Effect, Layer } from "effect"
import { RpcSerialization, RpcServer } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { Policy } from "effect-resilience"
import { ResilientServer } from "effect-resilience/layers/http"
import { ResilientRpc } from "effect-resilience/layers/rpc"
import { ResilientSql } from "effect-resilience/layers/sql"
import { Payments } from "./Payments.ts"

const Handlers = Payments.toLayer(
  Effect.gen(function* () {
    const sql = yield* SqlClient.SqlClient
    const ledger = yield* Policy.make({ name: "ledger", idempotent: true, retry: {} })
    yield* sql`create table if not exists charges (order_id text primary key, cents integer, receipt text)`
    return {
      Charge: ({ orderId, cents }) =>
        sql<{ receipt: string }>`insert into charges values (${orderId}, ${cents}, ${crypto.randomUUID()})
          on conflict do update set cents = cents returning receipt`.pipe(
          Effect.flatMap((rows) => Effect.orDie(Effect.fromNullishOr(rows[0]))),
          ResilientSql.transaction(ledger),
          Effect.provideService(SqlClient.SqlClient, sql),
          ResilientRpc.answerErrors,
          Effect.catchTag("SqlError", () => new ResilientRpc.DependencyFailed({ timedOut: false, retryable: true }))
        )
    }
  })
)

const Routes = RpcServer.layerHttp({ group: Payments, path: "/rpc", protocol: "http" }).pipe(
  Layer.provide([Handlers, ResilientRpc.layerServer({}), RpcSerialization.layerJson])
)

ResilientServer.serve(Routes, { router: { disableLogger: true } }).pipe(
  Layer.provide([
    SqliteClient.layerConfig({ filename: Config.String("LEDGER") }),
    NodeHttpServer.layerConfig(createServer, { port: Config.Int("PORT"), host: Config.succeed("127.0.0.1") })
  ]),
  Layer.launch,
  NodeRuntime.runMain
)
