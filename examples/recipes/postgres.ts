// A database that slows down must not take the service with it. docs/postgres.md explains each step.
import { PgClient } from "@effect/sql-pg"
import { Duration, Effect, Layer, type Redacted } from "effect"
import { SqlClient, SqlError } from "effect/sql"
import { Deadline, Policy } from "effect-resilience"

export const poolSize = 4

/** A broken constraint is the database working as it should. */
const isRefusedRow = (error: unknown) =>
  SqlError.isSqlError(error) && (error.reason._tag === "UniqueViolation" || error.reason._tag === "ConstraintError")

/** A permit is a connection, so callers wait in the bulkhead's bounded queue and never in the pool's endless one. */
export class Database extends Policy.Service<Database>()("database", {
  timeout: "5 seconds",
  bulkhead: { maxConcurrent: poolSize, maxWait: "100 millis", maxQueue: 2 * poolSize },
  circuitBreaker: {},
  expected: isRefusedRow
}) {}

export const layer = (url: Redacted.Redacted) =>
  Layer.merge(Database.layer, PgClient.layer({ url, maxConnections: poolSize }))

/** PostgreSQL gives up just before we would, which costs no cancel request and works even if this process is gone. */
const limitStatements = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  const remaining = Duration.toMillis(yield* Deadline.remaining)
  // Never 0, which means no limit. `true` ends the setting with the transaction, so the pool's next user is spared it.
  const millis = Math.max(1, Math.floor(remaining - 50))
  yield* sql`SELECT set_config('statement_timeout', ${String(millis)}, true)`
})

/** Every use of the database goes through here. */
export const transaction = <A, E, R>(work: (sql: SqlClient.SqlClient) => Effect.Effect<A, E, R>) =>
  SqlClient.SqlClient.use((sql) => sql.withTransaction(Effect.andThen(limitStatements, work(sql)))).pipe(
    Database.protect
  )

/** Two short transactions, with the remote call between them. While it waits, it holds no connection, permit or lock. */
export const placeOrder = Effect.fn("placeOrder")(function* <E, R>(
  id: string,
  charge: (idempotencyKey: string) => Effect.Effect<string, E, R>
) {
  yield* transaction((sql) => sql`INSERT INTO orders (id) VALUES (${id}) ON CONFLICT DO NOTHING`)
  // An order with no receipt can be placed again after a crash: the key keeps that from charging twice.
  const receipt = yield* charge(`order-${id}`)
  yield* transaction((sql) => sql`UPDATE orders SET receipt = ${receipt} WHERE id = ${id}`)
  return receipt
})
