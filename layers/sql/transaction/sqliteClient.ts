import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BeginTransaction, type SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { withAsyncLockWaits } from "../../internal/sqliteLocks.ts"

const clients = new WeakMap<SqlClient, SqlClient>()

const isReadOnly = (sql: SqlClient): boolean =>
  Predicate.hasProperty(sql, "config") && Predicate.hasProperty(sql.config, "readonly") && sql.config.readonly === true

/**
 * `node:sqlite` stops the event loop, and so every timeout, while it waits for the write lock. This gives a client that
 * does not, wherever a transaction would begin by taking that lock.
 */
export const nonBlockingClient = (sql: SqlClient): Effect.Effect<SqlClient, SqlError> =>
  Effect.withFiber((fiber) => {
    const begin = fiber.getRef(BeginTransaction) ?? (isReadOnly(sql) ? "BEGIN" : "BEGIN IMMEDIATE")
    if (sql.driver !== "sqlite-node" || !/\bimmediate\b/i.test(begin)) return Effect.succeed(sql)
    const known = clients.get(sql)
    if (known) return Effect.succeed(known)
    return Effect.tap(withAsyncLockWaits(sql), (client) => Effect.sync(() => clients.set(sql, client)))
  })
