// What the SQL stores have in common.
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Migrator from "effect/sql/Migrator"
import * as SqlClient from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { InvalidPolicy } from "../../src/Errors.ts"
import { type Field, problem } from "../../src/extend/Options.ts"
import { text } from "./options.ts"
import { withAsyncWriteWaits } from "./sqliteLocks.ts"

/** PostgreSQL cuts names off at 63 bytes, and those of indexes and the migrations table are made from this one. */
export const tableName: Field<string> = text(
  "up to 40 lower-case letters, digits and underscores",
  /^[a-z_][a-z0-9_]{0,39}$/
)

/**
 * The application's client, which shares its transactions but not its renaming of columns. On SQLite its statements and
 * transactions wait for a lock without stopping the event loop.
 */
export const supportedClient = (
  name: string
): Effect.Effect<SqlClient.SqlClient, InvalidPolicy | SqlError, SqlClient.SqlClient> =>
  Effect.gen(function* () {
    const sql = (yield* SqlClient.SqlClient).withoutTransforms()
    if (isPostgres(sql)) return sql
    if (sql.onDialectOrElse({ sqlite: () => true, orElse: () => false })) return yield* withAsyncWriteWaits(sql)
    return yield* new InvalidPolicy({ policy: name, problems: [problem("driver", sql.driver, "SQLite or PostgreSQL")] })
  })

export const isPostgres = (sql: SqlClient.SqlClient): boolean =>
  sql.onDialectOrElse({ pg: () => true, orElse: () => false })

/** Longer than any of our migrations takes by itself. */
const slowMigration = "5 seconds"

/**
 * Runs those `migrations` that `table` does not list yet. Their names start with a number, as in `0001_create_table`.
 * Effect's Migrator takes an exclusive lock even if it has nothing to do, and so would wait for the end of a `pg_dump`.
 */
export const migrate = (
  sql: SqlClient.SqlClient,
  table: string,
  migrations: Record<string, Effect.Effect<unknown, SqlError>>
): Effect.Effect<void, SqlError | Migrator.MigrationError> =>
  Effect.gen(function* () {
    const found = yield* isPostgres(sql)
      ? sql`SELECT 1 WHERE to_regclass(quote_ident(${table})) IS NOT NULL`
      : sql`SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ${table}`
    const [applied] = found.length === 0 ? [] : yield* sql`SELECT MAX(migration_id) AS id FROM ${sql(table)}`
    if (Object.keys(migrations).every((name) => Number.parseInt(name, 10) <= Number(applied?.id ?? 0))) return

    const warning = `The migrations in ${table} are waiting for a lock. A backup or a long transaction may hold it.`
    yield* Effect.forkScoped(Effect.delay(Effect.logWarning(warning), slowMigration))
    const loader = Migrator.fromRecord(Record.map(migrations, Effect.asVoid))
    yield* Effect.provideService(Migrator.make({})({ table, loader }), SqlClient.SqlClient, sql)
  }).pipe(Effect.scoped)
