// `node:sqlite` waits for another process's lock synchronously, which stops the event loop and every timeout with it.
// The stores instead ask for the lock without waiting, and sleep between tries.
import * as Context from "effect/Context"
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

const run = (connection: Connection, statement: string) => connection.execute(statement, [], undefined)

/**
 * The same connection and transactions as `sql`. It waits for a lock as long as `sql` would, but asynchronously. The
 * application's own statements are left as they were.
 */
export const withAsyncLockWaits = (sql: SqlClient.SqlClient): Effect.Effect<SqlClient.SqlClient, SqlError> =>
  Effect.map(sql`PRAGMA busy_timeout`.values, ([row]) => {
    const busyTimeout = Number(row?.[0])
    const schedule = Schedule.while(pauses, ({ elapsed }) => elapsed < busyTimeout)
    const retried = <A, E, R>(first: Effect.Effect<A, E, R>, mayRetry: (error: E) => boolean) =>
      // Starting a schedule costs more than most statements, so only one that finds the lock taken does.
      Effect.catchIf(first, mayRetry, () => Effect.retry(first, { while: mayRetry, schedule }))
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
          : retried(
              Effect.scoped(Effect.flatMap(sql.reserve, (connection) => withoutWaiting(connection, use(connection)))),
              isBusy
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

    const withTransaction: SqlClient.SqlClient["withTransaction"] = (work) =>
      Effect.withFiber((fiber) => {
        if (Context.getOrUndefined(fiber.context, sql.transactionService)) return sql.withTransaction(work)
        const begin = fiber.getRef(SqlClient.BeginTransaction)
        let started = false
        const locked = Effect.flatMap(takeWriteLock, () => {
          started = true
          return Effect.provideService(work, SqlClient.BeginTransaction, begin)
        })
        return retried(
          Effect.provideService(sql.withTransaction(locked), SqlClient.BeginTransaction, "BEGIN"),
          (error) => !started && isBusy(error)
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

const isSelect = (template: unknown): boolean => Array.isArray(template) && /^\s*SELECT\b/.test(template[0])

/** `withAsyncLockWaits`, but for reads of a database with a write-ahead log, which no other process's lock holds up. */
export const withAsyncWriteWaits = (sql: SqlClient.SqlClient): Effect.Effect<SqlClient.SqlClient, SqlError> =>
  Effect.gen(function* () {
    const patient = yield* withAsyncLockWaits(sql)
    const [row] = yield* patient`PRAGMA journal_mode`.values
    if (row?.[0] !== "wal") return patient
    const statement = (...args: [never]) => (isSelect(args[0]) ? sql : patient)(...args)
    const client: SqlClient.SqlClient = Object.assign(statement as never, patient, { withoutTransforms: () => client })
    return client
  })
