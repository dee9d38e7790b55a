// `node:sqlite` waits for another process's lock synchronously, which stops the event loop and every timeout with it.
// The stores instead ask for the lock without waiting, and sleep between tries.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as SqlClient from "effect/sql/SqlClient"
import type { Borrower, Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"

/** Most locks are gone in a millisecond or two. The cap keeps a waiter from missing the gaps between a busy writer's. */
const pauses = Schedule.min([Schedule.exponential("1 millis"), Schedule.spaced("20 millis")])

const isBusy = (error: unknown): boolean => isSqlError(error) && error.reason._tag === "LockTimeoutError"

const run = (connection: Connection, statement: string) => connection.executeValuesUnprepared(statement, [])

/**
 * The same connection and transactions as `sql`. It waits for a lock as long as `sql` would, but asynchronously. The
 * application's own statements are left as they were.
 */
export const withAsyncLockWaits = (sql: SqlClient.SqlClient): Effect.Effect<SqlClient.SqlClient, SqlError> =>
  Effect.map(sql`PRAGMA busy_timeout`.values, ([row]) => {
    const busyTimeout = Number(row?.[0])
    const schedule = Schedule.while(pauses, ({ elapsed }) => elapsed < busyTimeout)
    const currentTransaction = Effect.serviceOption(sql.transactionService)

    const withoutWaiting = <A, E, R>(connection: Connection, statement: Effect.Effect<A, E, R>) =>
      Effect.acquireUseRelease(
        run(connection, "PRAGMA busy_timeout = 0"),
        () => statement,
        () => run(connection, `PRAGMA busy_timeout = ${busyTimeout}`)
      )

    const transactionConnection = Effect.flatMap(sql.transactionService, SqlClient.activeTransactionConnection)

    const borrow: Borrower = (use) =>
      Effect.flatMap(currentTransaction, (transaction) =>
        Option.isSome(transaction)
          ? Effect.flatMap(SqlClient.activeTransactionConnection(transaction.value), use)
          : sql.reserve.pipe(
              Effect.flatMap((connection) => withoutWaiting(connection, use(connection))),
              Effect.scoped,
              Effect.retry({ while: isBusy, schedule })
            )
      )

    // The client's `BEGIN IMMEDIATE` would wait. So it begins with no lock, and that empty transaction is replaced here.
    const takeWriteLock = Effect.flatMap(transactionConnection, (connection) =>
      run(connection, "ROLLBACK").pipe(
        Effect.andThen(withoutWaiting(connection, run(connection, "BEGIN IMMEDIATE"))),
        Effect.tapError(() => run(connection, "BEGIN")),
        Effect.uninterruptible
      )
    ) as Effect.Effect<unknown, SqlError>

    const withTransaction: SqlClient.SqlClient["withTransaction"] = Effect.fnUntraced(function* (work) {
      if (Option.isSome(yield* currentTransaction)) return yield* sql.withTransaction(work)
      const begin = yield* SqlClient.BeginTransaction
      let started = false
      return yield* takeWriteLock.pipe(
        Effect.andThen(() => {
          started = true
          return Effect.provideService(work, SqlClient.BeginTransaction, begin)
        }),
        sql.withTransaction,
        Effect.provideService(SqlClient.BeginTransaction, "BEGIN"),
        Effect.retry({ while: (error) => !started && isBusy(error), schedule })
      )
    })

    const spanAttributes = [["db.system.name", "sqlite"]] as const
    const statements = Statement.make(sql.reserve, Statement.makeCompilerSqlite(), spanAttributes, undefined, borrow)
    const client: SqlClient.SqlClient = Object.assign(statements, {
      ...sql,
      ...statements,
      withTransaction,
      withoutTransforms: () => client
    })
    return client
  })
