import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer, Redacted } from "effect"
import type { SqlClient, SqlError } from "effect/sql"
import { describe } from "vitest"
import { describeWithPostgres, type PostgresServer } from "./postgres.ts"

export type Database = Layer.Layer<SqlClient.SqlClient, SqlError.SqlError>

export const temporaryFolder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "effect-resilience-"))),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

/** Each build of these Layers is a new, empty database. */
export const newSqlite: Database = Layer.unwrap(
  Effect.map(temporaryFolder, (folder) => SqliteClient.layer({ filename: join(folder, "test.sqlite") }))
)

export const newPostgres = (postgres: () => PostgresServer, options: PgClient.PgPoolConfig = {}): Database =>
  Layer.unwrap(
    Effect.map(
      Effect.promise(() => postgres().createDatabase()),
      (url) => PgClient.layer({ url: Redacted.make(url), ...options })
    )
  )

/** One suite on both databases. `postgres` is for the tests that only a server can have. */
export const describeDatabases = (
  title: string,
  suite: (database: Database, postgres?: () => PostgresServer) => void
) => {
  describe(`${title} on SQLite`, () => suite(newSqlite))
  describeWithPostgres(`${title} on PostgreSQL`, (postgres) => suite(newPostgres(postgres), postgres))
}
