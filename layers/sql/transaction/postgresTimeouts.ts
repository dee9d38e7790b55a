// Has PostgreSQL keep to the time that is left. A cancel request needs a new connection, which an overloaded server may not
// accept, and a process that has died sends none.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import type { Adapter } from "../../../src/extend/index.ts"
import { timeLeft } from "../../internal/timeLeft.ts"

/** Each setting's share of the time left. A wait for a lock ends first, so that it reads as a conflict, not as slowness. */
const settings = [
  { name: "statement_timeout", share: 1 },
  { name: "lock_timeout", share: 0.9 }
]

/** Enough for ROLLBACK, which is under the same limit. To PostgreSQL, 0 would mean no limit. */
const minMillis = 20

/** The largest value that PostgreSQL takes. */
const maxMillis = 2 ** 31 - 1

/** How long the sessions' own limits are remembered. They change only when the server or a role is reconfigured. */
const refreshMillis = 60_000

/** How far the server's timer and ours may differ when both stand for the same moment. */
const skewMillis = 25

const millisPerUnit: Record<string, number> = { ms: 1, s: 1_000, min: 60_000, h: 3_600_000, d: 86_400_000 }

/** Reads a value such as "1500ms" or "2min". "0" means no limit. */
const millisOf = (shown: string): number =>
  Number.parseInt(shown, 10) * (millisPerUnit[shown.replace(/^\d+/, "")] ?? 1) || Number.POSITIVE_INFINITY

/** In one round trip, where the driver can. */
const executeAll = (
  connection: Connection,
  statements: ReadonlyArray<string>
): Effect.Effect<ReadonlyArray<ReadonlyArray<object>>, SqlError> =>
  connection.executeBatch?.(statements.map((statement) => [statement, []])) ??
  Effect.forEach(statements, (statement) => connection.executeUnprepared(statement, [], undefined))

const sessionLimits = new WeakMap<SqlClient, { readonly millis: ReadonlyArray<number>; readonly readAt: number }>()

const readSessionLimits = (
  sql: SqlClient,
  connection: Connection,
  now: number
): Effect.Effect<ReadonlyArray<number>, SqlError> => {
  const known = sessionLimits.get(sql)
  if (known && now - known.readAt < refreshMillis) return Effect.succeed(known.millis)
  const statements = settings.map(({ name }) => `SHOW ${name}`)
  return Effect.map(executeAll(connection, statements), (results) => {
    const millis = results.map(([row = {}]) => millisOf(String(Object.values(row)[0])))
    sessionLimits.set(sql, { millis, readAt: now })
    return millis
  })
}

/**
 * Tightens the timeouts until the transaction ends. If the session's own are tight enough, nothing is sent. It uses SHOW
 * and SET, since after a query such as `SELECT set_config(…)` the body could no longer choose its isolation level.
 */
export const setTimeouts = (sql: SqlClient, attempt: Adapter.Attempt): Effect.Effect<unknown, SqlError> =>
  Effect.withFiber(({ context }) => {
    const left = timeLeft(attempt)
    if (left > maxMillis) return Effect.void
    const [connection] = Context.getUnsafe(context, sql.transactionService)
    return Effect.flatMap(readSessionLimits(sql, connection, attempt.now()), (session) => {
      const statements = settings.flatMap(({ name, share }, index) => {
        const millis = Math.max(minMillis, Math.floor(left * share))
        return millis < (session[index] ?? maxMillis) ? `SET LOCAL ${name} = ${millis}` : []
      })
      return statements.length > 0 ? executeAll(connection, statements) : Effect.void
    })
  })

/**
 * When the server's timeout just beats the policy's, waits for the policy's. The caller then gets the same error either
 * way, and a short deadline is not held against the database.
 */
export const deferToOwnTimeout = (error: unknown, attempt: Adapter.Attempt): Effect.Effect<void> =>
  isSqlError(error) && error.reason._tag === "StatementTimeoutError" && timeLeft(attempt) < skewMillis
    ? Effect.sleep(2 * skewMillis)
    : Effect.void
