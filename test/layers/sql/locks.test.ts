import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { OutboxStore } from "effect-resilience/layers/outbox"
import { SqlIdempotency } from "effect-resilience/layers/sql"
import { supportedClient } from "../../../layers/internal/sql.ts"
import { newPostgres, temporaryFolder } from "../../support/databases.ts"
import { describeWithPostgres } from "../../support/postgres.ts"

const stores = () => Layer.build(Layer.merge(SqlIdempotency.layer(), OutboxStore.layerSql()))

/** A file with the stores' tables, whose write lock another connection holds. */
const lockedFile = Effect.fnUntraced(function* (busyTimeout: number, disableWAL = false) {
  const filename = join(yield* temporaryFolder, "locked.sqlite")
  const context = yield* Layer.build(SqliteClient.layer({ filename, busyTimeout, disableWAL }))
  yield* Effect.provide(Effect.scoped(stores()), context)
  const other = yield* Effect.acquireRelease(
    Effect.sync(() => new DatabaseSync(filename)),
    (database) => Effect.sync(() => database.close())
  )
  other.exec("CREATE TABLE notes (text TEXT); BEGIN IMMEDIATE")
  return {
    context,
    other,
    sql: yield* Effect.provide(supportedClient("test"), context),
    unlock: () => other.exec("COMMIT")
  }
})

// The lock is released from this event loop, so a wait that stopped the loop could only fail.
it.live("a store starts, and waits for SQLite's write lock with the event loop running", () =>
  Effect.gen(function* () {
    const { context, sql, unlock } = yield* lockedFile(20_000)
    const app = yield* Effect.provide(SqlClient.SqlClient, context)
    yield* Effect.provide(stores(), context)
    const writes = [
      sql`INSERT INTO notes VALUES ('alone')`,
      sql.withTransaction(app.withTransaction(app`INSERT INTO notes VALUES ('nested')`)),
      Effect.flip(sql.withTransaction(Effect.andThen(sql`INSERT INTO notes VALUES ('undone')`, Effect.fail("undo"))))
    ]
    const waiting = yield* Effect.forkChild(Effect.all(writes, { concurrency: "unbounded" }))
    yield* Effect.sleep(50)
    expect(yield* app`SELECT text FROM notes`).toEqual([])
    unlock()
    yield* Fiber.join(waiting)
    expect(yield* app`SELECT text FROM notes ORDER BY text`.values).toEqual([["alone"], ["nested"]])
    expect(yield* app`PRAGMA busy_timeout`.values).toEqual([[20_000]])
  })
)

it.live("a store gives up on SQLite's write lock after the client's busyTimeout", () =>
  Effect.gen(function* () {
    const { sql } = yield* lockedFile(30)
    const write = sql`INSERT INTO notes VALUES ('late')`
    const errors = yield* Effect.forEach([write, sql.withTransaction(write)], Effect.flip)
    expect(errors.map(({ reason }) => reason._tag)).toEqual(["LockTimeoutError", "LockTimeoutError"])
  })
)

it.live("without a write-ahead log, a store's read waits for a writer with the event loop running", () =>
  Effect.gen(function* () {
    const { sql, other, unlock } = yield* lockedFile(20_000, true)
    other.exec("COMMIT; BEGIN EXCLUSIVE")
    const reading = yield* Effect.forkChild(sql`SELECT 1 FROM sqlite_master LIMIT 1`.values, { startImmediately: true })
    unlock()
    expect(yield* Fiber.join(reading)).toEqual([[1]])
  })
)

describeWithPostgres("on PostgreSQL", (postgres) => {
  it.live("a store starts while every table is locked as pg_dump locks it", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      yield* Effect.scoped(stores())
      const tables = yield* sql<{ name: string }>`SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'`
      const locked = yield* Deferred.make<void>()
      yield* Effect.forEach(tables, ({ name }) => sql`LOCK TABLE ${sql(name)} IN ACCESS SHARE MODE`).pipe(
        Effect.andThen(Deferred.succeed(locked, undefined)),
        Effect.andThen(Effect.never),
        sql.withTransaction,
        Effect.forkScoped
      )
      yield* Deferred.await(locked)
      expect((yield* Effect.timeoutOption(stores(), "10 seconds"))._tag).toBe("Some")
    }).pipe(Effect.scoped, Effect.provide(newPostgres(postgres)))
  )
})
