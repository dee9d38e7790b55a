// The outbox's table. docs/stored-formats.md describes its columns.
import * as Effect from "effect/Effect"
import type { MigrationError } from "effect/sql/Migrator"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { isPostgres, migrate } from "../internal/sql.ts"

/**
 * Version 0.1.0 made the same table and indexes, and listed migration 1 under `_extras`. So its stores need no change,
 * and its replicas can share one with ours during an upgrade.
 */
export const createTable = (sql: SqlClient, name: string): Effect.Effect<void, SqlError | MigrationError> => {
  const type = (postgres: string, sqlite: string) => sql.literal(isPostgres(sql) ? postgres : sqlite)
  const time = type("TIMESTAMPTZ", "DATETIME")
  const index = (suffix: string) => sql`INDEX IF NOT EXISTS ${sql(`idx_${name}_${suffix}`)} ON ${sql(name)}`
  return migrate(sql, `${name}_extras`, {
    "0001_create_table": Effect.all([
      sql`CREATE TABLE IF NOT EXISTS ${sql(name)} (
        sequence ${type("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")},
        id TEXT NOT NULL,
        queue_name TEXT NOT NULL,
        element TEXT NOT NULL,
        state TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        last_failure TEXT,
        visible_at ${time} NOT NULL,
        acquired_at ${time},
        acquired_by ${type("UUID", "TEXT")},
        created_at ${time} NOT NULL,
        updated_at ${time} NOT NULL
      )`,
      sql`CREATE UNIQUE ${index("id")} (id, queue_name)`,
      sql`CREATE ${index("take")} (queue_name, visible_at) WHERE state = 'pending'`,
      sql`CREATE ${index("state")} (queue_name, state, created_at)`
    ])
  })
}
