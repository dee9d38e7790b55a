import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { NodeHttpClient } from "@effect/platform-node"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { checkoutRoutes } from "../../examples/checkout/checkout.ts"
import { startCopy } from "../../examples/lab/demo/copies.ts"
import { json, onSocket } from "../layers/http/server/support.ts"
import { newSqlite, temporaryFolder } from "../support/databases.ts"

const script = fileURLToPath(new URL("../../examples/checkout/replica.ts", import.meta.url))
const orders = 150

it.live(
  "no order is lost or doubled when a replica is killed under load",
  () =>
    Effect.gen(function* () {
      const LEDGER = join(yield* temporaryFolder, "ledger.sqlite")
      const ledger = yield* Layer.build(SqliteClient.layer({ filename: LEDGER }))
      const start = Effect.acquireRelease(
        Effect.promise(() => startCopy(script, { LEDGER })),
        ({ stop }) => Effect.promise(() => stop())
      )
      const replicas = yield* Effect.replicateEffect(start, 3, { concurrency: 3 })
      const { send } = yield* onSocket(checkoutRoutes(replicas.map(({ url }) => `${url}/rpc`)))
      const sql = yield* SqlClient.SqlClient
      yield* sql`insert into stock values ('tea', 450, ${orders})`

      const order = (id: number) => Effect.flatMap(send(`/orders/${id}/tea`, { method: "PUT" }), json)
      const ids = Array.from({ length: orders }, (_, id) => id)
      const killAt = (id: number) => Effect.sync(() => id === 50 && replicas[0]?.stop("SIGKILL"))
      const answers = yield* Effect.forEach(ids, (id) => Effect.andThen(killAt(id), order(id)), { concurrency: 16 })

      const charges = yield* Effect.provide(
        SqlClient.SqlClient.use((sql) => sql`select receipt from charges order by cast(order_id as integer)`),
        ledger
      )
      expect(answers).toEqual(charges)
      expect(yield* sql`select receipt from orders order by cast(id as integer)`).toEqual(charges)
      expect(yield* sql`select remaining from stock`).toEqual([{ remaining: 0 }])
      expect([yield* order(7), yield* order(orders)]).toMatchObject([answers[7], { code: "sold-out" }])
    }).pipe(Effect.provide([newSqlite, NodeHttpClient.layerUndici])),
  60_000
)
